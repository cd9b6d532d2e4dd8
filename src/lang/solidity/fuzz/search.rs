//! Rounds of forge, each longer than the last, until they reach no new line.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::scratch_project::{Report, RunOptions, ScratchProject};
use crate::fuzz::{Results, SearchContext, corpus};
use crate::lang::solidity::foundry::Project;
use crate::lang::solidity::foundry::results::Test;
use crate::record::{BugClass, Effort, Files};
use crate::work::Work;

pub const FIRST_RUNS: u32 = 24;
const MOST_RUNS: u32 = 4096;
/// How many rounds in a row must reach no new line to end the first pass.
const QUIET_ROUNDS: u32 = 2;
/// The time limit for the first round. That round compiles, which is not counted against the task.
const BUILD_TIME: Duration = Duration::from_mins(10);
const LEAST_TIME: Duration = Duration::from_secs(20);

pub struct Search<'a> {
    pub scratch_project: ScratchProject<'a>,
    pub effort: Effort,
    pub ran_target: Option<bool>,
    context: &'a SearchContext<'a>,
    pass: u32,
    /// The search's deadline, which is set once the tests are built.
    until: Option<Instant>,
    rounds: u32,
    quiet_rounds: u32,
    runs: u32,
    corpus: Vec<Vec<u8>>,
}

impl<'a> Search<'a> {
    pub fn new(
        project: &Project,
        tests: &Files,
        context: &'a SearchContext<'a>,
        pass: u32,
    ) -> Result<Self> {
        Ok(Self {
            scratch_project: ScratchProject::new(project, context.sandbox, tests)?,
            effort: Effort { engine: "forge".to_owned(), ..Effort::default() },
            ran_target: None,
            context,
            pass,
            until: None,
            rounds: 0,
            quiet_rounds: 0,
            runs: FIRST_RUNS,
            corpus: context.corpus.to_vec(),
        })
    }

    /// Whether the search should end. It allows twice as many quiet rounds if `is_more` says that there is
    /// more to reach.
    pub fn is_over(&self, is_more: bool) -> bool {
        self.quiet_rounds >= (QUIET_ROUNDS << u32::from(is_more)) + self.pass.saturating_sub(1)
            || self.context.executions.is_some_and(|most| self.effort.executions >= most)
            || self.until.is_some_and(|until| Instant::now() >= until)
    }

    /// The time limit for a run that is not one of the rounds.
    pub fn time_to_finish(&self) -> Duration {
        self.context.finish_by().saturating_duration_since(Instant::now()).max(LEAST_TIME)
    }

    /// Runs one round. The inner error says why forge ran no test.
    pub fn round(&mut self, options: &RunOptions) -> Result<Result<Vec<Test>, String>> {
        let started = Instant::now();
        let time = match (self.until, self.context.deadline) {
            (Some(_), _) => self.time_to_finish(),
            (None, Some(end)) => {
                end.saturating_duration_since(started).clamp(LEAST_TIME, BUILD_TIME)
            }
            (None, None) => BUILD_TIME,
        };
        // With a corpus, forge only mutates what is in it, so every other round starts afresh.
        let corpus = (self.rounds % 2 == 1).then(|| self.corpus.clone());
        let seed = self.context.seed.wrapping_add(self.rounds);
        let options = RunOptions { runs: self.runs, seed, corpus, ..options.clone() };
        let Report { tests, lines, ran_target, corpus } =
            match self.scratch_project.run(&options, time)? {
                Ok(report) => report,
                Err(why) => return Ok(Err(why)),
            };
        let until = *self.until.get_or_insert_with(|| self.context.search_until(self.pass));
        let before = self.effort.lines.run();
        self.effort.lines.add(&lines);
        self.effort.executions += tests.iter().map(Test::executions).sum::<u64>();
        self.ran_target = self.ran_target.max(ran_target);
        self.corpus.extend(corpus);
        self.rounds += 1;
        let has_grown = self.effort.lines.run() > before;
        self.quiet_rounds = if has_grown { 0 } else { self.quiet_rounds + 1 };
        self.effort.still_growing = self.quiet_rounds < QUIET_ROUNDS;
        // Double the runs only if they fit in the time left, since forge loses its results if it is
        // stopped. The first round's time says nothing of that, since most of it went into compiling.
        if self.rounds == 1 || Instant::now() + 2 * started.elapsed() < until {
            self.runs = (self.runs * 2).min(MOST_RUNS);
        }
        Ok(Ok(tests))
    }

    /// Continues after a failure ended a round early, and extends the deadline by the time spent on that
    /// failure.
    pub fn resume(&mut self, paused: Duration) {
        (self.quiet_rounds, self.effort.still_growing) = (0, true);
        self.runs = (self.runs / 2).max(FIRST_RUNS);
        self.until = self
            .until
            .map(|until| self.context.deadline.into_iter().fold(until + paused, Instant::min));
    }

    pub fn into_work(self, results: Results, classes: Vec<BugClass>) -> Work {
        let examined = self.effort.lines.files_run();
        let mut work = results.into_work(self.effort, classes, examined);
        work.artifacts.extend((!self.corpus.is_empty()).then(|| corpus::pack(self.corpus)));
        work
    }
}
