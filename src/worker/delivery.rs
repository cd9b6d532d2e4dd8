//! Turns what an agent or the gate did into records.

use std::time::Duration;

use crate::hub::lease::Delivery;
use crate::record::{
    AgentKind, Attempt, Claim, Comparison, ComparisonRecord, Finding, GateRecord, GateReport,
    Hypothesis, Id, Note, Outcome, Provenance, Subject, Vote, VoteRecord, layout,
};
use crate::work::Work;

/// The longest chain of follow-up hunts.
/// Without a limit, hunts that each propose another would keep a round open.
const DEEPEST_FOLLOW_UP: usize = 2;

/// The result of a gate task.
pub enum GateResult {
    Report(Box<GateReport>),
    Comparison(Comparison),
}

/// Expands the id in a vote's `duplicate_of`, and postpones hypotheses that are too deep a follow-up.
/// `related` and `follow_up_depth` come from the task's brief.
pub fn tidy(work: &mut Work, related: &[Id], follow_up_depth: usize) {
    work.vote.iter_mut().for_each(|vote| expand_duplicate_id(vote, related));
    if follow_up_depth >= DEEPEST_FOLLOW_UP {
        let postponed = work
            .hypotheses
            .drain(..)
            .map(|one| Note::new(one.dedup, "a follow-up of follow-ups, left to gap-filling"));
        work.notes.not_examined.extend(postponed);
    }
}

/// Marks a delivery as interrupted.
/// It says nothing about its task, so it is dropped unless it spent or found something.
pub fn interrupted(mut delivery: Delivery) -> Option<Delivery> {
    let attempt = &mut delivery.attempt;
    (attempt.outcome, attempt.detail) = (Outcome::Interrupted, "its worker had to stop".to_owned());
    let has_spent = attempt.tokens.is_some_and(|tokens| tokens.total() > 0 || tokens.incomplete);
    (has_spent || !delivery.findings.is_empty() || !delivery.hypotheses.is_empty())
        .then_some(delivery)
}

/// Expands the id prefix in `duplicate_of`, since a prefix that is unique today may not be tomorrow.
fn expand_duplicate_id(vote: &mut Vote, related: &[Id]) {
    let Some(named) = vote.duplicate_of.as_mut().filter(|named| !named.trim().is_empty()) else {
        return;
    };
    if let [id] = related.iter().filter(|id| id.starts_with(named.trim())).collect::<Vec<_>>()[..] {
        *named = id.to_string();
    }
}

pub fn into_records(
    claim: &Claim,
    work: Work,
    judgment: Option<GateResult>,
    took: Duration,
    hub: &str,
    provenance: &Provenance,
) -> Delivery {
    let task = &claim.task;
    let kind = task.kind.unwrap_or(AgentKind::Engine);
    let provenance = || provenance.clone();
    let finding = |(statement, files)| {
        (
            Finding {
                statement,
                reproducer: layout::hash_files(&files),
                kind,
                provenance: Provenance {
                    node: Some(task.node.clone()),
                    attempt: Some(task.attempt),
                    ..provenance()
                },
            },
            files,
        )
    };
    let (gate, comparison) = match (judgment, &task.subject) {
        (Some(GateResult::Report(report)), _) => {
            (Some(GateRecord { report: *report, provenance: provenance() }), None)
        }
        (Some(GateResult::Comparison(comparison)), Subject::Pair(_, other)) => {
            (None, Some(ComparisonRecord { other: *other, comparison, provenance: provenance() }))
        }
        _ => (None, None),
    };
    Delivery {
        attempt: Attempt {
            detail: work.detail,
            notes: work.notes,
            seconds: took.as_millis() as f64 / 1000.0,
            cost_usd: work.cost_usd.or((kind == AgentKind::Engine).then_some(0.0)),
            tokens: work.tokens,
            estimate: work.estimate,
            ..Attempt::new(task.clone(), &claim.nonce, work.outcome, provenance())
        }
        .charged_to(hub, claim.reserved),
        artifacts: work.artifacts,
        hypotheses: work
            .hypotheses
            .into_iter()
            .map(|statement| Hypothesis { statement, kind, provenance: provenance() })
            .collect(),
        findings: work.candidates.into_iter().map(finding).collect(),
        gate,
        comparison,
        vote: work.vote.map(|vote| VoteRecord {
            vote,
            panel: hub.to_owned(),
            seat: task.attempt,
            provenance: provenance(),
        }),
    }
}
