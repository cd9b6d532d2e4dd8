//! Finds files that a snapshot refers to but does not hold, and that therefore cannot be examined.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use super::submodules;
use crate::record::Note;

const LFS_HEADER: &[u8] = b"version https://git-lfs.github.com/spec/";
/// The size limit for a pointer file, from the Git LFS specification.
const LONGEST_LFS_POINTER: u64 = 1024;
const MOST_NAMED: usize = 100;

const LINK: &str = "it is a link to something outside the snapshot; copy that in, or give a folder that holds both";
const POINTER: &str =
    "it is a Git LFS pointer; run `git lfs pull` in a clone, and give that folder";
const SUBMODULE: &str = "it is a submodule that is not checked out; run `git submodule update --init --recursive`, or for a URL add --recurse-submodules";
const SECRET: &str = "it may hold a key or a credential, and git does not track it; if it is no secret, `git add` it";

pub fn find(checkout: &Path, secrets: &BTreeSet<PathBuf>) -> Result<Vec<Note>> {
    let root = checkout.canonicalize()?;
    let mut found: BTreeSet<_> = secrets.iter().map(|file| (SECRET, root.join(file))).collect();
    for entry in WalkDir::new(&root) {
        let entry = entry?;
        let path = entry.path();
        if entry.path_is_symlink() {
            let is_inside = path.canonicalize().is_ok_and(|real| real.starts_with(&root));
            found.extend((!is_inside).then(|| (LINK, path.to_owned())));
        } else if entry.file_name() == ".gitmodules" {
            let folders =
                submodules::listed(path).into_iter().map(|(_, name)| path.with_file_name(name));
            let empty = folders.filter(|folder| folder.symlink_metadata().is_err());
            found.extend(empty.map(|folder| (SUBMODULE, folder)));
        } else if is_lfs_pointer(&entry)? {
            found.insert((POINTER, path.to_owned()));
        }
    }
    let mut notes = Vec::new();
    for why in [LINK, POINTER, SUBMODULE, SECRET] {
        let paths = found.iter().filter(|(reason, _)| *reason == why);
        let mut names = paths.filter_map(|(_, path)| path.strip_prefix(&root).ok());
        notes.extend(
            names.by_ref().take(MOST_NAMED).map(|name| Note::new(name.to_string_lossy(), why)),
        );
        if let more @ 1.. = names.count() {
            notes.push(Note::new(format!("{more} other paths"), why));
        }
    }
    Ok(notes)
}

fn is_lfs_pointer(entry: &DirEntry) -> Result<bool> {
    Ok(entry.file_type().is_file()
        && entry.metadata()?.len() < LONGEST_LFS_POINTER
        && fs::read(entry.path())?.starts_with(LFS_HEADER))
}
