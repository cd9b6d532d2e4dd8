//! Whether a target has `unsafe` code, and so is fuzzed under AddressSanitizer.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

use super::{Project, source};
use crate::base::{files, text};
use crate::record::source::NOT_SHIPPED;
use crate::sandbox::MIB;

static UNSAFE: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"\bunsafe\s*(?:\{|fn\b)"));
static UNINITIALISED: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"\b(?:set_len|assume_init|spare_capacity_mut|uninit)"));

pub fn has_unsafe(checkout: &Path, file: &str) -> bool {
    has(&UNSAFE, checkout, file)
}

/// The numbers of a file's lines that start `unsafe` code.
pub fn unsafe_lines(checkout: &Path, file: &str) -> Vec<usize> {
    let bytes = files::read_inside(checkout, file, 4 * MIB).unwrap_or_default();
    let code = source::mask(&String::from_utf8_lossy(&bytes));
    (1..).zip(code.lines()).filter(|(_, line)| UNSAFE.is_match(line)).map(|(at, _)| at).collect()
}

fn has(code: &Regex, checkout: &Path, file: &str) -> bool {
    let bytes = files::read_inside(checkout, file, 4 * MIB).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    code.is_match(&text) && code.is_match(&source::mask(&text))
}

impl Project {
    /// Whether the fuzzing build has AddressSanitizer.
    pub fn is_sanitized(&self) -> bool {
        *self.is_sanitized.get_or_init(|| self.rust.has_sanitizer() && self.ships(&UNSAFE))
    }

    pub fn uses_uninitialised_memory(&self) -> bool {
        self.ships(&UNINITIALISED)
    }

    fn ships(&self, code: &Regex) -> bool {
        let checkout = &self.pinned().checkout;
        self.packages.iter().any(|package| {
            let ships = |entry: &walkdir::DirEntry| {
                entry.depth() != 1 || !NOT_SHIPPED.iter().any(|name| entry.file_name() == *name)
            };
            let entries = WalkDir::new(checkout.join(&package.path)).into_iter();
            let mut names = entries.filter_entry(ships).flatten().filter_map(|entry| {
                Some(entry.path().strip_prefix(checkout).ok()?.to_str()?.to_owned())
            });
            names.any(|name| name.ends_with(".rs") && has(code, checkout, &name))
        })
    }
}
