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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{Excuse, OnBase, WriteUp};
    use crate::record::{Failure, FailureKind};

    /// A target that fails on a 7 after a 3, and for another cause on a leading 7. Its base fails on a lone
    /// pair too.
    struct Target;

    impl Fault for &'static str {
        fn failure(&self) -> Failure {
            Failure::new(FailureKind::Panic, "", *self)
        }

        fn callee(&self) -> &str {
            "f"
        }

        fn cause(&self) -> String {
            (*self).to_owned()
        }
    }

    impl Backend for Target {
        type Case = Vec<u8>;
        type Fault = &'static str;

        /// It answers only a few cases at once, as an engine does after a hang.
        fn replay(&self, cases: &[Vec<u8>], _: Limits) -> Result<Vec<Replayed<Self>>> {
            let run = |case: &Vec<u8>| match case
                .iter()
                .skip_while(|one| **one != 3)
                .any(|one| *one == 7)
            {
                _ if case.first() == Some(&7) => Replayed::Failed(case.clone(), "leading"),
                true => Replayed::Failed(case.clone(), "pair"),
                false => Replayed::Passed(case.clone()),
            };
            Ok(cases.iter().take(3).map(run).collect())
        }

        fn first_handled(&self, cases: &[Vec<u8>]) -> Result<Option<usize>> {
            Ok(cases.iter().position(|case| *case != [3, 7]))
        }

        fn size(&self, case: &Vec<u8>) -> usize {
            case.len()
        }

        fn simpler(&self, case: &Vec<u8>) -> impl Iterator<Item = Vec<u8>> {
            (0..case.len()).map(|at| [&case[..at], &case[at + 1..]].concat())
        }

        fn controls(&self, failing: &Vec<u8>) -> impl Iterator<Item = Vec<u8>> {
            self.simpler(failing)
        }

        fn needs_no_control(&self, _: &Suspect<Self>) -> bool {
            false
        }

        fn excuse(&self, _: &Suspect<Self>) -> Result<Option<Excuse>> {
            Ok(None)
        }

        fn write_up(
            &self,
            _: &Suspect<Self>,
            _: Option<&Vec<u8>>,
        ) -> Result<Result<WriteUp, String>> {
            Ok(Err(String::new()))
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn shrinking_keeps_to_one_cause_and_to_what_the_base_handles(
            [between, after] in prop::array::uniform2(prop::collection::vec(0..9u8, 1..40)),
        ) {
            let case = [&[3], &between[..], &[7], &after].concat();
            let suspect = Suspect { case, fault: "pair", on_base: OnBase::Handled };
            let (limits, until) = (Limits::of(Duration::ZERO), Instant::now() + Duration::from_hours(1));
            let trials = |needs_base| Trials { backend: &Target, limits, until, needs_base };
            prop_assert_eq!(trials(false).shrink(&suspect).unwrap(), [3, 7]);
            prop_assert_eq!(trials(true).shrink(&suspect).unwrap().len(), 3);
            prop_assert_eq!(trials(false).control(&vec![3, 7]).unwrap(), Some(vec![3]));
        }
    }
}
