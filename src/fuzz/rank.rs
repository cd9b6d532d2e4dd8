//! Decides what sets a failure off, from how its shrunk case differs from its control.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text;
use crate::record::{FailureKind, Trigger};

/// Matches the name of a parameter whose text a programmer writes.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(concat!(
        r"(?i)^(?:\w*_)?(?:fmt|format|sep|separator|delim|delimiter|alphabet|indent|fill|pad|padding",
        r"|placeholder)(?:_?(?:str|string|char|chars|spec))?(?:_\d)?$"
    ))
});

pub fn is_setting(parameter: &str) -> bool {
    SETTING.is_match(parameter)
}

/// The part of a case on which its failure depends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The contents of a text or of bytes.
    Data,
    /// The length of bytes, whatever they are.
    Length,
    /// The calls before the last, or the items of a collection.
    Calls,
    /// A text that the programmer writes, such as a format, or a list of sizes.
    Setting,
    /// A number, an option, or a value whose type is a guess.
    Other,
}

pub struct Facts {
    pub kind: FailureKind,
    pub cause: Cause,
    /// Whether the failure is a check that the target's author wrote.
    pub is_deliberate: bool,
    /// Whether the function has an ordinary way to refuse its input, as a parser does.
    pub can_refuse: bool,
}

impl Facts {
    pub fn trigger(&self) -> Trigger {
        let is_error = matches!(self.kind, FailureKind::Panic | FailureKind::Exception);
        match self.cause {
            Cause::Data | Cause::Length if self.can_refuse => Trigger::Data,
            Cause::Data if !self.is_deliberate => Trigger::Data,
            _ if self.kind == FailureKind::Unsound => Trigger::SafeCalls,
            Cause::Calls => Trigger::Calls,
            _ if self.is_deliberate => Trigger::Check,
            Cause::Setting => Trigger::Argument,
            _ if self.can_refuse || !is_error => Trigger::Calls,
            _ => Trigger::Argument,
        }
    }
}

#[test]
fn a_parser_s_failure_comes_first_and_a_check_of_an_argument_last() {
    use FailureKind::{Hang, Panic, Unsound};
    for (kind, cause, is_deliberate, can_refuse, trigger) in [
        (Panic, Cause::Data, true, true, Trigger::Data),
        (Panic, Cause::Length, false, true, Trigger::Data),
        (Hang, Cause::Data, false, false, Trigger::Data),
        (Unsound, Cause::Other, false, false, Trigger::SafeCalls),
        (Panic, Cause::Calls, true, false, Trigger::Calls),
        (Panic, Cause::Other, false, true, Trigger::Calls),
        (Hang, Cause::Other, false, false, Trigger::Calls),
        (Hang, Cause::Setting, false, true, Trigger::Argument),
        (Panic, Cause::Length, false, false, Trigger::Argument),
        (Panic, Cause::Other, false, false, Trigger::Argument),
        (Panic, Cause::Data, true, false, Trigger::Check),
        (Panic, Cause::Other, true, true, Trigger::Check),
    ] {
        assert_eq!(
            Facts { kind, cause, is_deliberate, can_refuse }.trigger(),
            trigger,
            "{kind} {cause:?}"
        );
    }
}

#[test]
fn a_format_is_a_setting_and_a_document_is_not() {
    for name in ["fmt", "format_string", "item_separator", "padChar", "sep_2"] {
        assert!(is_setting(name), "{name}");
    }
    assert!(
        !["text", "accept_encoding", "formatted", "path", "pattern"].into_iter().any(is_setting)
    );
}
