//! The queue of a repository's writers on one machine. It only saves wasted work: safety comes from the swap.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{Timespec, Timestamps, UTIME_NOW};

use crate::base::files;

const LOCK: &str = "stakeout-writers.lock";
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const HEARTBEAT: Duration = Duration::from_millis(250);
/// After this many polls with no heartbeat, the writer that holds the lock is taken to be frozen.
const POLLS_UNTIL_FROZEN: u32 = 30;
/// After this many polls a waiter returns, so that it can handle signals and its running tasks.
const LONGEST_WAIT: u32 = 100;

/// The lock of the writer at the head of the queue. The kernel releases it if the holder dies.
pub struct QueueGuard {
    lock: Arc<File>,
    _heartbeat_guard: Sender<()>,
}

impl QueueGuard {
    /// Waits for the lock, and calls `meanwhile` after each poll. `None` means that the caller
    /// should try again.
    pub fn wait(repo: &Path, mut meanwhile: impl FnMut() -> Result<()>) -> Result<Option<Self>> {
        let path = repo.join(LOCK);
        let lock = Arc::new(files::open_lock_file(&path)?);
        let (grant, granted) = mpsc::channel();
        let (alive, ended) = mpsc::channel();
        let held = lock.clone();
        std::thread::Builder::new().spawn(move || {
            let is_wanted = grant.send(fs2::FileExt::lock_exclusive(&*held)).is_ok();
            let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
            let now = Timestamps { last_access: now, last_modification: now };
            while is_wanted && ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                rustix::fs::futimens(&*held, &now).ok();
            }
        })?;

        let signs_of_life = || {
            let (ours, named) = (lock.metadata().ok()?, path.metadata().ok()?);
            let moved = repo.join(super::branch::SHARED).metadata().and_then(|tip| tip.modified());
            (ours.ino() == named.ino()).then(|| (ours.modified().ok(), moved.ok()))
        };
        let (mut last_signs, mut still) = (None, 0);
        for _ in 0..LONGEST_WAIT {
            if let Ok(locked) = granted.recv_timeout(POLL_INTERVAL) {
                locked.with_context(|| format!("cannot lock {}", path.display()))?;
                return Ok(Some(Self { lock, _heartbeat_guard: alive }));
            }
            let signs = signs_of_life();
            still = if signs == last_signs { still + 1 } else { 0 };
            last_signs = signs;
            if signs.is_none() {
                break;
            } else if still >= POLLS_UNTIL_FROZEN {
                // Deleting the lock file makes all waiters queue on a new one, without the frozen writer.
                fs::remove_file(&path).ok();
                break;
            }
            meanwhile()?;
        }
        Ok(None)
    }
}

impl Drop for QueueGuard {
    fn drop(&mut self) {
        // Closing would not unlock the file while a newly forked child still shares the descriptor.
        fs2::FileExt::unlock(&*self.lock).ok();
    }
}
