//! Finds each version of the Solidity compiler, and offers them to forge as its own compiler folder (svm).

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;
use semver::Version;
use serde_json::{Map, Value};

use super::registry;
use crate::base::text::{self, shell_word};
use crate::base::{dirs, files, host};
use crate::sandbox::{Job, Sandbox};
use crate::toolchain::built::{self, BUILD_TIME};
use crate::toolchain::{Blocked, tool};

const WRAPPER: (&str, &str) = ("solc.cjs", include_str!("../support/solc.cjs"));
const LAUNCHER_OF_BUNDLE: &str = include_str!("../support/solc.sh");

#[derive(Clone, Debug)]
pub enum Solc {
    Native(PathBuf),
    /// The folder of npm's package `solc`.
    Npm(PathBuf),
}

/// The user's compilers: npm's `solcjs`, `solc`, and those that forge has downloaded. Of two with the same
/// version, the later in that order is taken.
pub fn installed() -> BTreeMap<Version, Solc> {
    let from_npm = || {
        host::find("node")?;
        let package = host::find("solcjs")?.parent()?.to_owned();
        let manifest: Value =
            serde_json::from_slice(&fs::read(package.join("package.json")).ok()?).ok()?;
        Some((release(manifest["version"].as_str()?)?, Solc::Npm(package)))
    };
    let native = || {
        let solc = host::find("solc")?;
        let about = tool::ask(&solc, &["--version"], "").ok()?;
        Some((release(about.split_once("Version: ")?.1)?, Solc::Native(solc)))
    };
    let home = std::env::home_dir().map(|home| home.join(".svm"));
    let data = dirs::named_by("XDG_DATA_HOME", ".local/share").map(|data| data.join("svm"));
    let folders = data.into_iter().chain(home).filter_map(|svm| fs::read_dir(svm).ok());
    let of_forge = folders.flatten().flatten().filter_map(|entry| {
        let version = Version::parse(entry.file_name().to_str()?).ok()?;
        let solc = entry.path().join(format!("solc-{version}")).canonicalize().ok()?;
        version.pre.is_empty().then_some((version, Solc::Native(solc)))
    });
    from_npm().into_iter().chain(native()).chain(of_forge).collect()
}

/// The release that a text such as `0.8.7+commit.e28d00a7` starts with.
pub fn release(text: &str) -> Option<Version> {
    Version::parse(text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?).ok()
}

/// A folder in svm's layout that has exactly a project's compilers, so that forge can choose no other.
#[derive(Clone)]
pub struct Compilers {
    folder: PathBuf,
    /// What the compilers in the folder refer to.
    needed: Vec<PathBuf>,
}

impl Compilers {
    /// Fetches from npm those of `versions` that are not installed.
    pub fn new(sandbox: &Sandbox, versions: &[Version]) -> Result<Self> {
        let (mut installed, mut all, mut needed) = (installed(), Vec::new(), Vec::new());
        for version in versions {
            let fetched = || anyhow::Ok(Solc::Npm(fetch(sandbox, version)?.join("solc")));
            let solc = installed.remove(version).map_or_else(fetched, Ok)?;
            needed.extend(match &solc {
                Solc::Native(program) => vec![program.clone()],
                Solc::Npm(package) => {
                    vec![package.parent().unwrap_or(package).into(), node(version)?]
                }
            });
            all.push((version, solc));
        }
        let key = format!("{all:?} {needed:?}");
        let folder = built::cached("probe", &[WRAPPER.1, &key], sandbox, |folder| {
            start_svm(folder, "svm")?;
            all.iter().try_for_each(|(version, solc)| {
                let place = place_in(&folder.join("svm"), version)?;
                let package = match solc {
                    Solc::Native(program) => return Ok(symlink(program, place)?),
                    Solc::Npm(package) => package,
                };
                let [package, node, wrapper] = [package, &node(version)?, &folder.join(WRAPPER.0)]
                    .map(|path| shell_word(&path.to_string_lossy()));
                let line =
                    format!("SOLC_VERSION={version} SOLC_JS={package} exec {node} {wrapper}");
                write_program(&place, &format!("#!/bin/sh\n{line} \"$@\"\n"))
            })
        })?;
        Ok(Self { folder, needed })
    }

    fn mount(&self, job: Job) -> Job {
        self.needed.iter().fold(job.read(&self.folder), |job, path| job.read(path))
    }

    pub fn equip(&self, job: Job) -> Job {
        self.mount(job).env("XDG_DATA_HOME", &self.folder)
    }

    /// Like [`Self::equip`], for a job whose other programs need their own data folder.
    pub fn equip_home(&self, job: Job, home: &Path) -> Result<Job> {
        let link = home.join(".svm");
        if link.symlink_metadata().is_err() {
            symlink(self.folder.join("svm"), link)?;
        }
        Ok(self.mount(job))
    }
}

/// Adds to a bundle the compilers that came from npm, and a launcher for each of `versions`. Forge finds
/// them if its `HOME` is the bundle's folder `compilers`.
pub fn bundle(sandbox: &Sandbox, versions: &[Version], bundle: &Path) -> Result<()> {
    let (folder, installed) = (bundle.join("compilers"), installed());
    start_svm(&folder, ".svm")?;
    for version in versions {
        write_program(&place_in(&folder.join(".svm"), version)?, LAUNCHER_OF_BUNDLE)?;
        if !installed.contains_key(version) {
            files::copy_tree(
                &fetch(sandbox, version)?,
                &folder.join(format!("{version}/node_modules")),
            )?;
        }
    }
    Ok(())
}

fn start_svm(folder: &Path, name: &str) -> Result<()> {
    files::write(&folder.join(WRAPPER.0), WRAPPER.1)?;
    // Forge finds no compiler if this file is missing and it cannot create it.
    files::write(&folder.join(name).join(".global-version"), "")
}

fn place_in(svm: &Path, version: &Version) -> Result<PathBuf> {
    let folder = svm.join(version.to_string());
    files::create_dir(&folder)?;
    Ok(folder.join(format!("solc-{version}")))
}

fn write_program(path: &Path, text: &str) -> Result<()> {
    files::write(path, text)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

fn not_installed(version: &Version, why: &str) -> anyhow::Error {
    Blocked::toolchain_missing(format!(
        "solc {version} is needed; run `forge build --use {version}` once, so that forge downloads it. {why}"
    ))
}

fn node(version: &Version) -> Result<PathBuf> {
    let why = "With Node.js and npm installed, stakeout fetches it.";
    host::find("node").ok_or_else(|| not_installed(version, why))
}

/// Fetches a version of solc, and returns the `node_modules` that holds it. Some of npm's packages hold
/// another compiler than their number says, and were published again with `-fixed` after that number.
fn fetch(sandbox: &Sandbox, version: &Version) -> Result<PathBuf> {
    let node = node(version)?;
    let folder =
        built::cached("node", &["checked solc", &version.to_string()], sandbox, |folder| {
            let attempt = |suffix: &str| -> Result<Result<(), String>> {
                let wanted =
                    Map::from_iter([("solc".to_owned(), format!("{version}{suffix}").into())]);
                files::remove_tree(folder)?;
                registry::install(sandbox, &wanted, folder)?;
                files::write(&folder.join(WRAPPER.0), WRAPPER.1)?;
                let job = Job::new(&node, folder, BUILD_TIME).read(&node).stdin("{}");
                let job = job
                    .args([WRAPPER.0, "--standard-json"])
                    .env("SOLC_VERSION", version.to_string());
                let check = sandbox.run(&job)?;
                Ok(if check.succeeded() { Ok(()) } else { Err(text::clip(&check.stderr, 1000)) })
            };
            let explain =
                |why: String| not_installed(version, &format!("npm did not supply it: {why}"));
            let Err(wrong) = attempt("").map_err(|cause| explain(format!("{cause:#}")))? else {
                return Ok(());
            };
            attempt("-fixed")
                .map_err(|cause| explain(format!("{wrong}{cause:#}")))?
                .map_err(explain)
        });
    sandbox.cancel().check()?;
    Ok(folder?.join("node_modules"))
}
