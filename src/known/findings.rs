//! Findings as entries of the known list: a hub's own, and those imported from another hub.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::base::text::one_line;
use crate::plan::{Plan, Standing, State};
use crate::record::{Id, Known, KnownStatus, Ledger, Pin, Release, keyword_enum};

keyword_enum! {
    /// What put an entry on the list.
    Origin { Import = "import", Panel = "panel", Person = "person", Gate = "gate" }
}

/// One element of `known list --json`.
#[derive(Serialize)]
pub struct Listed {
    /// The id of the imported entry, or of the finding.
    pub id: Id,
    pub source: Origin,
    #[serde(flatten)]
    pub entry: Known,
    /// The findings that match the entry.
    pub matches: Vec<Id>,
}

pub fn list(ledger: &Ledger, plan: &Plan) -> Vec<Listed> {
    let mut matches: std::collections::BTreeMap<Id, Vec<Id>> = Default::default();
    for one in plan.findings.values() {
        one.known_as
            .into_iter()
            .for_each(|known| matches.entry(known.id).or_default().push(one.id));
    }
    let imported = ledger.known_in_force().map(|(id, record)| Listed {
        id: *id,
        source: Origin::Import,
        entry: record.entry.clone(),
        matches: matches.remove(id).unwrap_or_default(),
    });
    let own = plan.findings.values().filter_map(|one| {
        let (source, status) = match one.state {
            State::Dismissed => (Origin::Person, KnownStatus::Rejected),
            State::Rejected if one.failed_at().is_some() => (Origin::Panel, KnownStatus::Rejected),
            State::Fixed => (Origin::Gate, KnownStatus::Fixed),
            _ => return None,
        };
        Some(Listed { id: one.id, source, entry: entry(one, status), matches: one.twins.clone() })
    });
    let mut all: Vec<Listed> = imported.chain(own).collect();
    all.sort_by(|one, other| {
        (one.entry.status, &one.entry.title).cmp(&(other.entry.status, &other.entry.title))
    });
    all
}

/// Another hub's findings and known entries. Findings that never passed its gate are left out, so
/// that they cannot hide a real bug.
pub fn from_hub(ledger: &Ledger, plan: &Plan, pin: &Pin) -> Vec<Known> {
    let mut seen = BTreeSet::new();
    let real = plan.findings.values().filter(|one| one.failed_at().is_some());
    let own = real
        .filter(|one| seen.insert((one.signature(), one.entry(), one.finding.statement.key())))
        .map(|one| {
            let original = one.duplicate_of.and_then(|id| plan.findings.get(&id)).unwrap_or(one);
            let release = pin.packages.first().map(|package| Release {
                package: package.name.clone(),
                version: package.version.clone(),
            });
            match original.state {
                State::Fixed => Known { fixed_in: release, ..entry(one, KnownStatus::Fixed) },
                State::Rejected | State::Dismissed => entry(one, KnownStatus::Rejected),
                _ => entry(one, KnownStatus::Open),
            }
        });
    own.chain(ledger.known_in_force().map(|(_, record)| record.entry.clone())).collect()
}

fn entry(standing: &Standing, status: KnownStatus) -> Known {
    let statement = &standing.finding.statement;
    Known {
        reference: Some(format!("finding {}", standing.id.short())),
        detail: statement.mechanism.clone(),
        location: standing.location().cloned(),
        dedup: Some(statement.dedup.clone()),
        signature: standing.signature().map(String::from),
        failure: standing.failure().cloned(),
        ..Known::new(one_line(&statement.invariant, 500), status)
    }
}
