//! Searches in rounds of generated cases and then mutated ones, until no new code is reached.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::explore::{Parser, Request};
use super::failure::{Failure, Kind};
use super::generate::CaseGenerator;
use super::payloads;
use super::runner::{Execution, MOST_DEATHS, Oracle, Runner, Step};
use super::value::{self, Case, Name};
use crate::fuzz::{Fault, Results};

/// The CPU time after which a call is taken to hang, until triage has tried it for longer. The search of a
/// change has little time, and a shorter limit.
const TIMEOUT: Duration = Duration::from_millis(250);
const TIMEOUT_IN_CHANGE: Duration = Duration::from_millis(100);
/// How many slow calls end a search. That of a change must get past a hang that predates the change.
const MOST_SLOW: usize = 8;
const MOST_SLOW_IN_CHANGE: usize = 24;
/// How many rounds without new code end the search of a change that has: not entered a changed definition,
/// entered one, or run a changed line.
const QUIET_ROUNDS_IN_CHANGE: [usize; 3] = [3, 60, 25];
/// The time that a search always has to run what the language's own engine found.
const REPLAY_TIME: Duration = Duration::from_secs(2);
const BATCH: usize = 25;
const MOST_NEAR_CASES: usize = 400;
/// A search that has kept this many more cases goes on for one more round without new code.
const CASES_TO_A_ROUND: usize = 12;
const EXAMPLE: &str =
    "one of the target's own examples fails in the same way, as a test of a mistake does";
/// After this many failures with one cause, only a shrinking random sample of them is kept.
const FAILURES_WITH_A_CAUSE: usize = 25;
/// The first few failures with each wording are always kept, for this many wordings.
const FAILURES_WITH_A_WORDING: usize = 3;
const MOST_WORDINGS: usize = 100;
pub const REFUSES: &str = "it refuses some input on purpose";
const SIZE: &str = "the time or memory is what the caller asks for, so large numbers were left out";

pub struct Budget {
    pub until: Instant,
    pub executions: u64,
    pub cpu_seconds: f64,
    pub pass: u32,
}

pub struct Search<'a> {
    pub runner: Runner<'a>,
    generator: CaseGenerator<'a>,
    budget: Budget,
    pub found: Found,
}

#[derive(Default)]
pub struct Found {
    pub executions: u64,
    /// The executions of the language's own engine, besides those. It is `None` until that is started.
    pub explored: Option<u64>,
    /// The executions in which no call failed or was refused.
    pub passes: u64,
    /// The cases that reached new code.
    pub corpus: Vec<Case>,
    /// For each function, the first case in which it returned. It is that case's last call.
    pub harmless: BTreeMap<Name, Case>,
    pub suspects: Vec<(Case, Failure)>,
    /// The calls that showed no bug, each with the reason.
    pub asides: BTreeSet<(String, String)>,
    /// One case for each path through the changed definitions, and those of them that run a changed line.
    near: Vec<Case>,
    pub hits: Vec<Case>,
    /// How many failures each cause has had, and each wording of its message.
    causes: HashMap<String, usize>,
    wordings: HashMap<String, usize>,
    /// The causes of the exceptions that the target's own examples met.
    expected: BTreeSet<String>,
    slow: usize,
    /// How many failures were only the cost of a large number.
    large_sizes: usize,
    quiet_rounds: usize,
    /// Whether the language's own engine reached new code.
    has_explorer_gained: bool,
}

impl<'a> Search<'a> {
    pub fn new(runner: Runner<'a>, generator: CaseGenerator<'a>, budget: Budget) -> Self {
        Self { runner, generator, budget, found: Found::default() }
    }

    /// Searches from the `earlier` cases. Returns whether it was stopped while it still reached new code.
    pub fn run(&mut self, earlier: &[Case], results: &mut Results) -> Result<bool> {
        let examples = self.generator.examples();
        self.attempt(&examples)?;
        if !self.is_of_change() {
            let is_exception = |(_, failure): &mut (Case, Failure)| failure.kind == Kind::Exception;
            let Found { suspects, expected, .. } = &mut self.found;
            expected
                .extend(suspects.extract_if(.., is_exception).map(|(_, failure)| failure.cause()));
        }
        self.attempt(earlier)?;
        let (fresh, mutated) = match self.generator.plan.oracle {
            // Rounds are smaller, since fresh modules for each case are slow.
            Oracle::State(_) => (100, 100),
            _ if self.is_of_change() => (150, 450),
            _ => (200, 1000),
        };
        while !self.is_dry() && !self.is_stopped() {
            self.found.quiet_rounds += 1;
            for done in (0..fresh + mutated).step_by(BATCH) {
                if !self.is_stopped() {
                    let cases =
                        Vec::from_iter((0..BATCH).map(|_| self.draw(done < fresh, &examples)));
                    self.attempt(&cases)?;
                }
            }
            self.explore()?;
        }
        let Found { near, hits, quiet_rounds, slow, .. } = &self.found;
        let is_growing = match self.is_of_change() {
            true => !near.is_empty() && (hits.is_empty() || *quiet_rounds <= 1),
            false => !self.is_dry() || self.found.has_explorer_gained,
        };
        let is_stuck = *slow >= self.most_slow();
        if is_stuck {
            results.note_unfinished("the search was cut short, as many calls did not return");
        }
        self.try_payloads()?;
        let Runner { deaths, breakdowns, complaint, .. } = &self.runner;
        // An unexplained end of the driver leaves the audit of a change incomplete, even if the changed lines
        // ran.
        if self.is_of_change() && *breakdowns > 0 {
            results.note_missing(complaint);
        } else if *breakdowns > 0 || *deaths >= MOST_DEATHS {
            results.note_unfinished(complaint);
        }
        Ok(is_growing && !is_stuck && *deaths < MOST_DEATHS)
    }

    fn is_of_change(&self) -> bool {
        self.generator.focus.is_some()
    }

    fn most_slow(&self) -> usize {
        if self.is_of_change() { MOST_SLOW_IN_CHANGE } else { MOST_SLOW }
    }

    fn timeout(&self) -> Duration {
        if self.is_of_change() { TIMEOUT_IN_CHANGE } else { TIMEOUT }
    }

    fn is_stopped(&self) -> bool {
        Instant::now() >= self.budget.until
            || self.found.executions >= self.budget.executions
            || self.runner.cpu_seconds >= self.budget.cpu_seconds
            || self.found.slow >= self.most_slow()
            || self.runner.deaths >= MOST_DEATHS
    }

    fn is_dry(&self) -> bool {
        let Found { near, hits, quiet_rounds, .. } = &self.found;
        let nearness = usize::from(!near.is_empty()) + usize::from(!hits.is_empty());
        let per_pass =
            1 + self.generator.plan.then.len() / 8 + self.found.corpus.len() / CASES_TO_A_ROUND;
        match self.is_of_change() {
            true => *quiet_rounds >= QUIET_ROUNDS_IN_CHANGE[nearness],
            false => *quiet_rounds > per_pass * self.budget.pass.clamp(1, 10) as usize,
        }
    }

    /// Generates a case, or mutates one. Those that are nearest to a change are mutated most.
    fn draw(&mut self, is_fresh: bool, examples: &[Case]) -> Case {
        let Found { corpus, near, hits, .. } = &self.found;
        let liked = [self.generator.pick(&[hits, hits, near, corpus]), near, corpus];
        let liked = liked.into_iter().find(|cases| !cases.is_empty()).filter(|_| !is_fresh);
        match liked.and_then(|cases| self.generator.random.choice(cases)) {
            Some(case) => {
                let other = self.generator.random.choice(corpus).unwrap_or(case);
                self.generator.mutate(case, other)
            }
            None => self.generator.case(examples),
        }
    }

    /// Gives most of the time that is left to the language's own engine, once the function shows itself to be a
    /// parser.
    fn explore(&mut self) -> Result<()> {
        let CaseGenerator { plan, runtime, .. } = &self.generator;
        let is_plain = plan.oracle == Oracle::None && plan.then.is_empty() && !self.is_of_change();
        let is_due = runtime.explorer.is_some()
            && is_plain
            && self.found.explored.is_none()
            && !self.is_stopped();
        let Some(parser) = is_due.then(|| Parser::of(&self.found.corpus)).flatten() else {
            return Ok(());
        };
        let request = Request {
            time: self.budget.until.saturating_duration_since(Instant::now()) * 3 / 4,
            executions: self.budget.executions - self.found.executions,
            seed: self.generator.random.u32(..),
            words: self.generator.near_words(),
            files: self.runner.lines.keys().collect(),
        };
        let (cases, executions) = parser.explore(self.runner.driver, request)?;
        self.found.explored = Some(executions);
        self.budget.until = self.budget.until.max(Instant::now() + REPLAY_TIME);
        let known = self.found.corpus.len();
        self.attempt(&cases)?;
        self.found.has_explorer_gained = self.found.corpus.len() > known;
        Ok(())
    }

    /// Tries the cases that the search kept with hostile keys, paths and entities in them.
    fn try_payloads(&mut self) -> Result<()> {
        if self.generator.plan.oracle != Oracle::None {
            return Ok(());
        }
        let from = if self.is_of_change() { &self.found.hits } else { &self.found.corpus };
        let cases = payloads::within(from, self.generator.runtime);
        for (case, execution) in cases.iter().zip(self.runner.run_all(&cases, self.timeout())?) {
            let failure = execution
                .failure()
                .filter(|one| matches!(one.kind, Kind::Pollution | Kind::Escape));
            self.found.suspects.extend(failure.map(|failure| (case.clone(), failure.clone())));
        }
        Ok(())
    }

    fn attempt(&mut self, mut cases: &[Case]) -> Result<()> {
        while !cases.is_empty() && !self.is_stopped() {
            let left = (self.budget.executions - self.found.executions).min(BATCH as u64) as usize;
            let mut batch = cases[..cases.len().min(left)].to_vec();
            for case in batch.iter_mut().filter(|_| self.found.large_sizes >= 2) {
                value::change_large_numbers(case, |number| (number.len() % 16).to_string());
            }
            let executions = self.runner.run(&batch, self.timeout())?;
            cases = &cases[executions.len().max(1)..];
            for (case, execution) in batch.iter().zip(executions) {
                self.record(case, execution)?;
            }
        }
        Ok(())
    }

    fn record(&mut self, case: &Case, execution: Execution) -> Result<()> {
        self.found.executions += 1;
        self.found.passes += u64::from(execution.passed());
        let Execution { steps, check, mut coverage, has_died, .. } = execution;
        let is_conclusive = !has_died && matches!(check, None | Some(Step::Returned(_)));
        let slow_before = self.found.slow + self.found.large_sizes;
        // A call that did not return is left out of the cases that lead to later ones.
        let mut made = Vec::new();
        let steps = case.iter().map(Some).zip(steps).chain(check.map(|check| (None, check)));
        for (call, step) in steps {
            // What follows an accident may be only its effect. Under `--diff` the accident may be an old one.
            let is_last =
                !self.is_of_change() && matches!(&step, Step::Failed(one) if one.excuse.is_none());
            let so_far = || made.iter().copied().chain(call).cloned().collect();
            let why = match (step, call) {
                (Step::Returned(_), Some(call)) => {
                    if is_conclusive && !self.found.harmless.contains_key(&call.name) {
                        self.found.harmless.insert(call.name.clone(), so_far());
                        coverage.is_new = true;
                    }
                    made.push(call);
                    None
                }
                (Step::Returned(_), None) => None,
                (Step::Refused, _) => Some(REFUSES.to_owned()),
                (Step::Stopped(why), _) => Some(why),
                (Step::Waited, _) => {
                    self.found.slow += 1;
                    Some("it waits".to_owned())
                }
                (Step::Failed(failure), _) if failure.excuse.is_some() && !self.is_of_change() => {
                    failure.excuse
                }
                (Step::Failed(failure), _) => self.suspect(so_far(), *failure, coverage.is_near)?,
            };
            let what = || call.map(|call| call.name.to_string()).unwrap_or_default();
            self.found.asides.extend(why.map(|why| (what(), why)));
            if is_last {
                break;
            }
        }
        let found = &mut self.found;
        if found.slow + found.large_sizes > slow_before {
            return Ok(());
        }
        if coverage.is_new {
            found.quiet_rounds = 0;
            found.corpus.push(case.clone());
        }
        for (cases, fits) in
            [(&mut found.near, coverage.is_near), (&mut found.hits, coverage.is_hit)]
        {
            if fits && (cases.len() < MOST_NEAR_CASES || coverage.is_new) {
                cases.push(case.clone());
            }
        }
        Ok(())
    }

    /// Keeps a sample of the failures with one cause, or says why this one is no bug. Many are kept, since
    /// an old bug may fail at the same place as a new one.
    fn suspect(
        &mut self,
        case: Case,
        failure: Failure,
        is_new_path: bool,
    ) -> Result<Option<String>> {
        if (failure.kind.is_slow() || failure.kind == Kind::Overflow) && self.is_asked_for(&case)? {
            self.found.large_sizes += 1 + self.runner.deaths;
            return Ok(Some(SIZE.to_owned()));
        }
        let Found { causes, wordings, suspects, slow, expected, .. } = &mut self.found;
        *slow += usize::from(failure.kind.is_slow());
        let cause = failure.cause();
        if expected.contains(&cause) {
            return Ok(Some(EXAMPLE.to_owned()));
        }
        // One line can fail in several ways, and the common ones must not crowd out a rare one. The numbers
        // and the quoted parts of a message vary with the input.
        let unquoted: String = failure.message.split('\'').step_by(2).collect();
        let wording = cause.clone() + &unquoted.replace(|one: char| one.is_ascii_digit(), "");
        let has_room = wordings.len() < MOST_WORDINGS || wordings.contains_key(&wording);
        let is_rare = has_room && count(wordings, wording) <= FAILURES_WITH_A_WORDING;
        let share = FAILURES_WITH_A_CAUSE * if is_new_path { 5 } else { 1 };
        if self.generator.random.usize(..count(causes, cause)) < share || is_rare {
            suspects.push((case, failure));
        }
        Ok(None)
    }

    /// Whether a failure is only the cost of a large number that the caller passed. It is not if the case
    /// also fails with small numbers, or fails only with infinity.
    fn is_asked_for(&mut self, case: &Case) -> Result<bool> {
        let mut fails_with = |change: fn(&str) -> String| -> Result<Option<bool>> {
            let mut changed = case.clone();
            value::change_large_numbers(&mut changed, change);
            if changed == *case {
                return Ok(None);
            }
            let executions = self.runner.run(&[changed], self.timeout())?;
            let failure = executions.first().and_then(Execution::failure);
            Ok(Some(failure.is_some_and(|one| one.excuse.is_none())))
        };
        Ok(fails_with(|_| "2".to_owned())? == Some(false)
            && fails_with(|number| number.replace("inf", "1e15"))? != Some(false))
    }
}

/// Adds one to a key's count, and returns the count.
fn count(counts: &mut HashMap<String, usize>, key: String) -> usize {
    *counts.entry(key).and_modify(|count| *count += 1).or_insert(1)
}
