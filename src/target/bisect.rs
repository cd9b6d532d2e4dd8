//! Searches a repository's history for the commit that brought a bug in. The repository is only read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Snapshot, Source};
use crate::base::error::bad_input;
use crate::base::files::Scratch;
use crate::base::host;

/// Bisection gives up after this many skips in a row, since old history often does not build at all.
const MOST_SKIPS_IN_A_ROW: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Bad,
    Good,
    Skip,
}

pub struct Repository {
    root: PathBuf,
    /// The target's folder within the repository.
    prefix: PathBuf,
}

pub struct Bisection {
    /// The earliest commit that was seen to have the bug.
    pub first_bad: String,
    /// The ancestors of `first_bad` that were not shown to be good. Any of them may have the bug too.
    pub uncleared: Vec<String>,
}

impl Repository {
    pub fn open(path: &Path) -> Result<Self> {
        let here = Self { root: path.to_owned(), prefix: PathBuf::new() };
        let answer = here.git(&["rev-parse", "--is-bare-repository", "--show-prefix"]);
        let answer = answer
            .map_err(|cause| bad_input!("{} is no git repository: {cause}", path.display()))?;
        let prefix = PathBuf::from(answer.get(1).cloned().unwrap_or_default());
        let folder = path.canonicalize()?;
        let root =
            folder.ancestors().nth(prefix.components().count()).unwrap_or(&folder).to_owned();
        Ok(Self { root, prefix })
    }

    fn git(&self, args: &[&str]) -> Result<Vec<String>> {
        let output = host::output(host::git().arg("-C").arg(&self.root).args(args))?;
        Ok(String::from_utf8_lossy(&output).lines().map(String::from).collect())
    }

    pub fn commit(&self, name: &str) -> Result<String> {
        let id = self.git(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ]);
        id.ok()
            .and_then(|mut lines| lines.pop())
            .ok_or_else(|| bad_input!("{} has no commit `{name}`", self.root.display()))
    }

    /// The merge base of HEAD and `commit`. A shallow clone may not have it.
    pub fn fork_point(&self, commit: &str) -> Option<String> {
        self.git(&["merge-base", "HEAD", commit]).ok()?.pop()
    }

    /// A commit's date, author and subject.
    pub fn describe(&self, commit: &str) -> Result<String> {
        Ok(self
            .git(&["log", "-1", "--no-show-signature", "--format=%as %an: %s", commit, "--"])?
            .concat())
    }

    /// Whether this is a shallow clone, whose oldest commits have parents that cannot be seen.
    pub fn is_shallow(&self) -> Result<bool> {
        Ok(self.git(&["rev-parse", "--is-shallow-repository"])? == ["true"])
    }

    pub fn snapshot(&self, commit: &str, scratch: &Path) -> Result<Snapshot> {
        let clone = Scratch::new_in(scratch)?;
        let source = Source::Git {
            url: self.root.to_string_lossy().into_owned(),
            rev: Some(commit.to_owned()),
            clones_submodules: false,
        };
        let folder = source.fetch(clone.path())?.folder.join(&self.prefix);
        // A commit could make the folder a link to anywhere.
        let folder = folder.canonicalize().ok().filter(|real| real.starts_with(clone.path()));
        let folder =
            folder.ok_or_else(|| bad_input!("it has no folder {}", self.prefix.display()))?;
        Snapshot::take(&Source::Folder(folder), None, scratch)
    }

    /// Finds the first bad commit, given that `bad` has the bug and no commit in `good` does.
    pub fn bisect(
        &self,
        mut bad: String,
        mut good: Vec<String>,
        mut mark: impl FnMut(&str) -> Result<Mark>,
    ) -> Result<Bisection> {
        let (mut skipped, mut skips_in_a_row) = (BTreeSet::new(), 0);
        loop {
            let suspects = self.suspects(&bad, good.iter())?;
            let is_untried = |commit: &String| *commit != bad && !skipped.contains(commit);
            // Ancestors of a commit that does not build are tried last, since they seldom build either.
            let newer = self.suspects(&bad, good.iter().chain(&skipped))?;
            let next = newer.into_iter().chain(suspects.iter().cloned()).find(is_untried);
            let Some(commit) = next.filter(|_| skips_in_a_row < MOST_SKIPS_IN_A_ROW) else {
                return Ok(Bisection {
                    uncleared: suspects.into_iter().filter(|commit| *commit != bad).collect(),
                    first_bad: bad,
                });
            };
            let marked = mark(&commit)?;
            skips_in_a_row = if marked == Mark::Skip { skips_in_a_row + 1 } else { 0 };
            match marked {
                Mark::Bad => bad = commit,
                Mark::Good => good.push(commit),
                Mark::Skip => drop(skipped.insert(commit)),
            }
        }
    }

    /// The commits reachable from `bad` and not from `cleared`, with the best bisection point first.
    fn suspects<'a>(
        &self,
        bad: &'a str,
        cleared: impl Iterator<Item = &'a String>,
    ) -> Result<Vec<String>> {
        let mut args = vec!["rev-list", "--bisect-all", bad, "--not"];
        args.extend(cleared.map(String::as_str).chain(["--"]));
        Ok(self
            .git(&args)?
            .iter()
            .filter_map(|line| line.split(' ').next())
            .map(String::from)
            .collect())
    }
}
