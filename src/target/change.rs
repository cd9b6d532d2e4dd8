//! Compares two snapshots, and follows what changed to all that uses it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use similar::{DiffTag, TextDiff};
use walkdir::WalkDir;

use super::definitions::{self, Definition};
use super::{Repository, Snapshot, Source, areas};
use crate::base::error::bad_input;
use crate::base::{files, text};
use crate::record::{Change, LineSet, Pin};

const LARGEST_SOURCE: u64 = 16 << 20;
const LONGEST_PATCH: usize = 24_000;
const SHALLOW: &str = "a shallow clone may need `git fetch --unshallow`";
/// After this long on one file, the diff is right but not the smallest.
const DIFF_TIME: Duration = Duration::from_secs(2);

/// The code that `--diff since` compares `source` with.
pub fn base_of(source: &Source, since: &str, scratch: &Path) -> Result<Snapshot> {
    let earlier = match source {
        Source::Folder(folder) => {
            let repository = Repository::open(folder)
                .map_err(|cause| bad_input!("--diff needs git, and {cause}"))?;
            let commit = repository
                .commit(since)
                .map_err(|cause| bad_input!("--diff: {cause}; {SHALLOW}"))?;
            let fork = repository.fork_point(&commit).ok_or_else(|| {
                bad_input!("--diff: this branch has no commit in common with `{since}`; {SHALLOW}")
            })?;
            return repository.snapshot(&fork, scratch);
        }
        Source::Git { url, .. } => Source::parse(url, Some(since))?,
        Source::Published { registry, name, .. } => {
            Source::parse(&format!("{registry}:{name}@{since}"), None)?
        }
    };
    Snapshot::take(&earlier, None, scratch)
}

pub fn compare(since: &str, base: Pin, before: &Path, after: &Path) -> Change {
    let (before, after) = (sources(before), sources(after));
    let (mut lines, mut patch, mut changed) = (BTreeMap::new(), String::new(), BTreeSet::new());
    for file in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&before, &after].map(|files| files.get(file).map_or("", String::as_str));
        if old == new {
            continue;
        }
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
        patch +=
            &diff.unified_diff().header(&format!("a/{file}"), &format!("b/{file}")).to_string();
        let edits: Vec<_> = diff.ops().iter().filter(|edit| edit.tag() != DiffTag::Equal).collect();
        // A definition that is gone matters to those that still name it.
        let removed = edits
            .iter()
            .map(|edit| (edit.old_range().start as u32 + 1, edit.old_range().end as u32));
        let removed = LineSet::of(removed.collect());
        let gone =
            definitions::split(old).into_iter().filter(|one| removed.contains(one.first_line));
        changed.extend(gone.map(|one| one.name.to_owned()));
        let old_lines: Vec<&str> = old.lines().collect();
        let touched = edits.iter().map(|edit| {
            let (start, end) = (edit.new_range().start as u32, edit.new_range().end as u32);
            let last_removed = edit.old_range().next_back().and_then(|at| old_lines.get(at));
            match last_removed {
                _ if start < end => (start + 1, end),
                Some(line) if definitions::is_decorator(line) => (start.max(1), start + 1),
                _ => (start.max(1), start.max(1)),
            }
        });
        lines.extend(
            after.contains_key(file).then(|| (file.clone(), LineSet::of(touched.collect()))),
        );
    }
    let mut change = Change {
        since: since.to_owned(),
        base,
        lines,
        reach: BTreeMap::new(),
        changed,
        callers: BTreeSet::new(),
        patch: text::clip(&patch, LONGEST_PATCH),
        edits: Vec::new(),
        steps: Vec::new(),
    };
    follow(&mut change, &after);
    change
}

/// With the same line ends, since a checkout may have changed those alone.
fn sources(checkout: &Path) -> BTreeMap<String, String> {
    let read = |entry: walkdir::DirEntry| {
        let path = entry
            .path()
            .strip_prefix(checkout)
            .ok()
            .filter(|path| areas::is_source(path))?
            .to_str()?;
        let bytes = files::read_inside(checkout, path, LARGEST_SOURCE).ok()?;
        Some((path.to_owned(), String::from_utf8_lossy(&bytes).replace("\r\n", "\n")))
    };
    WalkDir::new(checkout).into_iter().flatten().filter_map(read).collect()
}

fn follow(change: &mut Change, sources: &BTreeMap<String, String>) {
    let all: Vec<(&String, Definition)> = sources
        .iter()
        .flat_map(|(file, source)| {
            definitions::split(source).into_iter().map(move |one| (file, one))
        })
        .collect();
    let mut users: HashMap<&str, Vec<usize>> = HashMap::new();
    // What a file imports, it uses further down.
    for (index, (_, one)) in all.iter().enumerate().filter(|(_, (_, one))| !one.name.is_empty()) {
        one.words().for_each(|word| users.entry(word).or_default().push(index));
    }
    let is_edited = |(file, one): &(&String, Definition)| {
        !one.lines.is_empty()
            && change
                .lines
                .get(*file)
                .is_some_and(|lines| lines.meets(one.first_line, one.last_line()))
    };
    // An import that has changed may matter anywhere in its file.
    let whole: BTreeSet<&String> = all
        .iter()
        .filter(|one| one.1.name.is_empty() && is_edited(one))
        .map(|(file, _)| *file)
        .collect();
    let mut next: Vec<usize> = (0..all.len())
        .filter(|index| is_edited(&all[*index]) || whole.contains(all[*index].0))
        .collect();
    let edited: Vec<String> = next.iter().map(|index| all[*index].1.name.to_owned()).collect();
    next.extend(change.changed.iter().flat_map(|name| users.remove(name.as_str())).flatten());
    change.changed.extend(edited);
    change.changed.remove("");

    let mut reached = BTreeSet::new();
    while let Some(index) = next.pop() {
        if reached.insert(index) {
            next.extend(all[index].1.within.map(|further_up| index - further_up));
            let names = [Some(all[index].1.name), all[index].1.stands_for];
            next.extend(names.into_iter().flatten().flat_map(|name| users.remove(name)).flatten());
        }
    }
    let mut spans: BTreeMap<&String, Vec<(u32, u32)>> = BTreeMap::new();
    for (file, one) in reached.into_iter().map(|index| &all[index]) {
        spans.entry(file).or_default().push((one.first_line, one.last_line()));
        if !one.name.is_empty() && !change.changed.contains(one.name) {
            change.callers.insert(one.name.to_owned());
        }
    }
    change.reach =
        spans.into_iter().map(|(file, spans)| (file.clone(), LineSet::of(spans))).collect();
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const USER: &str = "from a import leaf\ndef apart():\n    pass\nclass Box:\n    def __init__(self):\n        leaf()\ndef top():\n    Box()\n";

    fn reach(library: &str, old: &str, new: &str) -> Value {
        let [before, after] = [library, &library.replace(old, new)].map(|source| {
            let folder = tempfile::tempdir().unwrap();
            for (name, text) in [("a.py", source), ("b.py", USER), ("notes.md", source)] {
                std::fs::write(folder.path().join(name), text).unwrap();
            }
            folder
        });
        json!(compare("main", Pin::example(), before.path(), after.path()).reach)
    }

    #[test]
    fn a_change_reaches_its_callers_and_theirs() {
        let library =
            "def leaf():\n    check()\n    return 1\ndef other():\n    # leaf\n    return 2\n";
        assert_eq!(reach(library, "return 1", "return 3"), json!({"a.py": "1-3", "b.py": "5-8"}));
        assert_eq!(reach(library, "    check()\n", ""), json!({"a.py": "1-2", "b.py": "5-8"}));
        assert_eq!(reach(library, "return 2", "return 3"), json!({"a.py": "4-6"}));
        assert_eq!(reach(library, "\n", "\r\n"), json!({}));
    }

    #[test]
    fn a_function_has_its_decorators_and_what_follows_an_inner_one() {
        let library =
            "X = 1\n@checked\ndef leaf():\n    def inner():\n        pass\n    return 1\n";
        for (old, new) in [("return 1", "return 3"), ("checked", "cached"), ("@checked\n", "")] {
            assert_eq!(reach(library, old, new)["b.py"], "5-8", "{old}");
        }
    }
}
