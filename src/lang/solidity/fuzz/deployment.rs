//! Ways to deploy a contract, with arguments that are guessed from their names and types.

use std::sync::LazyLock;

use regex::Regex;

use super::abi::{Function, Parameter};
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
    fn values(&mut self, parameters: &[Parameter]) -> Option<Vec<String>> {
        let mut values = Vec::new();
        for parameter in parameters {
            match &*parameter.kind {
                // A tuple of plain words is encoded as those words are.
                "tuple" if parameter.components.iter().all(|part| is_word(&part.kind)) => {
                    values.extend(self.values(&parameter.components)?);
                }
                "string" => values.push("\"Name\"".to_owned()),
                "bytes" => values.push("\"\"".to_owned()),
                "address[]" => values.push(format!("listOf(uint160({}))", self.address(parameter))),
                kind => values.push(match kind.strip_suffix("[]") {
                    Some(item) => format!("listOf({})", self.word(parameter, item)?),
                    None => self.word(parameter, kind)?,
                }),
            }
        }
        Some(values)
    }

    fn word(&mut self, parameter: &Parameter, kind: &str) -> Option<String> {
        if kind == "address" {
            return Some(self.address(parameter));
        }
        let Some((sign, bits)) = kind.split_once("int").filter(|_| !parameter.is_enum()) else {
            return is_word(kind).then(|| "0".to_owned());
        };
        let bits = bits.parse::<u32>().ok()?.checked_sub(u32::from(sign.is_empty()))?;
        let row = NUMBER_NAMES.iter().position(|names| names.is_match(&parameter.name));
        let named = row.map_or(100, |row| NUMBERS[row].1);
        // Dates stay dates whatever the other numbers are.
        let number = self.number.filter(|_| !matches!(row, Some(2 | 3))).unwrap_or(named);
        Some(super::abi::amount(number.min(u128::MAX >> 128u32.saturating_sub(bits).min(127))))
    }

    /// Picks an address. One whose name does not suggest a person is more likely a contract, and most often
    /// a token.
    fn address(&mut self, parameter: &Parameter) -> String {
        let is_contract = parameter.is_token() || parameter.internal_type.starts_with("contract ");
        if !is_contract && PERSON.is_match(&parameter.name) {
            self.people += usize::from(self.people_differ);
            return ["owner", "carol", "bob", "alice"][self.people.saturating_sub(1) % 4]
                .to_owned();
        }
        let token = format!("tokens[{}]", self.tokens % MOST_TOKENS);
        self.tokens += 1;
        if parameter.name.to_lowercase().contains("reward") {
            self.funding.push(format!("PlainToken({token}).mint(target, WEALTH);"));
        }
        token
    }
}

fn is_word(kind: &str) -> bool {
    !kind.ends_with(']') && !matches!(kind, "tuple" | "string" | "bytes" | "function")
}
