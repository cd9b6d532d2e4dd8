//! Fuzzing a Python or Node package.
//!
//! A `driver` in the target's language makes a `catalogue`, searches, and replays. A `hunt` gives the
//! driver a `plan`, and `triage` shrinks each failure and writes its `program`. Property tests go through
//! `properties` instead. Both end in `verdicts`. Under `--diff` a hunt is aimed at the `change`.

mod catalogue;
mod change;
pub mod driver;
mod hunt;
mod literals;
mod loading;
mod plan;
pub mod program;
mod properties;
mod shape;
mod triage;
pub mod value;
mod verdicts;
mod write_up;

use anyhow::Result;

use crate::base::text;
use crate::fuzz::{Engine, SearchContext};
use crate::lang::script::Scripted;
use crate::record::{Files, Harness, Location, Note, Notes, Outcome, Statement, Subject};
use crate::sandbox::Sandbox;
use crate::work::Work;
use catalogue::{Callable, Catalogue, Unloaded};
use change::Focus;
use driver::Driver;
use plan::Planner;
use properties::Properties;
use verdicts::Verdicts;

/// The target before the change, under `--diff`.
fn open_base(project: &dyn Scripted, context: &SearchContext) -> Result<Option<Box<dyn Scripted>>> {
    context.before.map(|before| project.open_base(before)).transpose()
}

/// Opens the driver and the catalogue, and also a `Focus` if there is a base revision.
fn open<'a>(
    project: &'a dyn Scripted,
    base: Option<&'a dyn Scripted>,
    context: &SearchContext<'a>,
) -> Result<(Driver<'a>, Catalogue, Option<Focus<'a>>)> {
    let (driver, catalogue) = Driver::open(project, context.sandbox, base.is_some())?;
    let Some((before, base)) = context.before.zip(base) else {
        return Ok((driver, catalogue, None));
    };
    let focus = Focus::open(before.change, driver.of_revision(base), &driver, &catalogue)?;
    Ok((driver, catalogue, Some(focus)))
}

impl<Project: Scripted> Engine for Project {
    fn prepare_engine(&self, sandbox: &Sandbox) -> Result<()> {
        self.fetch_engine(sandbox)?;
        Driver::open(self, sandbox, false).map(drop)
    }

    fn recon(&self, _: &Subject, context: &SearchContext) -> Result<Work> {
        let base = open_base(self, context)?;
        let (_, catalogue, focus) = open(self, base.as_deref(), context)?;
        let planner =
            Planner { catalogue: &catalogue, driver: None, words: &[], focus: focus.as_ref() };
        let mut work = Work::done(Notes::default());
        let programs = self.package().programs.iter();
        let mut gaps: Vec<Note> = programs
            .map(|name| Note::new(name, "it is a program, and the fuzzer calls only libraries"))
            .chain(catalogue.out_of_reach.iter().cloned())
            .chain(catalogue.without_search())
            .chain(catalogue.unloaded.iter().map(Unloaded::note))
            .collect();
        for entry in catalogue.entries(focus.is_some()) {
            match planner.plan(&entry)? {
                Err(why) if !matches!(entry, Callable::Test(_) | Callable::Loading(_)) => {
                    gaps.push(Note::new(entry.name(), why))
                }
                plan => {
                    let nearest = focus.as_ref().zip(plan.ok());
                    let nearest = nearest.and_then(|(focus, plan)| focus.nearest_place(&plan));
                    let place = nearest.unwrap_or_else(|| entry.location());
                    work.hypotheses.push(hypothesis(&entry, place, &self.package().name, context));
                }
            }
        }
        let tidy =
            |note: Note| Note::new(text::one_line(&note.what, 200), text::one_line(&note.why, 400));
        // Under `--diff` each unloaded module gets its own hunt, which tries to load it on the base.
        let unloaded = catalogue.unloaded.iter().filter(|_| focus.is_none());
        work.notes.missing = unloaded.map(Unloaded::note).map(tidy).collect();
        work.notes.not_examined = gaps.into_iter().map(tidy).collect();
        Ok(crate::fuzz::summarize_recon(
            work,
            "no public function takes arguments that can be made",
        ))
    }

    fn hunt(&self, harness: &Harness, context: &SearchContext) -> Result<Work> {
        let base = open_base(self, context)?;
        let (driver, catalogue, focus) = open(self, base.as_deref(), context)?;
        match catalogue.entries(true).iter().find(|entry| entry.name() == harness.entry) {
            Some(Callable::Test(test)) => {
                Properties::own(test, harness.pass).run(&driver, &catalogue, context)
            }
            Some(entry @ Callable::Loading(unloaded)) => match &focus {
                Some(focus) => {
                    unloaded.hunt(focus, &catalogue, Verdicts::new(entry.name(), &driver, context))
                }
                None => Ok(Work::ended(Outcome::Unable, unloaded.note().why)),
            },
            Some(entry) => {
                hunt::hunt(entry, harness.pass, &driver, &catalogue, focus.as_ref(), context)
            }
            None => Ok(Work::ended(Outcome::Unable, "it is no entry point of the target")),
        }
    }

    fn run_suite(&self, suite: &Files, context: &SearchContext) -> Result<Work> {
        let (driver, catalogue) = Driver::open(self, context.sandbox, false)?;
        Properties::of_suite(suite, self.runtime()).run(&driver, &catalogue, context)
    }
}

fn hypothesis(
    entry: &Callable,
    mut location: Location,
    package: &str,
    context: &SearchContext,
) -> Statement {
    const ACCIDENT: &str = "an exception that is no refusal, a hang or a memory blow-up";
    let name = text::one_line(&entry.name(), 200);
    let (class, invariant, mechanism, success) = match entry {
        Callable::Function(_) => (
            "crash",
            format!("`{name}` returns for every input, or refuses it on purpose"),
            "some argument reaches code that does not expect it",
            ACCIDENT,
        ),
        Callable::Class(..) | Callable::Module(..) => (
            "state",
            format!("no sequence of {name} fails by accident"),
            "an earlier call leaves a state that a later one does not expect",
            ACCIDENT,
        ),
        Callable::RoundTrip(..) => (
            "round-trip",
            format!("{name} gives the value back"),
            "the two disagree on some value",
            "another value or an error comes back",
        ),
        Callable::Loading(_) => (
            "crash",
            format!("{name} succeeds, if it did before the change"),
            "code that runs as the module loads has changed",
            "an error as it loads",
        ),
        Callable::Test(_) => (
            "property",
            format!("the target's own test {name} passes for every input"),
            "a longer search reaches an input that its usual runs do not",
            "the test fails",
        ),
    };
    // The file may have been generated by the build, and so not be in the checkout.
    location.file = location.file.filter(|file| context.checkout.join(file).is_file());
    Statement {
        location: Some(location),
        class: Some(class.to_owned()),
        invariant,
        mechanism: mechanism.to_owned(),
        success: success.to_owned(),
        dedup: text::one_line(&name, 100),
        priority: Some(entry.priority()),
        harness: Some(Harness { package: package.to_owned(), entry: entry.name(), pass: 1 }),
    }
}
