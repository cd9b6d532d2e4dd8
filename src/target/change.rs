//! Compares two snapshots, and follows what changed to all that uses it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use similar::{DiffTag, TextDiff};

use super::manifests::{self, Revisions};
use super::reach::{Graph, SourceFile, Start};
use super::roles::{self, Role};
use super::shipped::{Checkout, Shipped, in_project};
use super::{Repository, Snapshot, Source};
use crate::base::error::bad_input;
use crate::base::text;
use crate::lang;
use crate::record::{Change, Edit, LineSet, Pin};
use crate::syntax::{self, Definition, Difference, Kind, TriedBy};

const LONGEST_PATCH: usize = 24_000;
const SHALLOW: &str = "a shallow clone may need `git fetch --unshallow`";
/// After this long on one file, the diff is still correct but may not be minimal.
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
        Source::Git { url, clones_submodules, .. } => {
            Source::parse(url, Some(since))?.cloning_submodules(*clones_submodules)
        }
        Source::Published { scheme, name, .. } => {
            Source::parse(&format!("{scheme}:{name}@{since}"), None)?
        }
    };
    Snapshot::take(&earlier, None, scratch)
}

/// Computes the change between two checkouts. `base` is the pin of `before`, and `pin` that of `after`.
pub fn compare(since: &str, base: Pin, before: &Path, pin: &Pin, after: &Path) -> Change {
    let (before, after) = (Checkout::list(before), Checkout::list(after));
    let shipped = Shipped::read(pin, &before, &after);
    let projects = pin.project_ids();
    let mut found = Comparison::new(pin, &shipped);
    for (&path, &role) in &shipped.roles {
        let [was, now] = [&before, &after].map(|checkout| checkout.files.get(path));
        if was == now {
            continue;
        }
        let texts = before.text(path).zip(after.text(path));
        let is_code = matches!(role, Role::Source | Role::Extension | Role::Vendored);
        let counts = match &texts {
            Some((old, new)) if old == new && was.is_some() == now.is_some() => false,
            Some((old, new)) if is_code => found.source(path, old, new, now.is_none()),
            Some((old, new)) if role == Role::Manifest => {
                let conventions = lang::conventions(in_project(&projects, path).0);
                let revisions = Revisions { conventions, checkouts: [&before, &after] };
                manifests::alters_build(path, old, new, revisions)
                    && found.package(path, roles::folder(path))
            }
            _ => found.data(path, role),
        };
        if counts {
            found.lines.entry(path.to_owned()).or_default();
            found.add_to_patch(path, texts);
        }
    }
    found.finish(since, base)
}

/// What has been found of a change so far.
struct Comparison<'a> {
    pin: &'a Pin,
    shipped: &'a Shipped<'a>,
    graph: &'a Graph,
    files: HashMap<&'a str, &'a SourceFile>,
    start: Start,
    /// The files whose definitions are all in reach.
    whole: HashSet<&'a str>,
    /// For each folder whose code is all in reach, the changed files, such as manifests, that make it so.
    by_folder: BTreeMap<&'a str, Vec<&'a str>>,
    /// The searches for users that were made, each of which gives at most one edit.
    searched: HashSet<(Start, &'a str)>,
    /// The names that a changed declaration newly refers to.
    exposed: BTreeSet<String>,
    /// The names of the modules and definitions that are gone.
    removed: BTreeSet<String>,
    lines: BTreeMap<String, LineSet>,
    changed: BTreeSet<String>,
    edits: Vec<Edit>,
    patch: String,
}

impl<'a> Comparison<'a> {
    fn new(pin: &'a Pin, shipped: &'a Shipped) -> Self {
        let graph = &shipped.graph;
        Self {
            pin,
            shipped,
            graph,
            files: graph.files.iter().map(|file| (file.path.as_str(), file)).collect(),
            start: Start::default(),
            whole: HashSet::new(),
            by_folder: BTreeMap::new(),
            searched: HashSet::new(),
            exposed: BTreeSet::new(),
            removed: BTreeSet::new(),
            lines: BTreeMap::new(),
            changed: BTreeSet::new(),
            edits: Vec::new(),
            patch: String::new(),
        }
    }

    fn add_to_patch(&mut self, path: &str, texts: Option<(String, String)>) {
        if self.patch.len() > LONGEST_PATCH {
            return;
        }
        self.patch += &match texts.filter(|(old, new)| !old.contains('\0') && !new.contains('\0')) {
            Some((old, new)) => {
                let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&old, &new);
                diff.unified_diff().header(&format!("a/{path}"), &format!("b/{path}")).to_string()
            }
            None => format!("Binary files a/{path} and b/{path} differ\n"),
        };
    }

    /// Processes a changed source file, and returns whether its code changed.
    fn source(&mut self, path: &'a str, old: &str, new: &str, is_deleted: bool) -> bool {
        let edited = edited_lines(old, new);
        let differences = syntax::differences(path, old, new).unwrap_or_else(|| {
            let tried_by = |lines: &LineSet| TriedBy::Lines(lines.clone());
            let hunks = edited.ranges().iter().map(|hunk| LineSet::of(vec![*hunk]));
            let hunks = hunks.map(|lines| Difference {
                definition: (!is_deleted).then_some(0),
                tried_by: if is_deleted { TriedBy::Nothing } else { tried_by(&lines) },
                lines,
                ..Difference::default()
            });
            hunks.collect()
        });
        if is_deleted {
            self.removed.extend(syntax::module_names(path).map(String::from));
            self.start.names.extend(syntax::module_names(path).map(String::from));
        } else if differences.is_empty() {
            return false;
        }
        if self.shipped.roles[path] == Role::Extension {
            self.by_folder.entry(self.package_of(path)).or_default();
        }
        let mut lines = Vec::new();
        for difference in differences {
            let new_lines = difference.lines.intersection(&edited);
            let own = if new_lines.is_empty() { &difference.lines } else { &new_lines };
            lines.extend(own.ranges().iter().filter(|_| !is_deleted));
            let line = own.iter().next().filter(|_| !is_deleted);
            self.difference(path, line, difference);
        }
        self.lines.insert(path.to_owned(), LineSet::of(lines));
        true
    }

    fn difference(&mut self, path: &'a str, line: Option<u32>, difference: Difference) {
        let Difference { definition, tried_by, used_at, mut names, removed, .. } = difference;
        let (graph, file) = (self.graph, self.files.get(path).copied());
        let index = file.zip(definition).map(|(file, index)| file.definitions.start + index);
        let holder = index.map(|index| &graph.definitions[index]);
        let name = holder.filter(|one| is_named(one)).and_then(Definition::name);
        self.changed.extend(name.map(String::from));
        self.changed.extend(removed.iter().filter(|name| !name.contains(' ')).cloned());
        let what = match (line, name) {
            (None, _) => format!("the removal of {path}"),
            (Some(line), Some(name)) => format!("{path}:{line} in {name}"),
            (Some(line), None) => format!("{path}:{line}"),
        };
        let users =
            Start { definitions: Vec::from_iter(index), names: names.clone(), ..Start::default() };
        let use_of_it =
            used_at.filter(|_| file.is_some_and(|file| !file.is_vendored)).map(|lines| Edit {
                what: format!(
                    "{what}, where line {} uses it",
                    lines.iter().next().unwrap_or_default()
                ),
                tried_by: [(path.to_owned(), lines)].into(),
            });
        match tried_by {
            TriedBy::Nothing => {}
            TriedBy::Lines(lines) if file.is_some_and(|file| !file.is_vendored) => {
                self.edits.push(Edit { what, tried_by: [(path.to_owned(), lines)].into() });
            }
            _ => self.edit_for_users(what, path, users, difference.is_import),
        }
        self.edits.extend(use_of_it);
        // A changed import of an external name, such as `import os`, does not affect other files that use it.
        if difference.is_import {
            let is_ours = |name: &String| !graph.binders(name).is_empty();
            let is_alias = |name: &String| {
                holder.is_some_and(|one| one.aliases.iter().any(|(alias, _)| alias == name))
            };
            names.retain(|name| is_ours(name) || is_alias(name));
        }
        self.removed.extend(removed.into_iter().filter(|name| names.contains(name)));
        self.start.definitions.extend(index);
        self.start.names.extend(names.into_iter().chain(difference.assigned));
        self.exposed.extend(difference.exposed);
        self.whole.extend(difference.affects_file.then_some(path));
    }

    /// Adds an edit that counts as tried when one of the nearest functions that use it runs, if there are any.
    fn edit_for_users(&mut self, what: String, path: &'a str, start: Start, is_import: bool) {
        if !self.searched.insert((start.clone(), path)) {
            return;
        }
        // Skip files that have their own definition of the name, since they do not use this file's.
        let binders = start.names.iter().flat_map(|name| self.graph.binders(name));
        let rivals: HashSet<&str> = binders
            .filter(|index| self.graph.definitions[**index].parent.is_none())
            .map(|index| self.graph.file(*index).path.as_str())
            .collect();
        let is_ours = !is_import || !rivals.is_empty();
        let mut tried_by = self.graph.nearest_bodies(&start, |file| {
            file.path == path || (is_ours && !rivals.contains(file.path.as_str()))
        });
        // Prefer users in the same file, since those elsewhere may only share the name.
        if tried_by.contains_key(path) {
            tried_by.retain(|file, _| file == path);
        }
        if !tried_by.is_empty() {
            self.edits.push(Edit { what, tried_by });
        }
    }

    /// Processes a changed file that is not code, and returns whether shipped code may use it.
    fn data(&mut self, path: &'a str, role: Role) -> bool {
        let (exact, loose) = self.shipped.users_of_file(path);
        if exact.is_empty() && loose.is_empty() {
            let is_shipped = !matches!(role, Role::Aside | Role::NotShipped(_));
            return is_shipped && self.package(path, self.package_of(path));
        }
        self.start.definitions.extend(&exact);
        let is_guess = exact.is_empty();
        let definitions = if is_guess { loose.clone() } else { exact };
        // Files with the same users are one edit.
        self.edit_for_users(path.to_owned(), "", Start { definitions, ..Start::default() }, false);
        if is_guess { &mut self.start.definitions } else { &mut self.start.beside }.extend(loose);
        true
    }

    fn package_of(&self, path: &str) -> &'a str {
        let folders = self.pin.packages.iter().map(|package| package.path.as_str());
        let around = folders.filter(|folder| Path::new(path).starts_with(folder));
        around.max_by_key(|folder| folder.len()).unwrap_or_default()
    }

    /// Records that a change to `path` affects all the code under `folder`. Always returns true.
    fn package(&mut self, path: &'a str, folder: &'a str) -> bool {
        self.by_folder.entry(folder).or_default().push(path);
        true
    }

    /// Adds to `start` the definitions that the change affects other than through the use of a name.
    fn widen(&mut self) {
        let graph = self.graph;
        for (folder, paths) in std::mem::take(&mut self.by_folder) {
            let definitions = self.shipped.under(folder);
            self.start.beside.extend(&definitions);
            let what = match &paths[..] {
                [] => continue,
                [one] => (*one).to_owned(),
                [one, rest @ ..] => {
                    format!("{one} and {}", text::count(rest.len(), "other file", "other files"))
                }
            };
            self.edit_for_users(what, "", Start { definitions, ..Start::default() }, false);
        }
        // A file that imports what is gone may not load.
        let importers = self.removed.iter().flat_map(|name| graph.importers(name));
        self.whole.extend(importers.map(|index| graph.file(*index).path.as_str()));
        self.start.beside.extend(self.exposed.iter().flat_map(|name| graph.binders(name)));
        for file in &graph.files {
            let is_exposed = syntax::module_names(&file.path)
                .any(|name| self.exposed.contains(&syntax::whole_module(name)));
            if is_exposed || self.whole.contains(file.path.as_str()) {
                self.start.beside.extend(file.definitions.clone());
            }
        }
    }

    fn finish(mut self, since: &str, base: Pin) -> Change {
        self.widen();
        let graph = self.graph;
        let mut levels: Vec<Vec<usize>> = graph.levels(&self.start, |_| true).collect();
        levels.truncate(
            levels.iter().rposition(|level| !level.is_empty()).map_or(0, |last| last + 1),
        );
        let reached = || levels.iter().flatten().copied();
        let span = |one: &Definition| vec![(one.first_line, one.last_line)];
        let mut reach = graph.lines(reached(), span);
        // A sequence of calls on a subclass runs the methods that it inherits.
        for (path, subtypes) in
            graph.lines(graph.subtypes(reached()).into_iter(), |one| vec![(one.line, one.line)])
        {
            let lines = reach.entry(path).or_default();
            *lines = LineSet::of([lines.ranges(), subtypes.ranges()].concat());
        }
        let named = reached().map(|index| &graph.definitions[index]).filter(|one| is_named(one));
        let callers =
            named.filter_map(Definition::name).filter(|name| !self.changed.contains(*name));
        let mut known = HashSet::new();
        self.edits.retain(|edit| known.insert(format!("{:?}", edit.tried_by)));
        Change {
            since: since.to_owned(),
            base,
            lines: self.lines,
            reach,
            callers: callers.map(String::from).collect(),
            changed: self.changed,
            patch: text::clip(&self.patch, LONGEST_PATCH),
            edits: self.edits,
            steps: levels.iter().map(|level| graph.lines(level.iter().copied(), span)).collect(),
        }
    }
}

fn is_named(definition: &Definition) -> bool {
    matches!(definition.kind, Kind::Function | Kind::Type | Kind::Value)
}

/// The lines of `new` that were added or changed, or that come just before removed lines.
fn edited_lines(old: &str, new: &str) -> LineSet {
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
    let edits = diff.ops().iter().filter(|edit| edit.tag() != DiffTag::Equal);
    let ranges = edits.map(|edit| (edit.new_range().start as u32, edit.new_range().end as u32));
    LineSet::of(ranges.map(|(start, end)| ((start + 1).min(end).max(1), end.max(1))).collect())
}
