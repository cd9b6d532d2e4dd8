//! What a worker reports about its agents while it runs.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::text::show_duration;
use crate::record::Outcome;

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum WorkerEvent {
    /// The agent's provider failed, so the agent gets no task for a while.
    BackingOff { agent: String, outcome: Outcome, pause: Duration },
    /// The agent gets no more tasks, because it lacks a login, a quota or a provider.
    Parked { agent: String, outcome: Outcome, detail: String },
    /// A parked agent has finished a task.
    Resumed { agent: String },
}

impl fmt::Display for WorkerEvent {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BackingOff { agent, outcome, pause } => {
                write!(
                    formatter,
                    "waiting: {agent} is paused for {} ({outcome})",
                    show_duration(*pause)
                )
            }
            Self::Parked { agent, outcome, detail } => {
                write!(formatter, "parked: {agent} gets no more tasks ({outcome}): {detail}")
            }
            Self::Resumed { agent } => write!(formatter, "{agent} is at work again"),
        }
    }
}
