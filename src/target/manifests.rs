//! Whether an edit to a manifest or a lockfile can alter the code that is built.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::syntax::{self, lists};

/// In lower case.
const MANIFESTS: &str = "cargo.toml cargo.lock build.rs rust-toolchain* pyproject.toml setup.py setup.cfg \
    manifest.in requirements.txt poetry.lock uv.lock pdm.lock pipfile* package.json package-lock.json \
    npm-shrinkwrap.json yarn.lock pnpm-lock.yaml tsconfig* foundry.toml foundry.lock soldeer.lock \
    remappings.txt hardhat.config.* go.mod go.sum";
/// The fields of a package that only describe it.
const DESCRIPTIVE: &str = "version description long_description* long-description* author* maintainer* \
    contributors keywords categories classifiers homepage repository documentation url urls \
    project_urls download_url bugs funding readme license* publish* private metadata badges";
/// The paths of settings that serve only tests and tools. `*` is any key.
const DEVELOPMENT: &str = "dev-dependencies target/*/dev-dependencies lints workspace/lints \
    workspace/metadata bench test example dependency-groups project/optional-dependencies/dev \
    project/optional-dependencies/test project/optional-dependencies/tests \
    project/optional-dependencies/docs tool/poetry/group tool/poetry/dev-dependencies \
    tool/uv/dev-dependencies tool/ruff tool/black tool/isort tool/mypy tool/pyright tool/pylint \
    tool/pytest tool/coverage tool/tox eslintConfig prettier jest ava xo fmt doc";
const BUILD_SCRIPTS: &str = "build* prebuild postbuild compile prepare prepack prepublish*";

pub fn is_manifest(lower_case_name: &str) -> bool {
    lists(MANIFESTS, lower_case_name)
}

/// What a project needs only for its tests.
#[derive(Default)]
pub struct Development {
    /// Solidity projects list the contracts that they import among their `devDependencies`.
    pub is_built_in: bool,
    /// The crates that a `Cargo.toml` names outside its `dev-dependencies`.
    pub shipped_crates: BTreeSet<String>,
}

impl Development {
    pub fn note_cargo_manifest(&mut self, text: &str) {
        let manifest: Value = toml::from_str(text).unwrap_or_default();
        let targets = manifest["target"].as_object().into_iter().flat_map(|all| all.values());
        for table in targets.chain([&manifest]) {
            for kind in ["dependencies", "build-dependencies"] {
                for (name, spec) in table[kind].as_object().into_iter().flatten() {
                    let name = spec["package"].as_str().unwrap_or(name);
                    self.shipped_crates.insert(name.to_owned());
                }
            }
        }
        let shared = manifest["workspace"]["dependencies"].as_object().into_iter().flatten();
        let renamed = shared.filter_map(|(_, spec)| spec["package"].as_str());
        self.shipped_crates.extend(renamed.map(String::from));
    }
}

pub fn alters_build(path: &str, old: &str, new: &str, development: &Development) -> bool {
    essence(path, old, development) != essence(path, new, development)
}

/// The part of a manifest that bears on the build. One that cannot be read counts whole.
fn essence(path: &str, text: &str, development: &Development) -> Value {
    let name = super::roles::file_name(path);
    if let Some(tokens) = syntax::fingerprint(path, text, DESCRIPTIVE) {
        return tokens.into();
    }
    let parsed = serde_json::from_str(text).ok().or_else(|| toml::from_str(text).ok());
    let Some(mut value): Option<Value> = parsed.filter(|_| name != "setup.cfg") else {
        return plain_lines(text);
    };
    if name.ends_with(".lock") && value["package"].is_array() {
        return locked(&value, name, development);
    }
    let dev_dependencies = (!development.is_built_in).then_some("devDependencies");
    for place in ["", "/package", "/workspace/package", "/project", "/tool/poetry", "/packages/"] {
        if let Some(Value::Object(fields)) = value.pointer_mut(place) {
            fields.retain(|key, _| {
                !lists(DESCRIPTIVE, key) && Some(key.as_str()) != dev_dependencies
            });
        }
    }
    if let Some(Value::Object(scripts)) = value.get_mut("scripts") {
        scripts.retain(|name, _| lists(BUILD_SCRIPTS, name) || name.ends_with("install"));
    }
    if let Some(Value::Object(packages)) = value.get_mut("packages") {
        packages.retain(|_, package| development.is_built_in || package["dev"] != true);
    }
    for path in DEVELOPMENT.split_whitespace() {
        remove(&mut value, &path.split('/').collect::<Vec<_>>());
    }
    remove(&mut value, &[]);
    value
}

/// Removes the value at a path, and the tables on the way to it that are then empty.
fn remove(value: &mut Value, path: &[&str]) {
    let Value::Object(fields) = value else { return };
    fields.retain(|key, inner| {
        match path {
            [last] if last == key => return false,
            [first, rest @ ..] if !rest.is_empty() && lists(first, key) => remove(inner, rest),
            [] => {}
            _ => return true,
        }
        inner.as_object().is_none_or(|fields| !fields.is_empty())
    });
}

/// The packages of a `Cargo.lock` or a `uv.lock` that the project's own need, directly or not.
fn locked(lockfile: &Value, name: &str, development: &Development) -> Value {
    let packages = lockfile["package"].as_array().map_or(&[][..], Vec::as_slice);
    let is_own = |package: &Value| match name {
        "Cargo.lock" => package["source"].is_null(),
        _ => ["editable", "virtual"].iter().any(|kind| !package["source"][kind].is_null()),
    };
    let needs = |package: &Value| -> Vec<String> {
        let extras =
            package["optional-dependencies"].as_object().into_iter().flat_map(|all| all.values());
        let all = extras.chain([&package["dependencies"]]).filter_map(Value::as_array).flatten();
        let names = all.filter_map(|one| one.as_str().or(one["name"].as_str())?.split(' ').next());
        names.map(String::from).collect()
    };
    if !packages.iter().any(is_own) {
        return packages.into();
    }
    let mut by_name = std::collections::BTreeMap::<&str, Vec<&Value>>::new();
    for package in packages.iter().filter(|package| !is_own(package)) {
        by_name.entry(package["name"].as_str().unwrap_or_default()).or_default().push(package);
    }
    let mut pending: Vec<String> =
        packages.iter().filter(|one| is_own(one)).flat_map(needs).collect();
    pending.retain(|one| name != "Cargo.lock" || development.shipped_crates.contains(one));
    let mut needed = std::collections::BTreeMap::new();
    while let Some(next) = pending.pop() {
        if let Some(versions) = by_name.remove(next.as_str()) {
            pending.extend(versions.iter().flat_map(|package| needs(package)));
            needed.insert(next, versions);
        }
    }
    serde_json::json!(needed)
}

/// Without comments, blank lines, and the sections of an INI file that describe the package or serve tools.
fn plain_lines(text: &str) -> Value {
    let mut is_kept = true;
    let lines = text.lines().map(str::trim_end).filter(|line| {
        if let Some(section) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            is_kept = !lists("metadata flake8 isort mypy* coverage:* tool:*", section);
        }
        is_kept && !line.is_empty() && !line.trim_start().starts_with('#')
    });
    lines.collect()
}
