//! Joining hubs.

use serde_json::{Value, json};

use crate::audit::audit;
use crate::tamper::Tamper;
use crate::world::{FRAMES, HUB, NOTHING, World, hunter, text};

fn audited(votes: &str) -> World {
    let world = World::with_hypotheses(0);
    audit(&world, votes, &[]).exits(0);
    world
}

fn copy_of(world: &World) -> World {
    let copy = World::new();
    copy.git("", &["clone", "--quiet", "--mirror", &world.absolute(HUB), HUB]);
    copy
}

fn merge(into: &World, source: &str) -> Value {
    into.json(&["merge", source])["merged"][0].take()
}

fn tip(world: &World) -> String {
    world.git(HUB, &["rev-parse", "stakeout"]).trim().to_owned()
}

#[test]
fn two_audits_merge_in_either_order_to_one_finding_a_bug_and_again_to_nothing() {
    let (one, other) = (audited("yyyyy"), audited("yyyyy"));
    let tips = [tip(&one), tip(&other)];
    one.git(HUB, &["bundle", "create", "--quiet", &one.absolute("one.bundle"), "--all"]);

    let report = merge(&one, &format!("file://{}", other.absolute(HUB)));
    assert_eq!((&report["new"]["findings"], &report["same"]["findings"]), (&json!(2), &json!(0)));
    assert_eq!(report["same_bugs"].as_array().unwrap().len(), 2);
    assert_eq!((&report["new_bugs"], &report["conflicts"]), (&json!([]), &json!([])));
    other.run(&["merge", &one.absolute("one.bundle")]).exits(0).says("found by both");

    assert_eq!(one.findings(), other.findings());
    assert_eq!(one.states(), ["validated", "validated", "duplicate", "duplicate"]);
    let finding = &one.findings()[0];
    assert_eq!(finding["witnesses"].as_array().unwrap().len(), 2);
    one.run(&["why", &text(&finding["id"])]).exits(0).says("merge: ");
    for (world, source) in [(&one, &other), (&other, &one)] {
        for tip in &tips {
            world.git(HUB, &["merge-base", "--is-ancestor", tip, "stakeout"]);
        }
        assert_eq!(world.events("init").len(), 2);
        world.run(&["fsck"]).exits(0);
        world.git(HUB, &["fsck", "--strict", "--no-dangling"]);

        let before = tip(world);
        let again = merge(world, &source.absolute(""));
        assert_eq!((&again["commit"], &again["same"]["findings"]), (&Value::Null, &json!(4)));
        assert_eq!(tip(world), before);
    }

    audit(&one, "nnnnn", &[]).exits(0);
    assert_eq!(one.findings(), other.findings(), "nothing is judged a second time");
}

#[test]
fn three_copies_of_a_hub_end_with_the_same_records_however_they_are_grouped() {
    let origin = World::with_hypotheses(2);
    let hubs = [copy_of(&origin), copy_of(&origin), copy_of(&origin)];
    for hub in &hubs {
        hub.run(&hunter(NOTHING, &[])).exits(0);
    }
    hubs[1].run(&["stop"]).exits(0);
    let (left, right) = (copy_of(&hubs[0]), copy_of(&hubs[0]));
    left.run(&["merge", &hubs[1].absolute(HUB), &hubs[2].absolute(".stakeout")]).exits(0);
    merge(&hubs[2], &hubs[1].absolute(HUB));
    let report = merge(&right, &hubs[2].absolute(HUB));
    assert_eq!((&report["new"]["results"], &report["same"]["hypotheses"]), (&json!(4), &json!(2)));

    let tree = |world: &World| world.git(HUB, &["rev-parse", "stakeout^{tree}"]);
    assert_eq!(tree(&left), tree(&right));
    let status = right.json(&["status"]);
    assert_eq!((&status["tasks"]["done"], &status["order"]), (&json!(2), &Value::Null));
    right.run(&["fsck"]).exits(0);
}

#[test]
fn opposite_panels_are_a_conflict_whether_or_not_the_hubs_are_related() {
    let related = World::with_hypotheses(0);
    let script = crate::world::in_project("tests/fixtures/auditor.sh");
    let agent = format!("sh '{script}'");
    let up_to_the_gate = ["--role", "recon,gate", "--mount", &script];
    related.run(&hunter(&agent, &up_to_the_gate)).exits(0);
    let sibling = copy_of(&related);
    audit(&related, "nnnnn", &[]).exits(0);
    audit(&sibling, "yyyyy", &[]).exits(0);

    for (one, other) in [(related, sibling), (audited("nnnnn"), audited("yyyyy"))] {
        let report = merge(&one, &other.absolute(HUB));
        assert_eq!(report["conflicts"][0]["about"], "panels");
        assert_eq!(report["new_bugs"].as_array().unwrap().len(), 1);
        other.run(&["merge", &one.absolute(HUB)]).exits(0).says("disagree, so it is undecided");
        assert_eq!(one.findings(), other.findings());
        assert_eq!(one.states()[..2], ["validated", "undecided"]);
    }
}

#[test]
fn findings_from_another_revision_go_through_the_gate_again() {
    let old = audited("yyyyy");
    let new = World::new();
    new.write_crate(
        "frames",
        &FRAMES.replace("Some(&frame[1..1 + length])", "frame.get(1..1 + length)"),
    );
    new.run(&["init", "frames"]).exits(0);
    let revision = new.json(&["status"])["revision"].take();

    let report = merge(&new, &old.absolute(HUB));
    assert_eq!(report["conflicts"][0]["about"], "pin");
    assert_eq!(report["to_judge"].as_array().unwrap().len(), 2);
    let status = new.json(&["status"]);
    assert_eq!((&status["revision"], &status["tasks"]["done"]), (&revision, &json!(0)));
    assert_eq!(
        new.json(&["coverage"])["examined"],
        json!([]),
        "nobody has looked at this revision"
    );

    new.run(&["work", "--until-idle", "--role", "gate"]).exits(0);
    assert_eq!(new.states(), ["validated", "rejected"]);
    assert_eq!(new.git(HUB, &["branch", "--list", "target/*"]).lines().count(), 2);
    new.run(&["fsck"]).exits(0);
}

#[test]
fn another_project_or_a_damaged_hub_is_merged_only_by_force_and_a_non_hub_never() {
    let world = World::with_hypotheses(1);
    let (sound, damaged, foreign) =
        (World::with_hypotheses(2), World::with_hypotheses(2), World::new());
    foreign.write_crate("other", "pub fn other() {}");
    foreign.run(&["init", "other"]).exits(0);
    let clone = Tamper::with(&damaged);
    clone.write(&clone.find("hypotheses"), "{}");
    clone.commit("Edit");
    clone.push("stakeout").exits(0);
    world.commit_all("frames");
    world.write("notes.txt", "no bundle");
    sound.git(HUB, &["bundle", "create", &world.absolute("cut.bundle"), "--branches"]);
    world.write("cut.bundle", &std::fs::read(world.path("cut.bundle")).unwrap()[..2000]);

    let (before, objects) = (tip(&world), world.git(HUB, &["count-objects", "-v"]));
    for (source, why) in [
        (foreign.absolute(HUB), "audits another project"),
        (damaged.absolute(HUB), "edited-record"),
        ("frames".to_owned(), "is not a stakeout hub"),
        ("notes.txt".to_owned(), "there is no repository"),
        ("nowhere".to_owned(), "does not exist"),
        ("cut.bundle".to_owned(), "cut short"),
    ] {
        world.run(&["merge", &sound.absolute(HUB), &source]).exits(2).says(why);
    }
    assert_eq!((tip(&world), world.git(HUB, &["count-objects", "-v"])), (before, objects));

    world.run(&["merge", "--force", &foreign.absolute(HUB), &damaged.absolute(HUB)]).exits(0);
    world.run(&["status"]).exits(0).says("passing over hypotheses/").says("frames (snapshot");
}
