//! Folders that belong to a running process. A file lock shows when the owner has died, however it died.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{dirs, files};

const ALIVE: &str = "alive.lock";

pub struct OwnedFolder {
    path: PathBuf,
    _held_for_life: File,
}

impl OwnedFolder {
    pub fn create(path: PathBuf) -> Result<Self> {
        files::create_private_dir(&path)?;
        // Lock the file before giving it its final name, so that no other process sees it unlocked.
        let unnamed = path.join("starting.lock");
        let lock = files::open_lock_file(&unnamed)?;
        let held = fs2::FileExt::lock_exclusive(&lock)
            .and_then(|()| fs::rename(unnamed, path.join(ALIVE)));
        held.with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self { path, _held_for_life: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Whether a folder's owner is still running. `None` if the folder does not exist, since the owner
/// may be on another machine.
pub fn is_alive(folder: &Path) -> Option<bool> {
    File::open(folder.join(ALIVE)).ok().map(|lock| fs2::FileExt::try_lock_shared(&lock).is_err())
}

pub fn orphans(parent: &Path) -> Vec<PathBuf> {
    let folders = fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path());
    folders.filter(|folder| is_alive(folder) == Some(false)).collect()
}

/// A folder for this process's temporary files. Creating it removes those of processes that were killed.
pub struct Workspace(OwnedFolder);

impl Workspace {
    pub fn create() -> Result<Self> {
        let parent = dirs::cache()?.join("scratch");
        for orphan in orphans(&parent) {
            // Another process may be clearing the same folder.
            files::remove_tree(&orphan).ok();
        }
        Ok(Self(OwnedFolder::create(parent.join(format!("{:016x}", fastrand::u64(..))))?))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        files::remove_tree(self.path()).ok();
    }
}
