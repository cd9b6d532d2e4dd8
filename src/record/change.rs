//! What `--diff` confines an audit to.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lines::LineSet;
use super::{BugClass, Id, Ledger, Pin, Provenance, Statement, keyword_enum};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// The base revision, as the user named it.
    pub since: String,
    /// The code before the change. The hub has its snapshot too.
    pub base: Pin,
    /// For each changed file, the lines of code that are new or next to removed code. The set is
    /// empty for a data file, a manifest and a deleted file.
    #[schemars(with = "BTreeMap<String, String>")]
    pub lines: BTreeMap<String, LineSet>,
    /// For each file, the lines of the changed definitions and of all that use them, directly or not.
    #[schemars(with = "BTreeMap<String, String>")]
    pub reach: BTreeMap<String, LineSet>,
    /// The names of the changed definitions.
    pub changed: BTreeSet<String>,
    /// The names of the other definitions in `reach`.
    pub callers: BTreeSet<String>,
    /// A unified diff of the source, truncated if it is long.
    pub patch: String,
    /// The edits that must each be run or read before the change counts as tried.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
    /// `reach` by distance: first the changed definitions, then those that use them, and so on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<BTreeMap<String, String>>")]
    pub steps: Vec<BTreeMap<String, LineSet>>,
}

/// A changed statement, declaration, data file or manifest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Edit {
    /// A description for people, such as `src/a.py:12 in parse`.
    pub what: String,
    /// By file: the lines of which at least one must have run for the edit to count as tried.
    #[schemars(with = "BTreeMap<String, String>")]
    pub tried_by: BTreeMap<String, LineSet>,
}

keyword_enum! {
    /// Whether the change introduced a finding's bug.
    Origin {
        BroughtIn = "brought-in",
        AlreadyThere = "already-there",
        /// The reproducer neither passes nor fails as stated on the code before the change.
        Unclear = "unclear",
    }
}

impl Pin {
    /// The revision before the change, if the audit is confined to a change.
    pub fn base(&self) -> Option<Id> {
        Some(self.change.as_ref()?.base.revision)
    }
}

impl Ledger {
    /// The [`Pin::base`] under which a record was made.
    pub fn base_of(&self, provenance: &Provenance) -> Option<Id> {
        self.pins.get(&provenance.pin?)?.base()
    }
}

impl Change {
    /// Whether a hypothesis is about code that the change affects. One that names no file always counts.
    pub fn reaches(&self, statement: &Statement) -> bool {
        let place = statement.location.as_ref();
        let Some(file) = place.and_then(|place| place.file.as_ref()) else { return true };
        // A sequence or a round trip also calls other functions, so only a crash is matched by its line.
        let is_wide = BugClass::of(statement.class.as_deref()) != BugClass::Crash;
        let line = place.and_then(|place| place.line).filter(|_| !is_wide);
        self.reach.get(file).is_some_and(|lines| line.is_none_or(|line| lines.contains(line)))
    }

    /// The number of uses that lead from a hypothesis's definition to a changed one, or `u32::MAX` if that is unknown.
    pub fn distance(&self, statement: &Statement) -> u32 {
        let Some(place) = &statement.location else { return u32::MAX };
        let holds = |step: &BTreeMap<String, LineSet>| {
            let lines = place.file.as_ref().and_then(|file| step.get(file));
            lines.is_some_and(|lines| place.line.is_none_or(|line| lines.contains(line)))
        };
        self.steps.iter().position(holds).map_or(u32::MAX, |steps| steps as u32)
    }

    pub fn is_named_in(&self, text: &str) -> bool {
        let last =
            text.rsplit(|c: char| !c.is_alphanumeric() && c != '_').find(|word| !word.is_empty());
        last.is_some_and(|word| self.changed.contains(word) || self.callers.contains(word))
    }
}
