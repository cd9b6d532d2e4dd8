//! Running totals of what attempts have spent, so that a claim need not add them up.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::{AgentKind, Amount, Attempt, Id, Outcome, Role, Unit, microdollars};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    /// What is known to have been spent.
    pub used: Amount,
    /// What counts against the budget. An unknown amount is charged as its estimate, or else as all
    /// that was reserved.
    pub charged: Amount,
    pub attempts_of_unknown_cost: u64,
}

impl Spend {
    pub fn of(attempt: &Attempt) -> Self {
        let tokens = attempt.tokens.map_or(0, |tokens| tokens.total());
        let is_a_task = !attempt.outcome.costs_no_try() || tokens > 0;
        let usd = attempt.cost_usd.map_or(0, microdollars);
        let used =
            Amount([usd, tokens, is_a_task.into(), (attempt.seconds * 1000.0).round() as u64]);
        if attempt.task.kind != Some(AgentKind::Reasoner) {
            return Self { used, ..Self::default() };
        }
        let (mut charged, reserved) = (used, attempt.reserved.unwrap_or_default().amount());
        let estimate = attempt.estimate;
        if attempt.cost_usd.is_none() {
            charged[Unit::Microdollars] =
                estimate.map_or(reserved[Unit::Microdollars], |one| microdollars(one.usd));
        }
        if attempt.tokens.is_none_or(|tokens| tokens.incomplete) {
            charged[Unit::Tokens] = estimate.map_or(reserved[Unit::Tokens], |one| one.tokens);
        }
        if attempt.outcome == Outcome::Abandoned {
            charged[Unit::Milliseconds] = reserved[Unit::Milliseconds];
        }
        Self { used, charged, attempts_of_unknown_cost: attempt.cost_usd.is_none().into() }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, more: Self) {
        self.used += more.used;
        self.charged += more.charged;
        self.attempts_of_unknown_cost += more.attempts_of_unknown_cost;
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    /// The hub whose budget paid.
    pub hub: Option<String>,
    pub role: Role,
    /// The model, or else the agent.
    pub spender: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Accounts {
    totals: BTreeMap<Account, Spend>,
    /// The assumed spending of abandoned attempts, by claim. A late result replaces the assumption.
    abandoned: BTreeMap<Id, (Account, Spend)>,
    late: BTreeSet<Id>,
}

impl Accounts {
    pub(super) fn add(&mut self, attempt: &Attempt) {
        let by = &attempt.provenance;
        let spender = by.model.clone().or_else(|| by.agent.clone());
        let account = Account { hub: attempt.hub.clone(), role: attempt.task.role, spender };
        if attempt.outcome == Outcome::Abandoned {
            self.abandoned.insert(Id::of(&attempt.nonce), (account, Spend::of(attempt)));
        } else {
            *self.totals.entry(account).or_default() += Spend::of(attempt);
            self.late.extend(attempt.late.then(|| Id::of(&attempt.nonce)));
        }
    }

    /// All spending, by account. An account may appear more than once.
    pub fn all(&self) -> impl Iterator<Item = (&Account, Spend)> {
        let unanswered = self.abandoned.iter().filter(|(claim, _)| !self.late.contains(claim));
        let totals = self.totals.iter().map(|(account, spend)| (account, *spend));
        totals.chain(unanswered.map(|(_, (account, spend))| (account, *spend)))
    }
}
