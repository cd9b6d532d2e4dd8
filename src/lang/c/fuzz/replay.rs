//! Runs one entry point of a harness on given inputs, and reads how each ended.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::entry::{Case, Entry, Form};
use super::harness::Harness;
use crate::base::{files, text};
use crate::lang::native::Watch;
use crate::lang::native::compilers::with_tools;
use crate::record::{Failure, FailureKind};
use crate::sandbox::{End, Finished, Job, MIB, Sandbox};
use crate::toolchain::MEMORY_LIMIT;

/// A request that the gate's memory limit would refuse returns null here too.
const SANITIZER_OPTIONS: &str = "symbolize=0:detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=1024:\
    quarantine_size_mb=16:detect_stack_use_after_return=0:detect_odr_violation=0:print_legend=0";

/// One entry point in a compiled harness.
pub struct Runner<'a> {
    pub sandbox: &'a Sandbox,
    pub harness: Harness,
    pub entry: Entry,
    /// The entry point's number in the harness.
    pub number: usize,
}

/// How far a harness came with an input.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Setup,
    #[default]
    Call,
    Cleanup,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub has_returned: bool,
    /// `None` if the call returned, ended the process on purpose, or waited for something.
    pub failure: Option<Failure>,
    /// The sanitizer's report.
    pub report: String,
    pub stage: Stage,
    /// Whether it ran a block that no earlier input of the same replay ran.
    pub is_new: bool,
    pub stack_bytes: u32,
    pub time: Duration,
    /// Whether the result said that the input was accepted, if it can say so.
    pub is_accepted: bool,
}

#[derive(Clone, Copy)]
pub struct Bounds {
    /// The CPU time for one input.
    pub timeout: Duration,
    pub memory: u64,
    /// The number of failures after which the remaining inputs are left out.
    pub most_failures: u32,
}

impl Bounds {
    pub const USUAL: Self =
        Self { timeout: Duration::from_secs(1), memory: MEMORY_LIMIT, most_failures: 64 };
}

impl Answer {
    /// Whether the call was made, and nothing failed.
    pub fn has_passed(&self) -> bool {
        self.has_returned && self.stage != Stage::Setup
    }
}

impl Runner<'_> {
    /// A job that runs the harness in `folder`. It can write nowhere else, since the target may use its
    /// input as a path.
    pub fn job(&self, folder: &Path, time: Duration, more_options: &str) -> Job {
        let (program, slots) = (&self.harness.program, &self.entry.code.slots);
        let is_terminated = u8::from(slots.iter().all(|slot| slot.form != Form::Bytes));
        // The sanitizer reserves terabytes of address space. The limit on the whole job still holds.
        let job = Job::new(program, folder, time).read(program).write(folder).memory(u64::MAX);
        with_tools(job, self.sandbox.tools())
            .env("ASAN_OPTIONS", format!("{SANITIZER_OPTIONS}:{more_options}"))
            .env("STAKEOUT_ENTRY", format!("{} {is_terminated}", self.number))
    }

    pub fn run_cases(&self, cases: &[Case], bounds: Bounds) -> Result<Vec<Answer>> {
        let inputs = Vec::from_iter(cases.iter().map(|case| self.entry.code.encode(case)));
        Ok(self.run(&inputs, bounds)?.0)
    }

    /// Runs the inputs in order. Returns an answer for each that ran, and a byte for each block, which is
    /// not zero if an input that returned ran it.
    pub fn run(&self, inputs: &[Vec<u8>], bounds: Bounds) -> Result<(Vec<Answer>, Vec<u8>)> {
        if inputs.is_empty() {
            return Ok(Default::default());
        }
        let scratch = self.sandbox.scratch()?;
        let folder = scratch.path();
        let mut table = vec![inputs.len(), 4 * (inputs.len() + 2)];
        inputs.iter().for_each(|input| table.push(table[table.len() - 1] + input.len()));
        let table = Vec::from_iter(table.into_iter().flat_map(|word| (word as u32).to_le_bytes()));
        files::write(&folder.join("inputs"), [table, inputs.concat()].concat())?;

        let Bounds { timeout, memory, most_failures } = bounds;
        let options = format!(
            "handle_abort=1:handle_sigill=1:log_path='{}'",
            folder.join("sanitizer").display()
        );
        let job = self.job(folder, timeout * 10 + Duration::from_mins(1), &options);
        let limits = format!("{} {most_failures} {memory}", timeout.as_millis());
        let run = self.sandbox.run(&job.env("STAKEOUT_REPLAY", limits))?;

        let read = |name: &str| files::read_inside(folder, name, 64 * MIB).unwrap_or_default();
        let words = Vec::from_iter(
            read("answers").as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)),
        );
        let answers = words.as_chunks().0.iter().take(inputs.len()).enumerate();
        let answers =
            answers.map_while(|(at, fields)| self.answer(*fields, &folder.join(at.to_string())));
        let answers = Vec::from_iter(answers);
        ensure!(!answers.is_empty(), "the harness {}: {}", run.end, text::clip(&run.stderr, 1000));
        Ok((answers, read("blocks")))
    }

    /// Reads the runtime's record of one input. `traces` is the folder of its sanitizer's report.
    fn answer(
        &self,
        [ending, stage, new_blocks, stack_bytes, microseconds, accepted]: [u32; 6],
        traces: &Path,
    ) -> Option<Answer> {
        let slow = |kind| (Some(Failure::new(kind, "", "")), String::new());
        let (failure, report) = match ending {
            0 => return None,
            2 => self.read_report(traces),
            3 => slow(FailureKind::Hang),
            4 => slow(FailureKind::Memory),
            _ => (None, String::new()),
        };
        let stage =
            [Stage::Setup, Stage::Call].get(stage as usize).copied().unwrap_or(Stage::Cleanup);
        Some(Answer {
            has_returned: ending == 1,
            failure,
            report,
            stage,
            is_new: new_blocks > 0,
            stack_bytes,
            time: Duration::from_micros(microseconds.into()),
            is_accepted: accepted != 0,
        })
    }

    /// Reads a report, and gives its failure the kind that it would have without the sanitizer.
    fn read_report(&self, traces: &Path) -> (Option<Failure>, String) {
        let (stdout, stderr, elapsed) = Default::default();
        let died =
            Finished { end: End::Exited(1), stdout, stderr, elapsed, cpu_time: Duration::ZERO };
        let run =
            Watch::Sanitized { is_caller_safe: false }.observe(died, traces, &self.harness.symbols);
        let report = run.finished.stderr;
        let failure = run.failure.map(|failure| {
            let (kind, error) = match failure.error.as_str() {
                "allocation-size-too-big" | "out-of-memory" => (FailureKind::Memory, String::new()),
                _ if report.contains("failed to allocate") && report.contains("zero page") => {
                    (FailureKind::Memory, String::new())
                }
                "stack-overflow" => (FailureKind::StackOverflow, "SIGSEGV".to_owned()),
                "SEGV" if !report.contains("zero page") => return failure,
                signal @ ("SEGV" | "ABRT" | "FPE" | "ILL") => {
                    (FailureKind::Signal, format!("SIG{signal}"))
                }
                _ => return failure,
            };
            Failure { kind, error, ..failure }
        });
        (failure, report)
    }
}
