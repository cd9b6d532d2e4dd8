//! Reads forge's trace of calls: whose contract each ran in, and which cheat codes were used.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use serde::Deserialize;

use super::artifacts::{self, Artifact, keccak};
use super::config::DEPENDENCIES;
use crate::base::text;
use crate::record::{Location, Reason};
use crate::sandbox::{End, Finished};
use crate::toolchain::frame::{self, Frame, Owner};
use crate::toolchain::{Failure, FailureKind, Refusal, Run};

pub const CHEAT_CODES: &str = "0x7109709ecfa91a80626ff3989d68f67f5b1dd12d";

/// What any account, or the passing of time, can do; and what only reads or checks.
const ALLOWED: &str = "prank(address) prank(address,address) startPrank(address) \
    startPrank(address,address) stopPrank() deal(address,uint256) warp(uint256) roll(uint256) \
    fee(uint256) txGasPrice(uint256) addr(uint256) sign(uint256,bytes32) label(address,string) \
    assume(bool) load(address,bytes32) getNonce(address) getBlockTimestamp() getBlockNumber() \
    recordLogs() getRecordedLogs() expectRevert() expectRevert(bytes) expectRevert(bytes4) \
    expectPartialRevert(bytes4) expectEmit() expectEmit(address) expectEmit(bool,bool,bool,bool) \
    expectEmit(bool,bool,bool,bool,address) expectCall(address,bytes) snapshot() snapshotState() \
    revertTo(uint256) revertToState(uint256) toString(address) toString(bool) toString(bytes) \
    toString(bytes32) toString(int256) toString(uint256)";

static ALLOWED_SELECTORS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut checks = vec!["assertTrue(bool".to_owned(), "assertFalse(bool".to_owned()];
    for kind in ["bool", "uint256", "int256", "address", "bytes32", "string", "bytes"] {
        for name in ["Eq", "NotEq", "Gt", "Ge", "Lt", "Le"] {
            checks.extend([
                format!("assert{name}({kind},{kind}"),
                format!("assert{name}({kind}[],{kind}[]"),
            ]);
        }
        checks.extend(
            ["Abs", "Rel"].map(|name| format!("assertApproxEq{name}({kind},{kind},uint256")),
        );
    }
    let checks = checks.iter().flat_map(|start| [format!("{start})"), format!("{start},string)")]);
    ALLOWED
        .split(' ')
        .map(String::from)
        .chain(checks)
        .map(|signature| selector(&signature))
        .collect()
});

fn selector(signature: &str) -> String {
    keccak(signature)[..8].to_owned()
}

struct Contract {
    file: String,
    name: String,
    owner: Owner,
    /// The end of its code, where the compiler puts a hash of its sources.
    mark: String,
    /// By selector.
    functions: BTreeMap<String, String>,
}

pub struct Contracts(Vec<Contract>);

/// What came of one test.
pub struct Seen {
    pub run: Run,
    /// Forge's words for its failure.
    pub reason: String,
    /// A contract of the target was called.
    pub is_reached: bool,
    /// The last of the target's functions that could have changed its state.
    pub last_call: Option<Location>,
}

#[derive(Deserialize)]
struct Outcome {
    status: String,
    reason: Option<String>,
    decoded_logs: Vec<String>,
    traces: Vec<(String, Arena)>,
}

#[derive(Deserialize)]
struct Arena {
    arena: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    children: Vec<usize>,
    trace: Call,
}

#[derive(Deserialize)]
struct Call {
    success: bool,
    address: String,
    kind: String,
    data: String,
    output: String,
    status: Option<String>,
}

impl Call {
    fn selector(&self) -> &str {
        self.data.get(2..10).unwrap_or_default()
    }
}

impl Contracts {
    /// `tests` is the folder of the reproducer's sources.
    pub fn read(out: &Path, tests: &str) -> Result<Self> {
        let contract = |artifact: Artifact| {
            let file = Path::new(&artifact.file);
            let functions = artifact.selectors.iter().filter_map(|(signature, selector)| {
                Some((selector.clone(), signature.split('(').next()?.to_owned()))
            });
            Contract {
                owner: match file {
                    _ if file.starts_with(tests) => Owner::Caller,
                    _ if DEPENDENCIES.iter().any(|folder| file.starts_with(folder)) => {
                        Owner::Library
                    }
                    _ => Owner::Target,
                },
                mark: mark(&artifact.code).to_owned(),
                functions: functions.collect(),
                file: artifact.file,
                name: artifact.name,
            }
        };
        Ok(Self(artifacts::read(out)?.into_iter().map(contract).collect()))
    }

    pub fn has_function(&self, file: &str, name: &str) -> bool {
        let mut in_file = self.0.iter().filter(|contract| contract.file == file);
        in_file.any(|contract| contract.functions.values().any(|function| function == name))
    }

    /// The run, with forge's JSON put into words.
    pub fn interpret(&self, finished: Finished) -> Seen {
        let each = self.interpret_each(&finished).into_values();
        each.min_by_key(|seen| seen.run.passed()).unwrap_or_else(|| {
            let mut run = Run::new(finished, None);
            if !run.finished.end.is_excess() {
                let detail = "forge ran no test; a test's name starts with `test` or `invariant`";
                run.refusal = Some(Refusal::new(Reason::DoesNotBuild, detail, run.output()));
            }
            Seen { run, reason: String::new(), is_reached: false, last_call: None }
        })
    }

    /// By each test's signature. Of two with one signature, a failure is kept.
    pub fn interpret_each(&self, finished: &Finished) -> BTreeMap<String, Seen> {
        #[derive(Deserialize)]
        struct Suite {
            test_results: BTreeMap<String, Outcome>,
        }
        let suites: BTreeMap<String, Suite> =
            serde_json::from_str(&finished.stdout).unwrap_or_default();
        let mut results: Vec<_> = suites.values().flat_map(|suite| &suite.test_results).collect();
        results.sort_by_key(|(_, outcome)| outcome.status != "Success");
        let seen =
            |(test, outcome): (&String, _)| (test.clone(), self.see(test, outcome, finished));
        results.into_iter().map(seen).collect()
    }

    fn see(&self, test: &str, outcome: &Outcome, finished: &Finished) -> Seen {
        let calls =
            || outcome.traces.iter().flat_map(|(_, trace)| &trace.arena).map(|node| &node.trace);
        let created = calls().filter(|call| call.kind.starts_with("CREATE"));
        let at: HashMap<&str, &Contract> =
            created.filter_map(|call| Some((&*call.address, self.made_by(call)?))).collect();
        let is_target =
            |address: &str| at.get(address).is_some_and(|one| one.owner == Owner::Target);
        let is_reached =
            calls().any(|call| !call.kind.starts_with("CREATE") && is_target(&call.address));

        let last_call = calls().rfind(|call| call.kind == "CALL" && is_target(&call.address));
        let last_call = last_call.map(|call| frame_of(call, &at).location());

        let has_passed = outcome.status == "Success";
        let reason = outcome.reason.clone().unwrap_or_default();
        let verdict =
            if has_passed { format!("[PASS] {test}") } else { format!("[FAIL: {reason}] {test}") };
        let stdout = [&outcome.decoded_logs[..], &[verdict]].concat().join("\n");
        let finished = Finished {
            end: End::Exited(i32::from(!has_passed)),
            stdout,
            stderr: String::new(),
            elapsed: finished.elapsed,
        };
        let last = outcome.traces.last().filter(|_| !has_passed);
        let mut run =
            Run::new(finished, last.and_then(|(_, trace)| failure(&trace.arena, &at, &reason)));

        let mut cheats = calls().filter(|call| call.address == CHEAT_CODES);
        let misuse = cheats.find_map(|call| {
            let account = format!("0x{}", call.data.get(34..74).unwrap_or_default());
            let is = |names: &str| names.split(' ').any(|name| selector(name) == call.selector());
            // That is how forge-std and ds-test note a failed assertion.
            if is("store(address,bytes32,bytes32)") && account == CHEAT_CODES {
                None
            } else if !ALLOWED_SELECTORS.iter().any(|allowed| allowed == call.selector()) {
                Some(format!("it uses the cheat code 0x{}, which sets up what no transaction can", call.selector()))
            } else {
                let acts_as = is("prank(address) prank(address,address) startPrank(address) startPrank(address,address) deal(address,uint256)");
                (acts_as && is_target(&account)).then(|| "it acts as a contract of the target, or sets its balance".to_owned())
            }
        });
        run.refusal =
            misuse.map(|detail| Refusal::new(Reason::PrivateAccess, detail, run.output()));
        Seen { run, reason, is_reached, last_call }
    }

    /// A constructor that reverts leaves no code, but the code that it was sent has the mark too.
    fn made_by(&self, creation: &Call) -> Option<&Contract> {
        let marked = || self.0.iter().filter(|contract| !contract.mark.is_empty());
        let deployed = marked().find(|contract| creation.output.ends_with(&contract.mark));
        deployed.or_else(|| {
            marked()
                .filter(|_| !creation.success)
                .max_by_key(|one| creation.data.rfind(&one.mark))
                .filter(|one| creation.data.contains(&one.mark))
        })
    }
}

/// The last two bytes of a contract's code give the length of the compiler's note before them.
fn mark(code: &str) -> &str {
    let note = || {
        let length = usize::from_str_radix(code.get(code.len().checked_sub(4)?..)?, 16).ok()?;
        code.get(code.len().checked_sub(2 * length + 4)?..)
    };
    note().unwrap_or_default()
}

fn frame_of(call: &Call, at: &HashMap<&str, &Contract>) -> Frame {
    let contract = at.get(&*call.address);
    let function = contract.and_then(|one| one.functions.get(call.selector()));
    let unnamed = if call.kind.starts_with("CREATE") { "constructor" } else { "fallback" };
    Frame {
        owner: contract.map_or(Owner::Caller, |one| one.owner),
        function: format!(
            "{}.{}",
            contract.map_or("", |one| &one.name),
            function.map_or(unnamed, String::as_str)
        ),
        file: contract.map(|one| one.file.clone()).unwrap_or_default(),
        line: None,
    }
}

/// Follows a revert down to the call in which it began.
fn failure(arena: &[Node], at: &HashMap<&str, &Contract>, reason: &str) -> Option<Failure> {
    let first = arena.first().filter(|node| !node.trace.success)?;
    let passed_on = |node: &&Node| {
        let last = arena.get(*node.children.last()?)?;
        (!last.trace.success
            && last.trace.output == node.trace.output
            && last.trace.address != CHEAT_CODES)
            .then_some(last)
    };
    let chain: Vec<&Node> =
        std::iter::successors(Some(first), passed_on).take(arena.len()).collect();
    let frame = |node: &&Node| frame_of(&node.trace, at);
    let origin = frame::innermost(&chain.iter().rev().map(frame).collect::<Vec<_>>());
    let status = chain.last()?.trace.status.as_deref().unwrap_or_default();
    let failure = match status.contains("OutOfGas") || status.ends_with("OOG") {
        true => Failure::new(FailureKind::Hang, "", "ran out of gas"),
        // A custom error's arguments differ from one input to the next.
        false => {
            let error = text::one_line(reason.split('(').next().unwrap_or_default(), 100);
            Failure::new(FailureKind::Revert, error, reason)
        }
    };
    let is_deliberate =
        origin.is_some() && failure.kind == FailureKind::Revert && !reason.starts_with("panic: ");
    Some(Failure { frames: Vec::from_iter(origin.map(Into::into)), is_deliberate, ..failure })
}

#[test]
fn selectors_are_the_compilers() {
    assert_eq!(selector("store(address,bytes32,bytes32)"), "70ca10bb");
    assert!(ALLOWED_SELECTORS.contains(&"ca669fa7".to_owned()));
}
