//! What triage needs from an engine: to replay, simplify and render the cases of one search.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;

use super::WriteUp;
use crate::record::Failure;

/// The CPU time after which a call is taken to hang while a case is shrunk.
pub const SHRINKING_TIMEOUT: Duration = Duration::from_millis(100);

/// One search of one entry point. A case is an input, or a sequence of calls with their arguments.
pub trait Backend: Sized {
    type Case: Clone + PartialEq;
    type Fault: Fault;

    /// The limits on how many failures of one search are followed up: all of them, the hangs and memory
    /// failures, and those that a change brought in.
    const MOST_CANDIDATES: usize = 20;
    const MOST_SLOW: usize = Self::MOST_CANDIDATES;
    const MOST_REGRESSIONS: usize = Self::MOST_CANDIDATES;

    /// Runs cases in order. It may stop early, and it gives no answer at all only if none can be run.
    fn replay(&self, cases: &[Self::Case], limits: Limits) -> Result<Vec<Replayed<Self>>>;

    /// The index of the first case that the code before the change handles.
    fn first_handled(&self, cases: &[Self::Case]) -> Result<Option<usize>>;

    /// A measure by which the shorter of two cases is the better one to show.
    fn size(&self, case: &Self::Case) -> usize;

    /// Cases that are strictly simpler, so that shrinking ends. The largest reductions come first.
    fn simpler(&self, case: &Self::Case) -> impl Iterator<Item = Self::Case>;

    /// Cases that are close to a failing one and may pass, the closest first.
    fn controls(&self, failing: &Self::Case) -> impl Iterator<Item = Self::Case>;

    /// Cases that passed in the search, and can stand in if no close one does.
    fn harmless(&self, _failing: &Self::Case) -> Vec<Self::Case> {
        Vec::new()
    }

    /// Cases that are one step from a control towards the failing case.
    fn closer(&self, _control: &Self::Case, _failing: &Self::Case) -> Vec<Self::Case> {
        Vec::new()
    }

    /// Whether the failure is credible with a control that makes no call.
    fn needs_no_control(&self, suspect: &Suspect<Self>) -> bool;

    /// Why a failure is not a bug, as far as can be told before it is shrunk.
    fn excuse(&self, suspect: &Suspect<Self>) -> Result<Option<Excuse>>;

    /// Why a shrunk failure is the caller's fault. `all` are the search's unexcused failures, of which
    /// some have not been shrunk.
    fn misuse(
        &self,
        _shrunk: &Suspect<Self>,
        _all: &[Suspect<Self>],
    ) -> Result<Option<&'static str>> {
        Ok(None)
    }

    /// The causes of other failures that the same fix would cure, so that they need no report.
    fn same_bug(&self, _suspect: &Suspect<Self>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Describes a failure and writes its reproducer. The inner error says why the gate would not take it.
    fn write_up(
        &self,
        suspect: &Suspect<Self>,
        control: Option<&Self::Case>,
    ) -> Result<Result<WriteUp, String>>;
}

/// A failure as an engine sees it. It is displayed in notes.
pub trait Fault: Clone + Display {
    fn failure(&self) -> Failure;

    /// The name of the public function whose call failed.
    fn callee(&self) -> &str;

    /// A key that is equal for two failures with one cause and one callee.
    fn cause(&self) -> String;

    /// The dedup key that its finding would have, if that is known before it is written up.
    fn dedup(&self) -> Option<&str> {
        None
    }
}

/// A failing case that may show a bug.
pub struct Suspect<B: Backend> {
    pub case: B::Case,
    pub fault: B::Fault,
    pub on_base: OnBase,
}

/// What the code before a change does with a case that fails now. The most important outcome comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OnBase {
    /// The call returns, or refuses the input on purpose.
    Handled,
    /// There is no change, the call did not exist, or it fails in another way.
    Unknown,
    FailedAlike,
}

/// How a case ended. Each variant holds the case as far as it ran.
pub enum Replayed<B: Backend> {
    Passed(B::Case),
    Failed(B::Case, B::Fault),
    /// The input was refused, or never got as far as the call.
    Neither,
}

pub enum Excuse {
    NotABug(String),
    /// The test that found the failure has a bug of its own, so it examined nothing.
    FaultyTest(String),
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// The CPU time for one case.
    pub timeout: Duration,
    /// Whether no earlier case may have run in the same process.
    pub is_isolated: bool,
    /// Whether the case gets only as much memory as the gate gives a control.
    pub has_little_memory: bool,
}

impl Limits {
    pub const fn of(timeout: Duration) -> Self {
        Self { timeout, is_isolated: false, has_little_memory: false }
    }
}

impl<B: Backend> Suspect<B> {
    pub fn is_regression(&self) -> bool {
        self.on_base == OnBase::Handled
    }
}
