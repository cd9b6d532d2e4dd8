//! Property tests that someone wrote: the target's own, or an agent's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;

use super::excuses::{why_refusal, why_vacuous};
use super::proof::{self, Proof};
use super::replay::FailedTest;
use super::scratch_project::RunOptions;
use super::search::{FIRST_RUNS, Search};
use crate::base::text;
use crate::fuzz::mutants::{self, MutationResult, Trial};
use crate::fuzz::{Results, SearchContext};
use crate::lang::solidity::foundry::Project;
use crate::lang::solidity::foundry::results::Test;
use crate::record::{BugClass, Files, Location, Note, Outcome, Statement};
use crate::work::Work;

pub struct Suite {
    /// The test files, by their paths in `test/`.
    pub files: Files,
    /// Which tests to run, and how.
    pub options: RunOptions,
    /// Whether these are the target's own tests. Its authors expect them to pass, so any revert counts.
    pub is_targets_own: bool,
    pub pass: u32,
    /// For a suite of Echidna or Medusa, its contract. The tests then only drive that.
    pub driven: Option<Location>,
}

pub fn run(project: &Project, suite: &Suite, context: &SearchContext) -> Result<Work> {
    // Disable inline settings for runs and timeouts, which would let a test make a round of any length.
    let own_length = regex::bytes::Regex::new(r"forge-config:(\s*[\w.-]+\.(?:runs|timeout)\b)")?;
    let without_length = |(name, source): (&String, &Vec<u8>)| {
        (name.clone(), own_length.replace_all(source, b"not-in-force:$1").into_owned())
    };
    let files = suite.files.iter().map(without_length).collect();
    let mut search = Search::new(project, &files, context, suite.pass)?;
    let mut results = Results::new("the suite", context);
    // Each test's first failure, or else its last pass.
    let mut tests: BTreeMap<(String, String), Test> = BTreeMap::new();
    while !search.is_over(false) && (tests.is_empty() || tests.values().any(Test::has_passed)) {
        match search.round(&without_failed(&suite.options, tests.values()))? {
            Ok(round) => {
                for test in round {
                    let key = (test.file.clone(), test.label());
                    if !tests.get(&key).is_some_and(Test::has_failed) {
                        tests.insert(key, test);
                    }
                }
            }
            Err(why) if tests.is_empty() => return Ok(Work::ended(Outcome::Unable, why)),
            Err(why) => {
                results.note_unfinished(format!("the search was cut short: {why}"));
                break;
            }
        }
    }

    let (mut sound, mut vacuous, mut first_broken) = (Vec::new(), Vec::new(), BTreeMap::new());
    let finish_by = context.finish_by();
    for test in tests.values() {
        match why_vacuous(test) {
            Some(why) => vacuous.push(Note::new(test.label(), why)),
            None if test.has_passed() => sound.push(test),
            None if !test.has_failed() => {
                results.not_examined.insert(Note::new(test.label(), "it skips itself"));
            }
            None if Instant::now() > finish_by && results.candidates() > 0 => {
                let why = "it failed, and no time was left to replay it";
                results.not_examined.insert(Note::new(test.label(), why));
            }
            None => follow_up(project, suite, test, context, &mut first_broken, &mut results)?,
        }
    }
    let has_failure = results.has_failure();
    if !has_failure && sound.is_empty() && vacuous.is_empty() {
        let notes = results.not_examined.iter().chain(&results.set_aside);
        let reasons: Vec<String> =
            notes.map(|note| format!("{}: {}", note.what, note.why)).collect();
        return Ok(results.into_unable(text::clip(&reasons.join("\n"), 4000)));
    }
    let mutation = if has_failure {
        None
    } else if let Some(note) = vacuous.first().filter(|_| sound.is_empty()) {
        Some(MutationResult::Vacuous(format!("in `{}`, {}", note.what, note.why)))
    } else if search.ran_target == Some(false) {
        Some(MutationResult::Vacuous("it runs no line of the target's functions".to_owned()))
    } else {
        Some(try_mutants(
            &search,
            &without_failed(&suite.options, tests.values()),
            &sound,
            context,
        )?)
    };
    results.not_examined.extend(vacuous);
    // More runs would add nothing to a suite whose tests have all failed.
    search.effort.still_growing &= !sound.is_empty();
    let has_sequences = tests.values().any(Test::is_invariant);
    let classes = [BugClass::Logic].into_iter().chain(has_sequences.then_some(BugClass::State));
    let mut work = search.into_work(results, classes.collect());
    mutation.into_iter().for_each(|mutation| mutation.record("the suite", &mut work.notes));
    Ok(work)
}

/// Adds a filter that skips the failed tests. Forge filters by name alone, so a failed test stays if a
/// passing one shares its name.
fn without_failed<'a>(
    options: &RunOptions,
    tests: impl Iterator<Item = &'a Test> + Clone,
) -> RunOptions {
    let passing: BTreeSet<&str> =
        tests.clone().filter(|test| test.has_passed()).map(Test::name).collect();
    let failed = tests.map(Test::name).filter(|name| !passing.contains(name));
    let names: Vec<String> = failed.map(regex::escape).collect();
    let mut options = options.clone();
    options.args.extend(
        (!names.is_empty()).then(|| format!(r"--no-match-test=^(?:{})\(", names.join("|"))),
    );
    options
}

fn try_mutants(
    search: &Search,
    options: &RunOptions,
    sound: &[&Test],
    context: &SearchContext,
) -> Result<MutationResult> {
    let mut options = RunOptions { runs: FIRST_RUNS, seed: context.seed, ..options.clone() };
    options.env.push(("FOUNDRY_INVARIANT_SHRINK_RUN_LIMIT", "0".to_owned()));
    let was_sound = |test: &Test| {
        sound.iter().any(|one| (&one.file, one.label()) == (&test.file, test.label()))
    };
    mutants::test(context.checkout, &search.effort.lines, context.finish_by(), |mutant| {
        let Ok(report) =
            search.scratch_project.run_on(mutant, &options, search.time_to_finish())?
        else {
            return Ok(Trial::Unviable);
        };
        // A mutant that breaks the set-up leaves none of these, and says nothing of the properties.
        let tests = report.tests.iter().filter(|test| was_sound(test));
        let trial = |test: &Test| match test.has_failed() && why_vacuous(test).is_none() {
            true if is_targets_revert(test.reason(), &mutant.contents) => Trial::Crashed,
            true => Trial::Killed,
            false => Trial::Survived,
        };
        Ok(tests.map(trial).min().unwrap_or(Trial::Unviable))
    })
}

/// Guesses whether the target reverted, which forge does not say: the reason is a panic or appears in
/// `source`.
fn is_targets_revert(reason: &str, source: &str) -> bool {
    match reason.strip_prefix("panic:") {
        Some(panic) => !panic.contains("assertion"),
        None => {
            source.contains(&format!("\"{reason}\""))
                || reason
                    .split_once('(')
                    .is_some_and(|(name, _)| source.contains(&format!("revert {name}(")))
        }
    }
}

/// Proves and reports a failed test. `first_broken` has the first invariant that each function has broken.
fn follow_up(
    project: &Project,
    suite: &Suite,
    test: &Test,
    context: &SearchContext,
    first_broken: &mut BTreeMap<String, String>,
    results: &mut Results,
) -> Result<()> {
    let reason = text::one_line(test.reason(), 200);
    let note = |why: String| Note::new(test.label(), text::one_line(&why, 500));
    let obstacle = match test.name() {
        "setUp" | "constructor" => Some("its set-up reverts"),
        _ if reason.starts_with("vm.") => Some("it needs a cheat code that does not work here"),
        _ if test.is_invariant() && test.counterexample.is_none() => {
            Some("it fails before any call")
        }
        _ => None,
    };
    if let Some(obstacle) = obstacle {
        results.not_examined.insert(note(format!("{obstacle}: {reason}")));
        return Ok(());
    }
    let failed = FailedTest::new(test, &suite.files, project.layout(context.sandbox)?);
    let proof = match proof::find(project, context.sandbox, &failed)? {
        Ok(proof) => proof,
        Err(why) => {
            let note = note(format!("it failed ({reason}), but {why}"));
            results.missing.insert(note.clone());
            results.not_examined.insert(note);
            return Ok(());
        }
    };
    let in_target = proof.seen.run.kind().filter(|_| proof.seen.run.is_in_target());
    if let Some(why) = why_refusal(in_target, &reason, suite.is_targets_own) {
        results.set_aside.insert(note(why));
        return Ok(());
    }
    let last_call = proof.seen.last_call.as_ref().filter(|_| test.is_invariant());
    match last_call.map(|call| first_broken.entry(call.to_string()).or_insert(test.label())) {
        Some(first) if *first != test.label() => {
            let why = format!("it fails ({reason}) after the same call as {first}");
            results.set_aside.insert(note(why));
        }
        _ => {
            let statement = statement(&failed, &proof, suite.driven.as_ref());
            proof.submit(statement, results);
        }
    }
    Ok(())
}

fn statement(failed: &FailedTest, proof: &Proof, driven: Option<&Location>) -> Statement {
    let (test, run) = (failed.test, &proof.seen.run);
    let reason = text::one_line(&proof.seen.reason, 300);
    let location = run.origin().or(proof.seen.last_call.clone()).or(driven.cloned());
    let (name, label, file) = match driven {
        Some(Location { file: Some(file), symbol: Some(contract), .. }) => {
            let name = test.name().trim_start_matches("invariant_");
            (name, format!("{contract}.{name}"), file)
        }
        _ => (test.name(), test.label(), &test.file),
    };
    let signature = run.failure.as_ref().and_then(|failure| failure.signature());
    let class = match signature {
        Some(_) => "revert",
        None if test.is_invariant() => "invariant",
        None => "wrong-result",
    };
    let doubt = match proof.has_empty_control {
        true => ". It passed on no input that was tried, so its control is only the set-up",
        false => "",
    };
    Statement {
        location,
        class: Some(class.to_owned()),
        invariant: format!("The property `{label}` in {file} holds"),
        mechanism: format!("`{name}` fails{}: {reason}{doubt}", failed.input()),
        success: format!("the test fails: {reason}"),
        dedup: text::one_line(&signature.unwrap_or(format!("{file}:{label}")), 400),
        ..Statement::default()
    }
}
