//! Sorts the failures of a search by what the code before the change does with the same input.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Focus;
use super::base::Before;
use crate::fuzz::spread;
use crate::lang::script::fuzz::driver::Failure;
use crate::lang::script::fuzz::triage::{Triage, cause, size};
use crate::lang::script::fuzz::value::{Case, simpler_cases};
use crate::lang::script::fuzz::verdicts::Verdicts;

const MOST_REPLAYED: usize = 3000;
/// The limit on new failures. One mistake often breaks every method of a class, and each takes seconds to
/// write up.
const MOST_NEW_FAILURES: usize = 3;
const MOST_OLD_FAILURES: usize = 2;
/// A target may be nondeterministic, so a difference has to show this many times in a row.
const REPEATS: usize = 4;
const MOST_CONFIRMED: usize = 4;
const MOST_AT_ONCE: usize = 300;
const SHRINKING_TIME: Duration = Duration::from_millis(1500);

type Suspect = (Case, Failure);

pub struct Comparison<'a> {
    pub triage: &'a Triage<'a>,
    pub focus: &'a Focus<'a>,
}

impl Comparison<'_> {
    /// Reports the failures that the change introduced, and triages the rest as a plain audit would.
    /// Returns whether it found a failure that is not an old one.
    pub fn sort(&self, suspects: Vec<Suspect>, verdicts: &mut Verdicts) -> Result<bool> {
        let mut places: BTreeMap<_, Vec<Suspect>> = BTreeMap::new();
        suspects.into_iter().for_each(|one| places.entry(cause(&one)).or_default().push(one));
        let most = MOST_REPLAYED.div_ceil(places.len().max(1));
        let sample = |all: Vec<Suspect>| {
            let mut some = spread(all, most);
            some.sort_by_cached_key(|(case, _)| size(case));
            some
        };
        let mut places: Vec<Vec<Suspect>> = places.into_values().map(sample).collect();
        // A call that ends the process must not keep the others from being replayed.
        places.sort_by_cached_key(|all| {
            (all[0].1.kind, !all.iter().any(|one| self.counts_anyway(one)), size(&all[0].0))
        });
        let mut befores = self.before(&places.concat())?.into_iter();

        let (mut unclear, mut old) = (Vec::new(), Vec::new());
        for place in places {
            let befores: Vec<Before> = befores.by_ref().take(place.len()).collect();
            let those = |wanted: Before| {
                let all = place.iter().zip(&befores);
                all.filter(move |(_, before)| **before == wanted).map(|(one, _)| one)
            };
            let is_old = befores.contains(&Before::FailsAlike);
            if self.follow_up(those(Before::Handles).cloned().collect(), is_old, verdicts)? {
                continue;
            }
            let failure = &place[0].1;
            let plain = |before| those(before).find(|one| self.counts_anyway(one)).cloned();
            let has_time = self.focus.has_time_for_old_bugs() && old.len() < MOST_OLD_FAILURES;
            match (plain(Before::Unclear), plain(Before::FailsAlike)) {
                (Some(one), None) => unclear.push(one),
                (_, Some(one)) if has_time && !failure.kind.is_slow() => old.push(one),
                (_, Some(_)) => verdicts.results.put_aside(format!("{failure} is there before the change")),
                (None, None) => verdicts.results.put_aside(failure.excuse.as_deref().unwrap_or(
                    "it fails on values that nothing says it takes, and that the code before the change does not take",
                )),
            }
        }
        self.triage.sort(unclear, verdicts)?;
        let (has_news, missing) =
            (!verdicts.results.candidates.is_empty(), verdicts.results.missing.clone());
        self.triage.sort(old, verdicts)?;
        // An old bug that cannot be written up says nothing against the change.
        verdicts.results.missing = missing;
        Ok(has_news)
    }

    /// Whether a plain audit would make this call, and treat its failure as a bug.
    fn counts_anyway(&self, (case, failure): &Suspect) -> bool {
        failure.excuse.is_none() && self.triage.plan.is_ordinary(case)
    }

    fn before(&self, suspects: &[Suspect]) -> Result<Vec<Before>> {
        self.focus.before(suspects, &self.triage.plan.oracle)
    }

    /// Replays the suspects together in a new process. Returns whether each fails in the same way again.
    fn recur(&self, suspects: &[Suspect], verdicts: &Verdicts) -> Result<Vec<bool>> {
        let cases: Vec<Case> = suspects.iter().map(|(case, _)| case.clone()).collect();
        let answers = self.triage.replay_quickly(&cases, verdicts)?;
        let recurs = |(at, (case, failure)): (usize, &Suspect)| {
            answers.get(at).is_some_and(|one| one.fails_as(failure) && one.is_at_end_of(case))
        };
        Ok(suspects.iter().enumerate().map(recurs).collect())
    }

    /// Confirms and writes up suspects that fail at one place but that the base handles. Returns whether
    /// that place needs no further triage.
    fn follow_up(
        &self,
        handled: Vec<Suspect>,
        is_old: bool,
        verdicts: &mut Verdicts,
    ) -> Result<bool> {
        let Some((case, failure)) = handled.first().cloned() else { return Ok(false) };
        let runtime = verdicts.driver.project.runtime();
        if self.triage.is_documented(&case, &failure, runtime) && self.focus.adds(&failure.name) {
            verdicts.results.put_aside(format!("the change documents {}", failure.name));
            return Ok(true);
        }
        if verdicts.results.candidates.len() >= MOST_NEW_FAILURES
            || Instant::now() >= self.triage.until
        {
            verdicts.results.note_missing(format!("there was no time to follow up {failure}"));
            return Ok(true);
        }
        if failure.kind.is_slow() {
            let cases = handled.into_iter().take(MOST_CONFIRMED).map(|(case, _)| case).collect();
            return self.triage.write_up(cases, &failure, true, verdicts).map(|()| true);
        }
        let Some(found) = self.first_deterministic(&handled, verdicts)? else {
            // In a sequence, an earlier call that failed and was left out may be the cause.
            let lone: Vec<&Suspect> = handled.iter().filter(|(case, _)| case.len() == 1).collect();
            let is_unexplained = !is_old
                && (lone.iter().any(|one| self.counts_anyway(one))
                    || self.differs_when_repeated(&lone, verdicts)?);
            if is_unexplained {
                verdicts
                    .results
                    .note_missing(format!("{failure} did not recur in a fresh process"));
            }
            return Ok(is_unexplained);
        };
        let shrunk = self.shrink(found.clone(), verdicts)?;
        self.triage.write_up(vec![shrunk, found.0], &found.1, true, verdicts).map(|()| true)
    }

    /// The first suspect that fails every time, and that the base handles every time.
    fn first_deterministic(
        &self,
        suspects: &[Suspect],
        verdicts: &Verdicts,
    ) -> Result<Option<Suspect>> {
        let recurring = suspects.iter().zip(self.recur(suspects, verdicts)?);
        let recurring = recurring.filter(|(_, recurs)| *recurs).take(MOST_CONFIRMED);
        for (suspect, _) in recurring {
            let repeated = vec![suspect.clone(); REPEATS];
            if self.recur(&repeated, verdicts)? == [true; REPEATS]
                && self.before(&repeated)? == [Before::Handles; REPEATS]
            {
                return Ok(Some(suspect.clone()));
            }
        }
        Ok(None)
    }

    /// Whether a suspect fails when it is run twice, while the base does not. A bug in a cache shows only
    /// on a second call.
    fn differs_when_repeated(&self, suspects: &[&Suspect], verdicts: &Verdicts) -> Result<bool> {
        let twice = suspects.iter().take(MOST_AT_ONCE).flat_map(|one| [*one, *one]);
        let twice: Vec<Suspect> = twice.cloned().collect();
        Ok(self.recur(&twice, verdicts)?.contains(&true)
            && self.before(&twice)?.iter().all(|before| *before == Before::Handles))
    }

    /// Shrinks a case through cases that the base also handles, since shrinking could otherwise end at an
    /// old bug.
    fn shrink(&self, (mut case, failure): Suspect, verdicts: &Verdicts) -> Result<Case> {
        let until = self.triage.until.min(Instant::now() + SHRINKING_TIME);
        while Instant::now() < until {
            let simpler = simpler_cases(&case).into_iter().take(MOST_AT_ONCE);
            let mut simpler: Vec<Suspect> = simpler.map(|one| (one, failure.clone())).collect();
            let mut recurs = self.recur(&simpler, verdicts)?.into_iter();
            simpler.retain(|_| recurs.next() == Some(true));
            let handled = self.before(&simpler)?.into_iter().zip(simpler);
            let handled = handled.filter(|(before, _)| *before == Before::Handles);
            match handled.map(|(_, (one, _))| one).min_by_key(size) {
                Some(smaller) => case = smaller,
                None => break,
            }
        }
        Ok(case)
    }
}
