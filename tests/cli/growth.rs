//! What is bounded: builds and agents, comparisons, the hub and the cache.

use std::path::Path;

use crate::world::{
    Background, HUB, NOTHING, Ran, World, hunter, hypothesis, is_running, wait_until,
};

const MIB: u64 = 1 << 20;

fn size_of(world: &World, folder: &str) -> u64 {
    let said = Ran::of(world.program("du").args(["-sk", folder])).exits(0).stdout;
    1024 * said.split('\t').next().unwrap().parse::<u64>().unwrap()
}

fn noise(seed: u64, bytes: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..bytes).map(|_| random.u8(..)).collect()
}

fn with_own_cache(world: &World, args: &[&str]) -> std::process::Command {
    let mut command = world.command(args);
    command.env("XDG_CACHE_HOME", world.path("cache"));
    command
}

#[test]
fn a_build_and_an_agent_are_stopped_at_their_totals() {
    let hold = "python3 -c 'import time; held = b\"x\" * (60 << 20); time.sleep(60)'";
    for (line, phrase) in [
        ("for n in $(seq 40); do sleep 60 & done; wait".to_owned(), "30 processes"),
        (format!("for n in 1 2 3; do {hold} & done; wait"), "150 MiB in all"),
        (
            "for n in 1 2 3; do head -c 2M /dev/zero > part$n; done; sleep 60".to_owned(),
            "limit of 5 MiB",
        ),
    ] {
        let world = World::new();
        world.configure("[limits]\nprocesses = 30\nmemory = '150 MB'\ndisk = '5MiB'");
        world.write("shop/shop.py", "VALUE = 1\n");
        world.write("lines.toml", format!("build = {line:?}"));
        world
            .run(&["init", "shop", "--config", "lines.toml"])
            .exits(3)
            .says(phrase)
            .says("[limits]");

        world.run(&["init", "shop"]).exits(0);
        world.write("ideas.jsonl", hypothesis("one").to_string());
        world.run(&["add", "ideas.jsonl"]).exits(0);
        world.run(&hunter(&line, &[])).exits(3).says(phrase);
    }
    let world = World::new();
    world.configure("[limits]\ndisk = '5'");
    world.run(&["run", "."]).exits(2).says("config.toml:2").says("8GiB");
}

#[test]
fn patches_are_tried_only_on_reproducers_that_run_what_they_change() {
    let world = World::new();
    let function =
        |number| format!("def f{number}(text):\n    return text.split(',')[1]  # {number}\n");
    let others = "class Box:\n    def __init__(self, text):\n        self.items = text.split()\n\
        \n    def first(self):\n        return self.items[0]\n\n    def last(self):\n        return self.items[-1]\n";
    world.write("target/tally.py", (0..4).map(function).collect::<String>() + others);
    world.run(&["init", "target"]).exits(0);
    let spec = "expect = 'crash'; pattern = 'IndexError'";
    for number in 0..4 {
        let fix = world.diff("target", "tally.py", &format!("[1]  # {number}"), "[-1]");
        let (name, body) = (format!("f{number}"), format!("tally.f{number}('' if bad else ',')"));
        world.prepare_python(&name, &name, spec, &body, Some(&fix));
    }
    // The cause is on neither stack.
    let fix = world.diff("target", "tally.py", "text.split()", "text.split() or ['']");
    for (method, fix) in [("first", Some(&*fix)), ("last", None)] {
        world.prepare_python(
            method,
            method,
            spec,
            &format!("tally.Box('' if bad else 'a').{method}()"),
            fix,
        );
    }
    world.report(&["f0", "f1", "f2", "f3", "first"]);
    world.report(&["last"]);
    assert_eq!(world.hub_files("/comparisons/").len(), 1);
    assert_eq!(world.finding("last")["duplicate_of"], world.id("first"));
}

#[test]
fn a_retarget_stores_and_sends_only_what_changed() {
    for is_remote in [false, true] {
        let world = World::new();
        let hub =
            if is_remote { format!("file://{}", world.absolute(HUB)) } else { HUB.to_owned() };
        let run =
            |args: &[&str]| Ran::of(with_own_cache(&world, args).args(["--hub", &hub])).exits(0);
        world.write("shop/data.bin", noise(1, 2 * MIB));
        for number in 0..4 {
            world.write("shop/shop.py", format!("VALUE = {number}\n"));
            run(&[if number == 0 { "init" } else { "retarget" }, "shop"]);
        }
        assert!(size_of(&world, HUB) < 3 * MIB);
        assert!(size_of(&world, "cache") < if is_remote { 7 } else { 5 } * MIB);
        std::fs::remove_dir_all(world.path("cache")).unwrap();
        run(&["fsck"]);
    }
}

#[test]
fn the_cache_prunes_itself_and_spares_what_a_worker_uses() {
    let world = World::new();
    world.configure("[limits]\ncache = '5MiB'");
    let init = |number: u64| {
        let name = format!("shop{number}");
        world.write(&format!("{name}/shop.py"), "VALUE = 1\n");
        world.write(&format!("{name}/data.bin"), noise(number, MIB));
        let hub = if number == 0 { HUB.to_owned() } else { format!("{name}.git") };
        Ran::of(&mut with_own_cache(&world, &["init", &name, "--hub", &hub])).exits(0);
    };
    init(0);
    world.write("ideas.jsonl", hypothesis("one").to_string());
    Ran::of(&mut with_own_cache(&world, &["add", "ideas.jsonl"])).exits(0);
    world.write("signals/keep", "");
    let signals = world.absolute("signals");
    let agent = format!(
        "S={signals}; sh -c 'until [ -e {signals}/go ]; do sleep 0.1; done' $S/started; cd /; python3 -c 'import shop' && {NOTHING}"
    );
    let worker =
        Background::start(&mut with_own_cache(&world, &hunter(&agent, &["--mount", &signals])));
    let snapshot = |status: serde_json::Value| {
        Path::new("cache/stakeout/snapshots").join(status["revision"].as_str().unwrap())
    };
    let used = world.path("").join(snapshot(world.json(&["status"])));

    world.wait_for_claims(1);
    wait_until("the agent", || is_running(&format!("{signals}/started")));
    (1..6).for_each(init);
    assert!(size_of(&world, "cache") - size_of(&world, "cache/stakeout/scratch") < 6 * MIB);
    assert!(used.join("data.bin").exists());
    world.write("signals/go", "");
    assert_eq!((worker.wait(), world.outcomes()), (Some(0), vec!["done".to_owned()]));
    // What was pruned is made again from the hub.
    Ran::of(&mut with_own_cache(&world, &["add", "ideas.jsonl", "--hub", "shop1.git"])).exits(0);
}
