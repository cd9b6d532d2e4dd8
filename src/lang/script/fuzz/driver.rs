//! Runs a language's fuzzing driver in the sandbox. The driver reads one request, and writes one event per
//! line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::catalogue::Catalogue;
use super::change::usage::{SourceText, Usage};
use super::value::{Case, Name};
use crate::base::{files, text};
use crate::lang::script::Scripted;
use crate::record::{self, FailureKind, Note, SourceFrame};
use crate::sandbox::{End, Finished, MIB, Sandbox};
use crate::toolchain::Blocked;
use crate::toolchain::built::cached;

const FOLDER: &str = "stakeout_fuzz";
const CATALOGUE: &str = "catalogue.json";
const USAGE: &str = "usage.json";
/// How many times a replay is restarted if cases keep killing its process.
const MOST_STARTS: usize = 3;
const LISTING_TIME: Duration = Duration::from_mins(10);
const LARGEST_ANSWER: u64 = 64 * MIB;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Catalogue(Json),
    Example(Case),
    Pattern(SourceText),
    Option(SourceText),
    /// A case that reached new code.
    Kept(Case),
    /// The first case in which a function returned normally. That function is its last call.
    Harmless(Case),
    Suspect {
        case: Case,
        failure: Failure,
    },
    Aside(Note),
    Unfinished(String),
    Progress(Progress),
    Replayed(Replayed),
    /// A test cannot be loaded, or fails because of its own bug.
    Broken(String),
    Falsified(Falsified),
}

#[derive(Default, Deserialize)]
pub struct Progress {
    pub executions: u64,
    /// The executions in which no call failed or was rejected.
    pub passes: u64,
    pub edges: u64,
    pub lines: BTreeMap<String, Vec<u32>>,
    pub growing: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Replayed {
    pub failure: Option<Failure>,
    pub refused: bool,
    /// Whether the target's own code rejected the input on purpose.
    pub deliberate: bool,
    /// What had to be done with each call's result for its code to run.
    pub uses: Vec<Use>,
    /// The number of coverage points that the case reached.
    pub reach: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Use {
    Plain,
    Drain,
    Await,
}

/// A property test's failure, with the files that repeat it.
#[derive(Deserialize)]
pub struct Falsified {
    pub file: String,
    pub test: String,
    pub failure: Failure,
    pub calls: Vec<String>,
    pub entry: String,
    pub files: BTreeMap<String, String>,
    /// The engine's packages that those files import.
    pub needs: Vec<String>,
}

/// A failure as a driver reports it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub kind: Kind,
    /// The name of the exception or the signal.
    pub name: String,
    pub message: String,
    pub file: String,
    pub function: String,
    pub line: Option<u32>,
    /// The code on that line, with single spaces.
    pub text: String,
    /// Why a plain audit would set this failure aside. The driver reports such a failure only under
    /// `--diff`.
    pub excuse: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Exception,
    RoundTrip,
    /// An id generator returned the same id twice.
    Repeats,
    Falsified,
    Signal,
    Overflow,
    Hang,
    Memory,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "of", rename_all = "snake_case")]
pub enum Oracle {
    None,
    /// The named function must undo the call.
    RoundTrip(Name),
    /// Each case gets fresh modules, and these functions must still return distinct ids after it.
    State(Vec<Name>),
}

impl Kind {
    /// Whether a failure of this kind takes a long time to reproduce.
    pub fn is_slow(self) -> bool {
        matches!(self, Self::Hang | Self::Memory)
    }
}

impl Failure {
    /// Converts to the form in which failures are compared. A wrong result becomes an exception named after
    /// its class.
    pub fn record(&self) -> record::Failure {
        let (kind, error) = match self.kind {
            Kind::Exception => (FailureKind::Exception, &*self.name),
            Kind::Signal => (FailureKind::Signal, &*self.name),
            Kind::Overflow => (FailureKind::StackOverflow, ""),
            Kind::Hang => (FailureKind::Hang, ""),
            Kind::Memory => (FailureKind::Memory, ""),
            Kind::RoundTrip | Kind::Repeats | Kind::Falsified => {
                (FailureKind::Exception, self.class())
            }
        };
        let Self { file, function, text, line, .. } = self.clone();
        let frames = vec![SourceFrame { file, function, text, line }];
        record::Failure { frames, ..record::Failure::new(kind, error, &self.message) }
    }
}

pub struct Driver<'a> {
    pub project: &'a dyn Scripted,
    pub sandbox: &'a Sandbox,
    sources: &'static [(&'static str, &'static str)],
    /// Where the target's catalogue is kept, once it has been made.
    listing: Option<PathBuf>,
    /// Whether this is a search under `--diff`. The driver then also reports failures that it would
    /// excuse, so that they can be tried on the base revision.
    compares: bool,
}

pub struct Answer {
    pub events: Vec<Event>,
    pub finished: Finished,
    /// The last case that the driver started.
    pub current: Option<Case>,
}

/// The optional inputs of a run: a suite's files, and a mutated file's path and contents.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    pub suite: Option<&'a crate::record::Files>,
    pub change: Option<(&'a str, &'a str)>,
}

impl<'a> Driver<'a> {
    /// Opens the driver and reads the target's catalogue, which is made once per machine.
    pub fn open(
        project: &'a dyn Scripted,
        sandbox: &'a Sandbox,
        compares: bool,
    ) -> Result<(Self, Catalogue)> {
        let sources = project.runtime().driver;
        let driver = Self { project, sandbox, sources, listing: None, compares };
        let root = project.stage(sandbox, sandbox.scratch()?.path(), None)?.root;
        let root = root.to_string_lossy();
        let key: Vec<&str> = sources.iter().map(|(_, text)| *text).chain([&*root]).collect();
        let folder = cached("catalogue", &key, sandbox, |folder| driver.list(folder))?;
        let listed = files::read_inside(&folder, CATALOGUE, LARGEST_ANSWER)?;
        let catalogue = serde_json::from_slice(&listed).context("cannot read the target's API")?;
        Ok((Self { listing: Some(folder), ..driver }, catalogue))
    }

    /// A driver for another revision that uses this revision's catalogue. That revision is built on its
    /// first run.
    pub fn of_revision(&self, project: &'a dyn Scripted) -> Self {
        Self { project, listing: self.listing.clone(), ..*self }
    }

    pub fn engine(&self) -> String {
        match self.compares {
            true => concat!("stakeout ", env!("CARGO_PKG_VERSION")).to_owned(),
            false => self.project.engine_name(),
        }
    }

    /// What the target's code, tests and docs show of its inputs. It is read once per machine.
    pub fn usage(&self) -> Result<Usage> {
        let listing = self.listing.as_deref().unwrap_or(Path::new("")).to_string_lossy();
        let folder = cached("usage", &[&listing], self.sandbox, |folder| {
            let answer = self.run(json!({"mode": "usage"}), LISTING_TIME, Extras::default())?;
            if let Some(why) = answer.complaint() {
                bail!("cannot read the target's examples: {why}");
            }
            files::write(&folder.join(USAGE), serde_json::to_vec(&Usage::gather(answer.events))?)
        })?;
        let kept = files::read_inside(&folder, USAGE, LARGEST_ANSWER)?;
        serde_json::from_slice(&kept).context("cannot read the target's examples")
    }

    fn list(&self, folder: &Path) -> Result<()> {
        let modules = (self.project.runtime().modules)(self.project.checkout());
        let request = json!({"mode": "catalogue", "modules": modules});
        let Answer { events, finished, .. } = self.run(request, LISTING_TIME, Extras::default())?;
        match events.into_iter().next() {
            Some(Event::Catalogue(listed)) => {
                files::write(&folder.join(CATALOGUE), listed.to_string())
            }
            _ => Err(Blocked::does_not_build(format!(
                "the program that lists the target's functions {}:\n{}",
                finished.end,
                text::clip(&finished.stderr, 2000)
            ))),
        }
    }

    pub fn run(&self, mut request: Json, time: Duration, extras: Extras) -> Result<Answer> {
        let (home, out) = (self.sandbox.scratch()?, self.sandbox.scratch()?);
        let (home, out) = (home.path(), out.path());
        let stage = self.project.stage(self.sandbox, home, extras.change)?;
        for (name, source) in self.sources {
            files::write(&home.join(FOLDER).join(name), source)?;
        }
        request["folder"] = json!(stage.root);
        if let Some(suite) = extras.suite {
            crate::gate::write_folder(&home.join("suite"), suite)?;
            request["folder"] = json!(home.join("suite"));
        }
        let package = self.project.package();
        request["import_root"] = json!(stage.root.join(&package.path));
        request["compares"] = json!(self.compares);
        request["root"] = json!(stage.root);
        request["package"] = json!(package.name);
        request["catalogue"] = json!(self.listing.as_ref().map(|folder| folder.join(CATALOGUE)));
        files::write(&out.join("request.json"), request.to_string())?;

        let job = (self.project.runtime().start_driver)(stage.job, home, FOLDER);
        let job = self.listing.iter().fold(job, |job, folder| job.read(folder));
        let mut finished = self.sandbox.run(&job.arg(out).write(out).time(time).counted())?;
        let read = |name| {
            let bytes = files::read_inside(out, name, LARGEST_ANSWER).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let tidy = |text: &str| {
            let folders = [&stage.root, &home.join("suite"), home, out];
            let strip =
                |text: String, folder: &&Path| text.replace(&format!("{}/", folder.display()), "");
            folders.iter().fold(text.to_owned(), strip)
        };
        finished.stderr = tidy(&finished.stderr);
        Ok(Answer {
            events: tidy(&read("events.jsonl")).lines().flat_map(serde_json::from_str).collect(),
            current: read("current.json").lines().take(1).flat_map(serde_json::from_str).next(),
            finished,
        })
    }

    /// Replays cases and returns their outcomes, as far as the driver got. It stops at a case that fails as
    /// `how.wanted` does.
    pub fn replay(&self, cases: &[Case], how: &Replay) -> Result<Vec<Replayed>> {
        self.replay_once(cases, how, false)
    }

    /// Runs the driver once. Node runs `untimed` calls much faster, but a slow one then kills the process
    /// with no answer.
    fn replay_once(&self, cases: &[Case], how: &Replay, untimed: bool) -> Result<Vec<Replayed>> {
        if cases.is_empty() {
            return Ok(Vec::new());
        }
        let request = json!({
            "mode": "replay", "cases": cases, "oracle": how.oracle, "wanted": how.wanted,
            "patience": how.patience.as_secs_f64(), "traces": how.traces, "untimed": untimed,
        });
        let answer = self.run(request, how.time, Extras::default())?;
        let fatal_failure = answer.fatal_failure().filter(|_| !untimed);
        let replayed = answer.events.into_iter().filter_map(|event| match event {
            Event::Replayed(replayed) => Some(replayed),
            _ => None,
        });
        let last =
            fatal_failure.map(|failure| Replayed { failure: Some(failure), ..Replayed::default() });
        Ok(replayed.chain(last).take(cases.len()).collect())
    }

    /// Like [`Self::replay`], but it goes on after a case that ends the process.
    pub fn replay_all(&self, cases: &[Case], how: &Replay) -> Result<Vec<Replayed>> {
        let mut answers = self.replay_once(cases, how, self.compares)?;
        for _ in 0..MOST_STARTS {
            let more = self.replay(&cases[answers.len()..], how)?;
            if more.is_empty() {
                break;
            }
            answers.extend(more);
        }
        Ok(answers)
    }
}

pub struct Replay<'a> {
    pub oracle: &'a Oracle,
    pub wanted: Option<&'a Failure>,
    /// The CPU time limit for one call.
    pub patience: Duration,
    pub time: Duration,
    /// Whether `reach` is measured.
    pub traces: bool,
}

impl Answer {
    /// The failure with which the current case killed the process, if it did.
    pub fn fatal_failure(&self) -> Option<Failure> {
        let function = self.current.as_ref()?.last()?.name.to_string();
        let (kind, name) = match self.finished.end {
            End::TimedOut => (Kind::Hang, ""),
            End::TooMuchMemory(_) => (Kind::Memory, ""),
            // When V8 runs out of memory, it aborts with a message that has this word.
            End::Exited(129..) if self.finished.stderr.contains("JavaScript") => (Kind::Memory, ""),
            End::Exited(status) => match status - 128 {
                libc::SIGVTALRM => (Kind::Hang, ""),
                libc::SIGSEGV => (Kind::Signal, "SIGSEGV"),
                libc::SIGABRT => (Kind::Signal, "SIGABRT"),
                libc::SIGFPE => (Kind::Signal, "SIGFPE"),
                _ => return None,
            },
            _ => return None,
        };
        Some(Failure { kind, name: name.to_owned(), function, ..Failure::default() })
    }

    /// Why the driver exited abnormally, if it did.
    pub fn complaint(&self) -> Option<String> {
        let Finished { end, stderr, .. } = &self.finished;
        let last = text::one_line(stderr.trim().lines().last().unwrap_or_default(), 200);
        (!self.finished.succeeded()).then(|| format!("the search {end} {last}").trim().to_owned())
    }
}

impl Replayed {
    pub fn passed(&self) -> bool {
        self.failure.is_none() && !self.refused
    }

    /// Whether the replay got as far as the case's last call. If the process died, it is assumed to have.
    pub fn is_at_end_of(&self, case: &Case) -> bool {
        self.uses.is_empty() || self.uses.len() == case.len()
    }

    pub fn fails_as(&self, wanted: &Failure) -> bool {
        !self.refused
            && self
                .failure
                .as_ref()
                .is_some_and(|own| own.record().identity() == wanted.record().identity())
    }
}
