//! Which workers hold a live claim, as far as one machine can tell at one moment.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::hub::Hub;
use crate::record::{AgentKind, Claim, Ledger, keyword_enum};
use crate::worker::Neighbours;

keyword_enum! {
    WorkerState {
        /// The worker's process is alive on this machine.
        Running = "running",
        /// The worker is on another machine, and all that is known is that its lease has not run out.
        Leased = "leased",
    }
}

/// What the observing process knows when it judges which workers are alive.
pub struct Liveness<'a> {
    pub now: Timestamp,
    /// Whether the named worker is alive. `None` for a worker that is not on this machine.
    pub is_alive: &'a dyn Fn(&str) -> Option<bool>,
    /// The kind of agent that the observing process runs, if any.
    pub runs: Option<AgentKind>,
}

#[derive(Serialize)]
pub struct WorkerView {
    pub worker: String,
    pub host: String,
    pub state: WorkerState,
    /// When the worker last claimed or renewed, by its own clock.
    pub heard_at: Timestamp,
    pub claims: Vec<Claim>,
}

impl Liveness<'_> {
    /// Calls `look` with what this machine knows right now.
    pub(super) fn here<T>(
        hub: &Hub,
        runs: Option<AgentKind>,
        look: impl FnOnce(&Liveness) -> T,
    ) -> T {
        // With no state folder, only leases say who is alive.
        let neighbours = Neighbours::of(hub).ok();
        let is_alive = |worker: &str| neighbours.as_ref()?.is_alive(worker);
        look(&Liveness { now: Timestamp::now(), is_alive: &is_alive, runs })
    }
}

/// Counts the live claims. The count can fall without a commit, when a worker dies or a lease runs out.
pub fn live_claims(hub: &Hub) -> usize {
    let workers = Liveness::here(hub, None, |liveness| workers(&hub.view().ledger, liveness));
    workers.iter().map(|worker| worker.claims.len()).sum()
}

pub fn workers(ledger: &Ledger, liveness: &Liveness) -> Vec<WorkerView> {
    let mut leases: BTreeMap<&str, Vec<Claim>> = BTreeMap::new();
    let holds = |claim: &&Claim| claim.expires_at >= liveness.now && !ledger.is_spent(claim);
    for claim in ledger.claims.values().filter(holds) {
        leases.entry(&claim.worker).or_default().push(claim.clone());
    }
    let view = |(worker, claims): (&str, Vec<Claim>)| {
        let state = match (liveness.is_alive)(worker) {
            Some(true) => WorkerState::Running,
            Some(false) => return None,
            None => WorkerState::Leased,
        };
        let (host, heard_at) =
            (claims.first()?.host.clone(), claims.iter().map(Claim::heard_at).max()?);
        Some(WorkerView { worker: worker.to_owned(), host, state, heard_at, claims })
    };
    leases.into_iter().filter_map(view).collect()
}
