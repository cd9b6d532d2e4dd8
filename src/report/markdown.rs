//! Escapes untrusted text for Markdown, so that it can render only as plain text and code.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::{one_line, pattern, printable};

static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"`([^`\n]+)`"));
/// Matches words that a site such as GitHub would turn into a link or a mention, however they are escaped.
static LINKED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)[^\s`|]*(?:://|www\.|@|#\d)[^\s`|]*"));

/// The parts of a text, each with whether its writer marked it as code.
pub fn parts(text: &str) -> Vec<(bool, &str)> {
    split(text, &CODE, 1)
}

fn split<'a>(text: &'a str, code: &Regex, group: usize) -> Vec<(bool, &'a str)> {
    let (mut parts, mut done) = (Vec::new(), 0);
    for found in code.captures_iter(text) {
        let (whole, inside) =
            (found.get_match(), found.get(group).map_or("", |part| part.as_str()));
        parts.extend([(false, &text[done..whole.start()]), (true, inside)]);
        done = whole.end();
    }
    parts.push((false, &text[done..]));
    parts.retain(|(_, part)| !part.is_empty());
    parts
}

/// Escapes text onto one line, for a heading or a list.
/// In a table the text must have no backtick, since a `|` ends the cell even inside code.
pub fn inline(text: &str) -> String {
    let line = one_line(text, usize::MAX);
    let parts = parts(&line).into_iter().flat_map(|(is_code, part)| match is_code {
        true => vec![(true, part)],
        false => split(part, &LINKED, 0),
    });
    let mut written = String::new();
    for (is_code, part) in parts.filter(|(_, part)| !part.is_empty()) {
        if is_code {
            // Two adjacent code spans would be parsed as different spans, so a space separates them.
            let gap = if written.ends_with('`') { " " } else { "" };
            written += &format!("{gap}`{part}`");
        } else {
            part.chars().for_each(|c| escape(c, &mut written));
        }
    }
    written
}

fn escape(c: char, written: &mut String) {
    let starts_list = match c {
        '-' | '+' | '=' => written.is_empty(),
        '.' | ')' => {
            !written.is_empty()
                && written.len() <= 9
                && written.bytes().all(|byte| byte.is_ascii_digit())
        }
        _ => false,
    };
    match c {
        '`' => *written += "&#96;",
        '<' => *written += "&lt;",
        // An entity is used, since even a doubled backslash would escape a table's `|`.
        '\\' => *written += "&#92;",
        _ if starts_list || "*_[]>|&~#$".contains(c) => written.extend(['\\', c]),
        _ => written.push(c),
    }
}

/// Wraps text in a code block, with a fence that nothing in the text can close.
pub fn fenced(text: &str, language: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    let language = if language.chars().all(|c| c.is_ascii_alphanumeric()) { language } else { "" };
    format!("{fence}{language}\n{}\n{fence}", printable(text.strip_suffix('\n').unwrap_or(text)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    const HOSTILE: &str =
        r"(!\[a\]\(b\)|<img>|http://a|&amp;|```|1\.|[-+=#>|*_~$`\\\[\]a\n\r ]){1,12}";

    /// Parses Markdown into the blocks that a reader sees, and their text.
    fn read(markdown: &str) -> (Vec<Tag<'_>>, String) {
        let (mut tags, mut text) = (Vec::new(), String::new());
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH;
        for event in Parser::new_ext(markdown, options) {
            match event {
                Event::Start(tag) => tags.push(tag),
                Event::Text(part) | Event::Code(part) => text += &part,
                Event::End(_) => {}
                other => panic!("{other:?} in {markdown}"),
            }
        }
        (tags, text.replace(['`', ' '], ""))
    }

    #[test]
    fn code_stays_code_and_an_address_is_no_link() {
        assert_eq!(
            inline("`a_b<T>` at https://x.invalid, by @me"),
            "`a_b<T>` at `https://x.invalid,` by `@me`"
        );
    }

    #[test]
    fn a_block_keeps_the_white_space_that_may_be_the_trigger() {
        assert_eq!(fenced("a\r\nb  \n", "text"), "```text\na\\r\nb  \n```");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn text_adds_no_markup_and_loses_no_word(text in HOSTILE) {
            let words = text.replace(['`', ' ', '\n', '\r'], "");
            prop_assume!(!words.is_empty());
            for frame in ["{}", "- {}", "## {}", "|x|\n|-|\n|{}|"] {
                let text = if frame.starts_with('|') { text.replace('`', "") } else { text.clone() };
                let (plain, written) = (frame.replace("{}", "a"), frame.replace("{}", &inline(&text)));
                let (tags, shown) = read(&written);
                prop_assert_eq!(tags, read(&plain).0, "{}", written);
                prop_assert_eq!(shown.trim_start_matches('x'), &words, "{}", written);
            }
        }

        #[test]
        fn a_block_stays_one_block(text in HOSTILE) {
            prop_assert_eq!(read(&fenced(&text, &text)).0.len(), 1);
        }
    }
}
