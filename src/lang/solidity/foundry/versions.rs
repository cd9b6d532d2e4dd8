//! Ranges of compiler versions, and the choice of compilers for a project that names none.

use std::sync::LazyLock;

use regex::Regex;
use semver::{Version, VersionReq};

use crate::base::text;

/// The oldest compiler that builds the fuzzer's harness.
pub const HARNESS: Version = Version::new(0, 8, 0);
/// For each series, the first and last release that forge can drive. Later ones are used if a pragma names
/// them, or if they are installed.
const RELEASES: [(u64, u64, u64); 5] = [(4, 13, 26), (5, 0, 17), (6, 0, 12), (7, 0, 6), (8, 0, 39)];

/// An operator or a hyphen as group 1, and the numbers of a version as group 2.
static COMPARISON: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r#"(\^|~|[<>]=?|=|-)?[\s"'v]*(\d+(?:\.\d+){0,2})"#));

/// A range of versions, as alternatives.
#[derive(Clone, Debug)]
pub struct Requirement(Vec<VersionReq>);

impl Requirement {
    /// Reads a range as a pragma or a restriction writes it.
    pub fn parse(range: &str) -> Option<Self> {
        let alternative = |text: &str| {
            let bare = if text.contains('-') { ">=" } else { "=" };
            let comparisons = COMPARISON.captures_iter(text).map(|found| {
                let operator = found.get(1).map_or(bare, |operator| operator.as_str());
                format!("{}{}", operator.replace('-', "<="), &found[2])
            });
            VersionReq::parse(&Vec::from_iter(comparisons).join(",")).ok()
        };
        range.split("||").map(alternative).collect::<Option<_>>().map(Self)
    }

    pub fn allows(&self, version: &Version) -> bool {
        self.0.iter().any(|range| range.matches(version))
    }

    /// The lowest versions that the range names.
    fn lower_bounds(&self) -> impl Iterator<Item = Version> {
        let comparisons = self.0.iter().flat_map(|range| &range.comparators);
        let lower =
            comparisons.filter(|one| !matches!(one.op, semver::Op::Less | semver::Op::LessEq));
        lower.filter_map(|one| Some(Version::new(one.major, one.minor?, one.patch?)))
    }
}

fn releases() -> impl Iterator<Item = Version> {
    let series = RELEASES.into_iter();
    series.flat_map(|(minor, first, last)| (first..=last).map(move |it| Version::new(0, minor, it)))
}

/// Chooses few compilers, so that each file has one that all its requirements allow. Like forge, it prefers
/// the newest that is installed. A file that no compiler fits is left for forge to report.
pub fn choose(files: &[Vec<Requirement>], installed: &[Version]) -> Vec<Version> {
    let named = files.iter().flatten().flat_map(Requirement::lower_bounds);
    let newest = releases().max();
    let later = named.filter(|version| Some(version) > newest.as_ref());
    let mut known: Vec<Version> = releases().chain(installed.iter().cloned()).collect();
    let usual = known.len();
    known.extend(later.collect::<std::collections::BTreeSet<_>>());
    let fitting = |needs: &Vec<Requirement>| -> Vec<&Version> {
        let fits = |version: &&Version| needs.iter().all(|one| one.allows(version));
        let usual: Vec<_> = known[..usual].iter().filter(fits).collect();
        if usual.is_empty() { known.iter().filter(fits).collect() } else { usual }
    };
    let mut options: Vec<Vec<&Version>> = files.iter().map(fitting).collect();
    options.sort_by_key(Vec::len);
    let mut groups: Vec<Vec<&Version>> = Vec::new();
    for fits in options.into_iter().filter(|fits| !fits.is_empty()) {
        match groups.iter_mut().find(|group| group.iter().any(|one| fits.contains(one))) {
            Some(group) => group.retain(|one| fits.contains(one)),
            None => groups.push(fits),
        }
    }
    let best = |group: Vec<&Version>| {
        group.into_iter().max_by_key(|one| (installed.contains(one), *one)).cloned()
    };
    groups.into_iter().filter_map(best).collect()
}

/// A compiler for the harness, for a project whose own are all too old for it.
pub fn for_harness(installed: &[Version]) -> Option<Version> {
    installed.iter().filter(|one| **one >= HARNESS).max().cloned().or(releases().max())
}

#[test]
fn ranges_are_read_as_the_compiler_reads_them() {
    for (range, allowed, refused) in [
        (" 0.8.7", "0.8.7", "0.8.8"),
        ("^0.7.0", "0.7.6", "0.8.0"),
        (">= 0.6.2<0.8.0", "0.7.0", "0.8.0"),
        ("0.5.1 - 0.6.3", "0.6.3", "0.6.4"),
        ("^0.5.0 || 0.8.x", "0.8.9", "0.6.0"),
        (">=0.8.1, <0.9", "0.8.1", "0.8.0"),
    ] {
        let allows = |it: &str| Requirement::parse(range).unwrap().allows(&it.parse().unwrap());
        assert!(allows(allowed) && !allows(refused), "{range}");
    }
}

#[test]
fn each_file_gets_a_compiler_and_an_installed_one_is_preferred() {
    let mut random = fastrand::Rng::with_seed(1);
    let all: Vec<Version> = releases().collect();
    for _ in 0..100 {
        let mut file = || {
            let (operator, at) =
                (["", "^", ">=", "<="][random.usize(..4)], random.usize(..all.len()));
            vec![Requirement::parse(&format!("{operator}{}", all[at])).unwrap()]
        };
        let files = [file(), file(), file(), file()];
        let chosen = choose(&files, &all[40..41]);
        assert!(files.iter().all(|needs| chosen.iter().any(|one| needs[0].allows(one))));
    }
    let files = ["^0.8.4", ">=0.5.0"].map(|range| vec![Requirement::parse(range).unwrap()]);
    let installed = [Version::new(0, 7, 6), Version::new(0, 8, 9)];
    assert_eq!(choose(&files, &installed), installed[1..]);
}
