//! Writes a reproducer's source: the failing calls and the harmless ones, with no use of the fuzzing
//! engine.

use super::failure::Failure;
use super::runner::{Oracle, Use};
use super::value::{Call, Case};
use crate::base::text;

/// The text that a reproducer prints for a failed round trip.
pub const COMES_BACK: &str = "comes back as";
pub const REPEATS: &str = "the ids repeat";
pub const IDS: usize = 8;
pub const MOST_ITEMS: usize = 100;
const CONTROL: &str = "With the argument `control`, the calls are harmless.";

pub struct Program<'a> {
    pub oracle: &'a Oracle,
    pub failure: &'a Failure,
    pub imported: &'a [String],
    pub failing: Run,
    pub control: Run,
}

/// A case, and what is known of how its results are used.
#[derive(Clone, Default, PartialEq)]
pub struct Run {
    pub case: Case,
    pub uses: Vec<Use>,
}

impl From<Case> for Run {
    fn from(case: Case) -> Self {
        Self { case, uses: Vec::new() }
    }
}

/// The comment lines with which a reproducer starts.
pub fn heading(invariant: &str) -> [String; 2] {
    let invariant = text::one_line(invariant, 300).replace(['\u{2028}', '\u{2029}'], " ");
    [format!("This should hold: {invariant}."), CONTROL.to_owned()]
}

impl Run {
    /// Each call, how its result is used, and whether the later calls are methods of that result.
    pub fn steps(&self) -> impl Iterator<Item = (&Call, Use, bool)> {
        let has_subject = self.case.iter().any(|call| call.name.is_method());
        self.case.iter().enumerate().map(move |(at, call)| {
            (call, self.uses.get(at).copied().unwrap_or(Use::Plain), has_subject && at == 0)
        })
    }
}

/// Writes an ASCII-only string literal that is valid in both Python and JavaScript. The two escape a
/// character above U+FFFF differently, so `beyond_16_bits` writes that escape.
pub fn quoted(text: &str, beyond_16_bits: fn(u32) -> String) -> String {
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' | '\n' | '\r' | '\t' => character.escape_default().to_string(),
        ' '..='~' => character.to_string(),
        ..='\u{ffff}' => format!("\\u{:04x}", u32::from(character)),
        _ => beyond_16_bits(character.into()),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

pub fn digits(text: &str) -> String {
    text.chars().filter(|character| character.is_ascii_digit() || *character == '-').collect()
}

pub fn is_identifier(word: &str) -> bool {
    word.chars().all(|character| character.is_alphanumeric() || character == '_')
        && word.starts_with(|character: char| !character.is_numeric())
}

pub fn indented(lines: &[String], indent: &str) -> String {
    lines.iter().map(|line| format!("{indent}{line}\n")).collect()
}

/// `start + middle + end`, without the parts that are empty.
pub fn joined(start: String, middle: String, end: String) -> String {
    let parts = [start, middle, end].into_iter().filter(|part| part != "\"\"");
    parts.collect::<Vec<_>>().join(" + ")
}

#[test]
fn text_from_a_target_stays_text() {
    let written = quoted("\"\\\n\0é\u{2028}😀", |code| format!("<{code:x}>"));
    assert_eq!(written, r#""\"\\\n\u0000\u00e9\u2028<1f600>""#);
    assert!(is_identifier("é_1") && !is_identifier("") && !is_identifier("a()"));
}
