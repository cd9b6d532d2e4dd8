//! The lock protocol of `claims/README.md`, as pure steps that add to a batch.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Batch;
use crate::plan::Progress;
use crate::record::layout::{self, claim_path};
use crate::record::{
    Attempt, Claim, ComparisonRecord, Event, EventKind, Files, Finding, GateRecord, Hypothesis, Id,
    Ledger, Outcome, Provenance, ResultSummary, Subject, VoteRecord,
};

/// Everything that one attempt at a task produced.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub attempt: Attempt,
    pub artifacts: Files,
    pub hypotheses: Vec<Hypothesis>,
    pub findings: Vec<(Finding, Files)>,
    pub gate: Option<GateRecord>,
    pub vote: Option<VoteRecord>,
    pub comparison: Option<ComparisonRecord>,
}

/// Whether the lock at the tip is still the one that was taken with `claim`.
pub fn is_held(ledger: &Ledger, claim: &Claim) -> bool {
    ledger.claims.get(&claim.task.id).is_some_and(|lock| lock.nonce == claim.nonce)
}

/// Locks a task that has no lock.
pub fn claim(batch: &mut Batch, claim: &Claim) {
    batch.edits.put_claim(claim);
    batch.events.push(Event::on_task(EventKind::Claim, &claim.task, ""));
}

/// Extends a lease. If the claim has been taken over, this does nothing, and the task's result will be late.
pub fn renew(ledger: &Ledger, batch: &mut Batch, claim: &Claim, now: Timestamp) {
    if is_held(ledger, claim) {
        let (renewed_at, expires_at) = (Some(now), now + claim.lease());
        batch.edits.put_claim(&Claim { renewed_at, expires_at, ..claim.clone() });
        batch.events.push(Event::on_task(EventKind::Renew, &claim.task, ""));
    }
}

/// Releases a claim, without counting against the task's retry limit.
pub fn release(ledger: &Ledger, batch: &mut Batch, claim: &Claim) {
    if is_held(ledger, claim) {
        batch.edits.remove(claim_path(claim.task.id));
        batch.events.push(Event::on_task(EventKind::Release, &claim.task, ""));
    }
}

/// Ends the claim of a worker that died or let its lease expire. Returns whether the task went to
/// `successor`, which it does if there is one and the task has tries left.
pub fn take_over(
    ledger: &Ledger,
    batch: &mut Batch,
    stale: &Claim,
    successor: Option<&Claim>,
    provenance: &Provenance,
) -> bool {
    let detail = format!("{} died or let its lease run out", stale.worker);
    let abandoned = Attempt {
        detail: detail.clone(),
        // Only the time up to the last renewal is known. The budget is charged the whole reservation.
        seconds: stale.heard_at().duration_since(stale.claimed_at).as_secs_f64().max(0.0),
        ..Attempt::new(stale.task.clone(), &stale.nonce, Outcome::Abandoned, provenance.clone())
    };
    let hub = ledger.manifest.as_ref().map_or("", |manifest| &manifest.hub);
    batch.edits.add_attempt(&abandoned.charged_to(hub, stale.reserved), &Files::new());
    match successor.filter(|_| !Progress::fails_if_abandoned(ledger, stale.task.id)) {
        Some(successor) => {
            batch.edits.put_claim(successor);
            batch.events.push(Event::on_task(EventKind::TakeOver, &successor.task, &detail));
            true
        }
        None => {
            batch.edits.remove(claim_path(stale.task.id));
            batch.events.push(Event::on_task(EventKind::Fail, &stale.task, &detail));
            false
        }
    }
}

/// Stores a result. It ends the task only if the lock still has the result's nonce; else it is late.
/// Delivering one result twice changes nothing.
pub fn deliver(ledger: &Ledger, batch: &mut Batch, delivery: &Delivery, now: Timestamp) {
    let mut attempt = delivery.attempt.clone();
    let task = &delivery.attempt.task;
    let claim = Id::of(&attempt.nonce);
    let is_this =
        |stored: &ResultSummary| stored.claim == claim && stored.outcome != Outcome::Abandoned;
    if ledger.results_of(task.id).iter().any(is_this) {
        return;
    }
    attempt.late = ledger.claims.get(&task.id).is_none_or(|lock| lock.nonce != attempt.nonce);

    let edits = &mut batch.edits;
    attempt.hypotheses = delivery.hypotheses.iter().map(|one| edits.add_hypothesis(one)).collect();
    attempt.findings =
        delivery.findings.iter().map(|(one, files)| edits.add_finding(one, files)).collect();
    let mut artifacts = delivery.artifacts.clone();
    if attempt.late {
        // A late verdict or vote is stored as an artifact, where it can be read but does not count.
        artifacts.extend(
            delivery.gate.iter().map(|gate| ("late-gate.json".into(), layout::encode(gate))),
        );
        artifacts.extend(
            delivery.vote.iter().map(|vote| ("late-vote.json".into(), layout::encode(vote))),
        );
    } else {
        edits.remove(claim_path(task.id));
        if let (Subject::Finding(finding), Some(gate)) = (&task.subject, &delivery.gate) {
            // Use the time of delivery, so that of two duplicates the first to be published stays the original.
            let provenance = Provenance { at: now, ..gate.provenance.clone() };
            edits.add_gate(*finding, &GateRecord { report: gate.report.clone(), provenance });
        }
        if let (Subject::Finding(finding), Some(vote)) = (&task.subject, &delivery.vote) {
            edits.add_vote(*finding, vote);
        }
        if let (Subject::Pair(finding, _), Some(comparison)) = (&task.subject, &delivery.comparison)
        {
            edits.add_comparison(*finding, comparison);
        }
    }
    attempt.artifacts = layout::hash_files(&artifacts);
    edits.add_attempt(&attempt, &artifacts);

    let kind = match attempt.outcome {
        _ if attempt.late => EventKind::Late,
        Outcome::Done => EventKind::Finish,
        Outcome::Interrupted => EventKind::Release,
        _ => EventKind::Fail,
    };
    batch.events.push(Event::on_task(kind, task, &remark(delivery)));
}

pub fn remark(delivery: &Delivery) -> String {
    use crate::base::text::{count, show_dollars};

    let attempt = &delivery.attempt;
    if attempt.outcome != Outcome::Done {
        return format!("{}: {}", attempt.outcome, attempt.detail);
    }
    let mut parts = Vec::new();
    if !delivery.hypotheses.is_empty() {
        parts.push(count(delivery.hypotheses.len(), "hypothesis", "hypotheses"));
    }
    if !delivery.findings.is_empty() {
        parts.push(count(delivery.findings.len(), "candidate", "candidates"));
    }
    if let Some(gate) = &delivery.gate {
        parts.push(gate.report.verdict.to_string());
        parts.extend(gate.report.reason.map(|reason| reason.to_string()));
        parts.extend(gate.report.signature.clone());
    }
    if let Some(record) = &delivery.vote {
        parts.push(if record.vote.supports() { "for" } else { "against" }.to_owned());
    }
    if let Some(record) = &delivery.comparison {
        parts.push(
            match record.comparison.is_one_bug() {
                Some(true) => "one bug",
                Some(false) => "two bugs",
                None => "no answer",
            }
            .to_owned(),
        );
    }
    parts.extend(attempt.cost_usd.filter(|usd| *usd > 0.0).map(show_dollars));
    parts.join(", ")
}

#[cfg(test)]
impl Delivery {
    /// A finished attempt with nothing to report.
    pub fn empty(claim: &Claim) -> Self {
        let attempt =
            Attempt::new(claim.task.clone(), &claim.nonce, Outcome::Done, Provenance::default());
        let (artifacts, hypotheses, findings) = Default::default();
        Self { attempt, artifacts, hypotheses, findings, gate: None, vote: None, comparison: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use proptest::prelude::*;

    fn new_claim(nonce: usize) -> Claim {
        let example = serde_json::from_str(include_str!("../../claims/example.lock")).unwrap();
        Claim { nonce: nonce.to_string(), ..example }
    }

    /// Simulates the protocol. Any worker that ever held the task may act at any time, as after a
    /// pause or a replayed outbox.
    fn play(steps: Vec<(u8, prop::sample::Index)>) {
        let mut ledger = Ledger::default();
        let mut granted: Vec<Claim> = Vec::new();
        let mut delivered = std::collections::BTreeSet::new();
        let (task, now) = (new_claim(0).task.id, Timestamp::UNIX_EPOCH);
        for (number, (action, who)) in steps.into_iter().enumerate() {
            let mut batch = Batch::default();
            let fresh = new_claim(number);
            let actor = (!granted.is_empty()).then(|| who.get(&granted).clone());
            match (action, actor, Progress::of(&ledger, task)) {
                (0, _, Progress::Open) => {
                    claim(&mut batch, &fresh);
                    granted.push(fresh);
                }
                (0, _, Progress::Claimed) => {
                    let stale = &ledger.claims[&task];
                    if take_over(&ledger, &mut batch, stale, Some(&fresh), &Provenance::default()) {
                        granted.push(fresh);
                    }
                }
                (1, Some(actor), _) => release(&ledger, &mut batch, &actor),
                (2, Some(actor), _) => renew(&ledger, &mut batch, &actor, now),
                (3, Some(actor), _) => {
                    deliver(&ledger, &mut batch, &Delivery::empty(&actor), now);
                    delivered.insert(actor.nonce);
                }
                _ => {}
            }
            ledger.apply_edits(&batch.edits);

            let finishes = ledger.all_results().filter(|one| one.finishes_task()).count();
            assert!(finishes + ledger.claims.len() <= 1);
            if let Some(lock) = ledger.claims.get(&task) {
                assert_eq!(lock.nonce, granted.last().unwrap().nonce);
            }
            let results = ledger.all_results().filter(|one| one.outcome == Outcome::Done);
            assert_eq!(results.count(), delivered.len());
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_task_is_finished_at_most_once_and_no_result_is_lost(
            steps in prop::collection::vec((0..4u8, any::<prop::sample::Index>()), 0..30),
        ) {
            play(steps);
        }
    }
}
