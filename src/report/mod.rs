//! The audit as data for programs and as text for people. Nothing here prints.

mod anonymous;
mod coverage;
mod curve;
mod damage;
mod detail;
mod document;
mod evidence;
mod finding;
mod funnel;
mod highlight;
mod lineage;
mod liveness;
mod map;
mod markdown;
mod merge;
mod nodes;
mod sarif;
mod spend;
mod spreadsheet;
mod status;
mod summary;
mod template;
mod triage;

pub use anonymous::Anonymiser;
pub use coverage::{CoverageView, by_reason, coverage_text, effort_text};
pub use curve::{Curve, Expense};
pub use damage::damage_text;
pub use detail::{finding_text, gate_text, hypothesis_text, provenance_text, task_text};
pub use document::{Format, disclosure, document, title};
pub use evidence::{FindingEvidence, Listing};
pub use finding::{FindingView, in_reading_order, list_text, place, severity};
pub use funnel::funnel;
pub use lineage::Lineage;
pub use liveness::{Liveness, live_claims};
pub use map::map_text;
pub use merge::MergeReport;
pub use spend::{BudgetView, Cost, cap_flag, limits_text, table_text};
pub use status::{Status, order_text};
pub use summary::{Summary, findings_text};
pub use template::{STYLE, Templates};
pub use triage::{finding_markdown, known_line};

use crate::base::text;

/// The widest that a line quoting a target or an agent gets in a list.
const WIDTH: usize = 150;

fn indent(text: &str, spaces: usize) -> String {
    text.lines().map(|line| format!("{:spaces$}{line}", "").trim_end().to_owned() + "\n").collect()
}

/// Joins at most `most` names, as in `a, b, c and 4 more`.
pub fn some_of<'a>(names: impl IntoIterator<Item = &'a str>, most: usize) -> String {
    let names: Vec<&str> = names.into_iter().collect();
    let shown: Vec<String> = names.iter().take(most).map(|name| text::one_line(name, 80)).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn show_large(number: u64) -> String {
    if number < 1_000_000 {
        number.to_string()
    } else {
        format!("{:.1} million", number as f64 / 1e6)
    }
}
