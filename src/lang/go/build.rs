//! Runs `go` with a build cache that starts as links to finished ones, which the job can only read.
//!
//! The standard library's cache is shared by all targets. Only jobs that see no target write to it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use walkdir::WalkDir;

use super::modules::{Modules, Scope};
use super::project::Project;
use super::tool::{FIELDS, Go, GoPackage, objects};
use crate::base::{files, text};
use crate::sandbox::{Finished, Job, Sandbox};
use crate::toolchain::{Blocked, built};

pub struct Build<'a> {
    pub project: &'a Project,
    pub sandbox: &'a Sandbox,
    pub modules: Modules,
    /// The folder that the jobs may write in. The build cache is its `cache`.
    pub folder: PathBuf,
    /// More folders that the jobs may read.
    pub inputs: Vec<PathBuf>,
    /// The folders of the builds to start from. The first is the standard library's.
    layers: Vec<PathBuf>,
}

impl<'a> Build<'a> {
    pub fn new(project: &'a Project, sandbox: &'a Sandbox, folder: &Path) -> Result<Self> {
        let modules = Modules::of(project, sandbox, Scope::Shipped)?;
        let layers = vec![standard_library(&project.go, sandbox)?];
        files::create_dir(folder)?;
        Ok(Self { project, sandbox, modules, folder: folder.into(), inputs: Vec::new(), layers })
    }

    /// Also starts from what was compiled by the build in `folder`.
    pub fn over(mut self, folder: &Path) -> Self {
        self.layers.push(folder.to_owned());
        self
    }

    /// Lets a job use the modules and the build cache.
    pub fn equip(&self, job: Job) -> Job {
        let job = self.layers.iter().chain(&self.inputs).fold(job, |job, folder| job.read(folder));
        self.modules.equip(job).write(&self.folder).env("GOCACHE", self.folder.join("cache"))
    }

    pub fn job(&self, command: &str) -> Job {
        let job = self.equip(self.project.job()).arg(command).args(self.modules.flags());
        job.env("XDG_CONFIG_HOME", self.layers[0].join("config"))
    }

    pub fn run(&self, command: &str, flags: &[String], packages: &[String]) -> Result<Finished> {
        self.sandbox.run(&self.job(command).args(flags).args(packages))
    }

    /// Lists packages and all that they import, and makes the standard ones among them ready to link.
    pub fn load(&self, flags: &[String], packages: &[String]) -> Result<Vec<GoPackage>> {
        let listed = self.list(flags, packages)?.0;
        let standard = listed.iter().filter(|one| one.standard);
        compile_standard(&self.project.go, self.sandbox, standard.map(|one| &*one.import_path))?;
        self.link_layers()?;
        Ok(listed)
    }

    /// Like [`Self::load`], but first downloads what tests import if that is needed and can be done.
    pub fn load_with_tests(
        &mut self,
        flags: &[String],
        packages: &[String],
    ) -> Result<Vec<GoPackage>> {
        let listed = self.load(flags, packages)?;
        if listed.iter().all(|one| one.error.is_none() || !one.dir.as_os_str().is_empty()) {
            return Ok(listed);
        }
        match Modules::of(self.project, self.sandbox, Scope::WithTests) {
            Ok(modules) => self.modules = modules,
            Err(error) if error.is::<Blocked>() => return Ok(listed),
            Err(error) => return Err(error),
        }
        self.load(flags, packages)
    }

    /// Compiles all that compiles. Also returns what `go` printed about the rest.
    pub fn export(&self, packages: &[String]) -> Result<(Vec<GoPackage>, String)> {
        self.load(&[], packages)?;
        self.list(&["-export".to_owned()], packages)
    }

    fn list(&self, flags: &[String], packages: &[String]) -> Result<(Vec<GoPackage>, String)> {
        let job = self.job("list").args(["-e", "-deps", FIELDS]).args(flags).args(packages);
        let listed = self.sandbox.run(&job)?;
        if !listed.succeeded() && (listed.stdout.is_empty() || listed.end.is_excess()) {
            return Err(self.project.refusal(&listed.stderr));
        }
        Ok((objects(&listed)?, listed.stderr))
    }

    pub fn link_layers(&self) -> Result<()> {
        let cache = self.folder.join("cache");
        // Once a day, `go` deletes what looks unused, which would be any link to an old file.
        files::write(&cache.join("trim.txt"), jiff::Timestamp::now().as_second().to_string())?;
        for layer in self.layers.iter().map(|layer| layer.join("cache")) {
            for entry in WalkDir::new(&layer).min_depth(1).max_depth(2).into_iter().flatten() {
                let link = cache.join(entry.path().strip_prefix(&layer)?);
                // A link that is there already will do, and one that is missing only costs time.
                match (entry.depth(), entry.file_type()) {
                    (1, kind) if kind.is_dir() => drop(fs::create_dir(link)),
                    (2, kind) if kind.is_file() => drop(symlink(entry.path(), link)),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

/// The folder of the shared build. It gains packages as targets need them.
pub fn standard_library(go: &Go, sandbox: &Sandbox) -> Result<PathBuf> {
    let key = [&go.version, &*go.root.to_string_lossy()];
    built::cached("go-standard", &key, sandbox, |folder| {
        // With an empty home folder, each `go` command would start a process for its telemetry.
        files::write(&folder.join("config/go/telemetry/mode"), "off")
    })
}

/// A job that compiles only Go's own code, or stakeout's, in the shared build.
pub fn trusted_job(go: &Go, shared: &Path, folder: &Path) -> Job {
    let job = go.job(folder).write(shared).env("GOCACHE", shared.join("cache"));
    job.env("XDG_CONFIG_HOME", shared.join("config"))
}

/// Adds packages to the shared build. A name that is not one of this Go's packages is left out.
pub fn compile_standard<'a>(
    go: &Go,
    sandbox: &Sandbox,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<()> {
    let (shared, is_plain) = (standard_library(go, sandbox)?, text::pattern(r"^\w+(/\w[\w.-]*)*$"));
    let exists = |name: &&str| is_plain.is_match(name) && go.root.join("src").join(name).is_dir();
    let job = trusted_job(go, &shared, &shared).args(["build", "runtime"]);
    // The lock only keeps two workers from compiling the same packages.
    let lock = files::open_lock_file(&shared.join("compiling"))?;
    while matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        sandbox.cancel().check()?;
        std::thread::sleep(Duration::from_millis(20));
    }
    let build = sandbox.run(&job.args(names.into_iter().filter(exists)))?;
    if build.succeeded() {
        return Ok(());
    }
    let complaint = text::clip(&build.stderr, 2000);
    Err(Blocked::toolchain_missing(format!("Go cannot build its standard library:\n{complaint}")))
}
