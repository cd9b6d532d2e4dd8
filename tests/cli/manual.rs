//! Help, completions, man pages, and the commands that the docs show.

use crate::world::{Ran, World, in_project, text};

#[test]
fn bash_completes_commands_and_flags_and_each_command_has_a_page() {
    let world = World::new();
    world.write("completions", world.run(&["completions", "Bash"]).exits(0).stdout);
    let complete = |words: &str| {
        let script = format!(
            r#"source completions; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _stakeout stakeout "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        Ran::of(world.program("bash").args(["-c", &script])).exits(0).stdout
    };
    assert_eq!(complete("stakeout reta"), "retarget\n");
    assert_eq!(complete("stakeout run --fail"), "--fail-on\n");
    world.run(&["completions", "cmd"]).exits(2).says("bash");

    world.run(&["man", "pages/man1"]).exits(0);
    assert!(world.read("pages/man1/stakeout.1").contains("Exit status"));
    assert!(world.read("pages/man1/stakeout-merge.1").contains("stakeout merge ../other"));
    world
        .run(&["decide", "--help"])
        .exits(0)
        .says("stakeout decide 3f2a accept")
        .never_says("stakeout run");
}

/// The lines of the page's shell blocks, from a heading on.
fn commands(page: &str, heading: &str) -> String {
    let page = std::fs::read_to_string(in_project(page)).unwrap();
    let blocks = page.split_once(heading).unwrap().1.split("```sh\n").skip(1);
    blocks.map(|block| block.split_once("```").unwrap().0).collect()
}

fn follow(world: &World, script: &str) -> Ran {
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_stakeout")).parent().unwrap();
    let mut shell = world.program("bash");
    shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    Ran::of(shell.args(["-euxo", "pipefail", "-c", script])).exits(0)
}

#[test]
fn the_tutorial_works_as_it_is_written() {
    let world = World::new();
    follow(&world, &commands("docs/tutorial.md", "# A first audit")).says("share (shop.py:3)");
    let findings = world.json(&["findings", "--hub", "shop"]);
    let states = Vec::from_iter(findings.as_array().unwrap().iter().map(|one| text(&one["state"])));
    assert_eq!(states, ["duplicate", "fixed"]);
    assert!(world.read("audit.html").contains("the names come from a form"));
}

#[test]
fn the_readmes_commands_work() {
    let world = World::new();
    world.write("your-project/shop.py", "def share(name: str):\n    return 100 // len(name)\n");
    world.git("", &["init", "--quiet", "--initial-branch=main", "your-project"]);
    world.commit_all("your-project");
    world.git("", &["init", "--quiet", "--bare", "shared.git"]);
    world.run(&["init", "your-project", "--hub", "other-audit/.stakeout/hub.git"]).exits(0);

    // Only what would never end, or would call a provider, is cut short.
    let script = commands("README.md", "## Audit your own code")
        .replace("cargo install", "# cargo install")
        .replace("stakeout ui", "stakeout ui --help")
        .replace("stakeout doctor --agent claude", "stakeout doctor --agent claude --help")
        .replace("--agent claude  ", "--agent claude --dry-run ")
        .replace(
            "stakeout run . --agent claude --max-cost 100",
            "env -C .. stakeout run your-project --dry-run --agent claude --max-cost 100",
        )
        .replace("stakeout work", "stakeout work --until-idle")
        .replace("85df", r#""$(stakeout findings --json | jq -r '.[0].id')""#)
        .replace("URL", &format!("file://{}", world.absolute("shared.git")));
    follow(&world, &script).says("share (shop.py:2)").says("+ stakeout fsck");
    assert!(world.path("bundle").is_dir());
}

#[test]
fn commands_use_one_word_for_each_thing() {
    let world = World::new();
    world.write("shop/shop.py", "def share(name: str):\n    return 100 // len(name)\n");
    world.git("", &["init", "--quiet", "--initial-branch=main", "shop"]);
    world.commit_all("shop");
    let commit = format!("taken at commit {}", &world.git("shop", &["rev-parse", "HEAD"])[..12]);
    world.run(&["init", "shop"]).exits(0).says("(snapshot ").says(&commit);
    world.run(&["status"]).says(&commit).says("recon (1 task): open").never_says("running");
    world.run(&["run"]).exits(0).says("Starting the audit").never_says("Resuming").says("observed");
    world.run(&["run"]).exits(0).says("Resuming the audit");
    let id = text(&world.findings()[0]["id"]);
    world.run(&["show", &id]).says("Expected").says("Observed").never_says("Success");
    let left = "validate (4 tasks): waiting for a reasoning agent";
    world.run(&["work", "--until-idle"]).exits(0).says(left);
    world.run(&["status"]).says(left);
}
