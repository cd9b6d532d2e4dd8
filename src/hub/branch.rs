//! Moving a branch by compare-and-swap, under the same lock file that git itself takes.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use gix::ObjectId;

use crate::base::files;
use crate::record::Id;

pub const SHARED: &str = "refs/heads/stakeout";
pub const SNAPSHOTS: &str = "refs/heads/target/";

const WRITERS_LOCK: &str = "stakeout-writers.lock";
const WAIT_FOR_GIT: Duration = Duration::from_secs(10);

pub fn of_snapshot(revision: Id) -> String {
    format!("{SNAPSHOTS}{revision}")
}

pub fn tip(repo: &gix::Repository, branch: &str) -> Result<Option<ObjectId>> {
    let reference = repo.try_find_reference(branch)?;
    Ok(reference.and_then(|reference| reference.try_id()).map(|id| id.detach()))
}

/// A place at the head of this machine's queue of writers. The kernel frees it if its holder dies.
///
/// The queue only saves wasted work: safety comes from the swap.
pub struct WritersLock<'repo> {
    repo: &'repo gix::Repository,
    /// While a swap is under way, it holds the name of the branch.
    file: File,
}

impl<'repo> WritersLock<'repo> {
    pub fn acquire(repo: &'repo gix::Repository) -> Result<Self> {
        let path = repo.git_dir().join(WRITERS_LOCK);
        let file = files::open_lock_file(&path)?;
        fs2::FileExt::lock_exclusive(&file)
            .with_context(|| format!("cannot lock {}", path.display()))?;
        let lock = Self { repo, file };
        // A name left behind means that a writer was killed mid-swap and stranded git's lock.
        let interrupted = fs::read_to_string(&path).unwrap_or_default();
        let is_snapshot =
            interrupted.strip_prefix(SNAPSHOTS).is_some_and(|id| id.parse::<Id>().is_ok());
        if interrupted == SHARED || is_snapshot {
            fs::remove_file(lock.git_lock_path(&interrupted)).ok();
        }
        lock.mark("")?;
        Ok(lock)
    }

    /// Moves `branch` from `old` to `new`. Returns false, and changes nothing, if it is not at `old`.
    pub fn swap(&self, branch: &str, old: Option<ObjectId>, new: ObjectId) -> Result<bool> {
        let lock_path = self.git_lock_path(branch);
        let folder = lock_path.parent().context("a branch has a folder")?;
        files::create_dir(folder)?;
        let mut lock = self.take_git_lock(branch)?;
        let mut publish = || -> Result<bool> {
            if tip(self.repo, branch)? != old {
                return Ok(false);
            }
            lock.write_all(format!("{new}\n").as_bytes())?;
            lock.sync_all()?;
            fs::rename(&lock_path, self.repo.git_dir().join(branch))?;
            Ok(true)
        };
        let swapped = publish();
        if !matches!(swapped, Ok(true)) {
            fs::remove_file(&lock_path)?;
        }
        self.mark("")?;
        File::open(folder)?.sync_all()?;
        swapped
    }

    fn take_git_lock(&self, branch: &str) -> Result<File> {
        let path = self.git_lock_path(branch);
        let started = Instant::now();
        loop {
            if !path.exists() {
                self.mark(branch)?;
                match File::create_new(&path) {
                    Ok(lock) => return Ok(lock),
                    Err(cause) if cause.kind() == ErrorKind::AlreadyExists => self.mark("")?,
                    Err(cause) => bail!("cannot create {}: {cause}", path.display()),
                }
            }
            if started.elapsed() > WAIT_FOR_GIT {
                bail!(
                    "git holds {}; if no git command is running, delete that file",
                    path.display()
                );
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn git_lock_path(&self, branch: &str) -> PathBuf {
        self.repo.git_dir().join(format!("{branch}.lock"))
    }

    fn mark(&self, branch: &str) -> std::io::Result<()> {
        self.file.set_len(0)?;
        std::os::unix::fs::FileExt::write_all_at(&self.file, branch.as_bytes(), 0)
    }
}
