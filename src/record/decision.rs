//! A person's decision on a finding.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Id, Provenance, keyword_enum};

keyword_enum! {
    DecisionKind {
        Accept = "accept",
        Dismiss = "dismiss",
        /// The finding is the same bug as another finding, or as an entry of the known list.
        Duplicate = "duplicate",
        /// The finding is a different bug from the other, whatever the evidence says.
        Distinct = "distinct",
        /// Withdraws the earlier decisions on the finding.
        Reopen = "reopen",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub call: DecisionKind,
    /// The other finding or known entry, for `duplicate` and `distinct`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of: Option<Id>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub why: String,
    /// The person's git identity, as `Name <email>`.
    pub by: String,
    /// The decisions that this one replaces. They may be about the other finding.
    pub supersedes: Vec<Id>,
    pub provenance: Provenance,
}

impl std::fmt::Display for Decision {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let of = self.of.map(|other| format!(" of {}", other.short())).unwrap_or_default();
        let why = if self.why.is_empty() { String::new() } else { format!(": {}", self.why) };
        write!(formatter, "{}{of}, by {}{why}", self.call, self.by)
    }
}
