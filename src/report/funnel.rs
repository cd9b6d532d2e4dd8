//! How many leads came through each stage, from hypothesis to a person's acceptance.

use serde::Serialize;

use crate::plan::{Plan, Standing, State};
use crate::record::Ledger;

#[derive(Serialize)]
pub struct Stage {
    name: &'static str,
    count: usize,
    about: &'static str,
}

pub fn funnel(ledger: &Ledger, plan: &Plan) -> [Stage; 6] {
    let count =
        |is: &dyn Fn(&Standing) -> bool| plan.findings.values().filter(|one| is(one)).count();
    [
        ("hypotheses", ledger.index.leads.len(), "Leads to hunt"),
        ("candidates", plan.findings.len(), "Handed in with a reproducer"),
        ("reproduced", count(&|one| one.passed_gate()), "Fail against the real code"),
        ("distinct", count(&|one| one.state.counts()), "New, and not rejected"),
        ("validated", count(&|one| one.is_validated()), "By a panel's vote"),
        ("accepted", count(&|one| one.state == State::Accepted), "By a person"),
    ]
    .map(|(name, count, about)| Stage { name, count, about })
}
