//! Fetches tools, published packages and a reproducer's extra packages. The user's npm does that outside the
//! sandbox, with scripts disabled and only the registry as a source.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value, json};

use crate::base::error::bad_input;
use crate::base::{files, host};
use crate::record::Dependency;
use crate::toolchain::{Blocked, tool};

pub const LOCKFILE: &str = "package-lock.json";

/// The real path of the user's npm.
pub fn locate() -> Result<PathBuf> {
    let missing = || Blocked::toolchain_missing("npm is needed; run `apt-get install npm`");
    host::find("npm").ok_or_else(missing)
}

fn npm(folder: &Path, args: &[&str]) -> Result<Vec<u8>> {
    locate()?;
    let mut npm = Command::new("npm");
    // npm would otherwise wait for over a minute on a registry that is down.
    npm.args(["--fetch-retry-mintimeout=1000", "--fetch-retry-maxtimeout=5000"]);
    npm.args(args).args(["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]);
    // Git dependencies run scripts as they are fetched, whatever npm is told.
    npm.args([
        "--git=false",
        "--omit-lockfile-registry-resolved",
        "--legacy-peer-deps",
        "--prefix=.",
    ]);
    host::output(npm.current_dir(folder).env_remove("NODE_ENV"))
}

pub fn cannot_fetch(cause: anyhow::Error) -> anyhow::Error {
    match Blocked::behind(&cause) {
        Some(_) => cause,
        None => Blocked::does_not_build(format!("npm cannot fetch the dependencies:\n{cause}")),
    }
}

/// The dependencies that a lockfile was made for.
pub fn locked(lockfile: &str) -> Map<String, Value> {
    let lock: Value = serde_json::from_str(lockfile).unwrap_or_default();
    lock["packages"][""]["dependencies"].as_object().cloned().unwrap_or_default()
}

/// Writes a project with these dependencies, which keeps the versions in `lockfile` where it can.
fn write_project(folder: &Path, wanted: &Map<String, Value>, lockfile: &str) -> Result<()> {
    let is_plain = |name: &str, range: &str| match range
        .strip_prefix("npm:")
        .and_then(|alias| alias.rsplit_once('@'))
    {
        Some((real, range)) => Dependency::is_plain(name, "") && Dependency::is_plain(real, range),
        None => Dependency::is_plain(name, range),
    };
    if let Some((name, range)) = wanted
        .iter()
        .find(|(name, range)| !range.as_str().is_some_and(|range| is_plain(name, range)))
    {
        bail!("{name}: {range} is not a package of the registry, and nothing else is fetched");
    }
    files::write(
        &folder.join("package.json"),
        json!({"name": "stakeout-driver", "dependencies": wanted}).to_string(),
    )?;
    // A lockfile comes from the target or a hub, and may name any address or folder.
    let mut lock: Value = serde_json::from_str(lockfile).unwrap_or_default();
    let Some(mut packages) =
        lock.get_mut("packages").and_then(Value::as_object_mut).map(std::mem::take)
    else {
        return Ok(());
    };
    packages.retain(|path, package| {
        package.as_object_mut().and_then(|fields| fields.remove("resolved"));
        let is_registry =
            package["version"].as_str().is_some_and(|version| Dependency::is_plain("a", version));
        path.is_empty()
            || (path.starts_with("node_modules/") && !path.contains("..") && is_registry)
    });
    files::write(
        &folder.join(LOCKFILE),
        json!({"lockfileVersion": 3, "packages": packages}).to_string(),
    )
}

pub fn resolve(wanted: &Map<String, Value>, lockfile: &str, scratch: &Path) -> Result<String> {
    if wanted.is_empty() {
        return Ok(String::new());
    }
    write_project(scratch, wanted, lockfile)?;
    npm(scratch, &["install", "--package-lock-only"])?;
    Ok(fs::read_to_string(scratch.join(LOCKFILE))?)
}

/// Fills `folder/node_modules`.
pub fn install(wanted: &Map<String, Value>, lockfile: &str, folder: &Path) -> Result<()> {
    if !wanted.is_empty() {
        write_project(folder, wanted, lockfile)?;
        npm(folder, &["install"])?;
    }
    files::create_dir(&folder.join("node_modules"))
}

/// Unpacks a published package under `scratch`, and returns its folder and its version.
pub fn download(name: &str, version: Option<&str>, scratch: &Path) -> Result<(PathBuf, String)> {
    let wanted = format!("{name}@{}", version.unwrap_or("latest"));
    let packed =
        npm(scratch, &["pack", "--json", &wanted]).map_err(
            |cause| match tool::is_unknown_package(&cause.to_string()) {
                true => {
                    bad_input!("npm cannot get {wanted}; check the name and the version.\n{cause}")
                }
                false => cause.context(format!("cannot download {wanted}")),
            },
        )?;
    let packed: Value = serde_json::from_slice(&packed)?;
    let field = |key: &str| packed[0][key].as_str().context("npm packed nothing");
    let folder = scratch.join("package");
    files::create_dir(&folder)?;
    let mut tar = Command::new("tar");
    tar.args([
        "--extract",
        "--strip-components=1",
        "--no-same-owner",
        "--no-same-permissions",
        "--file",
    ]);
    host::output(tar.arg(scratch.join(field("filename")?)).current_dir(&folder))?;
    Ok((folder, field("version")?.to_owned()))
}
