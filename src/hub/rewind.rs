//! Noticing that the branch has lost commits, and keeping them until a person decides.

use std::fs;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use gix::ObjectId;

use super::{branch, objects, repository};
use crate::base::{files, host};

pub const KEPT: &str = "refs/rewound/";
/// A file with the last commit written here, which reveals a rewind that happened while no worker ran.
const LAST_WRITE: &str = "stakeout-last-write";

pub fn note_write(repo: &gix::Repository, tip: ObjectId) {
    // Errors are ignored, since an outdated or missing note never causes a false alarm.
    if let Ok(file) = files::open_lock_file(&repo.git_dir().join(LAST_WRITE)) {
        file.write_all_at(tip.to_string().as_bytes(), 0).ok();
    }
}

/// Commits that the branch once had. Call this before reading the tip that they are compared with.
pub fn former_tips(repo: &gix::Repository) -> Result<Vec<ObjectId>> {
    let written = fs::read_to_string(repo.git_dir().join(LAST_WRITE)).unwrap_or_default();
    let written = written.parse().ok().filter(|id: &ObjectId| objects::commit(repo, *id).is_ok());
    Ok(branch::under(repo, KEPT)?.into_iter().map(|(_, id)| id).chain(written).collect())
}

/// The commits in `former` that `tip` does not descend from. Each gets a ref, so that `git gc` keeps it.
pub fn lost(repo: &gix::Repository, former: &[ObjectId], tip: ObjectId) -> Result<Vec<ObjectId>> {
    let mut lost = Vec::new();
    for id in former {
        if !lost.contains(id) && !objects::descends_from(repo, tip, *id, None)? {
            // Ignore a failure, so that a user with read-only access is still told of the rewind.
            keep(repo, *id).ok();
            lost.push(*id);
        }
    }
    Ok(lost)
}

pub fn keep(repo: &gix::Repository, lost: ObjectId) -> Result<()> {
    branch::create(repo, &format!("{KEPT}{lost}"), lost)
}

pub fn forget(repo: &gix::Repository) -> Result<()> {
    fs::remove_file(repo.git_dir().join(LAST_WRITE)).ok();
    for (name, _) in branch::under(repo, KEPT)? {
        let mut git = repository::git(repo.git_dir());
        host::output(git.args(["update-ref", "-d", &format!("{KEPT}{name}")]))?;
    }
    Ok(())
}
