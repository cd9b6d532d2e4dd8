//! What planning needs of each hypothesis and result. A large hub is mostly these, so the rest of
//! them stays in git until somebody asks.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Accounts, AgentKind, Attempt, Hypothesis, Id, Level, Outcome, Role};

/// Where the whole record can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob(pub [u8; 20]);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Index {
    /// By kind of agent and dedup key. A lead keeps its position, so a reader can go on where it stopped.
    pub leads: IndexMap<(AgentKind, Box<str>), HypothesisGroup, RandomState>,
    /// By task.
    pub results: IndexMap<Id, Vec<Outline>, RandomState>,
    /// The candidates of each result that has any.
    pub candidates: BTreeMap<Id, Vec<Id>>,
    pub accounts: Accounts,
}

/// The hypotheses that share one hunt.
#[derive(Debug, Serialize, Deserialize)]
pub struct HypothesisGroup {
    /// As the most urgent of them spells it.
    pub dedup: Box<str>,
    pub priority: Level,
    pub hypotheses: Vec<(Id, Blob)>,
}

/// One result.
#[derive(Debug, Serialize, Deserialize)]
pub struct Outline {
    pub id: Id,
    pub blob: Blob,
    pub role: Role,
    pub kind: Option<AgentKind>,
    pub revision: Id,
    /// The hash of the nonce under which it ran.
    pub claim: Id,
    pub outcome: Outcome,
    pub late: bool,
    pub at_microsecond: i64,
}

impl Outline {
    pub fn finishes_task(&self) -> bool {
        self.outcome == Outcome::Done && !self.late
    }
}

impl Index {
    /// Part of the name of a saved index. Raise it with any change to these types.
    pub const LAYOUT: u32 = 2;

    pub fn len(&self) -> usize {
        self.leads.len() + self.results.len()
    }

    /// Returns whether the hypothesis made a lead that was already there more urgent.
    pub(super) fn add_hypothesis(&mut self, id: Id, blob: Blob, hypothesis: &Hypothesis) -> bool {
        let statement = &hypothesis.statement;
        let (dedup, priority) = (&*statement.dedup, statement.priority.unwrap_or(Level::Medium));
        let new =
            || HypothesisGroup { dedup: dedup.into(), priority, hypotheses: Vec::with_capacity(1) };
        let lead = self.leads.entry((hypothesis.kind, statement.key().into())).or_insert_with(new);
        if let Err(place) = lead.hypotheses.binary_search_by_key(&id, |(id, _)| *id) {
            lead.hypotheses.insert(place, (id, blob));
        }
        let is_raised = priority > lead.priority;
        if (priority, dedup) > (lead.priority, &lead.dedup) {
            (lead.priority, lead.dedup) = (priority, dedup.into());
        }
        is_raised
    }

    pub(super) fn add_result(&mut self, id: Id, blob: Blob, attempt: Attempt) {
        let outline = Outline {
            id,
            blob,
            role: attempt.task.role,
            kind: attempt.task.kind,
            revision: attempt.task.revision,
            claim: Id::of(&attempt.nonce),
            outcome: attempt.outcome,
            late: attempt.late,
            at_microsecond: attempt.provenance.at.as_microsecond(),
        };
        let results = self.results.entry(attempt.task.id).or_insert_with(|| Vec::with_capacity(1));
        if let Err(place) = results.binary_search_by_key(&id, |result| result.id) {
            results.insert(place, outline);
            self.accounts.add(&attempt);
        }
        if !attempt.findings.is_empty() {
            self.candidates.insert(id, attempt.findings);
        }
    }
}
