//! Fuzzing a C or C++ library with libFuzzer and AddressSanitizer.
//!
//! `api` reads the public functions from clang and decides how each can be called, and `fuzz_targets` finds
//! the project's own. One `harness` holds all the functions. A `hunt` runs a `search` of one of them, and
//! the `backend` hands its failures to triage. Each is tried against the library as it is `shipped` before
//! it is written up.

mod api;
mod backend;
mod coverage;
mod entry;
mod excuses;
mod fuzz_targets;
mod growth;
mod harness;
mod hunt;
mod reader;
mod replay;
mod search;
mod seeds;
mod shipped;
mod source;
mod suite;

use anyhow::Result;

use super::build::Layout;
use super::project::Project;
use crate::fuzz::against::Reader;
use crate::fuzz::{Engine, Listed, Listing, Results, SearchContext, corpus};
use crate::record::{BugClass, Files, Harness, HarnessKind, Note, Outcome, Subject};
use crate::sandbox::Sandbox;
use crate::work::Work;
use backend::Hunt;
use harness::Catalogue;
use replay::Runner;
use search::Plan;

impl Engine for Project {
    fn prepare_engine(&self, sandbox: &Sandbox) -> Result<()> {
        Catalogue::open(self, &self.layout(None, sandbox)?, sandbox).map(drop)
    }

    fn list(&self, _: &Subject, context: &SearchContext) -> Result<Listing> {
        let layout = self.layout(None, context.sandbox)?;
        let Catalogue { entries, not_examined, missing, .. } =
            Catalogue::open(self, &layout, context.sandbox)?;
        let listed = |entry: entry::Entry| Listed {
            kind: if entry.test.is_some() { HarnessKind::Test } else { HarnessKind::Call },
            package: self.package.name.clone(),
            name: entry.name,
            location: entry.location,
            priority: entry.priority,
        };
        let broken = layout.headers.broken.iter();
        let broken =
            broken.map(|note| Note::new(&note.what, format!("it does not compile: {}", note.why)));
        let not_examined = missing.iter().cloned().chain(broken).chain(not_examined).collect();
        let mut listing =
            Listing { searches: entries.into_iter().map(listed).collect(), not_examined, missing };
        listing.skip_programs(&self.package.programs);
        Ok(listing)
    }

    fn hunt(&self, wanted: &Harness, context: &SearchContext) -> Result<Work> {
        let (layout, catalogue, runner) = match open(self, &wanted.entry, context.sandbox)? {
            Ok(opened) => opened,
            Err(why) => return Ok(Work::ended(Outcome::Unable, why)),
        };
        let mut results = Results::new(&wanted.entry, context);
        let mut hunt = Hunt::new(self, &layout, runner, context);
        if let Some(why) = hunt.check_contract()? {
            return Ok(results.into_unable(why));
        }
        let plan = Plan {
            until: context.search_until(wanted.pass),
            executions: context.executions,
            pass: wanted.pass,
            seed: context.seed,
            seeds: &catalogue.seeds()?,
            corpus: context.corpus,
        };
        let searched = hunt.search(&plan, &mut results)?;
        if searched.passing.is_empty() && !results.has_failure() {
            return Ok(results.into_unable("no input got through the call"));
        }
        growth::search(&hunt, wanted.pass, &mut results)?;
        let examined = searched.effort.lines.files_run();
        let work = results.into_work(
            searched.effort,
            vec![BugClass::Crash, BugClass::Resources, BugClass::Unsound],
            examined,
        );
        Ok(Work { artifacts: Files::from([corpus::pack(searched.corpus)]), ..work })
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

/// Builds what is needed to run the entry point of this name. The inner error says why it cannot be run.
fn open<'a>(
    project: &Project,
    name: &str,
    sandbox: &'a Sandbox,
) -> Result<Result<(Layout, Catalogue, Runner<'a>), String>> {
    let layout = project.layout(None, sandbox)?;
    let catalogue = Catalogue::open(project, &layout, sandbox)?;
    Ok(catalogue.runner(name, &layout, sandbox)?.map(|runner| (layout, catalogue, runner)))
}
