//! Converts a sequence of calls from and to the fuzzer's bytes.

use super::Machine;
use crate::lang::rust::fuzz::grammar::{
    self, EARLIER, Function, Grammar, IN_FULL, Parameter, Reader, Results,
};
use crate::lang::rust::fuzz::wire::LARGEST_SMALL;

pub type Argument = grammar::Argument<Vec<u8>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The index of the call's step in the machine.
    pub step: usize,
    pub arguments: Vec<Argument>,
}

pub struct Codec {
    functions: Vec<Function>,
    parameters: Vec<Parameter>,
    constructors: usize,
}

impl Codec {
    pub fn new(machine: &Machine) -> Self {
        let (functions, parameters) = machine.tables();
        Self { functions, parameters, constructors: machine.constructors() }
    }

    pub fn grammar(&self) -> Grammar<'_> {
        Grammar {
            functions: &self.functions,
            constructors: self.constructors,
            parameters: &self.parameters,
        }
    }

    pub fn parameters(&self, step: usize) -> &[Parameter] {
        let (start, end) = self.functions[step].parameters;
        &self.parameters[start..end]
    }

    pub fn decode(&self, input: &[u8], small: u64) -> Vec<Call> {
        let mut reader = Reader::new(self.grammar(), input, small);
        let next = || {
            let step = reader.read_call()?;
            let arguments =
                reader.arguments[..self.parameters(step).len()].iter().map(|one| match *one {
                    grammar::Argument::Scalar(bits) => Argument::Scalar(bits),
                    grammar::Argument::Bytes(bytes) => Argument::Bytes(bytes.to_vec()),
                    grammar::Argument::Earlier(position) => Argument::Earlier(position),
                });
            Some(Call { step, arguments: arguments.collect() })
        };
        std::iter::from_fn(next).collect()
    }

    /// Encodes calls as fuzzer input. Returns `None` if a call uses an earlier result that is not available
    /// to it.
    pub fn encode(&self, calls: &[Call]) -> Option<Vec<u8>> {
        let mut input = Vec::new();
        let mut results = Results::default();
        for (position, call) in calls.iter().enumerate() {
            let first = if position == 0 { 0 } else { self.constructors };
            input.push(call.step.checked_sub(first)? as u8);
            for (argument, &parameter) in call.arguments.iter().zip(self.parameters(call.step)) {
                match (argument, parameter) {
                    (Argument::Bytes(bytes), _) => input.extend(bytes_field(bytes)),
                    (&Argument::Earlier(earlier), _) => {
                        let mut choices = 0..IN_FULL - EARLIER;
                        let choice = choices
                            .find(|choice| results.pick(parameter, *choice) == Some(earlier))?;
                        let is_integer = matches!(parameter, Parameter::Integer { .. });
                        input.push(if is_integer { EARLIER + choice } else { choice });
                        results.pass(parameter, earlier);
                    }
                    (&Argument::Scalar(bits), Parameter::Integer { .. })
                        if bits <= LARGEST_SMALL.into() =>
                    {
                        input.push(bits as u8);
                    }
                    (Argument::Scalar(bits), Parameter::Integer { width, .. }) => {
                        input.extend([IN_FULL].iter().chain(&bits.to_le_bytes()[..width]));
                    }
                    (Argument::Scalar(bits), Parameter::Scalar(width)) => {
                        input.extend(&bits.to_le_bytes()[..width])
                    }
                    (Argument::Scalar(_), _) => return None,
                }
            }
            results.finish(&self.functions[call.step], position);
        }
        Some(input)
    }
}

/// Encodes text or bytes as one argument.
pub fn bytes_field(bytes: &[u8]) -> Vec<u8> {
    let length = bytes.len().min(u8::MAX.into());
    [&[IN_FULL, length as u8], &bytes[..length]].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A codec for a constructor, `add`, `remove`, `get`, `clear`, and a method that takes and returns an
    /// integer.
    fn codec() -> Codec {
        let handle = |may_be_stale, retires| Parameter::Handle {
            pool: 0,
            may_be_stale,
            retires,
            moves: false,
        };
        let integer = Parameter::Integer { width: 8, small: 1, pool: Some(1) };
        let parameters = vec![
            Parameter::Scalar(1),
            Parameter::Bytes,
            handle(false, true),
            handle(true, false),
            integer,
        ];
        let functions = [
            ((0, 1), None),
            ((1, 2), Some(0)),
            ((2, 3), None),
            ((3, 4), None),
            ((4, 4), None),
            ((4, 5), Some(1)),
        ]
        .map(|(parameters, fills)| Function {
            parameters,
            fills,
            clears: parameters == (4, 4),
            ends: false,
        });
        Codec { functions: functions.into(), parameters, constructors: 1 }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// A replay must make the very calls that the search made.
        #[test]
        fn encoding_keeps_what_was_decoded(input in prop::collection::vec(any::<u8>(), 0..400), small in 0..8u64) {
            let codec = codec();
            let calls = codec.decode(&input, small);
            prop_assert_eq!(codec.decode(&codec.encode(&calls).unwrap(), 0), calls);
        }
    }

    #[test]
    fn only_a_call_that_can_refuse_is_given_a_stale_handle() {
        let steps = |input: &[u8]| {
            codec().decode(input, 0).iter().map(|call| call.step).collect::<Vec<_>>()
        };
        assert_eq!(steps(&[0, 0, 0, 0, 1, 0, 1, 0, 2, 0]), [0, 1, 2, 3]);
        assert_eq!(steps(&[0, 0, 0, 0, 3, 1, 0, 2, 0]), [0, 1, 4, 3]);
    }
}
