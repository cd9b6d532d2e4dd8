//! Opening and making bare repositories, and running git in one.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::branch;
use crate::base::files::{self, Scratch};
use crate::base::host;

/// Git syncs neither loose objects nor refs unless it is told to.
pub const DURABLE: &str = "core.fsync=committed,reference,pack-metadata";
/// Caps what gix allocates for one object. No target is larger, so only a damaged object can exceed it.
const LARGEST_OBJECT: &str = "gitoxide.objects.allocLimit=2g";

/// Opens the repository with none of the user's git configuration, so that it reads the same everywhere.
pub fn open(path: &Path) -> Result<gix::Repository> {
    let options = gix::open::Options::isolated().open_path_as_is(true);
    let mut repo = gix::open_opts(path, options.config_overrides([LARGEST_OBJECT]))?;
    anyhow::ensure!(repo.is_bare(), "{} is not a bare repository", path.display());
    repo.objects.ignore_replacements = true;
    // gix can panic as it lists the packs again, so `objects::read` opens the repository anew.
    repo.objects.refresh_never();
    Ok(repo)
}

pub fn is_vacant(path: &Path) -> bool {
    path.symlink_metadata().is_err()
        || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}

/// Creates a bare repository if `path` is absent or empty. It appears atomically, so a kill leaves
/// no partial one.
pub fn create_if_vacant(path: &Path) -> Result<()> {
    if !is_vacant(path) {
        return Ok(());
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let staging = Scratch::new_in(path.parent().context("a hub cannot be the root folder")?)?;
    let folder = staging.path();
    gix::create::into(folder, gix::create::Kind::Bare, gix::create::Options::default())?;
    files::remove_tree(&folder.join("hooks"))?;
    files::create_dir(&folder.join("hooks"))?;
    let config = fs::read_to_string(folder.join("config"))?;
    let durable = DURABLE.replacen('.', "]\n\t", 1);
    files::write_durably(folder, "config", format!("{config}[{durable}\n").as_bytes())?;
    files::write_durably(folder, "HEAD", format!("ref: {}\n", branch::SHARED).as_bytes())?;
    // A hub inside a work tree is then invisible to `git add`.
    files::write(&folder.join(".gitignore"), "*\n")?;
    match fs::rename(folder, &path) {
        Err(cause) if is_vacant(&path) => Err(cause.into()),
        _ => Ok(()),
    }
}

/// A new repository that can also read the objects in `stores`, for looking at what is not trusted yet.
pub fn create_quarantine(path: &Path, stores: &[PathBuf]) -> Result<gix::Repository> {
    create_if_vacant(path)?;
    let lines: Vec<&[u8]> = stores.iter().map(|store| store.as_os_str().as_bytes()).collect();
    files::write(&path.join("objects/info/alternates"), lines.join(&b'\n'))?;
    open(path)
}

/// A git command with the user's settings for ssh and credentials, but no hooks or automatic maintenance.
pub fn git(repo: &Path) -> Command {
    let mut git = host::git();
    git.arg("--git-dir").arg(repo).arg("--no-replace-objects").env("GIT_TERMINAL_PROMPT", "0");
    for setting in [DURABLE, "core.hooksPath=/dev/null", "gc.auto=0", "maintenance.auto=false"] {
        git.args(["-c", setting]);
    }
    git
}
