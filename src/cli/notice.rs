//! Prints what an operation reports while it is under way.

use super::console;
use crate::base::text::count;
use crate::ops::{BisectStep, Notice};
use crate::report;

const PATHS_SHOWN: usize = 10;

pub fn show(notice: Notice) {
    match notice {
        Notice::Absent(files) => {
            for gap in report::by_reason(&files.iter().cloned().collect()) {
                let paths = report::some_of(gap.what.iter().map(String::as_str), PATHS_SHOWN);
                console::say(&format!("warning: the audit lacks {paths}: {}", gap.why));
            }
        }
        Notice::Building(target) => console::say(&format!("Building {target}")),
        Notice::PreparingFuzzer => {
            console::say("Preparing the fuzzer (up to half a minute the first time)")
        }
        Notice::Judging(findings) => {
            console::say(&format!("Judging {}", count(findings, "finding", "findings")))
        }
        Notice::OtherVersion { tool, pinned, here } => console::say(&format!(
            "warning: the target was pinned with {tool} {pinned}, and this is {here}"
        )),
        Notice::Bisected(BisectStep { commit, mark, verdict, reason }) => {
            let reason = reason.map_or(verdict.to_string(), |reason| reason.to_string());
            console::say(&format!("{commit:.12}  {mark:<5} {reason}"));
        }
        Notice::TrimmingBundle => console::say("Running the bundle, to see which files it needs"),
    }
}
