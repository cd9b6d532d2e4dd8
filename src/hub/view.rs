//! The hub's state at one commit, kept current by reading only what changed.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::objs::{Kind, TreeRef};

use super::objects::{self, Change, Diff};
use super::saved_index::SavedIndex;
use crate::campaign::Campaign;
use crate::plan::{Backlog, Plan};
use crate::record::layout::{self, INDEXED, Place};
use crate::record::{Blob, Id, Ledger, Manifest, Pin};

/// The index is not saved for fewer new records than this, since reading them again is faster.
const WORTH_SAVING: usize = 200;
const UNREADABLE: &str = "git cannot read it";

pub struct View {
    pub ledger: Ledger,
    pub campaign: Arc<Campaign>,
    pub pin: Arc<Pin>,
    pub pin_id: Id,
}

impl View {
    pub fn of(ledger: Ledger) -> Result<Self> {
        let (campaign, pin_id, pin) = Self::derive(&ledger)?;
        Ok(Self { ledger, campaign, pin, pin_id })
    }

    fn derive(ledger: &Ledger) -> Result<(Arc<Campaign>, Id, Arc<Pin>)> {
        let campaign = Campaign::parse(&ledger.campaign);
        let campaign = campaign.context("the hub's campaign cannot be read")?;
        let (id, pin) = ledger.pin().context("the hub has no readable pin of a target")?;
        Ok((Arc::new(campaign), *id, Arc::new(pin.clone())))
    }

    pub fn plan(&self) -> Plan<'_> {
        Plan::derive(&self.ledger, &self.campaign, &self.pin)
    }

    /// The plan with only the next few hunts.
    pub fn next_steps(&self, backlog: &mut Backlog) -> Plan<'_> {
        Plan::with_hunts_from(Some(backlog), &self.ledger, &self.campaign, &self.pin)
    }
}

pub struct Reader {
    pub view: View,
    pub commit: ObjectId,
    pub tree: ObjectId,
    /// Where the index is saved, if anywhere.
    cache: Option<PathBuf>,
    /// The number of files read since the index was last saved.
    unsaved: usize,
}

impl Reader {
    pub fn at(repo: &gix::Repository, commit: ObjectId, cache: Option<PathBuf>) -> Result<Self> {
        let tree = objects::tree_of(repo, commit)?;
        let saved = cache.as_deref().and_then(SavedIndex::load);
        let (ledger, unsaved) = match saved.map(|saved| read_whole(repo, tree, Some(saved))) {
            Some(Ok(Some(read))) => read,
            _ => read_whole(repo, tree, None)?.context("a first reading changes nothing")?,
        };
        let mut reader = Self { view: View::of(ledger)?, commit, tree, cache, unsaved };
        reader.save_index(repo, WORTH_SAVING);
        Ok(reader)
    }

    pub fn advance(&mut self, repo: &gix::Repository, commit: ObjectId) -> Result<()> {
        let tree = objects::tree_of(repo, commit)?;
        let view = &mut self.view;
        let invalidations = view.ledger.changes.invalidations;
        let read = read_changes(repo, &mut view.ledger, "", Some(self.tree), Some(tree))?;
        let Some(read) = read else {
            *self = Self::at(repo, commit, self.cache.clone())?;
            // Advance the counter, so that everything derived from the old ledger is seen as out of date.
            self.view.ledger.changes.invalidations += invalidations + 1;
            return Ok(());
        };
        if view.ledger.changes.invalidations != invalidations {
            (view.campaign, view.pin_id, view.pin) = View::derive(&view.ledger)?;
        }
        (self.commit, self.tree) = (commit, tree);
        self.unsaved += read;
        self.save_index(repo, self.view.ledger.index.len().max(10 * WORTH_SAVING) / 2);
        Ok(())
    }

    /// A folder that git cannot read, if any. It may hold anyone's locks and results, so writing is unsafe.
    pub fn unreadable_folder(&self) -> Option<&String> {
        self.view.ledger.damaged.keys().find(|path| path.ends_with('/'))
    }

    fn save_index(&mut self, repo: &gix::Repository, least_unsaved: usize) {
        let Some(path) = self.cache.as_ref().filter(|_| self.unsaved > least_unsaved) else {
            return;
        };
        self.unsaved = 0;
        let ledger = &self.view.ledger;
        // Do not cache an unreadable object as damaged: it may be restored with no change to any tree.
        if ledger.damaged.values().any(|why| why == UNREADABLE) {
            return;
        }
        let is_indexed = |path: &str| INDEXED.iter().any(|folder| path.starts_with(folder));
        let damaged = ledger.damaged.clone().into_iter().filter(|(path, _)| is_indexed(path));
        let saved = indexed_trees(repo, self.tree).and_then(|trees| {
            let trees = trees.map(|tree| tree.map(blob));
            SavedIndex { trees, damaged: damaged.collect(), index: &ledger.index }.save(path)
        });
        if let Err(error) = saved {
            tracing::debug!("cannot save the index: {error:#}");
        }
    }
}

fn blob(id: ObjectId) -> Blob {
    Blob(id.as_bytes().try_into().expect("gix is built for SHA-1 alone"))
}

fn indexed_trees(repo: &gix::Repository, root: ObjectId) -> Result<[Option<ObjectId>; 2]> {
    let [one, other] = INDEXED.map(|folder| objects::lookup(repo, root, folder));
    Ok([one?, other?])
}

/// The ledger, and how many files were read for it. `None` if `saved` does not fit the tree.
fn read_whole(
    repo: &gix::Repository,
    tree: ObjectId,
    saved: Option<SavedIndex<crate::record::Index>>,
) -> Result<Option<(Ledger, usize)>> {
    let archive = repo.clone();
    let mut ledger =
        Ledger::new(move |blob| objects::read(&archive, blob.0.into(), Kind::Blob).ok());
    let Some(saved) = saved else {
        return Ok(
            read_changes(repo, &mut ledger, "", None, Some(tree))?.map(|read| (ledger, read))
        );
    };
    ledger.index = saved.index;
    saved.damaged.into_iter().for_each(|(path, why)| ledger.mark_damaged(&path, why));

    let mut unsaved = 0;
    let root = objects::read(repo, tree, Kind::Tree)?;
    for entry in TreeRef::from_bytes(&root, repo.object_hash())?.entries {
        let name = entry.filename.to_string();
        let indexed = INDEXED.iter().position(|folder| *folder == name);
        if !entry.mode.is_tree() {
            load_file(repo, &mut ledger, &name, entry.oid.to_owned())?;
            continue;
        }
        let old = indexed.and_then(|folder| saved.trees[folder]).map(|tree| tree.0.into());
        let read = read_changes(repo, &mut ledger, &(name + "/"), old, Some(entry.oid.to_owned()))?;
        let Some(read) = read else { return Ok(None) };
        unsaved += if indexed.is_some() { read } else { 0 };
    }
    let mut trees = saved.trees.iter().zip(indexed_trees(repo, tree)?);
    let has_gone = trees.any(|(old, new)| old.is_some() && new.is_none());
    Ok((!has_gone).then_some((ledger, unsaved)))
}

/// Applies a tree diff to the ledger. Returns how many files it read, or `None` if the ledger must be rebuilt.
fn read_changes(
    repo: &gix::Repository,
    ledger: &mut Ledger,
    folder: &str,
    old: Option<ObjectId>,
    new: Option<ObjectId>,
) -> Result<Option<usize>> {
    let (mut read, mut can_follow) = (0, true);
    let mut visit = |change: Change| {
        let path = change.path.to_string();
        can_follow &= change.old.is_none() || layout::may_change(&path);
        match change.new {
            _ if !can_follow => {}
            Some(file) => load_file(repo, ledger, &path, file.id)?,
            None => Place::of(&path).into_iter().for_each(|place| ledger.remove(&path, &place)),
        }
        read += usize::from(!path.starts_with(layout::CLAIMS));
        Ok(())
    };
    let mut diff = Diff::new(repo, &mut visit);
    diff.walk(folder.into(), old, new)?;
    let unreadable = diff.unreadable;
    if !can_follow || (old.is_some() && !unreadable.is_empty()) {
        return Ok(None);
    }
    for folder in unreadable {
        ledger.mark_damaged(&folder.to_string(), UNREADABLE.to_owned());
    }
    Ok(Some(read))
}

fn load_file(repo: &gix::Repository, ledger: &mut Ledger, path: &str, id: ObjectId) -> Result<()> {
    let Some(place) = Place::of(path) else { return Ok(()) };
    let Ok(bytes) = objects::read(repo, id, Kind::Blob) else {
        ledger.remove(path, &place);
        ledger.mark_damaged(path, UNREADABLE.to_owned());
        return Ok(());
    };
    if place == Place::Manifest {
        // A newer stakeout may upgrade the hub's format while this process is running.
        read_manifest(&bytes)?;
    }
    ledger.put(path, &place, blob(id), &bytes);
    Ok(())
}

/// Checks the format version before anything else is decoded.
pub fn read_manifest(bytes: &[u8]) -> Result<Manifest> {
    check_format(bytes)?;
    serde_json::from_slice(bytes).context("the hub's stakeout.json is damaged")
}

pub fn check_format(manifest: &[u8]) -> Result<()> {
    let manifest: serde_json::Value = serde_json::from_slice(manifest).unwrap_or_default();
    let format = manifest["format"].as_u64().unwrap_or_default();
    anyhow::ensure!(
        format <= Manifest::FORMAT.into(),
        "the hub has format {format}, and this stakeout reads up to {}; upgrade stakeout",
        Manifest::FORMAT
    );
    Ok(())
}
