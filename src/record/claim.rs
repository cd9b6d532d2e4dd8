//! The lock file that gives a task one owner.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Task;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    #[serde(flatten)]
    pub task: Task,
    pub worker: String,
    pub host: String,
    /// Random. A finish counts only if the lock at the tip still has it.
    pub nonce: String,
    #[schemars(with = "String")]
    pub claimed_at: Timestamp,
    /// The end of the lease, after which another worker may take over.
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
    #[serde(default)]
    pub reserved: Reservation,
}

/// The share of the budget that a claim holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reservation {
    /// The time that the task may take.
    #[serde(default)]
    pub seconds: u64,
}
