//! The npm packages from which contracts import. Only their Solidity files are used.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde_json::{Map, Value};
use walkdir::{DirEntry, WalkDir};

use super::config::DEPENDENCIES;
use crate::base::{files, text};
use crate::lang::node::project::npm;
use crate::record::ProjectPin;
use crate::record::{Package, Toolchain};
use crate::sandbox::{MIB, Sandbox};
use crate::toolchain::built;

const MODULES: &str = "node_modules";

/// A comment, or an import with its path as group 1.
static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(r#"//.*|/\*(?s:.*?)\*/|\bimport\b[^;"']*["']([^"'\n]+\.sol)["']"#)
});

/// The paths that a source imports.
pub fn imports(source: &str) -> impl Iterator<Item = &str> {
    IMPORT.captures_iter(source).filter_map(|found| Some(found.get(1)?.as_str()))
}

/// A source in which each imported path is replaced by what `new_path` gives for it, if anything.
pub fn rewrite_imports(source: &str, new_path: impl Fn(&str) -> Option<String>) -> String {
    let paths: Vec<_> = IMPORT.captures_iter(source).filter_map(|found| found.get(1)).collect();
    let mut rewritten = source.to_owned();
    for path in paths.iter().rev() {
        if let Some(new) = new_path(path.as_str()) {
            rewritten.replace_range(path.range(), &new);
        }
    }
    rewritten
}

fn is_solidity(entry: &DirEntry) -> bool {
    entry.file_type().is_file() && entry.path().extension().is_some_and(|ending| ending == "sol")
}

/// The path and text of each Solidity file that is not a dependency's.
pub fn own_sources(checkout: &Path) -> impl Iterator<Item = (String, String)> {
    let is_own = |entry: &DirEntry| {
        entry.depth() != 1 || !DEPENDENCIES.iter().any(|name| entry.file_name() == *name)
    };
    let entries = WalkDir::new(checkout).into_iter().filter_entry(is_own).flatten();
    entries.filter(is_solidity).filter_map(move |entry| {
        let name = entry.path().strip_prefix(checkout).ok()?.to_str()?;
        let bytes = files::read_inside(checkout, name, 64 * MIB).ok()?;
        Some((name.to_owned(), String::from_utf8_lossy(&bytes).into_owned()))
    })
}

/// The package that a path starts with.
fn package_of(path: &str) -> String {
    let parts = if path.starts_with('@') { 2 } else { 1 };
    path.split('/').take(parts).collect::<Vec<_>>().join("/")
}

/// Pins those of the packages in `package.json` that the contracts or their remappings name.
pub fn survey(checkout: &Path, name: &str, scratch: &Path) -> Result<ProjectPin> {
    let read = |name: &str| {
        String::from_utf8_lossy(&files::read_inside(checkout, name, 64 * MIB).unwrap_or_default())
            .into_owned()
    };
    let mut named = BTreeSet::new();
    // A Foundry project has the rest of what it imports in `lib/`.
    let settings = read("foundry.toml") + &read("remappings.txt");
    if settings.is_empty() || settings.contains(MODULES) {
        for (_, source) in own_sources(checkout) {
            named.extend(imports(&source).map(package_of));
        }
        let remapped = text::pattern(r"node_modules/([\w@./-]+)");
        named.extend(remapped.captures_iter(&settings).map(|found| package_of(&found[1])));
    }
    let manifest: Value = serde_json::from_str(&read("package.json")).unwrap_or_default();
    let sections = ["peerDependencies", "devDependencies", "dependencies"];
    let listed = sections.iter().filter_map(|section| manifest[section].as_object().cloned());
    let mut wanted: Map<String, Value> =
        listed.flatten().filter(|(name, _)| named.contains(name)).collect();
    if wanted.keys().all(|name| checkout.join(MODULES).join(name).exists()) {
        wanted.clear();
    }
    Ok(ProjectPin {
        folder: String::new(),
        toolchain: Toolchain::Foundry,
        versions: BTreeMap::new(),
        packages: vec![Package { name: name.to_owned(), ..Package::default() }],
        lockfile: npm::resolve(&wanted, &read(npm::LOCKFILE), scratch)
            .map_err(npm::cannot_fetch)?,
    })
}

/// Copies the pinned packages' contracts into `root/node_modules`.
pub fn provide(sandbox: &Sandbox, lockfile: &str, root: &Path) -> Result<()> {
    if lockfile.is_empty() {
        return Ok(());
    }
    let installed = built::cached("node", &[lockfile], sandbox, |folder| {
        npm::install(&npm::locked(lockfile), lockfile, folder).map_err(npm::cannot_fetch)
    })?;
    // The target's own `node_modules` may hold links, through which nothing must be written.
    files::remove_tree(&root.join(MODULES))?;
    for entry in WalkDir::new(installed.join(MODULES)).into_iter().flatten().filter(is_solidity) {
        let contents = files::read_input(entry.path(), 64 * MIB)?;
        files::write(&root.join(entry.path().strip_prefix(&installed)?), contents)?;
    }
    Ok(())
}

/// The packages in `root/node_modules` that have contracts.
pub fn names(root: &Path) -> Vec<String> {
    let modules = root.join(MODULES);
    let entries = WalkDir::new(&modules).into_iter().flatten().filter(is_solidity);
    let name =
        |entry: DirEntry| Some(package_of(entry.path().strip_prefix(&modules).ok()?.to_str()?));
    entries.filter_map(name).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn imports_are_found_in_each_form_but_not_in_comments() {
    let source =
        "import 'a/A.sol';\n// import \"b/B.sol\";\nimport {\n C,\n D\n} from \"@c/d/C.sol\";";
    let packages: Vec<_> = imports(source).map(package_of).collect();
    assert_eq!(packages, ["a", "@c/d"]);
}
