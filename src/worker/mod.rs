//! A worker: claim, run, publish, and again. All workers are alike, and none directs another.

mod briefing;
mod conflicts;
mod crew;
mod delivery;
mod execute;
mod handoff;
#[cfg(test)]
mod model;
mod nearby;
mod outage;
mod outside;
mod pace;
mod picker;
mod presence;
mod rest;
mod roster;
mod seating;
mod shift;
mod signals;
mod slots;
mod turn;
mod watch;

use std::collections::BTreeSet;
use std::time::Duration;

pub use briefing::Briefer;
pub use conflicts::Conflict;
pub use crew::{Crew, Member};
pub use execute::open_project;
pub use outside::{Loan, Visitor};
pub use presence::Neighbours;
pub use rest::PARKED;
pub use shift::work;
pub use signals::{StopSignals, block_on};

use crate::campaign::Campaign;
use crate::record::{Attempt, Outcome, Role};

pub struct Options {
    pub crew: Crew,
    pub slots: usize,
    /// Empty for all.
    pub roles: BTreeSet<Role>,
    pub until_idle: bool,
    /// It is idle even while other workers hold tasks of other roles.
    pub minds_only_own_roles: bool,
    pub lease: Duration,
    /// For a task that no agent does.
    pub task_time: Duration,
    pub time: Option<Duration>,
    /// In place of the campaign's. Zero for no limit.
    pub pushes_per_minute: Option<u32>,
}

impl Options {
    /// For a worker that runs the gates that are due, and ends.
    pub fn only_gates(slots: usize, campaign: &Campaign) -> Self {
        let lease = Duration::from_mins(5);
        Self {
            crew: Crew::default(),
            slots,
            roles: [Role::Gate].into(),
            until_idle: true,
            minds_only_own_roles: true,
            lease: lease.max(3 * campaign.settings.hub.push_interval(None)),
            task_time: lease,
            time: None,
            pushes_per_minute: None,
        }
    }

    fn has_role(&self, role: Role) -> bool {
        self.roles.is_empty() || self.roles.contains(&role)
    }
}

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Shift {
    pub worker: String,
    pub done: usize,
    /// Attempts that ended in any other way.
    pub not_done: usize,
    pub last_trouble: Option<String>,
    pub interrupted: bool,
    /// It gave an agent up, for want of a login, a quota or a provider.
    pub parked: bool,
}

impl Shift {
    fn count(&mut self, attempt: &Attempt) {
        if attempt.outcome == Outcome::Done {
            self.done += 1;
        } else {
            self.not_done += 1;
            self.last_trouble = Some(attempt.detail.clone());
        }
    }
}
