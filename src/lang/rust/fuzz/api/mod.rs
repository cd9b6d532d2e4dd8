//! From rustdoc's listing of a crate to the entry points that can be fuzzed.

mod arguments;
mod builder;
mod call;
mod catalogue;
mod constructors;
mod foreign;
mod generics;
mod machines;
mod paths;
mod round_trips;
mod standard_traits;
mod switches;
mod types;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use rustdoc_types::Item;

use super::entry::EntryPoint;
use super::sequence::{Machine, Role};
use super::style::{SOURCE, Style};
use super::{examples, focus};
use crate::lang::rust::cargo::{Project, has_unsafe, unsafe_lines};
use crate::record::{Change, Level, Location, Note, Package};
use crate::sandbox::Sandbox;
use crate::toolchain::Profile;
use catalogue::{Callable, Catalogue};
use foreign::Foreign;

pub use call::binding;
pub use catalogue::Wrapper;

#[derive(Default)]
pub struct Listing {
    pub entries: Vec<EntryPoint>,
    pub machines: Vec<Machine>,
    /// The harnesses that are made from the examples in the docs. They may not compile.
    pub examples: Vec<EntryPoint>,
    /// The documentation of each public function, by name.
    pub docs: BTreeMap<String, String>,
    /// The public functions that get no harness, and why.
    pub out_of_reach: Vec<Note>,
}

impl Listing {
    /// Whether there is a search of this name.
    pub fn has(&self, name: &str) -> bool {
        self.entries.iter().any(|one| one.name == name)
            || self.machines.iter().any(|one| one.name == name)
    }

    /// Adds the calls that the other style builds differently, or that only it can build.
    pub fn add_other_ways(&mut self, other: Self) {
        let plain: BTreeMap<&str, &EntryPoint> =
            self.entries.iter().map(|one| (&*one.name, one)).collect();
        let differs = |one: &EntryPoint| {
            let own = plain.get(one.callee());
            own.is_none_or(|own| {
                (&own.setup, &own.call) != (&one.setup, &one.call) && own.priority > Level::Low
            })
        };
        let mut others = Vec::from_iter(other.entries.into_iter().filter(differs));
        // Another constructor mostly leads to the same code, but a recursive type does not.
        for entry in others.iter_mut().filter(|one| {
            plain.contains_key(one.callee()) && !one.call.concat().contains("IgnoredAny")
        }) {
            entry.priority = if entry.priority == Level::High { Level::Medium } else { Level::Low };
        }
        self.entries.extend(others);
    }

    /// Adds the searches for memory errors. Those of files that have no `unsafe` go last.
    pub fn add_owned(&mut self, owned: Self, project: &Project) {
        let (checkout, may_leak) = (&project.checkout, project.uses_uninitialised_memory());
        let mut files = BTreeMap::new();
        let mut is_unsafe = |place: &Location| {
            let file = place.file.clone().unwrap_or_default();
            *files.entry(file).or_insert_with_key(|file| has_unsafe(checkout, file))
        };
        let mut priority = |places: Vec<&Location>| {
            if places.into_iter().any(&mut is_unsafe) { Level::High } else { Level::Low }
        };
        let mut in_sequences = BTreeSet::new();
        for machine in owned.machines {
            let methods = machine.steps.iter().filter(|step| step.role != Role::Constructs);
            in_sequences.extend(methods.map(|step| step.name.clone()));
            let priority = priority(machine.steps.iter().map(|step| &step.location).collect())
                .min(machine.priority);
            // The plain search of the same type then has less to add.
            for plain in self
                .machines
                .iter_mut()
                .filter(|plain| plain.path == machine.path && priority == Level::High)
            {
                plain.priority = Level::Medium;
            }
            self.machines.push(Machine { priority, ..machine });
        }
        for entry in owned.entries.into_iter().filter(|one| !in_sequences.contains(one.callee())) {
            let code = [&entry.setup[..], &entry.call].concat().concat();
            if code.contains(SOURCE) {
                let priority = if may_leak { entry.priority } else { Level::Low };
                self.entries.push(EntryPoint { priority, ..entry });
            } else if entry.may_panic
                || code.contains("owned::Item")
                || code.contains("owned::callback")
            {
                let usual = if entry.may_panic { Level::Low } else { Level::Medium };
                let most = if entry.priority == Level::High { Level::High } else { usual };
                let priority = priority(vec![&entry.location]).min(most);
                self.entries.push(EntryPoint { priority, ..entry });
            }
        }
    }
}

/// Lists a package's entry points. With a change, it includes the functions in the change's reach that take
/// no input or that may panic by convention.
pub fn list(
    project: &Project,
    package: &Package,
    sandbox: &Sandbox,
    change: Option<&Change>,
    style: Style,
) -> Result<Listing> {
    let (api, checkout) = (project.api(sandbox, package)?, &project.checkout);
    let foreign = Foreign::probe(&api, package, project, sandbox)?;
    let mut catalogue = Catalogue::new(&api, &package.library, foreign, style);
    if style == Style::Other {
        let build = project.build_as(sandbox, Profile::Fuzz)?;
        catalogue.serde = ["serde", "serde_core"].into_iter().find(|name| build.has_library(name));
    }
    let mut listing =
        Listing { out_of_reach: catalogue.foreign_impls.clone(), ..Listing::default() };
    let mut seen = BTreeSet::new();
    let mut bodies = BTreeSet::new();
    let mut files = BTreeMap::new();
    let mut has_unsafe_body = |callable: &Callable, place: &Location| {
        let Some((span, file)) = callable.item.span.as_ref().zip(place.file.clone()) else {
            return false;
        };
        let lines = files.entry(file).or_insert_with_key(|file| unsafe_lines(checkout, file));
        lines.iter().any(|line| (span.begin.0..=span.end.0).contains(line))
    };
    listing.machines = machines::list(&catalogue, checkout);
    let steps = || listing.machines.iter().flat_map(|machine| &machine.steps);
    let in_sequences: BTreeSet<&String> = steps().map(|step| &step.name).collect();
    // These are fuzzed only in sequences. Alone, such a call could only get a handle from some other value.
    let take_handles: BTreeSet<&String> =
        steps().filter(|step| !step.handles.is_empty()).map(|step| &step.name).collect();
    for callable in catalogue.callables.iter().chain(&catalogue.conventional) {
        let (name, place) = (&callable.name, location(callable, checkout));
        listing.docs.entry(name.clone()).or_insert_with(|| call::docs(&catalogue, callable));
        let reach =
            change.zip(place.file.as_ref()).and_then(|(change, file)| change.reach.get(file));
        let is_in_change = reach.zip(place.line).is_some_and(|(lines, line)| lines.contains(line));
        let is_conventional = catalogue.is_conventional(callable);
        // A search for memory errors catches panics, so it can call what may panic by convention.
        if is_conventional && !is_in_change && style != Style::Owned
            || !seen.insert(name)
            || take_handles.contains(name)
        {
            continue;
        }
        if !callable.is_worth_fuzzing() && !is_in_change {
            // A constructor runs in the searches of its type's methods.
            let is_maker = callable
                .owner()
                .is_some_and(|id| catalogue.makers(id).any(|one| one.name == *name));
            if !is_maker && !catalogue.is_incidental(callable) {
                listing
                    .out_of_reach
                    .push(Note::new(name, "it takes no argument, so it is not fuzzed"));
            }
            continue;
        }
        match call::entry(&catalogue, callable, place, is_in_change) {
            Ok(mut entry) => {
                // A macro can generate one body hundreds of times. The copies get a low priority.
                let place = (entry.location.file.clone(), entry.location.line, callable.method());
                if !bodies.insert(place) {
                    entry.priority = Level::Low;
                } else if change.is_none()
                    && callable.function.sig.inputs.len() > usize::from(callable.takes_self())
                    && has_unsafe_body(callable, &entry.location)
                {
                    entry.priority = Level::High;
                }
                listing.entries.push(entry);
            }
            Err(_) if in_sequences.contains(name) || catalogue.is_incidental(callable) => {}
            Err(why) => listing.out_of_reach.push(Note::new(name, why)),
        }
    }
    if style == Style::Plain {
        listing.entries.extend(round_trips::list(&catalogue, checkout));
        listing.examples = examples::list(&catalogue.documented(checkout));
    }
    for machine in &mut listing.machines {
        // Locate the type at its call that is nearest to the change, so that it is ranked by that distance.
        let near =
            |place: &&Location| change.map_or(u32::MAX, |change| focus::distance(change, place));
        let places = machine.steps.iter().map(|step| &step.location);
        if let Some(nearest) = places.min_by_key(near).filter(|place| near(place) < u32::MAX) {
            machine.location =
                Location { symbol: machine.location.symbol.take(), ..nearest.clone() };
        }
        machine
            .left_out
            .retain(|note| listing.out_of_reach.iter().all(|said| said.what != note.what));
    }
    Ok(listing)
}

impl<'a> Catalogue<'a> {
    /// The name, place and docs of each public item that has docs, in the order of their names.
    fn documented(&self, checkout: &Path) -> Vec<(String, Location, &'a str)> {
        let methods = self.callables.iter().map(|one| (one.name.as_str(), one.item));
        let root = self
            .api
            .index
            .get(&self.api.root)
            .map(|item| (item.name.as_deref().unwrap_or_default(), item));
        let others =
            self.api.index.values().filter_map(|item| Some((self.public_path(item.id)?, item)));
        let all = BTreeMap::from_iter(others.chain(methods).chain(root));
        let with_docs = |(name, item): (&str, &'a Item)| {
            Some((name.to_owned(), place_of(item, checkout), item.docs.as_deref()?))
        };
        all.into_iter().filter_map(with_docs).collect()
    }
}

fn location(callable: &Callable, checkout: &Path) -> Location {
    place_of(callable.item, checkout)
}

fn place_of(item: &Item, checkout: &Path) -> Location {
    let in_target = item.span.as_ref().and_then(|span| {
        Some((span.filename.strip_prefix(checkout).ok()?.to_str()?.to_owned(), span.begin.0 as u32))
    });
    let (file, line) = in_target.unzip();
    Location { file, line, symbol: item.name.clone() }
}
