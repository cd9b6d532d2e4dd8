//! The `fuzz` agent: it hands each task to the fuzzing engine of the target's language.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::{AgentContext, EngineBrief};
use crate::fuzz::{self, Engine, SearchContext};
use crate::lang::Project;
use crate::record::{Outcome, Task};
use crate::toolchain::Blocked;
use crate::work::Work;

pub fn of(project: &dyn Project) -> Result<&dyn Engine> {
    project.engine().ok_or_else(|| {
        Blocked::toolchain_missing(format!(
            "the fuzz agent has no engine for a {} target; use --agent claude, --agent codex or --agent-cmd",
            project.toolchain()
        ))
    })
}

pub fn work(
    task: &Task,
    brief: &EngineBrief,
    executions: Option<u64>,
    context: &AgentContext,
    project: &dyn Project,
) -> Result<Work> {
    let engine = of(project)?;
    let search = SearchContext {
        sandbox: context.sandbox,
        checkout: context.checkout,
        seed: context.seed,
        executions,
        before: context.before,
        known: &Arc::default(),
        corpus: &[],
        time: context.time,
        deadline: context.deadline,
    };
    match brief {
        EngineBrief::Recon => Ok(engine.list(&task.subject, &search)?.into_work(context.checkout)),
        EngineBrief::GapFill(coverage) => {
            Ok(fuzz::gap_fill(coverage, context.before.map(|before| before.change)))
        }
        EngineBrief::Hunt { harness: Some(harness), known, corpus } => {
            let growth = fuzz::growth(harness.pass);
            let executions = executions.map(|first| first.saturating_mul(growth.into()));
            // Under `--seed`, a later pass must not draw the same inputs as the first.
            let seed = search.seed.wrapping_add((growth - 1) << 12);
            let search = SearchContext { known, corpus, seed, executions, ..search };
            let work = engine.hunt(harness, &search)?;
            // `Unable` is final, so a search that only ran out of time is reported as interrupted.
            let is_late = context.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            Ok(match work.outcome {
                Outcome::Unable if is_late => {
                    Work::ended(Outcome::Interrupted, "the run's time was up")
                }
                _ => work,
            })
        }
        EngineBrief::Hunt { harness: None, .. } => Ok(Work::ended(
            Outcome::Unable,
            "the fuzz agent can test only the entry points that it listed",
        )),
    }
}
