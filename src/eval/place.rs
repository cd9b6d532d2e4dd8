//! How well a finding's location agrees with a bug's location in the truth file.

use std::cmp::Reverse;
use std::path::Path;

use crate::record::Location;

/// How far a failure may be from the line that the truth file names.
const NEAR_LINES: u32 = 5;

/// How well two locations agree; greater is better.
/// Firm evidence outranks weak, and only firm evidence can settle a match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Agreement {
    pub firm: Firm,
    pub weak: Weak,
}

/// The kinds of firm evidence, strongest first. All are false if there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Firm {
    pub key: bool,
    pub symbol: bool,
    /// The file and the line both match exactly.
    pub line: bool,
    pub pattern: bool,
    /// The file matches exactly, and the truth file gives nothing more precise.
    pub file: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weak {
    /// The bug's function is on the stack, this many frames out from the failure.
    pub caller: Option<Reverse<usize>>,
    /// The two paths are equal, and do not just share a suffix.
    pub whole_path: bool,
    pub lines_away: Option<Reverse<u32>>,
}

/// Whether the paths are equal. `None` unless they are, or one is a suffix of the other.
fn is_whole_path(bug: &str, found: &Location) -> Option<bool> {
    let [bug, own] =
        [bug, found.file.as_ref()?].map(|path| Path::new(path.trim_start_matches("./")));
    (own.ends_with(bug) || bug.ends_with(own)).then(|| own == bug)
}

impl Agreement {
    pub fn by_key() -> Self {
        Self { firm: Firm { key: true, ..Firm::default() }, ..Self::default() }
    }

    /// Compares two locations. Returns `None` unless `found` is in the bug's file and matches its symbol,
    /// line or pattern, if it has any. `prints` says whether the output has the bug's pattern.
    pub fn of(bug: &Location, found: &Location, prints: Option<bool>) -> Option<Self> {
        let has_symbol = bug.bare_symbol().map(|name| found.bare_symbol() == Some(name));
        let (symbol, pattern) = (has_symbol == Some(true), prints == Some(true));
        let firm = Firm { symbol, pattern, ..Firm::default() };
        let Some(file) = &bug.file else {
            return (symbol && prints != Some(false)).then_some(Self { firm, ..Self::default() });
        };
        let whole_path = is_whole_path(file, found)?;
        let away = bug.line.zip(found.line).map(|(line, own)| own.abs_diff(line));
        let away = away.filter(|away| *away <= NEAR_LINES);
        let has_no_marks = has_symbol.is_none() && bug.line.is_none() && prints.is_none();
        (symbol || pattern || away.is_some() || has_no_marks).then_some(Self {
            firm: Firm {
                line: whole_path && away == Some(0),
                file: whole_path && has_no_marks,
                ..firm
            },
            weak: Weak { caller: None, whole_path, lines_away: away.map(Reverse) },
        })
    }

    /// Like [`Self::of`], for a frame `depth` calls out from the failure.
    /// Many bugs share a caller, so this is weak.
    pub fn of_caller(
        bug: &Location,
        frame: &Location,
        depth: usize,
        prints: Option<bool>,
    ) -> Option<Self> {
        let own = Self::of(bug, frame, prints).filter(|own| own.firm.symbol)?;
        Some(Self {
            firm: Firm::default(),
            weak: Weak { caller: Some(Reverse(depth)), ..own.weak },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(file: &str, symbol: &str, line: u32) -> Location {
        Location { file: Some(file.into()), symbol: Some(symbol.into()), line: Some(line) }
    }

    #[test]
    fn a_place_needs_the_file_and_one_finer_mark_and_a_tail_or_a_near_line_is_weak() {
        let bug = place("pkg/a.py", "Reader.parse", 40);
        let only_file = Location { symbol: None, line: None, ..bug.clone() };
        let anywhere = Location { file: None, ..bug.clone() };
        let (firm, weak) = (Some(true), Some(false));
        for (bug, found, prints, expected) in [
            (&bug, place("src/pkg/a.py", "parse", 90), None, firm),
            (&bug, place("pkg/a.py", "helper", 40), None, firm),
            (&bug, place("a.py", "helper", 90), Some(true), firm),
            (&bug, place("a.py", "helper", 40), None, weak),
            (&bug, place("pkg/a.py", "helper", 44), Some(false), weak),
            (&bug, place("pkg/a.py", "helper", 46), None, None),
            (&bug, place("pkg/data.py", "parse", 40), Some(true), None),
            (&only_file, place("pkg/a.py", "f", 1), None, firm),
            (&only_file, place("other/pkg/a.py", "f", 1), None, weak),
            (&anywhere, place("b.py", "parse()", 1), None, firm),
            (&anywhere, place("b.py", "parse", 1), Some(false), None),
        ] {
            let is_firm = Agreement::of(bug, &found, prints).map(|one| one.firm != Firm::default());
            assert_eq!(is_firm, expected, "{bug} and {found}");
        }
    }

    #[test]
    fn a_function_outranks_a_caller_and_that_outranks_a_near_line() {
        let bug = place("a.py", "parse", 40);
        let ranked = [
            Agreement::of(&bug, &place("a.py", "parse", 40), None),
            Agreement::of(&bug, &place("a.py", "parse", 90), None),
            Agreement::of_caller(&bug, &place("a.py", "parse", 90), 1, None),
            Agreement::of_caller(&bug, &place("a.py", "parse", 40), 2, None),
            Agreement::of(&bug, &place("a.py", "helper", 41), None),
            Agreement::of(&bug, &place("a.py", "helper", 43), None),
            Agreement::of(&bug, &place("old/a.py", "helper", 40), None),
            Agreement::of_caller(&bug, &place("a.py", "helper", 40), 1, None),
        ];
        assert!(ranked.is_sorted_by(|better, worse| better > worse) && ranked[7].is_none());
    }
}
