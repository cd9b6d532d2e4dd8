// SPDX-License-Identifier: MIT
pragma solidity ^0.8.0;

import {InterchainMultisig} from "contracts/governance/InterchainMultisig.sol";
import {Multisig} from "contracts/governance/Multisig.sol";
import {WeightedSigner, WeightedSigners} from "contracts/types/WeightedMultisigTypes.sol";
import {Multicall} from "contracts/utils/Multicall.sol";
import {Operators} from "contracts/utils/Operators.sol";
import {Roles} from "contracts/utils/Roles.sol";

contract SecondSigner {
    function rotate(Multisig wallet, address[] memory accounts, uint256 threshold) external {
        wallet.rotateSigners(accounts, threshold);
    }
}

contract Calls {
    address constant OTHER = address(0xB0B);

    function pair(address second) internal view returns (address[] memory accounts) {
        accounts = new address[](2);
        (accounts[0], accounts[1]) = (address(this), second);
    }

    function weighted(uint128 weight, uint128 threshold) internal returns (InterchainMultisig) {
        WeightedSigner[] memory signers = new WeightedSigner[](2);
        signers[0] = WeightedSigner(address(0xA11), 2);
        signers[1] = WeightedSigner(OTHER, weight);
        return new InterchainMultisig("Ethereum", "domain", WeightedSigners(signers, threshold, 0));
    }

    function rotateByTwoVotes() external returns (address[] memory, uint256, bool) {
        SecondSigner second = new SecondSigner();
        Multisig wallet = new Multisig(pair(address(second)), 2);
        wallet.rotateSigners(pair(OTHER), 1);
        second.rotate(wallet, pair(OTHER), 1);
        return (wallet.signerAccounts(), wallet.signerEpoch(), wallet.isSigner(address(second)));
    }

    function rotateToFewer() external returns (address[] memory, uint256) {
        Multisig wallet = new Multisig(pair(OTHER), 1);
        address[] memory accounts = new address[](1);
        accounts[0] = OTHER;
        wallet.rotateSigners(accounts, 1);
        return (wallet.signerAccounts(), wallet.signerThreshold());
    }

    function rotateToNobody() external {
        new Multisig(pair(OTHER), 1).rotateSigners(new address[](0), 1);
    }

    function voteTwice() external {
        Multisig wallet = new Multisig(pair(OTHER), 2);
        wallet.withdraw(OTHER, 0);
        wallet.withdraw(OTHER, 0);
    }

    function withdrawAndExecute() external returns (bytes memory) {
        Multisig wallet = new Multisig(pair(OTHER), 1);
        wallet.withdraw(OTHER, 0);
        return wallet.executeContract(address(wallet), abi.encodeCall(wallet.isSigner, (OTHER)), 0);
    }

    function weightedSigners() external returns (uint256, uint256, bytes32) {
        InterchainMultisig wallet = weighted(3, 4);
        return (wallet.epoch(), wallet.timeSinceRotation(), wallet.signersHashByEpoch(1));
    }

    function thresholdAboveWeights() external {
        weighted(1, 4);
    }

    function zeroWeight() external {
        weighted(0, 1);
    }

    function operators() external returns (bytes memory answer, bool remains) {
        Operators list = new Operators(address(this));
        list.addOperator(address(this));
        answer = list.executeContract(address(list), abi.encodeCall(list.owner, ()), 0);
        list.removeOperator(address(this));
        list.transferOwnership(OTHER);
        remains = list.isOperator(address(this));
    }

    function roles() external returns (bool, bool, uint256) {
        Roles book = new Roles();
        uint8[] memory some = new uint8[](2);
        some[1] = 255;
        book.transferRoles(OTHER, new uint8[](0));
        return (book.hasAllTheRoles(OTHER, some), book.hasAnyOfRoles(OTHER, some), book.getAccountRoles(OTHER));
    }

    function proposeMissingRole() external {
        new Roles().proposeRoles(OTHER, new uint8[](1));
    }

    function multicall() external returns (bytes[] memory) {
        Multicall batch = new Multicall();
        bytes[] memory data = new bytes[](2);
        data[0] = data[1] = abi.encodeCall(batch.multicall, (new bytes[](0)));
        return batch.multicall(data);
    }

    function multicallOfUnknownFunction() external {
        new Multicall().multicall(new bytes[](1));
    }
}
