//! The target's `test` script, or else `node --test`, with its development dependencies.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde_json::Value;

use super::{MODULES, Project, npm, read_manifest};
use crate::base::files;
use crate::base::text::pattern;
use crate::record::Dependency;
use crate::sandbox::{Job, MIB, Sandbox};
use crate::toolchain::own_tests::{self, TEST_TIME, TestResults};
use crate::toolchain::{Request, built};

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
        let manifest = read_manifest(&self.checkout)?;
        let script =
            manifest["scripts"]["test"].as_str().filter(|line| !line.contains(PLACEHOLDER));
        let packages = self.test_packages(sandbox, &manifest)?.join(MODULES);
        let (home, copy) = (request.scratch.join("tested"), request.scratch.join("tested/target"));
        files::copy_tree(&self.build_target(sandbox, Some(request))?.join("target"), &copy)?;
        // Tests may import the package by its name, and scripts may name a tool by its path.
        self.link_modules(&home, &copy, &packages)?;
        files::remove_tree(&copy.join(MODULES))?;
        symlink(home.join(MODULES), copy.join(MODULES))?;

        let line = if script.is_some() { "npm test" } else { "node --test" };
        let job = Job::new("sh", &copy, TEST_TIME).args(["-c", &format!("exec {line} 2>&1")]);
        let job = self.node.equip(job.write(&home).write(&copy).read(&packages));
        let job = job.env("NO_COLOR", "1").env("npm_config_update_notifier", "false");
        let finished = sandbox.run(&job.keep_all_output().counted())?;
        let mut results = results(&finished.stdout);
        // If the output names no tests, the whole script counts as one test.
        if results.is_empty() && script.is_some() {
            results.push((line.to_owned(), finished.succeeded()));
        }
        Ok(own_tests::collect(&format!("`{line}`"), &finished, results))
    }

    /// Returns an npm project with the pinned packages, plus the development dependencies that come from
    /// the registry.
    fn test_packages(&self, sandbox: &Sandbox, manifest: &Value) -> Result<PathBuf> {
        let mut wanted = manifest["devDependencies"].as_object().cloned().unwrap_or_default();
        wanted.retain(|name, range| {
            let is_plain = range.as_str().is_some_and(|range| Dependency::is_plain(name, range));
            is_plain && *name != self.package.name
        });
        if wanted.is_empty() {
            return self.packages(sandbox, None);
        }
        wanted.extend(npm::locked(&self.lockfile));
        let theirs = files::read_inside(&self.checkout, npm::LOCKFILE, 64 * MIB);
        let lockfile =
            theirs.map_or(self.lockfile.clone(), |bytes| String::from_utf8_lossy(&bytes).into());
        built::cached("node", &[&lockfile, &serde_json::to_string(&wanted)?], sandbox, |folder| {
            npm::install(&wanted, &lockfile, folder).map_err(npm::cannot_fetch)
        })
    }
}

fn results(output: &str) -> Vec<(String, bool)> {
    let lines = RESULT.captures_iter(output);
    lines.map(|line| (line[2].to_owned(), line.get(1).is_some())).collect()
}
