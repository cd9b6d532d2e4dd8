//! Fuzzing a Go module.
//!
//! The `listing` comes from `support/lister`, which reads types with go/types. `source` writes a test
//! package around `support/harness`, and `binary` builds and runs it. A `search` alternates between that
//! harness's sifting of seeds and Go's own engine, and `hunt` hands the failures to triage.

mod binary;
mod case;
mod coverage;
mod crash;
mod excuses;
mod growth;
mod hunt;
mod listing;
mod reader;
mod search;
mod source;
mod suite;

use anyhow::Result;

use super::project::Project;
use crate::fuzz::against::Reader;
use crate::fuzz::{Engine, Listed, Listing, Results, SearchContext, corpus};
use crate::record::{BugClass, Files, Harness, HarnessKind, Outcome, Subject};
use crate::sandbox::Sandbox;
use crate::work::Work;
use binary::Binary;
use hunt::Hunt;
use listing::Target;

impl Engine for Project {
    fn prepare_engine(&self, sandbox: &Sandbox) -> Result<()> {
        listing::of(self, sandbox)?;
        binary::prepare(self, sandbox)
    }

    fn list(&self, subject: &Subject, context: &SearchContext) -> Result<Listing> {
        let (mut all, listed) = (Listing::default(), listing::of(self, context.sandbox)?);
        let is_wanted = |module: &str| !matches!(subject, Subject::Area(name) if name != module);
        for module in self.packages.iter().filter(|one| is_wanted(&one.name)) {
            all.skip_programs(&module.programs);
        }
        for package in listed.into_iter().filter(|one| is_wanted(&one.module)) {
            all.searches.extend(package.entries.iter().map(|entry| Listed {
                kind: match entry.target {
                    Target::Call(_) => HarnessKind::Call,
                    Target::Test(_) => HarnessKind::Test,
                },
                package: package.module.clone(),
                name: entry.name.clone(),
                location: entry.location(),
                priority: entry.priority(),
            }));
            all.not_examined.extend(package.notes);
        }
        Ok(all)
    }

    fn hunt(&self, wanted: &Harness, context: &SearchContext) -> Result<Work> {
        let listed = listing::of(self, context.sandbox)?;
        let Some((package, entry)) = listing::find(&listed, &wanted.package, &wanted.entry) else {
            return Ok(Work::ended(Outcome::Unable, "it is no entry point of the target"));
        };
        let binary = match Binary::shared(self, context.sandbox, package, entry)? {
            Ok(binary) => binary,
            Err(errors) => return Ok(Work::ended(Outcome::Unable, binary::summary(&errors))),
        };
        let mut results = Results::new(&entry.name, context);
        let (hunt, until) = (Hunt::new(binary, context), context.search_until(wanted.pass));
        let searched = match hunt.run(wanted.pass, until, &mut results)? {
            Ok(searched) => searched,
            Err(why) => return Ok(results.into_unable(why)),
        };
        let (mut effort, mut classes) =
            (searched.effort, vec![BugClass::Crash, BugClass::Resources]);
        let mut examined = vec![entry.file.clone()];
        if let Target::Test(test) = &entry.target {
            classes.extend(test.judges_results().then_some(BugClass::Logic));
            examined = effort.lines.files_run();
            if examined.is_empty() && !results.has_failure() {
                effort.vacuous = Some("it runs no line of the target".to_owned());
            }
        }
        let inputs = searched.corpus.iter().map(case::Case::to_bytes).collect();
        let work = results.into_work(effort, classes, examined);
        Ok(Work { artifacts: Files::from([corpus::pack(inputs)]), ..work })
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
        suite::run(self, suite, context)
    }
}
