//! Generates the invariant test that drives one contract. Its logic is in `lang/solidity/support/fuzz/`.

use alloy_primitives::hex;

use super::abi::Function;
use super::comparison::Comparison;
use super::contract::Contract;
use super::oracles::{self, Sum};
use super::{literals, wrapper};
use crate::record::Files;

/// The first lines of every generated file.
pub const HEADER: &str = "// SPDX-License-Identifier: MIT\npragma solidity >=0.8.0;\n";
/// The first lines of a file that is compiled with the target's own tests, however old their compiler is.
pub const OPEN_HEADER: &str = "// SPDX-License-Identifier: MIT\npragma solidity >=0.5.0;\npragma experimental ABIEncoderV2;\n";
/// The file that has an old compiler build the target. It declares a contract, or `forge test` would skip it.
const OLD_TARGET: &str = "OldTarget.sol";
pub const ENTRY: &str = "Search.t.sol";
pub const REPRO: &str = "Repro.t.sol";
pub const HAS_HOLDER: &str = "hasHolder";
/// The most handler functions that call only methods which run changed code.
const MOST_NEAR_CALLERS: usize = 12;
const KIT: (&str, &str) = ("Kit.sol", include_str!("../support/fuzz/Kit.sol"));
const SUPPORT: [(&str, &str); 5] = [
    ("Arguments.sol", include_str!("../support/fuzz/Arguments.sol")),
    ("Comparison.sol", include_str!("../support/fuzz/Comparison.sol")),
    ("Events.sol", include_str!("../support/fuzz/Events.sol")),
    ("Handler.sol", include_str!("../support/fuzz/Handler.sol")),
    ("Shrinker.sol", include_str!("../support/fuzz/Shrinker.sol")),
];

pub fn files(contract: &Contract) -> Files {
    let mut files = shared_files(contract, &Vec::from_iter(&contract.methods));
    files.extend(SUPPORT.map(|(name, source)| (name.to_owned(), source.into())));
    files.insert(ENTRY.to_owned(), source(contract).into_bytes());
    files.extend(contract.base().into_iter().flat_map(|base| base.files.clone()));
    files
}

/// What both a search and a reproducer import. A wrapper gets only the methods that are `called`.
fn shared_files(contract: &Contract, called: &[&Function]) -> Files {
    let source =
        contract.wrapper.as_ref().map(|one| one.source(|file| contract.import_of(file), called));
    let wrapper = source.map(|source| (wrapper::FILE.to_owned(), source.into_bytes()));
    let old = contract.old_compiler.as_ref().map(|version| {
        let import = contract.import_of(&contract.file);
        let source = format!(
            "// SPDX-License-Identifier: MIT\npragma solidity {version};\n\nimport \"{import}\";\n\ncontract OldTarget {{}}\n"
        );
        (OLD_TARGET.to_owned(), source.into_bytes())
    });
    wrapper.into_iter().chain(old).chain([(KIT.0.to_owned(), KIT.1.into())]).collect()
}

/// A plain test contract with these functions in it, which shows that the contract has a `fault`.
pub fn reproducer(
    contract: &Contract,
    called: &[&Function],
    fault: &str,
    functions: &str,
) -> Files {
    let source = format!(
        "{HEADER}\n{}\n\n/// {fault}.\ncontract Repro is Kit {{{functions}}}\n",
        imports(contract),
    );
    let mut files = shared_files(contract, called);
    files.insert(REPRO.to_owned(), source.into_bytes());
    files
}

/// The handler's function for the method at this index, which changes state.
pub fn caller(index: usize) -> String {
    format!("call{index}")
}

fn imports(contract: &Contract) -> String {
    let kit = "import {Kit, PlainToken} from \"./Kit.sol\";";
    let (name, path) = match contract.wrapper {
        _ if contract.old_compiler.is_some() => return kit.to_owned(),
        Some(_) => (wrapper::NAME, format!("./{}", wrapper::FILE)),
        None => (&*contract.name, contract.import_of(&contract.file)),
    };
    format!("{kit}\nimport {{{name} as Target}} from \"{path}\";")
}

/// An expression for the contract's creation code. Forge supplies that of a contract that cannot be imported.
fn creation_code(contract: &Contract) -> String {
    match &contract.old_compiler {
        Some(version) => format!("vm.getCode(\"{}:{version}\")", contract.name),
        None => "type(Target).creationCode".to_owned(),
    }
}

/// The statements that come before any deployment.
pub fn begin(contract: &Contract) -> Vec<String> {
    vec![format!("begin({});", contract.deployment.tokens)]
}

/// The statements that deploy the contract by `plan`. `code` is an expression for its creation code.
fn deploy(contract: &Contract, code: &str, plan: &[String]) -> Vec<String> {
    let approval = (contract.deployment.tokens > 0).then(|| "approveTarget();".to_owned());
    let start = format!("bytes memory code = {code};");
    std::iter::once(start).chain(plan.iter().cloned()).chain(approval).collect()
}

/// The statements that deploy the contract, with `plan` among them.
pub fn set_up(contract: &Contract, plan: &[String]) -> Vec<String> {
    [begin(contract), deploy(contract, &creation_code(contract), plan)].concat()
}

/// Indents statements as the body of a function.
fn indented(statements: &[String]) -> String {
    statements.iter().map(|statement| format!("        {statement}\n")).collect()
}

/// A public function that takes nothing.
pub fn function(name: &str, body: &[String]) -> String {
    format!("\n    function {name}() public {{\n{}    }}\n", indented(body))
}

fn describe(method: &Function, contract: &Contract) -> String {
    // The oracles mean something only for a deployable contract, not for a wrapper.
    let is_deployable = contract.wrapper.is_none();
    let inverse = oracles::inverse(method, &contract.methods).filter(|_| is_deployable);
    format!(
        "add(Method(hex\"{}\", hex\"{}\", {}, {}, {:#x}, {:?}, hex\"{}\", {})); // {}",
        method.selector(),
        hex::encode(method.shape().unwrap_or_default()),
        method.state_mutability == "payable",
        method.changes_state(),
        if is_deployable || !contract.is_old(method) { oracles::panics(method) } else { 0 },
        oracles::transfer_positions(method).filter(|_| is_deployable).unwrap_or_default(),
        inverse.map(Function::selector).unwrap_or_default(),
        contract.is_old(method),
        method.label(),
    )
}

fn source(contract: &Contract) -> String {
    let Contract { methods, oracles, deployment, comparison, .. } = contract;
    let plans = deployment.plans.iter().enumerate();
    let plans: Vec<_> = plans
        .map(|(index, plan)| format!("if (which == {index}) {{ {} }}", plan.join(" ")))
        .collect();
    let (mut imports, mut code) = (imports(contract), creation_code(contract));
    if let Some(base) = contract.base() {
        imports += &format!("\nimport {{{} as Base}} from \"./{}\";", base.name, base.file);
        code = format!("isBase ? type(Base).creationCode : {code}");
    }
    let mut start: Vec<String> = methods.iter().map(|method| describe(method, contract)).collect();
    if let Some(Comparison { near, numbers, texts, .. }) = comparison {
        start.extend(near.iter().map(|index| format!("near.push({index});")));
        let numbers = numbers.iter().copied().map(literals::number);
        start.extend(numbers.map(|number| format!("numbers.push({number});")));
        start.extend(texts.iter().map(|text| format!("texts.push(hex\"{text}\");")));
    }
    start.extend(
        oracles.balances.iter().map(|one| format!("balances.push(Balance({}));", one.getter())),
    );
    for Sum { total, balance, confidence } in &oracles.sums {
        start.push(format!("sums.push(Sum(\"{total}()\", {balance}, Confidence.{confidence:?}));"));
    }

    // Forge picks each handler function equally often, so the getters share a few between them.
    let writers = methods.iter().filter(|method| method.changes_state()).count();
    let readers = methods.len() - writers;
    let writing = (0..writers).map(|index| (caller(index), index.to_string()));
    let reading = (0..readers.div_ceil(8))
        .map(|turn| (format!("look{turn}"), format!("{writers} + choose(who, {readers})")));
    let mut callers: Vec<(String, String)> = writing.chain(reading).collect();
    // Add callers so that about half of all calls run changed code, and more if no method changes state.
    if comparison.as_ref().is_some_and(|comparison| !comparison.near.is_empty()) {
        let count =
            if writers == 0 { MOST_NEAR_CALLERS } else { callers.len().min(MOST_NEAR_CALLERS) };
        let index = "near[choose(who ^ seeds[0], near.length)]";
        callers.extend((0..count).map(|turn| (format!("near{turn}"), index.to_owned())));
    }
    let functions: String = callers
        .iter()
        .map(|(name, index)| {
            format!("    function {name}(uint256 who, uint256[3] memory seeds) external {{ act({index}, who, seeds); }}\n")
        })
        .collect();
    let names = callers.iter().map(|(name, _)| name.as_str()).chain(["wait"]);
    let names = names.chain((!oracles.balances.is_empty()).then_some(HAS_HOLDER));
    let selectors: Vec<_> =
        names.map(|name| format!("selectors.push(calls.{name}.selector);")).collect();
    format!(
        r#"{HEADER}
import {{Shrinker}} from "./Shrinker.sol";
{imports}

contract Calls is Shrinker {{
    uint256[] private near;

    function deployBy(uint256 which, bool isBase) external override {{
{deploy}    }}

    function prepare() external {{
{begin}    }}

    function start(uint256 which) external {{
        this.deployBy(plan = which, false);
        if ({has_base}) deployBase(which);
{start}        calibrate();
    }}

{functions}}}

contract Search {{
    struct Selection {{ address addr; bytes4[] selectors; }}

    Calls private calls;
    bytes4[] private selectors;

    function setUp() public {{
        calls = new Calls();
{selectors}        calls.prepare();
        for (uint256 plan; {has_base} && plan < {count}; plan++) {{
            try calls.compareDeployments(plan) {{}} catch {{}}
        }}
        for (uint256 plan; plan < {count}; plan++) {{
            try calls.start(plan) {{ return; }} catch {{}}
        }}
        revert("it cannot be deployed");
    }}

    function targetContracts() public view returns (address[] memory all) {{
        all = new address[](1);
        all[0] = address(calls);
    }}

    function targetSelectors() public view returns (Selection[] memory all) {{
        all = new Selection[](1);
        all[0] = Selection(address(calls), selectors);
    }}

    function invariant_oracles() public view {{ require(calls.brokenBy() == 0, "an oracle failed"); }}

    function test_shrink() public {{ calls.shrink(); }}
}}
"#,
        deploy = indented(&deploy(contract, &code, &plans)),
        begin = indented(&begin(contract)),
        has_base = contract.base().is_some(),
        start = indented(&start),
        selectors = indented(&selectors),
        count = plans.len(),
    )
}
