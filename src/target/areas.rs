//! Splits a target's source into areas that a model can read whole.

use std::collections::BTreeSet;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use crate::lang;
use crate::record::source::may_ship;
pub use crate::record::source::{NOT_SHIPPED, is_source};
use crate::record::{Area, Package, ProjectId, ProjectPin, Scope, Unbuilt};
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

/// Splits the packages that load and have source in scope. Each area names its project.
pub fn split(
    checkout: &Path,
    projects: &[ProjectPin],
    unbuilt: &[Unbuilt],
    scope: &Scope,
) -> Vec<Area> {
    let packages = projects
        .iter()
        .flat_map(|project| project.packages.iter().map(|package| (project.id(), package)));
    let packages: Vec<(ProjectId, &Package)> = packages.collect();
    let matcher = scope.matcher();
    let is_shipped = |entry: &DirEntry| {
        let path = entry.path().strip_prefix(checkout).unwrap_or(entry.path());
        let holds_dependencies = |project: &ProjectPin| {
            let name = path.to_str().and_then(|path| project.id().inside(path));
            name.is_some_and(|name| lists(lang::conventions(project.toolchain).outside_areas, name))
        };
        let name = entry.file_name().to_string_lossy();
        let is_test = |project: &ProjectPin| {
            let mut endings = lang::conventions(project.toolchain).test_endings.split_whitespace();
            endings.any(|ending| name.ends_with(ending))
        };
        let is_usual =
            may_ship(&name) && !projects.iter().any(|one| holds_dependencies(one) || is_test(one));
        is_usual || projects.iter().any(|project| Path::new(&project.folder).starts_with(path))
    };
    let mut sources: Vec<Vec<Piece>> = packages.iter().map(|_| Vec::new()).collect();
    let mut all = BTreeSet::new();
    let walk = WalkDir::new(checkout).min_depth(1).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(is_shipped).flatten() {
        let path = entry.path().strip_prefix(checkout).unwrap_or(entry.path());
        if !is_source(path) || !entry.file_type().is_file() {
            continue;
        }
        let name = path.to_string_lossy().into_owned();
        let claim = |(project, package): &(ProjectId, &Package)| {
            let is_inside = project.inside(&name).is_some();
            let in_package = path.starts_with(&package.path).then_some(package.path.len());
            (
                is_inside || in_package.is_some(),
                lang::is_source_of(project, &name),
                project.depth() * usize::from(is_inside),
                in_package,
            )
        };
        let owner = sources.iter_mut().zip(&packages).rev().max_by_key(|(_, one)| claim(one));
        if let Some((files, _)) = owner.filter(|_| matcher.has(&name)) {
            let bytes = entry.metadata().map_or(0, |file| file.len());
            files.push(Piece { path: name.clone(), files: 1, bytes });
        }
        all.insert(name);
    }
    let mut areas: Vec<Area> = Vec::new();
    for ((project, package), files) in packages.into_iter().zip(sources) {
        let is_unloaded = unbuilt
            .iter()
            .any(|one| one.project == project && one.package.as_ref() == Some(&package.name));
        if is_unloaded || (files.is_empty() && !scope.is_everything()) {
            continue;
        }
        for mut area in pack(package, &files, &all) {
            if areas.iter().any(|other| other.name == area.name) {
                area.name += &format!(" of {project}");
            }
            areas.push(Area { project: Some(project.clone()), ..area });
        }
    }
    areas
}

fn fits(files: usize, bytes: u64) -> bool {
    files <= MOST_FILES && bytes <= MOST_BYTES
}

/// Packs files into areas. Neighbouring files stay together, since they are likely to call each other.
/// `all` has the source files of the whole target.
fn pack(package: &Package, files: &[Piece], all: &BTreeSet<String>) -> Vec<Area> {
    let empty =
        Area { name: package.name.clone(), package: package.name.clone(), ..Area::default() };
    let mut areas: Vec<Area> = Vec::new();
    for piece in pieces(files, package.path.split_terminator('/').count(), all) {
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
fn pieces(files: &[Piece], depth: usize, all: &BTreeSet<String>) -> Vec<Piece> {
    fn start(file: &Piece, depth: usize) -> &str {
        let end = file.path.match_indices('/').nth(depth);
        end.map_or(&file.path, |(slash, _)| &file.path[..=slash])
    }
    let groups = files.chunk_by(|one, other| start(one, depth) == start(other, depth));
    let of_group = |group: &[Piece]| {
        let (path, bytes) = (start(&group[0], depth), group.iter().map(|file| file.bytes).sum());
        // A folder cannot stand for these files if it also holds those of another package, or excluded ones.
        let is_whole = || {
            all.range(path.to_owned()..).nth(group.len()).is_none_or(|next| !next.starts_with(path))
        };
        if path.ends_with('/') && !(fits(group.len(), bytes) && is_whole()) {
            return pieces(group, depth + 1, all);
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
            let areas = pack(&Package::default(), &files, &files.iter().map(|file| file.path.clone()).collect());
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
