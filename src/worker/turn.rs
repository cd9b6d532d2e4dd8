//! Everything that a worker puts in one commit. It does no I/O, so it can run again after a lost race.

use super::picker::{ClaimRequest, Picker};
use crate::hub::lease;
use crate::hub::{Batch, View};
use crate::record::layout::claim_path;
use crate::record::{Claim, Provenance};

pub struct Turn<'a> {
    pub running: &'a [&'a Claim],
    pub renews: bool,
    pub request: ClaimRequest<'a>,
}

impl Turn<'_> {
    /// Adds deliveries, renewals, releases and claims to the batch. Returns the new claims.
    pub fn decide(
        &self,
        view: &View,
        picker: &mut Picker,
        batch: &mut Batch,
        provenance: &Provenance,
    ) -> Vec<Claim> {
        let ledger = &view.ledger;
        for delivery in self.request.ended {
            lease::deliver(ledger, batch, delivery, provenance.at);
        }
        for lock in ledger.claims.values().filter(|lock| lock.worker == provenance.worker) {
            match self.running.iter().find(|claim| claim.nonce == lock.nonce) {
                Some(claim) if self.renews => lease::renew(ledger, batch, claim, provenance.at),
                Some(_) => {}
                None if batch.edits.0.contains_key(&claim_path(lock.task.id)) => {}
                // The lock has no running task: the task was cancelled, or the answer to the
                // claim's push was lost.
                None => lease::release(ledger, batch, lock),
            }
        }
        if ledger.halt().is_some() {
            return Vec::new();
        }
        picker.pick(view, batch, &self.request, provenance)
    }
}
