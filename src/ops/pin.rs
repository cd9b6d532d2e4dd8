//! Pins a snapshot, and under `--diff` the code before the change too.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Notice, Notify, person};
use crate::base::cancel::Cancel;
use crate::campaign::Recipe;
use crate::hub::Hub;
use crate::lang::{self, OpenSandbox};
use crate::record::Pin;
use crate::sandbox::Sandbox;
use crate::target::{self, Snapshot, Source};

/// A pin that no hub has yet, with the files that it names.
pub struct Pinned {
    pub pin: Pin,
    pub snapshot: Snapshot,
    /// The checkout of the code before the change, if the pin is confined to one.
    base: Option<PathBuf>,
}

impl Pinned {
    pub fn new(
        snapshot: Snapshot,
        recipe: &Recipe,
        scratch: &Path,
        sandbox: OpenSandbox,
        notify: Notify,
    ) -> Result<Self> {
        let absent = snapshot.absent()?;
        // Missing files are reported first, since they may be why the target does not build.
        notify(Notice::Absent(&absent));
        let pin = Pin { absent, ..snapshot.pin(recipe, person(), scratch, sandbox)? };
        Ok(Self { pin, snapshot, base: None })
    }

    /// Confines the pin to what has changed in `source` since the revision `since`.
    pub fn confine(
        &mut self,
        source: &Source,
        since: &str,
        recipe: &Recipe,
        scratch: &Path,
        sandbox: OpenSandbox,
    ) -> Result<()> {
        let before = target::base_of(source, since, scratch)?.following(&self.pin);
        // The base's own source is a temporary clone, whose path means nothing later.
        let source = format!("{} at {since}", self.pin.source);
        let base =
            Pin { source, areas: Vec::new(), ..before.pin(recipe, person(), scratch, sandbox)? };
        let change =
            target::compare(since, base, &before.checkout, &self.pin, &self.snapshot.checkout);
        (self.pin.change, self.base) = (Some(Box::new(change)), Some(before.checkout));
        Ok(())
    }

    pub fn build(&self, recipe: &Recipe, sandbox: &Sandbox, notify: Notify) -> Result<()> {
        notify(Notice::Building(&self.pin.source));
        let project =
            lang::open(&self.pin.project(), &self.snapshot.checkout, recipe, &Cancel::default())?;
        project.prepare(sandbox)?;
        match &project.prove(sandbox)?[..] {
            all @ [first, ..] if all.len() == self.pin.packages.len() => {
                Err(crate::toolchain::Blocked::does_not_build(format!(
                    "{} cannot be loaded: {}",
                    first.what, first.why
                )))
            }
            _ => Ok(()),
        }
    }

    /// Adds the code before the change to the hub, if there is any.
    pub fn store_base(&self, hub: &mut Hub) -> Result<()> {
        let base = self.pin.change.as_ref().zip(self.base.as_ref());
        base.map_or(Ok(()), |(change, checkout)| hub.add_snapshot(checkout, &change.base))
    }
}
