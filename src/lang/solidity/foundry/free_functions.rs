//! Makes free functions measurable. `forge coverage` counts lines only in contracts and libraries.
//!
//! In a copy of the sources, each free function is wrapped in its own library, on the same lines. A
//! forwarding function with the original name and types is added after its closing brace.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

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
        if fits && !insertions.is_empty() && source.owner == Owner::Target {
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

/// The insertions that move a function into a library, each as an offset and a text.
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
        // Keep the parameters' names, since callers may pass arguments by name.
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
    // The doc comment moves with the function, since the compiler checks its tags.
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
