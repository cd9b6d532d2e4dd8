//! One input of an entry point, as `support/harness/input.go` reads and writes it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

/// The largest number that does not count as asking for time or memory.
const SMALL: u8 = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Case {
    /// For each parameter, the bytes of a text, or a number in little-endian order.
    pub values: Vec<Value>,
    #[serde(default)]
    pub nested: Option<Nesting>,
    /// Texts of any length that take the place of values, by their indexes. They are not stored.
    #[serde(default)]
    pub long: BTreeMap<usize, Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Value(pub Vec<u8>);

/// Says that the end of one text is repeated millions of times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Nesting {
    index: u16,
    from: u16,
}

impl From<Value> for String {
    fn from(value: Value) -> Self {
        BASE64_STANDARD.encode(value.0)
    }
}

impl TryFrom<String> for Value {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}

/// Whether a parameter is a text, given the name of its `reflect.Kind`.
pub fn is_text(kind: &str) -> bool {
    ["string", "slice"].contains(&kind)
}

impl Case {
    pub fn of(values: Vec<Value>) -> Self {
        Self { values, ..Self::default() }
    }

    /// The form in which the harness keeps the running case, and the hub keeps a corpus.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (index, from) = self.nested.map_or((0, 0), |one| (one.index + 1, one.from));
        let mut bytes = [index, from, self.values.len() as u16].map(u16::to_le_bytes).concat();
        for Value(value) in &self.values {
            bytes.extend((value.len() as u16).to_le_bytes().iter().chain(value));
        }
        bytes
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        fn number(bytes: &mut &[u8]) -> Option<u16> {
            Some(u16::from_le_bytes(bytes.split_off(..2)?.try_into().ok()?))
        }
        let (index, from, count) = (number(&mut bytes)?, number(&mut bytes)?, number(&mut bytes)?);
        let values = (0..count).map(|_| {
            let length = usize::from(number(&mut bytes)?);
            Some(Value(bytes.split_off(..length)?.to_vec()))
        });
        let nested = index.checked_sub(1).map(|index| Nesting { index, from });
        Some(Self { values: values.collect::<Option<_>>()?, nested, ..Self::default() })
    }

    pub fn size(&self) -> usize {
        self.values.iter().chain(self.long.values()).map(|value| value.0.len()).sum()
    }

    pub fn text_size(&self, kinds: &[String]) -> usize {
        let texts = self.values.iter().zip(kinds).filter(|(_, kind)| is_text(kind));
        texts.map(|(value, _)| value.0.len()).sum()
    }

    fn with(&self, index: usize, value: Vec<u8>) -> Self {
        let mut case = Self::of(self.values.clone());
        case.values[index] = Value(value);
        case
    }

    /// The same case with no number above [`SMALL`] or below zero, if that is another case.
    pub fn with_small_numbers(&self, kinds: &[String]) -> Option<Self> {
        let mut case = self.clone();
        for (Value(value), kind) in case.values.iter_mut().zip(kinds) {
            if !is_text(kind) && value.len() > 1 && integer(value).cast_unsigned() > SMALL.into() {
                value.fill(0);
                value[0] = SMALL;
            }
        }
        (case != *self).then_some(case)
    }

    /// Cases with one value that is shorter or nearer to zero. The largest reductions come first.
    pub fn simpler(&self, kinds: &[String]) -> Vec<Self> {
        let mut cases = Vec::new();
        let is_short = self.nested.is_none() && self.long.is_empty();
        let values = self.values.iter().zip(kinds).enumerate().filter(|_| is_short);
        for (index, (Value(value), kind)) in values {
            let simpler = if is_text(kind) { shorter(value) } else { smaller(value) };
            cases.extend(simpler.into_iter().map(|value| self.with(index, value)));
        }
        cases
    }

    /// Cases that differ a little from this one.
    pub fn neighbours(&self, kinds: &[String]) -> Vec<Self> {
        let mut cases = vec![Self::of(self.values.clone())];
        for (index, (Value(value), kind)) in self.values.iter().zip(kinds).enumerate() {
            if is_text(kind) {
                let longer = [1, 8, 64].map(|count| [value, &b"a".repeat(count)[..]].concat());
                let shorter = shorter(value).into_iter().rev().take(32);
                cases.extend(shorter.chain(longer).map(|value| self.with(index, value)));
            } else {
                let numbers = [1, 0, 2, 16].map(|number| bytes_of(number, value.len()));
                cases.extend(numbers.map(|value| self.with(index, value)));
            }
        }
        cases
    }
}

fn shorter(text: &[u8]) -> Vec<Vec<u8>> {
    let lengths = std::iter::successors(Some(text.len()), |length| Some(length / 2));
    let cuts = lengths.take_while(|length| *length > 0).flat_map(|length| {
        // In a short text, a cut may start anywhere.
        let step = if text.len() > 32 { length } else { 1 };
        (0..=text.len() - length).step_by(step).map(move |at| (at, at + length))
    });
    cuts.take(512).map(|(from, to)| [&text[..from], &text[to..]].concat()).collect()
}

fn smaller(bytes: &[u8]) -> Vec<Vec<u8>> {
    let (number, rank) = (integer(bytes), |number: i64| (number.unsigned_abs(), number < 0));
    let smaller = [0, 1, -1, number / 256, number / 2, number - number.signum()].into_iter();
    smaller.filter(|one| rank(*one) < rank(number)).map(|one| bytes_of(one, bytes.len())).collect()
}

/// Reads up to 8 bytes as a signed number.
fn integer(bytes: &[u8]) -> i64 {
    let mut wide = [if bytes.last().is_some_and(|top| *top >= 0x80) { 0xff } else { 0 }; 8];
    wide.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    i64::from_le_bytes(wide)
}

fn bytes_of(number: i64, length: usize) -> Vec<u8> {
    number.to_le_bytes().into_iter().take(length).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_case_survives_storing_and_shrinks_only_downwards(
            text in prop::collection::vec(any::<u8>(), 0..80), number: i32, junk: Vec<u8>,
        ) {
            let values = vec![Value(text), Value(number.to_le_bytes().into())];
            let (case, kinds) = (Case::of(values), ["slice", "int32"].map(String::from));
            prop_assert_eq!(Case::from_bytes(&case.to_bytes()), Some(case.clone()));
            prop_assert!(Case::from_bytes(&junk).is_none_or(|read| read.size() < junk.len()));
            let rank = |case: &Case| {
                let number = integer(&case.values[1].0);
                (case.size(), number.unsigned_abs(), number < 0)
            };
            prop_assert!(case.simpler(&kinds).iter().all(|simpler| rank(simpler) < rank(&case)));
            prop_assert_eq!(case.with_small_numbers(&kinds).is_none(), (0..=8).contains(&number));
        }
    }
}
