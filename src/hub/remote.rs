//! Fetching from and pushing to another repository, through the user's own git.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, anyhow};
use gix::ObjectId;

use super::git_output::{self, Failure};
use super::{Address, HubError, branch, repository};
use crate::base::error::bad_input;
use crate::base::host::{self, CommandOutput};
use crate::base::{files, text};

/// The ref prefix for fetches. Each uses its own folder under it, so that no two share a ref lock
/// and a killed fetch blocks no other.
pub const INCOMING: &str = "refs/incoming";
const LEAST_IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// A branch is to move from `old` to `new`.
pub struct Update<'a> {
    pub branch: &'a str,
    pub old: Option<ObjectId>,
    pub new: ObjectId,
}

pub struct Remote {
    address: Address,
    /// The repository on this machine that fetches and pushes.
    local: PathBuf,
    /// The number of recent time-outs. The server may only be slow, so git's time limit doubles
    /// after every two.
    timeouts: u32,
}

impl Remote {
    pub fn new(address: &Address, local: &Path) -> Self {
        Self { address: address.clone(), local: local.to_owned(), timeouts: 0 }
    }

    /// The branches and tags that the remote has. This writes nothing.
    pub fn list(&mut self) -> Result<Vec<(String, ObjectId)>> {
        let ran = self.git(&["ls-remote", "--heads", "--tags"], &[])?;
        let listing = self.succeed(ran)?;
        let refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.filter_map(|(id, name)| Some((name.to_owned(), id.parse().ok()?))).collect())
    }

    /// Copies the branches' objects, and returns their names and tips. A name may end in `*`.
    pub fn fetch(&mut self, branches: &[&str]) -> Result<Vec<(String, ObjectId)>> {
        let landing = format!("{INCOMING}/{:016x}/", fastrand::u64(..));
        let refspecs: Vec<String> =
            branches.iter().map(|branch| format!("{branch}:{landing}{branch}")).collect();
        // Fetch into one pack, which unlike loose objects arrives whole or not at all.
        let fetch = "-c fetch.unpackLimit=1 -c fetch.writeCommitGraph=false fetch --progress \
                     --no-tags --no-prune --no-write-fetch-head --no-recurse-submodules";
        let ran = self.git(&fetch.split_whitespace().collect::<Vec<_>>(), &refspecs)?;
        let tips = branch::under(&repository::open(&self.local)?, &landing);
        files::remove_tree(&self.local.join(&landing))?;
        self.succeed(ran)?;
        tips
    }

    /// Moves all the branches or none. Returns false if one of them was not at its `old`.
    pub fn push(&mut self, updates: &[Update]) -> Result<bool> {
        // `--force-with-lease` makes this a compare-and-swap. A plain push would also succeed on a rewound branch.
        let leases = updates.iter().map(|Update { branch, old, .. }| {
            format!(
                "--force-with-lease={branch}:{}",
                old.map(|id| id.to_string()).unwrap_or_default()
            )
        });
        let push =
            "push --porcelain --progress --no-signed --no-follow-tags --recurse-submodules=no";
        let mut push: Vec<String> = push.split(' ').map(str::to_owned).chain(leases).collect();
        push.extend((updates.len() > 1).then(|| "--atomic".to_owned()));
        if self.address.folder().is_some() {
            push.push(format!("--receive-pack=git -c {} receive-pack", repository::DURABLE));
        }
        let refspecs: Vec<String> =
            updates.iter().map(|Update { branch, new, .. }| format!("{new}:{branch}")).collect();

        for tries in 1..=3 {
            let ran = self.git(&push, &refspecs)?;
            match (!ran.succeeded).then(|| git_output::classify(&ran.stdout, &ran.stderr)) {
                Some(Failure::LostRace) => break,
                Some(Failure::Locked) if tries < 3 => self.wait_for_locks(updates)?,
                _ => return self.succeed(ran).map(|_| true),
            }
        }
        Ok(false)
    }

    fn wait_for_locks(&self, updates: &[Update]) -> Result<()> {
        let Some(folder) = self.address.folder().and_then(|path| fs::canonicalize(path).ok())
        else {
            std::thread::sleep(Duration::from_millis(fastrand::u64(100..500)));
            return Ok(());
        };
        let mut locked = updates.iter().map(|update| update.branch).chain(["HEAD"]);
        locked.try_for_each(|name| {
            branch::wait_for_git_lock(&folder, &folder.join(format!("{name}.lock")))
        })
    }

    fn git(&mut self, command: &[impl AsRef<OsStr>], refspecs: &[String]) -> Result<CommandOutput> {
        let mut git = repository::git(&self.local);
        git.args(command).arg("--").arg(self.address.in_full()).args(refspecs);
        let patience = LEAST_IDLE_TIMEOUT * (1 << (self.timeouts / 2).min(5));
        let mut ran = host::unattended(&mut git, Stdio::null(), patience)?;
        if ran.hit_idle_timeout {
            self.timeouts += 1;
            ran.stderr = format!("no answer for {}", text::show_duration(patience));
        } else if command.iter().any(|word| word.as_ref() == "push") {
            self.timeouts = self.timeouts.saturating_sub(1);
        }
        Ok(ran)
    }

    fn succeed(&self, ran: CommandOutput) -> Result<String> {
        if ran.succeeded {
            return Ok(ran.stdout);
        }
        let (hub, said) = (self.address.to_string(), git_output::quote(&ran.stdout, &ran.stderr));
        Err(match git_output::classify(&ran.stdout, &ran.stderr) {
            Failure::Refused => HubError::Refused { hub, said }.into(),
            Failure::Credentials => HubError::Credentials { hub, said }.into(),
            Failure::NoRepository => bad_input!(
                "there is no repository at {hub} that you can read: {said}\n\
                 Check the address. A new hub needs an empty, private repository"
            ),
            Failure::NoBranch => bad_input!(
                "{hub} is not a stakeout hub: {said}. Check the address, or make one with `stakeout init TARGET`"
            ),
            Failure::Setup => anyhow!("git cannot use {hub}: {said}"),
            Failure::LostRace | Failure::Locked | Failure::Outage => {
                HubError::OutOfReach { hub, said }.into()
            }
        })
    }
}
