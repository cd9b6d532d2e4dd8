//! A reproducer: `repro.toml` and the files that it needs.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keyword_enum;
use crate::base::error::bad_input;
use crate::base::text;

/// File contents by relative path.
pub type Files = BTreeMap<String, Vec<u8>>;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(120);

keyword_enum! {
    Toolchain {
        Cargo = "cargo",
        Python = "python",
        Node = "node",
        Foundry = "foundry",
        Command = "command",
    }
}

keyword_enum! {
    Expect {
        /// A panic, an abort or a fatal signal.
        Crash = "crash",
        Hang = "hang",
        /// An allocation past the memory limit.
        Memory = "memory",
        /// The program compares the target's answer with the right one, and exits non-zero.
        WrongResult = "wrong-result",
    }
}

/// `repro.toml`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReproSpec {
    pub toolchain: Toolchain,
    /// For cargo, the `main.rs` of a 2021-edition crate that depends on the target.
    pub entry: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Runs the same program on a harmless input. It must exit 0.
    pub control_args: Vec<String>,
    pub expect: Expect,
    /// A regular expression for the failing run's output. Optional for `hang` and `memory`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// For each run, such as `10s`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
}

/// A reproducer whose `repro.toml` has been checked.
#[derive(Clone, Debug)]
pub struct Reproducer {
    pub spec: ReproSpec,
    pub pattern: Option<Regex>,
    pub timeout: Duration,
    pub files: Files,
}

impl Reproducer {
    pub const SPEC_FILE: &str = "repro.toml";

    /// `folder` is how messages name the reproducer.
    pub fn parse(files: Files, folder: &str) -> Result<Self> {
        let name = format!("{folder}/{}", Self::SPEC_FILE);
        let bytes = files.get(Self::SPEC_FILE);
        let bytes = bytes.ok_or_else(|| bad_input!("{name} is missing; a reproducer needs one"))?;
        let mut spec: ReproSpec = text::parse_toml(&text::decode(bytes, &name)?, &name)?;

        spec.entry = spec.entry.replace('\\', "/").trim_start_matches("./").to_owned();
        if !files.contains_key(&spec.entry) {
            return Err(bad_input!("{name}: the entry `{}` is not a file in {folder}", spec.entry));
        }
        if spec.args.iter().chain(&spec.control_args).any(|argument| argument.contains('\0')) {
            return Err(bad_input!("{name}: an argument holds a NUL; put the input in a file"));
        }
        let pattern = spec.pattern.as_deref().filter(|pattern| !pattern.is_empty());
        if pattern.is_none() && matches!(spec.expect, Expect::Crash | Expect::WrongResult) {
            return Err(bad_input!(
                "{name}: `expect = \"{}\"` needs a `pattern` that the failing run's output matches",
                spec.expect
            ));
        }
        let pattern = pattern.map(Regex::new).transpose();
        let pattern = pattern.map_err(|cause| bad_input!("{name}: `pattern`: {cause}"))?;
        let timeout = spec.timeout.as_deref().map_or(Ok(DEFAULT_TIMEOUT), text::parse_duration);
        let timeout = timeout.map_err(|cause| bad_input!("{name}: `timeout`: {cause}"))?;
        if timeout > LONGEST_TIMEOUT {
            return Err(bad_input!("{name}: `timeout` is over the limit of 2m"));
        }
        Ok(Self { spec, pattern, timeout, files })
    }
}
