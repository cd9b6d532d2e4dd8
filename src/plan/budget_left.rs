//! What is left of the budget, and whether a task may have a share of it.

use std::time::Duration;

use crate::campaign::Campaign;
use crate::record::{
    AgentKind, Amount, Attempt, Claim, Id, Ledger, Limits, Outcome, Reservation, ResultSummary,
    Role, Spend, Task, Unit, dollars, microdollars,
};

const USUAL_TASK_USD: f64 = 2.0;
const USUAL_TASK_TOKENS: u64 = 4_000_000;
/// Unless the user sets a task's share, shares are small enough for a cap to cover this many tasks.
const FEWEST_TASKS: u64 = 4;

/// Why a task cannot be paid for now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetShortfall {
    pub unit: Unit,
    /// Enough is left, but it is set aside for votes.
    pub is_kept: bool,
}

#[derive(Clone, Debug)]
pub struct RemainingBudget {
    pub limits: Limits,
    /// The amount charged for attempts that have ended.
    pub charged: Amount,
    /// The amount reserved by claims that are still running.
    pub reserved: Amount,
    /// The part of `charged` and `reserved` that is not for votes.
    exploring: Amount,
    validation_share: f64,
    panel_size: u64,
    /// The number of votes that findings may still need, less those that are already claimed.
    seats_due: u64,
}

impl RemainingBudget {
    /// `ended` are the results that go into the same commit, each with its number of candidates.
    pub fn new(
        ledger: &Ledger,
        campaign: &Campaign,
        seats_due: u64,
        ended: &[(&Attempt, usize)],
    ) -> Self {
        let has_panel = campaign.nodes.iter().any(|node| node.role == Role::Validate);
        let settings = &campaign.settings;
        let mut budget_left = Self {
            limits: ledger.limits(),
            charged: Amount::default(),
            reserved: Amount::default(),
            exploring: Amount::default(),
            validation_share: if has_panel { settings.budget.validation_share } else { 0.0 },
            panel_size: if has_panel { settings.triage.panel_size.into() } else { 0 },
            seats_due,
        };
        let own = ledger.manifest.as_ref().map(|manifest| &manifest.hub);
        // Results that a merge brought in were paid for by another hub's budget.
        for (account, spend) in ledger.index.accounts.all() {
            if account.hub.is_none() || account.hub.as_ref() == own {
                budget_left.charge(account.role, spend);
            }
        }
        for (attempt, candidates) in ended {
            budget_left.charge(attempt.task.role, Spend::of(attempt));
            budget_left.seats_due += budget_left.panel_size * *candidates as u64;
        }
        let goes_on = |lock: &&Claim| ended.iter().all(|(one, _)| one.nonce != lock.nonce);
        ledger.claims.values().filter(goes_on).for_each(|lock| budget_left.hold(lock));
        budget_left
    }

    fn charge(&mut self, role: Role, spend: Spend) {
        self.charged += spend.charged;
        if role != Role::Validate {
            self.exploring += spend.charged;
        }
    }

    pub fn hold(&mut self, claim: &Claim) {
        if claim.task.kind == Some(AgentKind::Reasoner) {
            self.reserved += claim.reserved.amount();
            match claim.task.role {
                Role::Validate => self.seats_due = self.seats_due.saturating_sub(1),
                _ => self.exploring += claim.reserved.amount(),
            }
        }
    }

    /// Reserves a task's usual share of the budget, or what is left if that is at least half as much.
    pub fn reserve(
        &self,
        task: &Task,
        task_time: Duration,
    ) -> Result<Reservation, BudgetShortfall> {
        let time = task_time.as_secs_f64().ceil() as u64;
        if task.kind != Some(AgentKind::Reasoner) {
            return Ok(Reservation { seconds: time, ..Reservation::default() });
        }
        let grant = |unit: Unit| {
            let Some((usual, of_vote)) = self.shares(unit, time) else { return Ok(None) };
            let wanted = if task.role == Role::Validate { of_vote } else { usual };
            let Some(cap) = self.limits.cap(unit) else { return Ok(Some(wanted)) };
            let left = cap.saturating_sub(self.charged[unit].saturating_add(self.reserved[unit]));
            let mut room = left;
            if task.role != Role::Validate {
                let to_explore = cap.saturating_sub((cap as f64 * self.validation_share) as u64);
                room = left.saturating_sub(self.seats_due.saturating_mul(of_vote));
                room = room.min(to_explore.saturating_sub(self.exploring[unit]));
            }
            let least = wanted.div_ceil(2).max(if unit == Unit::Milliseconds { 1000 } else { 1 });
            if room < least {
                return Err(BudgetShortfall { unit, is_kept: left >= least });
            }
            Ok(Some(wanted.min(room)))
        };
        let (usd, tokens) = (grant(Unit::Microdollars)?.map(dollars), grant(Unit::Tokens)?);
        grant(Unit::Tasks)?;
        let seconds = grant(Unit::Milliseconds)?.map_or(time, |granted| granted / 1000);
        Ok(Reservation { seconds, usd, tokens })
    }

    /// The over-budget results whose tasks would get a larger share under the new `limits`.
    pub fn would_give_more(mut self, limits: Limits, ledger: &Ledger) -> Vec<Id> {
        self.limits = limits;
        let gets_more = |result: &ResultSummary| {
            let attempt = ledger.attempt(result)?;
            let then = attempt.reserved?;
            let now = self.reserve(&attempt.task, Duration::from_secs(then.seconds)).ok()?;
            let has_more_usd = then.usd.is_some_and(|then| now.usd.is_none_or(|now| now > then));
            let has_more_tokens =
                then.tokens.is_some_and(|then| now.tokens.is_none_or(|now| now > then));
            (has_more_usd || has_more_tokens).then_some(result.id)
        };
        let starved = ledger.all_results().filter(|one| {
            one.outcome == Outcome::OverBudget && !ledger.retried_results.contains(&one.id)
        });
        starved.filter_map(gets_more).collect()
    }

    /// The most that one task and one vote may spend in `unit`, if there is a limit.
    fn shares(&self, unit: Unit, task_seconds: u64) -> Option<(u64, u64)> {
        let within_cap = |usual: u64| Some(usual.min(self.limits.cap(unit)? / FEWEST_TASKS));
        let task = match unit {
            Unit::Tasks => return Some((1, 1)),
            Unit::Microdollars => {
                self.limits.task_usd.map(microdollars).or(within_cap(microdollars(USUAL_TASK_USD)))
            }
            Unit::Tokens => self.limits.task_tokens.or(within_cap(USUAL_TASK_TOKENS)),
            Unit::Milliseconds => within_cap(task_seconds.saturating_mul(1000)),
        };
        let least = if unit == Unit::Milliseconds { 1000 } else { 1 };
        task.map(|task| (task.max(least), (task / 2).max(least)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::campaign::builtin;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn claims_never_reserve_past_a_cap_nor_hunts_into_the_share_for_votes(
            limits in (0.0..30.0, 0..9_000_000u64, 0..40u64, 1..9000u64, prop::option::of(0.0..5.0)),
            seats_due in 0..12u64,
            are_votes in prop::collection::vec(any::<bool>(), 1..60),
        ) {
            let (usd, tokens, tasks, seconds, task_usd) = limits;
            let limits = Limits { usd: Some(usd), tokens: Some(tokens), tasks: Some(tasks), seconds: Some(seconds), task_usd, task_tokens: None };
            let campaign = Campaign::parse(&builtin("audit").unwrap()).unwrap();
            let mut budget_left = RemainingBudget { limits, ..RemainingBudget::new(&Ledger::default(), &campaign, seats_due, &[]) };
            let mut claim: Claim = serde_json::from_str(include_str!("../../claims/example.lock")).unwrap();
            for is_vote in are_votes {
                claim.task.role = if is_vote { Role::Validate } else { Role::Hunt };
                let Ok(reserved) = budget_left.reserve(&claim.task, Duration::from_mins(15)) else { continue };
                claim.reserved = reserved;
                budget_left.hold(&claim);
                for unit in Unit::ALL {
                    let cap = limits.cap(unit).unwrap();
                    prop_assert!(reserved.amount()[unit] > 0 && budget_left.reserved[unit] <= cap);
                    prop_assert!(budget_left.exploring[unit] <= cap - cap / 4);
                }
            }
        }
    }
}
