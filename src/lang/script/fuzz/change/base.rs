//! Runs failing cases on the code before the change, to tell new failures from old ones.

use std::time::Duration;

use anyhow::Result;

use super::Focus;
use crate::lang::script::fuzz::driver::{Failure, Oracle, Replay, Replayed};
use crate::lang::script::fuzz::value::Case;
use crate::record::Reason;
use crate::toolchain::Blocked;

/// The base's time limit is longer than the search's, so that a call which was only just too slow is not
/// misjudged.
const REPLAY_TIMEOUT: Duration = Duration::from_millis(200);
const REPLAY_TIME: Duration = Duration::from_secs(30);

/// What the base does with a case that fails after the change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Before {
    /// The call returns, or rejects the input on purpose.
    Handles,
    FailsAlike,
    /// The base lacks the function, fails in another way, or cannot be run.
    Unclear,
}

impl Before {
    /// Classifies the base's answer. Names and lines may have changed, so only the kind of failure is
    /// compared.
    fn of(answer: Option<&Replayed>, now: &Failure) -> Self {
        let is_like = |old: &Failure| {
            old.record().is_like(&now.record()) && old.excuse.is_some() == now.excuse.is_some()
        };
        match answer {
            Some(answer) if answer.passed() || answer.deliberate => Self::Handles,
            Some(Replayed { failure: Some(old), .. }) if is_like(old) => Self::FailsAlike,
            _ => Self::Unclear,
        }
    }
}

fn does_not_build(error: &anyhow::Error) -> bool {
    Blocked::behind(error).is_some_and(|blocked| blocked.reason == Reason::TargetDoesNotBuild)
}

impl Focus<'_> {
    /// Replays the cases on the base, and returns one answer for each.
    pub fn before(&self, cases: &[(Case, Failure)], oracle: &Oracle) -> Result<Vec<Before>> {
        let how = Replay {
            oracle,
            wanted: None,
            patience: REPLAY_TIMEOUT,
            time: REPLAY_TIME,
            traces: false,
        };
        let calls: Vec<Case> = cases.iter().map(|(case, _)| case.clone()).collect();
        let answers = match self.base.replay_all(&calls, &how) {
            // The change may be what mends the build.
            Err(error) if does_not_build(&error) => Vec::new(),
            answers => answers?,
        };
        Ok(cases
            .iter()
            .enumerate()
            .map(|(at, (_, now))| Before::of(answers.get(at), now))
            .collect())
    }
}
