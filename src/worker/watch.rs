//! Detects when a lock's owner has been silent for its whole lease. It does no I/O.
//!
//! Silence is measured on the watcher's own monotonic clock, so two machines need not agree on the time.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::record::{Claim, Id};

/// No two clocks are this far apart, so a lease that ended this long ago is not waited for.
const SURELY_OVER: SignedDuration = SignedDuration::from_hours(25);

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub wall: Timestamp,
    pub monotonic: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Watch {
    locks: BTreeMap<Id, ObservedLock>,
    has_looked: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ObservedLock {
    nonce: String,
    expires_at: Timestamp,
    lease: Duration,
    silent_at: Duration,
}

impl ObservedLock {
    fn is_of(&self, lock: &Claim) -> bool {
        self.nonce == lock.nonce && self.expires_at == lock.expires_at
    }
}

impl Watch {
    pub fn observe(&mut self, locks: &BTreeMap<Id, Claim>, now: Now) {
        self.locks
            .retain(|task, observed| locks.get(task).is_some_and(|lock| observed.is_of(lock)));
        for (task, lock) in locks {
            let (lease, left) = (lock.lease(), lock.expires_at.duration_since(now.wall));
            let wait = match left {
                _ if self.has_looked => lease,
                left if left < -SURELY_OVER => Duration::ZERO,
                // At first sight, only the owner's clock gives the lock's age.
                // A live owner renews within half a lease.
                left => Duration::try_from(left).unwrap_or_default().clamp(lease / 2, lease),
            };
            self.locks.entry(*task).or_insert_with(|| ObservedLock {
                nonce: lock.nonce.clone(),
                expires_at: lock.expires_at,
                lease,
                silent_at: now.monotonic + wait,
            });
        }
        self.has_looked = true;
    }

    /// Gives every lock at least half a lease more, after an outage in which its owner could not
    /// renew either.
    pub fn allow_time_to_renew(&mut self, now: Now) {
        for observed in self.locks.values_mut() {
            observed.silent_at = observed.silent_at.max(now.monotonic + observed.lease / 2);
        }
    }

    pub fn is_silent(&self, lock: &Claim, now: Now) -> bool {
        let observed = self.locks.get(&lock.task.id);
        observed.is_some_and(|observed| observed.is_of(lock) && observed.silent_at <= now.monotonic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_the_skew_the_living_are_spared_and_the_dead_wait_one_lease_at_most(
            skew in -80_000..80_000i64,
            joins_at in 0..200i64,
            dies_at in 0..200i64,
        ) {
            let example: Claim = serde_json::from_str(include_str!("../../claims/example.lock")).unwrap();
            let mut watch = Watch::default();
            for time in joins_at..300 {
                let renewed = time.min(dies_at) / 20 * 20 + skew;
                let lock = Claim { renewed_at: Some(second(renewed)), expires_at: second(renewed + 60), ..example.clone() };
                let now = Now { wall: second(time), monotonic: Duration::from_secs(time as u64) };
                watch.observe(&[(lock.task.id, lock.clone())].into(), now);
                prop_assert!(time > dies_at || !watch.is_silent(&lock, now));
                prop_assert!(time < dies_at.max(joins_at) + 60 || watch.is_silent(&lock, now));
            }
        }
    }
}
