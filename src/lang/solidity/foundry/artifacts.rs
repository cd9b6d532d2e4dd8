//! Reads the compiler's artifact for each contract.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use super::outline::Outline;
use crate::base::files;
use crate::sandbox::MIB;

pub struct Artifact {
    /// The source file's path from the project's root.
    pub file: String,
    pub name: String,
    /// The deployed bytecode. An interface or an abstract contract has only `0x`.
    pub code: Code,
    /// The creation bytecode.
    pub creation: Code,
    pub is_optimised: bool,
    pub abi: Value,
    /// Each function's selector, by its signature.
    pub selectors: BTreeMap<String, String>,
    /// The contract's file, and every file that it imports.
    pub sources: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Code {
    /// The bytecode, in hex.
    pub object: String,
    pub source_map: String,
}

#[derive(Default)]
pub struct Compiled {
    pub artifacts: Vec<Artifact>,
    /// Empty unless the compiler was asked for syntax trees.
    pub outline: Outline,
}

/// Reads the artifacts in `out`, which were compiled from the project in `root`.
pub fn read(root: &Path, out: &Path) -> Result<Compiled> {
    let Compiled { mut artifacts, mut outline } = Compiled::default();
    let entries = WalkDir::new(out).sort_by_file_name().into_iter().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        let bytes = files::read_input(entry.path(), 256 * MIB)?;
        let mut json: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        outline.add(root, json.get_mut("ast").map(Value::take).unwrap_or_default());
        let settings = &json["metadata"]["settings"];
        let compiled = settings["compilationTarget"].as_object();
        let Some((file, name)) = compiled.and_then(|one| one.iter().next()) else { continue };
        let sources = json["metadata"]["sources"].as_object().into_iter().flatten();
        artifacts.push(Artifact {
            file: file.clone(),
            name: name.as_str().unwrap_or_default().to_owned(),
            code: Code::deserialize(&json["deployedBytecode"]).unwrap_or_default(),
            creation: Code::deserialize(&json["bytecode"]).unwrap_or_default(),
            is_optimised: settings["optimizer"]["enabled"] != false || settings["viaIR"] == true,
            abi: json["abi"].clone(),
            selectors: serde_json::from_value(json["methodIdentifiers"].clone())
                .unwrap_or_default(),
            sources: sources.map(|(file, _)| file.clone()).collect(),
        });
    }
    Ok(Compiled { artifacts, outline })
}
