//! Finds the argument on which a failure depends, by giving each in turn its value in the control.

use std::mem::discriminant;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::backend::Replayer;
use super::failure::Kind;
use super::payloads;
use super::plan::{Plan, hint};
use super::program::Run;
use super::shape::{Parameter, Shape};
use super::value::{Argument, Call, Case, Value};
use crate::base::text;
use crate::fuzz::rank::{Cause, Facts, is_setting};
use crate::fuzz::{Backend, Fault, Limits, Replayed, SHRINKING_TIMEOUT, Suspect};
use crate::record::Trigger;

static READS: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern("(?i)pars|decod|load|read|from|unpack|deserial|token|render|valid")
});

/// Matches the name of a parameter that takes code in a small language, which a programmer writes.
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern("(?i)^(expr|expression|selector|template|pattern|regex|schema)$")
});

pub fn trigger(
    replayer: &Replayer,
    suspect: &Suspect<Replayer>,
    control: Option<&Run>,
) -> Result<Trigger> {
    let case = &suspect.case.case;
    let mut causes = Vec::new();
    for (at, call) in case.iter().enumerate() {
        let harmless =
            control.iter().flat_map(|run| &run.case).rfind(|other| other.name == call.name);
        for (index, argument) in call.arguments.iter().enumerate() {
            let other = harmless
                .iter()
                .flat_map(|call| &call.arguments)
                .find(|one| one.name == argument.name);
            let Some(other) = other.filter(|other| other.value != argument.value) else { continue };
            let mut changed = case.clone();
            changed[at].arguments[index].value = other.value.clone();
            let replayed = replayer.replay(&[changed.into()], Limits::of(SHRINKING_TIMEOUT))?.pop();
            if !matches!(replayed, Some(Replayed::Failed(..))) {
                causes.push(cause(call, argument));
            }
        }
    }
    // An exception may come of any argument whose type is a guess, whichever one brought it out.
    let mut arguments =
        case.iter().flat_map(|call| call.arguments.iter().map(move |one| (call, one)));
    if suspect.fault.kind == Kind::Exception
        && arguments
            .any(|(call, one)| !has_known_type(call, one, replayer.plan.parameter(call, one)))
    {
        causes.push(Cause::Other);
    }
    // Data counts only if no choice of the caller's is needed too.
    let cause = [Cause::Setting, Cause::Other, Cause::Calls, Cause::Data]
        .into_iter()
        .find(|one| causes.contains(one));
    let cause = cause.unwrap_or(if case.len() > 1 { Cause::Calls } else { Cause::Other });
    let kind = suspect.fault.failure().kind;
    Ok(match suspect.fault.name.as_str() {
        // An undefined name is a mistake whatever the input.
        "NameError" | "UnboundLocalError" | "ReferenceError" if cause != Cause::Data => {
            Trigger::Calls
        }
        _ if payloads::has_deep_value(case) => Trigger::Argument,
        // The caller can catch an overflow at once, so it matters only on data.
        _ if suspect.fault.kind == Kind::Overflow && is_mostly_code(case) => Trigger::Argument,
        _ => Facts { kind, cause, is_deliberate: false, can_refuse: false }.trigger(),
    })
}

fn is_mostly_code(case: &Case) -> bool {
    let arguments = case.iter().flat_map(|call| &call.arguments);
    let size = |one: &&Argument| match &one.value {
        Value::Pumped(_) => usize::MAX,
        Value::Text(text) => text.len(),
        _ => 0,
    };
    arguments.max_by_key(size).is_some_and(|one| size(&one) > 0 && CODE.is_match(&one.name))
}

/// Whether a declaration, an example or a name says that the target takes a value like this argument's.
fn has_known_type(call: &Call, argument: &Argument, parameter: Option<&Parameter>) -> bool {
    let is_alike = |example: &Value| discriminant(example) == discriminant(&argument.value);
    let is_read = call.arguments.first() == Some(argument) && READS.is_match(call.name.last());
    parameter.is_some_and(|one| !one.guessed || one.examples.iter().any(is_alike))
        || hint(&argument.name).is_some_and(|shape| shape.admits(&argument.value))
        || (is_read && matches!(argument.value, Value::Text(_) | Value::Bytes(_) | Value::Call(_)))
}

fn cause(call: &Call, argument: &Argument) -> Cause {
    let is_first = call.arguments.first() == Some(argument);
    let is_data =
        |value: &Value| matches!(value, Value::Text(_) | Value::Bytes(_) | Value::Pumped(_));
    match &argument.value {
        value if is_data(value) && is_setting(&argument.name) => Cause::Setting,
        _ if argument.optional && !is_first => Cause::Other,
        Value::Archive(_) => Cause::Data,
        value if is_data(value) => Cause::Data,
        // A stream or a file.
        Value::Call(maker) if matches!(&maker.arguments[..], [only] if is_data(&only.value)) => {
            Cause::Data
        }
        Value::List(_) | Value::Tuple(_) | Value::Set(_) | Value::Map(_) | Value::Record(_) => {
            Cause::Calls
        }
        _ => Cause::Other,
    }
}

/// Whether a case sets an option that the target only looks up by name. Such an option is given as a flag.
pub fn has_guessed_option(plan: &Plan, case: &Case) -> bool {
    let is_flag = |one: &Argument| matches!(one.value, Value::Flag(_));
    let is_guess = |call: &Call, argument: &Argument| match (
        plan.parameter(call, argument),
        &argument.value,
    ) {
        (None, _) => is_flag(argument),
        (Some(one), Value::Record(fields)) => {
            one.shape == Shape::Record(Vec::new()) && fields.iter().any(is_flag)
        }
        _ => false,
    };
    case.iter().any(|call| call.arguments.iter().any(|argument| is_guess(call, argument)))
}
