//! Replays a hub's whole history, and names each commit that broke a rule.

mod hook;
mod replay;
pub mod rules;

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use gix::ObjectId;
use serde::Serialize;

pub use hook::check_push;
pub(super) use replay::replay;

use super::transport::Transport;
use super::{Access, branch, objects, repository, rewind, snapshot, view};
use crate::base::host;
use crate::record::{keyword_enum, layout};

keyword_enum! {
    Rule {
        TwoOwners = "two-owners",
        ForeignLock = "foreign-lock",
        ClaimedWhenDone = "claimed-when-done",
        NoClaim = "no-claim",
        EditedRecord = "edited-record",
        DeletedRecord = "deleted-record",
        BadHash = "bad-hash",
        BadRecord = "bad-record",
        BadMerge = "bad-merge",
        WrongLog = "wrong-log",
        BadSnapshot = "bad-snapshot",
        BadSignature = "bad-signature",
        Unreadable = "unreadable",
        Rewound = "rewound",
        ForeignBranch = "foreign-branch",
    }
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub commit: String,
    pub rule: Rule,
    /// A file or a branch; empty if the problem is with the whole commit.
    pub path: String,
    pub detail: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub commits: usize,
    /// Oldest first.
    pub problems: Vec<Problem>,
}

impl Report {
    fn add(&mut self, commit: ObjectId, rule: Rule, path: &str, detail: impl Into<String>) {
        let (commit, path, detail) = (commit.to_string(), path.to_owned(), detail.into());
        self.problems.push(Problem { commit, rule, path, detail });
    }

    pub(super) fn check_snapshot(&mut self, repo: &gix::Repository, name: &str, commit: ObjectId) {
        match snapshot::revision_of(repo, commit).map(branch::of_snapshot) {
            Ok(due) if due == name => {}
            Ok(_) => self.add(
                commit,
                Rule::BadSnapshot,
                name,
                "its files do not have the hash that names it",
            ),
            Err(error) => self.add(commit, Rule::Unreadable, name, format!("{error:#}")),
        }
    }

    fn check_signatures(
        &mut self,
        repo: &gix::Repository,
        tip: ObjectId,
        known: Option<ObjectId>,
        allowed_signers: &Path,
    ) -> Result<()> {
        let mut git = repository::git(repo.git_dir());
        git.arg("-c").arg(
            ["gpg.ssh.allowedSignersFile=".as_ref(), allowed_signers.as_os_str()].join("".as_ref()),
        );
        // A key in somebody's GnuPG keyring is not thereby an allowed signer.
        for setting in
            ["gpg.ssh.program=ssh-keygen", "gpg.openpgp.program=false", "gpg.x509.program=false"]
        {
            git.args(["-c", setting]);
        }
        git.args([
            "rev-list",
            "--reverse",
            "--date-order",
            "--no-commit-header",
            "--format=%H %G?",
        ]);
        git.arg(tip.to_string()).args(known.map(|id| format!("^{id}")));
        let verdicts =
            host::unattended(&mut git, Stdio::null(), Duration::MAX)?.stdout_if_successful();
        let verdicts = verdicts.context("git cannot check the signatures")?;
        for (commit, verdict) in verdicts.lines().filter_map(|line| line.split_once(' ')) {
            let detail = match verdict {
                "G" => continue,
                "N" => "it has no ssh signature",
                "U" => "its key is not among the allowed signers, or was not then",
                _ => "its signature is not valid, or its key is not allowed for git",
            };
            self.add(commit.parse()?, Rule::BadSignature, "", detail);
        }
        Ok(())
    }
}

/// Checks a whole hub. This needs no readable record, so it works on a hub that nothing else can open.
pub fn check(access: &Access, allowed_signers: Option<&Path>) -> Result<Report> {
    let mut transport = Transport::open(access)?;
    if let Some(mirror) = &mut transport.mirror {
        mirror.fetch_snapshots(&format!("{}*", branch::SNAPSHOTS))?;
    }
    let (repo, tip) = (&transport.repo, transport.tip);
    refuse_newer_format(repo, tip)?;
    let mut report = replay(repo, tip, None)?;
    for (revision, commit) in branch::under(repo, branch::SNAPSHOTS)? {
        report.check_snapshot(repo, &format!("{}{revision}", branch::SNAPSHOTS), commit);
    }
    if let Ok(pinned) = replay::pinned_revision(repo, tip).map(branch::of_snapshot)
        && branch::tip(repo, &pinned)?.is_none()
    {
        report.add(tip, Rule::BadSnapshot, &pinned, "the hub lacks the snapshot that it pins");
    }
    for lost in &transport.lost {
        let detail =
            "the branch had this commit and has lost it; `stakeout merge --rewound` brings it back";
        report.add(*lost, Rule::Rewound, branch::SHARED, detail);
    }
    if let Some(allowed_signers) = allowed_signers {
        report.check_signatures(repo, tip, None, allowed_signers)?;
    }
    Ok(report)
}

/// Fails if the hub has a newer format, whose records would all look damaged.
pub(super) fn refuse_newer_format(repo: &gix::Repository, tip: ObjectId) -> Result<()> {
    let manifest = objects::tree_of(repo, tip)
        .and_then(|tree| objects::read_file(repo, tree, layout::MANIFEST));
    manifest.ok().flatten().map_or(Ok(()), |bytes| view::check_format(&bytes))
}

/// Gives up the commits that a rewind removed. Returns how many lost tips there were.
pub fn accept_rewind(access: &Access) -> Result<usize> {
    let transport = Transport::open(access)?;
    rewind::forget(&transport.repo)?;
    Ok(transport.lost.len())
}
