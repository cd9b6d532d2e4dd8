//! The map, and the estimate of what is left.

use serde_json::json;

use crate::world::{World, text};

pub const MODEL: &str = include_str!("../fixtures/shop-model.sh");

#[test]
fn the_map_keeps_four_states_apart_and_overlap_gives_an_estimate() {
    let shop: String = "abcdef"
        .chars()
        .map(|name| format!("def {name}(count):\n    return 6 / count\n"))
        .collect();
    let topology = "nodes:
      - {id: divide, prompt: divide.md, loops: 3}
      - {id: order, prompt: order.md, loops: 4}
      - {id: owners, prompt: owners.md}
      - {id: more, prompt: order.md, loops: 3}
      - {id: gaps, role: gap-fill, prompt: gap-fill.md, depends_on: [divide, order, owners, gate]}";
    let prompts = [
        (
            "divide.md",
            "---\nclasses: [arithmetic]\n---\n1 finds: a b c\n2 finds: a b d\n3 finds: a e\n",
        ),
        ("order.md", "---\nclasses: [State]\n---\n"),
        ("owners.md", "---\nclasses: [access]\n---\n"),
    ];
    let world = World::with_campaign(&shop, topology, &prompts);
    world.run(&["coverage"]).exits(0).says("the data is too thin").never_says(" + . ");

    let agent = format!(
        r#"if grep -q '"owners"' "$STAKEOUT_TASK"; then echo '{{"declined": "no"}}' >"$STAKEOUT_OUT/result.json"; exit; fi
        {MODEL}"#
    );
    world
        .run(&["work", "--until-idle", "-j2", "--role", "hunt,gate", "--agent-cmd", &agent])
        .exits(0);
    let coverage = world.json(&["coverage"]);
    let cells = &coverage["map"][0]["classes"];
    let states = ["arithmetic", "state", "access", "encoding"].map(|class| &cells[class]["state"]);
    assert_eq!(json!(states), json!(["found", "looked", "could-not-look", "not-looked"]));
    assert_eq!(
        json!([cells["arithmetic"]["findings"], cells["arithmetic"]["hunts"]]),
        json!([5, 3])
    );

    let remaining = &coverage["remaining"];
    assert_eq!(
        json!([remaining["attempts"], remaining["found_by"]]),
        json!([3, [3, 1, 1]]),
        "a lone fourth loop is no pass"
    );
    assert_eq!(remaining["estimate"], json!({"high": 9, "confidence": 0.9}));
    world
        .run(&["coverage"])
        .says("  shop.py    .       .        .        5         .       +     !      .\n")
        .says("would find: at most 9, with 90% confidence")
        .says("3 independent attempts found 5 distinct bugs, 3 of them only once");

    let last = world.findings().into_iter().find(|finding| finding["dedup"] == "shop:e").unwrap();
    assert_eq!(
        json!([last["provenance"]["node"], last["provenance"]["attempt"]]),
        json!(["divide", 2])
    );
    world.run(&["findings"]).says("found by divide, attempt 3, command");

    let prompt = world.read(&text(&world.json(&["claim", "--role", "gap-fill"])["prompt"]));
    let gaps = prompt.split_whitespace().collect::<String>();
    assert!(
        gaps.contains(r#""not_looked_for":["crash","resources","unsound","encoding","logic"]"#),
        "{prompt}"
    );
    assert!(gaps.contains(r#""could_not_look_for":["access"]"#), "{prompt}");
}

#[test]
fn a_keyless_run_claims_no_file_or_function_that_it_passed_over() {
    let (all_fuzzed, upper) =
        ("Every entry point", "def upper(text: str):\n    return text.upper()\n");
    let audit = |file: &str, source: &str| {
        let world = World::new();
        world.write("shop/pyproject.toml", "[project]\nname = 'shop'\nversion = '1'\n");
        world.write("shop/shop/__init__.py", upper);
        world.write(&format!("shop/shop/{file}"), source);
        let ran = world.run(&["run", "shop", "--workers", "1"]);
        (ran, world.json(&["coverage"])["map"][0]["classes"]["crash"]["state"].clone(), world)
    };
    let (ran, mark, _) = audit("notes.txt", "");
    ran.says(all_fuzzed);
    assert_eq!(mark, "looked");
    let (ran, mark, world) = audit("_engine.py", upper);
    ran.never_says(all_fuzzed).says("1 source file of shop");
    assert_eq!(mark, "not-looked");
    world.run(&["report"]).says("| ↳ shop/\\_\\_init\\_\\_.py | looked |");
    let unlisted = "class Refusal(Exception):\n    def code(self):\n        return 1\n";
    audit("__init__.py", &format!("{upper}{unlisted}")).0.never_says(all_fuzzed);
    audit("compat.py", upper).0.never_says(all_fuzzed).says("shop.compat");
}

#[test]
fn every_report_has_all_that_was_set_aside_or_says_how_many_more() {
    let world = World::on_target("python");
    let claim = world.json(&["claim"]);
    let notes =
        (100..200).map(|number| json!({"what": format!("call{number}"), "why": "it is meant"}));
    let result = json!({"set_aside": Vec::from_iter(notes)});
    world.write(&format!("{}/result.json", text(&claim["out"])), result.to_string());
    world.run(&["submit", &text(&claim["token"])]).exits(0);
    world.run(&["coverage"]).says("call199");
    for format in ["md", "html", "json", "sarif"] {
        world.run(&["report", "--format", format]).says("call199");
    }
    world.run(&["report", "--format", "sarif"]).says("and 95 more");
}
