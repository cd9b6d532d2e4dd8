//! A function of one text or bytes, as `--against` compares it with another. Its value is its JSON.

use std::time::Instant;

use anyhow::Result;

use super::binary::{self, Binary};
use super::case::{Case, Value};
use super::listing::{self, Call, Entry, Parameter, Target};
use super::search::{self, Plan};
use super::source;
use crate::fuzz::against::{Answer, Reader};
use crate::fuzz::{Limits, Listed, SHRINKING_TIMEOUT, SearchContext, WriteUp};
use crate::lang::go::project::Project;
use crate::record::{Effort, HarnessKind, Outcome};
use crate::work::Work;

/// The parameter with which the lister picks the type that a decoder fills in. Its first is `any`.
const OUTPUT_CHOICE: &str = "outputChoice";
/// What the lister writes for the function that is given the result.
const ANSWER: &str = "$Answer";

struct Function<'a> {
    binary: Binary<'a>,
    call: Call,
    context: &'a SearchContext<'a>,
}

/// The call with only its text as a parameter, and with its answer as the last statement.
fn as_reader(entry: &Entry) -> Option<Call> {
    let Target::Call(call) = &entry.target else { return None };
    let (choices, parameters): (Vec<_>, Vec<_>) =
        call.parameters.iter().cloned().partition(|one| one.name == OUTPUT_CHOICE);
    let is_reader = matches!(&parameters[..], [only] if only.is_text()) && !call.answer.is_empty();
    let choices = choices.iter().map(|one| format!("var {} {}", one.name, one.r#type));
    let setup = choices.chain(call.setup.clone()).collect();
    is_reader.then(|| Call { parameters, setup, call: call.answer.clone(), ..call.clone() })
}

fn with_call(entry: &Entry, call: Call) -> Entry {
    let Entry { name, symbol, file, line, .. } = entry;
    let (name, symbol, file) = (name.clone(), symbol.clone(), file.clone());
    Entry { name, symbol, file, line: *line, target: Target::Call(call) }
}

pub fn list(project: &Project, context: &SearchContext) -> Result<Vec<Listed>> {
    let mut all = Vec::new();
    for package in listing::of(project, context.sandbox)? {
        let readers = package.entries.iter().filter(|entry| as_reader(entry).is_some());
        all.extend(readers.map(|entry| Listed {
            kind: HarnessKind::Call,
            package: package.module.clone(),
            name: entry.name.clone(),
            location: entry.location(),
            priority: entry.priority(),
        }));
    }
    Ok(all)
}

pub fn with(
    project: &Project,
    listed: &Listed,
    context: &SearchContext,
    compare: &mut dyn FnMut(&dyn Reader) -> Result<Work>,
) -> Result<Work> {
    let packages = listing::of(project, context.sandbox)?;
    let found = listing::find(&packages, &listed.package, &listed.name)
        .and_then(|(package, entry)| Some((package, entry, as_reader(entry)?)));
    let Some((package, entry, call)) = found else {
        return Ok(Work::ended(Outcome::Unable, "it is no entry point of the target"));
    };
    let qualified = call.call.replace(ANSWER, "stakeoutHarness.Answer");
    let entry = with_call(entry, Call { call: qualified, ..call.clone() });
    match Binary::alone(project, context.sandbox, package, &entry)? {
        Ok(binary) => compare(&Function { binary, call, context }),
        Err(errors) => Ok(Work::ended(Outcome::Unable, binary::summary(&errors))),
    }
}

fn cases(inputs: &[Vec<u8>]) -> Vec<Case> {
    inputs.iter().map(|input| Case::of(vec![Value(input.clone())])).collect()
}

impl Reader for Function<'_> {
    fn takes_text(&self) -> bool {
        false
    }

    fn answers_in_json(&self) -> bool {
        true
    }

    fn explore(&self, seeds: &[Vec<u8>], until: Instant) -> Result<(Vec<Vec<u8>>, Effort)> {
        let SearchContext { executions, seed, .. } = *self.context;
        let plan = Plan { until, executions, pass: 1, seed, corpus: cases(seeds) };
        let searched = search::run(&self.binary, plan)?.unwrap_or_default();
        let inputs = searched.corpus.into_iter().flat_map(|case| case.values).map(|value| value.0);
        Ok((inputs.collect(), searched.effort))
    }

    fn answers(&self, inputs: &[Vec<u8>]) -> Result<Vec<Answer>> {
        let ran = self.binary.run_cases(&cases(inputs), Limits::of(SHRINKING_TIMEOUT))?;
        let records = ran.records.into_iter();
        let answers = records.take(inputs.len()).map(|mut record| match &*record.event {
            "returned" if !record.texts.is_empty() => Answer::Accepted(record.texts.remove(0)),
            "returned" | "panicked" => Answer::Refused(record.message),
            _ => Answer::Unknown,
        });
        Ok(answers.collect())
    }

    fn add_reproducer(&self, write_up: &mut WriteUp, expected: [(&[u8], &Answer); 2]) {
        let [(input, answer), (harmless, agreed)] = expected;
        let arguments = |input: &[u8], answer: &Answer| {
            let answer = if let Answer::Accepted(value) = answer { value } else { "refused" };
            let input = format!("{}({})", self.call.parameters[0].r#type, source::quoted(input));
            [input, source::quoted(answer.as_bytes())]
        };
        let mut call = Call { call: self.call.call.replace(ANSWER, "Answer"), ..self.call.clone() };
        call.parameters
            .push(Parameter { name: "Expected".to_owned(), r#type: "string".to_owned() });
        call.setup.insert(0, "defer Expect(Expected)".to_owned());
        let (failing, control) =
            (arguments(input, answer), arguments(harmless, &agreed.without_value()));
        let entry = with_call(self.binary.entry, call);
        let mut sources = source::reproducer(self.binary.package, &entry, &failing, Some(&control));
        let answer = binary::ANSWER.replacen("package harness", "package main", 1);
        sources.insert("answer.go".to_owned(), answer);
        source::add_files(write_up, sources);
    }
}
