//! Replays a suite's failed test as fixed calls, in a contract that inherits the suite's set-up.

use super::abi;
use super::proof::{Body, Replay};
use super::results::{Call, Counterexample, Test};
use super::sources;
use crate::base::text;
use crate::record::Files;

const MOST_VARIED: usize = 6;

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
    pub files: Files,
}

impl FailedTest<'_> {
    fn mentions(&self, pattern: &str) -> bool {
        let pattern = regex::bytes::Regex::new(pattern);
        pattern.is_ok_and(|pattern| self.files.values().any(|source| pattern.is_match(source)))
    }

    /// The statements that call the test with `data`. A direct call keeps a prank that the set-up began,
    /// but works only for a public function with simple parameters.
    fn run_test(&self, data: &[u8]) -> Body {
        let (name, signature) = (self.test.name(), &self.test.signature);
        let plain =
            r"(?:(?:u?int\d*|bool|address|bytes\d*|string)(?:\s+memory)?(?:\s+\w+)?\s*,?\s*)*";
        let is_direct = self.mentions(&format!(
            r"function\s+{}\s*\(\s*{plain}\)[^{{;]*\bpublic\b",
            regex::escape(name)
        ));
        match abi::literals(signature, data, abi::address).filter(|_| is_direct) {
            Some(arguments) => vec![format!("{name}({});", arguments.join(", "))],
            None => {
                let data = abi::call_data(signature, data, abi::address);
                must_pass(&format!("address(this).delegatecall({data})"))
            }
        }
    }

    fn selector(&self) -> Vec<u8> {
        abi::unhex(&crate::lang::solidity::foundry::keccak(&self.test.signature)[..8])
    }

    /// Forge does not shrink a fuzz test's input, so simpler ones are tried, as failures and as controls.
    fn of_input(&self, data: &[u8]) -> Vec<(Body, Vec<Body>)> {
        let count = data.len().saturating_sub(4) / 32;
        let types = abi::plain_types(&self.test.signature).unwrap_or(vec!["uint"; count]);
        let numbers =
            types.iter().enumerate().filter(|(index, kind)| kind.contains("int") && *index < count);
        let numbers: Vec<usize> = numbers.map(|(index, _)| index).collect();
        let with = |indices: &[usize], number: u8| {
            let mut data = data.to_vec();
            for start in indices.iter().map(|index| 4 + 32 * index) {
                data[start..start + 31].fill(0);
                data[start + 31] = number;
            }
            self.run_test(&data)
        };
        let mut inputs: Vec<Body> = [1, 100, 0].map(|number| with(&numbers, number)).into();
        for index in numbers.iter().take(MOST_VARIED) {
            inputs.extend([1, 0].map(|number| with(&[*index], number)));
        }
        let others = types
            .iter()
            .enumerate()
            .filter(|(index, kind)| matches!(**kind, "bool" | "address") && *index < count);
        for (index, _) in others.take(MOST_VARIED) {
            let is_one = data[4 + 32 * index + 31] == 1;
            inputs.push(with(&[index], u8::from(!is_one)));
        }
        inputs.push(self.run_test(data));
        let controls: Vec<Body> = inputs.iter().cloned().chain([Body::new()]).collect();
        inputs.into_iter().map(|input| (input, controls.clone())).collect()
    }

    /// Replays a sequence. Forge's senders may be the target's contracts, which nobody can act as, so plain
    /// accounts are tried first.
    fn of_sequence(&self, calls: &[Call]) -> Vec<(Body, Vec<Body>)> {
        let trial = |is_renamed: bool| {
            let call = |one: &Call| {
                let first_use =
                    calls.iter().position(|other| other.sender == one.sender).unwrap_or(0);
                let written = |text: &Option<String>| {
                    abi::address(&abi::unhex(text.as_deref().unwrap_or("00")))
                };
                let sender = match is_renamed {
                    true => format!("address({:#x})", (first_use + 1) << 16),
                    false => written(&one.sender),
                };
                let signature = one.signature.as_deref().unwrap_or_default();
                let data = abi::call_data(signature, &abi::unhex(&one.calldata), abi::address);
                format!("replayCall({sender}, {}, {data})", written(&one.addr))
            };
            let Some((last, earlier)) = calls.split_last() else { return Default::default() };
            let earlier: Body = earlier.iter().map(|one| call(one) + ";").collect();
            let check = self.run_test(&self.selector());
            let mut bug = [earlier.clone(), must_pass(&call(last)), check.clone()].concat();
            if self.mentions(r"function\s+afterInvariant\b") {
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
        match &self.test.counterexample {
            Some(Counterexample::Sequence(_, calls)) => {
                let names = calls.iter().map(|call| {
                    call.signature.as_deref().unwrap_or("?").split('(').next().unwrap_or_default()
                });
                format!(
                    " after `{}`",
                    text::one_line(&names.collect::<Vec<_>>().join("`, `"), 1000)
                )
            }
            _ => String::new(),
        }
    }
}

fn must_pass(call: &str) -> Body {
    let statements = [
        format!("    (bool done, bytes memory answer) = {call};"),
        "    replayMustPass(done, answer);".to_owned(),
    ];
    [&["{".to_owned()], &statements[..], &["}".to_owned()]].concat()
}

impl Replay for FailedTest<'_> {
    const ENTRY: &'static str = "StakeoutReplay.t.sol";
    const PREFIX: &'static str = "test_replay_";

    fn trials(&self) -> Vec<(Body, Vec<Body>)> {
        match &self.test.counterexample {
            Some(Counterexample::Sequence(_, calls)) => self.of_sequence(calls),
            Some(Counterexample::Single(call)) => self.of_input(&abi::unhex(&call.calldata)),
            None => self.of_input(&self.selector()),
        }
    }

    fn files(&self, tests: &str) -> Files {
        let Test { contract, file, .. } = self.test;
        let (cheats, helpers) = match tests.contains("replayMustPass(") {
            true => (
                "\ninterface ReplayCheats {\n    function prank(address sender, address origin) external;\n}\n",
                HELPERS,
            ),
            false => ("", ""),
        };
        let source = format!(
            "// SPDX-License-Identifier: MIT\npragma solidity >=0.8.0;\n\nimport {{{contract}}} from \"./{}\";\n{cheats}\n\
             /// A failure of `{}`, with its input fixed.\ncontract StakeoutReplay is {contract} {{{tests}{helpers}}}\n",
            sources::place(file),
            self.test.label(),
        );
        self.files
            .clone()
            .into_iter()
            .chain([(Self::ENTRY.to_owned(), source.into_bytes())])
            .collect()
    }

    /// Compares reasons, ignoring numbers. One may contain the other, since forge adds a prefix in some
    /// kinds of test.
    fn is_same_failure(&self, reason: &str) -> bool {
        let numbers = text::pattern(r"0x[0-9a-fA-F]{8,}|-?[0-9]+(?:\.[0-9]+)?(?:e[0-9]+)?|[ \[\]]");
        let [one, other] = [reason, self.test.reason()].map(|text| numbers.replace_all(text, ""));
        one.contains(&*other) || other.contains(&*one) || reason.is_empty()
    }
}
