//! Which definitions use which, by the names that they have in common.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use crate::record::LineSet;
use crate::syntax::{Definition, Kind};

pub struct SourceFile {
    pub path: String,
    pub definitions: Range<usize>,
    /// Whether the file is in a vendored dependency, whose lines coverage leaves out.
    pub is_vendored: bool,
}

/// The definitions of all shipped source, each known by its index.
#[derive(Default)]
pub struct Graph {
    pub files: Vec<SourceFile>,
    pub definitions: Vec<Definition>,
    file_of: Vec<usize>,
    children: Vec<Vec<usize>>,
    /// By name: the definitions that refer to it, apart from imports.
    users: HashMap<String, Vec<usize>>,
    /// By name: the imports that refer to it.
    importers: HashMap<String, Vec<usize>>,
    /// By name: the definitions that bind it, apart from imports.
    binders: HashMap<String, Vec<usize>>,
    /// By name: the other names under which it is imported.
    aliases: HashMap<String, Vec<String>>,
}

/// Where a search through the graph starts.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Start {
    pub definitions: Vec<usize>,
    /// Names whose users are one step from the start.
    pub names: Vec<String>,
    /// Other definitions that are one step from the start.
    pub beside: Vec<usize>,
}

fn listed<'a, T>(index: &'a HashMap<String, Vec<T>>, name: &str) -> &'a [T] {
    index.get(name).map_or(&[], Vec::as_slice)
}

impl Graph {
    pub fn add(&mut self, path: &str, definitions: Vec<Definition>, is_vendored: bool) {
        let range = self.definitions.len()..self.definitions.len() + definitions.len();
        self.children.resize(range.end, Vec::new());
        self.file_of.resize(range.end, self.files.len());
        for (index, mut one) in range.clone().zip(definitions) {
            one.parent = one.parent.map(|parent| parent + range.start);
            one.parent.iter().for_each(|parent| self.children[*parent].push(index));
            let is_import = one.kind == Kind::Import;
            let users = if is_import { &mut self.importers } else { &mut self.users };
            for name in &one.references {
                users.entry(name.clone()).or_default().push(index);
            }
            for name in one.names.iter().filter(|_| !is_import && one.kind != Kind::Statement) {
                self.binders.entry(name.clone()).or_default().push(index);
            }
            for (alias, original) in &one.aliases {
                self.aliases.entry(original.clone()).or_default().push(alias.clone());
            }
            self.definitions.push(one);
        }
        self.files.push(SourceFile { path: path.to_owned(), definitions: range, is_vendored });
    }

    pub fn file(&self, definition: usize) -> &SourceFile {
        &self.files[self.file_of[definition]]
    }

    pub fn importers(&self, name: &str) -> &[usize] {
        listed(&self.importers, name)
    }

    pub fn binders(&self, name: &str) -> &[usize] {
        listed(&self.binders, name)
    }

    /// The definitions at each distance from a start, nearest first, in the files that `counts` accepts.
    pub fn levels<'a>(
        &'a self,
        start: &'a Start,
        counts: impl Fn(&SourceFile) -> bool,
    ) -> impl Iterator<Item = Vec<usize>> {
        let (mut seen, mut followed) = (HashSet::new(), HashSet::new());
        let mut last: Option<Vec<usize>> = None;
        let mut is_first_step = true;
        std::iter::from_fn(move || {
            let mut level = Vec::new();
            if let Some(last) = &last {
                let mut names: Vec<&str> = Vec::new();
                if std::mem::take(&mut is_first_step) {
                    names.extend(start.names.iter().map(String::as_str));
                    level.extend(&start.beside);
                } else if last.is_empty() {
                    return None;
                }
                last.iter().for_each(|index| self.step(*index, &mut names, &mut level));
                while let Some(name) = names.pop() {
                    if followed.insert(name) {
                        level.extend(listed(&self.users, name));
                        names.extend(listed(&self.aliases, name).iter().map(String::as_str));
                    }
                }
            } else {
                level.extend(&start.definitions);
            }
            level.retain(|index| counts(self.file(*index)) && seen.insert(*index));
            last = Some(level.clone());
            Some(level)
        })
    }

    /// Adds the names whose users a definition affects, and the definitions in and around it that it affects.
    fn step<'a>(&'a self, index: usize, names: &mut Vec<&'a str>, next: &mut Vec<usize>) {
        let one = &self.definitions[index];
        if one.kind == Kind::Import {
            return;
        }
        // `impl From<Vec<u8>> for Frame` says nothing about other uses of `Vec`.
        let is_declared = |name: &&String| {
            let declares = |other: &usize| !self.definitions[*other].references.contains(*name);
            one.kind != Kind::Type || self.binders(name).iter().any(declares)
        };
        let any_declared = one.names.iter().any(|name| is_declared(&name));
        names.extend(
            one.names.iter().filter(|name| !any_declared || is_declared(name)).map(String::as_str),
        );
        names.extend(one.receiver.as_deref().filter(|_| one.is_implicit));
        next.extend(&self.children[index]);
        next.extend(one.parent.filter(|parent| {
            let outer = &self.definitions[*parent];
            // A method that nothing names may be called by a base class, or under a computed name.
            let is_unnamed = || one.names.iter().all(|name| !self.users.contains_key(name));
            match outer.kind {
                Kind::Type => one.is_implicit || (one.may_be_looked_up && is_unnamed()),
                Kind::Statement => one.kind == Kind::Function && one.names.is_empty(),
                Kind::Module | Kind::Import => false,
                Kind::Function | Kind::Value | Kind::File => true,
            }
        }));
    }

    /// The types that inherit, directly or not, from the types that hold `members`.
    pub fn subtypes(&self, members: impl Iterator<Item = usize>) -> HashSet<usize> {
        let is_type = |index: &usize| self.definitions[*index].kind == Kind::Type;
        let mut pending: Vec<usize> =
            members.filter_map(|member| self.definitions[member].parent).filter(is_type).collect();
        let (mut subtypes, mut followed) = (HashSet::new(), HashSet::new());
        while let Some(base) = pending.pop() {
            let names = self.definitions[base].names.iter();
            let names = names.flat_map(|name| listed(&self.aliases, name).iter().chain([name]));
            for name in names.filter(|name| followed.insert(*name)) {
                let is_heir =
                    |user: &usize| is_type(user) && !self.definitions[*user].names.contains(name);
                let found = listed(&self.users, name).iter().copied().filter(is_heir);
                pending.extend(found.filter(|heir| subtypes.insert(*heir)));
            }
        }
        subtypes
    }

    /// The bodies of the functions nearest to a start, searching only the files that `counts` accepts.
    pub fn nearest_bodies(
        &self,
        start: &Start,
        counts: impl Fn(&SourceFile) -> bool,
    ) -> BTreeMap<String, LineSet> {
        let bodies = |level: Vec<usize>| {
            let own = level.into_iter().filter(|index| !self.file(*index).is_vendored);
            self.lines(own, |one| one.body.ranges().to_vec())
        };
        self.levels(start, counts).map(bodies).find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// The lines that `of` picks from each of `definitions`, by file.
    pub fn lines(
        &self,
        definitions: impl Iterator<Item = usize>,
        of: impl Fn(&Definition) -> Vec<(u32, u32)>,
    ) -> BTreeMap<String, LineSet> {
        let mut by_file: BTreeMap<&str, Vec<(u32, u32)>> = BTreeMap::new();
        for index in definitions {
            by_file.entry(&self.file(index).path).or_default().extend(of(&self.definitions[index]));
        }
        let found = by_file.into_iter().filter(|(_, ranges)| !ranges.is_empty());
        found.map(|(path, ranges)| (path.to_owned(), LineSet::of(ranges))).collect()
    }
}
