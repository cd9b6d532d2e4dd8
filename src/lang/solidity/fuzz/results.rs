//! What `forge test --json` prints.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::lang::solidity::foundry::CHEAT_CODES;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Test {
    /// The test file's path from the project's root.
    pub file: String,
    pub contract: String,
    pub signature: String,
    status: String,
    reason: Option<String>,
    pub counterexample: Option<Counterexample>,
    pub logs: Vec<Log>,
    /// One entry, under `Unit`, `Fuzz` or `Invariant`.
    kind: BTreeMap<String, Counts>,
    traces: Vec<(String, Trace)>,
}

#[derive(Deserialize)]
pub enum Counterexample {
    Single(Call),
    /// The length before shrinking, and the calls.
    Sequence(serde::de::IgnoredAny, Vec<Call>),
}

#[derive(Deserialize)]
pub struct Call {
    pub sender: Option<String>,
    pub addr: Option<String>,
    pub calldata: String,
    pub signature: Option<String>,
}

#[derive(Deserialize)]
pub struct Log {
    pub topics: Vec<String>,
    pub data: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    runs: u64,
    metrics: BTreeMap<String, CallCounts>,
}

/// The call counts of one function.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct CallCounts {
    pub calls: u64,
    reverts: u64,
    discards: u64,
}

#[derive(Deserialize)]
struct Trace {
    arena: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    children: Vec<usize>,
    trace: Frame,
}

#[derive(Deserialize)]
struct Frame {
    success: bool,
    kind: String,
    address: String,
}

/// Parses forge's output. Returns `None` if it has no results.
pub fn parse(output: &str) -> Option<Vec<Test>> {
    #[derive(Deserialize)]
    struct Suite {
        test_results: BTreeMap<String, Test>,
    }
    let mut lines = output.lines().filter(|line| line.starts_with('{'));
    let suites: BTreeMap<String, Suite> = lines.find_map(|line| serde_json::from_str(line).ok())?;
    let mut tests = Vec::new();
    for (name, suite) in suites {
        let (file, contract) = name.rsplit_once(':')?;
        tests.extend(suite.test_results.into_iter().map(|(signature, test)| Test {
            file: file.to_owned(),
            contract: contract.to_owned(),
            signature,
            ..test
        }));
    }
    Some(tests)
}

impl CallCounts {
    pub fn accepted(self) -> u64 {
        self.calls.saturating_sub(self.reverts.saturating_add(self.discards))
    }
}

impl Test {
    pub fn name(&self) -> &str {
        self.signature.split('(').next().unwrap_or_default()
    }

    pub fn label(&self) -> String {
        format!("{}.{}", self.contract, self.name())
    }

    pub fn has_passed(&self) -> bool {
        self.status == "Success"
    }

    pub fn has_failed(&self) -> bool {
        self.status == "Failure"
    }

    pub fn reason(&self) -> &str {
        self.reason.as_deref().unwrap_or("it reverted")
    }

    pub fn is_invariant(&self) -> bool {
        self.kind.contains_key("Invariant")
    }

    /// The call counts, by the name of the function that forge called.
    pub fn call_counts(&self) -> impl Iterator<Item = (&str, CallCounts)> {
        let metrics = self.kind.values().flat_map(|counts| &counts.metrics);
        metrics.map(|(name, tally)| (name.rsplit('.').next().unwrap_or_default(), *tally))
    }

    pub fn executions(&self) -> u64 {
        match self.is_invariant() {
            true => self.call_counts().map(|(_, tally)| tally.calls).sum(),
            false => self.kind.values().map(|counts| counts.runs).sum::<u64>().max(1),
        }
    }

    /// For an invariant's last run: how many handler calls made a further call, and how many of those saw a
    /// revert.
    pub fn caught_reverts(&self) -> (usize, usize) {
        let runs = self.traces.iter().filter(|(kind, _)| kind == "Execution");
        let met_revert = runs.filter_map(|(_, Trace { arena })| {
            let children = arena.first()?.children.iter().filter_map(|child| arena.get(*child));
            let onward = children.map(|node| &node.trace);
            let onward = onward.filter(|call| call.kind == "CALL" && call.address != CHEAT_CODES);
            onward.map(|call| !call.success).reduce(|one, other| one || other)
        });
        met_revert.fold((0, 0), |(all, caught), met| (all + 1, caught + usize::from(met)))
    }
}
