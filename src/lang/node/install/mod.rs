//! Installs and builds a project in a copy of the whole target, once per machine.
//!
//! A `manager` lists the `workspace` and installs its `dependencies` in a `shell`, which reaches only the user's
//! `registries`. The project's own `scripts` then build it. What was resolved and decided is the `lock`.

mod dependencies;
mod edits;
pub mod lock;
pub mod manager;
pub mod manifest;
pub mod modules;
mod registries;
mod scripts;
pub mod shell;
pub mod workspace;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::executable::Node;
use crate::base::{cache, files};
use crate::record::Package;
use crate::sandbox::{MIB, Sandbox};
use crate::toolchain::built;
use edits::Edits;
use lock::{DEPENDENCIES_ONLY, Lock};
use manager::Manager;
use manifest::Manifest;
use registries::Registries;
use scripts::{Builder, Step};
use shell::Shell;
use workspace::Workspace;

pub const MODULES: &str = "node_modules";
const KIND: &str = "built";
const RECORD: &str = "record.json";
/// Folders whose times of change show that a system package has been installed.
const SYSTEM: [&str; 5] =
    ["/etc/ld.so.cache", "/usr/bin", "/usr/include", "/usr/local/bin", "/usr/local/include"];

/// Joins two paths, of which the first may be empty and the second may be `.`.
pub fn joined(folder: &str, name: &str) -> String {
    let parts = [folder, name].into_iter().filter(|part| !["", "."].contains(part));
    Vec::from_iter(parts).join("/")
}

/// All that decides a build.
#[derive(Clone)]
pub struct Plan {
    pub node: Node,
    pub manager: Manager,
    pub checkout: PathBuf,
    pub workspace: Workspace,
    pub packages: Vec<Package>,
    /// The user's own build line, and the dependencies that the user adds.
    pub build_line: Option<String>,
    pub extras: Map<String, Value>,
    pub lock: Lock,
    /// Whether the project's tests are to run, which need its development dependencies.
    pub is_for_tests: bool,
}

/// A finished build.
pub struct Built {
    /// The copy of the target.
    pub root: PathBuf,
    pub record: Record,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// The lockfile that the package manager left.
    pub lockfile: String,
    /// Why each package that does not load fails.
    pub failures: BTreeMap<String, String>,
    pub steps: Vec<Step>,
    edits: Edits,
    /// The `node_modules` folders that the install made.
    folders: Vec<String>,
    /// The state of the system's packages at the time.
    system: String,
}

impl Plan {
    fn has_development(&self) -> bool {
        self.lock.is_built || self.is_for_tests
    }

    fn installed_packages(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| !self.lock.left_out.contains_key(&package.name))
    }

    /// The members of the workspace that are installed and built.
    pub fn needed(&self) -> Vec<&Manifest> {
        let paths = Vec::from_iter(self.installed_packages().map(|package| &*package.path));
        self.workspace.needed_by(&paths, self.has_development())
    }

    /// Whether a package manager has anything to do.
    pub fn has_dependencies(&self) -> bool {
        !self.workspace.members.is_empty()
            || !self.extras.is_empty()
            || !self.workspace.root.dependencies(self.has_development()).is_empty()
    }

    /// The edits that do not depend on what is installed.
    fn edits(&self) -> Edits {
        let mut edits = Edits::default();
        for member in self.workspace.all() {
            edits.publish(member);
            if self.has_dependencies() || self.has_development() {
                edits.lift_tool_rules(member, &self.manager);
            }
        }
        edits
    }

    pub fn shell<'a>(&'a self, sandbox: &'a Sandbox, root: &'a Path) -> Result<Shell<'a>> {
        Shell::new(&self.node, &self.manager, sandbox, root, None)
    }

    /// Installs and builds the project, once per machine.
    pub fn build(&self, sandbox: &Sandbox) -> Result<Built> {
        // The survey's build will do for the pin that came from it.
        let surveyed = self.key(&Lock { text: None, ..self.lock.clone() });
        let is_pinned = |folder: &PathBuf| {
            Built::open(folder).is_ok_and(|one| Some(one.record.lockfile) == self.lock.text)
        };
        let key = match built::finished(KIND, &[&surveyed]).filter(is_pinned) {
            Some(_) => surveyed,
            None => self.key(&self.lock),
        };
        let build = |key: &[&str]| {
            Built::open(&built::cached(KIND, key, sandbox, |folder| self.fill(folder, sandbox))?)
        };
        let (built, system) = (build(&[&key])?, system());
        // What did not load may only have lacked a library or a compiler that is there now.
        match built.record.failures.is_empty() || built.record.system == system {
            true => Ok(built),
            false => build(&[&key, &system]),
        }
    }

    fn key(&self, lock: &Lock) -> String {
        let Self { node, checkout, packages, build_line, extras, is_for_tests, .. } = self;
        let place = (checkout.to_string_lossy(), &self.workspace.root.path);
        let left_out = (Vec::from_iter(lock.left_out.keys()), &lock.missing_tools);
        let lock = (&lock.manager, lock.is_built, left_out, &lock.text);
        json!([node.version, place, packages, build_line, extras, lock, is_for_tests]).to_string()
    }

    fn fill(&self, folder: &Path, sandbox: &Sandbox) -> Result<()> {
        let (root, needed) = (folder.join("target"), self.needed());
        let own_modules = joined(&self.workspace.root.path, MODULES);
        files::copy_tree_where(&self.checkout, &root, |name| !name.starts_with(&own_modules))?;
        let mut record = Record { system: system(), ..Record::default() };
        let (mut online, mut complaints) = (None, Vec::new());
        if self.lock.manager.is_empty() || self.lock.manager == DEPENDENCIES_ONLY {
            record.edits = self.edits();
            record.edits.apply(&self.shell(sandbox, &root)?)?;
            if !self.lock.manager.is_empty() {
                dependencies::install_earlier(self, &root, sandbox)?;
            }
        } else {
            let registries = Registries::ask(&self.node)?;
            let shell = Shell::new(&self.node, &self.manager, sandbox, &root, Some(&registries))?;
            (record.edits, record.lockfile) =
                dependencies::install(self, &needed, &shell, &registries)?;
            let shipped = modules::installed(&root, &needed, self.is_for_tests);
            complaints = dependencies::run_scripts(&shell, &shipped)?;
            online = Some((shell, shipped));
        }
        record.folders = modules::folders(&root);

        let offline = self.shell(sandbox, &root)?;
        let mut builder = Builder::new(self, &offline);
        let mut failures = builder.build(&needed);
        // Few build tools need their install scripts, and some of those take minutes, so they run only now.
        if let Some((shell, done)) = online.as_ref().filter(|_| self.lock.is_built)
            && !failures.as_ref().is_ok_and(BTreeMap::is_empty)
        {
            let mut tools = modules::installed(&root, &needed, true);
            tools.retain(|tool| {
                !tool.install_lines(&root).is_empty()
                    && done.iter().all(|one| one.path != tool.path)
            });
            if dependencies::run_scripts(shell, &tools)?.len() < tools.len() {
                builder = Builder::new(self, &offline);
                failures = builder.build(&needed);
            }
        }
        (record.failures, record.steps) = (failures?, builder.steps);

        let outage = online.iter().find_map(|(shell, _)| shell.relay.as_ref()?.0.outage());
        if let Some(outage) = outage.filter(|_| !record.failures.is_empty()) {
            return Err(outage);
        }
        for complaint in complaints {
            record.failures.values_mut().for_each(|why| *why += &format!("\nAlso, {complaint}"));
            if record.failures.is_empty() {
                let start = complaint.split(':').next().unwrap_or_default();
                tracing::warn!("warning: {start}, so the code that needs it may fail");
            }
        }
        files::write(&folder.join(RECORD), serde_json::to_vec(&record)?)?;
        cache::share_unchanged(folder);
        Ok(())
    }

    /// Gives a fresh copy of the target the dependencies and the edits that `built` has.
    pub fn furnish(&self, built: &Built, shell: &Shell, is_shared: bool) -> Result<()> {
        for folder in &built.record.folders {
            modules::carry(&built.root, shell.root, folder, is_shared)?;
        }
        built.record.edits.apply(shell)
    }

    /// Builds a changed copy of the target in place, with no network. A job that uses it must also be able to
    /// read `built`.
    pub fn rebuild(&self, built: &Built, root: &Path, sandbox: &Sandbox) -> Result<()> {
        let (shell, steps) = (self.shell(sandbox, root)?, &built.record.steps);
        // Build tools write in `node_modules` and follow its links, so they get a real copy.
        self.furnish(built, &shell, steps.is_empty() && !self.is_for_tests)?;
        steps.iter().try_for_each(|step| step.repeat(&shell))
    }
}

impl Built {
    fn open(folder: &Path) -> Result<Self> {
        let record = serde_json::from_slice(&files::read_inside(folder, RECORD, 256 * MIB)?)?;
        Ok(Self { root: folder.join("target"), record })
    }
}

fn system() -> String {
    format!(
        "{:?}",
        SYSTEM.map(|path| Path::new(path).metadata().and_then(|one| one.modified()).ok())
    )
}
