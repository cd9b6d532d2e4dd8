//! The `fuzzing` campaign, with a scripted model and real engines.

use std::collections::BTreeMap;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::world::{World, in_project, text, wait_until};

#[test]
fn the_whole_graph_is_killed_half_way_and_resumes_without_redoing_a_task() {
    let world = World::new();
    world.copy(&in_project("tests/targets/staking"), "pool");
    let fixture = include_str!("../fixtures/PoolFixture.sol").replace("MockPool", "StakingPool");
    world.write("model/PoolFixture.sol", fixture);
    world.write("model/model.sh", include_str!("../fixtures/pool-model.sh"));
    world.run(&["init", "pool", "--campaign", "fuzzing"]).exits(0);
    let model = world.absolute("model");
    let agent = format!("sh {model}/model.sh {model}/PoolFixture.sol");
    let flags = ["--agent-cmd", &agent, "--mount", &model];

    // The second attempts do not end, so the kill finds every worker in the middle of one.
    let stuck = format!(r#"[ "$(jq .attempt "$STAKEOUT_TASK")" = 0 ] || sleep 600; {agent}"#);
    let work = ["work", "--agent-cmd", &stuck, "--mount", &model];
    let workers = [(); 4].map(|()| world.spawn(&work));
    wait_until("four second attempts", || {
        let status = world.json(&["status"]);
        let holders = status["workers"].as_array().unwrap();
        holders.iter().filter(|worker| worker["claims"][0]["attempt"] == 1).count() == 4
    });
    for worker in workers {
        worker.signal(Signal::KILL);
        worker.wait();
    }
    let is_done = |result: &Value| result["outcome"] == "done";
    let before: Vec<Value> = world.results().into_iter().filter(is_done).collect();
    assert!(before.len() >= 30, "{}", before.len());
    world
        .run(&["status"])
        .says("lenses              done     7 of 7 done")
        .says("strategies          open");

    world
        .run(&[&["run", "--workers", "4"], &flags[..]].concat())
        .exits(0)
        .says("validated, high")
        .says("found by erc20, attempt 2, command")
        .says("vacuous: ");
    let mut claims: BTreeMap<String, usize> = BTreeMap::new();
    for event in [world.events("claim"), world.events("take-over")].concat() {
        *claims.entry(text(&event["task"])).or_default() += 1;
    }
    assert!(before.iter().all(|result| claims[&text(&result["task"])] == 1), "{claims:?}");
    let results = world.results();
    let setbacks: Vec<&Value> = results.iter().filter(|result| !is_done(result)).collect();
    assert!(
        setbacks.len() == 4 && setbacks.iter().all(|one| one["outcome"] == "abandoned"),
        "{setbacks:#?}"
    );
    let status = world.json(&["status"]);
    for node in status["nodes"].as_array().unwrap() {
        let is_repeated = node["group"] == "strategies" || node["id"] == "own-strategy";
        assert!(node["state"] == "done" || node["id"] == "gap-fill", "{node}");
        assert!(!is_repeated || node["done"] == 3, "{node}");
    }
    assert!(results.iter().any(|result| result["node"] == "gap-fill"));

    let [finding] = &world.findings()[..] else { panic!("{:#?}", world.findings()) };
    assert_eq!(finding["dedup"], "pool:transfer:to-self", "the model's words replace the engine's");
    assert!(!world.hub_files("/out/suite/Suite.t.sol").is_empty(), "the failing test is kept");
    let coverage = world.json(&["coverage"]);
    assert_eq!(coverage["map"][0]["classes"]["state"]["state"], "found");
    assert!(coverage["map"][0]["lines"]["run"].as_u64().unwrap() > 10, "{coverage:#}");
    assert_eq!(
        json!([coverage["remaining"]["attempts"], coverage["remaining"]["estimate"]["confidence"]]),
        json!([3, 0.9])
    );
    world.run(&["fsck"]).exits(0);
}

/// Hands in a suite from outside, and returns the hub's world.
fn submitted(target: &[(&str, &str)], suite: (&str, &str), check: (i32, &str)) -> World {
    let world = World::new();
    target.iter().for_each(|(name, contents)| world.write(&format!("target/{name}"), contents));
    world.run(&["init", "target"]).exits(0);
    world.write(".stakeout/topology.yml", "nodes:\n  - {id: round-trip, prompt: gap-fill.md}\n");
    world.run(&["campaign", "apply"]).exits(0);
    let claim = world.json(&["claim", "--model", "scripted"]);
    let (out, token) = (text(&claim["out"]), text(&claim["token"]));
    world.write(&format!("{out}/result.json"), r#"{"suite": "suite"}"#);
    world.run(&["check"]).exits(1).says("`suite` names `suite`, which is no folder");
    world.write(&format!("{out}/suite/{}", suite.0), suite.1);
    world.run(&["check"]).exits(check.0).says(check.1);
    world.run(&["submit", &token]).exits(0);
    world.run(&["work", "--until-idle", "--role", "gate"]).exits(0);
    world
}

#[track_caller]
fn is_found(target: &[(&str, &str)], suite: (&str, &str)) {
    let world = submitted(target, suite, (0, "The suite has 1 failure"));
    assert_eq!(world.states(), ["reproduced"], "{:#?}", world.findings());
    world.run(&["findings"]).says("found by round-trip, attempt 1, scripted");
}

const PYTHON: [(&str, &str); 1] = [("halves.py", "def split(n):\n    return n // 2, n // 2\n")];
const SUM_TEST: &str = "import halves\nfrom hypothesis import given, strategies as st\n\n\
    @given(st.integers())\ndef test_sum(n):\n    assert sum(halves.split(n)) == n\n";

#[test]
fn a_failure_of_a_node_suite_becomes_a_finding() {
    let target = [
        ("package.json", r#"{"name": "halves", "version": "1.0.0", "main": "index.js"}"#),
        ("index.js", "exports.split = (n) => {\n  return [n >> 1, n >> 1];\n};\n"),
    ];
    let test = "import fc from 'fast-check';\nimport halves from 'halves';\n\
        fc.assert(fc.property(fc.nat(), (n) => halves.split(n)[0] + halves.split(n)[1] === n));\n";
    is_found(&target, ("sum.test.mjs", test));
}

const MANIFEST: (&str, &str) =
    ("Cargo.toml", "[package]\nname = \"halves\"\nversion = \"0.1.0\"\nedition = \"2021\"\n");

#[test]
#[ignore = "builds mutants: scripts/test --full"]
fn a_passing_rust_suite_covers_wrong_results_only_if_its_own_check_can_fail() {
    let source = "#[inline(never)]\npub fn last(bytes: &[u8]) -> u8 {\n    if bytes.is_empty() {\n        return 0;\n    }\n    bytes[bytes.len() - 1]\n}\n#[inline(never)]\npub fn next(byte: u8) -> u32 {\n    u32::from(byte) + 1\n}\n";
    for (body, logic) in [
        ("assert!(halves::next(halves::last(data)) as i32 > halves::last(data).into());", "looked"),
        ("std::hint::black_box(halves::last(data));", "not-looked"),
    ] {
        let test = format!("libfuzzer_sys::fuzz_target!(|data: &[u8]| {{ {body} }});");
        let world = submitted(
            &[MANIFEST, ("src/lib.rs", source)],
            ("a.rs", &test),
            (0, "The suite passes"),
        );
        assert_eq!(world.json(&["coverage"])["map"][0]["classes"]["logic"]["state"], logic);
    }
}

#[test]
fn a_failure_of_a_rust_suite_becomes_a_finding() {
    let target = [
        MANIFEST,
        ("src/lib.rs", "pub fn split(n: usize) -> (usize, usize) {\n    (n / 2, n / 2)\n}\n"),
    ];
    let test = "#![no_main]\nlibfuzzer_sys::fuzz_target!(|data: &[u8]| {\n\
        let (one, other) = halves::split(data.len());\nassert_eq!(one + other, data.len());\n});\n";
    is_found(&target, ("sum.rs", test));
}

#[test]
fn a_suite_that_cannot_be_run_covers_nothing() {
    let world = submitted(&PYTHON, ("test_halves.py", "def oops(:\n"), (1, "could not be run"));
    let coverage = world.json(&["coverage"]);
    assert_eq!(coverage["examined"], json!([]));
    assert_eq!(coverage["map"][0]["classes"]["logic"]["state"], "could-not-look");
}

/// A hub on the Python target whose one node is `node`, and the claim's folder and token.
fn claimed(node: &str) -> (World, String, String) {
    let world = World::new();
    world.write("target/halves.py", PYTHON[0].1);
    world.run(&["init", "target", "--campaign", "fuzzing"]).exits(0);
    world.write(
        ".stakeout/topology.yml",
        format!("nodes:\n  - {{id: one, prompt: one.md{node}}}\n"),
    );
    world.write(".stakeout/prompts/one.md", "{% include 'parts/suite.md' %}");
    world.run(&["campaign", "apply"]).exits(0);
    let claim = world.json(&["claim"]);
    (world, text(&claim["out"]), text(&claim["token"]))
}

#[test]
fn a_strategy_with_no_suite_covers_nothing_whatever_it_has_read() {
    let (world, out, token) = claimed("");
    world.write(&format!("{out}/result.json"), r#"{"examined": ["halves.py"]}"#);
    world.run(&["submit", &token]).exits(0);
    assert_eq!(world.json(&["coverage"])["map"][0]["classes"]["logic"]["state"], "not-looked");
}

#[test]
fn a_fixture_that_does_not_run_is_not_handed_on() {
    let (world, out, token) = claimed(", required_artifacts: [suite]");
    world.write(&format!("{out}/result.json"), r#"{"suite": "suite"}"#);
    world.write(&format!("{out}/suite/test_it.py"), "def oops(:\n");
    world.run(&["submit", &token]).exits(2).says("SyntaxError").says("still yours");
}

#[test]
fn an_edit_of_a_shrunk_failure_is_kept_and_a_faulty_one_does_not_hide_the_failure() {
    let (world, out, token) = claimed("");
    world.write(&format!("{out}/result.json"), r#"{"suite": "suite"}"#);
    world.write(&format!("{out}/suite/test_halves.py"), SUM_TEST);
    let mut candidate = world.json(&["check"])["suite"]["failures"][0].clone();
    let program = format!("{out}/{}/repro.py", text(&candidate["reproducer"]));
    world.write(&program, "import halves\n");
    for key in ["invariant", "mechanism", "dedup"] {
        candidate[key] = json!("in the model's words");
    }
    let result = json!({"suite": "suite", "candidates": [candidate]});
    world.write(&format!("{out}/result.json"), result.to_string());
    world.run(&["check"]).exits(1);
    assert_eq!(world.read(&program), "import halves\n");
    world.run(&["submit", &token]).exits(0);
    world.run(&["work", "--until-idle", "--role", "gate"]).exits(0);
    assert_eq!(world.states(), ["reproduced", "rejected"]);
}
