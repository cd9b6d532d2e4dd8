//! `--diff` on Solidity: the change is run beside the code before it, with real forge.

use std::collections::BTreeSet;

use crate::hunts::has;
use crate::world::{Ran, World, text};

const FEES: &str = "repo/src/Fees.sol";
const SHOP: &str = "repo/src/Shop.sol";
const LEDGER: &str = "repo/src/Ledger.sol";

const SOURCES: [(&str, &str); 3] = [
    (
        FEES,
        "/// @param amount Any amount.
function half(uint64 amount) pure returns (uint64) {
    return amount / 2;
}

library Fees {
    uint256 internal constant SCALE = 100;

    struct Table { uint8[] rates; }

    function parts(uint8 size) internal pure returns (uint256) {
        return size == 0 ? 1 : size;
    }

    function scaled(uint64 amount) internal pure returns (uint256) {
        return amount / SCALE;
    }

    function add(Table storage table, uint8 rate) internal {
        table.rates.push(rate);
    }

    function pick(Table storage table, uint256 index) internal view returns (uint256) {
        if (index == table.rates.length) return 0;
        return table.rates[index];
    }
}",
    ),
    (
        SHOP,
        "import {Fees} from \"./Fees.sol\";

contract Shop {
    uint256 private immutable unit;

    constructor(uint8 size) {
        unit = uint256(size) + 1;
    }

    function split(uint64 price, uint8 size) external view returns (uint256) {
        return price * unit / Fees.parts(size);
    }
}",
    ),
    (
        LEDGER,
        "abstract contract Ledger {
    mapping(address => uint256) public credit;
    uint256 private owed;

    constructor(string memory name) {}

    function limit() public view virtual returns (uint256);

    function _lend(uint64 amount) internal {
        credit[msg.sender] += amount;
        owed += amount;
    }

    function settle() external {
        owed -=
            credit[msg.sender];
        delete credit[msg.sender];
    }
}",
    ),
];

/// Each edit is a file, a text in it, and what takes its place.
fn audit(edits: &[(&str, &str, &str)]) -> (World, Ran) {
    let world = World::new();
    world.write("repo/foundry.toml", "");
    for (file, source) in SOURCES {
        world.write(file, format!("pragma solidity ^0.8.0;\n{source}\n"));
    }
    world.commit_all("repo");
    world.git("repo", &["branch", "trunk"]);
    edits.iter().for_each(|(file, old, new)| world.edit(file, old, new));
    let run = "run repo --diff trunk --fail-on low --seed 1 --workers 2 --time 20m";
    let ran = world.run(&Vec::from_iter(run.split(' ')));
    (world, ran)
}

/// The function through which each finding came in. The change must have brought them all in.
fn entries(world: &World) -> BTreeSet<String> {
    let findings = world.findings();
    assert!(findings.iter().all(|one| one["origin"] == "brought-in"), "{findings:#?}");
    let entries = findings.iter().map(|one| text(&one["gate"]["failure"]["entry"]));
    entries.map(|entry| entry.rsplit(':').next().unwrap().to_owned()).collect()
}

#[test]
fn crashes_that_a_change_to_a_library_brings_in_are_found_there_and_in_its_callers() {
    let (world, ran) = audit(&[
        // `parts` itself still returns, and only its caller divides by zero.
        (FEES, "size == 0 ? 1 : size", "size"),
        // Every call of `scaled` crashes.
        (FEES, "SCALE = 100", "SCALE = 0"),
        // A larger index has always crashed on the same line.
        (FEES, "        if (index == table.rates.length) return 0;\n", ""),
    ]);
    ran.exits(1);
    assert_eq!(Vec::from_iter(entries(&world)), ["Fees.pick", "Fees.scaled", "Shop.split"]);
}

#[test]
fn a_constructor_that_now_crashes_and_a_base_contract_whose_books_now_underflow_are_found() {
    let (world, ran) = audit(&[
        (SHOP, "uint256(size) + 1", "uint256(size) - 256"),
        (LEDGER, "        owed += amount;\n", ""),
    ]);
    ran.exits(1);
    assert_eq!(Vec::from_iter(entries(&world)), ["Ledger.settle", "Shop.constructor"]);
}

#[test]
fn harmless_changes_own_errors_and_documented_panics_pass() {
    let (world, ran) = audit(&[
        (LEDGER, "            credit[msg.sender];", "            (credit[msg.sender]);"),
        (LEDGER, "owed += amount", "owed = owed + amount"),
        (FEES, "amount / 2", "amount >> 1"),
        (
            FEES,
            "        return table.rates[index];",
            "        require(index < table.rates.length, \"no such rate\");\n        return table.rates[index];",
        ),
        (
            FEES,
            "    function scaled",
            "    /// Reverts if the amount is zero.\n    function scaled",
        ),
        (FEES, "amount / SCALE", "amount / SCALE + 0 / amount"),
    ]);
    ran.exits(0);
    assert_eq!(entries(&world), BTreeSet::new());
    let hunt = world.hunt_of(":fees");
    has(&hunt["set_aside"], "which the change documents");
    has(&world.hunt_of(":ledger")["effort"]["lines"]["src/Ledger.sol"]["run"], "15-18");
}
