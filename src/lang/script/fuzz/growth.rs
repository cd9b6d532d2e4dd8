//! Times a search's calls on long inputs. These come from the cases that the search kept, and from the
//! regular expressions that are slow by themselves.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use super::backend::{Replayer, size};
use super::failure::{Failure, Kind};
use super::patterns::Pattern;
use super::program::{Program, Run, SIZE};
use super::runner::{Execution, Oracle, Runner, Step, Traced};
use super::value::{self, Case, Value};
use super::{slow_patterns, write_up};
use crate::fuzz::growth::{self, Candidate, Cost, LIMIT, Meter};
use crate::fuzz::pump::{self, Pump, Pumps};
use crate::fuzz::rank::is_setting;
use crate::fuzz::{Backend, Limits, Replayed, SHRINKING_TIMEOUT, WriteUp, spread};
use crate::lang::script::Runtime;
use crate::record::{Id, Trigger};

const MOST_CASES: usize = 80;
const MOST_TRACED: usize = 400;
const MOST_PUMPS: usize = 1500;
const MOST_PUMPS_IN_CHANGE: usize = 100;
/// How many smaller cases are tried at each step of shrinking.
const MOST_SMALLER: usize = 14;
/// Half the time that a case must take for its growth to count.
const STILL_SLOW: Duration = Duration::from_millis(40);

/// A text or bytes in a case, by its index in [`value::all_in`].
#[derive(Clone)]
pub struct Site {
    case: Rc<Case>,
    index: usize,
    is_bytes: bool,
    is_setting: bool,
}

pub struct Timer<'a> {
    replayer: &'a Replayer<'a>,
    runtime: &'static Runtime,
    runner: Runner<'a>,
    tracer: Runner<'a>,
    keeps_hangs: bool,
    /// The cases that overflowed the stack, ran out of memory or faulted.
    pub failures: Vec<(Case, Failure)>,
}

/// Each text and each run of bytes in a case, with the name of its call and parameter.
pub fn sites(case: &Case) -> Vec<(Site, String, String)> {
    let shared = Rc::new(case.clone());
    let arguments = case.iter().flat_map(|call| call.arguments.iter().map(move |one| (call, one)));
    let values = arguments.flat_map(|(call, one)| {
        one.value.with_parts().into_iter().map(move |part| (call, one, part))
    });
    let site =
        |(index, (call, argument, value)): (usize, (&value::Call, &value::Argument, &Value))| {
            let (text, is_bytes) = match value {
                Value::Text(text) => (text.clone(), false),
                Value::Bytes(bytes) => (pump::from_bytes(bytes), true),
                _ => return None,
            };
            // An option is the program's own choice, and not data.
            (!argument.optional || call.arguments.first() == Some(argument)).then_some(())?;
            let is_setting = is_setting(&argument.name);
            Some((
                Site { case: shared.clone(), index, is_bytes, is_setting },
                text,
                format!("{}:{}", call.name, argument.name),
            ))
        };
    values.enumerate().filter_map(site).collect()
}

impl<'a> Timer<'a> {
    pub fn new(replayer: &'a Replayer<'a>) -> Self {
        let runner = Runner::new(replayer.driver, &Oracle::None, Traced::Time, None);
        Self {
            replayer,
            runtime: replayer.driver.project.runtime(),
            runner,
            tracer: Runner::new(replayer.driver, &Oracle::None, Traced::Patterns, None),
            keeps_hangs: false,
            failures: Vec::new(),
        }
    }

    /// The inputs to time. `files` are those that the search ran.
    pub fn candidates(
        &mut self,
        corpus: &[Case],
        files: &[String],
        pass: u32,
    ) -> Result<Vec<Candidate<Site>>> {
        let mut corpus =
            Vec::from_iter(corpus.iter().filter(|case| !sites(case).is_empty()).cloned());
        corpus.sort_by_cached_key(size);
        let (traced, until) = (
            spread(corpus.iter().cloned(), MOST_TRACED),
            self.replayer.context.until(growth::time(pass)),
        );
        let users = slow_patterns::users(self.replayer, &traced, files, until)?;
        let mut of_patterns =
            slow_patterns::candidates(self.replayer, &mut self.runner, users, until)?.into_iter();
        let mut of_inputs = self.of_inputs(&corpus, MOST_PUMPS).into_iter();
        // Both kinds get a share, however little time there is.
        let next = || {
            Some(Vec::from_iter(of_patterns.by_ref().take(3).chain(of_inputs.next())))
                .filter(|some| !some.is_empty())
        };
        Ok(std::iter::from_fn(next).flatten().collect())
    }

    /// Runs long inputs only for their failures, hangs included.
    pub fn look_for_failures(&mut self, cases: &[Case], seconds: f64) -> Result<()> {
        self.keeps_hangs = true;
        let candidates = self.of_inputs(cases, MOST_PUMPS_IN_CHANGE);
        let until = self.replayer.context.until(Duration::from_secs_f64(seconds + 1.0));
        growth::screen(self, &candidates, self.runtime.scale, until).map(drop)
    }

    fn of_inputs(&self, corpus: &[Case], most: usize) -> Vec<Candidate<Site>> {
        let mut pumps = Pumps::new(self.replayer.context.seed);
        for (site, text, parameter) in spread(corpus, MOST_CASES).into_iter().flat_map(sites) {
            pumps.add(&text, site.is_bytes, &parameter, &site);
        }
        let candidate = |(site, pump): (Site, Pump)| {
            let dedup = format!(
                "{}:growth-{}",
                write_up::subject(&site.case),
                Id::of(pump.shape()).short()
            );
            Candidate { site, pump, dedup, is_distinct: false }
        };
        pumps.best(most).into_iter().map(candidate).collect()
    }

    fn case(&self, Candidate { site, pump, .. }: &Candidate<Site>, size: &str) -> Case {
        let mut case = Case::clone(&site.case);
        value::replace(
            &mut case,
            site.index,
            Value::Pumped((self.runtime.write_pump)(pump, site.is_bytes, size)),
        );
        case
    }

    /// Leaves out the calls and the options without which a case is still slow.
    fn shrink(&self, case: Case) -> Result<Run> {
        let (mut run, mut tried) = (Run::from(case.clone()), vec![Run::from(case)]);
        let count = |case: &Case| case.len() + value::all_in(case).len();
        let has_input =
            |case: &Case| value::all_in(case).iter().any(|one| matches!(one, Value::Pumped(_)));
        while !tried.is_empty() {
            let replayed = self.replayer.replay(&tried, Limits::of(STILL_SLOW))?;
            tried.drain(..replayed.len().max(1));
            let slow = replayed.into_iter().find_map(|one| match one {
                Replayed::Failed(run, failure)
                    if failure.kind == Kind::Hang && has_input(&run.case) =>
                {
                    Some(run)
                }
                _ => None,
            });
            if let Some(slow) = slow {
                run = slow;
                let fewer = value::simpler_cases(&run.case)
                    .into_iter()
                    .filter(|case| count(case) < count(&run.case));
                tried = fewer.filter(has_input).take(MOST_SMALLER).map(Run::from).collect();
            }
        }
        Ok(run)
    }

    fn cost(&mut self, case: Case, execution: &Execution) -> Cost {
        let is_fatal =
            |kind| matches!(kind, Kind::Overflow | Kind::Memory | Kind::Signal | Kind::Hang);
        let failed = execution.steps.iter().enumerate().find_map(|(at, step)| match step {
            Step::Failed(failure) if is_fatal(failure.kind) => Some((at, failure)),
            _ => None,
        });
        let Some((at, failure)) = failed else {
            let has_waited = execution.steps.iter().any(|step| matches!(step, Step::Waited));
            return if has_waited {
                Cost::Failed
            } else {
                Cost::Took(Duration::try_from_secs_f64(execution.seconds).unwrap_or_default())
            };
        };
        if failure.kind != Kind::Hang || self.keeps_hangs {
            self.failures.push((case[..=at].to_vec(), (**failure).clone()));
        }
        if failure.kind == Kind::Hang { Cost::TooLong } else { Cost::Failed }
    }
}

impl Meter for Timer<'_> {
    type Site = Site;

    fn measure(&mut self, runs: &[(&Candidate<Site>, usize)]) -> Result<Vec<Cost>> {
        let cases = Vec::from_iter(
            runs.iter().take(16).map(|(candidate, size)| self.case(candidate, &size.to_string())),
        );
        let executions = self.runner.run(&cases, LIMIT)?;
        Ok(cases
            .into_iter()
            .zip(executions)
            .map(|(case, execution)| self.cost(case, &execution))
            .collect())
    }

    /// An input that was made for one slow pattern often meets another first.
    fn blame(
        &mut self,
        candidate: &Candidate<Site>,
        size: usize,
    ) -> Result<Option<Candidate<Site>>> {
        let case = self.case(candidate, &size.to_string());
        let stopped = self.tracer.run(&[case], STILL_SLOW)?.pop();
        let is_slow = |one: &Pattern| candidate.is_distinct || slow_patterns::is_slow(one);
        let Some(pattern) = stopped.and_then(|one| one.running).filter(is_slow) else {
            return Ok(Some(candidate.clone()));
        };
        let dedup = slow_patterns::key(&pattern);
        let is_new = !self.replayer.context.known.contains(&dedup);
        Ok(is_new.then(|| Candidate { dedup, is_distinct: true, ..candidate.clone() }))
    }

    fn write_up(&self, candidate: &Candidate<Site>, size: usize) -> Result<WriteUp> {
        let (replayer, original) = (self.replayer, Run::from(Case::clone(&candidate.site.case)));
        let others = Vec::from_iter(
            [original.clone()].into_iter().chain(replayer.harmless(&original)).take(20),
        );
        let control = replayer
            .replay(&others, Limits::of(SHRINKING_TIMEOUT))?
            .into_iter()
            .find_map(|one| match one {
                Replayed::Passed(run) => Some(run),
                _ => None,
            });
        let Run { mut case, uses } =
            self.shrink(self.case(candidate, &(size / self.runtime.scale.margin).to_string()))?;
        let at = value::all_in(&case).iter().position(|one| matches!(one, Value::Pumped(_)));
        let input = (self.runtime.write_pump)(&candidate.pump, candidate.site.is_bytes, SIZE);
        value::replace(&mut case, at.unwrap_or_default(), Value::Pumped(input));
        let project = replayer.driver.project;
        let mut write_up =
            growth::write_up(format!("`{}`", write_up::subject(&case)), size, project.toolchain());
        if candidate.site.is_setting {
            write_up.trigger = Some(Trigger::Argument);
        }
        let program = Program {
            oracle: &Oracle::None,
            imported: &replayer.catalogue.imported,
            failure: &Failure { kind: Kind::Hang, ..Failure::default() },
            is_growth: true,
            failing: Run { case, uses },
            control: control.unwrap_or_default(),
        };
        Ok(write_up::with_calls(write_up, &program, project))
    }
}
