//! Maps the blocks that a harness counts to the target's lines, through its line tables.

use std::collections::{BTreeMap, HashMap, HashSet};

use addr2line::Loader;
use object::{Object, ObjectSection, ObjectSymbol};
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::harness::Harness;
use crate::record::Lines;

/// For each file, its lines that have machine code, each with the numbers of the blocks that start it.
#[derive(Default, Serialize, Deserialize)]
pub struct LineTable(BTreeMap<String, BTreeMap<u32, Vec<u32>>>);

impl LineTable {
    pub fn read(harness: &Harness) -> Self {
        let (Ok(bytes), Ok(tables)) =
            (std::fs::read(&harness.program), Loader::new(&harness.program))
        else {
            return Self::default();
        };
        let Ok(program) = object::File::parse(&*bytes) else { return Self::default() };
        let sizes = program.symbols().map(|symbol| (symbol.address(), symbol.size()));
        let sizes: HashMap<u64, u64> = sizes.filter(|(_, size)| *size > 0).collect();
        // Each block has an address and flags, in the order of the counters. Flag 1 starts a function.
        let section = program.section_by_name("__sancov_pcs").and_then(|one| one.data().ok());
        let words = Vec::from_iter(
            section.unwrap_or_default().as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)),
        );
        let blocks = Vec::from_iter(words.as_chunks::<2>().0.iter().zip(0u32..));

        let (mut table, mut files) = (Self::default(), HashMap::new());
        for function in blocks.chunk_by(|_, ([_, flags], _)| flags & 1 == 0) {
            let start = function[0].0[0];
            let code = start..start.saturating_add(sizes.get(&start).copied().unwrap_or_default());
            let starts = BTreeMap::from_iter(
                function.iter().map(|([address, _], number)| (*address, *number)),
            );
            let mut seen = HashSet::new();
            let rows = tables.find_location_range(code.start, code.end).into_iter().flatten();
            for (address, _, place) in rows.filter(|(address, ..)| code.contains(address)) {
                let (Some(path), Some(line @ 1..)) = (place.file, place.line) else { continue };
                let own =
                    files.entry(path).or_insert_with(|| harness.symbols.roots().target_file(path));
                let (Some(file), Some((last, block))) = (own, starts.range(..=address).next_back())
                else {
                    continue;
                };
                // The sanitizer's reports for the whole function follow its last block, and have no counter.
                let is_last = starts.last_key_value().is_some_and(|(address, _)| address == last);
                if seen.insert((path, line)) || !is_last {
                    let blocks = table.0.entry(file.clone()).or_default().entry(line).or_default();
                    blocks.extend((blocks.last() != Some(block)).then_some(block));
                }
            }
        }
        table
    }

    /// `blocks` has a byte for each block, which is not zero if the block ran.
    pub fn lines(self, blocks: &[u8]) -> Lines {
        let has_run = |block: &u32| blocks.get(*block as usize).is_some_and(|byte| *byte != 0);
        Lines::of(self.0.into_iter().map(|(file, lines)| {
            (file, lines.into_iter().map(|(line, own)| (line, own.iter().any(has_run))).collect())
        }))
    }
}

/// Moves each entry point's location from its declaration to its definition.
pub fn locate(entries: &mut [Entry], harness: &Harness) {
    let Ok(tables) = Loader::new(&harness.program) else { return };
    let bytes = std::fs::read(&harness.program).unwrap_or_default();
    let Ok(program) = object::File::parse(&*bytes) else { return };
    let symbols = program.symbols().filter(|symbol| symbol.is_global());
    let addresses: HashMap<&str, u64> =
        symbols.filter_map(|one| Some((one.name().ok()?, one.address()))).collect();
    for entry in entries {
        let place = addresses.get(&*entry.symbol).and_then(|at| tables.find_location(*at).ok()?);
        let file =
            place.as_ref().and_then(|place| harness.symbols.roots().target_file(place.file?));
        if let Some((place, file)) = place.zip(file) {
            (entry.location.file, entry.location.line) = (Some(file), place.line);
        }
    }
}
