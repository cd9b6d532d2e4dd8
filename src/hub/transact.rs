//! A transaction: read the tip, decide, write one commit, swap the branch.

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::objs::tree::EntryKind;

use super::branch::{self, WritersLock};
use super::objects::CommitWriter;
use super::{Hub, View};
use crate::record::Event;
use crate::record::layout::Edits;

/// What one commit changes, and the events that its message names.
#[derive(Debug, Default)]
pub struct Batch {
    pub edits: Edits,
    pub events: Vec<Event>,
}

impl Batch {
    pub(super) fn commit(
        &self,
        repo: &gix::Repository,
        parent: Option<ObjectId>,
        author: &str,
    ) -> Result<ObjectId> {
        let mut writer = CommitWriter::new(repo, parent)?;
        for (path, bytes) in &self.edits.0 {
            match bytes {
                Some(bytes) => writer.put(path.as_str().into(), EntryKind::Blob, bytes)?,
                None => writer.remove(path)?,
            }
        }
        writer.commit(author, &Event::message(author, &self.events))
    }
}

impl Hub {
    /// Commits what `decide` puts in the batch, and returns its value once that is on disk.
    ///
    /// After a lost race `decide` runs again on the new tip, so it must change nothing itself.
    pub fn transact<T>(
        &mut self,
        author: &str,
        mut decide: impl FnMut(&View, &mut Batch) -> T,
    ) -> Result<T> {
        // Catch up before queueing, so that little is left to read while others wait.
        self.refresh()?;
        let repo = self.repo.clone();
        let cannot_write = format!("cannot write to the hub at {}", self.path.display());
        let lock = WritersLock::acquire(&repo).context(cannot_write.clone())?;
        loop {
            self.refresh()?;
            let mut batch = Batch::default();
            let value = decide(&self.view, &mut batch);
            if batch.events.is_empty() {
                return Ok(value);
            }
            let commit = batch.commit(&self.repo, Some(self.tip), author);
            let swapped =
                commit.and_then(|commit| lock.swap(branch::SHARED, Some(self.tip), commit));
            if swapped.context(cannot_write.clone())? {
                drop(lock);
                self.refresh()?;
                return Ok(value);
            }
        }
    }
}
