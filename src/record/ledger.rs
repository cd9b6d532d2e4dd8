//! The records at one commit, parsed and indexed. It is kept current one changed file at a time.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;

use super::layout::Place;
use super::{
    AgentKind, Attempt, Claim, Control, Files, Finding, GateRecord, Hypothesis, Id, Pin, Round,
    VoteRecord,
};

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub campaign: Files,
    pub claims: BTreeMap<Id, Claim>,
    pub pins: BTreeMap<Id, Pin>,
    pub rounds: BTreeMap<Id, Round>,
    /// Results that no longer count against their tasks.
    pub forgiven: BTreeSet<Id>,
    pub hypotheses: BTreeMap<Id, Hypothesis>,
    /// The hypotheses that share each hunt.
    pub keys: BTreeMap<(AgentKind, String), BTreeSet<Id>>,
    /// By task, then by the result's own id.
    pub attempts: BTreeMap<Id, BTreeMap<Id, Attempt>>,
    pub findings: BTreeMap<Id, FindingRecords>,
    /// Why each unreadable file was passed over.
    pub damaged: BTreeMap<String, String>,
    /// The tasks whose lock or result is among them.
    pub unreadable_tasks: BTreeMap<String, Id>,
    /// Rises with every change other than to claims and results.
    pub generation: u64,
    /// Rises with every result.
    pub results_generation: u64,
    /// Rises with every change to the campaign's files.
    pub campaign_generation: u64,
}

#[derive(Clone, Debug, Default)]
pub struct FindingRecords {
    /// Absent if the record is damaged, or while the records beside it are read first.
    pub finding: Option<Finding>,
    pub gates: BTreeMap<Id, GateRecord>,
    pub votes: BTreeMap<Id, VoteRecord>,
}

impl Ledger {
    /// Takes in the new contents of a file; `None` if it was removed.
    pub fn apply(&mut self, path: &str, place: Place, bytes: Option<&[u8]>) {
        self.damaged.remove(path);
        let task = match place {
            Place::Claim { task } | Place::Attempt { task, .. } => Some(task),
            _ => None,
        };
        if self.unreadable_tasks.remove(path).is_some() || task.is_none() {
            self.generation += 1;
        }
        if let Err(why) = self.index(place, bytes) {
            self.damaged.insert(path.to_owned(), why);
            self.unreadable_tasks.extend(task.map(|task| (path.to_owned(), task)));
        }
    }

    fn index(&mut self, place: Place, bytes: Option<&[u8]>) -> Result<(), String> {
        match place {
            Place::Campaign(name) => {
                self.campaign_generation += 1;
                match bytes {
                    Some(bytes) => self.campaign.insert(name, bytes.to_vec()),
                    None => self.campaign.remove(&name),
                };
            }
            Place::Claim { task } => {
                self.claims.remove(&task);
                if let Some(bytes) = bytes {
                    let claim: Claim = parse(bytes)?;
                    if claim.task.id != task {
                        return Err("it locks another task than its name says".to_owned());
                    }
                    self.claims.insert(task, claim);
                }
            }
            Place::Control(id) => match named(id, bytes)? {
                Control::Pin(pin) => drop(self.pins.insert(id, pin)),
                Control::Round(round) => drop(self.rounds.insert(id, round)),
                Control::Retry(retry) => self.forgiven.extend(retry.supersedes),
            },
            Place::Hypothesis(id) => {
                let hypothesis: Hypothesis = named(id, bytes)?;
                let key = (hypothesis.kind, hypothesis.statement.key());
                self.keys.entry(key).or_default().insert(id);
                self.hypotheses.insert(id, hypothesis);
            }
            Place::Attempt { id, .. } => {
                let attempt: Attempt = named(id, bytes)?;
                self.results_generation += 1;
                self.attempts.entry(attempt.task.id).or_default().insert(id, attempt);
            }
            Place::Finding(id) => {
                self.findings.entry(id).or_default().finding = Some(named(id, bytes)?);
            }
            Place::Gate { finding, id } => {
                self.findings.entry(finding).or_default().gates.insert(id, named(id, bytes)?);
            }
            Place::Vote { finding, id } => {
                self.findings.entry(finding).or_default().votes.insert(id, named(id, bytes)?);
            }
        }
        Ok(())
    }

    /// The pin that no other replaces.
    pub fn pin(&self) -> Option<(&Id, &Pin)> {
        let replaced = |id: &Id| self.pins.values().any(|pin| pin.supersedes.contains(id));
        self.pins.iter().find(|(id, _)| !replaced(id))
    }

    pub fn attempts_at(&self, task: Id) -> impl Iterator<Item = (&Id, &Attempt)> {
        self.attempts.get(&task).into_iter().flatten()
    }

    pub fn all_attempts(&self) -> impl Iterator<Item = (&Id, &Attempt)> {
        self.attempts.values().flatten()
    }

    pub fn finding(&self, id: Id) -> Option<&Finding> {
        self.findings.get(&id)?.finding.as_ref()
    }

    /// The hypotheses that share a hunt, oldest first.
    pub fn hypotheses_with_key(&self, kind: AgentKind, key: &str) -> Vec<(Id, &Hypothesis)> {
        let ids = self.keys.get(&(kind, super::hypothesis::key(key))).into_iter().flatten();
        let mut shared: Vec<_> = ids.map(|id| (*id, &self.hypotheses[id])).collect();
        shared.sort_by_key(|(_, hypothesis)| hypothesis.provenance.at);
        shared
    }

    /// Takes in a commit's edits directly, for tests that need no git.
    #[cfg(test)]
    pub fn apply_edits(&mut self, edits: &super::layout::Edits) {
        for (path, bytes) in &edits.0 {
            if let Some(place) = Place::of(path) {
                self.apply(path, place, bytes.as_deref());
            }
        }
    }
}

/// Parses an add-only record after checking it against its name.
fn named<T: DeserializeOwned>(id: Id, bytes: Option<&[u8]>) -> Result<T, String> {
    let bytes = bytes.ok_or("it was deleted, but records are add-only")?;
    if Id::of(bytes) != id {
        return Err("its contents do not have the hash that names it".to_owned());
    }
    parse(bytes)
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    serde_json::from_slice(bytes).map_err(|cause| cause.to_string())
}
