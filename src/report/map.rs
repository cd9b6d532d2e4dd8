//! The coverage map as a table.

use crate::base::text::{count, one_line};
use crate::plan::{Coverage, Mark, Row};
use crate::record::BugClass;

const WIDEST_NAME: usize = 40;

pub fn map_text(coverage: &Coverage) -> String {
    let name = |row: &Row, indent: &str| {
        let name: Vec<char> = one_line(&row.name, 500).chars().collect();
        // Cut from the start, since the end of a path is the most informative part.
        let cut = name.len().saturating_sub(WIDEST_NAME);
        format!("{indent}{}{}", if cut > 0 { "…" } else { "" }, String::from_iter(&name[cut..]))
    };
    let mut lines =
        vec![(String::new(), BugClass::ALL.map(BugClass::as_str).join(" ") + "  lines run")];
    for area in &coverage.map {
        lines.push((name(area, ""), cells(area)));
        lines.extend(area.files.iter().map(|file| (name(file, "  "), cells(file))));
        if area.untouched_files > 0 && !area.files.is_empty() {
            lines.push((
                format!("  {}", count(area.untouched_files, "more file", "more files")),
                cells(&Row::new("")),
            ));
        }
    }
    let width = lines.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let table: String = lines
        .iter()
        .map(|(name, cells)| format!("{name:width$}  {}\n", cells.trim_end()))
        .collect();
    table
        + "\nA number is bugs found; + looked and found none; ! could not look; . not looked\n\
             An area has the mark of its least examined file\n\n"
}

fn cells(row: &Row) -> String {
    let cells = row.classes.iter().map(|(class, cell)| {
        let found = if cell.findings > 0 { cell.findings.to_string() } else { String::new() };
        let mark = found
            + match cell.state {
                Mark::Found => "",
                Mark::Looked => "+",
                Mark::CouldNotLook => "!",
                Mark::NotLooked => ".",
            };
        format!("{mark:^width$} ", width = class.as_str().len())
    });
    let lines = row.lines.map(|lines| format!(" {} of {}", lines.run, lines.of));
    cells.chain(lines).collect()
}
