//! The edits that make a failing sequence simpler. The loop that tries them is in `src/fuzz/trials.rs`.

use std::ops::Range;

use super::calls::{Argument, Call, Codec};
use crate::lang::rust::fuzz::grammar::Parameter;

/// The sequence without the calls in `range`, and without those that need their results.
pub fn without(calls: &[Call], range: Range<usize>) -> Vec<Call> {
    let mut moved_to: Vec<Option<usize>> = Vec::new();
    let mut rest = Vec::new();
    for (position, call) in calls.iter().enumerate() {
        let arguments = call.arguments.iter().map(|argument| match argument {
            Argument::Earlier(earlier) => moved_to[*earlier].map(Argument::Earlier),
            other => Some(other.clone()),
        });
        let arguments =
            arguments.collect::<Option<Vec<_>>>().filter(|_| !range.contains(&position));
        moved_to.push(arguments.is_some().then_some(rest.len()));
        rest.extend(arguments.map(|arguments| Call { step: call.step, arguments }));
    }
    rest
}

/// Simpler variants of a sequence. Each is strictly simpler, so shrinking ends.
pub fn simplifications(codec: &Codec, calls: &[Call]) -> Vec<Vec<Call>> {
    let methods = calls.len() - 1;
    // The first variant keeps only the constructor and the last call.
    let lengths = std::iter::successors(Some(methods.saturating_sub(1).max(1)), |length| {
        (*length > 1).then(|| length / 2)
    });
    let ranges = lengths.flat_map(|length| {
        (1..calls.len()).step_by(length).map(move |start| start..start + length)
    });
    let mut simpler: Vec<Vec<Call>> = ranges.map(|range| without(calls, range)).collect();
    // Two calls may undo each other.
    simpler.extend((1..methods).map(|start| without(calls, start..start + 2)));

    for step in 0..calls[0].step {
        let plain = |parameter: &Parameter| match parameter {
            Parameter::Bytes => Argument::Bytes(Vec::new()),
            _ => Argument::Scalar(1),
        };
        let constructor =
            Call { step, arguments: codec.parameters(step).iter().map(plain).collect() };
        simpler.push([&[constructor], &calls[1..]].concat());
    }
    let with = |position: usize, index: usize, argument: Argument| {
        let mut calls = calls.to_vec();
        calls[position].arguments[index] = argument;
        calls
    };
    for (position, call) in calls.iter().enumerate() {
        for (index, argument) in call.arguments.iter().enumerate() {
            simpler.extend(
                simpler_arguments(argument).into_iter().map(|one| with(position, index, one)),
            );
        }
    }
    // A smaller capacity takes fewer calls to fill.
    for (index, argument) in calls[0].arguments.iter().enumerate() {
        if let Argument::Scalar(bits @ 1..) = argument {
            let smaller = with(0, index, Argument::Scalar(bits - 1));
            simpler.extend((1..methods).map(|start| without(&smaller, start..start + 1)));
        }
    }
    simpler
}

fn simpler_arguments(argument: &Argument) -> Vec<Argument> {
    match argument {
        // The plainest number is 1, since a 0 would look like the cause.
        Argument::Scalar(1) => Vec::new(),
        Argument::Scalar(0) => vec![Argument::Scalar(1)],
        Argument::Scalar(bits) => {
            let mut smaller =
                vec![1, 0, 2, 3, bits >> 32, bits >> 8, bits / 2, bits - bits / 4, bits - 1];
            smaller.retain(|one| one < bits);
            smaller.dedup();
            smaller.into_iter().map(Argument::Scalar).collect()
        }
        Argument::Bytes(bytes) => {
            let length = bytes.len();
            let halves = [Vec::new(), bytes[..length / 2].to_vec(), bytes[length / 2..].to_vec()];
            let one_less = (0..length).map(|at| [&bytes[..at], &bytes[at + 1..]].concat());
            let letter_at = |at: usize| [&bytes[..at], b"a", &bytes[at + 1..]].concat();
            let plainer = [vec![b'a'; length]].into_iter().chain((0..length).map(letter_at));
            let all = halves.into_iter().chain(one_less).chain(plainer);
            all.filter(|one| one != bytes).map(Argument::Bytes).collect()
        }
        Argument::Earlier(position) => (1..*position).map(Argument::Earlier).collect(),
    }
}

#[test]
fn a_call_goes_with_the_one_whose_result_it_needs() {
    let call = |step, earlier: Option<usize>| Call {
        step,
        arguments: earlier.map(Argument::Earlier).into_iter().collect(),
    };
    let calls = [call(0, None), call(1, None), call(2, None), call(3, Some(1)), call(4, Some(2))];
    assert_eq!(without(&calls, 1..2), [call(0, None), call(2, None), call(4, Some(1))]);
}
