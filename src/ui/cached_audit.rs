//! The audit at one commit, with what every request would otherwise work out again.

use std::cell::OnceCell;

use minijinja::Value;
use minijinja::value::Serde;

use super::queue::Queue;
use super::timeline::Timeline;
use crate::hub::Hub;
use crate::plan::{Coverage, Plan};
use crate::record::Ledger;
use crate::report::{self, CoverageView, Curve, Expense, Status};

pub struct CachedAudit<'a> {
    pub hub: &'a Hub,
    pub plan: &'a Plan<'a>,
    pub timeline: &'a Timeline,
    pub status: Status,
    pub funnel: Value,
    pub queue: Queue<'a>,
    pub pulse: u64,
    /// Why the cached audit may be out of date.
    pub trouble: Option<String>,
    ground: OnceCell<(Value, Value)>,
}

impl<'a> CachedAudit<'a> {
    pub fn new(
        hub: &'a Hub,
        plan: &'a Plan<'a>,
        timeline: &'a Timeline,
        pulse: u64,
        trouble: Option<String>,
    ) -> Self {
        Self {
            hub,
            plan,
            timeline,
            status: Status::now(hub, plan, None),
            funnel: Serde(report::funnel(&hub.view().ledger, plan)).into(),
            queue: Queue::of(plan),
            pulse,
            trouble,
            ground: OnceCell::new(),
        }
    }

    pub fn ledger(&self) -> &'a Ledger {
        &self.hub.view().ledger
    }

    /// Returns the coverage and the cost curve. They read every attempt, so they are computed on first use.
    pub fn coverage_and_curve(&self) -> &(Value, Value) {
        self.ground.get_or_init(|| {
            let coverage = Coverage::of(self.ledger(), self.plan, &self.status.kinds);
            let curve = Curve::of_audit(&Expense::all(self.ledger()), self.plan);
            (Serde(CoverageView::of(&coverage)).into(), Serde(curve).into())
        })
    }
}
