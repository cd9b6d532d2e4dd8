//! The `fuzz` agent: no model and no key. Each toolchain has an [`Engine`] of its own.

pub mod corpus;
mod foundry;
mod mutants;
mod passes;
mod rust;
mod script;
mod seeds;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Before, Bench, Brief, Work};
use crate::base::text;
use crate::record::{Files, Harness, Outcome, Role, Statement, Subject, Task};
use crate::sandbox::Sandbox;
use crate::toolchain::{self, Blocked, Project};

pub use passes::keys_of_passes;

/// The longest search of an entry point in the first pass. Each later pass gets three times as long.
const FIRST_PASS: Duration = Duration::from_secs(15);
/// A suite gets no later pass, so its search is as long as this one.
const SUITE_PASS: u32 = 2;
/// How long shrinking may go on after the run's time is up.
const GRACE: Duration = Duration::from_secs(10);

/// Searches one toolchain's targets for inputs and call sequences that fail.
pub trait Engine {
    /// Fetches and builds what all tasks share.
    fn prepare_engine(&self, sandbox: &Sandbox) -> Result<()>;

    /// A hypothesis with a [`Harness`] for each entry point, type, oracle and test of the target's own.
    fn recon(&self, subject: &Subject, rig: &Rig) -> Result<Work>;

    fn hunt(&self, harness: &Harness, rig: &Rig) -> Result<Work>;

    /// Runs the property tests that a reasoning agent wrote. `Unable` says what is wrong with them.
    fn run_suite(&self, suite: &Files, rig: &Rig) -> Result<Work>;
}

/// What an engine works with.
pub struct Rig<'a> {
    pub sandbox: &'a Sandbox,
    pub checkout: &'a Path,
    pub seed: u32,
    /// The code before the change, where the audit is confined to one.
    pub before: Option<Before<'a>>,
    /// The dedup keys of the findings that have passed the gate, and their failures' known keys.
    pub known: &'a BTreeSet<String>,
    /// What earlier hunts of the same entry point, on any machine, left in the hub.
    pub corpus: &'a [Vec<u8>],
    /// For the whole task, from the end of its build.
    pub time: Duration,
    /// When the run ends.
    pub deadline: Option<Instant>,
}

impl Rig<'_> {
    /// When a search that starts now must end. Half of the task's time is left for shrinking.
    pub fn search_until(&self, pass: u32) -> Instant {
        let time = (FIRST_PASS * 3u32.pow(pass.clamp(1, 10) - 1)).min(self.time / 2);
        self.deadline.into_iter().fold(Instant::now() + time, Instant::min)
    }

    /// When the shrinking and checking that start now must end.
    pub fn finish_by(&self) -> Instant {
        let last = self.deadline.map(|deadline| deadline + GRACE);
        last.into_iter().fold(Instant::now() + self.time / 2, Instant::min)
    }
}

pub fn engine(project: &dyn Project) -> Result<&dyn Engine> {
    let any: &dyn Any = project;
    if let Some(project) = any.downcast_ref::<toolchain::cargo::Project>() {
        return Ok(project);
    }
    if let Some(project) = any.downcast_ref::<toolchain::foundry::Project>() {
        return Ok(project);
    }
    if let Some(project) = any.downcast_ref::<toolchain::python::Project>() {
        return Ok(project);
    }
    if let Some(project) = any.downcast_ref::<toolchain::node::Project>() {
        return Ok(project);
    }
    Err(Blocked::toolchain_missing(format!(
        "the fuzz agent has no engine for a {} target; use --agent claude, --agent codex or --agent-cmd",
        project.toolchain()
    )))
}

pub fn work(task: &Task, brief: &Brief, bench: &Bench, project: &dyn Project) -> Result<Work> {
    let engine = engine(project)?;
    let rig = Rig {
        sandbox: bench.sandbox,
        checkout: bench.checkout,
        seed: bench.seed,
        before: bench.before,
        known: &brief.known,
        corpus: &brief.corpus,
        time: bench.time,
        deadline: bench.deadline,
    };
    match (task.role, brief.hypothesis.as_ref().and_then(|statement| statement.harness.as_ref())) {
        (Role::Recon, _) => {
            let mut work = engine.recon(&task.subject, &rig)?;
            separate_twins(&mut work.hypotheses);
            Ok(work)
        }
        (Role::GapFill, _) => Ok(passes::gap_fill(brief, rig.before.map(|before| before.change))),
        (Role::Hunt, Some(harness)) => {
            let work = engine.hunt(harness, &rig)?;
            // `Unable` is final, and a search that had no time has not shown that.
            let is_late = rig.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            Ok(match work.outcome {
                Outcome::Unable if is_late => {
                    Work::ended(Outcome::Interrupted, "the run's time was up")
                }
                _ => work,
            })
        }
        _ => Ok(Work::ended(
            Outcome::Unable,
            "the fuzz agent can test only the entry points that it listed",
        )),
    }
}

/// Sums up a list of entry points. `nothing` says why, if it is empty.
fn sum_up(mut recon: Work, nothing: &str) -> Work {
    recon.notes.summary = format!(
        "{} can be fuzzed, and {} cannot.",
        text::count(recon.hypotheses.len(), "entry point", "entry points"),
        recon.notes.not_examined.len()
    );
    if recon.hypotheses.is_empty() {
        (recon.outcome, recon.detail) = (Outcome::Unable, nothing.to_owned());
    }
    recon
}

/// Keys ignore letter case and names in code do not, so twins such as `Url` and `URL` are told apart.
fn separate_twins(hypotheses: &mut [Statement]) {
    let mut seen: BTreeMap<String, u32> = BTreeMap::new();
    for statement in hypotheses {
        let times = seen.entry(statement.key()).and_modify(|times| *times += 1).or_insert(1);
        if *times > 1 {
            statement.dedup += &format!(" #{times}");
        }
    }
}
