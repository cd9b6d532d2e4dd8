//! What every language's toolchain needs: cached builds, programs and their runs, and stack frames.

pub mod allowed;
pub mod built;
pub mod frame;
pub mod own_tests;
pub mod program;
pub mod relay;
pub mod signal;
pub mod tool;

pub use crate::record::{Failure, FailureKind};
pub use program::{
    CONTROL_MEMORY, Launch, MEMORY_LIMIT, Profile, Program, Programs, Refusal, Request, Run,
    SEARCH_MEMORY,
};
pub use tool::require_system_tool;

use crate::record::Reason;
use crate::sandbox::{MachineFailure, NoSandbox};

/// An error that means this machine cannot do the job. It says nothing about the hypothesis or reproducer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Blocked {
    pub reason: Reason,
    pub detail: String,
}

impl Blocked {
    pub fn toolchain_missing(detail: impl Into<String>) -> anyhow::Error {
        Self { reason: Reason::ToolchainMissing, detail: detail.into() }.into()
    }

    pub fn does_not_build(detail: impl Into<String>) -> anyhow::Error {
        Self { reason: Reason::TargetDoesNotBuild, detail: detail.into() }.into()
    }

    /// Turns the error of a target that does not build into `None`.
    pub fn unless_unbuildable<T>(result: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        let reason = result.as_ref().err().and_then(Self::behind).map(|blocked| blocked.reason);
        if reason == Some(Reason::TargetDoesNotBuild) { Ok(None) } else { result.map(Some) }
    }

    pub fn behind(error: &anyhow::Error) -> Option<Self> {
        let blocked = |reason| Self { reason, detail: format!("{error:#}") };
        (error.downcast_ref::<Self>().cloned())
            .or_else(|| error.is::<NoSandbox>().then(|| blocked(Reason::NoSandbox)))
            .or_else(|| error.is::<MachineFailure>().then(|| blocked(Reason::MachineFailed)))
    }
}
