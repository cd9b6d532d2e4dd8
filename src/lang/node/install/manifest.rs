//! What one `package.json` says about its package's entry points and scripts.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value};

use super::joined;
use crate::base::error::bad_input;
use crate::base::{files, text};
use crate::record::Package;
use crate::sandbox::MIB;
use crate::syntax::lists;

pub const MANIFEST: &str = "package.json";
/// The sections that list what a package needs when it runs.
pub const SHIPPED: [&str; 3] = ["dependencies", "optionalDependencies", "peerDependencies"];
pub const DEVELOPMENT: &str = "devDependencies";
/// The scripts that may build a package, in the order in which they are tried.
const BUILD_SCRIPTS: &str = "build compile prepare prepack prepublish prepublishOnly bundle dist";
/// Words that mark a script such as `build:docs` as building something other than the package.
const OTHER_BUILDS: &str = "watch dev doc* site website test* bench* example* demo";
const ENTRY_FIELDS: [&str; 3] = ["exports", "main", "bin"];

#[derive(Clone)]
pub struct Manifest {
    /// The package's folder, from the target's root.
    pub path: String,
    pub json: Value,
}

impl Manifest {
    pub fn read(root: &Path, path: &str) -> Result<Self> {
        let file = joined(path, MANIFEST);
        let source = text::decode(&files::read_inside(root, &file, 4 * MIB)?, &file)?;
        let fields: Map<String, Value> =
            serde_json::from_str(&source).map_err(|cause| bad_input!("{file}: {cause}"))?;
        Ok(Self { path: path.to_owned(), json: fields.into() })
    }

    pub fn name(&self) -> Option<&str> {
        self.json["name"].as_str()
    }

    pub fn is_private(&self) -> bool {
        self.json["private"] == true || self.json["private"] == "true"
    }

    pub fn script(&self, name: &str) -> Option<&str> {
        self.json["scripts"][name].as_str()
    }

    pub fn section(&self, name: &str) -> Map<String, Value> {
        self.json[name].as_object().cloned().unwrap_or_default()
    }

    /// The names of the packages that it depends on.
    pub fn dependencies(&self, with_development: bool) -> Vec<String> {
        let sections = SHIPPED.into_iter().chain(with_development.then_some(DEVELOPMENT));
        sections.flat_map(|name| self.section(name)).map(|(name, _)| name).collect()
    }

    /// A field as it is published.
    fn published(&self, field: &str) -> &Value {
        self.json["publishConfig"].get(field).unwrap_or(&self.json[field])
    }

    pub fn is_changed_when_published(&self) -> bool {
        ENTRY_FIELDS.iter().any(|field| self.json["publishConfig"].get(field).is_some())
    }

    /// The package's commands (`bin`), each with its file.
    pub fn programs(&self, name: &str) -> BTreeMap<String, String> {
        match self.published("bin") {
            Value::String(file) => {
                [(name.rsplit('/').next().unwrap_or(name).to_owned(), file.clone())].into()
            }
            other => serde_json::from_value(other.clone()).unwrap_or_default(),
        }
    }

    /// Whether other code can import the package, at least once it is built.
    pub fn is_library(&self, root: &Path) -> bool {
        let has = |file: &str| root.join(&self.path).join(file).is_file();
        let main = self.published("main").as_str().map(|main| main.trim_start_matches("./"));
        match main {
            _ if !self.published("exports").is_null() || has("index.js") => true,
            // `npm init` writes this name whether or not there is such a file.
            Some("index.js") => ["index.ts", "src/index.ts", "src/index.js"].into_iter().any(has),
            Some("") | None => false,
            Some(main) => main.rsplit_once('.').is_none_or(|(_, end)| !lists("sol css json", end)),
        }
    }

    pub fn package(&self, root: &Path, fallback_name: &str) -> Package {
        let name = self.name().unwrap_or(fallback_name).to_owned();
        Package {
            version: self.json["version"].as_str().unwrap_or_default().to_owned(),
            library: if self.is_library(root) { name.clone() } else { String::new() },
            path: self.path.clone(),
            programs: self.programs(&name).into_keys().collect(),
            name,
        }
    }

    /// Whether a module that it names is missing. A repository often holds only that module's sources.
    pub fn is_unbuilt(&self, root: &Path) -> bool {
        fn leaves(tree: &Value) -> Vec<&str> {
            match tree {
                Value::Object(map) => map.values().flat_map(leaves).collect(),
                Value::Array(all) => all.iter().flat_map(leaves).collect(),
                other => other.as_str().into_iter().collect(),
            }
        }
        let folder = root.join(&self.path);
        let is_missing = |file: &str| {
            let extension = Path::new(file).extension().unwrap_or("js".as_ref());
            let fixed = file.split_once('*').map(|(start, _)| start.rsplit_once('/'));
            let places = match fixed {
                Some(parts) => vec![parts.unwrap_or_default().0.to_owned()],
                None => vec![file.to_owned(), format!("{file}.js")],
            };
            lists("js cjs mjs node", &extension.to_string_lossy())
                && !places.iter().any(|place| folder.join(place).exists())
        };
        let fields = ENTRY_FIELDS.iter().filter(|field| **field == "bin" || self.is_library(root));
        fields.flat_map(|field| leaves(self.published(field))).any(is_missing)
    }

    /// The names of the scripts that may build the package, the likeliest first.
    pub fn build_scripts(&self) -> Vec<String> {
        // A script that publishes the package only runs the others, and its tests too.
        let builds =
            |name: &str| self.script(name).is_some_and(|line| !line.contains("npm publish"));
        let usual = BUILD_SCRIPTS.split(' ').filter(|name| builds(name));
        let is_part = |name: &String| {
            let mut words = name.split([':', '-', '_', '.']);
            words.next() == Some("build") && !words.any(|word| lists(OTHER_BUILDS, word))
        };
        let parts = self.section("scripts").into_iter().map(|(name, _)| name).filter(is_part);
        let parts = parts.filter(|_| !builds("build"));
        usual.map(String::from).chain(parts).collect()
    }

    /// The shell lines that finish installing the package, as npm would choose them.
    pub fn install_lines(&self, root: &Path) -> Vec<String> {
        let has = |name: &&str| self.script(name).is_some();
        let is_addon = root.join(&self.path).join("binding.gyp").is_file()
            && self.json["gypfile"] != false
            && !["preinstall", "install"].iter().any(has);
        let scripts = ["preinstall", "install", "postinstall"].into_iter().filter(has);
        let lines = scripts.map(|name| format!("npm run --force --ignore-scripts {name}"));
        let addon = is_addon.then(|| "npm exec --force -c 'node-gyp rebuild'".to_owned());
        addon.into_iter().chain(lines).collect()
    }
}

#[test]
fn what_a_manifest_offers_and_lacks_is_read_from_each_form() {
    use serde_json::json;
    let root = tempfile::tempdir().unwrap();
    files::write(&root.path().join("lib/a.js"), "").unwrap();
    for (json, is_library, is_unbuilt) in [
        (json!({}), false, false),
        (json!({"main": "index.js"}), false, false),
        (json!({"main": ""}), false, false),
        (json!({"main": "contracts/Token.sol"}), false, false),
        (json!({"main": "lib/a"}), true, false),
        (json!({"main": "dist"}), true, true),
        (json!({"bin": "dist/cli.js"}), false, true),
        (json!({"exports": {"types": "./a.d.ts", "default": ["./lib/a.js"]}}), true, false),
        (json!({"exports": {"./*": "./lib/*.js"}}), true, false),
        (json!({"exports": {"./*": "./dist/*.js"}}), true, true),
        (json!({"main": "lib/a.js", "publishConfig": {"main": "dist/a.js"}}), true, true),
    ] {
        let manifest = Manifest { path: String::new(), json };
        let read = (manifest.is_library(root.path()), manifest.is_unbuilt(root.path()));
        assert_eq!(read, (is_library, is_unbuilt), "{}", manifest.json);
    }
}
