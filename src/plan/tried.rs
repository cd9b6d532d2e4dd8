//! How much of a change was run by a search, or read by an agent.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::record::{Change, Edit, LineSet, Lines, Note};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tried {
    /// The number of changed lines of code.
    pub lines: u32,
    /// How many of those lines a search ran. A line with only a constant or a bracket never counts as run.
    pub lines_run: u32,
    /// The number of changed statements, declarations, data files and manifests.
    pub edits: usize,
    /// The edits that nothing ran or read.
    pub untried: Vec<String>,
}

impl Tried {
    /// A note for each edit that was not tried.
    pub fn gaps(&self) -> impl Iterator<Item = Note> {
        self.untried.iter().map(|what| Note::new(what, "it changed, and nothing ran or read it"))
    }

    /// `read` holds the files that reasoning agents examined.
    pub fn of(change: &Change, run: &Lines, read: &BTreeSet<String>) -> Self {
        let run: BTreeMap<&String, &LineSet> =
            run.iter().map(|(file, lines)| (file, &lines.run)).collect();
        let count_run = |(file, lines): (&String, &LineSet)| {
            run.get(file).map_or(0, |run| run.intersection(lines).count())
        };
        let is_tried = |edit: &Edit| {
            edit.tried_by.iter().any(|place| read.contains(place.0) || count_run(place) > 0)
        };
        let untried = change.edits.iter().filter(|edit| !is_tried(edit));
        Self {
            lines: change.lines.values().map(LineSet::count).sum(),
            lines_run: change.lines.iter().map(count_run).sum(),
            edits: change.edits.len(),
            untried: untried.map(|edit| edit.what.clone()).collect(),
        }
    }
}
