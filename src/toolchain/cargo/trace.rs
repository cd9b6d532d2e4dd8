//! Reads what the probe (`support/probe.rs`) wrote while a program ran, and names the failure.

use std::path::Path;
use std::time::Duration;

use super::stack::{Frame, Owner, Symbols};
use crate::base::files;
use crate::record::Location;
use crate::sandbox::{End, Job, MIB};
use crate::toolchain::{Failure, FailureKind};

/// The probe records no more frames than this.
const DEEPEST_STACK: usize = 256;
const PANIC_STATUS: i32 = 101;
const SIGNALS: [(i32, &str); 4] = [(4, "SIGILL"), (6, "SIGABRT"), (8, "SIGFPE"), (11, "SIGSEGV")];

#[derive(Debug, Default)]
pub struct Trace {
    records: Vec<Record>,
}

/// One line: an event, the stack, and fields that depend on the event.
#[derive(Debug)]
struct Record {
    event: String,
    stack: Vec<u64>,
    fields: Vec<String>,
}

impl Trace {
    /// Has the probe write to `file`, and sample the stack if the program is still running after `patience`.
    pub fn request(job: Job, file: &Path, patience: Duration) -> Job {
        job.env("STAKEOUT_PROBE", file)
            .env("STAKEOUT_PROBE_SAMPLE_MS", patience.as_millis().to_string())
    }

    /// A program that wrote no trace has an empty one.
    pub fn read(folder: &Path, name: &str) -> Self {
        let bytes = files::read_inside(folder, name, 8 * MIB).unwrap_or_default();
        let parse = |line: &str| {
            let mut fields = line.split('\t').map(str::to_owned);
            let (event, stack) = (fields.next()?, fields.next()?);
            let addresses = stack.split(' ').filter_map(|hex| u64::from_str_radix(hex, 16).ok());
            Some(Record {
                event,
                stack: addresses.take(DEEPEST_STACK).collect(),
                fields: fields.collect(),
            })
        };
        Self { records: String::from_utf8_lossy(&bytes).lines().filter_map(parse).collect() }
    }

    /// The fields of the last record of an event.
    pub fn last(&self, event: &str) -> Option<&[String]> {
        self.all(event).next_back().map(|record| record.fields.as_slice())
    }

    fn all(&self, event: &str) -> impl DoubleEndedIterator<Item = &Record> {
        self.records.iter().filter(move |record| record.event == event)
    }

    /// The failure that ended the program, if it ended in one and not by its own choice.
    pub fn failure(&self, end: End, symbols: &Symbols) -> Option<Failure> {
        match end {
            End::TimedOut => Some(self.hang(symbols)),
            End::Exited(PANIC_STATUS) => self.panic(symbols),
            End::Exited(129..=192) => self.signal(symbols),
            End::Exited(_) | End::TooMuchOutput => None,
        }
    }

    fn panic(&self, symbols: &Symbols) -> Option<Failure> {
        let describe = |record: &Record| {
            let [file, line, message] = record.fields.as_slice() else { return None };
            let frames = symbols.frames(&record.stack);
            let mut origin = innermost(&frames);
            // The compiler merges panicking paths, so the panic's own line is more exact than the stack's.
            if let Some(file) = symbols.target_file(file) {
                let in_file = frames.iter().find(|frame| frame.file == file && !frame.is_closure());
                let line = line.parse().ok();
                let exact = line.and_then(|line| symbols.function_with(&file, line));
                let symbol = exact.or(in_file.map(|frame| frame.function.clone()));
                origin = Some(Location { file: Some(file), symbol, line });
            }
            Some(Failure { kind: FailureKind::Panic, message: message.clone(), origin })
        };
        let mut panics = self.all("panic").rev();
        let last = describe(panics.next()?)?;
        // `join().unwrap()` passes on the panic of another thread.
        if last.origin.is_none() && last.message.ends_with("Any { .. }") {
            return panics.next().and_then(describe).or(Some(last));
        }
        Some(last)
    }

    fn signal(&self, symbols: &Symbols) -> Option<Failure> {
        let record = self.all("signal").next()?;
        let frames = symbols.frames(&record.stack);
        let passes_through = |name: &str| {
            frames
                .iter()
                .any(|frame| frame.owner == Owner::Library && frame.function.contains(name))
        };
        let number: i32 = record.fields.first()?.parse().ok()?;
        let name = SIGNALS.iter().find(|(known, _)| *known == number)?.1;
        let (kind, origin) = if passes_through("alloc_error") {
            (FailureKind::Memory, innermost(&frames))
        } else if name == "SIGSEGV" && record.stack.len() == DEEPEST_STACK {
            (FailureKind::StackOverflow, recursion(&frames))
        } else if let Some(panic) = self.panic(symbols).filter(|_| passes_through("panic")) {
            return Some(panic);
        } else {
            (FailureKind::Signal, innermost(&frames))
        };
        Some(Failure { kind, message: name.to_owned(), origin })
    }

    /// A loop belongs to the deepest function that every sample of the stack passes through.
    fn hang(&self, symbols: &Symbols) -> Failure {
        let outermost_first = |record: &Record| -> Vec<Frame> {
            let frames = symbols.frames(&record.stack).into_iter().rev();
            frames.filter(|frame| frame.owner != Owner::Library).collect()
        };
        // One guessed frame would be enough to cut the shared part short.
        let is_exact =
            |frames: &Vec<Frame>| frames.last().is_some_and(|frame| frame.line.is_some());
        let mut samples: Vec<Vec<Frame>> = self.all("sample").map(outermost_first).collect();
        if samples.iter().any(is_exact) {
            samples.retain(is_exact);
        }
        let shared = samples.into_iter().reduce(|mut shared, sample| {
            let is_same = |(one, other): &(&Frame, &Frame)| {
                (&one.function, &one.file) == (&other.function, &other.file)
            };
            shared.truncate(shared.iter().zip(&sample).take_while(is_same).count());
            shared
        });
        let frames: Vec<Frame> = shared.into_iter().flatten().rev().collect();
        let origin = innermost(&frames).map(|origin| Location { line: None, ..origin });
        Failure { kind: FailureKind::Hang, message: String::new(), origin }
    }
}

/// Where the target was, unless the calling program's own code was running.
fn innermost(frames: &[Frame]) -> Option<Location> {
    let mut own = frames.iter().filter(|frame| frame.owner != Owner::Library).peekable();
    let first = *own.peek().filter(|frame| frame.owner == Owner::Target)?;
    let named = own.find(|frame| frame.owner == Owner::Target && !frame.is_closure());
    Some(Location { symbol: named.map(|frame| frame.function.clone()), ..first.location() })
}

/// The same member of a recursive cycle, wherever in it the stack ran out.
fn recursion(frames: &[Frame]) -> Option<Location> {
    let cycle = frames[frames.len() / 2..].iter().filter(|frame| frame.owner == Owner::Target);
    let first = cycle.min_by_key(|frame| (frame.is_closure(), &frame.file, &frame.function))?;
    Some(Location { line: None, ..first.location() })
}
