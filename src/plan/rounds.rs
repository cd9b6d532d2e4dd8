//! When a round can close, and when further rounds have stopped finding bugs.

use std::collections::{BTreeMap, BTreeSet};

use super::Standing;
use crate::record::{AgentKind, Id, Ledger, Outcome, Round};

/// A round that is ready for the record that closes it.
#[derive(Clone, Debug, PartialEq)]
pub struct RoundToClose {
    pub kind: AgentKind,
    pub inputs: BTreeSet<Id>,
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

    /// The latest rounds, except any that ends a run of `dry_rounds` rounds with no new finding.
    pub fn worth_following(&self, findings: &BTreeMap<Id, Standing>, dry_rounds: u32) -> Vec<Id> {
        let is_new = |finding: &Id| findings.get(finding).is_some_and(|one| one.state.counts());
        let candidates = self.ledger.index.candidates.iter();
        let with_news = candidates.filter(|(_, findings)| findings.iter().any(is_new));
        let fruitful: Vec<&Id> = with_news.map(|(result, _)| result).collect();
        let is_dry = |round: &&&Round| !fruitful.iter().any(|id| round.inputs.contains(id));
        let has_run_dry = |head: &Id| {
            let mut generation = BTreeSet::from([head]);
            (0..dry_rounds).all(|_| {
                let rounds: Vec<_> =
                    generation.iter().filter_map(|id| self.closed.get(id)).collect();
                generation = rounds.iter().flat_map(|round| &round.supersedes).collect();
                !rounds.is_empty() && rounds.iter().all(is_dry)
            })
        };
        self.heads().into_iter().filter(|head| !has_run_dry(head)).collect()
    }

    /// The finished work that belongs to no round yet, if there is any.
    pub fn closing(&self) -> Option<RoundToClose> {
        let loose = self.ledger.all_results().filter(|result| {
            (result.kind, result.revision) == (Some(self.kind), self.revision)
                && !result.role.judges()
                && result.outcome == Outcome::Done
                && !self.closed.values().any(|round| round.inputs.contains(&result.id))
        });
        let inputs: BTreeSet<Id> = loose.map(|result| result.id).collect();
        (!inputs.is_empty()).then(|| RoundToClose {
            kind: self.kind,
            inputs,
            supersedes: self.heads(),
        })
    }
}
