//! Records a person's decision on a finding.

use anyhow::Result;

use super::person;
use crate::base::error::bad_input;
use crate::base::host;
use crate::base::text::one_line;
use crate::hub::{Decided, DecisionRequest, Effect, Hub};

/// Records a decision, replacing an opposite one on the same finding.
/// An opposite decision on a linked finding is an error unless `replace_linked` is set. The dashboard asks
/// the user in both cases, so it calls [`Hub::decide`] directly.
pub fn decide(
    hub: &mut Hub,
    mut request: DecisionRequest,
    by: &str,
    replace_linked: bool,
) -> Result<Decided> {
    loop {
        let decided = hub.decide(&request, by, &person())?;
        if decided.effect != Effect::Unconfirmed {
            return Ok(decided);
        }
        if !replace_linked && decided.contradicted.iter().any(|earlier| !earlier.is_direct) {
            let lines = decided.contradicted.iter().map(|earlier| format!("  {}\n", earlier.about));
            return Err(bad_input!(
                "this contradicts an earlier decision, and was not recorded:\n{}Add --replace to undo that one",
                String::from_iter(lines)
            ));
        }
        request.replaces = decided.contradicted.iter().map(|earlier| earlier.id).collect();
    }
}

/// Returns the user's `Name <email>`, as git would put it on a commit made here.
pub fn git_identity() -> Option<String> {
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
