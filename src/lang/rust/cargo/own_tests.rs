//! `cargo test` on a copy of the target, with its development dependencies.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;

use super::build::spec;
use super::driver::LOCKFILE;
use super::pinned::features_of;
use super::project::CARGO_CONFIG;
use super::{Project, errors, registry};
use crate::base::text::pattern;
use crate::base::{files, host};
use crate::sandbox::{Job, Sandbox};
use crate::toolchain::own_tests::{self, TEST_TIME, TestResults};
use crate::toolchain::{Profile, built};

const BUILD: &str = "build";

static BINARY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s+(?:Running (?:unittests )?(\S+)|Doc-tests )"));
/// Matches a test's result. It drops a doctest's line number, which a patch may change.
static RESULT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^test (.*?)(?: \(line \d+\))?(?: - should panic| - compile(?: fail)?)? \.\.\. (ok|FAILED)$",
    )
});

impl Project {
    pub(super) fn run_tests(
        &self,
        sandbox: &Sandbox,
        patched: Option<&Path>,
    ) -> Result<TestResults> {
        let (prepared, scratch) = (self.test_dependencies(sandbox)?, sandbox.scratch()?);
        // Keep the timestamps, so that cargo treats the dependencies as up to date.
        let mut copy = Command::new("cp");
        host::output(
            copy.args(["-aT", "--reflink=auto"])
                .arg(prepared.join(BUILD))
                .arg(scratch.path().join(BUILD)),
        )?;
        let job =
            self.cargo_test(sandbox, patched.unwrap_or(&self.checkout), &prepared, scratch.path())?;
        let cargo = sandbox.run(&job.arg("--no-fail-fast").keep_all_output())?;
        Ok(own_tests::collect("`cargo test`", &cargo, results(&cargo.stdout)))
    }

    /// Fetches and builds what the tests depend on, once per machine.
    fn test_dependencies(&self, sandbox: &Sandbox) -> Result<PathBuf> {
        let key = [&self.rust.version, &*self.folder.to_string_lossy()];
        built::cached("cargo-tests", &key, sandbox, |folder| {
            let scratch = sandbox.scratch()?;
            let copy = scratch.path();
            files::copy_tree(&self.checkout, copy)?;
            let root = self.workspace_in(copy)?;
            let lockfile = root.join(LOCKFILE);
            // The lockfile may be a symlink, which must not be written through.
            if lockfile.is_symlink() || !lockfile.exists() {
                std::fs::remove_file(&lockfile).ok();
                std::fs::copy(self.driver().join(LOCKFILE), &lockfile)?;
            }
            let mut vendor = self.rust.cargo("vendor", &root);
            vendor.args(["--versioned-dirs", "--respect-source-config"]).arg(folder.join("vendor"));
            let mut config =
                host::output(&mut vendor).map_err(|cause| errors::cannot_fetch(&cause, copy))?;
            config.extend(registry::names_for(&self.rust, &self.checkout).into_bytes());
            files::write(&folder.join(CARGO_CONFIG), config)?;
            std::fs::copy(lockfile, folder.join(LOCKFILE))?;
            // A build failure is ignored here, and is reported when the tests are run.
            sandbox
                .run(&self.cargo_test(sandbox, &self.checkout, folder, folder)?.arg("--no-run"))
                .map(drop)
        })
    }

    /// The workspace's root in a copy of the target. Files are written there, so it must not be a link out.
    fn workspace_in(&self, copy: &Path) -> Result<PathBuf> {
        let root = copy.join(&self.workspace);
        ensure!(root.canonicalize()?.starts_with(copy.canonicalize()?), "the workspace is a link");
        Ok(root)
    }

    /// Copies `source` into `work`, and builds it there.
    fn cargo_test(
        &self,
        sandbox: &Sandbox,
        source: &Path,
        prepared: &Path,
        work: &Path,
    ) -> Result<Job> {
        let [copy, home, build] = ["target", "cargo-home", BUILD].map(|name| work.join(name));
        files::copy_tree(source, &copy)?;
        let root = self.workspace_in(&copy)?;
        std::fs::remove_file(root.join(LOCKFILE)).ok();
        files::write(&root.join(LOCKFILE), std::fs::read(prepared.join(LOCKFILE))?)?;
        files::write(&home.join(CARGO_CONFIG), std::fs::read(prepared.join(CARGO_CONFIG))?)?;
        files::create_dir(&build)?;
        let job = self.rust.equip(Job::new("sh", &root, TEST_TIME)).read(prepared);
        let job = job.write(&copy).write(&home).write(&build);
        let job = job.env("CARGO_HOME", home).env("CARGO_TARGET_DIR", build);
        let job = job.env("CARGO_INCREMENTAL", "0").env("CARGO_PROFILE_DEV_DEBUG", "false");
        // Merge the streams: cargo names each test binary on stderr, and the tests report on stdout.
        let job = job.args(["-c", "exec cargo test --offline \"$@\" 2>&1", "sh"]);
        let packages = self.build_as(sandbox, Profile::Release)?.packages();
        let features = packages.iter().flat_map(|package| {
            let chosen = features_of(&self.choices.chosen, &package.name);
            chosen.map(|name| format!("--features={}/{name}", package.name))
        });
        Ok(job.args(packages.iter().map(spec)).args(features))
    }
}

fn results(output: &str) -> Vec<(String, bool)> {
    let (mut file, mut results) = (String::new(), Vec::new());
    for line in output.lines() {
        if let Some(binary) = BINARY.captures(line) {
            file = binary.get(1).map(|path| format!("{} - ", path.as_str())).unwrap_or_default();
        } else if let Some(test) = RESULT.captures(line) {
            results.push((format!("{file}{}", &test[1]), &test[2] == "ok"));
        }
    }
    results
}
