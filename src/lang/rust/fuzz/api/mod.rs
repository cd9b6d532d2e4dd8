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

use super::entry::EntryPoint;
use super::focus;
use super::sequence::Machine;
use crate::lang::rust::cargo::Project;
use crate::record::{Change, Level, Location, Note, Package};
use crate::sandbox::Sandbox;
use catalogue::{Callable, Catalogue};
use foreign::Foreign;

pub use call::binding;
pub use catalogue::Wrapper;

#[derive(Default)]
pub struct Listing {
    pub entries: Vec<EntryPoint>,
    pub machines: Vec<Machine>,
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
}

/// Lists a package's entry points. With a change, it includes the functions in the change's reach that take
/// no input or that may panic by convention.
pub fn list(
    project: &Project,
    package: &Package,
    sandbox: &Sandbox,
    change: Option<&Change>,
) -> Result<Listing> {
    let (api, checkout) = (project.api(sandbox, package)?, &project.checkout);
    let foreign = Foreign::probe(&api, package, project, sandbox)?;
    let catalogue = Catalogue::new(&api, &package.library, foreign);
    let mut listing =
        Listing { out_of_reach: catalogue.foreign_impls.clone(), ..Listing::default() };
    let mut seen = BTreeSet::new();
    let mut bodies = BTreeSet::new();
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
        if is_conventional && !is_in_change || !seen.insert(name) || take_handles.contains(name) {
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
                }
                listing.entries.push(entry);
            }
            Err(_) if in_sequences.contains(name) || catalogue.is_incidental(callable) => {}
            Err(why) => listing.out_of_reach.push(Note::new(name, why)),
        }
    }
    listing.entries.extend(round_trips::list(&catalogue, checkout));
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

fn location(callable: &Callable, checkout: &Path) -> Location {
    let in_target = callable.item.span.as_ref().and_then(|span| {
        Some((span.filename.strip_prefix(checkout).ok()?.to_str()?.to_owned(), span.begin.0 as u32))
    });
    let (file, line) = in_target.unzip();
    Location { file, line, symbol: callable.item.name.clone() }
}
