//! `forge test` on the target's own tests, under stakeout's configuration.

use anyhow::Result;

use super::results::{self, Test};
use super::{Optimiser, Project, copy, paths};
use crate::base::files;
use crate::sandbox::Sandbox;
use crate::toolchain::Request;
use crate::toolchain::own_tests::{self, TEST_TIME, TestResults};

impl Project {
    pub(super) fn run_tests(&self, sandbox: &Sandbox, request: &Request) -> Result<TestResults> {
        let (source, root) =
            (request.patched.unwrap_or(&self.checkout), request.scratch.join("tested"));
        files::copy_tree(&self.build_target(sandbox, Some(request))?, &root)?;
        // The built copy has all of the target's contracts except those in this folder.
        let layout = self.layout(sandbox)?;
        let (theirs, ours) = (source.join(layout.callers()), root.join(layout.callers()));
        if theirs.is_dir() && !theirs.is_symlink() {
            copy::tree(&theirs, &ours, &[], copy::is_solidity)?;
        }
        let mut job = self.forge(sandbox, &root, &root, Optimiser::AsShipped)?;
        let tests = layout.own_files(source).into_iter().filter(|file| file.ends_with(".t.sol"));
        if let Some(sources) =
            layout.sources.iter().find(|it| tests.clone().any(|file| paths::is_in(&file, it)))
        {
            job = job.env("FOUNDRY_SRC", format!("./{sources}"));
        }
        if layout.tests != layout.callers() {
            job = job.env("FOUNDRY_TEST", format!("./{}", layout.tests));
        }
        let job = job.time(TEST_TIME).keep_all_output();
        let skipped = layout.skip.iter().map(|glob| format!("--skip={glob}"));
        let forge = sandbox.run(&job.args(["test", "--json", "--fuzz-seed=1"]).args(skipped))?;

        let verdict = |test: &Test| {
            (format!("{}:{}.{}", test.file, test.contract, test.signature), test.has_passed())
        };
        let tests = results::parse(&forge.stdout);
        let ran = tests.iter().filter(|test| test.has_passed() || test.has_failed());
        Ok(own_tests::collect("`forge test`", &forge, Vec::from_iter(ran.map(verdict))))
    }
}
