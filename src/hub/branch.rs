//! Moving a branch by compare-and-swap, in a way that no killed or frozen writer can block.
//!
//! A writer puts the new value in a file of its own, deletes every other writer's, checks the
//! branch, and renames its file over it. Of two writers that both pass the check, one has deleted
//! the other's file first, and a deleted file cannot be renamed.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gix::ObjectId;

use super::HubError;
use crate::base::{files, linux};
use crate::record::Id;

pub const SHARED: &str = "refs/heads/stakeout";
pub const SNAPSHOTS: &str = "refs/heads/target/";

const SWAPS: &str = "stakeout-swaps";
/// A ref lock this old may be stale, since git holds one for only milliseconds.
const STALE_LOCK_AGE: Duration = Duration::from_secs(1);
const WAIT_FOR_GIT: Duration = Duration::from_secs(10);

pub fn of_snapshot(revision: Id) -> String {
    format!("{SNAPSHOTS}{revision}")
}

pub fn tip(repo: &gix::Repository, branch: &str) -> Result<Option<ObjectId>> {
    let reference = repo.try_find_reference(branch)?;
    Ok(reference.and_then(|reference| reference.try_id()).map(|id| id.detach()))
}

/// The refs whose names start with `prefix`, by the rest of their names.
pub fn under(repo: &gix::Repository, prefix: &str) -> Result<Vec<(String, ObjectId)>> {
    let references = repo.references()?;
    let found = references.prefixed(prefix)?.flatten().filter_map(|reference| {
        let name = reference.name().as_bstr().to_string();
        Some((name.strip_prefix(prefix)?.to_owned(), reference.try_id()?.detach()))
    });
    Ok(found.collect())
}

/// Moves `branch` from `old` to `new`, durably. Returns false, and changes nothing, after a lost race.
pub fn swap(
    repo: &gix::Repository,
    branch: &str,
    old: Option<ObjectId>,
    new: ObjectId,
) -> Result<bool> {
    let (swaps, path) = (repo.git_dir().join(SWAPS), repo.git_dir().join(branch));
    let (folder, lock) = (path.parent().unwrap_or(&path), path.with_added_extension("lock"));
    files::create_dir(&swaps)?;
    files::create_dir(folder)?;
    let own = swaps.join(format!("{:032x}", fastrand::u128(..)));
    let publish = || -> Result<bool> {
        let mut file = File::create_new(&own)?;
        file.write_all(format!("{new}\n").as_bytes())?;
        file.sync_all()?;
        take_ref_lock(repo.git_dir(), &lock)?;
        for other in fs::read_dir(&swaps)? {
            let other = other?.path();
            if other != own {
                was_there(fs::remove_file(other))?;
            }
        }
        Ok(tip(repo, branch)? == old && was_there(fs::rename(&own, &path))?)
    };
    let swapped = publish();
    let is_overtaken = !matches!(swapped, Ok(true)) && fs::remove_file(&own).is_err();
    // A writer that deleted this one's file now uses the ref lock, and will remove it.
    if !is_overtaken && lock.is_symlink() {
        was_there(fs::remove_file(&lock))?;
    }
    File::open(folder)?.sync_all()?;
    swapped
}

/// Makes a branch, unless it exists.
pub fn create(repo: &gix::Repository, branch: &str, at: ObjectId) -> Result<()> {
    while tip(repo, branch)?.is_none() {
        swap(repo, branch, None, at)?;
    }
    Ok(())
}

fn was_there(done: std::io::Result<()>) -> std::io::Result<bool> {
    match done {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
        done => done.map(|()| true),
    }
}

/// Takes git's ref lock. It is created as a symlink, which tells other stakeout writers that they may share it.
fn take_ref_lock(repo: &Path, lock: &Path) -> Result<()> {
    loop {
        match symlink(SWAPS, lock) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists && !lock.is_symlink() => {
                wait_for_git_lock(repo, lock)?;
            }
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(()),
            made => return made.with_context(|| format!("cannot create {}", lock.display())),
        }
    }
}

/// Waits for a lock file to go, and removes it if the git that made it was killed.
pub fn wait_for_git_lock(repo: &Path, lock: &Path) -> Result<()> {
    let identity = || lock.symlink_metadata().ok().map(|file| (file.ino(), file.ctime_nsec()));
    let (first_seen, started) = (identity(), Instant::now());
    let is_held = || linux::is_running_in(repo, &["receive-pack", "update-ref", "pack-refs"]);
    while first_seen.is_some() && identity() == first_seen {
        if started.elapsed() > STALE_LOCK_AGE && !is_held() && identity() == first_seen {
            was_there(fs::remove_file(lock))?;
        } else if started.elapsed() > WAIT_FOR_GIT {
            return Err(HubError::Locked(lock.display().to_string()).into());
        }
        std::thread::sleep((started.elapsed() / 4).max(Duration::from_millis(2)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hub::repository;

    #[test]
    fn of_writers_that_race_with_no_queue_one_wins_each_value() {
        let folder = tempfile::tempdir().unwrap();
        repository::create_if_vacant(folder.path()).unwrap();
        let race = |writer: u8| {
            let repo = repository::open(folder.path()).unwrap();
            let won = (1..=100).filter_map(|turn| {
                let old = tip(&repo, SHARED).unwrap();
                let new = ObjectId::from_bytes_or_panic(&[[writer, turn]; 10].concat());
                swap(&repo, SHARED, old, new).unwrap().then_some(old)
            });
            won.collect::<Vec<_>>()
        };
        let mut replaced: Vec<_> = std::thread::scope(|scope| {
            let writers = [1, 2, 3, 4].map(|writer| scope.spawn(move || race(writer)));
            writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
        });
        replaced.sort();
        assert!(replaced.len() > 1 && replaced.windows(2).all(|pair| pair[0] != pair[1]));
    }
}
