//! `work`: be one worker.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::args::WorkArgs;
use super::context::Context;
use super::{Exit, console, worker_args};
use crate::base::error::bad_input;
use crate::base::owned::Workspace;
use crate::base::text;
use crate::ops;
use crate::record::Role;
use crate::report::Status;
use crate::report::order_text;
use crate::worker::{self, Options};

pub fn work(context: &Context, args: &WorkArgs) -> Result<Exit> {
    let mut hub = context.open_hub_to_write()?;
    let shared = &args.worker;
    let agent_set = shared.agent_set(&hub.view().campaign.settings.backend.default)?;
    if args.role == [Role::Validate] && agent_set.voters().next().is_none() {
        return Err(bad_input!(
            "the fuzz agent never votes; give --agent or --agent-cmd for --role validate"
        ));
    }
    if args.role != [Role::Gate] {
        worker_args::logins(&agent_set)?;
    }
    let workspace = Workspace::create()?;
    let sandbox = context.sandbox(&shared.sandbox, &workspace)?;
    if shared.retry_failed {
        ops::retry_failed(&mut hub)?;
    }
    let options = Options {
        agent_set,
        ignores_other_roles: false,
        slots: args.jobs.into(),
        roles: args.role.iter().copied().collect(),
        until_idle: args.until_idle,
        lease: shared.lease,
        task_time: shared.task_time(),
        time: shared.time,
        pushes_per_minute: shared.pushes_per_minute,
        on_event: match args.events {
            true => |event| drop(console::print(&format!("{}\n", json!(event)))),
            false => |event| console::say(&event.to_string()),
        },
    };
    check_pace(
        options.lease,
        hub.view().campaign.settings.hub.push_interval(shared.pushes_per_minute),
    )?;
    shared.caps.apply(&mut hub, options.agent_set.has_model() && args.role != [Role::Gate])?;
    let summary = worker::block_on(worker::work(&mut hub, &sandbox, &options))?;

    let status = |kind| Status::now(&hub, &hub.view().plan(), kind);
    if !args.quiet {
        // Use the same view as the `status` command, so that the two agree on what is open.
        let status = status(None);
        context.answer(&json!({"shift": summary, "status": status}), || {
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
                summary.worker,
                text::count(summary.done, "task", "tasks"),
                order.unwrap_or_default()
            )
        })?;
    }
    Ok(match summary.last_trouble {
        _ if summary.interrupted => Exit::Interrupted,
        _ if summary.parked && status(Some(options.agent_set.kind())).tasks.open > 0 => {
            Exit::CouldNot
        }
        Some(trouble) if summary.done == 0 => {
            if !args.quiet {
                console::say(&format!("error: no task could be done: {trouble}"));
            }
            Exit::CouldNot
        }
        _ => Exit::Done,
    })
}

/// Checks that the push interval lets a worker renew in time, which it does after a third of its lease.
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
