// SPDX-License-Identifier: MIT
pragma solidity ^0.8.0;

import {ERC20GodMode} from "src/token/erc20/ERC20GodMode.sol";
import {NonCompliantERC20} from "src/token/erc20/NonCompliantERC20.sol";

contract Calls {
    address constant OTHER = address(0xB0B);

    function funded() internal returns (ERC20GodMode token) {
        token = new ERC20GodMode("Token", "TKN", 18);
        token.mint(address(this), 100);
    }

    function transfer() external returns (uint256, uint256) {
        ERC20GodMode token = funded();
        token.transfer(OTHER, 30);
        token.transfer(OTHER, 70);
        return (token.balanceOf(OTHER), token.totalSupply());
    }

    function transferTooMuch() external {
        funded().transfer(OTHER, 101);
    }

    function transferToNobody() external {
        funded().transfer(address(0), 1);
    }

    function allowances() external returns (uint256) {
        ERC20GodMode token = funded();
        token.increaseAllowance(OTHER, 10);
        token.decreaseAllowance(OTHER, 4);
        return token.allowance(address(this), OTHER);
    }

    function transferFrom() external returns (uint256, uint256) {
        ERC20GodMode token = funded();
        token.approve(address(this), type(uint256).max);
        token.transferFrom(address(this), OTHER, 40);
        return (token.balanceOf(OTHER), token.allowance(address(this), address(this)));
    }

    function transferFromWithoutAllowance() external {
        funded().transferFrom(OTHER, address(this), 1);
    }

    function burn() external returns (uint256) {
        ERC20GodMode token = funded();
        token.burn(address(this), 100);
        return token.totalSupply();
    }

    function nonCompliant() external returns (uint256, uint256) {
        NonCompliantERC20 token = new NonCompliantERC20("Token", "TKN", 6);
        token.mint(address(this), 100);
        token.transfer(OTHER, 30);
        token.approve(address(this), 20);
        token.transferFrom(address(this), OTHER, 20);
        token.burn(OTHER, 50);
        return (token.balanceOf(address(this)), token.totalSupply());
    }
}
