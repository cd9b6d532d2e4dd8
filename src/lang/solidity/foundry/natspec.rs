//! Whether a function's NatSpec comment describes a revert.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::text;

/// Each panic code, with a pattern for the words that describe it in a comment.
const PANICS: [(u8, &str); 6] = [
    (0x11, "overflow|underflow|negative"),
    (0x12, r"zero|\b0\b"),
    (0x21, "enum"),
    (0x31, "empty"),
    (0x32, "bounds|index|range|length|empty"),
    (0x41, "memory|too (?:large|long)"),
];
const STOP_WORDS: [&str; 10] =
    ["revert", "reverts", "require", "the", "not", "must", "and", "error", "msg", "uint"];

static BREAK: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"\.\s|\n\s*\n|(?m:^\s*[-*]\s)|@[\w:-]+"));
static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(r"(?i)\b(?:revert\w*|throws?|panics?|fails?|must|cannot|requires?)\b")
});
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(
        r"(?i)(?:never|not|n't|without|instead of|than)\s+(?:\w+\s+)?(?:revert|throw|panic|fail|overflow|underflow)",
    )
});
static SITE: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"\b(?:require\s*\(|revert\s*[\w.]*\()"));
static WORD: LazyLock<Regex> = LazyLock::new(|| text::pattern("[A-Za-z][a-z]{2,}"));

pub enum Revert<'a> {
    Panic(u8),
    /// A `require`, a `revert` or a custom error.
    Refusal {
        /// The error's name and message, and the line that raised it.
        words: &'a str,
        /// The code of the function that the comment is on, if the revert is in it.
        code: Option<&'a str>,
    },
}

/// The sentence of `comment` that describes this revert. A sentence about a different revert does not
/// count.
pub fn describes(comment: &str, revert: &Revert) -> Option<String> {
    let sentences =
        BREAK.split(comment).filter(|one| REFUSAL.is_match(one) && !DENIAL.is_match(one));
    let sentences: Vec<&str> = sentences.collect();
    let sentence = match revert {
        Revert::Panic(code) => {
            let (_, words) = PANICS.iter().find(|(known, _)| known == code)?;
            let words = text::pattern(&format!("(?i){words}"));
            sentences.iter().find(|sentence| words.is_match(sentence))
        }
        Revert::Refusal { words, code } => {
            let words = significant_words(words);
            let shared =
                |sentence: &&&str| significant_words(sentence).intersection(&words).count();
            let nearest = sentences.iter().rev().max_by_key(shared);
            let lists_all =
                code.is_some_and(|code| SITE.find_iter(code).count() <= sentences.len());
            nearest.filter(|sentence| lists_all || shared(sentence) > 0)
        }
    };
    sentence.map(|sentence| text::one_line(sentence.trim(), 200))
}

fn significant_words(text: &str) -> BTreeSet<String> {
    let words = WORD.find_iter(text).map(|word| word.as_str().to_lowercase());
    words.filter(|word| !STOP_WORDS.contains(&&**word)).collect()
}

#[test]
fn a_comment_covers_only_the_revert_that_it_describes() {
    let comment = "@dev Divides. Reverts if `b` is zero.\n@param a It never reverts on overflow.";
    assert_eq!(describes(comment, &Revert::Panic(0x12)).unwrap(), "Reverts if `b` is zero");
    assert_eq!(describes(comment, &Revert::Panic(0x11)), None);
    assert_eq!(describes(comment, &Revert::Panic(0x01)), None);

    let refusal = |words, code| describes(comment, &Revert::Refusal { words, code: Some(code) });
    assert!(refusal("ZeroDivisor", "revert ZeroDivisor(); revert Paused();").is_some());
    assert!(refusal("Paused", "revert ZeroDivisor(); revert Paused();").is_none());
    assert!(refusal("DivFailed", "revert(0x1c, 4)").is_some());
}
