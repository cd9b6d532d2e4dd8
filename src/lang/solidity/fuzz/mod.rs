//! Fuzzing Solidity with forge.
//!
//! Each `contract` gets a `harness` that makes `sequences` of calls and checks `oracles`. A `suite` is
//! tests that someone wrote. Both `search` in a `scratch_project`, and each failure needs a `proof`. Under
//! `--diff`, the `units` that run `changed` code get a `wrapper` if they need one, and a `comparison` with
//! the base.

mod abi;
mod changed;
mod comparison;
mod contract;
mod deployment;
mod excuses;
mod harness;
mod literals;
mod oracles;
mod proof;
mod replay;
mod scratch_project;
mod search;
mod sequences;
mod shrunk;
mod source_file;
mod sources;
mod suite;
mod uncounted;
mod units;
mod wrapper;
mod write_up;

use anyhow::Result;

use crate::base::text;
use crate::fuzz::{Engine, SUITE_PASS, SearchContext};
use crate::gate;
use crate::lang::Project as _;
use crate::lang::solidity::foundry::{Layout, Project, TESTS};
use crate::record::{Files, Harness, Level, Location, Notes, Outcome, Statement, Subject};
use crate::sandbox::Sandbox;
use crate::work::Work;
use contract::{Contract, Listing};
use scratch_project::RunOptions;
use suite::Suite;

/// The values of a harness's `package`, which say whether its `entry` is a contract or a test file.
const CONTRACTS: &str = "contracts";
const OWN_TESTS: &str = "tests";
/// Matches the signature of an invariant, or of a test that takes arguments.
const PROPERTIES: &str = r"^(?:invariant|statefulFuzz|test[^(]*\([^)])";

impl Engine for Project {
    fn prepare_engine(&self, sandbox: &Sandbox) -> Result<()> {
        self.prepare(sandbox)
    }

    fn recon(&self, _: &Subject, context: &SearchContext) -> Result<Work> {
        let listing = list(self, context, None)?;
        let tests = sources::Tests::of_target(context.checkout, &Layout::of(context.checkout)?);
        let files = tests.with_properties();
        let summary = format!(
            "{} can be called, and {} fuzz or invariant tests.",
            text::count(listing.contracts.len(), "contract", "contracts"),
            text::count(files.len(), "file has", "files have"),
        );
        let mut work =
            Work::done(Notes { summary, not_examined: listing.out_of_reach, ..Notes::default() });
        work.hypotheses.extend(listing.contracts.iter().map(|one| about_contract(one, context)));
        work.hypotheses.extend(files.into_iter().map(about_tests));
        if work.hypotheses.is_empty() {
            work.outcome = Outcome::Unable;
            work.detail =
                "it has no contract to deploy and call, and no fuzz or invariant test".to_owned();
        }
        Ok(work)
    }

    fn hunt(&self, harness: &Harness, context: &SearchContext) -> Result<Work> {
        if harness.package == OWN_TESTS {
            return run_own_tests(self, harness, context);
        }
        let Listing { contracts, outline, .. } = list(self, context, Some(&harness.entry))?;
        match contracts.iter().find(|contract| contract.entry() == harness.entry) {
            Some(contract) => sequences::hunt(self, contract, &outline, context, harness.pass),
            None => Ok(Work::ended(Outcome::Unable, "it is no contract of the target")),
        }
    }

    fn run_suite(&self, suite: &Files, context: &SearchContext) -> Result<Work> {
        let mut files = suite.clone();
        files.retain(|name, _| name.ends_with(".sol"));
        if files.is_empty() || gate::check_contents(&files).is_err() {
            let why =
                "a suite is up to 100 `.sol` files with plain names, which are put in `test/`";
            return Ok(Work::ended(Outcome::Unable, why));
        }
        suite::run(
            self,
            &Suite { files, order: RunOptions::default(), is_targets_own: false, pass: SUITE_PASS },
            context,
        )
    }
}

/// Lists the contracts to search. `entry` is the one that is about to be searched, if any.
fn list(project: &Project, context: &SearchContext, entry: Option<&str>) -> Result<Listing> {
    let of_change =
        context.before.map(|before| changed::list(project, before, context.sandbox, entry));
    of_change.transpose()?.flatten().map_or_else(|| contract::list(project, context.sandbox), Ok)
}

fn run_own_tests(project: &Project, harness: &Harness, context: &SearchContext) -> Result<Work> {
    let layout = Layout::of(context.checkout)?;
    let files = sources::Tests::of_target(context.checkout, &layout).with_imports(&harness.entry);
    if files.is_empty() {
        return Ok(Work::ended(Outcome::Unable, "it is no test file of the target"));
    }
    let path = format!("--match-path={TESTS}/{}", sources::place(&harness.entry));
    let order = RunOptions {
        args: vec![path, format!("--match-test={PROPERTIES}")],
        env: vec![("FOUNDRY_INVARIANT_FAIL_ON_REVERT", layout.fails_on_revert.to_string())],
        ..RunOptions::default()
    };
    suite::run(project, &Suite { files, order, is_targets_own: true, pass: harness.pass }, context)
}

fn about_contract(contract: &Contract, context: &SearchContext) -> Statement {
    let has_state = contract.methods.iter().any(|method| method.changes_state());
    let keeps_books =
        has_state && contract.wrapper.is_none() && !contract.oracles.balances.is_empty();
    let books = if keeps_books { ", and its balances add up" } else { "" };
    Statement {
        location: contract.changed_at.clone().or_else(|| Some(contract.location(context.checkout))),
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
