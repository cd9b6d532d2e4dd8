//! Splits a target's source into areas that a model can read whole.

use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use crate::lang;
use crate::record::source::may_ship;
pub use crate::record::source::{NOT_SHIPPED, is_source};
use crate::record::{Area, Package, Toolchain};
use crate::syntax::lists;

/// The largest size of an area, which is about 50,000 tokens.
const MOST_BYTES: u64 = 200_000;
const MOST_FILES: usize = 100;

/// A file or a folder.
struct Piece {
    path: String,
    files: usize,
    bytes: u64,
}

pub fn split(checkout: &Path, packages: &[Package], toolchain: Toolchain) -> Vec<Area> {
    let is_shipped = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_dependencies =
            entry.depth() == 1 && lists(lang::conventions(toolchain).outside_areas, &name);
        may_ship(&name) && !is_dependencies
    };
    let mut sources: Vec<Vec<Piece>> = packages.iter().map(|_| Vec::new()).collect();
    let walk = WalkDir::new(checkout).min_depth(1).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(is_shipped).flatten() {
        let path = entry.path().strip_prefix(checkout).unwrap_or(entry.path());
        let depth =
            |package: &Package| path.starts_with(&package.path).then_some(package.path.len());
        let owner = sources.iter_mut().zip(packages).rev().max_by_key(|(_, one)| depth(one));
        if let Some((files, _)) = owner.filter(|_| is_source(path) && entry.file_type().is_file()) {
            let bytes = entry.metadata().map_or(0, |file| file.len());
            files.push(Piece { path: path.to_string_lossy().into_owned(), files: 1, bytes });
        }
    }
    packages.iter().zip(sources).flat_map(|(package, files)| pack(package, &files)).collect()
}

fn fits(files: usize, bytes: u64) -> bool {
    files <= MOST_FILES && bytes <= MOST_BYTES
}

/// Packs files into areas. Neighbouring files stay together, since they are likely to call each other.
fn pack(package: &Package, files: &[Piece]) -> Vec<Area> {
    let empty =
        Area { name: package.name.clone(), package: package.name.clone(), ..Area::default() };
    let mut areas: Vec<Area> = Vec::new();
    for piece in pieces(files, package.path.split_terminator('/').count()) {
        let mut area = areas
            .pop_if(|last| fits(last.files + piece.files, last.bytes + piece.bytes))
            .unwrap_or_else(|| empty.clone());
        (area.files, area.bytes) = (area.files + piece.files, area.bytes + piece.bytes);
        area.paths.push(piece.path);
        areas.push(area);
    }
    match areas.len() {
        // A package with no recognised source may be in an unlisted language, so it still gets an area.
        0 => areas.push(Area { paths: vec![format!("./{}", package.path)], ..empty }),
        1 => {}
        _ => areas.iter_mut().for_each(|area| area.name += &format!(" from {}", area.paths[0])),
    }
    areas
}

/// Groups files into the largest folders that fit in an area, below the first `depth` path
/// components. The other files are pieces of their own.
fn pieces(files: &[Piece], depth: usize) -> Vec<Piece> {
    fn start(file: &Piece, depth: usize) -> &str {
        let end = file.path.match_indices('/').nth(depth);
        end.map_or(&file.path, |(slash, _)| &file.path[..=slash])
    }
    let groups = files.chunk_by(|one, other| start(one, depth) == start(other, depth));
    let of_group = |group: &[Piece]| {
        let (path, bytes) = (start(&group[0], depth), group.iter().map(|file| file.bytes).sum());
        if path.ends_with('/') && !fits(group.len(), bytes) {
            return pieces(group, depth + 1);
        }
        vec![Piece { path: path.to_owned(), files: group.len(), bytes }]
    };
    groups.flat_map(of_group).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_file_is_in_one_area_and_only_a_single_file_is_too_large(
            sizes in prop::collection::btree_map("([ab]/){0,3}[a-z]{2}\\.rs", prop_oneof![9 => 0..9000u64, 1 => 0..300_000u64], 1..250),
        ) {
            let files: Vec<Piece> = sizes.into_iter().map(|(path, bytes)| Piece { path, files: 1, bytes }).collect();
            let areas = pack(&Package::default(), &files);
            for file in &files {
                let paths = areas.iter().flat_map(|area| &area.paths);
                prop_assert_eq!(paths.filter(|path| file.path.starts_with(*path)).count(), 1);
            }
            prop_assert!(areas.iter().all(|area| area.files == 1 || fits(area.files, area.bytes)));
            let names: std::collections::BTreeSet<_> = areas.iter().map(|area| &area.name).collect();
            prop_assert_eq!(names.len(), areas.len());
        }
    }
}
