//! The known list: reads the formats in which bugs are kept elsewhere, and lists what a hub knows.

mod cloudflare;
mod findings;
mod osv;
mod row;
pub mod rows;
mod sarif;
mod scanners;
mod table;

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

pub use findings::{Listed, from_hub, list};

use crate::base::error::bad_input;
use crate::base::text;
use crate::record::{Known, Pin};

const FORMATS: &str = "These are read: JSON Lines, a JSON list or CSV with a `title` for each entry; SARIF; OSV; \
    the JSON of osv-scanner, cargo-audit and `gh issue list --json number,title,body,state,stateReason,url`; \
    the findings.json of Cloudflare's security-audit skill; and another hub";
/// The keys under which other tools' reports list their entries.
const LISTS: [&str; 6] =
    ["advisories", "findings", "issues", "matches", "results", "vulnerabilities"];
const MOST_ENTRIES: usize = 50_000;
const LONGEST_TITLE: usize = 500;
const LONGEST_DETAIL: usize = 4000;

/// The entries that have been read so far, for a hub that has this pin.
pub struct Import<'a> {
    pin: &'a Pin,
    pub entries: Vec<Known>,
    /// Unrecognised status words, which were taken to mean "open".
    pub unknown_statuses: BTreeSet<String>,
}

impl<'a> Import<'a> {
    pub fn new(pin: &'a Pin) -> Self {
        Self { pin, entries: Vec::new(), unknown_statuses: BTreeSet::new() }
    }

    /// Reads one file's entries. The format is detected from the contents, not from the name.
    pub fn read(&mut self, source: &str, name: &str) -> Result<()> {
        let before = self.entries.len();
        let read = rows::read(source, &row::COLUMNS, &mut |value| self.read_value(value));
        read.map_err(|(line, why)| {
            let formats =
                if self.entries.len() == before { format!(". {FORMATS}") } else { String::new() };
            bad_input!("{name}:{line}: {why}. Nothing was imported{formats}")
        })
    }

    fn read_value(&mut self, value: &Value) -> Result<(), String> {
        if value["vulns"].is_array() {
            rows::each(&value["vulns"], &mut |item| self.read_value(item))
        } else if value["runs"].is_array() {
            sarif::read(value).try_for_each(|entry| self.add(entry))
        } else if osv::is_advisory(value) {
            self.add(osv::read(value, self.pin))
        } else if let Some(entries) = scanners::read(value, self.pin) {
            entries.into_iter().try_for_each(|entry| self.add(entry))
        } else if let Some(entry) = cloudflare::read(value) {
            self.add(entry)
        } else if let Some(list) = inner_list(value) {
            Err(format!("this is a report in an unknown format, with its entries under `{list}`"))
        } else {
            let entry = row::read(value, &mut self.unknown_statuses)?;
            self.add(entry)
        }
    }

    pub fn add(&mut self, entry: Known) -> Result<(), String> {
        if self.entries.len() >= MOST_ENTRIES {
            return Err(format!(
                "this is over the limit of {MOST_ENTRIES} entries; import fewer at a time"
            ));
        }
        let short = |field: Option<String>| {
            field.map(|text| text::one_line(&text, LONGEST_TITLE)).filter(|text| !text.is_empty())
        };
        self.entries.push(Known {
            title: text::one_line(&entry.title, LONGEST_TITLE),
            location: entry
                .location
                .or_else(|| row::place_of_failure(&format!("{}\n{}", entry.title, entry.detail))),
            detail: text::clip(entry.detail.replace("\r\n", "\n").trim(), LONGEST_DETAIL),
            reference: short(entry.reference),
            dedup: short(entry.dedup),
            signature: short(entry.signature),
            ..entry
        });
        Ok(())
    }
}

/// The key of a list of entries in a report of unknown format. Such a report may have a `summary`
/// or a `name`, and must not be mistaken for a single entry.
fn inner_list(report: &Value) -> Option<&str> {
    let mut fields = report.as_object()?.iter();
    let (name, _) = fields.find(|(name, field)| {
        LISTS.contains(&&*name.to_lowercase()) && (field.is_object() || field[0].is_object())
    })?;
    Some(name)
}

/// The items of a JSON array, or none for any other value.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
