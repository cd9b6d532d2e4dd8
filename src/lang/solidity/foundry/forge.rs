//! The user's forge.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::base::host;
use crate::sandbox::Job;
use crate::toolchain::built::BUILD_TIME;
use crate::toolchain::{Blocked, tool};

#[derive(Clone)]
pub struct Forge {
    pub program: PathBuf,
    pub version: String,
}

impl Forge {
    pub fn find() -> Result<Self> {
        let missing = "forge is needed; install Foundry, and put it on PATH";
        let forge = host::find("forge").ok_or_else(|| Blocked::toolchain_missing(missing))?;
        // npm's launcher loses the exit status, and the program itself is in a package beside it.
        let platform = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let packages = forge
            .ancestors()
            .map(|folder| folder.join(format!("forge-linux-{platform}/bin/forge")));
        let program = packages.take(3).find(|file| file.is_file()).unwrap_or(forge);
        let about = tool::ask(&program, &["--version"], "install Foundry")?;
        let version =
            about.lines().next().and_then(|line| line.split(' ').next_back()).unwrap_or_default();
        Ok(Self { version: version.to_owned(), program })
    }

    pub fn equip(&self, job: Job) -> Job {
        let job =
            job.read(&self.program).search_first(self.program.parent().unwrap_or(&self.program));
        job.env("FOUNDRY_OFFLINE", "true").env("NO_COLOR", "1")
    }

    /// Forge in `folder`, with no arguments yet.
    pub fn job(&self, folder: &Path) -> Job {
        self.equip(Job::new(&self.program, folder, BUILD_TIME))
    }
}
