//! The events in the hub's commits, and the hub as it was.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use gix::ObjectId;
use jiff::Timestamp;

use super::view::Reader;
use super::{Hub, View, objects, repository};
use crate::base::error::bad_input;
use crate::base::host;
use crate::record::Event;

#[derive(Clone, Debug)]
pub struct LogEntry {
    pub commit: ObjectId,
    pub at: Timestamp,
    pub worker: String,
    pub event: Event,
}

/// The commits in the range `known..tip`, oldest first, but never one before its parent.
pub(super) fn commits(
    repo: &gix::Repository,
    tip: ObjectId,
    known: Option<ObjectId>,
) -> Result<Vec<ObjectId>> {
    let mut git = repository::git(repo.git_dir());
    git.args(["rev-list", "--reverse", "--date-order", &tip.to_string()]);
    git.args(known.map(|id| format!("^{id}")));
    let listed = host::unattended(&mut git, Stdio::null(), Duration::MAX)?.stdout_if_successful();
    listed.context("git cannot read the history")?.lines().map(|line| Ok(line.parse()?)).collect()
}

/// Who made a commit and when, and what its message says that it did.
pub(super) fn describe(commit: &gix::Commit) -> Result<(String, Timestamp, Vec<Event>)> {
    let author = commit.author()?;
    let at = Timestamp::from_second(author.seconds()).unwrap_or_default();
    Ok((author.name.to_string(), at, Event::parse_all(&commit.message_raw_sloppy().to_string())))
}

impl Hub {
    /// The events of each commit after `known`, oldest first, including those of merged hubs.
    pub fn history(
        &self,
        known: Option<ObjectId>,
    ) -> Result<impl Iterator<Item = Result<Vec<LogEntry>>>> {
        Ok(commits(&self.transport.repo, self.tip(), known)?.into_iter().map(|id| self.entries(id)))
    }

    /// The events in the first-parent history after the commit `since`, oldest first.
    pub fn news(&self, since: ObjectId) -> Result<Vec<LogEntry>> {
        let mut entries = Vec::new();
        let mut next = Some(self.tip());
        while let Some(id) = next.filter(|id| *id != since) {
            entries.extend(self.entries(id)?.into_iter().rev());
            next = objects::parents(&self.transport.repo, id)?.first().copied();
        }
        entries.reverse();
        Ok(entries)
    }

    fn entries(&self, commit: ObjectId) -> Result<Vec<LogEntry>> {
        let (worker, at, events) = describe(&objects::commit(&self.transport.repo, commit)?)?;
        let entry = |event| LogEntry { commit, at, worker: worker.clone(), event };
        Ok(events.into_iter().map(entry).collect())
    }

    /// Whether a commit has `path` and its first parent does not.
    pub fn brought_in(&self, commit: ObjectId, path: &str) -> Result<bool> {
        let repo = &self.transport.repo;
        let has =
            |id| anyhow::Ok(objects::lookup(repo, objects::tree_of(repo, id)?, path)?.is_some());
        let parent = objects::parents(repo, commit)?.first().copied();
        Ok(has(commit)? && !parent.map_or(Ok(false), has)?)
    }

    /// The hub as it was at a commit, and when that was. `revision` is in git's revision syntax.
    pub fn view_at(&self, revision: &str) -> Result<(ObjectId, Timestamp, View)> {
        let repo = &self.transport.repo;
        let mut git = repository::git(repo.git_dir());
        let name = format!("{}^{{commit}}", revision.trim());
        let found = host::output(git.args(["rev-parse", "--verify", "--end-of-options", &name]));
        let found = found.ok().and_then(|hex| ObjectId::from_hex(hex.trim_ascii()).ok());
        let commit = match found {
            Some(id) if objects::descends_from(repo, self.tip(), id, None)? => id,
            _ => {
                return Err(bad_input!(
                    "`{revision}` is no commit in the hub's history; `stakeout log` lists them"
                ));
            }
        };
        let (_, at, _) = describe(&objects::commit(repo, commit)?)?;
        Ok((commit, at, Reader::at(repo, commit, None)?.view))
    }
}
