//! Times one entry point on long inputs that are made from its corpus.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::binary::Binary;
use super::case::{self, Case, Value};
use super::search::Searched;
use super::source;
use crate::base::text;
use crate::fuzz::growth::{self, Candidate, Cost, LIMIT, Meter, Scale};
use crate::fuzz::pump::{self, Part, Pump};
use crate::fuzz::{Limits, Results, SearchContext, WriteUp};
use crate::record::Toolchain;

/// The reproducer's file that makes the input. Its statements take the place of the comment.
const LONG_INPUT: &str = include_str!("../support/reproducer/long_input.go");

const MOST_PANICS: usize = 8;

struct Timer<'a> {
    binary: &'a Binary<'a>,
    kinds: &'a [String],
    panics: Vec<Case>,
}

/// A case, and the index of the text that is made long.
type Site<'a> = (&'a Case, usize);

/// Adds time that grows too fast to `results`, and returns the long inputs that panic. Neither a change nor a
/// suite is searched for them.
pub fn search(
    binary: &Binary,
    searched: &Searched,
    pass: u32,
    context: &SearchContext,
    results: &mut Results,
) -> Result<Vec<Case>> {
    if context.before.is_some() || binary.package.folder.is_none() || searched.was_cut_short {
        return Ok(Vec::new());
    }
    let Searched { corpus, kinds, .. } = searched;
    let texts = corpus.iter().flat_map(|case| {
        let values = case.values.iter().zip(kinds).enumerate();
        let texts = values.filter(|(_, (_, kind))| case::is_text(kind));
        texts.map(move |(index, (value, _))| (pump::from_bytes(&value.0), (case, index)))
    });
    let candidates = growth::candidates(&binary.entry.name, texts, false, pass, context.seed);
    let (mut timer, until) =
        (Timer { binary, kinds, panics: Vec::new() }, context.until(growth::time(pass)));
    let slow = growth::search(&mut timer, &candidates, Scale::COMPILED, until)?;
    growth::submit(&timer, slow, &(Arc::new(binary.project.clone()) as _), context, results)?;
    Ok(timer.panics)
}

impl<'a> Meter for Timer<'a> {
    type Site = Site<'a>;

    fn measure(&mut self, runs: &[(&Candidate<Site<'a>>, usize)]) -> Result<Vec<Cost>> {
        let case =
            |(Candidate { site: (case, index), pump, .. }, size): &(&Candidate<Site>, usize)| {
                let long = [(*index, Value(pump.expand(*size, pump::to_bytes)))].into();
                Case { long, ..Case::clone(case) }
            };
        let cases = Vec::from_iter(runs.iter().map(case));
        let ran = self.binary.run_cases(&cases, Limits::of(LIMIT))?;
        let panics = cases.into_iter().zip(&ran.records).filter(|(_, one)| one.event == "panicked");
        self.panics.extend(panics.map(|(case, _)| case).take(MOST_PANICS - self.panics.len()));
        let mut costs = Vec::from_iter(ran.records.iter().map(|record| match &*record.event {
            "returned" => Cost::Took(Duration::from_micros(record.microseconds).min(LIMIT)),
            "hung" => Cost::TooLong,
            _ => Cost::Failed,
        }));
        // A case that ends the process leaves no record.
        costs.resize(runs.len().min(ran.executions as usize), Cost::Failed);
        Ok(costs)
    }

    fn write_up(&self, candidate: &Candidate<Site<'a>>, size: usize) -> Result<WriteUp> {
        let (Binary { package, entry, .. }, (case, index)) = (self.binary, candidate.site);
        let mut arguments = self.binary.render(&[case])?.pop().unwrap_or_default();
        if let Some(argument) = arguments.get_mut(index) {
            let is_string = self.kinds[index] == "string";
            *argument = if is_string { "string(longInput())" } else { "longInput()" }.to_owned();
        }
        let mut sources = source::reproducer(package, entry, &arguments, Some(&arguments));
        let statements = statements(&candidate.pump);
        sources.insert("long_input.go".to_owned(), LONG_INPUT.replace("\t// Parts\n", &statements));
        let mut write_up = growth::write_up(format!("`{}`", entry.name), size, Toolchain::Go);
        write_up.details = format!(" on `{}`", text::one_line(&candidate.pump.describe(), 300));
        source::add_files(&mut write_up, sources);
        Ok(write_up)
    }
}

fn statements(pump: &Pump) -> String {
    let quoted = |text: &str| source::quoted(&pump::to_bytes(text));
    let statement = |part: &Part| match part {
        Part::Once(text) => format!("\tinput.WriteString({})\n", quoted(text)),
        Part::Repeated(unit) | Part::Nested(unit, _) => {
            format!("\tinput.Write(bytes.Repeat([]byte({}), size))\n", quoted(unit))
        }
        Part::Numbered(start, end) => format!(
            "\tfor at := 0; at < size; at++ {{\n\t\tinput.WriteString({} + strconv.Itoa(at) + {})\n\t}}\n",
            quoted(start),
            quoted(end)
        ),
    };
    pump.0.iter().map(statement).collect()
}
