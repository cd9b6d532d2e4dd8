//! Language toolchains: fetch a target's dependencies, build it, list its API and watch it fail.

pub mod cargo;
mod failure;

pub use failure::{Failure, FailureKind};

use crate::record::Reason;
use crate::sandbox::NoSandbox;

/// This machine cannot do the job. That says nothing about the hypothesis or reproducer at hand.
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

    pub fn behind(error: &anyhow::Error) -> Option<Self> {
        let no_sandbox =
            |cause: &NoSandbox| Self { reason: Reason::NoSandbox, detail: cause.to_string() };
        error.downcast_ref::<Self>().cloned().or_else(|| error.downcast_ref().map(no_sandbox))
    }
}
