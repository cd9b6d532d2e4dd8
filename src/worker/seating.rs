//! Spreads a panel's seats over the models that vote in a hub.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::record::{Claim, Id, Ledger, Role, Subject, Task, VoteRecord};

/// How long a seat is kept for a model that shows no sign of life. An idle worker writes nothing.
const SEAT_HOLD_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Seating {
    models: BTreeSet<String>,
    /// The ledger's count of changes to findings when the votes were last scanned for models.
    votes_read_at: Option<u64>,
    /// When a seat on each finding was first left for another model.
    kept_since: BTreeMap<Id, Timestamp>,
    /// Whether a seat is being left for another model, so that the worker is not done.
    pub is_waiting: bool,
}

impl Seating {
    pub fn observe(&mut self, ledger: &Ledger) {
        self.is_waiting = false;
        self.models.extend(ledger.claims.values().filter_map(|lock| lock.model.clone()));
        if self.votes_read_at.replace(ledger.changes.findings) != Some(ledger.changes.findings) {
            let votes = ledger.findings.values().flat_map(|records| records.votes.values());
            self.models.extend(votes.filter_map(|vote| model_of(vote).cloned()));
        }
    }

    /// Whether to leave this task to a model that has fewer seats on its panel. `locks` are the live ones.
    pub fn leaves(
        &mut self,
        task: &Task,
        model: &str,
        ledger: &Ledger,
        locks: &[&Claim],
        now: Timestamp,
    ) -> bool {
        let (Role::Validate, Subject::Finding(finding)) = (task.role, &task.subject) else {
            return false;
        };
        let votes = ledger
            .findings
            .get(finding)
            .into_iter()
            .flat_map(|records| records.votes.values().map(Box::as_ref));
        let sitting = locks
            .iter()
            .filter(|lock| lock.task.role == task.role && lock.task.subject == task.subject);
        let seated: Vec<&String> =
            votes.filter_map(model_of).chain(sitting.flat_map(|lock| &lock.model)).collect();
        let seats = |model: &str| seated.iter().filter(|other| **other == model).count();
        let behind: Vec<&String> =
            self.models.iter().filter(|other| seats(other) < seats(model)).collect();
        if behind.is_empty() {
            return false;
        }
        let since = self.kept_since.entry(*finding).or_insert(now);
        if locks.iter().flat_map(|lock| &lock.model).any(|busy| behind.contains(&busy)) {
            *since = now;
        }
        let is_kept = now.duration_since(*since).unsigned_abs() < SEAT_HOLD_TIME;
        self.is_waiting |= is_kept;
        is_kept
    }
}

/// Returns a vote's model under the name used in claims, which may differ from the provider's name for it.
fn model_of(vote: &VoteRecord) -> Option<&String> {
    vote.provenance.model_alias.as_ref().or(vote.provenance.model.as_ref())
}
