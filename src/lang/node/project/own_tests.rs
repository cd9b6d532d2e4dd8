//! The target's `test` script, or else `node --test`, with its development dependencies.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::Project;
use crate::base::files;
use crate::base::text::pattern;
use crate::lang::node::install::lock::Lock;
use crate::lang::node::install::manager::Choice;
use crate::lang::node::install::manifest::{DEVELOPMENT, Manifest};
use crate::lang::node::install::{Plan, modules};
use crate::sandbox::Sandbox;
use crate::toolchain::Request;
use crate::toolchain::own_tests::{self, TEST_TIME, TestResults};

/// Part of the placeholder `test` script that `npm init` writes.
const PLACEHOLDER: &str = "no test specified";

/// A line of TAP, or of the lists that Mocha, Jest, AVA, Vitest and Node print.
static RESULT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?m)^[ \t]*(?:(ok \d+(?: -)?|[✓✔]|PASS)|not ok \d+(?: -)?|[✖✕×❯]|✘ \[fail\]:|FAIL|\d+\)) +",
        r"(.+?)(?: \(\d+ tests?.*| \([\d.]+ ?m?s\)| # time=.*)?$",
    ))
});

impl Project {
    pub(super) fn run_tests(&self, sandbox: &Sandbox, request: &Request) -> Result<TestResults> {
        let plan = self.plan_for_tests(sandbox)?;
        let built = plan.build(sandbox)?;
        let (home, copy) = (request.scratch.join("tested"), request.scratch.join("tested/target"));
        if let Some(patched) = request.patched {
            files::copy_tree(patched, &copy)?;
            plan.rebuild(&built, &copy, sandbox)?;
        } else {
            files::copy_tree(&built.root, &copy)?;
        }
        // Tests may import a package by its name.
        modules::link_packages(&home, &self.pin.packages, &copy)?;

        let has_script =
            |one: &&Manifest| one.script("test").is_some_and(|line| !line.contains(PLACEHOLDER));
        let is_package = |one: &&Manifest| plan.packages.iter().any(|own| own.path == one.path);
        let root = &plan.workspace.root;
        let mut tested: Vec<&Manifest> =
            plan.workspace.all().filter(is_package).filter(has_script).collect();
        tested.extend(tested.is_empty().then_some(root));

        let (shell, mut all) = (plan.shell(sandbox, &copy)?, BTreeMap::new());
        for member in tested {
            let line = match has_script(&member) {
                true => format!("{} test", plan.manager.kind.program()),
                false => "node --test".to_owned(),
            };
            let job = shell.job(&member.path, &format!("{line} 2>&1")).time(TEST_TIME);
            let finished = sandbox.run(&job.read(&home).keep_all_output().counted())?;
            let mut results = results(&finished.stdout);
            // If the output names no tests, the whole script counts as one test.
            if results.is_empty() && has_script(&member) {
                results.push((line.clone(), finished.succeeded()));
            }
            let place =
                if member.path == root.path { String::new() } else { format!("{}: ", member.path) };
            let results =
                results.into_iter().map(|(name, passes)| (format!("{place}{name}"), passes));
            match own_tests::collect(&format!("`{line}`"), &finished, results) {
                Ok(results) => all.extend(results),
                failure => return Ok(failure),
            }
        }
        Ok(Ok(all))
    }

    /// The plan with the development dependencies. If the pin lacks those, the project's own lockfile is used.
    fn plan_for_tests(&self, sandbox: &Sandbox) -> Result<Plan> {
        let mut plan = Plan { is_for_tests: true, ..self.plan(sandbox)? };
        if !plan.lock.is_built
            && plan.workspace.all().any(|one| !one.section(DEVELOPMENT).is_empty())
        {
            plan.manager =
                Choice::of(&self.checkout, &plan.workspace.root).get(&self.node, sandbox)?;
            plan.lock = Lock { manager: plan.manager.name(), text: None, ..plan.lock };
        }
        Ok(plan)
    }
}

fn results(output: &str) -> Vec<(String, bool)> {
    let lines = RESULT.captures_iter(output);
    lines.map(|line| (line[2].to_owned(), line.get(1).is_some())).collect()
}
