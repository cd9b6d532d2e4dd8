//! The language-independent parts of fuzzing. Each language has an [`Engine`] in `lang/`.

pub mod corpus;
pub mod mutants;
mod passes;
mod results;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::base::text;
use crate::campaign::Recipe;
use crate::record::{Change, Files, Harness, Outcome, Statement, Subject};
use crate::sandbox::Sandbox;
use crate::work::Work;

pub use passes::{gap_fill, keys_of_passes};
pub use results::{Results, files_run};

/// The time limit for one entry point's search in the first pass. It triples with each later pass.
pub const FIRST_PASS: Duration = Duration::from_secs(15);
/// A suite is searched only once, with the budget of this pass.
pub const SUITE_PASS: u32 = 2;
/// How long shrinking may go on after the run's time is up.
pub const GRACE_PERIOD: Duration = Duration::from_secs(10);

/// The word in an encoder's name, and the word in its place in the decoder's. Each engine finds
/// the word by its language's naming style, and then checks the two functions' types.
pub const CODEC_NAMES: [(&str, &str); 7] = [
    ("encode", "decode"),
    ("compress", "decompress"),
    ("deflate", "inflate"),
    ("escape", "unescape"),
    ("quote", "unquote"),
    ("pack", "unpack"),
    ("serialize", "deserialize"),
];

/// Searches one toolchain's targets for inputs and call sequences that fail.
pub trait Engine {
    /// Fetches and builds what all tasks share.
    fn prepare_engine(&self, sandbox: &Sandbox) -> Result<()>;

    /// Returns a hypothesis with a [`Harness`] for each entry point, type, oracle and existing fuzz test.
    fn recon(&self, subject: &Subject, context: &SearchContext) -> Result<Work>;

    fn hunt(&self, harness: &Harness, context: &SearchContext) -> Result<Work>;

    /// Runs the property tests that a reasoning agent wrote. `Unable` says what is wrong with them.
    fn run_suite(&self, suite: &Files, context: &SearchContext) -> Result<Work>;
}

/// The user's choices for the fuzz agent.
#[derive(Clone, Copy, Debug)]
pub struct SearchOptions {
    /// A fixed random seed. If it is `None`, each task gets a fresh seed.
    pub seed: Option<u32>,
    /// The number of executions per search in the first pass. If it is `None`, searches are limited by
    /// time.
    pub executions: Option<u64>,
}

/// The inputs and limits of one fuzzing task.
pub struct SearchContext<'a> {
    pub sandbox: &'a Sandbox,
    pub checkout: &'a Path,
    pub seed: u32,
    /// The limit on executions, if this search is limited by executions and not by time.
    pub executions: Option<u64>,
    /// The code before the change, if the audit is confined to a change.
    pub before: Option<Before<'a>>,
    /// The dedup keys of the findings that have passed the gate, and their failures' known keys.
    pub known: &'a Arc<BTreeSet<String>>,
    /// The inputs that earlier hunts of the same entry point, on any machine, saved in the hub.
    pub corpus: &'a [Vec<u8>],
    /// The time limit of the whole task, counted from the end of its build.
    pub time: Duration,
    /// When the run ends.
    pub deadline: Option<Instant>,
}

/// A change, and the target as it was before it.
#[derive(Clone, Copy)]
pub struct Before<'a> {
    pub change: &'a Change,
    /// The files of the change's base.
    pub checkout: &'a Path,
    pub recipe: &'a Recipe,
}

impl SearchContext<'_> {
    /// When a search that starts now must end. Half of the task's time is left for shrinking.
    pub fn search_until(&self, pass: u32) -> Instant {
        let time = match self.executions {
            Some(_) => self.time / 2,
            None => (FIRST_PASS * growth(pass)).min(self.time / 2),
        };
        self.deadline.into_iter().fold(Instant::now() + time, Instant::min)
    }

    /// When the shrinking and checking that start now must end.
    pub fn finish_by(&self) -> Instant {
        let last = self.deadline.map(|deadline| deadline + GRACE_PERIOD);
        last.into_iter().fold(Instant::now() + self.time / 2, Instant::min)
    }
}

/// The factor by which a pass's budget exceeds that of the first pass.
pub fn growth(pass: u32) -> u32 {
    3u32.pow(pass.clamp(1, 10) - 1)
}

/// Writes the summary of a recon result. If it has no entry points, it is marked `Unable`, with `nothing`
/// as the reason.
pub fn summarize_recon(mut recon: Work, nothing: &str) -> Work {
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

/// Numbers the hypotheses whose keys collide. Keys ignore letter case, so `Url` and `URL` would share a
/// key.
pub fn number_duplicate_keys(hypotheses: &mut [Statement]) {
    let mut seen: BTreeMap<String, u32> = BTreeMap::new();
    for statement in hypotheses {
        let times = seen.entry(statement.key()).and_modify(|times| *times += 1).or_insert(1);
        if *times > 1 {
            statement.dedup += &format!(" #{times}");
        }
    }
}

/// At most `most` items, taken evenly from the whole list.
pub fn spread<T>(
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    most: usize,
) -> Vec<T> {
    let items = items.into_iter();
    let step = items.len().div_ceil(most).max(1);
    items.step_by(step).collect()
}
