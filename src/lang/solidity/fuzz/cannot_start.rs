//! A contract that crashes as it is deployed, where the code before the change did not.

use super::contract::Contract;
use super::proof::{Body, Replay};
use super::{harness, oracles};
use crate::base::text;
use crate::record::{Files, Location, Statement};

pub struct CannotStart<'a> {
    pub contract: &'a Contract,
    /// The statements that deploy it.
    pub plan: &'a [String],
    pub crash: usize,
}

impl CannotStart<'_> {
    fn success(&self) -> String {
        let (_, fault) = oracles::describe_crash(self.crash);
        format!("`{}` {fault} as it is deployed", self.contract.name)
    }

    pub fn statement(&self, location: Location) -> Statement {
        let (class, _) = oracles::describe_crash(self.crash);
        Statement {
            location: Some(location),
            class: Some(class.to_owned()),
            invariant: format!("`{}` can be deployed as it could before", self.contract.name),
            mechanism: text::one_line(
                &format!("{} by `{}`", self.success(), self.plan.join(" ")),
                2000,
            ),
            success: self.success(),
            dedup: text::one_line(&format!("{}:constructor:{class}", self.contract.entry()), 400),
            ..Statement::default()
        }
    }
}

impl Replay for CannotStart<'_> {
    const ENTRY: &'static str = harness::REPRO;
    const PREFIX: &'static str = "test_";

    /// The control only sets the accounts up.
    fn trials(&self) -> Vec<(Body, Vec<Body>)> {
        vec![(harness::set_up(self.contract, self.plan), vec![harness::begin(self.contract)])]
    }

    fn files(&self, tests: &str) -> Files {
        harness::reproducer(self.contract, &[], &self.success(), tests)
    }

    fn is_same_failure(&self, reason: &str) -> bool {
        oracles::is_crash(self.crash, reason)
    }
}
