//! `--diff`: pins the code as it is now, together with the code before the change.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::init;
use super::{console, context};
use crate::base::error::bad_input;
use crate::campaign::Recipe;
use crate::hub::Hub;
use crate::record::Pin;
use crate::target::{self, Snapshot, Source};

/// Confines `pin`, and returns the checkout of the code before.
pub fn confine(
    pin: &mut Pin,
    snapshot: &Snapshot,
    source: &Source,
    since: &str,
    recipe: &Recipe,
    scratch: &Path,
) -> Result<PathBuf> {
    let before = target::base_of(source, since, scratch)?.following(pin);
    let base = before.pin(recipe, context::person(), scratch)?;
    // Its folder was a passing one.
    let base = Pin { source: format!("{} at {since}", pin.source), areas: Vec::new(), ..base };
    let change = target::compare(since, base, &before.checkout, pin, &snapshot.checkout);
    pin.change = Some(Box::new(change));
    Ok(before.checkout)
}

pub fn store_base(hub: &mut Hub, pin: &Pin, checkout: Option<&Path>) -> Result<()> {
    pin.change
        .iter()
        .zip(checkout)
        .try_for_each(|(change, checkout)| hub.add_snapshot(checkout, &change.base))
}

/// A hub that exists moves on to this change, and keeps its findings.
pub fn move_on(hub: &mut Hub, source: &Source, since: &str, scratch: &Path) -> Result<()> {
    let (old, campaign) = (hub.view().pin.clone(), hub.view().campaign.clone());
    let recipe = &campaign.settings.target;
    let snapshot = Snapshot::take(source, hub.address().folder(), scratch)?.following(&old);
    let mut pin = init::pin_with_warnings(&snapshot, recipe, scratch)?;
    if pin.toolchain != old.toolchain || !pin.is_same_project(&old) {
        return Err(bad_input!(
            "the hub at {} audits {}, not {}; name that as the target, or give --hub a new path",
            hub.address(),
            old.source,
            pin.source
        ));
    }
    let before = confine(&mut pin, &snapshot, source, since, recipe, scratch)?;
    store_base(hub, &pin, Some(&before))?;
    if hub.retarget(&snapshot.checkout, &pin)? {
        console::say(&format!("Pinned {} at revision {}", pin.source, pin.revision.short()));
    }
    Ok(())
}
