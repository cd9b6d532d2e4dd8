//! Puts a shrunk sequence into words, and into a plain test.

use std::path::Path;

use super::abi::{self, Function, Words};
use super::contract::Contract;
use super::harness;
use super::oracles::{self, Balance};
use super::proof::{Body, Replay};
use super::shrunk::{Call, Oracle, OracleFailure, Shrunk};
use crate::base::text;
use crate::record::{Files, Statement};

/// The timestamp at which every test starts. It must match `Kit.sol`.
const START: u128 = 1_800_000_000;
const DAY: u128 = 86_400;

pub struct WriteUp<'a> {
    contract: &'a Contract,
    pub shrunk: &'a Shrunk,
    /// The last method that is called.
    method: &'a Function,
    plan: &'a [String],
    check: Check,
}

/// An oracle, in words and as statements around the last call.
#[derive(Default)]
struct Check {
    class: &'static str,
    invariant: String,
    /// Completes "`Pool.stake` …".
    fault: String,
    before: Option<String>,
    condition: Option<String>,
}

impl<'a> WriteUp<'a> {
    /// Returns `None` if the events do not fit the contract, which may have emitted them itself.
    pub fn new(contract: &'a Contract, shrunk: &'a Shrunk) -> Option<Self> {
        let last = shrunk.calls.last()?;
        let fits = shrunk.calls.iter().all(|call| call.method < contract.methods.len());
        let method = contract.methods.get(last.method).filter(|_| fits)?;
        let plan = contract.deployment.plans.get(shrunk.plan)?;
        let check = Check::new(contract, shrunk, method, last)?;
        Some(Self { contract, shrunk, method, plan, check })
    }

    pub fn subject(&self) -> String {
        format!("{}.{}", self.contract.name, self.method.label())
    }

    pub fn statement(&self, checkout: &Path) -> Statement {
        let location = self.contract.locate(self.method, checkout);
        let (file, symbol) = (location.file.clone(), location.symbol.clone());
        let (file, symbol) = (file.unwrap_or_default(), symbol.unwrap_or_default());
        let dedup = match self.shrunk.oracle_failure.cause {
            // One key covers all of a contract's transfer functions, since they share their code.
            OracleFailure::TO_ONESELF => {
                format!(
                    "{file}:{}:transfer to oneself",
                    symbol.split('.').next().unwrap_or_default()
                )
            }
            _ if self.shrunk.oracle_failure.oracle == Oracle::Regression => {
                format!("{file}:{symbol}:new {}", self.check.class)
            }
            _ => format!("{file}:{symbol}:{}", self.check.class),
        };
        let calls: Vec<String> = self.shrunk.calls.iter().map(|call| self.in_words(call)).collect();
        Statement {
            location: Some(location),
            class: Some(self.check.class.to_owned()),
            invariant: self.check.invariant.clone(),
            mechanism: text::one_line(
                &format!("{}, and the last call {}", calls.join(", then "), self.check.fault),
                2000,
            ),
            success: format!("`{}` {}", self.subject(), self.check.fault),
            dedup: text::one_line(&dedup, 400),
            ..Statement::default()
        }
    }

    fn in_words(&self, call: &Call) -> String {
        let method = &self.contract.methods[call.method];
        let arguments =
            abi::literals(&method.signature(), &call.data, |word| self.shrunk.name(word));
        let arguments =
            arguments.map_or("…".to_owned(), |all| text::one_line(&all.join(", "), 200));
        let value = (call.value > 0).then(|| format!("{{value: {}}}", abi::amount(call.value)));
        let sender = self.shrunk.name(&call.sender);
        format!("{sender} calls `{}{}({arguments})`", method.label(), value.unwrap_or_default())
    }

    fn body(&self, calls: &[Call]) -> Body {
        let (mut body, mut now) = (Body::new(), START);
        let mut before = self.check.before.clone();
        for (index, call) in calls.iter().enumerate() {
            if call.time != now {
                now = call.time;
                body.push(match now.saturating_sub(START) {
                    seconds if seconds % DAY == 0 => {
                        format!("moveTo(START + {} days);", seconds / DAY)
                    }
                    seconds => format!("moveTo(START + {seconds});"),
                });
            }
            let is_last = index + 1 == self.shrunk.calls.len();
            body.extend(before.take_if(|_| is_last));
            let method = &self.contract.methods[call.method];
            let data =
                abi::call_data(&method.signature(), &call.data, |word| self.shrunk.name(word));
            let (sender, value) = (self.shrunk.name(&call.sender), abi::amount(call.value));
            match oracles::inverse(method, &self.contract.methods) {
                Some(inverse)
                    if self.shrunk.oracle_failure.oracle == Oracle::RoundTrip
                        && index + 1 == calls.len() =>
                {
                    body.extend([
                        format!("bytes memory there = {data};"),
                        format!("bytes memory coded = send({sender}, 0, there);"),
                        format!("bytes memory back = send({sender}, 0, bytes.concat(hex\"{}\", coded)); // {}", inverse.selector(), inverse.name),
                        self.requirement("keccak256(bytes.concat(bytes4(there), back)) == keccak256(there)"),
                    ]);
                }
                _ if data.starts_with("hex") => {
                    body.push(format!("send({sender}, {value}, {data}); // {}", method.label()))
                }
                _ => body.push(format!("send({sender}, {value}, {data});")),
            }
        }
        body.extend(before);
        body.extend(self.check.condition.as_deref().map(|condition| self.requirement(condition)));
        body
    }

    fn message(&self) -> String {
        format!("{} {}", self.method.label(), self.check.fault.replace('`', ""))
    }

    fn requirement(&self, condition: &str) -> String {
        format!("require({condition}, \"{}\");", self.message())
    }
}

impl Check {
    fn new(contract: &Contract, shrunk: &Shrunk, method: &Function, last: &Call) -> Option<Self> {
        let OracleFailure { oracle, detail, .. } = shrunk.oracle_failure;
        let subject = format!("{}.{}", contract.name, method.label());
        match oracle {
            Oracle::Panic | Oracle::Regression => {
                let (class, fault) = oracles::describe_crash(detail);
                let invariant = match oracle {
                    Oracle::Panic => format!("`{subject}` succeeds or refuses, and does not panic"),
                    _ => format!(
                        "`{subject}` does not crash on calls that it handled before the change"
                    ),
                };
                Some(Self { class, invariant, fault: fault.to_owned(), ..Self::default() })
            }
            Oracle::RoundTrip => {
                let inverse = &oracles::inverse(method, &contract.methods)?.name;
                Some(Self {
                    class: "round-trip",
                    invariant: format!("`{inverse}` gives back what `{subject}` was given"),
                    fault: format!("returns what `{inverse}` reads as something else"),
                    ..Self::default()
                })
            }
            Oracle::SelfGain | Oracle::SelfLoss => {
                let balance = contract.oracles.balances.get(detail)?;
                Self::to_oneself(shrunk, balance, method, last, &subject)
            }
            Oracle::Excess | Oracle::Shortfall => {
                let sum = contract.oracles.sums.get(detail)?;
                let (total, balance) = (&sum.total, contract.oracles.balances.get(sum.balance)?);
                let (sign, side) =
                    if oracle == Oracle::Excess { ("<=", "above") } else { (">=", "below") };
                Some(Self {
                    class: "accounting",
                    invariant: format!(
                        "In `{}`, the sum of `{}` is never {side} `{total}`",
                        contract.name, balance.name
                    ),
                    fault: format!("leaves the sum of `{}` {side} `{total}`", balance.name),
                    before: None,
                    condition: Some(format!(
                        "heldByAll({}) {sign} total(\"{total}()\")",
                        balance.getter()
                    )),
                })
            }
        }
    }

    fn to_oneself(
        shrunk: &Shrunk,
        balance: &Balance,
        method: &Function,
        last: &Call,
        subject: &str,
    ) -> Option<Self> {
        let [_, to, amount] = oracles::transfer_positions(method)?;
        let (words, getter, name) = (Words(last.data.get(4..)?), balance.getter(), &balance.name);
        let (verb, reading, condition) = if shrunk.oracle_failure.oracle == Oracle::SelfGain {
            let reading = format!("held({getter}, {})", shrunk.name(words.word(to - 1)?));
            ("inflates", reading.clone(), format!("{reading} <= before"))
        } else {
            let (reading, sent) =
                (format!("heldByAll({getter})"), abi::amount(words.number(amount - 1)?));
            ("takes the amount from", reading.clone(), format!("{reading} + {sent} > before"))
        };
        Some(Self {
            class: "accounting",
            invariant: format!("A transfer to oneself with `{subject}` leaves `{name}` as it was"),
            fault: format!("{verb} the sender's `{name}` on a transfer to oneself"),
            before: Some(format!("uint256 before = {reading};")),
            condition: Some(condition),
        })
    }
}

impl Replay for WriteUp<'_> {
    const ENTRY: &'static str = harness::REPRO;
    const PREFIX: &'static str = "test_";

    fn trials(&self) -> Vec<(Body, Vec<Body>)> {
        let Shrunk { calls, control: (changed, data), .. } = self.shrunk;
        let mut twin = calls.clone();
        match data {
            Some(data) => twin[*changed].data.clone_from(data),
            None => drop(twin.remove(*changed)),
        }
        vec![(self.body(calls), vec![self.body(&twin), self.body(&calls[..calls.len() - 1])])]
    }

    fn files(&self, tests: &str) -> Files {
        let set_up = harness::indented(&harness::set_up(self.contract, self.plan));
        let called = self.shrunk.calls.iter().map(|call| &self.contract.methods[call.method]);
        harness::reproducer(
            self.contract,
            &Vec::from_iter(called),
            &format!("`{}` {}", self.subject(), self.check.fault),
            &format!("\n    function setUp() public {{\n{set_up}    }}\n{tests}"),
        )
    }

    fn is_same_failure(&self, reason: &str) -> bool {
        match self.shrunk.oracle_failure {
            OracleFailure { oracle: Oracle::Panic | Oracle::Regression, detail, .. } => {
                oracles::is_crash(detail, reason)
            }
            _ => reason.ends_with(&self.message()),
        }
    }
}
