//! How far each node of the campaign has come.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;

use crate::campaign::Node;
use crate::plan::{Plan, Progress};
use crate::record::{AgentKind, Id, Ledger, Role, keyword_enum};

keyword_enum! {
    /// A node's state. A group has the greatest of its nodes' states, in the order listed here.
    NodeState {
        /// The node has no task, or none yet.
        Idle = "idle",
        Done = "done",
        /// The node waits for the nodes that it depends on, or for an agent that can vote.
        Waiting = "waiting",
        /// The node has nothing left to try, and none of its tasks was done.
        Failed = "failed",
        /// The node has a task that a worker could claim, and no live worker holds any of its tasks.
        Open = "open",
        Running = "running",
        /// A node that it depends on did not deliver its artifacts.
        Blocked = "blocked",
    }
}

#[derive(Serialize)]
pub struct NodeView {
    pub id: String,
    display_name: Option<String>,
    group: Option<String>,
    role: Role,
    state: NodeState,
    pub blocked_by: Option<String>,
    tasks: usize,
    done: usize,
    failed: usize,
}

/// Returns the progress of each node. `live` has the tasks that a live worker holds.
pub fn nodes(
    ledger: &Ledger,
    plan: &Plan,
    kinds: &BTreeSet<AgentKind>,
    live: &BTreeSet<Id>,
) -> Vec<NodeView> {
    let blank = |node: &Node| NodeView {
        id: node.id.clone(),
        display_name: plan.campaign.display_name(node).map(String::from),
        group: node.group.clone(),
        role: node.role,
        state: NodeState::Idle,
        blocked_by: None,
        tasks: 0,
        done: 0,
        failed: 0,
    };
    let mut views: Vec<NodeView> = plan.campaign.nodes.iter().map(blank).collect();
    let places: BTreeMap<&String, usize> =
        plan.campaign.nodes.iter().map(|node| &node.id).zip(0..).collect();
    let earlier = plan.earlier_gap_fills(ledger);
    let due = earlier.iter().chain(&plan.tasks).map(|task| (task, None));
    for (task, held) in due.chain(plan.held.iter().map(|held| (&held.task, Some(held)))) {
        let lacks_agent = task.kind.is_some_and(|kind| !kinds.contains(&kind));
        if lacks_agent && task.role != Role::Validate {
            continue;
        }
        let view = &mut views[places[&task.node]];
        let state = match (Progress::of(ledger, task.id), held) {
            (Progress::Done, _) => NodeState::Done,
            (Progress::Failed, _) => NodeState::Failed,
            (_, Some(held)) if held.blocked_by.is_some() => {
                view.blocked_by = held.blocked_by.clone();
                NodeState::Blocked
            }
            (_, Some(_)) => NodeState::Waiting,
            _ if lacks_agent => NodeState::Waiting,
            _ if live.contains(&task.id) => NodeState::Running,
            _ => NodeState::Open,
        };
        view.tasks += 1;
        view.done += usize::from(state == NodeState::Done);
        view.failed += usize::from(state == NodeState::Failed);
        view.state = if view.done > 0 && view.done + view.failed == view.tasks {
            NodeState::Done
        } else {
            view.state.max(state)
        };
    }
    views
}

/// Returns a line for each group and each ungrouped node.
/// A campaign with no groups gets none, since its task counts say enough.
pub fn nodes_text(nodes: &[NodeView]) -> String {
    if nodes.iter().all(|node| node.group.is_none()) {
        return String::new();
    }
    let mut groups: IndexMap<&String, Vec<&NodeView>> = IndexMap::new();
    nodes.iter().for_each(|node| {
        groups.entry(node.group.as_ref().unwrap_or(&node.id)).or_default().push(node)
    });
    let width = groups.keys().map(|name| name.len()).max().unwrap_or(0);
    let line = |(name, nodes): (&String, Vec<&NodeView>)| {
        let state = nodes.iter().map(|node| node.state).max().unwrap_or(NodeState::Idle);
        let sum =
            |count: fn(&NodeView) -> usize| nodes.iter().map(|node| count(node)).sum::<usize>();
        let counts = match (sum(|node| node.done), sum(|node| node.tasks), sum(|node| node.failed))
        {
            (_, 0, _) => String::new(),
            (done, tasks, 0) => format!("{done} of {tasks} done"),
            (done, tasks, failed) => format!("{done} of {tasks} done, {failed} failed"),
        };
        format!("  {name:width$}  {state:<9}{counts}").trim_end().to_owned() + "\n"
    };
    format!("Nodes\n{}", groups.into_iter().map(line).collect::<String>())
}
