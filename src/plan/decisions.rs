//! The decisions that are in force, and what a new one would do to them.

use std::collections::{BTreeMap, BTreeSet};

use crate::record::{Decision, DecisionKind, Id, Ledger};

pub struct Decisions<'a>(BTreeMap<Id, Vec<(Id, &'a Decision)>>);

impl<'a> Decisions<'a> {
    pub fn of(ledger: &'a Ledger) -> Self {
        let all = ledger.findings.iter().flat_map(|(finding, records)| {
            records.decisions.iter().map(move |(id, decision)| (*finding, *id, decision))
        });
        let replaced: BTreeSet<&Id> =
            all.clone().flat_map(|(.., decision)| &decision.supersedes).collect();
        let mut by_finding: BTreeMap<Id, Vec<_>> = BTreeMap::new();
        for (finding, id, decision) in all.filter(|(_, id, _)| !replaced.contains(id)) {
            by_finding.entry(finding).or_default().push((id, decision));
        }
        Self(by_finding)
    }

    pub fn on(&self, finding: Id) -> &[(Id, &'a Decision)] {
        self.0.get(&finding).map_or(&[], Vec::as_slice)
    }

    fn all(&self) -> impl Iterator<Item = InForce<'a>> {
        self.0.iter().flat_map(|(finding, calls)| {
            calls.iter().map(|&(id, decision)| InForce { id, finding: *finding, decision })
        })
    }

    /// `start` and all that people have marked as its duplicates, transitively, but not through `avoided`.
    fn linked_to(&self, start: Id, avoided: Option<Id>) -> BTreeSet<Id> {
        let mut neighbours: BTreeMap<Id, Vec<Id>> = BTreeMap::new();
        for [one, other] in self.all().filter_map(|call| call.pair(DecisionKind::Duplicate)) {
            neighbours.entry(one).or_default().push(other);
            neighbours.entry(other).or_default().push(one);
        }
        let (mut linked, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(id) = next.pop() {
            if Some(id) != avoided && linked.insert(id) {
                next.extend(neighbours.get(&id).into_iter().flatten());
            }
        }
        linked
    }

    /// The decisions in force that a new decision would contradict.
    pub fn contradicted_by(
        &self,
        finding: Id,
        call: DecisionKind,
        of: Option<Id>,
    ) -> Vec<InForce<'a>> {
        let ours = self.linked_to(finding, None);
        let avoided = Some(finding).filter(|_| call == DecisionKind::Distinct);
        let theirs = of.map(|other| self.linked_to(other, avoided)).unwrap_or_default();
        let rulings: Vec<DecisionKind> = match call {
            DecisionKind::Duplicate => {
                let on_theirs = self.all().filter(|one| theirs.contains(&one.finding));
                on_theirs.map(|one| one.decision.call).collect()
            }
            call => vec![call],
        };
        let is_contradicted = |earlier: &InForce| {
            let joins = |kind: DecisionKind, is_ours: &dyn Fn(Id) -> bool| {
                let ends = earlier.pair(kind).into_iter().flat_map(|[a, b]| [[a, b], [b, a]]);
                ends.into_iter().any(|[one, other]| is_ours(one) && theirs.contains(&other))
            };
            let is_overruled = |by| ours.contains(&earlier.finding) && rulings.contains(&by);
            match (call, earlier.decision.call) {
                (_, DecisionKind::Accept) => is_overruled(DecisionKind::Dismiss),
                (_, DecisionKind::Dismiss) => is_overruled(DecisionKind::Accept),
                (DecisionKind::Duplicate, _) => {
                    joins(DecisionKind::Distinct, &|id| ours.contains(&id))
                }
                (DecisionKind::Distinct, _) => joins(DecisionKind::Duplicate, &|id| id == finding),
                _ => false,
            }
        };
        self.all().filter(is_contradicted).collect()
    }

    /// The decisions that a new one withdraws or repeats, which it can replace without confirmation.
    pub fn restated_by(&self, finding: Id, new: &Decision) -> Vec<InForce<'a>> {
        let is_restated = |earlier: &InForce| match (new.call, earlier.decision.call) {
            (DecisionKind::Reopen, _) | (_, DecisionKind::Reopen) => earlier.finding == finding,
            (DecisionKind::Accept | DecisionKind::Dismiss, call) => {
                (earlier.finding, call, &earlier.decision.by) == (finding, new.call, &new.by)
            }
            (call, _) => earlier.decision.call == call && earlier.is_about(finding, new.of),
        };
        self.all().filter(is_restated).collect()
    }
}

/// A decision that no later one supersedes.
#[derive(Clone, Copy)]
pub struct InForce<'a> {
    pub id: Id,
    pub finding: Id,
    pub decision: &'a Decision,
}

impl InForce<'_> {
    fn pair(&self, call: DecisionKind) -> Option<[Id; 2]> {
        self.decision.of.filter(|_| self.decision.call == call).map(|other| [self.finding, other])
    }

    /// Whether the decision is about exactly this finding, or exactly this pair.
    pub fn is_about(&self, finding: Id, of: Option<Id>) -> bool {
        (self.finding, self.decision.of) == (finding, of)
            || (Some(self.finding), self.decision.of) == (of, Some(finding))
    }
}
