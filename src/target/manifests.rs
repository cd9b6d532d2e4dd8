//! Whether an edit to a manifest or a lockfile can alter the code that is built.

use std::collections::BTreeMap;

use serde_json::Value;

use super::roles;
use super::shipped::Checkout;
use crate::lang::{self, Conventions};
use crate::syntax::{self, lists};

/// The fields of a package that only describe it.
const DESCRIPTIVE: &str = "version description long_description* long-description* author* maintainer* \
    contributors keywords categories classifiers homepage repository documentation url urls \
    project_urls download_url bugs funding readme license* publish* private metadata badges";
/// The sections of an INI file that describe the package or serve tools.
const DESCRIPTIVE_SECTIONS: &str = "metadata flake8 isort mypy* coverage:* tool:*";

pub fn is_manifest(lower_case_name: &str) -> bool {
    lang::any_lists(|language| language.manifests, lower_case_name)
}

/// The two revisions that are compared.
#[derive(Clone, Copy)]
pub struct Revisions<'a> {
    pub conventions: &'static Conventions,
    pub checkouts: [&'a Checkout<'a>; 2],
}

/// A parsed manifest or lockfile, from which its language removes what has no effect on the build.
pub struct Manifest<'a> {
    /// The file's name.
    pub name: &'a str,
    pub value: Value,
    revisions: Revisions<'a>,
}

pub fn alters_build(path: &str, old: &str, new: &str, revisions: Revisions) -> bool {
    build_inputs(path, old, revisions) != build_inputs(path, new, revisions)
}

/// The part of a manifest that affects the build. If it cannot be parsed, its lines are compared as text.
fn build_inputs(path: &str, text: &str, revisions: Revisions) -> Value {
    let name = roles::file_name(path);
    if let Some(tokens) = syntax::fingerprint(path, text, DESCRIPTIVE) {
        return tokens.into();
    }
    let parsed = serde_json::from_str(text).ok().or_else(|| toml::from_str(text).ok());
    // An INI file may happen to parse as TOML.
    let Some(value) = parsed.filter(|_| !name.ends_with(".cfg")) else {
        return plain_lines(text);
    };
    let mut manifest = Manifest { name, value, revisions };
    let owners = lang::ALL.iter().filter(|one| lists(one.manifests, &name.to_lowercase()));
    owners.for_each(|language| (language.trim_manifest)(&mut manifest));
    remove(&mut manifest.value, &[]);
    manifest.value
}

impl Manifest<'_> {
    pub fn ships_dev_dependencies(&self) -> bool {
        self.revisions.conventions.ships_dev_dependencies
    }

    /// The text of every file of this name, in both revisions.
    pub fn files_named(&self, name: &str) -> Vec<String> {
        let in_checkout = |checkout: &Checkout| {
            let paths = checkout.files.keys().filter(|path| roles::file_name(path) == name);
            Vec::from_iter(paths.filter_map(|path| checkout.text(path)))
        };
        self.revisions.checkouts.into_iter().flat_map(in_checkout).collect()
    }

    /// Keeps some fields of the table at a JSON pointer.
    pub fn retain(&mut self, pointer: &str, keep: impl Fn(&str, &Value) -> bool) {
        if let Some(Value::Object(fields)) = self.value.pointer_mut(pointer) {
            fields.retain(|key, value| keep(key, value));
        }
    }

    /// Removes the fields that only describe a package from the tables at these JSON pointers.
    pub fn remove_descriptions(&mut self, pointers: &[&str]) {
        for pointer in pointers {
            self.retain(pointer, |key, _| !lists(DESCRIPTIVE, key));
        }
    }

    /// Removes a list of paths such as `tool/ruff`, in which `*` is any key.
    pub fn remove(&mut self, paths: &str) {
        for path in paths.split_whitespace() {
            remove(&mut self.value, &Vec::from_iter(path.split('/')));
        }
    }

    /// Reduces a lockfile of `[[package]]` entries to those that the project's own packages need,
    /// directly or not. `is_shipped` says which direct dependencies count, by name.
    pub fn keep_needed_packages(
        &mut self,
        is_own: impl Fn(&Value) -> bool,
        is_shipped: impl Fn(&str) -> bool,
    ) {
        let Some(packages) = self.value["package"].as_array() else { return };
        let (own, others): (Vec<&Value>, Vec<&Value>) =
            packages.iter().partition(|one| is_own(one));
        if own.is_empty() {
            self.value = packages.clone().into();
            return;
        }
        let mut by_name = BTreeMap::<&str, Vec<&Value>>::new();
        for package in others {
            by_name.entry(package["name"].as_str().unwrap_or_default()).or_default().push(package);
        }
        let direct = own.into_iter().flat_map(dependency_names);
        let mut pending = Vec::from_iter(direct.filter(|name| is_shipped(name)));
        let mut needed = BTreeMap::new();
        while let Some(next) = pending.pop() {
            if let Some(versions) = by_name.remove(next) {
                pending.extend(versions.iter().copied().flat_map(dependency_names));
                needed.insert(next, versions);
            }
        }
        self.value = serde_json::json!(needed);
    }
}

fn dependency_names(package: &Value) -> impl Iterator<Item = &str> {
    let extras =
        package["optional-dependencies"].as_object().into_iter().flat_map(|all| all.values());
    let all = extras.chain([&package["dependencies"]]).filter_map(Value::as_array).flatten();
    all.filter_map(|one| one.as_str().or(one["name"].as_str())?.split(' ').next())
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

/// A file's lines, without comments, blank lines and descriptive sections.
fn plain_lines(text: &str) -> Value {
    let mut is_kept = true;
    let lines = text.lines().map(str::trim_end).filter(|line| {
        if let Some(section) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            is_kept = !lists(DESCRIPTIVE_SECTIONS, section);
        }
        is_kept && !line.is_empty() && !line.trim_start().starts_with('#')
    });
    lines.collect()
}
