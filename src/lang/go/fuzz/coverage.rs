//! Turns the profile of `go test -cover` into the lines that ran.

use std::collections::BTreeMap;
use std::path::Path;

use crate::base::{files, text};
use crate::record::Lines;
use crate::sandbox::MIB;

/// Returns the lines, and the number of blocks that ran. `folders` has each package's folder.
pub fn read(profile: &str, folders: &BTreeMap<String, String>, root: &Path) -> (Lines, u64) {
    let block = text::pattern(r"(?m)^(.*)/([^/\n]+):(\d+)\.\d+,(\d+)\.\d+ [1-9]\d* (\d+)$");
    let (mut blocks, mut count) = (BTreeMap::<String, Vec<(u32, u32, bool)>>::new(), 0);
    for found in block.captures_iter(profile) {
        let (_, [package, name, first, last, runs]) = found.extract();
        if let (Some(folder), Ok(first), Ok(last)) =
            (folders.get(package), first.parse(), last.parse())
        {
            let file = Path::new(folder).join(name).display().to_string();
            blocks.entry(file).or_default().push((first, last, runs != "0"));
            count += u64::from(runs != "0");
        }
    }
    let lines = blocks.into_iter().filter_map(|(file, blocks)| {
        let source = files::read_inside(root, &file, 16 * MIB).ok()?;
        Some((file, lines_of(&String::from_utf8_lossy(&source), &blocks)))
    });
    (Lines::of(lines), count)
}

/// The lines of code in some blocks, each with whether it ran.
fn lines_of(source: &str, blocks: &[(u32, u32, bool)]) -> Vec<(u32, bool)> {
    let (source, mut lines) = (Vec::from_iter(source.lines().map(str::trim)), BTreeMap::new());
    for &(first, last, has_run) in blocks {
        for line in first.max(1)..=last.min(source.len() as u32) {
            let code = source[line as usize - 1];
            if !code.starts_with("//") && code.contains(|c| !"{}(), ".contains(c)) {
                *lines.entry(line).or_default() |= has_run;
            }
        }
    }
    lines.into_iter().collect()
}

#[test]
fn a_line_has_run_if_any_block_on_it_has() {
    let source = "func f() {\n\t// a\n\tif x {\n\t\ty()\n\t}\n}\n";
    let lines = lines_of(source, &[(1, 3, true), (3, 5, false), (0, u32::MAX, false)]);
    assert_eq!(lines, [(1, true), (3, true), (4, false)]);
}
