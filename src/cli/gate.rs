//! `gate` and `reproduce`. Neither writes to a hub.

use std::sync::Arc;

use anyhow::Result;

use super::args::{GateArgs, ReproduceArgs, SandboxArgs};
use super::context::Context;
use super::{Exit, console};
use crate::base::cancel::Cancel;
use crate::base::host;
use crate::base::owned::Workspace;
use crate::campaign::Recipe;
use crate::gate::{self, Revision};
use crate::record::{GateReport, Reproducer, Verdict, resolve};
use crate::target::Snapshot;
use crate::toolchain::Project;
use crate::{plan, report, worker};

pub fn gate(context: &Context, args: &GateArgs) -> Result<Exit> {
    let name = args.repro_dir.display().to_string();
    let name = name.trim_end_matches('/');
    let reproducer = Reproducer::parse(gate::read_folder(&args.repro_dir, name)?, name)?;
    let source = args.git.source(&args.target)?;
    let recipe = args.config.as_deref().map(Recipe::read).transpose()?.unwrap_or_default();
    let report = judge(context, &reproducer, Revision::Own, &args.sandbox, |workspace| {
        let snapshot = Snapshot::take(&source, context.hub().address.folder(), workspace.path())?;
        snapshot.preferring(reproducer.spec.toolchain, &recipe).open(&recipe, workspace.path())
    })?;
    context.answer(&report, || report::gate_text(&report))?;
    Ok(exit(&report))
}

pub fn reproduce(context: &Context, args: &ReproduceArgs) -> Result<Exit> {
    let mut hub = context.open_hub()?;
    let id = resolve(&args.id, "finding", hub.view().ledger.findings.keys().copied())?;
    let reproducer = Reproducer::parse(hub.reproducer(id)?, "repro")?;
    let source = args.target.as_ref().map(|target| args.git.source(target)).transpose()?;
    let (pin, campaign) = (hub.view().pin.clone(), hub.view().campaign.clone());
    let recipe = &campaign.settings.target;
    let found_at = hub.view().ledger.finding(id).and_then(|finding| finding.provenance.revision);
    let earlier_failure = plan::last_failure(&hub.view().ledger, &pin, id).cloned();
    let has_had_bug =
        hub.view().plan().findings.get(&id).is_some_and(|one| one.failed_at().is_some());
    let revision = if source.is_none() && found_at == Some(pin.revision) {
        Revision::Own
    } else {
        Revision::Other(earlier_failure.as_ref())
    };
    let report = judge(context, &reproducer, revision, &args.sandbox, |workspace| {
        if let Some(source) = &source {
            let snapshot = Snapshot::take(source, hub.address().folder(), workspace.path())?;
            return snapshot.following(&pin).open(recipe, workspace.path());
        }
        let project = worker::open_project(hub.with_snapshot()?, &pin, recipe, &Cancel::default())?;
        for (tool, version) in project.versions() {
            if let Some(pinned) = pin.versions.get(&tool).filter(|pinned| **pinned != version) {
                console::say(&format!(
                    "warning: the target was pinned with {tool} {pinned}, and this is {version}"
                ));
            }
        }
        Ok(project)
    })?;
    context.answer(&report, || {
        format!("{}\n{}\n", report::gate_text(&report), conclusion(&report, has_had_bug))
    })?;
    Ok(exit(&report))
}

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

fn judge(
    context: &Context,
    reproducer: &Reproducer,
    revision: Revision,
    sandbox: &SandboxArgs,
    open: impl FnOnce(&Workspace) -> Result<Arc<dyn Project>>,
) -> Result<GateReport> {
    let workspace = Workspace::create()?;
    gate::run(reproducer, revision, || {
        let (sandbox, project) =
            host::both(|| context.sandbox(sandbox, &workspace), || open(&workspace));
        Ok((sandbox?, project?))
    })
}
