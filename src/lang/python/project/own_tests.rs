//! The target's tests under pytest, which also runs those that are written for unittest.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use walkdir::WalkDir;

use super::Project;
use crate::base::files;
use crate::base::text::pattern;
use crate::lang::script::Scripted;
use crate::sandbox::{End, Job, Sandbox};
use crate::toolchain::Request;
use crate::toolchain::own_tests::{self, TEST_TIME, TestResults};

const NO_TESTS: End = End::Exited(5);
/// pytest's arguments. The target's own `addopts` is cleared, since it may need plugins that are not
/// installed.
const PYTEST: [&str; 7] = [
    "-m",
    "pytest",
    "--override-ini=addopts=",
    "--continue-on-collection-errors",
    "--show-capture=no",
    "--tb=no",
    "-rpfE",
];
const FILES_OF_UNITTEST: &str = "--override-ini=python_files=test*.py";

static RESULT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^(PASSED|FAILED|ERROR|SUBFAILED.*?) (\S+::[^\s\[]+(?:\[.*?\])?)(?: - .*)?$")
});

impl Project {
    pub(super) fn run_tests(&self, sandbox: &Sandbox, request: &Request) -> Result<TestResults> {
        let is_test = |name: &str| name.ends_with(".py") && name.contains("test");
        let mut all = WalkDir::new(&self.checkout).into_iter().flatten();
        if !all.any(|file| is_test(&file.file_name().to_string_lossy())) {
            return Ok(own_tests::none_found());
        }
        let copy = request.scratch.join("tested");
        files::copy_tree(&self.build_target(sandbox, Some(request))?, &copy)?;
        let engine = self.fetch_engine(sandbox)?;
        let path = [copy.join(&self.package.path), self.packages(sandbox, None)?];
        let job = Job::new(&self.python.executable, &copy, TEST_TIME).read(&engine);
        let job =
            self.with_engine(job, &engine, &path)?.write(&copy).keep_all_output().args(PYTEST);
        let job = job.env_remove("HYPOTHESIS_STORAGE_DIRECTORY").counted();
        let mut pytest = sandbox.run(&job)?;
        if pytest.end == NO_TESTS {
            pytest = sandbox.run(&job.arg(FILES_OF_UNITTEST))?;
        }
        if pytest.end == NO_TESTS {
            return Ok(own_tests::none_found());
        }
        let results = RESULT.captures_iter(&pytest.stdout);
        let results = results.map(|test| (test[2].to_owned(), &test[1] == "PASSED"));
        Ok(own_tests::collect("pytest", &pytest, results))
    }
}
