//! Puts a failure into words, and into a reproducer's folder.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::catalogue::Unloaded;
use super::driver::{Failure, Falsified, Kind};
use super::program::{self, Program};
use crate::base::{files, text};
use crate::lang::script::Runtime;
use crate::lang::script::Scripted;
use crate::record::{Expect, Files, Location, ReproSpec, Reproducer, Statement};

/// The gate's time limit for a hang.
pub const HANG_SECONDS: u64 = 2;
const FIX_FILE: &str = "undo.patch";

pub struct WriteUp {
    pub failure: Failure,
    pub files: BTreeMap<String, String>,
    entry: String,
    needs: Vec<String>,
    invariant: String,
    /// The failing calls, as code.
    calls: Vec<String>,
    /// The location to report for a wrong result, which the gate cannot locate.
    pub location: Option<Location>,
    /// The name of the function, module or test, for when the gate gives no location.
    subject: String,
    /// A witness patch, for a failure that the stack does not place in the target.
    pub fix: Option<String>,
}

fn dedup(file: &str, function: &str, failure: &Failure) -> String {
    let what = if failure.kind == Kind::Exception { &failure.name } else { failure.class() };
    text::one_line(format!("{file}:{function}:{what}").trim_start_matches(':'), 100)
}

impl Failure {
    pub fn class(&self) -> &'static str {
        match self.kind {
            Kind::Exception => "exception",
            Kind::RoundTrip => "round-trip",
            Kind::Repeats => "state",
            Kind::Falsified => "property",
            Kind::Signal => "crash",
            Kind::Overflow => "recursion",
            Kind::Hang => "hang",
            Kind::Memory => "memory",
        }
    }

    /// The start of the error as the runtime prints it, up to any words that depend on the input.
    pub fn opening(&self) -> String {
        let is_plain =
            |word: &&str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphabetic());
        let words: Vec<&str> = self.message.split(' ').take_while(is_plain).take(5).collect();
        if words.is_empty() {
            self.name.clone()
        } else {
            format!("{}: {}", self.name, words.join(" "))
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { name, function, .. } = self;
        match self.kind {
            Kind::Exception | Kind::Signal => write!(formatter, "the {name} in `{function}`"),
            Kind::Falsified => write!(formatter, "the failure of `{function}`"),
            _ => write!(formatter, "the {} failure of `{function}`", self.class()),
        }
    }
}

impl WriteUp {
    pub fn of_calls(program: &Program, runtime: &'static Runtime) -> Self {
        let (failure, case) = (program.failure.clone(), &program.failing.case);
        let called: Vec<String> = case.iter().map(|call| call.name.to_string()).collect();
        let subject = match (case.first(), case.last()) {
            (Some(first), Some(last)) if last.name.is_method() && !last.name.path.is_empty() => {
                format!("{}.{}", first.name, last.name)
            }
            (Some(first), Some(last)) if last.name.is_method() => format!("{}(…)", first.name),
            _ => called.last().cloned().unwrap_or_default(),
        };
        let whatever =
            if case.len() > 1 { "its input and the calls before it" } else { "its input" };
        let invariant = match failure.kind {
            Kind::RoundTrip => format!("what `{subject}` encodes is decoded to the same value"),
            Kind::Repeats => {
                format!("`{}` gives distinct ids, whatever the calls before it", failure.function)
            }
            Kind::Hang => format!("`{subject}` returns promptly, whatever {whatever}"),
            Kind::Memory => format!("`{subject}` does not exhaust memory, whatever {whatever}"),
            _ => format!("`{subject}` returns or refuses on purpose, whatever {whatever}"),
        };
        let (entry, source, calls) = program.write(runtime, &invariant);
        Self {
            files: [(entry.to_owned(), source)].into(),
            entry: entry.to_owned(),
            needs: Vec::new(),
            location: None,
            subject: failure.function.clone(),
            fix: None,
            failure,
            invariant,
            calls,
        }
    }

    pub fn of_loading(unloaded: &Unloaded, imported: &[String], runtime: &'static Runtime) -> Self {
        let Unloaded { module, failure, .. } = unloaded;
        let invariant = format!("`{module}` can be loaded");
        let (entry, source, line) = program::loading(module, imported, runtime, &invariant);
        Self {
            failure: failure.clone(),
            files: [(entry.to_owned(), source)].into(),
            entry: entry.to_owned(),
            needs: Vec::new(),
            invariant,
            calls: vec![line],
            location: None,
            subject: module.clone(),
            fix: None,
        }
    }

    pub fn of_test(falsified: Falsified, location: Option<Location>) -> Self {
        let Falsified { file, test, mut failure, calls, entry, files, needs } = falsified;
        if failure.kind == Kind::Falsified {
            failure.function = test.clone();
        }
        let invariant = format!("the property `{}` of {file} holds", text::one_line(&test, 200));
        Self {
            failure,
            files,
            entry,
            needs,
            invariant,
            calls,
            location,
            subject: format!("{file}::{test}"),
            fix: None,
        }
    }

    pub fn reproducer(&self, project: &dyn Scripted) -> Result<Files> {
        let failure = &self.failure;
        let (expect, pattern) = match failure.kind {
            Kind::Exception => (Expect::Crash, regex::escape(&failure.opening())),
            Kind::Overflow => (Expect::Crash, "(?i)maximum (recursion|call stack)".to_owned()),
            Kind::Signal => (Expect::Crash, regex::escape(&failure.name)),
            Kind::Hang => (Expect::Hang, String::new()),
            Kind::Memory => (Expect::Memory, String::new()),
            Kind::RoundTrip => (Expect::WrongResult, program::COMES_BACK.to_owned()),
            Kind::Repeats => (Expect::WrongResult, program::REPEATS.to_owned()),
            Kind::Falsified => (Expect::WrongResult, regex::escape(&failure.name)),
        };
        let spec = ReproSpec {
            pattern: Some(pattern).filter(|pattern| !pattern.is_empty()),
            timeout: (expect == Expect::Hang).then(|| format!("{HANG_SECONDS}s")),
            dependencies: serde_json::from_value(project.engine_pins(&self.needs).into())?,
            fix: self.fix.as_ref().map(|_| FIX_FILE.to_owned()),
            ..ReproSpec::new(project.toolchain(), &self.entry, expect)
        };
        let sources =
            self.files.iter().map(|(name, text)| (name.clone(), text.clone().into_bytes()));
        Ok(sources
            .chain(self.fix.clone().map(|patch| (FIX_FILE.to_owned(), patch.into_bytes())))
            .chain([(Reproducer::SPEC_FILE.to_owned(), toml::to_string(&spec)?.into_bytes())])
            .collect())
    }

    /// Describes the failure. `origin` is where the gate saw it happen.
    pub fn statement(&self, origin: Option<Location>, checkout: &Path) -> Statement {
        let failure = &self.failure;
        let message = text::one_line(&format!("{}: {}", failure.name, failure.message), 300);
        let (cause, success) = match failure.kind {
            Kind::Exception => {
                (format!("raises {}", failure.name), format!("an uncaught {message}"))
            }
            Kind::Signal => ("faults".into(), format!("the process dies of {}", failure.name)),
            Kind::Overflow => ("recurses with no limit".into(), "the stack overflows".into()),
            Kind::Hang => ("does not finish".into(), format!("no return within {HANG_SECONDS} s")),
            Kind::Memory => {
                ("allocates with no limit".into(), "a request for more than 1 GiB".into())
            }
            Kind::RoundTrip => {
                ("loses the value".into(), "another value or an error comes back".into())
            }
            Kind::Repeats => ("is left in a bad state".into(), "the same id comes twice".into()),
            Kind::Falsified => ("is false".into(), message),
        };
        // A patch identifies only the file, so take the function from what the search saw.
        let origin = match origin {
            Some(_) if self.fix.is_some() && !failure.file.is_empty() => failure.record().origin(),
            Some(origin) if self.fix.is_some() => {
                Some(Location { symbol: Some(self.subject.clone()), ..origin })
            }
            origin => origin,
        };
        let (place, key) = match &origin {
            Some(origin) => {
                let [file, symbol] =
                    [&origin.file, &origin.symbol].map(|part| part.as_deref().unwrap_or_default());
                (origin.to_string(), dedup(file, symbol, failure))
            }
            None => (format!("`{}`", self.subject), dedup("", &self.subject, failure)),
        };
        let quoted = origin.as_ref().and_then(|origin| source_line(checkout, origin));
        let calls = text::one_line(&self.calls.join("; "), 600);
        let mut location = origin.or(self.location.clone());
        // The file may have been generated by the build, and so not be in the checkout.
        location.iter_mut().for_each(|one| {
            one.file = one.file.take().filter(|file| checkout.join(file).is_file())
        });
        Statement {
            location,
            class: Some(failure.class().to_owned()),
            invariant: text::one_line(&self.invariant, 500),
            mechanism: text::one_line(
                &format!("{place} {cause}{} on `{calls}`", quoted.unwrap_or_default()),
                1500,
            ),
            success,
            dedup: key,
            ..Statement::default()
        }
    }
}

fn source_line(checkout: &Path, origin: &Location) -> Option<String> {
    let source = files::read_inside(checkout, origin.file.as_deref()?, 16 << 20).ok()?;
    let line = source.split(|byte| *byte == b'\n').nth(origin.line?.checked_sub(1)? as usize)?;
    Some(format!(" at `{}`", text::one_line(String::from_utf8_lossy(line).trim(), 160)))
}
