//! Downloads the modules that a project imports into a module cache of its own.
//!
//! Only `go list` runs here, so none of the target's code does, and `go.sum` checks each download.

use std::path::{Path, PathBuf};

use anyhow::Result;
use reqwest::Url;
use serde::Deserialize;

use super::project::Project;
use super::proxies::{self, Proxies};
use super::tool::{FIELDS, GoPackage, objects};
use crate::base::{files, text};
use crate::sandbox::{Job, MIB, Sandbox};
use crate::toolchain::relay::Relay;
use crate::toolchain::{Blocked, built};

/// The folder for a `go.mod` that has only what the packages import, if the real one cannot be loaded.
const TRIMMED: &str = "trimmed";
/// Phrases by which `go` says that it could not get a module.
const NOT_DOWNLOADED: &str =
    r"GOPROXY=off|GOVCS disallows|reading (?:file|https?)://|Get \x22https?://";

/// A filled module cache.
#[derive(Clone)]
pub struct Modules(PathBuf);

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Shipped,
    WithTests,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Manifest {
    require: Option<Vec<super::tool::GoModule>>,
}

impl Modules {
    /// Downloads once per machine. An import that no module provides is left for the build to report.
    pub fn of(project: &Project, sandbox: &Sandbox, scope: Scope) -> Result<Self> {
        let tests = if scope == Scope::WithTests { "tests" } else { "" };
        let key = [&project.key_of_sources(), tests];
        let folder = built::cached("go-modules", &key, sandbox, |folder| {
            let (modules, project) = (Self(folder.to_owned()), &project.unpatched());
            let download = Download { modules, project, sandbox, scope };
            match download.run()? {
                Err(error) if scope == Scope::Shipped && !project.is_workspace => {
                    if download.run_trimmed()? { Ok(()) } else { Err(error) }
                }
                result => result,
            }
        })?;
        Ok(Self(folder))
    }

    /// Lets a job use the modules.
    pub fn equip(&self, job: Job) -> Job {
        job.read(&self.0).env("GOMODCACHE", self.0.join("cache"))
    }

    /// The flags that follow the name of a `go` command.
    pub fn flags(&self) -> Option<String> {
        Some(format!("-modfile={}", self.trimmed_manifest()?.display()))
    }

    pub fn trimmed_manifest(&self) -> Option<PathBuf> {
        Some(self.0.join(TRIMMED).join("go.mod")).filter(|file| file.is_file())
    }

    /// The downloaded files, which are laid out as a proxy is.
    pub fn downloads(&self) -> PathBuf {
        self.0.join("cache/cache/download")
    }
}

struct Download<'a> {
    modules: Modules,
    project: &'a Project,
    sandbox: &'a Sandbox,
    scope: Scope,
}

impl Download<'_> {
    /// The inner error says what could not be downloaded.
    fn run(&self) -> Result<Result<()>> {
        Ok(self.list()?.map(drop))
    }

    /// Lists all that the packages import. It tries the user's own module cache and proxy folders first,
    /// so that a private module that the user already has needs no network.
    fn list(&self) -> Result<Result<Vec<GoPackage>>> {
        let go = &self.project.go;
        let mut proxies = Proxies::parse(&go.proxies, &proxies::netrc())?;
        proxies.folders.insert(0, go.module_cache.join("cache/download"));
        proxies.folders.retain(|folder| folder.is_dir());
        let addresses = proxies.folders.iter().filter_map(|one| Url::from_file_path(one).ok());
        let local = Vec::from_iter(addresses.map(String::from).chain(["off".to_owned()])).join(",");
        let job = proxies.folders.iter().fold(self.job(), |job, folder| job.read(folder));
        let mut listed = self.attempt(job.env("GOPROXY", local))?;
        if listed.is_err() && !proxies.upstreams.is_empty() {
            let relay = Relay::start(self.sandbox, proxies.upstreams)?;
            let job = relay.equip(self.job()).env("GONOPROXY", &go.private_modules);
            listed = self.attempt(job.env("GOPROXY", proxies.remote))?;
            if let Some(outage) = relay.outage().filter(|_| listed.is_err()) {
                return Ok(Err(outage));
            }
        }
        Ok(listed.map_err(|complaint| {
            Blocked::toolchain_missing(format!(
                "a module cannot be downloaded through your GOPROXY ({}); run `go mod download` in the \
                 project first, or `go mod vendor`:\n{}",
                crate::base::url::without_credentials(&go.proxies),
                text::clip(&complaint.replace(&*self.project.root.to_string_lossy(), ""), 2000)
            ))
        }))
    }

    fn job(&self) -> Job {
        let job = self.modules.equip(self.project.job()).write(&self.modules.0);
        let job = job.args(["list", "-e", "-deps", FIELDS]).args(self.modules.flags());
        job.args((self.scope == Scope::WithTests).then_some("-test")).args(self.project.patterns())
    }

    /// The inner error is the complaint about a module that could not be downloaded.
    fn attempt(&self, job: Job) -> Result<Result<Vec<GoPackage>, String>> {
        let (listed, is_missing) = (self.sandbox.run(&job)?, text::pattern(NOT_DOWNLOADED));
        if !listed.succeeded() {
            return match is_missing.is_match(&listed.stderr) {
                true => Ok(Err(listed.stderr)),
                false => Err(self.project.refusal(&listed.stderr)),
            };
        }
        let packages: Vec<GoPackage> = objects(&listed)?;
        let mut errors = packages.iter().filter_map(|one| Some(&one.error.as_ref()?.message));
        let missing = errors.find(|error| is_missing.is_match(error)).cloned();
        Ok(missing.map_or(Ok(packages), Err))
    }

    /// Go reads the `go.mod` of every requirement of a module from before Go 1.17, even one that only tests
    /// import. This starts from no requirements, and adds back those that provide a missing package. It cannot
    /// build another version than the one that ships, since `go.sum` has the hash of no other.
    fn run_trimmed(&self) -> Result<bool> {
        let folder = self.modules.0.join(TRIMMED);
        let edit = |flags: Vec<String>| {
            for name in ["go.mod", "go.sum"] {
                let path = Path::new(&self.project.folder).join(name);
                let text =
                    files::read_inside(&self.project.root, &path.to_string_lossy(), 64 * MIB);
                files::write(&folder.join(name), text.unwrap_or_default())?;
            }
            let job = self.project.go.job(&folder).write(&folder);
            self.sandbox.run(&job.args(["mod", "edit"]).args(flags))
        };
        let manifest = objects::<Manifest>(&edit(vec!["-json".to_owned()])?)?.pop();
        let mut dropped = manifest.and_then(|one| one.require).unwrap_or_default();
        while !dropped.is_empty() {
            edit(dropped.iter().map(|one| format!("-droprequire={}", one.path)).collect())?;
            let Ok(Ok(packages)) = self.list() else { break };
            let missing = || packages.iter().filter(|one| one.error.is_some());
            let before = dropped.len();
            dropped.retain(|module| {
                !missing().any(|one| Path::new(&one.import_path).starts_with(&module.path))
            });
            if dropped.len() == before {
                return Ok(missing().next().is_none());
            }
        }
        Ok(false)
    }
}
