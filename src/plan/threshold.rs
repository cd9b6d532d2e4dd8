//! The conclusion of `--fail-on`. An audit is incomplete by default, and passes only on evidence.

use std::collections::BTreeSet;

use super::tried::Tried;
use super::{Coverage, Plan, Progress, Standing, State};
use crate::base::text;
use crate::record::{AgentKind, Ledger, Level, Note, Origin, Role, Task, Verdict};

#[derive(Debug, PartialEq)]
pub enum Conclusion {
    /// A finding meets the threshold.
    Fails,
    /// What is missing before the audit could pass.
    Incomplete(Vec<Note>),
    Passes,
}

/// Decides whether the audit passes. `kind` is the kind of agent that was asked to do the work.
pub fn conclude(ledger: &Ledger, plan: &Plan, kind: AgentKind, threshold: Level) -> Conclusion {
    if plan.findings.values().any(|one| meets(one, threshold)) {
        return Conclusion::Fails;
    }
    let own = Coverage::of(ledger, plan, &BTreeSet::from([kind]));
    let mut missing = unfinished_tasks(ledger, plan, kind);
    missing.extend(plan.findings.values().filter_map(unjudged));
    missing.extend(own.missing);
    if plan.pin.change.is_some() {
        // Changed code counts as tried if any kind of agent ran or read it.
        let all = Coverage::of(ledger, plan, &BTreeSet::from(AgentKind::ALL));
        missing.extend(all.change.iter().flat_map(Tried::gaps));
    } else if own.examined.is_empty() {
        missing.push(Note::new("the target", "no hunt was carried out"));
    }
    if missing.is_empty() { Conclusion::Passes } else { Conclusion::Incomplete(missing) }
}

/// Whether a finding fails the audit. An unrated one meets every threshold, since it may be severe.
fn meets(finding: &Standing, threshold: Level) -> bool {
    finding.state.counts()
        && finding.origin != Some(Origin::AlreadyThere)
        && finding.severity.is_none_or(|severity| severity >= threshold)
}

fn unfinished_tasks(ledger: &Ledger, plan: &Plan, kind: AgentKind) -> Vec<Note> {
    let is_ours = |task: &&Task| task.role == Role::Gate || task.kind == Some(kind);
    let (mut missing, mut not_done) = (Vec::new(), 0);
    for task in plan.planned().filter(is_ours) {
        match Progress::of(ledger, task.id) {
            Progress::Done => {}
            // The coverage says what such a task leaves unexamined.
            Progress::Failed if Progress::is_unsupported_by_agent(ledger, task.id) => {}
            Progress::Failed | Progress::Blocked => {
                let what = format!("{} of {}", task.node, task.subject);
                missing.push(Note::new(what, Progress::obstacle(ledger, task.id)));
            }
            Progress::Open | Progress::Claimed => not_done += 1,
        }
    }
    if not_done > 0 {
        missing.push(Note::new(text::count(not_done, "task", "tasks"), "planned, and not done"));
    } else if plan.closing(ledger, kind).is_some() {
        missing.push(Note::new("gap-filling", "the last round of hunts has not been followed up"));
    }
    missing
}

/// A note for a reported failure that the gate has neither confirmed nor ruled out.
fn unjudged(finding: &Standing) -> Option<Note> {
    let report = finding.gate.map(|gate| &gate.report);
    let why = match (finding.state, report) {
        (State::Candidate, _) => "the gate has not judged it".to_owned(),
        (State::Blocked, Some(report)) => format!("the gate could not judge it: {}", report.detail),
        // stakeout writes the fuzzer's reproducers itself, so a faulty one does not show that there is no bug.
        (State::Rejected, Some(report))
            if finding.finding.kind == AgentKind::Engine
                && report.verdict == Verdict::Rejected
                && !report.is_clean()
                && finding.finding.provenance.revision == finding.gate?.provenance.revision =>
        {
            format!(
                "the fuzzer saw it fail, and the gate could not confirm that: {}",
                report.detail
            )
        }
        _ => return None,
    };
    Some(Note::new(format!("finding {}", finding.id.short()), why))
}
