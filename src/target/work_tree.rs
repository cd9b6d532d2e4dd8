//! An audit's own folders, where they lie inside a git work tree.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::listing;
use crate::base::{dirs, files, host};

/// Refuses a `.stakeout/` that came with a checkout.
pub fn check_untracked(audit_folder: &Path) -> Result<()> {
    let project = audit_folder.parent().unwrap_or(audit_folder);
    let tracked = listing::tracked_files(project, dirs::PROJECT).unwrap_or_default();
    listing::refuse_tracked_audit(&tracked.unwrap_or_default())
}

/// Makes `.stakeout/`, or a hub, a nested repository, which `git clean -xdf` leaves alone.
pub fn keep_from_clean(folder: &Path) -> Result<()> {
    let folder = folder.canonicalize()?;
    let Some(root) = folder.ancestors().skip(1).find(|above| above.join(".git").exists()) else {
        return Ok(());
    };
    let git = || {
        let mut git = host::git();
        git.current_dir(root);
        git
    };
    let (path, is_campaign) = (folder.strip_prefix(root)?, folder.ends_with(dirs::PROJECT));
    // Git reads no `.gitignore` in a nested repository, so the outer one has to ignore it.
    if host::output(git().args(["check-ignore", "--no-index", "--"]).arg(path)).is_err() {
        let file = host::output(git().args(["rev-parse", "--git-path", "info/exclude"]))?;
        let file = root.join(String::from_utf8(file)?.trim_end());
        let rule = match is_campaign {
            true => dirs::PROJECT.to_owned(),
            false => format!("/{}", escaped(path.to_str().context("the path is not UTF-8")?)),
        };
        let rules = std::fs::read_to_string(&file).unwrap_or_default();
        anyhow::ensure!(!rules.lines().any(|line| line == rule), "a .gitignore includes it");
        files::create_dir(file.parent().unwrap_or(root))?;
        write!(File::options().append(true).create(true).open(file)?, "\n{rule}\n")?;
    }
    let marker = folder.join(".git");
    if !is_campaign {
        return if marker.exists() { Ok(()) } else { files::write(&marker, "gitdir: .\n") };
    }
    ["objects", "refs"].iter().try_for_each(|name| files::create_dir(&marker.join(name)))?;
    if !marker.join("HEAD").exists() {
        files::write(&marker.join("HEAD"), "ref: refs/heads/unused\n")?;
    }
    Ok(())
}

fn escaped(path: &str) -> String {
    let escape = |c: char| "\\*?[ ".contains(c).then_some('\\').into_iter().chain([c]);
    path.chars().flat_map(escape).collect()
}
