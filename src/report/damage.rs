//! What `fsck` found.

use super::WIDTH;
use crate::base::text::{count, one_line};
use crate::hub::fsck::Report;

/// Describes an `fsck` report, listing at most `most` problems.
pub fn damage_text(report: &Report, most: usize) -> String {
    let lines = report.problems.iter().take(most).map(|problem| {
        let path = Some(format!("\n  in {}", one_line(&problem.path, 2 * WIDTH)));
        let path = path.filter(|_| !problem.path.is_empty()).unwrap_or_default();
        format!(
            "{:.12} {}: {}{path}\n",
            problem.commit,
            problem.rule,
            one_line(&problem.detail, 2 * WIDTH)
        )
    });
    let commits = count(report.commits, "commit", "commits");
    let verdict = match report.problems.len() {
        0 => "no problems".to_owned(),
        all if all > most => format!("{all} problems, of which these are the first {most}"),
        all => count(all, "problem", "problems"),
    };
    format!("{}Checked {commits}: {verdict}.\n", lines.collect::<String>())
}
