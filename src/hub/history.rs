//! The events in the hub's commits.

use anyhow::Result;
use gix::ObjectId;
use jiff::Timestamp;

use super::Hub;
use crate::record::Event;

#[derive(Clone, Debug)]
pub struct Entry {
    pub commit: ObjectId,
    pub at: Timestamp,
    pub worker: String,
    pub event: Event,
}

impl Hub {
    /// The events after the commit `since`, or all of them, oldest first.
    pub fn history(&self, since: Option<ObjectId>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut next = Some(self.tip);
        while let Some(id) = next.filter(|id| Some(*id) != since) {
            let commit = self.repo.find_commit(id)?;
            let author = commit.author()?;
            let (worker, at) = (author.name.to_string(), Timestamp::from_second(author.seconds())?);
            let events = Event::parse_all(&commit.message_raw_sloppy().to_string());
            let entry = |event| Entry { commit: id, at, worker: worker.clone(), event };
            entries.extend(events.into_iter().rev().map(entry));
            next = commit.parent_ids().next().map(|parent| parent.detach());
        }
        entries.reverse();
        Ok(entries)
    }
}
