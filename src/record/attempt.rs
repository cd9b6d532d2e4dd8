//! One try at a task, however it ended.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AgentKind, BugClass, Estimate, Id, Lines, Provenance, Reservation, Task, Tokens, keyword_enum,
};

keyword_enum! {
    Outcome {
        Done = "done",
        /// The agent wrote no result, or one that it could not repair.
        InvalidOutput = "invalid-output",
        TimedOut = "timed-out",
        /// Something unforeseen went wrong in the worker.
        Error = "error",
        /// The agent has no way to do this task, and trying again will not help.
        Unable = "unable",
        /// This machine could not run the task. That does not count against the task's retry limit.
        Blocked = "blocked",
        /// The worker died or let its lease run out.
        Abandoned = "abandoned",
        /// The provider or the agent stopped responding.
        Stalled = "stalled",
        /// The model or its provider declined the task. It is not asked again.
        Refused = "refused",
        /// The model answered without opening a file.
        DidNotLook = "did-not-look",
        /// The task used up its share of the budget.
        OverBudget = "over-budget",
        /// The provider failed or cut its replies short once the attempt was under way.
        ProviderError = "provider-error",
        /// The provider failed, or could not be reached, before its first reply.
        ProviderDown = "provider-down",
        RateLimited = "rate-limited",
        OutOfQuota = "out-of-quota",
        NotLoggedIn = "not-logged-in",
        /// The worker was stopped. The attempt is recorded so that its spending counts.
        Interrupted = "interrupted",
    }
}

impl Outcome {
    /// Whether the outcome is no fault of the task, and so does not count against its retry limit.
    pub fn costs_no_try(self) -> bool {
        use Outcome::{Blocked, Interrupted, NotLoggedIn, OutOfQuota, ProviderDown, RateLimited};
        matches!(
            self,
            Blocked | ProviderDown | RateLimited | OutOfQuota | NotLoggedIn | Interrupted
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    #[serde(flatten)]
    pub task: Task,
    /// The nonce of the claim under which the attempt ran.
    pub nonce: String,
    pub outcome: Outcome,
    /// Why the task was not done.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// The result arrived after its claim was taken over, so it neither finishes nor fails the task.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
    #[serde(flatten)]
    pub notes: Notes,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hypotheses: Vec<Id>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Id>,
    /// The hash of each file in the folder that has this record's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub artifacts: BTreeMap<String, Id>,
    pub seconds: f64,
    /// Null when the cost is unknown.
    pub cost_usd: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Tokens>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Estimate>,
    /// The share of the budget that the claim reserved, if a reasoning agent ran the task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved: Option<Reservation>,
    /// The id of the hub whose budget paid for the attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hub: Option<String>,
    pub provenance: Provenance,
}

impl Attempt {
    pub fn new(task: Task, nonce: &str, outcome: Outcome, provenance: Provenance) -> Self {
        Self {
            task,
            nonce: nonce.to_owned(),
            outcome,
            detail: String::new(),
            late: false,
            notes: Notes::default(),
            hypotheses: Vec::new(),
            findings: Vec::new(),
            artifacts: BTreeMap::new(),
            seconds: 0.0,
            cost_usd: None,
            tokens: None,
            estimate: None,
            reserved: None,
            hub: None,
            provenance,
        }
    }

    /// Charges the attempt to the budget of `hub`, if a reasoning agent ran it.
    pub fn charged_to(self, hub: &str, reserved: Reservation) -> Self {
        match self.task.kind {
            Some(AgentKind::Reasoner) => {
                Self { hub: Some(hub.to_owned()), reserved: Some(reserved), ..self }
            }
            _ => self,
        }
    }

    pub fn finishes_task(&self) -> bool {
        self.outcome == Outcome::Done && !self.late
    }
}

/// An agent's account of its work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Notes {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub summary: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub examined: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_examined: Vec<Note>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub set_aside: Vec<Note>,
    /// Gaps that keep the audit from passing: a module that will not load, or a crash with no verdict.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Note>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
    /// The kinds of bug that the attempt could have found.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<BugClass>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub what: String,
    pub why: String,
}

impl Note {
    pub fn new(what: impl Into<String>, why: impl Into<String>) -> Self {
        Self { what: what.into(), why: why.into() }
    }
}

/// Measurements of a fuzzing engine's search.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Effort {
    pub engine: String,
    pub executions: u64,
    /// Control-flow edges covered, where the engine counts them.
    pub edges: u64,
    /// The search was stopped while it was still reaching new code.
    pub still_growing: bool,
    #[serde(skip_serializing_if = "Lines::is_empty")]
    pub lines: Lines,
    /// Why the search proves nothing, if so. Such a search adds no coverage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vacuous: Option<String>,
    /// A mutant of the target on which the suite failed, which shows that the suite is able to fail.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mutant: Option<String>,
}
