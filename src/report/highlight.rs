//! Syntax highlighting. One rough grammar serves every language, since a wrong colour costs little.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::pattern;
use crate::lang::{self, Highlighting};

const KEYWORDS: &str = "and as assert async await break case catch class const continue contract def defer elif else emit enum \
    except export external false False finally fn for from func function if impl import in interface internal is lambda let loop \
    mapping match mod modifier mut new nil None not null or pass pragma private pub public raise require return returns revert self \
    Self static struct switch this throw trait true True try type unsafe use var view void while with yield";
const KINDS: [&str; 7] = ["comment", "string", "number", "keyword", "call", "added", "removed"];

fn grammar(comment: &str, quoted: &str) -> Regex {
    pattern(&format!(
        r#"(?<comment>{comment})|(?<string>{quoted}|"(?:[^"\\\n]|\\.)*")|(?<number>(?-u:\b\d\w*(?:\.\d+)?))|(?-u:\b(?<keyword>{})\b|(?<call>\w+!?)\(|\w+)"#,
        KEYWORDS.replace(' ', "|")
    ))
}

const SLASHES: &str = r"//.*|/\*(?s:.*?)\*/";
const APOSTROPHES: &str = r"'(?:[^'\\\n]|\\.)*'";

static LIFETIMES: LazyLock<Regex> = LazyLock::new(|| grammar(SLASHES, r"'(?:[^'\\]|\\.)'"));
static BRACES: LazyLock<Regex> = LazyLock::new(|| grammar(SLASHES, APOSTROPHES));
static SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| grammar("#.*", &format!(r#""""(?s:.*?)"""|{APOSTROPHES}"#)));
static PATCH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^(?:(?<comment>(?:@@|\+\+\+|---).*)|(?<added>\+.*)|(?<removed>-.*))")
});

/// Splits each line into spans, each a kind and its text. The kind of plain text is empty.
pub fn lines<'a>(source: &'a str, name: &str) -> Vec<Vec<(&'static str, &'a str)>> {
    let extension = name.rsplit('.').next().unwrap_or_default();
    let grammar =
        match (lang::of_file(&format!(".{extension}")).map(|one| one.highlighting), extension) {
            (Some(Highlighting::SlashesAndLifetimes), _) => Some(&*LIFETIMES),
            (Some(Highlighting::Slashes), _) | (_, "json") => Some(&*BRACES),
            (Some(Highlighting::Hashes), _) | (_, "toml" | "sh" | "yml") => Some(&*SCRIPT),
            (_, "patch" | "diff") => Some(&*PATCH),
            _ => None,
        };
    let source = source.strip_suffix('\n').unwrap_or(source);
    let (mut runs, mut done) = (Vec::new(), 0);
    for found in grammar.into_iter().flat_map(|grammar| grammar.captures_iter(source)) {
        if let Some((kind, run)) = KINDS.iter().find_map(|kind| Some((*kind, found.name(kind)?))) {
            runs.extend([("", &source[done..run.start()]), (kind, run.as_str())]);
            done = run.end();
        }
    }
    runs.push(("", &source[done..]));
    let mut lines = vec![Vec::new()];
    for (kind, run) in runs {
        for (part, number) in run.split('\n').zip(0..) {
            lines.extend((number > 0).then(Vec::new));
            lines
                .last_mut()
                .into_iter()
                .filter(|_| !part.is_empty())
                .for_each(|line| line.push((kind, part)));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_lifetime_opens_no_string() {
        let runs = lines("fn f<'a>(x: &'a u8) { g(1) } // \"c\"", "a.rs").concat();
        let coloured: Vec<_> = runs.into_iter().filter(|(kind, _)| !kind.is_empty()).collect();
        assert_eq!(
            coloured,
            [("keyword", "fn"), ("call", "g"), ("number", "1"), ("comment", "// \"c\"")]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn colouring_keeps_every_character(source in "(fn|[a1é\"'/*#+(\\\\\n -]){0,30}x", name in "rs|js|py|patch|txt") {
            let lines = lines(&source, &name).into_iter().map(|runs| runs.into_iter().map(|(_, run)| run).collect());
            prop_assert_eq!(lines.collect::<Vec<String>>().join("\n"), source);
        }
    }
}
