//! Puts a failure into words, and into a reproducer that a maintainer can read.

use std::path::Path;

use anyhow::Result;

use super::before::OnBase;
use super::binary::Replayed;
use super::check::Check;
use super::entry::EntryPoint;
use super::value::Value;
use crate::base::{files, text};
use crate::lang::rust::cargo::panics;
use crate::record::{
    Expect, Files, Id, Location, ReproSpec, Reproducer, Statement, Toolchain, keyword_enum,
};
use crate::toolchain::{Failure, FailureKind};

/// The gate's time limit for a hang. The fuzzer reports only hangs that last twice as long.
pub const HANG_SECONDS: u64 = 2;
pub const SKIP_IN_CONTROL: &str = "if control {\n        return;\n    }";
const LINE_WIDTH: usize = 96;

keyword_enum! {
    Class {
        Bounds = "bounds",
        CharBoundary = "char-boundary",
        Unwrap = "unwrap",
        Arithmetic = "arithmetic",
        Unreachable = "unreachable",
        /// The target checks for this input, and panics on purpose.
        Assertion = "assertion",
        Panic = "panic",
        Recursion = "recursion",
        Crash = "crash",
        Hang = "hang",
        Memory = "memory",
        /// A test or an oracle failed, and not the target.
        WrongResult = "wrong-result",
    }
}

/// A failure that arose in the target or in a check of it, with an input that causes it.
#[derive(Clone, Debug)]
pub struct Crash {
    pub failure: Failure,
    pub identity: String,
    pub on_base: OnBase,
    pub origin: Location,
    pub class: Class,
    pub values: Vec<Value>,
    pub source_line: String,
    pub dedup: String,
}

impl Crash {
    /// Describes a failure, if it has a location. `entry` is the name of the public function that was
    /// called.
    pub fn new(failure: Failure, entry: &str, checkout: &Path) -> Option<Self> {
        let origin = failure.origin()?;
        let source =
            files::read_inside(checkout, origin.file.as_deref()?, 16 << 20).unwrap_or_default();
        let line = origin.line.and_then(|line| {
            source.split(|byte| *byte == b'\n').nth(line.checked_sub(1)? as usize)
        });
        let source_line = String::from_utf8_lossy(line.unwrap_or_default()).trim().to_owned();
        let class = classify(&failure, &source_line);
        let (identity, dedup) = (failure.identity()?, dedup(&origin, class, &source_line, entry));
        let (on_base, values) = (OnBase::Unknown, Vec::new());
        Some(Self { identity, on_base, failure, origin, class, values, source_line, dedup })
    }

    pub fn is_regression(&self) -> bool {
        self.on_base == OnBase::Handled
    }

    /// Whether this is a panic in the target on an input that the base handles.
    pub fn is_new_panic(&self) -> bool {
        self.is_regression()
            && self.failure.kind == FailureKind::Panic
            && self.class != Class::WrongResult
    }

    /// The crash's location and message, for a note.
    pub fn brief(&self) -> String {
        let place = match self.class {
            Class::WrongResult => format!("`{}`", text::one_line(&self.source_line, 120)),
            _ => self.failure.signature().unwrap_or_default(),
        };
        match text::one_line(&self.failure.message, 80) {
            message if message.is_empty() => place,
            message => format!("{place}: {message}"),
        }
    }

    pub fn verb(&self) -> &'static str {
        match self.failure.kind {
            FailureKind::Panic => "panics",
            FailureKind::StackOverflow => "overflows the stack",
            FailureKind::Hang => "hangs",
            FailureKind::Memory => "exhausts memory",
            _ => "crashes",
        }
    }

    pub fn recurs_in(&self, replayed: &Replayed) -> bool {
        let Replayed::Failed(failure) = replayed else { return false };
        // A failure in a check has no source text to identify it, so its signature is used.
        let identity =
            if self.class == Class::WrongResult { failure.signature() } else { failure.identity() };
        identity.as_ref() == Some(&self.identity)
    }

    pub fn statement(&self, entry: &EntryPoint) -> Statement {
        match &entry.check {
            Some(check) if self.class == Class::WrongResult => check.statement(entry, self),
            _ => self.statement_about(&entry.subject, &entry.docs, "whatever its input"),
        }
    }

    pub fn statement_about(&self, subject: &str, docs: &str, whenever: &str) -> Statement {
        let (promise, success) = match self.failure.kind {
            FailureKind::Panic => ("does not panic", format!("a panic: {}", self.failure.message)),
            FailureKind::StackOverflow => (
                "does not overflow the stack",
                "a stack overflow, which aborts the process".to_owned(),
            ),
            FailureKind::Hang => ("returns promptly", format!("no return within {HANG_SECONDS} s")),
            FailureKind::Memory => {
                ("does not exhaust memory", "a request for more than 1 GiB".to_owned())
            }
            _ => ("does not crash", format!("the process dies of {}", self.failure.error)),
        };
        let cause = match self.class {
            Class::Bounds => "indexes past the end",
            Class::CharBoundary => "cuts text in the middle of a character",
            Class::Unwrap => "unwraps a value that is absent",
            Class::Arithmetic => "does arithmetic that has no result",
            Class::Unreachable => "reaches code that is marked unreachable or unfinished",
            Class::Assertion => "fails a check of its own",
            Class::Panic | Class::WrongResult => "panics",
            Class::Recursion => "recurses with no limit",
            Class::Crash => "aborts or faults",
            Class::Hang => "does not finish",
            Class::Memory => "allocates as much as the input says",
        };
        let quoted = if self.source_line.is_empty() {
            String::new()
        } else {
            format!(": `{}`", text::one_line(&self.source_line, 160))
        };
        let beside = match panics::conditions(docs).join(". ") {
            said if said.is_empty() || self.failure.kind != FailureKind::Panic => String::new(),
            said => {
                format!(". Of panics, its documentation says: \"{}\"", text::one_line(&said, 300))
            }
        };
        Statement {
            location: Some(self.origin.clone()),
            class: Some(self.class.to_string()),
            invariant: format!("{subject} {promise}, {whenever}"),
            mechanism: format!("{} {cause}{quoted}{beside}", self.origin),
            success,
            dedup: self.dedup.clone(),
            ..Statement::default()
        }
    }

    /// The reproducer's files. With no harmless input, the control makes no call.
    pub fn reproducer(&self, entry: &EntryPoint, control: Option<&[Value]>) -> Result<Files> {
        let mut files = entry.own_code().1;
        files.extend(self.files(self.program(entry, control))?);
        Ok(files)
    }

    /// The files of a reproducer whose entry file contains `program`.
    pub fn files(&self, program: String) -> Result<Files> {
        let (expect, pattern) = match self.failure.kind {
            _ if self.class == Class::WrongResult => (
                Expect::WrongResult,
                Some(message_pattern(self.failure.message.lines().next().unwrap_or_default())),
            ),
            FailureKind::Panic if self.class == Class::Memory => {
                (Expect::Crash, Some("capacity overflow".to_owned()))
            }
            FailureKind::Panic => (
                Expect::Crash,
                Some(message_pattern(self.failure.message.lines().next().unwrap_or_default())),
            ),
            FailureKind::StackOverflow => (Expect::Crash, Some("overflowed its stack".to_owned())),
            FailureKind::Hang => (Expect::Hang, None),
            FailureKind::Memory => (Expect::Memory, None),
            _ => (Expect::Crash, Some(regex::escape(&self.failure.error))),
        };
        let spec = ReproSpec {
            pattern,
            timeout: (expect == Expect::Hang).then(|| format!("{HANG_SECONDS}s")),
            ..ReproSpec::new(Toolchain::Cargo, "repro.rs", expect)
        };
        Ok(Files::from([
            (spec.entry.clone(), program.into_bytes()),
            (Reproducer::SPEC_FILE.to_owned(), toml::to_string(&spec)?.into_bytes()),
        ]))
    }

    fn program(&self, entry: &EntryPoint, control: Option<&[Value]>) -> String {
        let (skip, about_control) = match control {
            Some(_) => (None, "the same call gets a harmless input"),
            None => (Some(SKIP_IN_CONTROL.to_owned()), "it makes no call"),
        };
        let control = control.unwrap_or(&self.values);
        let bindings = entry.slots.iter().zip(self.values.iter().zip(control)).map(|(slot, (failing, harmless))| {
            let (failing, harmless) = (failing.literal(&slot.shape), harmless.literal(&slot.shape));
            let on_one_line = slot.binding(&format!("if control {{ {harmless} }} else {{ {failing} }}"));
            match on_one_line.len() {
                _ if failing == harmless => slot.binding(&failing),
                ..=LINE_WIDTH => on_one_line,
                _ => slot.binding(&format!("if control {{\n        {harmless}\n    }} else {{\n        {failing}\n    }}")),
            }
        });
        // The optimiser would drop an allocation or a loop that it can prove useless for a constant input.
        let names: Vec<&str> = entry.slots.iter().map(|slot| slot.name.as_str()).collect();
        let names =
            if names.len() == 1 { names.concat() } else { format!("({})", names.join(", ")) };
        let hide = (self.failure.kind != FailureKind::Panic)
            .then(|| format!("let {names} = std::hint::black_box({names});"));
        let body: Vec<String> = skip
            .into_iter()
            .chain(bindings)
            .chain(hide)
            .chain(entry.setup.iter().chain(&entry.call).cloned())
            .collect();
        let body = body.join("\n    ");
        let heading = match (&entry.check, self.class) {
            (Some(Check::RoundTrip), Class::WrongResult) => format!("{} fails.", entry.subject),
            (_, Class::WrongResult) => format!("An assertion of {} fails.", entry.subject),
            _ => format!("{} {} in {}.", entry.subject, self.verb(), self.origin),
        };
        let heading = text::one_line(&heading, 300);
        let import =
            if body.contains("= black_box(") { "use std::hint::black_box;\n\n" } else { "" };
        let code = entry.own_code().0;
        let code = code.trim_start();
        format!(
            "//! {heading}\n//! With the argument `control`, {about_control}.\n\n{code}{import}\
             fn main() {{\n    let control = std::env::args().any(|arg| arg == \"control\");\n    {body}\n}}\n"
        )
    }
}

/// The dedup key of a failure at an entry point. It stays the same when the line moves.
fn dedup(origin: &Location, class: Class, source_line: &str, entry: &str) -> String {
    // A function that cuts text at byte offsets has one bug, on however many lines it does so.
    let code = if class == Class::CharBoundary { "" } else { source_line };
    let file = origin.file.as_deref().unwrap_or_default();
    let symbol = origin.symbol.as_deref().unwrap_or_default();
    format!("{file}:{symbol}:{class}-{}", Id::of_fields([code, entry]).short())
}

pub fn classify(failure: &Failure, source_line: &str) -> Class {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| failure.message.contains(phrase));
    let is_deliberate = ["panic!", "assert!", "assert_eq!", "assert_ne!", ".expect("]
        .iter()
        .any(|call| source_line.contains(call));
    match failure.kind {
        FailureKind::StackOverflow => Class::Recursion,
        FailureKind::Hang => Class::Hang,
        FailureKind::Memory => Class::Memory,
        FailureKind::Panic if says(&["capacity overflow"]) => Class::Memory,
        FailureKind::Panic if says(&["is not a char boundary"]) => Class::CharBoundary,
        FailureKind::Panic if says(&["::unwrap()`"]) => Class::Unwrap,
        FailureKind::Panic
            if says(&["entered unreachable code", "not implemented", "not yet implemented"]) =>
        {
            Class::Unreachable
        }
        FailureKind::Panic
            if says(&[
                "index out of bounds: the len",
                "out of range for slice",
                "is out of bounds of `",
                "slice index starts",
            ]) =>
        {
            Class::Bounds
        }
        FailureKind::Panic if failure.message.starts_with("attempt to ") => Class::Arithmetic,
        FailureKind::Panic if is_deliberate => Class::Assertion,
        FailureKind::Panic => Class::Panic,
        _ => Class::Crash,
    }
}

/// A pattern for the message's first words. Any number matches, since an address changes from run to run.
fn message_pattern(message: &str) -> String {
    let words: Vec<&str> =
        message.split(' ').take(7).take_while(|word| !word.is_empty() && word.is_ascii()).collect();
    let mut pattern = String::new();
    for c in regex::escape(&words.join(" ")).chars() {
        match c {
            '0'..='9' if pattern.ends_with(r"\d+") => {}
            '0'..='9' => pattern.push_str(r"\d+"),
            _ => pattern.push(c),
        }
    }
    if pattern.is_empty() { "panicked".to_owned() } else { pattern }
}
