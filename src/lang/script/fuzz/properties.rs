//! Runs property tests: one of the target's own, or a suite that a reasoning agent wrote. A harness that the
//! target has for another fuzzer runs in the same way, in the driver's mode `harnesses`.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::catalogue::{Callable, Catalogue, Test};
use super::driver::{Answer, Driver, Event, Extras, Progress, complaint};
use super::failure::Kind;
use super::write_up;
use crate::base::text;
use crate::fuzz::mutants::{self, MutationResult, Trial};
use crate::fuzz::{Results, SUITE_PASS, SearchContext, WriteUp};
use crate::lang::script::Runtime;
use crate::record::{BugClass, Effort, Files, Location, Note, Outcome};
use crate::work::Work;

/// Extra time for the driver to start, and to shrink a failure.
const SPARE_TIME: Duration = Duration::from_secs(30);
/// The time limit under `--diff`, where a test is one search among many.
const CHANGE_TIME: Duration = Duration::from_secs(3);
const MUTANT_TIME: Duration = Duration::from_secs(5);
/// If fewer than one run in this many passes, the tests reject too many examples to show anything.
const MOST_RUNS_TO_A_PASS: u64 = 10;

pub struct Properties<'a> {
    name: String,
    files: Vec<&'a str>,
    test: Option<&'a str>,
    fuzzer: Option<&'a str>,
    suite: Option<&'a Files>,
    location: Option<Location>,
    pass: u32,
}

impl<'a> Properties<'a> {
    pub fn own(test: &'a Test, pass: u32) -> Self {
        let entry = Callable::Test(test);
        let (name, location) = (entry.name(), Some(entry.location()));
        Self {
            name,
            files: vec![&test.file],
            test: test.name.as_deref(),
            fuzzer: test.fuzzer.as_deref(),
            suite: None,
            location,
            pass,
        }
    }

    pub fn of_suite(suite: &'a Files, runtime: &'static Runtime) -> Self {
        let files = suite
            .keys()
            .filter(|name| runtime.suite_endings.iter().any(|ending| name.ends_with(ending)));
        let files = files.map(String::as_str).collect();
        Self {
            name: "the suite".to_owned(),
            files,
            test: None,
            fuzzer: None,
            suite: Some(suite),
            location: None,
            pass: 1,
        }
    }

    fn start(
        &self,
        driver: &Driver,
        context: &SearchContext,
        time: Duration,
        change: Option<(&str, &str)>,
    ) -> Result<Answer> {
        let mode = if self.fuzzer.is_some() { "harnesses" } else { "properties" };
        let request = json!({
            "mode": mode, "files": self.files, "test": self.test, "seed": context.seed,
            "executions": context.executions,
            "seconds": time.as_secs_f64(), "only_verdict": change.is_some(),
            "quiet_rounds": if change.is_some() { 1 } else { 3 * self.pass.clamp(1, 10) },
            // A deliberate error fails the target's own tests, whose inputs are known to be valid. In a
            // suite it only rejects the example.
            "excuses": self.suite.is_some(),
        });
        driver.run(request, time + SPARE_TIME, Extras { suite: self.suite, change })
    }

    pub fn run(
        &self,
        driver: &Driver,
        catalogue: &Catalogue,
        context: &SearchContext,
    ) -> Result<Work> {
        let until = context.search_until(if self.suite.is_some() { SUITE_PASS } else { self.pass });
        let time = until.saturating_duration_since(Instant::now());
        let time = if context.before.is_some() { time.min(CHANGE_TIME) } else { time };
        let answer = self.start(driver, context, time, None)?;
        let mut results = Results::new(&self.name, context);
        let (mut progress, mut has_failed) = (Progress::default(), false);
        let mut complaints =
            Vec::from_iter((!answer.finished.succeeded()).then(|| complaint(&answer.finished)));
        for event in answer.events {
            match event {
                Event::Progress(latest) => progress = latest,
                Event::Broken(why) => complaints.push(why),
                Event::Falsified(mut falsified) => {
                    has_failed = true;
                    if falsified.failure.kind == Kind::Falsified {
                        falsified.failure.function.clone_from(&falsified.test);
                    }
                    let (project, location) = (driver.project, self.location.clone());
                    let written = WriteUp { location, ..write_up::of_test(&falsified, project)? };
                    write_up::submit(written, &falsified.failure, project, context, &mut results)?;
                }
                Event::Aside(Note { what, why }) => results.put_part_aside(&what, &why),
                Event::Unfinished(why) => results.note_unfinished(why),
                _ => {}
            }
        }
        let is_broken = !complaints.is_empty() && (self.suite.is_some() || progress.passes == 0);
        if !has_failed && (is_broken || progress.executions == 0) {
            complaints.extend(
                complaints.is_empty().then(|| "it has no property test that runs".to_owned()),
            );
            return Ok(Work::ended(
                Outcome::Unable,
                text::printable(&text::clip(&complaints.join("\n"), 4000)),
            ));
        }
        complaints.into_iter().for_each(|why| results.note_unfinished(why));

        let Progress { executions, passes, edges, growing, .. } = progress;
        let engine = self.fuzzer.map_or_else(|| driver.project.engine_name(), String::from);
        let lines = catalogue.measure(&progress.lines);
        let effort = Effort {
            engine,
            executions,
            edges,
            still_growing: growing,
            lines,
            ..Effort::default()
        };
        let mutation = if has_failed {
            let why = "it fails in a way that the gate does not take";
            (!results.has_failure()).then(|| MutationResult::Vacuous(why.to_owned()))
        } else if self.fuzzer.is_some() {
            // A harness is a search for crashes, so it need not fail on a mutant.
            None
        } else if effort.lines.run() == 0 {
            Some(MutationResult::Vacuous("it runs no line of the target".to_owned()))
        } else if passes.saturating_mul(MOST_RUNS_TO_A_PASS) < executions {
            let why = format!("only {passes} of its {executions} examples were not rejected");
            Some(MutationResult::Vacuous(why))
        } else if context.before.is_some() {
            // Mutation testing is too slow for `--diff`, so the test counts only as a search for crashes.
            None
        } else {
            Some(mutants::test(context.checkout, &effort.lines, context.finish_by(), |mutant| {
                let change = Some((&*mutant.file, &*mutant.contents));
                Ok(trial(&self.start(driver, context, MUTANT_TIME, change)?))
            })?)
        };
        let examined = effort.lines.files_run();
        let mut classes = vec![BugClass::Crash];
        classes.extend((has_failed || mutation.is_some()).then_some(BugClass::Logic));
        let mut work = results.into_work(effort, classes, examined);
        mutation.into_iter().for_each(|mutation| mutation.record(&self.name, &mut work.notes));
        Ok(work)
    }
}

/// What a run on a mutant shows.
fn trial(answer: &Answer) -> Trial {
    let (mut has_passed, mut is_sound) = (false, answer.finished.succeeded());
    for event in &answer.events {
        match event {
            Event::Falsified(one) if one.failure.kind == Kind::Falsified => return Trial::Killed,
            Event::Falsified(_) => return Trial::Crashed,
            Event::Progress(progress) => has_passed |= progress.passes > 0,
            Event::Broken(_) | Event::Unfinished(_) => is_sound = false,
            _ => {}
        }
    }
    if has_passed && is_sound { Trial::Survived } else { Trial::Unviable }
}
