//! What was and was not examined, in words.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{WIDTH, show_large, some_of};
use crate::base::text::{count, one_line};
use crate::plan::{Coverage, Examined, Remaining, Row};
use crate::record::{BugClass, Effort, Lines, Note};

/// How much of each list a summary shows. `stakeout coverage` shows it all.
pub const SHORT: usize = 6;

const FUZZERS_LIMIT: &str = "The fuzzer sees crashes, hangs and blow-ups, but a wrong answer only where an oracle or a test checks it.";

/// The coverage as a page or a report shows it.
#[derive(Serialize)]
pub struct CoverageView<'a> {
    map: &'a [Row],
    classes: [BugClass; 8],
    examined: String,
    not_examined: Vec<Reason>,
    /// A caveat about the gaps that the lists cannot show.
    caveat: &'static str,
    set_aside: Vec<Reason>,
    needs: &'a BTreeSet<String>,
    remaining: String,
}

#[derive(Serialize)]
pub struct Reason {
    pub why: String,
    pub what: Vec<String>,
}

impl<'a> CoverageView<'a> {
    pub fn of(coverage: &'a Coverage) -> Self {
        Self {
            map: &coverage.map,
            classes: BugClass::ALL,
            examined: examined_text(coverage),
            not_examined: by_reason(&not_examined(coverage)),
            caveat: match is_fuzz_only(coverage) {
                true => FUZZERS_LIMIT,
                false => "What no hypothesis or strategy named was not examined.",
            },
            set_aside: by_reason(&coverage.set_aside),
            needs: &coverage.needs,
            remaining: remaining_text(&coverage.remaining).trim().to_owned(),
        }
    }
}

fn efforts(coverage: &Coverage) -> impl Iterator<Item = &Effort> {
    coverage.examined.iter().filter_map(|hunt| hunt.effort.as_ref())
}

fn subjects(coverage: &Coverage) -> BTreeSet<&str> {
    coverage.examined.iter().map(|hunt| hunt.what.as_str()).collect()
}

fn is_fuzz_only(coverage: &Coverage) -> bool {
    coverage.examined.iter().all(|hunt| hunt.harness().is_some())
        && efforts(coverage).any(|effort| effort.executions > 0)
}

pub fn not_examined(coverage: &Coverage) -> BTreeSet<Note> {
    let not_yet = coverage.not_yet.iter().map(|what| Note::new(what, "not done yet"));
    let fuzzed_areas = if is_fuzz_only(coverage) { &coverage.map[..] } else { &[] };
    let unsearched = fuzzed_areas.iter().filter(|area| area.unsearched_files() > 0).map(|area| {
        let files = count(area.unsearched_files(), "source file", "source files");
        let why = match coverage.not_yet.is_empty() {
            true => "no finished search ran any of its lines",
            false => "not reached yet, since some searches are still to be done",
        };
        Note::new(format!("{files} of {}", area.name), why)
    });
    coverage.could_not_look.iter().cloned().chain(not_yet).chain(unsearched).collect()
}

fn examined_text(coverage: &Coverage) -> String {
    let runs = efforts(coverage).map(|effort| effort.executions).fold(0, u64::saturating_add);
    let (one, many) = match coverage.examined.iter().all(|hunt| hunt.hypothesis.is_some()) {
        _ if is_fuzz_only(coverage) => ("entry point", "entry points"),
        true => ("hypothesis", "hypotheses"),
        false => ("strategy or hypothesis", "strategies and hypotheses"),
    };
    let mut text = count(subjects(coverage).len(), one, many);
    if runs > 0 {
        text += &format!(", with {} fuzzer runs{}", show_large(runs), lines_text(&coverage.lines));
    }
    text
}

/// Describes the coverage, with at most `most` entries of each list.
pub fn coverage_text(coverage: &Coverage, most: usize) -> String {
    let (subjects, is_fuzz_only) = (subjects(coverage), is_fuzz_only(coverage));
    let mut text = format!("Examined: {}\n", examined_text(coverage));
    if most > SHORT {
        text.extend(coverage.examined.iter().map(hunt_text));
    } else if !subjects.is_empty() {
        text += &format!("  {}\n", some_of(subjects, most));
    }
    if !coverage.files.is_empty() {
        text += &format!("  in {}\n", some_of(coverage.files.iter().map(String::as_str), most));
    }
    if let proven @ 1.. = efforts(coverage).filter(|effort| effort.mutant.is_some()).count() {
        text += &format!(
            "  {} passed, and failed on a mutant of the target\n",
            count(proven, "suite", "suites")
        );
    }
    if let growing @ 1.. = coverage.still_growing().count() {
        text += &format!(
            "  {} stopped while still reaching new code\n",
            count(growing, "search was", "searches were")
        );
    }

    let not_examined = not_examined(coverage);
    text += &match not_examined.len() {
        0 if is_fuzz_only => all_fuzzed_text(coverage),
        0 => "\nNot examined: whatever no hypothesis named\n".to_owned(),
        number => format!("\nNot examined: {number}\n{}", notes_text(&not_examined, most)),
    };
    if is_fuzz_only {
        text += &format!("  {FUZZERS_LIMIT}\n");
    }
    if most > SHORT || coverage.remaining.attempts > 1 {
        text += &remaining_text(&coverage.remaining);
    }
    if !coverage.set_aside.is_empty() {
        text += &format!("\nSeen, and set aside\n{}", notes_text(&coverage.set_aside, most));
    }
    if !coverage.needs.is_empty() {
        text += &format!(
            "\nThe agents ask for\n  {}\n",
            some_of(coverage.needs.iter().map(String::as_str), most)
        );
    }
    text
}

/// The text for when the fuzzer reports no gap.
/// It counts the lines that did not run, since they may be in an entry point that the fuzzer failed to list.
fn all_fuzzed_text(coverage: &Coverage) -> String {
    let lines =
        coverage.lines.iter().map(|(_, lines)| lines.of.saturating_sub(lines.run.count()) as usize);
    match lines.sum() {
        0 => "\nEvery entry point in scope was fuzzed.\n".to_owned(),
        lines => format!(
            "\nThe fuzzer searched each entry point that it listed, and {} did not run.\n",
            count(lines, "measured line", "measured lines")
        ),
    }
}

fn hunt_text(hunt: &Examined) -> String {
    let attempt =
        if hunt.attempt > 0 { format!(", attempt {}", hunt.attempt + 1) } else { String::new() };
    let summary = if hunt.summary.is_empty() { "no summary" } else { &hunt.summary };
    let mut text =
        format!("  {}\n", one_line(&format!("{}{attempt}: {summary}", hunt.what), 2 * WIDTH));
    // The fuzz agent's summary already has these figures.
    let measured =
        hunt.effort.iter().filter(|effort| !effort.engine.is_empty() && hunt.harness().is_none());
    text.extend(measured.map(|effort| format!("    {}\n", effort_text(effort))));
    text
}

pub fn effort_text(effort: &Effort) -> String {
    let mutant = effort.mutant.iter().map(|mutant| format!("; it fails on the mutant {mutant}"));
    let text = format!(
        "{} runs by {}{}",
        show_large(effort.executions),
        effort.engine,
        lines_text(&effort.lines)
    );
    let growing =
        if effort.still_growing { "; it was stopped while it still reached new code" } else { "" };
    one_line(&(text + growing + &mutant.collect::<String>()), 2 * WIDTH)
}

fn lines_text(lines: &Lines) -> String {
    let of: u64 = lines.iter().map(|(_, lines)| u64::from(lines.of)).sum();
    if of == 0 {
        String::new()
    } else {
        format!(", which ran {} of {of} measured lines", lines.run())
    }
}

fn remaining_text(remaining: &Remaining) -> String {
    let overlap = match remaining.found_by.first() {
        Some(once) if remaining.attempts > 1 => format!(
            "  {} independent attempts found {}, {once} of them only once.\n",
            remaining.attempts,
            count(remaining.found_by.iter().sum(), "bug", "distinct bugs")
        ),
        _ => String::new(),
    };
    match &remaining.estimate {
        Some(estimate) => format!(
            "\nBugs left that repeating these attempts would find: at most {}, with {:.0}% confidence.\n{overlap}  \
             This is no bound on all the bugs left, and it takes bugs to be found independently.\n",
            estimate.high,
            100.0 * estimate.confidence
        ),
        None => format!(
            "\nBugs left: the data is too thin for an estimate; {}.\n{overlap}",
            remaining.too_thin.as_deref().unwrap_or_default()
        ),
    }
}

/// Groups notes by their reason, the most common first.
pub fn by_reason(notes: &BTreeSet<Note>) -> Vec<Reason> {
    let mut grouped: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    notes.iter().for_each(|note| grouped.entry(&note.why).or_default().push(note.what.clone()));
    let mut reasons: Vec<_> =
        grouped.into_iter().map(|(why, what)| Reason { why: why.to_owned(), what }).collect();
    reasons.sort_by_key(|reason| std::cmp::Reverse(reason.what.len()));
    reasons
}

fn notes_text(notes: &BTreeSet<Note>, most: usize) -> String {
    let reasons = by_reason(notes);
    let more = (reasons.len() > most).then(|| {
        let more = count(reasons.len() - most, "more reason", "more reasons");
        format!("  and for {more}; see `stakeout coverage`\n")
    });
    let line = |Reason { why, what }| {
        format!(
            "  {}:\n    {}\n",
            one_line(&why, 2 * WIDTH),
            some_of(what.iter().map(String::as_str), most / 2)
        )
    };
    reasons.into_iter().take(most).map(line).chain(more).collect()
}
