//! Decides when an agent may next get a task, after trouble with its provider. It does no I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::record::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    BackingOff,
    Parked,
}

#[derive(Debug, PartialEq)]
pub enum BackoffChange {
    Started(Duration),
    Parked,
    Ended,
}

struct Backoff {
    since: Duration,
    until: Duration,
    pause: Duration,
    is_parked: bool,
}

/// Each agent's backoff, by the agent's name. Times are on the worker's monotonic clock.
#[derive(Default)]
pub struct Backoffs(BTreeMap<String, Backoff>);

impl Backoffs {
    /// Records the outcome of an agent's attempt. Returns the change to report to the user, if there is one.
    pub fn note(
        &mut self,
        agent: &str,
        outcome: Outcome,
        patience: Duration,
        now: Duration,
    ) -> Option<BackoffChange> {
        let is_lasting = match outcome {
            Outcome::NotLoggedIn | Outcome::OutOfQuota => true,
            Outcome::RateLimited
            | Outcome::ProviderDown
            | Outcome::ProviderError
            | Outcome::Stalled => false,
            Outcome::Interrupted | Outcome::Blocked => return None,
            _ => {
                return self
                    .0
                    .remove(agent)
                    .filter(|backoff| backoff.is_parked)
                    .map(|_| BackoffChange::Ended);
            }
        };
        let first = Backoff { since: now, until: now, pause: Duration::ZERO, is_parked: false };
        let backoff = self.0.entry(agent.to_owned()).or_insert(first);
        if is_lasting || backoff.is_parked || now.saturating_sub(backoff.since) >= patience {
            backoff.until = now + patience;
            return (!std::mem::replace(&mut backoff.is_parked, true))
                .then_some(BackoffChange::Parked);
        }
        // Tasks that ran in parallel hit the same failure, which should lengthen the pause only once.
        if now < backoff.until {
            return None;
        }
        backoff.pause = (2 * backoff.pause).clamp(patience / 180, patience / 6);
        backoff.until = now + backoff.pause;
        Some(BackoffChange::Started(backoff.pause))
    }

    /// Whether an agent may get a task now. With `tries_again`, a parked agent is retried after a
    /// while, since a person may have logged in or paid by then.
    pub fn readiness(&self, agent: &str, tries_again: bool, now: Duration) -> Readiness {
        match self.0.get(agent) {
            Some(backoff) if backoff.is_parked && !tries_again => Readiness::Parked,
            Some(backoff) if now < backoff.until => Readiness::BackingOff,
            _ => Readiness::Ready,
        }
    }

    pub fn any_parked(&self) -> bool {
        self.0.values().any(|backoff| backoff.is_parked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_mins(30);

    #[test]
    fn pauses_double_until_the_patience_is_used_up() {
        let (mut backoffs, mut now, mut pauses) = (Backoffs::default(), Duration::ZERO, Vec::new());
        while let Some(BackoffChange::Started(pause)) =
            backoffs.note("a", Outcome::RateLimited, PATIENCE, now)
        {
            assert_eq!(backoffs.note("a", Outcome::RateLimited, PATIENCE, now), None);
            assert_eq!(backoffs.readiness("a", false, now), Readiness::BackingOff);
            assert_eq!(backoffs.readiness("b", false, now), Readiness::Ready);
            now += pause;
            assert_eq!(backoffs.readiness("a", false, now), Readiness::Ready);
            pauses.push(pause.as_secs());
        }
        assert_eq!(pauses, [10, 20, 40, 80, 160, 300, 300, 300, 300, 300]);
        assert_eq!(backoffs.readiness("a", false, now + PATIENCE), Readiness::Parked);
    }

    #[test]
    fn a_parked_agent_is_announced_once_and_comes_back_with_its_first_answer() {
        let mut backoffs = Backoffs::default();
        assert_eq!(
            backoffs.note("a", Outcome::OutOfQuota, PATIENCE, Duration::ZERO),
            Some(BackoffChange::Parked)
        );
        assert_eq!(backoffs.readiness("a", true, PATIENCE / 2), Readiness::BackingOff);
        assert_eq!(backoffs.readiness("a", true, PATIENCE), Readiness::Ready);
        assert_eq!(backoffs.note("a", Outcome::OutOfQuota, PATIENCE, PATIENCE), None);
        assert_eq!(
            backoffs.note("a", Outcome::Done, PATIENCE, 2 * PATIENCE),
            Some(BackoffChange::Ended)
        );
        assert!(!backoffs.any_parked());
    }
}
