//! `export`: a finding as a folder that runs with no stakeout.

use anyhow::Result;
use serde_json::json;

use super::args::ExportArgs;
use super::context::Context;
use super::notice;
use super::{Exit, console};
use crate::base::error::bad_input;
use crate::base::owned::Workspace;
use crate::base::text::{clip, shell_word};
use crate::ops;
use crate::ops::Exported;
use crate::record::resolve;
use crate::report::{self};

pub fn export(context: &Context, args: &ExportArgs) -> Result<Exit> {
    let mut hub = context.open_hub()?;
    let id = resolve(&args.id, "finding", hub.view().plan().findings.into_keys())?;
    let folder = std::path::absolute(&args.dir)?;
    if folder.symlink_metadata().is_ok()
        && !std::fs::read_dir(&folder).is_ok_and(|mut files| files.next().is_none())
    {
        return Err(bad_input!("{} is in use; give a new or an empty folder", args.dir.display()));
    }
    let workspace = Workspace::create()?;
    let sandbox = context.sandbox(&args.sandbox, &workspace)?;
    let Exported { pin, test, trimmed } =
        ops::export(&mut hub, id, &folder, &sandbox, notice::show)?;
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

    let plan = hub.view().plan();
    let standing = &plan.findings[&id];
    let [run, test] = ["run.sh", &test].map(|name| args.dir.join(name).display().to_string());
    context.answer(
        &json!({"id": id, "folder": folder, "run": run, "test": test, "revision": pin.revision}),
        || {
            let warning = match standing.failed_at() {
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
