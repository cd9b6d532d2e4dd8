//! A worker: claim, run, publish, and again. All workers are alike, and none directs another.

mod briefing;
mod execute;
mod picker;
mod presence;
mod signals;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::JoinSet;

pub use execute::open_project;
pub use picker::is_stale;
pub use presence::Neighbours;
pub use signals::{StopSignals, block_on};

use crate::agent::Agent;
use crate::base::cancel::Cancel;
use crate::base::text;
use crate::hub::lease::{self, Delivery};
use crate::hub::{Batch, Hub, View};
use crate::record::{AgentKind, Claim, Outcome, Role, Task};
use crate::sandbox::Sandbox;
use execute::{Assignment, Executor};
use picker::{Picker, Wish};
use presence::Presence;

const SHORTEST_POLL: Duration = Duration::from_millis(20);
const LONGEST_POLL: Duration = Duration::from_millis(400);
/// After the deadline, the time in which candidates may still go through the gate.
const JUDGING_GRACE: Duration = Duration::from_secs(45);
/// How long a worker that is told to stop waits for its tasks to end before it releases them anyway.
const STOPPING_GRACE: Duration = Duration::from_secs(5);

/// A worker with only some roles waits this long for a busy neighbour's next claim before it is idle.
const SETTLING_TIME: Duration = Duration::from_millis(700);
const MOST_BLOCKED: usize = 3;

pub struct Options {
    pub agent: Agent,
    pub slots: usize,
    /// Empty for all.
    pub roles: BTreeSet<Role>,
    pub until_idle: bool,
    pub lease: Duration,
    pub task_time: Duration,
    pub time: Option<Duration>,
}

impl Options {
    fn has_role(&self, role: Role) -> bool {
        self.roles.is_empty() || self.roles.contains(&role)
    }

    fn accepts(&self, task: &Task) -> bool {
        self.has_role(task.role) && task.kind.is_none_or(|kind| kind == self.agent.kind())
    }
}

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Shift {
    pub worker: String,
    pub done: usize,
    /// Attempts that ended in any other way.
    pub not_done: usize,
    pub last_trouble: Option<String>,
    pub interrupted: bool,
}

struct Running {
    claim: Claim,
    cancel: Cancel,
    /// On the wall clock, as the lease is, so that it comes due after a suspend.
    renew_at: Timestamp,
}

struct Worker<'a> {
    hub: &'a mut Hub,
    options: &'a Options,
    presence: Arc<Presence>,
    executor: Arc<Executor>,
    picker: Picker,
    deadline: Option<Instant>,
    stopping_since: Option<Instant>,
    /// By nonce.
    running: BTreeMap<String, Running>,
    slots: JoinSet<(String, Result<Option<Delivery>>)>,
    to_deliver: Vec<Delivery>,
    to_release: Vec<Claim>,
    /// Tasks that this machine could not run. Another may.
    blocked: Vec<Task>,
    /// When the tip last moved.
    quiet_since: Instant,
    shift: Shift,
}

pub async fn work(hub: &mut Hub, sandbox: &Sandbox, options: &Options) -> Result<Shift> {
    let mut signals = StopSignals::listen()?;
    let presence = Arc::new(Presence::announce(hub)?);
    let deadline = options.time.map(|time| Instant::now() + time);
    let executor = Executor::new(hub, sandbox, options, deadline, presence.provenance());
    let mut worker = Worker {
        hub,
        options,
        shift: Shift { worker: presence.name().to_owned(), ..Shift::default() },
        presence,
        executor: Arc::new(executor),
        picker: Picker::default(),
        deadline,
        stopping_since: None,
        running: BTreeMap::new(),
        slots: JoinSet::new(),
        to_deliver: Vec::new(),
        to_release: Vec::new(),
        blocked: Vec::new(),
        quiet_since: Instant::now(),
    };
    let ended = worker.run(&mut signals).await;
    worker.running.values().for_each(|running| running.cancel.cancel());
    ended?;
    worker.presence.leave(&worker.hub.view().ledger);
    Ok(worker.shift)
}

/// After a few tasks of one role the trouble is clearly with the machine, and the rest are left alone.
fn is_blocked(blocked: &[Task], task: &Task) -> bool {
    let of_role = blocked.iter().filter(|other| other.role == task.role);
    of_role.clone().count() >= MOST_BLOCKED || of_role.into_iter().any(|other| other.id == task.id)
}

impl Worker<'_> {
    async fn run(&mut self, signals: &mut StopSignals) -> Result<()> {
        let mut poll = SHORTEST_POLL;
        let mut dead = self.presence.neighbours().all_dead();
        loop {
            let has_moved = self.hub.refresh()?;
            dead.extend(self.presence.neighbours().dead_owners(&self.hub.view().ledger));
            self.cancel_overdue();
            let has_written = self.step(&dead)?;
            if has_moved || has_written {
                self.quiet_since = Instant::now();
            }
            if !has_written && self.is_finished(&dead) {
                return Ok(());
            }
            dead.clear();
            poll =
                if has_moved || has_written { SHORTEST_POLL } else { (poll * 2).min(LONGEST_POLL) };
            // What it has just published may have opened new tasks.
            let has_room = has_written && self.running.len() < self.options.slots;
            tokio::select! {
                biased;
                () = signals.next(), if self.stopping_since.is_none() => {
                    self.shift.interrupted = true;
                    self.stopping_since = Some(Instant::now());
                }
                Some(ended) = self.slots.join_next() => self.slot_ended(ended?)?,
                () = tokio::time::sleep(if has_room { Duration::ZERO } else { poll.min(self.options.lease / 6) }) => {}
            }
            while let Some(ended) = self.slots.try_join_next() {
                self.slot_ended(ended?)?;
            }
        }
    }

    fn overtime(&self) -> Option<Duration> {
        Instant::now().checked_duration_since(self.deadline?)
    }

    fn cancel_overdue(&mut self) {
        let overtime = self.overtime();
        if overtime.is_some_and(|overtime| overtime > JUDGING_GRACE) {
            self.stopping_since.get_or_insert_with(Instant::now);
        }
        for running in self.running.values() {
            // The engine watches the deadline itself, and hands in what it has.
            let is_overdue =
                overtime.is_some() && running.claim.task.kind == Some(AgentKind::Reasoner);
            if is_overdue || self.stopping_since.is_some() {
                running.cancel.cancel();
            }
        }
        if self.stopping_since.is_some_and(|since| since.elapsed() > STOPPING_GRACE) {
            self.to_release.extend(
                std::mem::take(&mut self.running).into_values().map(|running| running.claim),
            );
        }
    }

    fn is_finished(&self, dead: &BTreeSet<String>) -> bool {
        let now = Timestamp::now();
        let mut claims = self.hub.view().ledger.claims.values();
        let has_settled =
            self.options.roles.is_empty() || self.quiet_since.elapsed() > SETTLING_TIME;
        let is_idle = self.options.until_idle
            && has_settled
            && claims.all(|claim| picker::is_stale(claim, dead, now));
        self.running.is_empty()
            && (is_idle || self.stopping_since.is_some() || self.overtime().is_some())
    }

    /// Publishes, renews and claims in one commit. Returns whether there was anything to write.
    fn step(&mut self, dead: &BTreeSet<String>) -> Result<bool> {
        // A dead neighbour's finished work goes in before anyone redoes its task.
        let inherited = self.presence.neighbours().undelivered(dead);
        let (options, now) = (self.options, Timestamp::now());
        let is_overtime = self.overtime().is_some();
        let free_slots = options.slots.saturating_sub(self.running.len());
        let wish = Wish {
            slots: if self.stopping_since.is_some() { 0 } else { free_slots },
            accepts: &|task| {
                let is_in_time = !is_overtime || task.role == Role::Gate;
                is_in_time && options.accepts(task) && !is_blocked(&self.blocked, task)
            },
            closes_rounds_of: (options.has_role(Role::GapFill) && !is_overtime)
                .then(|| options.agent.kind()),
            dead,
            lease: options.lease,
            task_time: options.task_time,
        };
        let mut decide = |view: &View, batch: &mut Batch| {
            let (ledger, provenance) = (&view.ledger, self.presence.provenance());
            for delivery in inherited.iter().chain(&self.to_deliver) {
                lease::deliver(ledger, batch, delivery, provenance.at);
            }
            for claim in &self.to_release {
                lease::release(ledger, batch, claim);
            }
            for running in self.running.values().filter(|running| running.renew_at <= now) {
                lease::renew(ledger, batch, &running.claim, provenance.at + options.lease);
            }
            (self.picker.pick(view, batch, &wish, &provenance), batch.events.clone())
        };

        // An idle worker looks first, so that it does not queue for the lock with nothing to write.
        let has_news = !self.to_deliver.is_empty();
        let (claims, events) =
            if has_news || !decide(self.hub.view(), &mut Batch::default()).1.is_empty() {
                self.hub.transact(self.presence.name(), decide)?
            } else {
                Default::default()
            };
        for event in &events {
            tracing::info!("{}: {}", event.heading(), text::one_line(&event.about, 240));
        }

        self.to_deliver.drain(..).for_each(|delivery| self.presence.clear(&delivery));
        self.to_release.clear();
        self.presence.neighbours().bury(dead, &self.hub.view().ledger);
        for running in self.running.values_mut().filter(|running| running.renew_at <= now) {
            running.renew_at = now + options.lease / 3;
        }
        claims.into_iter().for_each(|claim| self.start(claim));
        Ok(!events.is_empty())
    }

    fn start(&mut self, claim: Claim) {
        let cancel = Cancel::default();
        let brief = briefing::brief(self.hub, &claim.task);
        let assignment = Assignment {
            claim: claim.clone(),
            pin: self.hub.view().pin.clone(),
            pin_id: self.hub.view().pin_id,
            brief,
            cancel: cancel.clone(),
        };
        let (executor, presence, nonce) =
            (self.executor.clone(), self.presence.clone(), claim.nonce.clone());
        self.slots.spawn_blocking(move || {
            let delivery = executor.execute(assignment);
            (
                nonce,
                delivery.map(|delivery| presence.post(&delivery).map(|()| delivery)).transpose(),
            )
        });
        let renew_at = claim.claimed_at + self.options.lease / 3;
        self.running.insert(claim.nonce.clone(), Running { claim, cancel, renew_at });
    }

    fn slot_ended(&mut self, (nonce, delivery): (String, Result<Option<Delivery>>)) -> Result<()> {
        let running = self.running.remove(&nonce);
        let Some(delivery) = delivery? else {
            self.to_release.extend(running.map(|running| running.claim));
            return Ok(());
        };
        let attempt = &delivery.attempt;
        if attempt.outcome == Outcome::Done {
            self.shift.done += 1;
        } else {
            self.shift.not_done += 1;
            self.shift.last_trouble = Some(attempt.detail.clone());
        }
        if attempt.outcome == Outcome::Blocked {
            self.blocked.push(attempt.task.clone());
        }
        self.to_deliver.push(delivery);
        Ok(())
    }
}
