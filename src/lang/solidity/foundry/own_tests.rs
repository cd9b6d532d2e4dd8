//! `forge test` on the target's own tests, under stakeout's configuration.

use anyhow::Result;
use serde_json::Value;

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

        let suites = forge.stdout.lines().find_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut results = Vec::new();
        for (suite, all) in suites.as_ref().and_then(Value::as_object).into_iter().flatten() {
            let tests = all["test_results"].as_object().into_iter().flatten();
            let ran = tests.filter(|(_, test)| test["status"] != "Skipped");
            results.extend(
                ran.map(|(name, test)| (format!("{suite}.{name}"), test["status"] == "Success")),
            );
        }
        Ok(own_tests::collect("`forge test`", &forge, results))
    }
}
