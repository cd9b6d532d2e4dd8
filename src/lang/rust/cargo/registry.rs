//! Downloads crates and looks up registries, with the user's own cargo settings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Rust;
use super::driver;
use super::metadata::Metadata;
use crate::base::error::bad_input;
use crate::base::host;
use crate::base::text;
use crate::toolchain::tool;

/// Returns the crate's folder in cargo's cache, and its version. `scratch` is an empty folder.
pub fn download(
    rust: &Rust,
    name: &str,
    version: Option<&str>,
    scratch: &Path,
) -> Result<(PathBuf, String)> {
    let depend_on = |requirement: String| {
        let dependency = toml::toml! { version = requirement default-features = false };
        let dependencies = toml::Table::from_iter([(name.to_owned(), dependency.into())]);
        driver::write(scratch, toml::toml! { dependencies = dependencies })?;
        host::output(&mut rust.cargo("generate-lockfile", scratch))
    };
    let locked = match version {
        None => depend_on("*".to_owned()),
        // An exact requirement rejects yanked releases, which are often the interesting ones, so fall back
        // to `--precise`.
        Some(version) => depend_on(format!("={version}")).or_else(|first_complaint| {
            let precise =
                || host::output(rust.cargo("update", scratch).args([name, "--precise", version]));
            depend_on("*".to_owned()).and_then(|_| precise()).map_err(|_| first_complaint)
        }),
    };
    let wanted = version.map_or(name.to_owned(), |version| format!("{name}@{version}"));
    if let Err(cause) = locked {
        let complaint = cause.to_string();
        let complaint =
            complaint.find("error:").map_or(complaint.as_str(), |start| &complaint[start..]);
        return Err(if tool::is_unknown_package(complaint) {
            bad_input!("cargo cannot get {wanted}; check the name and the version.\n{complaint}")
        } else {
            anyhow::anyhow!("cannot reach the registry for {wanted}:\n{complaint}")
        });
    }

    let metadata = Metadata::read(&mut rust.cargo("metadata", scratch))
        .with_context(|| format!("cannot download {wanted}"))?;
    let is_wanted = |have: &str| {
        version.is_none_or(|version| have.split('+').next() == version.split('+').next())
    };
    let package =
        metadata.packages.into_iter().find(|one| one.name == name && is_wanted(&one.version));
    let package = package.ok_or_else(|| {
        bad_input!("{wanted} is no exact version; write it in full, like {name}@1.2.3")
    })?;
    Ok((package.folder().canonicalize()?, package.version))
}

/// Cargo settings that give the address, and no token, of each registry that the target's manifests name.
pub fn names_for(rust: &Rust, checkout: &Path) -> String {
    let named = text::pattern(r#"\bregistry\s*=\s*['"]([\w-]+)['"]"#);
    let files = walkdir::WalkDir::new(checkout).into_iter().flatten();
    let manifests =
        files.filter(|file| file.file_name() == "Cargo.toml" && file.file_type().is_file());
    let sources: String = manifests.flat_map(|file| std::fs::read_to_string(file.path())).collect();
    let names: BTreeSet<&str> =
        named.captures_iter(&sources).map(|found| found.extract::<1>().1[0]).collect();
    let setting = |name: &str| {
        let mut cargo = Command::new(rust.tool("cargo"));
        cargo.args(["-Zunstable-options", "config", "get", "--format=json-value"]);
        cargo.arg(format!("registries.{name}.index")).current_dir("/").env("RUSTC_BOOTSTRAP", "1");
        let index: String = serde_json::from_slice(&host::output(&mut cargo).ok()?).ok()?;
        Some(format!("\n[registries.{name}]\nindex = {}\n", toml::Value::from(index)))
    };
    names.into_iter().filter_map(setting).collect()
}
