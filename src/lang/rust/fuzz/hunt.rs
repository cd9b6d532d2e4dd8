//! The steps of a search that one call and a sequence share.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::before::{Base, Comparison};
use super::binary::Binary;
use super::collector::Collector;
use super::coverage::LineTable;
use super::program::{Builds, Program};
use super::search::{self, Plan, SearchResult};
use super::seeds::{self, Seeds};
use crate::base::text;
use crate::fuzz::{self, Results, SearchContext, Suspect, corpus};
use crate::lang::rust::cargo::Project;
use crate::record::{BugClass, Effort, Files, Location, Outcome};
use crate::work::Work;

/// The limits and context of one search.
pub struct Scope<'a> {
    /// The package's folder, from which seeds are taken.
    pub folder: &'a str,
    pub pass: u32,
    pub until: Instant,
    pub comparison: Option<Comparison<'a>>,
}

/// A search whose failures are still to be triaged.
pub struct Hunt {
    table: LineTable,
    searched: SearchResult,
}

pub struct HuntResult {
    pub effort: Effort,
    /// The minimised corpus.
    pub corpus: Vec<Vec<u8>>,
    call_was_reached: bool,
}

impl<'a> Scope<'a> {
    pub fn of_suite(until: Instant) -> Self {
        Self { folder: "", pass: 1, until, comparison: None }
    }

    /// `build` compiles the same harness against the code before the change, if there is one.
    pub fn builds(
        &self,
        binary: Binary,
        build: impl Fn(&Project) -> Result<Result<Binary, String>> + 'a,
        context: &'a SearchContext<'a>,
    ) -> Builds<'a> {
        let base = self.comparison.map(|comparison| Base::new(context.sandbox, comparison, build));
        Builds { binary, base, context }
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

    /// A quick search from these inputs, and from the corpus of earlier hunts.
    pub fn plan(&self, inputs: impl Iterator<Item = Vec<u8>>, context: &SearchContext) -> Plan {
        Plan {
            until: self.until,
            effort: None,
            executions: context.executions,
            thorough: false,
            pass: self.pass,
            seed: context.seed,
            inputs: inputs.chain(context.corpus.iter().cloned()).collect(),
            words: Vec::new(),
            longest_input: seeds::LONGEST_INPUT,
            sizes: 0,
        }
    }
}

impl Hunt {
    /// Runs the search. In changed code, it then looks for new failures that old ones were hiding.
    pub fn search(collector: &mut Collector<impl Program>, plan: Plan) -> Result<Self> {
        let Builds { binary, base, .. } = collector.program.builds();
        let table = LineTable::read(binary)?;
        let focus = base.as_ref().map(|base| base.comparison.focus);
        let plan = Plan { effort: focus.map(|focus| focus.effort(&table)), ..plan };
        let mut searched = search::run(binary, &plan, collector)?;
        match base.as_ref().zip(focus) {
            Some((base, focus)) if focus.is_in(&table) => {
                base.unmask(binary, &plan, &searched, collector)?;
            }
            Some(_) => searched.effort.still_growing = false,
            None => {}
        }
        Ok(Self { table, searched })
    }

    /// Triages the failures, and measures the lines. `called` is as in [`LineTable::measure`].
    pub fn finish<P: Program>(
        self,
        program: &P,
        suspects: Vec<Suspect<P>>,
        call_was_reached: bool,
        called: Option<&Location>,
        results: &mut Results,
    ) -> Result<HuntResult> {
        let (Self { table, searched }, Builds { binary, base, context }) = (self, program.builds());
        let focus = base.as_ref().map(|base| base.comparison.focus);
        let time_for_old = focus.map_or(Duration::ZERO, |focus| focus.time_for_old_failures());
        fuzz::triage(program, suspects, time_for_old, context, results)?;
        let (corpus, lines) = table.measure(binary, &searched, called, context.checkout)?;
        if searched.was_cut_short {
            let why = "its search was cut short by a failure that ends the process, which may hide others";
            results.note_unfinished(why);
        }
        if searched.dropped_panics {
            let why = "it panics in more places than one search keeps, so some were not judged";
            results.note_missing(why);
        }
        Ok(HuntResult { effort: Effort { lines, ..searched.effort }, corpus, call_was_reached })
    }
}

impl HuntResult {
    /// Builds the task's result. `classes` are the kinds of bug that the harness could detect, besides
    /// crashes and exhaustion.
    pub fn into_work(self, results: Results, classes: &[BugClass], examined: Vec<String>) -> Work {
        if !self.call_was_reached {
            let why = "no input got past the constructors that its arguments need";
            return results.into_unable(why);
        }
        let classes = [&[BugClass::Crash, BugClass::Resources], classes].concat();
        let work = results.into_work(self.effort, classes, examined);
        Work { artifacts: Files::from([corpus::pack(self.corpus)]), ..work }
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
