//! Rounds: when one can close, and when they have run dry.

use std::collections::{BTreeMap, BTreeSet};

use super::Standing;
use crate::record::{AgentKind, Id, Ledger, Outcome, Round};

/// A round that is ready for the record that closes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Closing {
    pub kind: AgentKind,
    pub inputs: Vec<Id>,
    pub supersedes: Vec<Id>,
}

/// The closed rounds of one kind of agent at one revision.
pub struct Rounds<'a> {
    ledger: &'a Ledger,
    kind: AgentKind,
    revision: Id,
    closed: BTreeMap<Id, &'a Round>,
}

impl<'a> Rounds<'a> {
    pub fn new(ledger: &'a Ledger, kind: AgentKind, revision: Id) -> Self {
        let ours = ledger
            .rounds
            .iter()
            .filter(|(_, round)| (round.kind, round.revision) == (kind, revision));
        Self { ledger, kind, revision, closed: ours.map(|(id, round)| (*id, round)).collect() }
    }

    fn heads(&self) -> Vec<Id> {
        let followed: BTreeSet<&Id> =
            self.closed.values().flat_map(|round| &round.supersedes).collect();
        self.closed.keys().filter(|id| !followed.contains(id)).copied().collect()
    }

    /// The latest rounds, unless they and those before them brought nothing new `dry_rounds` times.
    pub fn worth_following(&self, findings: &BTreeMap<Id, Standing>, dry_rounds: u32) -> Vec<Id> {
        let is_new = |finding: &Id| findings.get(finding).is_some_and(|one| one.state.counts());
        let with_news =
            self.ledger.all_attempts().filter(|(_, one)| one.findings.iter().any(is_new));
        let fruitful: BTreeSet<&Id> = with_news.map(|(id, _)| id).collect();
        let has_run_dry = |head: &Id| {
            let mut generation = BTreeSet::from([head]);
            (0..dry_rounds).all(|_| {
                let rounds: Vec<_> =
                    generation.iter().filter_map(|id| self.closed.get(id)).collect();
                generation = rounds.iter().flat_map(|round| &round.supersedes).collect();
                let mut inputs = rounds.iter().flat_map(|round| &round.inputs);
                !rounds.is_empty() && !inputs.any(|input| fruitful.contains(input))
            })
        };
        self.heads().into_iter().filter(|head| !has_run_dry(head)).collect()
    }

    /// The finished work that belongs to no round yet, if there is any.
    pub fn closing(&self) -> Option<Closing> {
        let taken: BTreeSet<&Id> = self.closed.values().flat_map(|round| &round.inputs).collect();
        let loose = self.ledger.all_attempts().filter(|(id, attempt)| {
            let task = &attempt.task;
            let is_ours = task.kind == Some(self.kind) && task.revision == self.revision;
            is_ours
                && !task.role.judges()
                && attempt.outcome == Outcome::Done
                && !taken.contains(id)
        });
        let inputs: Vec<Id> = loose.map(|(id, _)| *id).collect();
        (!inputs.is_empty()).then(|| Closing { kind: self.kind, inputs, supersedes: self.heads() })
    }
}
