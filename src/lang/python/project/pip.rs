//! Runs the user's pip outside the sandbox. It fetches only wheels from the index, so no package's code
//! runs.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;
use serde_json::Value;

use crate::base::error::bad_input;
use crate::base::text::pattern;
use crate::base::{files, host};
use crate::record::{Dependencies, Dependency};
use crate::toolchain::{Blocked, tool};

static REQUIREMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([\w.-]+) *(?:\[[\w,. -]*\])? *\(?([^;()]*)\)? *(?:;[^@/\\]*)?$"));

fn pip(requirements: &[String], flags: &[&str]) -> Result<Vec<u8>> {
    let is_plain = |line: &&String| {
        REQUIREMENT
            .captures(line)
            .is_some_and(|parts| Dependency::is_plain(&parts[1], parts[2].trim()))
    };
    if let Some(odd) = requirements.iter().find(|line| !is_plain(line)) {
        bail!("`{odd}` is not a package of the index, and nothing else is fetched");
    }
    let mut pip = Command::new("python3");
    pip.args([
        "-E",
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        "--no-input",
    ]);
    pip.args(["--only-binary=:all:", "--ignore-installed"])
        .args(flags)
        .arg("--")
        .args(requirements);
    // These overrides are safe because nothing is installed system-wide. pip runs from `/`, where no local
    // module can shadow it.
    pip.env("PIP_BREAK_SYSTEM_PACKAGES", "1")
        .env("PIP_REQUIRE_VIRTUALENV", "0")
        .env("PIP_USER", "0");
    host::output(pip.current_dir("/")).map_err(|cause| {
        match cause.to_string().contains("No module named pip") {
            true => Blocked::toolchain_missing("pip is needed; run `apt-get install python3-pip`"),
            false => cause,
        }
    })
}

/// Normalises a package name, as pip does before it compares names.
pub fn plain_name(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

pub fn cannot_fetch(cause: anyhow::Error) -> anyhow::Error {
    match Blocked::behind(&cause) {
        Some(_) => cause,
        None => Blocked::does_not_build(format!(
            "pip cannot fetch the dependencies as wheels:\n{cause}"
        )),
    }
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

/// Returns a lockfile: a `NAME==VERSION` line for each package that is wanted or `locked`, except the
/// target.
pub fn resolve(wanted: &[String], locked: &str, target: &str) -> Result<String> {
    if wanted.is_empty() {
        return Ok(locked.to_owned());
    }
    let all: Vec<String> = locked.lines().map(String::from).chain(wanted.iter().cloned()).collect();
    let report: Value = serde_json::from_slice(&pip(&all, &["--dry-run", "--report=-"])?)?;
    let line = |package: &Value| {
        let (name, version) =
            (package["metadata"]["name"].as_str()?, package["metadata"]["version"].as_str()?);
        (plain_name(name) != plain_name(target)).then(|| format!("{name}=={version}\n"))
    };
    let mut lines: Vec<String> =
        report["install"].as_array().into_iter().flatten().filter_map(line).collect();
    lines.sort();
    Ok(lines.concat())
}

pub fn install(lockfile: &str, folder: &Path) -> Result<()> {
    let lines: Vec<String> = lockfile.lines().map(String::from).collect();
    if !lines.is_empty() {
        pip(&lines, &["--no-deps", &format!("--target={}", folder.display())])?;
    }
    Ok(())
}

/// Unpacks a published wheel into `folder`, and returns its version.
pub fn download(name: &str, version: Option<&str>, folder: &Path) -> Result<String> {
    super::Python::locate()?;
    let wanted = version.map_or(name.to_owned(), |version| format!("{name}=={version}"));
    let flags = ["--no-deps", "--no-compile", &format!("--target={}", folder.display())];
    pip(std::slice::from_ref(&wanted), &flags).map_err(|cause| {
        match tool::is_unknown_package(&cause.to_string()) {
            true => bad_input!(
                "pip has no wheel of {wanted} for this Python; check the name and the version, \
             or give the folder of its source.\n{cause}"
            ),
            false => cause.context(format!("cannot download {wanted}")),
        }
    })?;
    // The scripts and RECORD hold this machine's paths, which would give each machine a different revision.
    files::remove_tree(&folder.join("bin"))?;
    for entry in std::fs::read_dir(folder)?.flatten() {
        if entry.path().extension().is_some_and(|end| end == "dist-info") {
            std::fs::remove_file(entry.path().join("RECORD"))?;
        }
    }
    Ok(super::Manifest::read(folder)?.version.unwrap_or_default())
}
