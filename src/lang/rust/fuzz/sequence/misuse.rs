//! The rules that tell misuse from a bug, since calls that are made at random misuse most types.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::text;
use crate::lang::rust::fuzz::crash::Class;

/// The longest sequence whose hang counts. A longer one can keep doubling a size until any call is slow.
const LONGEST_HANGING: usize = 12;

static BROKEN_INVARIANT: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(r"(?i)invariant|corrupt|internal|inconsisten|impossible|\bbug\b|out of sync")
});

/// What the rules know of a shrunk sequence that fails.
#[cfg_attr(test, derive(serde::Deserialize))]
pub struct Facts {
    pub class: Class,
    pub message: String,
    pub source_line: String,
    /// The name of each call, from the constructor to the one that fails.
    pub calls: Vec<String>,
    /// Whether it is the drop after those calls that fails.
    pub is_in_drop: bool,
    /// Whether the failing method takes an integer that it cannot refuse, and panics on a new value too.
    pub checks_a_position: bool,
}

impl Facts {
    fn may_be_a_check(&self) -> bool {
        use Class::{Assertion, Bounds, CharBoundary, Panic, Unwrap};
        matches!(self.class, Assertion | Bounds | CharBoundary | Unwrap | Panic)
    }

    pub fn fails_on_a_new_value(&self) -> bool {
        !self.is_in_drop && self.calls.len() <= 2 && self.may_be_a_check()
    }

    /// Why the failure is the caller's fault, or does not depend on the sequence.
    pub fn misuse(&self) -> Option<&'static str> {
        let methods_before = BTreeSet::from_iter(&self.calls[1..self.calls.len().max(2) - 1]);
        match self.class {
            Class::Memory => Some("it takes as much memory as its calls ask for"),
            Class::Hang if self.calls.len() > LONGEST_HANGING => {
                Some("it is slow after many calls")
            }
            Class::Unreachable if self.message.starts_with("not ") => {
                Some("it says that it is not implemented")
            }
            Class::Assertion if BROKEN_INVARIANT.is_match(&self.message) => None,
            _ if self.fails_on_a_new_value() => {
                Some("it panics on a new value too, so no earlier call is to blame")
            }
            _ if self.may_be_a_check() && self.checks_a_position => {
                Some("it panics on a number that is out of range, as it does on a new value")
            }
            // A precondition check, such as for a write after `close` or one push too many.
            Class::Assertion if methods_before.len() < 2 || self.source_line.contains("panic!") => {
                Some("it checks that it may be called, and panics on purpose")
            }
            _ => None,
        }
    }
}

#[test]
fn each_sequence_in_the_data_file_is_judged_as_it_says() {
    crate::fuzz::check_rules("rust_sequences.toml", |facts: Facts| {
        facts.misuse().map(String::from)
    });
}
