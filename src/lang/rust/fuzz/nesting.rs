//! Looks for unbounded recursion. That needs far more nesting than fits in the fuzzer's inputs, so repeated
//! parts of the corpus, such as the `[[[` of `a=[[[`, are made much longer.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::binary::{Answer, Ending, ResourceLimits};
use super::entry::Slot;
use super::harness::Harness;
use super::program::Program;
use super::value::Value;
use crate::fuzz::SHRINKING_TIMEOUT;
use crate::toolchain::FailureKind;

/// Enough levels of nesting to fill a stack of 8 MiB with the smallest frames.
pub const DEPTH: usize = 1_000_000;
const STACK: usize = 8 << 20;
/// A cheap first try divides both the depth and the stack size by this.
const SCALE: usize = 32;
const LONGEST_UNIT: usize = 6;
const SHORTEST_RUN: usize = 3;
const MOST_TRIED: usize = 40;
const TIME: Duration = Duration::from_secs(5);

/// A unit that repeats, after a prefix.
struct Run<'a> {
    prefix: &'a [u64],
    unit: &'a [u64],
    repeats: usize,
}

/// Searches for an input that overflows the stack.
pub fn overflow(harness: &Harness, corpus: &[Vec<Value>]) -> Result<Option<Vec<Value>>> {
    let runs = likeliest_runs(&harness.entry.slots, corpus);
    let deepen = |(run, slot, values): &(Run, usize, &Vec<Value>), depth: usize| {
        let mut values = values.to_vec();
        values[*slot] = Value::Units([run.prefix, &run.unit.repeat(depth)].concat());
        values
    };
    let kind = |answer: Answer| match answer.ending {
        Ending::Failed(failure) => Some(failure.kind),
        _ => None,
    };
    let scaled: Vec<_> =
        runs.iter().map(|run| harness.encode(&deepen(run, DEPTH / SCALE))).collect();
    let small_stack = ResourceLimits { stack: Some(STACK / SCALE), memory: None };
    let (binary, mut tried) = (&harness.builds.binary, 0);
    let until = harness.builds.context.finish_by().min(Instant::now() + TIME);
    while tried < runs.len() && Instant::now() < until {
        for answer in binary.replay(&scaled[tried..], SHRINKING_TIMEOUT, small_stack)? {
            // A small stack may hold too few frames for the fault to look like an overflow.
            if let Some(FailureKind::StackOverflow | FailureKind::Signal) = kind(answer) {
                let values = deepen(&runs[tried], DEPTH);
                if kind(harness.run(&values, SHRINKING_TIMEOUT)?)
                    == Some(FailureKind::StackOverflow)
                {
                    return Ok(Some(values));
                } else if Instant::now() >= until {
                    break;
                }
            }
            tried += 1;
        }
    }
    Ok(None)
}

/// The runs that are likeliest to cause recursion, each with its slot's index and its input.
fn likeliest_runs<'a>(
    slots: &[Slot],
    corpus: &'a [Vec<Value>],
) -> Vec<(Run<'a>, usize, &'a Vec<Value>)> {
    // Only the last slot of data can be longer than 64 KiB.
    let slot = slots.iter().rposition(|slot| slot.shape.is_data());
    let with_run = |values: &'a Vec<Value>| match &values[slot?] {
        Value::Units(units) => {
            Some((longest_run(units).or_else(|| last_opening(units))?, slot?, values))
        }
        Value::Scalar(_) => None,
    };
    let mut runs: Vec<_> = corpus.iter().filter_map(with_run).collect();

    runs.sort_by_key(|(run, ..)| (!run.unit.iter().any(is_opening), Reverse(run.repeats)));
    let mut seen = BTreeSet::new();
    runs.retain(|(run, ..)| seen.insert((run.prefix.last(), run.unit)));
    runs.truncate(MOST_TRIED);
    runs
}

fn is_opening(unit: &u64) -> bool {
    b"[({<".map(u64::from).contains(unit)
}

fn last_opening(units: &[u64]) -> Option<Run<'_>> {
    let at = units.iter().rposition(is_opening)?;
    Some(Run { prefix: &units[..at], unit: &units[at..=at], repeats: 1 })
}

fn longest_run(units: &[u64]) -> Option<Run<'_>> {
    let mut longest: Option<Run> = None;
    for length in 1..=LONGEST_UNIT {
        let mut start = 0;
        for at in length..units.len() {
            if units[at] != units[at - length] {
                start = at + 1 - length;
            }
            let repeats = (at + 1 - start) / length;
            if repeats >= SHORTEST_RUN && longest.as_ref().is_none_or(|run| repeats > run.repeats) {
                longest = Some(Run {
                    prefix: &units[..start],
                    unit: &units[start..start + length],
                    repeats,
                });
            }
        }
    }
    longest
}

#[test]
fn the_longest_run_is_found_after_its_prefix() {
    let units = |text: &str| text.chars().map(u64::from).collect::<Vec<_>>();
    let input = units("aaa={b={b={b={b=1");
    let run = longest_run(&input).unwrap();
    assert_eq!((run.prefix, run.unit, run.repeats), (&units("aaa")[..], &units("={b")[..], 4));
    assert!(longest_run(&units("abab")).is_none());
}
