//! What the gate says about a reproducer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Location, Provenance, keyword_enum};

keyword_enum! {
    Verdict { Reproduced = "reproduced", Rejected = "rejected", Blocked = "blocked" }
}

keyword_enum! {
    Reason {
        DoesNotBuild = "does-not-build",
        DidNotFail = "did-not-fail",
        WrongFailure = "wrong-failure",
        Flaky = "flaky",
        ControlFailed = "control-failed",
        DebugOnly = "debug-only",
        NotInTarget = "not-in-target",
        PrivateAccess = "private-access",
        ToolchainMissing = "toolchain-missing",
        TargetDoesNotBuild = "target-does-not-build",
        NoSandbox = "no-sandbox",
    }
}

impl Reason {
    /// Trouble with the machine or the target says nothing about the reproducer.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::ToolchainMissing | Self::TargetDoesNotBuild | Self::NoSandbox => Verdict::Blocked,
            _ => Verdict::Rejected,
        }
    }
}

keyword_enum! {
    CheckStatus { Passed = "passed", Failed = "failed" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub status: CheckStatus,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GateReport {
    pub verdict: Verdict,
    pub reason: Option<Reason>,
    pub detail: String,
    /// The kind and place of the observed failure. Equal signatures mean one bug.
    pub signature: Option<String>,
    /// The checks that were made, in order. The first to fail ends the gate.
    pub checks: Vec<Check>,
    /// Where in the target the failure arose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// What the deciding run printed, cut to size.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GateRecord {
    #[serde(flatten)]
    pub report: GateReport,
    pub provenance: Provenance,
}

impl GateReport {
    pub fn refusal(reason: Reason, detail: String) -> Self {
        Self {
            verdict: reason.verdict(),
            reason: Some(reason),
            detail,
            signature: None,
            checks: Vec::new(),
            location: None,
            output: String::new(),
        }
    }
}
