//! A hub as git sees it: its branches, and moving them, wherever it is. This reads no record.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gix::ObjectId;

use super::mirror::Mirror;
use super::remote::Update;
use super::{Address, HubError, branch, repository, rewind};
use crate::base::error::bad_input;

/// The user's options for reaching a hub.
#[derive(Clone)]
pub struct Access {
    pub address: Address,
    /// The ssh key with which to sign commits.
    pub sign_key: Option<PathBuf>,
}

pub struct Transport {
    pub access: Access,
    /// The hub itself, or a remote hub's mirror.
    pub repo: gix::Repository,
    pub mirror: Option<Mirror>,
    pub tip: ObjectId,
    /// Commits that this machine once saw at the tip, and that a force-push has since removed from the branch.
    /// `merge --rewound` brings their records back.
    pub lost: Vec<ObjectId>,
}

impl Transport {
    pub fn open(access: &Access) -> Result<Self> {
        let address = &access.address;
        let (address, repo, mirror) = match address {
            Address::Local(path) => {
                let path =
                    path.canonicalize().map_err(|_| not_a_hub(address, "it does not exist"))?;
                let repo = repository::open(&path)
                    .map_err(|_| not_a_hub(address, "it is not a bare git repository"))?;
                (Address::Local(path), repo, None)
            }
            Address::Remote(_) => {
                let mut mirror = Mirror::of(address)?;
                mirror.poll()?;
                (address.clone(), mirror.repo(), Some(mirror))
            }
        };
        let former = rewind::former_tips(&repo)?;
        let tip = branch::tip(&repo, branch::SHARED)?;
        let tip = tip.ok_or_else(|| not_a_hub(&address, "it has no branch `stakeout`"))?;
        let lost = rewind::lost(&repo, &former, tip)?;
        Ok(Self { access: Access { address, ..access.clone() }, repo, mirror, tip, lost })
    }

    pub fn path(&self) -> &Path {
        self.repo.git_dir()
    }

    /// Reads the branch as this machine knows it.
    pub fn refresh(&mut self) -> Result<()> {
        let tip = branch::tip(&self.repo, branch::SHARED)?;
        let tip = tip.with_context(|| format!("the hub at {} has gone", self.path().display()))?;
        if tip != self.tip {
            let former = [&self.lost[..], &[self.tip]].concat();
            (self.lost, self.tip) = (rewind::lost(&self.repo, &former, tip)?, tip);
        }
        Ok(())
    }

    pub fn check_not_rewound(&self) -> Result<()> {
        let Some(lost) = self.lost.first() else { return Ok(()) };
        let (hub, lost) = (self.access.address.to_string(), lost.to_hex_with_len(12).to_string());
        Err(HubError::Rewound { hub, lost }.into())
    }

    /// Moves the shared branch on from the tip. Returns false after a lost race.
    pub fn publish(&mut self, commit: ObjectId) -> Result<bool> {
        if let Some(mirror) = &mut self.mirror {
            return mirror.push(self.tip, commit);
        }
        let swapped = branch::swap(&self.repo, branch::SHARED, Some(self.tip), commit)?;
        if swapped {
            rewind::note_write(&self.repo, commit);
        }
        Ok(swapped)
    }

    /// Makes a snapshot's branch, unless the hub has it.
    pub fn publish_snapshot(&mut self, branch: &str, new: ObjectId) -> Result<()> {
        if let Some(mirror) = &mut self.mirror {
            return mirror.remote.push(&[Update { branch, old: None, new }]).map(drop);
        }
        branch::create(&self.repo, branch, new)
    }
}

pub fn not_a_hub(address: &Address, why: &str) -> anyhow::Error {
    bad_input!(
        "{address} is not a stakeout hub: {why}. Check --hub, or make one with `stakeout init TARGET`"
    )
}
