//! Interprets a native program's exit, in the cases where the caller's code and not the target ended it.

use crate::record::{Failure, FailureKind};
use crate::sandbox::{End, Finished};

/// The starts of the panic messages that Rust and Go generate themselves, such as for a failed bounds
/// check.
const RUNTIME_PANICS: [&str; 9] = [
    "index out of bounds",
    "range start index",
    "range end index",
    "slice index starts",
    "byte index",
    "start byte index",
    "end byte index",
    "attempt to ",
    "runtime error",
];
/// How Rust prints an `io::Error` from the operating system, such as a missing file.
const SYSTEM_ERROR: &str = "Os { code:";

/// Formats a panic as Rust and Go print it, with its location and message.
pub fn panic_text(failure: &Failure) -> Option<String> {
    let message = &failure.message;
    let place = failure.frames.first().and_then(|frame| Some((&frame.file, frame.line?)));
    let place = place.map(|(file, line)| format!(" at {file}:{line}")).unwrap_or_default();
    (failure.kind == FailureKind::Panic).then(|| format!("panicked{place}:\npanic: {message}"))
}

/// Whether the failure is an operation that went wrong, and not a deliberate assertion or check.
pub fn is_accident(failure: &Failure) -> bool {
    match failure.kind {
        FailureKind::Panic => {
            RUNTIME_PANICS.iter().any(|start| failure.message.starts_with(start))
                || failure.message.contains(SYSTEM_ERROR)
        }
        _ => failure.error != "SIGABRT",
    }
}

/// Whether a Rust caller got an error as a value, and unwrapped it or returned it from `main`.
pub fn passes_on_error(finished: &Finished, failure: Option<&Failure>) -> bool {
    let said = match failure {
        Some(failure) if failure.kind == FailureKind::Panic && failure.frames.is_empty() => {
            Some(&*failure.message).filter(|_| failure.error == super::trace::UNWRAP)
        }
        None if finished.end == End::Exited(1) => {
            finished.stderr.lines().rfind(|line| line.starts_with("Error: "))
        }
        _ => None,
    };
    said.is_some_and(|error| !error.contains(SYSTEM_ERROR))
}
