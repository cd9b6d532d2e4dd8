//! The hub: a bare git repository that holds the whole state of an audit.

mod address;
mod branch;
mod commit;
mod create;
mod decide;
mod error;
pub mod fsck;
mod git_output;
mod history;
pub mod lease;
mod maintenance;
pub mod merge;
mod mirror;
mod objects;
mod queue;
mod remote;
mod repository;
mod retarget;
mod rewind;
mod saved_index;
pub mod snapshot;
mod store;
mod transact;
mod transport;
mod view;
mod watcher;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gix::ObjectId;

pub use address::Address;
pub use commit::sign;
pub use create::AddressContents;
pub use decide::{Decided, DecisionRequest, Effect};
pub use error::HubError;
pub use history::LogEntry;
pub use transact::Batch;
pub use transport::Access;
pub use view::View;
pub use watcher::BranchWatcher;

use crate::base::dirs;
use crate::record::{Attempt, Files, Id, Index, layout};
use maintenance::Maintenance;
use transport::Transport;
use view::Reader;

/// One process's handle on a hub. Reading takes no lock.
pub struct Hub {
    transport: Transport,
    reader: Reader,
    id: String,
    maintenance: Maintenance,
}

impl Hub {
    pub fn open(access: &Access) -> Result<Self> {
        let transport = Transport::open(access)?;
        let address = &transport.access.address;
        let tree = objects::tree_of(&transport.repo, transport.tip)?;
        let manifest = objects::read_file(&transport.repo, tree, layout::MANIFEST)?;
        let manifest =
            manifest.ok_or_else(|| transport::not_a_hub(address, "it has no stakeout.json"))?;
        let id = view::read_manifest(&manifest)?.hub;
        let reader = Reader::at(&transport.repo, transport.tip, index_path(&key(address, &id)))?;
        Ok(Self { maintenance: Maintenance::of(transport.path()), transport, reader, id })
    }

    pub fn access(&self) -> &Access {
        &self.transport.access
    }

    pub fn address(&self) -> &Address {
        &self.transport.access.address
    }

    pub fn is_remote(&self) -> bool {
        self.transport.mirror.is_some()
    }

    /// The repository on this machine: the hub, or its mirror.
    pub fn path(&self) -> &Path {
        self.transport.path()
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// A key that identifies this hub among those that a machine has worked on.
    pub fn key(&self) -> String {
        key(self.address(), &self.id)
    }

    pub fn tip(&self) -> ObjectId {
        self.reader.commit
    }

    pub fn view(&self) -> &View {
        &self.reader.view
    }

    /// Updates the view from the local repository, with no network. Returns whether the tip moved.
    pub fn refresh(&mut self) -> Result<bool> {
        self.transport.refresh()?;
        let has_moved = self.transport.tip != self.reader.commit;
        if has_moved {
            self.reader.advance(&self.transport.repo, self.transport.tip)?;
        }
        Ok(has_moved)
    }

    /// Asks a remote hub what is new, then refreshes.
    pub fn poll(&mut self) -> Result<bool> {
        if let Some(mirror) = &mut self.transport.mirror {
            mirror.poll()?;
        }
        self.catch_up()
    }

    /// Refreshes after a fetch, and repacks if that is due, since each fetch adds a pack.
    pub fn catch_up(&mut self) -> Result<bool> {
        let has_moved = self.refresh()?;
        if has_moved && self.is_remote() {
            self.maintenance.consider();
        }
        Ok(has_moved)
    }

    /// Checks for write access without changing anything. A server checks it even for an empty push.
    pub fn check_writable(&mut self) -> Result<()> {
        let (tip, refs) = (self.tip(), self.path().join("refs/heads"));
        match &mut self.transport.mirror {
            Some(mirror) => mirror.push(tip, tip).map(drop),
            None => rustix::fs::access(&refs, rustix::fs::Access::WRITE_OK).with_context(|| {
                format!("{} cannot be written; check its owner and mode", refs.display())
            }),
        }
    }

    pub fn check_not_rewound(&self) -> Result<()> {
        self.transport.check_not_rewound()
    }

    /// A finding's reproducer, checked against the hashes that its id covers.
    pub fn reproducer(&self, id: Id) -> Result<Files> {
        let finding = self.view().ledger.finding(id).with_context(|| format!("no finding {id}"))?;
        self.files(&layout::reproducer_folder(id), finding.reproducer.iter())
    }

    /// Those of a result's artifacts whose names start with `start`.
    pub fn artifacts(&self, id: Id, attempt: &Attempt, start: &str) -> Result<Files> {
        let wanted = attempt.artifacts.iter().filter(|(name, _)| name.starts_with(start));
        self.files(&layout::artifact_folder(attempt.task.id, id), wanted)
    }

    fn files<'a>(
        &self,
        folder: &str,
        hashes: impl Iterator<Item = (&'a String, &'a Id)>,
    ) -> Result<Files> {
        let repo = &self.transport.repo;
        let tree = objects::lookup(repo, self.reader.tree, folder).ok().flatten();
        let read = |(name, hash): (&String, &Id)| {
            let path = format!("{folder}/{name}");
            let bytes = tree.and_then(|tree| objects::read_file(repo, tree, name).ok().flatten());
            let bytes = bytes.filter(|bytes| Id::of(bytes) == *hash && layout::is_storable(name));
            Ok((name.clone(), bytes.with_context(|| format!("{path} is damaged in the hub"))?))
        };
        hashes.map(read).collect()
    }
}

fn key(address: &Address, id: &str) -> String {
    Id::of_fields([address.to_string().trim_end_matches('/'), id]).short()
}

/// Where the index is saved. `None` if there is no cache folder, which only makes the hub slower to open.
fn index_path(key: &str) -> Option<PathBuf> {
    let name = format!("{key}-{}-{}", env!("CARGO_PKG_VERSION"), Index::LAYOUT);
    Some(dirs::cache().ok()?.join("index").join(name))
}
