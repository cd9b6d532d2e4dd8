//! What a function answers, and how two answers differ.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use crate::base::text;
use crate::fuzz::Fault;
use crate::record::{Failure, FailureKind, Id};

/// The word that a reproducer prints when it does not get the other implementation's answer.
pub const DISAGREES: &str = "disagrees";
/// In JSON, the key under which an object has the name of a class of its language.
const CLASS: &str = "<class>";

/// Matches the parts of a message or a value that vary with the input.
static VARYING: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r#"(?s)'[^']*'|"[^"]*"|`[^`]*`|[-+]?\w*\d[\w.+-]*|\n.*"#));

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// It returned this value, as JSON or as its language shows it. An empty text stands for any value.
    Accepted(String),
    /// It failed with this message, or returned nothing.
    Refused(String),
    /// It hung, or could not be run.
    Unknown,
}

impl Answer {
    /// The answer without the parts that vary with the input.
    pub fn kind(&self) -> String {
        let plain =
            |words: &str| VARYING.replace_all(words, "").chars().take(40).collect::<String>();
        match self {
            Self::Accepted(value) => format!("accepted {}", plain(value)),
            Self::Refused(message) => format!("refused {}", plain(message)),
            Self::Unknown => String::new(),
        }
    }

    pub fn without_value(&self) -> Self {
        if let Self::Accepted(_) = self { Self::Accepted(String::new()) } else { self.clone() }
    }
}

impl std::fmt::Display for Answer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Accepted(value) if value.is_empty() => formatter.write_str("accepts it"),
            Self::Accepted(value) => write!(formatter, "returns {}", text::one_line(value, 100)),
            Self::Refused(_) | Self::Unknown => formatter.write_str("refuses it"),
        }
    }
}

/// A disagreement between the target's answer and the other implementation's.
#[derive(Clone, Debug)]
pub struct Split {
    pub answers: [Answer; 2],
    callee: String,
    /// A key that is equal for two disagreements of one kind.
    pub dedup: String,
}

impl Split {
    pub fn of(
        callee: &str,
        answers: &[Answer; 2],
        compares_values: bool,
        is_one_language: bool,
    ) -> Option<Self> {
        let kind = match answers {
            [Answer::Accepted(_), refusal @ Answer::Refused(_)] => {
                format!("only ours accepts; {}", refusal.kind())
            }
            [refusal @ Answer::Refused(_), Answer::Accepted(_)] => {
                format!("only theirs accepts; {}", refusal.kind())
            }
            [Answer::Accepted(ours), Answer::Accepted(theirs)]
                if compares_values && ours != theirs =>
            {
                match [ours, theirs].map(|value| serde_json::from_str::<Json>(value)) {
                    [Ok(ours), Ok(theirs)] => difference(&ours, &theirs, is_one_language)?,
                    _ => is_one_language.then(|| "values".to_owned())?,
                }
            }
            _ => return None,
        };
        let dedup = format!("{callee}:disagreement-{}", Id::of(kind).short());
        Some(Self { answers: answers.clone(), callee: callee.to_owned(), dedup })
    }

    pub fn is_of_acceptance(&self) -> bool {
        self.answers.iter().any(|one| matches!(one, Answer::Refused(_)))
    }
}

/// Names the kind of the first difference between two values. Two languages' own classes, such as their
/// dates, are not compared, and neither is the precision of their integers.
fn difference(ours: &Json, theirs: &Json, is_one_language: bool) -> Option<String> {
    let inner = |(ours, theirs)| difference(ours, theirs, is_one_language);
    let name = |value: &Json| match value {
        Json::Null => "null",
        Json::Bool(_) => "flag",
        Json::Number(_) => "number",
        Json::String(_) => "text",
        Json::Array(_) => "list",
        Json::Object(_) => "table",
    };
    match (ours, theirs) {
        _ if !is_one_language && [ours, theirs].iter().any(|one| one.get(CLASS).is_some()) => None,
        (Json::Number(one), Json::Number(other))
            if !is_one_language && one.as_f64() == other.as_f64() =>
        {
            None
        }
        (Json::Array(one), Json::Array(other)) if one.len() == other.len() => {
            one.iter().zip(other).find_map(inner)
        }
        (Json::Object(one), Json::Object(other))
            if one.len() == other.len() && one.keys().all(|key| other.contains_key(key)) =>
        {
            one.iter().map(|(key, item)| (item, &other[key])).find_map(inner)
        }
        _ => (ours != theirs).then(|| format!("{} and {}", name(ours), name(theirs))),
    }
}

impl Fault for Split {
    fn failure(&self) -> Failure {
        Failure::new(FailureKind::Exception, "disagreement", "")
    }

    fn callee(&self) -> &str {
        &self.callee
    }

    fn cause(&self) -> String {
        self.dedup.clone()
    }
}

impl std::fmt::Display for Split {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "the case in which it {} and the other {}",
            self.answers[0], self.answers[1]
        )
    }
}

#[test]
fn two_languages_disagree_on_data_and_not_on_its_form() {
    let differs = |ours: &str, theirs: &str, is_one_language| {
        Split::of(
            "f",
            &[ours, theirs].map(|value| Answer::Accepted(value.into())),
            true,
            is_one_language,
        )
        .is_some()
    };
    assert!(!differs(r#"{"a":1.0,"b":[2]}"#, r#"{"b":[2],"a":1}"#, false));
    assert!(differs(r#"{"a":[1,"2"]}"#, r#"{"a":[1,2]}"#, false));
    let dates = [r#"{"<class>":"date"}"#, r#"{"<class>":"Date"}"#];
    assert!(!differs(dates[0], dates[1], false) && differs(dates[0], dates[1], true));
    let refusals =
        ["at line 1: bad 'x'", "at line 22: bad 'y'"].map(|words| Answer::Refused(words.into()));
    assert!(
        Split::of("f", &refusals, true, true).is_none() && refusals[0].kind() == refusals[1].kind()
    );
}

#[test]
fn refusals_that_quote_different_numbers_are_of_one_kind() {
    let kind = |number: &str| Answer::Refused(format!("{number} is out of range")).kind();
    assert!(["+9E999", "-1.5e+400", "0x7f"].into_iter().all(|number| kind(number) == kind("1")));
    assert_ne!(kind("1"), Answer::Refused("1 is no key".to_owned()).kind());
}
