//! What the gate says about a reproducer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Failure, Id, Location, Provenance, keyword_enum};

/// Raise this with each change that can alter a verdict, so that stored verdicts are judged again.
pub const GATE_VERSION: u32 = 1;

keyword_enum! {
    Verdict { Reproduced = "reproduced", Holds = "holds", Rejected = "rejected", Blocked = "blocked" }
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
        FixDoesNotCure = "fix-does-not-cure",
        Vacuous = "vacuous",
        ToolchainMissing = "toolchain-missing",
        TargetDoesNotBuild = "target-does-not-build",
        NoSandbox = "no-sandbox",
        MachineFailed = "machine-failed",
    }
}

impl Reason {
    /// The verdict for this reason. A problem with the machine or the target blocks, and never rejects.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::ToolchainMissing
            | Self::TargetDoesNotBuild
            | Self::NoSandbox
            | Self::MachineFailed => Verdict::Blocked,
            _ => Verdict::Rejected,
        }
    }

    /// What to try next.
    fn advice(self) -> &'static str {
        match self {
            Self::DoesNotBuild => {
                "Fix the errors, and name any package that it needs in `dependencies`."
            }
            Self::DidNotFail => {
                "If the bug is there, check that the input reaches it, and let the failure go uncaught."
            }
            Self::WrongFailure => {
                "Fix the reproducer. If this is the failure that was meant, state it in `expect` and `pattern`."
            }
            Self::Flaky => {
                "Take out what depends on chance or on the clock. For a race, ask for more `runs`."
            }
            Self::ControlFailed => "Give the control an input on which the same program exits 0.",
            Self::DebugOnly => {
                "Show what the shipped build does with this input, such as a `wrong-result`."
            }
            Self::NotInTarget => {
                "Call the target's own code, and not a copy. If the fault is the target's, give a `fix` that cures it."
            }
            Self::PrivateAccess => "Reach the same code through the public interface.",
            Self::FixDoesNotCure => {
                "Give a `fix` with which both the input and the control pass, or leave it out."
            }
            Self::Vacuous => {
                "Give one of the `mutants` a change that breaks what the check is about."
            }
            Self::ToolchainMissing | Self::NoSandbox => {
                "`stakeout doctor` says what this machine lacks."
            }
            Self::TargetDoesNotBuild => {
                "Fix the target's build or its dependencies, and run it again."
            }
            Self::MachineFailed => "Run it again. This says nothing about the reproducer.",
        }
    }
}

keyword_enum! {
    CheckStatus {
        Passed = "passed",
        /// The check does not reject the finding, but has a remark for the reader.
        Noted = "noted",
        Failed = "failed",
    }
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
    /// What to try next, if the reproducer did not pass the gate.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub advice: String,
    /// The version of the gate that made the report.
    #[serde(default)]
    pub version: u32,
    /// The kind and place of the observed failure, for people to read.
    pub signature: Option<String>,
    /// How the deciding run failed. A wrong result has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The checks that were made, in order. The first to fail ends the gate.
    pub checks: Vec<Check>,
    /// Where in the target the failure arose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// What the deciding run printed, truncated if it is long.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    /// The reproducer failed in only some of its runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub intermittent: bool,
    /// The files that the witness patch changes, if the patch fixed the failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cured_in: Vec<String>,
    /// The code involved, which is used to pick the findings whose patches are worth trying on each other.
    #[serde(default, skip_serializing_if = "Footprint::is_empty")]
    pub footprint: Footprint,
    /// In a `--diff` audit: whether the change introduced the bug, judged by a run on the code before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<super::Origin>,
}

/// The code that a reproducer and its witness patch are about, by the names of its definitions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Footprint {
    /// The definitions that the reproducer's source names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub named: Vec<String>,
    /// The definitions that the patch changes. A change outside any definition is given by its file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patched: Vec<String>,
    /// The definitions in the same files that use the patched ones, directly or not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
}

impl Footprint {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GateRecord {
    #[serde(flatten)]
    pub report: GateReport,
    pub provenance: Provenance,
}

/// Whether each of two findings' witness patches fixes the other's reproducer. Null where there is
/// no patch, or the reproducer could not be run with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub cures_other: Option<bool>,
    pub cured_by_other: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComparisonRecord {
    pub other: Id,
    #[serde(flatten)]
    pub comparison: Comparison,
    pub provenance: Provenance,
}

impl Comparison {
    /// Whether the two findings are one bug. `None` if neither patch was tried, or if the two
    /// disagree, since one patch may just be too broad or too narrow.
    pub fn is_one_bug(self) -> Option<bool> {
        match (self.cures_other, self.cured_by_other) {
            (Some(one), Some(other)) if one != other => None,
            (one, other) => one.or(other),
        }
    }
}

impl GateReport {
    pub fn refusal(reason: Reason, detail: String) -> Self {
        Self {
            reason: Some(reason),
            advice: reason.advice().to_owned(),
            ..Self::new(reason.verdict(), detail)
        }
    }

    /// Whether the target, as it ships, handled the input or refused it on purpose.
    pub fn is_clean(&self) -> bool {
        matches!(self.reason, Some(Reason::DidNotFail | Reason::DebugOnly))
    }

    pub fn new(verdict: Verdict, detail: String) -> Self {
        Self {
            verdict,
            reason: None,
            detail,
            advice: String::new(),
            version: GATE_VERSION,
            signature: None,
            failure: None,
            checks: Vec::new(),
            location: None,
            output: String::new(),
            intermittent: false,
            cured_in: Vec::new(),
            footprint: Footprint::default(),
            origin: None,
        }
    }
}
