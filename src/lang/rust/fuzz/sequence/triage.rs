//! Sorts failing sequences into bugs and misuse. Calls made at random misuse most types.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use regex::Regex;

use super::calls::{Argument, Call, Codec};
use super::shrink::{self, Trials};
use super::{Machine, Step, code};
use crate::base::text;
use crate::fuzz::SearchContext;
use crate::lang::rust::fuzz::before::Base;
use crate::lang::rust::fuzz::binary::{Answer, Binary, Replayed};
use crate::lang::rust::fuzz::grammar::{NO_EARLIER_INTEGERS, Parameter, SMALL_OTHERS, SMALL_USIZE};
use crate::lang::rust::fuzz::search::Judge;
use crate::lang::rust::fuzz::verdicts::{
    self, OLD_FAILURE, OldFailures, REPLAY_TIMEOUT, SHRINKING_TIME, Verdicts,
};
use crate::lang::rust::fuzz::write_up::{Class, Crash, HANG_SECONDS};
use crate::toolchain::FailureKind;

/// A size up to this cannot justify seconds of time or gigabytes of memory.
const MODEST_SIZE: u128 = 8;
/// The longest sequence whose hang counts. A longer one can keep doubling a size until any call is slow.
const LONGEST_HANGING: usize = 12;

static BROKEN_INVARIANT: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(r"(?i)invariant|corrupt|internal|inconsisten|impossible|\bbug\b|out of sync")
});

struct Failing {
    crash: Crash,
    /// The calls up to and including the one that fails, or all of them if dropping the value fails.
    calls: Vec<Call>,
    /// The index of the step that fails. `None` for the drop.
    step: Option<usize>,
}

pub struct Triage<'a, 'b> {
    machine: &'a Machine,
    binary: &'a Binary<'a>,
    base: Option<&'a Base<'b>>,
    context: &'a SearchContext<'a>,
    codec: Codec,
    /// The best sequence for each failure identity and failing step.
    failing: BTreeMap<(String, Option<usize>), Failing>,
    verdicts: Verdicts,
}

impl Judge for Triage<'_, '_> {
    fn on_passing_input(&mut self, _: &[u8], _: u64) {
        self.verdicts.call_was_reached = true;
    }

    fn on_failing_input(&mut self, input: &[u8], small: u64, has_panicked: bool) -> Result<u64> {
        let calls = self.codec.decode(input, small);
        let replay_timeout = verdicts::replay_timeout(self.base);
        let mut failing = self.replay(&calls, replay_timeout)?;
        if has_panicked && failing.is_none() {
            self.verdicts.note_unrepeated_panic();
            return Ok(0);
        }
        let exhausts = |one: &Failing| {
            matches!(one.crash.class, Class::Hang | Class::Memory | Class::Recursion)
        };
        // If there is no failure, the input was only slow, or building an argument failed.
        if failing.as_ref().is_none_or(|one| exhausts(one) && !one.crash.is_regression()) {
            let (mut calls, mut sizes) = (calls, 0);
            for bit in [SMALL_USIZE, SMALL_OTHERS, NO_EARLIER_INTEGERS] {
                let modest = self.clamp(&calls, bit);
                if modest == calls || small & bit != 0 && failing.is_none() {
                    continue;
                }
                (calls, sizes) = (modest, sizes | bit);
                let Some(before) = failing else { return Ok(sizes) };
                failing = self.replay(&calls, replay_timeout)?.filter(exhausts);
                if failing.is_none() {
                    self.set_aside(
                        &before,
                        "it takes as much memory or time as its caller asks for",
                    );
                    return Ok(sizes);
                }
            }
        }
        // A constructor's failure is left to its own hunt, unless the change introduced it: a generic
        // constructor may have no hunt.
        let is_own =
            |one: &Failing| one.step.is_none() || one.calls.len() > 1 || one.crash.is_regression();
        if let Some(failing) = failing.filter(is_own) {
            let key = (failing.crash.identity.clone(), failing.step);
            let rank = |one: &Failing| (one.crash.on_base, one.calls.len());
            if self.failing.get(&key).is_none_or(|kept| rank(&failing) < rank(kept)) {
                self.failing.insert(key, failing);
            }
        }
        Ok(0)
    }

    fn has_regression(&self) -> Result<bool> {
        for failing in self.failing.values().filter(|one| one.crash.is_new_panic()) {
            if self.excusing_condition(failing)?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl<'a, 'b> Triage<'a, 'b> {
    pub fn new(
        machine: &'a Machine,
        binary: &'a Binary<'a>,
        base: Option<&'a Base<'b>>,
        context: &'a SearchContext<'a>,
    ) -> Self {
        let codec = Codec::new(machine);
        Self {
            machine,
            binary,
            base,
            context,
            codec,
            failing: BTreeMap::new(),
            verdicts: Verdicts::new(&machine.name, context),
        }
    }

    fn replay(&mut self, calls: &[Call], replay_timeout: Duration) -> Result<Option<Failing>> {
        let Some(input) = self.codec.encode(calls) else { return Ok(None) };
        let answer = self.binary.replay(&[input], replay_timeout)?.remove(0);
        let (position, step) = (answer.position, calls.get(answer.position).map(|call| call.step));
        let Replayed::Failed(failure) = self.place(calls, answer) else { return Ok(None) };
        let entry = step.map_or(&self.machine.name, |step| &self.machine.steps[step].name);
        let Some(mut crash) = Crash::new(failure.clone(), entry, self.context.checkout) else {
            self.verdicts.note_unplaced(&failure);
            return Ok(None);
        };
        let calls: Vec<Call> = calls.iter().take(position + 1).cloned().collect();
        if let Some((base, input)) = self.base.zip(self.codec.encode(&calls)) {
            crash.on_base = base.compare(input, &failure)?;
        }
        Ok(Some(Failing { crash, calls, step }))
    }

    /// Locates a failure that has no target frame at the failing call, since a tail call dropped that
    /// frame.
    fn place(&self, calls: &[Call], mut answer: Answer) -> Replayed {
        if let (Replayed::Failed(failure), Some(call)) =
            (&mut answer.replayed, calls.get(answer.position))
            && failure.frames.is_empty()
        {
            failure.frames.push(self.machine.steps[call.step].location.clone().into());
        }
        answer.replayed
    }

    /// Reduces to `MODEST_SIZE` the integers that this bit of the `small` mask limits.
    fn clamp(&self, calls: &[Call], bit: u64) -> Vec<Call> {
        let mut calls = calls.to_vec();
        for call in &mut calls {
            for (argument, parameter) in
                call.arguments.iter_mut().zip(self.codec.parameters(call.step))
            {
                let is_large = match (&*argument, parameter) {
                    (Argument::Scalar(bits), Parameter::Integer { small, .. }) => {
                        *small == bit && *bits > MODEST_SIZE
                    }
                    (Argument::Earlier(_), Parameter::Integer { .. }) => bit == NO_EARLIER_INTEGERS,
                    _ => false,
                };
                if is_large {
                    *argument = Argument::Scalar(MODEST_SIZE);
                }
            }
        }
        calls
    }

    fn step(&self, failing: &Failing) -> Option<&'a Step> {
        Some(&self.machine.steps[failing.step?])
    }

    fn subject(&self, failing: &Failing) -> String {
        self.step(failing).map_or(format!("dropping a `{}`", self.machine.path), |step| {
            format!("`{}`", step.name)
        })
    }

    fn set_aside(&mut self, failing: &Failing, why: &str) {
        self.verdicts.results.put_aside(format!(
            "{}: {why} ({})",
            self.subject(failing),
            failing.crash.brief()
        ));
    }

    pub fn finish(mut self) -> Result<Verdicts> {
        let until = self.context.finish_by();
        let mut all: Vec<Failing> = std::mem::take(&mut self.failing).into_values().collect();
        all.sort_by_key(|failing| failing.crash.on_base);
        self.verdicts.call_was_reached |= !all.is_empty();
        let mut old = OldFailures::new(self.base);
        let mut shrunk = Vec::new();
        for failing in all {
            if let Some(condition) = self.excusing_condition(&failing)? {
                self.set_aside(&failing, &verdicts::is_documented_as(&condition));
            } else if let Some(until) = old.deadline(&failing.crash, until) {
                shrunk.push(self.shrink(failing, until)?);
            } else {
                self.set_aside(&failing, OLD_FAILURE);
            }
        }
        shrunk.sort_by_key(|failing| (failing.crash.on_base, failing.calls.len()));
        let mut covered = BTreeSet::new();
        for failing in &shrunk {
            let crash = &failing.crash;
            if let Some(why) = self.misuse(failing, &shrunk).filter(|_| !crash.is_regression()) {
                self.set_aside(failing, why);
            } else if !old.has_room_for(crash) {
                self.set_aside(failing, OLD_FAILURE);
            } else if covered.insert(&crash.dedup) && self.verdicts.wants(crash) {
                self.write_up(failing, until)?;
            }
        }
        Ok(self.verdicts)
    }

    fn excusing_condition(&self, failing: &Failing) -> Result<Option<String>> {
        let Some(Step { name, docs, .. }) = self.step(failing) else { return Ok(None) };
        verdicts::excusing_condition(&failing.crash, (name, docs), self.base, self.context.checkout)
    }

    /// Why a shrunk failure is the caller's fault, or does not depend on the sequence.
    fn misuse(&self, failing: &Failing, all: &[Failing]) -> Option<&'static str> {
        let may_be_a_check = |one: &Failing| {
            matches!(
                one.crash.class,
                Class::Assertion
                    | Class::Bounds
                    | Class::CharBoundary
                    | Class::Unwrap
                    | Class::Panic
            )
        };
        let fails_at_once =
            |one: &Failing| one.step.is_some() && one.calls.len() <= 2 && may_be_a_check(one);
        let before = &failing.calls[1..failing.calls.len().max(2) - 1];
        let kinds_before: BTreeSet<usize> = before.iter().map(|call| call.step).collect();
        let takes_position = self.step(failing).is_some_and(|step| {
            !step.may_refuse && step.slots.iter().any(|slot| slot.shape.may_be_size())
        });
        let Crash { class, failure, source_line, .. } = &failing.crash;
        match class {
            Class::Memory => Some("it takes as much memory as its calls ask for"),
            Class::Hang if failing.calls.len() > LONGEST_HANGING => {
                Some("it is slow after many calls")
            }
            Class::Unreachable if failure.message.starts_with("not ") => {
                Some("it says that it is not implemented")
            }
            Class::Assertion if BROKEN_INVARIANT.is_match(&failure.message) => None,
            _ if fails_at_once(failing) => {
                Some("it panics on a new value too, so no earlier call is to blame")
            }
            _ if may_be_a_check(failing)
                && takes_position
                && all.iter().any(|one| one.step == failing.step && fails_at_once(one)) =>
            {
                Some("it panics on a number that is out of range, as it does on a new value")
            }
            // A precondition check, such as for a write after `close` or one push too many.
            Class::Assertion if kinds_before.len() < 2 || source_line.contains("panic!") => {
                Some("it checks that it may be called, and panics on purpose")
            }
            _ => None,
        }
    }

    fn trials(&self, base: Option<&'a Base<'b>>, until: Instant) -> Trials<'_, 'b> {
        Trials {
            base,
            binary: self.binary,
            codec: &self.codec,
            until: until.min(Instant::now() + SHRINKING_TIME),
        }
    }

    fn shrink(&mut self, failing: Failing, until: Instant) -> Result<Failing> {
        if failing.calls.len() <= 2 && failing.crash.class == Class::Assertion {
            return Ok(failing);
        }
        let base = self.base.filter(|_| failing.crash.is_regression());
        let calls = self.trials(base, until).shrink(failing.calls.clone(), |calls, answer| {
            let step = calls.get(answer.position).map(|call| call.step);
            step == failing.step && failing.crash.recurs_in(&self.place(calls, answer))
        })?;
        // The message may quote the arguments, so it is read again.
        let again = self.replay(&calls, REPLAY_TIMEOUT)?;
        Ok(again.filter(|again| again.crash.identity == failing.crash.identity).unwrap_or(failing))
    }

    fn write_up(&mut self, failing: &Failing, until: Instant) -> Result<()> {
        let Failing { crash, calls, .. } = failing;
        if crash.class == Class::Hang
            && self.replay(calls, Duration::from_secs(2 * HANG_SECONDS))?.is_none()
        {
            self.set_aside(failing, "it is slow, but ends");
            return Ok(());
        }
        // The best control still makes the call that fails.
        let earlier = (1..calls.len() - 1).rev().chain((calls.len() > 1).then(|| calls.len() - 1));
        let controls =
            earlier.map(|omitted| (omitted, shrink::without(calls, omitted..omitted + 1)));
        let (omitted, controls): (Vec<_>, Vec<_>) =
            controls.filter(|(_, rest)| rest.len() + 1 == calls.len()).unzip();
        let returns = |_: &[Call], answer: Answer| answer.replayed == Replayed::Returned;
        let trials = self.trials(self.base, until.max(Instant::now() + REPLAY_TIMEOUT));
        let omitted = trials.first(&controls, returns)?.map(|control| omitted[control]);
        let subject = self.subject(failing);
        let before =
            text::count(calls.len() - usize::from(failing.step.is_some()), "call", "calls");
        let heading = format!("After {before}, {subject} {} in {}.", crash.verb(), crash.origin);
        let is_opaque = crash.failure.kind != FailureKind::Panic;
        let program = code::reproducer(self.machine, calls, omitted, &heading, is_opaque);

        let docs = self.step(failing).map_or("", |step| &step.docs);
        let mut statement = crash.statement_about(&subject, docs, "whatever calls came before");
        let mut names: Vec<&str> = calls
            .iter()
            .filter_map(|call| self.machine.steps[call.step].name.rsplit("::").next())
            .collect();
        names.dedup();
        statement.mechanism =
            format!("in a sequence of `{}`, {}", names.join("`, `"), statement.mechanism);
        statement.class = Some(format!("sequence-{}", crash.class));
        self.verdicts.results.candidates.push((statement, crash.files(program)?));
        Ok(())
    }
}
