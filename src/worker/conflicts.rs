//! Conflicts of interest: an outside context may not vote on a finding that it has already seen.

use std::collections::BTreeMap;

use crate::hub::View;
use crate::plan::Progress;
use crate::record::{Id, Outcome, OutsideContext, Provenance, Role, Subject, Task, keyword_enum};

keyword_enum! {
    Conflict {
        /// The context reported the finding or a duplicate of it.
        Hunted = "hunted",
        /// The context voted, or declined to vote, on the finding or a duplicate of it.
        Voted = "voted",
        /// The context holds another seat on the same panel.
        Seated = "seated",
    }
}

fn judged(task: &Task) -> Option<Id> {
    match (task.role, &task.subject) {
        (Role::Validate, Subject::Finding(id)) => Some(*id),
        _ => None,
    }
}

/// Maps the id of each unfinished seat that `own` may not take to its finding and the conflict.
pub fn barred_seats(view: &View, own: OutsideContext) -> BTreeMap<Id, (Id, Conflict)> {
    let (ledger, plan) = (&view.ledger, view.plan());
    let is_own = |by: &Provenance| OutsideContext::of(by).is_some_and(|one| one.may_be(&own));
    let seats = || plan.tasks.iter().filter_map(|task| Some((task.id, judged(task)?)));

    let mut conflicts: BTreeMap<Id, Conflict> = BTreeMap::new();
    let mut note = |finding: Id, conflict: Conflict| {
        let original = plan.findings.get(&finding).and_then(|one| one.duplicate_of);
        for id in original.into_iter().chain([finding]) {
            conflicts.entry(id).or_insert(conflict);
        }
    };
    for (id, records) in &ledger.findings {
        if records.finding.as_ref().is_some_and(|finding| is_own(&finding.provenance)) {
            note(*id, Conflict::Hunted);
        } else if records.votes.values().any(|vote| is_own(&vote.provenance)) {
            note(*id, Conflict::Voted);
        }
    }
    for (seat, finding) in seats() {
        let mut attempts = ledger.attempts_at(seat).into_iter().map(|(_, attempt)| attempt);
        let is_final = |outcome| matches!(outcome, Outcome::Done | Outcome::Refused);
        if attempts.any(|one| is_final(one.outcome) && !one.late && is_own(&one.provenance)) {
            note(finding, Conflict::Voted);
        }
    }

    let locks = ledger.claims.values();
    let held =
        locks.filter(|lock| OutsideContext::holding(lock).is_some_and(|one| one.may_be(&own)));
    let held: BTreeMap<Id, Id> =
        held.filter_map(|lock| Some((judged(&lock.task)?, lock.task.id))).collect();
    let open = seats().filter(|(seat, _)| !Progress::of(ledger, *seat).is_over());
    open.filter_map(|(seat, finding)| {
        // A context may claim its own seat again once the lease has run out.
        let is_seated = held.get(&finding).is_some_and(|own_seat| *own_seat != seat);
        let conflict = conflicts.get(&finding).copied().or(is_seated.then_some(Conflict::Seated))?;
        Some((seat, (finding, conflict)))
    })
    .collect()
}
