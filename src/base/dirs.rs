//! Where stakeout keeps files outside the hub.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result};

/// The folder, in the working folder, that holds the default hub and the editable campaign.
pub const PROJECT: &str = ".stakeout";

/// The cache folder, for checkouts, builds and scratch space. It can be deleted when no worker runs.
pub fn cache() -> Result<PathBuf> {
    // Every task asks for this path, so the folder is created and resolved only once.
    static MADE: OnceLock<PathBuf> = OnceLock::new();
    if let Some(folder) = MADE.get() {
        return Ok(folder.clone());
    }
    let folder = own_folder("XDG_CACHE_HOME", ".cache")?;
    Ok(MADE.get_or_init(|| folder).clone())
}

/// The state folder, for workers' liveness locks and the results that the hub does not have yet.
pub fn state() -> Result<PathBuf> {
    own_folder("XDG_STATE_HOME", ".local/state")
}

/// The path of the user's own settings. The file need not exist.
pub fn config_file() -> Option<PathBuf> {
    Some(named_by("XDG_CONFIG_HOME", ".config")?.join("stakeout/config.toml"))
}

/// The folder that an environment variable names, or else `under_home` in the home folder.
pub fn named_by(variable: &str, under_home: &str) -> Option<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    named.or_else(|| Some(std::env::home_dir()?.join(under_home)))
}

fn own_folder(variable: &str, under_home: &str) -> Result<PathBuf> {
    let base = named_by(variable, under_home)
        .with_context(|| format!("there is no home folder; set {variable}"))?;
    let folder = base.join("stakeout");
    super::files::create_private_dir(&folder)
        .with_context(|| format!("set {variable} to a folder that you can write to"))?;
    // Sandboxes mount these paths by name, so they must hold no links.
    Ok(folder.canonicalize()?)
}
