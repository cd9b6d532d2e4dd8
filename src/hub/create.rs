//! Making a new hub.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::branch::{self, WritersLock};
use super::{Batch, Hub, open_repo, snapshot};
use crate::base::error::bad_input;
use crate::base::files::{self, Scratch};
use crate::record::{Control, Event, EventKind, Files, Manifest, Pin, layout};

impl Hub {
    /// Refuses a place where a hub would overwrite something, or put findings beside other work.
    pub fn check_place(path: &Path) -> Result<()> {
        if is_vacant(path) {
            return Ok(());
        }
        let refusal = |what: &str| {
            bad_input!("{} is {what}; give --hub a new path or an empty folder", path.display())
        };
        let repo = open_repo(path).map_err(|_| refusal("in use and is not a stakeout hub"))?;
        for reference in repo.references()?.all()?.flatten() {
            let name = reference.name().as_bstr().to_string();
            if name != branch::SHARED && !name.starts_with(branch::SNAPSHOTS) {
                return Err(refusal(
                    "a repository with other branches, and findings must stay private",
                ));
            }
        }
        Ok(())
    }

    /// Stores the snapshot in `checkout`, then the first commit. If another process got there
    /// first, its hub is opened instead.
    pub fn create(path: &Path, checkout: &Path, pin: &Pin, campaign: &Files) -> Result<Self> {
        Self::check_place(path)?;
        if is_vacant(path) {
            create_repo(path)
                .with_context(|| format!("cannot create a hub at {}", path.display()))?;
        }
        // A hub inside a work tree is then invisible to `git add`.
        files::write(&path.join(".gitignore"), "*\n")?;
        files::write(&path.join("HEAD"), format!("ref: {}\n", branch::SHARED))?;

        let repo = open_repo(path)?;
        let author = &pin.provenance.worker;
        let lock = WritersLock::acquire(&repo)?;
        if branch::tip(&repo, branch::SHARED)?.is_none() {
            let snapshot = snapshot::store(&repo, checkout, pin)?;
            lock.swap(&branch::of_snapshot(pin.revision), None, snapshot)?;
            lock.swap(
                branch::SHARED,
                None,
                first_batch(pin, campaign).commit(&repo, None, author)?,
            )?;
        }
        Self::open(path)
    }
}

fn is_vacant(path: &Path) -> bool {
    path.symlink_metadata().is_err()
        || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}

/// The repository appears whole or not at all, so a kill here leaves nothing to clean up by hand.
fn create_repo(path: &Path) -> Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let staging = Scratch::new_in(path.parent().context("a hub cannot be the root folder")?)?;
    let options = gix::create::Options::default();
    gix::create::into(staging.path(), gix::create::Kind::Bare, options)?;
    files::remove_tree(&staging.path().join("hooks"))?;
    match fs::rename(staging.path(), &path) {
        Err(cause) if is_vacant(&path) => Err(cause.into()),
        _ => Ok(()),
    }
}

fn first_batch(pin: &Pin, campaign: &Files) -> Batch {
    let mut batch = Batch::default();
    let manifest =
        Manifest { format: Manifest::FORMAT, hub: format!("{:032x}", fastrand::u128(..)) };
    batch.edits.put(layout::MANIFEST, layout::encode(&manifest));
    batch.edits.add_control(&Control::Pin(pin.clone()));
    batch.edits.replace_campaign(&Files::new(), campaign);
    let about = format!("pin {} at revision {}", pin.source, pin.revision.short());
    batch.events.push(Event::new(EventKind::Init, about));
    batch
}
