//! SARIF 2.1.0, with all that GitHub's code scanning requires.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::coverage::{Reason, by_reason, not_examined};
use super::document::Method;
use super::evidence::{self, Assurance};
use super::finding::panel_text;
use super::{Status, severity, some_of, triage};
use crate::base::text::one_line;
use crate::hub::Hub;
use crate::plan::{Coverage, Standing, State};
use crate::record::{BugClass, CheckStatus, Id, Level, Note, Origin, SourceFrame, Toolchain};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const NOT_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// A change to what `Failure::identity` covers needs a new version here.
const FAILURE_FINGERPRINT: &str = "failureIdentity/v1";
const LONGEST_MESSAGE: usize = 1000;
const HELP: &str = "Its reproducer fails against the code as it ships. In the audit, `stakeout show ID` prints the evidence and `stakeout reproduce ID` runs it again.";

pub struct Log<'a> {
    pub hub: &'a Hub,
    pub status: &'a Status,
    pub coverage: &'a Coverage,
    pub method: Method<'a>,
    /// The target's folder within its repository.
    pub folder: &'a str,
}

#[derive(Serialize)]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Run<'a>; 1],
}

#[derive(Serialize)]
struct Run<'a> {
    #[serde(flatten)]
    about: Value,
    results: Results<'a>,
}

/// The run's results, each built only as it is serialised.
struct Results<'a> {
    log: &'a Log<'a>,
    bugs: Vec<&'a Standing<'a>>,
}

impl Serialize for Results<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut alike = BTreeMap::new();
        let all =
            self.bugs.iter().map(|one| (one.state.counts(), self.log.result(one, &mut alike)));
        serializer.collect_seq(all.filter_map(|(is_open, result)| is_open.then_some(result)))
    }
}

impl Log<'_> {
    pub fn of<'a>(&'a self, standings: &[&'a Standing<'a>]) -> impl Serialize + 'a {
        // Findings with the same fingerprint are numbered.
        // A closed finding keeps its number, so that no other inherits its alert.
        let mut bugs = standings.to_vec();
        bugs.retain(|one| {
            one.state.counts() || one.failed_at().is_some() && one.duplicate_of.is_none()
        });
        bugs.sort_by_key(|one| {
            (one.location().map(|place| place.line), one.finding.statement.key())
        });
        let others =
            standings.iter().filter(|one| !one.state.counts() && one.state != State::Duplicate);
        let left_out: Vec<Value> = others
            .map(|one| json!({"id": one.id, "state": one.state, "voters": one.voters, "grounds": triage::grounds(one)}))
            .collect();
        let gaps = notifications("warning", "Not examined", &not_examined(self.coverage));
        let set_aside = notifications("note", "Seen, and set aside", &self.coverage.set_aside);
        let has_looked = !self.coverage.examined.is_empty() || self.status.change.is_some();
        let about = json!({
            "tool": {"driver": {
                "name": "stakeout",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": rules(),
            }},
            "invocations": [{
                "executionSuccessful": has_looked,
                "toolExecutionNotifications": ([gaps, set_aside].concat()),
            }],
            "columnKind": "utf16CodeUnits",
            "properties": {
                "revision": self.status.revision,
                "commit": self.hub.view().pin.commit,
                "change": self.status.change,
                "scope": self.hub.view().campaign.scope.trim(),
                "method": self.method,
                "spent": self.status.spent.total,
                "leftOut": left_out,
            },
        });
        let run = Run { about, results: Results { log: self, bugs } };
        File { schema: SCHEMA, version: "2.1.0", runs: [run] }
    }

    fn result(&self, standing: &Standing, alike: &mut BTreeMap<Id, u32>) -> Value {
        let (statement, place) = (&standing.finding.statement, standing.location());
        let source = evidence::source_of(standing, self.hub).unwrap_or_default();
        let source = String::from_utf8_lossy(&source);
        let number = place.and_then(|place| evidence::line_of(place, &source));
        let line = number.and_then(|number| source.lines().nth(number - 1));
        let file = standing.files().next().unwrap_or(manifest(self.hub.view().pin.toolchain));

        // The fingerprint has no line number or id, so that it is stable across edits, runs and machines.
        let identity = match line {
            Some(line) => line.split_whitespace().collect(),
            None => statement.key(),
        };
        let symbol = place.and_then(|place| place.bare_symbol()).unwrap_or_default();
        let hash = Id::of_fields([file, symbol, &identity]);
        let nth = alike.entry(hash).and_modify(|seen| *seen += 1).or_insert(1);

        let assurance = Assurance::of(standing);
        let panel =
            panel_text(standing).map(|panel| format!(". Panel: {panel}")).unwrap_or_default();
        let checks = standing.gate.iter().flat_map(|gate| &gate.report.checks);
        // The `before` check is left out, since `baselineState` says the same.
        let notes = checks.filter(|one| one.status == CheckStatus::Noted && one.name != "before");
        let notes: Vec<String> = notes.map(|one| format!("Noted: {}", one.detail)).collect();
        let mut result = json!({
            "ruleId": rule_id(standing.class(), standing.severity),
            "level": match standing.severity {
                Some(Level::High) => "error",
                Some(Level::Low) => "note",
                Some(Level::Medium) | None => "warning",
            },
            "message": message(&[&[
                statement.success.clone(),
                format!("Expected: {}", statement.invariant),
                format!("Cause: {}", statement.mechanism),
                format!("Finding {}: {assurance}, severity {}{panel}", standing.id.short(), severity(standing)),
            ], &notes[..]].concat()),
            "locations": [{"physicalLocation": {
                "artifactLocation": self.artifact(file),
                "region": {
                    "startLine": number.unwrap_or(1),
                    "startColumn": 1,
                    "endLine": number.unwrap_or(1),
                    "endColumn": 1 + line.unwrap_or_default().encode_utf16().count(),
                },
            }}],
            "partialFingerprints": {"primaryLocationLineHash": format!("{}:{nth}", &hash.to_string()[..16])},
            "properties": {
                "finding": standing.id,
                "state": standing.state,
                "assurance": assurance,
                "severity": severity(standing),
                "tally": standing.tally(),
                "voters": standing.voters,
                "dedup": statement.dedup,
                "signature": standing.signature(),
            },
        });
        if let Some(failure) = standing.failure()
            && let Some(identity) = failure.identity()
        {
            let hash = Id::of_fields([FAILURE_FINGERPRINT, &identity]);
            let nth = alike.entry(hash).and_modify(|seen| *seen += 1).or_insert(1);
            result["partialFingerprints"][FAILURE_FINGERPRINT] =
                json!(format!("{}:{nth}", &hash.to_string()[..16]));
            let frames: Vec<Value> = failure.frames.iter().map(|frame| self.frame(frame)).collect();
            result["stacks"] = json!([{"message": message(&[failure.name()]), "frames": frames}]);
        }
        match standing.origin {
            Some(Origin::BroughtIn) => result["baselineState"] = json!("new"),
            Some(Origin::AlreadyThere) => result["baselineState"] = json!("unchanged"),
            Some(Origin::Unclear) | None => {}
        }
        result
    }

    fn artifact(&self, file: &str) -> Value {
        let parts = [self.folder, file].map(|part| part.trim_start_matches("./").trim_matches('/'));
        let path =
            Vec::from_iter(parts.into_iter().filter(|part| !matches!(*part, "" | "."))).join("/");
        json!({"uri": utf8_percent_encode(&path, NOT_IN_PATH).to_string(), "uriBaseId": "%SRCROOT%"})
    }

    fn frame(&self, frame: &SourceFrame) -> Value {
        let mut location =
            json!({"physicalLocation": {"artifactLocation": self.artifact(&frame.file)}});
        if let Some(line) = frame.line.filter(|line| *line > 0) {
            location["physicalLocation"]["region"] = json!({"startLine": line});
        }
        if !frame.function.is_empty() {
            location["logicalLocations"] =
                json!([{"name": one_line(&frame.function, 200), "kind": "function"}]);
        }
        json!({"location": location})
    }
}

/// Returns one notification for each reason. Its message is truncated, so its properties have the whole list.
fn notifications(level: &str, heading: &str, notes: &BTreeSet<Note>) -> Vec<Value> {
    let notification = |Reason { why, what }| {
        let names = some_of(what.iter().map(String::as_str), 5);
        json!({
            "level": level,
            "message": message(&[format!("{heading} ({}): {names}", one_line(&why, 400))]),
            "properties": {"what": what},
        })
    };
    by_reason(notes).into_iter().map(notification).collect()
}

/// Returns the file in which to show a finding with no location, which code scanning would otherwise drop.
fn manifest(toolchain: Toolchain) -> &'static str {
    crate::lang::conventions(toolchain).main_manifest().unwrap_or("README.md")
}

/// GitHub takes an alert's severity from its rule, so each kind of bug has a rule for each severity.
fn rules() -> Vec<Value> {
    let severities = [None, Some(Level::Low), Some(Level::Medium), Some(Level::High)];
    BugClass::ALL.into_iter().flat_map(|class| severities.map(|one| rule(class, one))).collect()
}

fn rule_id(class: BugClass, severity: Option<Level>) -> String {
    severity.map_or(class.to_string(), |level| format!("{class}/{level}"))
}

fn rule(class: BugClass, severity: Option<Level>) -> Value {
    // GitHub's bands start at 0.1, 4 and 7.
    let score = match severity {
        Some(Level::High) => "8.0",
        Some(Level::Medium) | None => "5.5",
        Some(Level::Low) => "2.0",
    };
    let about = match class {
        BugClass::Crash => "A panic, an uncaught exception or an unintended revert",
        BugClass::Resources => "A hang, a memory blow-up or unbounded recursion",
        BugClass::Unsound => "A memory error",
        BugClass::Arithmetic => "Overflow, rounding or lost precision",
        BugClass::Encoding => "Wrong parsing or encoding",
        BugClass::State => "A fault after a sequence of calls",
        BugClass::Access => "A missing check of who may do what",
        BugClass::Logic => "A wrong result",
    };
    json!({
        "id": rule_id(class, severity),
        "shortDescription": {"text": about},
        "fullDescription": {"text": format!("{about}, shown by a reproducer.")},
        "help": {"text": HELP},
        "properties": {"tags": ["security"], "precision": "very-high", "security-severity": score},
    })
}

/// In SARIF's plain text, brackets make a link and braces a placeholder. A viewer may take it for Markdown too.
fn message(sentences: &[String]) -> Value {
    let sentences = sentences
        .iter()
        .map(|one| one_line(one, LONGEST_MESSAGE).trim_end_matches('.').to_owned() + ".");
    let mut text = String::new();
    for c in sentences.collect::<Vec<_>>().join("\n").chars() {
        match c {
            '\\' | '[' | ']' | '<' => text.extend(['\\', c]),
            '{' | '}' => text.extend([c, c]),
            _ => text.push(c),
        }
    }
    json!({"text": text})
}
