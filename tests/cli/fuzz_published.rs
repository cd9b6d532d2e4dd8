//! The keyless agent on published bugs, with no hint. A bug is found once its fix cures a reproducer.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;

use crate::world::{World, text};

#[track_caller]
fn is_found(buggy: &str, fixed: &str, signature: &str) {
    let world = World::new();
    world.run(&["init", buggy]).exits(0);
    let mut run = world.spawn(&["run", "--workers", "2", "--time", "20m", "--seed", "1"]);
    let mut seen = BTreeSet::new();
    let id = loop {
        let has_ended = run.has_ended();
        let findings = world.json(&["findings", "--state", "reproduced"]);
        let findings = findings.as_array().unwrap();
        if let Some(finding) = findings.iter().find(|one| one.to_string().contains(signature)) {
            break text(&finding["id"]);
        }
        seen.extend(findings.iter().map(|finding| text(&finding["mechanism"])));
        assert!(!has_ended, "no `{signature}` in {seen:#?}");
        std::thread::sleep(Duration::from_secs(1));
    };
    if !run.has_ended() {
        run.signal(Signal::TERM);
    }
    run.wait();
    world.run(&["reproduce", &id, "--target", fixed]).exits(1).says("did-not-fail");
}

#[test]
#[ignore = "a long run: scripts/test --full"]
fn a_hang_behind_a_reader() {
    is_found("crate:kamadak-exif@0.5.2", "crate:kamadak-exif@0.5.3", "util.rs:discard_exact");
}

#[test]
#[ignore = "a long run: scripts/test --full"]
fn a_panic_after_a_sequence() {
    is_found("crate:slab@0.4.3", "crate:slab@0.4.4", "sequence-unreachable");
}

#[test]
#[ignore = "a long run: scripts/test --full"]
fn an_exception_in_python() {
    is_found("pypi:humanize@4.15.0", "pypi:humanize@4.16.0", "natural_list");
}

#[test]
#[ignore = "a long run: scripts/test --full"]
fn a_hang_in_python() {
    is_found("pypi:zipp@3.19.0", "pypi:zipp@3.19.1", "does not finish");
}

#[test]
#[ignore = "a long run: scripts/test --full"]
fn a_modules_spoilt_state_in_node() {
    is_found("npm:nanoid@3.3.7", "npm:nanoid@3.3.8", "gives distinct ids");
}
