//! `work`: be one worker.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::args::WorkArgs;
use super::context::{self, Context};
use super::{Exit, console, crew};
use crate::base::error::bad_input;
use crate::base::owned::Workspace;
use crate::base::text;
use crate::hub::Hub;
use crate::plan::Progress;
use crate::record::{Control, Event, EventKind, Id, Retry, Role};
use crate::report::Status;
use crate::report::order_text;
use crate::worker::{self, Options};

pub fn work(context: &Context, args: &WorkArgs) -> Result<Exit> {
    let mut hub = context.open_hub_to_write()?;
    let shared = &args.worker;
    let crew = shared.crew(&hub.view().campaign.settings.backend.default)?;
    if args.role == [Role::Validate] && crew.voters().next().is_none() {
        return Err(bad_input!(
            "the fuzz agent never votes; give --agent or --agent-cmd for --role validate"
        ));
    }
    if args.role != [Role::Gate] {
        crew::logins(&crew)?;
    }
    let workspace = Workspace::create()?;
    let sandbox = context.sandbox(&shared.sandbox, &workspace)?;
    if shared.retry_failed {
        retry_failed(&mut hub)?;
    }
    let options = Options {
        crew,
        minds_only_own_roles: false,
        slots: args.jobs.into(),
        roles: args.role.iter().copied().collect(),
        until_idle: args.until_idle,
        lease: shared.lease,
        task_time: shared.task_time(),
        time: shared.time,
        pushes_per_minute: shared.pushes_per_minute,
    };
    check_pace(
        options.lease,
        hub.view().campaign.settings.hub.push_interval(shared.pushes_per_minute),
    )?;
    shared.caps.apply(&mut hub, options.crew.has_model() && args.role != [Role::Gate])?;
    let shift = worker::block_on(worker::work(&mut hub, &sandbox, &options))?;

    let status = || Status::now(&hub, &hub.view().plan(), Some(options.crew.kind()));
    if !args.quiet {
        let status = status();
        context.answer(&json!({"shift": shift, "status": status}), || {
            let order =
                status.order.as_ref().map(|order| format!("The audit was {}\n", order_text(order)));
            let mut left = match status.tasks.claimed {
                0 => String::new(),
                held => format!("Other workers hold {}.\n", text::count(held, "task", "tasks")),
            };
            if !status.left.is_empty() {
                left += &format!("Left\n{}", status.left_text(|_| true));
            } else if left.is_empty() {
                left += "Nothing is left.\n";
            }
            format!(
                "{} finished {}.\n{}{left}",
                shift.worker,
                text::count(shift.done, "task", "tasks"),
                order.unwrap_or_default()
            )
        })?;
    }
    Ok(match shift.last_trouble {
        _ if shift.interrupted => Exit::Interrupted,
        _ if shift.parked && status().tasks.open > 0 => Exit::CouldNot,
        Some(trouble) if shift.done == 0 => {
            if !args.quiet {
                console::say(&format!("error: no task could be done: {trouble}"));
            }
            Exit::CouldNot
        }
        _ => Exit::Done,
    })
}

/// A worker renews after a third of its lease, and must be let to.
pub fn check_pace(lease: Duration, push_interval: Duration) -> Result<()> {
    if lease < 3 * push_interval {
        return Err(bad_input!(
            "with a push every {}, a lease of {} would run out; set --lease to at least {}, or allow more pushes",
            text::show_duration(push_interval),
            text::show_duration(lease),
            text::show_duration(Duration::from_secs(
                (3 * push_interval).as_secs_f64().ceil() as u64
            ))
        ));
    }
    Ok(())
}

pub fn retry_failed(hub: &mut Hub) -> Result<()> {
    let provenance = context::person();
    hub.transact(&provenance.worker, |view, batch| {
        let ledger = &view.ledger;
        let failed: Vec<Id> = ledger
            .index
            .results
            .keys()
            .copied()
            .filter(|task| Progress::of(ledger, *task) == Progress::Failed)
            .collect();
        if !failed.is_empty() {
            let supersedes = failed
                .iter()
                .flat_map(|task| Progress::setbacks(ledger, *task))
                .map(|result| result.id)
                .collect();
            batch
                .edits
                .add_control(&Control::Retry(Retry { supersedes, provenance: provenance.clone() }));
            batch.events.push(Event::new(
                EventKind::Retry,
                text::count(failed.len(), "failed task", "failed tasks"),
            ));
        }
    })
}
