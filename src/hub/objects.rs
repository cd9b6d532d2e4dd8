//! Reading git trees, and writing objects so that they survive a power cut.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::ErrorKind;

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};
use gix::diff::tree::recorder::Change;
use gix::objs::tree::{Editor, EntryKind};

/// Past this many objects, syncing the whole file system once is quicker than syncing each.
const MOST_SEPARATE_SYNCS: usize = 200;

pub fn tree_of(repo: &gix::Repository, commit: ObjectId) -> Result<ObjectId> {
    Ok(repo.find_commit(commit)?.tree_id()?.detach())
}

pub fn read_file(repo: &gix::Repository, tree: ObjectId, path: &str) -> Result<Option<Vec<u8>>> {
    let Some(entry) = repo.find_tree(tree)?.lookup_entry_by_path(path)? else { return Ok(None) };
    Ok(Some(repo.find_blob(entry.object_id())?.take_data()))
}

pub struct ChangedFile {
    pub path: BString,
    pub kind: EntryKind,
    /// `None` if the file was removed.
    pub blob: Option<ObjectId>,
}

pub fn changed_files(
    repo: &gix::Repository,
    old: ObjectId,
    new: ObjectId,
) -> Result<Vec<ChangedFile>> {
    let (old, new) = (repo.find_tree(old)?, repo.find_tree(new)?);
    let entries = |data| gix::objs::TreeRefIter::from_bytes(data, repo.object_hash());
    let mut recorder = gix::diff::tree::Recorder::default();
    let state = gix::diff::tree::State::default();
    gix::diff::tree(entries(&old.data), entries(&new.data), state, &repo.objects, &mut recorder)?;
    let changes = recorder.records.into_iter().map(|change| match change {
        Change::Addition { entry_mode, oid, path, .. }
        | Change::Modification { entry_mode, oid, path, .. } => {
            ChangedFile { path, kind: entry_mode.kind(), blob: Some(oid) }
        }
        Change::Deletion { entry_mode, path, .. } => {
            ChangedFile { path, kind: entry_mode.kind(), blob: None }
        }
    });
    Ok(changes.filter(|file| !matches!(file.kind, EntryKind::Tree | EntryKind::Commit)).collect())
}

/// Builds one commit, and remembers its new objects because gix does not sync them.
pub struct CommitWriter<'repo> {
    repo: &'repo gix::Repository,
    parent: Option<ObjectId>,
    editor: Editor<'repo>,
    written: Vec<ObjectId>,
}

impl<'repo> CommitWriter<'repo> {
    pub fn new(repo: &'repo gix::Repository, parent: Option<ObjectId>) -> Result<Self> {
        let tree = parent.map_or(Ok(repo.empty_tree().id), |parent| tree_of(repo, parent))?;
        Ok(Self { repo, parent, editor: repo.edit_tree(tree)?.detach(), written: Vec::new() })
    }

    pub fn put(&mut self, path: &BStr, kind: EntryKind, bytes: &[u8]) -> Result<()> {
        let blob = self.repo.write_blob(bytes)?.detach();
        self.written.push(blob);
        self.editor.upsert(path.split_str("/").map(BStr::new), kind, blob)?;
        Ok(())
    }

    pub fn remove(&mut self, path: &str) -> Result<()> {
        self.editor.remove(path.split('/'))?;
        Ok(())
    }

    /// Writes the commit and returns once it is on disk. No branch points to it yet.
    pub fn commit(mut self, author: &str, message: &str) -> Result<ObjectId> {
        let tree = self.editor.write(|tree| {
            let id = self.repo.write_object(tree)?.detach();
            self.written.push(id);
            anyhow::Ok(id)
        })?;
        let signature = gix::actor::Signature {
            name: author.replace(['<', '>', '\n'], "-").into(),
            email: "worker@stakeout.invalid".into(),
            time: gix::date::Time::now_utc(),
        };
        let mut time = gix::date::parse::TimeBuf::default();
        let signature = signature.to_ref(&mut time);
        let commit = self.repo.new_commit_as(signature, signature, message, tree, self.parent)?.id;
        self.written.push(commit);
        self.sync().context("cannot sync the hub's objects to disk")?;
        Ok(commit)
    }

    fn sync(&self) -> std::io::Result<()> {
        let store = self.repo.git_dir().join("objects");
        if self.written.len() > MOST_SEPARATE_SYNCS {
            return Ok(rustix::fs::syncfs(File::open(store)?)?);
        }
        let mut folders = BTreeSet::from([store.clone()]);
        for id in &self.written {
            let hex = id.to_string();
            let folder = store.join(&hex[..2]);
            match File::open(folder.join(&hex[2..])) {
                Ok(object) => object.sync_all()?,
                // It was already in a pack.
                Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
                Err(cause) => return Err(cause),
            }
            folders.insert(folder);
        }
        folders.iter().try_for_each(|folder| File::open(folder)?.sync_all())
    }
}
