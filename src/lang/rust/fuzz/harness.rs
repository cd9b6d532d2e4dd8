//! The search of one call's arguments.

use anyhow::Result;

use super::binary::{Answer, Binary, Ending};
use super::check::{self, Check};
use super::collector::Collector;
use super::crash::{self, Class, Crash};
use super::entry::{EntryPoint, Number, Shape, Slot};
use super::hunt::{Hunt, HuntResult, Scope};
use super::program::{self, Builds, MODEST_SIZE, Program};
use super::search::{self, Plan};
use super::seeds::Seeds;
use super::style::Style;
use super::value::{self, Value};
use super::{code, growth, shrink};
use crate::fuzz::rank::{Cause, Facts, is_setting};
use crate::fuzz::{
    Backend, Excuse, Fault, Limits, OnBase, Replayed, Results, SHRINKING_TIMEOUT, SearchContext,
    Suspect, WriteUp,
};
use crate::lang::rust::cargo::{Project, panics};
use crate::record::{Level, Trigger};
use crate::toolchain::FailureKind;

/// How far a too-short input is lengthened, to find the other indexes that one length check would guard.
const MOST_PADDING: usize = 64;

pub struct Harness<'a> {
    pub entry: &'a EntryPoint,
    pub builds: Builds<'a>,
    /// The inputs that the search kept. The first of them are known to be harmless.
    pub corpus: Vec<Vec<Value>>,
}

impl<'a> Harness<'a> {
    /// Compiles the harness for an entry point. The inner error is the compiler's output.
    pub fn build(
        entry: &'a EntryPoint,
        project: &Project,
        scope: &Scope<'a>,
        context: &'a SearchContext<'a>,
    ) -> Result<Result<Self, String>> {
        let corpus_key = format!("{:?} {:?}", entry.readers, entry.widths());
        let build = move |project: &Project| {
            Binary::build(context.sandbox, project, &code::harness(entry), &corpus_key)
        };
        let builds = build(project)?.map(|binary| scope.builds(binary, build, context));
        Ok(builds.map(|builds| Self { entry, builds, corpus: Vec::new() }))
    }

    fn sees_old_memory(&self, crash: &Crash) -> bool {
        crash.class == Class::WrongResult && matches!(self.entry.check, Some(Check::Initialised))
    }

    pub fn hunt(
        &mut self,
        scope: &Scope,
        project: &Project,
        results: &mut Results,
    ) -> Result<HuntResult> {
        let (entry, context) = (self.entry, self.builds.context);
        let has_data = entry.slots.iter().any(|slot| slot.shape.is_data());
        let seeds = if has_data { scope.seeds(context) } else { Seeds::default() };
        let as_values = |seed: &[u8]| {
            let fill = |slot: &Slot| match slot.shape.is_data() {
                true => Value::from_field(&slot.shape, seed, false),
                false => Value::plain(&slot.shape),
            };
            entry.slots.iter().map(fill).collect()
        };
        let inputs = seeds.inputs.iter().map(Vec::as_slice).chain([b"".as_slice()]).map(as_values);
        // Try the largest sizes first. Otherwise sizes that are slow but not fatal can use up a slice before
        // any fails.
        let inputs = inputs.chain(value::at_limits(&entry.slots));
        let is_thorough =
            entry.priority == Level::High || scope.pass > 1 || scope.comparison.is_some();
        let plan = Plan {
            thorough: is_thorough && !entry.slots.is_empty(),
            words: seeds.words,
            sizes: entry.size_mask(),
            ..scope.plan(inputs.map(|values| self.encode(&values)), context)
        };
        let mut collector = Collector::new(&*self, results);
        let hunt = Hunt::search(&mut collector, plan)?;

        let mut corpus = std::mem::take(&mut collector.harmless);
        let kept = search::read_inputs(&self.builds.binary.corpus).into_iter();
        corpus.extend(kept.map(|(_, input)| self.decode(&input, entry.size_mask())));
        let is_timed =
            entry.style() != Style::Owned && !matches!(entry.check, Some(Check::RoundTrip));
        for values in growth::search(
            self,
            if is_timed { &corpus } else { &[] },
            scope.pass,
            project,
            collector.results,
        )? {
            collector.judge(&values, false)?;
        }
        let Collector { suspects, call_was_reached, .. } = collector;
        self.corpus = corpus;
        let called = (entry.is_plain_call() && call_was_reached).then_some(&entry.location);
        hunt.finish(self, suspects, call_was_reached, called, results)
    }
}

impl Program for Harness<'_> {
    fn builds(&self) -> &Builds<'_> {
        &self.builds
    }

    fn decode(&self, input: &[u8], small: u64) -> Vec<Value> {
        value::decode(&self.entry.slots, input, small)
    }

    fn encode(&self, values: &Vec<Value>) -> Vec<u8> {
        value::encode(&self.entry.slots, values)
    }

    fn clamp(&self, values: &Vec<Value>, bits: u64) -> Vec<Value> {
        let sizes = bits & self.entry.size_mask();
        let clamp = |(slot, value): (usize, &Value)| match value {
            Value::Scalar(size) if sizes >> slot & 1 == 1 => Value::Scalar(MODEST_SIZE.min(*size)),
            _ => value.clone(),
        };
        values.iter().enumerate().map(clamp).collect()
    }

    fn size_name(&self, bit: u64) -> Option<&str> {
        Some(&self.entry.slots[bit.ilog2() as usize].name)
    }

    fn crash(&self, values: &Vec<Value>, answer: &Answer) -> Option<(Vec<Value>, Crash)> {
        let Ending::Failed(mut failure) = answer.ending.clone() else { return None };
        let entry = self.entry;
        if failure.frames.is_empty() {
            let origin = match (&entry.check, &answer.panicked_at) {
                (Some(check), Some((file, line))) => check.place(file, *line)?,
                // The harness runs only the target, so a stack with no target frame lost it to a tail call.
                _ if entry.is_plain_call() => entry.location.clone(),
                _ => return None,
            };
            failure.frames.push(origin.into());
        }
        let crash = check::own_failure(entry, &failure)
            .or_else(|| Crash::new(failure, entry.callee(), self.builds.context.checkout))?;
        Some((values.clone(), crash))
    }
}

impl Backend for Harness<'_> {
    type Case = Vec<Value>;
    type Fault = Crash;

    fn replay(&self, cases: &[Vec<Value>], limits: Limits) -> Result<Vec<Replayed<Self>>> {
        program::replay(self, cases, limits)
    }

    fn first_handled(&self, cases: &[Vec<Value>]) -> Result<Option<usize>> {
        program::first_handled(self, cases)
    }

    fn size(&self, values: &Vec<Value>) -> usize {
        self.encode(values).len()
    }

    fn simpler(&self, values: &Vec<Value>) -> impl Iterator<Item = Vec<Value>> {
        let is_long = values.iter().any(|value| matches!(value, Value::Pumped(..)));
        shrink::simpler(if is_long { &[] } else { &self.entry.slots }, values)
    }

    fn controls(&self, failing: &Vec<Value>) -> impl Iterator<Item = Vec<Value>> {
        shrink::controls(&self.entry.slots, failing, &self.corpus)
    }

    fn harmless(&self, _: &Vec<Value>) -> Vec<Vec<Value>> {
        self.corpus.clone()
    }

    /// Restores one of the failing values, so that in the end only the cause differs.
    fn closer(&self, control: &Vec<Value>, failing: &Vec<Value>) -> Vec<Vec<Value>> {
        let restored = (0..failing.len()).map(|slot| shrink::with(control, slot, &failing[slot]));
        restored.filter(|closer| closer != control && closer != failing).collect()
    }

    fn needs_no_control(&self, suspect: &Suspect<Self>) -> bool {
        // No call in safe Rust may make a memory error, however its arguments are built.
        suspect.fault.class == Class::Unsound
            || self.sees_old_memory(&suspect.fault)
            || (self.builds.base.is_some() && suspect.on_base != OnBase::FailedAlike)
    }

    fn excuse(&self, suspect: &Suspect<Self>) -> Result<Option<Excuse>> {
        let (entry, Crash { failure, class, .. }) = (self.entry, &suspect.fault);
        let is_old_panic = failure.kind == FailureKind::Panic && !suspect.is_regression();
        let why = match &entry.check {
            _ if *class == Class::WrongResult => return check::excuse(self, suspect),
            _ if entry.style() == Style::Owned && *class != Class::Unsound => {
                Some(program::ONLY_MEMORY.to_owned())
            }
            _ if failure.message.contains("runtime")
                && entry.call.concat().contains("Future::poll") =>
            {
                Some("it needs an async runtime".to_owned())
            }
            Some(Check::Test(test))
                if test.is_example
                    && failure.entry.as_ref().is_some_and(|entry| entry.ends_with(":index")) =>
            {
                Some("by convention it may panic".to_owned())
            }
            // A test may call any function, so use the docs of the one on the stack.
            Some(Check::Test(_)) => {
                panics::misuse(failure, self.builds.context.checkout).filter(|_| is_old_panic)
            }
            _ if entry.may_panic && is_old_panic => Some("by convention it may panic".to_owned()),
            _ => program::documented(self, suspect, &entry.docs)?,
        };
        Ok(why.map(Excuse::NotABug))
    }

    /// The bounds failures that follow in the same function as a too-short input is lengthened. One length
    /// check fixes them all.
    fn same_bug(&self, Suspect { case, fault, .. }: &Suspect<Self>) -> Result<Vec<String>> {
        let place = |one: &Crash| (one.class, one.origin.file.clone(), one.origin.symbol.clone());
        let mut causes = Vec::new();
        for (index, slot) in self.entry.slots.iter().enumerate() {
            if !slot.shape.is_data() || fault.class != Class::Bounds {
                continue;
            }
            let padded =
                (1..=MOST_PADDING).map(|more| shrink::padded(&slot.shape, &case[index], more));
            let longer: Vec<_> = padded.map(|value| shrink::with(case, index, &value)).collect();
            let answers = self.replay(&longer, Limits::of(SHRINKING_TIMEOUT))?;
            causes.extend(answers.into_iter().map_while(|replayed| match replayed {
                Replayed::Failed(_, next) if place(&next) == place(fault) => Some(next.cause()),
                _ => None,
            }));
        }
        Ok(causes)
    }

    fn write_up(
        &self,
        Suspect { case, fault, .. }: &Suspect<Self>,
        control: Option<&Vec<Value>>,
    ) -> Result<Result<WriteUp, String>> {
        let entry = self.entry;
        let mut write_up = match &entry.check {
            Some(check) if fault.class == Class::WrongResult => check.write_up(entry, fault),
            _ => fault.write_up(entry.subject.clone(), &entry.docs, "whatever its input"),
        };
        if fault.class != Class::WrongResult {
            write_up.trigger = Some(facts(entry, case, fault).trigger());
        }
        let is_opaque = fault.failure.kind != FailureKind::Panic;
        let mut body = code::statements(entry, [case, control.unwrap_or(case)], is_opaque);
        let mut control = control.map(|_| "the same call gets a harmless input");
        if self.sees_old_memory(fault) {
            body = code::statements(entry, [case, case], true);
            body.insert(0, check::FILL_FREE_MEMORY.to_owned());
            control = Some("freed memory is not marked first");
            write_up.trigger = Some(Trigger::SafeCalls);
        }
        let (items, modules) = entry.own_code();
        write_up.files = modules;
        crash::add_program(&mut write_up, items.trim_start(), &body, control);
        Ok(Ok(write_up))
    }
}

/// What a shrunk case depends on. Shrinking has made every other part of it plain.
fn facts(entry: &EntryPoint, case: &[Value], crash: &Crash) -> Facts {
    let cause = |(slot, value): (&Slot, &Value)| match (&slot.shape, value) {
        (Shape::Number(_) | Shape::Char, _) if *value != Value::plain(&slot.shape) => {
            Some(Cause::Other)
        }
        (Shape::List(number), _) if *number != Number::BYTE && crash.class == Class::Memory => {
            Some(Cause::Setting)
        }
        (Shape::Text, Value::Units(units)) if !units.is_empty() && is_setting(&slot.name) => {
            Some(Cause::Setting)
        }
        (Shape::List(_), Value::Units(units)) if units.iter().all(|unit| *unit == 0) => {
            Some(Cause::Length)
        }
        (Shape::Text, Value::Units(units)) if units.is_empty() && case.len() > 1 => {
            Some(Cause::Length)
        }
        (Shape::Text | Shape::List(_), _) => Some(Cause::Data),
        _ => None,
    };
    let causes = Vec::from_iter(entry.slots.iter().zip(case).filter_map(cause));
    let cause = [Cause::Setting, Cause::Other, Cause::Data, Cause::Length]
        .into_iter()
        .find(|one| causes.contains(one));
    let cause = cause.unwrap_or(Cause::Other);
    let is_parsed =
        cause == Cause::Data && entry.setup.iter().any(|step| step.starts_with("let Ok("));
    let is_deliberate = crash.class == Class::Assertion;
    Facts {
        kind: crash.failure.kind,
        cause,
        is_deliberate,
        can_refuse: entry.can_refuse || is_parsed,
    }
}
