//! Reads each commit of a history out of git, and checks it against the rules.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::bstr::BString;
use gix::objs::Kind;
use gix::objs::tree::EntryKind;

use super::rules::{self, Edit, RuleViolation};
use super::{Report, Rule};
use crate::hub::objects::{self, Change, File};
use crate::hub::{history, merge, view};
use crate::record::Id;
use crate::record::layout::{self, Place, Record};

/// Checks the commits in the range `known..tip`.
pub fn replay(repo: &gix::Repository, tip: ObjectId, known: Option<ObjectId>) -> Result<Report> {
    let mut report = Report::default();
    let mut replay = Replay { repo, taken_away: HashSet::new() };
    let commits = history::commits(repo, tip, known).unwrap_or_else(|error| {
        report.add(tip, Rule::Unreadable, "", format!("{error:#}"));
        Vec::new()
    });
    for commit in commits {
        report.commits += 1;
        match replay.check(commit) {
            Ok(violations) => violations.into_iter().for_each(|violation| {
                report.add(commit, violation.rule, &violation.path, violation.detail)
            }),
            Err(error) => report.add(commit, Rule::Unreadable, "", format!("{error:#}")),
        }
    }
    if report.problems.is_empty()
        && let Err(error) = pinned_revision(repo, tip)
    {
        report.add(tip, Rule::BadRecord, layout::MANIFEST, format!("{error:#}"));
    }
    Ok(report)
}

pub fn pinned_revision(repo: &gix::Repository, tip: ObjectId) -> Result<Id> {
    let tree = objects::tree_of(repo, tip)?;
    let manifest = objects::read_file(repo, tree, layout::MANIFEST)?.context("a hub needs it")?;
    let id = view::read_manifest(&manifest)?.pin;
    let pin = objects::read_file(repo, tree, &layout::control_path(id))?;
    match pin.map(|bytes| Place::Control(id).decode(&bytes)) {
        Some(Ok(Record::Control(_, crate::record::Control::Pin(pin)))) => Ok(pin.revision),
        _ => anyhow::bail!("it names a pin that the hub does not have"),
    }
}

struct Replay<'a> {
    repo: &'a gix::Repository,
    /// Records that were edited or deleted. Putting one back breaks no rule.
    taken_away: HashSet<(BString, ObjectId)>,
}

impl Replay<'_> {
    fn check(&mut self, id: ObjectId) -> Result<Vec<RuleViolation>> {
        let repo = self.repo;
        let parents = objects::parents(repo, id)?;
        let trees = parents.iter().map(|parent| objects::tree_of(repo, *parent));
        let trees = trees.collect::<Result<Vec<_>>>()?;
        let before = trees.first().copied();
        let changes = objects::changes(repo, before, objects::tree_of(repo, id)?)?;
        match trees[..] {
            [] | [_] => {}
            [ours, theirs] => {
                return Ok(check_merge(changes, merge::union(repo, ours, theirs)?.added));
            }
            _ => return Ok(vec![violation(Rule::BadMerge, "", "a merge has two parents")]),
        }

        let (mut edits, mut violations) = (Vec::new(), Vec::new());
        for change in changes {
            match self.read(&change) {
                Ok(edit) => edits.extend(edit),
                Err(violation) => violations.push(violation),
            }
        }
        // If some of a commit's files cannot be read, the other rules would report false violations.
        if !violations.is_empty() {
            return Ok(violations);
        }
        let (author, _, events) = history::describe(&objects::commit(repo, id)?)?;
        let was_finished =
            |task| before.is_some_and(|tree| is_finished(repo, tree, task).unwrap_or(false));
        let commit = rules::Commit {
            author: &author,
            events: &events,
            edits: &edits,
            was_finished: &was_finished,
        };
        Ok(rules::check(&commit))
    }

    fn read(&mut self, change: &Change) -> Result<Option<Edit>, RuleViolation> {
        let path = change.path.to_string();
        if change.new.is_some_and(|new| self.taken_away.contains(&(change.path.clone(), new.id))) {
            return Ok(None);
        } else if let Some(old) = change.old.filter(|_| !layout::may_change(&path)) {
            self.taken_away.insert((change.path.clone(), old.id));
        }
        if change
            .new
            .is_some_and(|new| !matches!(new.kind, EntryKind::Blob | EntryKind::BlobExecutable))
        {
            return Err(violation(Rule::BadRecord, &path, "it is no plain file"));
        }
        let read = |file: File| objects::read(self.repo, file.id, Kind::Blob);
        let new = change.new.map(read).transpose();
        let new = new.map_err(|error| violation(Rule::Unreadable, &path, &format!("{error:#}")))?;
        // An unreadable old version was already reported at the commit that wrote it.
        let old = change.old.map(|file| read(file).unwrap_or_default());
        Ok(Some(Edit { path, old, new }))
    }
}

fn violation(rule: Rule, path: &str, detail: &str) -> RuleViolation {
    RuleViolation { rule, path: path.to_owned(), detail: detail.to_owned() }
}

fn is_finished(repo: &gix::Repository, tree: ObjectId, task: Id) -> Result<bool> {
    let folder = layout::results_folder(task);
    let Some(results) = objects::lookup(repo, tree, &folder)? else { return Ok(false) };
    let finishes = |change: &Change| {
        let place = Place::of(&format!("{folder}/{}", change.path))?;
        match place.decode(&objects::read(repo, change.new?.id, Kind::Blob).ok()?) {
            Ok(Record::Attempt(_, attempt)) => Some(attempt.finishes_task()),
            _ => None,
        }
    };
    Ok(objects::changes(repo, None, results)?.iter().any(|change| finishes(change) == Some(true)))
}

fn check_merge(made: Vec<Change>, union: Vec<Change>) -> Vec<RuleViolation> {
    let mut due: BTreeMap<BString, Change> =
        union.into_iter().map(|change| (change.path.clone(), change)).collect();
    let mut violations = Vec::new();
    for change in made {
        if due.remove(&change.path).as_ref() != Some(&change) {
            let detail = "a merge only adds the other hub's records, as they are";
            violations.push(violation(Rule::BadMerge, &change.path.to_string(), detail));
        }
    }
    let left_out = due
        .keys()
        .map(|path| violation(Rule::BadMerge, &path.to_string(), "the merge left it out"));
    violations.extend(left_out);
    violations
}
