//! `go test` on a copy of the target.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::project::Project;
use crate::base::files;
use crate::sandbox::Sandbox;
use crate::toolchain::own_tests::{self, TEST_TIME, TestResults};

/// A line of `go test -json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    test: String,
}

pub fn run(project: &Project, sandbox: &Sandbox, patched: Option<&Path>) -> Result<TestResults> {
    // Tests may write beside their source.
    let scratch = sandbox.scratch()?;
    let copy = scratch.path().join("target");
    files::copy_tree(&project.patched(patched).root, &copy)?;
    let project = project.patched(Some(&copy));
    let mut build = project.build_in(sandbox, &scratch.path().join("build"))?;
    let listed = build.load_with_tests(&["-test".to_owned()], &project.patterns())?;
    // Before Go 1.24, one package whose tests cannot be loaded stops all the others.
    let is_missing =
        |path: &String| listed.iter().any(|one| one.import_path == *path && one.error.is_some());
    let can_run = |path: &&str| {
        let mark = format!(" [{path}.test]");
        let mut parts = listed.iter().filter(|one| one.import_path.ends_with(&mark));
        !parts.any(|one| one.imports.iter().any(is_missing))
    };
    let tested = listed.iter().filter_map(|one| one.import_path.strip_suffix(".test"));
    let tested: Vec<&str> = tested.filter(can_run).collect();
    if tested.is_empty() {
        return Ok(Err("none was found whose dependencies could be downloaded".to_owned()));
    }
    let job = build.job("test").write(&copy).time(TEST_TIME).args(["-json", "-vet=off"]);
    let go = sandbox.run(&job.args(tested))?;
    let events = go.stdout.lines().filter_map(|line| serde_json::from_str::<Event>(line).ok());
    let ended = events.filter(|event| ["pass", "fail"].contains(&&*event.action));
    let results = ended.map(|one| (format!("{}.{}", one.package, one.test), one.action == "pass"));
    Ok(own_tests::collect("`go test`", &go, results))
}
