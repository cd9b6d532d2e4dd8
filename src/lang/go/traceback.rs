//! Locates a failure from the Go runtime's traceback.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::{one_line, pattern};
use crate::sandbox::{End, Finished, Job};
use crate::toolchain::frame::{self, Frame, Owner, Roots};
use crate::toolchain::{Failure, FailureKind};

/// The starts of the names of the files that stakeout compiles into a program.
const OWN_FILES: [&str; 3] = ["0_stakeout_probe", "stakeout_fuzzing", "stakeout_harness"];

static CAUSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^(panic|fatal error|SIG[A-Z]+): (.*?)(?: \[recovered.*)?$"));
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^(?:created by (\S+).*|(\S+)\([^()\n]*\))\n\t(.*):(\d+)(?: .*)?$")
});
/// What the compiler adds to the name of a closure, a wrapper or an instance of a generic function.
static SUFFIX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\[.*\]|(?:\.(?:func|gowrap|deferwrap)?\d+|-range\d+|-fm)+$"));

static REGISTERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m) fp=0x\w+ sp=0x\w+ pc=0x\w+$"));

struct Goroutine {
    is_running: bool,
    frames: Vec<Frame>,
}

/// Makes a panic end in SIGABRT, so that a program cannot fake a panic by printing one and exiting.
pub fn equip(job: Job) -> Job {
    job.env("GOTRACEBACK", "crash").with_stack_dump()
}

/// The failure that ended a job that [`equip`] prepared.
pub fn failure(finished: &Finished, roots: &Roots) -> Option<Failure> {
    if finished.end == End::TimedOut {
        return Some(hang([finished.stderr.split_once("SIGQUIT: ")?.1], roots));
    }
    let report =
        report(&finished.stderr).filter(|_| finished.end == End::Exited(128 + libc::SIGABRT))?;
    let cause = CAUSE.captures(report)?;
    let (word, message) = (&cause[1], one_line(&cause[2], 300));
    let is_memory =
        ["out of memory", "cannot allocate memory"].iter().any(|one| message.contains(one));
    let failure = match word {
        "panic" => return Some(panic(&message, report, roots)),
        "fatal error" if message == "stack overflow" => {
            Failure::new(FailureKind::StackOverflow, "", message)
        }
        "fatal error" if is_memory => Failure::new(FailureKind::Memory, "", message),
        "fatal error" => Failure::new(FailureKind::Panic, "", message),
        signal => Failure::new(FailureKind::Signal, signal, message),
    };
    Some(roots.place(failure, &busy_stack(report, roots)))
}

/// A panic, whose goroutine is the first in `stacks`.
pub fn panic(message: &str, stacks: &str, roots: &Roots) -> Failure {
    let mut stack = goroutines(stacks, roots).next().map(|one| one.frames).unwrap_or_default();
    // A deferred function that recovers and panics again is not where the failure arose.
    let is_panic = |frame: &Frame| frame.owner == Owner::Library && frame.function == "panic";
    stack.drain(..stack.iter().rposition(is_panic).unwrap_or(0));
    roots.place(Failure::new(FailureKind::Panic, "", one_line(message, 300)), &stack)
}

/// A hang, from one or more dumps of all goroutines.
pub fn hang<'a>(samples: impl IntoIterator<Item = &'a str>, roots: &Roots) -> Failure {
    let stacks = samples.into_iter().map(|sample| busy_stack(sample, roots));
    let shared = frame::looping(stacks.filter(|stack| !stack.is_empty()));
    roots.place(Failure::new(FailureKind::Hang, "", ""), &shared)
}

/// Whether the failure is an operation that went wrong, and not a check that the program made.
pub fn is_accident(failure: &Failure) -> bool {
    let starts = [
        "runtime error",
        "interface conversion",
        "assignment to entry in nil map",
        "all goroutines",
    ];
    failure.kind != FailureKind::Panic
        || starts.iter().any(|start| failure.message.starts_with(start))
        || failure.message.ends_with("no such file or directory")
}

/// The runtime's last words. What the program printed earlier may look the same.
fn report(stderr: &str) -> Option<&str> {
    // After a fatal signal, the runtime sends SIGQUIT to its other threads.
    let causes = CAUSE.find_iter(stderr).filter(|cause| !cause.as_str().starts_with("SIGQUIT"));
    let mut reports = Vec::from_iter(causes.map(|cause| &stderr[cause.start()..])).into_iter();
    reports.rfind(|report| report.contains("\ngoroutine "))
}

/// The error that the runtime printed, without the stacks.
pub fn heading(stderr: &str) -> Option<&str> {
    report(stderr)?.split("\n\n").next()
}

/// Leaves out the runtime's own goroutines and each frame's registers, which [`equip`] makes it print.
pub fn abridge(stderr: &str) -> String {
    let is_runtimes = |part: &&str| {
        let mut functions = FRAME.captures_iter(part).filter_map(|frame| frame.get(2));
        part.starts_with("goroutine ")
            && functions.all(|name| name.as_str().starts_with("runtime."))
    };
    let kept = Vec::from_iter(stderr.split("\n\n").filter(|part| !is_runtimes(part))).join("\n\n");
    REGISTERS.replace_all(&kept, "").into_owned()
}

/// The stack of the goroutine that is running the program's code, or else of one that waits in the target.
fn busy_stack(stacks: &str, roots: &Roots) -> Vec<Frame> {
    let has = |one: &Goroutine, owner| one.frames.iter().any(|frame| frame.owner == owner);
    let own =
        goroutines(stacks, roots).filter(|one| has(one, Owner::Target) || has(one, Owner::Caller));
    let is_called = |one: &Goroutine| has(one, Owner::Target) && has(one, Owner::Caller);
    let busy = own.min_by_key(|one| (!one.is_running, !one.is_running && !is_called(one)));
    busy.map(|one| one.frames).unwrap_or_default()
}

fn goroutines<'a>(stacks: &'a str, roots: &'a Roots) -> impl Iterator<Item = Goroutine> + 'a {
    let parts =
        stacks.split("\n\n").filter_map(|part| part.trim_start().strip_prefix("goroutine "));
    parts.map(|part| {
        let frames = FRAME.captures_iter(part).map(|found| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            frame(roots, &found[3], name, found[4].parse().ok())
        });
        let is_running = part.lines().next().is_some_and(|line| line.contains(" [runn"));
        Goroutine { is_running, frames: frames.collect() }
    })
}

/// Makes a frame from a full name such as `example.com/a.(*T).Parse.func1`.
pub fn frame(roots: &Roots, path: &str, function: &str, line: Option<u32>) -> Frame {
    let function = SUFFIX.replace_all(function, "");
    let frame = roots.frame(path, function.rsplit('.').next().unwrap_or_default(), line);
    let mut parts = frame.file.split('/');
    let owner = match frame.owner {
        _ if parts.clone().any(|part| OWN_FILES.iter().any(|own| part.starts_with(own))) => {
            Owner::Library
        }
        Owner::Target if parts.any(|part| part == "vendor") => Owner::Library,
        _ if path.ends_with("_test.go") => Owner::Caller,
        owner => owner,
    };
    Frame { owner, ..frame }
}

#[test]
fn a_frame_has_the_name_of_the_function_that_people_wrote() {
    let roots = Roots::new("/t".as_ref(), "/r".as_ref());
    for name in [
        "a.b/c.Parse",
        "c.(*T).Parse.func1.2",
        "c.Parse[...]",
        "c.T[...].Parse-range1",
        "c.T.Parse-fm",
    ] {
        assert_eq!(frame(&roots, "/t/a.go", name, None).function, "Parse", "{name}");
    }
    let owners = ["/t/m/a.go", "/t/m/vendor/x/a.go", "/t/a_test.go", "/r/0_stakeout_probe.go"]
        .map(|path| frame(&roots, path, "f", None).owner);
    assert_eq!(owners, [Owner::Target, Owner::Library, Owner::Caller, Owner::Library]);
}
