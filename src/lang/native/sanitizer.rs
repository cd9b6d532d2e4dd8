//! Reads AddressSanitizer's report. It is read from a file, since a program could print a fake report.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::Symbols;
use crate::base::files;
use crate::base::text::pattern;
use crate::sandbox::{Job, MIB};
use crate::toolchain::frame::{self, Frame, Owner};
use crate::toolchain::{Failure, FailureKind, Launch};

const REPORT: &str = "sanitizer";
const FRAMES_SHOWN: usize = 8;

static SUMMARY: LazyLock<Regex> = LazyLock::new(|| pattern(r"SUMMARY: AddressSanitizer: ([\w-]+)"));
static FRAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s+#\d+ 0x\w+ +\((.*?)\+0x([0-9a-f]+)\)"));

pub fn equip(job: Job, launch: &Launch) -> Job {
    let log = launch.traces.join(REPORT);
    let options = format!("log_path='{}':symbolize=0:detect_leaks=0", log.display());
    // The shadow memory reserves terabytes of address space. The limit on the whole job still holds.
    job.env("ASAN_OPTIONS", options).env_remove("STAKEOUT_PROBE").memory(u64::MAX)
}

/// Returns the failure, and the report with its addresses resolved to source lines.
pub fn read(traces: &Path, symbols: &Symbols, is_caller_safe: bool) -> Option<(Failure, String)> {
    let names =
        fs::read_dir(traces).ok()?.flatten().flat_map(|file| file.file_name().into_string());
    let name = names.filter(|name| name.starts_with(REPORT)).min()?;
    let report =
        String::from_utf8_lossy(&files::read_inside(traces, &name, MIB).ok()?).into_owned();
    let error = SUMMARY.captures(&report)?[1].to_owned();

    // Split the report into stacks, each with the title line above it.
    let mut parts: Vec<(&str, Vec<Frame>)> = Vec::new();
    for line in report.lines().take_while(|line| !line.starts_with("SUMMARY")) {
        match (FRAME.captures(line), parts.last_mut()) {
            (Some(frame), Some((_, stack))) => {
                let offset = u64::from_str_radix(&frame[2], 16).unwrap_or_default();
                stack.extend(symbols.frames_in(Path::new(&frame[1]), offset));
            }
            _ => parts.push((line, Vec::new())),
        }
    }
    let mut stacks = parts.iter().filter(|(_, stack)| !stack.is_empty());
    let is_freed_by_caller = stacks
        .clone()
        .any(|(title, stack)| title.starts_with("freed by") && frame::innermost(stack).is_none());
    let is_in_target = |(_, stack): &&(&str, Vec<Frame>)| frame::innermost(stack).is_some();
    let guilty = match is_caller_safe {
        true => stacks.find(is_in_target),
        false => stacks.next().filter(|_| !is_freed_by_caller),
    };
    let guilty = guilty.map_or(&[][..], |(_, stack)| stack);

    let mut text = String::new();
    for (line, stack) in &parts {
        text += &format!("\n{line}");
        for frame in stack.iter().filter(|frame| frame.owner != Owner::Library).take(FRAMES_SHOWN) {
            text += &format!("\n    {}", frame.location());
        }
    }
    text += &format!("\nSUMMARY: AddressSanitizer: {error}");
    Some((symbols.roots().place(Failure::new(FailureKind::Unsound, error, ""), guilty), text))
}
