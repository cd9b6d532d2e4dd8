//! `bisect`: the commit that brought a finding's bug in. It writes to no hub.

use anyhow::{Result, bail};
use serde_json::json;

use super::args::BisectArgs;
use super::context::{self, Context};
use super::{Exit, console};
use crate::base::cancel::Cancel;
use crate::base::error::{bad_input, is_bad_input};
use crate::base::owned::Workspace;
use crate::base::text::{count, one_line};
use crate::gate::{self, Revision};
use crate::record::{GateReport, Reason, Reproducer, Verdict, resolve};
use crate::target::{Bisection, Mark, Repository};
use crate::toolchain;

const UNCLEARED_SHOWN: usize = 10;

pub fn bisect(context: &Context, args: &BisectArgs) -> Result<Exit> {
    let hub = context.open_hub()?;
    let (pin, recipe) = (&hub.view().pin, &hub.view().campaign.settings.target);
    let id = resolve(&args.id, "finding", hub.view().ledger.findings.keys().copied())?;
    let mut reproducer = Reproducer::parse(hub.reproducer(id)?, "repro")?;
    reproducer.spec.fix = None;
    let repository = Repository::open(&args.repo)?;
    let workspace = Workspace::create()?;
    let sandbox = context.sandbox(&args.sandbox, &workspace)?;

    let revision = Revision::Other(crate::plan::last_failure(&hub.view().ledger, pin, id));
    let mut steps = Vec::new();
    let mut mark = |commit: &str| {
        let report = gate::run(&reproducer, revision, || {
            let snapshot = repository.snapshot(commit, workspace.path())?.following(pin);
            let pin = snapshot.pin_for_now(recipe, context::person(), workspace.path())?;
            Ok((
                sandbox.clone(),
                toolchain::open(&pin, &snapshot.checkout, recipe, &Cancel::default())?,
            ))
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
        let reason = report.reason.map_or(report.verdict.to_string(), |reason| reason.to_string());
        console::say(&format!("{commit:.12}  {word:<5} {reason}"));
        steps.push(json!({"commit": commit, "mark": word, "verdict": report.verdict, "reason": report.reason}));
        Ok(mark)
    };

    let starts = match &args.bad {
        Some(name) => vec![repository.commit(name)?],
        // The bug may have been fixed since it was pinned.
        None => pin
            .commit
            .iter()
            .map(String::as_str)
            .chain(["HEAD"])
            .flat_map(|name| repository.commit(name))
            .collect(),
    };
    let good = args.good.iter().map(|name| repository.commit(name)).collect::<Result<Vec<_>>>()?;
    let mut bad = None;
    for (at, commit) in starts.iter().enumerate() {
        if bad.is_none() && !starts[..at].contains(commit) && mark(commit)? == Mark::Bad {
            bad = Some(commit.clone());
        }
    }
    let Some(bad) = bad else {
        console::say(
            "The finding does not reproduce there. Name a commit that has the bug with --bad.",
        );
        context.answer(&json!({"commit": null, "steps": steps}), String::new)?;
        return Ok(Exit::No);
    };
    for commit in &good {
        if mark(commit)? != Mark::Good {
            return Err(bad_input!(
                "the reproducer does not pass at --good {commit:.12}; name another commit, or none"
            ));
        }
    }
    let Bisection { first_bad, uncleared } = repository.bisect(bad, good, &mut mark)?;

    let is_cut_off =
        repository.is_shallow()? && repository.commit(&format!("{first_bad}^")).is_err();
    let is_exact = uncleared.is_empty() && !is_cut_off;
    let about = repository.describe(&first_bad)?;
    let data = json!({"commit": first_bad, "about": about, "exact": is_exact, "uncleared": uncleared, "steps": steps});
    context.answer(&data, || {
        let heading = if is_exact {
            "The bug came in with"
        } else {
            "The earliest commit seen to have the bug is"
        };
        let mut text = format!("\n{heading} {first_bad}\n  {}\n", one_line(&about, 200));
        if is_cut_off {
            text +=
                "\nThis clone has no older history. Run `git fetch --unshallow`, and try again.\n";
        } else if !is_exact {
            text += &format!(
                "\nIt may have come in earlier. {} before it could not be judged:\n",
                count(uncleared.len(), "commit", "commits")
            );
            let describe = |commit: &String| {
                format!(
                    "  {commit:.12}  {}\n",
                    one_line(&repository.describe(commit).unwrap_or_default(), 100)
                )
            };
            text.extend(uncleared.iter().take(UNCLEARED_SHOWN).map(describe));
        }
        text
    })?;
    Ok(Exit::Done)
}
