//! Sorts the failures of one search into candidates, one per cause, and failures that are not bugs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::before::{Base, OnBase};
use super::binary::{Replayed, ResourceLimits};
use super::check::{self, Check, Excuse};
use super::harness::Harness;
use super::search::Judge;
use super::shrink::{self, Trials};
use super::value::{self, Value};
use super::verdicts::{
    self, OLD_FAILURE, OldFailures, REPLAY_TIMEOUT, SHRINKING_TIME, SHRINKING_TIMEOUT, Verdicts,
};
use super::write_up::{Class, Crash, HANG_SECONDS};
use super::{nesting, search};
use crate::fuzz::SearchContext;
use crate::lang::rust::cargo::panics;
use crate::toolchain::{CONTROL_MEMORY, Failure, FailureKind};

/// A size up to this cannot justify seconds of time or gigabytes of memory.
const MODEST_SIZE: u128 = 8;

pub struct Triage<'a, 'b> {
    harness: &'a Harness<'a>,
    base: Option<&'a Base<'b>>,
    context: &'a SearchContext<'a>,
    replay_timeout: Duration,
    /// The best input for each failure identity.
    crashes: BTreeMap<String, Crash>,
    /// Inputs on which the call returned.
    harmless: Vec<Vec<Value>>,
    verdicts: Verdicts,
}

impl Judge for Triage<'_, '_> {
    fn on_passing_input(&mut self, input: &[u8], small: u64) {
        self.verdicts.call_was_reached = true;
        self.harmless.push(value::decode(&self.harness.entry.slots, input, small));
    }

    fn on_failing_input(&mut self, input: &[u8], small: u64, has_panicked: bool) -> Result<u64> {
        self.handle_input(value::decode(&self.harness.entry.slots, input, small), has_panicked)
    }

    fn has_regression(&self) -> Result<bool> {
        for crash in self.crashes.values().filter(|crash| crash.is_new_panic()) {
            if self.excuse(crash)?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl<'a, 'b> Triage<'a, 'b> {
    pub fn new(
        harness: &'a Harness<'a>,
        base: Option<&'a Base<'b>>,
        context: &'a SearchContext<'a>,
    ) -> Self {
        Self {
            harness,
            base,
            context,
            replay_timeout: verdicts::replay_timeout(base),
            crashes: BTreeMap::new(),
            harmless: Vec::new(),
            verdicts: Verdicts::new(&harness.entry.name, context),
        }
    }

    fn crash(&self, failure: Failure, values: Vec<Value>) -> Option<Crash> {
        let crash = check::own_failure(self.harness.entry, &failure);
        Some(Crash {
            values,
            ..crash
                .or_else(|| Crash::new(failure, &self.harness.entry.name, self.context.checkout))?
        })
    }

    /// Replays an input that failed in the search. Returns a bit for each slot that proved to be a size.
    fn handle_input(&mut self, values: Vec<Value>, has_panicked: bool) -> Result<u64> {
        let replayed = self.harness.replay_one(&values, self.replay_timeout)?;
        self.verdicts.call_was_reached |= replayed != Replayed::NotCalled;
        match replayed {
            Replayed::Failed(failure) => match self.crash(failure.clone(), values.clone()) {
                Some(crash) => self.handle_crash(crash),
                None => {
                    self.verdicts.note_unplaced(&failure);
                    Ok(self.large_slots(&values))
                }
            },
            Replayed::Exited(status) => {
                self.verdicts
                    .results
                    .put_aside(format!("it ends the process on purpose, with status {status}"));
                Ok(0)
            }
            Replayed::Returned if has_panicked => {
                self.verdicts.note_unrepeated_panic();
                Ok(0)
            }
            Replayed::Returned => self.handle_slow_input(values),
            Replayed::NotCalled => Ok(self.large_slots(&values)),
        }
    }

    /// Handles an input that timed out in the search but returns on replay. The cause may be a size, or a
    /// busy machine.
    fn handle_slow_input(&mut self, values: Vec<Value>) -> Result<u64> {
        let large = self.large_slots(&values);
        let modest = clamp(&values, large);
        if large != 0
            && let Replayed::Failed(failure) =
                self.harness.replay_one(&values, SHRINKING_TIMEOUT)?
            && let Some(crash) = self.crash(failure, values)
            && !self.fails_like(&crash, &modest, SHRINKING_TIMEOUT)?
        {
            return self.set_aside_sizes(&crash, large);
        }
        Ok(0)
    }

    fn handle_crash(&mut self, mut crash: Crash) -> Result<u64> {
        let slots = &self.harness.entry.slots;
        let compare = |crash: &Crash| match self.base {
            Some(base) => base.compare(value::encode(slots, &crash.values), &crash.failure),
            None => Ok(OnBase::Unknown),
        };
        crash.on_base = compare(&crash)?;
        let large = self.large_slots(&crash.values);
        let exhausts = matches!(crash.class, Class::Hang | Class::Memory | Class::Recursion);
        if exhausts && large != 0 && !crash.is_regression() {
            let modest = clamp(&crash.values, large);
            if !self.fails_like(&crash, &modest, self.replay_timeout)? {
                return self.set_aside_sizes(&crash, large);
            }
            crash.values = modest;
            crash.on_base = compare(&crash)?;
        }
        let sizes = if exhausts && crash.is_regression() { large } else { 0 };
        let rank = |crash: &Crash| (crash.on_base, value::encode(slots, &crash.values).len());
        if self.crashes.get(&crash.identity).is_none_or(|kept| rank(&crash) < rank(kept)) {
            self.crashes.insert(crash.identity.clone(), crash);
        }
        Ok(sizes)
    }

    fn set_aside_sizes(&mut self, crash: &Crash, large: u64) -> Result<u64> {
        let slots = &self.harness.entry.slots;
        let mut sizes = 0;
        for bit in (0..slots.len()).map(|slot| 1 << slot).filter(|bit| large & bit != 0) {
            if bit == large
                || !self.fails_like(crash, &clamp(&crash.values, bit), REPLAY_TIMEOUT / 4)?
            {
                sizes |= bit;
            }
        }
        let sizes = if sizes == 0 { large } else { sizes };
        let named = slots.iter().enumerate().filter(|(slot, _)| sizes >> slot & 1 == 1);
        let why = named.map(|(_, slot)| {
            format!("it takes as much memory or time as its caller asks for with `{}`", slot.name)
        });
        why.for_each(|why| self.verdicts.results.put_aside(why));
        Ok(sizes)
    }

    fn large_slots(&self, values: &[Value]) -> u64 {
        let large = values
            .iter()
            .enumerate()
            .filter(|(_, value)| matches!(value, Value::Scalar(bits) if *bits > MODEST_SIZE));
        large.map(|(slot, _)| 1 << slot).sum::<u64>() & self.harness.entry.size_mask()
    }

    fn fails_like(
        &self,
        crash: &Crash,
        values: &[Value],
        replay_timeout: Duration,
    ) -> Result<bool> {
        let replayed = self.harness.replay_one(values, replay_timeout)?;
        Ok(matches!(replayed, Replayed::Failed(failure) if failure.kind == crash.failure.kind))
    }

    pub fn finish(mut self) -> Result<Verdicts> {
        let (entry, until) = (self.harness.entry, self.context.finish_by());
        let inputs = search::read_inputs(&self.harness.binary.corpus);
        let decoded =
            inputs.iter().map(|(_, input)| value::decode(&entry.slots, input, entry.size_mask()));
        let corpus: Vec<Vec<Value>> = self.harmless.drain(..).chain(decoded).collect();
        if let Some(values) = nesting::overflow(&self.trials(until), &corpus)? {
            self.handle_input(values, false)?;
        }

        let mut crashes: Vec<Crash> = std::mem::take(&mut self.crashes).into_values().collect();
        crashes.sort_by_key(|one| (one.on_base, one.origin.file.clone(), one.origin.line));
        let mut old = OldFailures::new(self.base);
        let mut covered = BTreeSet::new();
        for crash in crashes {
            if covered.contains(&crash.identity) || covered.contains(&crash.dedup) {
                continue;
            }
            if let Some(why) = self.excuse(&crash)? {
                self.verdicts.note_set_aside(&crash, &why);
                continue;
            }
            let Some(until) = old.deadline(&crash, until).filter(|_| old.has_room_for(&crash))
            else {
                self.verdicts.note_set_aside(&crash, OLD_FAILURE);
                continue;
            };
            covered.insert(crash.dedup.clone());
            covered.extend(self.same_missing_length_check(&crash, until)?);
            match check::excuse(self.harness, &crash, &corpus)? {
                Some(Excuse::Lossy(why)) if !crash.is_regression() => {
                    self.verdicts.results.put_aside(why);
                }
                Some(Excuse::Faulty(why)) => self.verdicts.results.note_unfinished(why),
                _ if self.verdicts.wants(&crash) => {
                    self.write_up(crash, &corpus, until)?;
                }
                _ => {}
            }
        }
        Ok(self.verdicts)
    }

    /// Why this panic is allowed, if it is.
    fn excuse(&self, crash: &Crash) -> Result<Option<String>> {
        let (entry, checkout) = (self.harness.entry, self.context.checkout);
        let is_old_panic = crash.failure.kind == FailureKind::Panic && !crash.is_regression();
        Ok(match entry.check {
            _ if crash.class == Class::WrongResult => None,
            // A test may call any function, so use the docs of the one on the stack.
            Some(Check::Test(_)) => {
                panics::misuse(&crash.failure, checkout).filter(|_| is_old_panic)
            }
            _ if entry.may_panic && is_old_panic => Some("by convention it may panic".to_owned()),
            _ => verdicts::excusing_condition(
                crash,
                (&entry.name, &entry.docs),
                self.base,
                checkout,
            )?
            .map(|condition| verdicts::is_documented_as(&condition)),
        })
    }

    fn trials(&self, until: Instant) -> Trials<'a, 'b> {
        Trials {
            harness: self.harness,
            base: None,
            replay_timeout: SHRINKING_TIMEOUT,
            until: until.min(Instant::now() + SHRINKING_TIME),
            resource_limits: ResourceLimits::default(),
        }
    }

    /// The identities of the bounds failures that follow in the same function as a too-short input is
    /// lengthened. One length check fixes them all.
    fn same_missing_length_check(&self, crash: &Crash, until: Instant) -> Result<Vec<String>> {
        let mut identities = Vec::new();
        let slots = self.harness.entry.slots.iter().enumerate();
        for (index, slot) in
            slots.filter(|(_, slot)| slot.shape.is_data() && crash.class == Class::Bounds)
        {
            let longer = (1..=64).map(|more| {
                let mut values = crash.values.clone();
                values[index] = shrink::padded(&slot.shape, &values[index], more);
                values
            });
            self.trials(until).first(longer, |replayed| {
                let Replayed::Failed(failure) = replayed else { return true };
                let next = self.crash(failure.clone(), Vec::new()).filter(|next| {
                    (next.class, &next.origin.file, &next.origin.symbol)
                        == (Class::Bounds, &crash.origin.file, &crash.origin.symbol)
                });
                identities.extend(next.iter().map(|next| next.identity.clone()));
                next.is_none()
            })?;
        }
        Ok(identities)
    }

    fn write_up(&mut self, crash: Crash, corpus: &[Vec<Value>], until: Instant) -> Result<()> {
        let Some(crash) = self.shrink(&crash, until)? else {
            self.verdicts.note_set_aside(&crash, "it is slow on some input, but ends");
            return Ok(());
        };
        let entry = self.harness.entry;
        let mut trials = self.trials(until.max(Instant::now() + REPLAY_TIMEOUT));
        trials.resource_limits.memory =
            (crash.failure.kind == FailureKind::Memory).then_some(CONTROL_MEMORY);
        trials.base = self.base;
        let control = trials.control(&crash.values, corpus)?;
        match (&control, self.base, crash.on_base) {
            (None, _, OnBase::FailedAlike) => self.verdicts.note_set_aside(&crash, OLD_FAILURE),
            // With no base to compare with, the fault may lie in how the harness builds the arguments.
            (None, None, _) => {
                self.verdicts.results.note_missing(format!(
                    "it failed on every input tried, which leaves no harmless one for a control ({})",
                    crash.brief()
                ));
            }
            _ => {
                let reproducer = crash.reproducer(entry, control.as_deref())?;
                self.verdicts.results.candidates.push((crash.statement(entry), reproducer));
            }
        }
        Ok(())
    }

    /// Shrinks a crash. Returns `None` if what looked like a hang ends when it is given more time.
    fn shrink(&self, crash: &Crash, until: Instant) -> Result<Option<Crash>> {
        // Deep nesting is not shrunk, since the gate's release build has smaller frames and needs the
        // margin.
        let is_deep = crash
            .values
            .iter()
            .any(|value| matches!(value, Value::Units(units) if units.len() >= nesting::DEPTH));
        let shrunk = if is_deep {
            crash.values.clone()
        } else {
            let base = self.base.filter(|_| crash.is_regression());
            Trials { base, ..self.trials(until) }
                .shrink(crash.values.clone(), |replayed| crash.recurs_in(replayed))?
        };

        let is_hang = crash.failure.kind == FailureKind::Hang;
        let replay_timeout =
            if is_hang { Duration::from_secs(2 * HANG_SECONDS) } else { REPLAY_TIMEOUT };
        for values in [shrunk, crash.values.clone()] {
            // The message may quote the input, so it is read again.
            if let Replayed::Failed(failure) = self.harness.replay_one(&values, replay_timeout)?
                && failure.kind == crash.failure.kind
            {
                let again = self.crash(failure, values);
                return Ok(again.map(|again| Crash { on_base: crash.on_base, ..again }));
            }
        }
        Ok((!is_hang).then(|| crash.clone()))
    }
}

fn clamp(values: &[Value], slots: u64) -> Vec<Value> {
    let clamp = |(slot, value): (usize, &Value)| {
        if slots >> slot & 1 == 1 { Value::Scalar(MODEST_SIZE) } else { value.clone() }
    };
    values.iter().enumerate().map(clamp).collect()
}
