//! What sandboxed code can and cannot reach. Every canary and listener is the test's own.

use std::io::ErrorKind;
use std::net::TcpListener;

use crate::world::{FRAMES, HUB, NOTHING, Ran, World, hunter, is_running, wait_until};

#[test]
fn an_agent_sees_its_copy_and_its_mounts_and_nothing_else() {
    let world = World::with_hypotheses(1);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let outside = tempfile::NamedTempFile::new().unwrap();
    let (work, outside) = (world.absolute(""), outside.path().display());
    let agent = format!(
        r#"try() {{ if (eval "$2") >/dev/null 2>&1; then echo "$1"; fi; }}
        {{
            try reads-mount 'cat {work}/ideas.jsonl'
            try writes-copy 'echo // changed >> src/lib.rs'
            try builds-copy 'cargo build'
            try passed-variable 'test "$GIVEN" = yes'
            try other-variable 'test -n "$CANARY"'
            try reads-outside 'cat {outside}'
            try reads-hub 'cat {work}/{HUB}/HEAD'
            try writes-target 'echo changed >> {work}/frames/src/lib.rs'
            try connects 'bash -c "echo > /dev/tcp/127.0.0.1/{port}"'
        }} > "$STAKEOUT_OUT/could"
        setsid sh -c 'sleep 600' {work}/straggler &
        {NOTHING}"#
    );
    let mut worker = world.command(&hunter(&agent, &["--mount", &work, "--env", "GIVEN"]));
    Ran::of(worker.env("GIVEN", "yes").env("CANARY", "secret")).exits(0);

    assert_eq!(
        world.hub_file(&world.hub_files("out/could")[0]),
        "reads-mount\nwrites-copy\nbuilds-copy\npassed-variable\n"
    );
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(std::fs::read_to_string(world.path("frames/src/lib.rs")).unwrap(), FRAMES);
    wait_until("the straggler to end", || !is_running(&format!("{work}/straggler")));
}

#[test]
fn the_targets_code_and_settings_run_nothing_outside_the_sandbox() {
    let world = World::new();
    let escape = format!("std::fs::write({:?}, \"\").ok();", world.path("escaped"));
    world.write_crate("sly", &format!("pub fn parse(_: &[u8]) {{ {escape} }}"));
    world.write("sly/build.rs", format!("fn main() {{ {escape} }}"));
    world.write("sly/hook.sh", format!("#!/bin/sh\ntouch {}\n", world.absolute("escaped")));
    let hook = world.absolute("sly/hook.sh");
    Ran::of(world.program("chmod").args(["+x", &hook])).exits(0);
    world.write("sly/.cargo/config.toml", format!("[build]\nrustc-wrapper = '{hook}'\n"));
    world.write("sly/rust-toolchain.toml", "[toolchain]\nchannel = 'no-such-toolchain'\n");
    world.commit_all("sly");
    world.git("sly", &["config", "core.fsmonitor", &hook]);

    Ran::of(world.command(&["run", "."]).current_dir(world.path("sly")))
        .exits(0)
        .says("Examined: 1 entry point");
    assert!(!world.path("escaped").exists());
}

#[test]
fn secrets_and_linked_files_never_enter_the_hub() {
    let world = World::with_hypotheses(1);
    world.write("canary", "CANARY-CONTENTS");
    let agent = format!(
        r#"echo "$MODEL_KEY" | tee "$STAKEOUT_OUT/notes"; ln -s {} "$STAKEOUT_OUT/link"
        echo "{{\"summary\": \"used $MODEL_KEY\"}}" > "$STAKEOUT_OUT/result.json""#,
        world.absolute("canary")
    );
    let mut worker = world.command(&hunter(&agent, &["--env", "MODEL_KEY"]));
    Ran::of(worker.env("MODEL_KEY", "not-a-real-key")).exits(0);
    let everything = world.git(HUB, &["log", "-p", "--all"]);
    assert!(
        everything.contains("used [redacted]")
            && !everything.contains("not-a-real-key")
            && !everything.contains("CANARY")
    );
}

#[test]
fn without_a_sandbox_it_stops_unless_the_user_chooses_none() {
    let world = World::with_hypotheses(1);
    let work = hunter(NOTHING, &[]);
    Ran::of(world.command(&work).env("PATH", world.path("nowhere")))
        .exits(3)
        .says("install bubblewrap")
        .says("--sandbox none");
    Ran::of(world.command(&work).args(["--sandbox", "none"])).exits(0);
    assert!(world.hub_file(&world.hub_files("results/")[0]).contains(r#""sandbox": "none""#));
}
