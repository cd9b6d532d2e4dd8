//! Looks up one package's version in the lockfile of npm, pnpm, yarn or bun.
//!
//! Those tools can only install a whole project. That often needs git hosts and native builds, and the
//! contracts need neither.

use std::path::Path;

use serde_json::Value;

use super::paths::{self, join};
use crate::base::{files, text};
use crate::sandbox::MIB;

type Reader = fn(&str, &Query) -> Option<String>;

pub const OF_NPM: &str = "package-lock.json";
const READERS: [(&str, Reader); 5] = [
    ("pnpm-lock.yaml", pnpm),
    ("yarn.lock", yarn),
    ("bun.lock", bun),
    ("npm-shrinkwrap.json", npm),
    (OF_NPM, npm),
];

struct Query<'a> {
    /// The folder of the `package.json` that needs the package, from the lockfile's folder.
    member: &'a str,
    name: &'a str,
    /// What that `package.json` asks for. It is `None` for the dependency of a dependency.
    range: Option<&'a str>,
}

pub fn read_text(root: &Path, file: &str) -> String {
    String::from_utf8_lossy(&files::read_inside(root, file, 64 * MIB).unwrap_or_default()).into()
}

/// The version that the nearest lockfile at or above `folder` gives a package.
pub fn version(root: &Path, folder: &str, name: &str, range: Option<&str>) -> Option<String> {
    let exact = text::pattern(r"(?:^|[@/])(\d+\.\d+\.\d+(?:-[0-9A-Za-z.-]+)?)(?:$|[(_+])");
    paths::ancestors(folder).find_map(|above| {
        let query = Query { member: paths::strip(folder, above)?, name, range };
        READERS.iter().find_map(|(file, reader)| {
            let found = reader(&read_text(root, &join(above, file)), &query)?;
            Some(exact.captures(&found)?[1].to_owned())
        })
    })
}

/// The one version among these, if they agree.
fn only<'a>(mut versions: impl Iterator<Item = &'a str>) -> Option<String> {
    let first = versions.next()?;
    versions.all(|other| other == first).then(|| first.to_owned())
}

fn npm(text: &str, Query { member, name, .. }: &Query) -> Option<String> {
    let lock: Value = serde_json::from_str(text).ok()?;
    let at = |folder| lock["packages"].get(join(folder, &format!("node_modules/{name}")));
    let entry = paths::ancestors(member).find_map(at).or(lock["dependencies"].get(name))?;
    entry["version"].as_str().map(String::from)
}

fn pnpm(text: &str, Query { member, name, .. }: &Query) -> Option<String> {
    let lock: Value = serde_saphyr::from_str(text.rsplit("\n---\n").next()?).ok()?;
    let importer =
        lock["importers"].get(if member.is_empty() { "." } else { member }).unwrap_or(&lock);
    let sections = ["dependencies", "devDependencies", "optionalDependencies"];
    if let Some(entry) = sections.iter().find_map(|section| importer[section].get(name)) {
        return entry.get("version").unwrap_or(entry).as_str().map(String::from);
    }
    let keys = lock["packages"].as_object()?.keys().map(|key| key.trim_start_matches('/'));
    only(keys.filter_map(|key| key.strip_prefix(name)?.strip_prefix(['@', '/'])))
}

fn yarn(text: &str, Query { name, range, .. }: &Query) -> Option<String> {
    let entry = text::pattern(r#"(?m)^([^\s#].*):\r?\n\s+version:? "?([^"\s]+)"#);
    let asked = |header: &str| -> Vec<String> {
        let names = header.split(", ").map(|one| one.trim_matches('"'));
        names
            .filter_map(|one| Some(one.strip_prefix(name)?.strip_prefix('@')?.to_owned()))
            .collect()
    };
    let entries = entry.captures_iter(text).map(|found| found.extract().1);
    let entries = entries.map(|[header, version]| (asked(header), version));
    // Yarn gives the members of a workspace a version that no registry has.
    let entries: Vec<_> = entries
        .filter(|(asked, version)| !asked.is_empty() && !version.ends_with("use.local"))
        .collect();
    let is_range = |one: &String| {
        Some(&**one) == *range || one.strip_prefix("npm:") == *range && range.is_some()
    };
    match entries.iter().find(|(asked, _)| asked.iter().any(is_range)) {
        Some((_, version)) => Some(version.to_string()),
        None => only(entries.iter().map(|(_, version)| *version)),
    }
}

fn bun(text: &str, Query { member, name, .. }: &Query) -> Option<String> {
    // The file is JSON with trailing commas.
    let lock: Value =
        serde_json::from_str(&text::pattern(r",(\s*[}\]])").replace_all(text, "$1")).ok()?;
    let owner = lock["workspaces"][member]["name"].as_str().unwrap_or_default();
    let entry = lock["packages"].get(format!("{owner}/{name}")).or(lock["packages"].get(name))?;
    entry[0].as_str().map(String::from)
}

#[test]
fn each_tools_lockfile_gives_the_version_for_a_member_of_a_workspace() {
    let cases = [
        (
            OF_NPM,
            r#"{"packages": {"node_modules/@a/b": {"version": "2.0.0"}, "app/node_modules/@a/b": {"version": "1.2.3"}}}"#,
        ),
        (OF_NPM, r#"{"lockfileVersion": 1, "dependencies": {"@a/b": {"version": "1.2.3"}}}"#),
        (
            "pnpm-lock.yaml",
            "importers:\n  app:\n    devDependencies:\n      '@a/b':\n        specifier: ^1.0.0\n        version: 1.2.3(c@4.0.0)\n",
        ),
        (
            "pnpm-lock.yaml",
            "packages:\n  /@a/b/1.2.3:\n    dev: true\n  /@a/bc/2.0.0:\n    dev: true\n",
        ),
        (
            "yarn.lock",
            "\"@a/b@^2.0.0\":\n  version \"2.0.0\"\n\n\"@a/b@1.2\", \"@a/b@^1.0.0\":\n  version \"1.2.3\"\n",
        ),
        (
            "yarn.lock",
            "\"@a/b@npm:^2.0.0\":\n  version: 2.0.0\n\n\"@a/b@npm:1.2, @a/b@npm:^1.0.0\":\n  version: 1.2.3\n",
        ),
        (
            "bun.lock",
            r#"{"workspaces": {"app": {"name": "x",},}, "packages": {"@a/b": ["@a/b@2.0.0"], "x/@a/b": ["@a/b@1.2.3", "", {}],}}"#,
        ),
    ];
    for (file, text) in cases {
        let root = tempfile::tempdir().unwrap();
        files::write(&root.path().join(file), text).unwrap();
        assert_eq!(
            version(root.path(), "app", "@a/b", Some("^1.0.0")).as_deref(),
            Some("1.2.3"),
            "{text}"
        );
        assert_eq!(version(root.path(), "app", "@a/c", None), None);
    }
}
