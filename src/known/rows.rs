//! A list of entries with named fields, saved as JSON, JSON Lines or a table.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::table;
use crate::base::text::{self, pattern};
use crate::record::Location;

/// How to tell a table's header from any rows above it.
pub struct Columns {
    /// Whether a column names an entry. The header must have such a column.
    pub is_naming: fn(&str) -> bool,
    pub is_known: fn(&str) -> bool,
    /// The preferred naming columns, as an error message should mention them.
    pub wanted: &'static str,
}

pub type Visit<'a> = &'a mut dyn FnMut(&Value) -> Result<(), String>;

/// Visits each JSON value, or each row as an object. The format is detected from the contents. An
/// error comes with its line number.
pub fn read(source: &str, columns: &Columns, visit: Visit) -> Result<(), (usize, String)> {
    let start: String = source.chars().filter(|c| !c.is_whitespace()).take(2).collect();
    if !(start.starts_with('{') || ["[{", "[]"].contains(&start.as_str())) {
        return table::read(source, columns, visit);
    }
    let mut values = serde_json::Deserializer::from_str(source).into_iter::<Value>();
    loop {
        let start = source.len() - source[values.byte_offset()..].trim_start().len();
        let Some(value) = values.next() else { return Ok(()) };
        let value = value.map_err(|cause| (cause.line(), format!("this is not JSON ({cause})")))?;
        each(&value, visit).map_err(|why| (text::line_at(source, start), why))?;
    }
}

/// Visits the items of a list, or else the value itself.
pub fn each(value: &Value, visit: Visit) -> Result<(), String> {
    let Some(items) = value.as_array() else { return visit(value) };
    let mut items = items.iter().zip(1..);
    items.try_for_each(|(item, number)| {
        each(item, visit).map_err(|why| format!("item {number}: {why}"))
    })
}

/// A number, perhaps in groups of three digits, or the first of a range.
static LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^['L]?(\d{1,3}(?:[,.'’\s]\d{3})+|\d+)(?:\s*[-–:]\s*L?\d+)?$"));
static FILE_AND_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(.+?)(?::(\d+)(?::\d+)?|::?(\w+))?$"));

/// Normalises a field name, so that `Dedup key`, `dedup_key` and `dedupKey` are equal.
pub fn plain(word: &str) -> String {
    word.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub struct Fields<'a>(HashMap<String, &'a Value>);

impl<'a> Fields<'a> {
    pub fn of(entry: &'a Value) -> Result<Self, &'static str> {
        let fields = entry.as_object().ok_or("an entry is a JSON object")?;
        Ok(Self(fields.iter().map(|(name, value)| (plain(name), value)).collect()))
    }

    pub fn inside(&self, name: &str) -> Option<Self> {
        Self::of(self.0.get(name)?).ok()
    }

    pub fn all(&self, names: &[&str]) -> impl Iterator<Item = String> {
        let values = names.iter().filter_map(|name| match self.0.get(*name)? {
            Value::String(text) => Some(text.trim().to_owned()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        });
        values.filter(|text| !text.is_empty())
    }

    pub fn text(&self, names: &[&str]) -> Option<String> {
        self.all(names).next()
    }

    pub fn location(&self) -> Result<Option<Location>, String> {
        if let Some(place) = self.inside("location") {
            return place.location();
        }
        let written = self.text(&["file", "path", "location"]).map(|file| file.replace('\\', "/"));
        let parts = written.as_ref().and_then(|file| FILE_AND_LINE.captures(file));
        let part = |group: usize| Some(parts.as_ref()?.get(group)?.as_str().to_owned());
        let line = self.text(&["line"]).or(part(2));
        let number = line.as_deref().and_then(line_number);
        // A cell such as `n/a` says that there is no line.
        if let Some(odd) = line
            .filter(|line| number.is_none() && line.contains(|c: char| c.is_numeric() && c != '0'))
        {
            return Err(format!(
                "`{}` is no line number; write it in plain digits",
                text::one_line(&odd, 40)
            ));
        }
        let location = Location {
            file: part(1).map(|file| file.trim_start_matches("./").to_owned()),
            symbol: self.text(&["symbol", "function"]).or(part(3)),
            line: number,
        };
        Ok(Some(location).filter(|location| *location != Location::default()))
    }
}

/// Parses a line number. A spreadsheet may have turned 1204 into 1,204, 1204.0 or 1.204E+03.
fn line_number(written: &str) -> Option<u32> {
    let whole = written.parse::<f64>().ok().filter(|number| number.fract() == 0.0);
    let written = whole.map_or(written.to_owned(), |number| number.to_string());
    plain(&LINE.captures(&written)?[1]).parse().ok()
}

#[test]
fn a_line_is_read_whole_or_not_at_all() {
    for (written, line) in
        [("12", 12), ("12.0", 12), ("1,234", 1234), ("1 234", 1234), ("12-15", 12), ("L12", 12)]
    {
        assert_eq!(line_number(written), Some(line), "{written}");
    }
    for written in ["12, 15", "1.5", "about 12", "n/a"] {
        assert_eq!(line_number(written), None, "{written}");
    }
}
