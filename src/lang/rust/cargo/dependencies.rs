//! The target's dependencies, built once for all revisions that pin the same ones.
//!
//! This compiles and runs none of the target's code, so no revision can alter what another is built with.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Project;
use crate::base::cache;
use crate::base::{files, host};
use crate::record::Id;
use crate::sandbox::{Job, Sandbox};
use crate::toolchain::frame::TARGET_ROOT;

/// A rustc wrapper that adds the flags which name a revision's folders. Given to cargo directly, they would
/// make it rebuild everything for each revision.
const WRAPPER: &str = r#"#!/bin/sh
if [ -n "$STAKEOUT_SKIP" ]; then
    case "$CARGO_MANIFEST_DIR/" in "$STAKEOUT_SKIP"/*) exit 1 ;; esac
fi
case " $* " in *" --target "*) exec "$@" "$STAKEOUT_REMAP_0" "$STAKEOUT_REMAP_1" "$STAKEOUT_REMAP_2" ;; esac
exec "$@"
"#;

impl Project {
    /// The flags that give panics and line tables the same paths on every machine.
    pub(super) fn path_flags(&self) -> [String; 3] {
        let project = self.pinned();
        let roots = [
            (&project.checkout, TARGET_ROOT),
            (&project.shared, "/dependencies"),
            (&project.folder, "/dependencies"),
        ];
        roots.map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display()))
    }

    /// Makes a cargo job pass [`Self::path_flags`] to the compiler.
    pub(super) fn with_path_flags(&self, sandbox: &Sandbox, job: Job) -> Result<Job> {
        let folder = self.shared.join(format!("wrapper-{}", Id::of(WRAPPER).short()));
        let wrapper = folder.join("rustc-wrapper");
        cache::build_once(&folder, sandbox.cancel(), || {
            files::write(&wrapper, WRAPPER)?;
            Ok(fs::set_permissions(&wrapper, Permissions::from_mode(0o755))?)
        })?;
        let job = job.read(&folder).env("RUSTC_WRAPPER", wrapper);
        let flags = self.path_flags().into_iter().enumerate();
        Ok(flags.fold(job, |job, (index, flag)| job.env(format!("STAKEOUT_REMAP_{index}"), flag)))
    }

    /// Fills `folder` with prebuilt dependencies. `job_in` makes the cargo job that builds them in a given
    /// folder, and `name` is the cache key for all of that job's settings.
    pub(super) fn copy_dependencies(
        &self,
        sandbox: &Sandbox,
        name: &str,
        folder: &Path,
        job_in: impl Fn(&Path) -> Result<Job>,
    ) -> Result<()> {
        let has_any = fs::read_dir(self.vendor()).is_ok_and(|mut crates| crates.next().is_some());
        if !has_any {
            return Ok(());
        }
        let built = self.shared.join(format!("dependencies-{name}"));
        cache::build_once(&built, sandbox.cancel(), || {
            // The build is meant to fail at the target's own crates. Any other failure recurs in the real
            // build.
            let job = job_in(&built)?.env("STAKEOUT_SKIP", &self.checkout);
            sandbox.run(&job).map(drop)
        })?;
        copy_build(&built, folder)
    }
}

/// Copies a build folder with its timestamps, so that cargo treats the copy as up to date.
pub(super) fn copy_build(from: &Path, to: &Path) -> Result<()> {
    host::output(Command::new("cp").args(["-aT", "--reflink=auto"]).args([from, to])).map(drop)
}
