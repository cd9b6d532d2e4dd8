//! Finds the function that loops, from how often each line ran under two limits on gas.
//!
//! A trace of every step would take gigabytes. With more gas, the function that holds the loop runs more
//! lines but is not called more often, unlike the functions that it calls.

use std::collections::BTreeMap;

use super::free_functions::original_name;
use super::layout::Layout;
use crate::toolchain::frame::{Frame, Owner};

/// Execution counts for each of the target's functions, by file, first line and name.
#[derive(Default)]
pub struct Counts(BTreeMap<(String, u32, String), Count>);

#[derive(Clone, Copy, Default)]
struct Count {
    calls: u64,
    /// The total number of times that its lines ran.
    lines_run: u64,
}

impl Counts {
    /// Parses forge's LCOV report, in which each function's `FN` is followed by its `FNDA`.
    pub fn from_lcov(lcov: &str, layout: &Layout) -> Self {
        let mut counts = Self::default();
        for record in lcov.split("end_of_record") {
            let values =
                |key: &'static str| record.lines().filter_map(move |it| it.strip_prefix(key));
            let pairs = |key| values(key).filter_map(|value| value.split_once(','));
            let Some(file) = values("SF:").find(|file| layout.owner_of(file) == Owner::Target)
            else {
                continue;
            };
            let mut functions = BTreeMap::new();
            for ((line, name), (calls, _)) in pairs("FN:").zip(pairs("FNDA:")) {
                let count = Count { calls: calls.parse().unwrap_or(0), lines_run: 0 };
                functions.insert(line.parse::<u32>().unwrap_or(0), (name, count));
            }
            for (line, times) in pairs("DA:") {
                let holder = functions.range_mut(..=line.parse::<u32>().unwrap_or(0)).next_back();
                if let Some((_, (_, count))) = holder {
                    count.lines_run = count.lines_run.saturating_add(times.parse().unwrap_or(0));
                }
            }
            for (line, (name, count)) in functions {
                // Strip the number that forge appends to an overload's name.
                let name = name
                    .trim_end_matches(|c: char| c.is_ascii_digit())
                    .strip_suffix('.')
                    .unwrap_or(name);
                counts.0.insert((file.to_owned(), line, original_name(name).to_owned()), count);
            }
        }
        counts
    }

    pub fn has_call(&self) -> bool {
        self.0.iter().any(|((.., name), count)| count.calls > 0 && !name.ends_with(".constructor"))
    }

    /// The function that holds the loop, or `None` if the loop is not in the target.
    pub fn looping(&self, with_less_gas: &Self) -> Option<Frame> {
        let growth = self.0.iter().filter_map(|(function, more)| {
            let less = with_less_gas.0.get(function).filter(|less| less.calls == more.calls)?;
            Some((more.lines_run.checked_sub(less.lines_run).filter(|added| *added > 0)?, function))
        });
        let (_, (file, _, function)) = growth.max()?;
        let (file, function) = (file.clone(), function.clone());
        Some(Frame { owner: Owner::Target, function, file, line: None })
    }
}

#[test]
fn a_loop_is_in_the_function_that_runs_longer_and_is_called_no_more_often() {
    let counts = |outer_calls: u32, turns: u32| {
        Counts::from_lcov(
            &format!(
                "SF:src/L.sol\nDA:1,{outer_calls}\nFN:1,L.outer.1\nFNDA:{outer_calls},L.outer.1\nDA:2,{turns}\n\
             DA:5,{turns}\nFN:5,L.inner\nFNDA:{turns},L.inner\nDA:6,{turns}\nend_of_record\n"
            ),
            &Layout::default(),
        )
    };
    assert_eq!(counts(1, 900).looping(&counts(1, 600)).unwrap().function, "L.outer");
    assert!(counts(90, 900).looping(&counts(60, 600)).is_none());
    assert!(counts(1, 900).looping(&counts(1, 900)).is_none());
}
