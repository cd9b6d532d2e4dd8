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
const GLANCE: Duration = Duration::from_millis(50);
const HEARTBEAT: Duration = Duration::from_millis(250);
/// Glances with no heartbeat, after which the writer at the head is taken to be frozen.
const PATIENCE: u32 = 30;
/// Glances after which a waiter steps out, to hear signals and see to its tasks.
const LONGEST_WAIT: u32 = 100;

/// The head of the queue. The kernel frees it if its holder dies.
pub struct QueueGuard {
    lock: Arc<File>,
    _heart_beats_while_this_lives: Sender<()>,
}

impl QueueGuard {
    /// Calls `meanwhile` now and then while it waits. `None` means: try again.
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
            if let Ok(locked) = granted.recv_timeout(GLANCE) {
                locked.with_context(|| format!("cannot lock {}", path.display()))?;
                return Ok(Some(Self { lock, _heart_beats_while_this_lives: alive }));
            }
            let signs = signs_of_life();
            still = if signs == last_signs { still + 1 } else { 0 };
            last_signs = signs;
            if signs.is_none() {
                break;
            } else if still >= PATIENCE {
                // Everybody queues again, at a new file.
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
        // Closing is not enough while a child that is being started shares the file.
        fs2::FileExt::unlock(&*self.lock).ok();
    }
}
