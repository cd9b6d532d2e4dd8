//! The target's Echidna and Medusa suites. Each gets a forge test that deploys it, has forge call its
//! functions, and checks each of its properties as an invariant.

use std::path::Path;

use alloy_primitives::{Address, U256};
use serde::Deserialize;
use serde_json::Value;

use super::harness::OPEN_HEADER;
use super::literals;
use super::sources::Tests;
use crate::base::files;
use crate::lang::solidity::declarations::{self, Contract};
use crate::lang::solidity::foundry::{Layout, items, paths, selector};
use crate::record::{Files, Location, layout};
use crate::sandbox::MIB;

pub const DRIVER: &str = "StakeoutProperties.t.sol";

/// A contract that has or inherits properties.
pub struct PropertySuite {
    pub file: String,
    pub name: String,
    line: usize,
    /// The properties that take no arguments, each with whether it answers with a `bool`.
    checks: Vec<(String, bool)>,
}

/// The options of Echidna's configuration that decide which calls are fair.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    deployer: Option<String>,
    sender: Vec<String>,
    /// The account that calls the properties.
    psender: Option<String>,
    balance_contract: Option<String>,
    all_contracts: bool,
    filter_functions: Vec<String>,
    /// Whether the filtered functions are left out. Otherwise only they are called.
    filter_blacklist: Option<bool>,
}

/// The suites among the project's files. One that another inherits is only a part of that one.
pub fn list(tests: &Tests) -> Vec<PropertySuite> {
    let declared = tests.contracts();
    if declared.values().flatten().all(|contract| contract.properties.is_empty()) {
        return Vec::new();
    }
    let (mut suites, mut parts) = (Vec::new(), Vec::new());
    for (file, contracts) in declared.iter().filter(|(file, _)| layout::is_storable(file)) {
        let imported = tests.reached_from(file).into_iter();
        let visible: Vec<&Contract> = imported.flat_map(|other| &declared[other]).collect();
        for contract in contracts.iter().filter(|one| !one.is_abstract && !one.is_for_forge) {
            let lineage = contract.lineage(&visible);
            // In production code, `property_` is too likely to be an ordinary name.
            let counts = |one: &&declarations::Property| {
                one.name.starts_with("echidna_") || !tests.layout.ships(file)
            };
            let properties = lineage.iter().flat_map(|one| &one.properties).filter(counts);
            let plain = properties.clone().filter(|one| !one.has_parameters);
            let mut checks: Vec<_> = plain.map(|one| (one.name.clone(), one.has_answer)).collect();
            checks.sort();
            checks.dedup();
            if properties.count() > 0 {
                parts.extend(lineage.iter().skip(1).map(|one| &one.name));
                let line = tests.line_at(file, contract.offset);
                suites.push(PropertySuite {
                    file: file.to_string(),
                    name: contract.name.clone(),
                    line,
                    checks,
                });
            }
        }
    }
    suites.retain(|suite| !parts.contains(&&suite.name) && !tests.layout.is_skipped(&suite.file));
    suites
}

impl Options {
    /// Reads the nearest configuration at or above a suite's folder. One that is named after the suite comes
    /// first.
    fn find(checkout: &Path, suite: &PropertySuite, layout: &Layout) -> Self {
        let folders = paths::ancestors(paths::parent(&suite.file));
        let mut folders = folders.take_while(|folder| paths::is_in(folder, &layout.folder));
        let in_folder = |folder: &str| {
            let entries = std::fs::read_dir(checkout.join(folder)).ok()?.flatten();
            let mut names: Vec<String> =
                entries.filter_map(|it| it.file_name().into_string().ok()).collect();
            names.sort_by_key(|name| {
                (!name.starts_with(&suite.name), !name.contains("echidna"), name.clone())
            });
            names.iter().find_map(|name| {
                let read = || {
                    String::from_utf8(
                        files::read_inside(checkout, &paths::join(folder, name), MIB).ok()?,
                    )
                    .ok()
                };
                match name.rsplit_once('.')? {
                    (stem, "json") if stem.contains("medusa") => Self::of_medusa(&read()?),
                    (_, "yaml" | "yml") => Self::of_echidna(name, &read()?),
                    _ => None,
                }
            })
        };
        folders.find_map(in_folder).unwrap_or_default()
    }

    fn of_echidna(name: &str, text: &str) -> Option<Self> {
        let keys = [
            "testMode:",
            "testLimit:",
            "seqLen:",
            "corpusDir:",
            "deployer:",
            "sender:",
            "filterFunctions:",
        ];
        let has_key = text.lines().any(|line| keys.iter().any(|key| line.starts_with(key)));
        serde_saphyr::from_str(text).ok().filter(|_| has_key || name.contains("echidna"))
    }

    fn of_medusa(text: &str) -> Option<Self> {
        let config: Value = serde_json::from_str(text).ok()?;
        let (fuzzing, testing) = (&config["fuzzing"], &config["fuzzing"]["testing"]);
        let word = |value: &Value| value.as_str().map(String::from);
        let words = |list: &Value| Vec::from_iter(items(list).iter().filter_map(word));
        let only = words(&testing["targetFunctionSignatures"]);
        Some(Self {
            deployer: word(&fuzzing["deployerAddress"]),
            sender: words(&fuzzing["senderAddresses"]),
            psender: word(&fuzzing["senderAddresses"][0]),
            balance_contract: word(&fuzzing["targetContractsBalances"][0]),
            all_contracts: testing["testAllContracts"] == true,
            filter_blacklist: Some(only.is_empty()),
            filter_functions: if only.is_empty() {
                words(&testing["excludeFunctionSignatures"])
            } else {
                only
            },
        })
    }
}

/// An account from a configuration, which may leave out its leading zeros.
fn account(written: Option<&String>, usual: u64) -> String {
    let number = written.and_then(|text| text.parse().ok()).unwrap_or(U256::from(usual));
    literals::address(Address::from_word(number.into()))
}

impl PropertySuite {
    /// The suite's name in a hypothesis.
    pub fn entry(&self) -> String {
        format!("{}:{}", self.file, self.name)
    }

    pub fn location(&self) -> Location {
        Location {
            file: Some(self.file.clone()),
            symbol: Some(self.name.clone()),
            line: self.line.try_into().ok(),
        }
    }

    /// The test that drives the suite, and the test files that it needs, by their paths in `test/`.
    pub fn files(&self, checkout: &Path, tests: &Tests) -> Files {
        let mut files = tests.with_imports(&self.file);
        let options = Options::find(checkout, self, tests.layout);
        let import = paths::relative(&tests.layout.callers(), &tests.new_path(&self.file));
        files.insert(DRIVER.to_owned(), self.driver(&import, &options).into_bytes());
        files
    }

    /// The test's source. It is compiled with the suite, so it uses nothing that Solidity 0.5 lacks.
    fn driver(&self, import: &str, options: &Options) -> String {
        let name = &self.name;
        let mut senders: Vec<String> =
            options.sender.iter().map(|one| account(Some(one), 0x10000)).collect();
        if senders.is_empty() {
            senders.extend([0x10000, 0x20000, 0x30000].map(|usual| account(None, usual)));
        }
        let mut lists: Vec<String> =
            senders.iter().map(|one| format!("senders.push({one});")).collect();
        lists.extend((!options.all_contracts).then(|| "contracts.push(made);".to_owned()));
        let answering = self.checks.iter().filter(|(_, has_answer)| *has_answer);
        let signatures = options.filter_functions.iter().filter_map(|one| one.split_once('.'));
        let list = if options.filter_blacklist == Some(false) { "chosen" } else { "leftOut" };
        let own = signatures
            .filter(|(contract, _)| contract == name)
            .map(|(_, it)| (list, it.to_owned()));
        let selectors =
            own.chain(answering.map(|(property, _)| ("leftOut", format!("{property}()"))));
        lists.extend(selectors.map(|(list, it)| format!("{list}.push(hex\"{}\");", selector(&it))));
        let invariant = |(property, has_answer): &(String, bool)| {
            let check = match has_answer {
                _ if property.starts_with("echidna_revert_") => {
                    format!("require(!done, \"{property} does not revert\");")
                }
                true => format!(
                    "require(done, \"{property} reverts\");\n        require(abi.decode(answer, (bool)), \"{property} is false\");"
                ),
                false => format!(
                    "require(done || keccak256(answer) != keccak256(abi.encodeWithSignature(\"Panic(uint256)\", 1)), \"{property} fails an assert\");"
                ),
            };
            format!(
                "\n    function invariant_{property}() public {{\n        (bool done, bytes memory answer) = ask(\"{property}()\");\n        {check}\n    }}\n"
            )
        };
        let mut invariants: String = self.checks.iter().map(invariant).collect();
        if invariants.is_empty() {
            // Forge fails an invariant when any call fails an `assert`.
            invariants += "\n    function invariant_assertions() public {}\n";
        }
        let balance = options.balance_contract.as_ref().and_then(|it| it.parse::<U256>().ok());
        format!(
            include_str!("../support/properties.sol.txt"),
            header = OPEN_HEADER,
            import = import,
            name = name,
            deployer = account(options.deployer.as_ref(), 0x30000),
            asker = account(options.psender.as_ref(), 0x10000),
            balance = balance.unwrap_or_default(),
            lists = lists.join("\n        "),
            invariants = invariants,
        )
    }
}

#[test]
fn echidnas_accounts_and_balances_are_read_with_or_without_quotes() {
    let text = "deployer: 0x10000\nsender: ['0x20000']\nbalanceContract: 0xffffffffffffffffffffffff\nseqLen: 5";
    let options = Options::of_echidna("config.yaml", text).unwrap();
    assert_eq!(account(options.deployer.as_ref(), 0), account(None, 0x10000));
    assert_eq!(options.balance_contract.unwrap().parse(), Ok(U256::MAX >> 160));
    assert!(Options::of_echidna("ci.yaml", "jobs: []").is_none());
}
