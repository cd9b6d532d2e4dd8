//! The `result.json` that an agent writes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Effort, Note, Notes, Statement, Vote};

/// What an agent hands in. Every key is optional. An unknown key is refused, so that a misspelt
/// list is not read as "nothing found".
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HandIn {
    pub hypotheses: Option<Vec<Statement>>,
    pub candidates: Option<Vec<Candidate>>,
    /// A folder under `$STAKEOUT_OUT` with property tests, which stakeout runs with the toolchain's engine.
    pub suite: Option<String>,
    /// The vote, in a validate task only.
    pub vote: Option<Vote>,
    /// The files that were read or run.
    pub examined: Option<Vec<String>>,
    /// What was in scope but could not be looked at.
    pub not_examined: Option<Vec<Note>>,
    /// Failures that were seen and judged to be no bug.
    pub set_aside: Option<Vec<Note>>,
    /// What a person could supply to help.
    pub needs: Option<Vec<String>>,
    pub summary: Option<String>,
    pub effort: Option<Effort>,
    /// Why the agent will not do this task. It is then listed as not examined.
    pub declined: Option<String>,
    /// What the task cost, from an agent that pays for its own model.
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Candidate {
    #[serde(flatten)]
    pub statement: Statement,
    /// The reproducer's folder, under `$STAKEOUT_OUT`.
    pub reproducer: String,
    /// The keys of the failures of the suite that this bug causes.
    pub explains: Option<Vec<String>>,
}

impl HandIn {
    pub fn take_notes(&mut self) -> Notes {
        Notes {
            summary: self.summary.take().unwrap_or_default(),
            examined: self.examined.take().unwrap_or_default(),
            not_examined: self.not_examined.take().unwrap_or_default(),
            set_aside: self.set_aside.take().unwrap_or_default(),
            needs: self.needs.take().unwrap_or_default(),
            missing: Vec::new(),
            classes: Vec::new(),
            // The other fields of `Effort` are measured by stakeout, and never taken from an agent.
            effort: self.effort.take().map(
                |Effort { executions, edges, still_growing, .. }| Effort {
                    executions,
                    edges,
                    still_growing,
                    ..Effort::default()
                },
            ),
        }
    }
}
