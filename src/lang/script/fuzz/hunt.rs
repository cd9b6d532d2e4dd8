//! One search of a function, a class, a module or a round trip, from its plan to its result.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::backend::Replayer;
use super::catalogue::{Callable, Catalogue};
use super::driver::Driver;
use super::focus::Focus;
use super::generate::CaseGenerator;
use super::growth::Timer;
use super::literals;
use super::plan::Planner;
use super::runner::{Oracle, Runner, Traced};
use super::search::{Budget, Found, REFUSES, Search};
use super::shape::Signature;
use super::value::Case;
use crate::fuzz::{self, OnBase, Results, SearchContext, Suspect, corpus, growth};
use crate::record::{BugClass, Effort, Note, Outcome};
use crate::work::Work;

/// The name of the engine that generates and mutates cases.
pub const ENGINE: &str = concat!("stakeout ", env!("CARGO_PKG_VERSION"));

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

    let mut results = Results::new(entry.name(), context);
    let generator = CaseGenerator::new(&plan, catalogue, &literals, driver, focus, context);
    let budget = Budget {
        until: context.short_search_until(pass),
        executions: context.executions.unwrap_or(u64::MAX),
        cpu_seconds: focus.map_or(f64::INFINITY, |focus| focus.cpu_seconds(entry, pass)),
        pass,
    };
    let runner = Runner::new(driver, &plan.oracle, Traced::New, focus.map(Focus::lines));
    let mut search = Search::new(runner, generator, budget);
    let earlier = context.corpus.iter().flat_map(|input| serde_json::from_slice(input));
    let earlier: Vec<Case> = earlier.filter(|case| plan.may_make(case)).collect();
    let is_growing = search.run(&earlier, &mut results)?;
    let (edges, lines) = (search.runner.edges, catalogue.measure(&search.runner.lines));
    drop(search.runner);
    let Found {
        executions, explored, passes, corpus, harmless, mut suspects, asides, hits, ..
    } = search.found;
    let is_parser = corpus.len() > 2 && asides.iter().any(|(_, why)| why == REFUSES);
    for (what, why) in asides {
        results.put_part_aside(&what, &why);
    }

    let why_no_pass = {
        let reasons = results.not_examined.iter().chain(&results.set_aside);
        let failures = suspects.iter().map(|(_, failure)| format!(": each met {failure}"));
        let why = failures.chain(reasons.map(|note| format!(": {}", note.why))).next();
        format!("no call that was tried went through{}", why.unwrap_or_default())
    };
    // A module's function that has parameters also has its own search, which reports this gap.
    let is_alone =
        |one: &&Signature| !matches!(entry, Callable::Module(..)) || one.parameters.is_empty();
    let idle = plan.signatures().filter(is_alone).filter(|one| !harmless.contains_key(&one.name));
    let idle =
        idle.map(|one| Note::new(one.name.to_string(), "no call that was tried went through"));
    for Note { what, why } in idle.chain(plan.left_out.iter().cloned()) {
        results.not_examined.insert(results.note(&what, &why));
    }
    let has_no_pass = passes == 0 && harmless.is_empty();
    let harmless = harmless.into_values().chain(corpus.iter().cloned()).collect();
    let replayer =
        Replayer::new(&plan, driver, catalogue, focus, harmless, context).of_parser(is_parser);
    let mut meter = Timer::new(&replayer);
    let candidates = match (&plan.oracle, focus) {
        (Oracle::None, None) => meter.candidates(&corpus, &lines.files_run(), pass)?,
        // The search of a change has time only for failures, and only if it had more than a second.
        (Oracle::None, Some(focus)) if pass == 1 && focus.cpu_seconds(entry, pass) > 1.0 => {
            meter.look_for_failures(&hits, focus.cpu_seconds(entry, pass) / 8.0)?;
            Vec::new()
        }
        _ => Vec::new(),
    };
    let scale = driver.project.runtime().scale;
    let slow = growth::search(&mut meter, &candidates, scale, context.until(growth::time(pass)))?;
    suspects.append(&mut meter.failures);
    growth::submit(&meter, slow, &driver.project.shared(), context, &mut results)?;
    // One slow pattern hides those that run after it, and the next pass leaves it out.
    let is_growing = is_growing || results.candidates() > 0;
    let (suspects, time_for_old) = match focus {
        Some(focus) => {
            (replayer.compare(suspects, focus, &mut results)?, focus.time_for_old_failures())
        }
        None => {
            let plain = |(case, fault)| replayer.suspect(case, fault, OnBase::Unknown);
            (suspects.into_iter().map(plain).collect::<Vec<Suspect<_>>>(), Duration::ZERO)
        }
    };
    let has_news = fuzz::triage(&replayer, suspects, time_for_old, context, &mut results)?;
    if has_no_pass && results.candidates() == 0 {
        return Ok(results.into_unable(why_no_pass));
    }

    let still_growing = is_growing && !(has_news && focus.is_some());
    let explored = explored.unwrap_or_default();
    let engine = match driver.project.runtime().explorer.filter(|_| explored > 0) {
        Some(explorer) => format!("{ENGINE} and {explorer}"),
        None => ENGINE.to_owned(),
    };
    let executions = executions + explored;
    let effort = Effort { engine, executions, edges, still_growing, lines, ..Effort::default() };
    let mut classes = vec![BugClass::Crash, BugClass::Resources];
    classes.extend(matches!(plan.oracle, Oracle::RoundTrip(_)).then_some(BugClass::Encoding));
    classes.extend((!plan.then.is_empty()).then_some(BugClass::State));
    let mut work =
        results.into_work(effort, classes, files.into_iter().map(String::from).collect());
    if !plan.signatures().all(|one| one.declared) {
        work.notes.summary += " The types of some arguments were guessed.";
    }
    work.artifacts.extend([corpus::pack(corpus.iter().flat_map(serde_json::to_vec).collect())]);
    Ok(work)
}
