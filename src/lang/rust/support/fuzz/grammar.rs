//! How one fuzzer input is read as a sequence of calls. Harnesses and stakeout both compile this file.
//!
//! A call is a byte that picks the function, and then its arguments. Bytes past the input's end read as 0.

use super::wire::{self, LARGEST_SMALL, MOST_FIELDS};

/// The limit on a sequence's length, so that a set of calls fits in the bits of a `u64`.
pub const MOST_CALLS: usize = 64;
pub const MOST_POOLS: usize = 16;

/// The bits of the `small` mask, which limit integers that may be sizes.
pub const SMALL_USIZE: u64 = 1;
pub const SMALL_OTHERS: u64 = 2;
pub const NO_EARLIER_INTEGERS: u64 = 4;

/// An integer whose first byte is at least this takes the result of an earlier call.
pub const EARLIER: u8 = 128;
/// If the first byte of an integer or a length is at least this, the full value follows it.
pub const IN_FULL: u8 = 192;

#[derive(Clone, Copy, Debug)]
pub struct Grammar<'a> {
    /// The functions that can be called. The first `constructors` of them start a sequence.
    pub functions: &'a [Function],
    pub constructors: usize,
    pub parameters: &'a [Parameter],
}

#[derive(Clone, Copy, Debug)]
pub struct Function {
    /// The range of this function's parameters in `Grammar::parameters`.
    pub parameters: (usize, usize),
    /// The pool that its result goes in.
    pub fills: Option<usize>,
    /// Whether the call may make any handle stale.
    pub clears: bool,
    /// Whether the call consumes the value.
    pub ends: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Parameter {
    /// An integer. `small` is the bit of the mask that keeps it small.
    Integer {
        width: usize,
        small: u64,
        pool: Option<usize>,
    },
    /// A scalar of this many bytes.
    Scalar(usize),
    Bytes,
    /// What an earlier call returned. Only a function that can refuse a stale handle is given one.
    Handle {
        pool: usize,
        may_be_stale: bool,
        retires: bool,
        moves: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument<B> {
    Scalar(u128),
    Bytes(B),
    /// The result of the call at this position.
    Earlier(usize),
}

/// Which earlier calls have a result to pass on.
#[derive(Clone, Copy, Default)]
pub struct Results {
    pools: [u64; MOST_POOLS],
    stale: u64,
}

impl Results {
    /// Picks the position of an earlier call whose result fits `parameter`. Choice 0 is the newest.
    pub fn pick(&self, parameter: Parameter, choice: u8) -> Option<usize> {
        let mut calls = match parameter {
            Parameter::Handle { pool, may_be_stale: false, .. } => self.pools[pool] & !self.stale,
            Parameter::Handle { pool, .. } | Parameter::Integer { pool: Some(pool), .. } => {
                self.pools[pool]
            }
            _ => 0,
        };
        for _ in 0..u32::from(choice).checked_rem(calls.count_ones())? {
            calls ^= 1 << calls.ilog2();
        }
        Some(calls.ilog2() as usize)
    }

    pub fn pass(&mut self, parameter: Parameter, position: usize) {
        if let Parameter::Handle { pool, retires, moves, .. } = parameter {
            self.stale |= u64::from(retires) << position;
            self.pools[pool] &= !(u64::from(moves) << position);
        }
    }

    pub fn finish(&mut self, function: &Function, position: usize) {
        if function.clears {
            self.stale = (1 << position) - 1;
        }
        if let Some(pool) = function.fills {
            self.pools[pool] |= 1 << position;
        }
    }
}

pub struct Reader<'a> {
    grammar: Grammar<'a>,
    rest: &'a [u8],
    small: u64,
    results: Results,
    has_ended: bool,
    /// How many calls have been read.
    pub count: usize,
    /// The arguments of the last call read. Entries past its parameter count are stale.
    pub arguments: [Argument<&'a [u8]>; MOST_FIELDS],
}

impl<'a> Reader<'a> {
    pub fn new(grammar: Grammar<'a>, input: &'a [u8], small: u64) -> Self {
        let (results, arguments) = (Results::default(), [Argument::Scalar(0); MOST_FIELDS]);
        Self { grammar, rest: input, small, results, has_ended: false, count: 0, arguments }
    }

    /// The index of the next function to call. A call that needs a handle is skipped if there is none.
    pub fn read_call(&mut self) -> Option<usize> {
        let Grammar { functions, constructors, parameters } = self.grammar;
        while self.count == 0
            || !(self.rest.is_empty() || self.has_ended || self.count == MOST_CALLS)
        {
            let choice = usize::from(self.byte());
            let index = match self.count {
                0 => choice % constructors,
                _ => constructors + choice % (functions.len() - constructors),
            };
            let (function, mut results) = (&functions[index], self.results);
            let mut own =
                parameters[function.parameters.0..function.parameters.1].iter().enumerate();
            let is_complete = own.all(|(at, parameter)| {
                let Some(argument) = self.argument(*parameter, &results) else { return false };
                if let Argument::Earlier(position) = argument {
                    results.pass(*parameter, position);
                }
                self.arguments[at] = argument;
                true
            });
            if is_complete {
                results.finish(function, self.count);
                (self.results, self.has_ended) = (results, function.ends);
                self.count += 1;
                return Some(index);
            } else if self.count == 0 {
                break;
            }
        }
        None
    }

    fn argument(&mut self, parameter: Parameter, results: &Results) -> Option<Argument<&'a [u8]>> {
        Some(match parameter {
            Parameter::Scalar(width) => Argument::Scalar(wire::number(self.take(width), false)),
            Parameter::Handle { .. } => Argument::Earlier(results.pick(parameter, self.byte())?),
            Parameter::Bytes => {
                let length = match self.byte() {
                    IN_FULL.. => self.byte(),
                    short => short % 9,
                };
                Argument::Bytes(self.take(length.into()))
            }
            Parameter::Integer { width, small, .. } => match self.byte() {
                IN_FULL.. => {
                    Argument::Scalar(wire::number(self.take(width), self.small & small != 0))
                }
                value @ ..=LARGEST_SMALL => Argument::Scalar(value.into()),
                // Favour the smallest values, so that calls often use the same key.
                other => {
                    let choice = other
                        .checked_sub(EARLIER)
                        .filter(|_| self.small & NO_EARLIER_INTEGERS == 0);
                    let earlier = choice.and_then(|choice| results.pick(parameter, choice));
                    earlier.map_or(Argument::Scalar((other % 5).into()), Argument::Earlier)
                }
            },
        })
    }

    fn take(&mut self, length: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(length.min(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn byte(&mut self) -> u8 {
        self.take(1).first().copied().unwrap_or(0)
    }
}

/// The longest prefix that is valid UTF-8. It borrows from the input, so the value under test may keep it.
pub fn text(bytes: &[u8]) -> &str {
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// Turns a byte into a small finite float, since most types accept no NaN or infinity.
pub fn fraction(byte: u128) -> f32 {
    f32::from(byte as i8) / 4.0
}
