//! What never leaves: secret files, people's names and notes, and text in the name of a package.

use crate::provider::Provider;
use crate::provider::Step;
use crate::reports::{TALLY, voter};
use crate::triage::{NO_DIVISOR, decide};
use crate::world::{HUB, NOTHING, Ran, World, hunter, hypothesis, in_project};

const SECRETS: [&str; 6] =
    [".envrc", ".npmrc", "deploy.pem", "prod.env", "config/secrets.yml", ".aws/credentials"];

#[test]
fn untracked_secrets_are_listed_and_reach_neither_the_hub_nor_an_agent() {
    for is_in_git in [true, false] {
        let world = World::new();
        world.write("shop/shop.py", "def share(name):\n    return name\n");
        if is_in_git {
            world.write("shop/tests/sample.pem", "a test's key");
            world.commit_all("shop");
        }
        SECRETS.iter().for_each(|name| world.write(&format!("shop/{name}"), "CANARY"));
        world.write("shop/deploy", "-----BEGIN RSA PRIVATE KEY-----\nCANARY");
        let ran = world.run(&["init", "shop"]).exits(0).says("git add");
        SECRETS.iter().fold(ran, |ran, name| ran.says(name));

        world.write("ideas.jsonl", hypothesis("one").to_string());
        world.run(&["add", "ideas.jsonl"]).exits(0);
        let agent = format!(r#"grep -r '' . > "$STAKEOUT_OUT/seen"; {NOTHING}"#);
        world.run(&hunter(&agent, &[])).exits(0);
        let everything = world.git(HUB, &["log", "-p", "--all"]);
        assert!(everything.contains("shop.py:def share") && !everything.contains("CANARY"));
        assert_eq!(everything.contains("a test's key"), is_in_git);
        assert!(world.json(&["coverage"])["could_not_look"].to_string().contains("prod.env"));
    }
}

#[test]
fn a_bundle_and_a_disclosure_tell_nothing_of_the_auditors() {
    let world = World::new();
    world.copy(&in_project("tests/targets/python"), "target");
    world.write("target/LICENSE", "Free.");
    world.write("target/src/tally/rates.txt", "1");
    world.write("target/src/tally/lazy.py", "");
    let reads = "import pathlib\npathlib.Path(__file__).with_name('rates.txt').read_text()\n";
    world.write(&format!("target/{TALLY}"), world.read(&format!("target/{TALLY}")) + reads);
    for private in
        ["tracked.pem", "customers.csv", "notes/plan.md", "scratch.py", "src/tally/dump.sql"]
    {
        world.write(&format!("target/{private}"), "# CANARY");
    }
    world.commit_all("target");
    world.run(&["init", "target"]).exits(0);
    let spec = "expect = 'crash'; pattern = 'Error'; dependencies = ['pygments']";
    world.prepare_python("first", "one", spec, NO_DIVISOR, None);
    let quoted = format!("as in {} and /home/someone/x,", world.absolute("target/a.py"));
    world.edit("reports/first/result.json", "as first", &quoted);
    world.report(&["first"]);
    let vote = r#"{why: "CANARY"}"#;
    world.work("validate", &["--agent-cmd", &voter(vote)]).exits(0);
    decide(&world, "first", &["accept", "--why", "CANARY"]).exits(0);

    let id = world.id("first");
    world.run(&["export", &id, "out/bundle"]).exits(0).says("tracked.pem").never_says("warning");
    world.run(&["report", "--finding", &id, "-o", "out/disclosure.md"]).exits(0);
    let worker = crate::world::text(&world.finding("first")["provenance"]["worker"]);
    let mut grep = world.program("grep");
    let root = world.absolute("");
    for private in
        ["CANARY", "test@example", "someone/", "\"host\"", &worker, &root, &in_project("")]
    {
        grep.args(["-e", private]);
    }
    Ran::of(grep.args(["-rlF", "out"])).exits(1);
    for kept in ["LICENSE", "src/tally/rates.txt", "src/tally/lazy.py"] {
        assert!(world.path("out/bundle/target").join(kept).exists(), "{kept}");
    }
    for gone in ["target/notes", "packages/bin", "packages/pygments/__pycache__"] {
        assert!(!world.path("out/bundle").join(gone).exists(), "{gone}");
    }
    assert!(world.read("out/disclosure.md").contains("4 for, 0 against"));
    Ran::of(&mut world.program(&world.absolute("out/bundle/run.sh"))).exits(1);
}

#[test]
fn a_package_that_nobody_allowed_is_not_asked_of_the_registry() {
    for (toolchain, entry) in [("python", "repro.py"), ("node", "repro.mjs"), ("cargo", "repro.rs")]
    {
        let world = World::new();
        world.copy(&in_project(&format!("tests/targets/{toolchain}")), "target");
        let spec = format!(
            "toolchain = '{toolchain}'\nentry = '{entry}'\nexpect = 'hang'\ncontrol_args = ['a']\ndependencies = ['some-private-text']"
        );
        world.write("repro/repro.toml", spec);
        world.write(&format!("repro/{entry}"), "");
        let registry = Provider::start(|_| Step::Answer(404, serde_json::json!({})));
        let gate = |flags: &[&str]| {
            let mut gate =
                world.command(&[&["gate", "repro", "--target", "target"], flags].concat());
            gate.env("PIP_INDEX_URL", &registry.url).env("npm_config_registry", &registry.url);
            Ran::of(gate.env("NO_PROXY", "127.0.0.1"))
        };
        // The target's own build tools come from the real registry.
        world.run(&["gate", "repro", "--target", "target"]).exits(3);
        let was_asked = || registry.asked().iter().any(|one| one.path.contains("private-text"));
        gate(&[]).exits(3).says("--allow-package some-private-text");
        assert!(!was_asked());
        if toolchain != "cargo" {
            gate(&["--allow-package", "some-private-text"]).exits(1).says("does-not-build");
            assert!(was_asked());
        }
    }
}

#[test]
fn submodules_are_read_from_disk_and_cloned_only_on_request() {
    let world = World::new();
    let add = |repo: &str, name: &str| {
        let settings = ["-c", "protocol.file.allow=always", "submodule", "--quiet"];
        world.git(repo, &[&settings[..], &["add", &world.absolute(name), name]].concat());
        world.git(repo, &[&settings[..], &["update", "--init", "--recursive"]].concat());
        world.commit_all(repo);
    };
    for (repo, file) in [("inner", "deep.txt"), ("outer", "note.txt"), ("shop", "shop.py")] {
        world.write(&format!("{repo}/{file}"), "VALUE = 1\n");
        world.commit_all(repo);
    }
    add("outer", "inner");
    add("shop", "outer");
    let has_both = |hub: &str| {
        let branches =
            world.git(hub, &["for-each-ref", "--format=%(refname)", "refs/heads/target"]);
        let has = |branch: &str| {
            world.git(hub, &["ls-tree", "-r", branch]).contains("outer/inner/deep.txt")
        };
        branches.lines().all(has)
    };

    let url = format!("file://{}", world.absolute("shop"));
    world.run(&["init", &url, "--hub", "plain.git"]).exits(0).says("--recurse-submodules");
    assert!(!has_both("plain.git"));
    let mut asked = world.command(&["init", &url, "--recurse-submodules", "--hub", "asked.git"]);
    Ran::of(&mut asked).exits(3).says("not allowed");
    world.write("gitconfig", "[protocol \"file\"]\nallow = always\n");
    Ran::of(asked.env("GIT_CONFIG_GLOBAL", world.path("gitconfig"))).exits(0);
    assert!(has_both("asked.git"));

    ["inner", "outer"].iter().for_each(|name| std::fs::remove_dir_all(world.path(name)).unwrap());
    world.write("shop/shop.py", "VALUE = 2\n");
    for (hub, flag) in [("diff.git", "--diff"), ("rev.git", "--rev")] {
        world.run(&["init", "shop", flag, "HEAD", "--hub", hub]).exits(0).never_says("submodule");
        assert!(has_both(hub), "{flag}");
    }
}
