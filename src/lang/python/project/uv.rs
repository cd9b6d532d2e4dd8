//! Resolves and installs packages with a pinned uv, in the sandbox and through the relay.
//!
//! An sdist's build can write to uv's download cache, so each job has a cache of its own. Only installed
//! sets of packages are kept, each under its exact pins, and the job that makes one sees no file of a target.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::indexes::Indexes;
use super::interpreter::Python;
use super::{failed_build, metadata};
use crate::base::error::bad_input;
use crate::base::files::{self, Scratch};
use crate::base::text;
use crate::record::{Dependencies, Dependency};
use crate::sandbox::{Finished, Job, MIB, NoSandbox, Sandbox, SandboxKind};
use crate::toolchain::Blocked;
use crate::toolchain::built::{self, BUILD_TIME};
use crate::toolchain::relay::Relay;

const VERSION: &str = "0.14.0";
/// How uv says that the indexes lack a package, or that requirements conflict.
pub const NO_SOLUTION: &str = "No solution found";
/// Hypothesis scans every module for constants, except those in a folder of this name.
pub const PACKAGES: &str = "site-packages";
const PLAIN_OUTPUT: [&str; 2] = ["--no-header", "--no-annotate"];

#[derive(Clone, Copy)]
pub struct Uv<'a> {
    pub python: &'a Python,
    pub sandbox: &'a Sandbox,
}

/// What to resolve. All but `file` and `tree` are lines of a requirements file.
#[derive(Default)]
pub struct Wanted<'a> {
    pub requirements: Vec<String>,
    /// A file in the working folder that has more requirements.
    pub file: Option<&'a str>,
    pub constraints: Vec<String>,
    /// Versions that are chosen if they fit.
    pub preferences: Vec<String>,
    /// The package that is being audited, which must never come from an index.
    pub excluded: &'a str,
    /// A copy of the target that the job may write to, and the working folder in it.
    pub tree: Option<(&'a Path, &'a str)>,
}

impl Uv<'_> {
    /// The folder of the program, which is fetched once per machine.
    fn fetch(self) -> Result<PathBuf> {
        built::cached("uv", &[VERSION], self.sandbox, |folder| {
            let indexes = Indexes::of_user()?;
            let pages =
                indexes.indexes.iter().map(|one| format!("{}/uv/", one.trim_end_matches('/')));
            let job = self.python.script(self.sandbox, "fetch_uv.py", folder)?.write(folder);
            let job = job.args([VERSION, "uv"]).args(&indexes.find_links).args(pages);
            let (finished, relay) = self.run_online(job, &indexes)?;
            let lacking = || {
                Blocked::toolchain_missing(format!(
                    "Python packages are installed with uv=={VERSION}, which cannot be fetched; \
                     add its wheel to your index or your find-links:\n{}",
                    text::clip(&finished.stderr, 2000)
                ))
            };
            if finished.succeeded() { Ok(()) } else { Err(relay.outage().unwrap_or_else(lacking)) }
        })
    }

    fn run_online(self, job: Job, indexes: &Indexes) -> Result<(Finished, Relay)> {
        let relay = Relay::start(self.sandbox, indexes.upstreams.clone())?;
        let job = indexes.folders().fold(relay.equip(job), Job::read);
        Ok((self.sandbox.run(&job)?, relay))
    }

    /// A job that runs uv in `folder`, and may write to `scratch`.
    fn job(self, folder: &Path, scratch: &Scratch) -> Result<Job> {
        let (home, scratch) = (self.fetch()?, scratch.path());
        let job = Job::new(home.join("uv"), folder, BUILD_TIME).read(&home).write(scratch);
        let job = job.env("UV_PYTHON", &self.python.executable).env("UV_PYTHON_DOWNLOADS", "never");
        let job = job.env("UV_CACHE_DIR", scratch.join("cache")).env("UV_LINK_MODE", "copy");
        // The target's own settings could name other indexes, or ask for another version of uv.
        let job = job.env("UV_NO_CONFIG", "1").env("UV_NO_WRAP", "1").arg("--quiet");
        self.python.equip(job, &[])
    }

    /// Runs a job that searches the user's indexes. `what` names the step, should it fail.
    fn search(self, job: Job, what: &str) -> Result<()> {
        let indexes = Indexes::of_user()?;
        let job = match indexes.indexes.split_last() {
            Some((default, others)) => job
                .arg(format!("--default-index={default}"))
                .args(others.iter().map(|index| format!("--index={index}"))),
            None => job.arg("--no-index"),
        };
        let job = job.args(indexes.find_links.iter().map(|place| format!("--find-links={place}")));
        let job = job.args(indexes.strategy.iter().map(|one| format!("--index-strategy={one}")));
        match self.run_online(job, &indexes)? {
            (finished, _) if finished.succeeded() => Ok(()),
            (finished, relay) => Err(failed_build(what, &finished, Some(&relay))),
        }
    }

    /// Returns a line for each package that is needed: an exact version, an address or a path.
    pub fn resolve(self, wanted: &Wanted) -> Result<Vec<String>> {
        if wanted.requirements.is_empty() && wanted.file.is_none() {
            return Ok(Vec::new());
        }
        let scratch = self.sandbox.scratch()?;
        let write = |name: &str, lines: &[String]| {
            let path = scratch.path().join(name);
            files::write(&path, lines.join("\n")).map(|()| path)
        };
        let job = match wanted.tree {
            Some((root, folder)) => self.job(&root.join(folder), &scratch)?.write(root),
            None => self.job(scratch.path(), &scratch)?,
        };
        let job = job.args(["pip", "compile"]).args(PLAIN_OUTPUT).args(wanted.file);
        let job = job.arg(write("wanted.in", &wanted.requirements)?);
        let job = job.arg("--constraints").arg(write("constraints.txt", &wanted.constraints)?);
        let excluded = [metadata::plain_name(wanted.excluded)];
        let job = job.arg("--excludes").arg(write("excluded.txt", &excluded)?);
        let job = job.arg("--output-file").arg(write("pins.txt", &wanted.preferences)?);
        self.search(job, "resolving the dependencies")?;
        Ok(lines(&String::from_utf8_lossy(&files::read_inside(scratch.path(), "pins.txt", MIB)?)))
    }

    /// Like [`Self::resolve`], for what `uv.lock` has for the project in `folder`.
    pub fn export(self, checkout: &Path, folder: &str) -> Result<Vec<String>> {
        let scratch = self.sandbox.scratch()?;
        let job = self.job(&checkout.join(folder), &scratch)?.read(checkout).keep_all_output();
        let job = job.args(["export", "--frozen", "--no-default-groups", "--no-emit-project"]);
        let job = job.args(["--no-hashes", "--output-file"]).arg(scratch.path().join("pins.txt"));
        match self.sandbox.run(&job.args(PLAIN_OUTPUT))? {
            finished if !finished.succeeded() => {
                Err(failed_build("reading uv.lock", &finished, None))
            }
            _ => Ok(lines(&String::from_utf8_lossy(&files::read_inside(
                scratch.path(),
                "pins.txt",
                MIB,
            )?))),
        }
    }

    /// Returns the pins that `more` needs besides those in `pins`.
    pub fn resolve_more(
        self,
        pins: &[String],
        more: &Dependencies,
        own: &str,
    ) -> Result<Vec<String>> {
        let (requirements, constraints) = (requirements(more), pins.to_vec());
        let all = self.resolve(&Wanted {
            requirements,
            constraints,
            excluded: own,
            ..Wanted::default()
        })?;
        Ok(all.into_iter().filter(|pin| !pins.contains(pin)).collect())
    }

    /// Returns the folder that holds exactly these packages.
    pub fn packages(self, pins: &[String]) -> Result<PathBuf> {
        let key = [&*self.python.version, &pins.join("\n")];
        let fill = |folder: &Path| self.install(pins, &folder.join(PACKAGES), "--compile-bytecode");
        Ok(built::cached("python-site", &key, self.sandbox, fill)?.join(PACKAGES))
    }

    /// Like [`Self::packages`], if they have already been installed.
    pub fn cached_packages(self, pins: &[String]) -> Option<PathBuf> {
        let key = [&*self.python.version, &pins.join("\n")];
        Some(built::finished("python-site", &key)?.join(PACKAGES))
    }

    pub fn install(self, pins: &[String], folder: &Path, flag: &str) -> Result<()> {
        files::create_dir(folder)?;
        if pins.is_empty() {
            return Ok(());
        }
        let scratch = self.sandbox.scratch()?;
        let job = self.job(scratch.path(), &scratch)?.write(folder).stdin(pins.join("\n"));
        let job = job.args(["pip", "install", "--no-deps", "--no-installer-metadata", flag]);
        let job = job.args(["--requirements", "-", "--target"]).arg(folder);
        self.search(job, "installing the dependencies")?;
        std::fs::remove_file(folder.join(".lock")).ok();
        let job = self.python.script(self.sandbox, "remove_backports.py", folder)?;
        let removed = self.sandbox.run(&job.write(folder))?;
        if !removed.succeeded() {
            return Err(super::failed_build("removing backports", &removed, None));
        }
        Ok(())
    }
}

fn lines(text: &str) -> Vec<String> {
    let lines = text.lines().map(str::trim).filter(|one| !one.is_empty() && !one.starts_with('#'));
    lines.map(String::from).collect()
}

pub fn requirements(dependencies: &Dependencies) -> Vec<String> {
    let line = |(name, dependency): (&String, &Dependency)| {
        let extras = if dependency.features.is_empty() {
            String::new()
        } else {
            format!("[{}]", dependency.features.join(","))
        };
        match dependency.version.as_str() {
            "*" => format!("{name}{extras}"),
            exact if exact.starts_with(|c: char| c.is_ascii_digit()) => {
                format!("{name}{extras}=={exact}")
            }
            range => format!("{name}{extras}{range}"),
        }
    };
    dependencies.iter().map(line).collect()
}

/// Unpacks a published wheel under `scratch`. Returns its folder and its version.
pub fn download(name: &str, version: Option<&str>, scratch: &Path) -> Result<(PathBuf, String)> {
    let (python, folder) = (Python::locate()?, scratch.join("wheel"));
    // Unpacking a wheel runs none of its code, so a machine with no sandbox can do it too.
    let sandbox = match Sandbox::new(SandboxKind::Bwrap, scratch, Vec::new()) {
        Err(error) if error.is::<NoSandbox>() => {
            Sandbox::new(SandboxKind::None, scratch, Vec::new())?
        }
        sandbox => sandbox?,
    };
    let wanted = version.map_or(name.to_owned(), |version| format!("{name}=={version}"));
    let uv = Uv { python: &python, sandbox: &sandbox };
    uv.install(std::slice::from_ref(&wanted), &folder, "--no-build").map_err(
        |cause| match cause.to_string().contains(NO_SOLUTION) {
            true => bad_input!(
                "there is no wheel of {wanted} for this Python; check the name and the version, \
                 or give the folder of its source.\n{cause}"
            ),
            false => cause,
        },
    )?;
    // The scripts and RECORD hold this machine's paths, which would give each machine a different revision.
    files::remove_tree(&folder.join("bin"))?;
    let about = folder.join(metadata::folder_in(&folder).unwrap_or_default());
    std::fs::remove_file(about.join("RECORD"))?;
    // With the marks that pip leaves, the revision is the one that a hub may already have for this wheel.
    files::write(&about.join("INSTALLER"), "pip\n")?;
    files::write(&about.join("REQUESTED"), "")?;
    let version = metadata::Metadata::of_wheel(&folder)?.unwrap_or_default().version;
    Ok((folder, version))
}
