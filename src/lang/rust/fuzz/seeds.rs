//! Starting points for the search, taken from the target's own literals and sample files.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

use crate::fuzz::spread;

pub const LONGEST_INPUT: usize = 4096;
const LARGEST_SOURCE: u64 = 1 << 20;
const MOST_FILES: usize = 2000;
const MOST_LITERALS: usize = 400;
const MOST_SAMPLES: usize = 100;
const MOST_EXTREMES: usize = 200;
const LONGEST_WORD: usize = 32;
const NOT_SAMPLES: [&str; 5] = ["rs", "md", "lock", "orig", "sh"];

/// Matches a raw string, a character (which may be a quote), a string, or a list of bytes.
static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    let byte = r"(?:0x[0-9a-fA-F]{1,2}|\d{1,3}|b'[^\\']')";
    let source = format!(
        r##"(?s)r#"(.*?)"#|'(?:\\.|[^\\'])'|"((?:[^"\\]|\\.)*)"|\[\s*({byte}(?:\s*,\s*{byte})+)\s*,?\s*\]"##
    );
    crate::base::text::pattern(&source)
});

#[derive(Debug, Default)]
pub struct Seeds {
    /// Whole inputs.
    pub inputs: Vec<Vec<u8>>,
    /// Short pieces for libFuzzer's dictionary.
    pub words: Vec<Vec<u8>>,
}

impl Seeds {
    pub fn add_literals_of(&mut self, source: &str) {
        // Read line by line: a patch may cut a string in half, which would swap strings and code from there
        // on.
        let literals = source.lines().flat_map(literals).filter(|literal| !literal.is_empty());
        for literal in literals.filter(|one| one.len() <= LONGEST_INPUT).take(MOST_LITERALS) {
            self.words.extend((literal.len() <= LONGEST_WORD).then(|| literal.clone()));
            self.inputs.push(literal);
        }
    }
}

pub fn harvest(checkout: &Path, package: &str) -> Seeds {
    let mut literals = BTreeSet::new();
    let mut samples = Vec::new();
    let entries = WalkDir::new(checkout.join(package)).sort_by_file_name().into_iter().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_file()).take(MOST_FILES) {
        let size = entry.metadata().map_or(u64::MAX, |metadata| metadata.len());
        let extension = entry.path().extension().and_then(|end| end.to_str()).unwrap_or_default();
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if extension == "rs" && size <= LARGEST_SOURCE {
            literals.extend(self::literals(&fs::read_to_string(entry.path()).unwrap_or_default()));
        } else if entry.depth() > 1
            && !is_hidden
            && size <= LONGEST_INPUT as u64
            && !NOT_SAMPLES.contains(&extension)
        {
            samples.extend(fs::read(entry.path()));
        }
    }
    let literals: Vec<Vec<u8>> =
        literals.into_iter().filter(|one| (1..=LONGEST_INPUT).contains(&one.len())).collect();
    let words: Vec<_> =
        literals.iter().filter(|literal| literal.len() <= LONGEST_WORD).cloned().collect();
    let numbers = literals
        .iter()
        .filter(|one| one.len() <= 2 * LONGEST_WORD)
        .flat_map(|one| around_numbers(one));
    let extremes =
        spread(Vec::from_iter(numbers), MOST_EXTREMES).into_iter().flat_map(at_limits).collect();
    Seeds {
        words: [edge_cases(), spread(words, MOST_LITERALS)].concat(),
        inputs: [
            edge_cases(),
            spread(literals, MOST_LITERALS),
            spread(samples, MOST_SAMPLES),
            extremes,
        ]
        .concat(),
    }
}

/// Multi-byte characters and integer limits in decimal, which coverage does not guide the fuzzer to.
fn edge_cases() -> Vec<Vec<u8>> {
    let powers = [7, 8, 15, 16, 31, 32, 63, 64].map(|bits| 1_i128 << bits);
    let numbers = powers.into_iter().flat_map(|power| [power - 1, power, -power]);
    let texts = numbers.map(|number| number.to_string()).chain(["é", "€"].map(String::from));
    texts.map(String::into_bytes).collect()
}

/// The text before and after each run of digits.
fn around_numbers(text: &[u8]) -> impl Iterator<Item = [&[u8]; 2]> {
    let is_digit = |at: usize| text.get(at).is_some_and(u8::is_ascii_digit);
    let starts = (0..text.len()).filter(move |at| is_digit(*at) && (*at == 0 || !is_digit(at - 1)));
    starts.map(move |start| {
        let digits = text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        [&text[..start], &text[start + digits..]]
    })
}

/// Inputs that are valid except for one number, which is the maximum of a common integer type. A sum or
/// product then overflows on a path that is already covered. Each input is also given doubled, since a list
/// needs two items to be summed.
fn at_limits([before, after]: [&[u8]; 2]) -> impl Iterator<Item = Vec<u8>> {
    [31, 32, 63, 64].into_iter().flat_map(move |bits| {
        let once = [before, ((1_u128 << bits) - 1).to_string().as_bytes(), after].concat();
        [once.repeat(2), once]
    })
}

fn literals(source: &str) -> Vec<Vec<u8>> {
    let byte = |text: &str| match text.trim() {
        text if text.starts_with("b'") => text.as_bytes().get(2).copied(),
        text => text
            .strip_prefix("0x")
            .map_or(text.parse().ok(), |hex| u8::from_str_radix(hex, 16).ok()),
    };
    let found = LITERAL.captures_iter(source).filter_map(|parts| {
        let raw = parts.get(1).map(|raw| raw.as_str().as_bytes().to_vec());
        raw.or_else(|| Some(unescape(parts.get(2)?.as_str())))
            .or_else(|| parts.get(3)?.as_str().split(',').map(byte).collect())
    });
    found.collect()
}

fn unescape(literal: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut rest = literal;
    while let Some((before, after)) = rest.split_once('\\') {
        bytes.extend(before.bytes());
        let hex = after
            .strip_prefix('x')
            .and_then(|digits| u8::from_str_radix(digits.get(..2)?, 16).ok());
        let named = [("n", b'\n'), ("r", b'\r'), ("t", b'\t'), ("0", 0), ("\\", b'\\')];
        let named = named.into_iter().find(|(name, _)| after.starts_with(name));
        rest = match (hex, named) {
            (Some(byte), _) => {
                bytes.push(byte);
                &after[3..]
            }
            (_, Some((_, byte))) => {
                bytes.push(byte);
                &after[1..]
            }
            // A quote stands for itself, and a line break continues the literal.
            _ => after.trim_start(),
        };
    }
    bytes.extend(rest.bytes());
    bytes
}

#[test]
fn edge_cases_are_kept_however_many_literals_there_are() {
    let target = tempfile::tempdir().unwrap();
    let literals: String = (0..5000).map(|number| format!("\"word {number}\",")).collect();
    fs::write(target.path().join("lib.rs"), literals).unwrap();
    let Seeds { inputs, words } = harvest(target.path(), "");
    for text in ["255", "-128", "18446744073709551616", "é", "€"].map(Vec::from) {
        assert!(inputs.contains(&text) && words.contains(&text), "{text:?}");
    }
}

#[test]
fn each_number_of_a_literal_is_tried_at_the_limits() {
    let target = tempfile::tempdir().unwrap();
    fs::write(target.path().join("lib.rs"), r#"f("12x34")"#).unwrap();
    let inputs = harvest(target.path(), "").inputs;
    for text in
        ["4294967295x34", "12x18446744073709551615", "12x214748364712x2147483647"].map(Vec::from)
    {
        assert!(inputs.contains(&text), "{text:?}");
    }
}

#[test]
fn strings_and_byte_lists_are_harvested() {
    let source = r##"if c == '"' { b"\x89P\r\n\"" } else { r#"{"a":1}"#; [0xff, 216, b'J',]; "a\
        b" }"##;
    let expected: [&[u8]; 4] = [b"\x89P\r\n\"", br#"{"a":1}"#, b"\xff\xd8J", b"ab"];
    assert_eq!(literals(source), expected);
}
