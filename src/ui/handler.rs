//! Owns the hub, answers requests from a cached audit, and rebuilds that cache when something has changed.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use super::actions::{self, User};
use super::cached_audit::CachedAudit;
use super::message::{Message, Reply};
use super::pages::Pages;
use super::timeline::Timeline;
use crate::hub::{Access, BranchWatcher, Hub};
use crate::report;

/// Polls the hub's branch on a separate thread, since a remote hub may be slow to answer.
pub fn watch(access: Access, poll: Duration, to_handler: mpsc::Sender<Message>) {
    std::thread::spawn(move || {
        let mut watcher = None;
        loop {
            std::thread::sleep(poll);
            let tip = match &mut watcher {
                Some(watcher) => BranchWatcher::tip(watcher),
                None => {
                    BranchWatcher::open(&access).and_then(|opened| watcher.insert(opened).tip())
                }
            };
            let (seen, has_seen) = mpsc::channel();
            if to_handler.send(Message::Polled(tip, seen)).is_err() {
                return;
            }
            has_seen.recv().ok();
        }
    });
}

pub struct RequestHandler {
    hub: Hub,
    user: User,
    pulse: watch::Sender<u64>,
    pages: Pages,
    timeline: Timeline,
    /// Why the last poll of the branch failed.
    poll_error: Option<String>,
}

impl RequestHandler {
    pub fn new(hub: Hub, user: User, pulse: watch::Sender<u64>) -> Self {
        Self {
            hub,
            user,
            pulse,
            pages: Pages::new(),
            timeline: Timeline::default(),
            poll_error: None,
        }
    }

    pub fn run(
        mut self,
        messages: &mpsc::Receiver<Message>,
        announce: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut announce = Some(announce);
        loop {
            let trouble = self.catch_up().err().map(|error| format!("{error:#}"));
            let plan = self.hub.view().plan();
            let pulse = *self.pulse.borrow() + 1;
            let cached_audit = CachedAudit::new(
                &self.hub,
                &plan,
                &self.timeline,
                pulse,
                self.poll_error.clone().or(trouble),
            );
            self.pulse.send_replace(pulse);
            announce.take().map_or(Ok(()), |announce| announce())?;
            let write = loop {
                match messages.recv()? {
                    Message::Read(address, reply) => {
                        drop(reply.send(self.pages.answer(&cached_audit, &address)))
                    }
                    Message::Write(path, body, reply) => break Some((path, body, reply)),
                    Message::Polled(tip, _seen) => {
                        let has_moved = tip.as_ref().is_ok_and(|tip| *tip != self.hub.tip());
                        let poll_error = tip.err().map(|error| format!("{error:#}"));
                        let claims: usize =
                            cached_audit.status.workers.iter().map(|one| one.claims.len()).sum();
                        if has_moved
                            || poll_error != self.poll_error
                            || claims != report::live_claims(&self.hub)
                        {
                            self.poll_error = poll_error;
                            break None;
                        }
                    }
                }
            };
            drop(cached_audit);
            drop(plan);
            if let Some((path, body, reply)) = write {
                reply
                    .send(Reply::outcome(actions::act(&mut self.hub, &self.user, &path, &body)))
                    .ok();
            }
        }
    }

    fn catch_up(&mut self) -> Result<()> {
        self.hub.catch_up()?;
        self.timeline.catch_up(&self.hub)?;
        if self.poll_error.is_none() {
            self.hub.with_snapshot()?;
        }
        self.hub.check_not_rewound()
    }
}
