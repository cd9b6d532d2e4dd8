//! Where each record lives on the `stakeout` branch, and the bytes that it is stored as.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Attempt, Claim, Control, Files, Finding, GateRecord, Hypothesis, Id, VoteRecord};

pub const MANIFEST: &str = "stakeout.json";
const CAMPAIGN: &str = "campaign";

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
    format!("results/{}/{attempt}", task.sharded())
}

/// What a path holds, for the paths that the ledger reads.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Campaign(String),
    Claim { task: Id },
    Control(Id),
    Hypothesis(Id),
    Attempt { task: Id, id: Id },
    Finding(Id),
    Gate { finding: Id, id: Id },
    Vote { finding: Id, id: Id },
}

impl Place {
    pub fn of(path: &str) -> Option<Self> {
        if let Some((CAMPAIGN, name)) = path.split_once('/') {
            return Some(Self::Campaign(name.to_owned()));
        }
        let json = |name: &str| name.strip_suffix(".json")?.parse().ok();
        Some(match path.split('/').collect::<Vec<_>>()[..] {
            ["claims", _, name] => Self::Claim { task: name.strip_suffix(".lock")?.parse().ok()? },
            ["control", name] => Self::Control(json(name)?),
            ["hypotheses", _, name] => Self::Hypothesis(json(name)?),
            ["results", _, task, name] => {
                Self::Attempt { task: task.parse().ok()?, id: json(name)? }
            }
            ["findings", _, id, "finding.json"] => Self::Finding(id.parse().ok()?),
            ["findings", _, finding, "gate", name] => {
                Self::Gate { finding: finding.parse().ok()?, id: json(name)? }
            }
            ["findings", _, finding, "votes", name] => {
                Self::Vote { finding: finding.parse().ok()?, id: json(name)? }
            }
            _ => return None,
        })
    }
}

/// Indented JSON with a final newline, so that `git show` reads well.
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
        self.add(control, |id| format!("control/{id}.json"))
    }

    pub fn add_hypothesis(&mut self, hypothesis: &Hypothesis) -> Id {
        self.add(hypothesis, |id| format!("hypotheses/{}.json", id.sharded()))
    }

    pub fn add_finding(&mut self, finding: &Finding, reproducer: &Files) -> Id {
        let id = self.add(finding, |id| format!("{}/finding.json", finding_folder(id)));
        self.put_under(&reproducer_folder(id), reproducer);
        id
    }

    pub fn add_gate(&mut self, finding: Id, gate: &GateRecord) -> Id {
        self.add(gate, |id| format!("{}/gate/{id}.json", finding_folder(finding)))
    }

    pub fn add_vote(&mut self, finding: Id, vote: &VoteRecord) -> Id {
        self.add(vote, |id| format!("{}/votes/{id}.json", finding_folder(finding)))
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
