//! Moving a hub on to another revision of its target.

use std::path::Path;

use anyhow::Result;

use super::{Hub, branch, snapshot};
use crate::record::{Control, Event, EventKind, Manifest, Pin, layout};

impl Hub {
    pub fn add_snapshot(&mut self, checkout: &Path, pin: &Pin) -> Result<()> {
        let (name, pinned) = (branch::of_snapshot(pin.revision), self.view().pin.revision);
        self.with_snapshot_of(pinned)?;
        let repo = &self.transport.repo;
        let commit = match branch::tip(repo, &name)? {
            Some(stored) => stored,
            None => {
                let parent = branch::tip(repo, &branch::of_snapshot(pinned))?;
                snapshot::store(repo, checkout, pin, parent, self.author(&pin.provenance.worker))?
            }
        };
        self.transport.publish_snapshot(&name, commit)?;
        self.maintenance.compress(commit);
        Ok(())
    }

    /// Stores the snapshot in `checkout`, then puts its pin in force. Returns false if it was already in force.
    pub fn retarget(&mut self, checkout: &Path, pin: &Pin) -> Result<bool> {
        let author = &pin.provenance.worker;
        self.add_snapshot(checkout, pin)?;
        self.transact(author, |view, batch| {
            let manifest = view.ledger.manifest.clone();
            let Some(manifest) = manifest.filter(|_| !view.pin.is_same_work(pin)) else {
                return false;
            };
            let successor = Pin { supersedes: vec![manifest.pin], ..pin.clone() };
            let id = batch.edits.add_control(&Control::Pin(successor.into()));
            batch.edits.put(layout::MANIFEST, layout::encode(&Manifest { pin: id, ..manifest }));
            let about = format!("pin {} ({})", pin.source, pin.snapshot_text());
            batch.events.push(Event::new(EventKind::Retarget, about));
            true
        })
    }
}
