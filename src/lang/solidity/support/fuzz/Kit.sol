// SPDX-License-Identifier: MIT
pragma solidity >=0.8.0;

interface Cheats {
    function prank(address sender, address origin) external;
    function deal(address account, uint256 balance) external;
    function warp(uint256 time) external;
    function roll(uint256 number) external;
    function getCode(string calldata name) external view returns (bytes memory);
}

/// A plain ERC-20 that anyone may mint.
contract PlainToken {
    string public constant name = "Plain";
    string public constant symbol = "PLAIN";
    uint8 public constant decimals = 18;
    uint256 public totalSupply;
    mapping(address => uint256) public balanceOf;
    mapping(address => mapping(address => uint256)) public allowance;

    function mint(address to, uint256 amount) external {
        totalSupply += amount;
        balanceOf[to] += amount;
    }

    function approve(address spender, uint256 amount) external returns (bool) {
        allowance[msg.sender][spender] = amount;
        return true;
    }

    function transfer(address to, uint256 amount) external returns (bool) {
        return move(msg.sender, to, amount);
    }

    function transferFrom(address from, address to, uint256 amount) external returns (bool) {
        require(allowance[from][msg.sender] >= amount, "not allowed");
        allowance[from][msg.sender] -= amount;
        return move(from, to, amount);
    }

    function move(address from, address to, uint256 amount) private returns (bool) {
        require(balanceOf[from] >= amount, "too few tokens");
        balanceOf[from] -= amount;
        balanceOf[to] += amount;
        return true;
    }
}

/// Accounts, and what any of them can do.
abstract contract Kit {
    Cheats internal constant vm = Cheats(0x7109709ECfa91a80626fF3989D68f67F5b1DD12D);
    address internal constant owner = address(0x10000);
    address internal constant alice = address(0x20000);
    address internal constant bob = address(0x30000);
    address internal constant carol = address(0x40000);
    uint256 internal constant START = 1_800_000_000;
    uint256 internal constant WEALTH = 1e30;

    address internal target;
    address[] internal tokens;

    /// Starts the clock, and gives each account ether and `count` kinds of token.
    function begin(uint256 count) internal {
        moveTo(START);
        for (uint256 i; i < count; i++) {
            tokens.push(deploy(type(PlainToken).creationCode, ""));
        }
        for (uint256 who; who < 4; who++) {
            vm.deal(actor(who), WEALTH);
            for (uint256 i; i < count; i++) {
                PlainToken(tokens[i]).mint(actor(who), WEALTH);
            }
        }
    }

    function actor(uint256 number) internal pure returns (address) {
        return address(uint160((number % 4 + 1) << 16));
    }

    function moveTo(uint256 time) internal {
        vm.warp(time);
        vm.roll(time / 12);
    }

    function deploy(bytes memory code, bytes memory arguments) internal returns (address made) {
        bytes memory creation = abi.encodePacked(code, arguments);
        vm.prank(owner, owner);
        /// @solidity memory-safe-assembly
        assembly {
            made := create(0, add(creation, 32), mload(creation))
            if iszero(made) {
                let answer := mload(0x40)
                returndatacopy(answer, 0, returndatasize())
                revert(answer, returndatasize())
            }
        }
    }

    /// An ERC-1167 proxy.
    function proxyFor(address code) internal returns (address) {
        bytes memory start = hex"3d602d80600a3d3981f3363d3d373d3d3d363d73";
        return deploy(abi.encodePacked(start, code, hex"5af43d82803e903d91602b57fd5bf3"), "");
    }

    function listOf(uint256 item) internal pure returns (uint256[] memory items) {
        items = new uint256[](1);
        items[0] = item;
    }

    function approveTarget() internal {
        for (uint256 i; i < 4 * tokens.length; i++) {
            vm.prank(actor(i), actor(i));
            PlainToken(tokens[i / 4]).approve(target, type(uint256).max);
        }
    }

    /// Calls the target, and reverts if it does.
    function send(address sender, uint256 value, bytes memory data) internal returns (bytes memory) {
        vm.prank(sender, sender);
        (bool done, bytes memory answer) = target.call{value: value}(data);
        if (done) return answer;
        /// @solidity memory-safe-assembly
        assembly {
            revert(add(answer, 32), mload(answer))
        }
    }

    /// One of the numbers that a getter of the target returns, or 0 if it reverts.
    function read(bytes memory data, uint256 position) internal view returns (uint256 result) {
        (bool done, bytes memory answer) = target.staticcall{gas: 3_000_000}(data);
        if (!done || answer.length < 32 * (position + 1)) return 0;
        /// @solidity memory-safe-assembly
        assembly {
            result := mload(add(answer, mul(32, add(position, 1))))
        }
    }

    function held(string memory getter, uint256 position, address account) internal view returns (uint256) {
        return read(abi.encodeWithSignature(getter, account), position);
    }

    /// The sum over every address that a call is ever given.
    function heldByAll(string memory getter, uint256 position) internal view returns (uint256 sum) {
        address[7] memory accounts = [owner, alice, bob, carol, target, address(0), address(0xdead)];
        for (uint256 i; i < accounts.length + tokens.length; i++) {
            uint256 one = held(getter, position, i < accounts.length ? accounts[i] : tokens[i - accounts.length]);
            sum = one > type(uint256).max - sum ? type(uint256).max : sum + one;
        }
    }

    function total(string memory getter) internal view returns (uint256) {
        return read(abi.encodeWithSignature(getter), 0);
    }
}
