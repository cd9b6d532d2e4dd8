//! The keyless agent on Python and Node. The targets' own tests run on real Hypothesis and fast-check.

use serde_json::Value;

use crate::hunts::has;
use crate::world::{World, in_project, text};

const EXECUTIONS: u64 = 20_000;

fn audited(fixture: &str) -> World {
    let world = World::new();
    world.copy(&in_project(&format!("tests/fixtures/{fixture}")), "target");
    world.fuzz(EXECUTIONS, &["target", "--workers", "2"]).exits(0);
    world
}

/// Each line that is marked, and each of `others` by its class and function, and nothing else.
#[track_caller]
fn finds_exactly(world: &World, files: &[&str], others: &[&str]) {
    let mut expected: Vec<String> = others.iter().map(|&other| other.to_owned()).collect();
    for file in files {
        let source = world.read(&format!("target/{file}"));
        let marked = (1..).zip(source.lines()).filter(|(_, line)| line.contains(" BUG "));
        expected.extend(marked.map(|(line, _)| format!("{file}:{line}")));
    }
    let findings = world.reproduced();
    let name = |finding: &Value| match (text(&finding["class"]).as_str(), &finding["location"]) {
        ("exception", place) => format!("{}:{}", text(&place["file"]), place["line"]),
        (class, place) => format!("{class} in {}", text(&place["symbol"])),
    };
    let mut found: Vec<String> = findings.iter().map(name).collect();
    found.sort();
    expected.sort();
    assert_eq!(found, expected, "{findings:#?}");
}

fn finding_at(world: &World, symbol: &str) -> Value {
    let is_there = |finding: &Value| text(&finding["location"]["symbol"]).ends_with(symbol);
    world.findings().into_iter().find(is_there).unwrap()
}

#[test]
fn accidents_in_python_are_found_and_refusals_are_not() {
    let world = audited("python-zoo");
    finds_exactly(&world, &["zoo/__init__.py"], &["hang in unindent", "round-trip in escape"]);
    has(&finding_at(&world, "initials")["mechanism"], "initials([");
    let sequence = text(&finding_at(&world, "end")["mechanism"]);
    assert_eq!(sequence.matches("begin(").count(), 2, "{sequence}");
    world.has_noted("set_aside", &["zoo.refuses", "on purpose"]);
    world.has_noted("set_aside", &["zoo.refuses", "documentation speaks of IndexError"]);
    world.has_noted("set_aside", &["zoo.discard", "it writes files"]);
    world.has_noted("not_examined", &["zoo.visit", "callback"]);
    let hunt = world.hunt_of("zoo.setting");
    assert!(hunt["artifacts"]["corpus.txt"].is_string(), "{hunt:#}");
    assert_eq!(hunt["effort"]["lines"]["zoo/__init__.py"]["run"], "20-22");
}

#[test]
fn accidents_in_node_are_found_and_refusals_are_not() {
    let world = audited("node-zoo");
    let others = ["hang in unindent", "round-trip in escape", "state in ticket"];
    finds_exactly(&world, &["index.mjs", "shelf.cjs"], &others);
    has(&finding_at(&world, "setting")["mechanism"], "strict");
    world.has_noted("set_aside", &["zoo.refuses", "on purpose"]);
    world.has_noted("set_aside", &["zoo.table", "large numbers were left out"]);
    assert!(world.hunt_of("zoo.table")["not_examined"].is_null());
    world.has_noted("not_examined", &["zoo.visit", "callback"]);
}

/// The fixture's `clamp` is wrong, and it has a sound test of `double` and a toothless one.
#[track_caller]
fn judges_the_targets_own_tests(world: &World, file: &str, sound: &str) {
    let is_of_clamp = |one: &Value| text(&one["invariant"]).contains("clamp");
    let finding = world.reproduced().into_iter().find(is_of_clamp).unwrap();
    has(&finding["mechanism"], "1000");
    let effort = &world.hunt_of(sound)["effort"];
    has(&effort["mutant"], file);
    assert!(effort["vacuous"].is_null(), "{effort:#}");
    has(&world.hunt_of("toothless")["effort"]["vacuous"], "fails on no mutant");

    world.edit(&format!("target/{file}"), "1001", "1000");
    let id = text(&finding["id"]);
    world.run(&["reproduce", &id, "--target", "target"]).exits(1).says("did-not-fail");
}

#[test]
fn a_python_targets_own_tests_are_run_and_shrunk_to_plain_calls() {
    let world = audited("python-ledger");
    assert_eq!(world.findings().len(), 2, "{:#?}", world.findings());
    let program = world.reproducer_file(&finding_at(&world, "Moves"), "repro.py");
    let (_, failing) = program.rsplit_once("else:").unwrap();
    assert_eq!(failing.matches("state.move(").count(), 1, "{program}");
    assert!(!program.contains("hypothesis"), "{program}");
    judges_the_targets_own_tests(&world, "ledger.py", "test_double");
}

#[test]
fn a_node_targets_own_tests_are_run_and_shrunk_to_fixed_values() {
    let world = audited("node-ledger");
    assert_eq!(world.findings().len(), 1, "{:#?}", world.findings());
    judges_the_targets_own_tests(&world, "index.js", "test/double.js");
}

#[test]
fn a_bug_behind_several_numeric_fields_is_reached() {
    let python = "def pace(lap: str):\n    hours, minutes, metres = map(int, lap.split('|'))\n    return (hours * 60 + minutes) // metres\n";
    let node = "exports.pace = (lap) => {\n  const [hours, minutes, metres] = lap.split('|').map((one) => parseInt(one));\n  return hours >= 0 && minutes >= 0 && metres > 0 ? [][metres].length : 0;\n};\n";
    for (file, source) in [("laps.py", python), ("index.js", node)] {
        let world = World::new();
        world.write(&format!("laps/{file}"), source);
        if source == node {
            world.write("laps/package.json", r#"{"name": "laps", "version": "1.0.0"}"#);
        }
        world
            .fuzz(EXECUTIONS, &["laps", "--workers", "1"])
            .exits(0)
            .says(&format!("pace ({file}:3)"));
    }
}

#[test]
fn untyped_functions_go_first_and_a_module_that_the_package_never_loads_is_public() {
    let world = World::new();
    let package = "from . import engine\n\ndef parse(text):\n    return engine.run(text)\n\nclass Tree:\n    def grow(self):\n        pass\n";
    world.write("kit/kit/__init__.py", package);
    world.write("kit/kit/engine.py", "def run(text):\n    return text.split()\n");
    world.write("kit/kit/dates.py", "def year(text):\n    return text[:4]\n");
    world.fuzz(EXECUTIONS, &["kit", "--workers", "1"]).exits(0);
    let hunts = world.events("claim").into_iter().filter(|event| event["role"] == "hunt");
    let order = Vec::from_iter(hunts.map(|event| text(&event["about"])));
    assert_eq!(order[..3], ["kit.parse", "kit.dates.year", "calls on kit.Tree"]);
    world.has_noted("not_examined", &["kit.engine", "neither exported"]);
}

#[test]
fn a_function_outside_all_is_searched_if_the_docs_name_it_and_else_is_listed() {
    let world = World::new();
    world.write(
        "kit/kit.py",
        "__all__ = []\n\ndef parse(text):\n    return text.split()\n\ndef aid(text):\n    pass\n",
    );
    world.write("kit/README.md", "Call `kit.parse`.");
    world
        .fuzz(EXECUTIONS, &["kit", "--workers", "1"])
        .exits(0)
        .says("kit.parse")
        .never_says("kit.aid");
    world.has_noted("not_examined", &["kit", "neither exported"]);
}

#[test]
fn a_hang_is_fixed_by_a_refusal_and_not_by_removing_the_function() {
    let world = World::new();
    let source = "def skip(text: str):\n    while text.startswith(' '):\n        pass\n";
    world.write("blank/blank.py", source);
    world.fuzz(EXECUTIONS, &["blank", "--workers", "1"]).exits(0);
    let id = text(&world.reproduced()[0]["id"]);
    for (old, new, phrase) in [
        ("pass", "raise FileNotFoundError(text)", "did-not-fail"),
        ("skip", "other", "control-failed"),
    ] {
        world.write("blank/blank.py", source.replace(old, new));
        world.run(&["reproduce", &id, "--target", "blank"]).exits(1).says(phrase);
    }
}

#[test]
fn a_package_whose_module_is_not_built_yet_is_built_by_its_own_script() {
    let world = World::new();
    let manifest = r#"{"name": "made", "exports": {"default": "./dist.js"}, "scripts": {"build": "cp source.txt dist.js"}}"#;
    world.write("made/package.json", manifest);
    world.write("made/source.txt", "exports.head = (text) => /x|^$/.exec(text)[0];");
    world.fuzz(EXECUTIONS, &["made"]).exits(0).says("Cannot read properties of null");
}

#[test]
fn typed_tables_and_classes_that_a_name_suggests_are_made() {
    let world = World::new();
    let source = r#"
import json
from typing import TypedDict

class Order(TypedDict):
    lines: list[int]

def lead(order: Order):
    return order["lines"][0]

class Basket:
    def __init__(self, items: list[int]):
        self.items = items

def newest(basket):
    return basket.items[-1]

def greet(settings: dict[str, str | int]):
    return [value.upper() for value in settings.values()]

def load(text: str):
    return json.loads(text.strip("x"))
"#;
    world.write("till/till.py", source);
    world.fuzz(EXECUTIONS, &["till", "--workers", "2"]).exits(0);
    let mut found: Vec<_> =
        world.reproduced().iter().map(|one| text(&one["location"]["symbol"])).collect();
    found.sort();
    assert_eq!(found, ["lead", "newest"]);
    assert_eq!(world.json(&["coverage"])["could_not_look"], serde_json::json!([]));
}

#[test]
fn a_size_that_kills_the_process_does_not_end_the_search() {
    let source = "def pad(size: int, name: str):\n    sum(range(size))\n    return name.split('=')[1] if name.startswith('magic-word') else name\n";
    let world = World::new();
    world.write("pads/pads.py", source);
    world.fuzz(EXECUTIONS, &["pads", "--workers", "1"]).exits(0).says("pad (pads.py:3)");
    world.has_noted("set_aside", &["pads.pad", "large numbers were left out"]);
    assert!(world.hunt_of("pads.pad")["not_examined"].is_null());
}
