//! `forge test` on the target's own tests, under stakeout's configuration.

use anyhow::Result;

use super::results::{self, Test};
use super::{Layout, Project, TESTS};
use crate::base::files;
use crate::sandbox::Sandbox;
use crate::toolchain::Request;
use crate::toolchain::own_tests::{self, TEST_TIME, TestResults};

impl Project {
    pub(super) fn run_tests(&self, sandbox: &Sandbox, request: &Request) -> Result<TestResults> {
        let (source, root) =
            (request.patched.unwrap_or(&self.checkout), request.scratch.join("tested"));
        files::copy_tree(&self.build_target(sandbox, Some(request))?, &root)?;
        // The built copy has all of the target's folders except the tests.
        files::copy_tree_where(source, &root, |name| name.starts_with(TESTS))?;
        let job = self.forge(sandbox, &root)?.env("FOUNDRY_TEST", Layout::of(source)?.tests);
        let job = job.write(&root).time(TEST_TIME).keep_all_output();
        let forge = sandbox.run(&job.args(["test", "--json", "--fuzz-seed=1"]))?;

        let verdict = |test: &Test| {
            (format!("{}:{}.{}", test.file, test.contract, test.signature), test.has_passed())
        };
        let tests = results::parse(&forge.stdout);
        let ran = tests.iter().filter(|test| test.has_passed() || test.has_failed());
        Ok(own_tests::collect("`forge test`", &forge, Vec::from_iter(ran.map(verdict))))
    }
}
