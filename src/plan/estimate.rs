//! An upper bound on the new bugs that repeating an audit's attempts would find.
//!
//! The number of all bugs left has no upper bound, since a bug that almost no attempt finds leaves
//! no trace. What more of the same search will find does have one.
//!
//! Let attempt `j` find some bug with the chance `p[j]`, and let `Q` be the chance that all miss it.
//! Just one attempt finds it with the chance `Q * sum(p[j] / (1 - p[j]))`. All miss it and a repeat of
//! them finds it with the chance `Q * (1 - Q)`, which is never more. So, of the bugs that are one
//! or the other, each is new with a chance of at most a half, whatever its `p`. If bugs are found
//! independently, the new ones are then no more than the tails that a fair coin shows before it has
//! shown one head more than there are bugs found once.

use serde::Serialize;

/// The confidence level that is reported.
const CONFIDENCE: f64 = 0.9;
/// The quantile that is computed. It is above `CONFIDENCE` to allow for bugs that are not found independently.
const QUANTILE: f64 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The most new bugs that the same attempts would find if each were made once more.
    pub high: usize,
    /// The bound holds in at least this share of audits.
    pub confidence: f64,
}

/// Computes the bound, given that `found_by[k]` bugs were found by exactly `k + 1` attempts. The
/// error says why there is too little data.
pub fn found_by_repeating(found_by: &[usize]) -> Result<Estimate, &'static str> {
    let [once, _, ..] = found_by else {
        return Err("it takes two or more independent attempts by a reasoning agent");
    };
    // A negative binomial's quantile. The first terms underflow unless they are kept as logarithms.
    let heads = (once + 1) as f64;
    let mut log_chance = heads * 0.5f64.ln();
    let (mut sum, mut high) = (log_chance.exp(), 0);
    while sum < QUANTILE {
        log_chance += (0.5 * (heads + high as f64) / (high + 1) as f64).ln();
        sum += log_chance.exp();
        high += 1;
    }
    Ok(Estimate { high, confidence: CONFIDENCE })
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    /// The simulated sizes, as numbers of bugs and of attempts.
    const SIZES: [(usize, usize); 4] = [(15, 3), (40, 3), (15, 6), (40, 6)];

    /// Turns a uniform number into a bug's chance of being found by one attempt.
    type Chance = fn(f64) -> f64;
    const LOG_SCALE: Chance = |draw| 0.02 * 45f64.powf(draw);

    #[derive(Clone, Copy)]
    enum Attempts {
        Alike,
        /// Each is half as thorough as the one before.
        Unequal,
        /// Each can find only its own share of the bugs.
        Specialised,
        /// Each is, by chance, from a third as thorough as usual to three times as thorough.
        Erratic,
        /// An attempt that finds one bug of a pair also finds the other.
        Paired,
    }

    const ROWS: [(&str, Chance, Attempts); 14] = [
        ("All 40%", |_| 0.4, Attempts::Alike),
        ("Evenly from 5% to 95%", |draw| 0.05 + 0.9 * draw, Attempts::Alike),
        ("From 2% to 90%, evenly on a log scale", LOG_SCALE, Attempts::Alike),
        (
            "A third 80%, the rest 15%",
            |draw| if draw < 1.0 / 3.0 { 0.8 } else { 0.15 },
            Attempts::Alike,
        ),
        ("Half 90%, half 5%", |draw| if draw < 0.5 { 0.9 } else { 0.05 }, Attempts::Alike),
        (
            "A third each at 70%, 20% and 4%",
            |draw| [0.7, 0.2, 0.04][(3.0 * draw) as usize],
            Attempts::Alike,
        ),
        ("Half 90%, half 1%", |draw| if draw < 0.5 { 0.9 } else { 0.01 }, Attempts::Alike),
        ("All 3%", |_| 0.03, Attempts::Alike),
        (
            "From 0.01% to 90%, evenly on a log scale",
            |draw| 1e-4 * 9000f64.powf(draw),
            Attempts::Alike,
        ),
        ("2% to 90%; each attempt is half as thorough as the last", LOG_SCALE, Attempts::Unequal),
        ("2% to 90%; only one of the attempts can find each bug", LOG_SCALE, Attempts::Specialised),
        ("2% to 90%; attempts vary ninefold by chance", LOG_SCALE, Attempts::Erratic),
        ("2% to 90%; bugs are found in pairs", LOG_SCALE, Attempts::Paired),
        ("All 5%; bugs are found in pairs", |_| 0.05, Attempts::Paired),
    ];

    /// Returns how often the bound held, its mean, and the mean number of new bugs.
    fn simulate(
        chance: &dyn Fn(f64) -> f64,
        kind: Attempts,
        (bugs, attempts): (usize, usize),
        audits: u32,
        random: &mut Rng,
    ) -> [f64; 3] {
        let together = if matches!(kind, Attempts::Paired) { 2 } else { 1 };
        let mut sums = [0; 3];
        for _ in 0..audits {
            let thoroughness = |attempt: usize| match kind {
                Attempts::Unequal => 0.5f64.powi((attempt % attempts) as i32),
                Attempts::Erratic => 9f64.powf(random.f64()) / 3.0,
                _ => 1.0,
            };
            let thoroughness: Vec<f64> = (0..2 * attempts).map(thoroughness).collect();
            let (mut found_by, mut new) = (vec![0; attempts], 0);
            for bug in 0..bugs / together {
                let miss = 1.0 - chance(random.f64());
                let mut finds = |attempt: &usize| {
                    (!matches!(kind, Attempts::Specialised) || attempt % attempts == bug % attempts)
                        && random.f64() >= miss.powf(thoroughness[*attempt])
                };
                match (0..attempts).filter(&mut finds).count() {
                    0 if (attempts..2 * attempts).any(|attempt| finds(&attempt)) => new += together,
                    0 => {}
                    times => found_by[times - 1] += together,
                }
            }
            let high = found_by_repeating(&found_by).unwrap().high;
            sums = [sums[0] + usize::from(new <= high), sums[1] + high, sums[2] + new];
        }
        sums.map(|sum| sum as f64 / f64::from(audits))
    }

    #[test]
    fn one_attempt_gives_no_number() {
        assert!(found_by_repeating(&[]).is_err() && found_by_repeating(&[9]).is_err());
    }

    #[test]
    fn the_bound_is_a_negative_binomial_quantile() {
        let high = |once| found_by_repeating(&[once, 7]).unwrap().high;
        assert_eq!([0, 1, 3, 10].map(high), [4, 6, 9, 19]);
        // By the normal approximation: 5001 + 1.645 * sqrt(2 * 5001).
        assert!(high(5000).abs_diff(5165) <= 1);
    }

    #[test]
    fn the_bound_holds_at_its_stated_rate_in_every_row_of_the_docs() {
        let mut random = Rng::with_seed(1);
        let row = |(name, chance, kind): (&str, Chance, Attempts)| {
            let cells = SIZES.map(|size| {
                let [held, high, new] = simulate(&chance, kind, size, 1000, &mut random);
                assert!(held >= CONFIDENCE, "{name}, {size:?}: {held}");
                format!("{:.1}% ({high:.0}; {new:.1})", 100.0 * held)
            });
            format!("| {name} | {} |\n", cells.join(" | "))
        };
        let table = ROWS.map(row).concat();
        assert!(include_str!("../../docs/coverage.md").contains(&table), "\n{table}");
    }

    #[test]
    fn the_bound_holds_at_its_stated_rate_in_populations_drawn_at_random() {
        for seed in 100..140 {
            let mut random = Rng::with_seed(seed);
            let chances: Vec<f64> =
                (0..random.usize(1..6)).map(|_| 0.001f64.powf(random.f64())).collect();
            let chance = |draw: f64| chances[(draw * chances.len() as f64) as usize];
            let kind =
                [Attempts::Alike, Attempts::Unequal, Attempts::Specialised][random.usize(..3)];
            let size = (random.usize(1..200), random.usize(2..8));
            let [held, ..] = simulate(&chance, kind, size, 300, &mut random);
            assert!(held >= CONFIDENCE, "seed {seed}, {chances:?}, {size:?}: {held}");
        }
    }
}
