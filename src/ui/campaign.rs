//! What the pages of the campaign, a node, a task and a file show.

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Value, context};

use super::cached_audit::CachedAudit;
use super::graph::{Graph, NODE_HEIGHT, NODE_WIDTH};
use super::message::Address;
use crate::base::error::bad_input;
use crate::plan::Progress;
use crate::record::{Attempt, Id, Role, Spend, Task, resolve};
use crate::report::{self, Cost, Listing};

const PAGE: usize = 100;

pub fn overview(cached_audit: &CachedAudit) -> Value {
    context! {
        name => cached_audit.plan.campaign.name.as_deref(),
        nodes => Serde(&cached_audit.status.nodes),
        graph => Serde(Graph::of(&cached_audit.plan.campaign.nodes)),
        size => (NODE_WIDTH, NODE_HEIGHT),
    }
}

pub fn node(cached_audit: &CachedAudit, id: &str, address: &Address) -> Result<Value> {
    let node = cached_audit
        .plan
        .campaign
        .node(id)
        .ok_or_else(|| bad_input!("the campaign has no node `{id}`"))?;
    let earlier = match node.role {
        Role::GapFill => cached_audit.plan.earlier_gap_fills(cached_audit.ledger()),
        _ => Vec::new(),
    };
    let due = earlier.iter().chain(&cached_audit.plan.tasks).map(|task| (task, false));
    let tasks = due.chain(cached_audit.plan.held.iter().map(|held| (&held.task, true)));
    let takes_part =
        |task: &Task| task.role == Role::Validate || cached_audit.status.has_agent_for(task);
    let tasks: Vec<_> = tasks.filter(|(task, _)| task.node == id && takes_part(task)).collect();
    let pages = tasks.len().div_ceil(PAGE).max(1);
    let page = address.page().unwrap_or(1).min(pages);
    let row = |(task, is_held): &(&Task, bool)| {
        let state = match Progress::of(cached_audit.ledger(), task.id) {
            Progress::Open if *is_held => "waiting",
            progress => progress.as_str(),
        };
        let last = cached_audit.ledger().attempts_at(task.id).pop().map(|(_, attempt)| attempt);
        context! { id => task.id.to_string(), title => task.title(), state, last => Serde(last) }
    };
    Ok(context! {
        node => Serde(cached_audit.status.nodes.iter().find(|view| view.id == id)),
        prompt => node.prompt.as_deref(),
        for_each => Serde(node.for_each),
        loops => node.loops,
        depends_on => Serde(&node.depends_on),
        required => Serde(&node.required_artifacts),
        profiles => Serde(&node.profiles),
        tasks => Vec::from_iter(tasks.iter().skip((page - 1) * PAGE).take(PAGE).map(row)),
        page,
        pages,
    })
}

pub fn task(cached_audit: &CachedAudit, prefix: &str) -> Result<Value> {
    let (ledger, plan) = (cached_audit.ledger(), cached_audit.plan);
    let planned = plan.planned().map(|task| &task.id);
    let ids = planned.chain(ledger.claims.keys()).chain(ledger.index.results.keys());
    let id = resolve(prefix, "task", ids.copied())?;
    let task = plan
        .find_task(id, ledger)
        .ok_or_else(|| bad_input!("the records of that task are damaged"))?;
    let attempt = |(result, attempt): (Id, Attempt)| {
        let (files, damage) = match cached_audit.hub.artifacts(result, &attempt, "") {
            Ok(files) => {
                (Vec::from_iter(files.iter().map(|(name, bytes)| Listing::of(name, bytes))), None)
            }
            Err(error) => (Vec::new(), Some(format!("{error:#}"))),
        };
        context! {
            record => Serde(&attempt),
            by => report::provenance_text(&attempt.provenance),
            effort => attempt.notes.effort.as_ref().map(report::effort_text),
            spent => Cost::from(Spend::of(&attempt)).text(),
            files => Serde(files),
            damage,
        }
    };
    Ok(context! {
        task => Serde(&task),
        title => task.title(),
        state => Progress::of(ledger, id).as_str(),
        claim => Serde(ledger.claims.get(&id)),
        attempts => Vec::from_iter(ledger.attempts_at(id).into_iter().rev().map(attempt)),
    })
}

/// Returns the editor's data for a campaign file. A name that the campaign lacks opens a new, empty file.
pub fn file(cached_audit: &CachedAudit, name: &str) -> Result<Value> {
    if name.is_empty() {
        return Err(bad_input!("name a file, such as prompts/NAME.md"));
    }
    let files = &cached_audit.ledger().campaign;
    let users = cached_audit.plan.campaign.nodes.iter().filter(|node| {
        node.prompt.is_some() && node.prompt.as_deref() == name.strip_prefix("prompts/")
    });
    Ok(context! {
        name,
        contents => files.get(name).map(|bytes| String::from_utf8_lossy(bytes).into_owned()).unwrap_or_default(),
        base => Serde(files.get(name).map(Id::of)),
        users => Vec::from_iter(users.map(|node| node.id.clone())),
        files => Serde(Vec::from_iter(files.keys())),
    })
}
