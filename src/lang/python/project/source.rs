//! What must be known of a project's folder before a tool can be asked: which back end builds it, which
//! lockfile it has, and what it holds if no back end builds it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use toml::{Table, Value};
use walkdir::WalkDir;

use super::metadata::{self, Metadata, names_in, plain_name};
use crate::base::text::{self, pattern};

/// The top-level modules that serve only a project's own development.
pub const NOT_SHIPPED: &str = "setup|ez_setup|versioneer|conftest|noxfile|fabfile|run_?tests|tests?\
    |test_.*|.*_tests?|fuzz|fuzz_.*|.*_fuzzer|docs?|examples?|scripts|benchmarks?";
/// The lockfiles that list their packages by `name` and `version`, with the name of that list.
const LOCKFILES: [(&str, &str); 3] =
    [("pylock.toml", "packages"), ("poetry.lock", "package"), ("pdm.lock", "package")];
pub const REQUIREMENTS: &str = "requirements.txt";

static IS_NOT_SHIPPED: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^({NOT_SHIPPED})$")));

pub struct Source<'a> {
    checkout: &'a Path,
    pub folder: &'a str,
    pyproject: Table,
}

/// A project's `[build-system]`.
pub struct Backend {
    pub requires: Vec<String>,
    pub name: String,
    pub path: Vec<String>,
}

pub fn has_manifest(folder: &Path) -> bool {
    let has = |name: &&str| folder.join(name).is_file();
    ["pyproject.toml", "setup.py", "setup.cfg"].iter().any(has)
        || metadata::folder_in(folder).is_some()
}

/// The subfolder that goes on the import path, if the project is not built.
pub fn import_root(folder: &Path) -> &'static str {
    let holds_modules = |name: &&str| {
        let root = folder.join(name);
        // A folder with a manifest is a project of its own.
        !has_manifest(&root)
            && !root.is_symlink()
            && !root.join("__init__.py").exists()
            && !modules_in(&root).is_empty()
    };
    ["src", "lib", "python"].into_iter().find(holds_modules).unwrap_or_default()
}

/// Each top-level module in a folder, with the name of its file or folder.
pub fn modules_in(root: &Path) -> BTreeMap<String, String> {
    let module = |name: String| {
        let is_package = || root.join(&name).join("__init__.py").is_file();
        let module = match name.split_once('.') {
            Some((module, ending)) if ending == "py" || ending.ends_with(".so") => module,
            None if is_package() => &name,
            _ => return None,
        };
        (!IS_NOT_SHIPPED.is_match(module)).then(|| (module.to_owned(), name.clone()))
    };
    names_in(root).into_iter().filter_map(module).collect()
}

/// Whether a module in `root`, or one inside it, always imports `pkg_resources`.
pub fn imports_pkg_resources(root: &Path, module: &str) -> bool {
    static IMPORT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?m)^(?:import|from) pkg_resources\b"));
    let Some(name) = modules_in(root).remove(module) else { return false };
    let entries = WalkDir::new(root.join(name)).follow_root_links(false).into_iter().flatten();
    let mut names =
        entries.filter_map(|file| Some(file.path().strip_prefix(root).ok()?.to_str()?.to_owned()));
    names.any(|name| {
        name.ends_with(".py")
            && metadata::read(root, &name).is_ok_and(|code| IMPORT.is_match(&code))
    })
}

/// Joins two paths, either of which may be empty.
pub fn join(folder: &str, name: &str) -> String {
    Vec::from_iter([folder, name].into_iter().filter(|part| !part.is_empty())).join("/")
}

fn at<'a>(table: &'a Table, path: &str) -> Option<&'a Value> {
    let mut keys = path.split('/');
    let first = table.get(keys.next()?)?;
    keys.try_fold(first, |value, key| value.get(key))
}

fn strings(value: Option<&Value>) -> Vec<String> {
    value.and_then(|list| list.clone().try_into().ok()).unwrap_or_default()
}

fn read_table(checkout: &Path, folder: &str, name: &str) -> Result<Table> {
    let name = join(folder, name);
    text::parse_toml(&metadata::read(checkout, &name)?, &name)
}

impl<'a> Source<'a> {
    pub fn open(checkout: &'a Path, folder: &'a str) -> Result<Self> {
        Ok(Self { checkout, folder, pyproject: read_table(checkout, folder, "pyproject.toml")? })
    }

    pub fn read(&self, name: &str) -> Result<String> {
        metadata::read(self.checkout, &join(self.folder, name))
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.checkout.join(self.folder).join(name).is_file()
    }

    fn get(&self, path: &str) -> Option<&Value> {
        at(&self.pyproject, path)
    }

    pub fn has_project_table(&self) -> bool {
        self.get("project").is_some()
    }

    /// Whether the folder describes a package that a back end could build.
    pub fn is_package(&self) -> Result<bool> {
        let is_off = |path| self.get(path).and_then(Value::as_bool) == Some(false);
        let is_only_workspace = self.get("tool/uv/workspace").is_some() && !self.names_its_build();
        let is_published = metadata::folder_in(&self.checkout.join(self.folder)).is_some();
        let is_described = self.has_project_table()
            || ["tool/poetry", "tool/flit/metadata", "build-system/backend-path"]
                .iter()
                .any(|path| self.get(path).is_some())
            || self.has_file("setup.py")
            || self.read("setup.cfg")?.contains("[metadata]")
            || self
                .get("build-system/build-backend")
                .is_some_and(|name| !name.to_string().contains("setuptools"));
        let is_refused = is_off("tool/uv/package") || is_off("tool/poetry/package-mode");
        Ok(is_described && !is_refused && !is_only_workspace && !is_published)
    }

    /// Whether the project says how it is built. One that does not may be an application that never is.
    pub fn names_its_build(&self) -> bool {
        self.get("build-system").is_some() || self.has_file("setup.py")
    }

    pub fn backend(&self) -> Backend {
        let (tool, name) = match self.get("tool/poetry").is_some() && !self.names_its_build() {
            true => ("poetry-core", "poetry.core.masonry.api"),
            false => ("setuptools", "setuptools.build_meta:__legacy__"),
        };
        let named = self.get("build-system/build-backend").and_then(Value::as_str);
        let mut requires = strings(self.get("build-system/requires"));
        requires.extend(named.is_none().then(|| tool.to_owned()));
        let path = strings(self.get("build-system/backend-path"));
        Backend { requires, name: named.unwrap_or(name).to_owned(), path }
    }

    /// The metadata of a project that is not built, as far as its files give it.
    pub fn metadata(&self) -> Result<Metadata> {
        if let Some(published) = Metadata::of_wheel(&self.checkout.join(self.folder))? {
            return Ok(published);
        }
        let mut metadata = Metadata::parse(&self.read("PKG-INFO")?);
        let field =
            |key| self.get(&format!("project/{key}")).or(self.get(&format!("tool/poetry/{key}")));
        let word = |key| field(key).and_then(Value::as_str).map(String::from);
        metadata.name = word("name").unwrap_or(metadata.name);
        metadata.version = word("version").unwrap_or(metadata.version);
        metadata.scripts =
            field("scripts").and_then(|all| all.clone().try_into().ok()).unwrap_or_default();
        metadata.requirements.extend(strings(self.get("project/dependencies")));
        // Poetry's own syntax for ranges is not read. The versions come from its lockfile.
        let of_poetry = self.get("tool/poetry/dependencies").and_then(Value::as_table);
        for (name, about) in of_poetry.into_iter().flatten().filter(|(name, _)| *name != "python") {
            let extras = strings(about.get("extras")).join(",");
            let path = about.get("path").and_then(Value::as_str).map(|path| format!(" @ {path}"));
            let line = format!("{name}[{extras}]{}", path.unwrap_or_default());
            let is_optional = about.get("optional").and_then(Value::as_bool) == Some(true);
            metadata.requirements.extend((!is_optional).then_some(line));
        }
        Ok(metadata)
    }

    /// The project's folder, and those above it.
    fn ancestors(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        Path::new(self.folder).ancestors().filter_map(Path::to_str)
    }

    /// The folder of the `uv.lock` that covers the project, which may be its workspace's.
    pub fn folder_of_uv_lock(&self) -> Option<&'a str> {
        let name = plain_name(self.get("project/name")?.as_str()?);
        let has_member = |lock: Table| strings(at(&lock, "manifest/members")).contains(&name);
        self.ancestors().find(|folder| match *folder == self.folder {
            true => self.has_file("uv.lock"),
            false => read_table(self.checkout, folder, "uv.lock").is_ok_and(has_member),
        })
    }

    /// Whether uv may take some of the project's dependencies from other places than an index.
    pub fn has_uv_sources(&self) -> bool {
        let has_sources = |table: Table| at(&table, "tool/uv/sources").is_some();
        let read = |folder| read_table(self.checkout, folder, "pyproject.toml");
        self.has_project_table() && self.ancestors().any(|one| read(one).is_ok_and(has_sources))
    }

    /// The versions that the project locks: those that must be used, and those to use if they fit.
    pub fn locked(&self) -> Result<(Vec<String>, Vec<String>)> {
        let Some((file, list)) = LOCKFILES.iter().find(|(file, _)| self.has_file(file)) else {
            // Beside a package's own metadata, this file may be meant only for its development.
            let (pin, listed) = (
                pattern(r"(?m)^([\w.-]+)(?:\[.*\])? *== *([\w.!+]+)(?:[\s;]|$)"),
                self.read(REQUIREMENTS)?,
            );
            let pins = pin.captures_iter(&listed).map(|one| format!("{}=={}", &one[1], &one[2]));
            return Ok((Vec::new(), pins.collect()));
        };
        let lock = read_table(self.checkout, self.folder, file)?;
        let mut versions: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for package in lock.get(*list).and_then(Value::as_array).into_iter().flatten() {
            let field = |key| package.get(key).and_then(Value::as_str);
            let kind = package.get("source").and_then(|source| source.get("type")?.as_str());
            let is_local = kind == Some("directory")
                || package.get("directory").or(package.get("path")).is_some();
            if let Some((name, version)) = field("name").zip(field("version")).filter(|_| !is_local)
            {
                versions.entry(name).or_default().push(format!("{name}=={version}"));
            }
        }
        // A package has several versions if they depend on the platform or the interpreter.
        let (single, several): (Vec<_>, Vec<_>) =
            versions.into_values().partition(|all| all.len() == 1);
        Ok((single.concat(), several.concat()))
    }
}
