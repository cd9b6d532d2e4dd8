//! Installs the fuzzing tools: fast-check, and TypeScript to read the target's types.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use walkdir::WalkDir;

use super::{MODULES, Project, npm};
use crate::base::files;
use crate::lang::node::install::modules;
use crate::lang::script::{self, Scripted, Stage};
use crate::record::Package;
use crate::sandbox::{Job, MIB, Sandbox};
use crate::toolchain::{Blocked, MEMORY_LIMIT, built};

const PINS: [&str; 3] = ["fast-check@4.11.1", "pure-rand@8.4.2", "typescript@5.9.3"];

/// The tools' folder, if they are already cached. An agent's task must not wait for a registry that may be
/// unreachable.
pub(super) fn if_cached() -> Option<PathBuf> {
    built::finished("fast-check", &PINS)
}

/// Links fast-check into `home`'s `node_modules`, unless the target depends on its own copy.
pub(super) fn link(engine: &Path, home: &Path, job: Job) -> Result<Job> {
    let link = home.join(MODULES).join("fast-check");
    if !link.is_symlink() {
        symlink(engine.join(MODULES).join("fast-check"), link)?;
    }
    Ok(job.read(engine))
}

impl Project {
    /// Gives `job` access to TypeScript. Returns `None` if there are no types to read (the entry point's
    /// file is JavaScript with no JSDoc, and the package at `root` has no declarations), or if TypeScript cannot be
    /// fetched.
    pub(super) fn with_typescript(
        &self,
        sandbox: &Sandbox,
        job: Job,
        root: &Path,
        entry: &str,
    ) -> Result<Option<Job>> {
        let file = entry.rsplit_once(':').map_or(entry, |(file, _)| file);
        let source = files::read_inside(root, file, 16 * MIB).unwrap_or_default();
        let is_declaration =
            |name: &str| [".d.ts", ".d.cts", ".d.mts"].iter().any(|end| name.ends_with(end));
        let all = WalkDir::new(root).into_iter().filter_entry(|one| one.file_name() != MODULES);
        let mut all = all.flatten();
        if ![".ts", ".mts", ".cts", ".tsx"].iter().any(|end| file.ends_with(end))
            && !String::from_utf8_lossy(&source).contains("/**")
            && !all.any(|file| is_declaration(&file.file_name().to_string_lossy()))
        {
            return Ok(None);
        }
        match self.fetch_engine(sandbox) {
            Ok(engine) => Ok(Some(job.read(&engine).env("STAKEOUT_ENGINE", &engine))),
            // The verdict does not depend on the types, so go on without them.
            Err(error) if Blocked::behind(&error).is_some() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Scripted for Project {
    fn runtime(&self) -> &'static script::Runtime {
        &crate::lang::node::fuzz::RUNTIME
    }

    fn open_base(&self, before: crate::fuzz::Before) -> Result<Box<dyn Scripted>> {
        let base = Self::open(before.project, before.checkout, before.recipe)?;
        let same = base.pin.packages.iter().find(|one| one.name == self.package.name);
        Ok(Box::new(Self { package: same.unwrap_or(&base.package).clone(), ..base }))
    }

    fn package(&self) -> &Package {
        &self.package
    }

    fn shared(&self) -> Arc<dyn crate::lang::Project> {
        Arc::new(self.clone())
    }

    fn engine_name(&self) -> String {
        PINS[0].replace('@', " ")
    }

    fn engine_pins(&self, names: &[String]) -> Vec<String> {
        let is_named = |pin: &&str| names.iter().any(|name| pin.starts_with(&format!("{name}@")));
        PINS.into_iter().filter(is_named).map(String::from).collect()
    }

    fn fetch_engine(&self, sandbox: &Sandbox) -> Result<PathBuf> {
        built::cached("fast-check", &PINS, sandbox, |folder| {
            let pins = PINS.iter().filter_map(|pin| pin.split_once('@'));
            let wanted = pins.map(|(name, version)| (name.to_owned(), version.into())).collect();
            npm::install(&wanted, "", folder).map_err(|cause| {
                Blocked::toolchain_missing(format!("npm cannot fetch fast-check:\n{cause}"))
            })
        })
    }

    fn stage(&self, sandbox: &Sandbox, home: &Path, change: Option<(&str, &str)>) -> Result<Stage> {
        let plan = self.plan(sandbox)?;
        let built = plan.build(sandbox)?;
        let mut root = built.root.clone();
        if let Some(change) = change {
            root = home.join("target");
            script::copy_changed(&self.checkout, &root, change)?;
            // A mutant that does not compile is left out, so that it does not load and is not counted.
            if Blocked::unless_unbuildable(plan.rebuild(&built, &root, sandbox))?.is_none() {
                files::remove_tree(&root)?;
            }
        }
        let packages = [std::slice::from_ref(&self.package), &self.pin.packages].concat();
        modules::link_packages(home, &packages, &root)?;
        let engine = self.fetch_engine(sandbox)?;
        let job = Job::new(&self.node.executable, home, Duration::ZERO);
        let job = self.node.equip(job.read(&built.root).read(&engine));
        let job = job.env("NODE_ENV", "production").env("STAKEOUT_ENGINE", &engine);
        let job = job.memory(MEMORY_LIMIT + 2048 * MIB).arg("--max-old-space-size=1024");
        Ok(Stage { job, root })
    }
}
