//! A pinned target with its dependencies on disk, ready to be built with no network.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::{Rust, driver};
use crate::base::cancel::Cancel;
use crate::base::{dirs, files, host};
use crate::record::{Id, Package, Pin};
use crate::sandbox::Job;

const BUILD_TIME: Duration = Duration::from_mins(30);
const CARGO_CONFIG: &str = "config.toml";

#[derive(Clone, Debug)]
pub struct Project {
    pub rust: Rust,
    pub checkout: PathBuf,
    pub packages: Vec<Package>,
    /// Holds the driver and its builds, which all workers on the machine share.
    pub(super) folder: PathBuf,
}

impl Project {
    /// Fetches the pinned dependencies, once per machine. None of the target's code runs.
    pub fn open(pin: &Pin, checkout: &Path, cancel: &Cancel) -> Result<Self> {
        let sections = driver::manifest(checkout, &pin.packages)?;
        let key = Id::of_fields([sections.to_string(), pin.lockfile.clone()]);
        let project = Self {
            rust: Rust::locate()?,
            checkout: checkout.to_owned(),
            packages: pin.packages.clone(),
            folder: dirs::cache()?.join("cargo").join(&key.to_string()[..32]),
        };
        let folder = project.driver();
        files::build_once(&folder, cancel, || {
            driver::write(&folder, sections)?;
            files::write(&folder.join("Cargo.lock"), &pin.lockfile)?;
            // A copy, because cargo's own folder holds credentials and other projects' crates.
            let mut vendor = project.rust.cargo("vendor", &folder);
            vendor
                .args(["--locked", "--versioned-dirs", "--respect-source-config"])
                .arg(project.vendor());
            let config = host::output(&mut vendor)
                .map_err(|cause| driver::cannot_fetch(&cause, checkout))?;
            files::write(&folder.join(CARGO_CONFIG), config)
        })?;
        Ok(project)
    }

    pub(super) fn driver(&self) -> PathBuf {
        self.folder.join("driver")
    }

    pub(super) fn vendor(&self) -> PathBuf {
        self.driver().join("vendor")
    }

    /// Lets a job run cargo offline against the pinned dependencies. `cargo_home` is a folder for it to write in.
    pub fn equip(&self, job: Job, cargo_home: &Path) -> Result<Job> {
        files::write(&cargo_home.join(CARGO_CONFIG), fs::read(self.driver().join(CARGO_CONFIG))?)?;
        let job = self.rust.equip(job).read(&self.driver()).write(cargo_home);
        Ok(job.env("CARGO_HOME", cargo_home).env("CARGO_NET_OFFLINE", "true"))
    }

    /// A cargo command on the driver that can write only to `build_folder`.
    pub(super) fn cargo(&self, subcommand: &str, build_folder: &Path) -> Result<Job> {
        let job = Job::new(self.rust.tool("cargo"), &self.driver(), BUILD_TIME)
            // Naming the machine's own triple keeps the compiler flags away from build scripts.
            .args([subcommand, "--frozen", "--quiet", "--target", &self.rust.host])
            .env("CARGO_TARGET_DIR", build_folder)
            .env("CARGO_INCREMENTAL", "0")
            .read(&self.checkout)
            .write(build_folder);
        self.equip(job, &build_folder.join("cargo-home"))
    }
}
