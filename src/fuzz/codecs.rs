//! Pairs encoders with decoders by their names. Each engine then checks that the two functions' types fit.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text;

/// The word in an encoder's name, and the word in its place in the decoder's.
const WORDS: [(&str, &str); 7] = [
    ("encode", "decode"),
    ("compress", "decompress"),
    ("deflate", "inflate"),
    ("escape", "unescape"),
    ("quote", "unquote"),
    ("pack", "unpack"),
    ("serialize", "deserialize"),
];

static LOSSY: LazyLock<Regex> = LazyLock::new(|| {
    let drops =
        r"\blossy|\bloses?\b|\blost\b|approximat|\bround(?:s|ed|ing)\b|truncat|human|\bredact";
    let disclaims = r"\bnot\b[^.]{0,40}(?:round.?trip|reversible|inverse|preserv)";
    // An encoder that leaves encoded text alone maps two values to one.
    let skips = r"idempotent|\b(?:already|double)\b[^.]{0,20}(?:encod|escap|quot)";
    text::pattern(&format!("(?i){drops}|{disclaims}|{skips}"))
});

/// Whether the function called `decoder` should undo the one called `encoder`. The names have no paths.
pub fn undoes(encoder: &str, decoder: &str) -> bool {
    let (encoder, decoder) = (encoder.to_lowercase(), decoder.to_lowercase());
    WORDS.iter().any(|(does, undoes)| {
        encoder.contains(does) && encoder.replacen(does, undoes, 1) == decoder
    })
}

/// Whether a codec's name or documentation says that some values do not survive it.
pub fn is_lossy(description: &str) -> bool {
    LOSSY.is_match(description)
}

#[test]
fn names_pair_in_any_style_unless_the_docs_admit_a_loss() {
    for (encoder, decoder) in [("b64encode", "b64decode"), ("escapeHtml", "unescapeHtml")] {
        assert!(undoes(encoder, decoder) && !undoes(decoder, encoder));
    }
    assert!(!undoes("parse", "parse") && !undoes("encode_text", "decode_bytes"));
    assert!(is_lossy("Leaves already-encoded sequences alone.") && is_lossy("Rounds to seconds."));
    assert!(!is_lossy("Encodes bytes. The buffer must already exist."));
}
