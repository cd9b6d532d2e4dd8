//! Tries plain tests as the gate will, and makes a reproducer of one that fails and one that passes.

use anyhow::Result;

use super::harness;
use crate::base::text;
use crate::fuzz::Results;
use crate::gate;
use crate::lang::solidity::foundry::{Project, TestResult};
use crate::record::{Expect, Failure, Files, ReproSpec, Reproducer, Statement, Toolchain};
use crate::sandbox::Sandbox;
use crate::toolchain::FailureKind;

/// The reason given when a failure does not recur in a plain test.
pub const NOT_AGAIN: &str = "not when its calls were made again in a plain test";

/// A test's statements.
pub type Body = Vec<String>;

/// A failure that can be written as plain tests.
pub trait Replay {
    const ENTRY: &str;
    /// The prefix of the tests' names.
    const PREFIX: &str;

    /// The tests that may show the failure, the simplest first, each with its candidate controls.
    fn trials(&self) -> Vec<(Body, Vec<Body>)>;

    /// The entry file with the functions `tests` in it, and the files that it imports.
    fn files(&self, tests: &str) -> Files;

    /// Whether forge's `reason` describes the failure that the search found.
    fn is_same_failure(&self, reason: &str) -> bool;
}

pub struct Proof {
    pub files: Files,
    pub seen: TestResult,
    /// Whether the control makes no call.
    pub has_empty_control: bool,
}

impl Proof {
    /// Adds the proof as a candidate. There is one candidate for each failure and entry point.
    pub fn submit(self, mut statement: Statement, results: &mut Results) {
        let known_key = self.seen.run.failure.as_ref().and_then(Failure::known_key);
        if let Some(key) = &known_key {
            statement.dedup = text::one_line(key, 400);
        }
        results.add(known_key.unwrap_or_else(|| statement.key()), statement, self.files);
    }
}

/// Looks for a failing test and a passing control. The inner error completes "it failed, but …".
pub fn find<R: Replay>(
    project: &Project,
    sandbox: &Sandbox,
    replay: &R,
) -> Result<Result<Proof, String>> {
    let trials = replay.trials();
    let mut bodies: Vec<&Body> =
        trials.iter().flat_map(|(bug, controls)| controls.iter().chain([bug])).collect();
    bodies.sort();
    bodies.dedup();
    let name =
        |body: &Body| format!("{}{}", R::PREFIX, bodies.partition_point(|other| *other < body));
    let functions = bodies.iter().map(|body| harness::function(&name(body), body));
    let files = replay.files(&String::from_iter(functions));
    let tests = match project.compile_tests(sandbox, &files, R::ENTRY) {
        Ok(tests) => tests,
        Err(error) => {
            let refusal: crate::toolchain::Refusal = error.downcast()?;
            return Ok(Err(format!("its replay does not build: {}", refusal.output)));
        }
    };
    let mut seen = tests.run_each(R::PREFIX)?;
    let is_harmless = |one: &&TestResult| one.run.passed() && one.run.refusal.is_none();
    let harmless: Vec<String> =
        seen.values().filter(is_harmless).map(|one| one.test.clone()).collect();
    let mut why = NOT_AGAIN.to_owned();
    for (bug, controls) in &trials {
        let Some(mut failed) = seen.remove(&name(bug)).filter(|one| !one.run.passed()) else {
            continue;
        };
        let control = controls.iter().find(|body| harmless.contains(&name(body)));
        match (&failed.run.refusal, control) {
            (Some(refusal), _) => why.clone_from(&refusal.detail),
            _ if !replay.is_same_failure(&failed.reason) => {}
            (None, None) => why = "so does each harmless twin of it".to_owned(),
            (None, Some(control)) => {
                tests.place(&mut failed)?;
                if tests.runs_target(&failed)? {
                    return write(project, replay, [bug, control], failed);
                }
                why = "none of the target's code ran".to_owned();
            }
        }
    }
    Ok(Err(why))
}

fn write<R: Replay>(
    project: &Project,
    replay: &R,
    bodies: [&Body; 2],
    seen: TestResult,
) -> Result<Result<Proof, String>> {
    let names = ["bug", "control"].map(|name| format!("{}{name}", R::PREFIX));
    let expect = match seen.run.kind() {
        Some(FailureKind::Hang) if seen.run.is_in_target() => Expect::Hang,
        Some(FailureKind::Hang) => {
            return Ok(Err("it is the test that runs out of gas".to_owned()));
        }
        _ if seen.run.is_in_target() => Expect::Crash,
        _ => Expect::WrongResult,
    };
    // Match only the first words, since the rest is often numbers, which another revision may change.
    let words: String = seen.reason.chars().take_while(|c| !"(\n".contains(*c)).take(80).collect();
    let pattern = regex::escape(&format!("[FAIL: {words}"));
    let spec = ReproSpec {
        args: vec![names[0].clone()],
        control_args: Some(vec![names[1].clone()]),
        pattern: Some(text::pattern("[0-9]+").replace_all(&pattern, r"\d+").into_owned()),
        ..ReproSpec::new(Toolchain::Foundry, R::ENTRY, expect)
    };
    let functions = names.iter().zip(bodies).map(|(name, body)| harness::function(name, body));
    let mut files = replay.files(&String::from_iter(functions));
    files.insert(Reproducer::SPEC_FILE.to_owned(), toml::to_string(&spec)?.into_bytes());
    if gate::check_contents(&files).is_err() {
        return Ok(Err("its files are too many or too large for a reproducer".to_owned()));
    }
    Ok(match gate::check_access(&Reproducer::parse(files.clone(), "repro")?, project) {
        Ok(()) => Ok(Proof { files, seen, has_empty_control: bodies[1].is_empty() }),
        Err(refusal) => Err(refusal.detail),
    })
}
