//! Finds the private access in a Go reproducer that the compiler lets through.

use crate::gate::access_check::{Source, Target, Violation};

pub fn read(source: &Source, _: &Target) -> Option<Violation> {
    let at = source.uncommented.find("\"unsafe\"").or_else(|| source.text.find("//go:linkname"))?;
    Some((at, "uses `unsafe`".to_owned()))
}
