//! Shrinks the failures of a search, one per cause, and pairs each with a harmless case.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::driver::{Failure, Kind, Oracle, Replay, Replayed};
use super::plan::Plan;
use super::program::{Program, Run};
use super::shape::Signature;
use super::value::{Case, Name, simpler_cases};
use super::verdicts::Verdicts;
use super::write_up::{HANG_SECONDS, WriteUp};
use crate::lang::script::Runtime;
use crate::lang::script::documented::Raised;
use crate::record::{self};

const SHRINKING_TIME: Duration = Duration::from_secs(8);
const SHRINKING_TIMEOUT: Duration = Duration::from_millis(100);
/// The CPU time that confirms a hang. It exceeds the gate's limit, so the hang recurs even on an idle
/// machine.
const CONFIRMING_TIMEOUT: Duration = Duration::from_secs(HANG_SECONDS + 1);
const REPLAY_TIME: Duration = Duration::from_secs(45);
const MOST_AT_ONCE: usize = 400;
const MOST_CONTROLS: usize = 60;
/// The limit on hangs and memory failures. Each takes seconds, and many methods often share one hang.
const MOST_SLOW_SUSPECTS: usize = 2;

pub struct Triage<'a> {
    pub plan: &'a Plan,
    /// Cases that probably pass, from which controls are chosen.
    pub harmless: Vec<Case>,
    pub imported: &'a [String],
    pub until: Instant,
}

/// The key that groups suspects: the failure's identity, and the function that was called.
pub fn cause((case, failure): &(Case, Failure)) -> (Option<String>, Option<Name>) {
    (failure.record().identity(), case.last().map(|call| call.name.clone()))
}

pub fn size(case: &Case) -> usize {
    serde_json::to_string(case).map_or(0, |text| text.len())
}

impl Triage<'_> {
    pub fn sort(&self, mut suspects: Vec<(Case, Failure)>, verdicts: &mut Verdicts) -> Result<()> {
        suspects.sort_by_cached_key(|(case, _)| std::cmp::Reverse(size(case)));
        let by_cause: BTreeMap<_, _> = suspects.into_iter().map(|one| (cause(&one), one)).collect();
        let mut suspects: Vec<_> = by_cause.into_values().collect();
        suspects.sort_by_cached_key(|(case, failure)| (failure.kind, size(case)));
        let mut slow = 0;
        for (case, failure) in suspects {
            slow += usize::from(failure.kind.is_slow());
            let known_key = self.with_entry(&case, &failure).known_key();
            if self.is_documented(&case, &failure, verdicts.driver.project.runtime()) {
                verdicts.results.put_aside(format!("its documentation speaks of {}", failure.name));
            } else if known_key.is_some_and(|key| !verdicts.results.is_new(&key)) {
                continue;
            } else if Instant::now() >= self.until || slow > MOST_SLOW_SUSPECTS {
                verdicts.results.note_missing(format!("there was no time to follow up {failure}"));
            } else {
                let shrunk = self.shrink(case.clone(), &failure, verdicts)?;
                self.write_up(vec![shrunk, case], &failure, false, verdicts)?;
            }
        }
        Ok(())
    }

    /// The failure with its entry point, as the gate would record it if it names the function the same way.
    fn with_entry(&self, case: &Case, failure: &Failure) -> record::Failure {
        let called = self
            .plan
            .signatures()
            .find(|one| Some(&one.name) == case.last().map(|call| &call.name));
        let entry =
            called.and_then(|one| Some(format!("{}:{}", one.file.as_ref()?, one.name.last())));
        record::Failure { entry, ..failure.record() }
    }

    pub fn is_documented(&self, case: &Case, failure: &Failure, runtime: &'static Runtime) -> bool {
        let ends = [case.first(), case.last()];
        let mut called = self
            .plan
            .signatures()
            .filter(|one| ends.iter().flatten().any(|call| call.name == one.name));
        let types = std::slice::from_ref(&failure.name);
        let raised = Raised { runtime, types, is_deliberate: false };
        called.any(|one| raised.documented_in(&one.doc).is_some())
    }

    fn replay(
        &self,
        cases: &[Case],
        wanted: Option<&Failure>,
        patience: Duration,
        verdicts: &Verdicts,
    ) -> Result<Vec<Replayed>> {
        let how = Replay {
            oracle: &self.plan.oracle,
            wanted,
            patience,
            time: REPLAY_TIME,
            traces: false,
        };
        match wanted {
            Some(_) => verdicts.driver.replay(cases, &how),
            None => verdicts.driver.replay_all(cases, &how),
        }
    }

    pub fn replay_quickly(&self, cases: &[Case], verdicts: &Verdicts) -> Result<Vec<Replayed>> {
        self.replay(cases, None, SHRINKING_TIMEOUT, verdicts)
    }

    /// Writes up the first of `tried` that fails again. `is_new` says that the base handles those cases.
    pub fn write_up(
        &self,
        mut tried: Vec<Case>,
        failure: &Failure,
        is_new: bool,
        verdicts: &mut Verdicts,
    ) -> Result<()> {
        tried.dedup();
        let mut answers = self.replay(&tried, Some(failure), CONFIRMING_TIMEOUT, verdicts)?;
        let Some(at) = answers.iter().position(|answer| answer.fails_as(failure)) else {
            match failure.kind {
                Kind::Hang => verdicts.results.put_aside("a call was slow, but it returned"),
                _ => verdicts
                    .results
                    .note_missing(format!("{failure} did not recur in a fresh process")),
            }
            return Ok(());
        };
        let (case, Replayed { failure: again, uses, .. }) =
            (tried.swap_remove(at), answers.swap_remove(at));
        // With no passing control, only the base or the declared types can show that the call is valid.
        let is_sound =
            is_new || (verdicts.context.before.is_some() && case.iter().all(|call| call.declared));
        let Some(control) = self.control(&case, verdicts)?.or(is_sound.then(Run::default)) else {
            verdicts.results.note_missing(format!(
                "{failure} came of every call tried, which leaves no harmless one for a control"
            ));
            return Ok(());
        };
        let failure = again.as_ref().unwrap_or(failure);
        let runtime = verdicts.driver.project.runtime();
        let program = Program {
            oracle: &self.plan.oracle,
            imported: self.imported,
            failure,
            failing: Run { case, uses },
            control,
        };
        let mut write_up = WriteUp::of_calls(&program, runtime);
        let named = self.plan.signatures().find(|one| one.name.to_string() == failure.function);
        write_up.location = named.map(Signature::location);
        verdicts.submit(write_up)
    }

    fn shrink(&self, mut case: Case, failure: &Failure, verdicts: &Verdicts) -> Result<Case> {
        let until = self.until.min(Instant::now() + SHRINKING_TIME);
        while Instant::now() < until {
            let mut simpler = simpler_cases(&case);
            simpler.truncate(MOST_AT_ONCE);
            let answers = self.replay(&simpler, Some(failure), SHRINKING_TIMEOUT, verdicts)?;
            let Some(at) = answers.iter().position(|answer| answer.fails_as(failure)) else {
                break;
            };
            case = simpler.swap_remove(at);
            // A call before the last may be the one that fails now.
            if !answers[at].uses.is_empty() {
                case.truncate(answers[at].uses.len());
            }
        }
        Ok(case)
    }

    /// The nearest case that ends in the same call and passes.
    fn control(&self, case: &Case, verdicts: &Verdicts) -> Result<Option<Run>> {
        let Some((last, before)) = case.split_last() else { return Ok(None) };
        let mut others: Vec<Case> = (self.harmless.iter())
            .filter_map(|other| {
                Some(other[..=other.iter().position(|call| call.name == last.name)?].to_vec())
            })
            .collect();
        others.sort_by_cached_key(size);
        others.truncate(MOST_CONTROLS);
        let kept = usize::from(last.name.is_method());
        let shorter = (kept..before.len()).map(|at| [&case[..at], &case[at + 1..]].concat());
        let other_ends =
            others.iter().take(3).map(|other| [before, &other[other.len() - 1..]].concat());
        let mut near: Vec<Case> = shorter.chain(other_ends).chain(others.iter().cloned()).collect();
        near.extend(matches!(self.plan.oracle, Oracle::State(_)).then(Vec::new));
        let answers = self.replay_quickly(&near, verdicts)?;
        let passing = near.into_iter().zip(answers).find(|(_, answer)| answer.passed());
        Ok(passing.map(|(case, answer)| Run { case, uses: answer.uses }))
    }
}
