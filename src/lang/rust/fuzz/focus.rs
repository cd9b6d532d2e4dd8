//! Divides the time for fuzzing a change among the entry points that the change reaches.

use std::time::Duration;

use super::coverage::LineTable;
use crate::fuzz::{Listed, growth};
use crate::record::{Change, Harness, Location, Statement};

/// The processor time for all first passes together. It is exceeded only if many searches are raised to
/// `LEAST`.
const TOTAL: Duration = Duration::from_secs(24);
const LEAST: Duration = Duration::from_millis(200);
const MOST: Duration = Duration::from_secs(6);
/// Entry points at least this many calls away from the change all get the same share.
const FAR: u32 = 3;

/// One hunt's part in the audit of a change.
#[derive(Clone, Copy)]
pub struct Focus<'a> {
    pub change: &'a Change,
    /// Whether the entry point's own function was changed.
    is_edited: bool,
    share: Duration,
}

impl<'a> Focus<'a> {
    /// Works out the share of `own`, if it is one of `all` the package's searches.
    pub fn new(change: &'a Change, own: &Harness, all: &[Listed]) -> Option<Self> {
        let in_reach = all.iter().map(Listed::hypothesis).filter(|one| change.reaches(one));
        let distance = distance(change, &all.iter().find(|one| one.name == own.entry)?.location);
        let share = share(distance, in_reach.map(|one| change.distance(&one))) * growth(own.pass);
        Some(Self { change, is_edited: distance == 0, share })
    }

    /// Whether the harness contains changed code. Reach is computed from names, so a harness in reach may
    /// have none.
    pub fn is_in(&self, table: &LineTable) -> bool {
        let change = self.change;
        let edits = change.edits.iter().map(|edit| &edit.tried_by);
        let mut changed = edits.chain(change.steps.first()).chain([&change.lines]);
        self.is_edited || changed.any(|lines| table.has_code_in(lines))
    }

    pub fn effort(&self, table: &LineTable) -> Duration {
        if self.is_in(table) { self.share } else { LEAST / 2 }
    }

    /// The time for writing up older bugs. It is zero if there are many entry points, and they are then
    /// only noted.
    pub fn time_for_old_failures(&self) -> Duration {
        if self.share < Duration::from_secs(1) { Duration::ZERO } else { self.share / 3 }
    }
}

pub fn distance(change: &Change, location: &Location) -> u32 {
    change.distance(&Statement { location: Some(location.clone()), ..Statement::default() })
}

fn share(own: u32, all: impl Iterator<Item = u32>) -> Duration {
    let weight = |distance: u32| 1.0 / f64::from(1 + distance.min(FAR));
    let sum: f64 = all.map(weight).sum();
    TOTAL.mul_f64(weight(own) / sum.max(weight(own))).clamp(LEAST, MOST)
}

#[test]
fn nearer_entry_points_get_more_of_a_total_that_does_not_grow() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let mut all: Vec<u32> = (0..random.u32(1..200))
            .map(|_| random.choice([0, 1, 2, 9, u32::MAX]).unwrap())
            .collect();
        all.sort_unstable();
        let shares: Vec<Duration> =
            all.iter().map(|own| share(*own, all.iter().copied())).collect();
        assert!(shares.is_sorted_by(|near, far| near >= far));
        assert!(shares.iter().sum::<Duration>() <= TOTAL + LEAST * all.len() as u32);
    }
}
