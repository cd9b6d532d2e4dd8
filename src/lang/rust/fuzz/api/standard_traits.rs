//! Calls of the standard library's other traits, such as operators, `Debug` and `Iterator`.
//!
//! By convention they may panic, so they are fuzzed only under `--diff`, where the base revision shows
//! whether a panic is new.

use rustdoc_types::Path;

use super::catalogue::Catalogue;
use crate::lang::rust::fuzz::style::Style;

const FORMATS: [(&str, &str); 8] = [
    ("Debug", "?"),
    ("LowerHex", "x"),
    ("UpperHex", "X"),
    ("Binary", "b"),
    ("Octal", "o"),
    ("LowerExp", "e"),
    ("UpperExp", "E"),
    ("Pointer", "p"),
];

/// Whether a harness builds only the receiver, because the other argument is a formatter or a hasher.
pub fn takes_only_receiver(name: &str) -> bool {
    ["Display", "Hash"].contains(&name) || FORMATS.iter().any(|(own, _)| *own == name)
}

/// The call of a trait method, or `None` if outside code cannot call it. `arguments` start with the
/// receiver.
pub fn call(catalogue: &Catalogue, path: &Path, method: &str, arguments: &str) -> Option<String> {
    let [_, module, .., name] = &catalogue.api.paths.get(&path.id)?.path[..] else { return None };
    let drain = |items: String| {
        format!("Iterator::take({items}, 10_000).for_each(|item| _ = std::hint::black_box(item))")
    };
    Some(match (name.as_str(), method, FORMATS.iter().find(|(own, _)| own == name)) {
        (.., Some((_, style))) => {
            format!(
                r#"std::fmt::write(&mut String::new(), format_args!("{{:{style}}}", {arguments}))"#
            )
        }
        ("Drop", ..) => return None,
        ("Hash", ..) => {
            format!("std::hash::Hash::hash({arguments}, &mut std::hash::DefaultHasher::new())")
        }
        (_, "into_iter", _) if catalogue.style == Style::Owned => {
            format!("IntoIterator::into_iter({arguments})")
        }
        (_, "next" | "into_iter", _) => drain(format!("IntoIterator::into_iter({arguments})")),
        (_, "next_back", _) => drain(format!("Iterator::rev({arguments})")),
        // The target type cannot be inferred from the call, so it is written out.
        ("AsRef" | "AsMut" | "Borrow" | "BorrowMut" | "Into", ..) => {
            let wanted = catalogue.spell(super::types::type_arguments(path).first()?)?;
            format!("std::{module}::{name}::<{wanted}>::{method}({arguments})")
        }
        _ => format!("std::{module}::{name}::{method}({arguments})"),
    })
}
