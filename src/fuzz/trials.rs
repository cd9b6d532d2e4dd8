//! Shrinks a failing case, and finds a harmless one that is close to it.

use std::time::Instant;

use anyhow::Result;

use super::{Backend, Fault, Limits, Replayed, Suspect};

const BATCH: usize = 32;

/// Replays candidate cases in batches, within a time limit.
pub struct Trials<'a, B> {
    pub backend: &'a B,
    pub limits: Limits,
    pub until: Instant,
    /// Whether a candidate is accepted only if the code before the change handles it.
    pub needs_base: bool,
}

impl<B: Backend> Trials<'_, B> {
    /// The first candidate that `accept` takes, and its position. One batch is tried even with no time
    /// left.
    fn first(
        &self,
        candidates: impl IntoIterator<Item = B::Case>,
        accept: &impl Fn(Replayed<B>) -> Option<B::Case>,
    ) -> Result<Option<(usize, B::Case)>> {
        let mut candidates = candidates.into_iter().fuse();
        let (mut batch, mut position) = (Vec::new(), 0);
        loop {
            batch.extend(candidates.by_ref().take(BATCH - batch.len()));
            if batch.is_empty() || (position > 0 && Instant::now() > self.until) {
                return Ok(None);
            }
            let answers = self.backend.replay(&batch, self.limits)?;
            if answers.is_empty() {
                return Ok(None);
            }
            let positions = position..position + answers.len();
            batch.drain(..answers.len());
            position = positions.end;
            let accepted = positions.zip(answers).filter_map(|(at, one)| Some((at, accept(one)?)));
            let (positions, mut cases): (Vec<usize>, Vec<B::Case>) = accepted.unzip();
            let found = match cases.is_empty() {
                true => None,
                false if self.needs_base => self.backend.first_handled(&cases)?,
                false => Some(0),
            };
            if let Some(index) = found {
                return Ok(Some((positions[index], cases.swap_remove(index))));
            }
        }
    }

    /// The simplest case that is found to have the same cause. Any other failure is passed over, or
    /// shrinking would drift to a simpler bug.
    pub fn shrink(&self, suspect: &Suspect<B>) -> Result<B::Case> {
        let (mut case, cause) = (suspect.case.clone(), suspect.fault.cause());
        let fails_alike = |replayed| match replayed {
            Replayed::Failed(case, fault) if B::Fault::cause(&fault) == cause => Some(case),
            _ => None,
        };
        // After a success the search goes on from the same position, since the reductions before it have
        // just been tried. It ends once a whole round brings none.
        let (mut tried, mut has_changed) = (0, false);
        while Instant::now() < self.until {
            let found = self.first(self.backend.simpler(&case).skip(tried), &fails_alike)?;
            match found {
                Some((at, simpler)) => (case, tried, has_changed) = (simpler, tried + at, true),
                None if has_changed => (tried, has_changed) = (0, false),
                None => break,
            }
        }
        Ok(case)
    }

    /// A case that passes, and differs from `failing` as little as can be found.
    pub fn control(&self, failing: &B::Case) -> Result<Option<B::Case>> {
        let passes = |replayed| match replayed {
            Replayed::Passed(case) => Some(case),
            _ => None,
        };
        let close = self.backend.controls(failing).filter(|case| case != failing);
        let found = match self.first(close, &passes)? {
            None => self.first(self.backend.harmless(failing), &passes)?,
            found => found,
        };
        let Some((_, mut control)) = found else { return Ok(None) };
        while let Some((_, closer)) = self.first(self.backend.closer(&control, failing), &passes)? {
            control = closer;
        }
        Ok(Some(control))
    }
}
