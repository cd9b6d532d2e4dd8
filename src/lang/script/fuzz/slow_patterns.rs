//! Finds the regular expressions that are slow by themselves, and puts the texts that make them so into the
//! calls that run them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use indexmap::IndexMap;

use super::backend::Replayer;
use super::catalogue::{Callable, Catalogue};
use super::driver::Driver;
use super::growth::{Site, Timer, sites};
use super::hunt::ENGINE;
use super::patterns::{self, Pattern};
use super::plan::{Plan, Planner};
use super::runner::{Oracle, Runner, Traced};
use super::shape::{Shape, Signature};
use super::value::{Call, Case, Value};
use crate::fuzz::growth::{self, Candidate, NOTABLE};
use crate::fuzz::pump::{self, Part, Pump};
use crate::fuzz::{Results, SearchContext, spread};
use crate::lang::script::Runtime;
use crate::record::{BugClass, Effort, Id};
use crate::work::Work;

/// How many of the cases that run a slow pattern get its pumps, and at how many of their tokens.
const CASES_OF_A_PATTERN: usize = 4;
const MOST_PLACES: usize = 14;
const PUMPS_OF_A_PATTERN: usize = 4;
/// The limit on the patterns with one key that are tried.
const MOST_ALIKE: usize = 2;
/// The limit on the texts with which each function of a package is called.
const MOST_TEXTS: usize = 12;
const TIMEOUT: Duration = Duration::from_millis(50);
/// The time for each step of the search of a whole package.
const STEP_TIME: Duration = Duration::from_secs(8);

/// The pumps on which each pattern is slow by itself. Most searches of a target run the same patterns.
static SLOW_PUMPS: LazyLock<Mutex<HashMap<Pattern, Vec<Pump>>>> = LazyLock::new(Mutex::default);

/// Patterns, each with the cases that may run it.
type Users<'a> = IndexMap<Pattern, Vec<&'a Case>>;

/// The dedup key of a pattern's finding. Patterns that differ only in their numbers share one, since a target
/// may build its pattern from an option.
pub fn key(pattern: &Pattern) -> String {
    let text = pattern.text.replace(|one: char| one.is_ascii_digit() || one == '-', "");
    format!("growth-of-pattern-{}", Id::of(text).short())
}

/// Whether a pattern has been seen to be slow by itself.
pub fn is_slow(pattern: &Pattern) -> bool {
    SLOW_PUMPS.lock().is_ok_and(|known| known.get(pattern).is_some_and(|pumps| !pumps.is_empty()))
}

/// Finds the patterns that each case runs. One that is written in `files` gets the first case even if no case
/// ran it, since it may need only the right text.
pub fn users<'a>(
    replayer: &Replayer,
    cases: &'a [Case],
    files: &[String],
    until: Instant,
) -> Result<Users<'a>> {
    let mut tracer = Runner::new(replayer.driver, &Oracle::None, Traced::Patterns, None);
    let (mut users, mut rest) = (Users::new(), cases);
    while !rest.is_empty() && Instant::now() < until {
        let executions = tracer.run(rest, TIMEOUT)?;
        let done;
        (done, rest) = rest.split_at(executions.len().max(1));
        for (case, execution) in done.iter().zip(executions) {
            execution
                .patterns
                .into_iter()
                .for_each(|pattern| users.entry(pattern).or_default().push(case));
        }
    }
    for source in replayer.catalogue.usage.patterns.iter().filter(|one| files.contains(&one.file)) {
        if users
            .keys()
            .all(|pattern| !pattern.text.ends_with(source.text.trim_start_matches("(?x)")))
        {
            users.insert(
                Pattern { text: source.text.clone(), ..Pattern::default() },
                Vec::from_iter(cases.first()),
            );
        }
    }
    Ok(users)
}

/// Puts the pumps of each slow pattern into its cases, first as the whole text and then at each token.
pub fn candidates(
    replayer: &Replayer,
    timer: &mut Runner,
    users: Users,
    until: Instant,
) -> Result<Vec<Candidate<Site>>> {
    let (mut placed, mut counts) = (Vec::new(), HashMap::new());
    for (pattern, cases) in users {
        let dedup = key(&pattern);
        let count = counts.entry(dedup.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > MOST_ALIKE || replayer.context.known.contains(&dedup) {
            continue;
        }
        for (rank, pump) in slow_pumps(&pattern, replayer.driver.project.runtime(), timer, until)?
            .iter()
            .enumerate()
        {
            let chosen = spread(&cases, CASES_OF_A_PATTERN)
                .into_iter()
                .flat_map(|case| sites(case).into_iter().take(3));
            for (turn, (site, text, _)) in chosen.enumerate() {
                for (place, [before, after]) in places(&text).into_iter().enumerate() {
                    let parts = [Part::Once(before)]
                        .into_iter()
                        .chain(pump.0.clone())
                        .chain([Part::Once(after)]);
                    let candidate = Candidate {
                        site: site.clone(),
                        pump: Pump::new(parts),
                        dedup: dedup.clone(),
                        is_distinct: true,
                    };
                    placed.push(((1 + rank) * (1 + turn) * (1 + place), candidate));
                }
            }
        }
    }
    placed.sort_by_key(|(cost, _)| *cost);
    Ok(placed.into_iter().map(|(_, candidate)| candidate).collect())
}

/// Runs a pattern by itself, and returns a pump for each of its repetitions that makes it slow. After `until`
/// it returns only what is known already.
fn slow_pumps(
    pattern: &Pattern,
    runtime: &Runtime,
    timer: &mut Runner,
    until: Instant,
) -> Result<Vec<Pump>> {
    let known = SLOW_PUMPS.lock().ok().and_then(|known| known.get(pattern).cloned());
    if known.is_some() || Instant::now() >= until {
        return Ok(known.unwrap_or_default());
    }
    let (mut waiting, mut slow, mut done) =
        (patterns::pumps(&pattern.text), Vec::new(), BTreeSet::new());
    while !waiting.is_empty() && slow.len() < PUMPS_OF_A_PATTERN {
        let case = |(_, pump): &(usize, Pump)| {
            let size = (runtime.scale.length * 2 / 5 / pump.step()).max(40);
            vec![(runtime.run_pattern)(
                pattern,
                &(runtime.write_pump)(pump, false, &size.to_string()),
            )]
        };
        let executions =
            timer.run(&Vec::from_iter(waiting.iter().take(6).map(case)), 5 * NOTABLE)?;
        for ((repetition, pump), execution) in
            waiting.drain(..executions.len().max(1)).zip(executions)
        {
            if execution.seconds >= NOTABLE.as_secs_f64() && done.insert(repetition) {
                slow.push((execution.seconds, pump));
            }
        }
        waiting.retain(|(repetition, _)| !done.contains(repetition));
    }
    slow.sort_by(|one, other| other.0.total_cmp(&one.0));
    let slow = Vec::from_iter(slow.into_iter().map(|(_, pump)| pump));
    SLOW_PUMPS
        .lock()
        .iter_mut()
        .for_each(|known| drop(known.insert(pattern.clone(), slow.clone())));
    Ok(slow)
}

/// The text before and after each place at which a pump may be put, the likeliest first.
fn places(text: &str) -> Vec<[String; 2]> {
    let tokens = pump::tokens(text);
    let around = |(start, end): (usize, usize)| [tokens[..start].concat(), tokens[end..].concat()];
    let count = tokens.len();
    let inside = spread(0..count, MOST_PLACES).into_iter().flat_map(|at| [(at, at + 1), (at, at)]);
    let spans: indexmap::IndexSet<_> =
        [(0, count), (count, count)].into_iter().chain(inside).collect();
    spans.into_iter().map(around).collect()
}

/// Searches a whole package for the calls that reach its slow patterns. That is far quicker than waiting for
/// each function's own search.
pub fn hunt(driver: &Driver, catalogue: &Catalogue, context: &SearchContext) -> Result<Work> {
    let plan =
        Plan { first: Vec::new(), then: Vec::new(), oracle: Oracle::None, left_out: Vec::new() };
    let (runtime, until) = (driver.project.runtime(), context.until(STEP_TIME));
    let mut timer = Runner::new(driver, &Oracle::None, Traced::Time, None);
    let mut texts = indexmap::IndexSet::from(["abc".to_owned()]);
    let mut random = fastrand::Rng::with_seed(context.seed.into());
    for source in &catalogue.usage.patterns {
        let slow = slow_pumps(
            &Pattern { text: source.text.clone(), ..Pattern::default() },
            runtime,
            &mut timer,
            until,
        )?;
        // Code often runs a pattern only on text that looks as if it matches.
        if let Some(pump) = slow.first() {
            let matches = patterns::matches(&source.text, &mut random);
            texts.extend(
                matches.into_iter().max_by_key(|text| BTreeSet::from_iter(text.chars()).len()),
            );
            texts.insert(String::from_utf8_lossy(&pump.expand(2, |text| text.into())).into_owned());
        }
    }
    let texts = if texts.len() > 1 { spread(texts, MOST_TEXTS) } else { Vec::new() };
    let cases = calls_with(&texts, catalogue)?;
    let replayer = Replayer::new(&plan, driver, catalogue, None, Vec::new(), context);
    let users = users(&replayer, &cases, &[], context.until(STEP_TIME))?;
    let candidates = candidates(&replayer, &mut timer, users, context.until(STEP_TIME))?;

    let (mut meter, mut results) =
        (Timer::new(&replayer), Results::new(Callable::Patterns.name(), context));
    let slow = growth::search(&mut meter, &candidates, runtime.scale, context.until(STEP_TIME))?;
    growth::submit(&meter, slow, &driver.project.shared(), context, &mut results)?;
    let executions = (catalogue.usage.patterns.len() + cases.len()) as u64;
    Ok(results.into_work(
        Effort { engine: ENGINE.to_owned(), executions, ..Effort::default() },
        vec![BugClass::Resources],
        Vec::new(),
    ))
}

/// A call of each function and method with each text as its first argument, and ordinary values for the rest.
/// All of them get the first text before any gets the second.
fn calls_with(texts: &[String], catalogue: &Catalogue) -> Result<Vec<Case>> {
    let planner = Planner { catalogue, driver: None, words: &[], focus: None };
    let mut callees: Vec<(Case, Signature)> = Vec::new();
    for entry in catalogue
        .entries(false)
        .iter()
        .filter(|entry| matches!(entry, Callable::Function(_) | Callable::Class(..)))
    {
        let Ok(Plan { first, then, .. }) = planner.plan(entry)? else { continue };
        let receiver = Vec::from_iter(
            first.first().map(|maker| maker.sample(0, &texts[..texts.len().min(1)])),
        );
        callees.extend(first.into_iter().map(|one| (Vec::new(), one)));
        callees.extend(then.into_iter().map(|one| (receiver.clone(), one)));
    }
    let with = |callee: &Signature, text: &String| -> Option<Call> {
        let first = callee
            .parameters
            .first()
            .filter(|one| one.guessed || one.shape.has(&|shape| *shape == Shape::Text))?;
        let mut call = callee.sample(0, std::slice::from_ref(text));
        call.arguments.retain(|one| one.name != first.name);
        call.arguments.insert(0, first.given(Value::Text(text.clone())));
        Some(call)
    };
    let all = texts.iter().flat_map(|text| {
        callees.iter().filter_map(move |(before, callee)| {
            Some([&before[..], &[with(callee, text)?]].concat())
        })
    });
    Ok(all.collect())
}
