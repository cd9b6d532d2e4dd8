//! What each file of a target is for, as far as its path shows.

use std::path::Path;

use super::{areas, manifests};
use crate::record::Toolchain;
use crate::syntax::lists;

/// With `areas::NOT_SHIPPED`.
const MORE_NOT_SHIPPED: &str = "bench benchmark example doc spec __mocks__ __snapshots__";
const TOOL_SOURCES: &str = "tests.rs test.rs tests.py test.py test_* conftest.py noxfile.py \
    test.js tests.js test.mjs test.ts bench.js benchmark.js gulpfile.js gruntfile.js";
const TOOL_INFIXES: [&str; 8] =
    ["_test.", "_tests.", ".test.", ".spec.", ".test-d.", ".t.sol", ".s.sol", ".config."];
const PROSE_STEMS: &str = "readme* license* licence* copying* notice* authors* contributors* \
    contributing* changelog* changes history news todo security code_of_conduct codeowners citation";
const PROSE_EXTENSIONS: &str = "md markdown rst adoc pyi";
const TOOL_SETTINGS: &str = "tox.ini pytest.ini mypy.ini ruff.toml rustfmt.toml clippy.toml deny.toml \
    release.toml codecov.yml codecov.yaml mkdocs.yml appveyor.yml azure-pipelines.yml jenkinsfile \
    renovate.json biome.json slither.config.json dockerfile py.typed";
/// Languages that a package in another language may compile into itself.
const COMPILED: &str = "c h cc cpp cxx hpp pyx rs go zig vy";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role<'a> {
    Source,
    /// Source in another language, which is called under names that it does not show.
    Extension,
    /// The source of a dependency.
    Vendored,
    /// It says what a package depends on, or how it is built.
    Manifest,
    Data,
    /// Prose, a tool's settings or a script. It matters only if shipped code names it.
    Aside,
    /// A test, an example or the like, by this folder or file name in its path.
    /// It matters only if shipped code imports or names it.
    NotShipped(&'a str),
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Empty, or ends in `/`.
pub fn folder(path: &str) -> &str {
    &path[..path.len() - file_name(path).len()]
}

/// A README, a licence, a change log or the like.
pub fn is_about_the_project(name: &str) -> bool {
    let name = name.to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    lists(PROSE_STEMS, stem) && !lists("json toml yml yaml csv", extension)
}

/// `is_python_package` says whether a folder has an `__init__.py`.
pub fn of<'a>(
    path: &'a str,
    toolchain: Toolchain,
    is_python_package: impl Fn(&str) -> bool,
) -> Role<'a> {
    let mut end = 0;
    for part in folder(path).split_terminator('/') {
        end += part.len() + 1;
        let is_library = !part.contains("test")
            && end > part.len() + 1
            && is_python_package(&path[..end - part.len() - 1]);
        let is_marked = areas::NOT_SHIPPED.contains(&part) || lists(MORE_NOT_SHIPPED, part);
        if part.starts_with('.') || (is_marked && !is_library) {
            return Role::NotShipped(part);
        }
    }
    let name = file_name(path).to_lowercase();
    let is_tool = lists(TOOL_SOURCES, &name) || TOOL_INFIXES.iter().any(|part| name.contains(part));
    if is_tool && areas::is_source(Path::new(path)) && !manifests::is_manifest(&name) {
        return Role::NotShipped(file_name(path));
    }
    if_shipped(path, toolchain)
}

/// Whether a file is the target's own, and neither a test nor a dependency.
pub fn is_own_file(path: &str, toolchain: Toolchain) -> bool {
    !matches!(of(path, toolchain, |_| false), Role::NotShipped(_) | Role::Vendored)
}

/// The role of a file, wherever it lies and whether or not it is named like a test.
pub fn if_shipped(path: &str, toolchain: Toolchain) -> Role<'static> {
    let name = file_name(path).to_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let (own, vendors) = match toolchain {
        Toolchain::Cargo => ("rs", "vendor"),
        Toolchain::Python => ("py", ""),
        Toolchain::Node => ("js mjs cjs jsx ts mts cts tsx", "node_modules"),
        Toolchain::Foundry => ("sol", "lib dependencies node_modules"),
        Toolchain::Command => ("*", "vendor"),
    };
    let is_vendored = path.split_once('/').is_some_and(|(top, _)| lists(vendors, top));
    let is_source = areas::is_source(Path::new(path));
    let is_prose = lists(PROSE_EXTENSIONS, extension) || is_about_the_project(&name);
    // A Rust module may be called `build`, and a Python one `setup`.
    let is_module = is_source && folder(path).split('/').any(|part| part == "src");
    match () {
        _ if is_source && is_vendored => Role::Vendored,
        _ if manifests::is_manifest(&name) && !is_module => Role::Manifest,
        _ if name.starts_with('.') => Role::Aside,
        _ if is_source && lists(own, extension) => Role::Source,
        _ if is_source && lists(COMPILED, extension) => Role::Extension,
        _ if is_source || is_prose || is_vendored || lists(TOOL_SETTINGS, &name) => Role::Aside,
        _ if name.starts_with("requirements") || name.ends_with("requirements.txt") => Role::Aside,
        _ => Role::Data,
    }
}
