//! The rules for failures that the harness may have caused, by breaking a contract that it could not see.

use super::api::names;
use super::replay::Stage;
use crate::base::text::{self, pattern};
use crate::fuzz::Excuse;
use crate::record::FailureKind;

/// What is known about a failure of a generated harness.
#[derive(serde::Deserialize)]
pub struct Facts {
    pub stage: Stage,
    pub kind: FailureKind,
    pub error: String,
    /// The code of the line that failed, or `None` if that line is not the target's.
    pub code: Option<String>,
    /// Whether that line is in the function that the harness called.
    pub is_in_callee: bool,
    /// Whether the memory that was overrun is one of the harness's own variables.
    pub overruns_variable: bool,
    pub has_zeroed_object: bool,
    /// How many of its parameters are fuzzed numbers.
    pub numbers: usize,
    /// Whether the failure goes away when each number is 1.
    pub needs_number: bool,
    /// Whether the code before the change handles the same input.
    pub is_regression: bool,
    pub docs: String,
    pub parameters: Vec<String>,
    /// The parameters that get fuzzed values, other than numbers that make no difference.
    pub fuzzed: Vec<String>,
}

impl Facts {
    pub fn is_slow(&self) -> bool {
        matches!(self.kind, FailureKind::Hang | FailureKind::Memory)
    }

    pub fn is_assertion(&self) -> bool {
        self.error == "SIGABRT"
            && self.code.as_ref().is_some_and(|code| code.to_lowercase().contains("assert"))
    }
}

pub fn excuse(facts: &Facts) -> Option<Excuse> {
    let no_bug = |why: &str| Some(Excuse::NotABug(why.to_owned()));
    let name = if facts.error.is_empty() { facts.kind.to_string() } else { facts.error.clone() };
    let unsure = |why: &str| Some(Excuse::FaultyTest(format!("it failed ({name}), but {why}")));
    let names_parameter = |code: &String| {
        text::identifiers(code).any(|word| facts.parameters.iter().any(|one| one == word))
    };
    match () {
        () if facts.stage == Stage::Setup => {
            unsure("as its arguments were made, and the functions that make them do not fail alone")
        }
        () if facts.code.is_none()
            && !facts.is_slow()
            && facts.kind != FailureKind::StackOverflow =>
        {
            unsure("in the harness's own code, so the function may own or keep an argument")
        }
        () if facts.is_regression => None,
        () if facts.is_assertion()
            && facts.is_in_callee
            && facts.code.iter().any(names_parameter) =>
        {
            no_bug("the function asserts a precondition that the input does not meet")
        }
        () if facts.has_zeroed_object && (facts.kind == FailureKind::Signal || facts.is_slow()) => {
            unsure("a struct that was given as zeros may need to be filled in")
        }
        () if facts.overruns_variable => {
            unsure("a parameter that was given one value may need an array")
        }
        () if facts.needs_number && facts.is_slow() => {
            no_bug("the caller's number asks for that much work")
        }
        () if facts.needs_number && facts.error == "SIGFPE" => {
            no_bug("the caller's number is the divisor")
        }
        () if facts.is_slow() || facts.kind == FailureKind::StackOverflow => None,
        () if facts.needs_number && facts.parameters.len() > facts.numbers => {
            unsure("only for some numbers, whose valid range may depend on the other arguments")
        }
        () => unsure(&format!(
            "the input may break a documented rule: \"{}\"",
            documented_rule(facts)?
        )),
    }
}

/// A part of the documentation that limits a fuzzed parameter in a way that the harness does not follow.
fn documented_rule(facts: &Facts) -> Option<String> {
    let followed = pattern(
        r"(?i)must\s+(not\s+be\s+\W?null|be\s+(an?\s+)?(valid\s+)?\W?(non\W?null|(null?|zero)\W{0,3}terminated|freed|released|pointer))",
    );
    let rule = pattern(
        r"(?i)\b(must|assume[sd]?|undefined|padd(ed|ing)|at\s+(least|most)|multiple\s+of|between\s+-?\d|in\s+(the\s+)?range)\b",
    );
    let mut parts = facts.fuzzed.iter().flat_map(|name| names::about(&facts.docs, name));
    let part = parts.find(|part| rule.is_match(&followed.replace_all(part, "")))?;
    Some(text::one_line(
        &Vec::from_iter(part.split_whitespace().filter(|word| *word != "*")).join(" "),
        160,
    ))
}

#[test]
fn the_rules_agree_with_their_table() {
    crate::fuzz::check_rules("c.toml", |facts| match excuse(&facts)? {
        Excuse::NotABug(why) | Excuse::FaultyTest(why) => Some(why),
    });
}
