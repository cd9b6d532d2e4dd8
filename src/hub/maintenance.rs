//! Repacks a repository in the background, without locking out the workers that use it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use gix::ObjectId;

use super::{remote, repository, store};
use crate::base::{files, host};

const LOCK: &str = "stakeout-upkeep.lock";
const DAMAGED: &str = "stakeout-damaged";
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const AFTER_A_FAILURE: Duration = Duration::from_mins(1);
/// The most loose objects allowed in one of the 256 object folders, which is sampled in place of all.
const MOST_LOOSE_IN_SAMPLE: usize = 8;
const MOST_PACKS: usize = 32;
/// A snapshot's pack of this size may hold a new version of a large file.
const WORTH_COMPRESSING: u64 = 1 << 20;
/// With this many packs, a repack that began long ago is taken to be frozen, and another begins.
const FAR_TOO_MANY_PACKS: usize = 1000;
const FROZEN_AFTER: Duration = Duration::from_mins(2);
/// A temporary file that has not changed for this long is taken to be left by a dead writer.
const STALE_FILE_AGE: Duration = Duration::from_mins(10);

pub struct Maintenance {
    repo: PathBuf,
    next_check: Instant,
    running: Option<JoinHandle<Result<()>>>,
}

impl Maintenance {
    pub fn of(repo: &Path) -> Self {
        Self { repo: repo.to_owned(), next_check: Instant::now(), running: None }
    }

    /// Starts a repack if one is due and no other process is running one.
    pub fn consider(&mut self) {
        if let Some(Ok(Err(error))) =
            self.running.take_if(|job| job.is_finished()).map(JoinHandle::join)
        {
            tracing::warn!("warning: cannot repack {}: {error:#}", self.repo.display());
            self.next_check = Instant::now() + AFTER_A_FAILURE;
        }
        if self.running.is_some() || Instant::now() < self.next_check {
            return;
        }
        self.next_check = Instant::now() + CHECK_INTERVAL;
        let count = |folder: &str, ending: &str| {
            let names = entries(&self.repo.join(folder)).map(PathBuf::into_os_string);
            names.filter(|name| name.to_string_lossy().ends_with(ending)).count()
        };
        let (packs, lock) = (count(store::PACKS, ".idx"), self.repo.join(LOCK));
        if packs > FAR_TOO_MANY_PACKS && is_older(&lock, FROZEN_AFTER, SystemTime::now()) {
            fs::remove_file(&lock).ok();
        }
        if count("objects/17", "") > MOST_LOOSE_IN_SAMPLE || packs > MOST_PACKS {
            self.start();
        }
    }

    /// Repacks now if this commit's pack is large, so that git stores its files as deltas of earlier ones.
    pub fn compress(&mut self, commit: ObjectId) {
        let pack = store::pack_path(&self.repo, commit, "pack").metadata();
        if pack.is_ok_and(|pack| pack.len() > WORTH_COMPRESSING) {
            self.running.take().map(JoinHandle::join);
            self.start();
        }
    }

    fn start(&mut self) {
        if files::has_free_space(&self.repo)
            && let Ok(lock) = files::open_lock_file(&self.repo.join(LOCK))
            && fs2::FileExt::try_lock_exclusive(&lock).is_ok()
        {
            let repo = self.repo.clone();
            self.running = std::thread::Builder::new().spawn(move || tidy(&repo, &lock)).ok();
        }
    }
}

impl Drop for Maintenance {
    fn drop(&mut self) {
        // Wait for the repack, so that the hub is not changing when it is next copied or checked.
        self.running.take().map(JoinHandle::join);
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_older(path: &Path, than: Duration, now: SystemTime) -> bool {
    let changed = path.symlink_metadata().and_then(|file| file.modified());
    changed.is_ok_and(|changed| now.duration_since(changed).is_ok_and(|age| age > than))
}

fn tidy(repo: &Path, lock: &File) -> Result<()> {
    // On Linux this slows only this thread and its children.
    rustix::process::nice(10).ok();
    // Touch the lock to read the file system's clock, which dates the stale files and may differ from ours.
    lock.set_len(0)?;
    sweep(repo, lock.metadata()?.modified()?);
    let repacked = repack(repo, lock);
    set_aside_unreadable(repo)?;
    repacked.or_else(|_| repack(repo, lock))
}

/// Runs a geometric repack, which drops no object and rewrites only the small packs.
fn repack(repo: &Path, lock: &File) -> Result<()> {
    let mut git = repository::git(repo);
    git.args(["-c", "pack.threads=1", "repack", "-dnql", "--geometric=2"]);
    // Git sorts the versions of one tree together, so a wider delta window finds little more.
    git.args(["--depth=20", "--window=3"]);
    // The lock file is git's standard input, so the lock is held for as long as git runs.
    host::unattended(&mut git, lock.try_clone()?, Duration::MAX)?.stdout_if_successful().map(drop)
}

/// Removes the temporary files that killed writers and fetches left.
fn sweep(repo: &Path, now: SystemTime) {
    let is_temporary = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_fetch_marker = name.ends_with(".keep")
            && fs::read(path).is_ok_and(|why| why.starts_with(b"fetch-pack"));
        is_fetch_marker
            || [store::TEMPORARY, "tmp_obj_", "tmp_idx_", ".tmp-"]
                .iter()
                .any(|start| name.starts_with(start))
    };
    let is_old = |path: &PathBuf| is_older(path, STALE_FILE_AGE, now);
    let objects = entries(&repo.join("objects")).chain(entries(&repo.join(store::PACKS)));
    for path in objects.filter(is_temporary).filter(is_old) {
        fs::remove_file(path).ok();
    }
    for folder in entries(&repo.join(remote::INCOMING)).filter(is_old) {
        files::remove_tree(&folder).ok();
    }
}

/// Moves corrupt loose objects away, since one is enough to fail `git fsck` and can stop a repack.
fn set_aside_unreadable(repo: &Path) -> Result<()> {
    let loose = gix::odb::loose::Store::at(repo.join("objects"), gix::hash::Kind::Sha1);
    let mut buffer = Vec::new();
    for id in loose.iter().flatten() {
        let path = loose.object_path(&id);
        // An I/O error may be temporary, so only a file that can be read but not decoded is damaged.
        if loose.try_find(&id, &mut buffer).is_err() && fs::read(&path).is_ok() {
            files::create_dir(&repo.join(DAMAGED))?;
            fs::rename(path, repo.join(DAMAGED).join(id.to_string()))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frozen_repack_is_passed_over_and_only_old_litter_is_swept() {
        let folder = tempfile::tempdir().unwrap();
        let (repo, packs) = (folder.path(), folder.path().join(store::PACKS));
        repository::create_if_vacant(repo).unwrap();
        let long_ago = SystemTime::now() - 2 * STALE_FILE_AGE;
        let [old, new] = ["old", "new"].map(|end| packs.join(store::TEMPORARY.to_owned() + end));
        File::create(&old).unwrap().set_modified(long_ago).unwrap();
        File::create(&new).unwrap();
        for number in 0..=FAR_TOO_MANY_PACKS {
            File::create(packs.join(format!("{number}.idx"))).unwrap();
        }
        let frozen = files::open_lock_file(&repo.join(LOCK)).unwrap();
        frozen.lock().unwrap();
        Maintenance::of(repo).consider();
        assert!(old.exists());

        frozen.set_modified(long_ago).unwrap();
        Maintenance::of(repo).consider();
        assert!(!old.exists() && new.exists());
    }
}
