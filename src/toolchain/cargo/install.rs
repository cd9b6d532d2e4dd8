//! The Rust toolchain on this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::base::host;
use crate::sandbox::Job;
use crate::toolchain::Blocked;

#[derive(Clone, Debug)]
pub struct Rust {
    sysroot: PathBuf,
    pub version: String,
    /// The triple of this machine.
    pub host: String,
}

impl Rust {
    /// Finds the user's default toolchain.
    pub fn locate() -> Result<Self> {
        let ask = |args: &[&str]| -> Result<String> {
            // From the root folder, no `rust-toolchain.toml` of the target can pick the compiler.
            let answer = host::output(Command::new("rustc").args(args).current_dir("/"));
            let answer = answer.map_err(|cause| {
                Blocked::toolchain_missing(format!(
                    "Rust is needed ({cause}); install it from https://rustup.rs"
                ))
            })?;
            Ok(String::from_utf8_lossy(&answer).trim().to_owned())
        };
        let sysroot = PathBuf::from(ask(&["--print", "sysroot"])?);
        let about = ask(&["-vV"])?;
        let field = |name| {
            about.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().to_owned()
        };
        let rust = Self { sysroot, version: field("rustc "), host: field("host: ") };
        if !rust.tool("cargo").exists() {
            let folder = rust.sysroot.display();
            return Err(Blocked::toolchain_missing(format!(
                "the toolchain in {folder} has no cargo; install it"
            )));
        }
        require_system_tool("cc", "gcc")?;
        Ok(rust)
    }

    pub fn versions(&self) -> BTreeMap<String, String> {
        BTreeMap::from([("rustc".to_owned(), self.version.clone())])
    }

    pub fn tool(&self, name: &str) -> PathBuf {
        self.sysroot.join("bin").join(name)
    }

    /// Cargo outside the sandbox, with the user's registry settings. Only for commands that build nothing.
    pub fn cargo(&self, subcommand: &str, crate_folder: &Path) -> Command {
        let mut cargo = Command::new(self.tool("cargo"));
        cargo
            .args([subcommand, "--color=never", "--manifest-path"])
            .arg(crate_folder.join("Cargo.toml"));
        // Cargo takes its configuration from the working folder, so that must not be the target's.
        cargo.current_dir("/").env("RUSTC", self.tool("rustc"));
        cargo
    }

    /// Lets a job run the toolchain.
    pub fn equip(&self, job: Job) -> Job {
        let job = job.search_first(&self.sysroot.join("bin"));
        if self.sysroot == Path::new("/usr") { job } else { job.read(&self.sysroot) }
    }
}

/// Checks for a program on the PATH that sandboxed jobs get.
pub fn require_system_tool(program: &str, package: &str) -> Result<()> {
    if std::env::split_paths(crate::sandbox::SYSTEM_PATH)
        .any(|folder| folder.join(program).exists())
    {
        return Ok(());
    }
    Err(Blocked::toolchain_missing(format!(
        "`{program}` is needed; run `apt-get install {package}`"
    )))
}
