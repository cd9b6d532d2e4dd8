//! Matches a finding against the imported entries of the known list.
//!
//! An entry hides a finding only if it agrees with the failure that the gate saw.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::{Basis, Standing};
use crate::record::{
    DecisionKind, Failure, FailureKind, Id, Known, KnownStatus, Ledger, Location, Origin, Pin,
    dedup_key,
};

/// A shorter error message, such as `'a'`, could appear in an entry's text by chance.
const SHORTEST_DISTINCTIVE_MESSAGE: usize = 12;

#[derive(Clone, Copy, Debug)]
pub struct Match<'a> {
    pub id: Id,
    pub entry: &'a Known,
    pub basis: Basis,
}

pub struct KnownList<'a> {
    /// Each entry by its own id, and by the ids of the entries that it replaced.
    by_id: HashMap<Id, (Id, &'a Known)>,
    /// The entries' ids by dedup key, by signature and by file name.
    by_mark: HashMap<String, Vec<Id>>,
}

impl<'a> KnownList<'a> {
    pub fn of(ledger: &'a Ledger) -> Self {
        let mut list = Self { by_id: HashMap::new(), by_mark: HashMap::new() };
        for (id, record) in ledger.known_in_force() {
            let entry = &record.entry;
            list.by_id
                .extend(record.supersedes.iter().chain([id]).map(|name| (*name, (*id, entry))));
            for mark in
                marks(entry.signature.as_deref(), entry.dedup.as_deref(), entry.location.as_ref())
            {
                list.by_mark.entry(mark).or_default().push(*id);
            }
        }
        list
    }

    /// The best matching entry for `bug`, which is a finding and its duplicates.
    pub fn matching(&self, bug: &[&Standing], pin: &Pin, quorum: u32) -> Option<Match<'a>> {
        let named = |call: DecisionKind| {
            bug.iter().flat_map(move |one| one.called(call)).filter_map(|decision| decision.of)
        };
        let barred: Vec<Id> =
            named(DecisionKind::Distinct).filter_map(|id| Some(self.by_id.get(&id)?.0)).collect();
        let mut leads: Vec<(Basis, Id)> =
            named(DecisionKind::Duplicate).map(|id| (Basis::Person, id)).collect();
        for one in bug {
            let sharing = self.sharing_a_mark(one).into_iter();
            leads.extend(sharing.filter_map(|id| Some((agreement(self.by_id[&id].1, one)?, id))));
            leads.extend(one.judged_same(quorum).map(|id| (Basis::Judge, id)));
        }
        let matches = leads.into_iter().filter_map(|(basis, id)| {
            self.by_id.get(&id).map(|&(id, entry)| Match { id, entry, basis })
        });
        let mut matches: Vec<Match> = matches.filter(|one| !barred.contains(&one.id)).collect();
        // A rejected entry covers only its own entry point, so the same failure through another still counts.
        let turned_down = matches.iter().filter(|one| one.entry.status == KnownStatus::Rejected);
        let judged: BTreeSet<&str> =
            turned_down.filter_map(|one| one.entry.failure.as_ref()?.entry.as_deref()).collect();
        let has_other_caller = !judged.is_empty()
            && bug.iter().filter_map(|one| one.entry()).any(|entry| !judged.contains(entry));
        let is_brought_in = bug.iter().any(|one| one.origin == Some(Origin::BroughtIn));
        matches.retain(|one| {
            let is_beside =
                is_brought_in || (one.entry.status == KnownStatus::Rejected && has_other_caller);
            one.basis == Basis::Person || one.entry.is_fixed_in(pin) || !is_beside
        });
        matches.into_iter().min_by_key(|one| (one.basis, one.entry.status, one.id))
    }

    /// The entries that share the finding's key, signature, line or function.
    pub fn near(&self, finding: &Standing) -> Vec<(Id, &'a Known)> {
        let is_near = |(_, entry): &(Id, &Known)| {
            let places = entry.location.as_ref().zip(seen(finding));
            has_key_of(entry, finding)
                || (entry.signature.is_some() && entry.signature.as_deref() == finding.signature())
                || places.is_some_and(|(theirs, ours)| {
                    (theirs.line.is_some() && theirs.line == ours.line)
                        || same_function(theirs, ours) == Some(true)
                })
        };
        let is_distinct =
            |id: &Id| finding.called(DecisionKind::Distinct).any(|one| one.of == Some(*id));
        let sharing = self.sharing_a_mark(finding).into_iter().filter(|id| !is_distinct(id));
        sharing
            .map(|id| self.by_id[&id])
            .filter(is_near)
            .filter(|_| finding.passed_gate())
            .collect()
    }

    fn sharing_a_mark(&self, finding: &Standing) -> BTreeSet<Id> {
        let marks =
            marks(finding.signature(), Some(&finding.finding.statement.dedup), seen(finding));
        marks.filter_map(|mark| self.by_mark.get(&mark)).flatten().copied().collect()
    }
}

fn marks(
    signature: Option<&str>,
    dedup: Option<&str>,
    location: Option<&Location>,
) -> impl Iterator<Item = String> {
    let file = location.and_then(|place| place.file.as_ref()?.rsplit('/').next());
    [signature.map(String::from), dedup.map(dedup_key), file.map(String::from)]
        .into_iter()
        .flatten()
}

/// Where the gate saw the finding fail.
fn seen<'a>(finding: &Standing<'a>) -> Option<&'a Location> {
    finding.verdict_history.witness?.report.location.as_ref()
}

fn has_key_of(entry: &Known, finding: &Standing) -> bool {
    entry.dedup.as_deref().map(dedup_key) == Some(finding.finding.statement.key())
}

/// The strongest evidence that an entry is about a finding's failure.
fn agreement(entry: &Known, finding: &Standing) -> Option<Basis> {
    let identity = |failure: Option<&Failure>| failure?.identity();
    let identities = identity(entry.failure.as_ref()).zip(identity(finding.failure()));
    if identities.as_ref().is_some_and(|(theirs, ours)| theirs == ours) {
        return Some(Basis::Signature);
    }
    let places = entry.location.as_ref().zip(seen(finding));
    let signatures = entry.signature.as_deref().zip(finding.signature());
    let is_elsewhere =
        places.is_some_and(|(theirs, ours)| same_function(theirs, ours) == Some(false));
    // Lines move between revisions, so a key may match across lines, but not across kinds of failure or files.
    let is_other_failure =
        signatures.is_some_and(|(theirs, ours)| without_line(theirs) != without_line(ours));
    if is_other_failure || (is_elsewhere && signatures.is_some()) {
        None
    } else if identities.is_none() && signatures.is_some_and(|(theirs, ours)| theirs == ours) {
        Some(Basis::Signature)
    } else if has_key_of(entry, finding) {
        Some(Basis::Key)
    } else {
        let is_at_place = identities.is_none()
            && places.is_some_and(|(theirs, ours)| is_same_place(theirs, ours));
        (is_at_place && names_error(entry, finding.failure()?)).then_some(Basis::Line)
    }
}

fn same_function(theirs: &Location, ours: &Location) -> Option<bool> {
    Some(theirs.bare_symbol()? == ours.bare_symbol()?)
}

/// Whether two locations are the same. A function may have several bugs, so the line must agree too.
fn is_same_place(theirs: &Location, ours: &Location) -> bool {
    let (Some(their_file), Some(our_file)) = (&theirs.file, &ours.file) else { return false };
    let function = same_function(theirs, ours);
    // An external report may give an absolute path on its author's machine.
    let is_same_file = their_file == our_file
        || (their_file.starts_with('/') && Path::new(their_file).ends_with(our_file));
    is_same_file
        && function != Some(false)
        && (ours.line.map_or(function.is_some(), |line| theirs.line == Some(line)))
}

/// Whether an entry's text mentions the error's type, its message or the kind of failure.
fn names_error(entry: &Known, failure: &Failure) -> bool {
    let words = format!("{}\n{}", entry.title, entry.detail).to_lowercase();
    let message = failure.message.lines().next().unwrap_or_default();
    let message = Some(message).filter(|message| message.len() >= SHORTEST_DISTINCTIVE_MESSAGE);
    let kind: &[&str] = match failure.kind {
        FailureKind::Panic => &["panicked", "panics", "panic in", "panic on", "panic when"],
        FailureKind::StackOverflow => {
            &["stack overflow", "overflowed its stack", "recursionerror", "maximum call stack"]
        }
        FailureKind::Hang => &["hangs", "infinite loop", "out of gas"],
        FailureKind::Memory => &["out of memory", "memoryerror", "memory allocation"],
        _ => &[],
    };
    let error = Some(&*failure.error).filter(|error| !["", "Error", "Exception"].contains(error));
    let mut names = error.into_iter().chain(message).chain(kind.iter().copied());
    names.any(|name| words.contains(&name.to_lowercase()))
}

fn without_line(signature: &str) -> &str {
    signature.trim_end_matches(|c: char| c.is_ascii_digit())
}
