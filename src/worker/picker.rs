//! Chooses what to claim. It does no I/O, so it can run again after a lost race.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;

use crate::base::text;
use crate::hub::{Batch, View, lease};
use crate::plan::{Closing, Progress};
use crate::record::layout::claim_path;
use crate::record::{
    AgentKind, Claim, Control, Event, EventKind, Id, Provenance, Reservation, Round, Task,
};

/// What a worker is ready to take on.
pub struct Wish<'a> {
    pub slots: usize,
    pub accepts: &'a dyn Fn(&Task) -> bool,
    pub closes_rounds_of: Option<AgentKind>,
    pub dead: &'a BTreeSet<String>,
    pub lease: Duration,
    pub task_time: Duration,
}

pub fn is_stale(claim: &Claim, dead: &BTreeSet<String>, now: Timestamp) -> bool {
    claim.expires_at < now || dead.contains(&claim.worker)
}

/// Remembers the last plan. Results alone only end tasks or open barriers, so while the queue
/// has work and nothing else has changed, a claim costs the same however large the hub is.
#[derive(Default)]
pub struct Picker {
    /// The ledger's generation and results generation when the plan was made.
    planned_at: Option<(u64, u64)>,
    queue: VecDeque<Task>,
    planned: BTreeSet<Id>,
    closing: Vec<Closing>,
}

impl Picker {
    /// Adds claims to the batch, and returns them.
    pub fn pick(
        &mut self,
        view: &View,
        batch: &mut Batch,
        wish: &Wish,
        provenance: &Provenance,
    ) -> Vec<Claim> {
        let ledger = &view.ledger;
        let mut claims = Vec::new();
        if wish.slots == 0 {
            return claims;
        }
        if self.planned_at.is_some_and(|(generation, _)| generation == ledger.generation) {
            self.take_from_queue(view, batch, wish, provenance, &mut claims);
        }
        if claims.len() < wish.slots {
            self.replan(view, wish);
            self.take_from_queue(view, batch, wish, provenance, &mut claims);
            self.tidy_up(view, batch, wish, provenance);
        }
        claims
    }

    fn replan(&mut self, view: &View, wish: &Wish) {
        let now = Some((view.ledger.generation, view.ledger.results_generation));
        if self.planned_at != now {
            let plan = view.plan();
            self.planned = plan.tasks.iter().map(|task| task.id).collect();
            let is_left = |task: &Task| {
                (wish.accepts)(task) && !Progress::of(&view.ledger, task.id).is_over()
            };
            self.queue = plan.tasks.into_iter().filter(is_left).collect();
            (self.closing, self.planned_at) = (plan.closing, now);
        }
    }

    fn take_from_queue(
        &mut self,
        view: &View,
        batch: &mut Batch,
        wish: &Wish,
        provenance: &Provenance,
        claims: &mut Vec<Claim>,
    ) {
        let ledger = &view.ledger;
        let mut index = 0;
        while let Some(task) = self.queue.get(index).filter(|_| claims.len() < wish.slots) {
            if Progress::of(ledger, task.id).is_over() {
                self.queue.remove(index);
                continue;
            }
            index += 1;
            if !(wish.accepts)(task) || batch.edits.0.contains_key(&claim_path(task.id)) {
                continue;
            }
            let claim = new_claim(task, wish, provenance);
            match ledger.claims.get(&task.id) {
                None => lease::claim(batch, &claim),
                Some(lock) if may_take_over(lock, wish, provenance) => {
                    if !lease::take_over(ledger, batch, lock, Some(&claim), provenance) {
                        continue;
                    }
                }
                Some(_) => continue,
            }
            claims.push(claim);
        }
    }

    /// Closes a finished round, and clears stale locks on tasks that the plan no longer has.
    fn tidy_up(&self, view: &View, batch: &mut Batch, wish: &Wish, provenance: &Provenance) {
        for lock in view.ledger.claims.values() {
            let is_untouched = !batch.edits.0.contains_key(&claim_path(lock.task.id));
            if is_untouched
                && !self.planned.contains(&lock.task.id)
                && may_take_over(lock, wish, provenance)
            {
                lease::take_over(&view.ledger, batch, lock, None, provenance);
            }
        }
        for closing in
            self.closing.iter().filter(|closing| Some(closing.kind) == wish.closes_rounds_of)
        {
            let Closing { kind, inputs, supersedes } = closing.clone();
            let results = text::count(inputs.len(), "result", "results");
            let round = Round {
                kind,
                revision: view.pin.revision,
                inputs,
                supersedes,
                provenance: provenance.clone(),
            };
            let id = batch.edits.add_control(&Control::Round(round));
            batch.events.push(Event::new(
                EventKind::CloseRound,
                format!("round {} ends with {results}", id.short()),
            ));
        }
    }
}

/// A worker that was paused past its own lease renews it instead.
fn may_take_over(lock: &Claim, wish: &Wish, provenance: &Provenance) -> bool {
    lock.worker != provenance.worker && is_stale(lock, wish.dead, provenance.at)
}

fn new_claim(task: &Task, wish: &Wish, provenance: &Provenance) -> Claim {
    Claim {
        task: task.clone(),
        worker: provenance.worker.clone(),
        host: provenance.host.clone(),
        nonce: format!("{:032x}", fastrand::u128(..)),
        claimed_at: provenance.at,
        expires_at: provenance.at + wish.lease,
        reserved: Reservation { seconds: wish.task_time.as_secs() },
    }
}
