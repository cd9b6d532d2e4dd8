//! The rules by which a failure or a pass does not count.

use super::oracles;
use super::shrunk::{Broke, Oracle, Shrunk};
use crate::lang::solidity::foundry::results::Test;
use crate::toolchain::FailureKind;

/// Why a failed oracle is not a finding. A panic other than an `assert` counts only if an earlier call by
/// someone other than the owner causes it.
pub fn excuse(shrunk: &Shrunk) -> Option<String> {
    let Broke { oracle, detail, .. } = shrunk.failure;
    if oracle == Oracle::Shortfall && shrunk.names_unknown_account {
        let why = "it credits accounts that no call names, so its total may exceed the balances that are summed";
        return Some(why.to_owned());
    } else if oracle != Oracle::Panic || detail == oracles::ASSERT {
        return None;
    }
    let ((_, what), changed) = (oracles::describe_crash(detail), shrunk.changed_call());
    if !shrunk.control.isLeftOut || changed + 1 == shrunk.calls.len() {
        Some(format!(
            "it {what} on a call that no earlier one spoils, which may be its way to refuse"
        ))
    } else {
        (shrunk.name(shrunk.calls[changed].sender) == "owner")
            .then(|| format!("it {what} only after a call that the owner alone can make"))
    }
}

/// Why a test is vacuous, whatever it asserts.
pub fn why_vacuous(test: &Test) -> Option<String> {
    if test.has_failed() && test.reason().contains("rejected too many") {
        return Some("nearly all inputs are rejected by `assume`".to_owned());
    } else if !test.is_invariant() || !test.has_passed() {
        return None;
    }
    let accepted: u64 = test.call_counts().map(|(_, one)| one.accepted()).sum();
    let (calls, (onward, caught)) = (test.executions(), test.caught_reverts());
    if accepted * 4 < calls {
        Some(format!("{} of {calls} calls revert or are rejected", calls - accepted))
    } else {
        (caught * 10 > onward * 9).then(|| {
            format!(
                "the handler swallows reverts: {caught} of {onward} calls in the last run met one"
            )
        })
    }
}

/// Why a test's failure is only the target refusing a call. `in_target` is the kind of failure, if it began
/// in the target. The authors of the target's own tests expect them to pass, so there any revert counts.
pub fn why_refusal(
    in_target: Option<FailureKind>,
    reason: &str,
    is_targets_own: bool,
) -> Option<String> {
    let is_refusal = in_target == Some(FailureKind::Revert)
        && (!reason.starts_with("panic:") || reason.contains("underflow or overflow"));
    (is_refusal && !is_targets_own).then(|| {
        format!("the target refused a call ({reason}); if that call must succeed, catch the revert and fail the test")
    })
}
