//! Snapshots in the cache, each named by the hash of its files.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gix::objs::tree::EntryKind;
use walkdir::WalkDir;

use crate::base::cache;
use crate::base::cancel::Cancel;
use crate::base::error::bad_input;
use crate::base::{dirs, files};
use crate::hub::snapshot;
use crate::record::Id;

/// Copies the listed files, and returns their revision and the copy.
pub fn from_folder(root: &Path, names: &BTreeSet<PathBuf>) -> Result<(Id, PathBuf)> {
    let revision = revision_of(root, names)?;
    let copy =
        |to: &Path| names.iter().try_for_each(|name| copy_file(&root.join(name), &to.join(name)));
    let checkout = create_checkout(
        revision,
        &Cancel::default(),
        copy,
        "the target changed while it was copied; try again",
    )?;
    Ok((revision, checkout))
}

pub fn from_hub(hub: &Path, revision: Id, cancel: &Cancel) -> Result<PathBuf> {
    let export = |to: &Path| snapshot::export(hub, revision, to);
    create_checkout(
        revision,
        cancel,
        export,
        "the hub's snapshot of the target does not have the pinned hash",
    )
}

fn create_checkout(
    revision: Id,
    cancel: &Cancel,
    fill: impl FnOnce(&Path) -> Result<()>,
    mismatch: &str,
) -> Result<PathBuf> {
    let checkout = dirs::cache()?.join("snapshots").join(revision.to_string());
    cache::build_once(&checkout, cancel, || {
        fill(&checkout)?;
        cache::share_unchanged(&checkout);
        let mut names = BTreeSet::new();
        for entry in WalkDir::new(&checkout) {
            let entry = entry?;
            if !entry.file_type().is_dir() {
                names.insert(entry.path().strip_prefix(&checkout)?.to_owned());
            }
        }
        ensure!(revision_of(&checkout, &names)? == revision, "{mismatch}");
        Ok(())
    })?;
    Ok(checkout)
}

fn revision_of(root: &Path, names: &BTreeSet<PathBuf>) -> Result<Id> {
    let describe = |path: &Path| -> std::io::Result<(EntryKind, blake3::Hash)> {
        if path.is_symlink() {
            return Ok((
                EntryKind::Link,
                blake3::hash(fs::read_link(path)?.as_os_str().as_bytes()),
            ));
        }
        let kind = if mode(path)? == 0o644 { EntryKind::Blob } else { EntryKind::BlobExecutable };
        Ok((kind, blake3::Hasher::new().update_reader(File::open(path)?)?.finalize()))
    };
    let files = names.iter().map(|name| {
        let path = root.join(name);
        let description = describe(&path)
            .map_err(|cause| bad_input!("cannot read {}: {cause}", path.display()))?;
        Ok((name.clone(), description))
    });
    Ok(snapshot::revision(&files.collect::<Result<_>>()?))
}

/// The mode to store for a file. As in git, only the owner's execute bit matters.
fn mode(path: &Path) -> std::io::Result<u32> {
    Ok(if fs::metadata(path)?.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 })
}

fn copy_file(from: &Path, to: &Path) -> Result<()> {
    files::create_dir(to.parent().unwrap_or(to))?;
    let copy = || {
        if from.is_symlink() {
            return symlink(fs::read_link(from)?, to);
        }
        fs::copy(from, to)?;
        fs::set_permissions(to, Permissions::from_mode(mode(from)?))
    };
    copy().with_context(|| format!("cannot copy {}", from.display()))
}
