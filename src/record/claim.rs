//! The lock file that gives a task one owner.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Reservation, Task};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    #[serde(flatten)]
    pub task: Task,
    pub worker: String,
    pub host: String,
    /// The agent or profile that runs the task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The model with which the worker votes, if the user named one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// A random id for this claim. A result finishes the task only if the lock at the tip still has it.
    pub nonce: String,
    #[schemars(with = "String")]
    pub claimed_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub renewed_at: Option<Timestamp>,
    /// The end of the lease, by its owner's clock.
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
    #[serde(default)]
    pub reserved: Reservation,
}

impl Claim {
    /// When the owner last claimed or renewed the lease, by the owner's clock.
    pub fn heard_at(&self) -> Timestamp {
        self.renewed_at.unwrap_or(self.claimed_at)
    }

    /// The length of the lease. Both ends come from one clock, so it is right even if that clock is wrong.
    pub fn lease(&self) -> Duration {
        self.expires_at.duration_since(self.heard_at()).try_into().unwrap_or_default()
    }
}
