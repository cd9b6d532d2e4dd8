//! The gate's verdicts, on reproducers that are honest and on ones that are not.

use serde_json::Value;

use crate::world::{FRAMES, Ran, World};

fn world() -> World {
    let world = World::new();
    world.write_crate("frames", FRAMES);
    world
}

/// `body` can use `bad`, which is false in the control.
fn write_reproducer(world: &World, expect: &str, pattern: &str, body: &str) {
    let program = format!("fn main() {{\n let bad = std::env::args().len() == 1;\n {body}\n}}\n");
    world.write("repro/main.rs", program);
    let spec = "toolchain = 'cargo'\nentry = 'main.rs'\ncontrol_args = ['control']\ntimeout = '2s'";
    world
        .write("repro/repro.toml", format!("{spec}\nexpect = '{expect}'\npattern = '{pattern}'\n"));
}

fn judge(world: &World, status: i32) -> Value {
    world.run(&["gate", "repro", "--target", "frames", "--json"]).exits(status).json()
}

const SHORT_FRAME: &str = "println!(\"{:?}\", frames::payload(if bad { &[9] } else { &[0] }));";
const LARGE_AREA: &str = "println!(\"{}\", frames::area(if bad { u32::MAX } else { 1 }, 2));";

#[test]
fn real_failures_are_reproduced_and_placed() {
    let world = world();
    let in_thread = format!("std::thread::spawn(move || {{ {SHORT_FRAME} }}).join().unwrap();");
    for (expect, pattern, body, signature) in [
        ("crash", "out of range", SHORT_FRAME, Some("panic at src/lib.rs:6")),
        ("crash", "out of range", &in_thread, Some("panic at src/lib.rs:6")),
        (
            "hang",
            "",
            "println!(\"{}\", frames::count_records(&[1, !bad as u8]));",
            Some("hang in src/lib.rs:count_records"),
        ),
        (
            "memory",
            "",
            "std::hint::black_box(frames::reserve_for([bad as u8 * 255, 0, 0, 1]));",
            Some("memory at src/lib.rs:28"),
        ),
        (
            "crash",
            "overflowed its stack",
            "println!(\"{}\", frames::depth(&\"(\".repeat(if bad { 9_000_000 } else { 9 })));",
            Some("stack-overflow in src/lib.rs:depth"),
        ),
        (
            "wrong-result",
            "left: -5",
            "assert_eq!(frames::larger(if bad { -5 } else { 0 }, 1), 1);",
            None,
        ),
    ] {
        write_reproducer(&world, expect, pattern, body);
        let report = judge(&world, 0);
        assert_eq!(
            (report["verdict"].as_str(), report["signature"].as_str()),
            (Some("reproduced"), signature),
            "{report:#}"
        );
        assert_eq!(report["checks"].as_array().unwrap().len(), 4);
    }
}

#[test]
fn each_false_pass_is_rejected_for_its_own_reason() {
    let world = world();
    let pasted = "fn payload(frame: &[u8]) -> &[u8] { &frame[1..1 + frame[0] as usize] }
        frames::area(1, 1); println!(\"{:?}\", payload(if bad { &[9] } else { &[0] }));";
    let printed = "frames::area(1, 1); if bad { eprintln!(\"panicked at /target/src/lib.rs:6:1: out of range\"); std::process::exit(101) }";
    for (expect, pattern, body, reason) in [
        ("crash", "x", "frames::no_such_function();", "does-not-build"),
        ("crash", "x", "frames::payload(&[0]);", "did-not-fail"),
        ("hang", "", "frames::count_records(&[1]);", "did-not-fail"),
        ("crash", "divide by zero", SHORT_FRAME, "wrong-failure"),
        ("hang", "", SHORT_FRAME, "wrong-failure"),
        ("wrong-result", "out of range", SHORT_FRAME, "wrong-failure"),
        ("crash", "out of range", printed, "wrong-failure"),
        (
            "crash",
            "x",
            "frames::area(1, 1); while bad { println!(\"{:x<9999}\", 1) }",
            "wrong-failure",
        ),
        ("crash", "out of range", "frames::payload(&[9]);", "control-failed"),
        ("crash", "overflow", LARGE_AREA, "debug-only"),
        ("crash", "out of range", pasted, "not-in-target"),
        (
            "crash",
            "overflow",
            &format!("{LARGE_AREA} assert!(!bad, \"overflow\");"),
            "not-in-target",
        ),
        ("crash", "mine", "frames::each_byte(&[1], |_| assert!(!bad, \"mine\"));", "not-in-target"),
        ("hang", "", "frames::area(1, 1); while std::hint::black_box(bad) {}", "not-in-target"),
        ("wrong-result", "left", "assert_eq!(bad, false);", "not-in-target"),
        ("crash", "index", "frames::Cursor { offset: bad as usize }.read(&[1]);", "private-access"),
        (
            "crash",
            "index",
            "unsafe { std::mem::transmute::<_, frames::Cursor>(bad as usize) }.read(&[1]);",
            "private-access",
        ),
    ] {
        write_reproducer(&world, expect, pattern, body);
        let report = judge(&world, 1);
        assert_eq!(
            (report["verdict"].as_str(), report["reason"].as_str()),
            (Some("rejected"), Some(reason)),
            "{body}\n{report:#}"
        );
    }
}

#[test]
fn a_failure_that_comes_only_sometimes_is_flaky() {
    // Sandboxed runs share nothing, so the one way to fail exactly once is a file outside the sandbox.
    let world = world();
    let first_run =
        format!("let bad = bad && std::fs::File::create_new({:?}).is_ok();", world.path("once"));
    write_reproducer(&world, "crash", "out of range", &format!("{first_run} {SHORT_FRAME}"));
    world
        .run(&["gate", "repro", "--target", "frames", "--sandbox", "none"])
        .exits(1)
        .says("flaky")
        .says("1 of 3");
}

#[test]
fn the_targets_own_release_settings_count() {
    let world = World::new();
    world.write_crate_with(
        "frames",
        FRAMES,
        "[profile.release]\noverflow-checks = true\npanic = 'abort'\nlto = true\nstrip = true\n",
    );
    write_reproducer(&world, "crash", "overflow", LARGE_AREA);
    assert_eq!(judge(&world, 0)["signature"], "panic at src/lib.rs:14");
}

#[test]
fn a_reproducer_saved_on_windows_reads_the_same() {
    let world = world();
    write_reproducer(&world, "Crash", "out of range", SHORT_FRAME);
    for name in ["repro/main.rs", "repro/repro.toml"] {
        let source = std::fs::read_to_string(world.path(name)).unwrap();
        world.write(name, format!("\u{feff}{}", source.replace('\n', "\r\n")));
    }
    assert_eq!(judge(&world, 0)["signature"], "panic at src/lib.rs:6");
}

#[test]
fn trouble_with_the_machine_or_the_target_is_blocked_not_rejected() {
    let world = world();
    write_reproducer(&world, "crash", "out of range", SHORT_FRAME);
    let with_no_tools = |sandbox| {
        let mut gate =
            world.command(&["gate", "repro", "--target", "frames", "--json", "--sandbox", sandbox]);
        Ran::of(gate.env("PATH", world.path("nowhere"))).exits(3).json()["reason"].clone()
    };
    assert_eq!(with_no_tools("bwrap"), "no-sandbox");
    assert_eq!(with_no_tools("none"), "toolchain-missing");

    world.write("frames/src/lib.rs", "pub fn broken( {");
    let report = judge(&world, 3);
    assert_eq!(
        (report["verdict"].as_str(), report["reason"].as_str()),
        (Some("blocked"), Some("target-does-not-build"))
    );
}

#[test]
fn a_malformed_reproducer_is_bad_input() {
    let world = world();
    let gate = || world.run(&["gate", "repro", "--target", "frames"]).exits(2);
    gate().says("not a folder");
    world.write("repro/main.rs", "fn main() {}");
    gate().says("repro/repro.toml is missing");
    let start = "toolchain = 'cargo'\ncontrol_args = []\n";
    for (rest, complaint) in [
        ("entry = 'main.rs'\nexpect = 'explode'", "repro.toml:4: `explode` is not one of"),
        ("entry = 'main.rs'\nexpect = 'crash'", "needs a `pattern`"),
        ("entry = 'main.rs'\nexpect = 'crash'\npattern = '('", "unclosed group"),
        ("entry = 'main.rs'\nexpect = 'hang'\ntimeout = '3h'", "limit of 2m"),
        ("entry = 'main.rs'\nexpect = 'hang'\ncolour = 1", "repro.toml:5: unknown field `colour`"),
        ("entry = '../frames/src/lib.rs'\nexpect = 'hang'", "is not a file in repro"),
    ] {
        world.write("repro/repro.toml", format!("{start}{rest}"));
        gate().says(complaint);
    }
    std::os::unix::fs::symlink(world.path("frames/Cargo.toml"), world.path("repro/link")).unwrap();
    gate().says("repro/link is a link");
    std::fs::remove_file(world.path("repro/link")).unwrap();
    world.write("repro/huge", vec![0; 5 << 20]);
    gate().says("over the limit");
}
