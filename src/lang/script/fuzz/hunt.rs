//! One search of a function, a class, a module or a round trip.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value as Json, json};

use super::catalogue::{Callable, Catalogue};
use super::change::Focus;
use super::change::compare::Comparison;
use super::driver::{Driver, Event, Extras, Failure, Kind, Oracle, Progress};
use super::literals::{self, Literals};
use super::plan::{Plan, Planner};
use super::shape::Signature;
use super::triage::Triage;
use super::value::{Case, has_large_number};
use super::verdicts::Verdicts;
use crate::fuzz::{SearchContext, corpus};
use crate::record::{BugClass, Effort, Note, Outcome};
use crate::work::Work;

/// The CPU time after which a call is taken to hang, until triage has tried it for longer.
const TIMEOUT_SECONDS: f64 = 0.25;
/// A shorter limit for the search of a change, which has little time.
const CHANGE_TIMEOUT_SECONDS: f64 = 0.1;
/// Extra time for the driver to start, and for a last slow call.
const SPARE_TIME: Duration = Duration::from_secs(20);
const MOST_STARTS: u32 = 3;

#[derive(Default)]
struct Search {
    effort: Effort,
    passes: u64,
    kept: Vec<Case>,
    harmless: Vec<Case>,
    suspects: Vec<(Case, Failure)>,
}

pub fn hunt(
    entry: &Callable,
    pass: u32,
    driver: &Driver,
    catalogue: &Catalogue,
    focus: Option<&Focus>,
    context: &SearchContext,
) -> Result<Work> {
    let own = entry.signatures();
    let name = own.first().map_or("", |one| one.name.last());
    let docs: String = own.iter().map(|one| one.doc.as_str()).collect();
    let files: BTreeSet<&str> = own.iter().filter_map(|one| one.file.as_deref()).collect();
    let literals = literals::harvest(context.checkout, name, &docs, &files);
    let planner = Planner { catalogue, driver: Some(driver), words: &literals.near_words, focus };
    let plan = match planner.plan(entry)? {
        Ok(plan) => plan,
        Err(why) => return Ok(Work::ended(Outcome::Unable, why)),
    };

    let mut verdicts = Verdicts::new(entry.name(), driver, context);
    let mut search = Search::default();
    let aim = focus.map(|focus| focus.request((entry, pass), &plan, catalogue, &literals, context));
    search.run(&plan, &literals, aim, pass, catalogue, &mut verdicts)?;
    let Search { mut effort, passes, kept, harmless, suspects } = search;
    effort.vacuous =
        (effort.executions == 0).then(|| "no round of its search came to an end".to_owned());
    let is_round_trip = matches!(plan.oracle, Oracle::RoundTrip(_));
    let has_no_pass = passes == 0 && (harmless.is_empty() || is_round_trip);
    let why_no_pass = {
        let reasons = verdicts.results.not_examined.iter().chain(&verdicts.results.set_aside);
        let failures = suspects.iter().map(|(_, failure)| format!(": each met {failure}"));
        let why = failures.chain(reasons.map(|note| format!(": {}", note.why))).next();
        format!("no call that was tried went through{}", why.unwrap_or_default())
    };
    let has_returned =
        |one: &&Signature| harmless.iter().flatten().any(|call| call.name == one.name);
    // A module's function that has parameters also has its own search, which reports this gap.
    let is_alone =
        |one: &&Signature| !matches!(entry, Callable::Module(..)) || one.parameters.is_empty();
    for idle in plan.signatures().filter(is_alone).filter(|one| !has_returned(one)) {
        verdicts.note_gap(Note::new(idle.name.to_string(), "no call that was tried went through"));
    }
    plan.left_out.iter().cloned().for_each(|note| verdicts.note_gap(note));
    let triage = Triage {
        plan: &plan,
        imported: &catalogue.imported,
        harmless: [&harmless[..], &kept].concat(),
        until: context.finish_by(),
    };
    match focus {
        Some(focus) => {
            let has_news = Comparison { triage: &triage, focus }.sort(suspects, &mut verdicts)?;
            effort.still_growing &= !has_news;
        }
        None => triage.sort(suspects, &mut verdicts)?,
    }
    if has_no_pass && verdicts.results.candidates.is_empty() {
        return Ok(verdicts.results.into_unable(why_no_pass));
    }

    let mut classes = vec![BugClass::Crash, BugClass::Resources];
    classes.extend(is_round_trip.then_some(BugClass::Encoding));
    classes.extend((!plan.then.is_empty()).then_some(BugClass::State));
    let mut work =
        verdicts.results.into_work(effort, classes, files.into_iter().map(String::from).collect());
    if !plan.signatures().all(|one| one.declared) {
        work.notes.summary += " The types of some arguments were guessed.";
    }
    work.artifacts.extend([corpus::pack(kept.iter().flat_map(serde_json::to_vec).collect())]);
    Ok(work)
}

impl Search {
    /// Runs the search, and restarts the driver if a case kills its process.
    fn run(
        &mut self,
        plan: &Plan,
        literals: &Literals,
        aim: Option<(Json, Vec<Case>)>,
        pass: u32,
        catalogue: &Catalogue,
        verdicts: &mut Verdicts,
    ) -> Result<()> {
        let (driver, context) = (verdicts.driver, verdicts.context);
        let until = context.search_until(pass);
        let earlier = context.corpus.iter().flat_map(|input| serde_json::from_slice(input));
        let mut earlier: Vec<Case> = earlier.filter(|case| plan.is_ordinary(case)).collect();
        let (focus, examples) = aim.unzip();
        earlier.extend(examples.into_iter().flatten());
        let (mode, patience) = match focus {
            Some(_) => ("focus", CHANGE_TIMEOUT_SECONDS),
            None => ("search", TIMEOUT_SECONDS),
        };
        self.effort.engine = driver.engine();
        for start in 0..MOST_STARTS {
            let time = until.saturating_duration_since(Instant::now());
            let request = json!({
                "mode": mode, "focus": focus, "plan": plan, "oracle": plan.oracle, "traces": true,
                "words": literals.words, "near_words": literals.near_words,
                "numbers": literals.numbers, "corpus": ([&earlier[..], &self.kept].concat()),
                "seed": context.seed.wrapping_add(start), "seconds": time.as_secs_f64(),
                "executions": context.executions.map(|most| most.saturating_sub(self.effort.executions)),
                "patience": patience, "modest": start > 0,
                "untimed": start == 0 && focus.is_some(),
                "quiet_rounds": (2 + plan.then.len() / 8) * pass.clamp(1, 10) as usize + 1,
            });
            let answer = driver.run(request, time + SPARE_TIME, Extras::default())?;
            let (fatal_failure, complaint) = (answer.fatal_failure(), answer.complaint());
            let mut progress = None;
            for event in answer.events {
                match event {
                    Event::Kept(case) if plan.admits(&case) => self.kept.push(case),
                    Event::Harmless(case) if plan.admits(&case) => self.harmless.push(case),
                    Event::Suspect { case, failure } if plan.admits(&case) => {
                        self.suspects.push((case, failure));
                    }
                    Event::Progress(latest) => progress = Some(latest),
                    other => verdicts.handle_event(other),
                }
            }
            self.add(progress.unwrap_or_default(), catalogue);
            let Some(complaint) = complaint else { break };
            let is_explained = fatal_failure.is_some();
            match answer.current.filter(|case| plan.admits(case)).zip(fatal_failure) {
                Some((case, failure))
                    if failure.kind != Kind::Signal && has_large_number(&case) =>
                {
                    verdicts.results.put_aside(
                        "the time or memory is what the caller asks for, so large numbers were left out",
                    );
                }
                Some(suspect) => {
                    earlier.retain(|case| *case != suspect.0);
                    self.suspects.push(suspect);
                }
                None => {}
            }
            if start + 1 == MOST_STARTS || Instant::now() >= until {
                // Under `--diff` an unexplained crash of the driver leaves the audit incomplete, even if
                // the changed lines ran.
                match focus.is_some() && !is_explained {
                    true => verdicts.results.note_missing(complaint),
                    false => verdicts.results.note_unfinished(complaint),
                }
                break;
            }
        }
        Ok(())
    }

    fn add(&mut self, progress: Progress, catalogue: &Catalogue) {
        self.passes += progress.passes;
        self.effort.executions += progress.executions;
        self.effort.edges = self.effort.edges.max(progress.edges);
        self.effort.still_growing = progress.growing;
        self.effort.lines.add(&catalogue.measure(&progress.lines));
    }
}
