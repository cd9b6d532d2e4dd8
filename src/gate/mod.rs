//! Decides whether a reproducer proves its claim. It never reads the write-up.

mod folder;
mod judge;
mod subject;

use anyhow::Result;

pub use folder::{read_folder, write_folder};

use crate::record::{GateReport, Reason, Reproducer, Toolchain};
use crate::sandbox::Sandbox;
use crate::toolchain::Blocked;
use crate::toolchain::cargo::Project;

/// The heap that a reproducer may have. Asking for more is a memory blow-up.
pub const MEMORY_LIMIT: u64 = 1024 * crate::sandbox::MIB;

/// `open` gives the sandbox and the target. If it or the target's build fails, the verdict is `blocked`.
pub fn run(
    reproducer: &Reproducer,
    open: impl FnOnce() -> Result<(Sandbox, Project)>,
) -> Result<GateReport> {
    let toolchain = reproducer.spec.toolchain;
    if toolchain != Toolchain::Cargo {
        let detail = format!("this stakeout runs cargo reproducers only, not {toolchain}");
        return Ok(GateReport::refusal(Reason::ToolchainMissing, detail));
    }
    let report = open().and_then(|(sandbox, project)| judge::judge(&sandbox, &project, reproducer));
    report.or_else(|error| {
        let blocked = Blocked::behind(&error).ok_or(error)?;
        Ok(GateReport::refusal(blocked.reason, blocked.detail))
    })
}
