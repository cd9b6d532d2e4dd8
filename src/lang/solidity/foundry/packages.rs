//! The npm packages that a project's contracts import. Only their Solidity files are used.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use super::imports::Import;
use super::layout::{self, DEPENDENCIES, Layout, MODULES};
use super::paths::{self, join};
use super::{copy, lockfiles, registry};
use crate::base::files;
use crate::sandbox::{MIB, Sandbox};
use crate::syntax::lists;

const MANIFEST: &str = "package.json";

/// Where a package comes from.
#[derive(Debug, PartialEq)]
pub enum Origin {
    /// The registry has it, at this version or range.
    Registry(String),
    /// It is this folder of the repository.
    Workspace(String),
    /// It is at this address, such as a git repository, which stakeout does not contact.
    Elsewhere(String),
}

/// The package that a path starts with.
pub fn package_of(path: &str) -> String {
    let parts = if path.starts_with('@') { 2 } else { 1 };
    path.split('/').take(parts).collect::<Vec<_>>().join("/")
}

/// The package that would supply an import, if that is not a file of the repository.
pub fn supplier(import: &Import) -> Option<String> {
    match import.file.split_once("node_modules/") {
        Some((_, inside)) => Some(package_of(inside)),
        None => {
            (import.is_missing && import.file == import.written).then(|| package_of(&import.file))
        }
    }
}

fn manifest(root: &Path, folder: &str) -> Value {
    serde_json::from_str(&lockfiles::read_text(root, &join(folder, MANIFEST))).unwrap_or_default()
}

/// The ranges that the `package.json` in `folder` asks for, by the packages' names.
pub fn declared(root: &Path, folder: &str) -> BTreeMap<String, String> {
    let manifest = manifest(root, folder);
    let sections = ["peerDependencies", "optionalDependencies", "devDependencies", "dependencies"];
    let listed = sections.iter().filter_map(|section| manifest[section].as_object()).flatten();
    listed.filter_map(|(name, range)| Some((name.clone(), range.as_str()?.to_owned()))).collect()
}

/// Whether a range is an address, such as `github:OWNER/NAME` or `OWNER/NAME`.
pub fn is_address(range: &str) -> bool {
    let is_known = ["npm:", "catalog:", "workspace:"].iter().any(|kind| range.starts_with(kind));
    range.contains([':', '/']) && !is_known
}

/// The folder of each package that is in the repository itself, by its name.
pub fn of_workspace(root: &Path) -> BTreeMap<String, String> {
    let is_own = |entry: &DirEntry| {
        entry.depth() == 0 || !lists(DEPENDENCIES, &entry.file_name().to_string_lossy())
    };
    let entries = WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_own).flatten();
    let member = |entry: DirEntry| {
        let folder = paths::parent(entry.path().strip_prefix(root).ok()?.to_str()?);
        Some((manifest(root, folder)["name"].as_str()?.to_owned(), folder.to_owned()))
    };
    entries.filter(|entry| entry.file_name() == MANIFEST).filter_map(member).collect()
}

/// Where the package `name` comes from, for a file in the first of `folders` that knows it.
pub fn origin(root: &Path, folders: &[&str], name: &str) -> Option<Origin> {
    let mut above = folders.iter().flat_map(|folder| paths::ancestors(folder));
    let asked = above.find_map(|folder| Some((folder, declared(root, folder).remove(name)?)));
    let member = || of_workspace(root).remove(name).map(Origin::Workspace);
    let Some((folder, range)) = asked else {
        let locked = lockfiles::version(root, folders.last()?, name, None);
        return locked.map(Origin::Registry).or_else(member);
    };
    if let Some(path) = ["file:", "link:", "portal:"].iter().find_map(|it| range.strip_prefix(it)) {
        return Some(Origin::Workspace(join(folder, path)));
    } else if is_address(&range) {
        return Some(Origin::Elsewhere(range));
    }
    let alias = range.strip_prefix("npm:").and_then(|alias| Some(alias.rsplit_once('@')?.0));
    match (lockfiles::version(root, folder, name, Some(&range)), alias) {
        (Some(version), Some(real)) => Some(Origin::Registry(format!("npm:{real}@{version}"))),
        (Some(version), None) => Some(Origin::Registry(version)),
        (None, _) => member().or(Some(Origin::Registry(range))),
    }
}

/// Copies the contracts of a lockfile's packages to the project's `node_modules` under `root`, and to each
/// one above it that the project's settings name. Returns the packages that have contracts.
pub fn provide(
    sandbox: &Sandbox,
    lockfile: &str,
    layout: &Layout,
    root: &Path,
) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    if lockfile.is_empty() {
        return Ok(names);
    }
    let remapped = layout.remappings.iter().filter_map(|one| Some(layout::parts_of(one)?.2));
    let named: Vec<&str> = remapped.chain(layout.libs.iter().map(String::as_str)).collect();
    let above = paths::ancestors(&layout.folder).map(|folder| join(folder, MODULES)).enumerate();
    let places: Vec<_> = above
        .filter(|(steps, place)| *steps == 0 || named.iter().any(|path| paths::is_in(path, place)))
        .collect();
    let modules = registry::modules(sandbox, lockfile)?;
    for entry in WalkDir::new(&modules).into_iter().flatten() {
        if entry.file_type().is_file() && copy::is_solidity(entry.path()) {
            let name = entry.path().strip_prefix(&modules)?;
            let source = files::read_input(entry.path(), 64 * MIB)?;
            places
                .iter()
                .try_for_each(|(_, at)| copy::write(&root.join(at).join(name), &source))?;
            names.insert(package_of(&name.to_string_lossy()));
        }
    }
    Ok(names)
}

/// Makes the imports of a package, also those that go through `node_modules`, lead to `folder`.
pub fn link(layout: &mut Layout, name: &str, folder: &str) {
    let installed = format!("{MODULES}/{name}/");
    for remapping in &mut layout.remappings {
        if let Some((start, path)) = remapping.split_once('=')
            && let Some((_, inside)) = path.split_once(&installed)
        {
            *remapping = format!("{start}={}{inside}", paths::as_prefix(folder));
        }
    }
    let prefix = format!("{name}/=");
    if !layout.remappings.iter().any(|one| one.starts_with(&prefix)) {
        layout.remappings.push(format!("{prefix}{}", paths::as_prefix(folder)));
    }
}
