//! `cargo test` on a copy of the target, with its development dependencies.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::project::CARGO_CONFIG;
use super::{Project, driver, registry};
use crate::base::text::pattern;
use crate::base::{files, host};
use crate::sandbox::{Job, Sandbox};
use crate::toolchain::built;
use crate::toolchain::own_tests::{self, TEST_TIME, TestResults};

const LOCKFILE: &str = "Cargo.lock";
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
        let job = self.cargo_test(patched.unwrap_or(&self.checkout), &prepared, scratch.path())?;
        let cargo = sandbox.run(&job.arg("--no-fail-fast").keep_all_output())?;
        Ok(own_tests::collect("`cargo test`", &cargo, results(&cargo.stdout)))
    }

    /// Fetches and builds what the tests depend on, once per machine.
    fn test_dependencies(&self, sandbox: &Sandbox) -> Result<PathBuf> {
        let key = [&self.rust.version, &*self.folder.to_string_lossy()];
        built::cached("cargo-tests", &key, sandbox, |folder| {
            let scratch = sandbox.scratch()?;
            let (copy, lockfile) = (scratch.path(), scratch.path().join(LOCKFILE));
            files::copy_tree(&self.checkout, copy)?;
            // The lockfile may be a symlink, which must not be written through.
            if lockfile.is_symlink() || !lockfile.exists() {
                std::fs::remove_file(&lockfile).ok();
                std::fs::copy(self.driver().join(LOCKFILE), &lockfile)?;
            }
            let mut vendor = self.rust.cargo("vendor", copy);
            vendor.args(["--versioned-dirs", "--respect-source-config"]).arg(folder.join("vendor"));
            let mut config =
                host::output(&mut vendor).map_err(|cause| driver::cannot_fetch(&cause, copy))?;
            config.extend(registry::names_for(&self.rust, &self.checkout).into_bytes());
            files::write(&folder.join(CARGO_CONFIG), config)?;
            std::fs::copy(lockfile, folder.join(LOCKFILE))?;
            // A build failure is ignored here, and is reported when the tests are run.
            sandbox.run(&self.cargo_test(&self.checkout, folder, folder)?.arg("--no-run")).map(drop)
        })
    }

    /// Copies `source` into `work`, and builds it there.
    fn cargo_test(&self, source: &Path, prepared: &Path, work: &Path) -> Result<Job> {
        let [copy, home, build] = ["target", "cargo-home", BUILD].map(|name| work.join(name));
        files::copy_tree_where(source, &copy, |name| name != Path::new(LOCKFILE))?;
        files::write(&copy.join(LOCKFILE), std::fs::read(prepared.join(LOCKFILE))?)?;
        files::write(&home.join(CARGO_CONFIG), std::fs::read(prepared.join(CARGO_CONFIG))?)?;
        files::create_dir(&build)?;
        let job = self.rust.equip(Job::new("sh", &copy, TEST_TIME)).read(prepared);
        let job = job.write(&copy).write(&home).write(&build);
        let job = job.env("CARGO_HOME", home).env("CARGO_TARGET_DIR", build);
        let job = job.env("CARGO_INCREMENTAL", "0").env("CARGO_PROFILE_DEV_DEBUG", "false");
        // Merge the streams: cargo names each test binary on stderr, and the tests report on stdout.
        let job = job.args(["-c", "exec cargo test --offline \"$@\" 2>&1", "sh"]);
        Ok(job.args(
            self.packages.iter().map(|one| format!("--package={}@{}", one.name, one.version)),
        ))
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
