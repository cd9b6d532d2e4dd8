//! Reading git objects, and comparing trees.

use std::cell::{Cell, RefCell};
use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gix::ObjectId;
use gix::bstr::{BStr, BString};
use gix::objs::tree::{EntryKind, EntryRef};
use gix::objs::{Data, Kind, TreeRef};

use super::repository;
use super::store::recent;

/// A limit on a diff, since a few small trees can name billions of paths or nest without end.
const MOST_PATHS: usize = 5_000_000;
const LONGEST_PATH: usize = 4096;

thread_local! {
    /// The open repositories, each of which knows only the packs that existed when it was opened.
    static OPENED: RefCell<HashMap<PathBuf, gix::Repository>> = RefCell::default();
    /// How many objects have been read, and the count at which the repositories are next closed.
    static READS: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
}

/// Counts a read, and says whether to close the repositories to free their mapped packs, which a
/// few scattered reads make resident. The interval grows, so that reading a whole hub stays fast.
fn is_time_to_close() -> bool {
    let (done, due) = READS.get();
    READS.set((done + 1, if done < due { due } else { done + 16 + done / 16 }));
    done >= due
}

pub fn read(repo: &gix::Repository, id: ObjectId, kind: Kind) -> Result<Vec<u8>> {
    if let Some(data) = recent::read(repo.git_dir(), id, kind) {
        return Ok(data);
    }
    let find = |store: &gix::Repository| store.find_object(id).map(gix::Object::detach);
    let object = OPENED.with_borrow_mut(|opened| {
        if is_time_to_close() {
            opened.clear();
        }
        if let Some(Ok(object)) = opened.get(repo.git_dir()).map(find) {
            return Ok(object);
        }
        let mut list_again = || {
            let store = repository::open(repo.git_dir())?;
            let found = find(&store);
            opened.insert(repo.git_dir().to_owned(), store);
            anyhow::Ok(found?)
        };
        // A concurrent repack can hide an object from one listing of the packs, so retry before failing.
        list_again().or_else(|_| list_again()).or_else(|_| list_again())
    })?;
    ensure!(object.kind == kind, "{id} is no {kind}");
    Ok(object.data)
}

/// An adapter through which gix's tree editor uses [`read`].
pub struct Trees<'repo>(pub &'repo gix::Repository);

impl gix::objs::Find for Trees<'_> {
    fn try_find<'a>(
        &self,
        id: &gix::oid,
        buffer: &'a mut Vec<u8>,
    ) -> gix::Result<Option<Data<'a>>> {
        let Ok(data) = read(self.0, id.to_owned(), Kind::Tree) else { return Ok(None) };
        *buffer = data;
        Ok(Some(Data { kind: Kind::Tree, object_hash: id.kind(), data: buffer }))
    }
}

pub fn commit(repo: &gix::Repository, id: ObjectId) -> Result<gix::Commit<'_>> {
    let data = read(repo, id, Kind::Commit).with_context(|| format!("cannot read commit {id}"))?;
    Ok(gix::ObjectDetached { id, kind: Kind::Commit, data }.attach(repo).into_commit())
}

pub fn tree_of(repo: &gix::Repository, id: ObjectId) -> Result<ObjectId> {
    Ok(commit(repo, id)?.tree_id()?.detach())
}

pub fn parents(repo: &gix::Repository, id: ObjectId) -> Result<Vec<ObjectId>> {
    Ok(commit(repo, id)?.parent_ids().map(gix::Id::detach).collect())
}

/// Whether `ancestor` is `tip` or comes before it. The search does not go past `floor`.
pub fn descends_from(
    repo: &gix::Repository,
    tip: ObjectId,
    ancestor: ObjectId,
    floor: Option<ObjectId>,
) -> Result<bool> {
    let (mut next, mut seen) = (vec![tip], HashSet::<ObjectId>::from_iter(floor));
    while let Some(id) = next.pop() {
        if id == ancestor {
            return Ok(true);
        } else if seen.insert(id) {
            // Follow the first parent first, since the ancestor is nearly always found there.
            next.extend(parents(repo, id)?.into_iter().rev());
        }
    }
    Ok(false)
}

/// The file or folder at `path`.
pub fn lookup(repo: &gix::Repository, tree: ObjectId, path: &str) -> Result<Option<ObjectId>> {
    let mut id = tree;
    for name in path.split('/') {
        let bytes = read(repo, id, Kind::Tree)?;
        let entries = TreeRef::from_bytes(&bytes, repo.object_hash())?.entries;
        let Some(entry) = entries.iter().find(|entry| entry.filename == name) else {
            return Ok(None);
        };
        id = entry.oid.to_owned();
    }
    Ok(Some(id))
}

pub fn read_file(repo: &gix::Repository, tree: ObjectId, path: &str) -> Result<Option<Vec<u8>>> {
    lookup(repo, tree, path)?.map(|blob| read(repo, blob, Kind::Blob)).transpose()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct File {
    pub kind: EntryKind,
    pub id: ObjectId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: BString,
    pub old: Option<File>,
    pub new: Option<File>,
}

/// Walks the files in which two trees differ. Unlike git's diff, it goes on past an unreadable folder.
pub struct Diff<'a> {
    repo: &'a gix::Repository,
    visit: &'a mut dyn FnMut(Change) -> Result<()>,
    paths: usize,
    pub unreadable: Vec<BString>,
}

impl<'a> Diff<'a> {
    pub fn new(repo: &'a gix::Repository, visit: &'a mut dyn FnMut(Change) -> Result<()>) -> Self {
        Self { repo, visit, paths: 0, unreadable: Vec::new() }
    }

    /// Compares two trees. `folder` is their path: empty for the root, or else with a final slash.
    pub fn walk(
        &mut self,
        folder: &BStr,
        old: Option<ObjectId>,
        new: Option<ObjectId>,
    ) -> Result<()> {
        let repo = self.repo;
        let bytes = [old, new].map(|id| id.map_or(Ok(Vec::new()), |id| read(repo, id, Kind::Tree)));
        let [old, new] = bytes.each_ref().map(|bytes| {
            let entries =
                TreeRef::from_bytes(bytes.as_ref().ok()?, repo.object_hash()).ok()?.entries;
            // With a name twice, or out of order, two readers could see two different files.
            entries.is_sorted_by(|one, other| one < other).then_some(entries)
        });
        let (Some(old), Some(new)) = (old, new) else {
            self.unreadable.push(folder.to_owned());
            return Ok(());
        };
        let (mut old, mut new) = (old.into_iter().peekable(), new.into_iter().peekable());
        loop {
            let order = match (old.peek(), new.peek()) {
                (None, None) => return Ok(()),
                (Some(one), Some(other)) if one == other => {
                    old.next();
                    new.next();
                    continue;
                }
                (Some(one), Some(other)) => one.cmp(other),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            self.compare(folder, old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge()))?;
        }
    }

    fn compare(
        &mut self,
        folder: &BStr,
        old: Option<EntryRef>,
        new: Option<EntryRef>,
    ) -> Result<()> {
        let Some(entry) = old.or(new) else { return Ok(()) };
        let mut path = BString::from(gix::bstr::concat([folder, entry.filename]));
        self.paths += 1;
        ensure!(
            self.paths <= MOST_PATHS && path.len() <= LONGEST_PATH,
            "a commit is over the limit of {MOST_PATHS} paths, or of {LONGEST_PATH} bytes in one"
        );
        let file = |entry: EntryRef| File { kind: entry.mode.kind(), id: entry.oid.to_owned() };
        let (old, new) = (old.map(file), new.map(file));
        if entry.mode.is_tree() {
            path.push(b'/');
            return self.walk(path.as_ref(), old.map(|tree| tree.id), new.map(|tree| tree.id));
        }
        (self.visit)(Change { path, old, new })
    }
}

/// The whole difference, or an error if a folder cannot be read.
pub fn changes(
    repo: &gix::Repository,
    old: Option<ObjectId>,
    new: ObjectId,
) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    let mut collect = |change| {
        changes.push(change);
        Ok(())
    };
    let mut diff = Diff::new(repo, &mut collect);
    diff.walk("".into(), old, Some(new))?;
    if let Some(folder) = diff.unreadable.first() {
        anyhow::bail!("git cannot read the folder /{folder}");
    }
    Ok(changes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hub::store::{NewPack, PACKS};

    #[test]
    fn an_open_repository_reads_on_while_packs_come_and_go() {
        let folder = tempfile::tempdir().unwrap();
        repository::create_if_vacant(folder.path()).unwrap();
        let repo = repository::open(folder.path()).unwrap();
        let add = |blobs: &[&[u8]]| {
            let mut pack = NewPack::in_repository(folder.path()).unwrap();
            let ids = Vec::from_iter(blobs.iter().map(|blob| pack.add(Kind::Blob, blob).unwrap()));
            pack.save(ids[0]).unwrap();
            assert_eq!(read(&repo, ids[0], Kind::Blob).unwrap(), blobs[0]);
            ids[0]
        };
        // For some count, each new pack reuses the slot of a deleted one in gix's table of packs.
        for count in 0..40 {
            add(&[&[count], &Vec::from_iter(0..=count).repeat(2)]);
            for turn in 100..103 {
                let name = format!("{PACKS}/pack-{}", add(&[&[count, turn]]));
                for ending in ["idx", "pack"] {
                    std::fs::remove_file(folder.path().join(&name).with_extension(ending)).unwrap();
                }
            }
        }
    }
}
