//! Making a new hub.

use std::path::Path;

use anyhow::{Context, Result};

use super::commit::Author;
use super::mirror::Mirror;
use super::remote::Update;
use super::{Access, Address, Batch, Hub, branch, repository, rewind, snapshot};
use crate::base::error::bad_input;
use crate::base::{files, host};
use crate::record::{Control, Event, EventKind, Files, Manifest, Pin, layout};

/// What is at an address.
#[derive(Clone, Copy, PartialEq)]
pub enum AddressContents {
    Nothing,
    Hub,
    /// A repository with branches or tags that are not a hub's.
    OtherWork,
}

impl Hub {
    /// Finds out what is at an address. Fails if a hub there would overwrite other files.
    pub fn survey(address: &Address) -> Result<AddressContents> {
        let names: Vec<String> = match address {
            _ if address.folder().is_some_and(repository::is_vacant) => Vec::new(),
            Address::Local(path) => {
                let repo = repository::open(path).map_err(|_| {
                    bad_input!(
                        "{address} is in use and is not a stakeout hub; give --hub a new path or an empty folder"
                    )
                })?;
                let refs = branch::under(&repo, "refs/")?;
                refs.into_iter().map(|(name, _)| format!("refs/{name}")).collect()
            }
            Address::Remote(_) => {
                Mirror::of(address)?.remote.list()?.into_iter().map(|(name, _)| name).collect()
            }
        };
        Ok(if names.iter().any(|name| name == branch::SHARED) {
            AddressContents::Hub
        } else if names.iter().all(|name| name.starts_with(branch::SNAPSHOTS)) {
            AddressContents::Nothing
        } else {
            AddressContents::OtherWork
        })
    }

    /// Stores the snapshot in `checkout`, then the first commit. If another process got there
    /// first, its hub is opened instead.
    pub fn create(access: &Access, checkout: &Path, pin: &Pin, campaign: &Files) -> Result<Self> {
        let address = &access.address;
        if let Some(path) = address.folder() {
            repository::create_if_vacant(path)
                .with_context(|| format!("cannot create a hub at {address}"))?;
        }
        let author = Author { name: &pin.provenance.worker, sign_key: &access.sign_key };
        let snapshot_branch = branch::of_snapshot(pin.revision);
        let write = |repo: &gix::Repository| {
            let snapshot = snapshot::store(repo, checkout, pin, None, author)?;
            anyhow::Ok((snapshot, first_batch(pin, campaign).commit(repo, &[], author)?))
        };

        if let Address::Local(path) = address {
            let repo = repository::open(path)?;
            if Self::survey(address)? == AddressContents::Nothing {
                files::write(&path.join(".gitignore"), "*\n")?;
                files::write(&path.join("HEAD"), format!("ref: {}\n", branch::SHARED))?;
            }
            let (snapshot, first) = write(&repo)?;
            branch::create(&repo, &snapshot_branch, snapshot)?;
            branch::create(&repo, branch::SHARED, first)?;
        } else {
            let mut mirror = Mirror::of(address)?;
            let repo = mirror.repo();
            // The mirror may still hold an earlier hub that had this address.
            host::output(repository::git(repo.git_dir()).args([
                "update-ref",
                "-d",
                branch::SHARED,
            ]))?;
            rewind::forget(&repo)?;
            let (snapshot, first) = write(&repo)?;
            // A forge makes the first branch that it gets the default.
            let updates = [(branch::SHARED, first), (&snapshot_branch, snapshot)]
                .map(|(branch, new)| Update { branch, old: None, new });
            if !mirror.remote.push(&updates)? && Self::survey(address)? != AddressContents::Hub {
                // The snapshot is left over from an earlier hub.
                mirror.remote.push(&updates[..1])?;
            }
        }
        Self::open(access)
    }
}

fn first_batch(pin: &Pin, campaign: &Files) -> Batch {
    let mut batch = Batch::default();
    let manifest = Manifest {
        format: Manifest::FORMAT,
        hub: format!("{:032x}", fastrand::u128(..)),
        pin: batch.edits.add_control(&Control::Pin(pin.clone().into())),
        order: None,
        budget: None,
    };
    batch.edits.put(layout::MANIFEST, layout::encode(&manifest));
    batch.edits.replace_campaign(&Files::new(), campaign);
    let about = format!("pin {} ({})", pin.source, pin.snapshot_text());
    batch.events.push(Event::new(EventKind::Init, about));
    batch
}
