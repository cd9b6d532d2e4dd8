//! `gate` and `reproduce`. Neither writes to a hub.

use anyhow::Result;

use super::Exit;
use super::args::{GateArgs, ReproduceArgs};
use super::context::Context;
use super::notice;
use crate::base::owned::Workspace;
use crate::campaign::Recipe;
use crate::gate::{self, Revision};
use crate::ops;
use crate::record::{GateReport, Reproducer, Verdict, resolve};
use crate::report;
use crate::target::{Snapshot, Surveyor};

pub fn gate(context: &Context, args: &GateArgs) -> Result<Exit> {
    let name = args.repro_dir.display().to_string();
    let name = name.trim_end_matches('/');
    let reproducer = Reproducer::parse(gate::read_folder(&args.repro_dir, name)?, name)?;
    let source = args.git.source(&args.target)?;
    let recipe = args.config.as_deref().map(Recipe::read).transpose()?.unwrap_or_default();
    let sandbox = |workspace: &Workspace| context.sandbox(&args.sandbox, workspace);
    let report = ops::gate(&reproducer, Revision::Own, sandbox, |workspace, sandbox| {
        let snapshot = Snapshot::take(&source, context.hub().address.folder(), workspace.path())?;
        snapshot.open_for(
            &reproducer.spec,
            Surveyor { recipe: &recipe, scratch: workspace.path(), sandbox },
        )
    })?;
    context.answer(&report, || report::gate_text(&report))?;
    Ok(exit(&report))
}

pub fn reproduce(context: &Context, args: &ReproduceArgs) -> Result<Exit> {
    let mut hub = context.open_hub()?;
    let id = resolve(&args.id, "finding", hub.view().ledger.findings.keys().copied())?;
    let source = args.target.as_ref().map(|target| args.git.source(target)).transpose()?;
    let has_had_bug =
        hub.view().plan().findings.get(&id).is_some_and(|one| one.failed_at().is_some());
    let sandbox = |workspace: &Workspace| context.sandbox(&args.sandbox, workspace);
    let report = ops::reproduce(&mut hub, id, source.as_ref(), sandbox, notice::show)?;
    context.answer(&report, || {
        format!("{}\n{}\n", report::gate_text(&report), conclusion(&report, has_had_bug))
    })?;
    Ok(exit(&report))
}

/// Sums up a verdict for the user.
/// `has_had_bug` says that the gate has reproduced the finding at some revision.
fn conclusion(report: &GateReport, has_had_bug: bool) -> &'static str {
    match report.verdict {
        Verdict::Reproduced => "The bug is there: it still fails.",
        Verdict::Holds => "The property holds.",
        _ if report.is_clean() && has_had_bug => {
            "The bug is fixed in this target, built as it ships."
        }
        _ if report.is_clean() => "It does not fail on this target, built as it ships.",
        Verdict::Rejected if report.failure.as_ref().is_some_and(|one| !one.frames.is_empty()) => {
            "It still fails in the target, though not as stated."
        }
        Verdict::Rejected | Verdict::Blocked => "This run cannot tell whether the bug is there.",
    }
}

fn exit(report: &GateReport) -> Exit {
    match report.verdict {
        Verdict::Reproduced | Verdict::Holds => Exit::Done,
        Verdict::Rejected => Exit::No,
        Verdict::Blocked => Exit::CouldNot,
    }
}
