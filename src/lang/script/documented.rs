//! Whether a Python or JavaScript function's documentation says that it raises an error.
//!
//! The fuzzer sets such an error aside, and the gate notes it as possible misuse.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::{one_line, pattern};
use crate::lang::script::Runtime;

/// Naming one of these says nothing about which error is meant.
const ROOT_TYPES: [&str; 3] = ["Error", "Exception", "BaseException"];
const LONGEST_QUOTE: usize = 160;

/// The heading of a list of errors, in Google's style or NumPy's.
static ERRORS_HEADING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^(raises?|throws|exceptions|errors):?$"));
static HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Z][a-z]+( \w+)?:$"));
static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"[.;!?]\s+|,\s+but\s+"));
static RAISING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(rais(e[sd]?|ing)|throw(s|n|ing)?|(fails?|rejects?|rejected) with)\b|^[@:]except",
    )
});
/// Words that, ahead of the verb or of the error's name, say that the function does not raise it.
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(\b(never|not|no|cannot|without|instead of|rather than|used to|previously|formerly",
        r"|avoids?|prevents?|catch(es)?|ignores?|suppress(es)?|swallows?)|n't)",
        r"(\W+(an?|any|the|be|ever|longer|raises?|raising|throws?|throwing|class|exc))*\W*$",
    ))
});
static ERROR_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b[A-Z]\w*(Error|Exception)\b"));

/// An error that escaped from a function.
pub struct Raised<'a> {
    pub runtime: &'static Runtime,
    /// The error's class, and then its known base classes.
    pub types: &'a [String],
    /// Whether the error came from the target's own `raise` or `throw`, and not from a failed operation.
    pub is_deliberate: bool,
}

impl Raised<'_> {
    /// The statement of `docs` that says that the function raises this error.
    pub fn documented_in(&self, docs: &str) -> Option<String> {
        let is = |name: &str| self.types.first().is_some_and(|own| own == name);
        if self.runtime.documented_only_if_deliberate.is_some_and(is) && !self.is_deliberate {
            return None;
        }
        let family = (is("IndexError") || is("KeyError")).then_some("LookupError");
        let names = self.types.iter().map(String::as_str).chain(family);
        let names: Vec<&str> =
            names.filter(|name| !name.is_empty() && !ROOT_TYPES.contains(name)).collect();
        let describes = |statement: &String| {
            let is_affirmed = |at: usize| !DENIAL.is_match(&statement[..at]);
            let is_named = |name: &&str| whole_words(statement, name).any(is_affirmed);
            // "Throws if it is empty" describes whatever the function throws on purpose.
            let is_any_refusal = self.is_deliberate && !ERROR_NAME.is_match(statement);
            RAISING.find_iter(statement).any(|verb| is_affirmed(verb.start()))
                && (names.iter().any(is_named) || is_any_refusal)
        };
        statements(docs).into_iter().find(describes).map(|found| one_line(&found, LONGEST_QUOTE))
    }
}

/// The offsets at which `word` stands by itself.
fn whole_words<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let starts = text.match_indices(word).map(|(at, _)| at);
    starts.filter(move |at| {
        !text[..*at].ends_with(is_letter) && !text[at + word.len()..].starts_with(is_letter)
    })
}

/// Splits docs into sentences and tags. "Raises" is put before each item of an error list and each doctest
/// error.
fn statements(docs: &str) -> Vec<String> {
    let lines: Vec<&str> = docs.lines().collect();
    let is_rule = |line: &str| line.trim().starts_with("---");
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut paragraphs = vec![String::new()];
    // `item_indent` is the indentation of the current error list's first item, once there is one.
    let (mut is_in_list, mut item_indent, mut is_in_traceback) = (false, None, false);
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| !is_rule(line)) {
        let text = line.trim();
        let is_underlined = lines.get(at + 1).is_some_and(|next| is_rule(next));
        let is_item =
            is_in_list && !text.is_empty() && item_indent.is_none_or(|depth| indent(line) == depth);
        if ERRORS_HEADING.is_match(text) || is_underlined || HEADING.is_match(text) {
            (is_in_list, item_indent) = (ERRORS_HEADING.is_match(text), None);
            paragraphs.push(String::new());
        } else if text.starts_with("Traceback (most recent call last)") {
            is_in_traceback = true;
        } else if is_in_traceback && (text.starts_with("...") || text.starts_with("File ")) {
        } else if is_item || std::mem::take(&mut is_in_traceback) {
            item_indent = item_indent.or(is_item.then(|| indent(line)));
            paragraphs.push(format!("Raises {text}"));
        } else if text.is_empty() || text.starts_with(['@', '>']) || is_field(text) {
            paragraphs.push(text.to_owned());
        } else if let Some(last) = paragraphs.last_mut() {
            is_in_list &= item_indent.is_none_or(|depth| indent(line) > depth);
            *last = format!("{last} {text}");
        }
    }
    let sentences = paragraphs.iter().flat_map(|paragraph| SENTENCE_END.split(paragraph.trim()));
    sentences.map(String::from).collect()
}

/// Whether a line is a Sphinx field such as `:raises X: …`, and does not just start with a role such as
/// :exc:`X`.
fn is_field(line: &str) -> bool {
    let after_name = line.strip_prefix(':').and_then(|rest| rest.split_once(':'));
    after_name.is_some_and(|(_, rest)| !rest.starts_with('`'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lang::node::fuzz::RUNTIME as NODE;
    use crate::lang::python::fuzz::RUNTIME as PYTHON;

    fn is_documented(
        runtime: &'static Runtime,
        name: &str,
        is_deliberate: bool,
        docs: &str,
    ) -> bool {
        let types = [name.to_owned(), "Exception".to_owned()];
        Raised { runtime, types: &types, is_deliberate }.documented_in(docs).is_some()
    }

    #[test]
    fn each_usual_way_to_document_an_error_is_understood() {
        for docs in [
            "Raises IndexError if the text is empty.",
            "If there is no item, an\n:exc:`IndexError` is raised.",
            "If it is not there, raise ``LookupError``.",
            ":param a: A list\n:raises IndexError: if it is not there",
            "Args:\n    a: A list.\n\nRaises:\n    OSError: Never,\n        or seldom.\n    IndexError: If empty.",
            "Raises\n------\nOSError\n    Seldom.\nIndexError\n    If empty.",
            ">>> first([])\nTraceback (most recent call last):\n  ...\nIndexError: empty",
        ] {
            assert!(is_documented(&PYTHON, "IndexError", false, docs), "{docs}");
        }
    }

    #[test]
    fn a_mention_is_no_description() {
        for docs in [
            "Never raises IndexError.",
            "It doesn't raise an IndexError.",
            "Returns None instead of raising :exc:`IndexError`.",
            "Raises ValueError, not IndexError.",
            "No IndexError is raised.",
            "Formats an IndexError. Raises ValueError if it cannot.",
            "Raises MyIndexError or IndexErrors.",
            "Raises an Exception if it is empty.",
            "Raises:\n    ValueError: If empty.\n\nReturns:\n    IndexError or None.",
            "Raises\n------\nValueError\n\nSee Also\n--------\nIndexError",
            ":raises ValueError: if empty\n:returns: an IndexError",
        ] {
            assert!(!is_documented(&PYTHON, "IndexError", false, docs), "{docs}");
        }
    }

    #[test]
    fn some_statements_describe_only_what_is_thrown_on_purpose() {
        for docs in ["@throws {TypeError} If it is no string", "@throws If it is empty"] {
            let both = [true, false].map(|one| is_documented(&NODE, "TypeError", one, docs));
            assert_eq!(both, [true, false], "{docs}");
        }
        assert!(!is_documented(&NODE, "TypeError", true, "@throws {RangeError} If big"));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_accident_that_is_not_named_is_not_documented(
            docs in "(Raises:?|---|:raises |ValueError|é|not |[ .\n]){0,20}",
        ) {
            proptest::prop_assert!(!is_documented(&PYTHON, "IndexError", false, &docs));
        }
    }
}
