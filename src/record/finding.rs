//! A claimed bug with its reproducer, and the votes on it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentKind, Id, Provenance, Statement, keyword_enum};

/// A claimed bug. Its state is not stored here, but computed from the records in its folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    #[serde(flatten)]
    pub statement: Statement,
    /// The hash of each file under `repro/`, so that the finding's id covers its reproducer.
    pub reproducer: BTreeMap<String, Id>,
    /// The kind of agent that found it.
    pub kind: AgentKind,
    pub provenance: Provenance,
}

keyword_enum! {
    Level { Low = "low", Medium = "medium", High = "high" }
}

keyword_enum! {
    VoteClass {
        /// A defect in the target as it ships.
        Production = "production",
        /// Real, but the target's documentation does not say what should happen.
        Underspecified = "underspecified",
        /// The reproducer misuses the target or checks the wrong thing.
        HarnessDefect = "harness-defect",
        OutOfScope = "out-of-scope",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vote {
    pub class: VoteClass,
    /// Whether an attacker can get there in a normal configuration.
    pub reachable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attacker_cost: Option<Level>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub damage: Option<Level>,
    #[serde(default)]
    pub why: String,
    /// The id of a finding that has the same cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duplicate_of: Option<String>,
}

impl Vote {
    pub fn supports(&self) -> bool {
        self.reachable && matches!(self.class, VoteClass::Production | VoteClass::Underspecified)
    }

    /// The damage, one step lower when the attack is costly.
    pub fn severity(&self) -> Option<Level> {
        if self.class == VoteClass::Underspecified {
            return Some(Level::Low);
        }
        Some(match (self.damage?, self.attacker_cost) {
            (Level::High, Some(Level::High)) => Level::Medium,
            (_, Some(Level::High)) => Level::Low,
            (damage, _) => damage,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VoteRecord {
    #[serde(flatten)]
    pub vote: Vote,
    /// The id of the hub in which the vote was cast.
    pub panel: String,
    /// The panel seat, from 0. A seat counts once.
    pub seat: u32,
    pub provenance: Provenance,
}
