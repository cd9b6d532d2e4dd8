//! All that Solidity projects ask of npm. No package's script is run.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value};

use crate::lang::node::project::npm;
use crate::sandbox::Sandbox;
use crate::toolchain::built;

/// Ranges of versions, by the packages' names.
pub type Wanted = Map<String, Value>;

/// Fills `folder/node_modules`.
pub fn install(_: &Sandbox, wanted: &Wanted, folder: &Path) -> Result<()> {
    npm::install(wanted, "", folder).map_err(npm::cannot_fetch)
}

/// Returns a lockfile for these packages, which keeps what npm's lockfile `earlier` says of them.
pub fn resolve(sandbox: &Sandbox, wanted: &Wanted, earlier: &str) -> Result<String> {
    npm::resolve(wanted, earlier, sandbox.scratch()?.path()).map_err(npm::cannot_fetch)
}

/// Returns a `node_modules` with the packages of a lockfile from [`resolve`].
pub fn modules(sandbox: &Sandbox, lockfile: &str) -> Result<PathBuf> {
    let folder = built::cached("node", &[lockfile], sandbox, |folder| {
        npm::install(&npm::locked(lockfile), lockfile, folder).map_err(npm::cannot_fetch)
    })?;
    Ok(folder.join("node_modules"))
}
