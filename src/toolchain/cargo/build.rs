//! Builds the target with cargo, once per machine and profile.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use super::Project;
use super::driver::{self, CargoTarget};
use super::stack::TARGET_ROOT;
use crate::base::{files, text};
use crate::record::{Id, Package};
use crate::sandbox::{Finished, Sandbox};
use crate::toolchain::Blocked;

const PROBE: &str = include_str!("../../../support/probe.rs");
const LINK_FLAGS: &str = "link-flags.json";
const COVERAGE_FLAGS: [&str; 8] = [
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=4",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
    "-Cllvm-args=-sanitizer-coverage-stack-depth",
    // Short slice comparisons stay calls to memcmp, where libFuzzer sees both sides.
    "-Cllvm-args=-max-loads-per-memcmp=0",
    "-Ccodegen-units=1",
];
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// As the target ships.
    Release,
    Debug,
    /// Release with coverage counters, so that whatever the fuzzer finds also fails as shipped.
    Fuzz,
}

#[derive(Clone, Debug)]
pub struct Build {
    pub(super) project: Project,
    profile: Profile,
    pub(super) folder: PathBuf,
    pub(super) link_flags: Vec<String>,
}

impl Project {
    pub fn build(&self, sandbox: &Sandbox, profile: Profile) -> Result<Build> {
        let recipe =
            [&self.rust.version, PROBE, &COVERAGE_FLAGS.concat(), env!("CARGO_PKG_VERSION")];
        let name = format!("{profile:?}-{}", Id::of_fields(recipe).short()).to_lowercase();
        let folder = self.folder.join(name);
        let mut build = Build { project: self.clone(), profile, folder, link_flags: Vec::new() };
        files::build_once(&build.folder, sandbox.cancel(), || {
            let flags = build.build_target(sandbox)?;
            build.build_support(
                sandbox,
                &build.folder.join("probe"),
                "stakeout_probe",
                &[("lib.rs", PROBE)],
            )?;
            files::write(&build.folder.join(LINK_FLAGS), serde_json::to_vec(&flags)?)
        })?;
        build.link_flags = serde_json::from_slice(&fs::read(build.folder.join(LINK_FLAGS))?)?;
        Ok(build)
    }
}

#[derive(Deserialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
enum CargoMessage {
    CompilerArtifact {
        manifest_path: PathBuf,
        target: CargoTarget,
        profile: Settings,
        filenames: Vec<PathBuf>,
    },
    BuildScriptExecuted {
        linked_paths: Vec<String>,
    },
}

#[derive(Deserialize)]
struct Settings {
    opt_level: String,
    debug_assertions: bool,
    overflow_checks: bool,
}

impl Build {
    /// A place for something that is valid for as long as this build is.
    pub fn cache_entry(&self, name: &str) -> PathBuf {
        self.folder.with_added_extension("extras").join(name)
    }

    /// The only folder in which the target's build scripts may write.
    fn cargo_folder(&self) -> PathBuf {
        self.folder.join("cargo")
    }

    pub(super) fn compiler_flags(&self) -> Vec<String> {
        let project = &self.project;
        // The same paths in panics and line tables on every machine.
        let roots = [(&project.checkout, TARGET_ROOT), (&project.folder, "/dependencies")];
        let mut flags = Vec::from(
            roots.map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display())),
        );
        if self.profile == Profile::Fuzz {
            flags.extend(COVERAGE_FLAGS.map(String::from));
        }
        flags
    }

    /// Runs cargo, and returns the flags with which rustc links a program against the result.
    fn build_target(&self, sandbox: &Sandbox) -> Result<Vec<String>> {
        let project = &self.project;
        let mut flags = self.compiler_flags();
        // As for any published dependency, a denied warning does not stop the build.
        flags.push("--cap-lints=allow".to_owned());
        let mut job = project.cargo("build", &self.cargo_folder())?.keep_all_output();
        job = job
            .arg("--message-format=json-render-diagnostics")
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        if self.profile != Profile::Debug {
            job = job.arg("--release");
        }
        if self.profile == Profile::Fuzz {
            job = job.env("CARGO_PROFILE_RELEASE_PANIC", "unwind");
        }
        let cargo = sandbox.run(&job)?;
        if !cargo.succeeded() {
            return Err(does_not_build("the target does not build", &cargo, &project.checkout));
        }
        self.link_flags_from(&cargo.stdout)
    }

    fn link_flags_from(&self, messages: &str) -> Result<Vec<String>> {
        let project = &self.project;
        let profile = if self.profile == Profile::Debug { "debug" } else { "release" };
        let for_machine = self.cargo_folder().join(&project.rust.host);
        let search =
            [&for_machine, &self.cargo_folder()].map(|root| root.join(profile).join("deps"));
        let mut flags =
            Vec::from(search.map(|folder| format!("-Ldependency={}", folder.display())));
        for message in messages.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            match message {
                CargoMessage::BuildScriptExecuted { linked_paths } => {
                    flags.extend(linked_paths.iter().map(|path| format!("-L{path}")));
                }
                CargoMessage::CompilerArtifact { manifest_path, profile, .. }
                    if manifest_path.parent() == Some(&project.driver()) =>
                {
                    flags.push(format!("-Copt-level={}", profile.opt_level));
                    flags.push(format!("-Cdebug-assertions={}", profile.debug_assertions));
                    flags.push(format!("-Coverflow-checks={}", profile.overflow_checks));
                }
                CargoMessage::CompilerArtifact { manifest_path, target, filenames, .. } => {
                    let is_it = |package: &&Package| {
                        target.is_library()
                            && project.checkout.join(&package.path).join("Cargo.toml")
                                == manifest_path
                    };
                    let is_rlib = |file: &&PathBuf| {
                        file.starts_with(&for_machine)
                            && file.extension().is_some_and(|end| end == "rlib")
                    };
                    if let (Some(package), Some(rlib)) =
                        (project.packages.iter().find(is_it), filenames.iter().find(is_rlib))
                    {
                        flags.push(format!("--extern={}={}", package.library, rlib.display()));
                    }
                }
            }
        }
        let manifest = driver::manifest(&project.checkout, &project.packages)?;
        let strategy = manifest["profile"]["release"].get("panic").and_then(toml::Value::as_str);
        if self.profile == Profile::Release && strategy == Some("abort") {
            flags.push("-Cpanic=abort".to_owned());
        }
        Ok(flags)
    }
}

pub(super) fn does_not_build(what: &str, cargo: &Finished, checkout: &Path) -> anyhow::Error {
    let complaint =
        driver::without_path(cargo.stderr.trim(), checkout).replace(&format!("{TARGET_ROOT}/"), "");
    Blocked::does_not_build(format!(
        "{what} (cargo {}):\n{}",
        cargo.end,
        text::clip(&complaint, 4000)
    ))
}
