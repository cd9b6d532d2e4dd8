//! Harnesses that judge results too: a round trip, a reader's buffer, or a test that someone wrote.

use anyhow::Result;

use super::binary::{Ending, MAIN_FILE};
use super::crash::{self, Class, Crash};
use super::entry::{EntryPoint, Shape};
use super::harness::Harness;
use super::program::Program;
use super::value::Value;
use crate::base::text;
use crate::fuzz::{Excuse, SHRINKING_TIMEOUT, Suspect, WriteUp};
use crate::lang::rust::cargo::source;
use crate::record::{Files, Location};
use crate::toolchain::Failure;

/// A prefix that distinguishes a check's own files from the target's, whose paths are relative.
const OWN_FOLDER: &str = "/check/";
const VERDICTS: [&str; 5] = ["assert", "panic!", "unreachable!", ".unwrap", ".expect"];
const SAMPLES: usize = 48;
const FEWEST_SAMPLES: usize = 8;
/// The byte that `support/owned.rs` takes for uninitialised memory.
const FILL: u64 = 0xbe;
/// The statement of [`Check::Initialised`].
pub const INITIALISED: &str =
    r#"assert!(!owned::saw_old_memory(), "the reader was handed uninitialised memory");"#;
/// The statement that makes uninitialised memory visible in a program that has no sanitizer.
pub const FILL_FREE_MEMORY: &str = "if !control {\n        owned::fill_free_memory();\n    }";

#[derive(Clone, Debug)]
pub enum Check {
    RoundTrip,
    /// The buffers that the target hands to a reader hold no uninitialised memory.
    Initialised,
    Test(Test),
}

#[derive(Clone, Debug)]
pub struct Test {
    pub file: String,
    /// The test's source on the same line numbers, with a plain function in place of the macro.
    pub code: String,
    pub modules: Files,
    /// Whether it is an example from the docs, which was written for only one input.
    pub is_example: bool,
}

impl Test {
    /// Whether the test has an assertion. Without one it can detect only crashes.
    pub fn judges_results(&self) -> bool {
        let sources = self.modules.values().map(|module| String::from_utf8_lossy(module));
        let mut code = sources.chain([self.code.as_str().into()]).map(|text| source::mask(&text));
        !self.is_example && code.any(|code| VERDICTS.iter().any(|word| code.contains(word)))
    }
}

impl Check {
    /// The location of a panic, if its file is one of the check's own.
    pub fn place(&self, file: &str, line: u32) -> Option<Location> {
        let is_module = matches!(self, Self::Test(test) if test.modules.contains_key(file));
        let own = Some(format!("{OWN_FOLDER}{file}"));
        (file == MAIN_FILE || is_module).then_some(Location {
            file: own,
            line: Some(line),
            symbol: None,
        })
    }

    /// Describes a failure of the check itself.
    pub fn write_up(&self, entry: &EntryPoint, crash: &Crash) -> WriteUp {
        let (subject, message) = (&entry.subject, &crash.failure.message);
        let (class, invariant, cause) = match self {
            Self::RoundTrip => (
                "round-trip",
                format!("{subject} gives back the value that it started with"),
                format!("fails for a rare value: {message}"),
            ),
            Self::Initialised => (
                "uninitialised-memory",
                format!("{subject} hands its reader only initialised memory"),
                "lets its reader see what was last kept in freed memory".to_owned(),
            ),
            Self::Test(_) => (
                "wrong-result",
                format!("the assertions of {subject} hold, whatever its input"),
                format!("fails at {}: `{}`", crash.origin, text::one_line(&crash.source_line, 160)),
            ),
        };
        let write_up = crash.write_up(subject.clone(), "", "");
        WriteUp {
            cause,
            success: format!("the check fails: {message}"),
            location: Some(entry.location.clone()).filter(|location| location.file.is_some()),
            ..write_up.of_wrong_result(class, invariant, crash::message_pattern(message))
        }
    }
}

/// Describes a failure in the check's own code. Returns `None` if the failure is in the target.
pub fn own_failure(entry: &EntryPoint, failure: &Failure) -> Option<Crash> {
    let place = failure.origin()?;
    let (file, line) = (place.file.as_ref()?.strip_prefix(OWN_FOLDER)?, place.line?);
    let (origin, source_line, dedup) = match entry.check.as_ref()? {
        Check::RoundTrip => (entry.location.clone(), String::new(), entry.name.clone()),
        // The check cannot tell which code made the buffer, and a crate's functions mostly share that code.
        Check::Initialised => {
            let library = entry.name.trim_start_matches('<').split("::").next()?;
            (entry.location.clone(), String::new(), format!("{library}:uninitialised-memory"))
        }
        Check::Test(test) => {
            let (file, source) = match test.modules.get(file) {
                Some(module) => (file, String::from_utf8_lossy(module)),
                None => (test.file.as_str(), test.code.as_str().into()),
            };
            let source_line = source.lines().nth(line.checked_sub(1)? as usize)?.trim().to_owned();
            let dedup = format!("{file}:{line}:{source_line}");
            (Location { file: Some(file.to_owned()), ..place.clone() }, source_line, dedup)
        }
    };
    Some(Crash {
        // A failure in a check has no source text to identify it.
        identity: failure.signature()?,
        callee: entry.name.clone(),
        failure: failure.clone(),
        origin,
        class: Class::WrongResult,
        source_line,
        dedup: text::one_line(&dedup, 120),
    })
}

/// Why a failure of the check itself shows no bug in the target.
pub fn excuse(harness: &Harness, suspect: &Suspect<Harness>) -> Result<Option<Excuse>> {
    let crash = &suspect.fault;
    if let Some(Check::Initialised) = harness.entry.check {
        let has_fill =
            |value: &Value| matches!(value, Value::Units(units) if units.contains(&FILL));
        let why = "its own input looks like uninitialised memory";
        return Ok(suspect.case.iter().any(has_fill).then(|| Excuse::NotABug(why.to_owned())));
    }
    if let Some(Check::RoundTrip) = harness.entry.check {
        let why = "most ordinary values do not survive it, so it is lossy by design";
        let is_lossy = !suspect.is_regression() && is_lossy(harness)?;
        return Ok(is_lossy.then(|| Excuse::NotABug(why.to_owned())));
    }
    if matches!(&harness.entry.check, Some(Check::Test(test)) if test.is_example) {
        return Ok(Some(Excuse::NotABug("the example itself expects another input".to_owned())));
    }
    let is_slip = matches!(
        crash::classify(&crash.failure, ""),
        Class::Bounds | Class::CharBoundary | Class::Arithmetic | Class::Memory
    );
    let is_faulty = is_slip || !VERDICTS.iter().any(|word| crash.source_line.contains(word));
    let why = format!("its own code panics at {} ({crash})", crash.origin);
    Ok(is_faulty.then_some(Excuse::FaultyTest(why)))
}

/// Whether most ordinary values fail the round trip. A bug that the crate's tests missed affects few
/// values, but a lossy codec affects most.
fn is_lossy(harness: &Harness) -> Result<bool> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut ordinary = |shape: &Shape| match shape {
        Shape::Text => Value::Units((0..12).map(|_| random.u64(32..127)).collect()),
        _ => {
            let bytes: Vec<u8> = (0..shape.width().max(12)).map(|_| random.u8(..)).collect();
            let length = if shape.is_data() { bytes.len() } else { shape.width() };
            Value::from_field(shape, &bytes[..length], false)
        }
    };
    let slots = &harness.entry.slots;
    let made_up: Vec<Vec<Value>> =
        (0..SAMPLES).map(|_| slots.iter().map(|slot| ordinary(&slot.shape)).collect()).collect();
    // A parser rejects random values, so fall back to samples from the corpus.
    let found = crate::fuzz::spread(harness.corpus.iter().cloned(), 16 * SAMPLES);
    let (mut failed, mut tried) = (0, 0);
    for samples in [made_up, found] {
        if tried < FEWEST_SAMPLES {
            let inputs: Vec<_> = samples.iter().map(|values| harness.encode(values)).collect();
            let binary = &harness.builds.binary;
            let answers = binary.replay(&inputs, SHRINKING_TIMEOUT, Default::default())?;
            failed += answers.iter().filter(|one| matches!(one.ending, Ending::Failed(_))).count();
            tried += answers.iter().filter(|one| one.ending != Ending::NotCalled).count();
        }
    }
    Ok(2 * failed > tried)
}
