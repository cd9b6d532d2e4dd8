//! The rules for one commit that is not a merge. They do no I/O and never use the planner, so that
//! a newer planner cannot make an older history invalid.

use std::collections::{BTreeMap, BTreeSet};

use super::Rule;
use crate::record::layout::{self, DecodeError, Place, Record};
use crate::record::{Attempt, Claim, Event, EventKind, Id, Outcome, Role, Subject};

pub struct Edit {
    pub path: String,
    pub old: Option<Vec<u8>>,
    pub new: Option<Vec<u8>>,
}

pub struct Commit<'a> {
    pub author: &'a str,
    pub events: &'a [Event],
    pub edits: &'a [Edit],
    /// Whether a task was finished before this commit.
    pub was_finished: &'a dyn Fn(Id) -> bool,
}

#[derive(Debug, PartialEq)]
pub struct RuleViolation {
    pub rule: Rule,
    pub path: String,
    pub detail: String,
}

/// A task's lock before and after the commit. An unreadable lock counts as none.
#[derive(Default)]
struct Lock {
    old: Option<Claim>,
    new: Option<Claim>,
}

enum FindingRecord {
    Finding(Id),
    Of(Role, Subject),
}

#[derive(Default)]
struct Audit<'a> {
    locks: BTreeMap<Id, Lock>,
    results: BTreeMap<Id, Vec<(&'a str, Attempt)>>,
    /// New findings, verdicts, votes and comparisons, each of which needs a result in the same commit.
    judgments: Vec<(&'a str, FindingRecord)>,
    /// The hash that a new record gives for each file in its folder.
    promised: BTreeMap<String, Id>,
    /// The new files that are not records, with their hashes.
    attachments: BTreeMap<&'a str, Id>,
    violations: Vec<RuleViolation>,
}

pub fn check(commit: &Commit) -> Vec<RuleViolation> {
    let mut audit = Audit::default();
    commit.edits.iter().for_each(|edit| audit.read(edit));
    audit.check_attachments();
    audit.check_judgments();
    let named = commit.events.iter().filter_map(|event| Some(event.task?.1));
    let tasks = audit.locks.keys().chain(audit.results.keys()).copied().chain(named);
    for task in tasks.collect::<BTreeSet<Id>>() {
        let before = audit.violations.len();
        let (lock, results) = (audit.locks.remove(&task), audit.results.remove(&task));
        let is_touched = lock.is_some() || results.is_some();
        let finishes =
            audit.check_task(commit, task, &lock.unwrap_or_default(), &results.unwrap_or_default());
        if audit.violations.len() == before {
            audit.check_message(commit, task, is_touched, finishes);
        }
    }
    audit.violations
}

impl<'a> Audit<'a> {
    fn violation(&mut self, rule: Rule, path: &str, detail: impl Into<String>) {
        self.violations.push(RuleViolation { rule, path: path.to_owned(), detail: detail.into() });
    }

    fn read(&mut self, Edit { path, old, new }: &'a Edit) {
        let place = Place::of(path);
        let decode = |bytes: &Option<Vec<u8>>| Some(place.as_ref()?.decode(bytes.as_ref()?));
        if old.is_some() && !layout::may_change(path) {
            return match new {
                None => self.violation(Rule::DeletedRecord, path, "records are add-only"),
                Some(_) => self.violation(Rule::EditedRecord, path, "records are add-only"),
            };
        }
        if let (Some(Place::Claim { task }), Some(Ok(Record::Claim(old)))) = (&place, decode(old)) {
            self.locks.entry(*task).or_default().old = Some(old);
        }
        match (decode(new), new) {
            (Some(Ok(record)), _) => self.note(path, record, decode(old).and_then(Result::ok)),
            (Some(Err(flaw @ DecodeError::Hash)), _) => {
                self.violation(Rule::BadHash, path, flaw.to_string())
            }
            (Some(Err(flaw)), _) => self.violation(Rule::BadRecord, path, flaw.to_string()),
            (None, Some(bytes)) => drop(self.attachments.insert(path, Id::of(bytes))),
            (None, None) if path == layout::MANIFEST => {
                self.violation(Rule::DeletedRecord, path, "a hub needs it");
            }
            (None, None) => {}
        }
    }

    fn note(&mut self, path: &'a str, record: Record, old: Option<Record>) {
        let mut promise = |folder: String, files: &BTreeMap<String, Id>| {
            self.promised.extend(files.iter().map(|(name, id)| (format!("{folder}/{name}"), *id)));
        };
        match record {
            Record::Manifest(new) => {
                if matches!(old, Some(Record::Manifest(old)) if old.hub != new.hub) {
                    self.violation(Rule::EditedRecord, path, "a hub keeps its id");
                }
            }
            Record::Claim(claim) => {
                let lock = self.locks.entry(claim.task.id).or_default();
                lock.new = Some(claim);
            }
            Record::Attempt(id, attempt) => {
                promise(layout::artifact_folder(attempt.task.id, id), &attempt.artifacts);
                self.results.entry(attempt.task.id).or_default().push((path, attempt));
            }
            Record::Finding(id, finding) => {
                promise(layout::reproducer_folder(id), &finding.reproducer);
                self.judgments.push((path, FindingRecord::Finding(id)));
            }
            Record::Gate { finding, .. } => self
                .judgments
                .push((path, FindingRecord::Of(Role::Gate, Subject::Finding(finding)))),
            Record::Vote { finding, .. } => self
                .judgments
                .push((path, FindingRecord::Of(Role::Validate, Subject::Finding(finding)))),
            Record::Comparison { finding, comparison, .. } => self.judgments.push((
                path,
                FindingRecord::Of(Role::Gate, Subject::Pair(finding, comparison.other)),
            )),
            Record::Campaign(..)
            | Record::Control(..)
            | Record::Hypothesis(..)
            | Record::Decision { .. }
            | Record::Known(..) => {}
        }
    }

    fn check_attachments(&mut self) {
        for (path, hash) in std::mem::take(&mut self.promised) {
            match self.attachments.remove(path.as_str()) {
                Some(actual) if actual == hash => {}
                Some(_) => self.violation(Rule::BadHash, &path, "its record gives another hash"),
                None => {
                    self.violation(Rule::BadHash, &path, "its record lists it, and it is missing")
                }
            }
        }
        for path in std::mem::take(&mut self.attachments).into_keys() {
            if layout::is_reserved(path) {
                self.violation(Rule::BadRecord, path, "it is no record, and no record lists it");
            }
        }
    }

    fn check_judgments(&mut self) {
        let mut unused: Vec<&Attempt> =
            self.results.values().flatten().map(|(_, one)| one).collect();
        let found: BTreeSet<&Id> = unused.iter().flat_map(|one| &one.findings).collect();
        // A claim is good for one verdict or one vote.
        let mut use_claim = |role: Role, subject: &Subject| {
            let fits =
                |one: &&Attempt| !one.late && one.task.role == role && one.task.subject == *subject;
            unused.iter().position(fits).map(|index| unused.swap_remove(index)).is_some()
        };
        self.judgments.retain(|(_, judgment)| match judgment {
            FindingRecord::Of(role, subject) => !use_claim(*role, subject),
            FindingRecord::Finding(id) => !found.contains(id),
        });
        for (path, _) in std::mem::take(&mut self.judgments) {
            self.violation(Rule::NoClaim, path, "it came with no result of a claimed task");
        }
    }

    /// Checks the changes to one task's lock and results. Returns whether the commit finishes the task.
    fn check_task(
        &mut self,
        commit: &Commit,
        task: Id,
        lock: &Lock,
        results: &[(&str, Attempt)],
    ) -> bool {
        let goes_on = |old: &Claim| lock.new.as_ref().is_some_and(|new| new.nonce == old.nonce);
        let mut ended = lock.old.as_ref().filter(|old| !goes_on(old));
        for (path, result) in results.iter().filter(|(_, result)| !result.late) {
            if ended.take_if(|old| old.nonce == result.nonce).is_none() {
                let how = if result.outcome == Outcome::Done { "finish" } else { "result" };
                self.violation(
                    Rule::NoClaim,
                    path,
                    format!("a {how} that ends no claim with its nonce"),
                );
            }
        }

        let path = layout::claim_path(task);
        let finishes = results.iter().any(|(_, result)| result.finishes_task());
        match (&lock.old, &lock.new, ended) {
            (_, Some(new), Some(old)) => {
                let detail = format!(
                    "{} took the task while {} held it, with no take-over",
                    new.worker, old.worker
                );
                self.violation(Rule::TwoOwners, &path, detail);
            }
            (Some(old), Some(new), _) if goes_on(old) && old.worker != new.worker => {
                let detail = format!("{} and {} share one claim", old.worker, new.worker);
                self.violation(Rule::TwoOwners, &path, detail);
            }
            // A merge can leave a lock on a finished task, and anyone may clear that.
            (Some(_), None, _) if (commit.was_finished)(task) => {}
            (Some(old), _, _)
                if (ended.is_some() || goes_on(old)) && old.worker != commit.author =>
            {
                let detail =
                    format!("{} changed or removed the lock of {}", commit.author, old.worker);
                self.violation(Rule::ForeignLock, &path, detail);
            }
            (old, Some(new), _)
                if !old.as_ref().is_some_and(goes_on)
                    && (finishes || (commit.was_finished)(task)) =>
            {
                self.violation(
                    Rule::ClaimedWhenDone,
                    &path,
                    format!("{} claimed a finished task", new.worker),
                );
            }
            _ => {}
        }
        finishes
    }

    /// Checks that the commit message matches what happened to a task, since `stakeout log` reads
    /// only messages.
    fn check_message(&mut self, commit: &Commit, task: Id, is_touched: bool, finishes: bool) {
        let events =
            commit.events.iter().filter(|event| event.task.is_some_and(|(_, id)| id == task));
        let kinds: Vec<EventKind> = events.map(|event| event.kind).collect();
        let says_finish = kinds.contains(&EventKind::Finish);
        let path = layout::claim_path(task);
        if says_finish && !finishes {
            self.violation(
                Rule::NoClaim,
                &path,
                "the message names a finish that the commit does not hold",
            );
        } else if kinds.is_empty() == is_touched || says_finish != finishes {
            self.violation(
                Rule::WrongLog,
                &path,
                "the message does not say what the commit did to this task",
            );
        }
    }
}
