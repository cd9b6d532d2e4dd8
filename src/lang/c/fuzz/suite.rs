//! Runs the fuzz targets that a reasoning agent wrote. If they all pass, it tests them against mutants.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::backend::Hunt;
use super::entry::Entry;
use super::fuzz_targets;
use super::harness::{Catalogue, Harness, Library};
use super::replay::{Bounds, Runner};
use super::search::Plan;
use crate::base::files;
use crate::fuzz::mutants::{self, Mutant, MutationResult, Trial};
use crate::fuzz::{Results, SUITE_PASS, SearchContext, corpus};
use crate::lang::c::build::Layout;
use crate::lang::c::project::Project;
use crate::lang::c::{FUZZ_TARGET, paths};
use crate::record::{BugClass, Effort, Files, Location, Outcome};
use crate::sandbox::Sandbox;
use crate::toolchain::{Blocked, Profile};
use crate::work::Work;

const MOST_TARGETS: usize = 8;

pub fn run(suite: &Files, context: &SearchContext, project: &Project) -> Result<Work> {
    let unable = |why: String| Ok(Work::ended(Outcome::Unable, why));
    let sources = suite.iter().filter(|(file, _)| paths::is_source(Path::new(file)));
    let entries = sources.filter_map(|(file, source)| {
        let entry = fuzz_targets::entry(file, &String::from_utf8_lossy(source), suite.clone())?;
        // The suite's file is not in the target, so it has no location.
        Some(Entry { location: Location::default(), ..entry })
    });
    let entries = Vec::from_iter(entries);
    if !(1..=MOST_TARGETS).contains(&entries.len()) {
        return unable(format!(
            "a suite needs from 1 to {MOST_TARGETS} C or C++ files that define `{FUZZ_TARGET}`"
        ));
    }
    let (sandbox, layout) = (context.sandbox, project.layout(None, context.sandbox)?);
    let catalogue = Catalogue::open(project, &layout, sandbox)?;
    let mut runners = Vec::new();
    for entry in &entries {
        match catalogue.harness(entry, &layout, sandbox)? {
            Ok(harness) => {
                runners.push(Runner { sandbox, harness, entry: entry.clone(), number: 0 })
            }
            Err(error) => return unable(format!("{} does not compile: {error}", entry.name)),
        }
    }

    let share = context.search_until(SUITE_PASS).saturating_duration_since(Instant::now())
        / entries.len() as u32;
    let (mut results, seeds) = (Results::new("the suite", context), catalogue.seeds()?);
    let (mut effort, mut corpora) = (Effort::default(), Vec::new());
    for runner in runners {
        results.turn_to(&runner.entry.name);
        let (until, executions, seed) = (Instant::now() + share, context.executions, context.seed);
        let plan = Plan { until, executions, pass: 1, seed, seeds: &seeds, corpus: &[] };
        let searched = Hunt::new(project, &layout, runner, context).search(&plan, &mut results)?;
        effort.engine = searched.effort.engine;
        effort.executions += searched.effort.executions;
        effort.edges = effort.edges.max(searched.effort.edges);
        effort.still_growing |= searched.effort.still_growing;
        effort.lines.add(&searched.effort.lines);
        corpora.push(searched.corpus);
    }

    let mut mutation = None;
    if !results.has_failure() {
        // The suite failed in a way that shows no bug, so its author has to fix it.
        if let Some(note) = results.not_examined.first() {
            return unable(format!("{}: {}", note.what, note.why));
        }
        let try_on = |mutant: &Mutant| try_on(mutant, &entries, &corpora, &layout, sandbox);
        mutation = Some(match effort.lines.run() {
            0 => MutationResult::Vacuous("it runs no line of the target".to_owned()),
            _ => mutants::test(context.checkout, &effort.lines, context.finish_by(), try_on)?,
        });
    }
    let (classes, examined) = (
        vec![BugClass::Crash, BugClass::Resources, BugClass::Unsound, BugClass::Logic],
        effort.lines.files_run(),
    );
    let mut work = results.into_work(effort, classes, examined);
    mutation.into_iter().for_each(|mutation| mutation.record("the suite", &mut work.notes));
    work.artifacts.extend([corpus::pack(corpora.concat())]);
    Ok(work)
}

/// Runs each fuzz target's corpus, which passes on the real library, against a mutant.
fn try_on(
    mutant: &Mutant,
    entries: &[Entry],
    corpora: &[Vec<Vec<u8>>],
    layout: &Layout,
    sandbox: &Sandbox,
) -> Result<Trial> {
    let scratch = sandbox.scratch()?;
    let [target, objects] = ["target", "library"].map(|name| scratch.path().join(name));
    // The build may have left a link in place of the file or of a folder above it.
    let is_link = |name: &Path| {
        Path::new(&mutant.file).starts_with(name) && layout.root.join(name).is_symlink()
    };
    files::copy_tree_where(&layout.root, &target, |name| !is_link(name))?;
    files::write(&target.join(&mutant.file), &mutant.contents)?;
    let compiled = layout.compile_library(Profile::Fuzz, &target, &objects, sandbox);
    let Some(archive) = Blocked::unless_unbuildable(compiled)? else { return Ok(Trial::Unviable) };

    let mut trial = Trial::Survived;
    for (at, (entry, corpus)) in entries.iter().zip(corpora).enumerate() {
        let (library, folder) = (
            Library { layout, target: &target, archive: &archive },
            scratch.path().join(at.to_string()),
        );
        let Ok(harness) = Harness::compile(&[(0, entry)], library, &folder, sandbox)? else {
            return Ok(Trial::Unviable);
        };
        let runner = Runner { sandbox, harness, entry: entry.clone(), number: 0 };
        for failure in
            runner.run(corpus, Bounds::USUAL)?.0.into_iter().filter_map(|answer| answer.failure)
        {
            let is_own_check = failure.error == "SIGABRT" && failure.frames.is_empty();
            trial = trial.min(if is_own_check { Trial::Killed } else { Trial::Crashed });
        }
    }
    Ok(trial)
}
