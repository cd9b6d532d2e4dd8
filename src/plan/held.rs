//! Tasks that wait: for another node, for an artifact that never came, or for their turn in a series.

use std::collections::BTreeSet;

use super::Progress;
use crate::campaign::{ForEach, LoopMode, Node};
use crate::record::{Ledger, Task};

#[derive(Debug)]
pub struct Held {
    pub task: Task,
    /// The node that has used up its tries without delivering its artifacts.
    pub blocked_by: Option<String>,
}

impl Held {
    pub fn obstacle(&self) -> Option<String> {
        let node = self.blocked_by.as_ref()?;
        Some(format!("blocked, since `{node}` did not deliver its artifacts"))
    }
}

/// Whether a task keeps dependent nodes waiting. A blocked task does so only if they need its artifacts.
pub fn blocks_dependents(ledger: &Ledger, node: &Node, task: &Task) -> bool {
    match Progress::of(ledger, task.id) {
        Progress::Open | Progress::Claimed => true,
        Progress::Blocked => !node.required_artifacts.is_empty(),
        Progress::Done | Progress::Failed => false,
    }
}

/// Whether a node owes artifacts and every attempt on some subject has failed. `tasks` are grouped by subject.
pub fn has_failed_to_deliver(ledger: &Ledger, node: &Node, tasks: &[Task]) -> bool {
    let has_failed = |task: &Task| Progress::of(ledger, task.id) == Progress::Failed;
    !node.required_artifacts.is_empty()
        && node.for_each != Some(ForEach::Hypothesis)
        && tasks
            .chunk_by(|one, other| one.subject == other.subject)
            .any(|attempts| attempts.iter().all(has_failed))
}

/// Splits tasks into those that may run now and those that wait for an earlier attempt in their series.
pub fn split_runnable(ledger: &Ledger, node: &Node, tasks: Vec<Task>) -> (Vec<Task>, Vec<Task>) {
    if node.loop_mode == LoopMode::Parallel {
        return (tasks, Vec::new());
    }
    let mut busy = BTreeSet::new();
    tasks.into_iter().partition(|task| {
        Progress::of(ledger, task.id).is_over()
            || busy.insert((task.subject.to_string(), task.profile.clone()))
    })
}
