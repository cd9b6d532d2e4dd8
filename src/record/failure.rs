//! How a program failed, and where. Everything that compares failures compares this value.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Location, keyword_enum};

keyword_enum! {
    FailureKind {
        Panic = "panic",
        /// An uncaught exception.
        Exception = "exception",
        Revert = "revert",
        StackOverflow = "stack-overflow",
        /// An abort, or a fault such as SIGSEGV.
        Signal = "signal",
        /// The target's service exited with a status other than 0.
        Exit = "exit",
        /// A sanitizer's report.
        Unsound = "unsound",
        Hang = "hang",
        Memory = "memory",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub kind: FailureKind,
    /// The type of the error: an exception's class, a signal, a memory error or a revert's reason.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub error: String,
    /// The error message. It may quote the input, so it is not part of the failure's identity.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The target's frames, innermost first. Empty if the failure arose in the code that called the target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<SourceFrame>,
    /// The stack, with the caller's frames, when `frames` is empty. It is only for people to read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outside: Vec<SourceFrame>,
    /// The function through which the caller entered the target, as `file:function`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    /// The target refused its input on purpose, with an error that its own code raises.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_deliberate: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceFrame {
    /// The path relative to the target's root.
    pub file: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub function: String,
    /// The line's code, with whitespace collapsed. Empty for a hang or a recursion, which has no single line.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

impl SourceFrame {
    pub fn location(&self) -> Location {
        let symbol = Some(self.function.clone()).filter(|name| !name.is_empty());
        Location { file: Some(self.file.clone()), symbol, line: self.line }
    }
}

impl From<Location> for SourceFrame {
    fn from(place: Location) -> Self {
        let (file, function) = (place.file.unwrap_or_default(), place.symbol.unwrap_or_default());
        Self { file, function, text: String::new(), line: place.line }
    }
}

impl Failure {
    /// Creates a failure that has no stack frames yet.
    pub fn new(kind: FailureKind, error: impl Into<String>, message: impl Into<String>) -> Self {
        let (error, message) = (error.into(), message.into());
        Self {
            kind,
            error,
            message,
            frames: Vec::new(),
            outside: Vec::new(),
            entry: None,
            is_deliberate: false,
        }
    }

    /// Where in the target the failure arose.
    pub fn origin(&self) -> Option<Location> {
        self.frames.first().map(SourceFrame::location)
    }

    /// A key that is equal for two failures with one cause, whatever their callers and line
    /// numbers. `None` for a failure outside the target.
    pub fn identity(&self) -> Option<String> {
        let SourceFrame { file, function, text, .. } = self.frames.first()?;
        Some(format!("{} in {file}:{function}: {text}", self.name()))
    }

    /// A key that is equal for two failures with one cause and one entry point.
    pub fn known_key(&self) -> Option<String> {
        Some(format!("{} from {}", self.identity()?, self.entry.as_deref().unwrap_or("?")))
    }

    /// The kind and the place, for people to read.
    pub fn signature(&self) -> Option<String> {
        let SourceFrame { file, function, line, .. } = self.frames.first()?;
        Some(match line {
            Some(line) => format!("{} at {file}:{line}", self.name()),
            None if function.is_empty() => format!("{} in {file}:?", self.name()),
            None => format!("{} in {file}:{function}", self.name()),
        })
    }

    /// The type of the error if it has one that tells failures apart, or else the kind.
    pub fn name(&self) -> String {
        match self.kind {
            FailureKind::Exception | FailureKind::Unsound => self.error.clone(),
            FailureKind::Revert => format!("revert ({})", self.error),
            kind => kind.to_string(),
        }
    }

    /// Whether two failures have the same kind and error type, wherever each arose.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.kind, &self.error) == (other.kind, &other.error)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn failure([error, file, function, text]: [String; 4], message: String, line: u32) -> Failure {
        let frames = vec![SourceFrame { file, function, text, line: Some(line) }];
        Failure { frames, ..Failure::new(FailureKind::Exception, error, message) }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn identity_is_the_type_and_the_code_and_not_the_message_or_the_line(
            [one, other] in prop::array::uniform2((prop::array::uniform4("[ab]"), ".{0,3}", 1..4u32)),
        ) {
            let is_same = one.0 == other.0;
            let [one, other] = [one, other].map(|(code, message, line)| failure(code, message, line));
            prop_assert_eq!(one.identity() == other.identity(), is_same);
        }
    }
}
