//! Packages to fetch from a registry. Nothing here can name a URL, a path or an option, because
//! the package manager runs outside the sandbox.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::text::pattern;

const MOST_DEPENDENCIES: usize = 50;

static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?-u:(?:@\w[\w.-]*/)?\w[\w.-]*)"));
static VERSION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?-u:[\w*<>=!~^][\w.*<>=!~^,|+ -]*)?$"));
static FEATURE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?-u:\w[\w.+-]*)$"));

/// Dependencies by name, written as a table of versions or as a list such as `["tokio@1", "six>=1.16"]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
pub struct Dependencies(BTreeMap<String, Dependency>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Dependency {
    /// A version requirement in the registry's own syntax. Empty means any version.
    pub version: String,
    /// Cargo's features, or Python's extras.
    pub features: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_features: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "write NAME = \"VERSION\" or NAME = { version, features }; a dependency comes from the registry"
)]
enum Written {
    List(Vec<String>),
    Table(BTreeMap<String, WrittenDependency>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum WrittenDependency {
    Version(String),
    Full(Dependency),
}

impl Dependency {
    /// Whether this is a plain registry package and version, and not a URL, a path or an archive.
    pub fn is_plain(name: &str, version: &str) -> bool {
        let is_archive = [".gz", ".tgz", ".tar", ".zip", ".whl", ".bz2", ".xz"]
            .iter()
            .any(|ending| [name, version].iter().any(|part| part.to_lowercase().ends_with(ending)));
        NAME.find(name).is_some_and(|found| found.len() == name.len())
            && VERSION.is_match(version)
            && !is_archive
    }

    fn any(version: &str) -> Self {
        Self { version: version.trim().to_owned(), ..Self::default() }
    }
}

impl Dependencies {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn with(&self, name: &str, version: &str) -> Self {
        let mut all = self.clone();
        all.0.insert(name.to_owned(), Dependency::any(version));
        all
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Dependency)> {
        self.0.iter()
    }
}

impl TryFrom<Written> for Dependencies {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let split = |line: &String| {
            let line = line.trim();
            let (name, version) = line.split_at(NAME.find(line).map_or(line.len(), |at| at.end()));
            (name.to_owned(), Dependency::any(version.trim_start_matches('@')))
        };
        let expand = |(name, written)| match written {
            WrittenDependency::Version(version) => (name, Dependency::any(&version)),
            WrittenDependency::Full(dependency) => (name, dependency),
        };
        let all: BTreeMap<String, Dependency> = match written {
            Written::List(lines) => lines.iter().map(split).collect(),
            Written::Table(table) => table.into_iter().map(expand).collect(),
        };
        if all.len() > MOST_DEPENDENCIES {
            return Err(format!("`dependencies` is over the limit of {MOST_DEPENDENCIES}"));
        }
        let is_odd = |(name, one): &(&String, &Dependency)| {
            !Dependency::is_plain(name, &one.version)
                || !one.features.iter().all(|feature| FEATURE.is_match(feature))
        };
        match all.iter().find(is_odd) {
            Some((name, _)) => {
                Err(format!("the dependency `{name}` must be a registry's package and version"))
            }
            None => Ok(Self(all)),
        }
    }
}

#[test]
fn only_a_registry_can_be_named() {
    let read = |json: &str| serde_json::from_str::<Dependencies>(json).ok();
    let table = read(r#"{"@a/b": "^1.2", "six": {"version": ">=1, <2"}, "c": ""}"#);
    assert!(table.is_some());
    assert_eq!(read(r#"["@a/b@^1.2", "six >=1, <2", "c"]"#), table);
    for line in
        ["--index-url=x", "a @ https://x/y", "a@git+ssh:x", "./a", "a@../b", "a@u/r", "a.whl"]
    {
        assert_eq!(read(&format!("[{line:?}]")), None, "{line}");
    }
    assert_eq!(read(r#"{"a": {"path": "/"}}"#), None);
}
