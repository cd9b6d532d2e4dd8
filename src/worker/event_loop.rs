//! The worker's loop, which joins its pure decisions to the clock, the hub and the signals.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::execute::Executor;
use super::outage::Outage;
use super::pace::{Pace, Urgency};
use super::picker::{self, ClaimRequest, Picker};
use super::presence::Presence;
use super::slots::{self, Slots};
use super::task_filter::TaskFilter;
use super::turn::Turn;
use super::watch::{Now, Watch};
use super::{Options, StopSignals, WorkerSummary};
use crate::base::{dirs, text};
use crate::hub::lease::Delivery;
use crate::hub::{Batch, Hub, View};
use crate::record::{AgentKind, Claim, Provenance, Role, Steer, Task};
use crate::sandbox::Sandbox;

const SHORTEST_SLEEP: Duration = Duration::from_millis(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(400);
/// After the deadline, the time in which candidates may still go through the gate.
const JUDGING_GRACE: Duration = Duration::from_secs(45);
/// How long a worker that is told to stop waits for its tasks to end, and then for the hub.
const STOPPING_GRACE: Duration = Duration::from_secs(5);
/// A worker with only some roles waits this long for another worker's next claim before it counts as idle.
const SETTLING_TIME: Duration = Duration::from_millis(700);
/// The time between searches for dead workers on this machine that hold no claim.
const CLEANUP_INTERVAL: Duration = Duration::from_secs(30);
const LONG_WAIT: Duration = Duration::from_secs(5);

struct Worker<'a> {
    hub: &'a mut Hub,
    options: &'a Options,
    presence: Arc<Presence>,
    slots: Slots,
    picker: Picker,
    watch: Watch,
    pace: Pace,
    outage: Outage,
    /// Dead workers on this machine whose undelivered results this worker has taken over.
    dead: BTreeSet<String>,
    task_filter: TaskFilter<'a>,
    started: Instant,
    stopping_since: Option<Instant>,
    /// When the tip last moved.
    quiet_since: Instant,
    wants_work_since: Option<Instant>,
    next_cleanup: Instant,
    /// Whether the hub has been seen unpaused. If so, the worker waits out a later pause instead of exiting.
    has_seen_hub_running: bool,
    is_disk_full: bool,
    has_explained_wait: bool,
    summary: WorkerSummary,
}

/// The outcome of one pass of the loop.
enum Step {
    /// Something changed, so there may be more to do at once.
    Again,
    /// Something is to be written, but not yet.
    Wait(Duration),
    Nothing,
    Finished,
}

pub async fn work(hub: &mut Hub, sandbox: &Sandbox, options: &Options) -> Result<WorkerSummary> {
    hub.check_not_rewound()?;
    hub.with_snapshot()?;
    let mut signals = StopSignals::listen()?;
    let presence = Arc::new(Presence::announce(hub)?);
    let now = Instant::now();
    let deadline = options.time.map(|time| now + time);
    let executor = Executor::new(hub, sandbox, &options.agent_set, deadline, presence.provenance());
    let folders = vec![dirs::cache()?, presence.outbox().to_owned(), hub.path().to_owned()];
    let mut worker = Worker {
        options,
        slots: Slots::new(executor, presence.clone(), folders),
        picker: Picker::default(),
        watch: Watch::default(),
        pace: Pace::new(hub.is_remote(), now),
        outage: Outage::default(),
        dead: BTreeSet::new(),
        task_filter: TaskFilter::new(options),
        started: now,
        stopping_since: None,
        quiet_since: now,
        wants_work_since: Some(now),
        next_cleanup: now,
        has_seen_hub_running: false,
        is_disk_full: false,
        has_explained_wait: false,
        summary: WorkerSummary { worker: presence.name().to_owned(), ..WorkerSummary::default() },
        presence,
        hub,
    };
    if let Err(error) = worker.run(&mut signals).await {
        if let waiting @ 1.. = worker.slots.undelivered.len() {
            tracing::warn!(
                "warning: the outbox keeps {} for the next worker on this machine: {}",
                text::count(waiting, "result", "results"),
                worker.presence.outbox().parent().unwrap_or(worker.presence.outbox()).display()
            );
        }
        return Err(error);
    }
    worker.presence.leave(&worker.hub.view().ledger);
    Ok(WorkerSummary { parked: worker.task_filter.any_parked(), ..worker.summary })
}

impl Worker<'_> {
    async fn run(&mut self, signals: &mut StopSignals) -> Result<()> {
        loop {
            self.cancel_overdue();
            let step = match self.step() {
                Ok(step) => step,
                Err(error) => {
                    self.slots.post_all();
                    self.outage.failed(error, self.options.lease)?;
                    Step::Wait(self.outage.wait_to_try())
                }
            };
            if matches!(step, Step::Wait(wait) if wait > slots::QUICK_TASK_TIME) {
                self.slots.post_all();
            }
            // A worker with no free slot need not poll often, since it can claim nothing until a task ends.
            let is_full = self.slots.in_use() >= self.options.slots;
            let usual = if is_full { LONGEST_SLEEP } else { self.quiet_since.elapsed() };
            let usual = usual.clamp(SHORTEST_SLEEP, LONGEST_SLEEP).min(self.options.lease / 6);
            let sleep = match step {
                Step::Finished => return Ok(()),
                Step::Again if !is_full => Duration::ZERO,
                Step::Wait(wait) => wait.min(LONGEST_SLEEP),
                Step::Again | Step::Nothing => usual,
            };
            if self.stopping_since.is_some_and(|since| since.elapsed() > 2 * STOPPING_GRACE)
                && let Some(cause) = self.outage.cause.take()
            {
                return Err(cause);
            }
            tokio::select! {
                biased;
                () = signals.next(), if !self.summary.interrupted => {
                    self.summary.interrupted = true;
                    self.stopping_since.get_or_insert_with(Instant::now);
                }
                results = self.slots.ended() => {
                    for Delivery { attempt, .. } in results? {
                        self.summary.count(attempt);
                        self.task_filter.note(attempt, self.started.elapsed());
                    }
                    self.wants_work_since.get_or_insert_with(Instant::now);
                }
                () = tokio::time::sleep(sleep) => {}
            }
        }
    }

    fn now(&self) -> Now {
        Now { wall: Timestamp::now(), monotonic: self.started.elapsed() }
    }

    fn overtime(&self) -> Option<Duration> {
        self.started.elapsed().checked_sub(self.options.time?)
    }

    fn cancel_overdue(&mut self) {
        let is_ordered =
            self.hub.view().ledger.halt().is_some_and(|order| order.steer == Steer::Stop);
        let overtime = self.overtime();
        if is_ordered || overtime.is_some_and(|overtime| overtime > JUDGING_GRACE) {
            self.stopping_since.get_or_insert_with(Instant::now);
        }
        // The engine watches the deadline itself, and hands in what it has.
        let is_overdue = |task: &Task| overtime.is_some() && task.kind == Some(AgentKind::Reasoner);
        self.slots.cancel(|task| self.stopping_since.is_some() || is_overdue(task));
        if self.stopping_since.is_some_and(|since| since.elapsed() > STOPPING_GRACE) {
            self.slots.abandon();
        }
    }

    fn step(&mut self) -> Result<Step> {
        let wait = self.outage.wait_to_try().max(self.slots.wait_to_batch().unwrap_or_default());
        if !wait.is_zero() {
            return Ok(Step::Wait(wait));
        }
        if self.hub.refresh()? {
            self.note_new_commits();
        }
        self.hub.check_not_rewound()?;
        self.observe();

        // Check first, so that an idle worker does not queue for the hub's lock with nothing to write.
        let has_changes = !self.slots.undelivered.is_empty() || self.has_something_to_commit();
        let now = Instant::now();
        let wait = self.pace.wait_to_push(self.urgency(), now);
        if has_changes && wait.is_zero() {
            return self.write();
        }
        if !has_changes {
            self.wants_work_since = None;
        }
        let is_leaving = self.stopping_since.is_some() || self.overtime().is_some();
        let is_done = !has_changes && self.slots.in_use() == 0;
        if is_done && is_leaving && self.outage.cause.is_none() {
            return Ok(Step::Finished);
        }
        if is_done {
            self.explain_wait();
        }
        // Poll the hub before concluding that nothing is left, since the local view may be stale.
        let seems_idle = is_done && self.is_idle();
        if seems_idle
            || (!has_changes && self.outage.cause.is_some())
            || self.pace.is_poll_due(has_changes, now)
        {
            let has_moved = self.hub.poll()?;
            self.pace.polled(Instant::now());
            if !has_changes {
                self.end_outage();
            }
            if has_moved {
                self.note_new_commits();
                return Ok(Step::Again);
            } else if seems_idle && self.is_idle() {
                return Ok(Step::Finished);
            }
        }
        Ok(if has_changes { Step::Wait(wait) } else { Step::Nothing })
    }

    /// Tells the user once that a worker on another machine holds a task, since the wait would look
    /// like a hang.
    fn explain_wait(&mut self) {
        if self.has_explained_wait || self.quiet_since.elapsed() < LONG_WAIT {
            return;
        }
        let mut locks = self.hub.view().ledger.claims.values();
        let is_unseen = |lock: &&Claim| self.presence.neighbours().is_alive(&lock.worker).is_none();
        if let Some(lock) = locks.find(is_unseen) {
            self.has_explained_wait = true;
            tracing::warn!(
                "waiting: {} holds a task, which is taken over if it stays silent for {}",
                text::one_line(&lock.worker, 60),
                text::show_duration(lock.lease())
            );
        }
    }

    fn note_new_commits(&mut self) {
        self.quiet_since = Instant::now();
        self.pace.others_pushed(self.quiet_since);
    }

    fn end_outage(&mut self) {
        if self.outage.end() {
            self.watch.allow_time_to_renew(self.now());
        }
    }

    /// Takes in what has changed on the hub and on this machine.
    fn observe(&mut self) {
        let (view, neighbours) = (self.hub.view(), self.presence.neighbours());
        self.watch.observe(&view.ledger.claims, self.now());
        self.pace.interval =
            view.campaign.settings.hub.push_interval(self.options.pushes_per_minute);
        self.has_seen_hub_running |= view.ledger.halt().is_none();

        let owners: BTreeSet<&String> =
            view.ledger.claims.values().map(|lock| &lock.worker).collect();
        let has_died = |worker: &&String| neighbours.is_alive(worker) == Some(false);
        let mut dead: Vec<String> = owners.into_iter().filter(has_died).cloned().collect();
        if self.next_cleanup <= Instant::now() {
            self.next_cleanup = Instant::now() + CLEANUP_INTERVAL;
            let all = neighbours.all_dead();
            all.iter().for_each(|worker| neighbours.remove_dead(worker, &view.ledger));
            dead.extend(all);
        }
        for worker in dead {
            if !self.dead.contains(&worker) {
                // Deliver the dead worker's finished results before anyone redoes its tasks.
                neighbours
                    .undelivered(&worker)
                    .for_each(|(result, file)| self.slots.hold(result, Some(file)));
                self.dead.insert(worker);
            }
        }

        let full = self.slots.full_disk();
        if let Some(folder) = full.filter(|_| !self.is_disk_full) {
            tracing::warn!(
                "warning: the disk of {} is full; no task is claimed until it has room",
                folder.display()
            );
        }
        let was_full = std::mem::replace(&mut self.is_disk_full, full.is_some());
        if was_full && !self.is_disk_full {
            // Other workers on this machine may have been unable to renew while the disk was full.
            self.watch.allow_time_to_renew(self.now());
        }
    }

    fn urgency(&self) -> Urgency {
        match self.stopping_since {
            Some(_) => Urgency::Stopping,
            None if self.slots.unrenewed_for() > self.options.lease * 2 / 5 => Urgency::Renewing,
            None => Urgency::None,
        }
    }

    fn is_idle(&self) -> bool {
        let (ledger, now) = (&self.hub.view().ledger, self.now());
        if ledger.halt().is_some() {
            return self.options.until_idle && !self.has_seen_hub_running;
        }
        let has_settled = self.options.roles.is_empty()
            || self.options.ignores_other_roles
            || self.quiet_since.elapsed() > SETTLING_TIME;
        let is_gone =
            |lock: &Claim| self.dead.contains(&lock.worker) || self.watch.is_silent(lock, now);
        let is_none_of_ours = |lock: &Claim| {
            self.options.ignores_other_roles && !self.options.has_role(lock.task.role)
        };
        self.options.until_idle
            && has_settled
            && !self.is_disk_full
            && !self.picker.is_waiting()
            && ledger.claims.values().all(|lock| is_gone(lock) || is_none_of_ours(lock))
    }

    fn write(&mut self) -> Result<Step> {
        self.hub.with_snapshot()?;
        let started = Instant::now();
        self.wants_work_since.get_or_insert(started);
        let written = self.commit()?;
        let (took, now) = (started.elapsed(), Instant::now());
        match written {
            Some(true) => self.pace.won(took, now),
            Some(false) => self.note_new_commits(),
            None => {
                self.note_new_commits();
                self.pace.lost(took, now);
            }
        }
        self.quiet_since = now;
        self.end_outage();
        Ok(if written.is_some() { Step::Again } else { Step::Wait(Duration::ZERO) })
    }

    /// Whether a commit made now would deliver, renew or claim anything.
    fn has_something_to_commit(&mut self) -> bool {
        let (has_events, renews) = self.with_turn(|turn, hub, picker, provenance| {
            let mut batch = Batch::default();
            turn.decide(hub.view(), picker, &mut batch, provenance);
            (!batch.events.is_empty(), turn.renews)
        });
        if renews && !has_events {
            // There is nothing to renew, since all of this worker's claims have been taken over.
            self.slots.renewed();
        }
        has_events
    }

    /// Delivers, renews and claims in one commit, and starts the claimed tasks.
    /// Returns whether there was anything to commit, or `None` if the worker must try again.
    fn commit(&mut self) -> Result<Option<bool>> {
        let is_paced = !self.pace.interval.is_zero() && self.urgency() == Urgency::None;
        let seen = self.hub.view().ledger.changes;
        let committed = self.with_turn(|turn, hub, picker, provenance| {
            hub.try_transact(&provenance.worker, |view: &View, batch: &mut Batch| {
                // If another worker has pushed since the last look, the wait between pushes starts again.
                (!is_paced || view.ledger.changes == seen).then(|| {
                    let provenance = Provenance { at: Timestamp::now(), ..provenance.clone() };
                    (
                        turn.decide(view, picker, batch, &provenance),
                        batch.events.clone(),
                        turn.renews,
                    )
                })
            })
        });
        let Some((claims, events, renews)) = committed?.flatten() else { return Ok(None) };

        for event in &events {
            tracing::info!("{}: {}", event.heading(), text::one_line(&event.about, 240));
        }
        if let Some(since) = self.wants_work_since.take().filter(|_| !claims.is_empty()) {
            tracing::debug!("claimed {} after {} us", claims.len(), since.elapsed().as_micros());
        }
        self.slots.delivered();
        if renews {
            self.slots.renewed();
        }
        if !claims.is_empty() {
            // The transaction may have fetched a new pin, whose snapshot the tasks need.
            self.hub.with_snapshot()?;
        }
        claims.into_iter().for_each(|claim| self.slots.start(self.hub, claim));
        Ok(Some(!events.is_empty()))
    }

    /// Describes what this worker has to deliver and renew, and what it may claim.
    fn with_turn<T>(
        &mut self,
        act: impl FnOnce(&Turn, &mut Hub, &mut Picker, &Provenance) -> T,
    ) -> T {
        let (options, now) = (self.options, self.now());
        let is_overtime = self.overtime().is_some();
        let may_claim = self.stopping_since.is_none() && !self.is_disk_full;
        // During an outage the worker cannot see renewals, so it takes no other worker for silent.
        let trusts_silence = self.outage.cause.is_none();
        let turn = Turn {
            running: &self.slots.claims(),
            renews: self.slots.unrenewed_for() >= options.lease / 3,
            request: ClaimRequest {
                slots: if may_claim {
                    options.slots.saturating_sub(self.slots.in_use())
                } else {
                    0
                },
                eligibility: &|task| self.task_filter.eligibility(task, is_overtime, now.monotonic),
                ended: &self.slots.undelivered,
                model: options
                    .agent_set
                    .voters()
                    .find_map(|voter| voter.model.as_deref())
                    .filter(|_| options.has_role(Role::Validate)),
                closes_rounds_of: (options.has_role(Role::GapFill) && !is_overtime)
                    .then(|| options.agent_set.kind()),
                is_gone: &|lock| {
                    self.dead.contains(&lock.worker)
                        || (trusts_silence && self.watch.is_silent(lock, now))
                },
                new_nonce: &picker::new_nonce,
                lease: options.lease,
                task_time: &|agent| {
                    let member = agent.and_then(|name| options.agent_set.named(name));
                    member.map_or(options.task_time, |member| member.task_time)
                },
            },
        };
        act(&turn, self.hub, &mut self.picker, &self.presence.provenance())
    }
}
