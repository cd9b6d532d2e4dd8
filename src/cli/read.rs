//! The commands that only read the hub.

use anyhow::Result;
use serde_json::json;

use super::context::{self, Context, resolve};
use super::{Exit, console};
use crate::base::error::bad_input;
use crate::base::text::one_line;
use crate::hub::Entry;
use crate::plan::{Progress, State};
use crate::record::{Files, Subject, Task};
use crate::report::{self, FindingView, Summary};

pub fn status(context: &Context) -> Result<Exit> {
    let hub = context.open_hub()?;
    let status = context::status(&hub, &hub.view().plan(), None);
    context.answer(&status, || console::wrap(&status.text()))?;
    Ok(Exit::Done)
}

pub fn tasks(context: &Context) -> Result<Exit> {
    let hub = context.open_hub()?;
    let plan = hub.view().plan();
    let kinds = context::status(&hub, &plan, None).kinds;
    let state = |task: &Task| Progress::of(&hub.view().ledger, task.id);
    let tasks = plan.tasks.iter().filter(|task| task.kind.is_none_or(|kind| kinds.contains(&kind)));
    let data: Vec<_> = tasks.clone().map(|task| task_json(task, state(task))).collect();
    let line = |task: &Task| {
        let subject = one_line(&task.subject.to_string(), 120);
        format!("{}  {:<8}{:<9}{subject}\n", task.id.short(), state(task), task.role)
    };
    context.answer(&data, || tasks.map(line).collect())?;
    Ok(Exit::Done)
}

fn task_json(task: &Task, state: Progress) -> serde_json::Value {
    let mut data = json!(task);
    data["state"] = json!(state);
    data
}

pub fn findings(context: &Context, states: &[State]) -> Result<Exit> {
    let hub = context.open_hub()?;
    let plan = hub.view().plan();
    let mut findings = report::in_reading_order(&plan);
    findings.retain(|finding| states.is_empty() || states.contains(&finding.state));
    let views: Vec<FindingView> =
        findings.iter().map(|finding| FindingView::new(finding)).collect();
    context.answer(&views, || match (states.is_empty(), findings.is_empty()) {
        (true, _) => console::wrap(
            &Summary::new(hub.view(), &plan, context::status(&hub, &plan, None)).findings_text(),
        ),
        (false, true) => "No finding is in that state.\n".to_owned(),
        (false, false) => console::wrap(&report::list_text(&findings)),
    })?;
    Ok(Exit::Done)
}

pub fn coverage(context: &Context) -> Result<Exit> {
    let hub = context.open_hub()?;
    let plan = hub.view().plan();
    let summary = Summary::new(hub.view(), &plan, context::status(&hub, &plan, None));
    context.answer(&summary.coverage, || console::wrap(&summary.coverage_text(usize::MAX)))?;
    Ok(Exit::Done)
}

pub fn show(context: &Context, prefix: &str) -> Result<Exit> {
    let hub = context.open_hub()?;
    let ledger = &hub.view().ledger;
    let plan = hub.view().plan();
    let stored = ledger
        .all_attempts()
        .map(|(_, one)| &one.task)
        .chain(ledger.claims.values().map(|one| &one.task));
    let tasks: Vec<&Task> = plan.tasks.iter().chain(stored).collect();
    // A prefix that is unique among the findings is enough, since they are what people look up.
    let id = resolve(prefix, "finding", plan.findings.keys().copied()).or_else(|_| {
        let ids = plan
            .findings
            .keys()
            .chain(ledger.hypotheses.keys())
            .chain(tasks.iter().map(|task| &task.id));
        resolve(prefix, "finding, hypothesis or task", ids.copied())
    })?;

    if let Some(standing) = plan.findings.get(&id) {
        let reproducer: Files = hub.reproducer(id)?;
        let mut data = json!(FindingView::new(standing));
        data["files"] = reproducer
            .iter()
            .map(|(name, bytes)| (name.clone(), json!(str::from_utf8(bytes).ok())))
            .collect();
        let next = context.suggest(&format!("reproduce {}", id.short()));
        context.answer(&data, || {
            format!("{}\nNext: {next}\n", report::finding_text(standing, &plan, &reproducer))
        })?;
    } else if let Some(hypothesis) = ledger.hypotheses.get(&id) {
        let is_its_hunt = |task: &&Task| match (&task.subject, task.kind) {
            (Subject::Hypothesis(key), Some(kind)) => {
                ledger.hypotheses_with_key(kind, key).iter().any(|(shared, _)| *shared == id)
            }
            _ => false,
        };
        let hunts: Vec<&Task> = plan.tasks.iter().filter(is_its_hunt).collect();
        let mut data = json!(hypothesis);
        data["id"] = json!(id);
        data["hunts"] = hunts.iter().map(|task| json!(task.id)).collect();
        let hunts = hunts.iter().map(|task| format!("\n{}", report::task_text(task, ledger)));
        context.answer(&data, || {
            report::hypothesis_text(id, hypothesis) + &hunts.collect::<String>()
        })?;
    } else if let Some(task) = tasks.into_iter().find(|task| task.id == id) {
        let mut data = task_json(task, Progress::of(ledger, id));
        data["claim"] = json!(ledger.claims.get(&id));
        data["attempts"] = ledger.attempts_at(id).map(|(_, attempt)| json!(attempt)).collect();
        context.answer(&data, || report::task_text(task, ledger))?;
    }
    Ok(Exit::Done)
}

pub fn log(context: &Context, task: Option<&str>, worker: Option<&str>) -> Result<Exit> {
    let hub = context.open_hub()?;
    let mut entries = hub.history(None)?;
    let task_of = |entry: &Entry| entry.event.task.map(|(_, id)| id);
    let planned = hub.view().plan().tasks.into_iter().map(|task| task.id);
    let task = task
        .map(|prefix| resolve(prefix, "task", entries.iter().filter_map(task_of).chain(planned)))
        .transpose()?;
    if let Some(prefix) = worker {
        entries.retain(|entry| entry.worker.starts_with(prefix));
        if entries.is_empty() {
            return Err(bad_input!(
                "no worker's name starts with `{prefix}`; `stakeout log` lists them"
            ));
        }
    }
    entries.retain(|entry| task.is_none() || task_of(entry) == task);

    for entry in entries {
        let Entry { commit, at, worker, event } = &entry;
        if context.json {
            let (role, task) = event.task.unzip();
            let line = json!({
                "commit": commit.to_string(), "at": at, "worker": worker, "event": event.kind,
                "task": task, "role": role, "about": event.about,
            });
            console::print_json(line.to_string())?;
        } else {
            let worker = one_line(worker, 60);
            console::print(&format!(
                "{at} {} {worker} {}: {}\n",
                commit.to_hex_with_len(8),
                event.heading(),
                event.about
            ))?;
        }
    }
    Ok(Exit::Done)
}
