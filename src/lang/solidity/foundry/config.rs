//! Writes a `foundry.toml` with the target's compiler and chain settings, and no access to files or `ffi`.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use toml::{Table, Value};

use super::hardhat;
use crate::base::{files, text};

pub const OUT: &str = "stakeout-out";
pub const CACHE: &str = "stakeout-cache";
/// Twice a large block's gas limit, so that running out means that no transaction could succeed.
pub const GAS_LIMIT: u32 = 120_000_000;

const KEPT: [&str; 17] = [
    "src",
    "libs",
    "remappings",
    "auto_detect_remappings",
    "evm_version",
    "optimizer",
    "optimizer_runs",
    "optimizer_details",
    "via_ir",
    "revert_strings",
    "libraries",
    "block_timestamp",
    "block_number",
    "chain_id",
    "sender",
    "tx_origin",
    "isolate",
];

/// Folders that hold no production code, at any depth.
const NOT_SHIPPED: [&str; 6] = ["test", "tests", "script", "scripts", "mock", "mocks"];
pub const DEPENDENCIES: [&str; 3] = ["lib", "node_modules", "dependencies"];

/// The target's folder layout, and the settings of its own that stakeout needs.
pub struct Layout {
    pub sources: PathBuf,
    pub tests: PathBuf,
    /// Whether the target's own invariant tests fail on any call that reverts.
    pub fails_on_revert: bool,
    /// The compiler version that the target's settings name.
    pub solc: Option<String>,
}

impl Layout {
    pub fn of(target: &Path) -> Result<Self> {
        let profile = default_profile(target)?;
        let folder = |key: &str, usual: &str| -> PathBuf {
            let path = Path::new(profile.get(key).and_then(Value::as_str).unwrap_or(usual));
            path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
        };
        // Forge takes `contracts` where there is no `src`.
        let usual = if target.join("src").exists() { "src" } else { "contracts" };
        let strict = profile.get("invariant").and_then(|all| all.get("fail_on_revert")?.as_bool());
        Ok(Self {
            sources: folder("src", usual),
            tests: folder("test", "test"),
            fails_on_revert: strict.unwrap_or(false),
            solc: ["solc", "solc_version"]
                .iter()
                .find_map(|key| Some(profile.get(*key)?.as_str()?.to_owned())),
        })
    }

    /// Whether a file, by its path from the root, is the target's production code.
    pub fn ships(&self, file: &str) -> bool {
        let path = Path::new(file);
        path.starts_with(&self.sources)
            && !DEPENDENCIES.iter().any(|folder| path.starts_with(folder))
            && !path.iter().any(|part| NOT_SHIPPED.iter().any(|name| part == *name))
            && !self.is_test(file)
            && !file.ends_with(".s.sol")
    }

    pub fn is_test(&self, file: &str) -> bool {
        let path = Path::new(file);
        let is_apart = !self.sources.starts_with(&self.tests) && path.starts_with(&self.tests);
        !DEPENDENCIES.iter().any(|folder| path.starts_with(folder))
            && (is_apart || path.starts_with("test") || file.ends_with(".t.sol"))
    }
}

fn default_profile(target: &Path) -> Result<Table> {
    let name = "foundry.toml";
    if !target.join(name).exists() {
        return Ok(hardhat::profile(target).unwrap_or_default());
    }
    let theirs: Table =
        text::parse_toml(&text::decode(&files::read_inside(target, name, 1 << 20)?, name)?, name)?;
    let default = theirs.get("profile").and_then(|all| all.get("default")?.as_table());
    let invariant = theirs.get_key_value("invariant");
    let settings = invariant.into_iter().chain(default.into_iter().flatten());
    Ok(settings.map(|(key, value)| (key.replace('-', "_"), value.clone())).collect())
}

/// The text of the configuration for a target. `packages` are those in `node_modules` that have Solidity
/// files.
pub fn for_target(target: &Path, packages: &[String]) -> Result<String> {
    let mut profile = default_profile(target)?;
    profile.retain(|key, _| KEPT.contains(&key));
    if !target.join("foundry.toml").exists() && hardhat::is_project(target) {
        let remappings = packages.iter().map(|name| format!("{name}/=node_modules/{name}/"));
        profile.insert("remappings".to_owned(), remappings.collect::<Vec<_>>().into());
    }
    profile.extend(toml::toml! {
        test = "test"
        script = "test"
        out = OUT
        cache_path = CACHE
        offline = true
        ffi = false
        fs_permissions = []
        gas_limit = GAS_LIMIT
        [lint]
        lint_on_build = false
        [fuzz]
        failure_persist_dir = "/tmp/fuzz"
        [invariant]
        failure_persist_dir = "/tmp/invariant"
        runs = 64
        depth = 32
    });
    Ok(toml::toml! { [profile] default = profile }.to_string())
}

/// How a build differs from the one that ships.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Optimiser {
    AsShipped,
    /// No optimiser, so that each instruction belongs to one place in the source.
    Off,
    /// Through IR, with only what keeps the stack from getting too deep.
    Least,
}

/// A configuration from [`for_target`], with other settings for the optimiser.
pub fn with_optimiser(config: &str, optimiser: Optimiser) -> Result<String> {
    let settings = match optimiser {
        Optimiser::AsShipped => return Ok(config.to_owned()),
        Optimiser::Off => toml::toml! {
            optimizer = false
            via_ir = false
        },
        Optimiser::Least => toml::toml! {
            optimizer = false
            via_ir = true
            [optimizer_details]
            peephole = false
            inliner = false
            jumpdestRemover = false
            orderLiterals = false
            deduplicate = false
            cse = false
            constantOptimizer = false
            yul = true
            [optimizer_details.yulDetails]
            stackAllocation = true
            optimizerSteps = "u"
        },
    };
    let config: Table = config.parse()?;
    let profile = config.get("profile").and_then(|all| all.get("default")?.as_table());
    let mut profile = profile.cloned().unwrap_or_default();
    profile.retain(|key, _| !key.starts_with("optimizer"));
    profile.extend(settings);
    Ok(toml::toml! { [profile] default = profile }.to_string())
}
