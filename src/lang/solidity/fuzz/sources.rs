//! Finds test files, and the other test files that each imports.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use crate::base::{files, text};
use crate::lang::solidity::foundry::{Layout, TESTS, imports};
use crate::record::Files;

const LARGEST_SOURCE: u64 = 4 << 20;

/// Reads a source file. The text is empty if the file cannot be read.
pub fn read(checkout: &Path, file: &str) -> String {
    let bytes = files::read_inside(checkout, file, LARGEST_SOURCE).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Test files by their paths from the project's root.
pub struct Tests(BTreeMap<String, String>);

impl Tests {
    pub fn of_target(checkout: &Path, layout: &Layout) -> Self {
        let paths = WalkDir::new(checkout).into_iter().flatten().filter_map(|entry| {
            Some(entry.path().strip_prefix(checkout).ok()?.to_str()?.to_owned())
        });
        let tests = paths.filter(|path| path.ends_with(".sol") && layout.is_test(path));
        Self(tests.map(|path| (path.clone(), read(checkout, &path))).collect())
    }

    /// The tests of a suite, whose files are keyed by their paths in `test/`.
    pub fn of_suite(suite: &Files) -> Self {
        let file = |(name, bytes): (&String, &Vec<u8>)| {
            (format!("{TESTS}/{name}"), String::from_utf8_lossy(bytes).into_owned())
        };
        Self(suite.iter().map(file).collect())
    }

    /// The files with a contract that has, or may inherit, a fuzz or invariant test.
    pub fn with_properties(&self) -> Vec<&str> {
        let property = text::pattern(r"\bfunction\s+(?:invariant|statefulFuzz|test\w*\s*\(\s*\w)");
        let contract = text::pattern(r"(?m)^\s*contract\s+\w+([^{]*)\{");
        let has_property = |(file, source): &(&String, &String)| {
            let bases = contract.captures_iter(source).map(|found| found[1].to_owned());
            let bases = bases.collect::<Vec<_>>().join(" ");
            let is_base = |other: &str| {
                let mut names = bases.split(|c: char| !c.is_alphanumeric() && c != '_');
                names.any(|name| {
                    !name.is_empty() && other.contains(&format!("abstract contract {name} "))
                })
            };
            let mut others = self.needed_by(file).into_iter().map(|other| &self.0[other]);
            contract.is_match(source)
                && (property.is_match(source)
                    || others.any(|other| property.is_match(other) && is_base(other)))
        };
        self.0.iter().filter(has_property).map(|(file, _)| file.as_str()).collect()
    }

    /// The test file that an import names. A remapping may stand for the first part of its path.
    fn resolve(&self, from: &str, import: &str) -> Option<&str> {
        if let Some((file, _)) = self.0.get_key_value(&from_root(from, import)) {
            return Some(file);
        }
        let remapped = format!("{TESTS}/{}", import.split_once('/')?.1);
        self.0
            .get_key_value(&remapped)
            .filter(|_| !import.starts_with('.'))
            .map(|(file, _)| &**file)
    }

    /// The file itself, and the test files that it imports, however indirectly.
    fn needed_by(&self, file: &str) -> Vec<&str> {
        let mut needed: Vec<&str> =
            self.0.get_key_value(file).map(|(file, _)| &**file).into_iter().collect();
        let mut next = 0;
        while let Some(&file) = needed.get(next) {
            let source = &self.0[file];
            for other in
                imports(source).into_iter().filter_map(|path| self.resolve(file, &source[path]))
            {
                if !needed.contains(&other) {
                    needed.push(other);
                }
            }
            next += 1;
        }
        needed
    }

    /// A file and the test files that it needs, by their paths in `test/`. Imports are rewritten for files
    /// that move there.
    pub fn with_imports(&self, file: &str) -> Files {
        let carried = |file: &str| {
            let mut source = self.0[file].clone();
            for range in imports(&source).into_iter().rev() {
                let import = source[range.clone()].to_owned();
                match self
                    .resolve(file, &import)
                    .filter(|other| has_to_move(file) || has_to_move(other))
                {
                    Some(other) => {
                        source.replace_range(range, &format!("{TESTS}/{}", place(other)))
                    }
                    None if has_to_move(file) => {
                        source.replace_range(range, &from_root(file, &import))
                    }
                    None => {}
                }
            }
            (place(file).to_owned(), source.into_bytes())
        };
        self.needed_by(file).into_iter().map(carried).collect()
    }
}

/// A test file's path in `test/`.
pub fn place(file: &str) -> &str {
    file.strip_prefix(TESTS).and_then(|rest| rest.strip_prefix('/')).unwrap_or(file)
}

fn has_to_move(file: &str) -> bool {
    place(file) == file
}

fn from_root(importer: &str, import: &str) -> String {
    if !import.starts_with('.') {
        return import.to_owned();
    }
    let mut path = PathBuf::from(importer);
    path.pop();
    for part in Path::new(import).components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            Component::Normal(name) => path.push(name),
            _ => {}
        }
    }
    path.to_string_lossy().into_owned()
}

#[test]
fn a_test_from_another_folder_takes_its_imports_along() {
    let files = [
        ("src/test/A.t.sol", "import '../Pool.sol'; import './B.sol'; import 'std/Test.sol';"),
        ("src/test/B.sol", "import './A.t.sol';"),
        ("src/test/Unused.sol", ""),
    ];
    let tests = Tests(files.map(|(name, text)| (name.to_owned(), text.to_owned())).into());
    let carried = tests.with_imports("src/test/A.t.sol");
    assert_eq!(carried.len(), 2);
    assert_eq!(
        carried["src/test/A.t.sol"],
        b"import 'src/Pool.sol'; import 'test/src/test/B.sol'; import 'std/Test.sol';"
    );
}
