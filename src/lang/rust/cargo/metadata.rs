//! What `cargo metadata` says about a workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;

use super::{Rust, errors};
use crate::base::host;

#[derive(Deserialize)]
pub struct Metadata {
    pub packages: Vec<CargoPackage>,
    pub workspace_root: PathBuf,
    pub workspace_default_members: Vec<String>,
    pub resolve: Option<Resolve>,
}

#[derive(Deserialize)]
pub struct Resolve {
    pub root: Option<String>,
    pub nodes: Vec<Node>,
}

#[derive(Deserialize)]
pub struct Node {
    pub id: String,
    pub deps: Vec<Edge>,
}

#[derive(Deserialize)]
pub struct Edge {
    /// The name by which code refers to the dependency.
    pub name: String,
    pub pkg: String,
    dep_kinds: Vec<EdgeKind>,
}

#[derive(Deserialize)]
struct EdgeKind {
    kind: Option<String>,
}

#[derive(Deserialize)]
pub struct CargoPackage {
    pub id: String,
    pub name: String,
    pub version: String,
    /// The registry or git repository. A package that is named by its path has none.
    pub source: Option<String>,
    pub targets: Vec<CargoTarget>,
    pub features: BTreeMap<String, Vec<String>>,
    pub dependencies: Vec<CargoDependency>,
    manifest_path: PathBuf,
    publish: Option<Vec<String>>,
    metadata: serde_json::Value,
}

#[derive(Deserialize)]
pub struct CargoDependency {
    pub name: String,
    pub kind: Option<String>,
    pub path: Option<PathBuf>,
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

    /// The members of the workspace that the manifest in `folder` belongs to.
    pub fn of_workspace(rust: &Rust, checkout: &Path, folder: &str) -> Result<Self> {
        let mut cargo = rust.cargo("metadata", &checkout.join(folder));
        Self::read(cargo.args(["--no-deps", "--offline"]))
            .map_err(|cause| errors::cannot_read(&cause, checkout))
    }
}

impl Edge {
    /// Whether the dependency is linked in, and is not only for tests or a build script.
    pub fn is_shipped(&self) -> bool {
        self.dep_kinds.iter().any(|one| one.kind.is_none())
    }
}

impl CargoPackage {
    pub fn folder(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(&self.manifest_path)
    }

    pub fn is_published(&self) -> bool {
        self.publish.as_ref().is_none_or(|registries| !registries.is_empty())
    }

    /// Whether it only holds another package's fuzz targets.
    pub fn is_fuzz_crate(&self) -> bool {
        self.metadata["cargo-fuzz"] == true
    }

    /// The given features, and those of this package that they turn on.
    pub fn features_implied_by<'a>(&'a self, mut next: Vec<&'a str>) -> BTreeSet<&'a str> {
        let mut on = BTreeSet::new();
        while let Some(feature) = next.pop() {
            if let Some(implied) = self.features.get(feature).filter(|_| on.insert(feature)) {
                next.extend(implied.iter().map(String::as_str));
            }
        }
        on
    }
}

impl CargoTarget {
    pub fn crate_name(&self) -> String {
        self.name.replace('-', "_")
    }

    pub fn is_library(&self) -> bool {
        self.kind.iter().any(|kind| matches!(kind.as_str(), "lib" | "rlib"))
    }

    pub fn is_macro(&self) -> bool {
        self.kind == ["proc-macro"]
    }

    pub fn is_program(&self) -> bool {
        self.kind == ["bin"]
    }
}
