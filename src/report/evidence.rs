//! One finding with all its evidence, for a page or a report.

use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;

use super::detail::provenance_text;
use super::finding::{origin_text, panel_text, place};
use super::{Cost, FindingView, triage};
use crate::base::text::{self, pattern};
use crate::hub::Hub;
use crate::plan::{Plan, Standing, State};
use crate::record::{Id, Location, VoteRecord, keyword_enum};

const LINES_AROUND: usize = 8;
const LONGEST_LINE: usize = 400;
const LONGEST_FILE: usize = 64 * 1024;

static DEFINES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(fn|def|func|function|class|struct|contract)\b"));

keyword_enum! {
    /// How strongly a finding is confirmed, and by whom.
    Assurance {
        Accepted = "person-accepted",
        Validated = "panel-validated",
        Reproduced = "machine-reproduced",
        /// The gate has neither reproduced the finding at this revision nor rejected it.
        Unconfirmed = "unconfirmed",
        Closed = "closed",
    }
}

impl Assurance {
    pub fn of(standing: &Standing) -> Self {
        match standing.state {
            State::Accepted => Self::Accepted,
            State::Validated | State::Regressed if standing.is_validated() => Self::Validated,
            state if state.counts() && standing.passed_gate() => Self::Reproduced,
            state if state <= State::Blocked => Self::Unconfirmed,
            _ => Self::Closed,
        }
    }
}

#[derive(Serialize)]
pub struct FindingEvidence<'a> {
    #[serde(flatten)]
    finding: FindingView<'a>,
    assurance: Assurance,
    place: String,
    /// Labelled lines that explain the finding's state.
    grounds: Vec<(&'static str, String)>,
    /// The finding's `tally` and `voters` in words. Null if nobody has voted.
    panel: Option<String>,
    /// The votes on seats that two merged hubs filled in opposite ways.
    contested: &'a [&'a VoteRecord],
    found_by: String,
    duplicates: Vec<Duplicate>,
    source: Option<Listing>,
    /// The reproducer's files.
    files: Vec<Listing>,
    spent: Option<Cost>,
}

#[derive(Serialize)]
struct Duplicate {
    id: Id,
    success: String,
    found_by: String,
}

/// A file, or some of its lines.
#[derive(Serialize)]
pub struct Listing {
    name: String,
    /// The contents. Null if the file is not text.
    text: Option<String>,
    /// The size of the whole file.
    bytes: usize,
    first_line: usize,
    marked_line: Option<usize>,
}

impl Listing {
    pub fn of(name: &str, bytes: &[u8]) -> Self {
        let text = str::from_utf8(bytes).ok();
        let text = text.map(|text| text::clip(text, LONGEST_FILE));
        Self { name: name.to_owned(), text, bytes: bytes.len(), first_line: 1, marked_line: None }
    }

    /// Returns the source lines around a location.
    fn around(place: &Location, bytes: &[u8]) -> Option<Self> {
        let source = String::from_utf8_lossy(bytes);
        let marked = line_of(place, &source)?;
        let first_line = marked.saturating_sub(LINES_AROUND).max(1);
        let lines = source.lines().take(marked + LINES_AROUND).skip(first_line - 1);
        let lines: Vec<&str> =
            lines.map(|line| &line[..line.floor_char_boundary(LONGEST_LINE)]).collect();
        Some(Self {
            name: place.file.clone()?,
            text: Some(lines.join("\n")),
            bytes: bytes.len(),
            first_line,
            marked_line: Some(marked),
        })
    }
}

/// Returns a location's line number, or else that of the line that seems to define its symbol.
pub fn line_of(place: &Location, source: &str) -> Option<usize> {
    let named = place.line.map(|line| line as usize);
    named.filter(|line| (1..=source.lines().count()).contains(line)).or_else(|| {
        let is_apart = |c: char| !c.is_alphanumeric() && c != '_';
        let name = place.bare_symbol()?;
        let mut mentions = source
            .lines()
            .zip(1..)
            .filter(|(line, _)| line.split(is_apart).any(|word| word == name));
        let definition = mentions.clone().find(|(line, _)| DEFINES.is_match(line));
        Some(definition.or_else(|| mentions.next())?.1)
    })
}

/// Reads the source file of a finding's location, at the revision at which it last failed.
pub fn source_of(standing: &Standing, hub: &Hub) -> Option<Vec<u8>> {
    let revision = standing.failed_at().unwrap_or(hub.view().pin.revision);
    hub.source_file(revision, standing.location()?.file.as_ref()?)
}

impl<'a> FindingEvidence<'a> {
    /// Returns the evidence without the source listing, the reproducer or the cost.
    pub fn brief(standing: &'a Standing<'a>, plan: &Plan) -> Self {
        let mut grounds = triage::grounds(standing);
        grounds.extend(standing.origin.map(|origin| ("change", origin_text(origin).to_owned())));
        if standing.state == State::Accepted && !standing.passed_gate() {
            grounds.push(("note", "the gate has not reproduced it at this revision".to_owned()));
        }
        let twins = standing.twins.iter().filter_map(|id| plan.findings.get(id));
        let duplicates = twins.map(|twin| Duplicate {
            id: twin.id,
            success: twin.finding.statement.success.clone(),
            found_by: provenance_text(&twin.finding.provenance),
        });
        Self {
            finding: FindingView::new(standing),
            assurance: Assurance::of(standing),
            place: place(standing),
            grounds,
            panel: panel_text(standing),
            contested: &standing.contested,
            found_by: provenance_text(&standing.finding.provenance),
            duplicates: duplicates.collect(),
            source: None,
            files: Vec::new(),
            spent: None,
        }
    }

    pub fn whole(standing: &'a Standing<'a>, plan: &Plan, hub: &Hub) -> Self {
        let mut evidence = Self::brief(standing, plan);
        let source = standing.location().zip(source_of(standing, hub));
        evidence.source = source.and_then(|(place, bytes)| Listing::around(place, &bytes));
        match hub.reproducer(standing.id) {
            Ok(files) => {
                evidence.files.extend(files.iter().map(|(name, bytes)| Listing::of(name, bytes)))
            }
            Err(error) => evidence.grounds.push(("damaged", format!("{error:#}"))),
        }
        evidence
            .files
            .sort_by_key(|file| (file.name == "repro.toml", !file.name.starts_with("repro.")));
        evidence.spent = Some(Cost::of_finding(&hub.view().ledger, standing));
        evidence
    }
}

#[test]
fn a_place_with_no_usable_line_is_found_by_its_symbol() {
    let source = "use a::parse;\n// parse_all\nfn parse() {}\n";
    for (line, symbol, expected) in [
        (Some(2), "parse", Some(2)),
        (Some(0), "Frame::parse", Some(3)),
        (Some(99), "parse()", Some(3)),
        (None, "parse_all", Some(2)),
        (None, "absent", None),
    ] {
        assert_eq!(
            line_of(&Location { file: None, symbol: Some(symbol.into()), line }, source),
            expected
        );
    }
}
