//! The tasks that a worker is running, and the results that the hub does not have yet.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::JoinSet;

use super::briefing::BriefBuilder;
use super::delivery;
use super::execute::{Assignment, Executor};
use super::presence::Presence;
use crate::base::cancel::Cancel;
use crate::base::files;
use crate::hub::Hub;
use crate::hub::lease::Delivery;
use crate::record::{Claim, Outcome, Task};

/// The result of a task quicker than this is written to the outbox only if its delivery is delayed.
pub const QUICK_TASK_TIME: Duration = Duration::from_millis(250);
/// How long a quick task's result waits for others, since a commit costs as much as several such tasks.
const BATCH_WINDOW: Duration = Duration::from_millis(40);

struct Running {
    claim: Claim,
    cancel: Cancel,
    /// When the lease was last renewed, on both clocks: the monotonic one stops during a suspend,
    /// and the wall clock can be set back.
    renewed: (Instant, Timestamp),
}

/// An ended task's nonce, its result if it has one, and the result's outbox file if it has one.
type Ended = (String, Option<(Delivery, Option<PathBuf>)>);

pub struct Slots {
    executor: Arc<Executor>,
    presence: Arc<Presence>,
    brief_builder: BriefBuilder,
    /// The folders in which tasks and results take up disk space.
    folders: Arc<[PathBuf]>,
    /// The running tasks, by their claims' nonces.
    running: BTreeMap<String, Running>,
    threads: JoinSet<Ended>,
    pub undelivered: Vec<Delivery>,
    /// The outbox file, if any, of each result in `undelivered`.
    outbox_files: Vec<Option<PathBuf>>,
    /// When the first undelivered result of a quick task came in.
    batching_since: Option<Instant>,
}

impl Slots {
    pub fn new(executor: Executor, presence: Arc<Presence>, folders: Vec<PathBuf>) -> Self {
        Self {
            executor: Arc::new(executor),
            presence,
            brief_builder: BriefBuilder::default(),
            folders: folders.into(),
            running: BTreeMap::new(),
            threads: JoinSet::new(),
            undelivered: Vec::new(),
            outbox_files: Vec::new(),
            batching_since: None,
        }
    }

    pub fn claims(&self) -> Vec<&Claim> {
        self.running.values().map(|running| &running.claim).collect()
    }

    pub fn in_use(&self) -> usize {
        self.running.len()
    }

    pub fn full_disk(&self) -> Option<&PathBuf> {
        self.folders.iter().find(|folder| !files::has_free_space(folder))
    }

    /// Returns the longest time for which any running task's lease has gone unrenewed.
    pub fn unrenewed_for(&self) -> Duration {
        let ages = self.running.values().map(|Running { renewed: (monotonic, wall), .. }| {
            monotonic.elapsed().max(Timestamp::now().duration_since(*wall).unsigned_abs())
        });
        ages.max().unwrap_or_default()
    }

    pub fn renewed(&mut self) {
        self.running
            .values_mut()
            .for_each(|running| running.renewed = (Instant::now(), Timestamp::now()));
    }

    pub fn start(&mut self, hub: &Hub, claim: Claim) {
        if self.threads.is_empty() {
            self.executor.move_on_to(hub.view().pin_id);
        }
        let cancel = Cancel::default();
        let assignment = Assignment {
            claim: claim.clone(),
            pin: hub.view().pin.clone(),
            pin_id: hub.view().pin_id,
            campaign: hub.view().campaign.clone(),
            brief: self.brief_builder.brief(hub, &claim.task),
            project: super::project_of(hub.view(), &claim.task),
            cancel: cancel.clone(),
        };
        let (executor, presence) = (self.executor.clone(), self.presence.clone());
        let (folders, nonce) = (self.folders.clone(), claim.nonce.clone());
        self.threads.spawn_blocking(move || {
            // Anything fails on a full disk, and that says nothing about the task.
            let has_free_space = || folders.iter().all(|folder| files::has_free_space(folder));
            let delivery = executor.execute(assignment).and_then(|one| {
                if is_success(&one) || has_free_space() {
                    Some(one)
                } else {
                    delivery::interrupted(one)
                }
            });
            let costly = delivery
                .as_ref()
                .filter(|one| one.attempt.seconds >= QUICK_TASK_TIME.as_secs_f64());
            // With no room in the outbox, a result waits in memory.
            let file = costly.and_then(|delivery| presence.post(delivery).ok());
            (nonce, delivery.map(|delivery| (delivery, file)))
        });
        let renewed = (Instant::now(), Timestamp::now());
        self.running.insert(claim.nonce.clone(), Running { claim, cancel, renewed });
    }

    /// Waits for a task to end, then collects all that have ended. Returns their results.
    pub async fn ended(&mut self) -> Result<&[Delivery]> {
        let before = self.undelivered.len();
        let mut next = self.threads.join_next().await;
        if next.is_none() {
            std::future::pending::<()>().await;
        }
        while let Some(ended) = next {
            let (nonce, result) = ended?;
            self.running.remove(&nonce);
            if let Some((delivery, file)) = result {
                if delivery.attempt.seconds < QUICK_TASK_TIME.as_secs_f64() {
                    self.batching_since.get_or_insert_with(Instant::now);
                }
                self.hold(delivery, file);
            }
            next = self.threads.try_join_next();
        }
        Ok(&self.undelivered[before..])
    }

    /// How long to wait for other quick tasks, so that their results share a commit.
    pub fn wait_to_batch(&self) -> Option<Duration> {
        let since = self.batching_since.filter(|_| !self.running.is_empty())?;
        BATCH_WINDOW.checked_sub(since.elapsed())
    }

    pub fn hold(&mut self, delivery: Delivery, file: Option<PathBuf>) {
        self.undelivered.push(delivery);
        self.outbox_files.push(file);
    }

    /// Puts every waiting result in the outbox, as far as there is room.
    pub fn post_all(&mut self) {
        for (delivery, file) in self.undelivered.iter().zip(&mut self.outbox_files) {
            *file = file.take().or_else(|| self.presence.post(delivery).ok());
        }
    }

    pub fn delivered(&mut self) {
        self.undelivered.clear();
        self.batching_since = None;
        for file in self.outbox_files.drain(..).flatten() {
            // If this fails, the result is delivered again later, which is harmless.
            std::fs::remove_file(file).ok();
        }
    }

    pub fn cancel(&self, is_due: impl Fn(&Task) -> bool) {
        let due = self.running.values().filter(|running| is_due(&running.claim.task));
        due.for_each(|running| running.cancel.cancel());
    }

    /// Stops waiting for the running tasks, so that their claims are released.
    pub fn abandon(&mut self) {
        self.running.clear();
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        self.cancel(|_| true);
    }
}

fn is_success(delivery: &Delivery) -> bool {
    delivery.attempt.outcome == Outcome::Done
        && delivery.gate.as_ref().is_none_or(|gate| gate.report.reason.is_none())
        && delivery
            .comparison
            .as_ref()
            .is_none_or(|record| record.comparison.is_one_bug().is_some())
}
