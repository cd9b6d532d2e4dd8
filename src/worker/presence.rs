//! A worker's files on its own machine: proof that it is alive, and its outbox.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use crate::base::owned::{self, OwnedFolder};
use crate::base::{dirs, files, host};
use crate::hub::Hub;
use crate::hub::lease::Delivery;
use crate::record::{Ledger, Provenance};

const SEEN_DEAD: &str = "seen-dead";
/// How long a dead worker's folder is kept.
/// A push can land after its worker dies, and only the folder lets others free that claim at once.
const DEAD_WORKER_AGE: Duration = Duration::from_mins(10);

pub struct Presence {
    name: String,
    host: String,
    folder: OwnedFolder,
    neighbours: Neighbours,
}

impl Presence {
    pub fn announce(hub: &Hub) -> Result<Self> {
        let host = host::name();
        let name = unique_name(&host);
        let neighbours = Neighbours::of(hub)?;
        Ok(Self {
            folder: OwnedFolder::create(neighbours.folder.join(&name))?,
            name,
            host,
            neighbours,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn outbox(&self) -> &Path {
        self.folder.path()
    }

    pub fn provenance(&self) -> Provenance {
        Provenance::new(&self.name, &self.host, Timestamp::now())
    }

    pub fn neighbours(&self) -> &Neighbours {
        &self.neighbours
    }

    /// Keeps a result on disk until the hub has it, and returns its file.
    pub fn post(&self, delivery: &Delivery) -> Result<PathBuf> {
        let name = format!("{}.json", delivery.attempt.nonce);
        files::write_durably(self.outbox(), &name, &serde_json::to_vec(delivery)?)?;
        Ok(self.outbox().join(name))
    }

    /// Removes the worker's folder, unless it still has a claim or an undelivered result.
    pub fn leave(&self, ledger: &Ledger) {
        if !self.neighbours.is_needed(&self.name, ledger) {
            files::remove_tree(self.outbox()).ok();
        }
    }
}

/// Returns a worker name with a random suffix.
/// Containers share host names and process ids, and a worker treats any lock in its name as its own.
pub fn unique_name(host: &str) -> String {
    let plain_host: String = host.chars().take_while(|c| is_plain(*c)).take(24).collect();
    format!("{plain_host}-{}-{:08x}", std::process::id(), fastrand::u32(..))
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-'
}

/// The workers of one hub on this machine.
pub struct Neighbours {
    folder: PathBuf,
}

impl Neighbours {
    pub fn of(hub: &Hub) -> Result<Self> {
        Ok(Self { folder: dirs::state()?.join("workers").join(hub.key()) })
    }

    /// Whether a worker is alive. `None` for a worker on another machine.
    pub fn is_alive(&self, worker: &str) -> Option<bool> {
        // A name comes from the hub, so it may not be used as a path until it is checked.
        worker.chars().all(is_plain).then(|| owned::is_alive(&self.folder.join(worker)))?
    }

    pub(super) fn all_dead(&self) -> Vec<String> {
        let folders = owned::orphans(&self.folder).into_iter();
        folders.filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).collect()
    }

    /// Reads the results in a worker's outbox.
    /// Any that this version of stakeout cannot read are left in place.
    pub(super) fn undelivered(
        &self,
        worker: &str,
    ) -> impl Iterator<Item = (Delivery, PathBuf)> + use<> {
        let read =
            |path: PathBuf| Some((serde_json::from_slice(&fs::read(&path).ok()?).ok()?, path));
        self.outbox(worker).filter_map(read)
    }

    fn outbox(&self, worker: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(self.folder.join(worker)).into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path());
        paths.filter(|path| path.extension().is_some_and(|end| end == "json"))
    }

    fn is_needed(&self, worker: &str, ledger: &Ledger) -> bool {
        ledger.claims.values().any(|claim| claim.worker == worker)
            || self.outbox(worker).next().is_some()
    }

    /// Removes what a dead worker left, once it is of no more use.
    pub(super) fn remove_dead(&self, worker: &str, ledger: &Ledger) {
        let folder = self.folder.join(worker);
        match folder.join(SEEN_DEAD).metadata().and_then(|marker| marker.modified()) {
            Err(_) => drop(fs::write(folder.join(SEEN_DEAD), "")),
            Ok(since)
                if since.elapsed().is_ok_and(|age| age > DEAD_WORKER_AGE)
                    && !self.is_needed(worker, ledger) =>
            {
                // Another worker may be removing the same folder.
                files::remove_tree(&folder).ok();
            }
            Ok(_) => {}
        }
    }
}
