//! Measures whether a program's processor time grows faster than its input. The machine's load does not
//! change processor time much, and only ratios between sizes count.

use std::time::Duration;

use anyhow::{Context, Result};

use super::subject::{RunOptions, Subject};
use crate::record::Input;
use crate::sandbox::{End, MachineFailure};
use crate::toolchain::Run;

/// The first size that is tried is the stated one, halved this many times.
const HALVINGS: u32 = 6;
/// Less processor time than this shows nothing.
const LEAST_TIME: Duration = Duration::from_secs(1);
/// The most by which a sampled processor time falls short of the true one.
const SAMPLING_ERROR: Duration = Duration::from_millis(60);
/// The factors by which the time must exceed that of half the size and of a quarter. They are 2 and 4 if
/// the time is linear, and 4 and 16 if it is quadratic.
const FACTORS: [f64; 2] = [2.8, 7.0];
/// The limit on the run at size 1, which is taken to be the cost of starting.
const LONGEST_START: Duration = Duration::from_secs(20);
/// How many times its limit on processor time a run may take by the clock.
const CLOCK_FACTOR: u32 = 30;

/// Runs the program at rising sizes, and returns the runs that decide: one that failed otherwise, the
/// largest if all passed, or two that used far more time than the smaller sizes predict.
pub fn measure(subject: &Subject) -> Result<Vec<Run>> {
    let largest = subject.case.reproducer.spec.size().context("the reproducer has no size")?;
    let mut run = run_at(subject, 1, LONGEST_START, None)?;
    let start = run.finished.cpu_time;
    let mut times: Vec<(u64, Duration)> = vec![(1, Duration::ZERO)];
    let mut halvings = HALVINGS.min(largest.ilog2() - 1);
    while run.passed() {
        let (size, limit) = (largest >> halvings, start + limit_after(&times));
        let next = run_at(subject, size, limit, None)?;
        // A first size that is already slow has no smaller one to be compared with.
        if next.finished.end == End::TimedOut && times.len() == 1 && size >= 8 {
            halvings += 2;
            continue;
        }
        run = next;
        if run.finished.end == End::TimedOut {
            // The second run samples the stack, which costs time and so is left out of the measurement.
            let mut sampled = run_at(subject, size, limit, Some(run.finished.elapsed / 2))?;
            if !sampled.passed() {
                if let Some(failure) =
                    sampled.failure.as_mut().filter(|_| sampled.finished.end == End::TimedOut)
                {
                    failure.message = describe(size, limit - start, &times);
                    run.failure = Some(failure.clone());
                }
                return Ok(vec![sampled, run]);
            }
            // This size is on the edge of its limit, so the next one decides.
            run = sampled;
        }
        times.push((size, run.finished.cpu_time.saturating_sub(start)));
        let Some(fewer) = halvings.checked_sub(1) else { break };
        halvings = fewer;
    }
    Ok(vec![run])
}

/// The time from which the next size shows growth, given the times of the sizes before it.
fn limit_after(times: &[(u64, Duration)]) -> Duration {
    let earlier = times.iter().rev().zip(FACTORS);
    earlier
        .map(|((_, time), factor)| (*time + SAMPLING_ERROR).mul_f64(factor))
        .fold(LEAST_TIME, Duration::max)
}

fn describe(size: u64, time: Duration, earlier: &[(u64, Duration)]) -> String {
    let earlier = earlier.iter().rev().take(2);
    let earlier = earlier.map(|(size, time)| format!("{:.2} s at {size}", time.as_secs_f64()));
    format!(
        "used over {:.2} s of processor time at size {size}, after {}",
        time.as_secs_f64(),
        Vec::from_iter(earlier).join(" and ")
    )
}

fn run_at(
    subject: &Subject,
    size: u64,
    limit: Duration,
    patience: Option<Duration>,
) -> Result<Run> {
    let Input { mut args, stdin } = subject.case.reproducer.input();
    args.pop();
    args.push(size.to_string());
    let input = Input { args, stdin };
    let options = RunOptions::of_failure(&input, limit * CLOCK_FACTOR);
    let run = subject.run(RunOptions { cpu_limit: Some(limit), patience, ..options })?;
    if run.finished.end == End::TimedOut && run.finished.cpu_time < limit {
        let why = "the program got too little processor time for its growth to be measured; \
            if it waits on purpose, use `hang`";
        return Err(MachineFailure(why.into()).into());
    }
    Ok(run)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Whether any of seven sizes reaches its limit, if each measured time is short by `error` seconds.
    fn shows_growth(largest_time: f64, cost: fn(f64) -> f64, error: f64) -> bool {
        let mut times = vec![(1, Duration::ZERO)];
        (0..=HALVINGS).any(|step| {
            let time =
                largest_time * cost(f64::from(1024 << step)) / cost(f64::from(1024 << HALVINGS));
            let is_over = Duration::from_secs_f64(time) >= limit_after(&times);
            times.push((1 << step, Duration::from_secs_f64((time - error).max(0.0))));
            is_over
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn quadratic_time_shows_growth_and_sorting_does_not(time in 1.5..60.0, error in 0.0..0.06) {
            prop_assert!(shows_growth(time, |size| size * size, error));
            prop_assert!(!shows_growth(time, |size| size * size.ln(), error));
        }
    }
}
