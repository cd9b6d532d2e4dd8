//! The code around one frame of a panic's stack.
//!
//! The code is read as masked text, because many functions are written inside macros, where a parser sees
//! only tokens.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::pattern;
use crate::lang::rust::cargo::source::{body_after, closing, mask};

static FUNCTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bfn\s+(\$?\w+)"));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z_]\w*"));
static BINDING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(?:let|for)\s+([^=;{]*?)(?:=|\sin\s)([^;{]*)"));
static CHECK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bassert(?:_eq|_ne)?!\s*\([^;]*|\bif\s[^{;]*\{\s*panic!"));

pub type Names = BTreeSet<String>;

#[derive(Default)]
pub struct Site {
    function: String,
    /// The names that each parameter binds, in order, including `self`. A pattern may bind several.
    parameters: Vec<Names>,
    pub body: String,
    /// The body up to the statement.
    before: String,
    /// The statement that has the frame's line.
    pub statement: String,
    /// The heading of the `if` or `match` that the statement is directly in.
    pub guard: String,
}

impl Site {
    pub fn read(source: &str, line: u32) -> Option<Self> {
        let code = mask(source);
        let at: usize =
            code.split_inclusive('\n').take(line.checked_sub(1)? as usize).map(str::len).sum();
        let line_end = at + code[at..].find('\n').unwrap_or(code.len() - at);
        let headings: Vec<_> = FUNCTION.captures_iter(&code[..line_end]).collect();
        let (heading, body) = headings.iter().rev().find_map(|heading| {
            let body = body_after(&code, heading.get_match().end())?;
            (*body.end() >= at).then_some((heading, body))
        })?;
        let inside = *body.start() + 1;
        let start = statement_start(&code, at).max(inside);
        let mut end = line_end.clamp(start, *body.end());
        let mut opens = code[start..end].match_indices(['(', '[']);
        let close = opens.find_map(|(open, _)| closing(&code, start + open).filter(|at| *at > end));
        end = close.map_or(end, |close| close + 1);
        let signature = &code[heading.get_match().end()..*body.start()];
        Some(Self {
            function: heading[1].to_owned(),
            parameters: parameters(signature),
            body: code[body].to_owned(),
            before: code[inside..start].to_owned(),
            statement: code[start..end].to_owned(),
            guard: guard(&code[inside..start]).to_owned(),
        })
    }

    pub fn parameters(&self) -> Names {
        self.parameters.iter().flatten().cloned().collect()
    }

    pub fn only_panics(&self) -> bool {
        self.before.trim().is_empty() && self.statement.trim_start().starts_with("panic!")
    }

    /// Adds the variables that are computed from `names`. A value that is only indexed by one of them is
    /// not added.
    pub fn derive(&self, mut names: Names) -> Names {
        for binding in BINDING.captures_iter(&self.before) {
            if mentions(&binding[2], &names) && !mentions(&subscripts(&binding[2]), &names) {
                names.extend(variables(&binding[1]));
            }
        }
        names
    }

    /// Whether an earlier statement already panics on purpose for one of these variables.
    pub fn has_checked(&self, names: &Names) -> bool {
        CHECK.find_iter(&self.before).any(|check| mentions(check.as_str(), names))
    }

    /// The parameters of `callee` to which the statement passes one of these variables.
    pub fn passes(&self, names: &Names, callee: &Self) -> Names {
        if (&self.function, &self.body) == (&callee.function, &callee.body) {
            // A closure, or recursion.
            return names.clone();
        }
        let code = &self.statement;
        let call =
            WORD.find_iter(code).filter(|word| word.as_str() == callee.function).find_map(|word| {
                let open = word.end() + code[word.end()..].find('(')?;
                Some((&code[..word.start()], &code[open + 1..closing(code, open)?]))
            });
        let Some((receiver, arguments)) = call else {
            // An operator, a macro or a conversion hides the call.
            return if mentions(code, names) { callee.parameters() } else { Names::new() };
        };
        let receiver = receiver.trim_end().ends_with('.').then_some(receiver);
        let arguments = receiver.into_iter().chain(split_list(arguments, ""));
        let given = arguments.zip(&callee.parameters).filter(|(code, _)| mentions(code, names));
        given.flat_map(|(_, parameter)| parameter.clone()).collect()
    }
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    WORD.find_iter(text).map(|word| word.as_str())
}

pub fn mentions(code: &str, names: &Names) -> bool {
    words(code).any(|word| names.contains(word))
}

/// All the text in `code` that is between square brackets.
pub fn subscripts(code: &str) -> String {
    let inside = |(open, _)| Some(&code[open..=closing(code, open)?]);
    code.match_indices('[').filter_map(inside).collect()
}

fn variables(pattern: &str) -> Names {
    let is_variable = |word: &&str| word.starts_with(char::is_lowercase) && *word != "mut";
    let untyped = pattern.split(": ").next().unwrap_or_default();
    words(untyped).filter(is_variable).map(str::to_owned).collect()
}

fn parameters(signature: &str) -> Vec<Names> {
    let signature = signature.replace("->", "  ");
    // The parameter list starts at the first parenthesis outside the generic parameters.
    let is_outside =
        |at: &usize| signature[..*at].matches('<').count() == signature[..*at].matches('>').count();
    let open = signature.match_indices('(').map(|(at, _)| at).find(is_outside);
    let list = open.and_then(|open| Some(&signature[open + 1..closing(&signature, open)?]));
    let names = |parameter: &str| match variables(parameter) {
        // Drop the lifetime in `&'a self`, which would look like a variable.
        names if names.contains("self") => Names::from(["self".to_owned()]),
        names => names,
    };
    split_list(list.unwrap_or_default(), "<>").into_iter().map(names).collect()
}

/// Splits at the commas that are in no brackets. `more` is another pair of brackets, or none.
fn split_list<'a>(list: &'a str, more: &str) -> Vec<&'a str> {
    let mut depth = 0;
    let is_separator = |c: char| {
        depth += i32::from("([{".contains(c) || more.starts_with(c));
        depth -= i32::from(")]}".contains(c) || more.ends_with(c));
        c == ',' && depth == 0
    };
    list.split(is_separator).collect()
}

/// Given the start of a line, finds where the statement that the line continues begins.
fn statement_start(code: &str, mut at: usize) -> usize {
    loop {
        let above = code[..at].trim_end();
        let closes_block = code[at..].trim_start().starts_with('}');
        if closes_block || above.is_empty() || above.ends_with([';', '{', '}', ',']) {
            return at;
        }
        at = above.rfind('\n').map_or(0, |end| end + 1);
    }
}

/// The heading of the last block that is still open at the end of `code`.
fn guard(code: &str) -> &str {
    let mut opens = code.rmatch_indices('{').map(|(at, _)| at);
    let heading = |open: usize| {
        let line = code[..open].rfind('\n').map_or(0, |end| end + 1);
        &code[statement_start(code, line)..open]
    };
    let Some(mut open) = opens.find(|open| closing(code, *open).is_none()) else { return "" };
    if heading(open).trim_end().ends_with("=>") {
        open = opens.find(|outer| closing(code, *outer).is_none()).unwrap_or(open);
    } else if heading(open).trim() == "} else" {
        let close = code[..open].rfind('}');
        open = opens.find(|first| closing(code, *first) == close).unwrap_or(open);
    }
    heading(open)
}
