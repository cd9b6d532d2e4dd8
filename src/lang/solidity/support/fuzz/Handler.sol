// SPDX-License-Identifier: MIT
pragma solidity >=0.8.0;

import {Comparison} from "./Comparison.sol";

interface Settings {
    function envBytes(string calldata name, string calldata separator) external view returns (bytes[] memory);
    function envOr(string calldata name, string calldata separator, uint256[] calldata otherwise)
        external
        view
        returns (uint256[] memory);
}

/// Makes one call of the target for each of forge's, and checks the oracles after it.
/// A call that the target refuses reverts here too, so that forge counts it.
abstract contract Handler is Comparison {
    /// How sure the names make it that a total is the sum of a balance.
    enum Confidence {
        Guessed,
        AtLeast,
        Equal
    }

    struct Sum {
        string total;
        uint256 balance;
        Confidence confidence;
    }

    struct Method {
        /// The selector, which is empty for a plain transfer of ether.
        bytes selector;
        bytes shape;
        bool isPayable;
        bool changesState;
        /// A mask of the panic codes that count as bugs.
        uint256 panics;
        /// For a possible transfer, the 1-based positions of its arguments. A `from` of 0 means the sender.
        uint8[3] fromToAmount;
        /// The selector of the function that should undo this one.
        bytes inverse;
        /// Whether the code before the change has this method too.
        bool isOld;
    }

    uint256 private constant ASSERT = 1;
    uint256 private constant CALL_GAS = 5_000_000;
    /// Under `--diff` loops get huge arguments, so calls that change no state get less gas.
    uint256 private constant COMPUTING_GAS = 600_000;
    /// The tolerance for rounding, since balances that are computed from shares are each rounded.
    uint256 private constant ROUNDING = 16;
    /// The cause that all failed transfers to oneself share.
    uint256 internal constant TO_ONESELF = 1;
    /// The cause that is muted once the target is seen to credit accounts that no call names.
    uint256 private constant SHORTFALLS = 2;
    /// Set in the cause of a crash that is new, so that muting an old one does not hide it.
    uint256 private constant NEW = 1 << 64;

    Method[] internal methods;
    Sum[] internal sums;
    mapping(uint256 => bool) private isMuted;
    uint256 private time = START;
    /// The cause of the failure once an oracle has failed, and 0 until then.
    uint256 public brokenBy;

    constructor() {
        uint256[] memory muted = Settings(address(vm)).envOr("STAKEOUT_MUTED", ",", new uint256[](0));
        for (uint256 i; i < muted.length; i++) {
            isMuted[muted[i]] = true;
        }
    }

    /// Weakens the check of any total that differs from its sum at the start, since it counts something else too.
    function calibrate() internal {
        for (uint256 i; i < sums.length; i++) {
            (uint256 sum, uint256 stated) = (sumOf(sums[i]), total(sums[i].total));
            if (sum > stated) sums[i].confidence = Confidence.Guessed;
            if (sums[i].confidence == Confidence.Equal && (sum < stated || isMuted[SHORTFALLS])) {
                sums[i].confidence = Confidence.AtLeast;
            }
        }
    }

    function add(Method memory method) internal {
        methods.push(method);
    }

    function wait(uint256 seed) external {
        time += [uint256(12), 1 hours, 1 days, 8 days, 31 days, 366 days][choose(seed, 6)];
    }

    /// Reverts if the accounts hold nothing, so forge's count of successes shows whether balances were ever tested.
    function hasHolder() external {
        moveTo(time);
        require(hasAny(balancesOf(owner)) || hasAny(balancesOf(alice)));
    }

    function act(uint256 index, uint256 who, uint256[3] memory seeds) internal {
        moveTo(time);
        Method memory method = methods[index];
        Draw memory draw = Draw(method.shape, 0, seeds, 0, actor([0, 0, 1, 1, 1, 1, 2, 3][choose(who, 8)]), 0, 0);
        if (hasBase(method)) draw.unusual = method.changesState ? choose(who, 3) * 3 : 6;
        (bytes memory arguments,) = encode(draw);
        Call memory call = Call(index, draw.sender, 0, time, abi.encodePacked(method.selector, arguments));
        if (method.isPayable) {
            call.value = (draw.lastAmount > 0 && choose(who, 2) == 0 ? draw.lastAmount : amount(draw)) % 1e27;
        }
        make(call);
    }

    function make(Call memory call) internal {
        Method memory method = methods[call.method];
        uint256[] memory moved = goesToOneself(method, call) ? balancesThatMove(method, call) : new uint256[](0);
        bool isToOneself = hasAny(moved);
        require(!isToOneself || !isMuted[TO_ONESELF]);
        uint256[] memory guesses = guessesThatHold();

        (bool done, bytes memory answer, uint256 crash) =
            callAs(call.sender, target, call.value, call.data, gasFor(method));
        require(done || crash != 0);
        if (!done) return reportCrash(method, call, crash);
        (Oracle oracle, uint256 detail) = checkMoved(method, call, moved);
        if (oracle == Oracle.None && method.changesState) (oracle, detail) = checkSums(guesses);
        if (oracle == Oracle.None && !comesBack(method, call.data, answer)) oracle = Oracle.RoundTrip;
        // Repeat each state change on the base. If the base crashes, undo the call, which would stop a replay there.
        if (oracle == Oracle.None && method.changesState && hasBase(method)) require(baseHandles(method, call, 0));
        report(call, oracle, detail, isToOneself ? TO_ONESELF : (call.method + 1) << 8);
    }

    function hasBase(Method memory method) private view returns (bool) {
        return base != address(0) && method.isOld;
    }

    function gasFor(Method memory method) private view returns (uint256) {
        return base == address(0) || method.changesState ? CALL_GAS : COMPUTING_GAS;
    }

    /// Whether the base handles the call. If the target ran out of gas, the base must manage with a quarter of it.
    function baseHandles(Method memory method, Call memory call, uint256 crash) private returns (bool) {
        uint256 limit = gasFor(method) / (crash == OUT_OF_GAS ? 4 : 1);
        (,, crash) = callAs(call.sender, base, call.value, forBase(call.data), limit);
        return crash == 0;
    }

    function reportCrash(Method memory method, Call memory call, uint256 crash) private {
        uint256 cause = (call.method + 1) << 8 | crash;
        if (hasBase(method) && baseHandles(method, call, crash)) {
            return report(call, Oracle.Regression, crash, cause | NEW);
        }
        require(method.panics >> crash & 1 == 1 && (crash == ASSERT || !hasZero(call.data)));
        report(call, Oracle.Panic, crash, cause);
    }

    /// Emits the call and any failure. A call with a muted cause is undone, so that its effects are not taken for
    /// another bug.
    function report(Call memory call, Oracle oracle, uint256 detail, uint256 cause) private {
        require(oracle == Oracle.None || !isMuted[cause]);
        emit Called(call);
        if (oracle == Oracle.None) return;
        emit Broke(oracle, uint32(detail), uint128(cause));
        brokenBy = cause;
    }

    function hasZero(bytes memory data) private pure returns (bool found) {
        for (uint256 position = data.length / 32; position > 0; position--) {
            found = found || argument(data, position) == 0;
        }
    }

    function hasAny(uint256[] memory amounts) private pure returns (bool found) {
        for (uint256 i; i < amounts.length; i++) {
            found = found || amounts[i] > 0;
        }
    }

    function goesToOneself(Method memory method, Call memory call) private pure returns (bool) {
        (uint8 from, uint8 to) = (method.fromToAmount[0], method.fromToAmount[1]);
        return to != 0 && argument(call.data, to) == (from == 0 ? uint160(call.sender) : argument(call.data, from));
    }

    function holder(Method memory method, Call memory call) private pure returns (address) {
        return address(uint160(argument(call.data, method.fromToAmount[1])));
    }

    function balancesOf(address account) private view returns (uint256[] memory amounts) {
        amounts = new uint256[](balances.length);
        for (uint256 i; i < amounts.length; i++) {
            amounts[i] = held(balances[i].getter, balances[i].position, account);
        }
    }

    /// The holder's balances that the same call would move to another account, and 0 for the others. Transfers and
    /// balances are thus recognised by what they do, whatever their names.
    function balancesThatMove(Method memory method, Call memory call) private returns (uint256[] memory moved) {
        try this.rehearse(method, call) {}
        catch (bytes memory answer) {
            if (answer.length > 0) moved = abi.decode(answer, (uint256[]));
        }
    }

    /// Tries the transfer with another recipient. It returns its result by reverting, which undoes the call.
    function rehearse(Method memory method, Call memory call) external {
        address from = holder(method, call);
        address to = from == bob ? carol : bob;
        bytes memory data = call.data;
        setArgument(data, method.fromToAmount[1], uint160(to));
        uint256[][2] memory before = [balancesOf(from), balancesOf(to)];
        vm.prank(call.sender, call.sender);
        (bool done,) = target.call{value: call.value, gas: CALL_GAS}(data);
        require(done);
        uint256[][2] memory later = [balancesOf(from), balancesOf(to)];
        uint256 sent = argument(data, method.fromToAmount[2]);
        for (uint256 i; i < balances.length; i++) {
            bool hasLeft = before[0][i] >= sent && before[0][i] - sent == later[0][i];
            if (!hasLeft || later[1][i] <= before[1][i] || sent == 0) before[0][i] = 0;
        }
        data = abi.encode(before[0]);
        /// @solidity memory-safe-assembly
        assembly {
            revert(add(data, 32), mload(data))
        }
    }

    /// Checks a transfer to oneself. A fee may be taken, but the sender must not gain, or lose the whole amount.
    function checkMoved(Method memory method, Call memory call, uint256[] memory before)
        private
        view
        returns (Oracle, uint256)
    {
        for (uint256 i; i < before.length; i++) {
            if (before[i] == 0) continue;
            uint256 later = held(balances[i].getter, balances[i].position, holder(method, call));
            uint256 sent = argument(call.data, method.fromToAmount[2]);
            if (later > before[i] && later - before[i] > ROUNDING) return (Oracle.SelfGain, i);
            if (later < before[i] && before[i] - later == sent && sent > ROUNDING) return (Oracle.SelfLoss, i);
        }
        return (Oracle.None, 0);
    }

    function sumOf(Sum storage sum) private view returns (uint256) {
        return heldByAll(balances[sum.balance].getter, balances[sum.balance].position);
    }

    /// Each guessed total that now equals its sum, and 0 for the others.
    function guessesThatHold() private view returns (uint256[] memory totals) {
        totals = new uint256[](sums.length);
        for (uint256 i; i < totals.length; i++) {
            if (sums[i].confidence != Confidence.Guessed) continue;
            uint256 stated = total(sums[i].total);
            if (stated == sumOf(sums[i])) totals[i] = stated;
        }
    }

    function checkSums(uint256[] memory guesses) private view returns (Oracle, uint256) {
        for (uint256 i; i < sums.length; i++) {
            (bool answers,) = target.staticcall{gas: CALL_GAS}(abi.encodeWithSignature(sums[i].total));
            uint256 stated = total(sums[i].total);
            if (!answers || sums[i].confidence == Confidence.Guessed && (stated == 0 || stated != guesses[i])) {
                continue;
            }
            uint256 sum = sumOf(sums[i]);
            if (sum > stated && sum - stated > ROUNDING) return (Oracle.Excess, i);
            if (sums[i].confidence == Confidence.Equal && stated > sum && stated - sum > ROUNDING + stated / 1e9) {
                return (Oracle.Shortfall, i);
            }
        }
        return (Oracle.None, 0);
    }

    function comesBack(Method memory method, bytes memory data, bytes memory answer) private view returns (bool) {
        if (method.inverse.length == 0) return true;
        (bool done, bytes memory back) = target.staticcall{gas: CALL_GAS}(abi.encodePacked(method.inverse, answer));
        return !done || keccak256(abi.encodePacked(method.selector, back)) == keccak256(data);
    }
}
