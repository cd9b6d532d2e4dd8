//! Finds the private access in a Rust reproducer that the compiler lets through.

use std::collections::BTreeSet;

use crate::base::text::pattern;
use crate::gate::access_check::{Source, Target, Violation, start};
use crate::syntax;

pub fn read(source: &Source, target: &Target) -> Option<Violation> {
    let includes =
        pattern(r#"(?:#\s*\[\s*path\s*=|\binclude!\s*\()\s*(?:concat!|r?#*"(?:/|[^"]*\.\.))"#);
    let include = includes
        .find(&source.uncommented)
        .filter(|found| !source.code[found.start()..].starts_with(' '));
    include
        .map(|found| (found.start(), "includes source from outside its folder".to_owned()))
        .or_else(|| hidden_item(source, target))
}

/// Finds a use of a `#[doc(hidden)]` item, which is public only because macros or tests need it.
fn hidden_item(source: &Source, target: &Target) -> Option<Violation> {
    const MARK: &str = "doc(hidden)";
    let sources: Vec<(String, String)> = target.sources(&[".rs"]).collect();
    if !sources.iter().any(|(_, text)| text.contains(MARK)) {
        return None;
    }
    let item = pattern(
        r"((?:#\[[^\]]*\]\s*)*)pub\s+(?:(?:const|async|unsafe|fn|mod|struct|enum|static|type|trait)\s+)*(\w+)",
    );
    let (mut hidden, mut shown) = (BTreeSet::new(), BTreeSet::new());
    for (path, text) in sources {
        for found in item.captures_iter(&syntax::mask(&path, &text)?.code) {
            if found[1].contains(MARK) { &mut hidden } else { &mut shown }
                .insert(found[2].to_owned());
        }
    }
    // A common name, such as `new`, more likely belongs to some other crate.
    let is_telling = |name: &str| name.contains('_') || name.len() > 6;
    let uses = pattern(r"(?:\.|::|[{,])\s*(\w+)");
    let found = uses.captures_iter(&source.code).find(|found| {
        hidden.contains(&found[1]) && !shown.contains(&found[1]) && is_telling(&found[1])
    })?;
    Some((
        start(&found),
        format!("uses `{}`, which the target hides from its documentation", &found[1]),
    ))
}
