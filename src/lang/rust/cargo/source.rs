//! Finds brackets and function bodies in Rust source, including those inside macros, which no parser reads
//! as code.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::pattern;
use crate::syntax::{self, Masked};

static FUNCTION_OR_TEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bfn\s+\$?\w|#\[(?:test|cfg\((?:all\()?test\b[^\]]*)\]"));
static NO_CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*(?:#\[.*|use .*|(?:[\s(){}\[\],;]|else|loop|unsafe)*)$"));

/// The source with blanks for its comments and `_` for its literals. Offsets and lines are kept.
pub fn mask(source: &str) -> String {
    let Some(Masked { uncommented, code }) = syntax::mask("any.rs", source) else {
        return source.to_owned();
    };
    let masked = source.bytes().zip(uncommented.bytes().zip(code.bytes()));
    let masked = masked.map(|bytes| match bytes {
        (b'\n', _) => b'\n',
        (_, (uncommented, code)) if uncommented != code => b'_',
        (_, (_, code)) => code,
    });
    String::from_utf8_lossy(&masked.collect::<Vec<u8>>()).into_owned()
}

/// The offset of the bracket that closes the one at `open`, in masked code.
pub fn closing(code: &str, open: usize) -> Option<usize> {
    let mut depth = 0usize;
    for (at, byte) in code.bytes().enumerate().skip(open) {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' if depth <= 1 => return Some(at),
            b')' | b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// For each function outside tests, the numbers of its first line and of its body's lines of code.
pub fn functions(source: &str) -> Vec<Vec<u32>> {
    let code = mask(source);
    let lines: Vec<&str> = code.split('\n').collect();
    let breaks: Vec<usize> = code.match_indices('\n').map(|(at, _)| at).collect();
    let line_at = |offset: usize| breaks.partition_point(|at| *at < offset);
    let mut functions = Vec::new();
    let mut at = 0;
    while let Some(found) = FUNCTION_OR_TEST.find_at(&code, at) {
        at = found.end();
        let Some(body) = body_after(&code, at) else { continue };
        at = *body.end();
        if found.as_str().starts_with("fn") {
            let inside = line_at(*body.start()) + 1..=line_at(*body.end());
            let inside = inside.filter(|line| !NO_CODE.is_match(lines[*line]));
            let own = [line_at(found.start())].into_iter().chain(inside);
            functions.push(own.map(|line| line as u32 + 1).collect());
        }
    }
    functions
}

/// The range of the braces of the item whose heading continues at `at`. `None` if it ends with a semicolon.
pub fn body_after(code: &str, mut at: usize) -> Option<RangeInclusive<usize>> {
    loop {
        match code.as_bytes().get(at)? {
            b';' => return None,
            b'{' => return Some(at..=closing(code, at)?),
            b'(' | b'[' => at = closing(code, at)? + 1,
            _ => at += 1,
        }
    }
}

#[test]
fn only_the_code_of_shipped_functions_counts() {
    let source = "/// fn doc() {\nfn a<'x>(\n    b: [u8; 2],\n) -> char {\n    // é }\n    if b[0] == 1 {\n        '}'\n    \
                  } else {\n        \"{\"\n    }\n}\ntrait T { fn c(); }\nfn d() {}\n#[cfg(test)]\nmod tests {\n    fn e() {}\n}\nfn f(";
    assert_eq!(functions(source), [vec![2, 6, 7, 9], vec![13]]);
    assert_eq!(mask(source).len(), source.len());
}
