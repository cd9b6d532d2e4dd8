//! The records at one commit, parsed and indexed. It is kept current one changed file at a time.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;

use super::layout::{self, Place, Record};
use super::{
    AgentKind, Attempt, Blob, Budget, Claim, ComparisonRecord, Control, Decision, Files, Finding,
    GateRecord, Hypothesis, Id, Index, KnownRecord, Limits, Manifest, Order, Pin, ResultSummary,
    Round, Steer, VoteRecord,
};

type Archive = Box<dyn Fn(Blob) -> Option<Vec<u8>>>;

pub struct Ledger {
    pub manifest: Option<Manifest>,
    pub campaign: Files,
    pub claims: BTreeMap<Id, Claim>,
    pub pins: BTreeMap<Id, Pin>,
    pub rounds: BTreeMap<Id, Round>,
    pub orders: BTreeMap<Id, Order>,
    pub budgets: BTreeMap<Id, Budget>,
    /// Results that no longer count against their tasks.
    pub retried_results: BTreeSet<Id>,
    pub index: Index,
    pub findings: BTreeMap<Id, FindingRecords>,
    pub known: BTreeMap<Id, KnownRecord>,
    /// Why each unreadable file was skipped, by path.
    pub damaged: BTreeMap<String, String>,
    /// For each damaged lock or result, by path, the task that it belongs to.
    pub unreadable_tasks: BTreeMap<String, Id>,
    pub changes: Changes,
    archive: Archive,
}

/// Change counters, by which anything derived from a ledger can tell that it is out of date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Changes that may reopen or reorder tasks. They are rare.
    pub invalidations: u64,
    /// Hypotheses and rounds, which add tasks.
    pub leads: u64,
    /// Findings, the records about them, and known entries.
    pub findings: u64,
    pub results: u64,
    pub claims: u64,
}

/// A finding and the records about it. Large ones are boxed, since a `BTreeMap` allocates eleven at a time.
#[derive(Clone, Debug, Default)]
pub struct FindingRecords {
    /// `None` if the record is damaged, or has not been read yet.
    pub finding: Option<Finding>,
    pub gates: BTreeMap<Id, Box<GateRecord>>,
    pub votes: BTreeMap<Id, Box<VoteRecord>>,
    pub comparisons: BTreeMap<Id, Box<ComparisonRecord>>,
    pub decisions: BTreeMap<Id, Decision>,
}

impl Ledger {
    /// Creates an empty ledger. `archive` reads the full record for an entry of the index.
    pub fn new(archive: impl Fn(Blob) -> Option<Vec<u8>> + 'static) -> Self {
        Self {
            manifest: None,
            campaign: Files::new(),
            claims: BTreeMap::new(),
            pins: BTreeMap::new(),
            rounds: BTreeMap::new(),
            orders: BTreeMap::new(),
            budgets: BTreeMap::new(),
            retried_results: BTreeSet::new(),
            index: Index::default(),
            findings: BTreeMap::new(),
            known: BTreeMap::new(),
            damaged: BTreeMap::new(),
            unreadable_tasks: BTreeMap::new(),
            changes: Changes::default(),
            archive: Box::new(archive),
        }
    }

    /// Adds a new file, or the new contents of one that [may change](layout::may_change).
    pub fn put(&mut self, path: &str, place: &Place, blob: Blob, bytes: &[u8]) {
        self.remove(path, place);
        match place.decode(bytes) {
            Ok(record) => self.file(record, blob),
            Err(flaw) => self.mark_damaged(path, flaw.to_string()),
        }
    }

    /// Forgets a file that [may change](layout::may_change).
    pub fn remove(&mut self, path: &str, place: &Place) {
        self.damaged.remove(path);
        self.changes.invalidations += u64::from(self.unreadable_tasks.remove(path).is_some());
        match place {
            Place::Claim { task } => {
                self.changes.claims += 1;
                self.claims.remove(task);
            }
            Place::Campaign(name) => {
                self.changes.invalidations += 1;
                self.campaign.remove(name);
            }
            _ => {}
        }
    }

    pub fn mark_damaged(&mut self, path: &str, why: String) {
        self.damaged.insert(path.to_owned(), why);
        self.unreadable_tasks.extend(layout::task_of(path).map(|task| (path.to_owned(), task)));
    }

    fn file(&mut self, record: Record, blob: Blob) {
        let changes = &mut self.changes;
        match record {
            Record::Manifest(manifest) => {
                changes.invalidations += 1;
                self.manifest = Some(manifest);
            }
            Record::Campaign(name, bytes) => drop(self.campaign.insert(name, bytes)),
            Record::Claim(claim) => drop(self.claims.insert(claim.task.id, claim)),
            Record::Control(id, Control::Pin(pin)) => drop(self.pins.insert(id, *pin)),
            Record::Control(id, Control::Order(order)) => drop(self.orders.insert(id, order)),
            Record::Control(id, Control::Budget(budget)) => drop(self.budgets.insert(id, budget)),
            Record::Control(id, Control::Round(round)) => {
                changes.leads += 1;
                self.rounds.insert(id, round);
            }
            Record::Control(_, Control::Retry(retry)) => {
                changes.invalidations += 1;
                self.retried_results.extend(retry.supersedes);
            }
            Record::Hypothesis(id, hypothesis) => {
                changes.leads += 1;
                changes.invalidations +=
                    u64::from(self.index.add_hypothesis(id, blob, &hypothesis));
            }
            Record::Attempt(id, attempt) => {
                changes.results += 1;
                // A late result shows that its worker did not die, which may reopen a failed task.
                changes.invalidations += u64::from(attempt.late);
                self.index.add_result(id, blob, attempt);
            }
            Record::Finding(id, finding) => self.about_finding(id).finding = Some(finding),
            Record::Gate { finding, id, gate } => {
                self.about_finding(finding).gates.insert(id, Box::new(gate));
            }
            Record::Vote { finding, id, vote } => {
                self.about_finding(finding).votes.insert(id, Box::new(vote));
            }
            Record::Comparison { finding, id, comparison } => {
                self.about_finding(finding).comparisons.insert(id, Box::new(comparison));
            }
            Record::Decision { finding, id, decision } => {
                self.about_finding(finding).decisions.insert(id, decision);
            }
            Record::Known(id, known) => {
                changes.findings += 1;
                self.known.insert(id, known);
            }
        }
    }

    fn about_finding(&mut self, id: Id) -> &mut FindingRecords {
        self.changes.findings += 1;
        self.findings.entry(id).or_default()
    }

    /// The pin in force. A merge can add other pins, which are not in force.
    pub fn pin(&self) -> Option<(&Id, &Pin)> {
        self.pins.get_key_value(&self.manifest.as_ref()?.pin)
    }

    /// The id and revision of `pin`, which must be in force, and of each earlier pin, newest first.
    pub fn pins_back_from(&self, pin: &Pin) -> Vec<(Id, Id)> {
        let id = self.manifest.as_ref().map_or(pin.revision, |manifest| manifest.pin);
        let before = |(_, pin): &(&Id, &Pin)| self.pins.get_key_value(pin.supersedes.first()?);
        std::iter::successors(Some((&id, pin)), before)
            .map(|(id, pin)| (*id, pin.revision))
            .collect()
    }

    /// The imported entries of the known list that no later import has replaced.
    pub fn known_in_force(&self) -> impl Iterator<Item = (&Id, &KnownRecord)> {
        let replaced: BTreeSet<&Id> = self.known.values().flat_map(|one| &one.supersedes).collect();
        self.known.iter().filter(move |(id, _)| !replaced.contains(id))
    }

    /// The pause or stop that is in force.
    pub fn halt(&self) -> Option<&Order> {
        let order = self.orders.get(&self.manifest.as_ref()?.order?);
        order.filter(|order| order.steer != Steer::Resume)
    }

    fn budget(&self) -> Option<&Budget> {
        self.budgets.get(&self.manifest.as_ref()?.budget?)
    }

    /// The limits of the budget in force.
    pub fn limits(&self) -> Limits {
        self.budget().map(|budget| budget.limits).unwrap_or_default()
    }

    pub fn is_cap_lifted(&self) -> bool {
        self.budget().is_some_and(|budget| budget.is_lifted)
    }

    pub fn results_of(&self, task: Id) -> &[ResultSummary] {
        self.index.results.get(&task).map_or(&[], Vec::as_slice)
    }

    /// Whether the claim already has a result, as it may after a merge.
    pub fn is_spent(&self, lock: &Claim) -> bool {
        self.results_of(lock.task.id).iter().any(|result| result.claim == Id::of(&lock.nonce))
    }

    pub fn all_results(&self) -> impl Iterator<Item = &ResultSummary> {
        self.index.results.values().flatten()
    }

    pub fn attempt(&self, result: &ResultSummary) -> Option<Attempt> {
        self.read(result.blob)
    }

    /// A task's results in full, oldest first.
    pub fn attempts_at(&self, task: Id) -> Vec<(Id, Attempt)> {
        let results = self.results_of(task).iter();
        let mut attempts: Vec<_> =
            results.filter_map(|result| Some((result.id, self.attempt(result)?))).collect();
        attempts.sort_by_key(|(_, attempt)| attempt.provenance.at);
        attempts
    }

    pub fn finding(&self, id: Id) -> Option<&Finding> {
        self.findings.get(&id)?.finding.as_ref()
    }

    pub fn all_hypotheses(&self) -> impl Iterator<Item = &(Id, Blob)> {
        self.index.leads.values().flat_map(|lead| &lead.hypotheses)
    }

    pub fn hypothesis(&self, id: Id) -> Option<Hypothesis> {
        self.read(self.all_hypotheses().find(|(other, _)| *other == id)?.1)
    }

    /// The hypotheses that share a hunt, oldest first.
    pub fn hypotheses_with_key(&self, kind: AgentKind, key: &str) -> Vec<(Id, Hypothesis)> {
        let lead = self.index.leads.get(&(kind, super::hypothesis::key(key).into()));
        let stored = lead.into_iter().flat_map(|lead| &lead.hypotheses);
        let mut shared: Vec<(Id, Hypothesis)> =
            stored.filter_map(|(id, blob)| Some((*id, self.read(*blob)?))).collect();
        shared.sort_by_key(|(_, hypothesis)| hypothesis.provenance.at);
        shared
    }

    fn read<T: DeserializeOwned>(&self, blob: Blob) -> Option<T> {
        serde_json::from_slice(&(self.archive)(blob)?).ok()
    }
}

/// A ledger with no git behind it.
#[cfg(test)]
mod in_memory {
    use std::cell::RefCell;
    use std::collections::HashMap;

    use super::*;

    thread_local! {
        static BLOBS: RefCell<HashMap<Blob, Vec<u8>>> = RefCell::default();
    }

    impl Default for Ledger {
        fn default() -> Self {
            Self::new(|blob| BLOBS.with_borrow(|blobs| blobs.get(&blob).cloned()))
        }
    }

    impl Ledger {
        pub fn apply(&mut self, path: &str, bytes: Option<&[u8]>) {
            let Some(place) = Place::of(path) else { return };
            let Some(bytes) = bytes else { return self.remove(path, &place) };
            let blob = Blob(blake3::hash(bytes).as_bytes()[..20].try_into().unwrap());
            BLOBS.with_borrow_mut(|blobs| blobs.insert(blob, bytes.to_vec()));
            self.put(path, &place, blob, bytes);
        }

        pub fn apply_edits(&mut self, edits: &layout::Edits) {
            edits.0.iter().for_each(|(path, bytes)| self.apply(path, bytes.as_deref()));
        }
    }
}
