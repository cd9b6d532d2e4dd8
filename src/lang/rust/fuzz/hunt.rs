//! Runs one search from start to end, and reports its result.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::before::{Base, Comparison};
use super::binary::Binary;
use super::coverage::LineTable;
use super::entry::Slot;
use super::harness::Harness;
use super::search::{self, Judge, Plan, SearchResult};
use super::triage::Triage;
use super::value::{self, Value};
use super::verdicts::Verdicts;
use crate::base::text;
use crate::fuzz::{SearchContext, corpus};
use crate::lang::rust::cargo::Project;
use crate::lang::rust::fuzz::seeds::{self, Seeds};
use crate::record::{BugClass, Effort, Files, Level, Location, Outcome};
use crate::work::Work;

pub struct HuntResult {
    pub verdicts: Verdicts,
    pub effort: Effort,
    /// The minimised corpus.
    pub corpus: Vec<Vec<u8>>,
}

/// The limits and context of one search.
pub struct Scope<'a> {
    /// The package's folder, from which seeds are taken.
    pub folder: &'a str,
    pub pass: u32,
    pub until: Instant,
    pub comparison: Option<Comparison<'a>>,
}

impl Scope<'_> {
    pub fn of_suite(until: Instant) -> Self {
        Self { folder: "", pass: 1, until, comparison: None }
    }

    /// The seeds from the package's files, plus the literals in the change's patch, including its removed
    /// lines.
    pub fn seeds(&self, context: &SearchContext) -> Seeds {
        let mut seeds = seeds::harvest(context.checkout, self.folder);
        if let Some(comparison) = &self.comparison {
            seeds.add_literals_of(&comparison.focus.change.patch);
        }
        seeds
    }

    pub fn effort(&self, table: &LineTable) -> Option<Duration> {
        Some(self.comparison?.focus.effort(table))
    }
}

/// Runs the search. In changed code, it then looks for new failures that old ones were hiding.
pub fn search(
    binary: &Binary,
    table: &LineTable,
    plan: &Plan,
    base: Option<&Base>,
    judge: &mut dyn Judge,
) -> Result<SearchResult> {
    let mut searched = search::run(binary, plan, judge)?;
    match base {
        Some(base) if base.focus.is_in(table) => base.unmask(binary, plan, &searched, judge)?,
        Some(_) => searched.effort.still_growing = false,
        None => {}
    }
    Ok(searched)
}

/// Searches one call's arguments.
pub fn call(harness: &Harness, scope: &Scope, context: &SearchContext) -> Result<HuntResult> {
    let entry = harness.entry;
    let has_data = entry.slots.iter().any(|slot| slot.shape.is_data());
    let seeds = if has_data { scope.seeds(context) } else { Seeds::default() };
    let as_input = |seed: &[u8]| {
        let fill = |slot: &Slot| match slot.shape.is_data() {
            true => Value::from_field(&slot.shape, seed, false),
            false => Value::plain(&slot.shape),
        };
        value::encode(&entry.slots, &entry.slots.iter().map(fill).collect::<Vec<_>>())
    };
    let inputs = seeds.inputs.iter().map(Vec::as_slice).chain([b"".as_slice()]).map(as_input);
    // Try the largest sizes first. Otherwise sizes that are slow but not fatal can use up a slice before
    // any fails.
    let limits = value::at_limits(&entry.slots);
    let inputs = inputs.chain(limits.iter().map(|values| value::encode(&entry.slots, values)));
    let table = LineTable::read(&harness.binary)?;
    let is_thorough = entry.priority == Level::High || scope.pass > 1 || scope.comparison.is_some();
    let plan = Plan {
        until: scope.until,
        effort: scope.effort(&table),
        executions: context.executions,
        thorough: is_thorough && !entry.slots.is_empty(),
        pass: scope.pass,
        seed: context.seed,
        inputs: inputs.chain(context.corpus.iter().cloned()).collect(),
        words: seeds.words,
        longest_input: seeds::LONGEST_INPUT,
        sizes: entry.size_mask(),
    };
    let build = |project: &Project| {
        Ok(Harness::build(context.sandbox, project, entry)?.map(|one| one.binary))
    };
    let base = scope.comparison.map(|comparison| Base::new(context.sandbox, comparison, build));
    let mut triage = Triage::new(harness, base.as_ref(), context);
    let searched = search(&harness.binary, &table, &plan, base.as_ref(), &mut triage)?;
    let verdicts = triage.finish()?;
    let called = (entry.check.is_none() && verdicts.call_was_reached).then_some(&entry.location);
    HuntResult::measure(&harness.binary, &table, searched, verdicts, called, context)
}

impl HuntResult {
    pub fn measure(
        binary: &Binary,
        table: &LineTable,
        searched: SearchResult,
        mut verdicts: Verdicts,
        called: Option<&Location>,
        context: &SearchContext,
    ) -> Result<Self> {
        let (corpus, lines) = table.measure(binary, &searched, called, context.checkout)?;
        if searched.was_cut_short {
            let why = "its search was cut short by a failure that ends the process, which may hide others";
            verdicts.results.note_unfinished(why);
        }
        if searched.dropped_panics {
            let why = "it panics in more places than one search keeps, so some were not judged";
            verdicts.results.note_missing(why);
        }
        Ok(Self { verdicts, effort: Effort { lines, ..searched.effort }, corpus })
    }

    /// Builds the task's result. `classes` are the kinds of bug that the harness could detect, besides
    /// crashes and exhaustion.
    pub fn into_work(self, location: &Location, classes: &[BugClass]) -> Work {
        let Self { verdicts, effort, corpus } = self;
        if !verdicts.call_was_reached {
            let why = "no input got past the constructors that its arguments need";
            return verdicts.results.into_unable(why);
        }
        let classes = [&[BugClass::Crash, BugClass::Resources], classes].concat();
        let work =
            verdicts.results.into_work(effort, classes, Vec::from_iter(location.file.clone()));
        Work { artifacts: Files::from([corpus::pack(corpus)]), ..work }
    }
}

pub fn does_not_compile(mut sources: Files, errors: &str) -> Work {
    let first = text::one_line(errors.lines().next().unwrap_or_default(), 200);
    sources.insert("errors.txt".to_owned(), text::clip(errors, 8000).into_bytes());
    Work {
        artifacts: sources,
        ..Work::ended(Outcome::Unable, format!("its harness does not compile: {first}"))
    }
}
