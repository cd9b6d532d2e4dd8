//! Locates a failure from the Go runtime's traceback, since Go programs do not load the probe.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::{one_line, pattern};
use crate::sandbox::{End, Finished, Job};
use crate::toolchain::frame::{self, Frame, Owner, Roots};
use crate::toolchain::{Failure, FailureKind};

static CAUSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^(?:panic|fatal error|SIGQUIT): (.*)$"));
static FRAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^\S*?([^./\s]+)\([^()\n]*\)\n\t(/.*):(\d+)"));

/// Makes a panic end in SIGABRT, so that a program cannot fake a panic by printing one and exiting.
pub fn equip(job: Job) -> Job {
    job.env("GOTRACEBACK", "crash").with_stack_dump()
}

pub fn failure(finished: &Finished, roots: &Roots) -> Option<Failure> {
    let cause = CAUSE.captures(&finished.stderr)?;
    let stack = |goroutine: &str| -> Vec<Frame> {
        let frames = FRAME.captures_iter(goroutine);
        frames.map(|frame| roots.frame(&frame[2], &frame[1], frame[3].parse().ok())).collect()
    };
    let goroutines = finished.stderr[cause.get(0)?.end()..].split("\ngoroutine ").skip(1);
    let mut stacks = goroutines.map(stack);
    let stack = stacks.find(|frames| frames.iter().any(|frame| frame.owner != Owner::Library))?;
    let message = one_line(&cause[1], 300);
    let kind = match finished.end {
        End::TimedOut => {
            return Some(
                roots.place(Failure::new(FailureKind::Hang, "", ""), &frame::looping([stack])),
            );
        }
        End::Exited(status) if status != 128 + libc::SIGABRT => return None,
        end if end.is_excess() => return None,
        _ if message == "stack overflow" => FailureKind::StackOverflow,
        _ if message.contains("out of memory") => FailureKind::Memory,
        _ => FailureKind::Panic,
    };
    Some(roots.place(Failure::new(kind, "", message), &stack))
}
