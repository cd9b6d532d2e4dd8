//! The target's tests under pytest, which also runs those that are written for unittest.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use walkdir::WalkDir;

use super::Project;
use super::uv::PACKAGES;
use crate::base::files;
use crate::base::text::pattern;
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
        let mut all = WalkDir::new(self.checkout.join(&self.folder)).into_iter().flatten();
        if !all.any(|file| is_test(&file.file_name().to_string_lossy())) {
            return Ok(own_tests::none_found());
        }
        let (copy, mut installed) =
            (request.scratch.join("tested"), self.installed(sandbox, Some(request))?);
        files::copy_tree(&std::mem::replace(&mut installed.root, copy.clone()), &copy)?;
        installed.packages.push(self.hypothesis(sandbox)?.join(PACKAGES));
        let job = Job::new(&self.python.executable, &self.folder_in(&copy)?, TEST_TIME);
        let job = self.importing(job, &installed)?.write(&copy).keep_all_output();
        let job = job.args(["-S", "-s", "-B"]).args(PYTEST).counted();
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
