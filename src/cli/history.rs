//! `log` and `why`.

use anyhow::Result;
use serde_json::{Value, json};

use super::args::LogArgs;
use super::context::Context;
use super::{Exit, console, read};
use crate::base::error::bad_input;
use crate::base::text::one_line;
use crate::hub::{Hub, LogEntry};
use crate::record::resolve;
use crate::report::{self, Lineage};

fn entries(hub: &Hub, mut keep: impl FnMut(&LogEntry) -> Result<bool>) -> Result<Vec<LogEntry>> {
    let mut kept = Vec::new();
    for commit in hub.history(None)? {
        for entry in commit? {
            if keep(&entry)? {
                kept.push(entry);
            }
        }
    }
    Ok(kept)
}

fn entry_json(LogEntry { commit, at, worker, event }: &LogEntry) -> Value {
    let (role, task) = event.task.unzip();
    json!({
        "commit": commit.to_string(), "at": at, "worker": worker, "event": event.kind,
        "task": task, "role": role, "about": event.about,
    })
}

fn entry_text(LogEntry { commit, at, worker, event }: &LogEntry) -> String {
    let about = if event.about.is_empty() { String::new() } else { format!(": {}", event.about) };
    format!(
        "{at} {} {} {}{about}\n",
        commit.to_hex_with_len(8),
        one_line(worker, 60),
        event.heading()
    )
}

pub fn log(context: &Context, args: &LogArgs) -> Result<Exit> {
    let hub = context.open_hub()?;
    let mut entries = entries(&hub, |_| Ok(true))?;
    let task_of = |entry: &LogEntry| entry.event.task.map(|(_, id)| id);
    let task = args.task.as_ref().map(|prefix| {
        let planned = hub.view().plan().tasks.into_iter().map(|task| task.id);
        resolve(prefix, "task", entries.iter().filter_map(task_of).chain(planned))
    });
    let task = task.transpose()?;
    if let Some(prefix) = &args.worker {
        entries.retain(|entry| entry.worker.starts_with(prefix));
        if entries.is_empty() {
            return Err(bad_input!(
                "no worker's name starts with `{prefix}`; `stakeout log` lists them"
            ));
        }
    }
    entries.retain(|entry| {
        let role = entry.event.task.map(|(role, _)| role);
        (task.is_none() || task_of(entry) == task)
            && (args.event.is_empty() || args.event.contains(&entry.event.kind))
            && (args.role.is_empty() || role.is_some_and(|role| args.role.contains(&role)))
            && args.since.is_none_or(|since| entry.at >= since)
            && args.until.is_none_or(|until| entry.at <= until)
    });

    for entry in &entries[entries.len().saturating_sub(args.limit.unwrap_or(usize::MAX))..] {
        if context.json {
            console::print_json(entry_json(entry).to_string())?;
        } else {
            console::print(&entry_text(entry))?;
        }
    }
    Ok(Exit::Done)
}

pub fn why(context: &Context, prefix: &str) -> Result<Exit> {
    let hub = context.open_hub()?;
    let (ledger, plan) = (&hub.view().ledger, hub.view().plan());
    let id = read::resolve_any(prefix, ledger, &plan)?;
    let lineage = Lineage::of(id, ledger, &plan);
    let steps = entries(&hub, |entry| lineage.includes(entry, &hub))?;
    let finding = plan.findings.get(&id);
    let data = json!({
        "id": id,
        "state": finding.map(|standing| standing.state),
        "steps": steps.iter().map(entry_json).collect::<Vec<_>>(),
    });
    context.answer(&data, || {
        let heading =
            finding.map(|standing| report::list_text(&[standing]) + "\n").unwrap_or_default();
        match &steps[..] {
            [] => format!("Nobody has claimed {} yet.\n", id.short()),
            steps => heading + &steps.iter().map(entry_text).collect::<String>(),
        }
    })?;
    Ok(Exit::Done)
}
