//! `pause`, `resume` and `stop`.

use anyhow::Result;
use serde_json::json;

use super::Exit;
use super::context::Context;
use crate::base::text::one_line;
use crate::ops;
use crate::record::{Control, Event, EventKind, Manifest, Order, Steer, layout};

pub fn steer(context: &Context, steer: Steer, why: Option<&str>) -> Result<Exit> {
    let mut hub = context.open_hub_to_write()?;
    let provenance = ops::person();
    let why = one_line(why.unwrap_or_default(), 500);
    let (kind, outcome) = match steer {
        Steer::Pause => (EventKind::Pause, "Paused. Running tasks finish, and workers wait"),
        Steer::Resume => (EventKind::Resume, "Resumed. Waiting workers go on"),
        Steer::Stop => (EventKind::Stop, "Stopped. Workers give their tasks back and end"),
    };
    let is_changed = hub.transact(&provenance.worker, |view, batch| {
        let in_force = view.ledger.halt().map_or(Steer::Resume, |order| order.steer);
        if let Some(manifest) = view.ledger.manifest.clone().filter(|_| in_force != steer) {
            let supersedes = manifest.order.into_iter().collect();
            let order =
                Order { steer, why: why.clone(), supersedes, provenance: provenance.clone() };
            let order = Some(batch.edits.add_control(&Control::Order(order)));
            batch.edits.put(layout::MANIFEST, layout::encode(&Manifest { order, ..manifest }));
            batch.events.push(Event::new(kind, &why));
        }
        in_force != steer
    })?;

    context.answer(&json!({"order": steer, "changed": is_changed}), || {
        let outcome = match steer {
            _ if is_changed => outcome,
            Steer::Pause => "The audit was paused already",
            Steer::Resume => "The audit was neither paused nor stopped",
            Steer::Stop => "The audit was stopped already",
        };
        match steer {
            Steer::Resume => {
                format!("{outcome}.\n\nTo start workers: {}\n", context.suggest("run"))
            }
            _ => format!("{outcome}.\n\nTo go on: {}\n", context.suggest("resume")),
        }
    })?;
    Ok(Exit::Done)
}
