//! How far one task has come.

use crate::record::{Id, Ledger, Outcome, ResultSummary, keyword_enum};

/// A task fails after this many attempts end in bad output, a time-out or an error.
const MOST_FAILURES: usize = 3;
/// A task fails after this many workers die on it. The limit is higher, as the task is seldom the cause.
const MOST_DEATHS: usize = 5;

keyword_enum! {
    Progress {
        Open = "open",
        /// Open, but the last machine to try could not run it.
        Blocked = "blocked",
        Claimed = "claimed",
        Done = "done",
        Failed = "failed",
    }
}

impl Progress {
    pub fn of(ledger: &Ledger, task: Id) -> Self {
        if ledger.results_of(task).iter().any(ResultSummary::finishes_task) {
            Self::Done
        } else if ledger.unreadable_tasks.values().any(|unreadable| *unreadable == task) {
            // The unreadable record may be a claim or a finish, so nobody may claim the task.
            Self::Failed
        } else if ledger.claims.contains_key(&task) {
            Self::Claimed
        } else if is_exhausted(Self::failed_attempts(ledger, task).map(|result| result.outcome)) {
            Self::Failed
        } else if Self::last_failure(ledger, task)
            .is_some_and(|last| last.outcome == Outcome::Blocked)
        {
            Self::Blocked
        } else {
            Self::Open
        }
    }

    pub fn is_over(self) -> bool {
        matches!(self, Self::Done | Self::Failed)
    }

    /// Whether the task failed because its agent has no way to do it, so that a retry would change nothing.
    pub fn is_unsupported_by_agent(ledger: &Ledger, task: Id) -> bool {
        Self::of(ledger, task) == Self::Failed
            && Self::failed_attempts(ledger, task).any(|one| one.outcome == Outcome::Unable)
    }

    /// The attempts that still count against a task.
    pub fn failed_attempts(ledger: &Ledger, task: Id) -> impl Iterator<Item = &ResultSummary> {
        let results = ledger.results_of(task);
        // A worker that delivers late was only slow or disconnected, so its attempt does not count as a death.
        let has_survived =
            move |claim: Id| results.iter().any(|other| other.late && other.claim == claim);
        results.iter().filter(move |result| {
            result.outcome != Outcome::Done
                && !has_survived(result.claim)
                && !ledger.retried_results.contains(&result.id)
        })
    }

    pub fn last_failure(ledger: &Ledger, task: Id) -> Option<&ResultSummary> {
        Self::failed_attempts(ledger, task).max_by_key(|result| result.at_microsecond)
    }

    /// Why a task is blocked or has failed.
    pub fn obstacle(ledger: &Ledger, task: Id) -> String {
        let last = Self::last_failure(ledger, task).and_then(|last| ledger.attempt(last));
        last.map_or("a record of it is damaged".to_owned(), |attempt| attempt.detail)
    }

    /// Whether the task would reach its retry limit if its present owner died.
    pub fn fails_if_abandoned(ledger: &Ledger, task: Id) -> bool {
        let outcomes = Self::failed_attempts(ledger, task).map(|result| result.outcome);
        is_exhausted(outcomes.chain([Outcome::Abandoned]))
    }
}

fn is_exhausted(outcomes: impl Iterator<Item = Outcome>) -> bool {
    let (mut failures, mut deaths) = (0, 0);
    for outcome in outcomes {
        match outcome {
            Outcome::Unable | Outcome::Refused | Outcome::OverBudget => return true,
            Outcome::Abandoned => deaths += 1,
            _ if outcome.costs_no_try() => {}
            _ => failures += 1,
        }
    }
    failures >= MOST_FAILURES || deaths >= MOST_DEATHS
}
