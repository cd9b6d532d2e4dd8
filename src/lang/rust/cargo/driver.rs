//! The generated crate that depends on the target, and its lockfile.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use toml::{Table, Value};

use super::extras::Extras;
use super::pinned::{Features, features_of};
use super::{Rust, errors};
use crate::base::{files, host, text};
use crate::record::Package;

pub const LOCKFILE: &str = "Cargo.lock";

/// What a driver depends on.
#[derive(Clone, Copy)]
pub struct Driver<'a> {
    pub checkout: &'a Path,
    /// The workspace's root, from the checkout's.
    pub workspace: &'a str,
    pub packages: &'a [Package],
    /// The features that are on besides those of the `extras`.
    pub features: &'a Features,
    pub extras: &'a Extras,
}

impl Driver<'_> {
    /// The manifest's sections: a dependency on the copy of the target at `root`, with the target's own
    /// release profile and patches.
    pub fn sections(&self, root: &Path) -> Result<Table> {
        let name = Path::new(self.workspace).join("Cargo.toml").to_string_lossy().into_owned();
        let source = text::decode(&files::read_inside(self.checkout, &name, 4 << 20)?, &name)?;
        let theirs: Table = text::parse_toml(&source, &name)?;
        let absolute = |path: &Path| Value::from(root.join(path).to_string_lossy().into_owned());

        let pinned = self.packages.iter().map(|package| (&package.name, Path::new(&package.path)));
        let members =
            self.extras.members.iter().map(|(name, folder)| (name, PathBuf::as_path(folder)));
        let features = self.features | &self.extras.features;
        let mut dependencies = self.extras.from_registry.clone();
        for (name, folder) in pinned.chain(members) {
            let features: Vec<&str> = features_of(&features, name).collect();
            let dependency = [("path", absolute(folder)), ("features", features.into())];
            let dependency = Table::from_iter(dependency.map(|(key, value)| (key.into(), value)));
            dependencies.insert(name.clone(), dependency.into());
        }

        let mut patch = theirs.get("patch").and_then(Value::as_table).cloned().unwrap_or_default();
        let sources = patch.iter_mut().filter_map(|(_, source)| source.as_table_mut());
        for path in sources.flatten().filter_map(|(_, dependency)| dependency.get_mut("path")) {
            *path = absolute(&Path::new(self.workspace).join(path.as_str().unwrap_or_default()));
        }

        // Line tables are needed to locate a failure. None of these settings changes what safe code does.
        let observable = toml::toml! { debug = "line-tables-only" strip = false lto = false split-debuginfo = "off" };
        let release = theirs.get("profile").and_then(|all| all.get("release")?.as_table());
        let mut release = release.cloned().unwrap_or_default();
        release.extend(observable.clone());
        let overrides = release.get_mut("package").and_then(Value::as_table_mut);
        for settings in overrides.into_iter().flatten().filter_map(|(_, one)| one.as_table_mut()) {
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

    /// Writes the driver in `folder`, and returns its lockfile. That keeps the versions in `start`, and
    /// has only the packages that this driver needs.
    pub fn resolve(&self, rust: &Rust, start: Option<&str>, folder: &Path) -> Result<String> {
        write(folder, self.sections(self.checkout)?)?;
        match start {
            Some(start) => files::write(&folder.join(LOCKFILE), start)?,
            None => drop(fs::remove_file(folder.join(LOCKFILE))),
        }
        let mut update = rust.cargo("update", folder);
        // What the target does not lock should be a version that its toolchain can compile.
        update.arg("--workspace").env("CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "fallback");
        host::output(update.arg("--quiet"))
            .map_err(|cause| errors::cannot_fetch(&cause, self.checkout))?;
        Ok(fs::read_to_string(folder.join(LOCKFILE))?)
    }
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
