//! What the audit has spent, and on what.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::text::{count, one_line, show_dollars, show_duration};
use crate::hub::View;
use crate::plan::{BudgetShortfall, RemainingBudget, Standing};
use crate::record::{Amount, Id, Ledger, Limits, Role, Spend, Unit, dollars};

/// Stands for the model of an attempt whose worker died.
const LOST: &str = "(lost with a worker)";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cost {
    /// The sum of the costs that are known.
    pub usd: f64,
    pub attempts_of_unknown_cost: u64,
    pub tokens: u64,
    pub seconds: f64,
}

impl From<Spend> for Cost {
    fn from(Spend { used, attempts_of_unknown_cost, .. }: Spend) -> Self {
        let seconds = used[Unit::Milliseconds] as f64 / 1000.0;
        Self {
            usd: dollars(used[Unit::Microdollars]),
            attempts_of_unknown_cost,
            tokens: used[Unit::Tokens],
            seconds,
        }
    }
}

impl Cost {
    /// Returns the cost of a finding's hunts and votes.
    /// A hunt that found several findings counts in full for each.
    pub fn of_finding(ledger: &Ledger, standing: &Standing) -> Self {
        let findings = [standing.id].into_iter().chain(standing.twins.iter().copied());
        let hunts = findings.filter_map(|id| ledger.finding(id)?.provenance.task);
        let tasks: BTreeSet<Id> =
            hunts.chain(standing.votes.iter().filter_map(|vote| vote.provenance.task)).collect();
        let mut total = Spend::default();
        for (_, attempt) in tasks.into_iter().flat_map(|task| ledger.attempts_at(task)) {
            total += Spend::of(&attempt);
        }
        total.into()
    }

    pub fn is_nothing(&self) -> bool {
        self.usd == 0.0 && self.attempts_of_unknown_cost == 0 && self.tokens == 0
    }

    pub fn dollars_text(&self) -> String {
        let attempts = count(self.attempts_of_unknown_cost as usize, "attempt", "attempts");
        match self.attempts_of_unknown_cost {
            0 => show_dollars(self.usd),
            _ if self.usd == 0.0 => format!("an unknown cost for {attempts}"),
            _ => format!("{} plus an unknown cost for {attempts}", show_dollars(self.usd)),
        }
    }

    pub fn text(&self) -> String {
        let time = show_duration(Duration::try_from_secs_f64(self.seconds).unwrap_or_default());
        let tokens = if self.tokens > 0 {
            format!("{}, ", amount_text(Unit::Tokens, self.tokens))
        } else {
            String::new()
        };
        format!("{time} of task time, {tokens}and {}", self.dollars_text())
    }
}

#[derive(Serialize)]
pub struct Spent {
    #[serde(flatten)]
    pub total: Cost,
    pub by_role: BTreeMap<Role, Cost>,
    /// The cost by model, or by agent where no model is named.
    pub by_model: BTreeMap<String, Cost>,
}

impl Spent {
    pub fn of(ledger: &Ledger) -> Self {
        let mut total = Spend::default();
        let (mut roles, mut models) =
            (BTreeMap::<Role, Spend>::new(), BTreeMap::<&str, Spend>::new());
        for (account, spend) in ledger.index.accounts.all() {
            total += spend;
            *roles.entry(account.role).or_default() += spend;
            if account.role != Role::Gate {
                *models.entry(account.spender.as_deref().unwrap_or(LOST)).or_default() += spend;
            }
        }
        Self {
            total: total.into(),
            by_role: roles.into_iter().map(|(role, spend)| (role, spend.into())).collect(),
            by_model: models
                .into_iter()
                .map(|(model, spend)| (model.to_owned(), spend.into()))
                .collect(),
        }
    }
}

pub fn table_text(heading: &str, rows: impl IntoIterator<Item = (String, Cost)>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|(name, cost)| (one_line(&name, 50), cost)).collect();
    let Some(width) = rows.iter().map(|(name, _)| name.chars().count()).max() else {
        return String::new();
    };
    let lines = rows.iter().map(|(name, cost)| format!("  {name:<width$}  {}\n", cost.text()));
    format!("\n{heading}\n{}", lines.collect::<String>())
}

#[derive(Serialize)]
pub struct BudgetView {
    pub limits: Limits,
    /// What ended attempts have been charged.
    /// An unknown cost counts as its estimate, or else as its whole reservation.
    charged: Share,
    /// What the current claims have reserved.
    reserved: Share,
    #[serde(skip)]
    budget_left: RemainingBudget,
}

#[derive(Serialize)]
struct Share {
    usd: f64,
    tokens: u64,
    tasks: u64,
    seconds: f64,
}

impl From<Amount> for Share {
    fn from(Amount([microdollars, tokens, tasks, milliseconds]): Amount) -> Self {
        Self { usd: dollars(microdollars), tokens, tasks, seconds: milliseconds as f64 / 1000.0 }
    }
}

impl BudgetView {
    /// Returns the state of the budget, or `None` if no limit is set.
    pub fn of(view: &View, seats_due: impl FnOnce() -> u64) -> Option<Self> {
        let limits = Some(view.ledger.limits()).filter(|limits| *limits != Limits::default())?;
        let budget_left = RemainingBudget::new(&view.ledger, &view.campaign, seats_due(), &[]);
        Some(Self {
            limits,
            charged: budget_left.charged.into(),
            reserved: budget_left.reserved.into(),
            budget_left,
        })
    }

    pub fn budget_left(&self) -> &RemainingBudget {
        &self.budget_left
    }

    pub fn text(&self) -> String {
        let RemainingBudget { charged, reserved, .. } = &self.budget_left;
        let cap = |unit: Unit| {
            let cap = amount_text(unit, self.limits.cap(unit)?);
            let held = (reserved[unit] > 0)
                .then(|| format!(" ({} more held by claims)", amount_text(unit, reserved[unit])));
            Some(format!(
                "{} of {cap} used{}",
                amount_text(unit, charged[unit]),
                held.unwrap_or_default()
            ))
        };
        Unit::ALL
            .into_iter()
            .filter_map(cap)
            .chain(shares_text(self.limits))
            .collect::<Vec<_>>()
            .join("; ")
    }
}

fn shares_text(limits: Limits) -> impl Iterator<Item = String> {
    let tokens = limits.task_tokens.map(|tokens| amount_text(Unit::Tokens, tokens));
    limits
        .task_usd
        .map(show_dollars)
        .into_iter()
        .chain(tokens)
        .map(|share| format!("{share} a task"))
}

pub fn limits_text(limits: Limits) -> String {
    let caps = Unit::ALL.into_iter().filter_map(|unit| Some(amount_text(unit, limits.cap(unit)?)));
    let parts: Vec<String> = caps.chain(shares_text(limits)).collect();
    if parts.is_empty() { "no cap".to_owned() } else { parts.join(", ") }
}

pub fn cap_flag(unit: Unit) -> &'static str {
    match unit {
        Unit::Microdollars => "--max-cost",
        Unit::Tokens => "--max-tokens",
        Unit::Tasks => "--max-tasks",
        Unit::Milliseconds => "--max-agent-time",
    }
}

pub fn shortage_text(shortage: BudgetShortfall) -> String {
    let what = if shortage.is_kept {
        "the rest of the budget is kept for votes"
    } else {
        "the budget is used up"
    };
    format!("{what}; raise {}", cap_flag(shortage.unit))
}

fn amount_text(unit: Unit, amount: u64) -> String {
    match unit {
        Unit::Microdollars => show_dollars(dollars(amount)),
        Unit::Tokens => format!("{} tokens", super::show_large(amount)),
        Unit::Tasks => count(amount as usize, "task", "tasks"),
        Unit::Milliseconds => show_duration(Duration::from_millis(amount)),
    }
}
