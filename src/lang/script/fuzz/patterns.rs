//! Generates text that matches a Python or JavaScript regular expression.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fastrand::Rng;
use regex::{Captures, Regex};
use regex_syntax::hir::{Class, ClassUnicodeRange, Hir, HirKind};

use crate::base::text;

const SAMPLES: usize = 24;
const LONGEST_PATTERN: usize = 4000;
const LONGEST_MATCH: usize = 200;
/// The start of the name of a group that stands in for a look-around, and so adds no text.
const LOOK_AROUND: &str = "look_around_";

/// Matches syntax that Rust's regexes lack or read differently. The last alternative skips any other
/// escape.
static FOREIGN: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(r"(\(\?<?[=!])|(\\[1-9Z]|\(\?P=\w+\)|\\k<\w+>)|(\[\^\])|(\\0)|\\.")
});

/// Sample strings that match `pattern`. There are none if the pattern cannot be parsed.
pub fn matches(pattern: &str, random: &mut Rng) -> BTreeSet<String> {
    let translated = FOREIGN.replace_all(pattern, |parts: &Captures| {
        match (1..parts.len()).find_map(|at| Some((at, parts.get(at)?.start()))) {
            Some((1, start)) => format!("(?P<{LOOK_AROUND}{start}>"),
            Some((2, _)) => "(?:)".to_owned(),
            Some((3, _)) => ".".to_owned(),
            Some(_) => r"\x00".to_owned(),
            None => parts[0].to_owned(),
        }
    });
    let tree = (pattern.len() <= LONGEST_PATTERN).then(|| regex_syntax::parse(&translated).ok());
    let Some(tree) = tree.flatten() else { return BTreeSet::new() };
    let sample = |_| {
        let mut text = String::new();
        write(&tree, random, &mut text, &mut (20 * LONGEST_PATTERN));
        text
    };
    (0..SAMPLES).map(sample).collect()
}

/// Appends a random match of `tree` to `text`. `steps` bounds the work, since nested repetitions multiply.
fn write(tree: &Hir, random: &mut Rng, text: &mut String, steps: &mut usize) {
    if text.len() >= LONGEST_MATCH || *steps == 0 {
        return;
    }
    *steps -= 1;
    match tree.kind() {
        HirKind::Literal(literal) => *text += &String::from_utf8_lossy(&literal.0),
        HirKind::Class(Class::Unicode(class)) => text.extend(member(class.ranges(), random)),
        HirKind::Repetition(repeated) => {
            let times = repeated.min.saturating_add([0, 0, 1, 1, 2, 4][random.usize(..6)]);
            for _ in 0..times.min(repeated.max.unwrap_or(times)).min(LONGEST_MATCH as u32) {
                write(&repeated.sub, random, text, steps);
            }
        }
        HirKind::Capture(group) => {
            if !group.name.as_ref().is_some_and(|name| name.starts_with(LOOK_AROUND)) {
                write(&group.sub, random, text, steps);
            }
        }
        HirKind::Concat(all) => all.iter().for_each(|one| write(one, random, text, steps)),
        HirKind::Alternation(all) => write(&all[random.usize(..all.len())], random, text, steps),
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
    }
}

/// Picks a character from a class. It prefers printable ASCII, since `\d` and `\w` are ASCII-only in
/// JavaScript.
fn member(ranges: &[ClassUnicodeRange], random: &mut Rng) -> Option<char> {
    let plain = ranges.iter().map(|range| range.start().max(' ')..=range.end().min('~'));
    let plain: Vec<_> = plain.take(100).filter(|range| !range.is_empty()).collect();
    let any = random.choice(ranges).map(|range| range.start()..=range.end());
    let range = random.choice(plain).or(any)?;
    Some(random.char(range))
}

#[test]
fn the_text_fits_its_pattern() {
    let mut random = Rng::with_seed(3);
    for (foreign, same) in [
        (r"v?(\d+)\.(\d{2,3})(?:-([a-z]+|rc\d))?", None),
        (r"[^\s@]+@\w+\/[\u00e0-\u00ff]", None),
        ("(?x) a+ \\# # a comment\n b", Some("a+#b")),
        (r"(?=.*\d)(?<!x)([ab])c\1\Z", Some("[ab]c")),
        (r"\(?!\\1", None),
    ] {
        let whole = text::pattern(&format!("^(?:{})$", same.unwrap_or(foreign)));
        let found = matches(foreign, &mut random);
        assert!(!found.is_empty() && found.iter().all(|one| whole.is_match(one)), "{found:?}");
    }
    assert!(matches("(", &mut random).is_empty());
    assert_eq!(matches("(((()|\\b){999}){999}){999}", &mut random).len(), 1);
}
