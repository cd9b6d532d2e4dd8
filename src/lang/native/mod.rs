//! Observes native programs, through a probe's records, a sanitizer's report, Go's traceback or
//! breakpoints.

pub mod compilers;
mod ending;
mod holder;
mod sanitizer;
mod symbols;
mod trace;
mod tripwire;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

pub use symbols::Symbols;
pub use trace::Trace;

use crate::base::{files, text};
use crate::lang::go::traceback as go;
use crate::record::Expect;
use crate::sandbox::{Finished, Job, Sandbox};
use crate::toolchain::program::TRACE;
use crate::toolchain::{Blocked, Failure, Launch, Program, Run, built, tool};

const PROBE: &str = include_str!("support/probe.c");
const HEAP_PROBE: &str = include_str!("support/probe_heap.c");

/// How a program is watched.
#[derive(Clone)]
pub enum Watch {
    /// The Rust probe is linked into the program.
    Linked,
    /// The C probe is preloaded into each of the program's processes.
    Preloaded { probe: PathBuf, samples_heap: bool },
    /// The program is built with AddressSanitizer. A caller in safe Rust is never at fault for a memory
    /// error.
    Sanitized { is_caller_safe: bool },
}

impl Watch {
    pub fn preloaded(sandbox: &Sandbox, expect: Expect) -> Result<Self> {
        tool::require_system_tool("cc", "gcc")?;
        let folder = built::cached("probe", &[PROBE, HEAP_PROBE], sandbox, |folder| {
            files::write(&folder.join("probe.c"), PROBE)?;
            files::write(&folder.join("probe_heap.c"), HEAP_PROBE)?;
            let job = Job::new("cc", folder, Duration::from_mins(5)).write(folder);
            let flags = ["-shared", "-fPIC", "-O1", "-o", "probe.so", "probe.c", "-ldl", "-lrt"];
            let cc = sandbox.run(&job.args(flags))?;
            if !cc.succeeded() {
                let complaint = text::clip(&cc.stderr, 2000);
                return Err(Blocked::toolchain_missing(format!(
                    "cc cannot build the probe:\n{complaint}"
                )));
            }
            Ok(())
        })?;
        Ok(Self::Preloaded {
            probe: folder.join("probe.so"),
            samples_heap: expect == Expect::Memory,
        })
    }

    pub fn apply(&self, job: Job, launch: &Launch) -> Job {
        match self {
            Self::Linked => job,
            Self::Preloaded { probe, samples_heap } => {
                let job = if *samples_heap { job.env("STAKEOUT_PROBE_HEAP", "1") } else { job };
                go::equip(job.read(probe).env("LD_PRELOAD", probe))
            }
            Self::Sanitized { .. } => sanitizer::equip(job, launch),
        }
    }

    pub fn observe(&self, finished: Finished, traces: &Path, symbols: &Symbols) -> Run {
        let mut finished = finished;
        let failure = match self {
            Self::Sanitized { is_caller_safe } => sanitizer::read(traces, symbols, *is_caller_safe)
                .map(|(failure, report)| {
                    finished.stderr += &report;
                    failure
                }),
            Self::Linked => Trace::read(traces, TRACE).failure(finished.end, symbols),
            Self::Preloaded { .. } => {
                let trace = Trace::read(traces, TRACE).with_panic_line(&finished.stderr);
                let of_go = go::failure(&finished, symbols.roots());
                match trace.failure(finished.end, symbols) {
                    Some(failure) if !failure.frames.is_empty() => Some(failure),
                    unplaced => of_go.or(unplaced),
                }
            }
        };
        let roots = symbols.roots();
        let failure = failure.map(|one| Failure { message: roots.tidy_text(&one.message), ..one });
        let finished = roots.tidy(finished);
        let in_caller = failure.as_ref().filter(|failure| failure.frames.is_empty());
        Run {
            error_text: failure.as_ref().and_then(ending::panic_text),
            is_accident: in_caller.is_some_and(ending::is_accident),
            passes_on_error: ending::passes_on_error(&finished, failure.as_ref()),
            ..Run::new(finished, failure)
        }
    }
}

/// A program that consists of one executable file.
pub struct Binary {
    pub path: PathBuf,
    /// The working directory.
    pub folder: PathBuf,
    pub watch: Watch,
    pub symbols: Symbols,
}

impl Binary {
    fn job_of(&self, binary: &Path, launch: &Launch) -> Job {
        launch.job(binary, &self.folder).read(binary).args(&launch.input.args)
    }
}

impl Program for Binary {
    fn job(&self, launch: &Launch) -> Result<Job> {
        Ok(self.watch.apply(self.job_of(&self.path, launch), launch))
    }

    fn observe(&self, finished: Finished, traces: &Path) -> Result<Run> {
        Ok(self.watch.observe(finished, traces, &self.symbols))
    }

    fn reaches_target(&self, sandbox: &Sandbox, launch: &Launch) -> Result<bool> {
        let copy = launch.traces.join("program");
        if !tripwire::lay(&self.path, &copy, &self.symbols)? {
            return Ok(false);
        }
        Ok(tripwire::hit_breakpoint(
            &sandbox.run(&self.watch.apply(self.job_of(&copy, launch), launch))?,
        ))
    }
}

pub use tripwire::{hit_breakpoint, lay as write_with_breakpoints};
