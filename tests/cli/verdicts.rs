//! Only evidence passes and only evidence hides, in every language.

use serde_json::{Value, json};

use crate::languages::{Language, NODE, PYTHON, RUST, SOLIDITY};
use crate::triage::decide;
use crate::world::{Ran, World, text, wait_until};

fn gate(language: &Language, world: &World, spec: &str, body: &str) -> Value {
    language.prepare(world, "one", spec, body);
    world.run(&["gate", "reports/one/repro", "--target", "target", "--json"]).json()
}

/// `refusal` and `other_crash` are code to stand before the line that crashes.
fn a_finding_is_hidden_only_on_evidence(language: &Language, refusal: &str, other_crash: &str) {
    let world = language.world();
    world.run(&["init", "target"]).exits(0);
    let callers = ["setting", "request"];
    callers.iter().for_each(|function| language.prepare_crash(&world, function));
    world.report(&["setting"]);
    world.report(&["request"]);
    assert_eq!(world.states_of(callers), ["reproduced", "duplicate"]);
    let failure = &world.finding("request")["gate"]["failure"];
    assert_eq!(failure["frames"][0]["text"], language.crash.0, "{failure:#}");

    let place = json!({"artifactLocation": {"uri": language.file}, "region": {"startLine": language.crash_line()}});
    let note = json!({"ruleId": "style", "level": "note", "message": {"text": "Prefer a longer name"}, "locations": [{"physicalLocation": place}]});
    world.write(
        "lint.sarif",
        json!({"version": "2.1.0", "runs": [{"results": [note]}]}).to_string(),
    );
    let in_another_file = json!({"title": text(&failure["message"]), "location": format!("other/{}:{}", language.file, language.crash_line())});
    world.write("other.json", in_another_file.to_string());
    world.run(&["known", "import", "lint.sarif", "other.json"]).exits(0);
    assert_eq!(world.states_of(callers), ["reproduced", "duplicate"]);
    world.run(&["show", &world.id("setting")]).exits(0).says("Prefer a longer name");

    decide(&world, "setting", &["dismiss"]).exits(0);
    assert_eq!(world.states_of(callers), ["dismissed", "reproduced"]);

    let (line, id) = (language.crash.0, world.id("request"));
    language.write_source(&world, line, &format!("{other_crash}\n    {line}"));
    world.run(&["reproduce", &id, "--target", "target"]).says("still fails").never_says("fixed");
    language.write_source(&world, line, &format!("{refusal}\n    {line}"));
    world.run(&["reproduce", &id, "--target", "target"]).exits(1).says("is fixed");
    world.run(&["retarget", "target"]).exits(0);
    assert_eq!(world.states_of(["request"]), ["fixed"]);
}

#[test]
fn hiding_takes_evidence_in_python() {
    // The refusal has the very type that the accident had.
    let refusal = "if at >= len(items): raise IndexError('too few')";
    a_finding_is_hidden_only_on_evidence(&PYTHON, refusal, "1 / len(items)");
}

#[test]
fn hiding_takes_evidence_in_node() {
    let refusal = "if (at >= items.length) throw new TypeError('too few');";
    a_finding_is_hidden_only_on_evidence(&NODE, refusal, "new Array(items.length - 1);");
}

#[test]
fn hiding_takes_evidence_in_rust() {
    let refusal = "if at >= items.len() { return Err(\"too few\".into()); }";
    a_finding_is_hidden_only_on_evidence(&RUST, refusal, "std::hint::black_box(1 / items.len());");
}

#[test]
fn hiding_takes_evidence_in_solidity() {
    let refusal = "require(at < items.length, \"too few\");";
    a_finding_is_hidden_only_on_evidence(&SOLIDITY, refusal, "at += 1 / items.length;");
}

/// `slip` goes wrong by itself before it compares. `uses_find` crashes in the reproducer on what `find` gives.
fn blame_follows_the_evidence(language: &Language, slip: &str, uses_find: &str, pasted: &str) {
    let world = language.world();
    let report = gate(language, &world, "expect = 'wrong-result'; pattern = '.'", slip);
    assert_eq!(report["reason"], "wrong-failure", "{report:#}");
    assert!(report["output"].is_string() && report["advice"].is_string(), "{report:#}");

    let crash = format!("expect = 'crash'; pattern = '{}'", language.crash.1);
    let report = gate(language, &world, &crash, uses_find);
    assert_eq!(report["reason"], "not-in-target", "{report:#}");
    assert!(report["failure"]["outside"][0]["file"].is_string(), "{report:#}");

    world.write("reports/one/repro/fix.patch", world.diff("target", language.file, "9", "0"));
    let with_fix = format!("{crash}; fix = 'fix.patch'");
    let report = gate(language, &world, &with_fix, uses_find);
    assert_eq!(report["verdict"], "reproduced", "{report:#}");
    assert_eq!(report["location"]["file"], language.file);
    assert_eq!(gate(language, &world, &with_fix, pasted)["reason"], "not-in-target");
}

#[test]
fn blame_in_python() {
    blame_follows_the_evidence(
        &PYTHON,
        "assert (fields.add(1, 2).value if bad else 3) == 3, 'wrong sum'",
        "[0][fields.find(1 if bad else 7)]",
        "def find(item): return 0 if item == 7 else 9\nfields.add(1, 2)\n[0][find(1 if bad else 7)]",
    );
}

#[test]
fn blame_in_node() {
    blame_follows_the_evidence(
        &NODE,
        "if (bad && fields.add(1, 2).value.sum !== 3) throw new Error('wrong sum');",
        "[0][fields.find(bad ? 1 : 7)].valueOf();",
        "const find = (item) => (item === 7 ? 0 : 9); fields.add(1, 2); [0][find(bad ? 1 : 7)].valueOf();",
    );
}

#[test]
fn blame_in_rust() {
    blame_follows_the_evidence(
        &RUST,
        "if bad { assert_eq!(std::fs::read(\"sums\").unwrap().len(), fields::add(1, 2), \"wrong sum\"); }",
        "println!(\"{}\", vec![0][fields::find(if bad { 1 } else { 7 })]);",
        "let find = |item| if item == 7 { 0 } else { 9 }; println!(\"{}\", vec![fields::add(1, 2)][find(if bad { 1 } else { 7 })]);",
    );
}

#[test]
fn blame_in_solidity() {
    blame_follows_the_evidence(
        &SOLIDITY,
        "require(fields.add(1, 2) / (bad ? 0 : 1) == 3, \"wrong sum\");",
        "(new uint[](1))[fields.find(bad ? 1 : 7)] = 1;",
        "(new uint[](fields.add(0, 1)))[bad ? 9 : 0] = 1;",
    );
}

#[test]
fn a_pattern_is_not_matched_against_a_cause_or_quoted_source() {
    for (language, wrapped) in [
        (
            &PYTHON,
            "try: return items[at]\n    except IndexError as error: return {}[str(error)[:1]]",
        ),
        (
            &NODE,
            "try { return items[at].valueOf(); } catch (cause) { throw new RangeError('short', { cause }); }",
        ),
        (&RUST, "Ok(std::panic::catch_unwind(|| items[at]).ok().expect(\"short\"))"),
    ] {
        let world = language.world();
        language.write_source(&world, language.crash.0, wrapped);
        language.prepare_crash(&world, "setting");
        world.run(&["gate", "reports/setting/repro", "--target", "target"]).exits(1).says("Next: ");
    }
    let in_a_test_runner = "import unittest\nclass Sum(unittest.TestCase):\n    def test(self):\n        \
        self.assertEqual(fields.add(1, 2).value if bad else 3, 3, 'wrong sum')\nunittest.main(argv=['repro'])";
    let spec = "expect = 'wrong-result'; pattern = 'wrong sum'";
    assert_eq!(gate(&PYTHON, &PYTHON.world(), spec, in_a_test_runner)["reason"], "wrong-failure");
}

#[test]
fn a_patch_of_several_files_places_a_failure_only_if_all_are_the_targets_own() {
    let world = PYTHON.world();
    let spec = "expect = 'crash'; pattern = 'IndexError'; fix = 'fix.patch'";
    for (other, verdict) in [("limits.py", "reproduced"), ("tests/helper.py", "rejected")] {
        world.write(&format!("target/{other}"), "MOST = 9\n");
        let patch = [PYTHON.file, other].map(|file| world.diff("target", file, "9", "0"));
        world.write("reports/one/repro/fix.patch", patch.concat());
        let report = gate(&PYTHON, &world, spec, "[0][fields.find(1 if bad else 7)]");
        assert_eq!(report["verdict"], verdict, "{report:#}");
    }
}

#[test]
fn a_new_caller_of_an_old_bug_is_brought_in_though_the_bug_is_known() {
    let world = PYTHON.world();
    world.commit_all("target");
    PYTHON.write_source(
        &world,
        "def find",
        "def last(items):\n    return _field(items, -1)\n\ndef find",
    );
    world.run(&["init", "target", "--diff", "HEAD"]).exits(0);
    world.write(
        "known.json",
        json!({"title": "Old", "signature": "IndexError at fields.py:2"}).to_string(),
    );
    world.run(&["known", "import", "known.json"]).exits(0);
    PYTHON.prepare_crash(&world, "setting");
    PYTHON.prepare_crash(&world, "last");
    let report = |name| {
        world.report(&[name]);
        ["state", "origin"].map(|field| text(&world.finding("setting")[field]))
    };
    assert_eq!(report("setting"), ["known", "already-there"]);
    assert_eq!(report("last"), ["reproduced", "brought-in"]);
}

#[test]
fn a_cache_that_is_deleted_under_the_gate_blocks_it_until_the_next_run() {
    let world = PYTHON.world();
    world.run(&["init", "target"]).exits(0);
    let (started, resume) = (world.absolute("started"), world.absolute("resume"));
    let body = format!(
        "import os, time\nopen('{started}', 'w').close()\nwhile not os.path.exists('{resume}'): time.sleep(0.02)\n\
         fields.setting([] if bad else [1, 2])"
    );
    PYTHON.prepare(
        &world,
        "slow",
        "expect = 'crash'; pattern = 'IndexError'; timeout = '2m'",
        &body,
    );
    world.hunt(&["slow"]);
    let work = || {
        let mut command =
            world.command(&["work", "--until-idle", "--role", "gate", "--sandbox", "none"]);
        Ran::of(command.env("XDG_CACHE_HOME", world.path("cache")))
    };
    std::thread::scope(|threads| {
        let first = threads.spawn(work);
        wait_until("the reproducer", || world.path("started").exists());
        std::fs::rename(world.path("cache"), world.path("deleted")).unwrap();
        world.write("resume", "");
        first.join().unwrap().exits(3);
    });
    assert_eq!(world.finding("slow")["gate"]["reason"], "machine-failed");
    work().exits(0);
    assert_eq!(world.states(), ["reproduced"]);
}

#[test]
fn an_audit_whose_time_ran_out_passes_only_if_the_user_says_so() {
    let world = World::new();
    world.write("target/fields.py", "def same(text: str) -> str:\n    return text\n");
    let run = ["run", "target", "--fail-on", "low", "--workers", "1", "--time", "1ms"];
    world.run(&run).exits(3).says("planned, and not done").says("--allow-incomplete");
    world
        .run(&[&run[..], &["--allow-incomplete"]].concat())
        .exits(0)
        .says("the audit is incomplete");
    world.run(&["run", "target", "--allow-incomplete"]).exits(2).says("--fail-on");
}
