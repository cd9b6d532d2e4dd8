//! One hunt: it checks that the harness keeps to the function's contract, searches, and triages.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;

use super::backend::Hunt;
use super::entry::{Case, Form, strings};
use super::harness::Catalogue;
use super::replay::{Answer, Bounds, Stage};
use super::search::{self, Plan, Searched};
use crate::fuzz::{self, Fault as _, OnBase, Results, Suspect};

/// The time for writing up failures that were there before a change.
const TIME_FOR_OLD: Duration = Duration::from_secs(5);
/// How many failures with one cause are compared with the code before a change.
const MOST_PER_CAUSE: usize = 16;
const SHORT_TEXTS: [&str; 3] = ["a", "1", " "];

impl Hunt<'_> {
    /// Tries ordinary inputs. A function that fails on all of them most likely has a rule that its signature
    /// does not show, and the result then says so.
    pub fn check_contract(&mut self) -> Result<Option<&'static str>> {
        let long = SHORT_TEXTS.map(|text| text.repeat(256));
        let texts = SHORT_TEXTS.into_iter().chain(long.iter().map(String::as_str));
        let cases =
            Vec::from_iter(texts.map(|text| self.runner.entry.code.case_of(text.as_bytes())));
        let answers = self.runner.run_cases(&cases, Bounds::USUAL)?;
        let overflows = |answer: &Answer| {
            answer.failure.as_ref().is_some_and(|one| one.error.ends_with("buffer-overflow"))
        };
        let short = &answers[..answers.len().min(SHORT_TEXTS.len())];
        let Some(failure) =
            short[0].failure.as_ref().filter(|_| short.iter().all(|one| one.failure.is_some()))
        else {
            return Ok(None);
        };
        if self.runner.entry.test.is_some() || self.on_base(&cases[0], failure)? == OnBase::Handled
        {
            return Ok(None);
        }
        let code = self.runner.entry.code.clone();
        let always_fails = answers.iter().all(|answer| answer.failure.is_some());
        if answers.iter().all(overflows) && code.slots.iter().any(|slot| slot.form == Form::Bytes) {
            let slots = self.runner.entry.code.slots.iter_mut();
            slots
                .filter(|slot| slot.form == Form::Bytes)
                .for_each(|slot| slot.form = Form::Terminated);
            if self
                .runner
                .run_cases(&cases, Bounds::USUAL)?
                .iter()
                .all(|answer| answer.has_returned)
            {
                return Ok(None);
            }
            self.runner.entry.code = code.clone();
        }
        let has_text = code.slots.iter().any(|slot| slot.form == Form::Text);
        Ok(match () {
            () if has_text && short.iter().all(overflows) => {
                Some("it overruns every short string, so it may need a buffer of a certain size")
            }
            () if always_fails && !code.setup.is_empty() => Some(
                "it fails on every ordinary input, so its other arguments may need more preparation",
            ),
            () => None,
        })
    }

    /// Searches, and adds the failures to `results`.
    pub fn search(&mut self, plan: &Plan, results: &mut Results) -> Result<Searched> {
        let mut searched = search::run(&self.runner, plan)?;
        self.passing.clone_from(&searched.passing);
        let failures = std::mem::take(&mut searched.failures).into_iter();
        let (mut in_setup, mut own): (Vec<_>, Vec<_>) =
            failures.partition(|(_, answer)| answer.stage == Stage::Setup);
        let mut seen = HashSet::new();
        in_setup.retain(|(_, answer)| {
            seen.insert(self.fault(answer.clone()).map(|fault| fault.cause()))
        });
        self.hand_to_makers(&mut in_setup, results)?;
        own.extend(in_setup);
        self.triage(own, results)?;
        if self.lacks_base() && !(results.set_aside.is_empty() && results.not_examined.is_empty()) {
            results.note_missing(
                "a failure was not reported, and the code before the change could not be run on it",
            );
        }
        if searched.has_lost_failure {
            results.note_missing("a memory error did not recur in a fresh process");
        }
        let why = "its search was cut short by inputs that end the process, which may hide other failures";
        match (searched.was_cut_short, self.context.before) {
            // An older failure may have kept the search from a new one.
            (true, Some(_)) => results.note_missing(why),
            (true, None) => results.note_unfinished(why),
            (false, _) => {}
        }
        Ok(searched)
    }

    pub fn triage(&self, failures: Vec<(Case, Answer)>, results: &mut Results) -> Result<()> {
        let (mut suspects, mut counts) = (Vec::new(), HashMap::new());
        for (case, answer) in failures {
            let Some(fault) = self.fault(answer) else { continue };
            if *counts.entry(fault.cause()).and_modify(|count| *count += 1).or_insert(1)
                <= MOST_PER_CAUSE
            {
                suspects.push(Suspect {
                    on_base: self.on_base(&case, &fault.failure)?,
                    case,
                    fault,
                });
            }
        }
        fuzz::triage(self, suspects, TIME_FOR_OLD, self.context, results).map(drop)
    }

    /// Takes out the failures that a function which makes the arguments also has alone, and triages them as
    /// that function's. Its own search may not have met them.
    fn hand_to_makers(
        &self,
        failures: &mut Vec<(Case, Answer)>,
        results: &mut Results,
    ) -> Result<()> {
        if failures.is_empty() {
            return Ok(());
        }
        let (sandbox, own) = (self.context.sandbox, &self.runner.entry);
        let catalogue = Catalogue::open(self.project, self.layout, sandbox)?;
        for entry in
            catalogue.entries.iter().filter(|entry| own.code.makers.contains(&entry.symbol))
        {
            let Ok(runner) = catalogue.runner(&entry.name, self.layout, sandbox)? else { continue };
            let mut maker = Hunt::new(self.project, self.layout, runner, self.context);
            if maker.check_contract()?.is_some() {
                continue;
            }
            let cases_from =
                |case: &Case| Vec::from_iter(strings(case).map(|bytes| entry.code.case_of(bytes)));
            maker.passing = self.passing.iter().flat_map(cases_from).collect();
            let (mut taken, mut left) = (Vec::new(), Vec::new());
            for failure in failures.drain(..) {
                let cases = cases_from(&failure.0);
                let answers = maker.runner.run_cases(&cases, Bounds::USUAL)?;
                match cases.into_iter().zip(answers).find(|(_, answer)| answer.failure.is_some()) {
                    Some(again) => taken.push(again),
                    None => left.push(failure),
                }
            }
            *failures = left;
            results.turn_to(&entry.name);
            maker.triage(taken, results)?;
            results.turn_to(&own.name);
        }
        Ok(())
    }
}
