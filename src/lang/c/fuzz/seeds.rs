//! Starting points for a search, from the project's corpora, test data, dictionaries and literals.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::entry::LONGEST_INPUT;
use crate::fuzz::spread;
use crate::lang::c::paths;
use crate::syntax::lists;

const MOST_SOURCES: usize = 300;
const MOST_LITERALS: usize = 400;
const MOST_SAMPLES: usize = 200;
const LONGEST_WORD: usize = 32;
const NOT_SAMPLES: &str = "md sh py cmake in am ac m4 mk build rb pl o a so";

/// Matches a comment, a character, adjacent strings, or a list of bytes.
static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    let byte = r"0x[0-9a-fA-F]{1,2}";
    let source = format!(
        r#"(?s-u)//[^\n]*|/\*.*?\*/|#\s*include[^\n]*|'(?:\\.|[^\\'])+'|(?:"(?:[^"\\\n]|\\.)*"\s*)+|\{{\s*{byte}(?:\s*,\s*{byte})+"#
    );
    Regex::new(&source).expect("the pattern is a constant")
});

#[derive(Default, Serialize, Deserialize)]
pub struct Seeds {
    /// Whole inputs.
    pub inputs: Vec<Vec<u8>>,
    /// Short pieces for libFuzzer's dictionary.
    pub words: Vec<Vec<u8>>,
}

pub fn harvest(project: &Path) -> Seeds {
    let mut files = paths::files_in(project);
    files.retain(|file| !paths::is_vendored(project, file));
    let extension =
        |file: &Path| file.extension().unwrap_or_default().to_string_lossy().into_owned();
    let is_code =
        |file: &Path| paths::is_source(file) || paths::is_header(file) || extension(file) == "dict";
    let (sources, data): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_code(file));

    let (mut inputs, mut words) = (BTreeSet::new(), BTreeSet::new());
    for file in spread(sources, MOST_SOURCES) {
        // The library's own strings are its keywords, and those of its tests are whole inputs.
        let has_words = paths::ships(project, &file) || extension(&file) == "dict";
        for literal in literals(&paths::read(project, &file)) {
            words.extend((has_words && literal.len() <= LONGEST_WORD).then(|| literal.clone()));
            inputs.extend((literal.len() <= LONGEST_INPUT).then_some(literal));
        }
    }
    let is_sample = |file: &std::path::PathBuf| {
        let name = file.strip_prefix(project).unwrap_or(file).to_string_lossy();
        let is_hidden =
            name.starts_with('.') || name.contains("/.") || name.ends_with("CMakeLists.txt");
        let is_data = !paths::ships(project, file)
            || ["corp", "seed", "data"].iter().any(|word| name.contains(word));
        is_data && !is_hidden && !lists(NOT_SAMPLES, &extension(file))
    };
    let samples = spread(Vec::from_iter(data.into_iter().filter(is_sample)), MOST_SAMPLES);
    let samples = samples
        .iter()
        .map(|file| paths::read(project, file).into_iter().take(LONGEST_INPUT).collect());
    Seeds {
        inputs: samples.chain(spread(inputs, MOST_LITERALS)).collect(),
        words: spread(words, MOST_LITERALS),
    }
}

fn literals(source: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let value = |found: regex::bytes::Match| match found.as_bytes() {
        text @ [b'"', ..] => unescape(text),
        text @ [b'{', ..] => {
            let numbers = String::from_utf8_lossy(text).replace([',', '{'], " ").replace("0x", "");
            numbers.split_whitespace().flat_map(|digits| u8::from_str_radix(digits, 16)).collect()
        }
        _ => Vec::new(),
    };
    LITERAL.find_iter(source).map(value).filter(|literal| !literal.is_empty())
}

/// The bytes of one or more adjacent string literals.
fn unescape(text: &[u8]) -> Vec<u8> {
    let (mut bytes, mut is_inside, mut rest) = (Vec::new(), false, text.iter().copied().peekable());
    while let Some(byte) = rest.next() {
        match byte {
            b'"' => is_inside = !is_inside,
            b'\\'
                if rest
                    .peek()
                    .is_some_and(|next| *next == b'x' || (b'0'..=b'7').contains(next)) =>
            {
                let (radix, most) = if rest.next_if_eq(&b'x').is_some() { (16, 2) } else { (8, 3) };
                let digit = |byte: u8| char::from(byte).to_digit(radix);
                let digits =
                    std::iter::from_fn(|| digit(rest.next_if(|next| digit(*next).is_some())?));
                bytes.push(digits.take(most).fold(0, |value, digit| value * radix + digit) as u8);
            }
            b'\\' => bytes.extend(rest.next().map(|escaped| match escaped {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                other => other,
            })),
            _ => bytes.extend(is_inside.then_some(byte)),
        }
    }
    bytes
}

#[test]
fn strings_and_byte_lists_are_harvested() {
    let source = br#"#include "a.h"
        if (c == '"') f("\x89P\r\n" /* "no" */, "{\"a\""
        ":\0011}"); char b[] = {0xff, 0xd8};"#;
    let expected: [&[u8]; 3] = [b"\x89P\r\n", b"{\"a\":\x011}", b"\xff\xd8"];
    assert_eq!(Vec::from_iter(literals(source)), expected);
}
