//! Which of the hub's failures a worker waits out, and for how long between tries.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::hub::HubError;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How many permanent-looking errors in a row are retried. A server that is restarting may give any answer.
const MOST_PERMANENT_ERRORS: u32 = 2;

#[derive(Default)]
pub struct Outage {
    /// The latest failure, while there has been no success.
    pub cause: Option<anyhow::Error>,
    is_announced: bool,
    permanent_errors: u32,
    pause: Duration,
    next_try: Option<Instant>,
}

impl Outage {
    pub fn wait_to_try(&self) -> Duration {
        self.next_try.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()))
    }

    /// Records a failure, and returns the error if the worker should exit.
    /// Retries are frequent enough to renew a lease in time.
    pub fn failed(&mut self, error: anyhow::Error, lease: Duration) -> Result<()> {
        let is_transient = HubError::is_transient(&error);
        self.permanent_errors = if is_transient { 0 } else { self.permanent_errors + 1 };
        if self.permanent_errors > MOST_PERMANENT_ERRORS
            || matches!(error.downcast_ref(), Some(HubError::Rewound { .. }))
        {
            return Err(error);
        }
        if is_transient && !std::mem::replace(&mut self.is_announced, true) {
            tracing::warn!(
                "warning: {error:#}. Results wait in the outbox, and this worker keeps trying"
            );
        }
        self.pause = (self.pause * 2).max(FIRST_PAUSE).min(LONGEST_PAUSE.min(lease / 6));
        self.next_try = Some(Instant::now() + self.pause.mul_f64(0.5 + fastrand::f64() / 2.0));
        self.cause = Some(error);
        Ok(())
    }

    /// Ends the outage, and returns whether there was one.
    pub fn end(&mut self) -> bool {
        if self.is_announced {
            tracing::warn!("the hub is back");
        }
        std::mem::take(self).cause.is_some()
    }
}
