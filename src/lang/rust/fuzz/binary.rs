//! A compiled harness, for libFuzzer to search and for stakeout to replay.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::base::files::{self, Scratch};
use crate::lang::native::{Symbols, Trace};
use crate::lang::rust::cargo::{Compiled, Project, Source};
use crate::record::{Files, Id};
use crate::sandbox::{End, Job, Sandbox};
use crate::toolchain::{Failure, FailureKind, Profile, SEARCH_MEMORY};

pub const MAIN_FILE: &str = "harness.rs";
const SIFTING_TIME: Duration = Duration::from_secs(40);
const RUNTIME: [(&str, &str); 6] = [
    ("lib.rs", include_str!("../support/fuzz/lib.rs")),
    ("children.rs", include_str!("../support/fuzz/children.rs")),
    ("grammar.rs", include_str!("../support/fuzz/grammar.rs")),
    ("input.rs", include_str!("../support/fuzz/input.rs")),
    ("timer.rs", include_str!("../support/fuzz/timer.rs")),
    ("wire.rs", include_str!("../support/fuzz/wire.rs")),
];

/// The folder of the library that every harness links.
pub fn runtime(sandbox: &Sandbox, project: &Project) -> Result<PathBuf> {
    project.rust.support(sandbox, "stakeout_fuzz", &RUNTIME)
}

pub struct Binary {
    pub sandbox: Sandbox,
    /// The folder of inputs that reached new code. It is kept on this machine for later passes.
    pub corpus: PathBuf,
    pub path: PathBuf,
    pub symbols: Symbols,
    scratch: Scratch,
}

/// How the replay of one input ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Returned,
    Failed(Failure),
    /// The target ended the process on purpose.
    Exited(i32),
    /// A constructor rejected the input or failed on it, so the entry point was never called.
    NotCalled,
}

/// Limits in bytes that are tighter than a search's.
#[derive(Clone, Copy, Default)]
pub struct ResourceLimits {
    pub stack: Option<usize>,
    pub memory: Option<u64>,
}

pub struct Answer {
    pub ending: Ending,
    /// The harness ran to its end, even if a constructor refused the input.
    pub has_returned: bool,
    /// In a sequence, the index of the last call that was begun.
    pub position: usize,
    /// The file and line that the panic itself reported.
    pub panicked_at: Option<(String, u32)>,
}

impl Binary {
    /// Compiles a harness. Harnesses with the same `corpus_key` share a corpus. The inner error is the
    /// compiler's output.
    pub fn build(
        sandbox: &Sandbox,
        project: &Project,
        sources: &Files,
        corpus_key: &str,
    ) -> Result<Result<Self, String>> {
        let pinned = project.pinned().build_as(sandbox, Profile::Fuzz)?;
        let engine = project.rust.libfuzzer(sandbox)?;
        let runtime = runtime(sandbox, project)?;

        let scratch = sandbox.scratch()?;
        let folder = scratch.path().join("harness");
        for (name, source) in sources {
            files::write(&folder.join(name), source)?;
        }
        let flags = [
            format!("--extern=stakeout_fuzz={}", runtime.join("libstakeout_fuzz.rlib").display()),
            "--cap-lints=allow".to_owned(),
            format!("-Clink-arg={}", engine.display()),
            "-Clink-arg=-lstdc++".to_owned(),
            "-Clink-arg=-lm".to_owned(),
            "-Clink-arg=-lc".to_owned(),
        ];
        let program = Source {
            folder: &folder,
            entry: MAIN_FILE,
            flags: &flags,
            reads: &[&runtime, &engine],
        };
        let build = project.build_as(sandbox, Profile::Fuzz)?;
        let path = match build.compile(sandbox, &program, &scratch.path().join("build"))? {
            Compiled::Binary(path) => path,
            Compiled::Refused { errors, .. } => return Ok(Err(errors)),
        };
        let corpus = pinned.cache_entry(&format!("corpus-{}", Id::of(corpus_key).short()));
        files::create_dir(&corpus)?;
        Ok(Ok(Self {
            sandbox: sandbox.clone(),
            corpus,
            symbols: project.symbols(&path, &folder),
            path,
            scratch,
        }))
    }

    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// A job that runs the harness in `folder`. It can write nowhere else, since the target may use its
    /// input as a path.
    pub fn job(&self, folder: &Path, time: Duration) -> Job {
        Job::new(&self.path, folder, time).read(&self.path).write(folder).memory(SEARCH_MEMORY)
    }

    /// Runs libFuzzer, which leaves failing inputs in `found`. `small` says which integers to keep small.
    pub fn libfuzzer(&self, folder: &Path, found: &Path, small: u64, time: Duration) -> Job {
        self.job(folder, time)
            .env("STAKEOUT_FOUND", found)
            .env("STAKEOUT_SMALL", small.to_string())
            .arg(format!("-artifact_prefix={}/", found.display()))
            .args(["-timeout=1", "-rss_limit_mb=0", "-close_fd_mask=3"])
    }

    /// Runs the inputs in order, each with `replay_timeout` of processor time. It stops after the first that
    /// runs out, so there may be fewer answers than inputs, but there is at least one.
    pub fn replay(
        &self,
        inputs: &[Vec<u8>],
        replay_timeout: Duration,
        resource_limits: ResourceLimits,
    ) -> Result<Vec<Answer>> {
        let scratch = self.sandbox.scratch()?;
        let names: Vec<String> = (0..inputs.len()).map(|index| format!("input-{index}")).collect();
        for (name, input) in names.iter().zip(inputs) {
            files::write(&scratch.path().join(name), input)?;
        }
        let job = self.job(scratch.path(), replay_timeout * 10 + Duration::from_secs(30));
        let job = job
            .memory(resource_limits.memory.unwrap_or(SEARCH_MEMORY))
            .arg("replay")
            .arg(replay_timeout.as_millis().to_string())
            .arg(resource_limits.stack.unwrap_or(0).to_string())
            .args(names.iter().map(|name| scratch.path().join(name)));
        let run = self.sandbox.run(&job)?;
        let read =
            |name: &String| self.interpret(&Trace::read(scratch.path(), &format!("{name}.trace")));
        let mut answers: Vec<Answer> = names.iter().map_while(read).collect();
        if answers.is_empty() && run.end == End::TooMuchOutput {
            answers.push(Answer {
                ending: Ending::NotCalled,
                has_returned: false,
                position: 0,
                panicked_at: None,
            });
        }
        ensure!(
            inputs.is_empty() || !answers.is_empty(),
            "the harness {}: {}",
            run.end,
            run.stderr
        );
        Ok(answers)
    }

    /// Runs the inputs and returns each one's outcome code (see `wire`). It is far quicker than a replay,
    /// but does not locate failures.
    pub fn sift(&self, inputs: &[Vec<u8>], small: u64) -> Result<Vec<u64>> {
        let scratch = self.sandbox.scratch()?;
        let framed = |input: &Vec<u8>| [&(input.len() as u32).to_le_bytes(), &input[..]].concat();
        files::write(
            &scratch.path().join("inputs"),
            inputs.iter().flat_map(framed).collect::<Vec<_>>(),
        )?;
        let job = self.job(scratch.path(), SIFTING_TIME).args(["sift", "inputs", "ends"]);
        self.sandbox.run(&job.arg(small.to_string()))?;
        let ends = files::read_inside(scratch.path(), "ends", 8 * inputs.len() as u64)?;
        Ok(ends.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    fn interpret(&self, trace: &Trace) -> Option<Answer> {
        let end = trace.last("end")?.first()?.parse().map_or(End::TimedOut, End::Exited);
        let position = trace.last("call").and_then(|fields| fields.first()?.parse().ok());
        let ending = match (trace.failure(end, &self.symbols), end) {
            _ if position.is_none() => Ending::NotCalled,
            (Some(failure), _) => Ending::Failed(failure),
            (None, End::Exited(status)) if trace.last("return").is_none() => Ending::Exited(status),
            (None, _) => Ending::Returned,
        };
        let is_panic = matches!(&ending, Ending::Failed(one) if one.kind == FailureKind::Panic);
        let panicked_at = match trace.last("panic") {
            Some([file, line, _]) if is_panic => line.parse().ok().map(|line| (file.clone(), line)),
            _ => None,
        };
        let has_returned = trace.last("return").is_some();
        Some(Answer { ending, has_returned, position: position.unwrap_or_default(), panicked_at })
    }
}
