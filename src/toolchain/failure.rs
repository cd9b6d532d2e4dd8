//! How a program failed, and where.

use crate::record::{Location, keyword_enum};

keyword_enum! {
    FailureKind {
        Panic = "panic",
        StackOverflow = "stack-overflow",
        /// An abort, or a fault such as SIGSEGV.
        Signal = "signal",
        Hang = "hang",
        Memory = "memory",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    /// A panic's message, or a signal's name.
    pub message: String,
    /// The place in the target. `None` if it arose in the program that called the target.
    pub origin: Option<Location>,
}

impl Failure {
    /// Equal for two failures with one cause, however they were reached.
    pub fn signature(&self) -> Option<String> {
        let origin = self.origin.as_ref()?;
        let file = origin.file.as_deref()?;
        Some(match origin.line {
            Some(line) => format!("{} at {file}:{line}", self.kind),
            None => format!("{} in {file}:{}", self.kind, origin.symbol.as_deref().unwrap_or("?")),
        })
    }
}
