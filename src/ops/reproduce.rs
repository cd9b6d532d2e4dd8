//! Runs a reproducer through the gate, and stores nothing.

use std::sync::Arc;

use anyhow::Result;

use super::{Notice, Notify};
use crate::base::cancel::Cancel;
use crate::base::host;
use crate::base::owned::Workspace;
use crate::gate::Revision;
use crate::hub::Hub;
use crate::lang::{OpenSandbox, Project};
use crate::record::{GateReport, Id, Reproducer};
use crate::sandbox::Sandbox;
use crate::target::{Snapshot, Source, Surveyor};
use crate::{plan, worker};

/// Runs the gate, opening the sandbox and the target in parallel. If either fails, the verdict is `blocked`.
pub fn gate(
    reproducer: &Reproducer,
    revision: Revision,
    sandbox: impl Fn(&Workspace) -> Result<Sandbox> + Sync,
    project: impl FnOnce(&Workspace, OpenSandbox) -> Result<Arc<dyn Project>>,
) -> Result<GateReport> {
    let workspace = Workspace::create()?;
    crate::gate::run(reproducer, revision, || {
        let open = || sandbox(&workspace);
        let (sandbox, project) = host::both(open, || project(&workspace, &open));
        Ok((sandbox?, project?))
    })
}

/// Runs a finding again, on `source` or else on the pinned target.
pub fn reproduce(
    hub: &mut Hub,
    id: Id,
    source: Option<&Source>,
    sandbox: impl Fn(&Workspace) -> Result<Sandbox> + Sync,
    notify: Notify,
) -> Result<GateReport> {
    let reproducer = Reproducer::parse(hub.reproducer(id)?, "repro")?;
    let (pin, campaign) = (hub.view().pin.clone(), hub.view().campaign.clone());
    let recipe = &campaign.settings.target;
    let found_at = hub.view().ledger.finding(id).and_then(|finding| finding.provenance.revision);
    let earlier_failure = plan::last_failure(&hub.view().ledger, &pin, id).cloned();
    let revision = if source.is_none() && found_at == Some(pin.revision) {
        Revision::Own
    } else {
        Revision::Other(earlier_failure.as_ref())
    };
    gate(&reproducer, revision, sandbox, |workspace, sandbox| {
        if let Some(source) = source {
            let snapshot = Snapshot::take(source, hub.address().folder(), workspace.path())?;
            return snapshot.following(&pin).open_for(
                &reproducer.spec,
                Surveyor { recipe, scratch: workspace.path(), sandbox },
            );
        }
        let project =
            worker::open_projects(hub.with_snapshot()?, &pin, recipe, &Cancel::default())?
                .open_for(&reproducer.spec, &Cancel::default())?;
        for (tool, here) in &project.versions() {
            if let Some(pinned) = pin.versions.get(tool).filter(|pinned| *pinned != here) {
                notify(Notice::OtherVersion { tool, pinned, here });
            }
        }
        Ok(project)
    })
}
