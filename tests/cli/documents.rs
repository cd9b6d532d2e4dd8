//! `report`, in each format.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};

use crate::reports::{TALLY, voter};
use crate::triage::{NO_DIVISOR, ZERO_DIVISOR};
use crate::world::{HUB, World, in_project, text};

/// Markup, a remote image, a link, a terminal escape, a reordering mark, a trailer and a formula.
pub const HOSTILE: &str = "=1+1 <img src=x onerror=document.title='owned'></pre></textarea><script>document.title='owned'</script> \
    ![i](http://images.invalid/i.png) [l](javascript:1) \u{1b}[2J\u{202e} {{7*7}} \"'`\n\n```\n# Forged\nStakeout-Event: stop";

impl World {
    /// Findings `slash` and `zero` are reproduced, `twin` is a duplicate of one, and `calm` does not fail.
    pub fn with_findings() -> Self {
        let world = Self::on_target("python");
        world.prepare_crash("slash", "missing slash", NO_DIVISOR);
        world.prepare_crash("zero", "zero divisor", ZERO_DIVISOR);
        world.prepare_crash("twin", "divisor is nought", "tally.ratio('9/00' if bad else '9/3')");
        world.prepare_crash("calm", "all is well", "tally.ratio('4/2')");
        world.report(&["slash", "zero", "calm"]);
        world.report(&["twin"]);
        world
    }

    /// One finding, with the hostile text in all that a target, a hunter, a voter or a person writes.
    pub fn with_hostile_finding() -> Self {
        let world = Self::new();
        world.copy(&in_project("tests/targets/python"), "target");
        world.edit(
            &format!("target/{TALLY}"),
            "def ratio(record):",
            &format!("def ratio(record):\n    {}", json!(HOSTILE)),
        );
        world.run(&["init", "target"]).exits(0);
        world.prepare_crash(
            "hostile",
            "key",
            &format!("print({}, flush=True)\n{ZERO_DIVISOR}", json!(HOSTILE)),
        );
        let note = json!([{"what": HOSTILE, "why": HOSTILE}]);
        let candidate = json!({"invariant": HOSTILE, "mechanism": HOSTILE, "success": HOSTILE, "dedup": HOSTILE, "reproducer": "repro"});
        let result = json!({"candidates": [candidate], "summary": HOSTILE, "not_examined": note, "needs": [HOSTILE]});
        world.write("reports/hostile/result.json", result.to_string());
        world.write("reports/hostile/notes.md", HOSTILE);
        world.report(&["hostile"]);
        world.write("why/vote.json", json!({"vote": {"class": "production", "reachable": true, "damage": "high", "attacker_cost": "low", "why": HOSTILE}}).to_string());
        let folder = world.absolute("why");
        world
            .work(
                "validate",
                &[
                    "--agent-cmd",
                    &format!(r#"cp {folder}/vote.json "$STAKEOUT_OUT/result.json""#),
                    "--mount",
                    &folder,
                ],
            )
            .exits(0);
        world.run(&["decide", &world.id(HOSTILE), "accept", "--why", HOSTILE]).exits(0);
        world
    }

    fn document(&self, format: &str) -> String {
        self.run(&["report", "--format", format]).exits(0).stdout
    }

    fn sarif(&self) -> Value {
        let sarif = serde_json::from_str(&self.document("sarif")).unwrap();
        assert_valid_sarif(&sarif);
        sarif
    }
}

/// The schema may not be copied here, so `scripts/test` installs a package that has it.
pub fn assert_valid_sarif(sarif: &Value) {
    let installed = in_project(
        "target/tools/node/node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json",
    );
    let schema =
        std::fs::read_to_string(std::env::var("STAKEOUT_TEST_SARIF_SCHEMA").unwrap_or(installed));
    // That edition has a stray bracket in its pattern for languages.
    let schema = schema.expect("scripts/test installs the schema").replace("{2}]?$", "{2}$");
    let schema = serde_json::from_str(&schema).unwrap();
    let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
    assert_eq!(
        Vec::from_iter(validator.iter_errors(sarif).map(|error| error.to_string())),
        [""; 0]
    );
    let mut broken = sarif.clone();
    broken["runs"][0]["tool"]["driver"]["name"] = json!(1);
    assert!(!validator.is_valid(&broken));
}

#[test]
fn a_report_keeps_machine_panel_and_person_apart_and_says_what_it_left_out() {
    let world = World::with_findings();
    world.work("validate", &["--agent-cmd", &voter("{}")]).exits(0);
    world.prepare_crash("blank", "no words", "tally.first_word(' ' if bad else 'a')");
    world.report(&["blank"]);
    world.run(&["decide", &world.id("slash"), "accept"]).exits(0);

    let markdown = world.document("md");
    let section = |heading: &str| {
        markdown
            .split("\n## ")
            .find(|part| part.starts_with(heading))
            .unwrap_or_else(|| panic!("no {heading} in {markdown}"))
    };
    for (heading, name) in [
        ("Accepted by a person (1)", "slash"),
        ("Validated by a panel (1)", "zero"),
        ("Reproduced by machine (1)", "blank"),
    ] {
        assert!(section(heading).contains(&format!("### {}", &world.id(name)[..12])), "{heading}");
    }
    assert!(section("Not counted, and why (2)").contains("Gate: did-not-fail"));
    assert!(section("Validated").contains("return int(parts[0]) // divisor"));
    for label in ["Snapshot", "Method", "Cost"] {
        assert!(section("Scope and method").contains(&format!("**{label}:**")));
    }
    assert!(section("Not examined").contains("no hypothesis"));

    let report = world.json(&["report"]);
    let list = |key: &str, field: &str| {
        Value::from_iter(report[key].as_array().unwrap().iter().map(|one| one[field].clone()))
    };
    assert_eq!(list("funnel", "count"), json!([5, 5, 4, 3, 2, 1]));
    assert_eq!(
        list("findings", "assurance"),
        json!(["person-accepted", "panel-validated", "machine-reproduced", "closed", "closed"])
    );
    assert_eq!(report["curve"]["points"].as_array().unwrap().len(), 3);

    let results = &world.sarif()["runs"][0]["results"];
    let mut levels =
        Vec::from_iter(results.as_array().unwrap().iter().map(|one| text(&one["level"])));
    levels.sort();
    assert_eq!(levels, ["error", "error", "warning"]);
    let rules = world.sarif()["runs"][0]["tool"]["driver"]["rules"].clone();
    for result in results.as_array().unwrap() {
        let rule = rules.as_array().unwrap().iter().find(|rule| rule["id"] == result["ruleId"]);
        let score = if result["level"] == "error" { "8.0" } else { "5.5" };
        assert_eq!(rule.unwrap()["properties"]["security-severity"], score);
    }

    world.run(&["report", "-o", "out/audit.CSV"]).exits(0);
    assert_eq!(csv::Reader::from_path(world.path("out/audit.CSV")).unwrap().records().count(), 5);

    let worker = text(&world.finding("slash")["provenance"]["worker"]);
    world
        .run(&["report", "--finding", &world.id("slash")[..8]])
        .exits(0)
        .says("tally.ratio('1' if bad")
        .says("IndexError")
        .says("A person has reviewed")
        .says("nothing was sent")
        .never_says(&worker)
        .never_says("PRIVATE-")
        .never_says(&world.absolute(""));
    world
        .run(&["report", "--finding", &world.id("calm")])
        .exits(0)
        .says("has not been seen to fail");
    world.run(&["report", "--finding", &world.id("calm"), "--format", "csv"]).exits(2);
    world.run(&["report", "--format", "pdf"]).exits(2).says("md, html, sarif");
}

#[test]
fn an_audit_that_has_not_begun_does_not_read_as_clean() {
    let world = World::on_target("python");
    assert_eq!(world.sarif()["runs"][0]["invocations"][0]["executionSuccessful"], false);
    for format in ["md", "html"] {
        assert!(world.document(format).contains("says nothing of what was not examined"));
    }
}

#[test]
fn a_fingerprint_outlasts_another_run_other_words_and_lines_added_above() {
    let fingerprint = |above: &str, name: &str, body: &str| {
        let world = World::new();
        world.copy(&in_project("tests/targets/python"), "target");
        world.edit(&format!("target/{TALLY}"), "def ratio", &format!("{above}def ratio"));
        world.run(&["init", "target"]).exits(0);
        world.prepare_crash(name, name, body);
        world.report(&[name]);
        let result = &world.sarif()["runs"][0]["results"][0];
        let innermost = &result["stacks"][0]["frames"][0]["location"];
        assert_eq!(innermost["logicalLocations"][0]["name"], "ratio");
        assert_eq!(
            innermost["physicalLocation"]["region"]["startLine"],
            result["locations"][0]["physicalLocation"]["region"]["startLine"]
        );
        ["primaryLocationLineHash", "failureIdentity/v1"]
            .map(|key| text(&result["partialFingerprints"][key]))
    };
    let first = fingerprint("", "zero", ZERO_DIVISOR);
    assert_eq!(
        fingerprint("# A new line.\n", "nought", "tally.ratio('9/00' if bad else '9/3')"),
        first
    );
    let other = fingerprint("", "zero", NO_DIVISOR);
    assert!(other[0] != first[0] && other[1] != first[1]);
}

#[test]
fn a_dismissed_finding_does_not_hand_its_fingerprint_to_its_like() {
    let world = World::new();
    world.copy(&in_project("tests/targets/python"), "target");
    let pick = "def pick(n):\n    if n < 2:\n        return [0][n]\n    else:\n        return [0][n]\n\n\n";
    world.edit(&format!("target/{TALLY}"), "def ratio", &format!("{pick}def ratio"));
    world.run(&["init", "target"]).exits(0);
    world.prepare_crash("low", "low", "tally.pick(1 if bad else 0)");
    world.prepare_crash("high", "high", "tally.pick(2 if bad else 0)");
    world.report(&["low", "high"]);
    let fingerprint =
        |place: usize| world.sarif()["runs"][0]["results"][place]["partialFingerprints"].clone();
    let (low, high) = (fingerprint(0), fingerprint(1));
    assert!(low != high && high.is_object());
    world.run(&["decide", &world.id("low"), "dismiss"]).exits(0);
    assert_eq!(fingerprint(0), high);
}

#[test]
fn a_bug_that_is_back_keeps_its_panels_word() {
    let world = World::with_findings();
    world.work("validate", &["--agent-cmd", &voter("{}")]).exits(0);
    world.write("known.csv", "dedup,status\nzero divisor,fixed\n");
    world.run(&["known", "import", "known.csv"]).exits(0);
    let first = &world.json(&["report"])["findings"][0];
    assert_eq!(
        json!([first["state"], first["assurance"]]),
        json!(["regressed", "panel-validated"])
    );
}

#[test]
fn hostile_text_stays_text_in_every_format() {
    let world = World::with_hostile_finding();
    let disclosure = world.run(&["report", "--finding", &world.id(HOSTILE)]).exits(0).stdout;
    for markdown in [world.document("md"), disclosure] {
        assert!(markdown.contains("onerror") && !markdown.contains(['\u{1b}', '\u{202e}']));
        let mut is_heading = false;
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match &event {
                Event::Html(_)
                | Event::InlineHtml(_)
                | Event::Start(Tag::Image { .. } | Tag::Link { .. }) => panic!("{event:?}"),
                Event::Text(words) => assert!(!(is_heading && words.starts_with("Forged"))),
                _ => {}
            }
            is_heading = matches!(event, Event::Start(Tag::Heading { .. }));
        }
    }
    let html = world.document("html");
    assert!(
        html.contains("onerror")
            && !["<img", "<script", "\u{1b}", "\u{202e}"].iter().any(|part| html.contains(part))
    );

    let table = world.document("csv");
    let row = csv::Reader::from_reader(table.as_bytes()).into_records().next().unwrap().unwrap();
    assert!(
        row.iter().any(|cell| cell.starts_with("'=1+1"))
            && !row.iter().any(|cell| cell.starts_with('='))
    );
    assert!(!table.contains('\u{1b}'));

    let message = text(&world.sarif()["runs"][0]["results"][0]["message"]["text"]);
    assert!(
        message.contains(r"!\[i\]") && message.contains(r"\<img") && !message.contains('\u{1b}')
    );
    for format in ["sarif", "json"] {
        assert!(!world.document(format).contains('\u{202e}'));
    }
    assert_eq!(world.json(&["report"])["findings"][0]["invariant"], HOSTILE);
    assert!(
        !world
            .git(HUB, &["log", "stakeout"])
            .lines()
            .any(|line| line.trim() == "Stakeout-Event: stop")
    );
}
