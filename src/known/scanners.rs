//! The JSON of osv-scanner and of cargo-audit, which list the advisories that a lockfile is subject to.

use serde_json::Value;

use super::{items, osv};
use crate::base::version;
use crate::record::{Known, KnownStatus, Location, Pin, Release};

/// Reads a report. `None` if it is from neither tool.
pub fn read(report: &Value, pin: &Pin) -> Option<Vec<Known>> {
    let has_packages = |results: &Vec<Value>| results.iter().all(|one| one["packages"].is_array());
    let entries: Vec<Known> = if report["results"].as_array().is_some_and(has_packages) {
        let packages = items(&report["results"]).flat_map(|result| items(&result["packages"]));
        let advisories = packages.flat_map(|package| items(&package["vulnerabilities"]));
        advisories.map(|advisory| osv::read(advisory, pin)).collect()
    } else if report["vulnerabilities"]["list"].is_array() {
        let warnings = report["warnings"].as_object().into_iter().flat_map(|all| all.values());
        let all = items(&report["vulnerabilities"]["list"]).chain(warnings.flat_map(items));
        all.filter_map(|one| from_cargo_audit(one, pin)).collect()
    } else {
        return None;
    };
    // A scanner lists a dependency because the version in use lacks the fix, so the entry is open.
    let as_scanned = |entry: Known| match &entry.fixed_in {
        Some(fix)
            if entry.status == KnownStatus::Fixed && pin.version_of(&fix.package).is_none() =>
        {
            Known { status: KnownStatus::Open, ..entry }
        }
        _ => entry,
    };
    Some(entries.into_iter().map(as_scanned).collect())
}

/// Reads one cargo-audit entry. `None` if it has no advisory, as for a warning about a yanked crate.
fn from_cargo_audit(found: &Value, pin: &Pin) -> Option<Known> {
    let text = |key: &str| found["advisory"][key].as_str();
    let package = text("package")?;
    let pinned = pin.version_of(package).or(found["package"]["version"].as_str());
    // Each is a requirement, such as `>=1.2.3, <2.0.0` or `^1.2.3`.
    let starts = items(&found["versions"]["patched"]).filter_map(|requirement| {
        Some(requirement.as_str()?.split(',').next()?.trim_start_matches(['>', '=', '^', '~', ' ']))
    });
    let is_later = |start: &&str| pinned.is_none_or(|pinned| version::is_later(start, pinned));
    let (later, earlier): (Vec<&str>, Vec<&str>) = starts.partition(is_later);
    let fix = version::earliest(later.into_iter()).or(version::earliest(earlier.into_iter()));
    let status = match (text("withdrawn"), fix) {
        (Some(_), _) => KnownStatus::Rejected,
        (None, Some(_)) => KnownStatus::Fixed,
        (None, None) => KnownStatus::Open,
    };
    let function = found["affected"]["functions"].as_object().and_then(|all| all.keys().next());
    let symbol = function.and_then(|path| path.rsplit("::").next()).map(String::from);
    Some(Known {
        reference: text("id").map(String::from),
        detail: text("description").unwrap_or_default().to_owned(),
        location: symbol.map(|symbol| Location { symbol: Some(symbol), ..Location::default() }),
        fixed_in: fix.map(|fix| Release { package: package.to_owned(), version: fix.to_owned() }),
        ..Known::new(text("title").or(text("id"))?, status)
    })
}
