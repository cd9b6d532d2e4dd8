//! One entry with named fields: a line of JSON, a row of a table, or an issue from `gh`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::rows::{Columns, Fields, plain};
use crate::base::text::{one_line, pattern};
use crate::record::{Known, KnownStatus, Location};

// The names under which each field is found, the best first.
const TITLE: &[&str] = &["title", "summary", "subject", "invariant", "name", "bug", "finding"];
const DEDUP: &[&str] = &["dedup", "dedupkey"];
const DETAIL: &[&str] =
    &["detail", "details", "body", "description", "mechanism", "message", "notes", "why"];
const REFERENCE: &[&str] = &[
    "reference",
    "ref",
    "htmlurl",
    "url",
    "link",
    "issuekey",
    "cve",
    "id",
    "number",
    "issue",
    "key",
];
const STATUS: &[&str] = &["statereason", "resolution", "status", "state"];

const STATUS_WORDS: [(KnownStatus, &str); 3] = [
    (
        KnownStatus::Open,
        "open opened reopened new known confirmed accepted validated reproduced regressed undecided duplicate todo inprogress triaged unresolved unfixed reported",
    ),
    (KnownStatus::Fixed, "fixed closed completed resolved done merged patched"),
    (
        KnownStatus::Rejected,
        "rejected dismissed wontfix wontdo invalid notplanned falsepositive notabug bydesign worksasintended declined",
    ),
];

static PANIC: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"panicked at (?:'.*', )?(\S+\.rs):(\d+)"));
static TRACEBACK: LazyLock<Regex> = LazyLock::new(|| pattern(r#"File "(.+\.py)", line (\d+)"#));
pub const COLUMNS: Columns = Columns {
    is_naming: |name| [TITLE, DEDUP, &["description"]].concat().contains(&plain(name).as_str()),
    is_known: |name| {
        let places: &[&str] =
            &["location", "file", "path", "line", "symbol", "function", "signature"];
        [TITLE, DEDUP, DETAIL, REFERENCE, STATUS, places].concat().contains(&plain(name).as_str())
    },
    wanted: "a `title` or `dedup`",
};

pub fn read(entry: &Value, unknown_statuses: &mut BTreeSet<String>) -> Result<Known, String> {
    let fields = Fields::of(entry)?;
    let (dedup, detail) = (fields.text(DEDUP), fields.text(DETAIL));
    let title = fields.text(TITLE).or(dedup.clone()).or(detail.clone());
    let title = title.ok_or("it has no `title` or `dedup`")?;
    let meaning = |word: String| {
        STATUS_WORDS.iter().find(|(_, words)| words.split(' ').any(|own| own == plain(&word)))
    };
    let status = fields.all(STATUS).find_map(meaning).map(|(status, _)| *status);
    unknown_statuses
        .extend(fields.text(STATUS).filter(|_| status.is_none()).map(|word| one_line(&word, 40)));
    Ok(Known {
        reference: fields.text(REFERENCE),
        detail: detail.unwrap_or_default(),
        location: fields.location()?,
        signature: fields
            .text(&["signature"])
            .or_else(|| fields.inside("gate")?.text(&["signature"])),
        dedup,
        ..Known::new(title, status.unwrap_or(KnownStatus::Open))
    })
}

/// Finds a location in a panic message or a traceback that someone has pasted into a report.
pub fn place_of_failure(report: &str) -> Option<Location> {
    let found = PANIC.captures(report).or_else(|| TRACEBACK.captures_iter(report).last())?;
    Some(Location {
        file: Some(one_line(&found[1].replace('\\', "/"), 500)),
        symbol: None,
        line: found[2].parse().ok(),
    })
}
