//! Makes free functions measurable. `forge coverage` counts lines only in contracts and libraries.
//!
//! In a copy of the sources, each one moves into a library of its own, on the lines that it had.
//! A function with its name and types, written after its last brace, calls it there.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::calls::owner_of;
use super::outline::{Definition, Outline, items, place_of};
use crate::base::files;
use crate::toolchain::frame::Owner;

const LIBRARY: &str = "StakeoutFree";

/// Rewrites the target's files under `root`, which must be those of the outline.
pub fn make_measurable(outline: &Outline, root: &Path) -> Result<()> {
    let mut insertions: BTreeMap<usize, Vec<(usize, String)>> = BTreeMap::new();
    for function in outline.definitions.values().filter(|one| one.node["kind"] == "freeFunction") {
        let of_source = insertions.entry(function.source).or_default();
        of_source.extend(move_to_library(function, outline).into_iter().flatten());
    }
    for (source, mut insertions) in insertions {
        let source = &outline.sources[&source];
        let mut text = source.text.clone();
        let fits = insertions.iter().all(|(at, _)| text.is_char_boundary(*at));
        if fits && !insertions.is_empty() && owner_of(&source.file) == Owner::Target {
            insertions.sort_by_key(|(at, _)| *at);
            insertions.iter().rev().for_each(|(at, added)| text.insert_str(*at, added));
            let path = root.join(&source.file);
            std::fs::remove_file(&path)?;
            files::write(&path, text)?;
        }
    }
    Ok(())
}

/// The name that a function has in the target, from the one that coverage reports.
pub fn original_name(reported: &str) -> &str {
    let moved = reported.strip_prefix(LIBRARY).and_then(|rest| rest.split_once('.'));
    moved.and_then(|(_, name)| name.strip_suffix('_')).unwrap_or(reported)
}

/// Each text to insert, and its offset.
fn move_to_library(function: &Definition, outline: &Outline) -> Option<[(usize, String); 4]> {
    let (node, name) = (&function.node, function.name());
    let library = format!("{LIBRARY}{}", function.id);
    let type_of = |parameter: &Value| {
        let words = outline.text(&parameter["typeName"]).split_whitespace();
        let location = parameter["storageLocation"].as_str().filter(|place| *place != "default");
        words.chain(location).collect::<Vec<_>>().join(" ")
    };
    let (mut declared, mut passed) = (Vec::new(), Vec::new());
    for (index, parameter) in items(&node["parameters"]["parameters"]).iter().enumerate() {
        // Callers may name their arguments.
        let own = parameter["name"].as_str().filter(|name| !name.is_empty());
        let argument = own.map_or(format!("unnamed{index}"), String::from);
        declared.push(format!("{} {argument}", type_of(parameter)));
        passed.push(argument);
    }
    let results: Vec<_> =
        items(&node["returnParameters"]["parameters"]).iter().map(type_of).collect();
    let start_of_body = match results.is_empty() {
        true => "{".to_owned(),
        false => format!("returns ({}) {{ return", results.join(", ")),
    };
    let forwarder = format!(
        " }} function {name}({}) {} {start_of_body} {library}.{name}_({}); }}",
        declared.join(", "),
        node["stateMutability"].as_str()?.replace("nonpayable", ""),
        passed.join(", "),
    );
    // Its comment stays with it, since the compiler checks the tags.
    let start =
        place_of(&node["documentation"]).map_or(function.span.start, |(span, _)| span.start);
    let (parameters, _) = place_of(&node["parameters"])?;
    let header = outline.source_of(function).text.get(function.span.start..parameters.start)?;
    Some([
        (start, format!("library {library} {{ ")),
        (function.span.start + header.rfind(name)? + name.len(), "_".to_owned()),
        (parameters.end, " internal ".to_owned()),
        (function.span.end, forwarder),
    ])
}
