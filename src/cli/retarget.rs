//! `retarget`: pins another revision, and has the gate judge every finding there.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use serde_json::json;

use super::Exit;
use super::args::RetargetArgs;
use super::context::Context;
use super::notice;
use crate::base::owned::Workspace;
use crate::base::text::{count, one_line};
use crate::ops;
use crate::ops::Retarget;
use crate::plan::State;
use crate::record::{Id, Location};

pub fn retarget(context: &Context, args: &RetargetArgs) -> Result<Exit> {
    let source = args.git.source(&args.target)?;
    let mut hub = context.open_hub_to_write()?;
    let workspace = Workspace::create()?;
    let sandbox = context.sandbox(&args.sandbox, &workspace)?;
    let before: BTreeMap<Id, State> =
        hub.view().plan().findings.values().map(|one| (one.id, one.state)).collect();

    let whole = Retarget::Whole { force: args.force };
    let is_moved = ops::retarget(
        &mut hub,
        &source,
        whole,
        workspace.path(),
        &|| Ok(sandbox.clone()),
        notice::show,
    )?;
    let summary = ops::judge_again(&mut hub, &sandbox, args.jobs.into(), notice::show)?;

    let (pin, plan) = (&hub.view().pin, hub.view().plan());
    let findings = crate::report::in_reading_order(&plan);
    let rows: Vec<_> = findings
        .iter()
        .map(|one| json!({"id": one.id, "was": before.get(&one.id), "state": one.state}))
        .collect();
    context.answer(&json!({"target": pin.source, "revision": pin.revision, "changed": is_moved, "findings": rows}), || {
        let changed = findings.iter().filter_map(|one| Some((one, before.get(&one.id).filter(|was| **was != one.state)?)));
        let lines = changed.map(|(one, was)| {
            let place = one.location().map_or(one.finding.statement.dedup.clone(), Location::to_string);
            format!("  {}  {:<11}was {was:<11}{}\n", one.id.short(), one.state, one_line(&place, 100))
        });
        let lines = Some(lines.collect::<String>()).filter(|lines| !lines.is_empty());
        format!(
            "{} {} ({}).\n\n{}\nNext: {}\n",
            if is_moved { "Pinned" } else { "The hub was already on" },
            pin.source,
            pin.snapshot_text(),
            lines.unwrap_or("No finding has changed its state.\n".to_owned()),
            context.suggest("findings")
        )
    })?;
    match findings
        .iter()
        .filter(|one| matches!(one.state, State::Candidate | State::Blocked))
        .count()
    {
        _ if summary.interrupted => Ok(Exit::Interrupted),
        0 => Ok(Exit::Done),
        left => Err(anyhow!(
            "the gate could not judge {} here; see `{}`, then run this again",
            count(left, "finding", "findings"),
            context.suggest("status")
        )),
    }
}
