//! Which parts of `Cargo.toml` and `Cargo.lock` affect the build.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::target::manifests::Manifest;

pub fn trim(manifest: &mut Manifest) {
    if manifest.name == "Cargo.lock" {
        // The lockfile does not say which dependencies are only for tests.
        let manifests = manifest.files_named("Cargo.toml");
        let shipped = BTreeSet::from_iter(manifests.iter().flat_map(|text| shipped_crates(text)));
        manifest.keep_needed_packages(|one| one["source"].is_null(), |name| shipped.contains(name));
    } else {
        manifest.remove_descriptions(&["/package", "/workspace/package"]);
        manifest.remove("dev-dependencies target/*/dev-dependencies bench test example");
        manifest.remove("lints workspace/lints workspace/metadata badges");
    }
}

/// The crates that a `Cargo.toml` names outside its `dev-dependencies`.
fn shipped_crates(text: &str) -> Vec<String> {
    let manifest: Value = toml::from_str(text).unwrap_or_default();
    let mut names = Vec::new();
    let targets = manifest["target"].as_object().into_iter().flat_map(|all| all.values());
    for table in targets.chain([&manifest]) {
        for kind in ["dependencies", "build-dependencies"] {
            for (name, spec) in table[kind].as_object().into_iter().flatten() {
                names.push(spec["package"].as_str().unwrap_or(name).to_owned());
            }
        }
    }
    let shared = manifest["workspace"]["dependencies"].as_object().into_iter().flatten();
    names.extend(shared.filter_map(|(_, spec)| Some(spec["package"].as_str()?.to_owned())));
    names
}
