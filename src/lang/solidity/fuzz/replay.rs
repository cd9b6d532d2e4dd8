//! Replays a suite's failed test as fixed calls, in a contract that inherits the suite's set-up.

use alloy_dyn_abi::{DynSolType, DynSolValue};
use alloy_primitives::{Address, B256, U256, hex};
use regex::Regex;

use super::harness::OPEN_HEADER;
use super::proof::{Body, Replay};
use super::source_file::SourceFile;
use super::{abi, literals, sources};
use crate::base::text;
use crate::lang::solidity::foundry::results::{Counterexample, Input, Test};
use crate::lang::solidity::foundry::{Layout, selector};
use crate::record::Files;

const MOST_VARIED: usize = 6;
/// Matches a list of parameters for which plain literals can be passed.
const SIMPLE: &str =
    r"(?:(?:u?int\d*|bool|address|bytes\d*|string)(?:\s+memory)?(?:\s+\w+)?\s*,?\s*)*";

const HELPERS: &str = r#"
    function replayCall(address sender, address to, bytes memory data) private returns (bool, bytes memory) {
        ReplayCheats(0x7109709ECfa91a80626fF3989D68f67F5b1DD12D).prank(sender, sender);
        return to.call(data);
    }

    function replayMustPass(bool done, bytes memory answer) private pure {
        if (done) return;
        /// @solidity memory-safe-assembly
        assembly {
            revert(add(answer, 32), mload(answer))
        }
    }
"#;

pub struct FailedTest<'a> {
    pub test: &'a Test,
    /// The test's file and what it imports.
    files: Files,
    /// The path of the test's file in `test/`.
    place: &'a str,
    /// Whether the test is public and has simple parameters, so that a replay can call it by name.
    is_direct: bool,
    has_after_invariant: bool,
}

impl<'a> FailedTest<'a> {
    /// `suite` has the test's file among others, by their paths in `test/`.
    pub fn new(test: &'a Test, suite: &Files, layout: &Layout) -> Self {
        let files = sources::Tests::of_suite(suite, layout).with_imports(&test.file);
        let sources: Vec<SourceFile> = files.values().map(|bytes| SourceFile::new(bytes)).collect();
        let name = regex::escape(test.name());
        let header = Regex::new(&format!(r"function\s+{name}\s*\(\s*{SIMPLE}\)[^{{;]*\bpublic\b"));
        let is_direct = header.is_ok_and(|it| sources.iter().any(|one| it.is_match(&one.code)));
        let has_after_invariant =
            sources.iter().any(|one| one.declares("function", "afterInvariant"));
        Self {
            test,
            place: sources::place(&test.file, layout),
            files,
            is_direct,
            has_after_invariant,
        }
    }

    /// The statements that call the test with `data`. Only a direct call keeps a prank that the set-up
    /// began.
    fn run_test(&self, data: &[u8]) -> Body {
        let (name, signature) = (self.test.name(), &self.test.signature);
        match literals::arguments(signature, data, literals::address).filter(|_| self.is_direct) {
            Some(arguments) => vec![format!("{name}({});", arguments.join(", "))],
            None => {
                let data = literals::call_data(signature, data, literals::address);
                must_pass(&format!("address(this).delegatecall({data})"))
            }
        }
    }

    fn selector(&self) -> Vec<u8> {
        hex::decode(selector(&self.test.signature)).unwrap_or_default()
    }

    /// Forge does not shrink a fuzz test's input, so simpler ones are tried, as failures and as controls.
    fn of_input(&self, data: &[u8]) -> Vec<(Body, Vec<Body>)> {
        // If there is a tuple or an array among the arguments, each word is taken for a number.
        let words = vec![DynSolType::Uint(256); data.len().saturating_sub(4) / 32];
        let types = abi::plain_types(&self.test.signature).unwrap_or(words);
        let given = abi::arguments(&types, data).unwrap_or_default();
        let with = |indices: &[usize], number: u8| {
            let mut values = given.clone();
            for index in indices {
                values[*index] = U256::from(number).into();
            }
            let arguments = DynSolValue::Tuple(values).abi_encode_params();
            self.run_test(&[self.selector(), arguments].concat())
        };
        let is_number = |at: &usize| matches!(types[*at], DynSolType::Uint(_) | DynSolType::Int(_));
        let numbers: Vec<usize> = (0..given.len()).filter(is_number).collect();
        let mut inputs: Vec<Body> = [1, 100, 0].map(|number| with(&numbers, number)).into();
        for index in numbers.iter().take(MOST_VARIED) {
            inputs.extend([1, 0].map(|number| with(&[*index], number)));
        }
        let is_choice = |at: &usize| matches!(types[*at], DynSolType::Bool | DynSolType::Address);
        for index in (0..given.len()).filter(is_choice).take(MOST_VARIED) {
            let is_one = given[index].as_word() == Some(B256::with_last_byte(1));
            inputs.push(with(&[index], u8::from(!is_one)));
        }
        inputs.push(self.run_test(data));
        let controls: Vec<Body> = inputs.iter().cloned().chain([Body::new()]).collect();
        inputs.into_iter().map(|input| (input, controls.clone())).collect()
    }

    /// Replays a sequence. Forge's senders may be the target's contracts, which nobody can act as, so plain
    /// accounts are tried first.
    fn of_sequence(&self, calls: &[Input]) -> Vec<(Body, Vec<Body>)> {
        let trial = |is_renamed: bool| {
            let call = |one: &Input| {
                let first_use =
                    calls.iter().position(|other| other.sender == one.sender).unwrap_or(0);
                let written =
                    |address: Option<Address>| literals::address(address.unwrap_or_default());
                let sender = match is_renamed {
                    true => format!("address({:#x})", (first_use + 1) << 16),
                    false => written(one.sender),
                };
                let signature = one.signature.as_deref().unwrap_or_default();
                let data = literals::call_data(signature, &one.calldata, literals::address);
                format!("replayCall({sender}, {}, {data})", written(one.addr))
            };
            let Some((last, earlier)) = calls.split_last() else { return Default::default() };
            let earlier: Body = earlier.iter().map(|one| call(one) + ";").collect();
            let check = self.run_test(&self.selector());
            let mut bug = [earlier.clone(), must_pass(&call(last)), check.clone()].concat();
            if self.has_after_invariant {
                let call =
                    r#"address(this).delegatecall(abi.encodeWithSignature("afterInvariant()"))"#;
                bug.push(format!("{{ (bool done, bytes memory answer) = {call}; replayMustPass(done || answer.length == 0, answer); }}"));
            }
            (bug, vec![[earlier, check].concat()])
        };
        vec![trial(true), trial(false)]
    }

    /// What the test was given, in words.
    pub fn input(&self) -> String {
        let Some(Counterexample::Sequence(_, calls)) = &self.test.counterexample else {
            return String::new();
        };
        let signatures = calls.iter().map(|call| call.signature.as_deref().unwrap_or("?"));
        let names: Vec<&str> = signatures.filter_map(|one| one.split('(').next()).collect();
        format!(" after `{}`", text::one_line(&names.join("`, `"), 1000))
    }
}

fn must_pass(call: &str) -> Body {
    let attempt = format!("    (bool done, bytes memory answer) = {call};");
    ["{", &attempt, "    replayMustPass(done, answer);", "}"].map(String::from).into()
}

impl Replay for FailedTest<'_> {
    const ENTRY: &'static str = "StakeoutReplay.t.sol";
    const PREFIX: &'static str = "test_replay_";

    fn trials(&self) -> Vec<(Body, Vec<Body>)> {
        match &self.test.counterexample {
            Some(Counterexample::Sequence(_, calls)) => self.of_sequence(calls),
            Some(Counterexample::Single(call)) => self.of_input(&call.calldata),
            None => self.of_input(&self.selector()),
        }
    }

    fn files(&self, tests: &str) -> Files {
        let Test { contract, .. } = self.test;
        let (cheats, helpers) = match tests.contains("replayMustPass(") {
            true => (
                "\ninterface ReplayCheats {\n    function prank(address sender, address origin) external;\n}\n",
                HELPERS,
            ),
            false => ("", ""),
        };
        let source = format!(
            "{OPEN_HEADER}\nimport {{{contract}}} from \"./{}\";\n{cheats}\n\
             /// A failure of `{}`, with its input fixed.\ncontract StakeoutReplay is {contract} {{{tests}{helpers}}}\n",
            self.place,
            self.test.label(),
        );
        let mut files = self.files.clone();
        files.insert(Self::ENTRY.to_owned(), source.into_bytes());
        files
    }

    /// Compares reasons, ignoring numbers. One may contain the other, since forge adds a prefix in some
    /// kinds of test.
    fn is_same_failure(&self, reason: &str) -> bool {
        let numbers = text::pattern(r"0x[0-9a-fA-F]{8,}|-?[0-9]+(?:\.[0-9]+)?(?:e[0-9]+)?|[ \[\]]");
        let [one, other] = [reason, self.test.reason()].map(|text| numbers.replace_all(text, ""));
        one.contains(&*other) || other.contains(&*one) || reason.is_empty()
    }
}
