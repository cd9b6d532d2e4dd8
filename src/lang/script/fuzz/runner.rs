//! Runs cases in a driver that stays alive between batches, and starts it again if a case ends its process.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::driver::{Driver, Event, Extras, Process, complaint};
use super::excuses;
use super::failure::{Failure, Kind};
use super::patterns::Pattern;
use super::value::{Call, Case, Name};
use crate::sandbox::{End, Finished};

/// How many times a run of many cases goes on after one that ends the process.
pub const MOST_DEATHS: usize = 3;
const LIFETIME: Duration = Duration::from_hours(6);
/// How long a batch may take beyond its own limits. It has to load the target in that time.
const SPARE_TIME: Duration = Duration::from_secs(45);
const LONGEST_RUN: Duration = Duration::from_secs(45);
const LARGEST_BATCH: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "of", rename_all = "snake_case")]
pub enum Oracle {
    None,
    /// The named function must undo the call.
    RoundTrip(Name),
    /// Each case gets fresh modules, and these functions must still return distinct ids after it.
    State(Vec<Name>),
}

/// The cases whose coverage the driver reports, or what it reports in its place.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Traced {
    None,
    Each,
    /// Those that reach new code, or take a new path near a change.
    New,
    /// The processor time of each case.
    Time,
    /// The regular expressions that each case runs.
    Patterns,
    /// The last call's result as JSON, or its error.
    Answer,
}

/// How a case ran. It goes on after a call that does not return, unless that was its first or was slow.
#[derive(Default, Deserialize)]
pub struct Execution {
    pub steps: Vec<Step>,
    /// The oracle's verdict, if there is one. It is `Stopped` if the check was inconclusive.
    pub check: Option<Step>,
    #[serde(default)]
    pub seconds: f64,
    #[serde(default)]
    pub patterns: Vec<Pattern>,
    /// The pattern that was running when the case was stopped.
    pub running: Option<Pattern>,
    pub answer: Option<String>,
    pub error: Option<String>,
    #[serde(skip)]
    pub coverage: Coverage,
    /// Whether the case ended the process. It is not known which call did, so the steps blame the last.
    #[serde(skip)]
    pub has_died: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Returned(Use),
    /// The target's own code rejected the input on purpose.
    Refused,
    Waited,
    /// The call ended for this reason, which shows no bug in the target.
    Stopped(String),
    Failed(Box<Failure>),
}

/// What had to be done with a call's result for its code to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Use {
    #[default]
    Plain,
    Drain,
    Await,
}

#[derive(Default, Deserialize)]
pub struct Coverage {
    /// The number of coverage points that the case reached, and whether any is new.
    pub points: u64,
    pub is_new: bool,
    /// Whether the case took a new path through the changed definitions, and whether that has a changed line.
    pub is_near: bool,
    pub is_hit: bool,
}

/// The end of a batch.
#[derive(Deserialize)]
pub struct Totals {
    cpu_seconds: f64,
    edges: u64,
    /// The lines that have run, if there are new ones.
    lines: Option<BTreeMap<String, Vec<u32>>>,
}

pub struct Runner<'a> {
    pub driver: &'a Driver<'a>,
    request: Json,
    process: Option<Process>,
    /// How many times a case has ended the process, and how many of those were no failure of the target.
    pub deaths: usize,
    pub breakdowns: usize,
    /// How the process last ended.
    pub complaint: String,
    pub cpu_seconds: f64,
    pub edges: u64,
    pub lines: BTreeMap<String, Vec<u32>>,
}

impl<'a> Runner<'a> {
    /// `focus` has the lines in and near a change. With it, and in a search, Node runs calls `untimed` until
    /// one is slow. That is much faster, but the slow one ends the process and has to be run again.
    pub fn new(
        driver: &'a Driver<'a>,
        oracle: &Oracle,
        traced: Traced,
        focus: Option<Json>,
    ) -> Self {
        let request = json!({
            "mode": "execute", "oracle": oracle, "traced": traced, "untimed": focus.is_some() || matches!(traced, Traced::New),
            "focus": focus.unwrap_or_else(|| json!({"edited": {}, "near": {}})),
        });
        let (deaths, breakdowns, complaint, cpu_seconds, edges, lines) = Default::default();
        Self {
            driver,
            request,
            process: None,
            deaths,
            breakdowns,
            complaint,
            cpu_seconds,
            edges,
            lines,
        }
    }

    /// Runs cases in order, with `timeout` of CPU time for each call. The driver stops early once it has
    /// taken a while.
    pub fn run(&mut self, cases: &[Case], timeout: Duration) -> Result<Vec<Execution>> {
        let cases = &cases[..cases.len().min(LARGEST_BATCH)];
        let mut executions = Vec::new();
        while executions.is_empty() && !cases.is_empty() {
            let Some((index, finished)) = self.exchange(cases, timeout, &mut executions)? else {
                break;
            };
            let was_untimed = std::mem::replace(&mut self.request["untimed"], false.into()) == true;
            if was_untimed && finished.end == End::Exited(128 + libc::SIGVTALRM) {
                continue;
            }
            let fatal = fatal_failure(&finished).filter(|_| index < cases.len());
            self.complaint = complaint(&finished);
            self.deaths += 1;
            self.breakdowns += usize::from(fatal.is_none());
            if let Some(case) = cases.get(index) {
                let last =
                    fatal.map_or_else(|| Step::Stopped(self.complaint.clone()), Step::Failed);
                let steps =
                    (1..case.len()).map(|_| Step::Returned(Use::Plain)).chain([last]).collect();
                let died = Execution { steps, has_died: true, ..Execution::default() };
                executions.splice(index..executions.len().min(index + 1), [died]);
            }
        }
        executions.iter_mut().zip(cases).for_each(|(execution, case)| execution.annotate(case));
        Ok(executions)
    }

    /// Runs all the cases, unless they take very long or keep ending the process.
    pub fn run_all(&mut self, cases: &[Case], timeout: Duration) -> Result<Vec<Execution>> {
        let (mut all, until, deaths) = (Vec::new(), Instant::now() + LONGEST_RUN, self.deaths);
        while Instant::now() < until && self.deaths <= deaths + MOST_DEATHS {
            match self.run(&cases[all.len()..], timeout)? {
                more if more.is_empty() => break,
                more => all.extend(more),
            }
        }
        Ok(all)
    }

    /// Sends one batch, and collects the answers. If the process ends, it returns the index of the case that was
    /// running, and how it ended.
    fn exchange(
        &mut self,
        cases: &[Case],
        timeout: Duration,
        executions: &mut Vec<Execution>,
    ) -> Result<Option<(usize, Finished)>> {
        #[derive(Serialize)]
        struct Batch<'a> {
            cases: &'a [Case],
            timeout: f64,
        }
        let mut process = match self.process.take() {
            Some(process) => process,
            None => self.driver.start(self.request.clone(), LIFETIME, Extras::default())?,
        };
        process
            .send(&Batch { cases, timeout: timeout.as_secs_f64() }, 10 * timeout + SPARE_TIME)?;
        let mut rerun = None;
        while let Some(event) = process.receive() {
            match event {
                Event::Rerun(index) if index < executions.len() => rerun = Some(index),
                Event::Ran(execution) if executions.len() < cases.len() => {
                    executions.push(execution)
                }
                Event::Covered(index, coverage) if index < executions.len() => {
                    executions[index].coverage = coverage;
                }
                Event::Done(Totals { cpu_seconds, edges, lines }) => {
                    self.cpu_seconds += cpu_seconds;
                    self.edges = self.edges.max(edges);
                    for (file, lines) in lines.unwrap_or_default() {
                        let all = self.lines.entry(file).or_default();
                        all.extend(lines);
                        all.sort_unstable();
                        all.dedup();
                    }
                    self.process = Some(process);
                    return Ok(None);
                }
                _ => break,
            }
        }
        Ok(Some((rerun.unwrap_or(executions.len()), process.finish()?)))
    }
}

/// The failure with which a case killed the process, if that is how it ended.
fn fatal_failure(finished: &Finished) -> Option<Box<Failure>> {
    let (kind, name) = match finished.end {
        End::TimedOut => (Kind::Hang, ""),
        End::TooMuchMemory(_) => (Kind::Memory, ""),
        // When V8 runs out of memory, it aborts with a message that has this word.
        End::Exited(129..) if finished.stderr.contains("JavaScript") => (Kind::Memory, ""),
        End::Exited(status) => match status - 128 {
            libc::SIGVTALRM => (Kind::Hang, ""),
            libc::SIGSEGV => (Kind::Signal, "SIGSEGV"),
            libc::SIGABRT => (Kind::Signal, "SIGABRT"),
            libc::SIGFPE => (Kind::Signal, "SIGFPE"),
            _ => return None,
        },
        _ => return None,
    };
    Some(Failure { kind, name: name.to_owned(), ..Failure::default() }.into())
}

impl Execution {
    /// Names the call of each failure, and applies the rules that excuse an exception.
    fn annotate(&mut self, case: &[Call]) {
        self.steps.truncate(case.len());
        let steps =
            (1..).zip(&mut self.steps).chain(self.check.iter_mut().map(|one| (case.len(), one)));
        for (end, step) in steps {
            let (Step::Failed(failure), Some(call)) = (step, case[..end].last()) else { continue };
            failure.callee = call.name.to_string();
            if failure.file.is_empty() && failure.function.is_empty() {
                failure.function.clone_from(&failure.callee);
            }
            failure.excuse =
                failure.excuse.take().or_else(|| excuses::excuse(failure, &case[..end]));
        }
    }

    /// The first call that did not return, or else an oracle that did not pass.
    pub fn obstacle(&self) -> Option<&Step> {
        self.steps.iter().chain(&self.check).find(|step| !matches!(step, Step::Returned(_)))
    }

    pub fn passed(&self) -> bool {
        self.obstacle().is_none()
    }

    pub fn failure(&self) -> Option<&Failure> {
        if let Some(Step::Failed(failure)) = self.obstacle() { Some(failure) } else { None }
    }

    /// What was done with the result of each call before the first that did not return.
    pub fn uses(&self) -> Vec<Use> {
        let used = |step: &Step| if let Step::Returned(used) = step { Some(*used) } else { None };
        self.steps.iter().map_while(used).collect()
    }
}
