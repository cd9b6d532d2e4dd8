//! What a generated harness reads its arguments from.

use std::borrow::Cow;

use crate::grammar::{self, Argument, Grammar, Reader};
use crate::{SETUP, enter, wire};

/// The arguments of one call.
pub struct Input<'a> {
    fields: [&'a [u8]; wire::MOST_FIELDS],
    small: u64,
}

impl<'a> Input<'a> {
    /// Bit `n` of `small` keeps field `n` small.
    pub fn new(bytes: &'a [u8], widths: &[usize], small: u64) -> Self {
        Self { fields: wire::split(bytes, widths), small }
    }

    // If this were inlined in the harness, its bounds check would get coverage counters.
    #[inline(never)]
    pub fn bytes(&self, field: usize) -> &'a [u8] {
        self.fields[field]
    }

    pub fn text(&self, field: usize) -> Cow<'a, str> {
        let bytes = self.fields[field];
        // Try the strict conversion first, since it is much faster.
        std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
    }

    pub fn number(&self, field: usize) -> u128 {
        wire::number(self.fields[field], self.small >> field & 1 == 1)
    }

    pub fn character(&self, field: usize) -> char {
        wire::character(self.number(field))
    }

    pub fn numbers(&self, field: usize, width: usize) -> Vec<u128> {
        numbers(self.fields[field], width)
    }
}

fn numbers(bytes: &[u8], width: usize) -> Vec<u128> {
    bytes.chunks_exact(width).map(|bytes| wire::number(bytes, false)).collect()
}

/// A sequence of calls, and the arguments of the current one.
pub struct Calls<'a> {
    reader: Reader<'a>,
    function: usize,
}

impl<'a> Calls<'a> {
    pub fn new(bytes: &'a [u8], grammar: Grammar<'a>, small: u64) -> Self {
        Self { reader: Reader::new(grammar, bytes, small), function: 0 }
    }

    /// The index of the next function to call. After the last call, the value's drop is under test.
    pub fn advance(&mut self) -> Option<usize> {
        let next = self.reader.read_call();
        enter(if next.is_some() { SETUP } else { usize::MAX }, self.reader.count);
        self.function = next?;
        next
    }

    pub fn setup_is_done(&self) {
        enter(SETUP + 1 + self.function, self.position());
    }

    pub fn position(&self) -> usize {
        self.reader.count - 1
    }

    #[inline(never)]
    pub fn earlier(&self, field: usize) -> Option<usize> {
        if let Argument::Earlier(position) = self.reader.arguments[field] {
            Some(position)
        } else {
            None
        }
    }

    #[inline(never)]
    pub fn bytes(&self, field: usize) -> &'a [u8] {
        if let Argument::Bytes(bytes) = self.reader.arguments[field] { bytes } else { &[] }
    }

    #[inline(never)]
    pub fn number(&self, field: usize) -> u128 {
        if let Argument::Scalar(number) = self.reader.arguments[field] { number } else { 0 }
    }

    pub fn text(&self, field: usize) -> &'a str {
        grammar::text(self.bytes(field))
    }

    pub fn fraction(&self, field: usize) -> f32 {
        grammar::fraction(self.number(field))
    }

    pub fn character(&self, field: usize) -> char {
        wire::character(self.number(field))
    }

    pub fn numbers(&self, field: usize, width: usize) -> Vec<u128> {
        numbers(self.bytes(field), width)
    }
}

/// The results of one type, by the position of the call that returned each.
pub struct Kept<T>([Option<T>; grammar::MOST_CALLS]);

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self([const { None }; grammar::MOST_CALLS])
    }
}

impl<T> Kept<T> {
    pub fn keep(&mut self, position: usize, value: Option<T>) {
        self.0[position % grammar::MOST_CALLS] = value;
    }

    pub fn lend(&self, position: Option<usize>) -> Option<&T> {
        self.0.get(position?)?.as_ref()
    }

    pub fn take(&mut self, position: Option<usize>) -> Option<T> {
        self.0.get_mut(position?)?.take()
    }
}
