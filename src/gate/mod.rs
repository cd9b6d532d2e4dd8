//! Decides whether a reproducer proves its claim. It never reads the write-up.

pub mod access_check;
mod bundle;
mod checks;
mod folder;
mod footprint;
mod holds;
mod judge;
mod misuse;
mod needed;
mod origin;
mod own_tests;
mod patch;
mod service;
mod stated;
mod subject;
mod trial;

use std::sync::Arc;

use anyhow::Result;

pub use access_check::check as check_access;
pub use bundle::export;
pub use folder::{check_contents, read_folder, write_folder};
pub use needed::{Trimmed, trim};
pub use origin::mark_origin;
pub use patch::{compare, cures};

use crate::base::files;
use crate::lang::Project;
use crate::record::{Failure, GateReport, Reproducer};
use crate::sandbox::{MachineFailure, Sandbox};
use crate::toolchain::Blocked;

/// A reproducer, with the target and the sandbox in which it is judged.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub sandbox: &'a Sandbox,
    pub project: &'a dyn Project,
    pub reproducer: &'a Reproducer,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Revision<'a> {
    /// The revision that the reproducer was written for.
    Own,
    /// Another revision, which the witness patch need not fit.
    /// It holds the failure seen at a revision that had the bug, if that is known.
    Other(Option<&'a Failure>),
}

impl<'a> Revision<'a> {
    fn earlier_failure(self) -> Option<&'a Failure> {
        match self {
            Self::Own => None,
            Self::Other(failure) => failure,
        }
    }
}

/// Judges a reproducer. `open` gives the sandbox and the target. If `open`, the target's build or
/// the machine fails, the verdict is `blocked`.
pub fn run(
    reproducer: &Reproducer,
    revision: Revision,
    open: impl FnOnce() -> Result<(Sandbox, Arc<dyn Project>)>,
) -> Result<GateReport> {
    let report = open().and_then(|(sandbox, project)| {
        let checkout = files::stamp(project.checkout());
        let report =
            judge::judge(Case { sandbox: &sandbox, project: &*project, reproducer }, revision);
        if checkout.is_none() || files::stamp(project.checkout()) != checkout {
            Err(MachineFailure(
                "the cached copy of the target was deleted while it was in use".into(),
            ))?;
        }
        report.map_err(|error| match error.chain().any(|cause| cause.is::<std::io::Error>()) {
            true => MachineFailure(format!("{error:#}")).into(),
            false => error,
        })
    });
    report.or_else(|error| {
        let blocked = Blocked::behind(&error).ok_or(error)?;
        Ok(GateReport::refusal(blocked.reason, blocked.detail))
    })
}
