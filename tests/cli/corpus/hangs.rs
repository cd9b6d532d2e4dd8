//! Sampling a hang's stack must not change the verdict.

use super::{cargo, check, python};

const HANG: &str = "expect = 'hang'; timeout = '1s'";

#[test]
fn a_loop_that_unwinds_is_a_steady_hang() {
    let bench = cargo::bench();
    bench.extend(
        "depot/src/lib.rs",
        "#[inline(never)] pub fn retry(fails: bool) {
            let attempt = || if fails { std::panic::resume_unwind(Box::new(())) };
            while std::panic::catch_unwind(attempt).is_err() {}
        }",
    );
    let report = bench.passes(HANG, "depot::retry(bad);", "hang in depot/src/lib.rs:retry");
    assert_eq!((check(&report, "fails"), check(&report, "misuse")), (Some("passed"), None));
}

#[test]
fn a_run_that_the_sampler_may_have_killed_does_not_count() {
    let dies_when_sampled = |condition: &str| {
        format!(
            "import os, signal\nif signal.getsignal(signal.SIGALRM) and {condition}: os.kill(os.getpid(), signal.SIGSEGV)\n\
             tally.skip_blanks('\\t' if bad else ' ')"
        )
    };
    let bench = python::bench();
    let once = dies_when_sampled("not os.path.exists('ONCE_FILE') and not os.mkdir('ONCE_FILE')");
    bench.passes(HANG, &once, "hang in src/tally/__init__.py:skip_blanks");
    let report = bench.gate(HANG, &dies_when_sampled("True")).exits(3).json();
    assert_eq!(report["verdict"], "blocked");
}
