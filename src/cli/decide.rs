//! `decide`: a person's call.

use anyhow::Result;
use serde_json::json;

use super::args::DecideArgs;
use super::context::{self, Context};
use super::{Exit, console};
use crate::base::error::bad_input;
use crate::base::host;
use crate::base::text::one_line;
use crate::hub::{Decided, Effect, Judgment};
use crate::plan::State;
use crate::record::Call;
use crate::report::{self, FindingView};

pub fn decide(context: &Context, args: DecideArgs) -> Result<Exit> {
    let mut hub = context.open_hub_to_write()?;
    let DecideArgs { id, call, of, why, replace } = args;
    let (mut judgment, by) = (Judgment { id, call, of, why, replaces: Vec::new() }, decider());
    let Decided { finding: id, effect, contradicted } = loop {
        let decided = hub.decide(&judgment, &by, &context::person())?;
        if decided.effect != Effect::Unconfirmed {
            break decided;
        } else if !replace && decided.contradicted.iter().any(|earlier| !earlier.is_direct) {
            let calls = decided.contradicted.iter().map(|earlier| format!("  {}\n", earlier.about));
            return Err(bad_input!(
                "this contradicts an earlier call, and was not recorded:\n{}Add --replace to take that back",
                calls.collect::<String>()
            ));
        }
        judgment.replaces = decided.contradicted.iter().map(|earlier| earlier.id).collect();
    };
    let is_changed = effect == Effect::Recorded;
    for earlier in contradicted {
        console::say(&format!("It replaces the call on {}", earlier.about));
    }

    let plan = hub.view().plan();
    let standing = &plan.findings[&id];
    let mut data = json!(FindingView::new(standing));
    data["changed"] = json!(is_changed);
    context.answer(&data, || {
        let remark = match (call, standing.state) {
            (Call::Reopen, State::Known | State::Duplicate) => {
                "\nThe evidence makes it so. To overrule that, decide `distinct` or `accept`.\n"
            }
            (Call::Reopen, State::Rejected) => {
                "\nThe gate or the panel rejected it. To overrule that, decide `accept`.\n"
            }
            (Call::Accept, _) if !standing.passed_gate() => {
                "\nThe gate has not reproduced it at this revision.\n"
            }
            (Call::Reopen, _) if !is_changed => "\nThere was no decision to take back.\n",
            _ if !is_changed => "\nThat call stands already.\n",
            _ => "",
        };
        console::wrap(&(report::list_text(&[standing]) + remark))
    })?;
    Ok(Exit::Done)
}

/// Whom a call is recorded as by.
pub fn decider() -> String {
    git_identity().unwrap_or_else(|| {
        let name = context::person().worker;
        console::say(&format!(
            "warning: git has no user.name and user.email, so calls are recorded as by {name}"
        ));
        name
    })
}

/// `Name <email>`, as git would put it on a commit made here.
fn git_identity() -> Option<String> {
    let ident = host::output(host::git().args([
        "-c",
        "user.useConfigOnly=true",
        "var",
        "GIT_AUTHOR_IDENT",
    ]))
    .ok()?;
    let ident = String::from_utf8_lossy(&ident);
    Some(one_line(&ident[..=ident.rfind('>')?], 200))
}
