//! A reproducer built in one profile, and what is seen when it runs.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Case, service, write_folder};
use crate::base::files::Scratch;
use crate::record::{Expect, Input, Toolchain};
use crate::sandbox::{End, SandboxKind};
use crate::toolchain::{
    Blocked, CONTROL_MEMORY, FailureKind, Launch, MEMORY_LIMIT, Profile, Program, Programs,
    Refusal, Request, Run,
};

/// A traceback quotes the line of a misspelt name, and so may match the pattern.
const TYPOS: [&str; 3] = ["NameError", "UnboundLocalError", "ReferenceError"];

pub struct Subject<'a> {
    pub case: Case<'a>,
    programs: Programs,
    /// Holds the reproducer's files and what was built from them.
    _scratch: Scratch,
}

/// One run's input and limits.
#[derive(Clone, Copy)]
pub struct Go<'a> {
    pub input: &'a Input,
    pub time: Duration,
    pub is_control: bool,
}

impl<'a> Subject<'a> {
    /// The error is a [`Refusal`] if the reproducer is at fault.
    pub fn build(case: Case<'a>, profile: Profile, patched: Option<&Path>) -> Result<Self> {
        let scratch = case.sandbox.scratch()?;
        let folder = scratch.path().join("reproducer");
        write_folder(&folder, &case.reproducer.files)?;
        let reproducer = case.reproducer;
        let request =
            Request { reproducer, profile, patched, folder: &folder, scratch: scratch.path() };
        let programs = case.project.build(case.sandbox, &request)??;
        Ok(Self { case, programs, _scratch: scratch })
    }

    /// For a second opinion: `None` if the target has no such profile, or it cannot be built so.
    pub fn build_also(case: Case<'a>, profile: Profile) -> Result<Option<Self>> {
        if !case.project.has_profile(profile) {
            return Ok(None);
        }
        match Self::build(case, profile, None) {
            Err(error) if error.is::<Refusal>() || Blocked::behind(&error).is_some() => Ok(None),
            built => built.map(Some),
        }
    }

    /// As the target ships, under a sanitizer if that is what shows the bug.
    pub fn as_shipped(case: Case<'a>, patched: Option<&Path>) -> Result<Self> {
        let is_unsound = case.reproducer.spec.expect == Expect::Unsound;
        Self::build(case, if is_unsound { Profile::Sanitized } else { Profile::Release }, patched)
    }

    /// Each run starts from the same files, so that none can leave state for the next.
    pub fn run(&self, go: Go) -> Result<Run> {
        let mut run = match (&self.programs.own, &self.programs.caller) {
            (Some(own), Some(client)) => service::run(self, &**own, &**client, go)?,
            _ => self.run_alone(go)?,
        };
        run.refusal.take().map_or(Ok(run), |refusal| Err(refusal.into()))
    }

    /// Whether the control and the failing input can run at once, with neither changing the other.
    pub fn runs_side_by_side(&self) -> bool {
        let spec = &self.case.reproducer.spec;
        // Forge's runs share its cache.
        let is_kept_apart =
            self.case.sandbox.kind() == SandboxKind::Bwrap && spec.toolchain != Toolchain::Foundry;
        is_kept_apart
            && spec.runs.is_none()
            && matches!(spec.expect, Expect::Crash | Expect::Unsound)
    }

    /// The failing input, within the reproducer's own time.
    pub fn run_input(&self) -> Result<Run> {
        let reproducer = self.case.reproducer;
        self.run(Go { input: &reproducer.input(), time: reproducer.timeout, is_control: false })
    }

    fn run_alone(&self, go: Go) -> Result<Run> {
        let (program, traces) = (self.first_program()?, self.case.sandbox.scratch()?);
        let finished = self.case.sandbox.run(&program.job(&self.launch(go, traces.path()))?)?;
        program.observe(finished, traces.path())
    }

    fn first_program(&self) -> Result<&dyn Program> {
        self.programs
            .caller
            .as_deref()
            .or(self.programs.own.as_deref())
            .context("nothing was built")
    }

    pub fn launch<'b>(&self, go: Go<'b>, traces: &'b Path) -> Launch<'b> {
        let expect = self.case.reproducer.spec.expect;
        let must_be_frugal = go.is_control && expect == Expect::Memory;
        Launch {
            input: go.input,
            time: go.time,
            patience: (!go.is_control && expect == Expect::Hang).then(|| go.time / 2),
            memory: if must_be_frugal { CONTROL_MEMORY } else { MEMORY_LIMIT },
            traces,
            is_only_to_see_reach: false,
        }
    }

    /// Whether the failing run depends on the target's code at all.
    pub fn reaches_target(&self) -> Result<bool> {
        let reproducer = self.case.reproducer;
        let go = Go { input: &reproducer.input(), time: reproducer.timeout * 5, is_control: false };
        if reproducer.spec.service.is_some() {
            return service::is_needed(self, self.first_program()?, go);
        }
        let traces = self.case.sandbox.scratch()?;
        let launch = Launch { is_only_to_see_reach: true, ..self.launch(go, traces.path()) };
        self.first_program()?.reaches_target(self.case.sandbox, &launch)
    }

    pub fn fails_as_stated(&self, run: &Run) -> bool {
        !run.passed() && self.mismatch(run).is_none()
    }

    /// Says how a failed run differs from the failure that the reproducer states, if it does.
    pub fn mismatch(&self, run: &Run) -> Option<String> {
        use FailureKind::*;

        let reproducer = self.case.reproducer;
        let expect = reproducer.spec.expect;
        // The program's own assertion may crash it; the target may not.
        let is_own_verdict = matches!(run.finished.end, End::Exited(_))
            && matches!(run.kind(), None | Some(Panic | Exception | Revert | Signal))
            && !run.is_in_target()
            && !run.failure.as_ref().is_some_and(|failure| TYPOS.contains(&&*failure.error));
        let is_stated_kind = match (expect, run.kind()) {
            (Expect::WrongResult, _) => is_own_verdict,
            // A check that crashes the target shows nothing about the check, unless it says that it should.
            (Expect::Holds, _) => is_own_verdict || reproducer.pattern.is_some(),
            (Expect::Crash, Some(Panic | Exception | Revert | StackOverflow | Signal | Exit))
            | (Expect::Hang, Some(Hang))
            | (Expect::Memory, Some(Memory))
            | (Expect::Unsound, Some(Unsound)) => true,
            _ => false,
        };
        if !is_stated_kind || run.finished.end.is_excess() {
            let may_be_caught =
                expect == Expect::Crash && run.failure.is_none() && !run.finished.end.is_excess();
            let advice = if may_be_caught {
                "; if it catches the failure, or a test runner does, let that go uncaught"
            } else {
                ""
            };
            return Some(format!(
                "`expect` is {expect}, but the program {}{advice}",
                run.describe()
            ));
        }
        let pattern =
            reproducer.pattern.as_ref().filter(|pattern| !pattern.is_match(&run.output()))?;
        Some(format!("the program {}, but its output does not match `{pattern}`", run.describe()))
    }
}
