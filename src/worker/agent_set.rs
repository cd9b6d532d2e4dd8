//! The agents that a worker can run, and which of them gets a task.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::agent::Agent;
use crate::record::{AgentKind, Role, Task};

#[derive(Clone, Debug)]
pub struct NamedAgent {
    /// As it is typed after `--agent`.
    pub name: String,
    pub agent: Agent,
    /// The user's name for the model behind the agent.
    pub model: Option<String>,
    pub roles: BTreeSet<Role>,
    pub task_time: Duration,
}

/// The members that do not only vote are all of one kind.
#[derive(Clone, Debug, Default)]
pub struct AgentSet(pub Vec<NamedAgent>);

impl AgentSet {
    /// Whose recon, hunts and rounds it works on.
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

    /// Those that can do a task, the one whose turn it is first.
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
            // The seats of one panel, and the loops of one node, go round.
            let start: usize = task.subject.to_string().bytes().map(usize::from).sum();
            let turn = (start + task.attempt as usize) % able.len();
            able.rotate_left(turn);
        }
        able
    }
}
