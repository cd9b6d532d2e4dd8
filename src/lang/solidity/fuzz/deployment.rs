//! Ways to deploy a contract, with arguments that are guessed from their names and types.

use std::sync::LazyLock;

use alloy_dyn_abi::{DynSolType, Specifier};
use alloy_json_abi::Param;
use alloy_primitives::U256;
use regex::Regex;

use super::abi::{self, Function};
use super::literals;
use crate::base::text;

const MOST_TOKENS: usize = 4;
const INITIALIZERS: [&str; 3] = ["initialize", "initialise", "init"];

/// The values for numeric arguments. The first row whose pattern matches the name is used.
const NUMBERS: [(&str, u128); 8] = [
    ("decimals", 18),
    ("duration|period|delay|lock|cooldown|interval|window|length|cliff|seconds", 604_800),
    ("start|begin|open", 1_800_000_012),
    ("end|deadline|expir|clos|until|time", 1_831_536_000),
    ("fee|bps|basis|percent|tax|penalty|apr|apy", 5),
    ("min|threshold|quorum|required", 1),
    ("supply|cap|max|limit|amount|total|goal", 10u128.pow(24)),
    ("price|rate|reward", 10u128.pow(15)),
];

static NUMBER_NAMES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    NUMBERS.iter().map(|(words, _)| text::pattern(&format!("(?i){words}"))).collect()
});

static PERSON: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(
        "(?i)owner|admin|treasury|recipient|receiver|beneficiar|gov|manager|minter|pauser|operator|\
         guardian|keeper|signer|wallet|distribut|account|holder|payee|user|dev|team|fee|^_?to_?$",
    )
});

pub struct Deployment {
    /// How many mock tokens there are.
    pub tokens: usize,
    /// The ways to deploy the contract, the likeliest to work first. Each is Solidity that sets the
    /// harness's variable `target` from its variable `code`.
    pub plans: Vec<Vec<String>>,
}

/// One set of guesses.
#[derive(Default)]
struct Guess {
    /// The value for every number, or `None` to choose each by its name.
    number: Option<u128>,
    people_differ: bool,
    people: usize,
    tokens: usize,
    /// The statements that give the deployed contract the tokens that it is to pay out.
    funding: Vec<String>,
}

impl Deployment {
    pub fn new(abi: &[Function]) -> Option<Self> {
        let constructor = abi.iter().find(|one| one.kind == "constructor");
        let initializer =
            abi.iter().find(|one| one.kind == "function" && INITIALIZERS.contains(&&*one.name));
        let wants_token = |one: &Function| one.shape().is_some_and(|shape| shape.contains(&b't'));
        let mut all = Self { tokens: usize::from(abi.iter().any(wants_token)), plans: Vec::new() };
        let numbers = [None, None, Some(1), Some(100), Some(10u128.pow(18)), Some(0)];
        for (turn, number) in numbers.into_iter().enumerate() {
            let mut guess = Guess { number, people_differ: turn % 2 == 1, ..Guess::default() };
            let arguments = guess.values(constructor.map_or(&[], |one| &one.inputs))?;
            let made = format!("deploy(code, abi.encode({}))", arguments.join(", "));
            let mut starts = vec![vec![format!("target = {made};")]];
            if let Some(initializer) = initializer {
                let signature = format!("\"{}\"", initializer.signature());
                let parts = [vec![signature], guess.values(&initializer.inputs)?].concat();
                let call =
                    format!("send(owner, 0, abi.encodeWithSignature({}));", parts.join(", "));
                starts[0].push(call.clone());
                starts.push(vec![format!("target = proxyFor({made});"), call]);
            }
            for plan in starts.into_iter().map(|start| [start, guess.funding.clone()].concat()) {
                if !all.plans.contains(&plan) {
                    all.plans.push(plan);
                }
            }
            all.tokens = all.tokens.max(guess.tokens.min(MOST_TOKENS));
        }
        Some(all)
    }
}

impl Guess {
    fn values(&mut self, parameters: &[Param]) -> Option<Vec<String>> {
        let mut values = Vec::new();
        for parameter in parameters {
            match parameter.resolve().ok()? {
                // A tuple of plain words is encoded as those words are.
                DynSolType::Tuple(parts) if parts.iter().all(abi::is_word) => {
                    values.extend(self.values(&parameter.components)?);
                }
                DynSolType::String => values.push("\"Name\"".to_owned()),
                DynSolType::Bytes => values.push("\"\"".to_owned()),
                DynSolType::Array(item) => values.push(match *item {
                    DynSolType::Address => format!("listOf(uint160({}))", self.address(parameter)),
                    item if abi::is_word(&item) => {
                        format!("listOf({})", self.word(parameter, item)?)
                    }
                    // An empty list of any type is encoded as empty bytes are.
                    _ => "\"\"".to_owned(),
                }),
                kind => values.push(self.word(parameter, kind)?),
            }
        }
        Some(values)
    }

    fn word(&mut self, parameter: &Param, kind: DynSolType) -> Option<String> {
        let bits = match kind {
            DynSolType::Address => return Some(self.address(parameter)),
            DynSolType::Uint(bits) if !parameter.is_enum() => bits,
            DynSolType::Int(bits) => bits - 1,
            _ => return abi::is_word(&kind).then(|| "0".to_owned()),
        };
        let row = NUMBER_NAMES.iter().position(|names| names.is_match(&parameter.name));
        let named = row.map_or(100, |row| NUMBERS[row].1);
        // Dates stay dates whatever the other numbers are.
        let number = self.number.filter(|_| !matches!(row, Some(2 | 3))).unwrap_or(named);
        Some(literals::number(U256::from(number).min(U256::MAX >> (256 - bits))))
    }

    /// Picks an address. One whose name does not suggest a person is more likely a contract, and most often
    /// a token.
    fn address(&mut self, parameter: &Param) -> String {
        let is_contract = abi::is_token(parameter) || parameter.is_contract();
        if !is_contract && PERSON.is_match(&parameter.name) {
            self.people += usize::from(self.people_differ);
            return ["owner", "carol", "bob", "alice"][self.people.saturating_sub(1) % 4]
                .to_owned();
        }
        let token = format!("tokens[{}]", self.tokens % MOST_TOKENS);
        self.tokens += 1;
        // A contract pays rewards from a stock that no caller puts in, and each payout reverts without one.
        // It gets no other token, since an unearned balance would skew what it counts as deposits.
        if parameter.name.to_lowercase().contains("reward") {
            self.funding.push(format!("PlainToken({token}).mint(target, WEALTH);"));
        }
        token
    }
}

#[test]
fn a_list_whose_items_cannot_be_guessed_is_left_empty() {
    let abi = r#"[{"type": "function", "name": "initialize", "inputs": [{"name": "keys", "type": "bytes[]"}]}]"#;
    let deployment = Deployment::new(&serde_json::from_str::<Vec<Function>>(abi).unwrap()).unwrap();
    assert!(deployment.plans[0][1].contains(r#"("initialize(bytes[])", "")"#));
}
