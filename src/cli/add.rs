//! `add`: hypotheses from a person.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::context::Context;
use super::{Exit, console};
use crate::base::cancel::Cancel;
use crate::base::error::bad_input;
use crate::base::{files, text};
use crate::ops;
use crate::record::{AgentKind, Event, EventKind, Hypothesis, Provenance, Statement};
use crate::sandbox::MIB;
use crate::target;

const LARGEST_FILE: u64 = 32 * MIB;
const FIELDS: [&str; 7] =
    ["location", "class", "invariant", "mechanism", "success", "dedup", "priority"];

pub fn add(context: &Context, file: &Path) -> Result<Exit> {
    let mut hub = context.open_hub_to_write()?;
    let (name, bytes) = match file.to_str() {
        Some("-") => {
            ("stdin".to_owned(), files::read_limited(std::io::stdin(), "stdin", LARGEST_FILE)?)
        }
        _ => (file.display().to_string(), files::read_input(file, LARGEST_FILE)?),
    };
    let revision = hub.view().pin.revision;
    let checkout = target::from_hub(hub.with_snapshot()?, revision, &Cancel::default())?;
    let statements = parse(&without_markdown(&text::decode(&bytes, &name)?), &name, &checkout)?;

    let provenance = Provenance { revision: Some(revision), ..ops::person() };
    let kind = AgentKind::Reasoner;
    let added = hub.transact(&provenance.worker, |view, batch| {
        let mut added = BTreeSet::new();
        for statement in &statements {
            let stored = view.ledger.hypotheses_with_key(kind, &statement.key());
            if !stored.iter().any(|(_, hypothesis)| hypothesis.statement == *statement) {
                let hypothesis = Hypothesis {
                    statement: statement.clone(),
                    kind,
                    provenance: provenance.clone(),
                };
                added.insert(batch.edits.add_hypothesis(&hypothesis));
            }
        }
        if !added.is_empty() {
            batch.events.push(Event::new(
                EventKind::Add,
                text::count(added.len(), "hypothesis", "hypotheses"),
            ));
        }
        added
    })?;

    let known = statements.len() - added.len();
    context.answer(&json!({"added": added.len(), "already_there": known, "ids": added}), || {
        let known = if known > 0 { format!("; {known} already there") } else { String::new() };
        let next = context.suggest("run --agent claude --max-cost 20");
        format!(
            "Added {}{known}.\n\nNext: {next}\n",
            text::count(added.len(), "hypothesis", "hypotheses")
        )
    })?;
    Ok(Exit::Done)
}

/// Extracts the JSON from text with Markdown fences.
/// Other lines are blanked, so that line numbers stay right.
fn without_markdown(source: &str) -> String {
    let is_fence =
        |line: &str| ["```", "~~~"].iter().any(|mark| line.trim_start().starts_with(mark));
    if !source.lines().any(is_fence) {
        return source.to_owned();
    }
    let lines: Vec<&str> = source.lines().collect();
    let parts = lines.split(|line| is_fence(line)).enumerate().map(|(number, part)| {
        let start = |line: &&str| line.trim_start().chars().next();
        let is_json = number % 2 == 1 && matches!(part.iter().find_map(start), Some('{' | '['));
        let is_kept = |line: &&str| is_json || (number % 2 == 0 && start(line) == Some('{'));
        let kept = part.iter().map(|line| if is_kept(line) { line } else { "" });
        kept.flat_map(|line| [line, "\n"]).collect::<String>()
    });
    parts.collect::<Vec<_>>().join("\n")
}

/// Reads one object a line. Indented objects, and a JSON list of them, are read the same way.
fn parse(source: &str, name: &str, checkout: &Path) -> Result<Vec<Statement>> {
    let refusal =
        |place: String, why: String| bad_input!("{name}:{place}: {why}. Nothing was added");
    let mut statements = Vec::new();
    let mut unknown = BTreeSet::new();
    let mut values = serde_json::Deserializer::from_str(source).into_iter::<Value>();
    loop {
        let start = source.len() - source[values.byte_offset()..].trim_start().len();
        let line = || text::line_at(source, start).to_string();
        let items = match values.next() {
            None => break,
            Some(Err(cause)) => {
                return Err(refusal(
                    line(),
                    format!("this is not JSON ({cause}); write one object a line"),
                ));
            }
            Some(Ok(Value::Array(items))) => {
                items.into_iter().enumerate().map(|(index, item)| (Some(index + 1), item)).collect()
            }
            Some(Ok(item)) => vec![(None, item)],
        };
        for (number, item) in items {
            let place = || number.map_or_else(line, |number| format!("{}: item {number}", line()));
            let statement = read_statement(item, checkout, &mut unknown);
            statements.push(statement.map_err(|why| refusal(place(), why))?);
        }
    }
    if statements.is_empty() {
        return Err(bad_input!("{name} holds no hypothesis; write one JSON object a line"));
    }
    if !unknown.is_empty() {
        let keys = text::one_line(&Vec::from_iter(unknown).join(", "), 200);
        console::say(&format!("warning: {name}: these keys are not stored: {keys}"));
    }
    Ok(statements)
}

fn read_statement(
    item: Value,
    checkout: &Path,
    unknown: &mut BTreeSet<String>,
) -> Result<Statement, String> {
    let Value::Object(object) = item else {
        return Err("a hypothesis is a JSON object".to_owned());
    };
    let fields = object.into_iter().map(|(key, value)| (key.trim().to_lowercase(), value));
    let (fields, others): (serde_json::Map<_, _>, _) =
        fields.partition(|(key, _)| FIELDS.contains(&key.as_str()));
    unknown.extend(others.into_iter().map(|(key, _)| key));
    let mut statement: Statement = serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|cause| cause.to_string())?;
    statement.check(|file| checkout.join(file).is_file())?;
    Ok(statement)
}
