//! Which of a folder's files belong in its snapshot.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::source::Fetched;
use crate::base::error::bad_input;
use crate::base::{dirs, host};

const MOST_FILES: usize = 200_000;
const MOST_BYTES: u64 = 2 << 30;

/// Paths from the folder's root: what git tracks, and whatever else it does not ignore.
pub fn list(fetched: &Fetched, hub: Option<&Path>) -> Result<BTreeSet<PathBuf>> {
    let root = &fetched.folder;
    let tracked = if fetched.is_published { None } else { tracked_files(root) };
    if let Some(file) =
        tracked.iter().flatten().find(|file| file.iter().any(|part| part == dirs::PROJECT))
    {
        return Err(bad_input!(
            "git tracks {} in the target, where it could publish findings or pose as an audit; \
             remove it with `git rm -r --cached {}`",
            file.display(),
            dirs::PROJECT
        ));
    }

    let honours_git = !fetched.is_published;
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false)
        .git_ignore(honours_git)
        .git_exclude(honours_git)
        .git_global(honours_git);
    walk.parents(tracked.is_some()).require_git(tracked.is_some()).current_dir(root);
    let own = [hub.and_then(|hub| hub.canonicalize().ok()), dirs::cache().ok(), dirs::state().ok()];
    walk.filter_entry(move |entry| {
        !is_never_source(entry.path()) && !own.iter().flatten().any(|own| own == entry.path())
    });

    let walked = walk.build().map(|entry| -> Result<PathBuf> {
        let entry = entry.map_err(|cause| bad_input!("cannot read the target: {cause}"))?;
        Ok(entry.path().strip_prefix(root)?.to_owned())
    });
    let mut files = BTreeSet::new();
    let mut bytes = 0;
    for file in walked.chain(tracked.into_iter().flatten().map(Ok)) {
        let file = file?;
        // A tracked file may have been deleted, or its folder replaced by a link to somewhere else.
        let path = root.join(&file);
        let Ok(metadata) = path.symlink_metadata() else { continue };
        let is_in_place = || {
            path.parent()
                .is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder))
        };
        if (metadata.is_file() || metadata.is_symlink()) && !files.contains(&file) && is_in_place()
        {
            files.insert(file);
            bytes += metadata.len();
        }
        if files.len() > MOST_FILES || bytes > MOST_BYTES {
            return Err(bad_input!(
                "the target is over the limit of {MOST_FILES} files or {} GiB; \
                 list build output and data in its .gitignore",
                MOST_BYTES >> 30
            ));
        }
    }
    Ok(files)
}

/// `None` outside a git repository.
fn tracked_files(root: &Path) -> Option<Vec<PathBuf>> {
    let names = host::output(host::git().current_dir(root).args([
        "ls-files",
        "-z",
        "--recurse-submodules",
    ]))
    .ok()?;
    let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Some(names.map(|name| PathBuf::from(OsStr::from_bytes(name))).collect())
}

/// Left out even where no `.gitignore` says so, unless git tracks it.
fn is_never_source(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let holds_secrets = name == ".env" || name.starts_with(".env.");
    let is_bookkeeping = [".git", dirs::PROJECT, ".cargo-ok"].contains(&name.as_ref());
    holds_secrets || is_bookkeeping || path.join("CACHEDIR.TAG").exists()
}
