//! What a C or C++ project's files are, as far as their paths show.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

use crate::base::{files, text};
use crate::syntax::lists;

/// The folder inside a project to which CMake and Meson write.
pub const BUILD_FOLDER: &str = "stakeout-build";
const LARGEST_SOURCE: u64 = 16 << 20;

static NOT_SHIPPED: LazyLock<Regex> = LazyLock::new(|| {
    let either =
        r"(unit|self)?test(s|ing|suite)?|examples?|bench(es|marks?)?|(oss)?fuzz(ers?|ing)?";
    let folder = format!(r"(^|[/_.-])({either}|samples?|demos?|docs?|regress\w*)([_.-][^/]*)?/");
    text::pattern(&format!(r"(?i){folder}|(^|[/_.-])({either})\d*[_.-][^/]*$|(^|/)\.[^/]+/"))
});
static VENDORED: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(r"(?i)(^|/)(vendor|(third|3rd)[_-]?party|_?deps|extern(als?)?|subprojects)/")
});
static PRIVATE: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(r"(?i)(^|[/_-])(internal|private|priv|impl|detail)s?([/_.-]|$)")
});

fn has_extension(path: &Path, extensions: &str) -> bool {
    path.extension().and_then(|end| end.to_str()).is_some_and(|end| lists(extensions, end))
}

pub fn is_header(path: &Path) -> bool {
    has_extension(path, "h hh hpp hxx")
}

pub fn is_source(path: &Path) -> bool {
    has_extension(path, "c s S") || is_cpp_source(path)
}

pub fn is_cpp_source(path: &Path) -> bool {
    has_extension(path, "cc cpp cxx c++ C")
}

/// Whether a file in `project` is not a test, an example or the like.
pub fn ships(project: &Path, file: &Path) -> bool {
    !is_marked(&NOT_SHIPPED, project, file)
}

pub fn is_vendored(project: &Path, file: &Path) -> bool {
    is_marked(&VENDORED, project, file)
}

pub fn is_private(project: &Path, file: &Path) -> bool {
    is_marked(&PRIVATE, project, file)
}

/// Looks for a mark in the part of a file's path that it does not share with the project's.
fn is_marked(mark: &Regex, project: &Path, file: &Path) -> bool {
    let inside = project.ancestors().find_map(|folder| file.strip_prefix(folder).ok());
    mark.is_match(&inside.unwrap_or(file).to_string_lossy())
}

/// The files under a folder, in order, without those that a build wrote to its own folder.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let walk = WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| entry.file_name() != BUILD_FOLDER).flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

/// Joins two paths, and removes `.` and `..` without looking at the disk.
pub fn resolve(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    folder.join(path).components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
        plain
    })
}

/// Reads a file that must be under `root`. It is empty if it is elsewhere or cannot be read.
pub fn read(root: &Path, file: &Path) -> Vec<u8> {
    let inside = file.strip_prefix(root).ok().and_then(Path::to_str);
    inside.and_then(|name| files::read_inside(root, name, LARGEST_SOURCE).ok()).unwrap_or_default()
}

pub fn read_text(root: &Path, file: &Path) -> String {
    String::from_utf8_lossy(&read(root, file)).into_owned()
}

/// Whether a source file defines a function of this name.
pub fn defines(source: &str, function: &str) -> bool {
    let definition = || text::pattern(&format!(r"(?m)^[\w \t\x22]*\b{function}\s*\([^;{{}}]*\{{"));
    source.contains(function) && definition().is_match(source)
}

#[test]
fn tests_and_examples_do_not_ship_but_words_that_contain_them_do() {
    let ships = |file: &str| ships(Path::new("/tests/p"), &Path::new("/tests/p").join(file));
    for file in ["a.c", "src/sample.c", "fuzzy.c", "latest/contest.c", "document/doc.c"] {
        assert!(ships(file), "{file}");
    }
    for file in ["tests.c", "a_test.cc", "test2.c", "fuzzing/a.c", "x/unit-tests/a.c", ".ci/a.c"] {
        assert!(!ships(file), "{file}");
    }
}
