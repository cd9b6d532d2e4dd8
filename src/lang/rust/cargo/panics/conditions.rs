//! Reads from a function's documentation the conditions under which it says that it panics.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::pattern;

static CODE_BLOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)```.*?```"));
static PANICS_SECTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?ims)^\s*#+\s*panic\w*:?\s*$(.*?)(?:^\s*#|\z)"));
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(?:never|not|n't|cannot|no|non|without|instead of|rather than)[ -](?:\w+ ){0,2}panic|n't panic|panic[ -]free|^\s*(?:never|none)\W*$",
    )
});
static EXCEPTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:unless|except|as long as|provided)\b"));
static BREAK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\n\s*\n|\n\s*[-*] |\.\s"));

/// Each sentence or list item that says when the function panics. "Never panics" and the like are left out.
pub fn conditions(docs: &str) -> Vec<String> {
    let prose = CODE_BLOCK.replace_all(docs, "").replace("***", "").replace("**", "");
    let mut sections = PANICS_SECTION.captures_iter(&prose).filter_map(|parts| parts.get(1));
    let mut found = Vec::new();
    let mut at = 0;
    loop {
        let section = sections.next();
        let outside = &prose[at..section.map_or(prose.len(), |section| section.start())];
        let speaks_of_panic =
            |one: &String| one.to_lowercase().contains("panic") && !one.starts_with('#');
        found.extend(sentences(outside).filter(speaks_of_panic));
        let Some(section) = section else { break };
        found.extend(sentences(section.as_str()));
        at = section.end();
    }
    // "Does not panic unless…" gives a condition all the same.
    found.retain(|one| !DENIAL.is_match(one) || EXCEPTION.is_match(one));
    found
}

fn sentences(text: &str) -> impl Iterator<Item = String> {
    let tidy = |sentence: &str| {
        let words: Vec<&str> = sentence.split_whitespace().collect();
        words.join(" ").trim_start_matches(['-', '*', ' ']).trim_end_matches('.').to_owned()
    };
    BREAK.split(text).map(tidy).filter(|sentence| !sentence.is_empty())
}

#[test]
fn conditions_are_told_from_denials_and_examples() {
    let cases: [(&str, &[&str]); 13] = [
        ("Parses it.\n\n# Panics\n\nIf `n` is zero.\n\n# Examples\n\nSee.", &["If `n` is zero"]),
        (
            "## Panic\n- when it is empty\n- when it\n  is full",
            &["when it is empty", "when it is full"],
        ),
        ("Sorts. Will panic on an empty slice.", &["Will panic on an empty slice"]),
        ("# Panics\nIf [`a`](#a) fails.", &["If [`a`](#a) fails"]),
        ("Does not panic unless `n` is zero.", &["Does not panic unless `n` is zero"]),
        ("Parses it.", &[]),
        ("This function never panics.", &[]),
        ("Returns an error instead of panicking.", &[]),
        ("It won't panic on bad input.", &[]),
        ("# Panics\n\nNever.", &[]),
        ("# Panics\n\nThis function does not panic.", &[]),
        ("# Panics", &[]),
        ("```\nif bad { panic!() }\n```", &[]),
    ];
    for (docs, expected) in cases {
        assert_eq!(conditions(docs), expected, "{docs}");
    }
}
