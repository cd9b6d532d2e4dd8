//! Whether a Python or Node reproducer failed by a call that the target does not claim to take.

use super::Event;
use super::documented::Raised;
use crate::lang::script::Runtime;
use crate::record::{Failure, FailureKind};

/// Has a probe describe each call of one function, given as `file:function`.
pub const ENTRY_VARIABLE: &str = "STAKEOUT_PROBE_ENTRY";

/// From the events of any run.
pub fn of_timer(events: &[Event]) -> Option<String> {
    let has_gone_off = events.iter().any(|event| event.event == "timer");
    has_gone_off.then(|| "it failed after a timer that the reproducer set itself went off".into())
}

/// From the events of a run in which the probe described the calls of the failure's entry point.
pub fn of_call(runtime: &'static Runtime, failure: &Failure, events: &[Event]) -> Option<String> {
    let last = |name: &str| events.iter().rfind(|event| event.event == name);
    let (call, entry) = (last("call")?, failure.entry.as_deref()?);
    if !call.mistyped.is_empty() {
        return Some(format!("an argument of {entry} has the wrong type: {}", call.mistyped));
    }
    let types = &last("exception").filter(|_| failure.kind == FailureKind::Exception)?.types;
    let raised = Raised { runtime, types, is_deliberate: failure.is_deliberate };
    Some(format!("{entry} documents this error: \"{}\"", raised.documented_in(&call.docs)?))
}
