// SPDX-License-Identifier: MIT
pragma solidity >=0.8.0;

/// What a harness tells stakeout. The Rust types that decode these events are generated from this file.
interface Events {
    enum Oracle {
        None,
        Panic,
        SelfGain,
        SelfLoss,
        Excess,
        Shortfall,
        RoundTrip,
        // A crash on a call that the code before the change handles.
        Regression
    }

    struct Call {
        uint256 method;
        address sender;
        uint256 value;
        uint256 time;
        bytes data;
    }

    event Called(Call call);
    /// `detail` is the crash's code, or the index of the balance or sum. Muting `cause` lets the search go past it.
    event Broke(Oracle oracle, uint32 detail, uint128 cause);
    /// The shrunk calls follow. The target was deployed by the plan with this index.
    event Placed(uint32 plan, address target, address[] tokens);
    /// The control leaves out the call at `index`, or makes it with other data.
    event Control(uint256 index, bool isLeftOut, bytes data);
    /// The target crashes as it is deployed by this plan, and the base does not.
    event CannotStart(uint32 plan, uint32 crash);
    /// The base could not be deployed as the target was.
    event NoBase();
}
