//! The results of a target's own tests, whichever runner ran them.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::base::text;
use crate::sandbox::{End, Finished};

/// The time limit for building and running the tests once.
pub const TEST_TIME: Duration = Duration::from_mins(3);

/// Maps each test's name to whether it passed. The error says why the tests could not be run.
pub type TestResults = Result<BTreeMap<String, bool>, String>;

pub fn none_found() -> TestResults {
    Err("none was found".to_owned())
}

/// Collects the results parsed from a test runner's output. Tests that share a name pass only if all do.
pub fn collect(
    runner: &str,
    finished: &Finished,
    tests: impl IntoIterator<Item = (String, bool)>,
) -> TestResults {
    let mut results = BTreeMap::new();
    for (name, has_passed) in tests {
        *results.entry(text::one_line(&name, 200)).or_insert(true) &= has_passed;
    }
    match finished.end {
        End::Exited(_) if !results.is_empty() => Ok(results),
        End::Exited(0) => none_found(),
        end => Err(format!("{runner} {end}")),
    }
}
