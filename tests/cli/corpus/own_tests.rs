//! A wrong result whose patch breaks the target's own tests is reproduced, with a noted check.

use super::{Bench, cargo, check, detail, foundry, node, python};

const SPEC: &str = "expect = 'wrong-result'; pattern = 'wrong'; fix = 'fix.patch'; runs = 3";

/// Returns the texts of the checks `fix` and `tests`.
#[track_caller]
fn gate(bench: &Bench, body: &str) -> (String, String) {
    let report = bench.passes(SPEC, body, "");
    assert_eq!(check(&report, "fix"), Some("passed"));
    assert_ne!(check(&report, "tests"), Some("passed"));
    (detail(&report, "fix").to_owned(), detail(&report, "tests").to_owned())
}

#[track_caller]
fn breaks(bench: &Bench, body: &str, names: &str) {
    let (fix, tests) = gate(bench, body);
    assert!(tests.ends_with(&format!("its patch breaks {names}")), "{fix}\n{tests}");
}

#[test]
fn pytest_and_unittest_can_contradict_an_oracle() {
    let (bench, source) = (python::bench(), "src/tally/__init__.py");
    let body = "assert tally.larger(-5 * bad, 1) == 1, 'wrong'";
    bench.patch("fix.patch", source, "abs(one) > abs(other)", "one > other");
    assert!(gate(&bench, body).0.ends_with("tests were not run: none was found"));

    bench.extend(
        "tests.py",
        "import tally, unittest
class Larger(unittest.TestCase):
    def test_plain(self): self.assertEqual(tally.larger(2, 1), 2)
    def test_broken_before(self): self.fail()
",
    );
    let (fix, tests) = gate(&bench, body);
    assert!(fix.ends_with("breaks none of the target's 1 test that passed"), "{fix}");
    assert_eq!(tests, "");

    let test = "tests/test_larger.py";
    bench.extend(test, "import tally\ndef test_size(): assert tally.larger(-5, 1) == -5\n");
    breaks(&bench, body, "`tests/test_larger.py::test_size`");
    bench.world.write(
        "repro/fix.patch",
        bench.world.diff("target", source, "abs(one) > abs(other)", "one > other")
            + &format!("diff --git a/{test} b/{test}\n")
            + &bench.world.diff("target", test, "== -5", "== 1"),
    );
    breaks(&bench, body, "`tests/test_larger.py::test_size`");
}

#[test]
fn a_test_that_fails_only_once_is_not_broken() {
    let bench = python::bench();
    bench.patch("fix.patch", "src/tally/__init__.py", "abs(one) > abs(other)", "one > other");
    bench.extend(
        "test_once.py",
        &format!(
            "import os, tally\ndef test_once():\n    once = {:?}\n    \
             if tally.larger(-5, 1) == 1 and not os.path.exists(once): os.mkdir(once); assert False\n",
            bench.world.absolute("once")
        ),
    );
    let (fix, tests) = gate(&bench, "assert tally.larger(-5 * bad, 1) == 1, 'wrong'  # ONCE_FILE");
    assert!(bench.world.path("once").exists() && fix.contains("breaks none"), "{fix}\n{tests}");
}

#[test]
fn nodes_runner_and_a_test_script_can_contradict_an_oracle() {
    let bench = node::bench();
    let body = "if (slugs.sorted([9, bad ? 10 : 9])[0] !== 9) throw new Error('wrong');";
    bench.patch("fix.patch", "index.js", ".sort()", ".sort((a, b) => a - b)");
    bench.extend(
        "sorted.test.js",
        "const [test, assert, { sorted }] = [require('node:test'), require('assert'), require('.')];
        test('keeps the length', () => assert.equal(sorted([1]).length, 1));
        test('sorts as text', () => assert.deepEqual(sorted([9, 10]), [10, 9]));",
    );
    breaks(&bench, body, "`sorts as text`");

    let manifest = std::fs::read(bench.world.path("target/package.json")).unwrap();
    let mut manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap();
    manifest["scripts"]["test"] = "node check.js".into();
    bench.world.write("target/package.json", manifest.to_string());
    bench.extend("check.js", "require('assert').equal(require('.').sorted([9, 10])[0], 10);");
    breaks(&bench, body, "`npm test`");
}

#[test]
fn cargos_tests_can_contradict_an_oracle() {
    let (bench, source) = (cargo::bench(), "depot/src/lib.rs");
    bench.extend(
        source,
        "#[test] fn rounds_down() { assert_eq!(half(-1), -1) }\n#[test] fn halves() { assert_eq!(half(4), 2) }\n",
    );
    bench.patch("fix.patch", source, "number >> 1", "number / 2");
    breaks(
        &bench,
        "assert!(depot::half(-(bad as i32)) == 0, \"wrong\");",
        "`src/lib.rs - rounds_down`",
    );
}

#[test]
fn forges_tests_can_contradict_an_oracle() {
    let bench = foundry::bench();
    bench.extend(
        "test/Fee.t.sol",
        "pragma solidity ^0.8.0;\nimport {Vault} from \"../src/Vault.sol\";
        contract Fee {
            function test_rounds_down() public { require(new Vault().fee(1) == 0); }
            function test_free() public { require(new Vault().fee(0) == 0); }
        }",
    );
    bench.patch("fix.patch", "src/Vault.sol", "amount / 100", "(amount + 99) / 100");
    let body = "require(vault.fee(bad ? 1 : 100) == 1, \"wrong\");";
    breaks(&bench, body, "`test/Fee.t.sol:Fee.test_rounds_down()`");
}
