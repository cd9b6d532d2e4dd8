//! Who made a record, and with what.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Id;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    /// When the record was made, by the writer's clock.
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub worker: String,
    pub host: String,
    /// The version of stakeout.
    pub stakeout: String,
    /// The snapshot of the target that the record is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Id>,
    /// The pin, which also fixes the dependencies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<Id>,
    /// The task that gave rise to the record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<Id>,
    /// For a finding: that task's node, which is the strategy that found it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// For a finding: that task's loop index, from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The user's name for the model, if the provider has a fuller name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_alias: Option<String>,
    /// The hash of the rendered prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<Id>,
    /// The version of each tool.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub toolchain: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u32>,
    /// The sandbox that was used: `bwrap`, or `none` if the user turned it off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
}

impl Provenance {
    pub fn new(worker: &str, host: &str, at: Timestamp) -> Self {
        Self {
            at,
            worker: worker.to_owned(),
            host: host.to_owned(),
            stakeout: env!("CARGO_PKG_VERSION").to_owned(),
            ..Self::default()
        }
    }
}
