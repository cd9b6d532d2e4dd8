//! OSV advisories.

use serde_json::Value;

use super::items;
use crate::base::version;
use crate::record::{Known, KnownStatus, Location, Pin, Release};

pub fn is_advisory(value: &Value) -> bool {
    value["id"].is_string()
        && ["affected", "schema_version", "modified"].iter().any(|key| !value[key].is_null())
        && value["title"].is_null()
}

pub fn read(advisory: &Value, pin: &Pin) -> Known {
    let text = |key: &str| advisory[key].as_str().filter(|text| !text.trim().is_empty());
    let name =
        |affected: &Value| affected["package"]["name"].as_str().unwrap_or_default().to_owned();
    let all: Vec<&Value> = items(&advisory["affected"]).collect();
    let ours =
        all.iter().find(|affected| pin.version_of(&name(affected)).is_some()).or(all.first());
    let package = ours.map(|affected| name(affected)).unwrap_or_default();
    let about_it = || all.iter().filter(|affected| name(affected) == package);

    let ranges = about_it()
        .flat_map(|affected| items(&affected["ranges"]))
        .filter(|range| range["type"] != "GIT");
    let fixed_in = fix(ranges.flat_map(|range| items(&range["events"])), pin.version_of(&package));
    let status = match (text("withdrawn"), fixed_in) {
        (Some(_), _) => KnownStatus::Rejected,
        (None, Some(_)) => KnownStatus::Fixed,
        (None, None) => KnownStatus::Open,
    };
    let mut functions = about_it()
        .flat_map(|affected| items(&affected["ecosystem_specific"]["affects"]["functions"]));
    let symbol = functions.find_map(|path| path.as_str()?.rsplit("::").next());
    let title = text("summary")
        .or(text("details").and_then(|details| details.trim().lines().next()))
        .or(text("id"));
    Known {
        reference: text("id").map(String::from),
        detail: text("details").unwrap_or_default().to_owned(),
        location: symbol
            .map(|symbol| Location { symbol: Some(symbol.to_owned()), ..Location::default() }),
        dedup: advisory["database_specific"]["dedup"].as_str().map(String::from),
        fixed_in: fixed_in
            .map(|version| Release { package: package.clone(), version: version.to_owned() }),
        ..Known::new(title.unwrap_or_default(), status)
    }
}

/// The fix for the latest range that began at or before the pinned version, if it has one.
fn fix<'a>(events: impl Iterator<Item = &'a Value>, pinned: Option<&str>) -> Option<&'a str> {
    let events: Vec<&Value> = events.collect();
    let versions = |kind: &'static str| events.iter().filter_map(move |event| event[kind].as_str());
    let has_begun = |start: &&str| pinned.is_none_or(|pinned| !version::is_later(start, pinned));
    let start = version::latest(versions("introduced").filter(has_begun));
    let is_after_start = |fixed: &&str| start.is_none_or(|start| version::is_later(fixed, start));
    version::earliest(versions("fixed").filter(is_after_start))
}
