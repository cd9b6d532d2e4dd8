//! Collects the verdicts on the failures of one search.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::before::{Base, OnBase};
use super::write_up::{Class, Crash};
use crate::base::text;
use crate::fuzz::{Results, SearchContext};
use crate::lang::rust::cargo::panics;
use crate::record::dedup_key;
use crate::toolchain::Failure;

pub const REPLAY_TIMEOUT: Duration = Duration::from_millis(800);
pub const SHRINKING_TIMEOUT: Duration = Duration::from_millis(100);
pub const SHRINKING_TIME: Duration = Duration::from_secs(5);
/// The time limit for a replay under `--diff`. That search stops an input sooner, so less is needed to
/// repeat a hang.
const REPLAY_TIMEOUT_IN_CHANGE: Duration = Duration::from_millis(200);
const MOST_CANDIDATES: usize = 20;
/// The limit on older failures that one search of a change writes up. Each costs the gate two builds.
const MOST_OLD_CANDIDATES: usize = 2;

pub fn replay_timeout(base: Option<&Base>) -> Duration {
    if base.is_some() { REPLAY_TIMEOUT_IN_CHANGE } else { REPLAY_TIMEOUT }
}

/// The condition in a function's documentation that excuses a panic. If the base handles the input, only a
/// condition that the change added counts.
pub fn excusing_condition(
    crash: &Crash,
    (name, docs): (&str, &str),
    base: Option<&Base>,
    checkout: &Path,
) -> Result<Option<String>> {
    let condition = panics::documented(docs, &crash.failure, checkout);
    match base.filter(|_| condition.is_some() && crash.is_regression()) {
        Some(base) => {
            let old = panics::conditions(base.docs(name)?);
            let new = panics::conditions(docs).into_iter().filter(|one| !old.contains(one));
            let new = format!("# Panics\n\n{}", new.collect::<Vec<_>>().join("\n\n"));
            Ok(panics::documented(&new, &crash.failure, checkout))
        }
        None => Ok(condition),
    }
}

/// Limits the work on failures that were there before a change, which do not decide its audit.
pub struct OldFailures {
    time: Duration,
    until: Option<Instant>,
    written_up: usize,
}

impl OldFailures {
    pub fn new(base: Option<&Base>) -> Self {
        let time = base.map_or(Duration::ZERO, |base| base.focus.time_for_old_failures());
        Self { time, until: None, written_up: 0 }
    }

    /// When the work on a crash must end, or `None` if the crash is only to be noted.
    pub fn deadline(&mut self, crash: &Crash, until: Instant) -> Option<Instant> {
        if crash.on_base != OnBase::FailedAlike {
            return Some(until);
        }
        let now = Instant::now();
        let until = until.min(*self.until.get_or_insert(now + self.time));
        (now < until && crash.class != Class::Hang).then_some(until)
    }

    pub fn has_room_for(&mut self, crash: &Crash) -> bool {
        self.written_up += usize::from(crash.on_base == OnBase::FailedAlike);
        self.written_up <= MOST_OLD_CANDIDATES || crash.on_base != OnBase::FailedAlike
    }
}

pub const OLD_FAILURE: &str = "it fails in the same way before the change";

pub struct Verdicts {
    pub results: Results,
    /// Whether any input got as far as the call. If not, the search tested only constructors.
    pub call_was_reached: bool,
}

pub fn is_documented_as(condition: &str) -> String {
    format!("its documentation says that it panics: \"{}\"", text::one_line(condition, 160))
}

impl Verdicts {
    pub fn new(name: &str, context: &SearchContext) -> Self {
        Self { results: Results::new(name, context), call_was_reached: false }
    }

    /// Whether a crash should be written up. If not, it is counted as known or noted as left out.
    pub fn wants(&mut self, crash: &Crash) -> bool {
        let known_key = crash.failure.entry.as_ref().and(crash.failure.known_key());
        let mut keys = known_key.into_iter().chain([dedup_key(&crash.dedup)]);
        if !keys.all(|key| self.results.is_new(&key)) {
            return false;
        }
        let has_room = self.results.candidates.len() < MOST_CANDIDATES;
        if !has_room {
            self.results.note_missing(format!(
                "it fails in more than {MOST_CANDIDATES} places; the rest were not written up"
            ));
        }
        has_room
    }

    pub fn note_set_aside(&mut self, crash: &Crash, why: &str) {
        self.results.put_aside(format!("{why} ({})", crash.brief()));
    }

    pub fn note_unrepeated_panic(&mut self) {
        let why = "a panic did not recur in a fresh process; it may depend on earlier calls, or on chance";
        self.results.note_missing(why);
    }

    pub fn note_unplaced(&mut self, failure: &Failure) {
        self.results.note_missing(format!(
            "it failed where no line of the target could be named ({} {})",
            failure.kind, failure.message
        ));
    }
}
