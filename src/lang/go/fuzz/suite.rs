//! Runs the fuzz tests that a reasoning agent wrote. If they all pass, it tests them against mutants.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::binary::Binary;
use super::case::Case;
use super::crash::Ending;
use super::hunt::Hunt;
use super::listing;
use super::search::{self, Plan};
use crate::base::files;
use crate::fuzz::mutants::{self, Mutant, MutationResult, Trial};
use crate::fuzz::{Limits, Results, SUITE_PASS, SearchContext};
use crate::lang::go::project::Project;
use crate::record::{BugClass, Effort, Files, Outcome};
use crate::work::Work;

const MOST_TESTS: usize = 8;
const EXECUTIONS_OF_A_MUTANT: u64 = 2000;
const TIME_OF_A_MUTANT: Duration = Duration::from_secs(10);
const REPLAY: Limits = Limits::of(Duration::from_secs(1));

pub fn run(project: &Project, suite: &Files, context: &SearchContext) -> Result<Work> {
    let unable = |why: String| Ok(Work::ended(Outcome::Unable, why));
    let scratch = context.sandbox.scratch()?;
    let names = Vec::from_iter(suite.keys().filter(|name| name.ends_with(".go")).cloned());
    names.iter().try_for_each(|name| files::write(&scratch.path().join(name), &suite[name]))?;
    let package = listing::of_suite(project, context.sandbox, scratch.path(), names)?;
    if !(1..=MOST_TESTS).contains(&package.entries.len()) {
        return unable(format!(
            "a suite needs 1 to {MOST_TESTS} functions like `func FuzzXxx(f *testing.F)`, in files that `gofmt` accepts"
        ));
    }
    let mut hunts = Vec::new();
    for entry in &package.entries {
        match Binary::alone(project, context.sandbox, &package, entry)? {
            Ok(binary) => hunts.push(Hunt::new(binary, context)),
            Err(errors) => {
                return unable(format!(
                    "{} in {} does not compile:\n{errors}",
                    entry.name, entry.file
                ));
            }
        }
    }

    let time = context.search_until(SUITE_PASS).saturating_duration_since(Instant::now());
    let mut results = Results::new("the suite", context);
    let (mut effort, mut corpora) = (Effort::default(), Vec::new());
    for hunt in &hunts {
        results.turn_to(&hunt.binary.entry.name);
        let searched =
            match hunt.run(1, Instant::now() + time / hunts.len() as u32, &mut results)? {
                Ok(searched) => searched,
                Err(why) => return unable(format!("{}: {why}", hunt.binary.entry.name)),
            };
        effort.engine = searched.effort.engine;
        effort.executions += searched.effort.executions;
        effort.edges = effort.edges.max(searched.effort.edges);
        effort.still_growing |= searched.effort.still_growing;
        effort.lines.add(&searched.effort.lines);
        corpora.push(searched.corpus);
    }

    let mut mutation = None;
    if !results.has_failure() {
        // The suite failed in a way that shows no bug, so return it to its author to fix.
        if let Some(note) = results.not_examined.first() {
            return unable(format!("{}: {}", note.what, note.why));
        }
        let try_on = |mutant: &Mutant| try_on(mutant, &hunts, &corpora, context);
        mutation = Some(match effort.lines.run() {
            0 => MutationResult::Vacuous("it runs no line of the target".to_owned()),
            _ => mutants::test(context.checkout, &effort.lines, context.finish_by(), try_on)?,
        });
    }
    let (classes, examined) =
        (vec![BugClass::Crash, BugClass::Resources, BugClass::Logic], effort.lines.files_run());
    let mut work = results.into_work(effort, classes, examined);
    mutation.into_iter().for_each(|mutation| mutation.record("the suite", &mut work.notes));
    Ok(work)
}

fn try_on(
    mutant: &Mutant,
    hunts: &[Hunt],
    corpora: &[Vec<Case>],
    context: &SearchContext,
) -> Result<Trial> {
    let scratch = context.sandbox.scratch()?;
    let copy = scratch.path().join("target");
    files::copy_tree(context.checkout, &copy)?;
    // The file may be a link, which must not be written through.
    std::fs::remove_file(copy.join(&mutant.file))?;
    files::write(&copy.join(&mutant.file), &mutant.contents)?;
    let mut trial = Trial::Survived;
    for (Hunt { binary: original, .. }, corpus) in hunts.iter().zip(corpora) {
        let project = original.project.patched(Some(&copy));
        let Ok(binary) =
            Binary::alone(&project, context.sandbox, original.package, original.entry)?
        else {
            return Ok(Trial::Unviable);
        };
        let (until, executions) = (Instant::now() + TIME_OF_A_MUTANT, Some(EXECUTIONS_OF_A_MUTANT));
        let plan = Plan { until, executions, pass: 1, seed: context.seed, corpus: corpus.clone() };
        let Ok(searched) = search::run(&binary, plan)? else { return Ok(Trial::Crashed) };
        let panics =
            searched.panics.into_values().filter_map(|mut cases| Some(cases.pop_first()?.1));
        let cases = Vec::from_iter(panics.chain(searched.fatal));
        for pair in
            binary.replay_all(&cases, REPLAY)?.into_iter().zip(original.replay_all(&cases, REPLAY)?)
        {
            if let (Some(Ending::Failed(crash)), Some(Ending::Returned(_))) = pair {
                if crash.check.is_some() {
                    return Ok(Trial::Killed);
                }
                trial = Trial::Crashed;
            }
        }
    }
    Ok(trial)
}
