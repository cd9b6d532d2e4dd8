//! What a target's `package.json` says.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::base::error::bad_input;
use crate::base::{files, text};
use crate::campaign::Recipe;
use crate::sandbox::MIB;

pub fn read_manifest(checkout: &Path) -> Result<Value> {
    let source =
        text::decode(&files::read_inside(checkout, "package.json", 4 * MIB)?, "package.json")?;
    serde_json::from_str(&source).map_err(|cause| bad_input!("package.json: {cause}"))
}

/// The package's commands (`bin`), each with its file.
pub fn programs(manifest: &Value, name: &str) -> BTreeMap<String, String> {
    match manifest["bin"].as_str() {
        Some(file) => {
            [(name.rsplit('/').next().unwrap_or(name).to_owned(), file.to_owned())].into()
        }
        None => serde_json::from_value(manifest["bin"].clone()).unwrap_or_default(),
    }
}

/// The command that builds the package: the recipe's, or else `npm run build` if a module that the manifest
/// names is missing. A repository often holds only that module's sources.
pub fn build_line(checkout: &Path, manifest: &Value, recipe: &Recipe) -> Option<String> {
    fn files(exports: &Value) -> Vec<&str> {
        match exports {
            Value::Object(map) => map.values().flat_map(files).collect(),
            other => other.as_str().into_iter().collect(),
        }
    }
    let mut named = files(&manifest["exports"]).into_iter().chain(manifest["main"].as_str());
    let is_missing = |file: &str| {
        let is_module = [".js", ".cjs", ".mjs"].iter().any(|end| file.ends_with(end));
        is_module && !file.contains('*') && !checkout.join(file).exists()
    };
    let is_unbuilt = manifest["scripts"]["build"].is_string() && named.any(is_missing);
    recipe.build.clone().or(is_unbuilt.then(|| "npm run --silent build".to_owned()))
}
