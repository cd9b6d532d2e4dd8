//! Runs the control and the failing input together or in turn, so that both meet the same machine.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::subject::{RunOptions, Subject};
use crate::base::host;
use crate::lang;
use crate::record::{Expect, Input, Reason};
use crate::sandbox::End;
use crate::toolchain::{Blocked, Refusal, Run};

pub const RUNS: usize = 3;
/// Of a race's runs, this many must fail.
const LEAST_INTERMITTENT: usize = 2;
/// A wrong result is the program's word alone, and a tossed coin gives three in a row too often.
const RUNS_OF_A_COMPARISON: usize = 12;
const TIME_FOR_MORE_RUNS: Duration = Duration::from_secs(3);
const LONGEST_RACE: Duration = Duration::from_mins(10);
/// A hang must outlast its control this many times over, so that a busy machine makes no finding.
const HANG_FACTOR: u32 = 10;
const SHORTEST_HANG: Duration = Duration::from_secs(1);
const LONGEST_HANG: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Trial {
    pub controls: usize,
    /// The runs that failed in the stated way.
    pub as_stated: Vec<Run>,
    pub failed_otherwise: Vec<Run>,
    pub passed: Vec<Run>,
}

impl Trial {
    /// The error is a [`Refusal`] if a control failed.
    pub fn hold(subject: &Subject) -> Result<Self> {
        let (reproducer, started) = (subject.case.reproducer, Instant::now());
        let input = reproducer.input();
        let mut trial = Self::default();
        if subject.runs_side_by_side() {
            trial.run_side_by_side(subject, &input)?;
            if trial.is_over(subject, started.elapsed()) {
                return Ok(trial);
            }
        }
        let mut time = trial.control(subject)?;
        let mut unsampled = Vec::new();
        loop {
            let (run, is_sampled) = run_input(subject, RunOptions::of_failure(&input, time))?;
            let is_hang = run.finished.end == End::TimedOut;
            let before = time;
            if is_hang {
                time = trial.control(subject)?;
                // The machine has become busy, which may be all that this run shows.
                if time > 2 * before {
                    continue;
                }
            }
            let at = trial.as_stated.len();
            trial.add(subject, run);
            if !is_sampled {
                unsampled.extend(at..trial.as_stated.len());
            }
            if trial.is_over(subject, started.elapsed()) {
                trial.share_stack(subject, &unsampled)?;
                return Ok(trial);
            } else if !is_hang && (trial.controls < RUNS || reproducer.spec.runs.is_some()) {
                time = trial.control(subject)?;
            }
        }
    }

    /// Places the hangs that were not sampled, given by their positions, as a sampled one is placed.
    fn share_stack(&mut self, subject: &Subject, unsampled: &[usize]) -> Result<()> {
        let sampled = (0..self.as_stated.len()).find(|at| !unsampled.contains(at));
        if let Some(failure) = sampled.map(|at| self.as_stated[at].failure.clone()) {
            unsampled.iter().for_each(|at| self.as_stated[*at].failure = failure.clone());
        } else if unsampled.len() == self.runs() && subject.case.reproducer.spec.fix.is_none() {
            let detail = "it hangs, but ends whenever its stack is sampled, so the hang cannot be \
                placed; give a `fix`, or leave the timer signals alone";
            return Err(Blocked { reason: Reason::MachineFailed, detail: detail.to_owned() }.into());
        }
        Ok(())
    }

    /// Stops early at a run that is out of time.
    fn run_side_by_side(&mut self, subject: &Subject, input: &Input) -> Result<()> {
        let time = subject.case.reproducer.timeout.max(SHORTEST_HANG);
        let options = RunOptions::of_failure(input, time);
        while self.runs() < RUNS {
            let (run, control) = host::both(|| subject.run(options), || self.control(subject));
            let (_, run) = (control?, run?);
            // It may only have been short of a core, so it is judged in turn with its control.
            if run.finished.end == End::TimedOut {
                break;
            }
            self.add(subject, run);
        }
        Ok(())
    }

    fn add(&mut self, subject: &Subject, run: Run) {
        match () {
            () if run.passed() => self.passed.push(run),
            () if subject.fails_as_stated(&run) => self.as_stated.push(run),
            () => self.failed_otherwise.push(run),
        }
    }

    pub fn runs(&self) -> usize {
        self.as_stated.len() + self.failed_otherwise.len() + self.passed.len()
    }

    fn is_over(&self, subject: &Subject, elapsed: Duration) -> bool {
        let (spec, runs) = (&subject.case.reproducer.spec, self.runs());
        let is_too_good = spec.expect == Expect::WrongResult && self.as_stated.len() == runs;
        match spec.runs {
            _ if runs < RUNS => false,
            Some(most) => {
                self.as_stated.len() >= RUNS || runs >= most as usize || elapsed > LONGEST_RACE
            }
            None => !is_too_good || runs >= RUNS_OF_A_COMPARISON || elapsed > TIME_FOR_MORE_RUNS,
        }
    }

    pub fn is_steady_enough(&self, subject: &Subject) -> bool {
        match subject.case.reproducer.spec.runs {
            Some(_) => self.as_stated.len() >= LEAST_INTERMITTENT,
            None => self.as_stated.len() == self.runs(),
        }
    }

    /// Returns the time that the next run may take.
    fn control(&mut self, subject: &Subject) -> Result<Duration> {
        let reproducer = subject.case.reproducer;
        let time = reproducer.timeout.max(SHORTEST_HANG);
        let run = must_pass(
            subject,
            RunOptions::of_control(&reproducer.control(), time),
            "on the harmless input",
        )?;
        self.controls += 1;
        Ok(time.max((run.finished.elapsed * HANG_FACTOR).min(LONGEST_HANG)))
    }
}

/// Also returns whether the run was made as asked. Sampling interrupts a program with signals, so
/// a run that they may have ended does not count, and is made again without them.
fn run_input(subject: &Subject, options: RunOptions) -> Result<(Run, bool)> {
    let (spec, run) = (&subject.case.reproducer.spec, subject.run(options)?);
    let has_sampler = spec.expect == Expect::Hang && lang::conventions(spec.toolchain).is_timed;
    let may_be_ended = match run.finished.end {
        End::Exited(0) => run.finished.elapsed >= options.time / 2,
        end => matches!(end, End::Exited(_)),
    };
    match has_sampler && may_be_ended {
        true => Ok((subject.run(RunOptions { is_sampled: false, ..options })?, false)),
        false => Ok((run, true)),
    }
}

/// `when` starts the sentence that says why it did not.
pub fn must_pass(subject: &Subject, options: RunOptions, when: &str) -> Result<Run> {
    let mut run = subject.run(options)?;
    if run.finished.end == End::TimedOut {
        // The machine may have been busy, and a rejection is final.
        run = subject.run(RunOptions { time: options.time * 2, ..options })?;
    }
    if !run.passed() {
        let detail = format!("{when} the program {}", run.describe());
        return Err(Refusal::of(Reason::ControlFailed, detail, &run).into());
    }
    Ok(run)
}
