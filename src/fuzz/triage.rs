//! Sorts the failures of one search into candidates, one for each cause, and failures that are not bugs.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::trials::Trials;
use super::{
    Backend, Excuse, Fault, HANG_TIME, Limits, OnBase, Replayed, Results, SHRINKING_TIMEOUT,
    SearchContext, Suspect,
};
use crate::record::{FailureKind, dedup_key};

const SHRINKING_TIME: Duration = Duration::from_secs(5);
/// The shrinking time if the budget is in executions. A busy machine must then get as far as an idle one.
const PATIENT_SHRINKING_TIME: Duration = Duration::from_secs(30);
const LEAST_TIME_FOR_CONTROL: Duration = Duration::from_secs(1);
/// The limit on older failures that one search of a change writes up. Each costs the gate two builds.
const MOST_OLD: usize = 2;
const OLD_FAILURE: &str = "it fails in the same way before the change";

struct Triage<'a, B> {
    backend: &'a B,
    context: &'a SearchContext<'a>,
    results: &'a mut Results,
    until: Instant,
    time_for_old: Duration,
    /// When the work on older failures must end. It is set as that work begins.
    old_until: Option<Instant>,
    /// How many slow failures, and how many older ones, have been taken up.
    slow: usize,
    old: usize,
    /// The causes that the candidates account for.
    covered: BTreeSet<String>,
}

/// Adds each suspect to `results`, as a candidate or as a note. Failures that were there before a change
/// do not decide its audit, and get only `time_for_old`. Returns whether it added any other candidate.
pub fn triage<B: Backend>(
    backend: &B,
    mut suspects: Vec<Suspect<B>>,
    time_for_old: Duration,
    context: &SearchContext,
    results: &mut Results,
) -> Result<bool> {
    suspects.sort_by_cached_key(|one| (one.on_base, is_slow(one), backend.size(&one.case)));
    let mut causes = BTreeSet::new();
    suspects.retain(|one| causes.insert(one.fault.cause()));
    let mut unexcused = Vec::new();
    for suspect in suspects {
        match backend.excuse(&suspect)? {
            Some(Excuse::NotABug(why)) => results.put_fault_aside(&suspect.fault, &why),
            Some(Excuse::FaultyTest(why)) => results.note_unfinished(why),
            None => unexcused.push(suspect),
        }
    }
    let mut triage = Triage {
        backend,
        context,
        results,
        until: context.finish_by(),
        time_for_old,
        old_until: None,
        slow: 0,
        old: 0,
        covered: BTreeSet::new(),
    };
    let mut has_news = false;
    for index in 0..unexcused.len() {
        let before = triage.results.candidates();
        let is_old = unexcused[index].on_base == OnBase::FailedAlike;
        match triage.follow_up(&mut unexcused, index)? {
            Ok(()) => has_news |= !is_old && triage.results.candidates() > before,
            // An old bug that cannot be written up says nothing against the change.
            Err(_) if is_old => {
                triage.results.put_fault_aside(&unexcused[index].fault, OLD_FAILURE)
            }
            Err(why) => triage.results.note_missing(why),
        }
    }
    Ok(has_news)
}

/// Whether a failure takes seconds to reproduce.
fn is_slow<B: Backend>(suspect: &Suspect<B>) -> bool {
    matches!(suspect.fault.failure().kind, FailureKind::Hang | FailureKind::Memory)
}

impl<B: Backend> Triage<'_, B> {
    /// Shrinks one of the suspects in place, and writes it up. The inner error says why it could be
    /// neither confirmed nor cleared.
    fn follow_up(&mut self, all: &mut [Suspect<B>], index: usize) -> Result<Result<(), String>> {
        let suspect = &all[index];
        let fault = suspect.fault.clone();
        if !self.is_new(&fault) {
            return Ok(Ok(()));
        }
        let Some(until) = self.deadline(suspect) else {
            return Ok(Err(format!("there was no time to follow up {fault}")));
        };
        self.covered.extend(self.backend.same_bug(suspect)?);
        let shrunk = self.trials(until, suspect.is_regression()).shrink(suspect)?;
        all[index] = match self.confirm(shrunk, suspect)? {
            Confirmation::Fails(confirmed) => confirmed,
            Confirmation::Ends if fault.failure().kind == FailureKind::Hang => {
                self.results.put_fault_aside(&fault, "it is slow on some input, but ends");
                return Ok(Ok(()));
            }
            _ => return Ok(Err(format!("{fault} did not recur in a fresh process"))),
        };
        let suspect = &all[index];
        if let Some(why) = self.backend.misuse(suspect, all)?.filter(|_| !suspect.is_regression()) {
            self.results.put_fault_aside(&suspect.fault, why);
            return Ok(Ok(()));
        }
        self.write_up(suspect, until)
    }

    fn write_up(&mut self, suspect: &Suspect<B>, until: Instant) -> Result<Result<(), String>> {
        let until = until.max(Instant::now() + LEAST_TIME_FOR_CONTROL);
        let mut trials = self.trials(until, suspect.on_base != OnBase::Unknown);
        trials.limits.has_little_memory = suspect.fault.failure().kind == FailureKind::Memory;
        let control = trials.control(&suspect.case)?;
        if control.is_none() && !suspect.is_regression() && !self.backend.needs_no_control(suspect)
        {
            // The fault may lie in how the arguments are built.
            let why = "it failed on every input tried, which leaves no harmless one for a control";
            return Ok(Err(format!("{why} ({})", suspect.fault)));
        }
        self.old += usize::from(suspect.on_base == OnBase::FailedAlike);
        match self.backend.write_up(suspect, control.as_ref())? {
            Ok(write_up) => self.results.submit(write_up).map(Ok),
            Err(why) => Ok(Err(why)),
        }
    }

    /// Whether neither a finding nor a candidate accounts for a failure.
    fn is_new(&mut self, fault: &B::Fault) -> bool {
        let failure = fault.failure();
        let known_key = failure.known_key().filter(|_| failure.entry.is_some());
        let mut keys = known_key.into_iter().chain(fault.dedup().map(dedup_key));
        !self.covered.contains(&fault.cause()) && keys.all(|key| self.results.is_new(&key))
    }

    /// When the work on a suspect must end, or `None` if there is no time or room for it.
    fn deadline(&mut self, suspect: &Suspect<B>) -> Option<Instant> {
        let (now, candidates) = (Instant::now(), self.results.candidates());
        self.slow += usize::from(is_slow(suspect));
        let (until, has_room) = match suspect.on_base {
            OnBase::Handled => (self.until, candidates < B::MOST_REGRESSIONS),
            OnBase::Unknown => (self.until, !is_slow(suspect) || self.slow <= B::MOST_SLOW),
            OnBase::FailedAlike => {
                let until = self.until.min(*self.old_until.get_or_insert(now + self.time_for_old));
                (until, self.old < MOST_OLD && !is_slow(suspect))
            }
        };
        (has_room && candidates < B::MOST_CANDIDATES && now < until).then_some(until)
    }

    fn trials(&self, until: Instant, needs_base: bool) -> Trials<'_, B> {
        let time = self.context.executions.map_or(SHRINKING_TIME, |_| PATIENT_SHRINKING_TIME);
        let (limits, until) = (Limits::of(SHRINKING_TIMEOUT), until.min(Instant::now() + time));
        Trials { backend: self.backend, limits, until, needs_base }
    }

    /// Replays the shrunk case by itself, or else the original, and reads its failure again, since the
    /// message may quote the input. A hang must last twice as long as the gate waits.
    fn confirm(&self, shrunk: B::Case, suspect: &Suspect<B>) -> Result<Confirmation<B>> {
        let limits = Limits { is_isolated: true, ..Limits::of(2 * HANG_TIME) };
        let (mut cases, mut unconfirmed) = (vec![shrunk, suspect.case.clone()], Confirmation::Ends);
        cases.dedup();
        for case in cases {
            match self.backend.replay(&[case], limits)?.pop() {
                Some(Replayed::Failed(case, fault)) => {
                    let again = Suspect::<B> { case, fault, on_base: suspect.on_base };
                    // A loop that allocates runs out of time or of memory, depending on the limits.
                    if again.fault.failure().is_like(&suspect.fault.failure())
                        || (is_slow(suspect) && is_slow(&again))
                    {
                        return Ok(Confirmation::Fails(again));
                    }
                    unconfirmed = Confirmation::Unclear;
                }
                Some(Replayed::Passed(_) | Replayed::Neither) => {}
                None => unconfirmed = Confirmation::Unclear,
            }
        }
        Ok(unconfirmed)
    }
}

/// What a failing case does when it runs by itself, with plenty of time.
enum Confirmation<B: Backend> {
    Fails(Suspect<B>),
    /// It returns, or is refused.
    Ends,
    /// It fails in another way, or cannot be run.
    Unclear,
}
