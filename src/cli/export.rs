//! `export`: a finding as a folder that runs with no stakeout.

use anyhow::Result;
use serde_json::json;

use super::args::ExportArgs;
use super::context::Context;
use super::{Exit, console};
use crate::base::cancel::Cancel;
use crate::base::error::bad_input;
use crate::base::files::{self, Scratch};
use crate::base::owned::Workspace;
use crate::base::text::{clip, shell_word};
use crate::gate::{self, Case};
use crate::record::{Reproducer, layout, resolve};
use crate::report::{self, Anonymiser, FindingView};
use crate::worker;

pub fn export(context: &Context, args: &ExportArgs) -> Result<Exit> {
    let mut hub = context.open_hub()?;
    let id = resolve(&args.id, "finding", hub.view().plan().findings.into_keys())?;
    let folder = std::path::absolute(&args.dir)?;
    if folder.symlink_metadata().is_ok()
        && !std::fs::read_dir(&folder).is_ok_and(|mut files| files.next().is_none())
    {
        return Err(bad_input!("{} is in use; give a new or an empty folder", args.dir.display()));
    }
    // A fixed bug is exported with the code that had it.
    let failed_at = hub.view().plan().findings[&id].failed_at();
    let mut pins = hub.view().ledger.pins.values();
    let earlier =
        pins.find(|pin| Some(pin.revision) == failed_at && pin.revision != hub.view().pin.revision);
    let pin = earlier.unwrap_or(&hub.view().pin).clone();
    hub.with_snapshot_of(pin.revision)?;

    let workspace = Workspace::create()?;
    let sandbox = context.sandbox(&args.sandbox, &workspace)?;
    let project = worker::open_project(
        hub.path(),
        &pin,
        &hub.view().campaign.settings.target,
        &Cancel::default(),
    )?;
    let reproducer = Reproducer::parse(hub.reproducer(id)?, "repro")?;
    let plan = hub.view().plan();
    let standing = &plan.findings[&id];

    // The folder is whole or absent.
    let draft = Scratch::new_in(folder.parent().unwrap_or(&folder))?;
    let case = Case { sandbox: &sandbox, project: &*project, reproducer: &reproducer };
    let anonymiser = Anonymiser::of(standing, &pin);
    let about = anonymiser.text(&report::finding_markdown(standing, &pin));
    let test = gate::export(
        case,
        &pin.packages,
        &format!("regression_{}", id.short()),
        &about,
        draft.path(),
    )?;
    console::say("Running the bundle, to see which files it needs");
    let trimmed = gate::trim(case, draft.path())?;
    if !trimmed.secrets.is_empty() {
        let names: Vec<_> = trimmed.secrets.iter().map(|file| file.to_string_lossy()).collect();
        let names = report::some_of(names.iter().map(|name| &**name), 10);
        console::say(&format!("Left out, since they may hold keys or credentials: {names}"));
    }
    if let Some(output) = trimmed.trouble {
        console::say(&format!(
            "warning: run.sh could not tell whether the bug is there:\n{}",
            clip(output.trim(), 1000)
        ));
    }
    let finding = anonymiser.finding(&FindingView::new(standing));
    files::write(&draft.path().join("finding.json"), layout::encode(&finding))?;
    draft.move_to(&folder)?;

    let [run, test] = ["run.sh", &test].map(|name| args.dir.join(name).display().to_string());
    context.answer(
        &json!({"id": id, "folder": folder, "run": run, "test": test, "revision": pin.revision}),
        || {
            let warning = match failed_at {
                Some(_) => String::new(),
                None => format!("It is {}, so the bundle may show no bug.\n", standing.state),
            };
            format!(
                "Exported {} with {}.\n{warning}Regression test: {test}\n\nNext: {}\n",
                id.short(),
                pin.source,
                shell_word(&run)
            )
        },
    )?;
    Ok(Exit::Done)
}
