//! The target's files, kept on a branch of their own so that the hub is all a worker needs.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use gix::ObjectId;
use gix::objs::tree::EntryKind;
use walkdir::WalkDir;

use super::objects::{self, CommitWriter};
use super::{Hub, branch, open_repo};
use crate::base::{files, text};
use crate::record::{Id, Pin};

pub fn store(repo: &gix::Repository, checkout: &Path, pin: &Pin) -> Result<ObjectId> {
    let mut writer = CommitWriter::new(repo, None)?;
    for entry in WalkDir::new(checkout) {
        let entry = entry?;
        let path = entry.path();
        let name = path.strip_prefix(checkout)?.as_os_str().as_bytes().into();
        if entry.file_type().is_symlink() {
            writer.put(name, EntryKind::Link, fs::read_link(path)?.as_os_str().as_bytes())?;
        } else if entry.file_type().is_file() {
            let is_executable = fs::metadata(path)?.permissions().mode() & 0o100 != 0;
            let kind = if is_executable { EntryKind::BlobExecutable } else { EntryKind::Blob };
            writer.put(name, kind, &fs::read(path)?)?;
        }
    }
    writer.commit(
        &pin.provenance.worker,
        &format!("Snapshot of {}\n", text::one_line(&pin.source, 200)),
    )
}

impl Hub {
    /// Writes a snapshot's files into the empty folder `to`.
    pub fn export_snapshot(hub: &Path, revision: Id, to: &Path) -> Result<()> {
        let repo = open_repo(hub)?;
        let branch = branch::of_snapshot(revision);
        let commit = branch::tip(&repo, &branch)?.with_context(|| {
            format!(
                "the hub lacks {branch}; copy a hub with all its branches (`git clone --mirror`)"
            )
        })?;
        let tree = objects::tree_of(&repo, commit)?;
        let files = objects::changed_files(&repo, repo.empty_tree().id, tree)?;
        // Every folder exists before any link does, so nothing can be written through a link.
        let mut paths = Vec::new();
        for file in &files {
            let name = Path::new(OsStr::from_bytes(&file.path));
            let is_plain = |part| matches!(part, Component::Normal(name) if name != ".git");
            ensure!(name.components().all(is_plain), "the snapshot has an unsafe path, {name:?}");
            files::create_dir(&to.join(name.parent().unwrap_or(Path::new(""))))?;
            paths.push(to.join(name));
        }
        for (file, path) in files.iter().zip(paths) {
            let blob = repo.find_blob(file.blob.context("an empty tree has nothing to remove")?)?;
            write_new(&path, file.kind, &blob.data)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

fn write_new(path: &Path, kind: EntryKind, contents: &[u8]) -> std::io::Result<()> {
    if kind == EntryKind::Link {
        return symlink(OsStr::from_bytes(contents), path);
    }
    let mode = if kind == EntryKind::BlobExecutable { 0o755 } else { 0o644 };
    File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(contents)
}
