//! When a worker may next push, and when it should next ask a remote hub for news.

use std::time::{Duration, Instant};

const SHORTEST_POLL: Duration = Duration::from_millis(500);
const POLL_WHILE_BUSY: Duration = Duration::from_secs(2);
const LONGEST_POLL: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// For this long after another worker's commit, the hub counts as shared.
const SHARED_WINDOW: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Urgency {
    None,
    /// A lease is running out.
    Renewing,
    Stopping,
}

pub struct Pace {
    is_remote: bool,
    /// The least time between two pushes by any workers. Zero means no limit.
    pub interval: Duration,
    pushed_at: Option<Instant>,
    others_pushed_at: Option<Instant>,
    next_push: Instant,
    losses: u32,
    polled_at: Instant,
    poll_gap: Duration,
}

/// Returns a random factor for jitter, since workers that all waited equally long would collide again.
fn between(low: f64, high: f64) -> f64 {
    low + (high - low) * fastrand::f64()
}

impl Pace {
    pub fn new(is_remote: bool, now: Instant) -> Self {
        Self {
            is_remote,
            interval: Duration::ZERO,
            pushed_at: None,
            others_pushed_at: None,
            next_push: now,
            losses: 0,
            polled_at: now,
            poll_gap: SHORTEST_POLL,
        }
    }

    /// How long a push must still wait.
    pub fn wait_to_push(&self, urgency: Urgency, now: Instant) -> Duration {
        let allowed_at = match urgency {
            Urgency::None => self.next_push,
            Urgency::Renewing => self.pushed_at.map_or(now, |at| at + self.interval),
            Urgency::Stopping => now,
        };
        allowed_at.saturating_duration_since(now)
    }

    /// Whether to poll the hub now.
    /// A worker that waits to push polls often, since its wait starts when it sees another's push.
    pub fn is_poll_due(&self, waits_to_push: bool, now: Instant) -> bool {
        let gap = match waits_to_push {
            true if self.interval.is_zero() => return false,
            true => self.interval / 4,
            false => self.poll_gap.max(self.interval / 4),
        };
        self.is_remote && now >= self.polled_at + gap
    }

    pub fn polled(&mut self, now: Instant) {
        (self.polled_at, self.poll_gap) = (now, (self.poll_gap * 2).min(LONGEST_POLL));
    }

    pub fn others_pushed(&mut self, now: Instant) {
        self.others_pushed_at = Some(now);
        self.next_push = self.next_push.max(now + self.interval.mul_f64(between(1.0, 1.2)));
        self.poll_gap = self.poll_gap.min(POLL_WHILE_BUSY);
    }

    /// Records a successful push.
    /// The winner needs no fetch before its next push, so it pauses to let others in.
    pub fn won(&mut self, took: Duration, now: Instant) {
        let has_company = self.others_pushed_at.is_some_and(|at| now < at + SHARED_WINDOW);
        // A worker that seems alone also pauses now and then, since a newcomer is invisible until
        // it wins a push.
        let gives_way = has_company || fastrand::u8(..5) == 0;
        let (pause, wait) =
            if gives_way { (between(1.0, 4.0), between(1.5, 2.0)) } else { (0.0, 1.0) };
        self.next_push = now + self.pause(took, pause).max(self.interval.mul_f64(wait));
        (self.pushed_at, self.losses) = (Some(now), 0);
        (self.polled_at, self.poll_gap) = (now, SHORTEST_POLL);
    }

    pub fn lost(&mut self, took: Duration, now: Instant) {
        self.losses += 1;
        let pause = self.pause(took, between(0.0, f64::from(self.losses.min(8)) / 2.0));
        self.next_push = self.next_push.max(now + pause);
    }

    fn pause(&self, took: Duration, times: f64) -> Duration {
        // A local hub needs no pause, since its writers queue on a lock.
        if self.is_remote { took.mul_f64(times).min(LONGEST_PAUSE) } else { Duration::ZERO }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paced_fleet_keeps_its_interval_and_starves_nobody() {
        fastrand::seed(1);
        let (start, interval) = (Instant::now(), Duration::from_secs(10));
        let mut fleet: Vec<_> =
            (0..5).map(|_| (Pace { interval, ..Pace::new(true, start) }, 0)).collect();
        let mut pushes: Vec<(Instant, usize)> = Vec::new();
        for now in (0..36_000).map(|tenth| start + Duration::from_millis(100 * tenth)) {
            for (worker, (pace, seen)) in fleet.iter_mut().enumerate() {
                let may_push = pace.wait_to_push(Urgency::None, now).is_zero();
                if !may_push && !pace.is_poll_due(true, now) {
                    continue;
                }
                pace.polled(now);
                if *seen < pushes.len() {
                    pace.others_pushed(now);
                } else if may_push {
                    pushes.push((now, worker));
                    pace.won(Duration::from_millis(300), now);
                }
                *seen = pushes.len();
            }
        }
        assert!(pushes.windows(2).all(|pair| pair[1].0 - pair[0].0 >= interval));
        for worker in 0..fleet.len() {
            let own = pushes.iter().filter(|(_, pusher)| *pusher == worker).count();
            assert!(own >= 30, "worker {worker} made {own} of {} pushes in an hour", pushes.len());
        }
    }
}
