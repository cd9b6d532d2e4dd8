//! Places a fault or a panic of a compiled module in its source. Python's own stack ends at the call, so the
//! probe for native programs is preloaded too.

use std::path::Path;

use anyhow::Result;

use super::wheel::COPY;
use crate::lang::native::{Symbols, Watch};
use crate::lang::script::Interpreted;
use crate::sandbox::{End, Finished, Job, Sandbox};
use crate::toolchain::frame::Roots;
use crate::toolchain::{Failure, FailureKind, Launch, Program, Run};

/// The exception that PyO3 makes of a panic, and how a Rust program would have ended instead.
const PANIC: &str = "PanicException";
const END_OF_PANIC: End = End::Exited(101);

pub struct WithCompiledModules {
    python: Interpreted,
    watch: Watch,
    symbols: Symbols,
}

impl WithCompiledModules {
    pub fn new(python: Interpreted, watch: Watch) -> Self {
        // Debug information names the files of the copy in which the wheel was built.
        let generated_file = |path: &str, _: &[String]| {
            let plain = super::without_dots(Path::new(path));
            Some(plain.to_str()?.split_once(&format!("/{COPY}/"))?.1.to_owned())
        };
        let roots = Roots { generated_file, ..python.roots.clone() };
        let root = roots.target.clone();
        Self { symbols: Symbols::new(&root, roots, &root), python, watch }
    }
}

impl Program for WithCompiledModules {
    fn job(&self, launch: &Launch) -> Result<Job> {
        // The native probe samples the heap whenever this variable is set, even to nothing.
        Ok(self.watch.apply(self.python.job(launch)?.env_remove("STAKEOUT_PROBE_HEAP"), launch))
    }

    fn observe(&self, finished: Finished, traces: &Path) -> Result<Run> {
        let mut run = self.python.observe(finished.clone(), traces)?;
        let Some(outer) = &mut run.failure else { return Ok(run) };
        let end = match outer.kind {
            FailureKind::Signal => finished.end,
            FailureKind::Exception if outer.error == PANIC => END_OF_PANIC,
            _ => return Ok(run),
        };
        let inner = self.watch.observe(Finished { end, ..finished }, traces, &self.symbols).failure;
        if let Some(inner) = inner.filter(|inner| !inner.frames.is_empty()) {
            outer.frames.splice(..0, inner.frames);
            outer.outside.clear();
            run.is_accident = false;
        }
        Ok(run)
    }

    fn misuse(
        &self,
        sandbox: &Sandbox,
        launch: &Launch,
        failure: &Failure,
    ) -> Result<Option<String>> {
        self.python.misuse(sandbox, launch, failure)
    }

    fn reaches_target(&self, sandbox: &Sandbox, launch: &Launch) -> Result<bool> {
        self.python.reaches_target(sandbox, launch)
    }
}
