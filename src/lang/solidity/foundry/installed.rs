//! The dependencies that are installed on disk in folders that git ignores, such as Soldeer's.
//!
//! This runs before the snapshot and its sandbox exist, so it cannot ask forge where they are.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::layout::{self, MODULES};
use super::lockfiles::read_text;
use super::paths::{self, join};
use super::{CONFIG, REMAPPINGS, copy, packages};

/// See [`Language::installed`](crate::lang::Language::installed).
pub fn files(root: &Path, listed: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let manifests =
        listed.iter().filter_map(|file| file.to_str()).filter(|it| super::is_manifest(it));
    let projects: BTreeSet<&str> = manifests.map(paths::parent).collect();
    let mut folders: BTreeSet<String> =
        projects.into_iter().flat_map(|it| named(root, it)).collect();
    // If some of a folder's contracts are listed, then the others are ignored on purpose.
    folders.retain(|folder| {
        let inside = listed.range(PathBuf::from(folder)..).take_while(|it| it.starts_with(folder));
        !folder.starts_with("..") && !inside.into_iter().any(|file| copy::is_solidity(file))
    });
    let mut found = Vec::new();
    for folder in folders {
        // A package manager may install a link to a folder in its store.
        let Ok(real) = root.join(&folder).canonicalize() else { continue };
        if !real.starts_with(root) || real == root {
            continue;
        } else if real != root.join(&folder) {
            if !real.components().any(|part| part.as_os_str() == MODULES) {
                continue;
            }
            found.push(root.join(&folder));
        }
        let entries = WalkDir::new(real).into_iter().filter_entry(|entry| {
            entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
        });
        let is_needed = |path: &PathBuf| {
            copy::is_solidity(path) || path.ends_with(CONFIG) || path.ends_with(REMAPPINGS)
        };
        found.extend(entries.flatten().map(walkdir::DirEntry::into_path).filter(is_needed));
    }
    found.iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.to_owned())).collect()
}

/// The folder of each dependency of the project in `project`, except those that come from npm's registry.
fn named(root: &Path, project: &str) -> Vec<String> {
    let config: toml::Table = read_text(root, &join(project, CONFIG)).parse().unwrap_or_default();
    let lines = read_text(root, &join(project, REMAPPINGS));
    let list = |key: &str| {
        let list = config.get("profile").and_then(|all| all.get("default")?.get(key)?.as_array());
        list.into_iter().flatten().filter_map(toml::Value::as_str)
    };
    let libs = list("libs").chain(["lib", "dependencies"]).map(|name| join(project, name));
    let children = libs.filter(|folder| !paths::is_in(project, folder)).flat_map(|folder| {
        let entries = fs::read_dir(root.join(&folder)).into_iter().flatten().flatten();
        entries.filter_map(move |entry| Some(join(&folder, entry.file_name().to_str()?)))
    });
    let remappings = lines.lines().chain(list("remappings")).filter_map(layout::parts_of);
    let remapped = remappings.map(|(_, _, path)| path.trim());
    let remapped = remapped.filter(|path| !path.split('/').take(1).any(layout::is_for_tools));
    let own = children.chain(remapped.map(|path| join(project, path)));
    let mut folders: Vec<_> = own.filter(|it| !it.split('/').any(|part| part == MODULES)).collect();
    for (name, range) in paths::ancestors(project).flat_map(|it| packages::declared(root, it)) {
        let above = paths::ancestors(project).filter(|_| packages::is_address(&range));
        folders.extend(above.map(|folder| join(folder, &format!("{MODULES}/{name}"))));
    }
    folders
}
