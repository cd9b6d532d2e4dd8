//! Puts the build recipe that a set-up task wrote into the campaign.

use anyhow::{Result, bail};

use super::{person, projects};
use crate::agent::{OUT, set_up};
use crate::campaign::Recipe;
use crate::hub::Hub;
use crate::record::{Event, EventKind, Verdict};
use crate::sandbox::Sandbox;

/// Adopts the recipe, if the hub awaits one and a task has delivered it. The audit's own tasks are then due.
pub fn adopt_recipe(hub: &mut Hub, sandbox: &Sandbox) -> Result<Option<Recipe>> {
    let view = hub.view();
    if !view.campaign.settings.target.set_up {
        return Ok(None);
    }
    let attempts = view.plan().tasks.into_iter().flat_map(|task| view.ledger.attempts_at(task.id));
    let Some((id, attempt)) =
        Vec::from_iter(attempts).into_iter().find(|(_, attempt)| attempt.finishes_task())
    else {
        return Ok(None);
    };
    let files = set_up::files(&hub.artifacts(id, &attempt, &format!("{OUT}/"))?);
    // Another machine may have made the result, so it is judged here too.
    let report = set_up::judge(files.clone(), sandbox, &*projects(hub)?)?;
    if report.verdict != Verdict::Holds {
        bail!("the set-up task's recipe does not work on this machine: {}", report.detail);
    }
    let written = set_up::recipe(&files)?;
    hub.transact(&person().worker, |view, batch| {
        let waiting = &view.campaign.settings.target;
        if waiting.set_up {
            let campaign = waiting.with_commands_of(&written).put_in(&view.ledger.campaign)?;
            batch.edits.replace_campaign(&view.ledger.campaign, &campaign);
            batch.events.push(Event::new(EventKind::Campaign, "the set-up task's build recipe"));
        }
        anyhow::Ok(())
    })??;
    Ok(Some(written))
}
