//! Which statements differ between two versions of a file, and which lines show that each ran.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::definitions::{self, Definition, Kind};
use super::language::{ASSIGNMENT, BLOCK, BRANCH, CHOICE, FUNCTION};
use super::tree::hash;
use super::{File, imports};
use crate::record::LineSet;

/// After this long on one file, the diff is still correct but may not be minimal.
const DIFF_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, Default, PartialEq)]
pub enum TriedBy {
    Lines(LineSet),
    /// The statement has no line that coverage reports, so it counts as run when a function that uses it runs.
    #[default]
    Users,
    /// Nothing needs to run. A new block, for example, is covered by the differences for its statements.
    Nothing,
}

/// A statement that is new, changed or gone.
#[derive(Debug, Default)]
pub struct Difference {
    /// The index of the enclosing definition in the new file.
    pub definition: Option<usize>,
    /// The statement's lines, or for a removed one, the nearest line.
    pub lines: LineSet,
    pub tried_by: TriedBy,
    /// The lines of an unchanged statement that uses what this one sets, or used to set.
    pub used_at: Option<LineSet>,
    /// The names whose meaning has changed.
    pub names: Vec<String>,
    /// The names that the file defined, and no longer does.
    pub removed: Vec<String>,
    /// The fields and file-level variables that the statement writes to, or wrote to.
    pub assigned: Vec<String>,
    /// The names that a declaration newly refers to, such as a newly exported function.
    pub exposed: Vec<String>,
    /// Whether the statement may alter the whole file, or keep it from loading.
    pub affects_file: bool,
    pub is_import: bool,
}

/// How the statements of the new file relate to those of the old.
#[derive(Default)]
struct Alignment {
    /// Each statement whose own nodes differ, with the one that it replaces.
    changed: BTreeMap<usize, Option<usize>>,
    removed: Vec<Removal>,
    moved: Vec<usize>,
}

struct Removal {
    /// The statement's index in the old file.
    gone: usize,
    /// The nearest new statement: the one in its place, or else a later, an earlier or the enclosing one.
    near: usize,
    around: usize,
}

pub fn differences(old: &File, new: &File) -> Vec<Difference> {
    let Alignment { changed, removed, moved } = align(old, new);
    let coverage_proxies = new.coverage_proxies();
    let mut found: Vec<Difference> = Vec::new();
    let used_at = |from: usize, names: &HashSet<&str>| {
        let user = new.last_use(from, names).filter(|user| !changed.contains_key(user))?;
        match new.tried_by(user, &coverage_proxies) {
            TriedBy::Lines(lines) => Some(lines),
            _ => None,
        }
    };
    let mut last_plain = None;
    for (&index, &before) in &changed {
        let mut difference =
            new.describe(index, before.map(|before| (old, before)), &coverage_proxies);
        let mut names = new.names_set(index);
        names.extend(before.iter().flat_map(|before| old.names_set(*before)));
        difference.used_at = used_at(index, &names);
        let statement = &new.statements[index];
        let parent = &new.statements[statement.parent];
        let is_plain = statement.is_in_function
            && coverage_proxies[index] == Some(index)
            && !statement.is(BRANCH)
            && parent.roles & (BLOCK | BRANCH | CHOICE) == BLOCK;
        // Merge adjacent changed statements of a block: if the later one ran, so did the earlier.
        if is_plain && last_plain == Some((index - 1, statement.parent)) {
            let earlier = found.pop().unwrap_or_default();
            difference.lines =
                LineSet::of([earlier.lines.ranges(), difference.lines.ranges()].concat());
            let later = std::mem::replace(&mut difference.assigned, earlier.assigned);
            difference.assigned.extend(later);
            let uses = [difference.used_at.take(), earlier.used_at].into_iter().flatten();
            difference.used_at = uses.max_by_key(|lines| lines.iter().next());
        }
        last_plain = is_plain.then_some((index, statement.parent));
        found.push(difference);
    }
    found.extend(removed.iter().map(|removal| Difference {
        used_at: used_at(removal.near, &old.names_set(removal.gone)),
        ..new.describe_removal(old, removal, &coverage_proxies)
    }));
    if new.tree.language.table.runs_on_load {
        found.extend(moved.iter().map(|&index| Difference {
            lines: new.statements[index].lines(&new.tree),
            tried_by: TriedBy::Nothing,
            affects_file: true,
            ..Difference::default()
        }));
    }
    found
}

fn align(old: &File, new: &File) -> Alignment {
    let (mut alignment, deadline) = (Alignment::default(), Instant::now() + DIFF_TIME);
    let mut pending = vec![(Some(0), 0)];
    while let Some((before, after)) = pending.pop() {
        let (was, now) = (before.map(|before| &old.statements[before]), &new.statements[after]);
        if was.is_some_and(|was| was.hash == now.hash) {
            continue;
        }
        if was.is_none_or(|was| was.own_hash != now.own_hash) {
            alignment.changed.insert(after, before);
        }
        let (olds, news) = (was.map_or(&[][..], |was| &was.children), &now.children);
        let mut pairs =
            Pairs { olds, news, in_order: Vec::new(), moved: BTreeMap::new(), deadline };
        pairs.refine(old, new, |file, index| file.statements[index].hash);
        pairs.refine(old, new, |file, index| {
            file.named(index).unwrap_or(file.statements[index].own_hash)
        });
        pairs.find_moved(old, new);
        pairs.refine(old, new, |file, index| {
            hash(file.tree.nodes[file.statements[index].main].kind)
        });
        for (gone, added, next) in pairs.gaps() {
            // When a last clause such as `else` is removed, its cases fall through to the next statement.
            let siblings = &new.statements[now.parent].children;
            let follows = siblings.get(siblings.partition_point(|sibling| *sibling <= after));
            let follows = follows.filter(|_| !now.is(BLOCK));
            let near = added.first().or(news.get(next)).or(follows).or(news.last());
            let near = near.copied().unwrap_or(after);
            alignment.removed.extend(gone.iter().map(|&gone| Removal {
                gone,
                near,
                around: after,
            }));
            pending.extend(added.iter().map(|added| (None, *added)));
        }
        pending.extend(pairs.in_order.iter().map(|&(was, now)| (Some(was), now)));
        pending.extend(pairs.moved.iter().map(|(&was, &now)| (Some(was), now)));
        alignment.moved.extend(pairs.moved.values());
    }
    alignment
}

/// Pairs the inner statements of an old statement with those of a new one.
struct Pairs<'a> {
    olds: &'a [usize],
    news: &'a [usize],
    in_order: Vec<(usize, usize)>,
    /// The definitions that kept their name but moved, from old index to new.
    moved: BTreeMap<usize, usize>,
    deadline: Instant,
}

impl Pairs<'_> {
    /// For each gap between pairs: its unpaired old and new statements, and the position in `news` after it.
    fn gaps(&self) -> Vec<(Vec<usize>, Vec<usize>, usize)> {
        let moved_to: HashSet<&usize> = self.moved.values().collect();
        let (mut old_at, mut new_at, mut gaps) = (0, 0, Vec::new());
        for (was, now) in self.in_order.iter().copied().chain([(usize::MAX, usize::MAX)]) {
            let old_end = self.olds.partition_point(|index| *index < was);
            let new_end = self.news.partition_point(|index| *index < now);
            if old_at < old_end || new_at < new_end {
                let gone =
                    self.olds[old_at..old_end].iter().filter(|one| !self.moved.contains_key(one));
                let added = self.news[new_at..new_end].iter().filter(|one| !moved_to.contains(one));
                gaps.push((gone.copied().collect(), added.copied().collect(), new_end));
            }
            (old_at, new_at) = (old_end + 1, new_end + 1);
        }
        gaps
    }

    /// Within each gap, pairs the statements that have the same key.
    fn refine(&mut self, old: &File, new: &File, key: impl Fn(&File, usize) -> u64) {
        for (gone, added, _) in self.gaps() {
            let [was, now] = [(old, &gone), (new, &added)]
                .map(|(file, all)| all.iter().map(|index| key(file, *index)).collect::<Vec<_>>());
            let deadline = Some(self.deadline);
            for step in
                similar::capture_diff_slices_deadline(Algorithm::Myers, &was, &now, deadline)
            {
                if step.tag() == DiffTag::Equal {
                    let both = step.old_range().zip(step.new_range());
                    self.in_order.extend(both.map(|(was, now)| (gone[was], added[now])));
                }
            }
        }
        self.in_order.sort_unstable();
    }

    fn find_moved(&mut self, old: &File, new: &File) {
        let gaps = self.gaps();
        let gone = gaps.iter().flat_map(|(gone, ..)| gone);
        let mut by_name: HashMap<u64, usize> =
            gone.filter_map(|index| Some((old.named(*index)?, *index))).collect();
        for &index in gaps.iter().flat_map(|(_, added, _)| added) {
            // The order of fields and variants is part of a type.
            let can_move = new.definition_at(index).is_some_and(|one| one.kind != Kind::Value);
            let was = new.named(index).filter(|_| can_move).and_then(|name| by_name.remove(&name));
            self.moved.extend(was.map(|was| (was, index)));
        }
    }
}

impl File<'_> {
    /// A key that a definition keeps when it is edited.
    fn named(&self, statement: usize) -> Option<u64> {
        let found = self.definition_at(statement)?;
        let name = found.names.first().filter(|_| found.kind != Kind::Statement)?;
        Some(hash((self.tree.nodes[self.statements[statement].main].kind, name)))
    }

    fn holder(&self, statement: usize) -> Option<&Definition> {
        self.holders[statement].map(|holder| &self.definitions[holder])
    }

    /// For each statement, the nearest one that line coverage reports whenever it runs: itself, the first
    /// inside it, the next in its block, the one before it, or the one chosen for the enclosing statement.
    fn coverage_proxies(&self) -> Vec<Option<usize>> {
        let all = &self.statements;
        let mut first: Vec<Option<usize>> = vec![None; all.len()];
        for (index, statement) in all.iter().enumerate().rev() {
            if statement.is_in_function && !statement.is(FUNCTION) {
                let inner = || statement.children.iter().find_map(|child| first[*child]);
                first[index] = if statement.is_silent(&self.tree) { inner() } else { Some(index) };
            }
        }
        let mut nearest = first.clone();
        for (index, statement) in all.iter().enumerate() {
            let around = nearest[index].filter(|_| !statement.is(FUNCTION));
            let in_block = |child: &&usize| statement.is(BLOCK) && !all[**child].is(BRANCH);
            let steps = || statement.children.iter().filter(in_block);
            let mut next = steps().rev().find_map(|child| first[*child]);
            for &child in steps().rev() {
                next = first[child].or(next);
                nearest[child] = next;
            }
            for &child in statement.children.iter().filter(|child| all[**child].is_in_function) {
                nearest[child] = nearest[child].or(around);
            }
        }
        nearest
    }

    fn tried_by(&self, index: usize, coverage_proxies: &[Option<usize>]) -> TriedBy {
        let Some(witness) = coverage_proxies[index] else { return TriedBy::Users };
        let statement = &self.statements[witness];
        // Some tools report only the line on which a statement starts.
        let start = self.tree.nodes[statement.node].first_line;
        let lines =
            LineSet::of([statement.code_lines(&self.tree).ranges(), &[(start, start)]].concat());
        // Leave out lines shared with an enclosing header, which run even if the statement does not.
        let parent = &self.statements[statement.parent];
        let headers = [parent, &self.statements[parent.parent]].map(|outer| {
            let at = outer.own.partition_point(|node| *node < statement.start);
            let mut before = outer.own[..at].iter().rev().map(|node| &self.tree.nodes[*node]);
            before
                .find(|node| node.is_token)
                .filter(|_| outer.is_in_function)
                .map(|node| node.last_line)
        });
        let apart = lines.iter().filter(|line| !headers.contains(&Some(*line)));
        let apart = LineSet::of(apart.map(|line| (line, line)).collect());
        TriedBy::Lines(if apart.is_empty() { lines } else { apart })
    }

    fn describe(
        &self,
        index: usize,
        before: Option<(&File, usize)>,
        coverage_proxies: &[Option<usize>],
    ) -> Difference {
        let (tree, statement) = (&self.tree, &self.statements[index]);
        let body = definitions::body_lines(tree, &self.statements, statement);
        let is_frame = statement.is(BLOCK) && statement.code_lines(tree).is_empty();
        let has_parts =
            !body.is_empty() || (statement.is_in_function && coverage_proxies[index] > Some(index));
        let mut difference = Difference {
            definition: self.holders[index],
            lines: statement.lines(tree),
            assigned: self.assigned(index),
            ..Difference::default()
        };
        difference.assigned.extend(before.iter().flat_map(|(old, was)| old.assigned(*was)));
        difference.tried_by = match () {
            _ if before.is_none() && (is_frame || has_parts) => TriedBy::Nothing,
            _ if !body.is_empty() => TriedBy::Lines(body),
            _ => self.tried_by(index, coverage_proxies),
        };
        if statement.is_in_function || (is_frame && before.is_none()) {
            return difference;
        }
        let none = Definition::default();
        let now = self.holder(index).unwrap_or(&none);
        let was = before.and_then(|(old, was)| old.holder(was)).unwrap_or(&none);
        let missing_from = |one: &Definition, other: &Definition| -> Vec<String> {
            let kept: HashSet<&String> = other.names.iter().collect();
            one.names.iter().filter(|name| !kept.contains(name)).cloned().collect()
        };
        let keeps_source =
            was.references.is_subset(&now.references) || now.references.is_subset(&was.references);
        let is_same_source = keeps_source && was.strings == now.strings;
        difference.names = match now.kind {
            Kind::Import if is_same_source && was.names.len() != now.names.len() => {
                [missing_from(now, was), missing_from(was, now)].concat()
            }
            _ => [&now.names[..], &missing_from(was, now)].concat(),
        };
        if !matches!(was.kind, Kind::Statement) {
            difference.removed = missing_from(was, now);
        }
        difference.exposed = match now.kind {
            // A signature with no body is implemented by the functions that have its name.
            Kind::Function if now.body.is_empty() => now.names.clone(),
            Kind::Function => Vec::new(),
            // `mod a;` and `from a import *` bring in a whole file.
            Kind::Import
                if now.names.is_empty() || tree.nodes[statement.main].kind == "mod_item" =>
            {
                now.references.iter().map(|name| imports::whole_module(name)).collect()
            }
            Kind::Import if !is_same_source => now.references.iter().cloned().collect(),
            _ => now.references.difference(&was.references).cloned().collect(),
        };
        difference.is_import = now.kind == Kind::Import;
        let runs_on_load = tree.language.table.runs_on_load;
        let computes = |node: &usize| {
            ["operator", "binary"].iter().any(|word| tree.nodes[*node].kind.contains(word))
        };
        difference.affects_file = match now.kind {
            Kind::Function => false,
            Kind::Value => {
                runs_on_load && (!now.references.is_empty() || statement.own.iter().any(computes))
            }
            Kind::Type => runs_on_load,
            _ => true,
        };
        difference
    }

    fn describe_removal(
        &self,
        old: &File,
        &Removal { gone, near, around }: &Removal,
        coverage_proxies: &[Option<usize>],
    ) -> Difference {
        let end = old.tree.nodes[old.statements[gone].node].end;
        let inner =
            (gone..old.statements.len()).take_while(|index| old.statements[*index].start < end);
        let line = self.statements[near].first_line(&self.tree);
        let mut difference =
            Difference { lines: LineSet::of(vec![(line, line)]), ..Difference::default() };
        if old.statements[gone].is_in_function {
            difference.definition = self.holders[around];
            difference.assigned = inner.flat_map(|index| old.assigned(index)).collect();
            difference.tried_by = self.tried_by(near, coverage_proxies);
            return difference;
        }
        let declared = inner.filter(|index| !old.statements[*index].is_in_function);
        for one in declared.filter_map(|index| old.definition_at(index)) {
            difference.names.extend(one.names.iter().cloned());
            if one.kind != Kind::Statement {
                difference.removed.extend(one.names.iter().cloned());
            }
            difference.affects_file |= matches!(one.kind, Kind::Statement | Kind::Import);
        }
        let was = old.definition_at(gone);
        difference.is_import = was.is_some_and(|was| was.kind == Kind::Import);
        let is_method = was.is_some_and(|was| was.kind == Kind::Function && !was.is_implicit);
        let is_in_type = self.holder(around).is_some_and(|outer| outer.kind == Kind::Type);
        if is_method && is_in_type {
            // Any method that the removed one overrode is now called in its place.
            difference.exposed = difference.names.clone();
        } else if self.holder(around).is_some_and(|outer| outer.kind != Kind::Module) {
            difference.definition = self.holders[around];
        }
        difference
    }

    /// The fields and the file-level variables that a statement in a function writes to.
    fn assigned(&self, index: usize) -> Vec<String> {
        let (tree, statement) = (&self.tree, &self.statements[index]);
        let writes = statement.own.iter().filter(|node| tree.has(**node, ASSIGNMENT));
        let targets = writes.filter_map(|node| tree.child(*node, "left"));
        let shared = targets.filter(|_| statement.is_in_function).filter_map(|target| {
            let path = definitions::bound(tree, target);
            let name = tree.text(*path.last()?);
            let is_field = tree.text(path.last()? - 1).ends_with(['.', '>']);
            (is_field || self.values.contains(name)).then(|| name.to_owned())
        });
        shared.collect()
    }
}
