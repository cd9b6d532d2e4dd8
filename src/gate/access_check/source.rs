//! A reproducer's source with its comments and strings blanked, and the target's sources to look in.

use std::path::Path;

use regex::Captures;
use walkdir::WalkDir;

use super::Violation;
use crate::base::files;
use crate::base::text::pattern;
use crate::lang;
use crate::record::source::may_ship;
use crate::record::{Files, ProjectId};
use crate::syntax::{self, Kind, Masked, lists};

const LARGEST_SOURCE: u64 = 8 << 20;

pub struct Source {
    pub text: String,
    /// The text with its comments blanked. Byte offsets are unchanged.
    pub uncommented: String,
    /// The text with its comments and the contents of its strings blanked.
    pub code: String,
}

impl Source {
    /// `None` if there is no grammar for the extension of `path`.
    pub fn new(path: &str, text: String) -> Option<Self> {
        let Masked { uncommented, code } = syntax::mask(path, &text)?;
        Some(Self { text, uncommented, code })
    }

    /// Returns the violation for the first rule that matches the code.
    /// A rule is a pattern and its description.
    pub fn breaks(&self, rules: &[(&str, &str)]) -> Option<Violation> {
        rules.iter().find_map(|(rule, what)| {
            let found = pattern(rule).captures(&self.code)?;
            Some((start(&found), (*what).to_owned()))
        })
    }
}

/// Returns the offset of a match's first group, or else of the whole match.
/// A pattern may include leading context.
pub fn start(found: &Captures) -> usize {
    found.get(1).unwrap_or(found.get_match()).start()
}

pub struct Target<'a> {
    pub checkout: &'a Path,
    pub project: ProjectId,
    /// The reproducer's files.
    pub own_files: &'a Files,
}

impl Target<'_> {
    /// The path and text of each file that ships and has one of these endings.
    pub fn sources(&self, endings: &'static [&str]) -> impl Iterator<Item = (String, String)> {
        let vendored = lang::conventions(self.project.toolchain).vendored;
        let is_shipped = move |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_vendored = entry.depth() == 1 && lists(vendored, &name);
            entry.depth() == 0 || (may_ship(&name) && !is_vendored)
        };
        let entries = WalkDir::new(self.checkout.join(&self.project.folder))
            .into_iter()
            .filter_entry(is_shipped)
            .flatten();
        entries.filter(|entry| entry.file_type().is_file()).filter_map(move |entry| {
            let name = entry.path().strip_prefix(self.checkout).ok()?.to_str()?;
            endings.iter().find(|ending| name.ends_with(**ending))?;
            let bytes = files::read_input(entry.path(), LARGEST_SOURCE).ok()?;
            Some((name.to_owned(), String::from_utf8_lossy(&bytes).into_owned()))
        })
    }

    /// Whether the target has a function of this name.
    pub fn defines(&self, endings: &'static [&str], name: &str) -> bool {
        self.sources(endings).filter(|(_, text)| text.contains(name)).any(|(path, text)| {
            let mut definitions = syntax::definitions(&path, &text).into_iter();
            definitions.any(|one| one.kind == Kind::Function && one.name() == Some(name))
        })
    }

    /// Returns a violation for the earliest of `names` that also occurs in the target.
    /// Each comes with its offset.
    pub fn first_private(
        &self,
        endings: &'static [&str],
        names: Vec<(usize, &str)>,
    ) -> Option<Violation> {
        let first_use: std::collections::HashMap<&str, usize> =
            names.into_iter().rev().map(|(at, name)| (name, at)).collect();
        if first_use.is_empty() {
            return None;
        }
        let in_file = |(path, text): (String, String)| {
            let words = [&path, &text]
                .into_iter()
                .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
            words
                .filter_map(|word| {
                    Some((*first_use.get(word)?, format!("uses the private name `{word}`")))
                })
                .min()
        };
        self.sources(endings).filter_map(in_file).min()
    }
}
