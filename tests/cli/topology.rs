//! Nodes that wait for each other, and what they hand on.

use serde_json::{Value, json};

use crate::world::{NOTHING, World, text};

const SHOP: &str = "def price(count):\n    return 3 * count\n";

fn node<'a>(status: &'a Value, id: &str) -> &'a Value {
    status["nodes"].as_array().unwrap().iter().find(|node| node["id"] == id).unwrap()
}

/// Claims a task, and returns it with its prompt.
fn claim(world: &World) -> (Value, String) {
    let claim = world.json(&["claim"]);
    let prompt = world.read(&text(&claim["prompt"]));
    (claim, prompt)
}

fn submit(world: &World, claim: &Value, files: &[(&str, &str)]) {
    for (name, contents) in [("result.json", "{}")].iter().chain(files) {
        world.write(&format!("{}/{name}", text(&claim["out"])), contents);
    }
    world.run(&["submit", &text(&claim["token"])]).exits(0);
}

#[test]
fn a_group_is_waited_for_and_its_artifacts_are_handed_on() {
    let topology = "nodes:
      - {id: merge, prompt: merge.md, depends_on: [lenses]}
      - {id: one, group: lenses, role: recon, prompt: lens.md, required_artifacts: [notes.md]}
      - {id: two, group: lenses, role: recon, prompt: lens.md, required_artifacts: ['.\\notes.md']}";
    let prompts = [("lens.md", "Look."), ("merge.md", "Merge these.\n{{artifact_handoff:lenses}}")];
    let world = World::with_campaign(SHOP, topology, &prompts);

    let [(one, prompt), (two, _)] = [claim(&world), claim(&world)];
    assert!(prompt.contains("- `$STAKEOUT_OUT/notes.md`"), "{prompt}");
    world.write(&format!("{}/result.json", text(&one["out"])), "{}");
    world.write(&format!("{}/notes.md", text(&one["out"])), " \n");
    world.run(&["check", &text(&one["token"])]).exits(1).says("must deliver notes.md");
    world.run(&["submit", &text(&one["token"])]).exits(2).says("must deliver notes.md");
    submit(&world, &one, &[("notes.md", "```\n{{ 6 * 7 }}")]);
    world.run(&["claim"]).exits(1);
    world.run(&["status"]).says("lenses  running  1 of 2 done").says("merge   waiting");

    let long = "a property\n".repeat(5000);
    submit(&world, &two, &[("notes.md", &long)]);
    let (merge, prompt) = claim(&world);
    assert!(prompt.contains("\n````\n```\n{{ 6 * 7 }}\n````\n"), "{prompt}");
    assert!(
        prompt.contains("/../task/artifacts/two/notes.md` (55000 bytes): read it there"),
        "{prompt}"
    );
    assert_eq!(
        world.read(&format!("{}/../task/artifacts/two/notes.md", text(&merge["out"]))),
        long
    );
}

#[test]
fn a_series_takes_turns_and_parallel_attempts_do_not() {
    let topology = "nodes:\n  - {id: dig, prompt: dig.md, loops: 2, loop_mode: Series}\n";
    let world = World::with_campaign(SHOP, topology, &[("dig.md", "Attempt {{ attempt }}.")]);
    let (first, prompt) = claim(&world);
    assert!(prompt.starts_with("Attempt 1.\n") && !prompt.contains("Earlier"), "{prompt}");
    world.run(&["claim"]).exits(1);
    submit(
        &world,
        &first,
        &[("result.json", r#"{"summary": "got half-way"}"#), ("map.txt", "here")],
    );
    let (second, prompt) = claim(&world);
    assert_eq!(second["attempt"], 1);
    assert!(
        prompt.contains("From dig: got half-way")
            && prompt.contains("artifacts/dig/1/map.txt`:\n\n```\nhere"),
        "{prompt}"
    );

    // An edit takes effect while a task is held, and that task can still be finished.
    world.write(".stakeout/topology.yml", "nodes:\n  - {id: sift, prompt: dig.md, loops: 2}\n");
    world.run(&["campaign", "check"]).exits(0).says("Edited: topology.yml");
    world.run(&["campaign", "apply"]).exits(0);
    for (task, prompt) in [claim(&world), claim(&world)] {
        assert!(task["node"] == "sift" && !prompt.contains("Earlier"), "{prompt}");
    }
    submit(&world, &second, &[]);
}

#[test]
fn a_node_that_does_not_deliver_is_tried_again_and_then_blocks_its_dependants() {
    let topology = "nodes:
      - {id: setup, role: recon, prompt: any.md, required_artifacts: [fixture/]}
      - {id: middle, prompt: any.md, depends_on: [setup]}
      - {id: last, prompt: any.md, depends_on: [middle], loops: 2}
      - {id: apart, prompt: any.md}";
    let world = World::with_campaign(SHOP, topology, &[("any.md", "Work.")]);
    world
        .run(&["run", "--agent-cmd", NOTHING])
        .exits(3)
        .says("hunt (3 tasks): blocked, since `setup` did not deliver its artifacts")
        .says("`setup` failed: this task must deliver fixture")
        .says("--retry-failed");
    assert_eq!(world.results().iter().filter(|result| result["node"] == "setup").count(), 3);
    let status = world.json(&["status"]);
    let states = ["setup", "middle", "last", "apart"].map(|id| &node(&status, id)["state"]);
    assert_eq!(json!(states), json!(["failed", "blocked", "blocked", "done"]));
    assert_eq!(node(&status, "last")["blocked_by"], "setup");
    assert_eq!(world.json(&["coverage"])["map"][0]["classes"]["state"]["state"], "could-not-look");

    // This agent delivers only when it is asked to repair its answer.
    let mended = format!(
        r#"grep -q 'must deliver' && mkdir "$STAKEOUT_OUT/fixture" && date >"$STAKEOUT_OUT/fixture/a"; {NOTHING}"#
    );
    world.run(&["run", "--agent-cmd", &mended, "--retry-failed"]).exits(0);
    assert_eq!(
        world.json(&["status"])["tasks"],
        json!({"open": 0, "claimed": 0, "done": 5, "failed": 0})
    );
}

#[test]
fn another_campaign_is_not_passed_over_in_silence() {
    let world = World::new();
    world.write("shop/shop.py", SHOP);
    world.run(&["init", "shop", "--campaign", "fuzing"]).exits(2).says("use `audit` or `fuzzing`");
    world.run(&["init", "shop"]).exits(0);
    world.run(&["run", "--campaign", "fuzzing"]).exits(2).says("the hub has the `audit` campaign");
    world
        .run(&["init", "shop", "--campaign", "fuzzing", "--hub", "other.git"])
        .exits(2)
        .says("has the `audit` campaign");
}

#[test]
fn a_hunt_for_each_finding_runs_on_each_and_a_summary_waits_for_their_sources() {
    let topology = "nodes:
      - {id: summary, prompt: none.md, depends_on: [gate]}
      - {id: first, prompt: first.md}
      - {id: variants, prompt: none.md, for_each: finding}
      - {id: each-round, prompt: none.md, for_each: round, depends_on: [summary]}
      - {id: gate, role: gate}";
    let shop = "def a(count):\n    return 6 / count\ndef b(count):\n    return 7 / count\n";
    let world =
        World::with_campaign(shop, topology, &[("first.md", "1 finds: a b"), ("none.md", "")]);
    let model = crate::coverage::MODEL;
    world.run(&["work", "--until-idle", "--agent-cmd", model]).exits(0);
    let mut results = world.results();
    results.sort_by_key(|result| {
        text(&result["provenance"]["at"]).parse::<jiff::Timestamp>().unwrap()
    });
    let nodes: Vec<String> = results.iter().map(|result| text(&result["node"])).collect();
    assert_eq!(nodes[..6], ["first", "gate", "gate", "variants", "variants", "summary"]);
    assert_eq!(nodes.last().unwrap(), "each-round");
    world.run(&["fsck"]).exits(0);
}

#[test]
fn a_campaign_that_this_agent_cannot_finish_does_not_pass() {
    let topology = "nodes:
      - {id: own, prompt: none.md}
      - {id: others, prompt: none.md, profiles: [codex]}";
    let world =
        World::with_campaign("def same(count):\n    return count\n", topology, &[("none.md", "")]);
    world.run(&["run"]).exits(3).says("could do no hunt");
    world
        .run(&["run", "--fail-on", "low", "--agent-cmd", NOTHING])
        .exits(3)
        .says("waiting for --agent codex")
        .says("planned, and not done");
}
