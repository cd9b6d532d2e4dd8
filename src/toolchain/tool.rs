//! Finds and queries the tools that are installed on the user's machine.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Blocked;
use crate::base::host;
use crate::sandbox::SYSTEM_PATH;

/// Runs a tool and returns its output. It runs in `/`, so that no file of the target can select its version.
pub fn ask(program: impl AsRef<Path>, args: &[&str], advice: &str) -> Result<String> {
    let answer = host::output(Command::new(program.as_ref()).args(args).current_dir("/"));
    let answer =
        answer.map_err(|cause| Blocked::toolchain_missing(format!("{cause}; {advice}")))?;
    Ok(String::from_utf8_lossy(&answer).trim().to_owned())
}

/// Checks for a program on the PATH that sandboxed jobs get.
pub fn require_system_tool(program: &str, package: &str) -> Result<()> {
    if std::env::split_paths(SYSTEM_PATH).any(|folder| folder.join(program).exists()) {
        return Ok(());
    }
    Err(Blocked::toolchain_missing(format!(
        "`{program}` is needed; run `apt-get install {package}`"
    )))
}

/// Whether a package manager failed because the registry lacks the package.
/// Only then is the reproducer at fault.
pub fn is_unknown_package(complaint: &str) -> bool {
    let unknown = [
        "no matching package",
        "failed to select a version",
        "failed to parse",
        "E404",
        "ETARGET",
        "ERESOLVE",
    ];
    unknown.iter().any(|phrase| complaint.contains(phrase))
}
