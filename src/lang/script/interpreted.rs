//! Runs a Python or Node program under its probe, which writes one JSON object per event.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::{Runtime, misuse};
use crate::base::files;
use crate::record::Reason;
use crate::sandbox::{End, Finished, Job, MIB, Sandbox};
use crate::toolchain::frame::{self, Frame, Owner, Roots};
use crate::toolchain::program::TRACE;
use crate::toolchain::{Failure, FailureKind, Launch, Program, Refusal, Run, signal};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    /// `exception`, `overflow`, `memory`, `signal`, `sample`, `load`, `reached`, `timer` or `call`.
    pub event: String,
    /// An exception's type. For `load`, the file that could not be loaded, or that asked for one
    /// that is missing.
    pub name: String,
    /// An exception's message.
    pub message: String,
    /// The exception's type and message, as the runtime prints them.
    pub text: String,
    /// Whether the exception came from a `raise` or `throw`, and not from a failed operation.
    pub is_raised: bool,
    /// The names of the exception's class and its ancestors, most derived first.
    pub types: Vec<String>,
    /// For `call`, the function's documentation.
    pub docs: String,
    /// For `call`, how an argument differs from its declared type, if one does.
    pub mistyped: String,
    /// File, function and line, innermost first.
    pub frames: Vec<(String, String, Option<u32>)>,
}

/// Lets a job read the declared types of an entry point. `None` if there are none to read.
type EquipForTypes = dyn Fn(&Sandbox, Job, &str) -> Result<Option<Job>> + Sync;

pub struct Interpreted {
    pub runtime: &'static Runtime,
    pub equip_for_types: Box<EquipForTypes>,
    pub roots: Roots,
    pub start: Box<dyn Fn(&Launch) -> Job + Sync>,
    /// Reads the events that the runtime wrote in its own format.
    pub more_events: fn(&Path) -> Vec<Event>,
}

impl Interpreted {
    fn events(&self, traces: &Path) -> Vec<Event> {
        let bytes = files::read_inside(traces, TRACE, 16 * MIB).unwrap_or_default();
        let lines = bytes.split(|byte| *byte == b'\n');
        lines.flat_map(serde_json::from_slice).chain((self.more_events)(traces)).collect()
    }

    fn frames(&self, event: &Event) -> Vec<Frame> {
        event
            .frames
            .iter()
            .map(|(file, function, line)| self.frame(file, function, *line))
            .collect()
    }

    /// Node's dependencies are installed inside the target's folder, at any depth.
    fn frame(&self, path: &str, function: &str, line: Option<u32>) -> Frame {
        let frame = self.roots.frame(path, function, line);
        match frame.owner == Owner::Target && frame.file.contains("/node_modules/") {
            true => Frame { owner: Owner::Library, file: path.to_owned(), ..frame },
            false => frame,
        }
    }

    /// Builds the run, with the failure that ended it unless the program exited by its own choice.
    fn read_run(&self, finished: Finished, events: &[Event]) -> Run {
        let (end, run) = (finished.end, Run::new(self.roots.tidy(finished), None));
        let last = |names: &[&str]| events.iter().rfind(|event| names.contains(&&*event.event));
        let status = match end {
            End::TimedOut => {
                let samples = events.iter().filter(|event| event.event == "sample");
                let stack = frame::looping(samples.map(|event| self.frames(event)));
                return Run {
                    failure: Some(self.place(Failure::new(FailureKind::Hang, "", ""), &stack)),
                    ..run
                };
            }
            End::Exited(status @ 1..) => status,
            _ => return run,
        };
        let signal = signal::names(status - 128);
        let event = match signal {
            Some(_) => last(&["signal", "memory"]),
            None => last(&["exception", "overflow", "memory"]),
        };
        let Some(event) = event else { return run };
        let (kind, error) = match (event.event.as_str(), signal) {
            ("memory", _) => (FailureKind::Memory, ""),
            ("overflow", _) => (FailureKind::StackOverflow, ""),
            (_, Some((name, _))) => (FailureKind::Signal, name),
            _ => (FailureKind::Exception, event.name.as_str()),
        };
        let stack = self.frames(event);
        let mut failure =
            self.place(Failure::new(kind, error, self.roots.tidy_text(&event.message)), &stack);
        let raiser = stack.first().filter(|_| event.is_raised).map(|frame| frame.owner);
        // Test libraries raise from their own frames. pytest's `fail` raises `Failed`.
        let is_assertion = error.contains("Assertion") || error == "Failed";
        // JavaScript's test libraries throw a plain `Error`, and a thrown value that is not an `Error` has
        // no stack.
        let is_thrown_check = event.is_raised
            && stack
                .first()
                .is_none_or(|frame| error == "Error" && frame.file.contains("/node_modules/"));
        let is_check = is_assertion || is_thrown_check || raiser == Some(Owner::Caller);
        failure.is_deliberate =
            kind == FailureKind::Exception && raiser == Some(Owner::Target) && !is_assertion;
        Run {
            error_text: Some(self.roots.tidy_text(&event.text)).filter(|text| !text.is_empty()),
            is_accident: failure.frames.is_empty() && !is_check,
            failure: Some(failure),
            ..run
        }
    }

    /// Locates a failure. These stacks lose no frames to tail calls, so the outermost target frame is the
    /// entry point.
    fn place(&self, failure: Failure, stack: &[Frame]) -> Failure {
        let mut failure = self.roots.place(failure, stack);
        if stack.iter().any(|frame| frame.owner == Owner::Caller) && failure.entry.is_none() {
            failure.entry = frame::inside_target(stack).last().map(Frame::as_entry);
        }
        failure
    }
}

impl Program for Interpreted {
    fn job(&self, launch: &Launch) -> Result<Job> {
        Ok((self.start)(launch).args(&launch.input.args))
    }

    fn observe(&self, finished: Finished, traces: &Path) -> Result<Run> {
        let events = self.events(traces);
        let mut run = self.read_run(finished, &events);
        run.misuse = misuse::of_timer(&events);
        if let Some(load) =
            events.iter().rfind(|event| event.event == "load" || event.event == "unexported")
        {
            let output = run.output();
            run.refusal =
                Some(match (load.event.as_str(), self.roots.frame(&load.name, "", None).owner) {
                    ("unexported", Owner::Caller) => Refusal::new(
                        Reason::PrivateAccess,
                        "it imports what the package does not export",
                        output,
                    ),
                    (_, Owner::Caller) => Refusal::does_not_build(output),
                    _ => Refusal::new(
                        Reason::TargetDoesNotBuild,
                        "the target cannot be loaded",
                        output,
                    ),
                });
        }
        Ok(run)
    }

    fn misuse(
        &self,
        sandbox: &Sandbox,
        launch: &Launch,
        failure: &Failure,
    ) -> Result<Option<String>> {
        let Some(entry) = &failure.entry else { return Ok(None) };
        let Some(job) = (self.equip_for_types)(sandbox, self.job(launch)?, entry)? else {
            return Ok(None);
        };
        sandbox.run(&job.env(misuse::ENTRY_VARIABLE, entry))?;
        Ok(misuse::of_call(self.runtime, failure, &self.events(launch.traces)))
    }

    fn reaches_target(&self, sandbox: &Sandbox, launch: &Launch) -> Result<bool> {
        sandbox.run(&self.job(launch)?.env("STAKEOUT_PROBE_REACH", "1"))?;
        Ok(self.events(launch.traces).iter().any(|event| event.event == "reached"))
    }
}
