//! The agents that do recon, hunts, votes and gap-filling.

pub mod check;
mod collect;
mod command;
mod desk;
mod fuzz;
mod model;
mod redact;
mod session;
pub mod suite;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

pub use collect::{Duty, read_result};
pub use command::CommandAgent;
pub use desk::{Desks, GIVEN, OUT, TARGET};
pub use fuzz::{corpus, keys_of_passes};
pub use model::{Cli, ModelAgent, Profile, private_paths};
pub use session::{Grants, HANDED_OVER, TASK_FILE, describe_task};

use crate::base::files;
use crate::plan::Coverage;
use crate::record::{
    AgentKind, Change, Estimate, Failure, Files, Id, Notes, Outcome, Reservation, Statement, Task,
    Tokens, Vote,
};
use crate::sandbox::Sandbox;
use crate::toolchain::{Blocked, Project};
use check::Checker;
use session::Session;

#[derive(Clone, Debug)]
pub enum Agent {
    Fuzz,
    Command(CommandAgent),
    Model(Box<ModelAgent>),
}

/// What an agent is told about its task.
#[derive(Clone, Debug, Default)]
pub struct Brief {
    pub prompt: String,
    /// The hypothesis, finding, area or round, with its fields at the top level.
    pub subject: serde_json::Map<String, serde_json::Value>,
    pub required_artifacts: Vec<String>,
    /// Other tasks' artifacts, by their paths under [`HANDED_OVER`].
    pub handed_over: Files,
    /// For a hunt.
    pub hypothesis: Option<Statement>,
    /// How many hunts, each proposing the next, led to this one.
    pub follow_up_depth: usize,
    /// For a vote or the gate.
    pub reproducer: Option<Files>,
    /// For a comparison: the second finding's.
    pub other_reproducer: Option<Files>,
    /// For the gate: the reproducer was written for another revision.
    pub is_recheck: bool,
    /// How it failed at the latest revision that had the bug.
    pub earlier_failure: Option<Failure>,
    /// For a vote: the findings and known entries that this one may duplicate.
    pub related: Vec<Id>,
    /// The dedup keys of the findings that have passed the gate, and their failures' known keys.
    pub known: Arc<BTreeSet<String>>,
    /// For the fuzz agent: what earlier hunts of the same entry point left.
    pub corpus: Vec<Vec<u8>>,
    /// For gap-filling.
    pub coverage: Coverage,
}

/// Where and for how long an agent works.
pub struct Bench<'a> {
    pub sandbox: &'a Sandbox,
    pub checkout: &'a Path,
    pub before: Option<Before<'a>>,
    pub desks: &'a Desks,
    pub checker: &'a Checker,
    pub time: Duration,
    /// The task's share of the budget.
    pub allowance: Reservation,
    /// When the run ends. An agent that can, hands in what it has by then.
    pub deadline: Option<Instant>,
    pub seed: u32,
}

/// A change, and the target as it was before it.
#[derive(Clone, Copy)]
pub struct Before<'a> {
    pub change: &'a Change,
    pub project: &'a dyn Project,
}

/// What came of an attempt.
#[derive(Clone, Debug)]
pub struct Work {
    pub outcome: Outcome,
    pub detail: String,
    pub notes: Notes,
    pub hypotheses: Vec<Statement>,
    pub candidates: Vec<(Statement, Files)>,
    /// Property tests that are still to be run.
    pub suite: Option<suite::Suite>,
    pub vote: Option<Vote>,
    pub artifacts: Files,
    pub cost_usd: Option<f64>,
    pub tokens: Option<Tokens>,
    pub estimate: Option<Estimate>,
    /// As its provider named it.
    pub model: Option<String>,
}

impl Work {
    pub fn ended(outcome: Outcome, detail: impl Into<String>) -> Self {
        Self {
            outcome,
            detail: detail.into(),
            notes: Notes::default(),
            hypotheses: Vec::new(),
            candidates: Vec::new(),
            suite: None,
            vote: None,
            artifacts: Files::new(),
            cost_usd: None,
            tokens: None,
            estimate: None,
            model: None,
        }
    }

    /// It ended before anything was spent.
    pub fn free(outcome: Outcome, detail: String) -> Self {
        Self {
            cost_usd: Some(0.0),
            tokens: Some(Tokens::default()),
            ..Self::ended(outcome, detail)
        }
    }

    pub fn of_error(error: &anyhow::Error) -> Self {
        let is_blocked = Blocked::behind(error).is_some() || error.chain().any(files::is_full_disk);
        Self::ended(
            if is_blocked { Outcome::Blocked } else { Outcome::Error },
            format!("{error:#}"),
        )
    }

    pub fn done(notes: Notes) -> Self {
        Self { notes, ..Self::ended(Outcome::Done, "") }
    }
}

/// Builds what all searches share, so that a problem shows before any task is claimed.
pub fn prepare_engine(sandbox: &Sandbox, project: &dyn Project) -> Result<()> {
    fuzz::engine(project)?.prepare_engine(sandbox)
}

impl Agent {
    pub fn kind(&self) -> AgentKind {
        match self {
            Self::Fuzz => AgentKind::Engine,
            Self::Command(_) | Self::Model(_) => AgentKind::Reasoner,
        }
    }

    /// `project` is an error on a machine that cannot build the target.
    pub fn work(
        &self,
        task: &Task,
        brief: &Brief,
        bench: &Bench,
        project: Result<Arc<dyn Project>>,
    ) -> Result<Work> {
        let open =
            |grants| Session::open(task, brief, bench, project.as_ref().ok().cloned(), grants);
        let mut work = match self {
            Self::Fuzz => return fuzz::work(task, brief, bench, &*project?),
            Self::Command(agent) => agent.work(open(&agent.grants)?, bench.sandbox)?,
            Self::Model(agent) => agent.work(open(&agent.grants)?, bench)?,
        };
        // The agent has been paid by now, so what it found and spent is kept whatever happens.
        if let Err(error) =
            suite::settle(&mut work, task.id, || Ok((bench.sandbox.clone(), project?)))
        {
            let Work { outcome, detail, .. } =
                Work::of_error(&error.context("cannot run its suite"));
            (work.outcome, work.detail) = (outcome, detail);
        }
        Ok(work)
    }
}
