//! Whether a wrong result's patch breaks the target's own tests. If it does, the answer that the
//! reproducer expects is not the one that the project expects.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::checks::Checks;
use super::{Case, patch};
use crate::base::{files, text};
use crate::target;
use crate::toolchain::built::cached;
use crate::toolchain::own_tests::TestResults;
use crate::toolchain::{Profile, Request};

const RESULTS: &str = "results.json";
const NAMES_SHOWN: usize = 5;

/// Passes the current check with the text `cure` and the tests' outcome.
/// Broken tests are noted as a separate check.
pub fn check(case: Case, patch: &[u8], cure: &str, checks: &mut Checks) -> Result<()> {
    // The verdict does not depend on the tests, so a failure to run them must not block it.
    let outcome = compare(case, patch).unwrap_or_else(|error| Err(format!("{error:#}")));
    case.sandbox.cancel().check()?;
    match outcome {
        Err(why) => {
            let why = text::one_line(&why, 200);
            checks.pass(format!("{cure}; the target's own tests were not run: {why}"));
        }
        Ok((passing, broken)) if broken.is_empty() => {
            let tests = text::count(passing, "test", "tests");
            checks.pass(format!("{cure}; it breaks none of the target's {tests} that passed"));
        }
        Ok((_, broken)) => {
            checks.pass(cure);
            checks.start("tests");
            let shown: Vec<_> =
                broken.iter().take(NAMES_SHOWN).map(|one| format!("`{one}`")).collect();
            let more = match broken.len() - shown.len() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            checks.note(format!(
                "the answer that it expects contradicts the target's own tests: its patch breaks {}{more}",
                shown.join(", ")
            ));
        }
    }
    Ok(())
}

/// How many tests pass without the patch, and those of them that fail twice with it.
fn compare(case: Case, patch: &[u8]) -> Result<Result<(usize, Vec<String>), String>> {
    let passed = unpatched(case)?.into_iter().filter(|(_, has_passed)| *has_passed);
    let mut suspects: Vec<String> = passed.map(|(name, _)| name).collect();
    if suspects.is_empty() {
        return Ok(Err("none of them passes here without the patch".to_owned()));
    }
    let scratch = case.sandbox.scratch()?;
    let copy = scratch.path().join("target");
    // Test files are restored, since a patch that also rewrites a test would hide the contradiction.
    for file in patch::apply(case, patch, &copy)?
        .iter()
        .filter(|file| !target::is_own_file(file, &case.project.id()))
    {
        let original = files::read_inside(case.project.checkout(), file, u64::MAX >> 1);
        if let (Ok(original), Ok(())) = (original, std::fs::remove_file(copy.join(file))) {
            files::write(&copy.join(file), original)?;
        }
    }
    let passing = suspects.len();
    for _ in 0..2 {
        let results = match run(case, Some(&copy))? {
            Ok(results) if suspects.iter().any(|name| results.contains_key(name)) => results,
            Ok(_) => return Ok(Err("with the patch, the runner stops before them".to_owned())),
            Err(why) => return Ok(Err(format!("with the patch, {why}"))),
        };
        suspects.retain(|name| results.get(name) == Some(&false));
        if suspects.is_empty() {
            break;
        }
    }
    Ok(Ok((passing, suspects)))
}

/// Returns the test results without a patch. They are cached for each revision and machine.
fn unpatched(case: Case) -> Result<BTreeMap<String, bool>> {
    let project = case.project;
    let tools = format!("{} {:?}", project.id(), project.versions());
    let key = [&tools, &*project.checkout().to_string_lossy()];
    let folder = cached("passing-tests", &key, case.sandbox, |folder| {
        // A run that failed is not cached, since the cause may be a busy machine.
        let results = run(case, None)?.map_err(anyhow::Error::msg)?;
        files::write(&folder.join(RESULTS), serde_json::to_vec(&results)?)
    })?;
    Ok(serde_json::from_slice(&std::fs::read(folder.join(RESULTS))?)?)
}

fn run(case: Case, patched: Option<&Path>) -> Result<TestResults> {
    let scratch = case.sandbox.scratch()?;
    let (reproducer, folder) = (case.reproducer, scratch.path());
    let request =
        Request { reproducer, profile: Profile::Release, patched, folder, scratch: folder };
    case.project.run_own_tests(case.sandbox, &request)
}
