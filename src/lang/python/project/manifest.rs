//! What a Python project says about itself, as far as that can be read without running it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use toml::{Table, Value};
use walkdir::WalkDir;

use crate::base::{files, text};

const LARGEST_MANIFEST: u64 = 4 << 20;
const NOT_SHIPPED: [&str; 9] =
    ["setup", "conftest", "noxfile", "test", "tests", "docs", "examples", "scripts", "benchmarks"];

#[derive(Default)]
pub struct Manifest {
    pub name: Option<String>,
    pub version: Option<String>,
    pub requirements: Vec<String>,
    pub build_requirements: Vec<String>,
    /// Each command, and the `module:function` that it calls.
    pub scripts: BTreeMap<String, String>,
    pub has_extensions: bool,
}

pub fn has_manifest(folder: &Path) -> bool {
    let has = |name: &&str| folder.join(name).is_file();
    ["pyproject.toml", "setup.py", "setup.cfg"].iter().any(has) || wheel_folder(folder).is_some()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.flat_map(|entry| entry.file_name().into_string()).collect();
    names.sort();
    names
}

fn wheel_folder(folder: &Path) -> Option<String> {
    names_in(folder).into_iter().find(|name| name.ends_with(".dist-info"))
}

/// The folder, from the target's root, that goes on the import path.
pub fn import_root(folder: &Path) -> &'static str {
    let holds_modules = |name: &&str| {
        let root = folder.join(name);
        !root.is_symlink() && !root.join("__init__.py").exists() && !modules_in(&root).is_empty()
    };
    ["src", "lib", "python"].into_iter().find(holds_modules).unwrap_or_default()
}

pub fn modules(folder: &Path) -> Vec<String> {
    modules_in(&folder.join(import_root(folder)))
}

fn modules_in(root: &Path) -> Vec<String> {
    let module = |name: String| match name.strip_suffix(".py") {
        Some(module) => Some(module.to_owned()),
        None => root.join(&name).join("__init__.py").is_file().then_some(name),
    };
    let modules = names_in(root).into_iter().filter_map(module);
    modules.filter(|name| !NOT_SHIPPED.contains(&name.as_str())).collect()
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self> {
        let read = |name: &str| match folder.join(name).is_file() {
            true => text::decode(&files::read_inside(folder, name, LARGEST_MANIFEST)?, name),
            false => Ok(String::new()),
        };
        let mut manifest = Self::default();
        if let Some(wheel) = wheel_folder(folder) {
            manifest.read_metadata(&read(&format!("{wheel}/METADATA"))?);
            manifest.read_scripts(&read(&format!("{wheel}/entry_points.txt"))?);
            return Ok(manifest);
        }
        manifest.read_metadata(&read("PKG-INFO")?);
        manifest.read_project(&text::parse_toml(&read("pyproject.toml")?, "pyproject.toml")?);
        if manifest.name.is_none() {
            let listed = read("requirements.txt")?;
            let lines = listed
                .lines()
                .map(|line| line.split(['#', '\\']).next().unwrap_or_default().trim());
            let wanted = lines.filter(|line| !line.is_empty() && !line.starts_with('-'));
            manifest.requirements.extend(wanted.map(String::from));
        }
        let mut files = WalkDir::new(folder).into_iter().flatten();
        let is_c = |path: &Path| {
            path.extension().is_some_and(|end| ["c", "cc", "cpp", "pyx"].iter().any(|c| end == *c))
        };
        manifest.has_extensions =
            read("setup.py")?.contains("ext_modules") && files.any(|file| is_c(file.path()));
        if manifest.build_requirements.is_empty() {
            manifest.build_requirements.push("setuptools".to_owned());
        }
        Ok(manifest)
    }

    fn read_metadata(&mut self, metadata: &str) {
        let headers = metadata.lines().take_while(|line| !line.is_empty());
        for (key, value) in headers.filter_map(|line| line.split_once(": ")) {
            match key {
                "Name" => self.name = Some(value.to_owned()),
                "Version" => self.version = Some(value.to_owned()),
                "Requires-Dist" if !value.contains("extra ==") => {
                    self.requirements.push(value.to_owned())
                }
                _ => {}
            }
        }
    }

    fn read_scripts(&mut self, entry_points: &str) {
        let section =
            entry_points.lines().skip_while(|line| line.trim() != "[console_scripts]").skip(1);
        let lines = section
            .take_while(|line| !line.starts_with('['))
            .filter_map(|line| line.split_once('='));
        let first_word = |text: &str| text.split_whitespace().next().unwrap_or_default().to_owned();
        self.scripts.extend(lines.map(|(name, function)| (first_word(name), first_word(function))));
    }

    fn read_project(&mut self, pyproject: &Table) {
        let field = |table: &str, key: &str| pyproject.get(table)?.get(key).cloned();
        let word = |key| field("project", key).as_ref().and_then(Value::as_str).map(String::from);
        let list = |table, key| -> Vec<String> {
            field(table, key).and_then(|list| list.try_into().ok()).unwrap_or_default()
        };
        self.name = word("name").or(self.name.take());
        self.version = word("version").or(self.version.take());
        self.requirements.extend(list("project", "dependencies"));
        self.build_requirements = list("build-system", "requires");
        self.scripts =
            field("project", "scripts").and_then(|table| table.try_into().ok()).unwrap_or_default();
    }
}
