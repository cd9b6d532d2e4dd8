//! A finding's state, computed from the records about it.

use std::collections::BTreeMap;

use super::duplicates::{self, Sighting};
use super::panel::{self, Ruling, Tally};
use crate::campaign::Triage;
use crate::record::{
    Finding, FindingRecords, GateRecord, Id, Ledger, Level, Location, Verdict, Vote, VoteRecord,
    keyword_enum,
};

keyword_enum! {
    /// In the order in which a person should read them.
    State {
        Validated = "validated",
        Reproduced = "reproduced",
        Undecided = "undecided",
        Candidate = "candidate",
        Blocked = "blocked",
        Duplicate = "duplicate",
        Rejected = "rejected",
    }
}

impl State {
    /// It failed against the real code, is the first of its kind, and no panel threw it out.
    pub fn counts(self) -> bool {
        matches!(self, Self::Validated | Self::Reproduced | Self::Undecided)
    }
}

#[derive(Clone, Debug)]
pub struct Standing<'a> {
    pub id: Id,
    pub finding: &'a Finding,
    pub state: State,
    pub gate: Option<&'a GateRecord>,
    pub duplicate_of: Option<Id>,
    /// One a seat, by seat.
    pub votes: Vec<&'a VoteRecord>,
    /// `None` is unrated.
    pub severity: Option<Level>,
}

impl<'a> Standing<'a> {
    /// Every finding's standing at one revision.
    pub fn of_all(ledger: &'a Ledger, revision: Id, triage: Triage) -> BTreeMap<Id, Self> {
        let standings = ledger
            .findings
            .iter()
            .filter_map(|(id, records)| Some((*id, Self::alone(*id, records, revision, triage)?)));
        let mut standings: BTreeMap<Id, Self> = standings.collect();

        let mut passed: Vec<&Self> = standings.values().filter(|one| one.passed_gate()).collect();
        // A finding that a panel has begun on stays the original, whatever the clocks say.
        passed.sort_by_key(|one| (one.votes.is_empty(), one.gate.map(|gate| gate.provenance.at)));
        let sightings: Vec<Sighting> = passed.into_iter().map(Self::sighting).collect();
        for (id, original) in duplicates::link(&sightings, triage.quorum) {
            standings.entry(id).and_modify(|standing| {
                standing.state = State::Duplicate;
                standing.duplicate_of = Some(original);
            });
        }
        standings
    }

    fn alone(id: Id, records: &'a FindingRecords, revision: Id, triage: Triage) -> Option<Self> {
        let gates =
            records.gates.values().filter(|gate| gate.provenance.revision == Some(revision));
        // One machine's missing toolchain does not undo another's verdict.
        let gate =
            gates.max_by_key(|gate| (gate.report.verdict != Verdict::Blocked, gate.provenance.at));
        let by_seat: BTreeMap<u32, &VoteRecord> =
            records.votes.values().map(|vote| (vote.seat, vote)).collect();
        let mut standing = Self {
            id,
            finding: records.finding.as_ref()?,
            state: State::Candidate,
            gate,
            duplicate_of: None,
            votes: by_seat.into_values().collect(),
            severity: None,
        };
        standing.severity = panel::severity(&standing.ballots());
        // Seats that stayed empty are left out here: a panel that could not sit has not disagreed.
        standing.state =
            match (gate.map(|gate| gate.report.verdict), standing.tally().ruling(triage)) {
                (None, _) => State::Candidate,
                (Some(Verdict::Blocked), _) => State::Blocked,
                (Some(Verdict::Rejected), _) | (_, Ruling::Rejected) => State::Rejected,
                (_, Ruling::Validated) => State::Validated,
                (_, Ruling::Split) => State::Undecided,
                (_, Ruling::Needs(_)) => State::Reproduced,
            };
        Some(standing)
    }

    pub fn passed_gate(&self) -> bool {
        self.gate.is_some_and(|gate| gate.report.verdict == Verdict::Reproduced)
    }

    /// Where the gate saw it fail, or else where the report says that it is.
    pub fn location(&self) -> Option<&'a Location> {
        let observed = self.gate.and_then(|gate| gate.report.location.as_ref());
        observed.or(self.finding.statement.location.as_ref())
    }

    pub fn tally(&self) -> Tally {
        let support = self.votes.iter().filter(|record| record.vote.supports()).count() as u32;
        Tally { support, against: self.votes.len() as u32 - support, empty: 0 }
    }

    fn ballots(&self) -> Vec<&'a Vote> {
        self.votes.iter().map(|record| &record.vote).collect()
    }

    fn sighting(&self) -> Sighting<'a> {
        Sighting {
            id: self.id,
            key: self.finding.statement.key(),
            signature: self.gate.and_then(|gate| gate.report.signature.as_deref()),
            votes: self.ballots(),
        }
    }
}
