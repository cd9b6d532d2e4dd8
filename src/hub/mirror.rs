//! A remote hub's copy in the cache, which all of a machine's workers share.
//!
//! Its branch only ever holds what the hub has acknowledged.

use anyhow::{Context, Result};
use gix::ObjectId;

use super::remote::{Remote, Update};
use super::{Address, HubError, branch, objects, repository, rewind};
use crate::base::dirs;
use crate::record::Id;

pub struct Mirror {
    pub remote: Remote,
    repo: gix::Repository,
    /// Whether the last fetch or push showed that the hub had moved, or failed.
    may_be_behind: bool,
}

impl Mirror {
    pub fn of(address: &Address) -> Result<Self> {
        let name = Id::of(address.to_string().trim_end_matches('/')).to_string();
        let path = dirs::cache()?.join("hubs").join(&name[..32]).with_extension("git");
        let repo = repository::create_if_vacant(&path).and_then(|()| repository::open(&path));
        let repo = repo.with_context(|| format!("cannot use {}; delete it", path.display()))?;
        Ok(Self { remote: Remote::new(address, &path), repo, may_be_behind: true })
    }

    pub fn repo(&self) -> gix::Repository {
        self.repo.clone()
    }

    /// Asks the hub what is new. When nothing is, nothing is written.
    pub fn poll(&mut self) -> Result<()> {
        if !self.may_be_behind {
            let known = branch::tip(&self.repo, branch::SHARED)?;
            let is_known = |(name, id): &(String, _)| name == branch::SHARED && Some(*id) == known;
            if self.remote.list()?.iter().any(is_known) {
                return Ok(());
            }
        }
        self.fetch()
    }

    /// Fetches before a push, but only if the mirror may be behind.
    pub fn prepare_to_push(&mut self) -> Result<()> {
        if self.may_be_behind { self.fetch() } else { Ok(()) }
    }

    fn fetch(&mut self) -> Result<()> {
        self.may_be_behind = true;
        let before = branch::tip(&self.repo, branch::SHARED)?;
        let (_, tip) =
            self.remote.fetch(&[branch::SHARED])?.pop().context("git fetched nothing")?;
        self.may_be_behind = before != Some(tip);
        if let Some(before) = before
            && !objects::descends_from(&self.repo, tip, before, None)?
        {
            rewind::keep(&self.repo, before)?;
        }
        self.advance(before, tip)
    }

    /// Moves the branch to `tip`, unless another local worker has moved it further since it was at `before`.
    fn advance(&self, before: Option<ObjectId>, tip: ObjectId) -> Result<()> {
        loop {
            let current = branch::tip(&self.repo, branch::SHARED)?;
            let is_news = match current {
                Some(current) if current == tip => false,
                Some(moved) if current != before => {
                    objects::descends_from(&self.repo, tip, moved, before)?
                }
                _ => true,
            };
            if !is_news || branch::swap(&self.repo, branch::SHARED, current, tip)? {
                return Ok(());
            }
        }
    }

    /// Swaps the hub's branch. Returns false after a lost race.
    pub fn push(&mut self, old: ObjectId, new: ObjectId) -> Result<bool> {
        let pushed = self.remote.push(&[Update { branch: branch::SHARED, old: Some(old), new }]);
        self.may_be_behind |= !matches!(pushed, Ok(true));
        match pushed {
            Ok(true) => self.advance(Some(old), new).map(|()| true),
            // The push may have succeeded with only its reply lost, so fetch and check.
            Err(error) if HubError::is_transient(&error) => {
                let tip = self.fetch().and_then(|()| branch::tip(&self.repo, branch::SHARED));
                match tip {
                    Ok(Some(tip)) if tip != old => {
                        objects::descends_from(&self.repo, tip, new, Some(old))
                    }
                    _ => Err(error),
                }
            }
            other => other,
        }
    }

    /// Fetches the branches that match `pattern` and that the mirror lacks.
    pub fn fetch_snapshots(&mut self, pattern: &str) -> Result<()> {
        for (name, tip) in self.remote.fetch(&[pattern])? {
            branch::create(&self.repo, &name, tip)?;
        }
        Ok(())
    }
}
