//! Sorts the failures of a search by what the code before the change does with the same input.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::backend::{Replayer, size};
use super::failure::Failure;
use super::focus::Focus;
use super::runner::{Execution, Runner, Step, Traced};
use super::value::Case;
use crate::fuzz::{Backend, Fault, OnBase, Results, SHRINKING_TIMEOUT, Suspect, spread};
use crate::toolchain::Blocked;

/// The base's time limit is longer than the search's, so that a call which was only just too slow is not
/// misjudged.
const BASE_TIMEOUT: Duration = Duration::from_millis(200);
const MOST_REPLAYED: usize = 3000;
/// A target may be nondeterministic, so a difference has to show this many times in a row.
const REPEATS: usize = 4;
const MOST_CONFIRMED: usize = 4;
const MOST_AT_ONCE: usize = 300;

type Failing = (Case, Failure);

impl Execution {
    /// Whether the call returned, or refused its input on purpose.
    pub fn is_handled(&self) -> bool {
        matches!(self.obstacle(), None | Some(Step::Refused))
    }

    /// Classifies this run of the base. Names and lines may have changed, so only the kind of failure is
    /// compared.
    fn compared_with(&self, now: &Failure) -> OnBase {
        let is_like = |old: &Failure| {
            old.failure().is_like(&now.failure()) && old.excuse.is_some() == now.excuse.is_some()
        };
        match self.failure() {
            _ if self.is_handled() => OnBase::Handled,
            Some(old) if is_like(old) => OnBase::FailedAlike,
            _ => OnBase::Unknown,
        }
    }
}

/// Runs cases on the base. There are no answers if it does not build, since the change may be what mends
/// that.
pub fn run_on_base(base: &mut Runner, cases: &[Case]) -> Result<Vec<Execution>> {
    Ok(Blocked::unless_unbuildable(base.run_all(cases, BASE_TIMEOUT))?.unwrap_or_default())
}

impl Replayer<'_> {
    pub fn run_on_base(&self, cases: &[Case]) -> Result<Vec<Execution>> {
        self.base.as_ref().map_or(Ok(Vec::new()), |base| run_on_base(&mut base.borrow_mut(), cases))
    }

    /// Picks the suspect to triage for each cause: one that the base handles, or else one that a plain
    /// audit would report.
    pub fn compare(
        &self,
        failures: Vec<Failing>,
        focus: &Focus,
        results: &mut Results,
    ) -> Result<Vec<Suspect<Self>>> {
        let mut causes: BTreeMap<String, Vec<Failing>> = BTreeMap::new();
        failures.into_iter().for_each(|one| causes.entry(one.1.cause()).or_default().push(one));
        let most = MOST_REPLAYED.div_ceil(causes.len().max(1));
        let sample = |all: Vec<Failing>| {
            let mut some = spread(all, most);
            some.sort_by_cached_key(|(case, _)| size(case));
            some
        };
        let mut causes: Vec<Vec<Failing>> = causes.into_values().map(sample).collect();
        // A call that ends the process must not keep the others from being replayed.
        causes.sort_by_cached_key(|all| {
            (all[0].1.kind, !all.iter().any(|one| self.counts_anyway(one)), size(&all[0].0))
        });
        let mut verdicts = self.on_base(&causes.concat())?.into_iter();

        let mut suspects: Vec<Suspect<Self>> = Vec::new();
        for all in causes {
            let verdicts: Vec<OnBase> = verdicts.by_ref().take(all.len()).collect();
            let those = |wanted: OnBase| {
                let judged = all.iter().zip(&verdicts).filter(|(_, verdict)| **verdict == wanted);
                judged.map(|(one, _)| one.clone()).collect::<Vec<Failing>>()
            };
            let (handled, old) = (those(OnBase::Handled), those(OnBase::FailedAlike));
            if let Some(first @ (case, failure)) = handled.first() {
                if self.is_documented(case, failure) && focus.adds(&failure.name) {
                    results.put_aside(format!("the change documents {}", failure.name));
                    continue;
                }
                // Triage will have no room for a surplus one, so that need not be confirmed.
                let regressions = suspects.iter().filter(|one| one.is_regression()).count();
                let found = match regressions >= Self::MOST_REGRESSIONS {
                    true => Some(first.clone()),
                    false if failure.kind.is_slow() => {
                        self.slowest(&handled)?.or(Some(first.clone()))
                    }
                    false => self.first_deterministic(&handled)?,
                };
                if let Some((case, failure)) = found {
                    suspects.push(self.suspect(case, failure, OnBase::Handled));
                    continue;
                } else if old.is_empty() && self.is_unexplained(&handled)? {
                    results.note_missing(format!("{failure} did not recur in a fresh process"));
                    continue;
                }
            }
            let plain = |verdict| {
                let (case, failure) =
                    those(verdict).into_iter().find(|one| self.counts_anyway(one))?;
                Some(self.suspect(case, failure, verdict))
            };
            match plain(OnBase::FailedAlike).or_else(|| plain(OnBase::Unknown)) {
                Some(suspect) => suspects.push(suspect),
                None => results.put_aside(all[0].1.excuse.as_deref().unwrap_or(
                    "it fails on values that nothing says it takes, and that the code before the change does not take",
                )),
            }
        }
        Ok(suspects)
    }

    /// Whether a plain audit would make this call, and treat its failure as a bug.
    fn counts_anyway(&self, (case, failure): &Failing) -> bool {
        failure.excuse.is_none() && self.plan.is_ordinary(case)
    }

    fn on_base(&self, failures: &[Failing]) -> Result<Vec<OnBase>> {
        let executions = self.run_on_base(&cases_of(failures))?;
        let verdict = |(at, (_, now)): (usize, &Failing)| {
            executions.get(at).map_or(OnBase::Unknown, |execution| execution.compared_with(now))
        };
        Ok(failures.iter().enumerate().map(verdict).collect())
    }

    /// Replays the cases together in a new process, and returns those that fail in the same way again.
    fn recurring(&self, failures: &[Failing]) -> Result<Vec<Failing>> {
        let mut runner = Runner::new(self.driver, &self.plan.oracle, Traced::None, None);
        let executions = runner.run_all(&cases_of(failures), SHRINKING_TIMEOUT)?;
        let recurs = |((case, failure), execution): &(&Failing, Execution)| {
            execution.failure().is_some_and(|again| again.cause() == failure.cause())
                && execution.uses().len() + 1 >= case.len()
        };
        Ok(failures.iter().zip(executions).filter(recurs).map(|(one, _)| one.clone()).collect())
    }

    /// The first of a few slow cases that does not end when it is given ten times as long.
    fn slowest(&self, failures: &[Failing]) -> Result<Option<Failing>> {
        let mut runner = Runner::new(self.driver, &self.plan.oracle, Traced::None, None);
        for failing in failures.iter().take(MOST_CONFIRMED) {
            let executions =
                runner.run(std::slice::from_ref(&failing.0), 10 * SHRINKING_TIMEOUT)?;
            if executions.iter().filter_map(Execution::failure).any(|one| one.kind.is_slow()) {
                return Ok(Some(failing.clone()));
            }
        }
        Ok(None)
    }

    /// The first case that fails every time, and that the base handles every time.
    fn first_deterministic(&self, failures: &[Failing]) -> Result<Option<Failing>> {
        for failing in self.recurring(failures)?.into_iter().take(MOST_CONFIRMED) {
            let repeated = vec![failing.clone(); REPEATS];
            if self.recurring(&repeated)?.len() == REPEATS
                && self.on_base(&repeated)? == [OnBase::Handled; REPEATS]
            {
                return Ok(Some(failing));
            }
        }
        Ok(None)
    }

    /// Whether failures that do not recur may still be the change's. In a sequence, an earlier call that
    /// failed and was left out may be the cause. A bug in a cache shows only when a call is made twice.
    fn is_unexplained(&self, handled: &[Failing]) -> Result<bool> {
        let lone = || handled.iter().filter(|(case, _)| case.len() == 1);
        let twice = Vec::from_iter(lone().take(MOST_AT_ONCE).flat_map(|one| [one, one]).cloned());
        Ok(lone().any(|one| self.counts_anyway(one))
            || (!self.recurring(&twice)?.is_empty()
                && self.on_base(&twice)?.iter().all(|verdict| *verdict == OnBase::Handled)))
    }
}

fn cases_of(failures: &[Failing]) -> Vec<Case> {
    failures.iter().map(|(case, _)| case.clone()).collect()
}
