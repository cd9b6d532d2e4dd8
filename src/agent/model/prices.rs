//! List prices. `docs/agents.md` says where they come from.

use serde::Deserialize;

use crate::record::Tokens;

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    input: Price,
    output: Price,
    /// The price of cache reads. The default is a tenth of `input`.
    cache_read: Option<Price>,
    /// The price of cache writes. The default is 1.25 times `input`.
    cache_write: Option<Price>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
struct Price(f64);

impl TryFrom<f64> for Price {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        let is_sane = (0.0..=1e6).contains(&dollars);
        is_sane
            .then_some(Self(dollars))
            .ok_or("a price is in dollars for a million tokens, from 0 up")
    }
}

const fn listed(input: f64, output: f64, cache_read: f64) -> Prices {
    let (input, output) = (Price(input), Price(output));
    Prices { input, output, cache_read: Some(Price(cache_read)), cache_write: None }
}

const LIST: &[(&str, Prices)] = &[
    ("claude-fable-5-2", listed(8.0, 40.0, 0.2)),
    ("claude-fable-5-1", listed(10.0, 50.0, 0.25)),
    ("claude-fable-5", listed(10.0, 50.0, 1.0)),
    ("claude-mythos-5-2", listed(8.0, 40.0, 0.2)),
    ("claude-mythos-5-1", listed(10.0, 50.0, 0.25)),
    ("claude-mythos-5", listed(10.0, 50.0, 1.0)),
    ("claude-opus-5-6", listed(4.0, 20.0, 0.2)),
    ("claude-opus-5-5", listed(4.0, 20.0, 0.2)),
    ("claude-opus-5", listed(5.0, 25.0, 0.5)),
    ("claude-opus-4-8", listed(5.0, 25.0, 0.5)),
    ("claude-opus-4-7", listed(5.0, 25.0, 0.5)),
    ("claude-opus-4-6", listed(5.0, 25.0, 0.5)),
    ("claude-opus-4-5", listed(5.0, 25.0, 0.5)),
    ("claude-opus-4-1", listed(15.0, 75.0, 1.5)),
    ("claude-sonnet-5-6", listed(2.0, 10.0, 0.1)),
    ("claude-sonnet-5-5", listed(2.0, 10.0, 0.1)),
    ("claude-sonnet-5", listed(2.0, 10.0, 0.2)),
    ("claude-sonnet-4-6", listed(3.0, 15.0, 0.3)),
    ("claude-sonnet-4-5", listed(3.0, 15.0, 0.3)),
    ("claude-haiku-5-5", listed(0.1, 0.5, 0.01)),
    ("claude-haiku-4-5", listed(1.0, 5.0, 0.1)),
    ("gpt-6.2-astra", listed(8.0, 40.0, 0.4)),
    ("gpt-6-astra", listed(10.0, 50.0, 1.0)),
    ("gpt-6.2-sol", listed(2.0, 10.0, 0.1)),
    ("gpt-6.1-sol", listed(2.0, 10.0, 0.1)),
    ("gpt-6-sol", listed(2.0, 10.0, 0.2)),
    ("gpt-6.1-terra", listed(1.0, 5.0, 0.05)),
    ("gpt-6-luna", listed(0.1, 0.5, 0.01)),
    ("gpt-5.6-sol", listed(4.0, 20.0, 0.4)),
    ("gpt-5.6-terra", listed(2.0, 12.0, 0.2)),
    ("gpt-5.6-luna", listed(0.2, 1.2, 0.02)),
    ("gpt-5.5", listed(5.0, 30.0, 0.5)),
];

/// Long-context surcharges. Each has a model name prefix, the number of input tokens above which
/// the whole request costs more, and the factors for the input and output prices.
const LONG_CONTEXT: [(&str, u64, f64, f64); 2] =
    [("gpt-", 272_000, 2.0, 1.5), ("claude-haiku-5-5", 100_000, 5.0, 5.0)];

/// The prices assumed for an unknown model, to decide when to stop it: those of the largest current models.
pub const ASSUMED: Prices = listed(10.0, 50.0, 1.0);

impl Prices {
    /// Returns a model's prices for one request. A date suffix on the model's name is ignored.
    pub fn of(model: &str, tokens: &Tokens) -> Option<Self> {
        let is_date = |end: &str| {
            let digits = end.replace('-', "");
            end.starts_with('-') && digits.len() == 8 && digits.parse::<u32>().is_ok()
        };
        let fits =
            |name: &str| model.strip_prefix(name).is_some_and(|end| end.is_empty() || is_date(end));
        let (_, prices) = LIST.iter().find(|(name, _)| fits(name))?;
        let is_long = |(start, most, ..): &&(&str, u64, f64, f64)| {
            model.starts_with(start) && tokens.total() - tokens.output > *most
        };
        Some(LONG_CONTEXT.iter().find(is_long).map_or(*prices, |(.., input, output)| {
            listed(input * prices.input.0, output * prices.output.0, input * prices.read_price())
        }))
    }

    /// Returns the prices of the most expensive listed version of a model, for a version that the list lacks.
    pub fn of_family(model: &str, tokens: &Tokens) -> Option<Self> {
        let family = |name: &str| name.replace(|c: char| !c.is_alphabetic(), "");
        let versions = LIST.iter().filter(|(name, _)| family(name) == family(model));
        let prices = versions.filter_map(|(name, _)| Self::of(name, tokens));
        prices.max_by(|one, other| one.cost(tokens, 0).total_cmp(&other.cost(tokens, 0)))
    }

    fn read_price(&self) -> f64 {
        self.cache_read.map_or(self.input.0 / 10.0, |price| price.0)
    }

    /// Returns the cost in dollars.
    /// `cache_write_1h` counts the cache writes with a one-hour lifetime, which cost twice the input price.
    pub fn cost(&self, tokens: &Tokens, cache_write_1h: u64) -> f64 {
        let write_price = self.cache_write.map_or(1.25 * self.input.0, |price| price.0);
        let parts = [
            (tokens.input, self.input.0),
            (tokens.output, self.output.0),
            (tokens.cache_read, self.read_price()),
            (tokens.cache_write.saturating_sub(cache_write_1h), write_price),
            (cache_write_1h, 2.0 * self.input.0),
        ];
        parts.into_iter().map(|(count, price)| count as f64 * price / 1e6).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_has_its_own_price_or_none() {
        let cost = |model: &str, input: u64| {
            let tokens = Tokens { input, output: 100_000, ..Tokens::default() };
            Prices::of(model, &tokens).map(|prices| prices.cost(&tokens, 0))
        };
        assert_eq!(cost("claude-haiku-4-5-20251001", 1_000_000), Some(1.5));
        assert_eq!(cost("gpt-6-sol-2026-05-01", 250_000), Some(1.5));
        assert_eq!(cost("gpt-6-sol", 1_000_000), Some(5.5));
        assert_eq!(cost("claude-haiku-5-5", 150_000), Some(0.325));
        assert_eq!(cost("claude-opus-5-9", 1), None);
        assert_eq!(cost("gpt-6-sol-pro", 1), None);
    }

    #[test]
    fn a_new_version_is_taken_to_cost_as_much_as_the_dearest_of_its_family() {
        let tokens = Tokens { input: 1000, output: 1000, ..Tokens::default() };
        assert_eq!(Prices::of_family("gpt-6.3-astra", &tokens), Prices::of("gpt-6-astra", &tokens));
        assert_eq!(Prices::of_family("gpt-6-sol-pro", &tokens), None);
    }
}
