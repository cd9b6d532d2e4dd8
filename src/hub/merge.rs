//! Joining two hubs: one commit that keeps both histories, and the union of their records.

use std::path::Path;

use anyhow::{Context, Result};
use gix::ObjectId;

use super::commit::CommitWriter;
use super::objects::{self, Change, Trees};
use super::remote::Remote;
use super::transact::retry_until_won;
use super::view::Reader;
use super::{Address, Hub, HubError, View, branch, fsck, repository, rewind};
use crate::base::error::bad_input;
use crate::base::files::Scratch;
use crate::base::text;
use crate::record::layout::{self, Place};
use crate::record::{Event, EventKind};

/// Another hub, fetched and checked, but kept apart from this one's objects.
pub struct Source {
    pub name: String,
    pub view: View,
    /// What is wrong with the part of its history that this hub lacks.
    pub damage: fsck::Report,
    tip: ObjectId,
    snapshots: Vec<(String, ObjectId)>,
    /// The temporary repository with the fetched objects. `None` for commits that this hub lost in a rewind.
    quarantine: Option<Scratch>,
}

pub struct Merged {
    /// The merge commit, or `None` if there was nothing to add.
    pub commit: Option<ObjectId>,
    pub added: Vec<Place>,
    /// The paths whose contents differ between the two hubs. This hub keeps its own version.
    pub differing: Vec<String>,
}

pub(super) struct Union {
    pub added: Vec<Change>,
    pub differing: Vec<Change>,
}

/// The add-only files of the tree `theirs` that `ours` lacks, or has with other contents.
pub(super) fn union(repo: &gix::Repository, ours: ObjectId, theirs: ObjectId) -> Result<Union> {
    let mut changes = objects::changes(repo, Some(ours), theirs)?;
    changes.retain(|change| change.new.is_some() && !layout::may_change(&change.path.to_string()));
    let (added, differing) = changes.into_iter().partition(|change| change.old.is_none());
    Ok(Union { added, differing })
}

impl Hub {
    /// Fetches and checks another hub. `address` may also be a git bundle.
    pub fn fetch_source(&self, address: &Address, scratch: &Path) -> Result<Source> {
        if matches!(address, Address::Local(path) if !path.exists()) {
            return Err(bad_input!(
                "{address} does not exist; give a hub's folder, a URL or a bundle"
            ));
        }
        let quarantine = Scratch::new_in(scratch)?;
        let repo =
            repository::create_quarantine(quarantine.path(), &[self.path().join("objects")])?;
        let all_snapshots = format!("{}*", branch::SNAPSHOTS);
        let fetched =
            Remote::new(address, quarantine.path()).fetch(&[branch::SHARED, &all_snapshots]);
        let mut snapshots = fetched.map_err(|error| match (address, error.downcast_ref()) {
            (Address::Local(_), Some(HubError::OutOfReach { said, .. })) => {
                bad_input!("{address} is damaged or cut short; copy it again. Git said: {said}")
            }
            _ => error,
        })?;
        snapshots.iter().try_for_each(|(name, tip)| branch::create(&repo, name, *tip))?;
        snapshots.retain(|(name, _)| name != branch::SHARED);
        let tip = branch::tip(&repo, branch::SHARED)?.context("git fetched nothing")?;

        let mut source = self.examine(&repo, address.to_string(), tip)?;
        snapshots.retain(|(name, commit)| {
            let before = source.damage.problems.len();
            source.damage.check_snapshot(&repo, name, *commit);
            source.damage.problems.len() == before
        });
        Ok(Source { snapshots, quarantine: Some(quarantine), ..source })
    }

    /// The histories that a rewind removed, as sources to merge back.
    pub fn rewound_sources(&self) -> Result<Vec<Source>> {
        let examine = |tip: &ObjectId| {
            self.examine(
                &self.transport.repo,
                format!("the rewound commit {}", tip.to_hex_with_len(12)),
                *tip,
            )
        };
        self.transport.lost.iter().map(examine).collect()
    }

    fn examine(&self, repo: &gix::Repository, name: String, tip: ObjectId) -> Result<Source> {
        let view = Reader::at(repo, tip, None).with_context(|| format!("cannot read {name}"))?.view;
        let damage = fsck::replay(repo, tip, Some(self.tip()))?;
        Ok(Source { name, view, damage, tip, snapshots: Vec::new(), quarantine: None })
    }

    pub fn merge(&mut self, source: &Source, author: &str) -> Result<Merged> {
        if let Some(quarantine) = &source.quarantine {
            self.check_not_rewound()?;
            let snapshots = source.snapshots.iter().map(|(name, _)| name.as_str());
            let branches: Vec<&str> = snapshots.chain([branch::SHARED]).collect();
            Remote::new(&Address::Local(quarantine.path().to_owned()), self.path())
                .fetch(&branches)?;
        }
        for (name, commit) in &source.snapshots {
            self.transport.publish_snapshot(name, *commit)?;
        }
        let merged = retry_until_won(|| self.try_commit(|hub| hub.write_merge(source, author)))?;
        if source.quarantine.is_none() && self.transport.lost.is_empty() {
            rewind::forget(&self.transport.repo)?;
        }
        Ok(merged)
    }

    fn write_merge(&self, source: &Source, author: &str) -> Result<(Option<ObjectId>, Merged)> {
        let repo = &self.transport.repo;
        let Union { added, differing } =
            union(repo, self.reader.tree, objects::tree_of(repo, source.tip)?)?;
        let mut merged = Merged {
            commit: None,
            added: added.iter().filter_map(|change| Place::of(&change.path.to_string())).collect(),
            differing: differing.iter().map(|change| change.path.to_string()).collect(),
        };
        // Merge a lost commit even if it adds no record: other machines stop until it is back in the history.
        let is_lost = self.transport.lost.contains(&source.tip);
        if is_lost || !added.is_empty() {
            let trees = Trees(repo);
            let mut writer = CommitWriter::new(&trees, &[self.tip(), source.tip])?;
            for Change { path, new, .. } in &added {
                new.map_or(Ok(()), |file| writer.put_stored(path.as_ref(), file))?;
            }
            let records = text::count(merged.added.len(), "new record", "new records");
            let event = Event::new(EventKind::Merge, format!("{records} from {}", source.name));
            merged.commit =
                Some(writer.commit(self.author(author), &Event::message(author, &[event]))?);
        }
        Ok((merged.commit, merged))
    }
}
