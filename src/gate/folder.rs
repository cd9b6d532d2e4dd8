//! Reads a reproducer's folder within limits, and writes a clean copy.

use std::path::Path;

use anyhow::Result;
use walkdir::WalkDir;

use crate::base::error::bad_input;
use crate::base::files;
use crate::record::{Files, layout};

const MOST_FILES: usize = 100;
const MOST_BYTES: u64 = 4 << 20;

/// Reads a reproducer's files, except hidden ones. `name` is how error messages refer to the folder.
pub fn read_folder(folder: &Path, name: &str) -> Result<Files> {
    if !folder.is_dir() {
        return Err(bad_input!(
            "{name} is not a folder; a reproducer is a folder with a repro.toml"
        ));
    }
    let mut contents = Files::new();
    let mut room = MOST_BYTES;
    let visible = WalkDir::new(folder).min_depth(1).into_iter().filter_entry(|entry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    });
    for (seen, entry) in visible.enumerate() {
        let entry = entry.map_err(|cause| bad_input!("cannot read {name}: {cause}"))?;
        let path = entry.path().strip_prefix(folder)?.to_string_lossy().into_owned();
        if seen >= MOST_FILES || entry.metadata()?.len() > room {
            return Err(bad_input!(
                "{name} is over the limit of {MOST_FILES} files or {} MiB; leave build output out of it",
                MOST_BYTES >> 20
            ));
        }
        if entry.file_type().is_dir() {
            continue;
        }
        if !entry.file_type().is_file() {
            return Err(bad_input!("{name}/{path} is a link or a special file; use a plain file"));
        }
        if !layout::is_storable(&path) {
            return Err(bad_input!("rename {name}/{path}: use letters, digits, `.`, `-` and `_`"));
        }
        let bytes = files::read_inside(folder, &path, room)?;
        room -= bytes.len() as u64;
        contents.insert(path, bytes);
    }
    Ok(contents)
}

/// Applies the rules of [`read_folder`] to files that did not come from it.
pub fn check_contents(contents: &Files) -> Result<()> {
    let bytes: usize = contents.values().map(Vec::len).sum();
    let fits = contents.len() <= MOST_FILES && bytes as u64 <= MOST_BYTES;
    if !fits || !contents.keys().all(|name| layout::is_storable(name)) {
        return Err(bad_input!("the reproducer is over the limits, or has a file with a bad name"));
    }
    Ok(())
}

pub fn write_folder(folder: &Path, contents: &Files) -> Result<()> {
    contents.iter().try_for_each(|(name, bytes)| files::write(&folder.join(name), bytes))
}
