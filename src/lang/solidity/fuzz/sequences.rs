//! The hunt on one contract: generated sequences of calls, with every oracle that fits it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::cannot_start::CannotStart;
use super::contract::Contract;
use super::proof::Replay;
use super::results::Test;
use super::scratch_project::{RunOptions, ScratchProject};
use super::search::Search;
use super::shrunk::{self, Oracle, OracleFailure, Shrunk};
use super::write_up::WriteUp;
use super::{harness, oracles, proof, sources};
use crate::fuzz::{Results, SearchContext};
use crate::lang::solidity::foundry::{Outline, Project};
use crate::record::{BugClass, Lines, Note, Outcome, Statement};
use crate::work::Work;

const MOST_CAUSES: usize = 12;
/// A huge gas limit, since the shrinker replays the whole sequence many times in one test.
const GAS: &str = "1000000000000";

struct Hunt<'a> {
    project: &'a Project,
    contract: &'a Contract,
    context: &'a SearchContext<'a>,
    search: Search<'a>,
    muted: BTreeSet<u128>,
    results: Results,
    /// Whether a crash that the change introduced has been proved.
    has_regression: bool,
}

pub fn hunt(
    project: &Project,
    contract: &Contract,
    outline: &Outline,
    context: &SearchContext,
    pass: u32,
) -> Result<Work> {
    let began = Instant::now();
    let scratch_project = ScratchProject::new(project, context.sandbox, &harness::files(contract))?;
    scratch_project.measure_free_functions(outline)?;
    let (search, muted, results) = (
        Search::new(scratch_project, context, pass),
        BTreeSet::new(),
        Results::new(&contract.name, context),
    );
    let mut hunt =
        Hunt { project, contract, context, search, muted, results, has_regression: false };
    let mut accepted: BTreeMap<String, u64> = BTreeMap::new();
    let mut is_first = true;
    while !hunt.search.is_over(hunt.has_unrun_edit()) {
        let tests = match hunt.search.round(&hunt.order("invariant_oracles"))? {
            Ok(tests) => tests,
            Err(trouble) if is_first => {
                return Ok(Work::ended(Outcome::Unable, format!("its harness failed: {trouble}")));
            }
            Err(trouble) => {
                hunt.cut_short(&trouble.to_string());
                break;
            }
        };
        if let Some(test) = tests.first().filter(|_| std::mem::take(&mut is_first)) {
            hunt.check_deployment(test)?;
        }
        let Some(test) = tests.first().filter(|test| test.is_invariant()) else {
            if hunt.has_regression {
                break;
            }
            let why = "its constructor or initializer reverts with each guess at the arguments";
            return Ok(Work::ended(Outcome::Unable, why));
        };
        for (name, tally) in test.call_counts() {
            *accepted.entry(name.to_owned()).or_default() += tally.accepted();
        }
        if test.has_failed() {
            let started = Instant::now();
            if hunt.muted.len() >= MOST_CAUSES || !hunt.follow_up(test)? {
                hunt.cut_short(test.reason());
                break;
            }
            hunt.search.resume(started.elapsed());
        }
        // A finding counts only once the gate has judged it, which takes about as long again.
        let is_late =
            context.deadline.is_some_and(|end| Instant::now() + 3 * began.elapsed() > end);
        if hunt.has_regression && is_late {
            hunt.cut_short("the time that was left was kept for judging what it had found");
            hunt.search.effort.still_growing = false;
            break;
        }
    }
    Ok(hunt.conclude(&accepted))
}

impl Hunt<'_> {
    fn order(&self, test: &str) -> RunOptions {
        let mut env = vec![
            ("FOUNDRY_GAS_LIMIT", GAS.to_owned()),
            ("FOUNDRY_INVARIANT_SHRINK_RUN_LIMIT", "0".to_owned()),
        ];
        let muted: Vec<String> = self.muted.iter().map(u128::to_string).collect();
        env.extend((!muted.is_empty()).then(|| ("STAKEOUT_MUTED", muted.join(","))));
        RunOptions {
            args: vec![format!("--match-test={test}")],
            env,
            runs: 1,
            ..RunOptions::default()
        }
    }

    fn cut_short(&mut self, why: &str) {
        self.results.note_missing(format!("the search was cut short: {why}"));
    }

    /// The lines that have run, including those that forge does not count. `None` outside `--diff`.
    fn lines_run(&self) -> Option<Lines> {
        Some(self.contract.comparison.as_ref()?.uncounted.add_to(&self.search.effort.lines))
    }

    /// Whether some edit in a file that the contract runs has yet to be tried.
    fn has_unrun_edit(&self) -> bool {
        let Some((before, lines)) = self.context.before.zip(self.lines_run()) else { return false };
        before.change.edits.iter().any(|edit| {
            let in_files =
                || lines.iter().filter_map(|(file, own)| Some((edit.tried_by.get(file)?, own)));
            in_files().any(|(_, own)| own.run.count() > 0)
                && !in_files().any(|(wanted, own)| !wanted.intersection(&own.run).is_empty())
        })
    }

    fn check_deployment(&mut self, test: &Test) -> Result<()> {
        if shrunk::lacks_base(&test.logs) {
            let why = "the code before the change could not be deployed in the same way, so the two were not compared";
            self.results.note_unfinished(why);
        }
        let Some((plan, crash)) = shrunk::failed_start(&test.logs) else { return Ok(()) };
        let Some(plan) = self.contract.deployment.plans.get(plan) else { return Ok(()) };
        let failure = CannotStart { contract: self.contract, plan, crash };
        let statement = failure.statement(self.contract.location(self.context.checkout));
        self.prove(&failure, statement, Some(crash))
    }

    /// Proves a failure and adds it as a candidate. `new_crash` is the crash's code, if the base does not
    /// have it.
    fn prove(
        &mut self,
        replay: &impl Replay,
        statement: Statement,
        new_crash: Option<usize>,
    ) -> Result<()> {
        let mut proof = match proof::find(self.project, self.context.sandbox, replay)? {
            Ok(proof) => proof,
            Err(why)
                if why == proof::NOT_AGAIN && new_crash.is_some_and(oracles::is_out_of_gas) =>
            {
                let why = "a call takes far more gas than before the change, but comes to an end";
                self.results.put_aside(why);
                return Ok(());
            }
            Err(why) => {
                self.results.note_missing(format!("{}, but {why}", statement.success));
                return Ok(());
            }
        };
        let documented = proof.seen.documented.take().filter(|_| new_crash.is_some());
        if let Some(sentence) = documented.filter(|sentence| self.is_added(sentence)) {
            let why = format!("{}, which the change documents: {sentence}", statement.success);
            self.results.put_aside(why);
            return Ok(());
        }
        self.has_regression |= new_crash.is_some();
        let location =
            proof.seen.run.origin().filter(|_| new_crash.is_some()).or(statement.location);
        proof.submit(Statement { location, ..statement }, &mut self.results);
        Ok(())
    }

    /// Whether the change adds this sentence of a comment.
    fn is_added(&self, sentence: &str) -> bool {
        let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "");
        let Some(before) = self.context.before else { return false };
        let count = |checkout: &Path| -> usize {
            let sources = before.change.lines.keys().map(|file| sources::read(checkout, file));
            sources.map(|source| letters(&source).matches(&letters(sentence)).count()).sum()
        };
        count(self.context.checkout) > count(before.checkout)
    }

    /// Shrinks and reports a failure. Returns whether the search can go on past it.
    fn follow_up(&mut self, failed: &Test) -> Result<bool> {
        let Some(oracle_failure) = OracleFailure::read(&failed.logs) else { return Ok(false) };
        let mut order = self.order("test_shrink");
        order.env.push(("STAKEOUT_CALLS", shrunk::calls_made(&failed.logs)));
        let report = self.search.scratch_project.run(&order, self.search.time_to_finish())?.ok();
        let shrunk = report.and_then(|report| Shrunk::read(&report.tests.first()?.logs));
        let write_up = shrunk.as_ref().and_then(|shrunk| WriteUp::new(self.contract, shrunk));
        let Some(write_up) = write_up else {
            self.results.note_missing("an oracle failed, but not when the calls were made again");
            return Ok(self.muted.insert(oracle_failure.cause));
        };
        let Shrunk { oracle_failure, names_unknown_account, .. } = *write_up.shrunk;
        if oracle_failure.oracle == Oracle::Shortfall && names_unknown_account {
            let why = "it credits accounts that no call names, so its total may exceed the balances that are summed";
            self.results.set_aside.insert(Note::new(write_up.subject(), why));
            return Ok(self.muted.insert(OracleFailure::ALL_SHORTFALLS));
        }
        let statement = write_up.statement(self.context.checkout);
        // A crash is always proved, since whether it is new is known only once it has been located.
        let is_crash = matches!(oracle_failure.oracle, Oracle::Panic | Oracle::Regression);
        if let Some(why) = excuse(write_up.shrunk) {
            self.results.set_aside.insert(Note::new(write_up.subject(), why));
        } else if is_crash || self.results.is_new(&statement.key()) {
            let new_crash =
                (oracle_failure.oracle == Oracle::Regression).then_some(oracle_failure.detail);
            self.prove(&write_up, statement, new_crash)?;
        }
        Ok(self.muted.insert(oracle_failure.cause))
    }

    fn conclude(mut self, accepted: &BTreeMap<String, u64>) -> Work {
        let Contract { name, methods, oracles, .. } = self.contract;
        let writers = methods.iter().enumerate().filter(|(_, method)| method.changes_state());
        let (taken, refused): (Vec<_>, Vec<_>) =
            writers.partition(|(index, _)| accepted.get(&harness::caller(*index)) > Some(&0));
        self.results.not_examined.extend(refused.iter().map(|(_, method)| {
            Note::new(format!("{name}.{}", method.label()), "no generated call of it succeeded")
        }));
        self.results.not_examined.extend(oracles.unchecked.iter().map(|balance| {
            let why = format!("only {} balances of a contract are checked", oracles.balances.len());
            Note::new(format!("{name}.{}", balance.name), why)
        }));
        if taken.is_empty() && !refused.is_empty() && self.muted.is_empty() {
            let why = "the contract refused every call that would change its state";
            self.search.effort.vacuous = Some(why.to_owned());
        }
        let has_pair = methods.iter().any(|method| oracles::inverse(method, methods).is_some());
        let has_transfer = taken.iter().any(|(_, one)| oracles::transfer_positions(one).is_some());
        let mut has_books = self.contract.wrapper.is_none()
            && (!oracles.sums.is_empty() || (has_transfer && !oracles.balances.is_empty()));
        if has_books && accepted.get(harness::HAS_HOLDER) <= Some(&0) {
            has_books = false;
            self.results.not_examined.insert(Note::new(
                name,
                "no account came to hold anything, so its books were not tested",
            ));
        }
        let classes =
            [(BugClass::Crash, true), (BugClass::State, has_books), (BugClass::Encoding, has_pair)];
        if let Some(lines) = self.lines_run() {
            self.search.effort.still_growing &= self.has_unrun_edit();
            self.search.effort.lines = lines;
        }
        let classes = classes.iter().filter(|(_, fits)| *fits).map(|(class, _)| *class).collect();
        let mut work = self.search.into_work(self.results, classes);
        for sum in oracles.sums.iter().filter(|_| has_books) {
            let balance = &oracles.balances[sum.balance].name;
            work.notes.summary +=
                &format!(" `{}` was compared with the sum of `{balance}`.", sum.total);
        }
        work
    }
}

/// Why a panic is not a finding. Unless it is an `assert`, it counts only if an earlier call by someone
/// other than the owner causes it.
fn excuse(shrunk: &Shrunk) -> Option<String> {
    let OracleFailure { oracle, detail, .. } = shrunk.oracle_failure;
    if oracle != Oracle::Panic || oracles::is_assert(detail) {
        return None;
    }
    let (_, what) = oracles::describe_crash(detail);
    let (changed, data) = &shrunk.control;
    if data.is_some() || changed + 1 == shrunk.calls.len() {
        Some(format!(
            "it {what} on a call that no earlier one spoils, which may be its way to refuse"
        ))
    } else {
        (shrunk.name(&shrunk.calls[*changed].sender) == "owner")
            .then(|| format!("it {what} only after a call that the owner alone can make"))
    }
}
