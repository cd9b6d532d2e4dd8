//! Which definitions a reproducer names, and which its witness patch changes.

use std::path::Path;

use indexmap::IndexSet;

use crate::base::files;
use crate::record::Reproducer;
use crate::sandbox::MIB;
use crate::syntax::{self, Definition, Kind};

const MOST_NAMES: usize = 40;
const LARGEST_FILE: u64 = 4 * MIB;

/// Returns the names that the reproducer's source uses but does not define, latest first.
pub fn named_by(reproducer: &Reproducer) -> Vec<String> {
    let Some(entry) = reproducer.spec.caller() else { return Vec::new() };
    let source = String::from_utf8_lossy(reproducer.file(entry));
    let definitions = syntax::definitions(entry, &source);
    let own =
        definitions.iter().filter(|one| one.kind == Kind::Function).flat_map(|one| &one.names);
    let mut used: IndexSet<&String> =
        definitions.iter().rev().flat_map(|one| &one.references).collect();
    for name in own {
        used.shift_remove(name);
    }
    used.into_iter().take(MOST_NAMES).cloned().collect()
}

/// Returns the definitions in `paths` that a patch changes, and the definitions in those files that use them.
pub fn of_patch([before, after]: [&Path; 2], paths: &[String]) -> [Vec<String>; 2] {
    let (mut patched, mut users) = (IndexSet::new(), IndexSet::new());
    for path in paths {
        let [old, new] = [before, after].map(|root| {
            let bytes = files::read_inside(root, path, LARGEST_FILE).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        let definitions = syntax::definitions(path, &new);
        let Some(differences) = syntax::differences(path, &old, &new) else {
            patched.insert(path.clone());
            continue;
        };
        let mut reached = IndexSet::new();
        for difference in differences.iter().filter(|one| !one.is_import) {
            let holder = difference.definition.and_then(|index| definitions.get(index));
            let names = holder.map(|one| names_of(one, &definitions)).unwrap_or_default();
            // A constant never appears on a stack, so the definitions that use it count as changed.
            if let Some(value) = holder.filter(|one| one.kind == Kind::Value) {
                let readers = definitions.iter().filter(|one| uses(one, &value.names));
                reached.extend(readers.flat_map(|one| names_of(one, &definitions)));
            }
            patched.extend(names.is_empty().then(|| path.clone()));
            reached.extend(names);
        }
        patched.extend(reached.iter().cloned());
        let (own, mut next) = (reached.len(), 0);
        while let Some(name) = reached.get_index(next).filter(|_| next < MOST_NAMES).cloned() {
            let callers = definitions.iter().filter(|one| one.references.contains(&name));
            reached.extend(callers.flat_map(|one| names_of(one, &definitions)));
            next += 1;
        }
        users.extend(reached.into_iter().skip(own));
    }
    [patched, users].map(|names| names.into_iter().take(MOST_NAMES).collect())
}

fn uses(definition: &Definition, names: &[String]) -> bool {
    names.iter().any(|name| definition.references.contains(name))
}

/// Returns the names under which a definition may appear: its own, those of the enclosing
/// functions, and its type's if it runs implicitly, as a constructor does.
fn names_of(definition: &Definition, all: &[Definition]) -> Vec<String> {
    let outer = std::iter::successors(Some(definition), |inner| all.get(inner.parent?));
    let is_implicit = outer.clone().any(|one| one.is_implicit);
    let stands_for_it = |(depth, one): &(usize, &Definition)| match one.kind {
        Kind::Function | Kind::Value => true,
        Kind::Type => *depth == 0 || is_implicit,
        _ => false,
    };
    let names = outer.enumerate().filter(stands_for_it).filter_map(|(_, one)| one.name());
    names.map(String::from).collect()
}

#[test]
fn a_patch_is_known_by_what_it_changes_and_what_uses_that() {
    let source = "LIMIT = 1\nclass Box:\n    def __init__(self):\n        self.size = 2\n\
        def inner():\n    return 3\ndef outer():\n    return inner()\ndef capped():\n    return LIMIT\n";
    let (before, after) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    files::write(&before.path().join("a.py"), source).unwrap();
    for (number, expected) in
        [("1", ["capped LIMIT", ""]), ("2", ["__init__ Box", ""]), ("3", ["inner", "outer"])]
    {
        files::write(&after.path().join("a.py"), source.replace(number, "9")).unwrap();
        let found = of_patch([before.path(), after.path()], &["a.py".to_owned()]);
        assert_eq!(found.map(|names| names.join(" ")), expected);
    }
}
