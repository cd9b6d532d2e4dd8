//! A transaction: read the tip, decide, write one commit, swap the branch.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use gix::ObjectId;
use gix::objs::tree::EntryKind;

use super::commit::{Author, CommitWriter};
use super::objects::Trees;
use super::queue::QueueGuard;
use super::{Hub, HubError, View};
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
        parents: &[ObjectId],
        author: Author,
    ) -> Result<ObjectId> {
        let trees = Trees(repo);
        let mut writer = CommitWriter::new(&trees, parents)?;
        for (path, bytes) in &self.edits.0 {
            match bytes {
                Some(bytes) => writer.put(path.as_str().into(), EntryKind::Blob, bytes)?,
                None => writer.remove(path)?,
            }
        }
        writer.commit(author, &Event::message(author.name, &self.events))
    }
}

impl Hub {
    /// Commits what `decide` puts in the batch, and returns its value once the hub has that on disk.
    ///
    /// After a lost race `decide` runs again on the new tip, so it must have no side effects.
    pub fn transact<T>(
        &mut self,
        author: &str,
        mut decide: impl FnMut(&View, &mut Batch) -> T,
    ) -> Result<T> {
        retry_until_won(|| self.try_transact(author, &mut decide))
    }

    /// Tries a transaction once. `None` after a lost race, or a long wait for other writers.
    pub fn try_transact<T>(
        &mut self,
        author: &str,
        decide: impl FnOnce(&View, &mut Batch) -> T,
    ) -> Result<Option<T>> {
        self.try_commit(|hub| {
            hub.check_not_rewound()?;
            let mut batch = Batch::default();
            let value = decide(hub.view(), &mut batch);
            let commit = (!batch.events.is_empty())
                .then(|| batch.commit(&hub.transport.repo, &[hub.tip()], hub.author(author)));
            Ok((commit.transpose()?, value))
        })
    }

    pub(super) fn author<'a>(&'a self, name: &'a str) -> Author<'a> {
        Author { name, sign_key: &self.transport.access.sign_key }
    }

    /// Has `write` make a commit on the tip, if it wants to, and publishes it.
    pub(super) fn try_commit<T>(
        &mut self,
        write: impl FnOnce(&Self) -> Result<(Option<ObjectId>, T)>,
    ) -> Result<Option<T>> {
        let attempt = || {
            let path = self.path().to_owned();
            // Refresh while waiting, so that little is left to read while holding the lock.
            let Some(turn) = QueueGuard::wait(&path, || self.refresh().map(drop))? else {
                return Ok(None);
            };
            if let Some(mirror) = &mut self.transport.mirror {
                mirror.prepare_to_push()?;
            }
            self.refresh()?;
            if let Some(folder) = self.reader.unreadable_folder() {
                bail!("git cannot read its folder {folder}; restore the hub from a copy");
            }
            let (commit, value) = write(self)?;
            let Some(commit) = commit else { return Ok(Some(value)) };
            let published = self.transport.publish(commit);
            drop(turn);
            // Even a failed push has left a pack, so check for a repack before returning the error.
            self.maintenance.consider();
            let is_published = published?;
            self.refresh()?;
            Ok(is_published.then_some(value))
        };
        match attempt() {
            Err(error) if error.is::<HubError>() => Err(error),
            tried => {
                tried.with_context(|| format!("cannot write to the hub at {}", self.address()))
            }
        }
    }
}

/// Retries until `attempt` wins its race, with random pauses so that the losers do not collide again.
pub(super) fn retry_until_won<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    loop {
        let started = Instant::now();
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        let pause = started.elapsed().min(Duration::from_millis(500));
        std::thread::sleep(pause.mul_f64(fastrand::f64()));
    }
}
