//! Times one entry point on long inputs that are made from the cases that passed.

use std::sync::Arc;

use anyhow::Result;

use super::backend::Hunt;
use super::entry::{Case, Slot, Value};
use super::replay::{Answer, Bounds};
use super::source;
use crate::base::text;
use crate::fuzz::growth::{self, Candidate, Cost, LIMIT, Meter, Scale};
use crate::fuzz::pump::{self, Part, Pump};
use crate::fuzz::{Results, WriteUp};
use crate::record::{FailureKind, Toolchain};

/// A replay stops at the first input that reaches the limit.
const BOUNDS: Bounds = Bounds { timeout: LIMIT, most_failures: 16, ..Bounds::USUAL };
const MOST_FAILURES: usize = 32;

struct Timer<'a> {
    hunt: &'a Hunt<'a>,
    /// The long inputs that caused a memory error or a fault.
    failures: Vec<(Case, Answer)>,
}

/// A case, and the index of the byte string that is made long.
type Site<'a> = (&'a Case, usize);

/// Adds time that grows too fast to `results`, and the failures on long inputs. A change is not searched for them.
pub fn search<'a>(hunt: &'a Hunt<'a>, pass: u32, results: &mut Results) -> Result<()> {
    let context = hunt.context;
    if context.before.is_some() {
        return Ok(());
    }
    let strings = hunt.passing.iter().flat_map(|case| {
        case.iter().enumerate().filter_map(move |(index, value)| match value {
            Value::Bytes(bytes) => Some((pump::from_bytes(bytes), (case, index))),
            Value::Bits(_) => None,
        })
    });
    let candidates =
        growth::candidates(&hunt.runner.entry.name, strings, false, pass, context.seed);
    let (mut timer, until) =
        (Timer { hunt, failures: Vec::new() }, context.until(growth::time(pass)));
    let slow = growth::search(&mut timer, &candidates, Scale::COMPILED, until)?;
    growth::submit(&timer, slow, &(Arc::new(hunt.project.clone()) as _), context, results)?;
    hunt.triage(timer.failures, results)
}

impl<'a> Meter for Timer<'a> {
    type Site = Site<'a>;

    fn measure(&mut self, runs: &[(&Candidate<Site<'a>>, usize)]) -> Result<Vec<Cost>> {
        let case = |(Candidate { site, pump, .. }, size): &(&Candidate<Site<'a>>, usize)| {
            let mut case = site.0.clone();
            case[site.1] = Value::Bytes(pump.expand(*size, pump::to_bytes));
            case
        };
        let (runner, cases) = (&self.hunt.runner, Vec::from_iter(runs.iter().map(case)));
        let (answers, mut costs) = (runner.run_cases(&cases, BOUNDS)?, Vec::new());
        for (case, answer) in cases.into_iter().zip(answers) {
            let kind = answer.failure.as_ref().map(|failure| failure.kind);
            costs.push(match kind {
                _ if answer.has_returned => Cost::Took(answer.time),
                Some(FailureKind::Hang) => Cost::TooLong,
                _ => Cost::Failed,
            });
            let is_fault = matches!(kind, Some(FailureKind::Unsound | FailureKind::Signal));
            if is_fault && !runner.entry.code.has_output && self.failures.len() < MOST_FAILURES {
                self.failures.push((case, answer));
            }
        }
        Ok(costs)
    }

    fn write_up(&self, candidate: &Candidate<Site<'a>>, size: usize) -> Result<WriteUp> {
        let (entry, (case, index)) = (&self.hunt.runner.entry, candidate.site);
        let Slot { name, form, .. } = &entry.code.slots[index];
        let mut declarations = source::declarations(entry, case, Some(case));
        declarations[1 + index] =
            [statements(&candidate.pump), source::copy(name, form, "input", "input_size")].concat();
        let mut write_up = growth::write_up(format!("`{}`", entry.name), size, Toolchain::C);
        write_up.details = format!(" on `{}`", text::one_line(&candidate.pump.describe(), 300));
        let program = source::program(entry, declarations.concat(), Vec::new(), self.hunt.layout);
        source::add_program(&mut write_up, entry, program);
        Ok(write_up)
    }
}

/// The statements that write the input to `input`, at the size that the last argument gives.
fn statements(pump: &Pump) -> Vec<String> {
    let put = |text: &str| {
        let bytes = pump::to_bytes(text);
        format!("fwrite({}, 1, {}, stream);", source::bytes_literal(&bytes), bytes.len())
    };
    let repeat = |body: String| format!("for (long at = 0; at < size; at++) {{ {body} }}");
    let parts = pump.0.iter().map(|part| match part {
        Part::Once(text) => put(text),
        Part::Repeated(unit) | Part::Nested(unit, _) => repeat(put(unit)),
        Part::Numbered(start, end) => {
            repeat(format!("{} fprintf(stream, \"%ld\", at); {}", put(start), put(end)))
        }
    });
    let start = ["long size = control ? 1 : atol(argv[argc - 1]);", "FILE *stream = tmpfile();"];
    let end = [
        "size_t input_size = (size_t)ftell(stream);",
        "char *input = (char *)malloc(input_size + 1);",
        "rewind(stream);",
        "if (fread(input, 1, input_size, stream) != input_size) return 2;",
    ];
    start.map(String::from).into_iter().chain(parts).chain(end.map(String::from)).collect()
}
