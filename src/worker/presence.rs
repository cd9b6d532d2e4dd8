//! A worker's traces on its own machine: proof that it lives, and its outbox.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use crate::base::owned::{self, OwnedFolder};
use crate::base::{dirs, files, host};
use crate::hub::Hub;
use crate::hub::lease::Delivery;
use crate::record::{Ledger, Provenance};

pub struct Presence {
    name: String,
    host: String,
    folder: OwnedFolder,
    neighbours: Neighbours,
}

impl Presence {
    pub fn announce(hub: &Hub) -> Result<Self> {
        let host = host::name();
        let plain_host: String = host.chars().take_while(|c| is_plain(*c)).take(24).collect();
        let name = format!("{plain_host}-{}-{:04x}", std::process::id(), fastrand::u16(..));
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

    pub fn provenance(&self) -> Provenance {
        Provenance::new(&self.name, &self.host, Timestamp::now())
    }

    pub fn neighbours(&self) -> &Neighbours {
        &self.neighbours
    }

    /// Keeps a result on disk until the hub has it.
    pub fn post(&self, delivery: &Delivery) -> Result<()> {
        files::write_durably(
            self.folder.path(),
            &outbox_name(delivery),
            &serde_json::to_vec(delivery)?,
        )
    }

    /// If this fails, the result is delivered once more later, which changes nothing.
    pub fn clear(&self, delivery: &Delivery) {
        fs::remove_file(self.folder.path().join(outbox_name(delivery))).ok();
    }

    pub fn leave(&self, ledger: &Ledger) {
        let own = BTreeSet::from([self.name.clone()]);
        if self.neighbours.undelivered(&own).is_empty() {
            self.neighbours.bury(&own, ledger);
        }
    }
}

fn outbox_name(delivery: &Delivery) -> String {
    format!("{}.json", delivery.attempt.nonce)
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

    /// Those that hold a claim and are known to be dead. Of other machines' workers nothing is known.
    pub fn dead_owners(&self, ledger: &Ledger) -> BTreeSet<String> {
        let owners: BTreeSet<&String> = ledger.claims.values().map(|claim| &claim.worker).collect();
        // A name comes from the hub, so it may not be used as a path until it is checked.
        let is_dead = |name: &&String| {
            name.chars().all(is_plain) && owned::is_orphan(&self.folder.join(name))
        };
        owners.into_iter().filter(is_dead).cloned().collect()
    }

    pub(super) fn all_dead(&self) -> BTreeSet<String> {
        let folders = owned::orphans(&self.folder).into_iter();
        folders.filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).collect()
    }

    pub(super) fn undelivered(&self, workers: &BTreeSet<String>) -> Vec<Delivery> {
        workers.iter().flat_map(|name| self.outbox(name)).flatten().collect()
    }

    /// `None` for a result that this version of stakeout cannot read.
    fn outbox(&self, worker: &str) -> impl Iterator<Item = Option<Delivery>> + use<> {
        let paths = fs::read_dir(self.folder.join(worker))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let results = paths.filter(|path| path.extension().is_some_and(|end| end == "json"));
        results.map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok())
    }

    /// Removes what dead workers left, once their results are in the hub. The proof of a death
    /// stays for as long as a claim needs it.
    pub(super) fn bury(&self, dead: &BTreeSet<String>, ledger: &Ledger) {
        let is_needed = |name: &str| {
            ledger.claims.values().any(|claim| claim.worker == name)
                || self.outbox(name).any(|result| result.is_none())
        };
        for name in dead.iter().filter(|name| !is_needed(name)) {
            // Another worker may be removing the same folder.
            files::remove_tree(&self.folder.join(name)).ok();
        }
    }
}
