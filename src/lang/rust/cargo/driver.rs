//! The generated crate that depends on the target, and its lockfile.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;
use toml::{Table, Value};

use super::{Project, Rust};
use crate::base::error::bad_input;
use crate::base::{files, host, text};
use crate::record::ProjectPin;
use crate::record::{Package, ReproSpec, Toolchain};
use crate::toolchain::Blocked;

#[derive(Deserialize)]
pub struct Metadata {
    pub packages: Vec<CargoPackage>,
    workspace_default_members: Vec<String>,
    resolve: Option<serde_json::Value>,
}

/// What a reproducer adds to the driver.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    /// The features to turn on, by the name of the target's package.
    features: BTreeMap<String, Vec<String>>,
    /// Members of the target's workspace that are not built by default, and their folders.
    members: BTreeMap<String, PathBuf>,
    from_registry: Table,
}

impl Extras {
    pub fn registry_names(&self) -> impl Iterator<Item = &String> {
        self.from_registry.keys()
    }

    /// Reads the extras from a reproducer's spec. The inner error names a feature that the target lacks.
    pub fn of(spec: &ReproSpec, project: &Project) -> Result<Result<Self, String>> {
        let members = read_workspace(&project.rust, &project.checkout)?.packages;
        let is_pinned = |name: &str| project.packages.iter().any(|package| package.name == name);
        let mut extras = Self::default();
        for (name, dependency) in spec.dependencies.iter() {
            let Some(member) = members.iter().find(|member| member.name == *name) else {
                let mut dependency = dependency.clone();
                dependency.version =
                    Some(dependency.version).filter(|one| !one.is_empty()).unwrap_or("*".into());
                extras.from_registry.insert(name.clone(), Value::try_from(dependency)?);
                continue;
            };
            extras.features.entry(name.clone()).or_default().extend(dependency.features.clone());
            if !is_pinned(name) {
                let folder = member.folder().strip_prefix(&project.checkout)?;
                extras.members.insert(name.clone(), folder.to_owned());
            }
        }
        for wanted in &spec.features {
            let (package, feature) = wanted.split_once('/').unwrap_or(("", wanted));
            let owners: Vec<&CargoPackage> = members
                .iter()
                .filter(|member| {
                    (package.is_empty() || package == member.name)
                        && member.features.contains_key(feature)
                        && (is_pinned(&member.name) || extras.members.contains_key(&member.name))
                })
                .collect();
            if owners.is_empty() {
                return Ok(Err(format!("the target has no feature `{wanted}`")));
            }
            for owner in owners {
                extras.features.entry(owner.name.clone()).or_default().push(feature.to_owned());
            }
        }
        // Sort the features, so that the same set shares one build in whatever order it was written.
        extras.features.values_mut().for_each(|features| features.sort());
        Ok(Ok(extras))
    }

    pub fn is_empty(&self) -> bool {
        self.features.is_empty() && self.from_registry.is_empty()
    }

    pub fn member_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.members.values()
    }
}

#[derive(Deserialize)]
pub struct CargoPackage {
    id: String,
    pub name: String,
    pub version: String,
    manifest_path: PathBuf,
    targets: Vec<CargoTarget>,
    features: BTreeMap<String, Vec<String>>,
    dependencies: Vec<CargoDependency>,
}

#[derive(Deserialize)]
struct CargoDependency {
    name: String,
    kind: Option<String>,
    path: Option<PathBuf>,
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

    /// The ids of the root package's direct dependencies.
    pub fn direct_dependencies(&self) -> Vec<String> {
        let resolve = self.resolve.as_ref().unwrap_or_default();
        let mut nodes = resolve["nodes"].as_array().into_iter().flatten();
        let root = nodes.find(|node| node["id"] == resolve["root"]).unwrap_or_default();
        serde_json::from_value(root["dependencies"].clone()).unwrap_or_default()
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

    pub fn is_macro(&self) -> bool {
        self.kind == ["proc-macro"]
    }
}

pub fn survey(checkout: &Path, wanted: &BTreeSet<String>, scratch: &Path) -> Result<ProjectPin> {
    let rust = Rust::locate()?;
    let packages = packages(&rust, checkout, wanted)?;
    let lockfile = resolve(&rust, checkout, &packages, scratch)?;
    Ok(ProjectPin {
        folder: String::new(),
        toolchain: Toolchain::Cargo,
        versions: rust.versions(),
        packages,
        lockfile,
    })
}

fn read_workspace(rust: &Rust, checkout: &Path) -> Result<Metadata> {
    let metadata =
        Metadata::read(rust.cargo("metadata", checkout).args(["--no-deps", "--offline"]));
    metadata.map_err(|cause| {
        let complaint = without_path(&cause.to_string(), checkout);
        if complaint.contains("failed to find a workspace root") {
            return bad_input!(
                "the target is a member of a workspace; give the workspace's root folder, and name the member with --package"
            );
        }
        let hint = match complaint.contains("registry index was not found") {
            true => {
                "\nName the registry in your own cargo settings; the target's .cargo/ is not read."
            }
            false => "",
        };
        Blocked::does_not_build(format!(
            "cargo cannot read the target's Cargo.toml:\n{complaint}{hint}"
        ))
    })
}

/// The libraries and programs that `cargo build` would build in the target, or else those that are `wanted`.
fn packages(rust: &Rust, checkout: &Path, wanted: &BTreeSet<String>) -> Result<Vec<Package>> {
    let metadata = read_workspace(rust, checkout)?;
    let names: Vec<&str> = metadata.packages.iter().map(|one| one.name.as_str()).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(bad_input!(
            "the target has no package `{unknown}`; it has {}",
            text::one_line(&names.join(", "), 1000)
        ));
    }
    let members = metadata.packages.iter().filter(|one| match wanted.is_empty() {
        true => metadata.workspace_default_members.contains(&one.id),
        false => wanted.contains(&one.name),
    });
    let mut needed = members
        .clone()
        .flat_map(|one| &one.dependencies)
        .filter(|one| one.kind.as_deref() != Some("dev"));
    if let Some(outside) =
        needed.find(|one| one.path.as_ref().is_some_and(|path| !path.starts_with(checkout)))
    {
        return Err(bad_input!(
            "the target depends on `{}` by a path that leads out of it; give the root of a workspace that holds both, and name the member with --package",
            outside.name
        ));
    }
    let describe = |package: &CargoPackage| {
        let library = package.targets.iter().find(|target| target.is_library());
        let programs = package.targets.iter().filter(|target| target.kind == ["bin"]);
        Some(Package {
            name: package.name.clone(),
            version: package.version.clone(),
            library: library.map(|target| target.name.replace('-', "_")).unwrap_or_default(),
            path: package.folder().strip_prefix(checkout).ok()?.to_str()?.to_owned(),
            programs: programs.map(|target| target.name.clone()).collect(),
        })
    };
    let mut packages: Vec<Package> = members.filter_map(describe).collect();
    packages.retain(|package| !package.library.is_empty() || !package.programs.is_empty());
    if packages.is_empty() {
        return Err(bad_input!(
            "the target has no Rust library or program for a reproducer to call; \
             for a procedural macro or a C library, give a build line with --config"
        ));
    }
    Ok(packages)
}

/// Resolves the dependencies, keeping the versions in the target's own lockfile if it has one.
fn resolve(rust: &Rust, checkout: &Path, packages: &[Package], scratch: &Path) -> Result<String> {
    write(scratch, manifest(checkout, checkout, packages, &Extras::default())?)?;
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

/// Strips the checkout's path from cargo's message, so that it names the target's files and not the cached
/// copy.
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

/// The driver's manifest sections: a dependency on the copy of the target at `root`, with the target's own
/// release profile and patches.
pub fn manifest(
    checkout: &Path,
    root: &Path,
    packages: &[Package],
    extras: &Extras,
) -> Result<Table> {
    let source =
        text::decode(&files::read_input(&checkout.join("Cargo.toml"), 4 << 20)?, "Cargo.toml")?;
    let theirs: Table = text::parse_toml(&source, "Cargo.toml")?;
    let absolute = |path: &Path| Value::from(root.join(path).to_string_lossy().into_owned());

    let pinned = packages.iter().map(|package| (&package.name, Path::new(&package.path)));
    let own = pinned.chain(extras.members.iter().map(|(name, folder)| (name, folder.as_path())));
    let mut dependencies = extras.from_registry.clone();
    for (name, folder) in own {
        let mut dependency = Table::from_iter([("path".to_owned(), absolute(folder))]);
        dependency
            .extend(extras.features.get(name).map(|all| ("features".into(), all.clone().into())));
        dependencies.insert(name.clone(), dependency.into());
    }

    let mut patch = theirs.get("patch").and_then(Value::as_table).cloned().unwrap_or_default();
    let sources = patch.iter_mut().filter_map(|(_, source)| source.as_table_mut());
    for path in sources.flatten().filter_map(|(_, dependency)| dependency.get_mut("path")) {
        *path = absolute(path.as_str().unwrap_or_default().as_ref());
    }

    // Line tables are needed to locate a failure. None of these settings changes what safe code does.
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
