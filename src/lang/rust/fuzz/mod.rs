//! Fuzzing a Rust library.
//!
//! Recon lists the entry points, types and round trips (`api`) and the target's own `fuzz_targets`. A
//! `hunt` builds a `harness` for one of them and runs libFuzzer on it (`search`). `triage` sorts the
//! failures, `shrink` minimises them and `write_up` describes them. `sequence` does the same for calls on
//! one value. Under `--diff`, `focus` divides the time, and `before` replays failures on the base revision.

mod api;
mod before;
mod binary;
mod check;
mod coverage;
mod entry;
mod focus;
mod fuzz_targets;
#[path = "../support/fuzz/grammar.rs"]
mod grammar;
mod harness;
mod hunt;
mod nesting;
mod search;
mod seeds;
mod sequence;
mod shrink;
mod suite;
mod triage;
mod value;
mod verdicts;
#[path = "../support/fuzz/wire.rs"]
mod wire;
mod write_up;

use anyhow::Result;

use crate::base::{host, text};
use crate::fuzz::{Engine, SearchContext, files_run};
use crate::lang::rust::cargo::Project;
use crate::record::{BugClass, Files, Harness, Note, Notes, Outcome, Package, Statement, Subject};
use crate::sandbox::Sandbox;
use crate::toolchain::Profile;
use crate::work::Work;
use api::Listing;
use before::Comparison;
use check::Check;
use entry::EntryPoint;
use focus::Focus;
use hunt::Scope;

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
        build.and(engine).map(drop)
    }

    fn recon(&self, subject: &Subject, context: &SearchContext) -> Result<Work> {
        recon(subject, context, self)
    }

    fn hunt(&self, harness: &Harness, context: &SearchContext) -> Result<Work> {
        hunt(harness, context, self)
    }

    fn run_suite(&self, suite: &Files, context: &SearchContext) -> Result<Work> {
        suite::run(suite, context, self)
    }
}

fn recon(subject: &Subject, context: &SearchContext, project: &Project) -> Result<Work> {
    let mut work = Work::done(Notes::default());
    for package in &project.packages {
        if matches!(subject, Subject::Area(name) if *name != package.name) {
            continue;
        }
        let programs = package.programs.iter();
        work.notes.not_examined.extend(
            programs.map(|name| {
                Note::new(name, "it is a program, and the fuzzer calls only libraries")
            }),
        );
        if package.library.is_empty() {
            continue;
        }
        let mut listing =
            api::list(project, package, context.sandbox, context.before.map(|one| one.change))?;
        add_own_tests(&mut listing, package, context, project);
        work.hypotheses.extend(hypotheses(&listing, package));
        work.notes.not_examined.extend(listing.out_of_reach);
    }
    if project.build_as(context.sandbox, Profile::Fuzz)?.links_native_code() {
        let why = "it runs, but does not guide the search, and a memory error in it is seen only if it faults";
        work.notes.not_examined.push(Note::new("linked code that is not Rust", why));
    }
    Ok(crate::fuzz::summarize_recon(
        work,
        "no public function takes bytes, text, a reader or a number",
    ))
}

fn hypotheses(listing: &Listing, package: &Package) -> Vec<Statement> {
    let machines = listing.machines.iter().map(|machine| (machine.hypothesis(), &machine.name));
    let entries = listing.entries.iter().map(|entry| (hypothesis(entry), &entry.name));
    let complete = |(statement, name): (Statement, &String)| Statement {
        dedup: text::one_line(name, 100),
        harness: Some(Harness { package: package.name.clone(), entry: name.clone(), pass: 1 }),
        ..statement
    };
    machines.chain(entries).map(complete).collect()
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
    let folder = if gets_the_rest { "" } else { &package.path };
    let (entries, notes) = fuzz_targets::list(context.checkout, folder, &others);
    listing.entries.extend(entries);
    listing.out_of_reach.extend(notes);
}

fn hypothesis(entry: &EntryPoint) -> Statement {
    const FAILURE: &str = "a panic, a crash, a hang or a memory blow-up in a release build";
    let names: Vec<&str> = entry.slots.iter().map(|slot| slot.name.as_str()).collect();
    let (class, invariant, success) = match entry.check {
        None => (
            "crash",
            format!(
                "`{}` returns for every input, unless its documentation says otherwise",
                entry.name
            ),
            FAILURE.to_owned(),
        ),
        Some(Check::RoundTrip) => (
            "round-trip",
            format!("{} gives back the value that it started with", entry.subject),
            "a value that is refused or changed on its way back".to_owned(),
        ),
        Some(Check::Test(_)) => (
            "wrong-result",
            format!("{} passes for every input", entry.subject),
            format!("a failed assertion, {FAILURE}"),
        ),
    };
    Statement {
        location: Some(entry.location.clone()),
        class: Some(class.to_owned()),
        invariant,
        mechanism: match names.join("`, `") {
            names if names.is_empty() => "a change has made it fail".to_owned(),
            names => format!("some value of `{names}` reaches code that does not expect it"),
        },
        success,
        priority: Some(entry.priority),
        ..Statement::default()
    }
}

fn hunt(wanted: &Harness, context: &SearchContext, project: &Project) -> Result<Work> {
    let unable = |why: String| Ok(Work::ended(Outcome::Unable, why));
    let Some(package) = project.packages.iter().find(|package| package.name == wanted.package)
    else {
        return unable(format!("the target has no package `{}`", wanted.package));
    };
    let mut listing =
        api::list(project, package, context.sandbox, context.before.map(|one| one.change))?;
    if wanted.entry.ends_with(".rs") {
        add_own_tests(&mut listing, package, context, project);
    }
    let open = |before: crate::fuzz::Before| {
        Project::open(&before.change.base, before.checkout, context.sandbox.cancel())
    };
    let base = context.before.map(open).transpose()?;
    let comparison = context.before.zip(base.as_ref()).and_then(|(before, project)| {
        let all = hypotheses(&listing, package);
        let is_own =
            |one: &&Statement| one.harness.as_ref().is_some_and(|one| one.entry == wanted.entry);
        let focus = Focus::new(before.change, all.iter().find(is_own)?, &all, wanted.pass);
        Some(Comparison { focus, package, project })
    });
    // A change's search gets a later deadline: it is limited by processor time, and may have to wait for
    // the base's build.
    let until = context.search_until(wanted.pass + if comparison.is_some() { 2 } else { 0 });
    let scope = Scope { folder: &package.path, pass: wanted.pass, until, comparison };
    if let Some(machine) = listing.machines.iter().find(|machine| machine.name == wanted.entry) {
        return sequence::hunt(machine.clone(), &scope, context, project);
    }
    let Some(entry) = listing.entries.iter().find(|entry| entry.name == wanted.entry) else {
        return unable("it is no entry point of the target".to_owned());
    };
    let harness = match harness::Harness::build(context.sandbox, project, entry)? {
        Ok(harness) => harness,
        Err(errors) => return Ok(hunt::does_not_compile(harness::sources(entry), &errors)),
    };

    let hunted = hunt::call(&harness, &scope, context)?;
    let classes = match &entry.check {
        Some(Check::RoundTrip) if hunted.verdicts.results.set_aside.is_empty() => {
            &[BugClass::Encoding][..]
        }
        Some(Check::Test(test)) if test.judges_results() => &[BugClass::Logic],
        _ => &[],
    };
    let mut work = hunted.into_work(&entry.location, classes);
    if let Some(effort) = &mut work.notes.effort {
        work.artifacts.extend(harness::sources(entry));
        if matches!(entry.check, Some(Check::Test(_))) {
            work.notes.examined = files_run(&effort.lines);
            if work.notes.examined.is_empty() && work.candidates.is_empty() {
                effort.vacuous = Some("it runs no line of the target".to_owned());
            }
        } else if entry.check.is_none() && !entry.setup.is_empty() {
            let setup = entry.setup.join(" ");
            work.notes.summary += &format!(" Its arguments were built in one way only: {setup}");
        }
    }
    Ok(work)
}
