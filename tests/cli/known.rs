//! The known list.

use serde_json::{Value, json};

use crate::reports::{TALLY, voter};
use crate::triage::{NO_DIVISOR, ZERO_DIVISOR, decide, with_three_findings};
use crate::world::{HUB, Ran, World, text};

fn import(world: &World, contents: &str) -> Ran {
    world.write("list", contents);
    world.run(&["known", "import", "list"])
}

fn entries(world: &World) -> Vec<Value> {
    world.json(&["known", "list"]).as_array().unwrap().clone()
}

/// Each import is into the hub as it was.
fn states_after(world: &World, contents: &str) -> [String; 3] {
    let copy = World::new();
    copy.copy(&world.absolute(".stakeout"), ".stakeout");
    import(&copy, contents).exits(0).says("Imported 1 entry");
    import(&copy, contents).exits(0).says("Imported 0 entries; 1 already there");
    copy.states_of(["first", "twin", "zero"])
}

#[test]
fn every_format_marks_its_match_and_a_fixed_bug_that_is_back_is_regressed() {
    let world = with_three_findings();
    let sarif = |more: Value| {
        let mut result = json!({"ruleId": "bounds", "message": {"text": "IndexError with no divisor"},
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": TALLY}, "region": {"startLine": 11}}}]});
        result.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        format!(
            "{:#}",
            json!({"version": "2.1.0", "runs": [{"results": [result, {"kind": "pass"}]}]})
        )
    };
    let traceback = format!(
        "Traceback:\r\n  File \"x.py\", line 3\r\n  File \"/srv/app/{TALLY}\", line 11, in ratio\r\nIndexError"
    );
    let issue = |state: &str, why: &str| {
        json!([{"number": 7, "title": "Crash", "body": traceback, "state": state, "stateReason": why}]).to_string()
    };
    let advisory = |events: Value| {
        json!({"id": "PYSEC-0000-1", "modified": "2026-01-01T00:00:00Z", "summary": "Crash", "details": traceback,
            "affected": [{"package": {"name": "Tally"}, "ranges": [{"type": "ECOSYSTEM", "events": events}]}]}).to_string()
    };
    let (known, regressed, unmatched) = (
        ["known", "known", "reproduced"],
        ["regressed", "duplicate", "reproduced"],
        ["reproduced", "duplicate", "reproduced"],
    );
    for (contents, states) in [
        (json!({"dedup": "Ratio:Index"}).to_string(), known),
        (json!({"title": "The twin's key", "dedup": "other words", "status": "Won't fix"}).to_string(), known),
        (json!({"title": "By signature", "signature": format!("IndexError at {TALLY}:11"), "status": "fixed"}).to_string(), regressed),
        (json!({"dedup": "ratio:index", "signature": format!("KeyError at {TALLY}:11")}).to_string(), unmatched),
        (json!({"title": "In the same function", "location": {"file": TALLY, "symbol": "ratio"}}).to_string(), unmatched),
        (json!({"title": "Another file's line", "location": "other/__init__.py:11"}).to_string(), unmatched),
        (world.finding("first").to_string(), known),
        (format!("title,file,line\nAn IndexError,{TALLY},11\n"), known),
        (format!("title,file,line\nCrash,{TALLY},11\n"), unmatched),
        (format!("title,file,line\nAn IndexError,vendor/{TALLY},11\n"), unmatched),
        (format!("title,file,line,symbol\nAn IndexError,{TALLY},11,other\n"), unmatched),
        ("\u{feff}Bugs, as of today\r\n\r\nSummary;Dedup Key;State\r\n\"Crash; badly\";ratio:index;Closed\r\n;;\r\n".to_owned(), regressed),
        (format!("```csv\ntitle,file,line\nAn IndexError,{TALLY},1.1E+01\nTotal,,11\n```\n"), known),
        (sarif(json!({})), known),
        (sarif(json!({"baselineState": "absent"})), regressed),
        (issue("OPEN", ""), known),
        (issue("CLOSED", "NOT_PLANNED"), known),
        (issue("CLOSED", "COMPLETED"), regressed),
        (advisory(json!([{"introduced": "0"}, {"fixed": "0.9"}])), regressed),
        (advisory(json!([{"introduced": "0"}, {"fixed": "0.9"}, {"introduced": "0.10"}, {"fixed": "1.0.1"}])), known),
        (advisory(json!([{"introduced": "0"}, {"fixed": "0.9"}, {"introduced": "1.0"}])), known),
    ] {
        assert_eq!(states_after(&world, &contents), states, "{contents}");
    }

    // An issue that has been closed since takes the place of its earlier self.
    for (state, expected) in [("OPEN", known), ("CLOSED", regressed), ("OPEN", known)] {
        import(&world, &issue(state, "")).exits(0);
        assert_eq!(
            (entries(&world).len(), world.states_of(["first", "twin", "zero"])),
            (1, expected.map(String::from))
        );
    }
    decide(&world, "first", &["distinct"]).exits(0);
    assert_eq!(world.states_of(["first", "twin", "zero"]), unmatched);
    decide(&world, "zero", &["duplicate", "--of", &text(&entries(&world)[0]["id"])])
        .exits(0)
        .says("known as");
    assert_eq!(world.states_of(["zero"]), ["known"]);
    world.assert_sound();
}

#[test]
fn a_file_with_a_mistake_imports_nothing() {
    let world = World::on_target("python");
    let tip = world.git(HUB, &["rev-parse", "stakeout"]);
    for (contents, complaint) in [
        ("{\"title\": \"a\"}\n{\"title\": \n", "this is not JSON"),
        ("{\"title\": \"a\"}\n\n{\"number\": 2}", "list:3: it has no `title`"),
        ("[{\"title\": \"a\"}, 3]", "item 2: an entry is a JSON object"),
        ("title,status\na,open\nb, c,open\n", "list:3: this row has more cells"),
        ("title,status\n\"a,open\nb,open\n", "list:2: a quote is opened"),
        ("title,file,line\na,b.py,about 12\n", "list:2: `about 12` is no line number"),
        ("one,two\n1,2\n", "neither JSON nor a table"),
        ("", "neither JSON nor a table"),
        (&"{\"a\":".repeat(9999), "recursion limit"),
        (&"{\"title\": \"a\"}\n".repeat(50_001), "over the limit of 50000"),
    ] {
        import(&world, contents).exits(2).says(complaint).says("Nothing was imported");
    }
    world.run(&["known", "import", "absent.csv"]).exits(2).says("cannot read absent.csv");
    world.run(&["known", "import", "."]).exits(2).says("own hub");
    import(&world, "[]").exits(0).says("Imported 0");
    assert_eq!(world.git(HUB, &["rev-parse", "stakeout"]), tip);

    import(&world, "title\tstatus\n\u{1b}[2Ja\tShipped").exits(0).says("taken as `open`: Shipped");
    world.run(&["known", "list"]).exits(0).never_says("\u{1b}");
}

#[test]
fn what_a_panel_turns_down_is_known_here_and_in_a_hub_that_imports_this_one() {
    let world = World::on_target("python");
    world.prepare_crash("first", "ratio:index", NO_DIVISOR);
    world.prepare_crash("own code", "ratio:zero", "tally.clamp(1); 1 // (1 - bad)");
    world.report(&["first", "own code"]);
    world
        .work(
            "validate",
            &["--agent-cmd", &voter(r#"{reachable: false, why: "callers check the slash"}"#)],
        )
        .exits(0);
    import(
        &world,
        &(0..300).map(|number| format!("{{\"title\": \"filler {number}\"}}\n")).collect::<String>(),
    )
    .exits(0);
    import(&world, r#"{"title": "Something about a later twin"}"#).exits(0);

    world.prepare_crash("later twin", "other words", "tally.ratio('' if bad else '2/1')");
    world.prepare_crash("zero", "ratio:zero", ZERO_DIVISOR);
    world.report(&["later twin", "zero"]);
    assert_eq!(
        world.states_of(["first", "later twin", "own code", "zero"]),
        ["rejected", "known", "rejected", "reproduced"]
    );
    let from_panel: Vec<Value> =
        entries(&world).into_iter().filter(|entry| entry["source"] != "import").collect();
    assert_eq!(
        (from_panel.len(), &from_panel[0]["matches"]),
        (1, &json!([world.id("later twin")]))
    );

    let prompts = world.hub_files("out/prompt.md").into_iter().map(|path| world.hub_file(&path));
    let prompt =
        prompts.into_iter().find(|prompt| prompt.contains(r#""dedup": "later twin""#)).unwrap();
    for hint in [
        "Something about a later twin",
        r#""gate_reason": "not-in-target""#,
        "callers check the slash",
    ] {
        assert!(prompt.contains(hint), "no `{hint}` in {prompt}");
    }
    assert!(prompt.matches("filler").count() < 30);

    let other = with_three_findings();
    other.run(&["known", "import", &world.absolute("")]).exits(0);
    assert_eq!(other.states_of(["first", "twin", "zero"]), ["known"; 3]);
    other.work("validate", &["--agent-cmd", "exit 1"]).exits(0).says("finished 0 tasks");
}

#[test]
fn a_panel_matches_a_report_that_has_only_words() {
    let world = World::on_target("python");
    import(&world, r#"[{"number": 3, "title": "ratio fails with no slash", "state": "OPEN"}]"#)
        .exits(0);
    world.prepare_crash("first", "ratio:index", NO_DIVISOR);
    world.report(&["first"]);
    assert_eq!(world.states_of(["first"]), ["reproduced"]);
    let entry = text(&entries(&world)[0]["id"]);
    let vote = format!(
        r#"{{duplicate_of: (if $prompt | contains("{entry}") then "{entry:.10}" else null end)}}"#
    );
    world.work("validate", &["--agent-cmd", &voter(&vote)]).exits(0);
    let finding = world.finding("first");
    assert_eq!(
        json!([finding["state"], finding["known_as"], finding["matched_by"]]),
        json!(["known", entry, "judge"])
    );
}

#[test]
fn scanners_and_other_auditors_are_read_and_an_unknown_report_is_refused() {
    let world = World::on_target("python");
    let range = json!([{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "9.0"}]}]);
    let advisory = json!({"id": "TEST-1", "summary": "From osv-scanner", "affected": [{"package": {"name": "other"}, "ranges": range}]});
    let audited = |id: &str| {
        json!({
            "advisory": {"id": id, "package": "other", "title": "From cargo-audit", "description": "It does."},
            "versions": {"patched": ["^0.9.1", ">=1.1.0"]}, "package": {"name": "other", "version": "1.0.0"},
            "affected": {"functions": {"other::Reader::parse": ["<1.1.0"]}},
        })
    };
    let step = |kind: &str, line: u32| json!({"kind": kind, "file": "a.py", "line": line, "scope": "split"});
    let reports = [
        json!({"results": [{"packages": [{"package": {"name": "other"}, "vulnerabilities": [advisory]}]}]}),
        json!({"results": []}),
        json!({"vulnerabilities": {"list": [audited("TEST-2")]}, "warnings": {"unsound": [audited("TEST-3")], "yanked": [{"advisory": null}]}}),
        json!([
            {"verdict": "confirmed", "fingerprint": "TEST-4", "title": "Real", "trace": [step("entrypoint", 1), step("sink", 7)]},
            {"verdict": "needs_validation", "fingerprint": "TEST-5", "title": "Open", "evidence": [{"file": "b.py", "line": 2}]},
            {"verdict": "rejected", "fingerprint": "TEST-6", "title": "Not so", "reason": "It is linear."},
        ]),
    ];
    for report in reports {
        world.write("report.json", format!("{report:#}"));
        world.run(&["known", "import", "report.json"]).exits(0).never_says("warning");
    }
    let list = world.json(&["known", "list"]);
    for (reference, status, pointer, value) in [
        ("TEST-1", "open", "/title", json!("From osv-scanner")),
        ("TEST-2", "open", "/fixed_in/version", json!("1.1.0")),
        ("TEST-3", "open", "/location/symbol", json!("parse")),
        ("TEST-4", "open", "/location", json!({"file": "a.py", "symbol": "split", "line": 7})),
        ("TEST-5", "open", "/location/file", json!("b.py")),
        ("TEST-6", "rejected", "/detail", json!("It is linear.")),
    ] {
        let entry =
            list.as_array().unwrap().iter().find(|one| one["reference"] == reference).unwrap();
        assert_eq!(
            (entry["status"].as_str(), entry.pointer(pointer)),
            (Some(status), Some(&value)),
            "{entry}"
        );
    }
    for unknown in
        [r#"{"summary": "2 paths", "vulnerabilities": [{"id": 1}]}"#, r#"{"a": 1}"#, "<xml/>"]
    {
        world.write("report.json", unknown);
        world
            .run(&["known", "import", "report.json"])
            .exits(2)
            .says("osv-scanner, cargo-audit")
            .says("SARIF");
    }
}

#[test]
fn hypotheses_are_read_from_markdown_fences() {
    let world = World::on_target("python");
    let [one, two, three] = ["one", "two", "three"].map(crate::world::hypothesis);
    let answer = format!(
        "Here they are:\r\n\r\n```jsonl\r\n{one}\r\n{two}\r\n```\r\nRun\n```sh\nls\n```\n[1] And:\n~~~\n{three:#}\n~~~\n"
    );
    world.write("answer.md", &answer);
    assert_eq!(world.json(&["add", "answer.md"])["added"], 3);
    world.write("answer.md", answer.replace("\"two\"", "two"));
    world.run(&["add", "answer.md"]).exits(2).says("answer.md:5");
}
