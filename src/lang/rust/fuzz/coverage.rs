//! Computes a search's minimal corpus, and the lines of the target that the corpus runs.
//!
//! The harness's counters say which blocks of machine code ran, and its line tables map blocks to lines.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use addr2line::Loader;
use anyhow::Result;

use super::binary::{Binary, MAIN_FILE};
use super::search::{self, SearchResult};
use super::wire::{HAS_RUN, STARTS_FUNCTION};
use crate::base::files;
use crate::lang::rust::cargo::source;
use crate::record::{LineSet, Lines, Location};
use crate::sandbox::MIB;

const MERGING_TIME: Duration = Duration::from_secs(20);
const COVERING_TIME: Duration = Duration::from_secs(40);
const LARGEST_SOURCE: u64 = 4 * MIB;
/// The assumed limit on a function's last block, in bytes of machine code, if no function follows sooner.
const LONGEST_BLOCK: u64 = 4096;

/// By file, the lines that have machine code, and whether any of it ran.
type Measured = BTreeMap<String, BTreeMap<u32, bool>>;

/// Which lines of the target each block of a harness's machine code belongs to.
pub struct LineTable {
    /// For each file, pairs of a block's address and a line that the block has code for.
    files: BTreeMap<String, BTreeSet<(u64, u32)>>,
}

impl LineTable {
    pub fn read(binary: &Binary) -> Result<Self> {
        let blocks = blocks(binary, None, &[])?;
        let files = Loader::new(&binary.path).map(|tables| place(binary, &tables, &blocks));
        Ok(Self { files: files.unwrap_or_default() })
    }

    pub fn has_code_in(&self, lines: &BTreeMap<String, LineSet>) -> bool {
        lines.iter().any(|(file, lines)| {
            self.files
                .get(file)
                .is_some_and(|own| own.iter().any(|(_, line)| lines.contains(*line)))
        })
    }

    /// Returns a search's minimal corpus and its line coverage. `called` is a function that the harness is
    /// known to have called.
    pub fn measure(
        &self,
        binary: &Binary,
        searched: &SearchResult,
        called: Option<&Location>,
        checkout: &Path,
    ) -> Result<(Vec<Vec<u8>>, Lines)> {
        let scratch = binary.sandbox.scratch()?;
        let corpus = minimise(binary, searched, scratch.path())?;
        let blocks = blocks(binary, Some(&corpus), &searched.small_masks)?.into_iter();
        let run: HashSet<u64> = blocks
            .filter_map(|(address, flags)| (flags & HAS_RUN != 0).then_some(address))
            .collect();
        let mut measured = Measured::new();
        for (file, rows) in &self.files {
            let lines = measured.entry(file.clone()).or_default();
            rows.iter()
                .for_each(|(block, line)| *lines.entry(*line).or_default() |= run.contains(block));
        }
        // A small function may be optimised away altogether.
        if let Some(Location { file: Some(file), line: Some(line), .. }) = called {
            measured.entry(file.clone()).or_default().insert(*line, true);
        }
        let lines = measured.into_iter().filter_map(|(file, measured)| {
            let source = files::read_inside(checkout, &file, LARGEST_SOURCE).ok()?;
            let functions = source::functions(&String::from_utf8_lossy(&source));
            let lines: BTreeMap<u32, bool> =
                functions.iter().flat_map(|lines| fill_in(lines, &measured)).collect();
            (!lines.is_empty()).then(|| (file, lines.into_iter().collect()))
        });
        Ok((search::inputs_in(&[corpus]), Lines::of(lines)))
    }
}

/// The address and the flags of each block, in order, after the inputs in `corpus` have run.
fn blocks(binary: &Binary, corpus: Option<&Path>, small_masks: &[u64]) -> Result<Vec<(u64, u8)>> {
    let scratch = binary.sandbox.scratch()?;
    let folder = scratch.path();
    let job = binary.job(folder, COVERING_TIME).arg("cover");
    let job = match corpus {
        Some(corpus) => job.read(corpus).arg(corpus),
        None => job.arg(folder),
    };
    binary
        .sandbox
        .run(&job.arg(folder.join("blocks")).args(small_masks.iter().map(u64::to_string)))?;

    let report = files::read_inside(folder, "blocks", 64 * MIB).unwrap_or_default();
    let block = |&[a, b, c, d, flags]: &[u8; 5]| (u32::from_le_bytes([a, b, c, d]).into(), flags);
    let mut blocks: Vec<(u64, u8)> = report.as_chunks().0.iter().map(block).collect();
    blocks.sort_unstable();
    Ok(blocks)
}

/// Returns a folder with a minimal corpus of the same coverage. If merging fails, it returns the full
/// corpus.
fn minimise(binary: &Binary, searched: &SearchResult, folder: &Path) -> Result<PathBuf> {
    let (merged, found) = (folder.join("merged"), folder.join("found"));
    files::create_dir(&merged)?;
    files::create_dir(&found)?;
    for small in &searched.small_masks {
        let job = binary.libfuzzer(folder, &found, *small, MERGING_TIME);
        let job = searched.corpora.iter().fold(job, |job, corpus| job.read(corpus));
        let job = job.arg("-merge=1").arg(&merged).args(&searched.corpora);
        if !binary.sandbox.run(&job)?.succeeded() {
            return Ok(binary.corpus.clone());
        }
    }
    // libFuzzer always tries the empty input, and never saves it.
    files::write(&merged.join("empty"), "")?;
    Ok(merged)
}

/// Maps blocks to the target's lines. `blocks` are sorted by address, and each extends to the next.
fn place(
    binary: &Binary,
    tables: &Loader,
    blocks: &[(u64, u8)],
) -> BTreeMap<String, BTreeSet<(u64, u32)>> {
    let mut placed: BTreeMap<String, BTreeSet<(u64, u32)>> = BTreeMap::new();
    let mut own_files: HashMap<String, Option<String>> = HashMap::new();
    let mut own_file = |path: Option<&str>| {
        let path = path?;
        if !own_files.contains_key(path) {
            own_files.insert(path.to_owned(), binary.symbols.roots().target_file(path));
        }
        own_files[path].clone()
    };
    let mut functions = blocks.chunk_by(|_, (_, flags)| flags & STARTS_FUNCTION == 0).peekable();
    while let Some(function) = functions.next() {
        let last = function[function.len() - 1].0 + LONGEST_BLOCK;
        let code = function[0].0..functions.peek().map_or(last, |next| next[0].0.min(last));
        let rows = tables.find_location_range(code.start, code.end).into_iter().flatten();
        let rows: Vec<_> = rows.filter(|(address, ..)| code.contains(address)).collect();
        // The target's code may be inlined in the harness's, and leave no row of its own there.
        let mut paths = rows.iter().filter_map(|(.., place)| place.file);
        if !paths.any(|path| path.ends_with(MAIN_FILE) || own_file(Some(path)).is_some()) {
            continue;
        }
        let mut previous = None;
        for (address, _, place) in rows {
            let block = function.partition_point(|(start, _)| *start <= address) - 1;
            let row = Some((block, place.file, place.line));
            if std::mem::replace(&mut previous, row) == row {
                continue;
            }
            // Walk the inlined frames too, since a line that only calls an inlined function has no row of
            // its own.
            let Ok(mut frames) = tables.find_frames(address) else { continue };
            while let Ok(Some(frame)) = frames.next() {
                if let Some(place) = frame.location
                    && let (Some(file), Some(line)) = (own_file(place.file), place.line)
                {
                    placed.entry(file).or_default().insert((function[block].0, line));
                }
            }
        }
    }
    placed
}

/// Infers coverage for the lines that the optimiser left with no code. Such a line has run if the nearest
/// measured lines on both sides have, and a function's first line has run if any of its lines has.
fn fill_in(lines: &[u32], measured: &BTreeMap<u32, bool>) -> Vec<(u32, bool)> {
    let (Some(&first), Some(&last)) = (lines.first(), lines.last()) else { return Vec::new() };
    let any_ran = measured.range(first..=last).any(|(_, ran)| *ran);
    let has_run = |line: u32| {
        let sides = [measured.range(first..=line).next_back(), measured.range(line..=last).next()];
        any_ran && (line == first || sides.into_iter().flatten().all(|(_, ran)| *ran))
    };
    lines.iter().map(|line| (*line, has_run(*line))).collect()
}

#[test]
fn a_line_with_no_code_goes_with_its_neighbours() {
    let measured = BTreeMap::from([(2, true), (4, true), (6, false), (20, true)]);
    let ran = |lines: &[u32]| -> Vec<u32> {
        fill_in(lines, &measured)
            .into_iter()
            .filter_map(|(line, ran)| ran.then_some(line))
            .collect()
    };
    assert_eq!(ran(&[1, 2, 3, 4, 5, 6, 7]), [1, 2, 3, 4]);
    assert!(ran(&[10, 11]).is_empty());
}
