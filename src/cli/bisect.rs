//! `bisect`: the commit that brought a finding's bug in. It writes to no hub.

use anyhow::Result;
use serde_json::json;

use super::args::BisectArgs;
use super::context::Context;
use super::notice;
use super::{Exit, console};
use crate::base::owned::Workspace;
use crate::base::text::{count, one_line};
use crate::ops;
use crate::ops::BisectRange;
use crate::record::resolve;
use crate::target::{Bisection, Repository};

const UNCLEARED_SHOWN: usize = 10;

pub fn bisect(context: &Context, args: &BisectArgs) -> Result<Exit> {
    let hub = context.open_hub()?;
    let id = resolve(&args.id, "finding", hub.view().ledger.findings.keys().copied())?;
    let repository = Repository::open(&args.repo)?;
    let workspace = Workspace::create()?;
    let sandbox = context.sandbox(&args.sandbox, &workspace)?;

    let range = BisectRange { repository: &repository, bad: args.bad.as_deref(), good: &args.good };
    let (found, steps) = ops::bisect(&hub, id, &range, &sandbox, workspace.path(), notice::show)?;
    let Some(Bisection { first_bad, uncleared }) = found else {
        console::say(
            "The finding does not reproduce there. Name a commit that has the bug with --bad.",
        );
        context.answer(&json!({"commit": null, "steps": steps}), String::new)?;
        return Ok(Exit::No);
    };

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
