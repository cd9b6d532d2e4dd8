//! Looks for time that grows faster than the input, and for unbounded recursion. Each candidate is run once
//! at a moderate size. The costliest are then timed at rising sizes, and the gate confirms what grows.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::pump::{Part, Pump, Pumps};
use super::{Results, SearchContext, WriteUp};
use crate::lang::Project;
use crate::record::{Expect, Failure, FailureKind, Id, Toolchain, Trigger, dedup_key};

pub const CLASS: &str = "growth";
/// The most characters in an input. What needs more to be slow is not reported.
const LONGEST_INPUT: usize = 1 << 20;
/// A first run that is quicker than this is not followed up.
pub const NOTABLE: Duration = Duration::from_millis(4);
/// From this time on, ratios between sizes are more than noise.
const MEASURABLE: Duration = Duration::from_millis(15);
/// Growth must be seen up to this time.
const SLOW: Duration = Duration::from_millis(80);
pub const LIMIT: Duration = Duration::from_millis(260);
/// Twice the size takes twice the time if that is linear, and four times if it is quadratic.
const FACTOR: u32 = 3;
const SMALLEST_SIZE: usize = 8;
/// A part of an input that has no more bytes than this is not worth the time to remove.
const SHORT_PART: usize = 2;
const BATCH: usize = 64;
/// The first runs end once this many have reached the limit.
const MOST_TOO_LONG: usize = 5;
/// The limit on the candidates of one search that go to the gate, each of which takes seconds.
const MOST_CONFIRMED: usize = 4;

/// The limit on the short inputs that are pumped in a first pass, on their length, and on the pumps of each.
pub const MOST_INPUTS: usize = 120;
const LONGEST_PUMPED: usize = 200;
const PUMPS_OF_AN_INPUT: usize = 20;

/// The sizes that suit a language.
#[derive(Clone, Copy)]
pub struct Scale {
    /// The characters in a first run. Quadratic time shows at this length, and linear time is slight.
    pub length: usize,
    /// The levels of nesting in a first run, which must overflow the stack.
    pub depth: usize,
    /// How many times larger than the search's own a reproducer's input is.
    pub margin: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cost {
    Took(Duration),
    /// It reached the [`LIMIT`].
    TooLong,
    /// It crashed. The meter keeps the failure if that may be a bug.
    Failed,
}

#[derive(Clone)]
pub struct Candidate<Site> {
    /// Where in a case the input stands.
    pub site: Site,
    pub pump: Pump,
    /// The finding's dedup key. Candidates that share it are taken to meet the same code.
    pub dedup: String,
    /// Whether it is known to meet other code than those with other keys, as a pattern of its own does.
    pub is_distinct: bool,
}

/// Candidates, each with the time of its first run.
pub type Timed<Site> = Vec<(Candidate<Site>, Duration)>;

/// Times an entry point on pumped inputs.
pub trait Meter {
    type Site: Clone;

    /// Runs candidates in order, each at a size. It may stop early, and gives no answer only if none can run.
    fn measure(&mut self, runs: &[(&Candidate<Self::Site>, usize)]) -> Result<Vec<Cost>>;

    /// Gives a slow candidate the key of the code that is in fact slow. `None` if that code
    /// has a finding already.
    fn blame(
        &mut self,
        candidate: &Candidate<Self::Site>,
        _size: usize,
    ) -> Result<Option<Candidate<Self::Site>>> {
        Ok(Some(candidate.clone()))
    }

    /// Writes the reproducer, which reads its size from its last argument, with [`write_up`].
    fn write_up(&self, candidate: &Candidate<Self::Site>, size: usize) -> Result<WriteUp>;
}

/// How long a search's long inputs may take.
pub fn time(pass: u32) -> Duration {
    Duration::from_secs(3) * super::growth(pass.min(3))
}

impl Scale {
    pub const COMPILED: Self = Self { length: 32_000, depth: 16_000, margin: 16 };

    pub fn first_size(self, pump: &Pump) -> usize {
        let size = if pump.nests() { self.depth } else { self.length / pump.step() };
        size.min(LONGEST_INPUT / pump.step()).max(SMALLEST_SIZE)
    }
}

/// Pumps the short inputs of one function. Binary ones have a character for each byte.
pub fn candidates<Site: Clone>(
    callee: &str,
    inputs: impl Iterator<Item = (String, Site)>,
    is_binary: bool,
    pass: u32,
    seed: u32,
) -> Vec<Candidate<Site>> {
    let short = Vec::from_iter(inputs.filter(|(text, _)| text.chars().count() <= LONGEST_PUMPED));
    let (inputs, mut pumps) = (super::spread(short, MOST_INPUTS * pass as usize), Pumps::new(seed));
    inputs.iter().for_each(|(text, site)| pumps.add(text, is_binary, "", site));
    let candidate = |(site, pump): (Site, Pump)| {
        let dedup = format!("{callee}:growth-{}", Id::of(pump.shape()).short());
        Candidate { site, pump, dedup, is_distinct: false }
    };
    pumps.best(PUMPS_OF_AN_INPUT * inputs.len()).into_iter().map(candidate).collect()
}

/// Returns the candidates whose time grows too fast, each with the size for its reproducer.
pub fn search<M: Meter>(
    meter: &mut M,
    candidates: &[Candidate<M::Site>],
    scale: Scale,
    until: Instant,
) -> Result<Vec<(Candidate<M::Site>, usize)>> {
    let first_runs_until = until - until.saturating_duration_since(Instant::now()) / 3;
    let mut costly = screen(meter, candidates, scale, first_runs_until)?;
    costly.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
    let (mut found, mut keys) = (Vec::new(), BTreeSet::new());
    for (candidate, time) in &costly {
        let time = *time;
        if found.len() == MOST_CONFIRMED || (Instant::now() >= until && time < SLOW) {
            break;
        }
        // Inputs of many shapes mostly meet the same slow code.
        let has_room = candidate.is_distinct
            || found.iter().filter(|(one, _): &&(Candidate<_>, _)| !one.is_distinct).count() < 2;
        if has_room
            && !keys.contains(&candidate.dedup)
            && let Some(size) = climb(meter, candidate, scale.first_size(&candidate.pump), time)?
        {
            let shrunk = shrink(meter, candidate.clone(), size)?;
            let slow = meter.blame(&shrunk, size)?.filter(|one| keys.insert(one.dedup.clone()));
            keys.insert(candidate.dedup.clone());
            let size = (size * scale.margin).min(LONGEST_INPUT / candidate.pump.step());
            found.extend(slow.map(|slow| (slow, size)));
        }
    }
    found.sort_by_key(|(candidate, _)| !candidate.is_distinct);
    Ok(found)
}

/// Runs each candidate once, and returns those that took a notable time.
pub fn screen<M: Meter>(
    meter: &mut M,
    candidates: &[Candidate<M::Site>],
    scale: Scale,
    until: Instant,
) -> Result<Timed<M::Site>> {
    let (mut costly, mut slow_keys) = (Vec::new(), BTreeSet::new());
    // The keys that are tried no more, and those that have reached the limit once. Such a key gets a second
    // try, since other code may have been to blame.
    let (mut done, mut tried_once) = (BTreeSet::new(), BTreeSet::new());
    let (mut waiting, mut batch) = (candidates.iter(), Vec::new());
    while Instant::now() < until && slow_keys.len() < MOST_TOO_LONG {
        let more =
            waiting.by_ref().filter(|one| !done.contains(&one.dedup)).take(BATCH - batch.len());
        batch.extend(more.map(|one| (one, scale.first_size(&one.pump))));
        let costs = if batch.is_empty() { Vec::new() } else { meter.measure(&batch)? };
        if costs.is_empty() {
            break;
        }
        for ((candidate, size), cost) in batch.drain(..costs.len()).zip(costs) {
            match cost {
                Cost::Took(time) if time >= NOTABLE => costly.push((candidate.clone(), time)),
                Cost::TooLong => {
                    if !tried_once.insert(&candidate.dedup) {
                        done.insert(candidate.dedup.clone());
                    }
                    if let Some(slow) = meter.blame(candidate, size)? {
                        done.insert(slow.dedup.clone());
                        slow_keys.insert(slow.dedup.clone());
                        costly.push((slow, LIMIT));
                    }
                }
                _ => {}
            }
        }
        batch.retain(|(one, _)| !done.contains(&one.dedup));
    }
    Ok(costly)
}

/// Doubles the size until the time is clearly linear, or clearly not. Returns the size that shows growth.
fn climb<M: Meter>(
    meter: &mut M,
    candidate: &Candidate<M::Site>,
    size: usize,
    time: Duration,
) -> Result<Option<usize>> {
    let mut time_at = |size| {
        Ok::<_, anyhow::Error>(match meter.measure(&[(candidate, size)])?.pop() {
            Some(Cost::Took(time)) => Some(time),
            Some(Cost::TooLong) => Some(LIMIT),
            Some(Cost::Failed) | None => None,
        })
    };
    // A run that is slow already cannot be compared with a larger one, so that starts from a small size.
    let (mut size, mut last) =
        if time >= SLOW { (SMALLEST_SIZE, None) } else { (2 * size, Some(time)) };
    while size * candidate.pump.step() <= LONGEST_INPUT {
        let Some(time) = time_at(size)? else { break };
        match last {
            Some(last) if time >= SLOW && time >= last * FACTOR => return Ok(Some(size)),
            Some(last) if last >= MEASURABLE && time < last * 5 / 2 => break,
            _ if time >= LIMIT => break,
            _ => {}
        }
        (size, last) = (2 * size, Some(time));
    }
    Ok(None)
}

/// Removes the parts that do not repeat, where the input is about as slow without them.
fn shrink<M: Meter>(
    meter: &mut M,
    mut best: Candidate<M::Site>,
    size: usize,
) -> Result<Candidate<M::Site>> {
    for index in (0..best.pump.0.len()).rev() {
        let mut shorter = best.clone();
        if let Part::Once(text) = shorter.pump.0.remove(index)
            && text.len() > SHORT_PART
        {
            match meter.measure(&[(&shorter, size)])?.pop() {
                Some(Cost::TooLong) => best = shorter,
                Some(Cost::Took(time)) if time >= SLOW => best = shorter,
                _ => {}
            }
        }
    }
    Ok(best)
}

/// Has the gate confirm each candidate that [`search`] found, and adds it to the results.
pub fn submit<M: Meter>(
    meter: &M,
    found: Vec<(Candidate<M::Site>, usize)>,
    project: &Arc<dyn Project>,
    context: &SearchContext,
    results: &mut Results,
) -> Result<()> {
    let until = context.finish_by();
    let mut has_repeated = false;
    for (candidate, size) in found {
        if (has_repeated && !candidate.is_distinct) || !results.is_new(&dedup_key(&candidate.dedup))
        {
            continue;
        } else if Instant::now() >= until {
            results.note_missing(
                "there was no time to confirm that its time grows faster than its input",
            );
            break;
        }
        let write_up =
            WriteUp { dedup: Some(candidate.dedup.clone()), ..meter.write_up(&candidate, size)? };
        let before = results.candidates();
        match write_up.confirm(project, context)? {
            // Slow code is located only by its function, which may run several slow patterns.
            Ok(write_up) if candidate.is_distinct => {
                results.submit(WriteUp { known_key: None, ..write_up })?
            }
            Ok(write_up) => results.submit(write_up)?,
            Err(why) => results.put_aside(format!("it is slow on some long input, but {why}")),
        }
        has_repeated |= results.candidates() == before || candidate.is_distinct;
    }
    Ok(())
}

/// Describes time that grows too fast. The reproducer's files are still to be added.
pub fn write_up(subject: String, size: usize, toolchain: Toolchain) -> WriteUp {
    let hang = WriteUp::new(Failure::new(FailureKind::Hang, "", ""), subject, "", toolchain);
    let mut write_up = WriteUp {
        class: CLASS.to_owned(),
        invariant: format!("the time that {} takes grows no faster than its input", hang.subject),
        cause: "takes time that grows faster than its input".to_owned(),
        success: "twice the input takes nearly three times as long or more, and over a second"
            .to_owned(),
        trigger: Some(Trigger::Data),
        ..hang
    };
    (write_up.spec.expect, write_up.spec.args) = (Expect::Growth, vec![size.to_string()]);
    write_up
}

#[test]
fn quadratic_and_exponential_costs_are_found_and_a_slow_linear_one_is_not() {
    struct Formula;
    impl Meter for Formula {
        type Site = fn(f64) -> f64;

        fn measure(&mut self, runs: &[(&Candidate<Self::Site>, usize)]) -> Result<Vec<Cost>> {
            let cost =
                |(one, size): &(&Candidate<Self::Site>, usize)| match (one.site)(*size as f64) {
                    seconds if seconds < LIMIT.as_secs_f64() => {
                        Cost::Took(Duration::from_secs_f64(seconds))
                    }
                    _ => Cost::TooLong,
                };
            Ok(runs.iter().take(2).map(cost).collect())
        }

        fn write_up(&self, candidate: &Candidate<Self::Site>, size: usize) -> Result<WriteUp> {
            Ok(write_up(candidate.dedup.clone(), size, Toolchain::Command))
        }
    }
    let costs: [(&str, <Formula as Meter>::Site); 6] = [
        ("linear", |size| size * 5e-6),
        ("slow and linear", |size| size * 1e-4),
        ("quadratic", |size| size * size * 5e-10),
        ("sorting", |size| size * size.ln() * 1e-6),
        ("exponential", |size| size.exp2() * 1e-8),
        ("always slow", |_| 1.0),
    ];
    let candidates = costs.map(|(name, site)| Candidate {
        site,
        pump: Pump::repeating("", "a", ""),
        dedup: name.into(),
        is_distinct: false,
    });
    let (scale, until) =
        (Scale { length: 4000, depth: 0, margin: 8 }, Instant::now() + Duration::from_hours(1));
    let found = search(&mut Formula, &candidates, scale, until).unwrap();
    let found = Vec::from_iter(found.iter().map(|(one, size)| (&*one.dedup, *size)));
    assert_eq!(found, [("exponential", 256), ("quadratic", 128_000)]);
}
