//! Runs a finding again for the dashboard, on a thread of its own so that pages are still served.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::base::cache;
use crate::base::owned::Workspace;
use crate::base::text::printable;
use crate::hub::{Access, Hub};
use crate::record::{Id, Verdict};
use crate::sandbox::Sandbox;
use crate::{ops, report};

type OpenSandbox = dyn Fn(&Workspace) -> Result<Sandbox> + Send + Sync;

pub struct Rerun {
    hub: Access,
    sandbox: Arc<OpenSandbox>,
    /// Held while a reproducer runs.
    running: Arc<Mutex<()>>,
}

#[derive(Deserialize)]
struct RerunRequest {
    id: Id,
}

impl Rerun {
    pub fn new(
        hub: Access,
        sandbox: impl Fn(&Workspace) -> Result<Sandbox> + Send + Sync + 'static,
    ) -> Self {
        Self { hub, sandbox: Arc::new(sandbox), running: Arc::default() }
    }

    pub(super) async fn run(&self, body: &[u8]) -> Result<Value> {
        let RerunRequest { id } =
            serde_json::from_slice(body).context("give the finding's whole `id`")?;
        let running = self.running.clone().try_lock_owned();
        let running = running.map_err(|_| anyhow!("a reproducer is running; wait for it"))?;
        let (hub, sandbox) = (self.hub.clone(), self.sandbox.clone());
        let report = tokio::task::spawn_blocking(move || {
            let _running = running;
            let report = ops::reproduce(&mut Hub::open(&hub)?, id, None, &*sandbox, |_| {});
            // The dashboard may run for days, and must not keep these builds from being pruned.
            cache::release_all();
            report
        });
        let report = report.await??;
        let message = match report.verdict {
            Verdict::Reproduced => "It fails again.",
            Verdict::Holds => "It holds again.",
            Verdict::Rejected => "The gate did not reproduce it this time.",
            Verdict::Blocked => "This machine could not run it.",
        };
        Ok(
            json!({"ok": true, "message": message, "detail": printable(&report::gate_text(&report))}),
        )
    }
}
