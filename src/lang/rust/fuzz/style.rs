//! The ways in which a harness can build its arguments. Each is a search of its own.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text;
use crate::record::Files;

/// Matches a use of the module of values that own memory.
static USE: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"(?:^|[^\w:])owned::(?:attempt|Item|Source|callback)"));
const MODULE: &str = include_str!("../support/owned.rs");
/// The module's reader.
pub const SOURCE: &str = "owned::Source";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Style {
    #[default]
    Plain,
    /// The second best constructor of each argument, the second type for a bound, and a recursive type to
    /// deserialize into.
    Other,
    /// Items that own memory, callbacks that panic, and iterators and readers that misreport a length. Panics
    /// are caught, and only memory errors count.
    Owned,
}

impl Style {
    /// What ends the name of a search in this style.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Plain => "",
            Self::Other => " (built another way)",
            Self::Owned => " (for memory errors)",
        }
    }

    pub fn of(search: &str) -> Self {
        [Self::Other, Self::Owned]
            .into_iter()
            .find(|style| search.ends_with(style.suffix()))
            .unwrap_or_default()
    }

    /// The type that an unconstrained parameter becomes.
    pub fn item_type(self) -> &'static str {
        if self == Self::Owned { "owned::Item" } else { "u8" }
    }
}

/// If `code` uses the module, adds that to a program's files and returns its declaration.
pub fn add_module(code: &str, files: &mut Files) -> &'static str {
    if !USE.is_match(code) {
        return "";
    }
    files.insert("owned.rs".to_owned(), MODULE.into());
    "mod owned;\n\n"
}

/// The files of a harness, given its main one. The declaration goes last, so that lines keep their numbers.
pub fn harness_files(main: String, mut files: Files) -> Files {
    let declaration = add_module(&main, &mut files);
    files.insert(super::binary::MAIN_FILE.to_owned(), (main + declaration).into_bytes());
    files
}
