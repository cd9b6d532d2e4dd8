//! CSV, as a spreadsheet or a tracker saves it.

use csv::{ReaderBuilder, StringRecord};
use serde_json::Value;

use super::rows::{Columns, Visit};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows to search for the header, since a title and notes may come before it.
const HEADER_WITHIN: usize = 30;

/// Visits each row as a JSON object. An error comes with its line number.
pub fn read(source: &str, columns: &Columns, visit: Visit) -> Result<(), (usize, String)> {
    let rows = |separator: u8| {
        let mut reader = ReaderBuilder::new();
        reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
        reader.from_reader(source.as_bytes()).into_records().flatten()
    };
    let headers = SEPARATORS.into_iter().flat_map(|separator| {
        let rows = rows(separator).take(HEADER_WITHIN).enumerate();
        rows.filter(|(_, cells)| cells.iter().any(columns.is_naming))
            .map(move |(at, cells)| (separator, at, cells))
    });
    let known_names =
        |cells: &StringRecord| cells.iter().filter(|name| (columns.is_known)(name)).count();
    let Some((separator, at, header)) =
        headers.min_by_key(|(_, at, cells)| (std::cmp::Reverse(known_names(cells)), *at))
    else {
        return Err((
            1,
            format!("this is neither JSON nor a table with {} column", columns.wanted),
        ));
    };

    for cells in rows(separator).skip(at + 1) {
        let is_ending = |cell: &str| ["```", "total", "totals"].contains(&&*cell.to_lowercase());
        if cells.iter().all(str::is_empty) || cells == header || cells.get(0).is_some_and(is_ending)
        {
            continue;
        }
        let line = cells.position().map_or(1, |position| position.line() as usize);
        if cells.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            return Err((
                line,
                format!(
                    "this row has more cells than the header's {}; quote a cell that holds the separator",
                    header.len()
                ),
            ));
        }
        let start = cells.position().map_or(0, |position| position.byte() as usize);
        if cells.iter().any(|cell| cell.contains('\n'))
            && is_quote_left_open(&source[start..], &cells)
        {
            return Err((line, "a quote is opened here and never closed".to_owned()));
        }
        visit(&Value::from_iter(header.iter().zip(&cells))).map_err(|why| (line, why))?;
    }
    Ok(())
}

/// Whether an unclosed quote made the CSV reader take the rest of the file as one cell.
fn is_quote_left_open(rest: &str, cells: &StringRecord) -> bool {
    let last_line = |text: &str| text.trim_end().lines().next_back().map(String::from);
    !rest.trim_end().ends_with('"')
        && cells
            .iter()
            .next_back()
            .is_some_and(|cell| cell.contains('\n') && last_line(cell) == last_line(rest))
}
