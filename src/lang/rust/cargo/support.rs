//! stakeout's own libraries for reproducers and harnesses, compiled once per machine and compiler.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Rust;
use super::compile::COMPILE_TIME;
use crate::base::{files, text};
use crate::sandbox::{Job, Sandbox};
use crate::toolchain::{Blocked, built};

const PROBE: &str = include_str!("../support/probe.rs");

impl Rust {
    /// Builds the probe library, and returns its folder.
    pub(super) fn probe(&self, sandbox: &Sandbox) -> Result<PathBuf> {
        self.library(sandbox, "stakeout_probe", &[("lib.rs", PROBE)], None)
    }

    /// Compiles a library whose root is `lib.rs`, and that may use the probe. Returns its folder.
    pub fn support(
        &self,
        sandbox: &Sandbox,
        name: &str,
        sources: &[(&str, &str)],
    ) -> Result<PathBuf> {
        self.library(sandbox, name, sources, Some(&self.probe(sandbox)?))
    }

    fn library(
        &self,
        sandbox: &Sandbox,
        name: &str,
        sources: &[(&str, &str)],
        needs: Option<&Path>,
    ) -> Result<PathBuf> {
        let mut key = vec![&self.version, &self.host, name, PROBE];
        key.extend(sources.iter().map(|(_, source)| *source));
        built::cached("rust-support", &key, sandbox, |folder| {
            for (file, source) in sources {
                files::write(&folder.join(file), source)?;
            }
            let mut job = self.equip(Job::new(self.tool("rustc"), folder, COMPILE_TIME));
            if let Some(other) = needs {
                job = job.read(other).arg(format!("-L{}", other.display()));
            }
            let flags = ["--edition=2021", "--crate-type=rlib", "-O", "--crate-name", name];
            let rustc = sandbox.run(&job.write(folder).args(flags).arg("lib.rs"))?;
            if !rustc.succeeded() {
                let (version, complaint) = (&self.version, text::clip(&rustc.stderr, 2000));
                return Err(Blocked::toolchain_missing(format!(
                    "rustc {version} cannot build {name}; update Rust.\n{complaint}"
                )));
            }
            Ok(())
        })
    }
}
