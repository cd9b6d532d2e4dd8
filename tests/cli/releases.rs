//! The hubs in `tests/hubs/`, which releases wrote and every later build must open whole.

use serde_json::Value;

use crate::world::{HUB, NOTHING, World, in_project, text};

/// Later builds may add fields, and nothing else.
fn assert_still_holds(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(fields), Value::Object(_)) => {
            for (key, value) in fields {
                assert_still_holds(value, &now[key], &format!("{place}.{key}"));
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).for_each(|(then, now)| assert_still_holds(then, now, place));
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

/// A copy of the hub, once each command has given the answer that is stored beside it.
fn open(name: &str) -> World {
    let world = World::new();
    let stored = |end: &str| in_project(&format!("tests/hubs/{name}.{end}"));
    world.git("", &["clone", "--quiet", "--mirror", &stored("bundle"), HUB]);
    let answers: Value = serde_json::from_str(&world.read(&stored("json"))).unwrap();
    for (command, answer) in answers.as_object().unwrap() {
        assert_still_holds(answer, &world.json(&Vec::from_iter(command.split(' '))), command);
    }
    for path in world.hub_files("campaign/") {
        world.write(&path.replacen("campaign", ".stakeout", 1), world.hub_file(&path));
    }
    world.run(&["campaign", "check"]).exits(0).says("the same as the hub's");
    world
}

#[test]
fn an_audit_in_format_1_reads_as_it_did_and_goes_on() {
    let world = open("1-audit");
    for finding in world.findings().iter().filter(|one| one["state"] == "validated") {
        world.run(&["reproduce", &text(&finding["id"])]).exits(0);
    }
    world.run(&["report", "--format", "html"]).exits(0).says("1900 is no leap year");

    let (states, taken_over) = (world.states(), world.events("take-over").len());
    world.work("recon", &["--agent-cmd", NOTHING]).exits(0);
    assert_eq!((world.states(), world.events("take-over").len()), (states, taken_over + 1));

    // What the release's gate judged is judged again, and a real bug stays one.
    let states = world.states();
    world.work("gate", &["-j2"]).exits(0);
    let is_judged_again = |finding: &Value| finding["gate"]["version"] != 0;
    assert!(world.findings().iter().all(is_judged_again));
    assert_eq!(world.states(), states);
    world.assert_sound();
}

#[test]
fn a_fuzzing_campaign_in_format_1_still_gives_its_prompts() {
    let world = open("1-fuzzing");
    assert!(world.read(&text(&world.json(&["claim"])["prompt"])).contains("result.json"));
}
