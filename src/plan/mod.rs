//! Pure: the records and the campaign give the states, the tasks and the coverage.
//!
//! Every worker derives the same plan from the same commit, which is why none hands out work.

mod backlog;
mod bugs;
mod calls;
mod comparisons;
mod course;
mod coverage;
mod duplicates;
mod estimate;
mod held;
mod known;
mod map;
mod overlap;
mod panel;
mod progress;
mod purse;
mod rounds;
mod standing;
mod tasks;
mod threshold;
mod tried;
mod voters;

pub use backlog::Backlog;
pub use bugs::standings;
pub use calls::{Calls, InForce};
pub use course::last_failure;
pub use coverage::{Coverage, Examined};
pub use duplicates::Basis;
pub use known::Match;
pub use map::{Mark, Row};
pub use overlap::Remaining;
pub use panel::Tally;
pub use progress::Progress;
pub use purse::{Purse, Shortage};
pub use rounds::Closing;
pub use standing::{Standing, State};
pub use tasks::Plan;
pub use threshold::{Conclusion, conclude};
pub use voters::Voters;

#[cfg(test)]
mod tests;
