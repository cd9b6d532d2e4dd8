//! Puts a shrunk sequence, or a deployment that crashes, into words, and into a plain test.

use std::path::Path;

use super::abi::{self, Function};
use super::contract::Contract;
use super::oracles::{self, Balance};
use super::proof::{Body, Replay};
use super::shrunk::{self, Broke, Call, Oracle, Shrunk};
use super::{harness, literals};
use crate::base::text;
use crate::record::{Files, Statement};

/// The timestamp at which every test starts. It must match `Kit.sol`.
const START: u64 = 1_800_000_000;
const DAY: u64 = 86_400;

pub struct WriteUp<'a> {
    contract: &'a Contract,
    pub shrunk: &'a Shrunk,
    /// The method of each call.
    methods: Vec<&'a Function>,
    /// The contract and the function that fails, such as `Pool.stake`.
    pub subject: String,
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
        let method = |call: &Call| contract.methods.get(call.method.saturating_to::<usize>());
        let methods: Vec<&Function> = shrunk.calls.iter().map(method).collect::<Option<_>>()?;
        let plan = contract.deployment.plans.get(shrunk.placed.plan as usize)?;
        let last = methods.last().copied();
        let subject = format!("{}.{}", contract.name, last.map_or("constructor", Function::label));
        let check = Check::new(contract, shrunk, last, &subject)?;
        Some(Self { contract, shrunk, methods, subject, plan, check })
    }

    pub fn statement(&self, checkout: &Path) -> Statement {
        let Check { class, fault, .. } = &self.check;
        let (location, mechanism) = match self.methods.last() {
            Some(method) => {
                let calls = self.shrunk.calls.iter().map(|call| self.in_words(call));
                let calls = Vec::from_iter(calls).join(", then ");
                (
                    self.contract.locate(method, checkout),
                    format!("{calls}, and the last call {fault}"),
                )
            }
            None => {
                let mechanism =
                    format!("it {fault} as it is deployed by `{}`", self.plan.join(" "));
                (self.contract.location(checkout), mechanism)
            }
        };
        let [file, symbol] =
            [&location.file, &location.symbol].map(|part| part.as_deref().unwrap_or_default());
        let dedup = match self.shrunk.failure {
            _ if self.methods.is_empty() => format!("{file}:{symbol}:constructor:{class}"),
            // One key covers all of a contract's transfer functions, since they share their code.
            Broke { cause: shrunk::TO_ONESELF, .. } => {
                let owner = symbol.split('.').next().unwrap_or_default();
                format!("{file}:{owner}:transfer to oneself")
            }
            Broke { oracle: Oracle::Regression, .. } => format!("{file}:{symbol}:new {class}"),
            _ => format!("{file}:{symbol}:{class}"),
        };
        Statement {
            location: Some(location),
            class: Some(class.to_string()),
            invariant: self.check.invariant.clone(),
            mechanism: text::one_line(&mechanism, 2000),
            success: format!("`{}` {fault}", self.subject),
            dedup: text::one_line(&dedup, 400),
            ..Statement::default()
        }
    }

    fn method(&self, call: &Call) -> &Function {
        &self.contract.methods[call.method.to::<usize>()]
    }

    fn in_words(&self, call: &Call) -> String {
        let (method, name) = (self.method(call), |account| self.shrunk.name(account));
        let arguments = literals::arguments(&method.signature(), &call.data, name);
        let arguments =
            arguments.map_or("…".to_owned(), |all| text::one_line(&all.join(", "), 200));
        let value = format!("{{value: {}}}", literals::number(call.value));
        let value = if call.value.is_zero() { "" } else { &value };
        format!("{} calls `{}{value}({arguments})`", name(call.sender), method.label())
    }

    fn body(&self, calls: &[Call]) -> Body {
        let (mut body, mut now) = (Body::new(), START);
        let mut before = self.check.before.clone();
        for (index, call) in calls.iter().enumerate() {
            if call.time.saturating_to::<u64>() != now {
                now = call.time.saturating_to();
                body.push(match now.saturating_sub(START) {
                    seconds if seconds % DAY == 0 => {
                        format!("moveTo(START + {} days);", seconds / DAY)
                    }
                    seconds => format!("moveTo(START + {seconds});"),
                });
            }
            let is_last = index + 1 == self.shrunk.calls.len();
            body.extend(before.take_if(|_| is_last));
            let (method, name) = (self.method(call), |account| self.shrunk.name(account));
            let data = literals::call_data(&method.signature(), &call.data, name);
            let (sender, value) = (name(call.sender), literals::number(call.value));
            match oracles::inverse(method, &self.contract.methods) {
                Some(inverse)
                    if self.shrunk.failure.oracle == Oracle::RoundTrip
                        && index + 1 == calls.len() =>
                {
                    body.extend([
                        format!("bytes memory there = {data};"),
                        format!("bytes memory coded = send({sender}, 0, there);"),
                        format!("bytes memory back = send({sender}, 0, abi.encodePacked(hex\"{}\", coded)); // {}", inverse.selector(), inverse.name),
                        self.requirement(&format!("keccak256(abi.encodePacked(hex\"{}\", back)) == keccak256(there)", method.selector())),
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
        let label = self.methods.last().map_or("", |method| method.label());
        format!("{label} {}", self.check.fault.replace('`', ""))
    }

    fn requirement(&self, condition: &str) -> String {
        format!("require({condition}, \"{}\");", self.message())
    }
}

impl Check {
    /// `method` is that of the last call, if there is one.
    fn new(
        contract: &Contract,
        shrunk: &Shrunk,
        method: Option<&Function>,
        subject: &str,
    ) -> Option<Self> {
        let Broke { oracle, detail, .. } = shrunk.failure;
        match oracle {
            Oracle::Panic | Oracle::Regression => {
                let (class, fault) = oracles::describe_crash(detail);
                let invariant = match oracle {
                    Oracle::Panic => format!("`{subject}` succeeds or refuses, and does not panic"),
                    _ if method.is_none() => {
                        format!("`{}` can be deployed as it could before", contract.name)
                    }
                    _ => format!(
                        "`{subject}` does not crash on calls that it handled before the change"
                    ),
                };
                Some(Self { class, invariant, fault: fault.to_owned(), ..Self::default() })
            }
            Oracle::RoundTrip => {
                let inverse = &oracles::inverse(method?, &contract.methods)?.name;
                Some(Self {
                    class: "round-trip",
                    invariant: format!("`{inverse}` gives back what `{subject}` was given"),
                    fault: format!("returns what `{inverse}` reads as something else"),
                    ..Self::default()
                })
            }
            Oracle::SelfGain | Oracle::SelfLoss => {
                let balance = contract.oracles.balances.get(detail as usize)?;
                Self::to_oneself(shrunk, balance, method?, subject)
            }
            Oracle::Excess | Oracle::Shortfall => {
                let sum = contract.oracles.sums.get(detail as usize)?;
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
            _ => None,
        }
    }

    fn to_oneself(
        shrunk: &Shrunk,
        balance: &Balance,
        method: &Function,
        subject: &str,
    ) -> Option<Self> {
        let [_, to, amount] = oracles::transfer_positions(method)?;
        let types = abi::plain_types(&method.signature())?;
        let arguments = abi::arguments(&types, &shrunk.calls.last()?.data)?;
        let (getter, name) = (balance.getter(), &balance.name);
        let (verb, reading, condition) = if shrunk.failure.oracle == Oracle::SelfGain {
            let reading =
                format!("held({getter}, {})", shrunk.name(arguments[to - 1].as_address()?));
            ("inflates", reading.clone(), format!("{reading} <= before"))
        } else {
            let reading = format!("heldByAll({getter})");
            let sent = literals::number(arguments[amount - 1].as_uint()?.0);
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
        let Shrunk { calls, control, .. } = self.shrunk;
        let Some((_, earlier)) = calls.split_last() else {
            // The deployment is the test, and its control only sets the accounts up.
            let deployment = harness::set_up(self.contract, self.plan);
            return vec![(deployment, vec![harness::begin(self.contract)])];
        };
        let (mut twin, changed) = (calls.clone(), self.shrunk.changed_call());
        match control.isLeftOut {
            true => drop(twin.remove(changed)),
            false => twin[changed].data = control.data.clone(),
        }
        vec![(self.body(calls), vec![self.body(&twin), self.body(earlier)])]
    }

    fn files(&self, tests: &str) -> Files {
        let set_up = match self.methods.is_empty() {
            true => String::new(),
            false => harness::function("setUp", &harness::set_up(self.contract, self.plan)),
        };
        let fault = format!("`{}` {}", self.subject, self.check.fault);
        harness::reproducer(self.contract, &self.methods, &fault, &(set_up + tests))
    }

    fn is_same_failure(&self, reason: &str) -> bool {
        match self.shrunk.failure {
            Broke { oracle: Oracle::Panic | Oracle::Regression, detail, .. } => {
                oracles::is_crash(detail, reason)
            }
            _ => reason.ends_with(&self.message()),
        }
    }
}
