//! A reproducer built in one profile, and what is seen when it runs.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::{MEMORY_LIMIT, write_folder};
use crate::base::files::Scratch;
use crate::record::{Expect, Location, Reproducer};
use crate::sandbox::{End, Finished, Job, Sandbox};
use crate::toolchain::cargo::{Compiled, Profile, Program, Project, Symbols, Trace};
use crate::toolchain::{Failure, FailureKind};

pub struct Subject<'a> {
    sandbox: &'a Sandbox,
    reproducer: &'a Reproducer,
    /// Holds the reproducer's files and its binary.
    scratch: Scratch,
    binary: PathBuf,
    symbols: Symbols,
    pub uses_target: bool,
}

pub struct BuildFailure {
    pub errors: String,
    pub for_private_access: bool,
}

pub struct Run {
    pub finished: Finished,
    pub failure: Option<Failure>,
}

impl<'a> Subject<'a> {
    pub fn build(
        sandbox: &'a Sandbox,
        project: &Project,
        reproducer: &'a Reproducer,
        profile: Profile,
    ) -> Result<Result<Self, BuildFailure>> {
        let build = project.build(sandbox, profile)?;
        let scratch = sandbox.scratch()?;
        let folder = scratch.path().join("reproducer");
        write_folder(&folder, &reproducer.files)?;
        let flags = ["--forbid=unsafe-code".to_owned()];
        let program =
            Program { folder: &folder, entry: &reproducer.spec.entry, flags: &flags, reads: &[] };
        let compiled = match build.compile(sandbox, &program, &scratch.path().join("build")) {
            Err(error) if crate::base::error::is_bad_input(&error) => {
                Compiled::Refused { errors: error.to_string(), for_private_access: false }
            }
            compiled => compiled?,
        };
        Ok(match compiled {
            Compiled::Refused { errors, for_private_access } => {
                Err(BuildFailure { errors, for_private_access })
            }
            Compiled::Binary { path, uses_target } => {
                let symbols = Symbols::load(&path, project)?;
                Ok(Self { sandbox, reproducer, scratch, binary: path, symbols, uses_target })
            }
        })
    }

    /// Each run starts from the same files, so that none can leave state for the next.
    pub fn run(&self, args: &[String], time: Duration) -> Result<Run> {
        let traces = self.sandbox.scratch()?;
        let folder = self.scratch.path().join("reproducer");
        let job = Job::new(&self.binary, &folder, time).args(args).memory(MEMORY_LIMIT);
        let job = job.read(&self.binary).write(traces.path());
        let finished =
            self.sandbox.run(&Trace::request(job, &traces.path().join("trace"), time / 2))?;
        let failure = Trace::read(traces.path(), "trace").failure(finished.end, &self.symbols);
        Ok(Run { finished, failure })
    }

    /// Says how a failed run differs from the failure that the reproducer states, if it does.
    pub fn mismatch(&self, run: &Run) -> Option<String> {
        use FailureKind::{Hang, Memory, Panic, Signal, StackOverflow};

        let expect = self.reproducer.spec.expect;
        let seen = run.failure.as_ref().map(|failure| (failure.kind, failure.origin.is_some()));
        let is_stated_kind = match expect {
            Expect::Crash => matches!(seen, Some((Panic | StackOverflow | Signal, _))),
            Expect::Hang => matches!(seen, Some((Hang, _))),
            Expect::Memory => matches!(seen, Some((Memory, _))),
            // The program's own assertion may panic; the target may not.
            Expect::WrongResult => {
                matches!(seen, None | Some((Panic, false)))
                    && run.finished.end != End::TooMuchOutput
            }
        };
        if !is_stated_kind {
            return Some(format!("`expect` is {expect}, but the program {}", run.describe()));
        }
        let pattern = self.reproducer.pattern.as_ref()?;
        let is_match = pattern.is_match(&run.finished.output());
        (!is_match).then(|| {
            format!("the program {}, but its output does not match `{pattern}`", run.describe())
        })
    }
}

impl Run {
    pub fn origin(&self) -> Option<&Location> {
        self.failure.as_ref()?.origin.as_ref()
    }

    /// The same kind of failure with the same message, wherever each was placed.
    pub fn fails_as(&self, other: &Self) -> bool {
        let both = self.failure.as_ref().zip(other.failure.as_ref());
        both.is_some_and(|(one, other)| (one.kind, &one.message) == (other.kind, &other.message))
    }

    /// Completes "the program …".
    pub fn describe(&self) -> String {
        let Some(failure) = &self.failure else { return self.finished.end.to_string() };
        let what = match failure.kind {
            FailureKind::Panic => "panicked".to_owned(),
            FailureKind::StackOverflow => "overflowed its stack".to_owned(),
            FailureKind::Signal => format!("died of {}", failure.message),
            FailureKind::Hang => "ran out of time".to_owned(),
            FailureKind::Memory => format!("asked for more than {} MiB", MEMORY_LIMIT >> 20),
        };
        match &failure.origin {
            Some(origin) => format!("{what} in {origin}"),
            None => format!("{what} outside the target"),
        }
    }
}
