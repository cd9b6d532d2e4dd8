//! The commands that only read the hub.

use anyhow::Result;
use serde_json::json;

use super::context::Context;
use super::{Exit, console};

use crate::base::text::{count, one_line};

use crate::plan::{Plan, Progress, State};
use crate::record::{Files, Id, Ledger, ResultSummary, Role, Subject, Task, resolve};
use crate::report::{self, Cost, FindingView, Liveness, Status, Summary};

pub fn status(context: &Context, at: Option<&str>) -> Result<Exit> {
    let hub = context.open_hub()?;
    let (commit, status, heading) = match at {
        None => (hub.tip(), Status::now(&hub, &hub.view().plan(), None), String::new()),
        Some(revision) => {
            let (commit, now, view) = hub.view_at(revision)?;
            let status = Status::new(
                &view,
                &view.plan(),
                &Liveness { now, is_alive: &|_| None, runs: None },
            );
            (commit, status, format!("As at     {} ({now})\n", commit.to_hex_with_len(12)))
        }
    };
    let mut data = json!(status);
    data["commit"] = json!(commit.to_string());
    context.answer(&data, || console::wrap(&(heading + &status.text())))?;
    Ok(Exit::Done)
}

pub fn tasks(context: &Context) -> Result<Exit> {
    let hub = context.open_hub()?;
    let plan = hub.view().plan();
    let status = Status::now(&hub, &plan, None);
    let state = |task: &Task| status.progress(&hub.view().ledger, task);
    let tasks = plan.tasks.iter().filter(|task| status.has_agent_for(task));
    let data: Vec<_> = tasks.clone().map(|task| task_json(task, state(task))).collect();
    let line = |task: &Task| {
        let subject = one_line(&task.title(), 120);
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
        (true, _) => {
            let is_hunt = |one: &ResultSummary| {
                one.role == Role::Hunt && one.finishes_task() && one.revision == plan.revision
            };
            let mut text =
                report::findings_text(&findings, hub.view().ledger.all_results().any(is_hunt));
            let tasks = Status::now(&hub, &plan, None).tasks;
            if let left @ 1.. = tasks.open + tasks.claimed {
                let (left, status) =
                    (count(left, "task is", "tasks are"), context.suggest("status"));
                text += &format!("\nThe audit is not over: {left} left. See `{status}`.\n");
            }
            console::wrap(&text)
        }
        (false, true) => "No finding is in that state.\n".to_owned(),
        (false, false) => console::wrap(&report::list_text(&findings)),
    })?;
    Ok(Exit::Done)
}

pub fn coverage(context: &Context) -> Result<Exit> {
    let hub = context.open_hub()?;
    let plan = hub.view().plan();
    let summary = Summary::new(hub.view(), &plan, Status::now(&hub, &plan, None));
    context.answer(&summary.coverage, || {
        report::map_text(&summary.coverage)
            + &console::wrap(&report::coverage_text(&summary.coverage, usize::MAX))
    })?;
    Ok(Exit::Done)
}

pub fn show(context: &Context, prefix: &str) -> Result<Exit> {
    let hub = context.open_hub()?;
    let ledger = &hub.view().ledger;
    let plan = hub.view().plan();
    let id = resolve_any(prefix, ledger, &plan)?;

    if let Some(standing) = plan.findings.get(&id) {
        let reproducer: Files = hub.reproducer(id)?;
        let mut data = json!(FindingView::new(standing));
        data["files"] = reproducer
            .iter()
            .map(|(name, bytes)| (name.clone(), json!(str::from_utf8(bytes).ok())))
            .collect();
        let cost = Cost::of_finding(ledger, standing);
        data["spent"] = json!(cost);
        let next = context.suggest(&format!("reproduce {}", id.short()));
        context.answer(&data, || {
            format!("{}\nNext: {next}\n", report::finding_text(standing, &plan, &reproducer, cost))
        })?;
    } else if let Some(hypothesis) = ledger.hypothesis(id) {
        let subject = Subject::Hypothesis(hypothesis.statement.dedup.clone());
        let is_its_hunt =
            |task: &&Task| task.kind == Some(hypothesis.kind) && task.subject.is_same(&subject);
        let hunts: Vec<&Task> = plan.tasks.iter().filter(is_its_hunt).collect();
        let mut data = json!(hypothesis);
        data["id"] = json!(id);
        data["hunts"] = hunts.iter().map(|task| json!(task.id)).collect();
        let hunts = hunts.iter().map(|task| format!("\n{}", report::task_text(task, ledger)));
        context.answer(&data, || {
            report::hypothesis_text(id, &hypothesis) + &hunts.collect::<String>()
        })?;
    } else if let Some(task) = &plan.find_task(id, ledger) {
        let mut data = task_json(task, Progress::of(ledger, id));
        data["claim"] = json!(ledger.claims.get(&id));
        data["attempts"] =
            ledger.attempts_at(id).iter().map(|(_, attempt)| json!(attempt)).collect();
        context.answer(&data, || report::task_text(task, ledger))?;
    }
    Ok(Exit::Done)
}

/// Resolves an id prefix to a finding, hypothesis or task. Findings win, since they are what people look up.
pub fn resolve_any(prefix: &str, ledger: &Ledger, plan: &Plan) -> Result<Id> {
    resolve(prefix, "finding", plan.findings.keys().copied()).or_else(|_| {
        let tasks = plan.tasks.iter().map(|task| &task.id);
        let tasks = tasks.chain(ledger.claims.keys()).chain(ledger.index.results.keys());
        let ids = plan.findings.keys().chain(ledger.all_hypotheses().map(|(id, _)| id));
        resolve(prefix, "finding, hypothesis or task", ids.chain(tasks).copied())
    })
}
