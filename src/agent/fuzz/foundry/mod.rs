//! Fuzzing Solidity with forge.
//!
//! Each `contract` gets a `harness` that makes `sequences` of calls and checks `oracles`. A `suite` is
//! tests that someone wrote. Both `search` in a `lab`, and each failure needs a `proof`.
//! Under `--diff`, the `units` that run `changed` code get a `wrapper` if they need one, and a `comparison` with the base.

mod abi;
mod cannot_start;
mod changed;
mod comparison;
mod contract;
mod deployment;
mod harness;
mod lab;
mod oracles;
mod proof;
mod replay;
mod results;
mod search;
mod sequences;
mod shrunk;
mod sources;
mod suite;
mod uncounted;
mod units;
mod wrapper;
mod write_up;

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Engine, Rig, SUITE_PASS};
use crate::agent::Work;
use crate::base::text;
use crate::gate;
use crate::record::{
    Failure, Files, Harness, Level, Location, Note, Notes, Outcome, Statement, Subject,
};
use crate::sandbox::Sandbox;
use crate::toolchain::Project as _;
use crate::toolchain::foundry::{Layout, Project, TESTS};
use contract::{Contract, Listing};
use lab::Order;
use suite::Suite;

/// A harness's `package`, which says what its `entry` is.
const CONTRACTS: &str = "contracts";
const OWN_TESTS: &str = "tests";
/// Matches the signature of an invariant, or of a test that takes arguments.
const PROPERTIES: &str = r"^(?:invariant|statefulFuzz|test[^(]*\([^)])";

impl Engine for Project {
    fn prepare_engine(&self, sandbox: &Sandbox) -> Result<()> {
        self.prepare(sandbox)
    }

    fn recon(&self, _: &Subject, rig: &Rig) -> Result<Work> {
        let listing = list(self, rig, None)?;
        let tests = sources::Tests::of_target(rig.checkout, &Layout::of(rig.checkout)?);
        let files = tests.with_properties();
        let summary = format!(
            "{} can be called, and {} fuzz or invariant tests.",
            text::count(listing.contracts.len(), "contract", "contracts"),
            text::count(files.len(), "file has", "files have"),
        );
        let mut work =
            Work::done(Notes { summary, not_examined: listing.out_of_reach, ..Notes::default() });
        work.hypotheses.extend(listing.contracts.iter().map(|one| about_contract(one, rig)));
        work.hypotheses.extend(files.into_iter().map(about_tests));
        if work.hypotheses.is_empty() {
            work.outcome = Outcome::Unable;
            work.detail =
                "it has no contract to deploy and call, and no fuzz or invariant test".to_owned();
        }
        Ok(work)
    }

    fn hunt(&self, harness: &Harness, rig: &Rig) -> Result<Work> {
        if harness.package == OWN_TESTS {
            return run_own_tests(self, harness, rig);
        }
        let Listing { contracts, outline, .. } = list(self, rig, Some(&harness.entry))?;
        match contracts.iter().find(|contract| contract.entry() == harness.entry) {
            Some(contract) => sequences::hunt(self, contract, &outline, rig, harness.pass),
            None => Ok(Work::ended(Outcome::Unable, "it is no contract of the target")),
        }
    }

    fn run_suite(&self, suite: &Files, rig: &Rig) -> Result<Work> {
        let mut files = suite.clone();
        files.retain(|name, _| name.ends_with(".sol"));
        if files.is_empty() || gate::check_contents(&files).is_err() {
            let why =
                "a suite is up to 100 `.sol` files with plain names, which are put in `test/`";
            return Ok(Work::ended(Outcome::Unable, why));
        }
        suite::run(
            self,
            &Suite { files, order: Order::default(), is_targets_own: false, pass: SUITE_PASS },
            rig,
        )
    }
}

/// `entry` is the contract that is about to be searched.
fn list(project: &Project, rig: &Rig, entry: Option<&str>) -> Result<Listing> {
    let of_change = rig.before.map(|before| changed::list(project, before, rig.sandbox, entry));
    of_change.transpose()?.flatten().map_or_else(|| contract::list(project, rig.sandbox), Ok)
}

fn run_own_tests(project: &Project, harness: &Harness, rig: &Rig) -> Result<Work> {
    let layout = Layout::of(rig.checkout)?;
    let files = sources::Tests::of_target(rig.checkout, &layout).carry(&harness.entry);
    if files.is_empty() {
        return Ok(Work::ended(Outcome::Unable, "it is no test file of the target"));
    }
    let path = format!("--match-path={TESTS}/{}", sources::place(&harness.entry));
    let order = Order {
        args: vec![path, format!("--match-test={PROPERTIES}")],
        env: vec![("FOUNDRY_INVARIANT_FAIL_ON_REVERT", layout.fails_on_revert.to_string())],
        ..Order::default()
    };
    suite::run(project, &Suite { files, order, is_targets_own: true, pass: harness.pass }, rig)
}

fn about_contract(contract: &Contract, rig: &Rig) -> Statement {
    let has_state = contract.methods.iter().any(|method| method.changes_state());
    let keeps_books =
        has_state && contract.wrapper.is_none() && !contract.oracles.balances.is_empty();
    let books = if keeps_books { ", and its balances add up" } else { "" };
    Statement {
        location: contract.changed_at.clone().or_else(|| Some(contract.location(rig.checkout))),
        class: Some(if keeps_books { "state" } else { "crash" }.to_owned()),
        invariant: format!("After any calls, `{}` does not panic{books}", contract.name),
        mechanism:
            "some sequence of calls by a few accounts reaches a state that the code does not expect"
                .to_owned(),
        success: "a panic that is no refusal, or a failed oracle".to_owned(),
        dedup: text::one_line(&contract.entry(), 400),
        priority: Some(match (keeps_books, has_state) {
            (true, _) => Level::High,
            (_, true) => Level::Medium,
            _ => Level::Low,
        }),
        harness: Some(Harness { package: CONTRACTS.to_owned(), entry: contract.entry(), pass: 1 }),
    }
}

fn about_tests(file: &str) -> Statement {
    Statement {
        location: Some(Location { file: Some(file.to_owned()), ..Location::default() }),
        class: Some("logic".to_owned()),
        invariant: format!("The fuzz and invariant tests in {file} pass"),
        mechanism: "an input or a sequence that their usual runs did not try breaks one".to_owned(),
        success: "one of them fails, and fails again with its calls fixed".to_owned(),
        dedup: text::one_line(file, 400),
        priority: Some(Level::Medium),
        harness: Some(Harness { package: OWN_TESTS.to_owned(), entry: file.to_owned(), pass: 1 }),
    }
}

/// What a hunt has come upon.
#[derive(Default)]
struct Haul {
    candidates: Vec<(Statement, Files)>,
    /// The known keys of the candidates' failures.
    keys: BTreeSet<String>,
    /// How many failures were findings already.
    known: usize,
    set_aside: Vec<Note>,
    not_examined: Vec<Note>,
    missing: Vec<Note>,
}

impl Haul {
    /// For a failure that has no place in the target, and so goes by its dedup key.
    fn is_new(&mut self, key: &str, rig: &Rig) -> bool {
        let is_known = rig.known.contains(key);
        self.known += usize::from(is_known);
        !is_known && !self.candidates.iter().any(|(statement, _)| statement.key() == key)
    }

    /// There is one candidate for each failure and entry point.
    fn add(&mut self, mut statement: Statement, proof: proof::Proof, rig: &Rig) {
        let Some(key) = proof.seen.run.failure.as_ref().and_then(Failure::known_key) else {
            if self.is_new(&statement.key(), rig) {
                self.candidates.push((statement, proof.files));
            }
            return;
        };
        if rig.known.contains(&key) {
            self.known += 1;
        } else if self.keys.insert(key.clone()) {
            statement.dedup = text::one_line(&key, 400);
            self.candidates.push((statement, proof.files));
        }
    }

    fn into_work(self, search: &search::Search) -> Work {
        let summary = format!(
            "{} calls and inputs ran {} of the target: {}, and {} already known.",
            search.effort.executions,
            text::count(search.effort.lines.run() as usize, "line", "lines"),
            text::count(self.candidates.len(), "new failure", "new failures"),
            self.known,
        );
        let notes = Notes {
            summary,
            examined: search.examined(),
            set_aside: self.set_aside,
            not_examined: self.not_examined,
            missing: self.missing,
            effort: Some(search.effort.clone()),
            ..Notes::default()
        };
        Work { candidates: self.candidates, artifacts: search.artifacts(), ..Work::done(notes) }
    }
}
