//! Compares the versions of packages, by the rules of Semantic Versioning or of PEP 440.

use std::cmp::Ordering;

/// Compares by Semantic Versioning if both versions follow it, and otherwise by PEP 440. `None` if
/// neither scheme can parse both.
pub fn compare(one: &str, other: &str) -> Option<Ordering> {
    let pep_440 = |text: &str| text.parse::<pep440_rs::Version>().ok();
    match semantic(one).zip(semantic(other)) {
        Some((one, other)) => Some(one.cmp_precedence(&other)),
        None => Some(pep_440(one)?.cmp(&pep_440(other)?)),
    }
}

pub fn is_later(one: &str, other: &str) -> bool {
    compare(one, other) == Some(Ordering::Greater)
}

pub fn earliest<'a>(versions: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    versions.reduce(|first, next| if is_later(first, next) { next } else { first })
}

pub fn latest<'a>(versions: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    versions.reduce(|last, next| if is_later(next, last) { next } else { last })
}

/// Parses a semantic version, and also the short forms that advisories use, such as `0` and `v1.2`.
fn semantic(text: &str) -> Option<semver::Version> {
    let text = text.trim().trim_start_matches('v');
    ["", ".0", ".0.0"].iter().find_map(|zeros| format!("{text}{zeros}").parse().ok())
}

#[test]
fn versions_are_ordered_by_their_own_scheme() {
    let semantic = "0 0.9 v0.10.0-nightly.9 0.10.0-nightly.10 0.10.0-rc.1 0.10 1.0.1+build";
    let pep_440 = "0 1.0.dev1 1.0a1 1.0rc9 1.0rc10 1.0 1.0.post1 1.0.1 2024.1 1!0.1";
    for rising in [semantic, pep_440].map(|all| Vec::from_iter(all.split(' '))) {
        for (at, one) in rising.iter().enumerate() {
            for (other_at, other) in rising.iter().enumerate() {
                assert_eq!(compare(one, other), Some(at.cmp(&other_at)), "{one} and {other}");
            }
        }
    }
    assert_eq!(compare("1.2", "1.2.0+build"), Some(Ordering::Equal));
    assert_eq!(compare("1.2", "3f2a9c1"), None);
}
