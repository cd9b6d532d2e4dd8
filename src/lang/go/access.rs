//! Finds the private access in a Go reproducer that the compiler lets through.

use crate::base::text::pattern;
use crate::gate::access_check::{Source, Target, Violation, start};

pub fn read(source: &Source, _: &Target) -> Option<Violation> {
    let find = |text: &str, rule: &str, what: &str| {
        Some((start(&pattern(rule).captures(text)?), what.to_owned()))
    };
    let imports_c = r#"(?m)^\s*(?:import[\s(]*)?(["`]C["`])\s*\)?\s*$"#;
    find(&source.uncommented, r#"["`]unsafe["`]"#, "uses `unsafe`")
        .or_else(|| find(&source.text, "//go:linkname", "uses `unsafe`"))
        .or_else(|| find(&source.uncommented, imports_c, "calls C"))
        .or_else(|| find(&source.text, r"(?m)(?:^//|/\*)line \S+:\d", "renames its own file"))
        .or_else(|| {
            source.breaks(&[
                (r"\breflect\.NewAt\b", "uses `unsafe`"),
                (r"\bdebug\.SetMax(?:Stack|Threads)\b", "lowers one of the runtime's limits"),
            ])
        })
}
