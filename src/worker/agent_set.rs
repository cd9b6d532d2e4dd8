//! The agents that a worker can run, and which of them gets a task.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::agent::Agent;
use crate::record::{AgentKind, Role, Task};

#[derive(Clone, Debug)]
pub struct NamedAgent {
    /// The agent's name, as given to `--agent`.
    pub name: String,
    pub agent: Agent,
    /// The user's name for the model behind the agent.
    pub model: Option<String>,
    pub roles: BTreeSet<Role>,
    pub task_time: Duration,
}

/// A worker's agents. All are of the same kind, except those that only vote.
#[derive(Clone, Debug, Default)]
pub struct AgentSet(pub Vec<NamedAgent>);

impl AgentSet {
    /// The kind of agent whose recon, hunts and rounds this worker works on.
    pub fn kind(&self) -> AgentKind {
        let explorer = self.0.iter().find(|member| member.roles.iter().any(|role| !role.judges()));
        explorer.map_or(AgentKind::Engine, |member| member.agent.kind())
    }

    pub fn voters(&self) -> impl Iterator<Item = &NamedAgent> {
        self.0.iter().filter(|member| {
            member.roles.contains(&Role::Validate) && member.agent.kind() == AgentKind::Reasoner
        })
    }

    pub fn has_model(&self) -> bool {
        self.0.iter().any(|member| matches!(member.agent, Agent::Model(_)))
    }

    pub fn named(&self, name: &str) -> Option<&NamedAgent> {
        self.0.iter().find(|member| member.name == name)
    }

    /// Returns the agents that can do a task, starting with the one whose turn it is.
    pub fn able_to(&self, task: &Task) -> Vec<&NamedAgent> {
        let fits = |member: &&NamedAgent| {
            task.kind == Some(member.agent.kind())
                && task
                    .profile
                    .as_ref()
                    .map_or(member.roles.contains(&task.role), |name| *name == member.name)
        };
        let mut able: Vec<&NamedAgent> = self.0.iter().filter(fits).collect();
        if able.len() > 1 {
            // Agents take turns over the seats of a panel and the loops of a node.
            let start: usize = task.subject.to_string().bytes().map(usize::from).sum();
            let turn = (start + task.attempt as usize) % able.len();
            able.rotate_left(turn);
        }
        able
    }
}
