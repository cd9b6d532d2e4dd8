//! Replays cases, and describes how they fail.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::binary::{Binary, Ran};
use super::case::Case;
use super::listing::Target;
use super::source;
use crate::base::text;
use crate::fuzz::{Fault, Limits, WriteUp};
use crate::lang::go::traceback;
use crate::record::{Failure, FailureKind, Id, Location, Toolchain};
use crate::sandbox::End;
use crate::toolchain::{CONTROL_MEMORY, SEARCH_MEMORY};

/// How `support/reproducer/fuzzing.go` starts the message of a failed check.
const FAILED_CHECK: &str = "the fuzz test fails";
const REPLAY_TIME: Duration = Duration::from_mins(2);

pub enum Ending {
    /// It holds whether the entry point was called.
    Returned(bool),
    Failed(Box<Crash>),
}

#[derive(Clone)]
pub struct Crash {
    pub failure: Failure,
    /// Whether the entry point had been called. If not, a constructor failed.
    pub is_reached: bool,
    /// Where a fuzz test's own check failed, if that is the failure.
    pub check: Option<Location>,
    callee: String,
    dedup: String,
}

impl Binary<'_> {
    /// Runs cases in order, up to one that ends the process.
    pub fn run_cases(&self, cases: &[Case], limits: Limits) -> Result<Ran> {
        let plan = json!({"Mode": "replay", "Cases": cases, "TimeoutMilliseconds": limits.timeout.as_millis()});
        let memory = if limits.has_little_memory { CONTROL_MEMORY } else { SEARCH_MEMORY };
        self.run(plan, REPLAY_TIME, |job| job.memory(memory))
    }

    /// Like [`Self::run_cases`], and says how each case ended.
    pub fn replay(&self, cases: &[Case], limits: Limits) -> Result<Vec<Ending>> {
        let (ran, roots) = (self.run_cases(cases, limits)?, self.roots());
        let failed =
            |failure, is_reached| Ending::Failed(Box::new(self.crash(failure, is_reached)));
        let endings = ran.records.iter().map(|record| match &*record.event {
            "panicked" => failed(
                traceback::panic(&record.message, &record.texts.concat(), &roots),
                record.is_reached,
            ),
            "hung" => failed(
                traceback::hang(record.texts.iter().map(String::as_str), &roots),
                record.is_reached,
            ),
            _ => Ending::Returned(record.is_reached),
        });
        let mut endings: Vec<Ending> = endings.collect();
        if let (Some((_, is_reached)), End::Exited(status)) = (ran.last, ran.finished.end) {
            let fatal = traceback::failure(&ran.finished, &roots);
            // A goroutine that the last case started may fail after that case has returned.
            if fatal.is_some() {
                endings.truncate((ran.executions as usize).saturating_sub(1));
            }
            if (endings.len() as u64) < ran.executions {
                let exit =
                    Failure::new(FailureKind::Exit, "", format!("exited with status {status}"));
                endings.push(failed(fatal.unwrap_or(exit), is_reached));
            }
        }
        endings.truncate(cases.len());
        Ok(endings)
    }

    /// Replays all cases, in as many processes as that takes. `None` stands for a case that could not be run.
    pub fn replay_all(&self, cases: &[Case], limits: Limits) -> Result<Vec<Option<Ending>>> {
        let mut all = Vec::new();
        while all.len() < cases.len() {
            match self.replay(&cases[all.len()..], limits)? {
                endings if endings.is_empty() => all.push(None),
                endings => all.extend(endings.into_iter().map(Some)),
            }
        }
        Ok(all)
    }

    /// Writes each case's values as Go expressions.
    pub fn render(&self, cases: &[&Case]) -> Result<Vec<Vec<String>>> {
        let plan = json!({"Mode": "render", "Cases": cases, "TimeoutMilliseconds": 1000});
        Ok(self
            .run(plan, REPLAY_TIME, |job| job)?
            .records
            .into_iter()
            .map(|one| one.texts)
            .collect())
    }

    fn crash(&self, failure: Failure, is_reached: bool) -> Crash {
        let check = match (&self.entry.target, failure.outside.first()) {
            (Target::Test(test), Some(frame)) if !traceback::is_accident(&failure) => {
                let mut files = test.files.iter().enumerate();
                let file =
                    files.find(|(index, _)| frame.file.ends_with(&source::file_name(*index)));
                file.map(|(_, file)| Location { file: Some(file.path.clone()), ..frame.location() })
            }
            _ => None,
        };
        let callee = self.entry.name.clone();
        let mut crash = Crash { failure, is_reached, check, callee, dedup: String::new() };
        let digest = Id::of_fields([&crash.cause()]).to_string();
        let name = text::one_line(&crash.callee, 60);
        crash.dedup = format!("{name}:{}:{}", crash.class(), &digest[..8]);
        crash
    }
}

impl Crash {
    /// Whether the target's own code calls `panic` there.
    pub fn is_explicit(&self) -> bool {
        let code = self.failure.frames.first().map_or("", |frame| &frame.text);
        !traceback::is_accident(&self.failure)
            && (code.contains("panic(") || code.contains(".Panic"))
    }

    fn class(&self) -> &'static str {
        let has = |phrase| self.failure.message.contains(phrase);
        match self.failure.kind {
            _ if self.check.is_some() => "wrong-result",
            FailureKind::Hang => "hang",
            FailureKind::Memory => "memory",
            FailureKind::StackOverflow => "recursion",
            FailureKind::Panic if self.is_explicit() => "assertion",
            FailureKind::Panic if has("out of range") => "bounds",
            FailureKind::Panic if has("divide by zero") || has("negative shift") => "arithmetic",
            FailureKind::Panic => "panic",
            _ => "crash",
        }
    }

    /// Describes the failure. The reproducer's files are still to be added.
    pub fn write_up(&self) -> WriteUp {
        let (subject, message) = (format!("`{}`", self.callee), &self.failure.message);
        let mut write_up =
            WriteUp::new(self.failure.clone(), subject, "whatever its input", Toolchain::Go);
        (write_up.class, write_up.dedup) = (self.class().to_owned(), Some(self.dedup.clone()));
        write_up.spec.control_args = Some(vec!["control".to_owned()]);
        match self.failure.kind {
            FailureKind::Panic => write_up.spec.pattern = Some(message_pattern(message)),
            FailureKind::StackOverflow => {
                write_up.spec.pattern = Some("stack overflow".to_owned());
                // Go lets a stack grow to 1 GB.
                write_up.spec.timeout = Some("1m".to_owned());
            }
            _ => {}
        }
        let Some(check) = &self.check else { return write_up };
        let invariant = format!("the fuzz test {} passes for every input", write_up.subject);
        WriteUp {
            cause: format!("fails its check in {check}"),
            success: message.clone(),
            ..write_up.of_wrong_result("property", invariant, message_pattern(message))
        }
    }
}

/// Matches the start of a message, up to where it may quote the input.
fn message_pattern(message: &str) -> String {
    let is_plain = |c: &char| c.is_ascii_alphabetic() || " :".contains(*c);
    let start: String = message.chars().take_while(is_plain).take(60).collect();
    match start.trim_end() {
        start if start.starts_with(FAILED_CHECK) => FAILED_CHECK.to_owned(),
        "" => "panic".to_owned(),
        start => start.to_owned(),
    }
}

impl Fault for Crash {
    fn failure(&self) -> Failure {
        self.failure.clone()
    }

    fn callee(&self) -> &str {
        &self.callee
    }

    fn cause(&self) -> String {
        let place = self.failure.identity().or(self.check.as_ref().map(Location::to_string));
        let stage = if self.is_reached { "from" } else { "before" };
        format!("{} {stage} {}", place.unwrap_or_else(|| self.failure.name()), self.callee)
    }

    fn dedup(&self) -> Option<&str> {
        Some(&self.dedup)
    }
}

impl std::fmt::Display for Crash {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = self.failure.signature().or(self.check.as_ref().map(Location::to_string));
        let parts = [place.unwrap_or_default(), text::one_line(&self.failure.message, 80)];
        formatter.write_str(parts.join(": ").trim_matches([':', ' ']))
    }
}
