//! Language toolchains: pin a target's dependencies, build it, and watch a program call it.

mod allowed;
mod built;
pub mod cargo;
mod command;
pub mod documented;
pub mod foundry;
mod frame;
mod misuse;
pub mod native;
pub mod node;
pub mod own_tests;
mod program;
pub mod python;
pub mod script;
mod signal;
mod tool;

use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

pub use crate::record::{Failure, FailureKind};
pub use program::{
    CONTROL_MEMORY, Launch, MEMORY_LIMIT, Profile, Program, Programs, Refusal, Request, Run,
    SEARCH_MEMORY,
};

pub use tool::require_system_tool;

use crate::base::cancel::Cancel;
use crate::base::error::bad_input;
use crate::campaign::Recipe;
use crate::record::{Package, Pin, Reason, Reproducer, Toolchain};
use crate::sandbox::{Job, MachineFailure, NoSandbox, Sandbox};

/// A pinned target on a machine that has its toolchain.
pub trait Project: Any + Send + Sync {
    fn toolchain(&self) -> Toolchain;

    fn checkout(&self) -> &Path;

    /// By tool.
    fn versions(&self) -> BTreeMap<String, String>;

    /// Builds the target as it ships, once per machine.
    fn prepare(&self, sandbox: &Sandbox) -> Result<()>;

    /// Lets an agent's job run the toolchain with the pinned dependencies. It may write in `home`.
    fn equip(&self, sandbox: &Sandbox, job: Job, home: &Path) -> Result<Job>;

    fn has_profile(&self, profile: Profile) -> bool;

    /// The inner error is the reproducer's fault.
    fn build(&self, sandbox: &Sandbox, request: &Request) -> Result<Result<Programs, Refusal>>;

    /// Runs the target's own tests, on the request's patched copy if it has one.
    fn run_own_tests(&self, _: &Sandbox, _: &Request) -> Result<own_tests::TestResults> {
        Ok(Err(format!("a {} target names no way to run them", self.toolchain())))
    }

    /// Adds what the reproducer builds against to a bundle that has `target/` and `repro/`.
    fn bundle(&self, sandbox: &Sandbox, reproducer: &Reproducer, folder: &Path) -> Result<Script>;
}

/// How to run a reproducer with no stakeout, as shell text that starts in the bundle's folder.
#[derive(Default, serde::Serialize)]
pub struct Script {
    pub build: String,
    /// Runs the entry with `"$@"`, in `repro/`. `$BUNDLE` is the bundle's folder.
    pub caller: String,
    /// The same for the target's own program.
    pub own_program: String,
    /// For a test in the target's own suite: the interpreter's arguments that start that program.
    pub own_words: Vec<String>,
}

/// What a toolchain makes of a snapshot.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Survey {
    pub toolchain: Toolchain,
    pub versions: BTreeMap<String, String>,
    pub packages: Vec<Package>,
    pub lockfile: String,
}

/// The toolchains that could build a folder, the likeliest first.
pub fn candidates(folder: &Path, recipe: &Recipe) -> Vec<Toolchain> {
    let has = |name: &str| folder.join(name).is_file();
    let signs = [
        (Toolchain::Command, recipe.run.is_some() || recipe.compile.is_some()),
        (Toolchain::Cargo, has("Cargo.toml")),
        (Toolchain::Foundry, has("foundry.toml") || foundry::is_hardhat(folder)),
        (Toolchain::Python, python::has_manifest(folder)),
        (Toolchain::Node, has("package.json")),
        (Toolchain::Python, !python::modules(folder).is_empty()),
        (Toolchain::Command, recipe.build.is_some()),
    ];
    let found = signs.into_iter().filter_map(|(toolchain, is_there)| is_there.then_some(toolchain));
    recipe.toolchain.into_iter().chain(found).collect()
}

/// Fixes the dependencies. None of the target's code runs. `name` is for a target that has none.
pub fn survey(
    toolchain: Toolchain,
    checkout: &Path,
    name: &str,
    recipe: &Recipe,
    scratch: &Path,
) -> Result<Survey> {
    let manifest = match toolchain {
        Toolchain::Cargo => Some("Cargo.toml"),
        Toolchain::Node => Some("package.json"),
        _ => None,
    };
    if let Some(missing) = manifest.filter(|name| !checkout.join(name).is_file()) {
        return Err(bad_input!("a {toolchain} target needs a {missing} at its root"));
    }
    if toolchain != Toolchain::Cargo && !recipe.packages.is_empty() {
        return Err(bad_input!(
            "--package is for a Cargo workspace; for a {toolchain} target, give the package's own folder"
        ));
    }
    match toolchain {
        Toolchain::Cargo => cargo::survey(checkout, &recipe.packages, scratch),
        Toolchain::Python => python::survey(checkout, name, recipe),
        Toolchain::Node => node::survey(checkout, name, recipe, scratch),
        Toolchain::Foundry => foundry::survey(checkout, name, scratch),
        Toolchain::Command => Ok(Survey {
            toolchain,
            versions: BTreeMap::new(),
            packages: vec![Package { name: name.to_owned(), ..Package::default() }],
            lockfile: String::new(),
        }),
    }
}

pub fn open(
    pin: &Pin,
    checkout: &Path,
    recipe: &Recipe,
    cancel: &Cancel,
) -> Result<Arc<dyn Project>> {
    Ok(match pin.toolchain {
        Toolchain::Cargo => Arc::new(cargo::Project::open(pin, checkout, cancel)?),
        Toolchain::Python => Arc::new(python::Project::open(pin, checkout, recipe)?),
        Toolchain::Node => Arc::new(node::Project::open(pin, checkout, recipe)?),
        Toolchain::Foundry => Arc::new(foundry::Project::open(checkout, &pin.lockfile)?),
        Toolchain::Command => Arc::new(command::Project::open(checkout, recipe)?),
    })
}

/// The version of each toolchain on this machine, or how to get it.
pub fn installed() -> [(Toolchain, Result<String>); 4] {
    let rust = require_system_tool("cc", "build-essential").and_then(|()| cargo::Rust::locate());
    [
        (Toolchain::Cargo, rust.map(|rust| rust.version)),
        (Toolchain::Python, python::Python::locate().map(|python| python.version)),
        (Toolchain::Node, node::Node::locate().map(|node| node.version)),
        (Toolchain::Foundry, foundry::Project::open(Path::new("/"), "").map(|forge| forge.version)),
    ]
}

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
        let blocked = |reason| Self { reason, detail: format!("{error:#}") };
        (error.downcast_ref::<Self>().cloned())
            .or_else(|| error.is::<NoSandbox>().then(|| blocked(Reason::NoSandbox)))
            .or_else(|| error.is::<MachineFailure>().then(|| blocked(Reason::MachineFailed)))
    }
}
