//! Builds the target with cargo, once per machine and profile.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Project;
use super::dependencies::copy_build;
use super::driver::{self, CargoTarget};
use crate::base::cache;
use crate::base::{files, text};
use crate::record::{Id, Package};
use crate::sandbox::{Finished, Job, Sandbox};
use crate::toolchain::frame::TARGET_ROOT;
use crate::toolchain::{Blocked, Profile};

const LINK_FLAGS: &str = "link-flags.json";
const COVERAGE_FLAGS: [&str; 9] = [
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=4",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    // With a counter in every block, the counters also say which lines ran.
    "-Cllvm-args=-sanitizer-coverage-prune-blocks=0",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
    "-Cllvm-args=-sanitizer-coverage-stack-depth",
    // Short slice comparisons stay calls to memcmp, where libFuzzer sees both sides.
    "-Cllvm-args=-max-loads-per-memcmp=0",
    "-Ccodegen-units=1",
];
/// Unstable flags need `RUSTC_BOOTSTRAP`. `-Zallow-features=` still keeps unstable language features off.
const SANITIZER_FLAGS: [&str; 3] =
    ["-Zsanitizer=address", "-Zallow-features=", "-Cforce-frame-pointers=yes"];

#[derive(Clone, Debug)]
pub struct Build {
    pub(super) project: Project,
    profile: Profile,
    pub(super) folder: PathBuf,
    pub(super) link_flags: Vec<String>,
}

impl Project {
    pub fn build_as(&self, sandbox: &Sandbox, profile: Profile) -> Result<Build> {
        let recipe = [&self.rust.version[..], &COVERAGE_FLAGS.concat(), env!("CARGO_PKG_VERSION")];
        let name = format!("{profile:?}-{}", Id::of_fields(recipe).short()).to_lowercase();
        let folder = self.folder.join(&name);
        let mut build = Build { project: self.clone(), profile, folder, link_flags: Vec::new() };
        cache::build_once(&build.folder, sandbox.cancel(), || {
            match &self.original {
                Some(original) => {
                    copy_build(&original.build_as(sandbox, profile)?.folder, &build.folder)?;
                }
                None => {
                    self.copy_dependencies(sandbox, &name, &build.cargo_folder(), |folder| {
                        Ok(build.cargo_job(sandbox, folder)?.arg("--keep-going"))
                    })?
                }
            }
            let flags = build.link_flags_from(&build.run_cargo(sandbox, &[])?)?;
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
        package_id: String,
        executable: Option<PathBuf>,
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
    /// A cache path for something that is valid for as long as this build is.
    pub fn cache_entry(&self, name: &str) -> PathBuf {
        self.folder.with_added_extension("extras").join(name)
    }

    /// Whether a build script linked in a library that is not Rust.
    pub fn links_native_code(&self) -> bool {
        self.link_flags.iter().any(|flag| flag.starts_with("-Lnative="))
    }

    /// The only folder in which the target's build scripts may write.
    fn cargo_folder(&self) -> PathBuf {
        self.folder.join("cargo")
    }

    pub(super) fn compiler_flags(&self) -> Vec<String> {
        let flags: &[&str] = match self.profile {
            Profile::Fuzz => &COVERAGE_FLAGS,
            Profile::Sanitized => &SANITIZER_FLAGS,
            _ => &[],
        };
        flags.iter().map(|flag| (*flag).to_owned()).collect()
    }

    pub(super) fn allow_flags(&self, job: Job) -> Job {
        if self.profile == Profile::Sanitized { job.env("RUSTC_BOOTSTRAP", "1") } else { job }
    }

    /// Builds one of the target's own programs, once.
    pub(super) fn own_program(
        &self,
        sandbox: &Sandbox,
        package: &Package,
        name: &str,
    ) -> Result<PathBuf> {
        let folder =
            self.cache_entry(&format!("program-{}", Id::of_fields([&package.name, name]).short()));
        cache::build_once(&folder, sandbox.cancel(), || {
            let selection = [
                format!("--package={}@{}", package.name, package.version),
                format!("--bin={name}"),
            ];
            let built =
                self.run_cargo(sandbox, &selection)?.into_iter().find_map(
                    |message| match message {
                        CargoMessage::CompilerArtifact { executable, .. } => executable,
                        CargoMessage::BuildScriptExecuted { .. } => None,
                    },
                );
            // A build script could have replaced the program with a symlink to any of the user's files.
            let built = built.context("cargo built no program")?.canonicalize()?;
            anyhow::ensure!(built.starts_with(self.cargo_folder()), "the program is a link");
            Ok(fs::copy(built, folder.join("program")).map(drop)?)
        })?;
        Ok(folder.join("program"))
    }

    fn cargo_job(&self, sandbox: &Sandbox, folder: &Path) -> Result<Job> {
        let project = &self.project;
        let mut flags = self.compiler_flags();
        // As for any published dependency, a denied warning does not stop the build.
        flags.push("--cap-lints=allow".to_owned());
        let mut job = project.with_path_flags(sandbox, project.cargo("build", folder)?)?;
        job = self
            .allow_flags(job)
            .arg("--message-format=json-render-diagnostics")
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        if self.profile != Profile::Debug {
            job = job.arg("--release");
        }
        if self.profile == Profile::Fuzz {
            job = job.env("CARGO_PROFILE_RELEASE_PANIC", "unwind");
        }
        Ok(job.keep_all_output())
    }

    fn run_cargo(&self, sandbox: &Sandbox, selection: &[String]) -> Result<Vec<CargoMessage>> {
        let project = &self.project;
        let cargo = sandbox.run(&self.cargo_job(sandbox, &self.cargo_folder())?.args(selection))?;
        if !cargo.succeeded() {
            return Err(does_not_build("the target does not build", &cargo, &project.checkout));
        }
        Ok(cargo.stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }

    /// The flags with which rustc links a program against what cargo built.
    fn link_flags_from(&self, messages: &[CargoMessage]) -> Result<Vec<String>> {
        let project = &self.project;
        let profile = if self.profile == Profile::Debug { "debug" } else { "release" };
        let for_machine = self.cargo_folder().join(&project.rust.host);
        let search =
            [&for_machine, &self.cargo_folder()].map(|root| root.join(profile).join("deps"));
        let mut flags =
            Vec::from(search.map(|folder| format!("-Ldependency={}", folder.display())));
        let own = project.packages.iter().map(|package| Path::new(&package.path));
        let own = own.chain(project.extras.member_folders().map(PathBuf::as_path));
        let own: Vec<PathBuf> =
            own.map(|folder| project.checkout.join(folder).join("Cargo.toml")).collect();
        let extras = project.extra_packages()?;
        for message in messages {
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
                CargoMessage::CompilerArtifact {
                    package_id,
                    manifest_path,
                    target,
                    filenames,
                    ..
                } if own.contains(manifest_path) || extras.contains(package_id) => {
                    let is_linkable =
                        |file: &&PathBuf| match file.extension().and_then(|end| end.to_str()) {
                            Some("rlib") => target.is_library() && file.starts_with(&for_machine),
                            Some("so") => target.is_macro(),
                            _ => false,
                        };
                    let name = target.name.replace('-', "_");
                    let file = filenames.iter().find(is_linkable);
                    flags.extend(file.map(|file| format!("--extern={name}={}", file.display())));
                }
                CargoMessage::CompilerArtifact { .. } => {}
            }
        }
        let manifest = project.pinned().sections(&project.checkout)?;
        let strategy = manifest["profile"]["release"].get("panic").and_then(toml::Value::as_str);
        if matches!(self.profile, Profile::Release | Profile::Sanitized)
            && strategy == Some("abort")
        {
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
