//! The projects of a target, and the part of it that the user wants audited.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Note, Package, Pin, ReproSpec, Toolchain};

/// Names a project. One folder can hold projects of several toolchains.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct ProjectId {
    /// The folder of its manifest, relative to the target's root; empty for the root.
    pub folder: String,
    pub toolchain: Toolchain,
}

/// A folder of the target that one toolchain builds as a whole, such as a package or a workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProjectPin {
    /// The folder of its manifest, relative to the target's root; empty for the root.
    pub folder: String,
    pub toolchain: Toolchain,
    /// The version of each tool.
    pub versions: BTreeMap<String, String>,
    pub packages: Vec<Package>,
    /// The resolved dependencies, in the toolchain's own format.
    pub lockfile: String,
}

/// A project, or one package of it, that could not be built or loaded when the target was pinned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unbuilt {
    pub project: ProjectId,
    /// `None` if the whole project failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    pub why: String,
}

impl std::fmt::Display for ProjectId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.folder.as_str() {
            "" => write!(formatter, "the {} project at the root", self.toolchain),
            folder => write!(formatter, "the {} project in {folder}", self.toolchain),
        }
    }
}

impl ProjectId {
    pub fn at_root(toolchain: Toolchain) -> Self {
        Self { folder: String::new(), toolchain }
    }

    /// The part of a path below this project's folder, if it is inside.
    pub fn inside<'a>(&self, path: &'a str) -> Option<&'a str> {
        match self.folder.as_str() {
            "" => Some(path),
            folder => path.strip_prefix(folder)?.strip_prefix('/'),
        }
    }

    /// Whether a reproducer may be meant for this project. One that names no folder is for the first that fits.
    pub fn fits(&self, spec: &ReproSpec) -> bool {
        self.toolchain == spec.toolchain
            && spec.project.as_ref().is_none_or(|one| *one == self.folder)
    }

    /// A sort key that puts a folder before those inside it.
    pub fn depth(&self) -> usize {
        self.folder.split_terminator('/').count()
    }
}

impl ProjectPin {
    pub fn id(&self) -> ProjectId {
        ProjectId { folder: self.folder.clone(), toolchain: self.toolchain }
    }
}

impl Unbuilt {
    pub fn note(&self) -> Note {
        let package = self.package.as_ref().map(|name| format!("the package {name}"));
        Note::new(package.unwrap_or_else(|| self.project.to_string()), &self.why)
    }
}

impl Pin {
    /// The projects that can be built, the outermost first.
    pub fn projects(&self) -> Cow<'_, [ProjectPin]> {
        if !self.projects.is_empty() {
            return Cow::Borrowed(&self.projects);
        }
        Cow::Owned(vec![ProjectPin {
            folder: String::new(),
            toolchain: self.toolchain,
            versions: self.versions.clone(),
            packages: self.packages.clone(),
            lockfile: self.lockfile.clone(),
        }])
    }

    /// The projects that can be built, and then those that cannot.
    pub fn project_ids(&self) -> Vec<ProjectId> {
        let at_root = self.projects.is_empty().then(|| ProjectId::at_root(self.toolchain));
        let unbuilt = self.unbuilt.iter().filter(|one| one.package.is_none());
        let built = at_root.into_iter().chain(self.projects.iter().map(ProjectPin::id));
        built.chain(unbuilt.map(|one| one.project.clone())).collect()
    }

    /// The toolchains of the projects that can be built, each once.
    pub fn toolchains(&self) -> Vec<Toolchain> {
        let all = [self.toolchain].into_iter().chain(self.projects.iter().map(|one| one.toolchain));
        let all: Vec<Toolchain> = all.collect();
        let is_first = |(at, one): &(usize, &Toolchain)| !all[..*at].contains(one);
        all.iter().enumerate().filter(is_first).map(|(_, one)| *one).collect()
    }

    /// Sets the projects, and the packages among theirs that are audited. `projects` must not be empty.
    pub fn set_projects(&mut self, projects: Vec<ProjectPin>, audited: Vec<Package>) {
        self.toolchain = projects.first().map_or(self.toolchain, |first| first.toolchain);
        self.versions = projects.iter().rev().flat_map(|one| one.versions.clone()).collect();
        (self.lockfile, self.projects) = match &projects[..] {
            [only] if only.folder.is_empty() && only.packages == audited => {
                (only.lockfile.clone(), Vec::new())
            }
            _ => (String::new(), projects),
        };
        self.packages = audited;
    }
}
