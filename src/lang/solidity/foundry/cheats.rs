//! The cheat codes that a reproducer may use.

use std::sync::LazyLock;

use alloy_primitives::{hex, keccak256};

pub const CHEAT_CODES: &str = "0x7109709ecfa91a80626ff3989d68f67f5b1dd12d";

/// The cheat codes that do only what an account or the passing of time could do, or that only read or
/// check.
const ALLOWED: &str = "prank(address) prank(address,address) startPrank(address) \
    startPrank(address,address) stopPrank() deal(address,uint256) warp(uint256) roll(uint256) \
    fee(uint256) txGasPrice(uint256) addr(uint256) sign(uint256,bytes32) label(address,string) \
    assume(bool) load(address,bytes32) getNonce(address) getBlockTimestamp() getBlockNumber() \
    recordLogs() getRecordedLogs() expectRevert() expectRevert(bytes) expectRevert(bytes4) \
    expectPartialRevert(bytes4) expectEmit() expectEmit(address) expectEmit(bool,bool,bool,bool) \
    expectEmit(bool,bool,bool,bool,address) expectCall(address,bytes) snapshot() snapshotState() \
    revertTo(uint256) revertToState(uint256) toString(address) toString(bool) toString(bytes) \
    toString(bytes32) toString(int256) toString(uint256) getCode(string)";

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

/// The selector of the function with this signature, in hex.
pub fn selector(signature: &str) -> String {
    hex::encode(&keccak256(signature)[..4])
}

/// Why no ordinary caller could make this cheat code call, if none could. `data` is the calldata, in hex.
pub fn why_forbidden(data: &str, is_target: impl Fn(&str) -> bool) -> Option<String> {
    let called = data.get(2..10).unwrap_or_default();
    let account = format!("0x{}", data.get(34..74).unwrap_or_default());
    let is = |names: &str| names.split(' ').any(|name| selector(name) == called);
    // forge-std and ds-test record a failed assertion by storing to the cheat code address.
    if is("store(address,bytes32,bytes32)") && account == CHEAT_CODES {
        None
    } else if !ALLOWED_SELECTORS.iter().any(|allowed| allowed == called) {
        Some(format!("it uses the cheat code 0x{called}, which sets up what no transaction can"))
    } else {
        let acts_as = is("prank(address) prank(address,address) startPrank(address) \
            startPrank(address,address) deal(address,uint256)");
        (acts_as && is_target(&account))
            .then(|| "it acts as a contract of the target, or sets its balance".to_owned())
    }
}

#[test]
fn selectors_are_the_compilers() {
    assert_eq!(selector("store(address,bytes32,bytes32)"), "70ca10bb");
    assert!(ALLOWED_SELECTORS.contains(&"ca669fa7".to_owned()));
}
