//! Finds private access in a Solidity reproducer, other than through cheat codes.

use std::collections::BTreeSet;

use walkdir::WalkDir;

use super::declarations::{self, Contract};
use super::foundry::rewrite_imports;
use crate::base::files;
use crate::base::text::pattern;
use crate::gate::access_check::{Source, Target, Violation};
use crate::sandbox::MIB;

/// Finds a contract that inherits a concrete target contract, and so can call its internal functions and
/// write its storage. The target's own Echidna and Medusa suites may do that, since it is how they are written.
pub fn read(source: &Source, target: &Target) -> Option<Violation> {
    let mut heirs = declarations::contracts(&source.code);
    heirs.retain(|contract| !contract.bases.is_empty());
    let declaration = pattern(r"(?m)^\s*contract\s+(\w+)");
    let mut finished = BTreeSet::new();
    let is_script = |path: &str| path.split('/').any(|part| part == "script");
    for (_, text) in
        target.sources(&[".sol"]).filter(|(path, _)| !is_script(path) && !path.ends_with(".t.sol"))
    {
        finished.extend(declaration.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    let (copies, in_suites) = own_suites(target);
    if copies.contains(&without_paths(&source.text)) {
        heirs.retain(|contract| !in_suites.contains(&contract.name));
    }
    finished.extend(in_suites);
    heirs.iter().find_map(|heir| {
        let base = heir.bases.iter().find(|name| finished.contains(*name))?;
        Some((heir.offset, format!("derives from `{base}`, and so can write its storage")))
    })
}

/// A source without the paths of its imports, which change when a test is moved.
fn without_paths(text: &str) -> String {
    rewrite_imports(text, |_| Some(String::new()))
}

/// The reproducer's files that are copies of the target's, and the contracts in them that make up a property
/// suite which inherits something.
fn own_suites(target: &Target) -> (BTreeSet<String>, BTreeSet<String>) {
    let texts =
        target.own_files.values().map(|bytes| without_paths(&String::from_utf8_lossy(bytes)));
    let texts: BTreeSet<String> = texts.collect();
    if !texts.iter().any(|text| text.contains("echidna_") || text.contains("property_")) {
        return Default::default();
    }
    let entries = WalkDir::new(target.checkout).into_iter().flatten().filter(|entry| {
        entry.file_type().is_file() && entry.path().extension().is_some_and(|it| it == "sol")
    });
    let originals = entries.filter_map(|entry| files::read_input(entry.path(), 8 * MIB).ok());
    let originals = originals.map(|bytes| without_paths(&String::from_utf8_lossy(&bytes)));
    let copies: BTreeSet<String> = originals.filter(|text| texts.contains(text)).collect();
    let declared: Vec<Contract> = copies
        .iter()
        .flat_map(|text| declarations::contracts(&declarations::code_of(text)))
        .collect();
    let all: Vec<&Contract> = declared.iter().collect();
    let lineages = declared.iter().filter(|one| !one.is_for_forge).map(|one| one.lineage(&all));
    let suites = lineages.filter(|lineage| lineage.iter().any(|one| !one.properties.is_empty()));
    let names = suites.flatten().filter(|one| !one.bases.is_empty()).map(|one| one.name.clone());
    let names = names.collect();
    (copies, names)
}
