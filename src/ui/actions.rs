//! What a person can change from the dashboard.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::error::bad_input;
use crate::campaign::{self, WorkingCopy};
use crate::hub::{Decided, DecisionRequest, Effect, Hub};
use crate::ops;
use crate::record::{DecisionKind, Event, EventKind, Files, Id};

/// Whoever started the dashboard.
pub struct User {
    /// The name under which the user's decisions are recorded.
    pub name: String,
    pub campaign_folder: PathBuf,
}

#[derive(Deserialize)]
struct Edit {
    name: String,
    contents: String,
    /// The hash of the file before the edit. `None` for a new file.
    base: Option<Id>,
}

pub fn act(hub: &mut Hub, user: &User, path: &str, body: &[u8]) -> Result<Value> {
    const UNREADABLE: &str = "the request cannot be read";
    hub.check_not_rewound()?;
    match path {
        "/api/decide" => decide(hub, user, &serde_json::from_slice(body).context(UNREADABLE)?),
        "/api/campaign/check" => {
            serde_json::from_slice::<Edit>(body)
                .context(UNREADABLE)?
                .applied_to(&hub.view().ledger.campaign)?;
            Ok(
                json!({"ok": true, "message": "The campaign is valid with this edit. Nothing was committed."}),
            )
        }
        "/api/campaign/commit" => {
            commit(hub, user, &serde_json::from_slice(body).context(UNREADABLE)?)
        }
        _ => Err(bad_input!("{path} is no action")),
    }
}

fn decide(hub: &mut Hub, user: &User, judgment: &DecisionRequest) -> Result<Value> {
    let Decided { finding: id, effect, contradicted } =
        hub.decide(judgment, &user.name, &ops::person())?;
    if effect == Effect::Unconfirmed {
        let earlier =
            contradicted.iter().map(|earlier| json!({"id": earlier.id, "about": earlier.about}));
        let message = "It contradicts an earlier decision, and was not recorded.";
        return Ok(
            json!({"ok": false, "message": message, "contradicted": Vec::from_iter(earlier)}),
        );
    }
    let done = match judgment.call {
        DecisionKind::Reopen if effect == Effect::Needless => "There was no decision to undo on",
        _ if effect == Effect::Needless => "That decision already stands on",
        DecisionKind::Accept => "Accepted",
        DecisionKind::Dismiss => "Dismissed",
        DecisionKind::Duplicate => "Marked as a duplicate:",
        DecisionKind::Distinct => "Marked as distinct:",
        DecisionKind::Reopen => "Reopened",
    };
    Ok(json!({"ok": true, "message": format!("{done} {}.", id.short()), "id": id}))
}

impl Edit {
    fn applied_to(&self, files: &Files) -> Result<Files> {
        if files.get(&self.name).map(Id::of) != self.base {
            return Err(bad_input!(
                "someone has changed {} in the hub since you opened it; copy your text, and load the page again",
                self.name
            ));
        }
        campaign::with_edit(files, &self.name, &self.contents)
    }
}

fn commit(hub: &mut Hub, user: &User, edit: &Edit) -> Result<Value> {
    let (before, after) = hub.transact(&ops::person().worker, |view, batch| {
        let before = &view.ledger.campaign;
        let after = edit.applied_to(before)?;
        if after != *before {
            batch.edits.replace_campaign(before, &after);
            batch.events.push(Event::new(EventKind::Campaign, &edit.name));
        }
        anyhow::Ok((before.clone(), after))
    })??;
    let message = if before == after {
        "Nothing has changed.".to_owned()
    } else {
        // If the user's working copy cannot be updated now, the next `campaign apply` updates it.
        let folder = &user.campaign_folder;
        let is_beside = hub.address().folder().is_some_and(|path| path.starts_with(folder));
        WorkingCopy::read(folder, hub.id(), is_beside.then_some(&before))
            .and_then(|own| own.update(&own.merged_into(&after, None)?, &after))
            .ok();
        "Committed. Workers use it from their next task.".to_owned()
    };
    Ok(json!({"ok": true, "message": message, "base": after.get(&edit.name).map(Id::of)}))
}
