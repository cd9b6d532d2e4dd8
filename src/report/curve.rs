//! What each attempt cost and found, and the curve of distinct bugs against spend.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::Cost;
use crate::plan::Plan;
use crate::record::{Id, Ledger, Role, Spend};

pub struct Expense {
    pub at: Timestamp,
    pub node: String,
    pub role: Role,
    /// The model, or else the agent.
    pub spender: Option<String>,
    pub sandbox: Option<String>,
    pub spend: Spend,
    pub findings: Vec<Id>,
}

impl Expense {
    /// Returns the expense of every attempt, oldest first.
    pub fn all(ledger: &Ledger) -> Vec<Self> {
        let attempts = ledger.all_results().filter_map(|result| ledger.attempt(result));
        let expenses = attempts.map(|attempt| Self {
            spend: Spend::of(&attempt),
            at: attempt.provenance.at,
            node: attempt.task.node,
            role: attempt.task.role,
            spender: attempt.provenance.model.or(attempt.provenance.agent),
            sandbox: attempt.provenance.sandbox,
            findings: attempt.findings,
        });
        let mut expenses: Vec<Self> = expenses.collect();
        expenses.sort_by_key(|expense| expense.at);
        expenses
    }
}

#[derive(Serialize)]
pub struct Curve {
    /// One point for each attempt that found a new bug, with the total spent by its end.
    pub points: Vec<Point>,
    pub total: Cost,
}

#[derive(Serialize)]
pub struct Point {
    pub bugs: usize,
    #[serde(flatten)]
    pub spent: Cost,
}

impl Curve {
    /// Builds the curve from steps, each of which is what an attempt spent and the bugs that it found.
    pub fn of<Bug: Ord>(steps: impl IntoIterator<Item = (Spend, Vec<Bug>)>) -> Self {
        let (mut total, mut seen, mut points) = (Spend::default(), BTreeSet::new(), Vec::new());
        for (spend, bugs) in steps {
            let before = seen.len();
            total += spend;
            seen.extend(bugs);
            if seen.len() > before {
                points.push(Point { bugs: seen.len(), spent: total.into() });
            }
        }
        Self { points, total: total.into() }
    }

    /// Builds an audit's curve from the findings that count, with duplicates taken as one bug.
    pub fn of_audit(expenses: &[Expense], plan: &Plan) -> Self {
        let bug = |id: &Id| {
            let counts = |id: &Id| plan.findings.get(id).is_some_and(|one| one.state.counts());
            [plan.findings.get(id)?.duplicate_of, Some(*id)].into_iter().flatten().find(counts)
        };
        Self::of(
            expenses.iter().map(|one| (one.spend, one.findings.iter().filter_map(bug).collect())),
        )
    }
}

#[test]
fn a_bug_found_again_adds_spend_and_no_point() {
    let second = Spend { used: crate::record::Amount([0, 0, 1, 1000]), ..Spend::default() };
    let curve = Curve::of(
        [vec![], vec!['a'], vec!['a'], vec!['b', 'c'], vec![]].map(|bugs| (second, bugs)),
    );
    let points: Vec<_> =
        curve.points.iter().map(|point| (point.bugs, point.spent.seconds)).collect();
    assert_eq!((points, curve.total.seconds), (vec![(1, 2.0), (3, 4.0)], 5.0));
}
