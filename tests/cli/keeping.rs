//! What is never lost: the audit, a colleague's edits and people's calls.

use crate::triage::{decide, with_three_findings};
use crate::world::{HUB, Ran, World};

const SHOP: &str = "def share(name):\n    return name\n";

fn in_folder(world: &World, folder: &str, args: &[&str]) -> Ran {
    Ran::of(world.command(args).current_dir(world.path(folder)))
}

#[test]
fn git_clean_leaves_the_audit_of_a_project_that_is_moved_or_copied() {
    let world = World::new();
    world.write("repo/sub/shop.py", SHOP);
    world.commit_all("repo");
    in_folder(&world, "repo/sub", &["init", "."]).exits(0);
    in_folder(&world, "repo/sub", &["init", ".", "--hub", "an [odd] hub.git"]).exits(0);
    world.write("repo/sub/.stakeout/scope.md", "An edit that is not applied.\n");
    world.copy("repo", "copy");
    std::fs::rename(world.path("repo"), world.path("moved")).unwrap();
    for repo in ["copy", "moved"] {
        assert_eq!(world.git(repo, &["status", "--porcelain"]), "");
        world.write(&format!("{repo}/litter"), "");
        assert_eq!(world.git(repo, &["clean", "-xdf"]), "Removing litter\n");
        let sub = format!("{repo}/sub");
        assert!(world.git(&format!("{sub}/{HUB}"), &["log", "--oneline"]).contains("init"));
        in_folder(&world, &sub, &["fsck", "--hub", "an [odd] hub.git"]).exits(0);
        in_folder(&world, &sub, &["campaign", "check"]).exits(0).says("Edited: scope.md");
    }
}

#[test]
fn an_audit_from_before_its_project_was_in_git_is_protected_by_the_next_command() {
    let world = with_three_findings();
    world.commit_all(".");
    decide(&world, "zero", &["accept"]).exits(0);
    world.git(".", &["clean", "-xdf"]);
    assert_eq!(world.states_of(["zero"]), ["accepted"]);
    assert_eq!(world.git(".", &["status", "--porcelain"]), "");
}

#[test]
fn campaign_apply_sends_only_this_copys_edits_and_refuses_a_conflict() {
    let world = World::new();
    let hub = format!("file://{}", world.absolute("hub.git"));
    let run = |who: &str, args: &[&str]| in_folder(&world, who, &[args, &["--hub", &hub]].concat());
    let in_hub = |name: &str| world.git("hub.git", &["show", &format!("stakeout:campaign/{name}")]);
    world.write("one/shop.py", SHOP);
    run("one", &["init", "."]).exits(0);
    world.copy("one", "two");
    let [ours, theirs] = ["one", "two"].map(|who| format!("{who}/.stakeout/stakeout.toml"));

    world.write("one/.stakeout/scope.md", "Leave billing alone.\n");
    world.write("one/.stakeout/prompts/extra.md", "Hunt.\n");
    world.edit(&ours, "quorum = 4", "quorum = 3");
    run("one", &["campaign", "apply"]).exits(0);
    world.edit(&theirs, "dry_rounds = 2", "dry_rounds = 3");
    run("two", &["campaign", "check"]).exits(0).says("Edited: stakeout.toml.");
    run("two", &["campaign", "apply"]).exits(0).says("Applied stakeout.toml.").says("scope.md");
    let settings = in_hub("stakeout.toml");
    assert!(settings.contains("quorum = 3") && settings.contains("dry_rounds = 3"), "{settings}");
    assert_eq!((world.read(&theirs), in_hub("prompts/extra.md")), (settings, "Hunt.\n".into()));
    assert_eq!(world.read("two/.stakeout/scope.md"), "Leave billing alone.\n");

    world.edit(&ours, "dry_rounds = 2", "dry_rounds = 4");
    std::fs::remove_file(world.path("one/.stakeout/prompts/extra.md")).unwrap();
    let tip = world.git("hub.git", &["rev-parse", "stakeout"]);
    run("one", &["campaign", "apply"]).exits(2).says("mine:   dry_rounds = 4").says("--keep");
    assert_eq!(world.git("hub.git", &["rev-parse", "stakeout"]), tip);
    run("one", &["campaign", "apply", "--keep", "theirs"])
        .exits(0)
        .says("Applied prompts/extra.md.");
    assert!(world.read(&ours).contains("dry_rounds = 3"));

    // A folder that has no record of what it last applied cannot tell an edit from a stale file.
    std::fs::remove_dir_all(world.path("two/.stakeout/.applied")).unwrap();
    run("two", &["campaign", "apply"]).exits(2).says("prompts/extra.md is only in your copy");
    run("two", &["campaign", "apply", "--keep", "mine"]).exits(0);
    assert_eq!(in_hub("prompts/extra.md"), "Hunt.\n");
}

#[test]
fn a_link_erases_no_call_and_a_contradiction_is_put_to_the_person() {
    let world = with_three_findings();
    world.prepare_crash("blank", "no words", "tally.first_word(' ' if bad else 'a')");
    world.report(&["blank"]);
    let names = ["first", "zero", "blank"];
    let [first, zero, blank] = names.map(|name| world.id(name));
    let calls_on = |name: &str| world.finding(name)["decisions"].as_array().unwrap().len();

    decide(&world, "first", &["accept"]).exits(0);
    decide(&world, "first", &["accept"]).exits(0).says("stands already");
    assert_eq!(world.events("decide").len(), 1);
    decide(&world, "first", &["duplicate", "--of", &zero]).exits(0);
    decide(&world, "first", &["duplicate", "--of", &blank]).exits(0);
    assert_eq!(world.states_of(names), ["accepted", "duplicate", "duplicate"]);
    decide(&world, "zero", &["accept"]).exits(0);
    assert_eq!(world.states_of(names).iter().filter(|state| *state == "accepted").count(), 1);
    assert_eq!(calls_on("first"), 3);

    for args in [&["dismiss"][..], &["distinct", "--of", &zero]] {
        decide(&world, "blank", args).exits(2).says("contradicts").says(&first[..12]);
    }
    assert_eq!(calls_on("blank"), 0);
    decide(&world, "blank", &["distinct", "--of", &zero, "--replace"]).exits(0).says("It replaces");
    decide(&world, "blank", &["dismiss"]).exits(0);
    assert_eq!((calls_on("first"), &*world.states_of(["blank"])[0]), (2, "dismissed"));
    decide(&world, "first", &["duplicate", "--of", &blank])
        .exits(2)
        .says("accept")
        .says("distinct");
    world.assert_sound();
}
