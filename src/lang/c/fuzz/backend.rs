//! Replays, simplifies and writes up the failures of one search.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use anyhow::Result;

use super::entry::{Case, Form, LONGEST_INPUT, Value};
use super::excuses::{self, Facts};
use super::replay::{Answer, Bounds, Runner, Stage};
use super::shipped::Shipped;
use super::source::ENTRY_FILE;
use crate::base::text::pattern;
use crate::fuzz::{
    self, Backend, Excuse, Limits, OnBase, Replayed, SearchContext, Suspect, WriteUp,
};
use crate::lang::c::build::Layout;
use crate::lang::c::project::Project;
use crate::record::{Failure, FailureKind};
use crate::toolchain::{Blocked, CONTROL_MEMORY, MEMORY_LIMIT};

/// One search of one entry point.
pub struct Hunt<'a> {
    pub project: &'a Project,
    pub layout: &'a Layout,
    pub context: &'a SearchContext<'a>,
    pub runner: Runner<'a>,
    /// Cases that passed in the search.
    pub passing: Vec<Case>,
    /// The same entry point before the change. It is not built until there is a failure to replay.
    base: OnceCell<Option<Runner<'a>>>,
    /// For each cause that was tried against the library as it ships, a case and its failure there.
    shown: RefCell<HashMap<String, (Case, Failure)>>,
}

#[derive(Clone)]
pub struct Fault {
    pub failure: Failure,
    pub callee: String,
    pub stage: Stage,
    pub report: String,
}

impl fuzz::Fault for Fault {
    fn failure(&self) -> Failure {
        self.failure.clone()
    }

    fn callee(&self) -> &str {
        &self.callee
    }

    fn cause(&self) -> String {
        let is_placed = matches!(self.failure.kind, FailureKind::Unsound | FailureKind::Signal);
        let identity = self.failure.identity().filter(|_| is_placed);
        format!("{} {}", self.stage == Stage::Setup, identity.unwrap_or(self.failure.name()))
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.failure.signature().unwrap_or(self.failure.name()))
    }
}

impl<'a> Hunt<'a> {
    pub fn new(
        project: &'a Project,
        layout: &'a Layout,
        runner: Runner<'a>,
        context: &'a SearchContext<'a>,
    ) -> Self {
        let (passing, base, shown) = Default::default();
        Self { project, layout, context, runner, passing, base, shown }
    }

    pub fn fault(&self, answer: Answer) -> Option<Fault> {
        let mut failure = answer.failure?;
        failure.entry =
            failure.frames.last().map(|frame| format!("{}:{}", frame.file, frame.function));
        Some(Fault {
            failure,
            callee: self.runner.entry.name.clone(),
            stage: answer.stage,
            report: answer.report,
        })
    }

    /// The harness before the change, unless the function is new or takes other arguments there.
    fn base(&self) -> Result<Option<&Runner<'a>>> {
        let Some(before) = self.context.before else { return Ok(None) };
        if self.base.get().is_none() {
            let (project, entry) =
                (Project::open(before.project, before.checkout, before.recipe), &self.runner.entry);
            let opened = Blocked::unless_unbuildable(super::open(
                &project,
                &entry.name,
                self.context.sandbox,
            ))?;
            let mut base = opened.and_then(Result::ok).map(|(.., runner)| runner);
            let widths = |runner: &Runner| {
                Vec::from_iter(runner.entry.code.slots.iter().map(|one| one.form.width()))
            };
            base.take_if(|base| widths(base) != widths(&self.runner));
            base.iter_mut().for_each(|base| base.entry.code.slots.clone_from(&entry.code.slots));
            self.base.get_or_init(|| base);
        }
        Ok(self.base.get().and_then(Option::as_ref))
    }

    /// Whether a failure was to be compared with the code before the change, and could not be.
    pub fn lacks_base(&self) -> bool {
        self.base.get().is_some_and(Option::is_none)
    }

    /// What the code before the change does with a case that fails now.
    pub fn on_base(&self, case: &Case, failure: &Failure) -> Result<OnBase> {
        let Some(base) = self.base()? else { return Ok(OnBase::Unknown) };
        let answer = base.run_cases(std::slice::from_ref(case), Bounds::OF_BASE)?.remove(0);
        let function =
            |failure: &Failure| failure.frames.first().map(|frame| frame.function.clone());
        Ok(match &answer.failure {
            _ if answer.has_returned => OnBase::Handled,
            // The base has less time and memory, so running out of them there shows nothing.
            Some(old)
                if old.is_like(failure)
                    && old.origin().is_some()
                    && function(old) == function(failure) =>
            {
                OnBase::FailedAlike
            }
            _ => OnBase::Unknown,
        })
    }

    fn facts(&self, suspect: &Suspect<Self>) -> Result<Facts> {
        let (Fault { failure, stage, report, .. }, entry) = (&suspect.fault, &self.runner.entry);
        let slots = || entry.code.slots.iter();
        let is_number = |form: &Form| matches!(form, Form::Number(..));
        let ordinary =
            slots().zip(&suspect.case).map(|(slot, value)| match is_number(&slot.form) {
                true => Value::Bits(slot.form.ordinary()),
                false => value.clone(),
            });
        let ordinary = Case::from_iter(ordinary);
        let needs_number = ordinary != suspect.case
            && self.runner.run_cases(&[ordinary], Bounds::USUAL)?[0].has_returned;
        let is_idle = |name: &&String| {
            !needs_number && slots().any(|one| one.parameter == **name && is_number(&one.form))
        };
        let is_fuzzed = |name: &&String| {
            slots().any(|slot| slot.parameter == **name)
                || super::api::names::is(name, &super::api::names::LENGTH)
        };
        Ok(Facts {
            stage: *stage,
            kind: failure.kind,
            error: failure.error.clone(),
            code: failure.frames.first().map(|frame| frame.text.clone()),
            is_in_callee: failure.frames.len() == 1,
            overruns_variable: pattern(&format!(r"in frame\n[^\n]*{ENTRY_FILE}")).is_match(report),
            has_zeroed_object: entry.code.has_zeroed_object,
            numbers: slots().filter(|slot| is_number(&slot.form)).count(),
            needs_number,
            is_regression: suspect.is_regression(),
            docs: entry.docs.clone(),
            parameters: entry.parameters.clone(),
            fuzzed: entry
                .parameters
                .iter()
                .filter(is_fuzzed)
                .filter(|name| !is_idle(name))
                .cloned()
                .collect(),
        })
    }

    /// Why a failure of a fuzz target is its own mistake. Its assertions are what it was written for.
    fn fault_of_test(&self, facts: &Facts, failure: &Failure) -> Option<Excuse> {
        let is_in_test =
            failure.frames.first().is_none_or(|frame| frame.file == self.runner.entry.name);
        let is_mistake = is_in_test && !facts.is_slow() && facts.error != "SIGABRT";
        is_mistake
            .then(|| Excuse::FaultyTest(format!("its own code fails with {}", failure.name())))
    }

    fn shipped(&self) -> Shipped<'_> {
        let (project, layout, entry) = (self.project, self.layout, &self.runner.entry);
        Shipped { project, layout, entry, sandbox: self.context.sandbox }
    }
}

impl Bounds {
    /// The base gets far less than the changed code, so that a small rise in cost is not a new failure.
    const OF_BASE: Self =
        Self { timeout: fuzz::SHRINKING_TIMEOUT, memory: CONTROL_MEMORY, ..Self::USUAL };
}

impl Backend for Hunt<'_> {
    type Case = Case;
    type Fault = Fault;

    const MOST_SLOW: usize = 2;

    fn replay(&self, cases: &[Case], limits: Limits) -> Result<Vec<Replayed<Self>>> {
        let memory = if limits.has_little_memory { CONTROL_MEMORY / 2 } else { MEMORY_LIMIT };
        let cases = if limits.is_isolated { &cases[..cases.len().min(1)] } else { cases };
        let answers = self
            .runner
            .run_cases(cases, Bounds { timeout: limits.timeout, memory, most_failures: 2 })?;
        let code = &self.runner.entry.code;
        let replayed = |(case, answer): (&Case, Answer)| {
            // Removing bytes may have joined two that make a separator.
            let case = code.decode(&code.encode(case));
            match answer.has_passed() {
                true => Replayed::Passed(case),
                false => self
                    .fault(answer)
                    .map_or(Replayed::Neither, |fault| Replayed::Failed(case, fault)),
            }
        };
        Ok(cases.iter().zip(answers).map(replayed).collect())
    }

    fn first_handled(&self, cases: &[Case]) -> Result<Option<usize>> {
        let Some(base) = self.base()? else { return Ok(None) };
        Ok(base.run_cases(cases, Bounds::OF_BASE)?.iter().position(|answer| answer.has_returned))
    }

    fn size(&self, case: &Case) -> usize {
        self.runner.entry.code.encode(case).len()
    }

    fn simpler(&self, case: &Case) -> impl Iterator<Item = Case> {
        // Frames are smaller without the sanitizer, so a deep input must stay as deep as it is.
        let slots = self.runner.entry.code.slots.iter().zip(case).enumerate();
        let slots = slots.take(if self.size(case) > 4 * LONGEST_INPUT { 0 } else { usize::MAX });
        slots.flat_map(move |(at, (slot, value))| {
            simpler(value, slot.form.ordinary())
                .map(move |value| [&case[..at], &[value], &case[at + 1..]].concat())
        })
    }

    fn controls(&self, failing: &Case) -> impl Iterator<Item = Case> {
        let mut close = Vec::from_iter(self.simpler(failing).take(64));
        close.sort_by_key(|case| std::cmp::Reverse(self.size(case)));
        close.into_iter()
    }

    fn harmless(&self, _: &Case) -> Vec<Case> {
        self.passing.clone()
    }

    fn needs_no_control(&self, _: &Suspect<Self>) -> bool {
        false
    }

    fn excuse(&self, suspect: &Suspect<Self>) -> Result<Option<Excuse>> {
        let (facts, fault) = (self.facts(suspect)?, &suspect.fault);
        let excuse = match self.runner.entry.test {
            Some(_) => self.fault_of_test(&facts, &fault.failure),
            None => excuses::excuse(&facts),
        };
        if excuse.is_some() || !(facts.is_slow() || facts.is_assertion()) {
            return Ok(excuse);
        }
        // The harness is slower than the library as it ships, and has assertions that it may lack.
        match self.shipped().failure(&suspect.case, fault)? {
            Ok(Some(failure)) => {
                self.shown
                    .borrow_mut()
                    .insert(fuzz::Fault::cause(fault), (suspect.case.clone(), failure));
                Ok(None)
            }
            Ok(None) => {
                Ok(Some(Excuse::NotABug("the library as it ships handles the input".to_owned())))
            }
            Err(_) => Ok(None),
        }
    }

    fn write_up(
        &self,
        suspect: &Suspect<Self>,
        control: Option<&Case>,
    ) -> Result<Result<WriteUp, String>> {
        let (Suspect { case, fault, .. }, shipped) = (suspect, self.shipped());
        let earlier = self.shown.borrow().get(&fuzz::Fault::cause(fault)).cloned();
        let shown = match &earlier {
            Some((same, _)) if same == case => earlier,
            _ => match shipped.failure(case, fault)? {
                Ok(failure) => failure.map(|failure| (case.clone(), failure)).or(earlier),
                Err(why) => {
                    return Ok(Err(format!("the reproducer for {fault} cannot be built: {why}")));
                }
            },
        };
        Ok(match shown {
            Some((case, failure)) => Ok(shipped.write_up(failure, fault, &case, control)),
            None => Err(format!(
                "{fault} shows under clang's sanitizer, but not in the library as it ships"
            )),
        })
    }
}

/// Values that are strictly simpler, the largest reductions first.
fn simpler(value: &Value, ordinary: u64) -> Box<dyn Iterator<Item = Value> + '_> {
    match value {
        Value::Bits(bits) if *bits == ordinary => Box::new(std::iter::empty()),
        Value::Bits(bits) => {
            let smaller =
                [0, bits >> 8, bits / 2].into_iter().filter(move |smaller| smaller < bits);
            Box::new([ordinary].into_iter().chain(smaller).map(Value::Bits))
        }
        Value::Bytes(bytes) => {
            let lengths = std::iter::successors(Some(bytes.len()), |length| Some(length / 2));
            let cuts = lengths.take_while(|length| *length > 0).flat_map(move |length| {
                let without = move |start: usize| {
                    [&bytes[..start], bytes.get(start + length..).unwrap_or_default()].concat()
                };
                (0..bytes.len()).step_by(length).rev().map(without)
            });
            Box::new(cuts.map(Value::Bytes))
        }
    }
}
