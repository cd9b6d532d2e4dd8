//! Where the audit has looked, where it could not, and where it has not yet.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Plan, Progress};
use crate::record::{
    AgentKind, Attempt, Effort, Harness, Ledger, Note, Role, Statement, Subject, Task,
};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Coverage {
    /// The hunts that were carried out.
    pub examined: Vec<Examined>,
    /// The files that agents say they read or ran.
    pub files: BTreeSet<String>,
    /// What an agent or a machine could not look at, and why.
    pub could_not_look: BTreeSet<Note>,
    /// The hunts and recons that are still to do.
    pub not_yet: Vec<String>,
    /// Failures that were seen and judged to be no bug.
    pub set_aside: BTreeSet<Note>,
    pub needs: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Examined {
    pub what: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hypothesis: Option<Statement>,
    pub summary: String,
    pub candidates: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
}

impl Examined {
    pub fn harness(&self) -> Option<&Harness> {
        self.hypothesis.as_ref()?.harness.as_ref()
    }
}

impl Coverage {
    /// The coverage by the given kinds of agent.
    pub fn of(ledger: &Ledger, plan: &Plan, kinds: &BTreeSet<AgentKind>) -> Self {
        let explores = |task: &Task| {
            !task.role.judges() && task.kind.is_some_and(|kind| kinds.contains(&kind))
        };
        let mut coverage = Self::default();
        for (_, attempt) in ledger.all_attempts() {
            coverage.needs.extend(attempt.notes.needs.iter().cloned());
            if explores(&attempt.task) && !attempt.late {
                coverage.take_in(ledger, attempt);
            }
        }
        for task in plan.tasks.iter().filter(|task| explores(task)) {
            match (Progress::of(ledger, task.id), Progress::last_setback(ledger, task.id)) {
                (Progress::Done, _) => {}
                (Progress::Failed | Progress::Blocked, Some(last)) => {
                    coverage.could_not_look.insert(Note::new(name(ledger, task), &last.detail));
                }
                _ => coverage.not_yet.push(name(ledger, task)),
            }
        }
        coverage.examined.sort_by(|one, other| one.what.cmp(&other.what));
        coverage
    }

    fn take_in(&mut self, ledger: &Ledger, attempt: &Attempt) {
        let notes = &attempt.notes;
        self.files.extend(notes.examined.iter().cloned());
        self.could_not_look.extend(notes.not_examined.iter().cloned());
        self.set_aside.extend(notes.set_aside.iter().cloned());
        if attempt.task.role == Role::Hunt && attempt.finishes_task() {
            self.examined.push(Examined {
                what: name(ledger, &attempt.task),
                hypothesis: statement(ledger, &attempt.task).cloned(),
                summary: notes.summary.clone(),
                candidates: attempt.findings.len(),
                effort: notes.effort.clone(),
            });
        }
    }
}

fn statement<'a>(ledger: &'a Ledger, task: &Task) -> Option<&'a Statement> {
    let Subject::Hypothesis(key) = &task.subject else { return None };
    Some(&ledger.hypotheses_with_key(task.kind?, key).first()?.1.statement)
}

fn name(ledger: &Ledger, task: &Task) -> String {
    match statement(ledger, task) {
        Some(Statement { harness: Some(harness), .. }) => harness.entry.clone(),
        Some(statement) => statement.dedup.clone(),
        None => format!("{} of {}", task.node, task.subject),
    }
}
