//! Runs the fuzz targets that a reasoning agent wrote, and tries those that pass on mutants.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::binary::{MAIN_FILE, Replayed};
use super::check;
use super::entry::Entry;
use super::harness::Harness;
use super::hunt::Scope;
use super::search::{self, Judge, Plan};
use super::verdicts::PATIENCE;
use super::{fuzz_targets, hunt, value};
use crate::agent::Work;
use crate::agent::fuzz::mutants::{self, Mutant, Teeth, Trial};
use crate::agent::fuzz::seeds::LONGEST_INPUT;
use crate::agent::fuzz::{Rig, SUITE_PASS, corpus};
use crate::base::{files, text};
use crate::record::{BugClass, Effort, Files, Location, Note, Notes, Outcome, Reason};
use crate::toolchain::Blocked;
use crate::toolchain::cargo::Project;

const MOST_TARGETS: usize = 8;
const SEARCH_OF_A_MUTANT: Duration = Duration::from_secs(1);

pub fn run(suite: &Files, rig: &Rig, project: &Project) -> Result<Work> {
    let unable = |why: String| Ok(Work::ended(Outcome::Unable, why));
    let entries = match entries(suite) {
        Ok(entries) => entries,
        Err(why) => return unable(why),
    };
    let mut harnesses = Vec::new();
    for entry in &entries {
        match Harness::build(rig.sandbox, project, entry)? {
            Ok(harness) => harnesses.push(harness),
            Err(errors) => {
                let errors = errors.replace(MAIN_FILE, &entry.name);
                return unable(format!(
                    "{} does not compile:\n{}",
                    entry.name,
                    text::clip(&errors, 4000)
                ));
            }
        }
    }

    let share = rig.search_until(SUITE_PASS).saturating_duration_since(Instant::now())
        / entries.len() as u32;
    let mut work = Work::done(Notes::default());
    let mut effort = Effort::default();
    let (mut corpora, mut known, mut faults) = (Vec::new(), 0, Vec::new());
    for harness in &harnesses {
        let hunted = hunt::call(harness, &Scope::of_suite(Instant::now() + share), rig)?;
        let name = &harness.entry.name;
        let verdicts = hunted.verdicts;
        let notes = |whys: BTreeSet<String>| whys.into_iter().map(|why| Note::new(name, why));
        faults.extend(notes(verdicts.faults));
        work.notes.set_aside.extend(notes(verdicts.set_aside));
        work.notes.not_examined.extend(notes(verdicts.unfinished));
        work.notes.not_examined.extend(notes(verdicts.unconfirmed));
        work.candidates.extend(verdicts.candidates);
        known += verdicts.already_known;
        effort.engine = hunted.effort.engine;
        effort.executions += hunted.effort.executions;
        effort.edges = effort.edges.max(hunted.effort.edges);
        effort.still_growing |= hunted.effort.still_growing;
        effort.lines.add(&hunted.effort.lines);
        corpora.push(hunted.corpus);
    }
    work.notes.not_examined.extend(faults);

    let mut teeth = None;
    if work.candidates.is_empty() && known == 0 {
        // It failed, and not so as to show a bug. Its author can mend that.
        if let Some(note) = work.notes.not_examined.first() {
            return unable(format!("{}: {}", note.what, note.why));
        }
        let try_on = |mutant: &Mutant| try_on(mutant, &harnesses, &corpora, rig, project);
        teeth = Some(match effort.lines.run() {
            0 => Teeth::Lacking("it runs no line of the target".to_owned()),
            _ => mutants::test(rig.checkout, &effort.lines, rig.finish_by(), try_on)?,
        });
    }
    work.notes.summary = hunt::summary(&effort, work.candidates.len(), known);
    work.notes.examined = hunt::files_run(&effort.lines);
    work.notes.classes = vec![BugClass::Crash, BugClass::Resources, BugClass::Logic];
    work.notes.effort = Some(effort);
    teeth.into_iter().for_each(|teeth| teeth.record("the suite", &mut work.notes));
    work.artifacts.extend([corpus::pack(corpora.concat())]);
    Ok(work)
}

/// The error is the suite's fault.
fn entries(suite: &Files) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    for (file, source) in suite.iter().filter(|(file, _)| file.ends_with(".rs")) {
        let beside =
            |name: &str| suite.get(Path::new(file).with_file_name(name).to_str()?).cloned();
        match fuzz_targets::entry(file, &String::from_utf8_lossy(source), beside) {
            // Its file is none of the target's.
            Some(Ok(entry)) => entries.push(Entry { location: Location::default(), ..entry }),
            Some(Err(why)) => return Err(format!("{file}: {why}")),
            None => {}
        }
    }
    match entries.len() {
        0 => {
            Err("no `.rs` file of the suite has a `fuzz_target!(|data: &[u8]| { … });`".to_owned())
        }
        1..=MOST_TARGETS => Ok(entries),
        _ => Err(format!("a suite may have at most {MOST_TARGETS} fuzz targets")),
    }
}

fn try_on(
    mutant: &Mutant,
    harnesses: &[Harness],
    corpora: &[Vec<Vec<u8>>],
    rig: &Rig,
    project: &Project,
) -> Result<Trial> {
    let scratch = rig.sandbox.scratch()?;
    let changed = project.with_file(&mutant.file, &mutant.contents, scratch.path())?;
    let mut trial = Trial::Survived;
    for (original, corpus) in harnesses.iter().zip(corpora) {
        let mut harness = match Harness::build(rig.sandbox, &changed, original.entry) {
            Ok(Ok(harness)) => harness,
            Err(error)
                if Blocked::behind(&error)
                    .is_none_or(|one| one.reason != Reason::TargetDoesNotBuild) =>
            {
                return Err(error);
            }
            _ => return Ok(Trial::Void),
        };
        // What is new to a mutant does not belong in the target's corpus.
        harness.binary.corpus = harness.binary.folder().join("corpus");
        files::create_dir(&harness.binary.corpus)?;
        let plan = Plan {
            until: Instant::now() + SEARCH_OF_A_MUTANT,
            effort: None,
            thorough: false,
            pass: 1,
            seed: rig.seed,
            inputs: corpus.clone(),
            words: Vec::new(),
            longest_input: LONGEST_INPUT,
            sizes: 0,
        };
        let mut witness = Witness { original, mutant: &harness, trial };
        search::run(&harness.binary, &plan, &mut witness)?;
        trial = witness.trial;
        if matches!(trial, Trial::Noticed) {
            break;
        }
    }
    Ok(trial)
}

/// Looks for an input on which only the mutant fails.
struct Witness<'a> {
    original: &'a Harness<'a>,
    mutant: &'a Harness<'a>,
    trial: Trial,
}

impl Judge for Witness<'_> {
    fn take_in_harmless(&mut self, _: &[u8], _: u64) {}

    fn take_in_failing(&mut self, input: &[u8], small: u64, _: bool) -> Result<u64> {
        let values = value::decode(&self.original.entry.slots, input, small);
        if !matches!(self.trial, Trial::Noticed)
            && let Replayed::Failed(failure) = self.mutant.replay_one(&values, PATIENCE)?
            && self.original.replay_one(&values, PATIENCE)? == Replayed::Returned
        {
            let is_own = check::own_failure(self.original.entry, &failure).is_some();
            self.trial = if is_own { Trial::Noticed } else { Trial::Crashed };
        }
        Ok(0)
    }
}
