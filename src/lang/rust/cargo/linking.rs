//! How to link a program against a build. Every path comes from cargo's own messages, since the layout of
//! its build folder changes between releases.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Table;

use super::metadata::{CargoPackage, CargoTarget, Metadata};
use crate::record::Dependency;

const CRATES_IO: &str = "https://github.com/rust-lang/crates.io-index";
/// A dependency that the target has renamed to one of these must not take its place in a reproducer.
const RESERVED: [&str; 5] = ["std", "core", "alloc", "stakeout_probe", "stakeout_fuzz"];

/// What cargo printed with `--message-format=json`.
#[derive(Default)]
pub struct Messages {
    pub artifacts: Vec<Artifact>,
    /// The folders in which build scripts told the linker to look.
    pub linked_paths: Vec<String>,
}

#[derive(Deserialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
enum Message {
    CompilerArtifact(Artifact),
    BuildScriptExecuted { linked_paths: Vec<String> },
}

#[derive(Deserialize)]
pub struct Artifact {
    package_id: String,
    pub executable: Option<PathBuf>,
    pub manifest_path: PathBuf,
    pub target: CargoTarget,
    pub profile: Settings,
    features: BTreeSet<String>,
    pub filenames: Vec<PathBuf>,
}

#[derive(Deserialize)]
pub struct Settings {
    opt_level: String,
    debug_assertions: bool,
    overflow_checks: bool,
}

/// A crate that a program can name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Library {
    /// The name in code.
    pub name: String,
    pub package: String,
    pub features: BTreeSet<String>,
    /// Whether the driver depends on it. If not, one of the target's packages does.
    pub is_in_driver: bool,
    files: Vec<PathBuf>,
    version: String,
    is_renamed: bool,
    has_default_features: bool,
    source: Option<String>,
    folder: PathBuf,
}

impl Messages {
    pub fn read(stdout: &str) -> Self {
        let mut all = Self::default();
        for message in stdout.lines().flat_map(serde_json::from_str) {
            match message {
                Message::CompilerArtifact(artifact) => all.artifacts.push(artifact),
                Message::BuildScriptExecuted { linked_paths } => {
                    all.linked_paths.extend(linked_paths);
                }
            }
        }
        all
    }

    /// The flags with which rustc finds the crates that other crates depend on.
    pub fn search_flags(&self) -> impl Iterator<Item = String> {
        let crates = self.artifacts.iter().filter(|one| one.is_crate());
        let folders: BTreeSet<&Path> =
            crates.flat_map(|one| &one.filenames).filter_map(|file| file.parent()).collect();
        folders.into_iter().map(|folder| format!("-Ldependency={}", folder.display()))
    }

    /// The direct dependencies of the driver, and then those of the packages in `own` folders.
    pub fn dependencies(&self, graph: &Metadata, own: &[PathBuf], linked: &Path) -> Vec<Library> {
        let Some(resolve) = &graph.resolve else { return Vec::new() };
        let own = graph.packages.iter().filter(|one| own.iter().any(|own| own == one.folder()));
        let mut libraries = Vec::new();
        for id in resolve.root.iter().chain(own.map(|package| &package.id)) {
            let edges =
                resolve.nodes.iter().filter(|node| node.id == *id).flat_map(|one| &one.deps);
            for edge in edges.filter(|one| one.is_shipped() && !RESERVED.contains(&&*one.name)) {
                let built = self.artifacts.iter().filter(|one| one.package_id == edge.pkg);
                let library = built.filter_map(|artifact| artifact.library(linked)).next();
                let package = graph.packages.iter().find(|package| package.id == edge.pkg);
                libraries.extend(library.zip(package).map(|(library, package)| Library {
                    name: edge.name.clone(),
                    is_renamed: edge.name != library.name,
                    is_in_driver: resolve.root.as_ref() == Some(id),
                    ..library.of(package)
                }));
            }
        }
        libraries
    }
}

impl Artifact {
    pub fn is_crate(&self) -> bool {
        self.target.is_library() || self.target.is_macro()
    }

    /// This as a library that a program can use. Those that are built for programs, and not for build
    /// scripts, are in the folder `linked`.
    pub fn library(&self, linked: &Path) -> Option<Library> {
        // An rlib may leave its metadata to an rmeta file. rustc must then be given both.
        let is_linkable = |file: &&PathBuf| match file.extension().and_then(|end| end.to_str()) {
            Some("rlib" | "rmeta") => self.target.is_library() && file.starts_with(linked),
            Some("so") => self.target.is_macro(),
            _ => false,
        };
        let files: Vec<PathBuf> = self.filenames.iter().filter(is_linkable).cloned().collect();
        let (name, features) = (self.target.crate_name(), self.features.clone());
        (!files.is_empty()).then(|| Library { name, features, files, ..Library::default() })
    }
}

impl Settings {
    pub fn flags(&self) -> [String; 3] {
        [
            format!("-Copt-level={}", self.opt_level),
            format!("-Cdebug-assertions={}", self.debug_assertions),
            format!("-Coverflow-checks={}", self.overflow_checks),
        ]
    }
}

impl Library {
    fn of(self, package: &CargoPackage) -> Self {
        let lacks = |feature: &String| !self.features.contains(feature);
        Self {
            package: package.name.clone(),
            version: package.version.clone(),
            has_default_features: self.features.contains("default")
                || !package.features.get("default").into_iter().flatten().any(lacks),
            source: package.source.clone(),
            folder: package.folder().to_owned(),
            ..self
        }
    }

    pub fn own(self, package: &str) -> Self {
        Self { package: package.to_owned(), is_in_driver: true, ..self }
    }

    pub fn flags(&self) -> impl Iterator<Item = String> {
        self.files.iter().map(|file| format!("--extern={}={}", self.name, file.display()))
    }

    /// Whether this is all that a reproducer's dependency on `package` asks for.
    pub fn satisfies(&self, package: &str, wanted: &Dependency) -> bool {
        let versions =
            wanted.version.parse::<semver::VersionReq>().ok().zip(self.version.parse().ok());
        self.package == package
            && !self.is_renamed
            && (wanted.version.is_empty() || versions.is_some_and(|(all, own)| all.matches(&own)))
            && (self.has_default_features || wanted.default_features == Some(false))
            && wanted.features.iter().all(|feature| self.features.contains(feature))
    }

    /// The key and the value of a dependency on this very package, in a manifest that has the `checkout`'s
    /// copy at `root`.
    pub fn as_dependency(&self, checkout: &Path, root: &Path) -> (String, toml::Value) {
        let mut table = toml::toml! { default-features = false };
        let mut set = |key: &str, value: &str| table.insert(key.to_owned(), value.into());
        let source = self.source.as_deref().unwrap_or_default();
        if let Some(url) = source.strip_prefix("git+") {
            let url = url.split('#').next().unwrap_or(url);
            let (url, query) = url.split_once('?').unwrap_or((url, ""));
            set("git", url);
            form_urlencoded::parse(query.as_bytes()).for_each(|(key, to)| drop(set(&key, &to)));
        } else if source.is_empty() {
            let folder = self.folder.strip_prefix(checkout).unwrap_or(&self.folder);
            set("path", &root.join(folder).to_string_lossy());
        } else if source.trim_start_matches("registry+") != CRATES_IO {
            set("registry-index", source.trim_start_matches("registry+"));
        }
        set("version", &format!("={}", self.version.split('+').next().unwrap_or_default()));
        if self.is_renamed {
            set("package", &self.package);
        }
        (if self.is_renamed { &self.name } else { &self.package }.clone(), Table::into(table))
    }
}
