//! Patches that revert a change, in part or whole.

use std::path::Path;
use std::time::Duration;

use similar::TextDiff;

use super::roles;
use super::shipped::Checkout;
use crate::record::{Change, ProjectId};

const MOST_HUNKS: usize = 4;
const DIFF_TIME: Duration = Duration::from_secs(2);

/// A few patches of one hunk each, the nearest to `near` first, and then one for the whole change.
pub fn patches(
    change: &Change,
    [before, after]: [&Path; 2],
    project: &ProjectId,
    near: (&str, u32),
) -> Vec<String> {
    let (before, after) = (Checkout::list(before), Checkout::list(after));
    let (mut hunks, mut whole) = (Vec::new(), String::new());
    for path in change.lines.keys().filter(|path| roles::is_own_file(path, project)) {
        let Some((was, now)) = before.text(path).zip(after.text(path)) else { continue };
        let from = match after.files.contains_key(path) {
            true => format!("a/{path}"),
            false => "/dev/null".to_owned(),
        };
        let heading = format!("--- {from}\n+++ b/{path}\n");
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&now, &was);
        whole += &diff.unified_diff().header(&from, &format!("b/{path}")).to_string();
        for hunk in diff.unified_diff().context_radius(0).iter_hunks() {
            let line = hunk.ops().first().map_or(0, |first| first.old_range().start) as u32;
            hunks.push(((path != near.0, line.abs_diff(near.1)), format!("{heading}{hunk}")));
        }
    }
    hunks.sort();
    let parts = if hunks.len() > 1 { MOST_HUNKS } else { 0 };
    hunks.into_iter().take(parts).map(|(_, patch)| patch).chain([whole]).collect()
}
