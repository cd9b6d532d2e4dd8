//! `retarget`: pins another revision, and has the gate judge every finding there.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use serde_json::json;

use super::args::RetargetArgs;
use super::context::Context;
use super::{Exit, console, init};
use crate::base::cancel::Cancel;
use crate::base::error::bad_input;
use crate::base::owned::Workspace;
use crate::base::text::{count, one_line};
use crate::plan::State;
use crate::record::{Id, Location};
use crate::target::Snapshot;
use crate::toolchain;
use crate::worker::{self, Options};

pub fn retarget(context: &Context, args: &RetargetArgs) -> Result<Exit> {
    let source = args.git.source(&args.target)?;
    let mut hub = context.open_hub_to_write()?;
    let workspace = Workspace::create()?;
    let sandbox = context.sandbox(&args.sandbox, &workspace)?;
    let (old, campaign) = (hub.view().pin.clone(), hub.view().campaign.clone());
    let before: BTreeMap<Id, State> =
        hub.view().plan().findings.values().map(|one| (one.id, one.state)).collect();

    let recipe = &campaign.settings.target;
    let snapshot =
        Snapshot::take(&source, hub.address().folder(), workspace.path())?.following(&old);
    let mut is_moved = snapshot.revision != old.revision || old.change.is_some();
    if is_moved {
        let pin = init::pin_with_warnings(&snapshot, recipe, workspace.path())?;
        if !args.force && (pin.toolchain != old.toolchain || !pin.is_same_project(&old)) {
            return Err(bad_input!(
                "{} shares no package with {}, which this hub audits. If it was renamed, add --force",
                pin.source,
                old.source
            ));
        }
        console::say(&format!("Building {}", pin.source));
        toolchain::open(&pin, &snapshot.checkout, recipe, &Cancel::default())?.prepare(&sandbox)?;
        is_moved = hub.retarget(&snapshot.checkout, &pin)?;
    }

    console::say(&format!("Judging {}", count(before.len(), "finding", "findings")));
    let options = Options::only_gates(args.jobs.into(), &campaign);
    let shift = worker::block_on(worker::work(&mut hub, &sandbox, &options))?;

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
            "{} {} at revision {}.\n\n{}\nNext: {}\n",
            if is_moved { "Pinned" } else { "The hub was already on" },
            pin.source,
            pin.revision.short(),
            lines.unwrap_or("No finding has changed its state.\n".to_owned()),
            context.suggest("findings")
        )
    })?;
    match findings
        .iter()
        .filter(|one| matches!(one.state, State::Candidate | State::Blocked))
        .count()
    {
        _ if shift.interrupted => Ok(Exit::Interrupted),
        0 => Ok(Exit::Done),
        left => Err(anyhow!(
            "the gate could not judge {} here; see `{}`, then run this again",
            count(left, "finding", "findings"),
            context.suggest("status")
        )),
    }
}
