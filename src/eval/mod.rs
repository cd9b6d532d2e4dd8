//! Scores audits against a list of the bugs that their targets are known to have.

mod matching;
mod place;
mod score;
mod text;
mod truth;

pub use matching::Run;
pub use score::Evaluation;
pub use truth::read_truth;
