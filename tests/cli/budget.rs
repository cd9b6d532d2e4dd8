//! Caps that hold across workers, measured by what the provider was asked.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;
use serde_json::json;

use crate::provider::{Asked, PRICES, Provider, Step, TALLY_MODEL, USAGE};
use crate::triage::ZERO_DIVISOR;
use crate::world::{Background, NOTHING, Ran, World, hunter, hypothesis, text, wait_until};

fn with_hunts(count: usize) -> World {
    let world = World::on_target("python");
    let lines: Vec<String> =
        (0..count).map(|number| hypothesis(&format!("h{number}")).to_string()).collect();
    world.write("ideas.jsonl", lines.join("\n"));
    world.run(&["add", "ideas.jsonl"]).exits(0);
    world.configure(&format!("[profiles.claude]\n{PRICES}\n[profiles.codex]\n{PRICES}"));
    world
}

/// A model that would go on for ever, at a cent a turn.
fn tireless(_: &Asked) -> Step {
    Step::Shell("head -1 src/tally/__init__.py".to_owned())
}

#[test]
fn eight_workers_stay_within_the_cap_when_three_are_killed() {
    const CAP: usize = 120;
    let world = with_hunts(60);
    world.run(&["budget", "--max-cost", "1.20", "--task-cost", "0.055"]).exits(0);
    // The first eight tasks are held at their third turn, so that each worker has spent something when it dies.
    static HELD: AtomicUsize = AtomicUsize::new(0);
    static KILLED: AtomicUsize = AtomicUsize::new(0);
    let provider = Provider::start(|asked| {
        if asked.turn() == 2 && HELD.fetch_add(1, Ordering::SeqCst) < 8 {
            wait_until("the kills", || KILLED.load(Ordering::SeqCst) == 3);
        }
        tireless(asked)
    });
    let start = |number: usize| {
        let cli = ["claude", "codex"][number % 2];
        let mut worker = provider.command(
            &world,
            &["work", "--until-idle", "--role=hunt", "--lease=30s", "--agent", cli],
        );
        // Two machines, so one of the dead can only be told by its silence.
        Background::start(
            worker.env("XDG_STATE_HOME", world.path(&format!("state-{}", number.min(1)))),
        )
    };
    let mut workers: Vec<Background> = (0..8).map(start).collect();
    wait_until("eight tasks", || HELD.load(Ordering::SeqCst) == 8);
    for worker in workers.drain(..3) {
        worker.signal(Signal::KILL);
        worker.wait();
        KILLED.fetch_add(1, Ordering::SeqCst);
    }
    for worker in workers {
        worker.wait();
    }

    let (cents, status) = (provider.asked().len(), world.json(&["status"]));
    let charged = status["budget"]["charged"]["usd"].as_f64().unwrap() * 100.0;
    println!("{cents} cents were spent and {charged} charged, of {CAP}");
    // A quarter is kept for votes. With turns of one price, none passes a share.
    assert!(
        cents as f64 <= charged
            && (CAP * 3 / 4 - 3..=CAP * 3 / 4).contains(&(charged.round() as usize))
    );
    assert_eq!(status["spent"]["attempts_of_unknown_cost"], 3);
    assert_eq!(status["tasks"]["claimed"], 0);
    world
        .run(&["status"])
        .exits(0)
        .says("kept for votes; raise --max-cost")
        .says("it used up its $0.06 of the budget");
    world.run(&["fsck"]).exits(0);
}

#[test]
fn a_first_turn_dearer_than_a_share_is_all_that_each_of_eight_workers_overshoots() {
    let world = with_hunts(30);
    let provider = Provider::start(tireless);
    // Each turn costs ten times what a task may, so every running task overshoots.
    let run = ["run", "--agent=codex", "--workers=8", "--max-cost=0.02", "--task-cost=0.001"];
    Ran::of(&mut provider.command(&world, &run)).exits(3).says("the budget allowed no hunt");
    let cents = provider.asked().len();
    println!("{cents} cents were spent, of 2");
    assert!((2..=2 + 8).contains(&cents));
    assert_eq!(world.json(&["status"])["spent"]["usd"], cents as f64 / 100.0);
}

#[test]
fn hunts_leave_enough_for_the_votes_on_what_they_find() {
    let world = with_hunts(20);
    let provider = Provider::start(|asked| asked.run(TALLY_MODEL));
    let run = ["run", "--agent=codex", "--workers=1", "--max-cost=0.24", "--task-cost=0.04"];
    let ran = Ran::of(&mut provider.command(&world, &run)).exits(0);
    ran.says("Findings: 1 validated")
        .says("The budget ran out before the work did")
        .says("--max-cost MORE");
    assert!(provider.asked().len() <= 24);
}

#[test]
fn a_finding_that_the_budget_left_unjudged_is_listed_and_judged_under_a_higher_cap() {
    let world = World::on_target("python");
    world.prepare_crash("zero", "zero", ZERO_DIVISOR);
    world.report(&["zero"]);
    let provider = Provider::start(|asked| asked.run(TALLY_MODEL));
    let run = |cap| {
        provider.command(&world, &["run", "--agent=codex", "--workers=2", "--max-tasks", cap])
    };
    let id = text(&world.finding("zero")["id"]);

    Ran::of(&mut run("3"))
        .exits(0)
        .says(&format!("not judged by a panel\n  {}", &id[..8]))
        .says("raise --max-tasks");
    assert_eq!(Ran::of(run("3").arg("--json")).exits(0).json()["unjudged"], json!([id]));
    assert_eq!(provider.asked().len(), 4);
    assert_eq!(Ran::of(run("5").arg("--json")).exits(0).json()["unjudged"], json!([]));
    assert_eq!((world.states(), world.events("budget").len()), (vec!["validated".to_owned()], 2));
}

#[test]
fn tokens_are_capped_where_the_price_is_unknown() {
    let world = with_hunts(10);
    world.configure("");
    let provider = Provider::start(tireless);
    let work = [
        "work",
        "--until-idle",
        "--role=hunt",
        "--agent=codex",
        "--model=unlisted",
        "--max-tokens=60k",
        "--max-cost=100",
    ];
    Ran::of(&mut provider.command(&world, &work))
        .exits(3)
        .says("the price of unlisted is unknown")
        .says("raise --max-tokens");
    assert_eq!(provider.asked().len() as u64 * (USAGE.0 + USAGE.1), 45_000);
    world
        .run(&["budget"])
        .exits(0)
        .says("45000 tokens, and an unknown cost for 3 attempts")
        .says("$6.00 of $100.00 used");
}

#[test]
fn a_command_agent_is_held_to_the_caps_on_time_and_on_the_cost_that_it_reports() {
    let world = with_hunts(10);
    let reports = r#"echo '{"cost_usd": 1}' > "$STAKEOUT_OUT/result.json""#;
    world.run(&hunter(reports, &["--max-cost=4", "-j4"])).exits(0).says("raise --max-cost");
    assert_eq!(world.json(&["status"])["spent"]["usd"], 3.0);

    // The cap counts the time that the first run took, which is longer on a busy machine.
    let spent = world.json(&["status"])["spent"]["seconds"].as_f64().unwrap();
    let cap = format!("--max-agent-time={}s", spent as u64 + 4);
    world
        .run(&hunter("sleep 600", &["--max-cost=100", &cap]))
        .exits(3)
        .says("raise --max-agent-time");
    assert!(world.outcomes()[3..].iter().all(|outcome| outcome == "timed-out"));

    world.run(&["budget", "--clear"]).exits(0).says("Budget    none");
    world.run(&hunter(NOTHING, &["--retry-failed"])).exits(0);
    assert_eq!(world.json(&["status"])["tasks"]["done"], 10);
}

#[test]
fn a_merge_brings_in_spend_but_no_cap_and_uses_up_none() {
    let (own, other) = (with_hunts(2), with_hunts(1));
    other
        .run(&hunter(
            r#"echo '{"cost_usd": 50}' > "$STAKEOUT_OUT/result.json""#,
            &["--max-cost=500"],
        ))
        .exits(0);
    own.run(&["budget", "--max-cost=10"]).exits(0);
    own.run(&["merge", &other.absolute("")]).exits(0);
    let shown = own.json(&["budget"]);
    assert_eq!(
        [
            &shown["spent"]["usd"],
            &shown["budget"]["charged"]["usd"],
            &shown["budget"]["limits"]["usd"]
        ],
        [50.0, 0.0, 10.0]
    );
    own.run(&["fsck"]).exits(0);
}

#[test]
fn a_task_that_ran_out_is_opened_again_by_a_larger_share_and_only_by_that() {
    let (world, provider) = (with_hunts(1), Provider::start(tireless));
    let work = [
        "work",
        "--until-idle",
        "--role=hunt",
        "--agent=codex",
        "--max-cost=1",
        "--task-cost=0.02",
    ];
    Ran::of(&mut provider.command(&world, &work)).exits(3);
    let failed = |flag| {
        world.run(&["budget", flag]).exits(0);
        world.json(&["status"])["tasks"]["failed"].clone()
    };
    assert_eq!([failed("--max-cost=5"), failed("--task-cost=0.03")], [1, 0]);
    world.run(&["fsck"]).exits(0);
}
