//! Replays each input that fails in a search, and tells the failures that may be bugs from the cost of a
//! large size.

use std::time::Duration;

use anyhow::Result;

use super::binary::Ending;
use super::crash::Class;
use super::program::{Program, REPLAY_TIMEOUT};
use super::search::Judge;
use super::wire::MOST_FIELDS;
use crate::fuzz::{Results, SHRINKING_TIMEOUT, Suspect};
use crate::toolchain::FailureKind;

/// The time limit for a replay under `--diff`. That search stops an input sooner, so less is needed to
/// repeat a hang.
const REPLAY_TIMEOUT_IN_CHANGE: Duration = Duration::from_millis(200);

pub struct Collector<'a, P: Program> {
    pub program: &'a P,
    pub results: &'a mut Results,
    pub suspects: Vec<Suspect<P>>,
    /// Cases in which the call returned.
    pub harmless: Vec<P::Case>,
    /// Whether any input got as far as the call. If not, the search tested only constructors.
    pub call_was_reached: bool,
}

impl<P: Program> Judge for Collector<'_, P> {
    fn on_passing_input(&mut self, input: &[u8], small: u64) {
        self.call_was_reached = true;
        self.harmless.push(self.program.decode(input, small));
    }

    fn on_failing_input(&mut self, input: &[u8], small: u64, has_panicked: bool) -> Result<u64> {
        self.judge(&self.program.decode(input, small), has_panicked)
    }

    fn has_regression(&self) -> Result<bool> {
        for suspect in self.suspects.iter().filter(|one| one.is_regression()) {
            if suspect.fault.failure.kind == FailureKind::Panic
                && suspect.fault.class != Class::WrongResult
                && self.program.excuse(suspect)?.is_none()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl<'a, P: Program> Collector<'a, P> {
    pub fn new(program: &'a P, results: &'a mut Results) -> Self {
        Self { program, results, suspects: vec![], harmless: vec![], call_was_reached: false }
    }

    /// Replays a case that failed in the search. Returns the bits of the integers that proved to be sizes.
    pub fn judge(&mut self, case: &P::Case, has_panicked: bool) -> Result<u64> {
        let program = self.program;
        let base = program.builds().base.as_ref();
        let timeout = base.map_or(REPLAY_TIMEOUT, |_| REPLAY_TIMEOUT_IN_CHANGE);
        let answer = program.run(case, timeout)?;
        self.call_was_reached |= answer.ending != Ending::NotCalled;
        let large = bits(u64::MAX).filter(|bit| program.clamp(case, *bit) != *case).sum();
        match (program.suspect(case, &answer)?, answer.ending) {
            (Some(suspect), _) => return self.keep_unless_asked_for(suspect, large, timeout),
            (None, Ending::Returned | Ending::NotCalled | Ending::Exited(_)) if has_panicked => self.results.note_missing(
                "a panic did not recur in a fresh process; it may depend on earlier calls, or on chance",
            ),
            (None, Ending::NotCalled) => return Ok(large),
            (None, Ending::Failed(failure)) => {
                let why = "it failed where no line of the target could be named";
                self.results.note_missing(format!("{why} ({} {})", failure.kind, failure.message));
                return Ok(large);
            }
            (None, Ending::Exited(status)) => {
                self.results.put_aside(format!("it ends the process on purpose, with status {status}"));
            }
            // It timed out in the search. The cause may be a size, or a busy machine.
            (None, Ending::Returned) => {
                if let Some(slow) = self.exhausting(case, SHRINKING_TIMEOUT)?
                    && self.exhausting(&program.clamp(case, large), SHRINKING_TIMEOUT)?.is_none()
                {
                    return self.set_sizes_aside(&slow, large);
                }
            }
        }
        Ok(0)
    }

    /// Keeps a failure, unless it is time or memory that goes away once the `large` integers are modest.
    fn keep_unless_asked_for(
        &mut self,
        suspect: Suspect<P>,
        large: u64,
        timeout: Duration,
    ) -> Result<u64> {
        if !suspect.fault.exhausts() || large == 0 || suspect.is_regression() {
            let sizes = if suspect.fault.exhausts() { large } else { 0 };
            self.suspects.push(suspect);
            return Ok(sizes);
        }
        match self.exhausting(&self.program.clamp(&suspect.case, large), timeout)? {
            Some(modest) => self.suspects.push(modest),
            None => return self.set_sizes_aside(&suspect, large),
        }
        Ok(0)
    }

    /// The case's failure, if it runs out of time, memory or stack.
    fn exhausting(&self, case: &P::Case, timeout: Duration) -> Result<Option<Suspect<P>>> {
        let suspect = self.program.suspect(case, &self.program.run(case, timeout)?)?;
        Ok(suspect.filter(|one| one.fault.exhausts()))
    }

    /// Finds which of the `large` integers ask for the time or memory, and returns their bits.
    fn set_sizes_aside(&mut self, suspect: &Suspect<P>, large: u64) -> Result<u64> {
        let mut sizes = 0;
        for bit in bits(large) {
            let modest = self.program.clamp(&suspect.case, bit);
            if bit == large || self.exhausting(&modest, REPLAY_TIMEOUT / 4)?.is_none() {
                sizes |= bit;
            }
        }
        let sizes = if sizes == 0 { large } else { sizes };
        for bit in bits(sizes) {
            let name = self.program.size_name(bit).map(|name| format!(" with `{name}`"));
            let why = "it takes as much memory or time as its caller asks for".to_owned();
            self.results.put_part_aside(&suspect.fault.callee, &(why + &name.unwrap_or_default()));
        }
        Ok(sizes)
    }
}

fn bits(mask: u64) -> impl Iterator<Item = u64> {
    (0..MOST_FIELDS).map(|index| 1 << index).filter(move |bit| mask & bit != 0)
}
