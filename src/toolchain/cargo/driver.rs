//! The generated crate that depends on the target, and its lockfile.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;
use toml::{Table, Value};

use super::Rust;
use crate::base::error::bad_input;
use crate::base::{files, host, text};
use crate::record::Package;
use crate::toolchain::Blocked;

#[derive(Deserialize)]
pub struct Metadata {
    pub packages: Vec<CargoPackage>,
    workspace_default_members: Vec<String>,
}

#[derive(Deserialize)]
pub struct CargoPackage {
    id: String,
    pub name: String,
    pub version: String,
    manifest_path: PathBuf,
    targets: Vec<CargoTarget>,
}

#[derive(Deserialize)]
pub struct CargoTarget {
    pub name: String,
    kind: Vec<String>,
}

impl Metadata {
    pub fn read(cargo_metadata: &mut Command) -> Result<Self> {
        Ok(serde_json::from_slice(&host::output(cargo_metadata.arg("--format-version=1"))?)?)
    }
}

impl CargoPackage {
    pub fn folder(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(&self.manifest_path)
    }
}

impl CargoTarget {
    pub fn is_library(&self) -> bool {
        self.kind.iter().any(|kind| matches!(kind.as_str(), "lib" | "rlib"))
    }
}

/// The libraries that `cargo build` would build in the target.
pub fn libraries(rust: &Rust, checkout: &Path) -> Result<Vec<Package>> {
    let metadata =
        Metadata::read(rust.cargo("metadata", checkout).args(["--no-deps", "--offline"]));
    let metadata = metadata.map_err(|cause| {
        let complaint = without_path(&cause.to_string(), checkout);
        if complaint.contains("failed to find a workspace root") {
            return bad_input!(
                "the target is a member of a workspace; give the workspace's root folder instead"
            );
        }
        Blocked::does_not_build(format!("cargo cannot read the target's Cargo.toml:\n{complaint}"))
    })?;
    let members =
        metadata.packages.iter().filter(|one| metadata.workspace_default_members.contains(&one.id));
    let library = |package: &CargoPackage| {
        Some(Package {
            name: package.name.clone(),
            version: package.version.clone(),
            library: package
                .targets
                .iter()
                .find(|target| target.is_library())?
                .name
                .replace('-', "_"),
            path: package.folder().strip_prefix(checkout).ok()?.to_str()?.to_owned(),
        })
    };
    let libraries: Vec<Package> = members.filter_map(library).collect();
    if libraries.is_empty() {
        return Err(bad_input!(
            "the target has no library for a reproducer to call; \
             programs and procedural macros are not supported, so move the code into a src/lib.rs"
        ));
    }
    Ok(libraries)
}

/// Resolves the dependencies, keeping the versions in the target's own lockfile if it has one.
pub fn resolve(
    rust: &Rust,
    checkout: &Path,
    packages: &[Package],
    scratch: &Path,
) -> Result<String> {
    write(scratch, manifest(checkout, packages)?)?;
    let (theirs, ours) = (checkout.join("Cargo.lock"), scratch.join("Cargo.lock"));
    if theirs.is_file() && !theirs.is_symlink() {
        files::write(&ours, fs::read(theirs)?)?;
    }
    host::output(&mut rust.cargo("fetch", scratch))
        .map_err(|cause| cannot_fetch(&cause, checkout))?;
    Ok(fs::read_to_string(ours)?)
}

pub fn cannot_fetch(cause: &anyhow::Error, checkout: &Path) -> anyhow::Error {
    let complaint = without_path(&cause.to_string(), checkout);
    Blocked::does_not_build(format!("cargo cannot fetch the target's dependencies:\n{complaint}"))
}

/// Makes cargo's messages speak of the target's files, not of their copy in the cache.
pub fn without_path(message: &str, checkout: &Path) -> String {
    let checkout = checkout.to_string_lossy();
    let relative = checkout.trim_start_matches('/');
    let message = message.replace(&format!("{checkout}/"), "").replace(&format!("{relative}/"), "");
    message.replace(&format!(" ({checkout})"), "")
}

/// Writes an empty library crate with these sections in its manifest.
pub fn write(folder: &Path, sections: Table) -> Result<()> {
    let mut manifest = toml::toml! {
        [package]
        name = "stakeout-driver"
        version = "0.0.0"
        edition = "2021"
        [lib]
        path = "lib.rs"
        [workspace]
    };
    manifest.extend(sections);
    files::write(&folder.join("lib.rs"), "")?;
    files::write(&folder.join("Cargo.toml"), manifest.to_string())
}

/// The sections that depend on the target, with its own release settings and patches.
pub fn manifest(checkout: &Path, packages: &[Package]) -> Result<Table> {
    let source =
        text::decode(&files::read_input(&checkout.join("Cargo.toml"), 4 << 20)?, "Cargo.toml")?;
    let theirs: Table = text::parse_toml(&source, "Cargo.toml")?;
    let absolute = |path: &str| Value::from(checkout.join(path).to_string_lossy().into_owned());

    let dependencies = packages.iter().map(|package| {
        let dependency = Table::from_iter([("path".to_owned(), absolute(&package.path))]);
        (package.name.clone(), dependency.into())
    });
    let dependencies = Table::from_iter(dependencies);

    let mut patch = theirs.get("patch").and_then(Value::as_table).cloned().unwrap_or_default();
    let sources = patch.iter_mut().filter_map(|(_, source)| source.as_table_mut());
    for path in sources.flatten().filter_map(|(_, dependency)| dependency.get_mut("path")) {
        *path = absolute(path.as_str().unwrap_or_default());
    }

    // Line tables place a failure. None of these settings changes what safe code does.
    let observable = toml::toml! { debug = "line-tables-only" strip = false lto = false split-debuginfo = "off" };
    let release = theirs.get("profile").and_then(|profiles| profiles.get("release")?.as_table());
    let mut release = release.cloned().unwrap_or_default();
    release.extend(observable.clone());
    let overrides = release.get_mut("package").and_then(Value::as_table_mut).into_iter().flatten();
    for settings in overrides.filter_map(|(_, settings)| settings.as_table_mut()) {
        settings.retain(|key, _| !observable.contains_key(key));
    }
    Ok(toml::toml! {
        dependencies = dependencies
        patch = patch
        [profile]
        release = release
        dev = observable
    })
}
