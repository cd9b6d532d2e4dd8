//! Runs libFuzzer on one entry point, in slices, until coverage stops growing or the budget is spent.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::entry::{Case, LONGEST_INPUT, strings};
use super::replay::{Answer, Bounds, Runner};
use super::seeds::Seeds;
use crate::base::{files, text};
use crate::fuzz::spread;
use crate::lang::c::paths;
use crate::record::{Effort, FailureKind, Id};
use crate::sandbox::MIB;
use crate::toolchain::SEARCH_MEMORY;

const FIRST_SLICE_RUNS: u64 = 50_000;
const FIRST_SLICE: Duration = Duration::from_secs(2);
/// The sanitizer is slow to allocate a large block, so a search refuses one long before a replay does.
const SEARCH_OPTIONS: &str = "malloc_context_size=2:max_allocation_size_mb=32:halt_on_error=0";
/// Most failures end the process. A search gives up after this many, and a slow one counts four times.
const MOST_DEATHS: u32 = 12;
/// Repeating a piece of input this often shows whether the stack grows with it.
const TRIAL_DEPTH: usize = 500;
/// The length of an input that overflows the stack even if each level takes only a few bytes of it.
const FULL_LENGTH: usize = 2_000_000;
/// The stack that a call can use without being suspected of recursion.
const SHALLOW_STACK: u32 = 16 * TRIAL_DEPTH as u32;
/// Pieces that open a nested value in common formats.
const OPENERS: [&str; 10] = ["[", "(", "{", "<a>", "{\"a\":", "{a=", "- ", "a.", "\\", "!"];

pub struct Plan<'a> {
    pub until: Instant,
    pub executions: Option<u64>,
    pub pass: u32,
    pub seed: u32,
    pub seeds: &'a Seeds,
    /// Inputs that earlier searches of the same entry point kept.
    pub corpus: &'a [Vec<u8>],
}

#[derive(Default)]
pub struct Searched {
    pub effort: Effort,
    /// The shortest inputs that together reach all that the search reached.
    pub corpus: Vec<Vec<u8>>,
    /// Those of them with which the call was made.
    pub passing: Vec<Case>,
    pub failures: Vec<(Case, Answer)>,
    /// Whether failures kept ending the process.
    pub was_cut_short: bool,
    /// Whether the sanitizer reported an error that the same input alone does not cause.
    pub has_lost_failure: bool,
}

pub fn run(runner: &Runner, plan: &Plan) -> Result<Searched> {
    let (code, scratch) = (&runner.entry.code, runner.sandbox.scratch()?);
    let (corpus, dictionary) = (scratch.path().join("corpus"), scratch.path().join("dictionary"));
    let mut searched = Searched::default();
    searched.effort.engine = "libFuzzer".to_owned();

    // A seed that fails would end every slice as it starts, so only those that return are kept.
    let seeds = [Vec::new(), b"a".to_vec()].into_iter().chain(plan.seeds.inputs.iter().cloned());
    let seeds =
        seeds.map(|bytes| code.encode(&code.case_of(&bytes))).chain(plan.corpus.iter().cloned());
    let seeds = Vec::from_iter(BTreeSet::from_iter(seeds.map(|seed| (seed.len(), seed))));
    let seeds = Vec::from_iter(seeds.into_iter().map(|(_, seed)| seed));
    files::create_dir(&corpus)?;
    for (at, (seed, answer)) in searched.replay(runner, seeds)?.0.into_iter().enumerate() {
        if answer.has_returned && (answer.is_new || at % 8 == 0) {
            files::write(&corpus.join(Id::of(&seed).short()), seed)?;
        }
    }
    let quote = |word: &Vec<u8>| {
        format!("\"{}\"\n", String::from_iter(word.iter().map(|byte| format!("\\x{byte:02x}"))))
    };
    // The separator lets a mutation move the border between two strings.
    let words = String::from_iter(plan.seeds.words.iter().map(quote));
    files::write(&dictionary, format!("\"\\xff\\xfe\"\n{words}"))?;

    searched.search(runner, plan, &corpus, &dictionary)?;

    let (answers, blocks) = searched.replay(runner, inputs_in(&corpus))?;
    for (input, answer) in answers.into_iter().filter(|(_, answer)| answer.is_new) {
        searched.passing.extend(answer.has_passed().then(|| code.decode(&input)));
        searched.corpus.push(input);
    }
    searched.effort.lines = runner.harness.line_table()?.lines(&blocks);
    searched.nest(runner)?;
    Ok(searched)
}

/// The inputs in a folder that the harness wrote to, shortest first.
fn inputs_in(folder: &Path) -> Vec<Vec<u8>> {
    let files = paths::files_in(folder).into_iter().take(20_000);
    let mut inputs = Vec::from_iter(files.map(|file| paths::read(folder, &file)));
    inputs.sort_by_key(Vec::len);
    inputs
}

type Replayed = (Vec<(Vec<u8>, Answer)>, Vec<u8>);

impl Searched {
    /// Runs inputs, and keeps their failures. Returns each that ran with its answer, and the blocks.
    fn replay(&mut self, runner: &Runner, inputs: Vec<Vec<u8>>) -> Result<Replayed> {
        let (answers, blocks) = runner.run(&inputs, Bounds::USUAL)?;
        let answers = Vec::from_iter(inputs.into_iter().zip(answers));
        let failed = answers.iter().filter(|(_, answer)| answer.failure.is_some());
        self.failures.extend(
            failed.map(|(input, answer)| (runner.entry.code.decode(input), answer.clone())),
        );
        Ok((answers, blocks))
    }

    fn search(
        &mut self,
        runner: &Runner,
        plan: &Plan,
        corpus: &Path,
        dictionary: &Path,
    ) -> Result<()> {
        let status = text::pattern(
            r"(?m)^#(\d+)\s+(\w+)\s+cov: (\d+)|^stat::number_of_executed_units: +(\d+)",
        );
        let (mut scale, mut deaths) = (plan.pass.clamp(1, 100), 0);
        for slice in 1u32.. {
            let (scratch, left) =
                (runner.sandbox.scratch()?, plan.until.saturating_duration_since(Instant::now()));
            let found = scratch.path().join("found");
            files::create_dir(&found)?;
            let time = if plan.executions.is_some() { left } else { left.min(FIRST_SLICE * scale) };
            let runs_left =
                plan.executions.unwrap_or(u64::MAX).saturating_sub(self.effort.executions);
            let job = runner.job(scratch.path(), time + Duration::from_secs(30), SEARCH_OPTIONS);
            let job = job.write(corpus).read(dictionary).arg(corpus).args([
                format!("-seed={}", plan.seed.wrapping_add(slice).max(1)),
                format!("-runs={}", runs_left.clamp(1, FIRST_SLICE_RUNS * u64::from(scale))),
                // libFuzzer stops once the count of whole seconds is above this, and takes 0 for no limit.
                format!("-max_total_time={}", time.as_secs().saturating_sub(1).max(1)),
                format!("-max_len={LONGEST_INPUT}"),
                format!("-dict={}", dictionary.display()),
                format!("-artifact_prefix={}/", found.display()),
                format!("-rss_limit_mb={}", SEARCH_MEMORY / MIB),
            ]);
            let flags = "-timeout=2 -len_control=20 -close_fd_mask=3 -detect_leaks=0 -print_funcs=0 \
                -print_final_stats=1 -reload=0";
            let run = runner.sandbox.run(&job.args(flags.split(' ')))?;
            ensure!(
                run.stderr.contains("INFO: Seed:"),
                "libFuzzer {}: {}",
                run.end,
                text::clip(&run.stderr, 1000)
            );

            let (mut runs, mut edges, mut at_start) = (0, 0, u64::MAX);
            for line in status.captures_iter(&run.stderr) {
                let number =
                    |group| line.get(group).and_then(|digits| digits.as_str().parse().ok());
                (runs, edges) =
                    (number(1).or(number(4)).unwrap_or(runs), number(3).unwrap_or(edges));
                if line.get(2).is_some_and(|event| event.as_str() == "INITED") {
                    at_start = edges;
                }
            }
            self.effort.executions += runs;
            self.effort.edges = self.effort.edges.max(edges);
            let has_grown = edges > at_start;

            let answers = self.replay(runner, inputs_in(&found))?.0;
            let kinds = Vec::from_iter(
                answers.iter().filter_map(|(_, answer)| Some(answer.failure.as_ref()?.kind)),
            );
            let was_refused_memory = ["failed to allocate", "allocation-size-too-big"]
                .iter()
                .any(|phrase| run.stderr.contains(phrase));
            self.has_lost_failure |= kinds.is_empty()
                && run.stderr.contains("ERROR: AddressSanitizer")
                && !was_refused_memory;
            match kinds.iter().any(|kind| matches!(kind, FailureKind::Hang | FailureKind::Memory)) {
                _ if run.succeeded() => scale = (scale * 2).min(1000),
                true => deaths += 4,
                false => deaths += 1,
            }
            self.was_cut_short = deaths >= MOST_DEATHS;
            let is_spent = Instant::now() >= plan.until || runs >= runs_left;
            self.effort.still_growing = has_grown && !self.was_cut_short;
            if self.was_cut_short || is_spent || (run.succeeded() && !has_grown) {
                break;
            }
        }
        Ok(())
    }

    /// Looks for unbounded recursion, which needs far longer inputs than libFuzzer makes. Each candidate is
    /// a prefix and a piece to repeat, and those that use most stack are tried at full depth.
    fn nest(&mut self, runner: &Runner) -> Result<()> {
        let code = &runner.entry.code;
        let passing = self.passing.clone();
        let short =
            passing.iter().flat_map(strings).filter(|bytes| (1..=12).contains(&bytes.len()));
        let splits = short.flat_map(|bytes| [bytes.split_at(0), bytes.split_at(bytes.len() - 1)]);
        let mut candidates = spread(BTreeSet::from_iter(splits), 100);
        if !candidates.is_empty() {
            candidates.extend(
                ["", "a="]
                    .iter()
                    .flat_map(|start| OPENERS.map(|one| (start.as_bytes(), one.as_bytes()))),
            );
        }
        let input = |(prefix, piece): &(&[u8], &[u8]), depth: usize| {
            code.encode(&code.case_of(&[prefix, &piece.repeat(depth)[..]].concat()))
        };
        let trials = Vec::from_iter(candidates.iter().map(|one| input(one, TRIAL_DEPTH)));
        let depths =
            self.replay(runner, trials)?.0.into_iter().map(|(_, answer)| answer.stack_bytes);
        let mut depths = Vec::from_iter(depths.zip(&candidates));
        depths.sort_by_key(|(depth, (_, piece))| (std::cmp::Reverse(*depth), piece.len()));
        let deepest = depths.iter().take(2).filter(|(depth, _)| *depth > SHALLOW_STACK);
        let full = Vec::from_iter(
            deepest.map(|(_, candidate)| input(candidate, FULL_LENGTH / candidate.1.len())),
        );
        // Such a long input may rightly be slow, and may not fit the output buffers.
        let answers = full.iter().zip(runner.run(&full, Bounds::USUAL)?.0);
        let is_overflow = |answer: &Answer| {
            answer.failure.as_ref().is_some_and(|one| one.kind == FailureKind::StackOverflow)
        };
        let overflows = answers.filter(|(_, answer)| is_overflow(answer));
        self.failures.extend(overflows.map(|(input, answer)| (code.decode(input), answer)));
        Ok(())
    }
}
