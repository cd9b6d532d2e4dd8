//! One search, in rounds that double. In each, the harness sifts the corpus and tries the target's literals in
//! it, and then Go's engine mutates what was kept.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::binary::{Binary, Ran};
use super::case::Case;
use super::coverage;
use crate::base::{files, text};
use crate::fuzz::growth;
use crate::record::Effort;
use crate::sandbox::{End, MIB};

const FIRST_ROUND: u64 = 4000;
const LONGEST_ROUND: u64 = 64_000;
/// A search ends after this many executions with no new code, for each block of code that it has run.
const PATIENCE: u64 = 500;
const LEAST_PATIENCE: u64 = 8000;
/// The processor time after which a case counts as a hang.
const TIMEOUT: Duration = Duration::from_secs(1);
/// The time for the last sifting, which measures the lines and looks for deep recursion.
const LAST_SIFTING: Duration = Duration::from_secs(5);
/// The time that a sifting may need beyond its own, to start and to run the corpus.
const SPARE_TIME: Duration = Duration::from_secs(60);
const MOST_DEATHS: usize = 3;

pub struct Plan {
    pub until: Instant,
    pub executions: Option<u64>,
    pub pass: u32,
    pub seed: u32,
    pub corpus: Vec<Case>,
}

#[derive(Default)]
pub struct Searched {
    pub effort: Effort,
    pub corpus: Vec<Case>,
    /// The `reflect.Kind` of each parameter.
    pub kinds: Vec<String>,
    /// The cases that panicked, by place, shortest first.
    pub panics: BTreeMap<String, BTreeSet<(usize, Case)>>,
    /// The cases that ended the process.
    pub fatal: Vec<Case>,
    pub reached: u64,
    pub was_cut_short: bool,
}

struct Search<'a> {
    binary: &'a Binary<'a>,
    random: fastrand::Rng,
    found: Searched,
    /// Set once large numbers have ended the process, since they would go on doing so.
    has_small_numbers: bool,
    deaths: usize,
    /// The last run of the engine, whose folder has the inputs that it found.
    engine: Option<Ran>,
}

/// The inner error says why the harness could not run a case at all.
pub fn run(binary: &Binary, plan: Plan) -> Result<Result<Searched, String>> {
    let found = Searched { corpus: plan.corpus, ..Searched::default() };
    let random = fastrand::Rng::with_seed(plan.seed.into());
    let mut search =
        Search { binary, random, found, has_small_numbers: false, deaths: 0, engine: None };
    let time_left = || plan.until.saturating_duration_since(Instant::now());
    let (mut round, mut last_growth, mut has_seeds) = (FIRST_ROUND, 0, true);
    loop {
        let Effort { executions, edges, .. } = search.found.effort;
        let budget = plan.executions.map_or(u64::MAX, |most| most.saturating_sub(executions));
        let share = round.min(budget / 2).max(1);
        match search.sift(share, time_left(), has_seeds, false)? {
            Err(why) => return Ok(Err(why)),
            Ok(true) => {
                has_seeds = false;
                search.mutate(share, time_left())?;
            }
            Ok(false) => {}
        }
        let effort = &mut search.found.effort;
        if effort.edges > edges {
            last_growth = executions + share;
        }
        let patience = (PATIENCE * effort.edges).max(LEAST_PATIENCE) * u64::from(growth(plan.pass));
        let is_spent =
            time_left().is_zero() || plan.executions.is_some_and(|most| effort.executions >= most);
        effort.still_growing = is_spent && effort.edges > edges && edges > 0;
        search.found.was_cut_short = search.deaths >= MOST_DEATHS;
        if is_spent
            || search.found.was_cut_short
            || effort.executions.saturating_sub(last_growth) >= patience
        {
            break;
        }
        round = (2 * round).min(LONGEST_ROUND);
    }
    let edges = search.found.effort.edges;
    if search.sift(0, LAST_SIFTING, false, true)? == Ok(false) {
        search.sift(0, LAST_SIFTING, false, false)?.ok();
    }
    let effort = &mut search.found.effort;
    effort.still_growing |= effort.edges > edges && !search.found.was_cut_short;
    effort.engine = "go test -fuzz".to_owned();
    Ok(Ok(search.found))
}

impl Search<'_> {
    fn plan(&mut self) -> serde_json::Value {
        self.random.shuffle(&mut self.found.corpus);
        json!({
            "Cases": self.found.corpus,
            "TimeoutMilliseconds": TIMEOUT.as_millis(),
            "HasSmallNumbers": self.has_small_numbers,
        })
    }

    /// Returns whether the sifting ran to its end.
    fn sift(
        &mut self,
        executions: u64,
        time: Duration,
        has_seeds: bool,
        tries_nesting: bool,
    ) -> Result<Result<bool, String>> {
        let (mut plan, Binary { package, entry, folders, project, .. }) =
            (self.plan(), self.binary);
        let own_corpus =
            self.binary.test_folder().map(|one| one.join("testdata/fuzz").join(&entry.symbol));
        let engine = self.engine.take();
        let engine_corpus: Option<PathBuf> =
            engine.as_ref().map(|ran| ran.scratch.path().join("work/found"));
        for (name, value) in [
            ("Mode", json!("sift")),
            ("Seeds", json!(package.seeds.iter().filter(|_| has_seeds).collect::<Vec<_>>())),
            ("Words", json!(package.words)),
            ("Fatal", json!(self.found.fatal)),
            ("EngineCorpus", json!(engine_corpus.as_ref().map(|one| one.join("FuzzStakeout")))),
            ("TestCorpus", json!(own_corpus.filter(|_| has_seeds))),
            ("RandomSeed", json!(self.random.u32(..))),
            ("Executions", json!(executions)),
            ("Milliseconds", json!(time.as_millis())),
            ("TriesNesting", json!(tries_nesting)),
        ] {
            plan[name] = value;
        }
        let mut ran = self.binary.run(plan, time + SPARE_TIME, |job| {
            engine
                .iter()
                .fold(job, |job, ran| job.read(ran.scratch.path()))
                .arg("-test.coverprofile=../profile")
        })?;
        if ran.executions == 0 {
            let output = self.binary.roots().tidy(ran.finished.clone()).output();
            let words = crate::lang::go::traceback::heading(&output).unwrap_or(&output);
            return Ok(Err(format!(
                "its harness {} as it started: {}",
                ran.finished.end,
                text::one_line(words, 300)
            )));
        }
        let profile = files::read_inside(ran.scratch.path(), "profile", 256 * MIB);
        let profile = profile.ok().filter(|_| ran.finished.succeeded());
        if let Some(profile) = &profile {
            let (lines, blocks) =
                coverage::read(&String::from_utf8_lossy(profile), folders, &project.root);
            self.found.effort.lines.add(&lines);
            self.found.effort.edges = self.found.effort.edges.max(blocks);
            self.found.corpus.clear();
        }
        self.take_in(&mut ran, profile.is_none());
        Ok(Ok(profile.is_some()))
    }

    fn mutate(&mut self, executions: u64, time: Duration) -> Result<()> {
        if time.is_zero() {
            return Ok(());
        }
        let seed = format!("fuzzseed={}", self.random.u32(..));
        // The engine spends its first executions on the corpus.
        let count = executions + self.found.corpus.len() as u64;
        let flags = "-test.run=^$ -test.fuzz=^FuzzStakeout$ -test.parallel=1 -test.fuzzminimizetime=0x \
                     -test.fuzzcachedir=found";
        let mut ran = self.binary.run(self.plan(), time, |job| {
            job.env("GODEBUG", seed).args(flags.split(' ')).arg(format!("-test.fuzztime={count}x"))
        })?;
        let has_died = !matches!(ran.finished.end, End::Exited(0) | End::TimedOut);
        self.take_in(&mut ran, has_died);
        self.engine = Some(ran);
        Ok(())
    }

    fn take_in(&mut self, ran: &mut Ran, has_died: bool) {
        let found = &mut self.found;
        found.effort.executions = found.effort.executions.saturating_add(ran.executions);
        found.reached = found.reached.saturating_add(ran.reached);
        for record in ran.records.drain(..) {
            match &*record.event {
                "kinds" => found.kinds = record.texts,
                "kept" => found.corpus.push(record.case),
                "failed" => {
                    found
                        .panics
                        .entry(record.message)
                        .or_default()
                        .insert((record.case.size(), record.case));
                }
                _ => {}
            }
        }
        if !has_died {
            return;
        }
        let case = ran.last.take().map(|(case, _)| case);
        let is_large =
            case.as_ref().is_some_and(|case| case.with_small_numbers(&found.kinds).is_some());
        self.deaths += usize::from(!is_large || self.has_small_numbers);
        self.has_small_numbers |= is_large;
        found.fatal.extend(case);
    }
}
