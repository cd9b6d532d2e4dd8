//! Times one call on long inputs that are made from its corpus. They run on a small stack, so that unbounded
//! recursion shows at a depth that is quick to reach.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::binary::Ending;
use super::entry::{Number, Shape};
use super::harness::Harness;
use super::program::{Program, REPLAY_TIMEOUT};
use super::value::{self, Value};
use super::wire::{DIED, RETURNED, TIMED_OUT};
use super::{code, crash, shrink};
use crate::fuzz::growth::{self, Candidate, Cost, LIMIT, Meter, Scale};
use crate::fuzz::{Results, WriteUp};
use crate::lang::rust::cargo::Project;
use crate::record::Toolchain;
use crate::toolchain::FailureKind;

const SMALL_STACK: usize = 256 << 10;
/// Enough levels of nesting to fill a stack of 8 MiB with the smallest frames.
const DEPTH: usize = 1_000_000;
/// The limits on the inputs that are tried at full depth, and on the places of panics that are followed up.
const MOST_DEEPENED: usize = 6;
const MOST_PANICS: usize = 4;

type Site = Rc<Vec<Value>>;

struct Timer<'a> {
    harness: &'a Harness<'a>,
    /// Only the last slot of data can be longer than 64 KiB.
    slot: usize,
    deepened: usize,
    panics: BTreeSet<u64>,
    failures: Vec<Vec<Value>>,
}

/// Adds time that grows too fast to `results`, and returns the long inputs that fail. The search of a change
/// looks only for those.
pub fn search(
    harness: &Harness,
    corpus: &[Vec<Value>],
    pass: u32,
    project: &Project,
    results: &mut Results,
) -> Result<Vec<Vec<Value>>> {
    let (slots, context) = (&harness.entry.slots, harness.builds.context);
    let last = slots.iter().rposition(|slot| slot.shape.is_data());
    let Some(slot) =
        last.filter(|at| [Shape::Text, Shape::List(Number::BYTE)].contains(&slots[*at].shape))
    else {
        return Ok(Vec::new());
    };
    let units = |values: &Vec<Value>| match &values[slot] {
        Value::Units(units) => Some((value::string(units), Rc::new(values.clone()))),
        _ => None,
    };
    let (inputs, is_binary) = (corpus.iter().filter_map(units), slots[slot].shape != Shape::Text);
    let candidates =
        growth::candidates(harness.entry.callee(), inputs, is_binary, pass, context.seed);
    let mut timer =
        Timer { harness, slot, deepened: 0, panics: BTreeSet::new(), failures: Vec::new() };
    if context.before.is_some() {
        let few = &candidates[..candidates.len().min(growth::MOST_INPUTS)];
        growth::screen(&mut timer, few, Scale::COMPILED, context.until(growth::time(1)))?;
    } else {
        let slow = growth::search(
            &mut timer,
            &candidates,
            Scale::COMPILED,
            context.until(growth::time(pass)),
        )?;
        growth::submit(&timer, slow, &(Arc::new(project.clone()) as _), context, results)?;
    }
    Ok(timer.failures)
}

impl Timer<'_> {
    fn case(&self, candidate: &Candidate<Site>, size: Option<usize>) -> Vec<Value> {
        shrink::with(&candidate.site, self.slot, &Value::Pumped(candidate.pump.clone(), size))
    }

    /// Keeps an input that died on the small stack, if at full depth it overflows the usual one.
    fn deepen(&mut self, candidate: &Candidate<Site>, size: usize) -> Result<()> {
        self.deepened += 1;
        for (size, kind) in [(DEPTH, FailureKind::StackOverflow), (size, FailureKind::Unsound)] {
            let case = self.case(candidate, Some(size));
            if matches!(self.harness.run(&case, REPLAY_TIMEOUT)?.ending, Ending::Failed(failure) if failure.kind == kind)
            {
                self.failures.push(case);
                // Most of the others that die will have met the same recursion.
                self.deepened += 2;
                break;
            }
        }
        Ok(())
    }
}

impl Meter for Timer<'_> {
    type Site = Site;

    fn measure(&mut self, runs: &[(&Candidate<Site>, usize)]) -> Result<Vec<Cost>> {
        let inputs = Vec::from_iter(
            runs.iter().map(|(one, size)| self.harness.encode(&self.case(one, Some(*size)))),
        );
        let mut costs = Vec::new();
        for ((candidate, size), sifted) in
            runs.iter().zip(self.harness.builds.binary.sift(&inputs, 0, LIMIT, SMALL_STACK)?)
        {
            costs.push(match sifted.end {
                RETURNED => Cost::Took(sifted.time),
                TIMED_OUT => Cost::TooLong,
                _ => Cost::Failed,
            });
            if sifted.end == DIED && self.deepened < MOST_DEEPENED {
                self.deepen(candidate, *size)?;
            } else if sifted.end > DIED
                && self.panics.len() < MOST_PANICS
                && self.panics.insert(sifted.end)
            {
                self.failures.push(self.case(candidate, Some(*size)));
            }
        }
        Ok(costs)
    }

    fn write_up(&self, candidate: &Candidate<Site>, size: usize) -> Result<WriteUp> {
        let entry = self.harness.entry;
        let mut write_up = growth::write_up(entry.subject.clone(), size, Toolchain::Cargo);
        let case = self.case(candidate, None);
        let read = "let size: usize = if control { 1 } else { std::env::args().last().unwrap().parse().unwrap() };";
        let body = [vec![read.to_owned()], code::statements(entry, [&case, &case], true)].concat();
        let (items, modules) = entry.own_code();
        write_up.files = modules;
        crash::add_program(&mut write_up, items.trim_start(), &body, Some("the input is short"));
        let input = case[self.slot].literal(&entry.slots[self.slot].shape);
        Ok(WriteUp {
            details: format!(" on `{}`", crate::base::text::one_line(&input, 300)),
            ..write_up
        })
    }
}
