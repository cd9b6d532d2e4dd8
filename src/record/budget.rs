//! Caps on what reasoning agents spend, and the units in which that is counted.

use std::ops::{AddAssign, Index, IndexMut};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Id, Provenance};

/// A person's limits on what the audit may spend, on all machines together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    pub limits: Limits,
    /// A person chose to have no cap, so no default cap is applied when a model runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_lifted: bool,
    /// The budget that this one replaces.
    pub supersedes: Vec<Id>,
    pub provenance: Provenance,
}

/// Spending limits. A field that is left out sets no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    pub usd: Option<f64>,
    pub tokens: Option<u64>,
    pub tasks: Option<u64>,
    /// The time of all tasks, added up.
    pub seconds: Option<u64>,
    /// What one task may spend. A vote may spend half.
    pub task_usd: Option<f64>,
    pub task_tokens: Option<u64>,
}

impl Limits {
    pub fn cap(&self, unit: Unit) -> Option<u64> {
        match unit {
            Unit::Microdollars => self.usd.map(microdollars),
            Unit::Tokens => self.tokens,
            Unit::Tasks => self.tasks,
            Unit::Milliseconds => self.seconds.map(|seconds| seconds.saturating_mul(1000)),
        }
    }

    /// Whether the total is limited, in any unit.
    pub fn has_cap(&self) -> bool {
        Unit::ALL.into_iter().any(|unit| self.cap(unit).is_some())
    }

    /// Returns these limits, with each unset one taken from `older`.
    pub fn over(self, older: Self) -> Self {
        Self {
            usd: self.usd.or(older.usd),
            tokens: self.tokens.or(older.tokens),
            tasks: self.tasks.or(older.tasks),
            seconds: self.seconds.or(older.seconds),
            task_usd: self.task_usd.or(older.task_usd),
            task_tokens: self.task_tokens.or(older.task_tokens),
        }
    }
}

/// The share of the budget that a claim holds. Its task is stopped when that is used up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reservation {
    pub seconds: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
}

impl Reservation {
    pub fn amount(&self) -> Amount {
        let usd = self.usd.map_or(0, microdollars);
        Amount([usd, self.tokens.unwrap_or(0), 1, self.seconds.saturating_mul(1000)])
    }
}

/// The amount charged to the budget when a model's exact cost is unknown. It errs on the high side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    pub usd: f64,
    pub tokens: u64,
}

/// Token counts, as the provider reported them. No token is counted in two fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tokens {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    /// A reply ended without a token count, so the true totals are higher.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
}

impl Tokens {
    pub fn total(&self) -> u64 {
        let parts = [self.input, self.cache_read, self.cache_write, self.output];
        parts.into_iter().fold(0, u64::saturating_add)
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
        self.output = self.output.saturating_add(more.output);
        self.incomplete = self.incomplete || more.incomplete;
    }
}

/// The units of spending. Amounts are integers, so a sum does not depend on the order of the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Microdollars,
    Tokens,
    Tasks,
    Milliseconds,
}

impl Unit {
    pub const ALL: [Self; 4] = [Self::Microdollars, Self::Tokens, Self::Tasks, Self::Milliseconds];
}

pub fn microdollars(usd: f64) -> u64 {
    (usd * 1e6).round() as u64
}

pub fn dollars(microdollars: u64) -> f64 {
    microdollars as f64 / 1e6
}

/// A quantity in each [`Unit`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount(pub [u64; 4]);

impl Index<Unit> for Amount {
    type Output = u64;

    fn index(&self, unit: Unit) -> &u64 {
        &self.0[unit as usize]
    }
}

impl IndexMut<Unit> for Amount {
    fn index_mut(&mut self, unit: Unit) -> &mut u64 {
        &mut self.0[unit as usize]
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, more: Self) {
        Unit::ALL.into_iter().for_each(|unit| self[unit] = self[unit].saturating_add(more[unit]));
    }
}
