//! `merge`.

use anyhow::Result;
use serde_json::json;

use super::args::MergeArgs;
use super::context::Context;
use super::{Exit, console};
use crate::base::error::bad_input;
use crate::base::owned::Workspace;
use crate::hub::Hub;
use crate::hub::merge::Source;
use crate::ops;
use crate::report::{MergeReport, damage_text};

const PROBLEMS_SHOWN: usize = 10;

pub fn merge(context: &Context, args: &MergeArgs) -> Result<Exit> {
    context.check_sign_key()?;
    let mut hub = context.open_hub_even_if_rewound()?;
    let workspace = Workspace::create()?;
    let mut sources = if args.rewound { hub.rewound_sources()? } else { Vec::new() };
    for typed in &args.sources {
        sources.push(hub.fetch_source(&context.address_of(typed), workspace.path())?);
    }
    // Check every source before merging any.
    for source in &sources {
        match objection(&hub, source) {
            Some(why) if args.force => console::say(&format!("warning: {why}")),
            Some(why) => {
                return Err(bad_input!(
                    "{why}\nNothing was merged. To merge it anyway, add --force"
                ));
            }
            None => {}
        }
    }

    let mut reports = Vec::new();
    for source in &sources {
        let merged = hub.merge(source, &ops::person().worker)?;
        reports.push(MergeReport::new(hub.view(), source, &merged));
    }
    context.answer(&json!({"merged": reports}), || {
        if reports.is_empty() {
            return "This machine knows of no commit that the hub has lost.\n".to_owned();
        }
        let next = if reports.iter().any(MergeReport::has_work) { "run" } else { "findings" };
        let reports: Vec<String> = reports.iter().map(MergeReport::text).collect();
        format!("{}\nNext: {}\n", console::wrap(&reports.join("\n")), context.suggest(next))
    })?;
    Ok(Exit::Done)
}

fn objection(hub: &Hub, source: &Source) -> Option<String> {
    let (ours, theirs) = (&hub.view().pin, &source.view.pin);
    if !ours.is_same_project(theirs) {
        return Some(format!(
            "{} audits another project: {}, which shares no package with {}",
            source.name, theirs.source, ours.source
        ));
    }
    (!source.damage.problems.is_empty()).then(|| {
        format!(
            "{} is damaged:\n{}",
            source.name,
            damage_text(&source.damage, PROBLEMS_SHOWN).trim_end()
        )
    })
}
