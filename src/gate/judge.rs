//! The gate's checks, in order.

use std::time::Duration;

use anyhow::Result;

use super::subject::{Run, Subject};
use crate::base::text;
use crate::record::{Check, CheckStatus, Expect, GateReport, Reason, Reproducer, Verdict};
use crate::sandbox::{End, Sandbox};
use crate::toolchain::cargo::{Profile, Project};

const RUNS: usize = 3;
const KEPT_OUTPUT: usize = 4000;
/// A hang must outlast its control this many times over, so that a busy machine makes no finding.
const HANG_FACTOR: u32 = 10;
const SHORTEST_HANG: Duration = Duration::from_secs(1);
const LONGEST_HANG: Duration = Duration::from_mins(5);

pub fn judge(sandbox: &Sandbox, project: &Project, reproducer: &Reproducer) -> Result<GateReport> {
    let mut checks = Checks::default();
    let subject = match Subject::build(sandbox, project, reproducer, Profile::Release)? {
        Ok(subject) => subject,
        Err(failure) => {
            let (reason, detail) = if failure.for_private_access {
                (
                    Reason::PrivateAccess,
                    "it needs `unsafe` or something private, which no ordinary caller has",
                )
            } else {
                (Reason::DoesNotBuild, "it does not compile against the target")
            };
            return Ok(checks.reject("builds", reason, detail, &failure.errors));
        }
    };
    checks.pass("builds", "outside the target, in its release profile");

    let trial = match Trial::hold(&subject, reproducer)? {
        Ok(trial) => trial,
        Err(control) => {
            let detail = format!("on the harmless input the program {}", control.describe());
            return Ok(checks.reject(
                "control",
                Reason::ControlFailed,
                &detail,
                &control.finished.output(),
            ));
        }
    };
    checks.pass("control", &format!("passed {RUNS} of {RUNS} times"));

    let failed = trial.failed_runs();
    let Some(run) = failed.first() else {
        return Ok(match fails_in_debug(sandbox, project, reproducer)? {
            Some(run) => {
                let detail = format!(
                    "it passes as the target ships; only in a debug build it {}",
                    run.describe()
                );
                checks.reject("fails", Reason::DebugOnly, &detail, &run.finished.output())
            }
            None => {
                let detail = format!("it exited 0 all {RUNS} times");
                checks.reject(
                    "fails",
                    Reason::DidNotFail,
                    &detail,
                    &trial.runs[0].finished.output(),
                )
            }
        });
    };
    let output = run.finished.output();
    let as_stated = failed.iter().filter(|run| subject.mismatch(run).is_none()).count();
    match subject.mismatch(run) {
        Some(mismatch) if as_stated == 0 => {
            return Ok(checks.reject("fails", Reason::WrongFailure, &mismatch, &output));
        }
        _ if as_stated < RUNS => {
            let detail = format!("it failed in the stated way only {as_stated} of {RUNS} times");
            return Ok(checks.reject("fails", Reason::Flaky, &detail, &output));
        }
        _ => checks.pass("fails", &format!("in the stated way, {RUNS} of {RUNS} times")),
    }

    if !subject.uses_target {
        return Ok(checks.reject(
            "in-target",
            Reason::NotInTarget,
            "it never uses the target",
            &output,
        ));
    }
    if reproducer.spec.expect == Expect::WrongResult {
        checks.pass("in-target", "it uses the target; the comparison is its own");
        return Ok(checks.accept("reported a wrong result", run));
    }
    let in_debug;
    let placed = match failed.iter().find(|run| run.origin().is_none()) {
        None => *run,
        Some(stray) => {
            // A target function that ends in a call leaves no frame in a release build. In a debug build it does.
            in_debug = fails_in_debug(sandbox, project, reproducer)?;
            let is_placed = |debug: &&Run| debug.origin().is_some() && debug.fails_as(stray);
            let Some(debug) = in_debug.as_ref().filter(is_placed) else {
                let detail = format!("the program {}", stray.describe());
                return Ok(checks.reject(
                    "in-target",
                    Reason::NotInTarget,
                    &detail,
                    &stray.finished.output(),
                ));
            };
            debug
        }
    };
    checks.pass("in-target", &format!("it {}", placed.describe()));
    let run = Run { failure: placed.failure.clone(), finished: run.finished.clone() };
    Ok(checks.accept(&run.describe(), &run))
}

/// The runs on the failing input, each made after a control run that passed.
struct Trial {
    runs: Vec<Run>,
}

impl Trial {
    /// The inner error is a control run that failed.
    fn hold(subject: &Subject, reproducer: &Reproducer) -> Result<Result<Self, Run>> {
        let spec = &reproducer.spec;
        let mut runs = Vec::new();
        for _ in 0..RUNS {
            let time = reproducer.timeout.max(SHORTEST_HANG);
            let mut control = subject.run(&spec.control_args, time)?;
            if control.finished.end == End::TimedOut {
                // The machine may have been busy, and a rejection is final.
                control = subject.run(&spec.control_args, time * 2)?;
            }
            if !control.finished.succeeded() {
                return Ok(Err(control));
            }
            let time = time.max((control.finished.elapsed * HANG_FACTOR).min(LONGEST_HANG));
            runs.push(subject.run(&spec.args, time)?);
        }
        Ok(Ok(Self { runs }))
    }

    fn failed_runs(&self) -> Vec<&Run> {
        self.runs.iter().filter(|run| !run.finished.succeeded()).collect()
    }
}

fn fails_in_debug(
    sandbox: &Sandbox,
    project: &Project,
    reproducer: &Reproducer,
) -> Result<Option<Run>> {
    let subject = match Subject::build(sandbox, project, reproducer, Profile::Debug) {
        Ok(Ok(subject)) => subject,
        // What ships has already passed, and that stands whether or not a debug build can be made.
        Err(error) if crate::toolchain::Blocked::behind(&error).is_none() => return Err(error),
        _ => return Ok(None),
    };
    let run = subject.run(&reproducer.spec.args, reproducer.timeout)?;
    Ok((!run.finished.succeeded() && subject.mismatch(&run).is_none()).then_some(run))
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn pass(&mut self, name: &str, detail: &str) {
        self.0.push(Check {
            name: name.to_owned(),
            status: CheckStatus::Passed,
            detail: detail.to_owned(),
        });
    }

    fn accept(self, what: &str, run: &Run) -> GateReport {
        GateReport {
            verdict: Verdict::Reproduced,
            reason: None,
            detail: format!("the program {what}, {RUNS} of {RUNS} times, and its control passed"),
            signature: run.failure.as_ref().and_then(|failure| failure.signature()),
            checks: self.0,
            location: run.origin().cloned(),
            output: text::clip(&run.finished.output(), KEPT_OUTPUT),
        }
    }

    fn reject(mut self, name: &str, reason: Reason, detail: &str, output: &str) -> GateReport {
        self.0.push(Check {
            name: name.to_owned(),
            status: CheckStatus::Failed,
            detail: detail.to_owned(),
        });
        let output = text::clip(output.trim_end(), KEPT_OUTPUT);
        GateReport { checks: self.0, output, ..GateReport::refusal(reason, detail.to_owned()) }
    }
}
