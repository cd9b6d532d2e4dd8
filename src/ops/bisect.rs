//! Finds the commit that brought a finding's bug in. It writes to no hub.

use std::path::Path;

use anyhow::{Result, bail};
use serde::Serialize;

use super::{Notice, Notify};
use crate::base::error::{bad_input, is_bad_input};
use crate::gate::{self, Revision};
use crate::hub::Hub;
use crate::plan;
use crate::record::{GateReport, Id, Reason, Reproducer, Verdict};
use crate::sandbox::Sandbox;
use crate::target::{Bisection, Mark, Repository, Surveyor};

/// The commits to search between, by any names that git knows.
pub struct BisectRange<'a> {
    pub repository: &'a Repository,
    /// A commit that has the bug. By default the search starts at the pinned commit, or else at `HEAD`.
    pub bad: Option<&'a str>,
    pub good: &'a [String],
}

/// The gate's verdict on one commit.
#[derive(Serialize)]
pub struct BisectStep {
    pub commit: String,
    pub mark: &'static str,
    pub verdict: Verdict,
    pub reason: Option<Reason>,
}

/// Returns the result and each step that led to it. There is no result if the bug is not at the starting commit.
pub fn bisect(
    hub: &Hub,
    id: Id,
    range: &BisectRange,
    sandbox: &Sandbox,
    scratch: &Path,
    notify: Notify,
) -> Result<(Option<Bisection>, Vec<BisectStep>)> {
    let (pin, recipe) = (&hub.view().pin, &hub.view().campaign.settings.target);
    let repository = range.repository;
    let mut reproducer = Reproducer::parse(hub.reproducer(id)?, "repro")?;
    reproducer.spec.fix = None;
    let revision = Revision::Other(plan::last_failure(&hub.view().ledger, pin, id));
    let mut steps = Vec::new();
    let mut mark = |commit: &str| {
        let report = gate::run(&reproducer, revision, || {
            let snapshot = repository.snapshot(commit, scratch)?.following(pin);
            let surveyor = Surveyor { recipe, scratch, sandbox: &|| Ok(sandbox.clone()) };
            Ok((sandbox.clone(), snapshot.open_for(&reproducer.spec, surveyor)?))
        });
        let report = match report {
            Err(error) if is_bad_input(&error) => {
                GateReport::refusal(Reason::TargetDoesNotBuild, error.to_string())
            }
            report => report?,
        };
        let (mark, word) = match report.reason {
            Some(Reason::ToolchainMissing | Reason::NoSandbox | Reason::MachineFailed) => {
                bail!("{}", report.detail)
            }
            _ if report.verdict == Verdict::Reproduced => (Mark::Bad, "bad"),
            _ if report.is_clean() => (Mark::Good, "good"),
            _ => (Mark::Skip, "skip"),
        };
        let (verdict, reason) = (report.verdict, report.reason);
        let step = BisectStep { commit: commit.to_owned(), mark: word, verdict, reason };
        notify(Notice::Bisected(&step));
        steps.push(step);
        Ok(mark)
    };

    let starts = match range.bad {
        Some(name) => vec![repository.commit(name)?],
        // The pinned commit comes first, since the bug may have been fixed at `HEAD`.
        None => pin
            .commit
            .iter()
            .map(String::as_str)
            .chain(["HEAD"])
            .flat_map(|name| repository.commit(name))
            .collect(),
    };
    let good = range.good.iter().map(|name| repository.commit(name)).collect::<Result<Vec<_>>>()?;
    let mut bad = None;
    for (at, commit) in starts.iter().enumerate() {
        if bad.is_none() && !starts[..at].contains(commit) && mark(commit)? == Mark::Bad {
            bad = Some(commit.clone());
        }
    }
    let Some(bad) = bad else { return Ok((None, steps)) };
    for commit in &good {
        if mark(commit)? != Mark::Good {
            return Err(bad_input!(
                "the reproducer does not pass at --good {commit:.12}; name another commit, or none"
            ));
        }
    }
    let bisection = repository.bisect(bad, good, &mut mark)?;
    Ok((Some(bisection), steps))
}
