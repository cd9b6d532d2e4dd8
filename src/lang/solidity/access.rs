//! Finds private access in a Solidity reproducer, other than through cheat codes.

use std::collections::BTreeSet;

use crate::base::text::pattern;
use crate::gate::access_check::{Source, Target, Violation, start};

/// Finds a contract that inherits a concrete target contract, and so can call its internal functions and
/// write its storage.
pub fn read(source: &Source, target: &Target) -> Option<Violation> {
    let heirs = pattern(r"\bcontract\s+\w+\s+is\s+([^{]*)\{");
    let declaration = pattern(r"(?m)^\s*contract\s+(\w+)");
    let mut finished = BTreeSet::new();
    for (_, text) in target
        .sources(&[".sol"])
        .filter(|(path, _)| !path.starts_with("script/") && !path.ends_with(".t.sol"))
    {
        finished.extend(declaration.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    heirs.captures_iter(&source.code).find_map(|found| {
        let base = found[1]
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .find(|word| finished.contains(*word))?;
        Some((start(&found), format!("derives from `{base}`, and so can write its storage")))
    })
}
