//! How a finding, a hypothesis or a task came to be: the tasks and records that lead to it.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::hub::{Hub, LogEntry};
use crate::plan::Plan;
use crate::record::{EventKind, Id, Ledger, Subject, Task, layout};

#[derive(Default)]
pub struct Lineage {
    tasks: BTreeSet<Id>,
    /// The paths of records that may have no task, since they came from a person's command or a merge.
    paths: BTreeSet<String>,
}

impl Lineage {
    pub fn of(id: Id, ledger: &Ledger, plan: &Plan) -> Self {
        let mut lineage = Self::default();
        let subject = if let Some(standing) = plan.findings.get(&id) {
            let related = standing.twins.iter().copied().chain(standing.duplicate_of);
            related.chain([id]).for_each(|finding| lineage.add_finding(finding, ledger));
            lineage.paths.extend(standing.known_as.map(|known| layout::known_path(known.id)));
            let later = ledger.pins.iter().filter(|(_, pin)| {
                !pin.supersedes.is_empty() && pin.provenance.at > standing.finding.provenance.at
            });
            lineage.paths.extend(later.map(|(pin, _)| layout::control_path(*pin)));
            Subject::Finding(id)
        } else if let Some(hypothesis) = ledger.hypothesis(id) {
            lineage.add_hypothesis(id, hypothesis.provenance.task, ledger);
            Subject::Hypothesis(hypothesis.statement.dedup)
        } else {
            lineage.add_task(id, ledger);
            return lineage;
        };
        // Add the subject's own tasks, including those that have produced no record yet.
        let own = plan.tasks.iter().filter(|task| task.subject.is_same(&subject));
        lineage.tasks.extend(own.map(|task| task.id));
        lineage
    }

    fn add_finding(&mut self, id: Id, ledger: &Ledger) {
        let Some(records) = ledger.findings.get(&id) else { return };
        self.paths.insert(layout::finding_path(id));
        self.paths.extend(records.gates.keys().map(|gate| layout::gate_path(id, *gate)));
        self.paths.extend(records.votes.keys().map(|vote| layout::vote_path(id, *vote)));
        self.paths
            .extend(records.decisions.keys().map(|decision| layout::decision_path(id, *decision)));
        self.tasks.extend(records.comparisons.values().filter_map(|record| record.provenance.task));
        self.tasks.extend(records.gates.values().filter_map(|gate| gate.provenance.task));
        self.tasks.extend(records.votes.values().filter_map(|vote| vote.provenance.task));
        if let Some(hunt) = ledger.finding(id).and_then(|finding| finding.provenance.task) {
            self.add_task(hunt, ledger);
        }
    }

    fn add_hypothesis(&mut self, id: Id, proposer: Option<Id>, ledger: &Ledger) {
        self.paths.insert(layout::hypothesis_path(id));
        proposer.into_iter().for_each(|task| self.add_task(task, ledger));
    }

    /// Follows hunts back through their hypotheses to whatever proposed those.
    fn add_task(&mut self, task: Id, ledger: &Ledger) {
        let mut next = Some(task);
        while let Some(id) = next.take() {
            let attempt = ledger.attempts_at(id).pop().map(|(_, attempt)| attempt.task);
            let task = attempt.or_else(|| Some(ledger.claims.get(&id)?.task.clone()));
            if self.tasks.insert(id)
                && let Some(Task { kind: Some(kind), subject: Subject::Hypothesis(key), .. }) = task
                && let Some((id, first)) = ledger.hypotheses_with_key(kind, &key).first()
            {
                self.paths.insert(layout::hypothesis_path(*id));
                next = first.provenance.task;
            }
        }
    }

    pub fn includes(&self, entry: &LogEntry, hub: &Hub) -> Result<bool> {
        match (entry.event.kind, entry.event.task) {
            (EventKind::Renew, _) => Ok(false),
            (_, Some((_, task))) => Ok(self.tasks.contains(&task)),
            (
                EventKind::Add
                | EventKind::Merge
                | EventKind::Decide
                | EventKind::Import
                | EventKind::Retarget,
                _,
            ) => self
                .paths
                .iter()
                .try_fold(false, |any, path| Ok(any || hub.brought_in(entry.commit, path)?)),
            _ => Ok(false),
        }
    }
}
