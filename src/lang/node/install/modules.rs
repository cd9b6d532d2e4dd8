//! Reads, links and copies `node_modules` folders. Sandboxed code wrote them, so no link is followed out of
//! the copy of the target that they are in.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::manifest::Manifest;
use super::{MODULES, joined};
use crate::base::files;
use crate::record::Package;

/// The real path of a folder from `root`, if it exists and is inside `root`.
fn resolve(root: &Path, path: &str) -> Option<String> {
    let real = root.join(path).canonicalize().ok().filter(|real| real.is_dir())?;
    Some(real.strip_prefix(root.canonicalize().ok()?).ok()?.to_str()?.to_owned())
}

/// The folders in which Node looks for the dependencies of the package at `path`, the nearest first.
fn search_path(path: &str) -> impl Iterator<Item = String> {
    Path::new(path).ancestors().map(|folder| joined(&folder.to_string_lossy(), MODULES))
}

/// The installed packages that `members` need, each after its own dependencies.
pub fn installed(root: &Path, members: &[&Manifest], with_development: bool) -> Vec<Manifest> {
    let mut seen: BTreeSet<String> = members.iter().map(|one| one.path.clone()).collect();
    let found = |owner: &Manifest, with_development| {
        let find = |name: String| {
            search_path(&owner.path).find_map(|folder| resolve(root, &joined(&folder, &name)))
        };
        Vec::from_iter(owner.dependencies(with_development).into_iter().filter_map(find))
    };
    let direct = members.iter().flat_map(|member| found(member, with_development));
    let mut waiting: Vec<(String, Option<Manifest>)> = direct.map(|path| (path, None)).collect();
    let mut ordered = Vec::new();
    while let Some((path, ready)) = waiting.pop() {
        if let Some(manifest) = ready {
            ordered.push(manifest);
        } else if seen.insert(path.clone())
            && let Ok(manifest) = Manifest::read(root, &path)
        {
            let own = found(&manifest, false);
            waiting.push((path, Some(manifest)));
            waiting.extend(own.into_iter().map(|path| (path, None)));
        }
    }
    ordered
}

/// The name and the folder of each package that the package at `path` can import, the nearest first.
pub fn visible(root: &Path, path: &str) -> Vec<(String, PathBuf)> {
    let names = |folder: &str| {
        let entries = resolve(root, folder).and_then(|real| fs::read_dir(root.join(real)).ok());
        let entries = entries.into_iter().flatten().flatten();
        Vec::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()))
    };
    let mut all = Vec::new();
    for folder in search_path(path) {
        for name in names(&folder).into_iter().filter(|name| !name.starts_with('.')) {
            let full = match name.starts_with('@') {
                true => {
                    names(&joined(&folder, &name)).iter().map(|one| joined(&name, one)).collect()
                }
                false => vec![name],
            };
            all.extend(full.into_iter().map(|name| (name.clone(), root.join(&folder).join(name))));
        }
    }
    all
}

/// Makes a `node_modules` in `folder` from which a program can import the packages in the copy at `root`, and
/// their dependencies.
pub fn link_packages(folder: &Path, packages: &[Package], root: &Path) -> Result<()> {
    let own = packages.iter().map(|one| (one.name.clone(), root.join(&one.path)));
    link(folder, own.chain(packages.iter().flat_map(|one| visible(root, &one.path))))
}

/// Links each name in `folder/node_modules`, unless it is there already. A link within `folder` is relative.
pub fn link(folder: &Path, all: impl IntoIterator<Item = (String, PathBuf)>) -> Result<()> {
    files::create_dir(&folder.join(MODULES))?;
    for (name, real) in all {
        let link = folder.join(MODULES).join(&name);
        let up = PathBuf::from("../".repeat(name.split('/').count()));
        let real = real.strip_prefix(folder).map_or(real.clone(), |inside| up.join(inside));
        files::create_dir(link.parent().unwrap_or(folder))?;
        if link.symlink_metadata().is_err() {
            symlink(real.components().as_path(), link)?;
        }
    }
    Ok(())
}

/// The outermost `node_modules` folders under `root`, by their paths from it.
pub fn folders(root: &Path) -> Vec<String> {
    let (mut entries, mut found) = (WalkDir::new(root).into_iter(), Vec::new());
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else { continue };
        if entry.file_type().is_dir() && entry.file_name() == MODULES {
            found.extend(
                entry.path().strip_prefix(root).ok().and_then(Path::to_str).map(String::from),
            );
            entries.skip_current_dir();
        }
    }
    found
}

/// Gives the copy of the target at `to` the `node_modules` at `path` in the copy at `from`. If `is_shared`, it
/// only links to the packages there. Either way, a link to a member of the workspace leads to the one in `to`.
pub fn carry(from: &Path, to: &Path, path: &str, is_shared: bool) -> Result<()> {
    let parent = Path::new(path).parent().and_then(Path::to_str).unwrap_or_default();
    if resolve(from, path).as_deref() != Some(path)
        || resolve(to, parent).as_deref() != Some(parent)
    {
        return Ok(());
    }
    let (from, to) = (from.join(path), to.join(path));
    fs::remove_file(&to).or_else(|_| files::remove_tree(&to))?;
    if is_shared { share(&from, &to) } else { files::copy_tree(&from, &to) }
}

fn share(from: &Path, to: &Path) -> Result<()> {
    files::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        if kind.is_dir() && name.as_encoded_bytes().starts_with(b"@") {
            share(&entry.path(), &to.join(name))?;
        } else {
            symlink(fs::read_link(entry.path()).unwrap_or(entry.path()), to.join(name))?;
        }
    }
    Ok(())
}
