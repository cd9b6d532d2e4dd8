//! Finds test files, and the other test files that each imports.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use super::source_file::{ABSTRACT, SourceFile};
use crate::base::text;
use crate::lang::solidity::foundry::{Layout, TESTS, imports, rewrite_imports};
use crate::record::Files;

/// Test files by their paths from the project's root.
pub struct Tests(BTreeMap<String, SourceFile>);

impl Tests {
    pub fn of_target(checkout: &Path, layout: &Layout) -> Self {
        let paths = WalkDir::new(checkout).into_iter().flatten().filter_map(|entry| {
            Some(entry.path().strip_prefix(checkout).ok()?.to_str()?.to_owned())
        });
        let tests = paths.filter(|path| path.ends_with(".sol") && layout.is_test(path));
        Self(tests.map(|path| (path.clone(), SourceFile::read(checkout, &path))).collect())
    }

    /// The tests of a suite, whose files are keyed by their paths in `test/`.
    pub fn of_suite(suite: &Files) -> Self {
        let file = |(name, bytes): (&String, &Vec<u8>)| {
            (format!("{TESTS}/{name}"), SourceFile::new(bytes))
        };
        Self(suite.iter().map(file).collect())
    }

    /// The files with a contract that has, or may inherit, a fuzz or invariant test.
    pub fn with_properties(&self) -> Vec<&str> {
        let property = text::pattern(r"\bfunction\s+(?:invariant|statefulFuzz|test\w*\s*\(\s*\w)");
        let has_property = |(file, source): &(&String, &SourceFile)| {
            let needed = self.needed_by(file).into_iter().map(|other| &self.0[other]);
            source.concrete_contracts().any(|contract| {
                let is_base = |other: &SourceFile| {
                    contract.references.iter().any(|base| other.declares(ABSTRACT, base))
                };
                property.is_match(&source.code)
                    || needed.clone().any(|other| property.is_match(&other.code) && is_base(other))
            })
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
            for other in imports(&self.0[file].text).filter_map(|path| self.resolve(file, path)) {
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
            let new_path = |import: &str| match self.resolve(file, import) {
                Some(other) if has_to_move(file) || has_to_move(other) => {
                    Some(format!("{TESTS}/{}", place(other)))
                }
                _ => has_to_move(file).then(|| from_root(file, import)),
            };
            (place(file).to_owned(), rewrite_imports(&self.0[file].text, new_path).into_bytes())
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
    let tests =
        Tests(files.map(|(name, text)| (name.to_owned(), SourceFile::new(text.as_bytes()))).into());
    let carried = tests.with_imports("src/test/A.t.sol");
    assert_eq!(carried.len(), 2);
    assert_eq!(
        carried["src/test/A.t.sol"],
        b"import 'src/Pool.sol'; import 'test/src/test/B.sol'; import 'std/Test.sol';"
    );
}

#[test]
fn a_file_has_properties_if_a_concrete_contract_has_or_inherits_one() {
    let files = [
        ("Base.sol", "abstract contract Base { function invariant_a() public {} }"),
        ("Heir.sol", "import './Base.sol'; contract Heir is Base {}"),
        ("Plain.sol", "import './Base.sol'; contract Plain { /* function test_b(uint8 c) */ }"),
        ("Unparsed.sol", "contract ? Own {{ function test_b(uint8 c) public {}"),
    ];
    let tests = Tests::of_suite(&files.map(|(name, text)| (name.to_owned(), text.into())).into());
    assert_eq!(tests.with_properties(), ["test/Heir.sol", "test/Unparsed.sol"]);
}
