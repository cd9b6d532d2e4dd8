//! Replays, simplifies and renders the cases of one search, for triage.

use std::cell::RefCell;

use anyhow::Result;

use super::catalogue::Catalogue;
use super::driver::Driver;
use super::failure::{Failure, Kind};
use super::focus::Focus;
use super::plan::Plan;
use super::program::{Program, Run};
use super::runner::{Oracle, Runner, Traced};
use super::shape::Signature;
use super::value::{Case, simpler_cases};
use super::{rank, write_up};
use crate::fuzz::{Backend, Excuse, Limits, OnBase, Replayed, SearchContext, Suspect, WriteUp};
use crate::lang::script::documented::Raised;
use crate::record::Trigger;

const MOST_CONTROLS: usize = 60;

pub struct Replayer<'a> {
    pub plan: &'a Plan,
    pub driver: &'a Driver<'a>,
    pub catalogue: &'a Catalogue,
    focus: Option<&'a Focus<'a>>,
    /// Cases that probably pass, from which controls are chosen.
    harmless: Vec<Case>,
    /// Whether the search saw the function reach its own checks of the data, and refuse it there.
    is_parser: bool,
    pub context: &'a SearchContext<'a>,
    runner: RefCell<Runner<'a>>,
    /// Under `--diff`, runs cases on the revision from before the change.
    pub base: Option<RefCell<Runner<'a>>>,
}

pub fn size(case: &Case) -> usize {
    serde_json::to_string(case).map_or(0, |text| text.len())
}

impl<'a> Replayer<'a> {
    pub fn new(
        plan: &'a Plan,
        driver: &'a Driver<'a>,
        catalogue: &'a Catalogue,
        focus: Option<&'a Focus<'a>>,
        harmless: Vec<Case>,
        context: &'a SearchContext<'a>,
    ) -> Self {
        let runner =
            |driver| Runner::new(driver, &plan.oracle, Traced::None, focus.map(Focus::lines));
        let (runner, base) = (runner(driver).into(), focus.map(|focus| runner(&focus.base).into()));
        Self { plan, driver, catalogue, focus, harmless, is_parser: false, context, runner, base }
    }

    pub fn of_parser(self, is_parser: bool) -> Self {
        Self { is_parser, ..self }
    }

    /// A failure of the search, with its entry point as the gate would record it.
    pub fn suspect(&self, case: Case, mut fault: Failure, on_base: OnBase) -> Suspect<Self> {
        let entry = |one: &Signature| Some(format!("{}:{}", one.file.as_ref()?, one.name.last()));
        fault.entry = self.signature(&fault.callee).and_then(entry);
        Suspect { case: case.into(), fault, on_base }
    }

    fn signature(&self, name: &str) -> Option<&Signature> {
        self.plan.signatures().find(|one| one.name.to_string() == name)
    }

    /// Whether the docs of the first or the last function of a case speak of its exception.
    pub fn is_documented(&self, case: &Case, failure: &Failure) -> bool {
        let ends = [case.first(), case.last()];
        let is_end = |one: &&Signature| ends.iter().flatten().any(|call| call.name == one.name);
        let (runtime, types) = (self.driver.project.runtime(), std::slice::from_ref(&failure.name));
        let raised = Raised { runtime, types, is_deliberate: false };
        self.plan.signatures().filter(is_end).any(|one| raised.documented_in(&one.doc).is_some())
    }
}

impl Backend for Replayer<'_> {
    type Case = Run;
    type Fault = Failure;

    /// Each hang takes seconds, and many methods often share one.
    const MOST_SLOW: usize = 2;
    /// One mistake often breaks every method of a class, and each takes seconds to write up.
    const MOST_REGRESSIONS: usize = 3;

    fn replay(&self, runs: &[Run], limits: Limits) -> Result<Vec<Replayed<Self>>> {
        let cases: Vec<Case> = runs.iter().map(|run| run.case.clone()).collect();
        let executions = match limits.is_isolated {
            true => Runner::new(self.driver, &self.plan.oracle, Traced::None, None)
                .run(&cases, limits.timeout)?,
            false => self.runner.borrow_mut().run(&cases, limits.timeout)?,
        };
        let replayed = cases.into_iter().zip(executions).map(|(mut case, execution)| {
            let uses = execution.uses();
            match execution.failure() {
                _ if execution.passed() => Replayed::Passed(Run { case, uses }),
                Some(failure) if failure.excuse.is_none() || self.focus.is_some() => {
                    case.truncate(uses.len() + 1);
                    let uses = uses.into_iter().chain([failure.used]).collect();
                    Replayed::Failed(Run { case, uses }, failure.clone())
                }
                _ => Replayed::Neither,
            }
        });
        Ok(replayed.collect())
    }

    fn first_handled(&self, runs: &[Run]) -> Result<Option<usize>> {
        let cases: Vec<Case> = runs.iter().map(|run| run.case.clone()).collect();
        Ok(self.run_on_base(&cases)?.iter().position(|execution| execution.is_handled()))
    }

    fn size(&self, run: &Run) -> usize {
        size(&run.case)
    }

    fn simpler(&self, run: &Run) -> impl Iterator<Item = Run> {
        simpler_cases(&run.case).into_iter().map(Run::from)
    }

    /// The case with an earlier call left out, or with other arguments for its last.
    fn controls(&self, failing: &Run) -> impl Iterator<Item = Run> {
        let case = &failing.case;
        let (kept, last) =
            (usize::from(case.iter().any(|one| one.name.is_method())), case.len() - 1);
        let shorter = (kept..last).map(|at| [&case[..at], &case[at + 1..]].concat());
        let others = self.harmless(failing).into_iter().take(3);
        let ends = others.filter_map(|mut other| other.case.pop());
        shorter.chain(ends.map(move |end| [&case[..last], &[end]].concat())).map(Run::from)
    }

    /// The shortest cases that end in a call of the same function.
    fn harmless(&self, failing: &Run) -> Vec<Run> {
        let name = failing.case.last().map(|call| &call.name);
        let up_to_it = |other: &Case| {
            Some(other[..=other.iter().position(|call| Some(&call.name) == name)?].to_vec())
        };
        let mut others: Vec<Case> = self.harmless.iter().filter_map(up_to_it).collect();
        others.sort_by_cached_key(size);
        others.truncate(MOST_CONTROLS);
        others.extend(matches!(self.plan.oracle, Oracle::State(_)).then(Vec::new));
        others.into_iter().map(Run::from).collect()
    }

    /// With no passing control, only the declared types can show that a new function's call is valid. A parser
    /// may accept nothing that the search can make, but should refuse bad data as it does other data.
    fn needs_no_control(&self, suspect: &Suspect<Self>) -> bool {
        let case = &suspect.case.case;
        let gets_only_data = matches!(&case[..], [call] if call.arguments.len() == 1 && call.arguments[0].value.data().is_some());
        match self.focus {
            Some(_) => case.iter().all(|call| call.declared),
            None => self.is_parser && gets_only_data && suspect.fault.kind == Kind::Exception,
        }
    }

    fn excuse(&self, suspect: &Suspect<Self>) -> Result<Option<Excuse>> {
        let is_excused =
            !suspect.is_regression() && self.is_documented(&suspect.case.case, &suspect.fault);
        let why = format!("its documentation speaks of {}", suspect.fault.name);
        Ok(is_excused.then_some(Excuse::NotABug(why)))
    }

    fn misuse(&self, shrunk: &Suspect<Self>, _: &[Suspect<Self>]) -> Result<Option<&'static str>> {
        let is_guess = shrunk.fault.kind == Kind::Exception
            && rank::has_guessed_option(self.plan, &shrunk.case.case);
        Ok(is_guess.then_some("it needs an option whose type is only a guess"))
    }

    fn write_up(
        &self,
        suspect @ Suspect { case, fault, .. }: &Suspect<Self>,
        control: Option<&Run>,
    ) -> Result<Result<WriteUp, String>> {
        let program = Program {
            oracle: &self.plan.oracle,
            imported: &self.catalogue.imported,
            failure: fault,
            is_growth: false,
            failing: case.clone(),
            control: control.cloned().unwrap_or_default(),
        };
        let mut written = write_up::of_calls(&program, self.driver.project);
        written.location = self.signature(&fault.function).map(Signature::location);
        if control.is_none() && self.focus.is_none() {
            written.trigger = Some(Trigger::Data);
        } else if written.trigger.is_none() {
            written.trigger = Some(rank::trigger(self, suspect, control)?);
        }
        write_up::confirm(written, fault, self.driver.project, self.context)
    }
}
