//! Runs the `fsck` rules as a server's pre-receive hook, on commits that it has not accepted yet.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gix::ObjectId;

use super::{Report, Rule, refuse_newer_format, replay};
use crate::base::error::bad_input;
use crate::hub::{branch, objects, repository};

/// Checks a push. `updates` is the hook's input: a line `OLD NEW REF` for each ref.
pub fn check_push(updates: &str, allowed_signers: Option<&Path>) -> Result<Report> {
    // Git quarantines the pushed objects until the hook accepts them, and names that folder in a variable.
    let own = Path::new(&std::env::var_os("GIT_DIR").unwrap_or(".".into())).join("objects");
    let stores =
        std::env::var_os("GIT_OBJECT_DIRECTORY").map(PathBuf::from).into_iter().chain([own]);
    let stores = stores.map(|store| store.canonicalize()).collect::<Result<Vec<_>, _>>();
    let stores =
        stores.map_err(|_| bad_input!("--pre-receive is for a git hook; see claims/README.md"))?;
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let repo = repository::create_quarantine(&folder.path().join("push.git"), &stores)?;

    let mut report = Report::default();
    for line in updates.lines() {
        let (old, new, name) = parse(line)
            .ok_or_else(|| bad_input!("`{line}` is not what git gives a pre-receive hook"))?;
        let known = (!old.is_null()).then_some(old);
        let is_snapshot = name.starts_with(branch::SNAPSHOTS);
        if name != branch::SHARED && !is_snapshot {
            if !new.is_null() {
                report.add(
                    new,
                    Rule::ForeignBranch,
                    name,
                    "a hub has only `stakeout` and `target/…`",
                );
            }
        } else if new.is_null() || (is_snapshot && known.is_some()) {
            report.add(old, Rule::Rewound, name, "this branch may not be deleted or replaced");
        } else if is_snapshot {
            report.check_snapshot(&repo, name, new);
        } else if known.is_some() && !is_first_parent_ancestor(&repo, new, old)? {
            report.add(old, Rule::Rewound, name, "the push does not build on this commit");
        } else {
            refuse_newer_format(&repo, new)?;
            let Report { commits, problems } = replay(&repo, new, known)?;
            report.commits += commits;
            report.problems.extend(problems);
            if let Some(allowed_signers) = allowed_signers {
                report.check_signatures(&repo, new, known, allowed_signers)?;
            }
        }
    }
    Ok(report)
}

fn parse(line: &str) -> Option<(ObjectId, ObjectId, &str)> {
    let mut words = line.split(' ');
    Some((words.next()?.parse().ok()?, words.next()?.parse().ok()?, words.next()?))
}

/// Whether `ancestor` is in the first-parent history of `tip`. Being a merge's second parent is not
/// enough, since the hub would lose its claims and its pin.
fn is_first_parent_ancestor(
    repo: &gix::Repository,
    tip: ObjectId,
    ancestor: ObjectId,
) -> Result<bool> {
    let mut next = Some(tip);
    while let Some(id) = next.filter(|id| *id != ancestor) {
        next = objects::parents(repo, id)?.first().copied();
    }
    Ok(next.is_some())
}
