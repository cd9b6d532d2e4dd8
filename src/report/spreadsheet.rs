//! The findings as CSV, with no cell that a spreadsheet would run.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::evidence::Assurance;
use super::{severity, triage};
use crate::base::text::{one_line, pattern};
use crate::plan::Standing;

/// Matches the start of a formula.
/// Where the separator is a semicolon, a spreadsheet starts a new cell after each one, even inside quotes.
static FORMULA: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(^|;)([\s"]*[=+\-@＝＋－＠])"#));

type Column = (&'static str, fn(&Standing) -> Option<String>);

const COLUMNS: [Column; 25] = [
    ("id", |one| Some(one.id.to_string())),
    ("state", |one| Some(one.state.to_string())),
    ("assurance", |one| Some(Assurance::of(one).to_string())),
    ("severity", |one| Some(severity(one).to_owned())),
    ("class", |one| Some(one.class().to_string())),
    ("file", |one| one.location()?.file.clone()),
    ("line", |one| Some(one.location()?.line?.to_string())),
    ("symbol", |one| one.location()?.symbol.clone()),
    ("invariant", |one| Some(one.finding.statement.invariant.clone())),
    ("mechanism", |one| Some(one.finding.statement.mechanism.clone())),
    ("success", |one| Some(one.finding.statement.success.clone())),
    ("dedup", |one| Some(one.finding.statement.dedup.clone())),
    ("gate", |one| Some(one.gate?.report.verdict.to_string())),
    ("signature", |one| one.signature().map(String::from)),
    ("votes_for", |one| Some(one.tally().support.to_string())),
    ("votes_against", |one| Some(one.tally().against.to_string())),
    ("duplicate_of", |one| Some(one.duplicate_of?.to_string())),
    ("grounds", |one| {
        let lines =
            triage::grounds(one).into_iter().map(|(label, line)| format!("{label}: {line}"));
        Some(lines.collect::<Vec<_>>().join(" / "))
    }),
    ("origin", |one| Some(one.origin?.to_string())),
    ("strategy", |one| one.finding.provenance.node.clone()),
    ("model", |one| one.finding.provenance.model.clone().or(one.finding.provenance.agent.clone())),
    ("found_at", |one| Some(format!("{:.0}", one.finding.provenance.at))),
    ("revision", |one| Some(one.failed_at().or(one.finding.provenance.revision)?.to_string())),
    ("voting_contexts", |one| Some(one.voters.contexts.to_string())),
    ("voting_models", |one| Some(one.voters.models.to_string())),
];

pub fn table(findings: &[&Standing]) -> Result<String> {
    let mut table =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    table.write_record(COLUMNS.map(|(name, _)| name))?;
    for finding in findings {
        table.write_record(
            COLUMNS.map(|(_, cell)| escape_formula(&cell(finding).unwrap_or_default())),
        )?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}

fn escape_formula(text: &str) -> String {
    FORMULA.replace_all(&one_line(text, usize::MAX), "$1'$2").into_owned()
}

#[test]
fn no_cell_starts_a_formula() {
    for (text, cell) in [
        ("=1+1", "'=1+1"),
        ("\t\r @SUM(A1)", "'@SUM(A1)"),
        ("a; -1;+2", "a;' -1;'+2"),
        ("a\n=b", "a =b"),
        ("x - 1", "x - 1"),
    ] {
        assert_eq!(escape_formula(text), cell);
    }
}
