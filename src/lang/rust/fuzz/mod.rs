//! Fuzzing a Rust library.
//!
//! Recon lists the entry points, types and round trips (`api`) in each `style`, the target's own
//! `fuzz_targets` and the `examples` in its docs. A
//! `harness` for one call, or one for a `sequence` of calls, is a `program` on which libFuzzer runs
//! (`search`). The `collector` replays what fails, and the `hunt` hands it to triage. Under `--diff`, `focus`
//! divides the time, and `before` replays failures on the base revision. What needs the target's `optional`
//! features is searched on a second build.

mod api;
mod before;
mod binary;
mod check;
mod code;
mod collector;
mod coverage;
mod crash;
mod entry;
mod examples;
mod focus;
mod fuzz_targets;
#[path = "../support/fuzz/grammar.rs"]
mod grammar;
mod growth;
mod harness;
mod hunt;
mod optional;
mod program;
mod reader;
mod search;
mod seeds;
mod sequence;
mod shrink;
mod style;
mod suite;
mod value;
#[path = "../support/fuzz/wire.rs"]
mod wire;

use anyhow::Result;

use crate::base::host;
use crate::fuzz::against::Reader;
use crate::fuzz::{self, Engine, Listed, Results, SearchContext};
use crate::lang::rust::cargo::{Project, why_not};
use crate::record::{
    BugClass, Files, Harness, HarnessKind, Location, Note, Outcome, Package, Subject,
};
use crate::sandbox::Sandbox;
use crate::toolchain::Profile;
use crate::work::Work;
use api::Listing;
use before::Comparison;
use check::Check;
use entry::EntryPoint;
use focus::Focus;
use hunt::Scope;
use style::Style;

impl Engine for Project {
    fn prepare_engine(&self, sandbox: &Sandbox) -> Result<()> {
        let beside_build = || {
            // This only warms the cache. If the listing fails, recon reports it.
            if let Some(first) = self.packages.iter().find(|one| !one.library.is_empty()) {
                self.api(sandbox, first).ok();
            }
            self.rust.libfuzzer(sandbox).and_then(|_| binary::runtime(sandbox, self))
        };
        let (engine, build) = host::both(beside_build, || self.build_as(sandbox, Profile::Fuzz));
        build.and(engine)?;
        if self.packages.iter().any(|package| self.has_optional_features(package)) {
            // As above, recon reports it if this build fails.
            let optional = self.with_optional_features(sandbox);
            why_not(optional.and_then(|(all, _)| all.build_as(sandbox, Profile::Fuzz)).map(drop))?;
        }
        Ok(())
    }

    fn list(&self, subject: &Subject, context: &SearchContext) -> Result<fuzz::Listing> {
        list(subject, context, self)
    }

    fn hunt(&self, harness: &Harness, context: &SearchContext) -> Result<Work> {
        hunt(harness, context, self)
    }

    fn readers(&self, context: &SearchContext) -> Result<Vec<Listed>> {
        reader::list(self, context)
    }

    fn with_reader(
        &self,
        listed: &Listed,
        context: &SearchContext,
        compare: &mut dyn FnMut(&dyn Reader) -> Result<Work>,
    ) -> Result<Work> {
        reader::with(self, listed, context, compare)
    }

    fn run_suite(&self, suite: &Files, context: &SearchContext) -> Result<Work> {
        suite::run(suite, context, self)
    }
}

fn list(subject: &Subject, context: &SearchContext, project: &Project) -> Result<fuzz::Listing> {
    let mut all = fuzz::Listing::default();
    let build = project.build_as(context.sandbox, Profile::Fuzz)?;
    for package in &project.packages {
        if matches!(subject, Subject::Area(name) if *name != package.name) {
            continue;
        }
        all.skip_programs(&package.programs);
        if package.library.is_empty() {
            continue;
        }
        if let Some(why) = why_not(build.require(context.sandbox, package))? {
            all.missing.push(Note::new(&package.name, &why));
            all.not_examined.push(Note::new(&package.name, why));
            continue;
        }
        let listing = whole_listing(package, context, project)?;
        all.searches.extend(searches(&listing, package));
        optional::list(&mut all, &listing, package, context, project)?;
        all.not_examined.extend(listing.out_of_reach);
    }
    if build.links_native_code() {
        let why = "it runs, but does not guide the search, and a memory error in it is seen only if it faults";
        all.not_examined.push(Note::new("linked code that is not Rust", why));
    }
    Ok(all)
}

/// All the searches of a package. A change is searched only in the plain style, for which its time suffices.
fn whole_listing(package: &Package, context: &SearchContext, project: &Project) -> Result<Listing> {
    let change = context.before.map(|one| one.change);
    let list = |style| api::list(project, package, context.sandbox, change, style);
    let mut listing = list(Style::Plain)?;
    if change.is_none() {
        listing.add_other_ways(list(Style::Other)?);
        if project.is_sanitized() {
            listing.add_owned(list(Style::Owned)?, project);
        }
        let examples = std::mem::take(&mut listing.examples);
        listing.entries.extend(examples::that_compile(examples, project, context.sandbox)?);
    }
    add_own_tests(&mut listing, package, context, project);
    Ok(listing)
}

/// The part of a package's listing that has a search.
fn listing_for(
    wanted: &Harness,
    package: &Package,
    context: &SearchContext,
    project: &Project,
) -> Result<Listing> {
    let (change, style) = (context.before.map(|one| one.change), Style::of(&wanted.entry));
    let mut listing = api::list(project, package, context.sandbox, change, style)?;
    if wanted.is_test() {
        listing.entries.append(&mut listing.examples);
        add_own_tests(&mut listing, package, context, project);
    }
    Ok(listing)
}

fn searches(listing: &Listing, package: &Package) -> Vec<Listed> {
    let listed = |kind, name: &String, location: &Location, priority| Listed {
        kind,
        package: package.name.clone(),
        name: name.clone(),
        location: location.clone(),
        priority,
    };
    let machines = listing.machines.iter();
    let machines =
        machines.map(|one| listed(HarnessKind::Sequence, &one.name, &one.location, one.priority));
    let entries = listing.entries.iter().map(|entry| {
        let kind = match entry.check {
            None | Some(Check::Initialised) => HarnessKind::Call,
            Some(Check::RoundTrip) => HarnessKind::RoundTrip,
            Some(Check::Test(_)) => HarnessKind::Test,
        };
        listed(kind, &entry.name, &entry.location, entry.priority)
    });
    machines.chain(entries).collect()
}

/// Adds a package's own fuzz targets to the listing. The library with the shortest path also gets those
/// that are in no package's folder, as a workspace's often are.
fn add_own_tests(
    listing: &mut Listing,
    package: &Package,
    context: &SearchContext,
    project: &Project,
) {
    let libraries = || project.packages.iter().filter(|one| !one.library.is_empty());
    let gets_the_rest =
        libraries().min_by_key(|one| one.path.len()).is_some_and(|one| one.name == package.name);
    let others: Vec<&str> =
        libraries().filter(|one| one.name != package.name).map(|one| one.path.as_str()).collect();
    let is_inside = package.path.starts_with(&project.workspace);
    let folder = if gets_the_rest && is_inside { &project.workspace } else { &package.path };
    let (entries, notes) = fuzz_targets::list(context.checkout, folder, &others);
    listing.entries.extend(entries);
    listing.out_of_reach.extend(notes);
}

fn hunt(wanted: &Harness, context: &SearchContext, project: &Project) -> Result<Work> {
    let Some(package) = project.packages.iter().find(|package| package.name == wanted.package)
    else {
        let why = format!("the target has no package `{}`", wanted.package);
        return Ok(Work::ended(Outcome::Unable, why));
    };
    let plain_name = wanted.entry.strip_suffix(optional::AGAIN);
    if plain_name.is_none() {
        let listing = listing_for(wanted, package, context, project)?;
        let work = hunt_listed(wanted, &listing, package, context, project)?;
        // One of the target's own fuzz targets may compile only with a feature.
        let is_settled =
            work.outcome != Outcome::Unable || (listing.has(&wanted.entry) && !wanted.is_test());
        if is_settled || !project.has_optional_features(package) {
            return Ok(work);
        }
    }
    let (project, _) = project.with_optional_features(context.sandbox)?;
    let wanted =
        Harness { entry: plain_name.unwrap_or(&wanted.entry).to_owned(), ..wanted.clone() };
    let listing = listing_for(&wanted, package, context, &project)?;
    optional::name_features(hunt_listed(&wanted, &listing, package, context, &project)?, &project)
}

fn hunt_listed(
    wanted: &Harness,
    listing: &Listing,
    package: &Package,
    context: &SearchContext,
    project: &Project,
) -> Result<Work> {
    let open = |before: fuzz::Before| {
        Project::open(before.project, before.checkout, context.sandbox.cancel())?
            .with_features(project.extra_features(), context.sandbox)
    };
    let base = context.before.map(open).transpose()?;
    let comparison = context.before.zip(base.as_ref()).and_then(|(before, project)| {
        let focus = Focus::new(before.change, wanted, &searches(listing, package))?;
        Some(Comparison { focus, package, project })
    });
    // A change's search gets a later deadline: it is limited by processor time, and may have to wait for
    // the base's build.
    let until = context.short_search_until(wanted.pass + if comparison.is_some() { 2 } else { 0 });
    let scope = Scope { folder: &package.path, pass: wanted.pass, until, comparison };
    if let Some(machine) = listing.machines.iter().find(|machine| machine.name == wanted.entry) {
        return sequence::hunt(machine.clone(), &scope, context, project);
    }
    let Some(entry) = listing.entries.iter().find(|entry| entry.name == wanted.entry) else {
        return Ok(Work::ended(Outcome::Unable, "it is no entry point of the target"));
    };
    hunt_entry(entry, &scope, context, project)
}

fn hunt_entry(
    entry: &EntryPoint,
    scope: &Scope,
    context: &SearchContext,
    project: &Project,
) -> Result<Work> {
    let mut harness = match harness::Harness::build(entry, project, scope, context)? {
        Ok(harness) => harness,
        Err(errors) => return Ok(hunt::does_not_compile(code::harness(entry), &errors)),
    };
    let mut results = Results::new(&entry.name, context);
    let mut hunted = harness.hunt(scope, project, &mut results)?;
    let (mut classes, mut examined) = (None, Vec::from_iter(entry.location.file.clone()));
    match &entry.check {
        Some(Check::RoundTrip) if results.set_aside.is_empty() => {
            classes = Some(BugClass::Encoding)
        }
        Some(Check::Test(test)) => {
            classes = test.judges_results().then_some(BugClass::Logic);
            examined = hunted.effort.lines.files_run();
            if examined.is_empty() && results.candidates() == 0 {
                hunted.effort.vacuous = Some("it runs no line of the target".to_owned());
            }
        }
        _ => {}
    }
    let mut work = hunted.into_work(results, &classes_of(classes, project), examined);
    work.artifacts.extend(code::harness(entry));
    Ok(work)
}

/// The kinds of bug that a search could detect, besides crashes and exhaustion.
fn classes_of(own: Option<BugClass>, project: &Project) -> Vec<BugClass> {
    own.into_iter().chain(project.is_sanitized().then_some(BugClass::Unsound)).collect()
}
