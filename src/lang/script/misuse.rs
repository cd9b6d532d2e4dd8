//! Detects a Python or Node reproducer that failed by misusing the target, for the gate. The fuzzer's own
//! rules are in `fuzz/excuses.rs`.

use super::Event;
use super::documented::Raised;
use crate::lang::script::Runtime;
use crate::record::{Failure, FailureKind};

/// The environment variable that makes a probe describe each call of one function, given as
/// `file:function`.
pub const ENTRY_VARIABLE: &str = "STAKEOUT_PROBE_ENTRY";

/// Describes the misuse if the reproducer's own timer went off during the run.
pub fn of_timer(events: &[Event]) -> Option<String> {
    let has_gone_off = events.iter().any(|event| event.event == "timer");
    has_gone_off.then(|| "it failed after a timer that the reproducer set itself went off".into())
}

/// Describes a mistyped argument or a documented error. `events` must be from a run with [`ENTRY_VARIABLE`]
/// set.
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
