//! `decide`: records a person's decision on a finding.

use anyhow::Result;
use serde_json::json;

use super::args::DecideArgs;
use super::context::Context;
use super::{Exit, console};
use crate::hub::{Decided, DecisionRequest, Effect};
use crate::ops;
use crate::plan::State;
use crate::record::DecisionKind;
use crate::report::{self, FindingView};

pub fn decide(context: &Context, args: DecideArgs) -> Result<Exit> {
    let mut hub = context.open_hub_to_write()?;
    let DecideArgs { id, call, of, why, replace } = args;
    let request = DecisionRequest { id, call, of, why, replaces: Vec::new() };
    let Decided { finding: id, effect, contradicted } =
        ops::decide(&mut hub, request, &decider(), replace)?;
    let is_changed = effect == Effect::Recorded;
    for earlier in contradicted {
        console::say(&format!("It replaces the decision on {}", earlier.about));
    }

    let plan = hub.view().plan();
    let standing = &plan.findings[&id];
    let mut data = json!(FindingView::new(standing));
    data["changed"] = json!(is_changed);
    context.answer(&data, || {
        let remark = match (call, standing.state) {
            (DecisionKind::Reopen, State::Known | State::Duplicate) => {
                "\nThe evidence makes it so. To overrule that, decide `distinct` or `accept`.\n"
            }
            (DecisionKind::Reopen, State::Rejected) => {
                "\nThe gate or the panel rejected it. To overrule that, decide `accept`.\n"
            }
            (DecisionKind::Accept, _) if !standing.passed_gate() => {
                "\nThe gate has not reproduced it at this revision.\n"
            }
            (DecisionKind::Reopen, _) if !is_changed => "\nThere was no decision to undo.\n",
            _ if !is_changed => "\nThat decision stands already.\n",
            _ => "",
        };
        console::wrap(&(report::list_text(&[standing]) + remark))
    })?;
    Ok(Exit::Done)
}

/// Returns the name under which the user's decisions are recorded.
pub fn decider() -> String {
    ops::git_identity().unwrap_or_else(|| {
        let name = ops::person().worker;
        console::say(&format!(
            "warning: git has no user.name and user.email, so decisions are recorded as by {name}"
        ));
        name
    })
}
