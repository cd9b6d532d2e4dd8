//! One finding, gate verdict, hypothesis or task in full.

use super::finding::{origin_text, panel_text, severity, votes_by_seat};
use super::{Cost, indent};
use crate::base::text::{self, one_line};
use crate::plan::{Plan, Progress, Standing};
use crate::record::{
    CheckStatus, Files, GateReport, Hypothesis, Id, Ledger, Provenance, Spend, Statement, Task,
    layout,
};

const LONGEST_FILE: usize = 8000;

/// Formats a labelled value. Its later lines are indented, so that quoted text cannot pose as a heading.
pub fn field(label: &str, value: &str) -> String {
    format!("{label:<11}{}\n", indent(value, 11).trim())
}

/// Formats a statement's fields. `success` is the label for the field that says what the bug looks like.
fn statement_text(statement: &Statement, success: &str) -> String {
    let location = statement.location.as_ref().map(ToString::to_string);
    let fields = [
        ("Location", location.as_ref()),
        ("Class", statement.class.as_ref()),
        ("Expected", Some(&statement.invariant)),
        ("Mechanism", Some(&statement.mechanism)),
        (success, Some(&statement.success)),
        ("Dedup", Some(&statement.dedup)),
    ];
    fields.into_iter().filter_map(|(label, value)| Some(field(label, value?))).collect()
}

pub fn provenance_text(provenance: &Provenance) -> String {
    let mut parts = vec![format!("{} at {:.0}", provenance.worker, provenance.at)];
    parts.extend(provenance.node.iter().map(|node| format!("node {node}")));
    parts.extend(provenance.attempt.map(|attempt| format!("attempt {}", attempt + 1)));
    parts.extend(provenance.agent.iter().map(|agent| format!("{agent} agent")));
    parts.extend(provenance.model.iter().map(|model| format!("model {model}")));
    parts.extend(provenance.seed.map(|seed| format!("seed {seed}")));
    parts.extend(provenance.toolchain.iter().map(|(tool, version)| format!("{tool} {version}")));
    parts.extend(provenance.sandbox.iter().map(|sandbox| format!("sandbox {sandbox}")));
    parts.join(", ")
}

pub fn gate_text(report: &GateReport) -> String {
    let reason = report.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let mut text = format!("{}{reason}: {}\n", report.verdict, indent(&report.detail, 2).trim());
    for check in &report.checks {
        let mark = match check.status {
            CheckStatus::Passed => "ok",
            CheckStatus::Noted => "note",
            CheckStatus::Failed => "FAILED",
        };
        text += &format!("  {mark:<7}{:<10}{}\n", check.name, one_line(&check.detail, 1200));
    }
    if !report.output.is_empty() {
        text += &format!("\n  Its output:\n{}", indent(&report.output, 4));
    }
    let stack = report.failure.iter().flat_map(|one| one.frames.iter().chain(&one.outside));
    let stack: Vec<String> = stack
        .map(|frame| one_line(&format!("{}  {}", frame.location(), frame.text), 200))
        .collect();
    if !stack.is_empty() {
        text += &format!("\n  Its stack, innermost first:\n{}", indent(&stack.join("\n"), 4));
    }
    if !report.advice.is_empty() {
        text += &format!("\n  Next: {}\n", one_line(&report.advice, 200));
    }
    text
}

pub fn finding_text(standing: &Standing, plan: &Plan, reproducer: &Files, cost: Cost) -> String {
    let mut text = format!("Finding {}\n\n", standing.id);
    text += &field("State", &format!("{}, {}", standing.state, severity(standing)));
    for (label, reason) in super::triage::reasons(standing) {
        text += &field(&(label[..1].to_uppercase() + &label[1..]), &reason);
    }
    text.extend(standing.origin.map(|origin| field("Change", origin_text(origin))));
    text += &statement_text(&standing.finding.statement, "Observed");
    text += &field("Found by", &provenance_text(&standing.finding.provenance));
    for twin in standing.twins.iter().filter_map(|id| plan.findings.get(id)) {
        let finder = provenance_text(&twin.finding.provenance);
        text += &field("Also as", &format!("{}, by {finder}", twin.id.short()));
    }
    if !cost.is_nothing() {
        text += &field("Spent", &cost.text());
    }
    for (name, bytes) in reproducer {
        let contents = str::from_utf8(bytes)
            .map_or(format!("({} bytes, not text)", bytes.len()), |source| {
                text::clip(source, LONGEST_FILE)
            });
        text += &format!("\n{name}\n{}", indent(&contents, 4));
    }
    text += &format!(
        "\nGate: {}",
        standing.gate.map_or("not run yet\n".to_owned(), |gate| gate_text(&gate.report))
    );
    text.extend(panel_text(standing).map(|panel| format!("\nPanel: {panel}\n")));
    if standing.has_opposite_panels {
        text += "  Panels in merged hubs ruled in opposite ways.\n";
    }
    let votes = votes_by_seat(standing);
    let votes = votes.iter().map(|vote| {
        let is_dependent = standing.voters.uncounted_seats.contains(&vote.seat);
        (vote, if is_dependent { " (not independent, not counted)" } else { "" })
    });
    for (record, remark) in
        votes.chain(standing.contested.iter().map(|vote| (vote, " (contested, not counted)")))
    {
        let vote = &record.vote;
        let model: String = record
            .provenance
            .model
            .iter()
            .map(|model| format!(" ({})", one_line(model, 60)))
            .collect();
        let reach = if vote.reachable { "reachable" } else { "not reachable" };
        let levels = [("cost", vote.attacker_cost), ("damage", vote.damage)];
        let levels: String = levels
            .iter()
            .filter_map(|(name, level)| Some(format!(", {name} {}", (*level)?)))
            .collect();
        text += &format!(
            "  seat {}{model}{remark}: {}, {reach}{levels}\n{}",
            record.seat + 1,
            vote.class,
            indent(&vote.why, 4)
        );
    }
    text
}

pub fn hypothesis_text(id: Id, hypothesis: &Hypothesis) -> String {
    let from = field("From", &provenance_text(&hypothesis.provenance));
    format!("Hypothesis {id}\n\n{}{from}", statement_text(&hypothesis.statement, "Symptom"))
}

pub fn task_text(task: &Task, ledger: &Ledger) -> String {
    let mut text = format!("Task {}\n\n", task.id);
    text += &field("Work", &format!("{} of {}", task.node, task.subject));
    text += &field("State", Progress::of(ledger, task.id).as_str());
    if let Some(claim) = ledger.claims.get(&task.id) {
        text += &field("Owner", &format!("{} until {:.0}", claim.worker, claim.expires_at));
    }
    for (id, attempt) in ledger.attempts_at(task.id) {
        let late = if attempt.late { ", late" } else { "" };
        text += &format!(
            "\n{}",
            field("Attempt", &format!("{}{late}, after {:.1}s", attempt.outcome, attempt.seconds))
        );
        let ids = |ids: &[Id]| ids.iter().map(Id::short).collect::<Vec<_>>().join(", ");
        let folder = layout::artifact_folder(task.id, id);
        let files: Vec<String> =
            attempt.artifacts.keys().map(|name| format!("{folder}/{name}")).collect();
        let fields = [
            ("By", provenance_text(&attempt.provenance)),
            (
                "Spent",
                Some(Cost::from(Spend::of(&attempt)))
                    .filter(|cost| !cost.is_nothing())
                    .map(|cost| cost.text())
                    .unwrap_or_default(),
            ),
            ("Why", attempt.detail.clone()),
            ("Summary", attempt.notes.summary.clone()),
            (
                "Search",
                attempt
                    .notes
                    .effort
                    .iter()
                    .filter(|effort| !effort.engine.is_empty())
                    .map(super::effort_text)
                    .collect(),
            ),
            ("Hypotheses", ids(&attempt.hypotheses)),
            ("Findings", ids(&attempt.findings)),
            ("In the hub", files.join("\n")),
        ];
        text.extend(
            fields
                .iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(label, value)| field(label, value)),
        );
    }
    text
}
