//! Where each record lives on the `stakeout` branch, and the bytes that it is stored as.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{
    Attempt, Claim, ComparisonRecord, Control, Decision, Files, Finding, GateRecord, Hypothesis,
    Id, KnownRecord, Manifest, VoteRecord,
};

pub const MANIFEST: &str = "stakeout.json";
pub const CLAIMS: &str = "claims";
/// The folders whose records a ledger holds in its [index](super::Index).
pub const INDEXED: [&str; 2] = ["hypotheses", "results"];
const CAMPAIGN: &str = "campaign";

/// Whether the file at `path` may be edited or deleted. All others are add-only, and a merge takes their union.
pub fn may_change(path: &str) -> bool {
    path == MANIFEST || matches!(path.split_once('/'), Some((CLAIMS | CAMPAIGN, _)))
}

/// Whether `path` is in a folder that may hold only records and the files that they list.
pub fn is_reserved(path: &str) -> bool {
    let folder = path.split('/').next().unwrap_or_default();
    [CLAIMS, "control", "findings", "known"].contains(&folder) || INDEXED.contains(&folder)
}

/// The task whose lock or results are at or under `path`.
pub fn task_of(path: &str) -> Option<Id> {
    match path.split('/').collect::<Vec<_>>()[..] {
        [CLAIMS, _, name] => name.strip_suffix(".lock")?.parse().ok(),
        ["results", _, task] | ["results", _, task, _] => task.parse().ok(),
        _ => None,
    }
}

pub fn control_path(id: Id) -> String {
    format!("control/{id}.json")
}

pub fn hypothesis_path(id: Id) -> String {
    format!("hypotheses/{}.json", id.sharded())
}

pub fn finding_path(id: Id) -> String {
    format!("{}/finding.json", finding_folder(id))
}

pub fn gate_path(finding: Id, id: Id) -> String {
    format!("{}/gate/{id}.json", finding_folder(finding))
}

pub fn vote_path(finding: Id, id: Id) -> String {
    format!("{}/votes/{id}.json", finding_folder(finding))
}

pub fn comparison_path(finding: Id, id: Id) -> String {
    format!("{}/comparisons/{id}.json", finding_folder(finding))
}

pub fn decision_path(finding: Id, id: Id) -> String {
    format!("{}/decisions/{id}.json", finding_folder(finding))
}

pub fn known_path(id: Id) -> String {
    format!("known/{}.json", id.sharded())
}

pub fn results_folder(task: Id) -> String {
    format!("results/{}", task.sharded())
}

pub fn claim_path(task: Id) -> String {
    format!("claims/{}.lock", task.sharded())
}

pub fn finding_folder(finding: Id) -> String {
    format!("findings/{}", finding.sharded())
}

pub fn reproducer_folder(finding: Id) -> String {
    format!("{}/repro", finding_folder(finding))
}

pub fn artifact_folder(task: Id, attempt: Id) -> String {
    format!("{}/{attempt}", results_folder(task))
}

/// What a path holds, for the paths that the ledger reads.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Manifest,
    Campaign(String),
    Claim { task: Id },
    Control(Id),
    Hypothesis(Id),
    Attempt { task: Id, id: Id },
    Finding(Id),
    Gate { finding: Id, id: Id },
    Vote { finding: Id, id: Id },
    Comparison { finding: Id, id: Id },
    Decision { finding: Id, id: Id },
    Known(Id),
}

/// A decoded file whose contents agree with its path.
#[expect(clippy::large_enum_variant, reason = "each is taken apart as soon as it is read")]
pub enum Record {
    Manifest(Manifest),
    Campaign(String, Vec<u8>),
    Claim(Claim),
    Control(Id, Control),
    Hypothesis(Id, Hypothesis),
    Attempt(Id, Attempt),
    Finding(Id, Finding),
    Gate { finding: Id, id: Id, gate: GateRecord },
    Vote { finding: Id, id: Id, vote: VoteRecord },
    Comparison { finding: Id, id: Id, comparison: ComparisonRecord },
    Decision { finding: Id, id: Id, decision: Decision },
    Known(Id, KnownRecord),
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("its contents do not have the hash that names it")]
    Hash,
    #[error("it is about another task than its name says")]
    Task,
    #[error("{0}")]
    Shape(#[from] serde_json::Error),
}

impl Place {
    /// Parses a path. Only the canonical spelling is accepted, so that no task can have two locks.
    pub fn of(path: &str) -> Option<Self> {
        if let Some((CAMPAIGN, name)) = path.split_once('/') {
            return Some(Self::Campaign(name.to_owned()));
        }
        let parts: Vec<&str> = path.split('/').collect();
        let is_sharded = !matches!(parts[..], [_, shard, name, ..] if name.get(..2) != Some(shard));
        if !is_sharded || path.bytes().any(|byte| byte.is_ascii_uppercase()) {
            return None;
        }
        let json = |name: &str| name.strip_suffix(".json")?.parse().ok();
        Some(match parts[..] {
            [MANIFEST] => Self::Manifest,
            [CLAIMS, _, name] => Self::Claim { task: name.strip_suffix(".lock")?.parse().ok()? },
            ["control", name] => Self::Control(json(name)?),
            ["hypotheses", _, name] => Self::Hypothesis(json(name)?),
            ["results", _, task, name] => {
                Self::Attempt { task: task.parse().ok()?, id: json(name)? }
            }
            ["findings", _, id, "finding.json"] => Self::Finding(id.parse().ok()?),
            ["findings", _, finding, folder, name] => {
                let (finding, id) = (finding.parse().ok()?, json(name)?);
                match folder {
                    "gate" => Self::Gate { finding, id },
                    "votes" => Self::Vote { finding, id },
                    "comparisons" => Self::Comparison { finding, id },
                    "decisions" => Self::Decision { finding, id },
                    _ => return None,
                }
            }
            ["known", _, name] => Self::Known(json(name)?),
            _ => return None,
        })
    }

    pub fn decode(&self, bytes: &[u8]) -> Result<Record, DecodeError> {
        let record = match *self {
            Self::Manifest => Record::Manifest(serde_json::from_slice(bytes)?),
            Self::Campaign(ref name) => Record::Campaign(name.clone(), bytes.to_vec()),
            Self::Claim { .. } => Record::Claim(serde_json::from_slice(bytes)?),
            Self::Control(id) => Record::Control(id, named(id, bytes)?),
            Self::Hypothesis(id) => Record::Hypothesis(id, named(id, bytes)?),
            Self::Attempt { id, .. } => Record::Attempt(id, named(id, bytes)?),
            Self::Finding(id) => Record::Finding(id, named(id, bytes)?),
            Self::Gate { finding, id } => Record::Gate { finding, id, gate: named(id, bytes)? },
            Self::Vote { finding, id } => Record::Vote { finding, id, vote: named(id, bytes)? },
            Self::Comparison { finding, id } => {
                Record::Comparison { finding, id, comparison: named(id, bytes)? }
            }
            Self::Decision { finding, id } => {
                Record::Decision { finding, id, decision: named(id, bytes)? }
            }
            Self::Known(id) => Record::Known(id, named(id, bytes)?),
        };
        match (self, &record) {
            (Self::Claim { task: named }, Record::Claim(Claim { task, .. }))
            | (Self::Attempt { task: named, .. }, Record::Attempt(_, Attempt { task, .. }))
                if task.id != *named =>
            {
                Err(DecodeError::Task)
            }
            _ => Ok(record),
        }
    }
}

fn named<T: DeserializeOwned>(id: Id, bytes: &[u8]) -> Result<T, DecodeError> {
    if Id::of(bytes) != id {
        return Err(DecodeError::Hash);
    }
    Ok(serde_json::from_slice(bytes)?)
}

/// Encodes a record as indented JSON with a final newline, so that `git show` reads well.
pub fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(record).expect("records have only string keys");
    bytes.push(b'\n');
    bytes
}

pub fn hash_files(files: &Files) -> BTreeMap<String, Id> {
    files.iter().map(|(name, bytes)| (name.clone(), Id::of(bytes))).collect()
}

/// The files that one commit writes, or removes (`None`).
#[derive(Clone, Debug, Default)]
pub struct Edits(pub BTreeMap<String, Option<Vec<u8>>>);

impl Edits {
    pub fn put(&mut self, path: impl Into<String>, bytes: Vec<u8>) {
        self.0.insert(path.into(), Some(bytes));
    }

    pub fn remove(&mut self, path: impl Into<String>) {
        self.0.insert(path.into(), None);
    }

    pub fn replace_campaign(&mut self, old: &Files, new: &Files) {
        for name in old.keys() {
            self.remove(format!("{CAMPAIGN}/{name}"));
        }
        self.put_under(CAMPAIGN, new);
    }

    pub fn put_claim(&mut self, claim: &Claim) {
        self.put(claim_path(claim.task.id), encode(claim));
    }

    pub fn add_control(&mut self, control: &Control) -> Id {
        self.add(control, control_path)
    }

    pub fn add_hypothesis(&mut self, hypothesis: &Hypothesis) -> Id {
        self.add(hypothesis, hypothesis_path)
    }

    pub fn add_finding(&mut self, finding: &Finding, reproducer: &Files) -> Id {
        let id = self.add(finding, finding_path);
        self.put_under(&reproducer_folder(id), reproducer);
        id
    }

    pub fn add_gate(&mut self, finding: Id, gate: &GateRecord) -> Id {
        self.add(gate, |id| gate_path(finding, id))
    }

    pub fn add_vote(&mut self, finding: Id, vote: &VoteRecord) -> Id {
        self.add(vote, |id| vote_path(finding, id))
    }

    pub fn add_comparison(&mut self, finding: Id, comparison: &ComparisonRecord) -> Id {
        self.add(comparison, |id| comparison_path(finding, id))
    }

    pub fn add_decision(&mut self, finding: Id, decision: &Decision) -> Id {
        self.add(decision, |id| decision_path(finding, id))
    }

    pub fn add_known(&mut self, known: &KnownRecord) -> Id {
        self.add(known, known_path)
    }

    pub fn add_attempt(&mut self, attempt: &Attempt, artifacts: &Files) -> Id {
        let task = attempt.task.id;
        let id = self.add(attempt, |id| format!("{}.json", artifact_folder(task, id)));
        self.put_under(&artifact_folder(task, id), artifacts);
        id
    }

    fn add(&mut self, record: &impl Serialize, path: impl Fn(Id) -> String) -> Id {
        let bytes = encode(record);
        let id = Id::of(&bytes);
        self.put(path(id), bytes);
        id
    }

    fn put_under(&mut self, folder: &str, files: &Files) {
        for (name, bytes) in files {
            self.put(format!("{folder}/{name}"), bytes.clone());
        }
    }
}

/// Whether a relative path can be stored in any git repository and written back safely.
pub fn is_storable(path: &str) -> bool {
    path.len() <= 500
        && path.split('/').all(|part| {
            let lower = part.to_ascii_lowercase();
            let means_something_to_git = lower.starts_with(".git") || lower.starts_with("git~");
            let is_plain = |c: char| c.is_alphanumeric() || "._-+=,@()[] ".contains(c);
            !matches!(part, "" | "." | "..")
                && !means_something_to_git
                && part.chars().all(is_plain)
        })
}
