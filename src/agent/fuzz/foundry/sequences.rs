//! The hunt on one contract: generated sequences of calls, with every oracle that fits it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;

use super::contract::Contract;
use super::lab::{Lab, Order};
use super::results::Test;
use super::search::Search;
use super::shrunk::{self, Breach, Oracle, Shrunk};
use super::write_up::WriteUp;
use super::{Haul, harness, oracles, proof};
use crate::agent::Work;
use crate::agent::fuzz::Rig;
use crate::base::text;
use crate::record::{BugClass, Note, Outcome};
use crate::toolchain::foundry::Project;

const MOST_CAUSES: usize = 12;
/// The shrinker makes the whole sequence many times in one test.
const GAS: &str = "1000000000000";

struct Hunt<'a> {
    project: &'a Project,
    contract: &'a Contract,
    rig: &'a Rig<'a>,
    search: Search<'a>,
    muted: BTreeSet<u128>,
    haul: Haul,
}

pub fn hunt(project: &Project, contract: &Contract, rig: &Rig, pass: u32) -> Result<Work> {
    let lab = Lab::new(project, rig.sandbox, &harness::files(contract))?;
    let search = Search::new(lab, rig, pass);
    let mut hunt =
        Hunt { project, contract, rig, search, muted: BTreeSet::new(), haul: Haul::default() };
    let mut accepted: BTreeMap<String, u64> = BTreeMap::new();
    while !hunt.search.is_over() {
        let tests = match hunt.search.round(&hunt.order("invariant_oracles"))? {
            Ok(tests) => tests,
            Err(trouble) if accepted.is_empty() => {
                return Ok(Work::ended(Outcome::Unable, format!("its harness failed: {trouble}")));
            }
            Err(trouble) => {
                hunt.could_not(format!("the search was cut short: {trouble}"));
                break;
            }
        };
        let Some(test) = tests.first().filter(|test| test.is_invariant()) else {
            let why = "its constructor or initializer reverts with each guess at the arguments";
            return Ok(Work::ended(Outcome::Unable, why));
        };
        for (name, tally) in test.tallies() {
            *accepted.entry(name.to_owned()).or_default() += tally.accepted();
        }
        if test.has_failed() {
            let started = Instant::now();
            if hunt.muted.len() >= MOST_CAUSES || !hunt.follow_up(test)? {
                hunt.could_not(format!("the search was cut short: {}", test.reason()));
                break;
            }
            hunt.search.resume(started.elapsed());
        }
    }
    Ok(hunt.conclude(&accepted))
}

impl Hunt<'_> {
    fn order(&self, test: &str) -> Order {
        let mut env = vec![
            ("FOUNDRY_GAS_LIMIT", GAS.to_owned()),
            ("FOUNDRY_INVARIANT_SHRINK_RUN_LIMIT", "0".to_owned()),
        ];
        let muted: Vec<String> = self.muted.iter().map(u128::to_string).collect();
        env.extend((!muted.is_empty()).then(|| ("STAKEOUT_MUTED", muted.join(","))));
        Order { args: vec![format!("--match-test={test}")], env, runs: 1, ..Order::default() }
    }

    fn could_not(&mut self, why: String) {
        self.haul.not_examined.push(Note::new(&self.contract.name, text::one_line(&why, 300)));
    }

    /// Returns whether the search can go on past this failure.
    fn follow_up(&mut self, failed: &Test) -> Result<bool> {
        let Some(breach) = Breach::read(&failed.logs) else { return Ok(false) };
        let mut order = self.order("test_shrink");
        order.env.push(("STAKEOUT_CALLS", shrunk::calls_made(&failed.logs)));
        let report = self.search.lab.run(&order, self.search.time_to_finish())?.ok();
        let shrunk = report.and_then(|report| Shrunk::read(&report.tests.first()?.logs));
        let write_up = shrunk.as_ref().and_then(|shrunk| WriteUp::new(self.contract, shrunk));
        let Some(write_up) = write_up else {
            self.could_not("an oracle failed, but not when the calls were made again".to_owned());
            return Ok(self.muted.insert(breach.cause));
        };
        let Shrunk { breach, names_stranger, .. } = *write_up.shrunk;
        if breach.oracle == Oracle::Shortfall && names_stranger {
            let why = "it credits accounts that no call names, so its total may exceed the balances that are summed";
            self.haul.set_aside.push(Note::new(write_up.subject(), why));
            return Ok(self.muted.insert(Breach::ALL_SHORTFALLS));
        }
        let statement = write_up.statement(self.rig.checkout);
        if let Some(why) = excuse(write_up.shrunk) {
            self.haul.set_aside.push(Note::new(write_up.subject(), why));
        } else if self.haul.is_new(&statement.key(), self.rig) {
            match proof::find(self.project, self.rig.sandbox, &write_up)? {
                Ok(proof) => self.haul.add(statement, proof, self.rig),
                Err(why) => self.could_not(format!("{}, but {why}", statement.success)),
            }
        }
        Ok(self.muted.insert(breach.cause))
    }

    fn conclude(mut self, accepted: &BTreeMap<String, u64>) -> Work {
        let Contract { name, methods, oracles, .. } = self.contract;
        let writers = methods.iter().enumerate().filter(|(_, method)| method.changes_state());
        let (taken, refused): (Vec<_>, Vec<_>) =
            writers.partition(|(index, _)| accepted.get(&harness::caller(*index)) > Some(&0));
        self.haul.not_examined.extend(refused.iter().map(|(_, method)| {
            Note::new(format!("{name}.{}", method.label()), "no generated call of it succeeded")
        }));
        self.haul.not_examined.extend(oracles.unchecked.iter().map(|balance| {
            let why = format!("only {} balances of a contract are checked", oracles.balances.len());
            Note::new(format!("{name}.{}", balance.name), why)
        }));
        if taken.is_empty() && !refused.is_empty() && self.muted.is_empty() {
            let why = "the contract refused every call that would change its state";
            self.search.effort.vacuous = Some(why.to_owned());
        }
        let has_pair = methods.iter().any(|method| oracles::inverse(method, methods).is_some());
        let has_transfer = taken.iter().any(|(_, one)| oracles::transfer_positions(one).is_some());
        let mut has_books =
            !oracles.sums.is_empty() || (has_transfer && !oracles.balances.is_empty());
        if has_books && accepted.get(harness::HAS_HOLDER) <= Some(&0) {
            has_books = false;
            self.haul.not_examined.push(Note::new(
                name,
                "no account came to hold anything, so its books were not tested",
            ));
        }
        let classes =
            [(BugClass::Crash, true), (BugClass::State, has_books), (BugClass::Encoding, has_pair)];
        let mut work = self.haul.into_work(&self.search);
        work.notes.classes =
            classes.iter().filter(|(_, fits)| *fits).map(|(class, _)| *class).collect();
        for sum in oracles.sums.iter().filter(|_| has_books) {
            let balance = &oracles.balances[sum.balance].name;
            work.notes.summary +=
                &format!(" `{}` was compared with the sum of `{balance}`.", sum.total);
        }
        work
    }
}

/// Why a panic is no finding. Other than an `assert`, it must take what earlier calls did to bring it about.
fn excuse(shrunk: &Shrunk) -> Option<String> {
    let Breach { oracle, detail, .. } = shrunk.breach;
    if oracle != Oracle::Panic || oracles::is_assert(detail) {
        return None;
    }
    let (_, what) = oracles::describe_panic(detail);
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
