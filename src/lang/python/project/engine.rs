//! Installs the fuzzing tools: Hypothesis, and pytest for the tests that import it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::{Project, pip};
use crate::lang::script::{self, Scripted, Stage};
use crate::record::Package;
use crate::sandbox::{Job, Sandbox};
use crate::toolchain::{Blocked, SEARCH_MEMORY, built};

const PINS: &str = "hypothesis==6.177.3\nsortedcontainers==2.4.0\npytest==9.2.0\n\
    iniconfig==2.3.1\npackaging==26.4\npluggy==1.7.0\npygments==2.21.1\n";
/// Hypothesis scans every module for constants, except those in a folder of this name.
const PACKAGES: &str = "site-packages";
const STORAGE: &str = "storage";
/// A script that makes Hypothesis cache its Unicode tables, which take seconds to build.
const WARM_UP: &str = "import hypothesis.strategies as st; st.text().validate()";

impl Project {
    /// The tools' folder, if they are already cached. An agent's task must not wait for a registry that may
    /// be unreachable.
    pub(super) fn cached_engine(&self) -> Option<PathBuf> {
        Some(built::finished("hypothesis", &[&self.python.version, PINS])?.join(PACKAGES))
    }

    pub(super) fn with_engine(&self, job: Job, engine: &Path, path: &[PathBuf]) -> Result<Job> {
        let job = self.python.equip(job, &[path, &[engine.join(PACKAGES)]].concat())?;
        Ok(job.env("HYPOTHESIS_STORAGE_DIRECTORY", engine.join(STORAGE)).args(["-S", "-s", "-B"]))
    }
}

impl Scripted for Project {
    fn runtime(&self) -> &'static script::Runtime {
        &crate::lang::python::fuzz::RUNTIME
    }

    fn open_base(&self, before: crate::fuzz::Before) -> Result<Box<dyn Scripted>> {
        Ok(Box::new(Self::open(before.project, before.checkout, before.recipe)?))
    }

    fn package(&self) -> &Package {
        &self.package
    }

    fn shared(&self) -> Arc<dyn crate::lang::Project> {
        Arc::new(self.clone())
    }

    fn engine_name(&self) -> String {
        PINS.lines().next().unwrap_or_default().replace("==", " ")
    }

    fn engine_pins(&self, names: &[String]) -> Vec<String> {
        let is_named = |pin: &&str| names.iter().any(|name| pin.starts_with(&format!("{name}==")));
        PINS.lines().filter(is_named).map(String::from).collect()
    }

    fn fetch_engine(&self, sandbox: &Sandbox) -> Result<PathBuf> {
        built::cached("hypothesis", &[&self.python.version, PINS], sandbox, |folder| {
            pip::install(PINS, &folder.join(PACKAGES)).map_err(|cause| {
                Blocked::toolchain_missing(format!(
                    "pip cannot fetch Hypothesis, which needs Python 3.11 or later:\n{cause}"
                ))
            })?;
            let job = Job::new(&self.python.executable, folder, built::BUILD_TIME).write(folder);
            sandbox.run(&self.with_engine(job, folder, &[])?.args(["-c", WARM_UP])).map(drop)
        })
    }

    fn stage(&self, sandbox: &Sandbox, home: &Path, change: Option<(&str, &str)>) -> Result<Stage> {
        let mut root = self.build_target(sandbox, None)?;
        if let Some(change) = change {
            script::copy_changed(&root, &home.join("target"), change)?;
            root = home.join("target");
        }
        let engine = self.fetch_engine(sandbox)?;
        let path = [root.join(&self.package.path), self.packages(sandbox, None)?];
        let job = Job::new(&self.python.executable, home, Duration::ZERO).memory(SEARCH_MEMORY);
        Ok(Stage { job: self.with_engine(job.read(&root).read(&engine), &engine, &path)?, root })
    }
}
