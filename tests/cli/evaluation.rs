//! `eval`.

use serde_json::{Value, json};

use crate::reports::TALLY;
use crate::triage::ZERO_DIVISOR;
use crate::world::{World, text};

fn bases(evaluation: &Value) -> Value {
    let bugs = evaluation["bugs"].as_array().unwrap().iter();
    Value::Object(bugs.map(|bug| (text(&bug["id"]), bug["basis"].clone())).collect())
}

#[test]
fn a_fix_decides_the_match_and_what_no_fix_cures_is_unjudged() {
    let world = World::with_findings();
    world.prepare_crash("blank", "no words", "tally.first_word(' ' if bad else 'a')");
    world.report(&["blank"]);
    // Two of the findings are in one function, so only the fixes tell them apart.
    world.write("truth/zero.patch", world.diff("target", TALLY, "// divisor", "// (divisor or 1)"));
    world.copy("target", "truth/leap");
    world.edit(&format!("truth/leap/{TALLY}"), "def is_leap", "# Mended.\ndef is_leap");
    world.write(
        "truth/bugs.csv",
        "\u{feff}Known bugs\r\n\r\nID;Fix;Fixed;File;Symbol;Package\r\nzero;zero.patch;;;;\r\nleap;;leap;tally\\__init__.py;ratio;\r\n\
         words;;;tally/__init__.py;first_word;\r\nelsewhere;;;a.py;;other\r\n",
    );
    let eval = ["eval", "--truth", "truth/bugs.csv"];
    let first = world.json(&eval);
    assert_eq!(
        bases(&first),
        json!({"zero": "fix", "leap": null, "words": "place", "elsewhere": null})
    );
    let score = &first["score"];
    assert_eq!(
        json!([
            score["recall"],
            score["precision"],
            score["f1"],
            score["unjudged"],
            score["false_findings"]
        ]),
        json!([0.25, 1.0, 0.4, 2, 0])
    );
    assert_eq!(first["with_weaker_matches"]["recall"], 0.5);
    assert_eq!(
        json!([
            first["by_strategy"]["hunt"]["findings"],
            first["by_strategy"]["hunt"]["known_bugs"]
        ]),
        json!([3, 1])
    );

    world.run(&["decide", &world.id("slash"), "dismiss"]).exits(0);
    let other = World::on_target("python");
    other.prepare_crash("again", "other words", ZERO_DIVISOR);
    other.report(&["again"]);
    let folder = other.absolute("");
    let both = [&eval[..], &[".", &folder]].concat();
    let second = world.json(&both);
    assert_eq!(second["overlap"], json!([{"runs": [0, 1], "both": 1, "either": 3}]));
    assert_eq!(
        json!([
            second["score"]["true_findings"],
            second["score"]["false_findings"],
            second["bugs"][0]["found_in"]
        ]),
        json!([2, 1, [0, 1]])
    );
    assert_eq!(second["curve"]["points"].as_array().unwrap().len(), 1);
    world
        .run(&both)
        .exits(0)
        .says("25%: 1 of 4 known bugs")
        .says("weak: in the place of words")
        .says("no hub audits its package");
    world.run(&[&eval[..], &[".", ".stakeout"]].concat()).exits(2).says("named twice");

    world.edit(&format!("truth/leap/{TALLY}"), "int(parts[1])", "int((parts + [1])[1])");
    assert_eq!(bases(&world.json(&eval))["leap"], "fix");
}

#[test]
fn a_truth_that_cannot_be_used_is_named_and_a_fix_that_cannot_be_tried_is_no_silent_miss() {
    let world = World::with_findings();
    for (truth, status, phrase) in [
        ("", 2, "truth"),
        (
            "{\"id\": \"a\", \"file\": \"a.py\"}\n{\"id\": \"b\"}",
            2,
            "truth:2: no finding could match it",
        ),
        ("id,file\na,a.py\na,b.py", 2, "truth:3: `a` names two bugs"),
        ("id,fixed\na,1.2.3", 2, "give `package` and `ecosystem`"),
        ("id,fix\na,absent.patch", 2, "absent.patch"),
        ("id,file,pattern\na,a.py,(", 2, "no regular expression"),
        ("id,fix\na,truth", 3, "cannot be patched"),
        ("id,fixed\na,empty", 3, "the fix of a could not be tried"),
    ] {
        std::fs::create_dir_all(world.path("empty")).unwrap();
        world.write("truth", truth);
        world.run(&["eval", "--truth", "truth"]).exits(status).says(phrase);
    }
}

#[test]
fn each_finding_goes_to_the_bug_that_it_fits_best_in_any_order() {
    let world = World::new();
    let source = "def one(text):\n    return text[1]\ndef two(text):\n    return text[2]\n\
                  def outer(text):\n    return _inner(text)\ndef _inner(text):\n    return text[3]\n";
    world.write("target/tally.py", source);
    world.run(&["init", "target"]).exits(0);
    let names = ["one", "two", "outer"];
    for name in names {
        world.prepare_crash(name, name, &format!("tally.{name}('' if bad else 'abcd')"));
    }
    world.report(&names);
    let mut rows =
        ["a,tally.py,one,2", "b,tally.py,two,4", "c,tally.py,outer,", "d,tally.py,absent,7"];
    for _ in 0..2 {
        world.write("truth.csv", format!("id,file,symbol,line\n{}", rows.join("\n")));
        let found = bases(&world.json(&["eval", "--truth", "truth.csv"]));
        assert_eq!(found, json!({"a": "place", "b": "place", "c": "place", "d": null}));
        rows.reverse();
    }
}
