//! An entry point, the values that it takes, and how an input encodes them.
//!
//! An input has the numbers first, each in its own width, and then the byte strings with a separator
//! between them. `support/runtime.c` decodes it in the same way.

use serde::{Deserialize, Serialize};

use crate::record::{Level, Location};

pub const LONGEST_INPUT: usize = 4096;
const SEPARATOR: [u8; 2] = [0xff, 0xfe];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The name by which a hunt finds it.
    pub name: String,
    pub symbol: String,
    pub location: Location,
    pub priority: Level,
    pub is_cpp: bool,
    pub docs: String,
    pub parameters: Vec<String>,
    /// The fuzz target that it runs, if someone wrote one.
    pub test: Option<Test>,
    pub code: Code,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Test {
    /// Its path from the target's root, or in a suite.
    pub file: String,
    pub has_initializer: bool,
    /// The files that a reproducer needs beside it.
    pub files: crate::record::Files,
}

/// The statements that a harness and a reproducer share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Code {
    /// The variables that hold the fuzzed values. A byte string `x` also has a variable `x_size`.
    pub slots: Vec<Slot>,
    pub setup: Vec<String>,
    /// The symbols of the library's functions that the setup calls.
    pub makers: Vec<String>,
    /// Whether an argument is a struct of zeros, in which the function may expect something.
    pub has_zeroed_object: bool,
    /// Whether an argument is an output buffer, which has room only for what a short input makes.
    pub has_output: bool,
    /// The pointers that must not be null for the call to be made.
    pub guards: Vec<String>,
    pub call: Vec<String>,
    /// The condition that holds after the call if it accepted its input. Libraries differ on what a number
    /// or an object means, so only a pointer and a `bool` have one.
    pub acceptance: Option<String>,
    /// The statements that free the call's result.
    pub after: Vec<String>,
    /// The statements that undo the setup. They run in reverse order.
    pub cleanup: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub name: String,
    pub parameter: String,
    pub form: Form,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// Bytes in a block of exactly their size.
    Bytes,
    /// Bytes that are followed by a NUL.
    Terminated,
    /// Bytes that are followed by a NUL, and have no other.
    Text,
    /// This and the next variant have the name of the variable's type.
    Number(String, Number),
    Choice(String, Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Number {
    pub bytes: u8,
    pub is_signed: bool,
    pub is_float: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bytes(Vec<u8>),
    /// The bits of a number, or the index of a choice.
    Bits(u64),
}

/// A value for each slot.
pub type Case = Vec<Value>;

/// The byte strings among a case's values.
pub fn strings(case: &Case) -> impl Iterator<Item = &[u8]> {
    case.iter()
        .filter_map(|value| if let Value::Bytes(bytes) = value { Some(&bytes[..]) } else { None })
}

impl Form {
    /// The bytes that a number or a choice takes in an input.
    pub fn width(&self) -> Option<usize> {
        match self {
            Self::Number(_, number) => Some(number.bytes.into()),
            Self::Choice(..) => Some(1),
            _ => None,
        }
    }

    /// The bits of an ordinary value: the number 1, or the first choice.
    pub fn ordinary(&self) -> u64 {
        match self {
            Self::Number(_, Number { is_float: true, bytes: 4, .. }) => 1f32.to_bits().into(),
            Self::Number(_, Number { is_float: true, .. }) => 1f64.to_bits(),
            Self::Number(..) => 1,
            _ => 0,
        }
    }
}

impl Code {
    /// A case in which each byte string is `bytes`, and each number is ordinary.
    pub fn case_of(&self, bytes: &[u8]) -> Case {
        let value = |slot: &Slot| match slot.form.width() {
            Some(_) => Value::Bits(slot.form.ordinary()),
            None => Value::Bytes(bytes.to_vec()),
        };
        self.slots.iter().map(value).collect()
    }

    pub fn encode(&self, case: &Case) -> Vec<u8> {
        let (mut input, mut strings) = (Vec::new(), Vec::new());
        for (slot, value) in self.slots.iter().zip(case) {
            match value {
                Value::Bits(bits) => {
                    input.extend(bits.to_le_bytes().iter().take(slot.form.width().unwrap_or(0)))
                }
                Value::Bytes(bytes) => strings.push(&bytes[..]),
            }
        }
        input.extend(strings.join(&SEPARATOR[..]));
        input
    }

    pub fn decode(&self, input: &[u8]) -> Case {
        let widths = self.slots.iter().filter_map(|slot| slot.form.width());
        let (mut numbers, mut strings) = input.split_at(widths.sum::<usize>().min(input.len()));
        let last = self.slots.iter().rposition(|slot| slot.form.width().is_none());
        let value = |(at, slot): (usize, &Slot)| {
            if let Some(width) = slot.form.width() {
                let bytes = numbers.split_off(..width.min(numbers.len())).unwrap_or_default();
                let bits = bytes.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte));
                return Value::Bits(match &slot.form {
                    Form::Choice(_, values) => bits % values.len() as u64,
                    _ => bits,
                });
            }
            let end =
                (Some(at) != last).then(|| strings.windows(2).position(|pair| pair == SEPARATOR));
            let bytes =
                strings.split_off(..end.flatten().unwrap_or(strings.len())).unwrap_or_default();
            strings = strings.get(SEPARATOR.len()..).unwrap_or_default();
            let nul = (slot.form == Form::Text).then(|| bytes.iter().position(|byte| *byte == 0));
            Value::Bytes(bytes[..nul.flatten().unwrap_or(bytes.len())].to_vec())
        };
        self.slots.iter().enumerate().map(value).collect()
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_decoded_case_survives_its_encoding(
        forms in proptest::collection::vec(0..5usize, 1..5),
        input in proptest::collection::vec(proptest::sample::select(&[0, 7, 0xfe, 0xff][..]), 0..30),
    ) {
        let number = Form::Number(String::new(), Number { bytes: 4, is_signed: true, is_float: false });
        let choice = Form::Choice(String::new(), vec![String::new(); 3]);
        let all = [Form::Bytes, Form::Terminated, Form::Text, number, choice];
        let slot = |at: &usize| Slot { name: String::new(), parameter: String::new(), form: all[*at].clone() };
        let code = Code { slots: forms.iter().map(slot).collect(), ..Code::default() };
        let case = code.decode(&input);
        proptest::prop_assert_eq!(code.decode(&code.encode(&case)), case);
    }
}
