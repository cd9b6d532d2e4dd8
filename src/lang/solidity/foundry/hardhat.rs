//! A Hardhat project's compiler settings. Its configuration is a program, so it is read as text.

use std::path::Path;

use toml::Table;

use crate::base::{files, text};

const ENDINGS: [&str; 6] = ["ts", "js", "cjs", "mjs", "cts", "mts"];

pub fn is_project(folder: &Path) -> bool {
    let sources = profile(folder).and_then(|profile| Some(folder.join(profile["src"].as_str()?)));
    sources.is_some_and(|folder| folder.is_dir())
}

/// The project's Hardhat settings, as a Foundry profile.
pub fn profile(folder: &Path) -> Option<Table> {
    let read = |ending| files::read_inside(folder, &format!("hardhat.config.{ending}"), 1 << 20);
    let bytes = ENDINGS.iter().find_map(|ending| read(ending).ok())?;
    Some(settings(&String::from_utf8_lossy(&bytes)))
}

/// Reads the settings from the text. Only literal values are seen, and the first of several wins.
fn settings(config: &str) -> Table {
    let config = text::pattern(r"(?m)(?:^|\s)(?://.*|/\*(?s:.*?)\*/)").replace_all(config, "");
    let find = |pattern: &str| Some(text::pattern(pattern).captures(&config)?[1].to_owned());
    let sources = find(r#"\bsources["']?\s*:\s*["'](?:\./)?(\w[\w/-]*)["']"#);
    let sources = sources.unwrap_or("contracts".to_owned());
    let is_optimized =
        find(r#"\boptimizer["']?\s*:\s*\{[^}]*\benabled["']?\s*:\s*(true)"#).is_some();
    let is_via_ir = find(r#"\bviaIR["']?\s*:\s*(true)"#).is_some();
    let mut profile = toml::toml! {
        src = sources
        libs = ["node_modules"]
        auto_detect_remappings = false
        optimizer = is_optimized
        via_ir = is_via_ir
    };
    let runs = find(r#"\boptimizer["']?\s*:\s*\{[^}]*\bruns["']?\s*:\s*([\d_]+)"#);
    let runs = runs.and_then(|runs| runs.replace('_', "").parse::<u32>().ok());
    profile.extend(runs.map(|runs| ("optimizer_runs".to_owned(), runs.into())));
    let evm = find(r#"\bevmVersion["']?\s*:\s*["'](\w+)["']"#);
    profile.extend(evm.map(|name| ("evm_version".to_owned(), name.into())));
    profile
}

#[test]
fn settings_are_read_without_running_them() {
    let config =
        "export default { // viaIR: true\n paths: { sources: './sol' }, solidity: { settings: {
        evmVersion: \"paris\", optimizer: { runs: 1_000, enabled: true } } } }";
    let expected = toml::toml! {
        src = "sol"
        libs = ["node_modules"]
        auto_detect_remappings = false
        optimizer = true
        via_ir = false
        optimizer_runs = 1000
        evm_version = "paris"
    };
    assert_eq!(settings(config), expected);
}
