//! Shows that each package can be called: a library is linked into a program that then runs.

use std::slice;

use anyhow::Result;

use super::build::Build;
use super::compile::COMPILE_TIME;
use super::{Project, errors, why_not};
use crate::base::cache;
use crate::record::{Id, Note, Package};
use crate::sandbox::{Job, Sandbox};
use crate::toolchain::Profile;

/// A program that links these packages' libraries and does nothing.
pub fn caller(packages: &[Package]) -> String {
    let libraries = packages.iter().filter(|package| !package.library.is_empty());
    let uses = libraries.map(|package| format!("extern crate r#{} as _;\n", package.library));
    uses.collect::<String>() + "fn main() {}\n"
}

impl Project {
    /// A note for each package that cannot be called.
    pub(super) fn unloadable(&self, sandbox: &Sandbox) -> Result<Vec<Note>> {
        let build = self.build_as(sandbox, Profile::Release)?;
        let all_link = why_not(build.link_and_run(sandbox, &build.packages()))?.is_none();
        let mut notes = Vec::new();
        for package in &self.packages {
            let loaded = if build.linking.broken.contains(&package.name) {
                build.require(sandbox, package)
            } else if package.library.is_empty() {
                build.any_program(sandbox, package)
            } else if all_link {
                Ok(())
            } else {
                build.link_and_run(sandbox, slice::from_ref(package))
            };
            notes.extend(why_not(loaded)?.map(|why| Note::new(&package.name, why)));
        }
        Ok(notes)
    }
}

impl Build {
    fn link_and_run(&self, sandbox: &Sandbox, packages: &[Package]) -> Result<()> {
        let (project, source) = (&self.project, caller(packages));
        let folder = self.cache_entry(&format!("loads-{}", Id::of(&source).short()));
        cache::build_once(&folder, sandbox.cancel(), || {
            let scratch = sandbox.scratch()?;
            let job = |program| {
                let job = project.rust.equip(Job::new(program, scratch.path(), COMPILE_TIME));
                job.write(scratch.path()).read(&self.folder).read(&project.fetched())
            };
            let rustc = job(project.rust.tool("rustc")).args(self.link_flags()).stdin(source);
            // The last of two settings counts, and this program needs no optimising.
            let rustc = rustc.args(["--edition=2021", "-Copt-level=0", "-Cstrip=debuginfo"]);
            for (job, what) in [
                (rustc.args(["-o", "caller", "-"]).read(&project.checkout), "it cannot be linked"),
                (job(scratch.path().join("caller")), "a program that links it does not start"),
            ] {
                let finished = sandbox.run(&job)?;
                if !finished.succeeded() {
                    return Err(errors::does_not_build(what, &finished, &project.checkout));
                }
            }
            Ok(())
        })
    }

    /// Builds the package's programs in turn, until one builds.
    fn any_program(&self, sandbox: &Sandbox, package: &Package) -> Result<()> {
        let mut first_error = None;
        for name in &package.programs {
            match self.own_program(sandbox, package, name) {
                Ok(_) => return Ok(()),
                Err(error) => first_error.get_or_insert(error),
            };
        }
        first_error.map_or(Ok(()), Err)
    }
}
