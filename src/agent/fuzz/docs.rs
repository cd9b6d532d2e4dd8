//! Whether a function's documentation accounts for a panic.

use std::sync::LazyLock;

use regex::Regex;

use super::write_up::Class;

static CODE_BLOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)```.*?```"));
static PANICS_SECTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^\s*#+\s*panic\w*:?\s*$([^#]*)"));
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:never|not|n't|cannot|no|non|without|instead of|rather than)[ -](?:\w+ ){0,2}panic|n't panic|panic[ -]free|^\s*(?:never|none)\W*$",
    )
});

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a constant")
}

/// What the documentation says about when the function panics, in lower case. `None` if it promises none.
pub fn promise(docs: &str) -> Option<String> {
    let prose = CODE_BLOCK.replace_all(docs, "").to_lowercase();
    let sections = PANICS_SECTION.captures_iter(&prose).map(|parts| parts[1].to_owned());
    let elsewhere = PANICS_SECTION.replace_all(&prose, "");
    let in_sections: Vec<String> = sections.flat_map(|section| sentences(&section)).collect();
    let mentions = sentences(&elsewhere).into_iter().filter(|sentence| sentence.contains("panic"));
    let promised: Vec<String> =
        in_sections.into_iter().chain(mentions).filter(|one| !is_denial(one)).collect();
    (!promised.is_empty()).then(|| promised.join(". "))
}

/// "Does not panic unless…" is a promise all the same.
fn is_denial(sentence: &str) -> bool {
    DENIAL.is_match(sentence)
        && !["unless", "except", "as long as", "provided"]
            .iter()
            .any(|word| sentence.contains(word))
}

fn sentences(text: &str) -> Vec<String> {
    let paragraphs = text
        .split("\n\n")
        .map(|paragraph| paragraph.split_whitespace().collect::<Vec<_>>().join(" "));
    let sentences = paragraphs
        .flat_map(|paragraph| paragraph.split(". ").map(str::to_owned).collect::<Vec<_>>());
    sentences.filter(|sentence| !sentence.is_empty()).collect()
}

/// A promise covers every deliberate check. It covers an accidental panic too, unless a deliberate
/// check was seen that it may refer to and its words do not fit the accident.
pub fn covers(promise: &str, class: Class, saw_deliberate_check: bool) -> bool {
    let words: &[&str] = match class {
        Class::Assertion => return true,
        Class::Unreachable => return false,
        Class::Bounds => &["bound", "index", "out of range", "too short", "too small", "len"],
        Class::CharBoundary => &["boundar", "ascii", "utf"],
        Class::Arithmetic => &["zero", "overflow", "divi"],
        _ => &[],
    };
    let any_bad_input = ["invalid", "malformed", "not valid", "not a valid"];
    !saw_deliberate_check || words.iter().chain(&any_bad_input).any(|word| promise.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn promises_are_told_from_denials_and_examples() {
        for (docs, is_promised) in [
            ("Parses it.\n\n# Panics\n\nIf `n` is zero.\n\n# Examples", true),
            ("## Panic\n- when the input is empty", true),
            ("Will panic on an empty slice.", true),
            ("Panics if the text is not ASCII.", true),
            ("Does not panic unless `n` is zero.", true),
            ("Parses it.", false),
            ("This function never panics.", false),
            ("Returns an error instead of panicking.", false),
            ("It won't panic on bad input.", false),
            ("# Panics\n\nNever.", false),
            ("# Panics\n\nThis function does not panic.", false),
            ("```\nif bad { panic!() }\n```", false),
        ] {
            assert_eq!(promise(docs).is_some(), is_promised, "{docs}");
        }
    }

    #[test]
    fn one_documented_check_does_not_excuse_another_bug() {
        let promise = promise("# Panics\nIf `radix` is above 36.").unwrap();
        assert!(covers(&promise, Class::Assertion, true));
        assert!(!covers(&promise, Class::Bounds, true));
        assert!(covers(&promise, Class::Bounds, false));
    }
}
