//! Decides which panics of a Go function are not bugs.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::{one_line, pattern};

static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:\b(?:not|never|no|without|instead of|rather than|avoids?|recovers?)|n't)\b[^,;]{0,25}\bpanic",
    )
});
/// Words by which documentation describes a mistake that the runtime catches.
static PRECONDITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)range|bounds|index|\blen|short|small|large|size|enough|\bnil\b|negative|zero|empty|valid|[<>]",
    )
});
/// Words by which a panic says that it should never happen.
static UNEXPECTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)unreachable|impossible|invariant|internal|\bbug\b|(?:not|n't|never) (?:happen|be reached|get here)",
    )
});
static WRONG_TYPE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^interface conversion|^reflect|\btype\b|pointer to|\bstruct\b"));

/// The facts about a panic in a call of a public function.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Panic {
    pub function: String,
    pub docs: String,
    pub message: String,
    /// Whether the target calls `panic` itself, as opposed to the runtime or a library.
    pub is_explicit: bool,
    /// Whether the function returns an error, and so has another way to refuse an input.
    pub can_refuse: bool,
    pub has_guessed_type: bool,
}

/// Why a panic is not a bug, if it is not.
pub fn excuse(panic: &Panic) -> Option<String> {
    let docs = Vec::from_iter(panic.docs.split_whitespace()).join(" ");
    let says_so = |sentence: &&str| {
        let is_described =
            !panic.message.starts_with("runtime error") || PRECONDITION.is_match(sentence);
        sentence.to_lowercase().contains("panic") && !DENIAL.is_match(sentence) && is_described
    };
    let is_unexpected = UNEXPECTED.is_match(&panic.message);
    if panic.function.starts_with("Must") {
        Some("a function whose name starts with `Must` panics on purpose".to_owned())
    } else if let Some(sentence) = docs.split(". ").find(says_so).filter(|_| !is_unexpected) {
        Some(format!("its documentation says so: \"{}\"", one_line(sentence, 160)))
    } else if panic.has_guessed_type && WRONG_TYPE.is_match(&panic.message) {
        Some("it takes any type, and was given one that it does not expect".to_owned())
    } else if panic.is_explicit && !panic.can_refuse && !is_unexpected {
        Some("it panics on purpose, and has no error to return".to_owned())
    } else {
        None
    }
}

#[test]
fn each_recorded_panic_is_judged_rightly() {
    crate::fuzz::check_rules("go.toml", |panic: Panic| excuse(&panic));
}
