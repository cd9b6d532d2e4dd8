//! A pinned target with its dependencies on disk, ready to be built with no network.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use toml::Table;

use super::{Rust, driver, registry};
use crate::base::cache;
use crate::base::cancel::Cancel;
use crate::base::{dirs, files, host};
use crate::lang::native::Symbols;
use crate::record::{Id, Package, ProjectPin, ReproSpec};
use crate::sandbox::{Job, Sandbox};
use crate::toolchain::built::BUILD_TIME;
use crate::toolchain::frame::{CALLER_ROOT, Roots, TARGET_ROOT};
use crate::toolchain::{Blocked, Refusal, allowed, tool};

pub(super) const CARGO_CONFIG: &str = "config.toml";
const DIRECT_DEPENDENCIES: &str = "direct.json";

#[derive(Clone, Debug)]
pub struct Project {
    pub rust: Rust,
    pub checkout: PathBuf,
    pub packages: Vec<Package>,
    pub(super) extras: driver::Extras,
    lockfile: String,
    /// Holds the driver and its builds, which all workers on the machine share.
    pub(super) folder: PathBuf,
    /// Holds the dependencies, for every revision that pins the same ones.
    pub(super) shared: PathBuf,
    /// For a patched copy: the unpatched project, whose dependencies it reuses.
    pub(super) original: Option<Arc<Self>>,
}

impl Project {
    /// Fetches the pinned dependencies, once per machine. None of the target's code runs.
    pub fn open(pin: &ProjectPin, checkout: &Path, cancel: &Cancel) -> Result<Self> {
        let project = Self {
            rust: Rust::locate()?,
            checkout: checkout.to_owned(),
            packages: pin.packages.clone(),
            extras: driver::Extras::default(),
            lockfile: pin.lockfile.clone(),
            folder: PathBuf::new(),
            shared: PathBuf::new(),
            original: None,
        };
        project.fetch(cancel)
    }

    /// The same target with the features and dependencies that a reproducer asks for.
    pub(super) fn for_reproducer(&self, spec: &ReproSpec, sandbox: &Sandbox) -> Result<Self> {
        if spec.features.is_empty() && spec.dependencies.is_empty() {
            return Ok(self.clone());
        }
        let extras = match driver::Extras::of(spec, self)? {
            Ok(extras) => extras,
            Err(why) => return Err(Refusal::does_not_build(why).into()),
        };
        let names = self.lockfile.lines().filter_map(|line| line.strip_prefix("name = "));
        let pinned: Vec<&str> = names.map(|name| name.trim_matches('"')).collect();
        allowed::check(
            extras.registry_names(),
            &pinned,
            crate::lang::rust::ALLOWED_PACKAGES,
            str::to_owned,
            sandbox,
        )?;
        match (Self { extras, ..self.clone() }).fetch(sandbox.cancel()) {
            Err(error)
                if Blocked::behind(&error)
                    .is_some_and(|one| tool::is_unknown_package(&one.detail)) =>
            {
                Err(Refusal::does_not_build(error.to_string()).into())
            }
            fetched => fetched,
        }
    }

    /// A changed copy of the target, to be built in `folder`.
    pub(super) fn patched(&self, checkout: &Path, folder: PathBuf) -> Result<Self> {
        let original = Some(Arc::new(self.clone()));
        let project = Self { checkout: checkout.to_owned(), folder, original, ..self.clone() };
        // Use the unpatched manifest's settings, so that the dependencies need not be rebuilt.
        driver::write(&project.driver(), self.sections(checkout)?)?;
        fs::copy(self.driver().join("Cargo.lock"), project.driver().join("Cargo.lock"))?;
        Ok(project)
    }

    /// A copy of the target in `folder`, with one file's contents replaced.
    pub fn with_file(&self, file: &str, contents: &str, folder: &Path) -> Result<Self> {
        let copy = folder.join("target");
        files::copy_tree(&self.checkout, &copy)?;
        // The file may be a symlink, which must not be written through.
        fs::remove_file(copy.join(file))?;
        files::write(&copy.join(file), contents)?;
        self.patched(&copy, folder.join("built"))
    }

    /// The driver's manifest, for a copy of the target at `root`.
    pub(super) fn sections(&self, root: &Path) -> Result<Table> {
        driver::manifest(&self.checkout, root, &self.packages, &self.extras)
    }

    fn fetch(mut self, cancel: &Cancel) -> Result<Self> {
        let sections = self.sections(&self.checkout)?;
        let entries = dirs::cache()?.join("cargo");
        let entry = |sections: &Table| {
            let key = Id::of_fields([&sections.to_string(), &self.lockfile]);
            entries.join(&key.to_string()[..32])
        };
        self.folder = entry(&sections);
        // A reproducer's extras are not in the lockfile and may resolve differently for each revision, so
        // they are not shared.
        self.shared = match self.extras.is_empty() {
            true => entry(&self.sections(Path::new(TARGET_ROOT))?),
            false => self.folder.clone(),
        };
        let write_driver = |folder: &Path| {
            driver::write(folder, sections.clone())?;
            files::write(&folder.join("Cargo.lock"), &self.lockfile)
        };
        let folder = self.fetched();
        cache::build_once(&folder, cancel, || {
            write_driver(&folder)?;
            // Vendor a copy, because cargo's own folder holds credentials and other projects' crates.
            let mut vendor = self.rust.cargo("vendor", &folder);
            vendor.args(self.extras.is_empty().then_some("--locked"));
            vendor.args(["--versioned-dirs", "--respect-source-config"]).arg(self.vendor());
            let cannot_fetch = |cause| driver::cannot_fetch(&cause, &self.checkout);
            let mut config = host::output(&mut vendor).map_err(cannot_fetch)?;
            config.extend(registry::names_for(&self.rust, &self.checkout).into_bytes());
            files::write(&folder.join(CARGO_CONFIG), config)?;
            if !self.extras.is_empty() {
                let metadata = driver::Metadata::read(&mut self.rust.cargo("metadata", &folder));
                let direct = metadata.map_err(cannot_fetch)?.direct_dependencies();
                files::write(&folder.join(DIRECT_DEPENDENCIES), serde_json::to_vec(&direct)?)?;
            }
            Ok(())
        })?;
        cache::build_once(&self.driver(), cancel, || write_driver(&self.driver()))?;
        Ok(self)
    }

    /// The packages that the reproducer asked for, as cargo names them.
    pub(super) fn extra_packages(&self) -> Result<Vec<String>> {
        let pinned = self.pinned();
        if pinned.extras.is_empty() {
            return Ok(Vec::new());
        }
        Ok(serde_json::from_slice(&fs::read(pinned.driver().join(DIRECT_DEPENDENCIES))?)?)
    }

    /// The unpatched project, which holds the dependencies.
    pub fn pinned(&self) -> &Self {
        self.original.as_deref().unwrap_or(self)
    }

    pub(super) fn driver(&self) -> PathBuf {
        self.folder.join("driver")
    }

    /// The driver for which the dependencies were fetched. It is not shared if a reproducer has extras.
    pub(super) fn fetched(&self) -> PathBuf {
        self.shared.join("driver")
    }

    pub(super) fn vendor(&self) -> PathBuf {
        self.fetched().join("vendor")
    }

    /// The symbol tables of a built program. `sources` is the folder of the program's own source files.
    pub fn symbols(&self, program: &Path, sources: &Path) -> Symbols {
        // The compiler remaps only the pinned copy's path. A patched copy keeps its real one.
        let target = if self.original.is_some() { &self.checkout } else { Path::new(TARGET_ROOT) };
        let packages = self.packages.iter().map(|package| package.name.clone()).collect();
        let roots = Roots {
            packages,
            generated_file,
            target_sources: self.checkout.clone(),
            caller_sources: sources.to_owned(),
            ..Roots::new(target, Path::new(CALLER_ROOT))
        };
        Symbols::new(program, roots, &self.checkout)
    }

    /// Lets a job run cargo offline against the pinned dependencies. The job may write in `cargo_home`.
    pub(super) fn with_cargo(&self, job: Job, cargo_home: &Path) -> Result<Job> {
        let fetched = self.fetched();
        let (config, file) = (fs::read(fetched.join(CARGO_CONFIG))?, cargo_home.join(CARGO_CONFIG));
        // An agent's folder is reused, so the file is rewritten only if it differs.
        let is_plain = file
            .symlink_metadata()
            .is_ok_and(|there| there.is_file() && there.len() == config.len() as u64);
        if !is_plain || fs::read(&file)? != config {
            fs::remove_file(&file).ok();
            files::write(&file, config)?;
        }
        let job = self.rust.equip(job).read(&fetched).write(cargo_home);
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
            .read(&self.driver())
            .write(build_folder);
        self.with_cargo(job, &build_folder.join("cargo-home"))
    }
}

/// If `path` was written by the build script of one of `packages`, returns it as `$OUT_DIR/…`.
fn generated_file(path: &str, packages: &[String]) -> Option<String> {
    let (folder, file) = path.rsplit_once("/build/")?.1.split_once("/out/")?;
    let (package, _hash) = folder.rsplit_once('-')?;
    packages.iter().any(|own| own == package).then(|| format!("$OUT_DIR/{file}"))
}
