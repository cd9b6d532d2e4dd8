//! Whether a function's documentation describes a panic. The fuzzer and the gate both ask here.
//!
//! A condition describes a panic if the two are about the same kind of mistake, and if the arguments that the
//! condition names are passed down the stack to the statement that panics. When in doubt, the answer is no.

mod conditions;
mod site;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

pub use conditions::conditions;

use crate::base::files;
use crate::base::text::{self, pattern};
use crate::record::{Failure, FailureKind};
use crate::syntax;
use site::{Names, Site, mentions, subscripts, words};

const LARGEST_SOURCE: u64 = 16 << 20;

/// A kind of mistake: how documentation words it, and how a panic's message or a check's code does.
struct Topic {
    in_docs: Regex,
    in_panic: Regex,
}

impl Topic {
    fn new(in_docs: &str, in_panic: &str) -> Self {
        Self { in_docs: pattern(in_docs), in_panic: pattern(in_panic) }
    }
}

static RANGE: LazyLock<Topic> = LazyLock::new(|| {
    Topic::new(
        r"\bbounds?\b|\brange\b|(?:greater|larger|bigger|more|less|smaller) than|exceed|above|beyond|past the|too (?:large|big)|[<>]",
        r"bounds?\b|range|index|exceed|too |capacity|\s[<>]=?\s|\.get|contains|try_|checked_",
    )
});
static LENGTH: LazyLock<Topic> = LazyLock::new(|| {
    Topic::new(
        r"empty|\b(?:are|is|has|if) no\b|short|fewer|too small|enough|at least|length|\blen\b|\bsizes?\b|\bfull\b|capacity",
        r"\blen|_len|bounds?\b|empty|short|small|enough|size|full|capacity|remaining|try_|\.(?:get|first|last|pop|next|min|max|split_)",
    )
});
static ZERO: LazyLock<Topic> =
    LazyLock::new(|| Topic::new(r"zero|\b0\b|empty", r"zero|(?:[!=]=|>|,) 0\b|>= 1\b|checked_"));
static BOUNDARY: LazyLock<Topic> = LazyLock::new(|| {
    Topic::new(r"boundar|ascii|utf", r"boundar|ascii|utf|\b(?:12[78]|0x7f|0x80)\b")
});
static OVERFLOW: LazyLock<Topic> = LazyLock::new(|| {
    Topic::new(
        r"overflow|size::max|allocat|\bfit\b",
        r"overflow|::max|checked_|try_|alloc|too large",
    )
});

static ALTERNATIVE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r",? or (?:if|when|the|there)\b|, or |, if |; "));
static BAD_INPUT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"invalid|malformed|not (?:an? )?valid"));
/// The messages of the checks that the compiler adds.
static IMPLICIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:index out of bounds: the len|range (?:start|end) index|slice index starts|(?:start |end )?byte index|begin [<>]|attempt to )",
    )
});
static UNFINISHED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:internal error: entered unreachable code|not (?:yet )?implemented)")
});
/// Matches a length of 0, or the index `usize::MAX` that `len - 1` wraps to.
static FROM_ZERO: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:len is|length) 0\b|18446744073709551615"));
static LENGTH_MET: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:the len is|of length) (\d+)"));
static LENGTH_NEEDED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:shorter than|fewer than|at least) `?(\d+)|\bempty"));

/// The condition in `docs`, the documentation of the called function, that describes a failure.
pub fn documented(docs: &str, failure: &Failure, checkout: &Path) -> Option<String> {
    let conditions = conditions(docs);
    if conditions.is_empty() || failure.kind != FailureKind::Panic {
        return None;
    }
    // The optimiser leaves some frames with no line.
    let frames = failure.frames.iter().rev().filter_map(|frame| Some((&frame.file, frame.line?)));
    let read = |(file, line): (&String, u32)| Site::read(&source_of(checkout, file)?, line);
    let sites: Vec<Site> = frames.filter_map(read).collect();
    conditions.into_iter().find(|condition| describes(condition, &failure.message, &sites))
}

/// Why a failure may be the caller's fault, according to the docs of the target function that it called.
pub fn misuse(failure: &Failure, checkout: &Path) -> Option<String> {
    let entry = failure.frames.last().filter(|_| failure.kind == FailureKind::Panic)?;
    let function =
        syntax::function_at(&entry.file, &source_of(checkout, &entry.file)?, entry.line?)?;
    let condition = text::one_line(&documented(&function.documentation, failure, checkout)?, 200);
    Some(format!("the documentation of `{}` describes this panic: \"{condition}\"", function.name))
}

fn source_of(checkout: &Path, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&files::read_inside(checkout, file, LARGEST_SOURCE).ok()?).into())
}

/// Whether a documented condition describes a panic. `sites` are the target's frames, outermost first.
fn describes(condition: &str, message: &str, sites: &[Site]) -> bool {
    let (condition, message) = (condition.to_lowercase(), message.to_lowercase());
    if message == "capacity overflow" {
        return OVERFLOW.in_docs.is_match(&condition) || condition.contains("capacity");
    }
    let describes_it =
        |clause| Clause::new(clause, sites).is_some_and(|one| one.describes(&message));
    !UNFINISHED.is_match(&message) && ALTERNATIVE.split(&condition).any(describes_it)
}

/// One alternative of a condition, followed down a stack to the statement that panics.
struct Clause<'a> {
    text: &'a str,
    /// Whether the clause names some of the parameters. If not, it may be about any of them.
    names_parameters: bool,
    /// The frame that decides to panic.
    site: &'a Site,
    /// The variables of that frame that hold the values which the clause is about.
    names: Names,
    is_in_entry: bool,
    /// Whether an earlier assertion already checks these arguments, which means that they passed it.
    was_checked: bool,
    /// Whether the statement does nothing but panic, so that its guard is the real condition.
    is_unconditional: bool,
}

impl<'a> Clause<'a> {
    fn new(text: &'a str, mut sites: &'a [Site]) -> Option<Self> {
        // A function that only panics, such as `fn out_of_bounds() -> !`, is treated as part of its caller.
        let mut is_unconditional = sites.last()?.statement.contains("panic!");
        while let [callers @ .., last] = sites
            && !callers.is_empty()
            && last.only_panics()
        {
            (sites, is_unconditional) = (callers, true);
        }
        let parameters = sites[0].parameters();
        let named: Names = parameters.iter().filter(|name| is_named(name, text)).cloned().collect();
        let names_parameters = !named.is_empty();
        let mut names = if names_parameters { named } else { parameters };
        let mut was_checked = false;
        for (depth, site) in sites.iter().enumerate() {
            names = site.derive(names);
            was_checked |= site.has_checked(&without_self(&names));
            if let Some(callee) = sites.get(depth + 1) {
                names = site.passes(&names, callee);
            }
        }
        let site = sites.last()?;
        let is_in_entry = sites.iter().all(|other| other.body == site.body);
        Some(Self {
            text,
            names_parameters,
            site,
            names,
            is_in_entry,
            was_checked,
            is_unconditional,
        })
    }

    fn describes(&self, message: &str) -> bool {
        if IMPLICIT.is_match(message) && !self.is_unconditional {
            return !self.was_checked && self.describes_implicit(message);
        }
        let guard = if self.is_unconditional { &self.site.guard[..] } else { "" };
        let code = format!("{guard} {}", self.site.statement);
        let is_unwrap = message.contains("::unwrap()`");
        let error = message.split_once("` value: ").map_or("", |(_, error)| error);
        let own_words = if is_unwrap { error } else { message };
        let said = format!("{own_words} {}", code.to_lowercase());
        let topics = self.topics();
        let fits = topics.iter().any(|topic| topic.in_panic.is_match(&said));
        let is_told_by_error = topics.iter().any(|topic| topic.in_panic.is_match(error));
        let is_about_names = mentions(&code, &self.names) || mentions(own_words, &self.names);
        match () {
            () if is_unwrap && (self.was_checked || !(self.is_in_entry || is_told_by_error)) => {
                false
            }
            () if self.names_parameters => {
                is_about_names && (fits || topics.is_empty() || self.shares_word(own_words))
            }
            () => {
                is_about_names && fits
                    || !is_unwrap && self.shares_word(&said) && (self.is_in_entry || is_about_names)
            }
        }
    }

    /// Whether the clause describes a failed index, slice or division, whose message the author did not
    /// write.
    fn describes_implicit(&self, message: &str) -> bool {
        let code = &self.site.statement;
        let says = |topic: &Topic| topic.in_docs.is_match(self.text);
        let is_vague = self.topics().is_empty();
        let arguments = Some(without_self(&self.names)).filter(|names| !names.is_empty());
        let is_index = mentions(&subscripts(code), arguments.as_ref().unwrap_or(&self.names));
        match () {
            () if !mentions(code, &self.names) => false,
            () if is_vague && self.is_in_entry && BAD_INPUT.is_match(self.text) => true,
            () if message.contains("char boundary") => says(&BOUNDARY),
            () if message.contains("zero") => says(&ZERO),
            () if message.starts_with("attempt to") => says(&OVERFLOW),
            // An input that large cannot exist in memory, so the clause is about a different failure.
            () if self.text.contains("size::max") || self.text.contains("overflow") => false,
            () if is_index && (says(&RANGE) || is_vague && self.names_parameters) => true,
            () if says(&LENGTH) => self.allows_length(message),
            () => says(&ZERO) && FROM_ZERO.is_match(message),
        }
    }

    fn topics(&self) -> Vec<&'static Topic> {
        let all: [&Topic; 5] = [&RANGE, &LENGTH, &ZERO, &BOUNDARY, &OVERFLOW];
        all.into_iter().filter(|topic| topic.in_docs.is_match(self.text)).collect()
    }

    /// False if the clause says how long the input must be, and the message shows that it was.
    fn allows_length(&self, message: &str) -> bool {
        let number =
            |found: regex::Captures| found.get(1).map_or(Ok(1), |one| one.as_str().parse());
        let lengths = LENGTH_MET.captures(message).zip(LENGTH_NEEDED.captures(self.text));
        lengths.is_none_or(|(met, needed)| {
            matches!((number(met), number(needed)), (Ok::<u64, _>(met), Ok(needed)) if met < needed)
        })
    }

    fn shares_word(&self, text: &str) -> bool {
        let theirs: Vec<&str> = stems(text).collect();
        stems(self.text).any(|stem| theirs.contains(&stem))
    }
}

/// The first letters of the words that say something about a panic's cause.
fn stems(text: &str) -> impl Iterator<Item = &str> {
    const COMMON: &str = "also assert assertion been call called does expect failed from function have into \
        method must panic panics self than that their there this value when which will with would";
    let parts = text.split(|c: char| !c.is_ascii_alphabetic());
    let telling = parts.filter(|word| word.len() > 3 && !COMMON.split(' ').any(|one| one == *word));
    telling.map(|word| &word[..word.len().min(5)])
}

/// Whether a clause speaks of a parameter, as `buf` or as "the buffer".
fn is_named(parameter: &str, clause: &str) -> bool {
    let mut quoted = clause.split('`').skip(1).step_by(2).flat_map(words);
    let mut plain = clause.split('`').step_by(2).flat_map(words);
    parameter != "self"
        && (quoted.any(|word| word == parameter)
            || parameter.len() > 2 && plain.any(|word| word.starts_with(parameter)))
}

fn without_self(names: &Names) -> Names {
    names.iter().filter(|name| *name != "self").cloned().collect()
}
