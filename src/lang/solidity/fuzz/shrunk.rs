//! A failing sequence of the target's own calls, read from the harness's events.

use super::abi::{self, Words};
use super::results::Log;
use crate::lang::solidity::foundry::keccak;

const CALLED: &str = "Called((uint256,address,uint256,uint256,bytes))";
const BROKE: &str = "Broke(uint8,uint256,uint256)";
const PLACED: &str = "Placed(uint256,address,address[])";
const CONTROL: &str = "Control(uint256,bool,bytes)";
const CANNOT_START: &str = "CannotStart(uint256,uint256)";
const NO_BASE: &str = "NoBase()";
const ACTORS: [&str; 4] = ["owner", "alice", "bob", "carol"];

/// The oracle that failed. It must match `Oracle` in `Handler.sol`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Oracle {
    Panic,
    SelfGain,
    SelfLoss,
    Excess,
    Shortfall,
    RoundTrip,
    /// A crash on a call that the code before the change handles.
    Regression,
}

#[derive(Clone, Copy)]
pub struct OracleFailure {
    pub oracle: Oracle,
    /// The panic's code, or the index of the balance or sum.
    pub detail: usize,
    /// The id to mute so that the search goes past this failure.
    pub cause: u128,
}

#[derive(Clone)]
pub struct Call {
    pub method: usize,
    pub sender: Vec<u8>,
    pub value: u128,
    pub time: u128,
    pub data: Vec<u8>,
}

pub struct Shrunk {
    pub oracle_failure: OracleFailure,
    pub plan: usize,
    pub calls: Vec<Call>,
    /// The index of the call that the control changes, and its new data, or `None` if the call is left out.
    pub control: (usize, Option<Vec<u8>>),
    /// Whether the target's events name an account whose balance is not summed.
    pub names_unknown_account: bool,
    /// The target's address, and then each token's.
    contracts: Vec<Vec<u8>>,
}

fn events<'a>(
    logs: &'a [Log],
    signature: &str,
) -> impl DoubleEndedIterator<Item = (usize, &'a Log)> {
    let topic = format!("0x{}", keccak(signature));
    logs.iter().enumerate().filter(move |(_, log)| log.topics.first() == Some(&topic))
}

fn last(logs: &[Log], signature: &str) -> Option<(usize, Vec<u8>)> {
    events(logs, signature).next_back().map(|(at, log)| (at, abi::unhex(&log.data)))
}

/// The calls that were made, as `Shrinker.sol` takes them.
pub fn calls_made(logs: &[Log]) -> String {
    events(logs, CALLED).map(|(_, log)| log.data.as_str()).collect::<Vec<_>>().join(",")
}

/// The first deployment plan with which the target crashes and the base does not, and the crash's code.
pub fn failed_start(logs: &[Log]) -> Option<(usize, usize)> {
    let data = abi::unhex(&events(logs, CANNOT_START).next()?.1.data);
    Words(&data).index(0).zip(Words(&data).index(1))
}

/// Whether the base could not be deployed as the target was.
pub fn lacks_base(logs: &[Log]) -> bool {
    events(logs, NO_BASE).next().is_some()
}

impl OracleFailure {
    pub const TO_ONESELF: u128 = 1;
    pub const ALL_SHORTFALLS: u128 = 2;

    pub fn read(logs: &[Log]) -> Option<Self> {
        use Oracle::*;

        let (_, data) = last(logs, BROKE)?;
        let words = Words(&data);
        let all = [Panic, SelfGain, SelfLoss, Excess, Shortfall, RoundTrip, Regression];
        let oracle = *all.get(words.index(0)?.checked_sub(1)?)?;
        Some(Self { oracle, detail: words.index(1)?, cause: words.number(2)? })
    }
}

impl Call {
    fn read(log: &Log) -> Option<Self> {
        let data = abi::unhex(&log.data);
        let words = Words(&data).behind(0)?;
        Some(Self {
            method: words.index(0)?,
            sender: words.word(1)?.to_vec(),
            value: words.number(2)?,
            time: words.number(3)?,
            data: words.bytes(4)?.to_vec(),
        })
    }
}

impl Shrunk {
    pub fn read(logs: &[Log]) -> Option<Self> {
        let ((start, placed), (_, control)) = (last(logs, PLACED)?, last(logs, CONTROL)?);
        let (placed, control, logs) = (Words(&placed), Words(&control), &logs[start..]);
        let tokens = placed.behind(2)?.0.chunks_exact(32).skip(1);
        let changed = control.bytes(2).filter(|_| control.number(1) == Some(0));
        let mut shrunk = Self {
            oracle_failure: OracleFailure::read(logs)?,
            plan: placed.index(0)?,
            calls: events(logs, CALLED).map(|(_, log)| Call::read(log)).collect::<Option<_>>()?,
            control: (control.index(0)?, changed.map(<[u8]>::to_vec)),
            names_unknown_account: false,
            contracts: placed.word(1).into_iter().chain(tokens).map(<[u8]>::to_vec).collect(),
        };
        let mut topics = logs.iter().flat_map(|log| log.topics.iter().skip(1));
        shrunk.names_unknown_account =
            topics.any(|topic| shrunk.is_unknown_account(&abi::unhex(topic)));
        Some(shrunk).filter(|shrunk| shrunk.control.0 < shrunk.calls.len())
    }

    fn is_unknown_account(&self, word: &[u8]) -> bool {
        let is_address = word.len() == 32 && word[..12] == [0; 12];
        is_address
            && self.known_name(word).is_none()
            && !matches!(Words(word).number(0), Some(0 | 0xdead))
    }

    fn known_name(&self, word: &[u8]) -> Option<String> {
        match self.contracts.iter().position(|contract| contract == word) {
            Some(0) => Some("target".to_owned()),
            Some(token) => Some(format!("tokens[{}]", token - 1)),
            None => {
                let number = Words(word).index(0).filter(|number| number % 0x10000 == 0)?;
                Some((*ACTORS.get((number >> 16).checked_sub(1)?)?).to_owned())
            }
        }
    }

    /// An address by its name in `Kit.sol`, or else as a literal.
    pub fn name(&self, word: &[u8]) -> String {
        self.known_name(word).unwrap_or_else(|| abi::address(word))
    }
}
