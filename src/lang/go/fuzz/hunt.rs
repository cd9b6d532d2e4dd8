//! Searches one entry point, and supplies what triage needs for its failures.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::binary::{self, Binary};
use super::case::{self, Case};
use super::crash::{Crash, Ending};
use super::excuses::{self, Panic};
use super::listing::{self, Target};
use super::search::{self, Plan, Searched};
use super::{growth, source};
use crate::base::{files, text};
use crate::fuzz::rank::{Cause, Facts};
use crate::fuzz::{
    self, Backend, Excuse, Fault, Limits, OnBase, Replayed, Results, SearchContext, Suspect,
    WriteUp,
};
use crate::lang::go::program;
use crate::lang::go::project::Project;
use crate::record::{FailureKind, Reproducer};
use crate::toolchain::{Blocked, Profile, Refusal, Request};

const REPLAY: Limits = Limits::of(Duration::from_secs(1));
/// The base's limits are far tighter, so that a small rise in cost does not look like a new failure.
const ON_BASE: Limits =
    Limits { has_little_memory: true, ..Limits::of(Duration::from_millis(100)) };
/// How many inputs of each panic are run on the base, since an older bug at the same place may hide a new one.
const MOST_COMPARED: usize = 64;
const TIME_FOR_OLD_FAILURES: Duration = Duration::from_secs(3);

pub struct Hunt<'a> {
    pub binary: Binary<'a>,
    context: &'a SearchContext<'a>,
}

/// The failures of one search.
struct Failures<'a> {
    binary: &'a Binary<'a>,
    /// The same harness on the code before a change.
    base: Option<Binary<'a>>,
    searched: &'a Searched,
    context: &'a SearchContext<'a>,
}

impl<'a> Hunt<'a> {
    pub fn new(binary: Binary<'a>, context: &'a SearchContext<'a>) -> Self {
        Self { binary, context }
    }

    /// The inner error says why nothing was tested.
    pub fn run(
        &self,
        pass: u32,
        until: Instant,
        results: &mut Results,
    ) -> Result<Result<Searched, String>> {
        let (binary, context) = (&self.binary, self.context);
        let stored = context.corpus.iter().filter_map(|bytes| Case::from_bytes(bytes));
        let corpus = stored.filter(|case| case.nested.is_none()).collect();
        let plan = Plan { until, executions: context.executions, pass, seed: context.seed, corpus };
        let searched = match search::run(binary, plan)? {
            Ok(searched) => searched,
            Err(why) => return Ok(Err(why)),
        };
        let most = if context.before.is_some() { MOST_COMPARED } else { 2 };
        let panics = searched.panics.values().flat_map(|cases| fuzz::spread(cases, most));
        let mut cases =
            Vec::from_iter(panics.map(|(_, case)| case).chain(&searched.fatal).cloned());
        cases.extend(growth::search(binary, &searched, pass, context, results)?);
        let before =
            context.before.filter(|_| !cases.is_empty() && binary.package.folder.is_some());
        let project = before.map(|one| Project::open(one.project, one.checkout)).transpose()?;
        let base =
            project.as_ref().map(|project| self.base(project, results)).transpose()?.flatten();
        let failures = Failures { binary, base, searched: &searched, context };
        let suspects = failures.suspects(cases, results)?;
        fuzz::triage(&failures, suspects, TIME_FOR_OLD_FAILURES, context, results)?;
        drop(failures);
        if searched.was_cut_short {
            let why = "its search was cut short by a failure that ends the process, which may hide others";
            if context.before.is_some() {
                results.note_missing(why)
            } else {
                results.note_unfinished(why)
            }
        }
        Ok(match searched.reached {
            0 => Err("no input got past the constructors that its arguments need".to_owned()),
            _ => Ok(searched),
        })
    }

    /// Builds the harness against the code before the change. If the entry point was there and this fails,
    /// a new failure could pass for an old or a deliberate one, so that is noted as missing.
    fn base<'b>(
        &'b self,
        project: &'b Project,
        results: &mut Results,
    ) -> Result<Option<Binary<'b>>> {
        let Binary { sandbox, package, entry, .. } = self.binary;
        let build = || match Binary::alone(project, sandbox, package, entry)? {
            Ok(binary) => Ok(Ok(Some(binary))),
            Err(errors) => {
                let listed = listing::of(project, sandbox)?;
                let was_there =
                    listed.iter().flat_map(|one| &one.entries).any(|one| one.name == entry.name);
                let was_broken = !project.prepared(sandbox)?.broken.is_empty();
                anyhow::Ok(if was_there || was_broken {
                    Err(binary::summary(&errors))
                } else {
                    Ok(None)
                })
            }
        };
        let built =
            build().or_else(|error| error.downcast::<Blocked>().map(|one| Err(one.detail)))?;
        Ok(built.unwrap_or_else(|why| {
            results.note_missing(format!(
                "its failures were not compared with the code before the change: {why}"
            ));
            None
        }))
    }
}

impl Failures<'_> {
    fn suspects(&self, cases: Vec<Case>, results: &mut Results) -> Result<Vec<Suspect<Self>>> {
        let mut suspects = Vec::new();
        let mut endings = self.binary.replay_all(&cases, REPLAY)?.into_iter();
        let mut has_lost_one = false;
        for case in cases {
            match endings.next().flatten() {
                Some(Ending::Failed(fault)) => {
                    suspects.push(Suspect { case, fault: *fault, on_base: OnBase::Unknown });
                }
                // A case that was stopped in the search may only have been near the limit of time or memory.
                Some(Ending::Returned(_)) if self.searched.fatal.contains(&case) => {
                    results
                        .note_unfinished("a failure that ended the search's process did not recur");
                }
                _ => has_lost_one = true,
            }
        }
        if has_lost_one {
            results.note_missing("a panic in the search did not recur in a fresh process");
        }
        let Some(base) = &self.base else { return Ok(suspects) };
        let cases = Vec::from_iter(suspects.iter().map(|one: &Suspect<Self>| one.case.clone()));
        for (suspect, ending) in suspects.iter_mut().zip(base.replay_all(&cases, ON_BASE)?) {
            let now = &suspect.fault;
            suspect.on_base = match ending {
                Some(Ending::Returned(_)) => OnBase::Handled,
                Some(Ending::Failed(old)) if old.cause() == now.cause() => OnBase::FailedAlike,
                // The failing line may have been edited.
                Some(Ending::Failed(old))
                    if old.failure.is_like(&now.failure)
                        && old.failure.message == now.failure.message =>
                {
                    OnBase::FailedAlike
                }
                _ => OnBase::Unknown,
            };
        }
        Ok(suspects)
    }

    /// Whether the caller asked for the time or memory, by passing a large or negative size.
    fn is_requested(&self, suspect: &Suspect<Self>) -> Result<bool> {
        let failure = &suspect.fault.failure;
        let is_size =
            text::pattern("makeslice|growslice|Repeat|too large|Grow").is_match(&failure.message);
        let is_excess = is_size || matches!(failure.kind, FailureKind::Hang | FailureKind::Memory);
        let Some(small) =
            suspect.case.with_small_numbers(&self.searched.kinds).filter(|_| is_excess)
        else {
            return Ok(false);
        };
        Ok(matches!(self.binary.replay(&[small], REPLAY)?.pop(), Some(Ending::Returned(_))))
    }

    /// What a shrunk case depends on.
    fn facts(&self, Suspect { case, fault, .. }: &Suspect<Self>) -> Facts {
        let kinds = &self.searched.kinds;
        let has_only_texts = kinds.iter().all(|kind| case::is_text(kind));
        let cause = match case.text_size(kinds) {
            _ if case.with_small_numbers(kinds).is_some() => Cause::Other,
            _ if !case.long.is_empty() => Cause::Data,
            0 if has_only_texts => Cause::Length,
            0 => Cause::Other,
            _ => Cause::Data,
        };
        let can_refuse = match &self.binary.entry.target {
            Target::Call(call) => call.can_refuse,
            Target::Test(_) => true,
        };
        Facts { kind: fault.failure.kind, cause, is_deliberate: fault.is_explicit(), can_refuse }
    }

    /// Why a reproducer does not build, if it does not.
    fn obstacle(&self, write_up: &WriteUp) -> Result<Option<String>> {
        let Binary { project, sandbox, .. } = self.binary;
        let (scratch, reproducer) =
            (sandbox.scratch()?, &Reproducer::parse(write_up.reproducer()?, "it")?);
        let folder = &scratch.path().join("reproducer");
        reproducer
            .files
            .iter()
            .try_for_each(|(name, text)| files::write(&folder.join(name), text))?;
        let request = Request {
            reproducer,
            profile: Profile::Release,
            patched: None,
            folder,
            scratch: scratch.path(),
        };
        match program::build(project, sandbox, &request) {
            Ok(_) => Ok(None),
            Err(error) => Ok(Some(error.downcast::<Refusal>()?.unless_machine_failed()?.output)),
        }
    }
}

impl Backend for Failures<'_> {
    type Case = Case;
    type Fault = Crash;

    const MOST_SLOW: usize = 4;

    fn replay(&self, cases: &[Case], limits: Limits) -> Result<Vec<Replayed<Self>>> {
        let endings = self.binary.replay(cases, limits)?.into_iter().zip(cases.iter().cloned());
        let replayed = endings.map(|(ending, case)| match ending {
            Ending::Returned(true) => Replayed::Passed(case),
            Ending::Returned(false) => Replayed::Neither,
            Ending::Failed(crash) => Replayed::Failed(case, *crash),
        });
        Ok(replayed.collect())
    }

    fn first_handled(&self, cases: &[Case]) -> Result<Option<usize>> {
        let Some(base) = &self.base else { return Ok(Some(0)) };
        Ok(base
            .replay_all(cases, ON_BASE)?
            .iter()
            .position(|one| matches!(one, Some(Ending::Returned(_)))))
    }

    fn size(&self, case: &Case) -> usize {
        case.size()
    }

    fn simpler(&self, case: &Case) -> impl Iterator<Item = Case> {
        case.simpler(&self.searched.kinds).into_iter()
    }

    fn controls(&self, failing: &Case) -> impl Iterator<Item = Case> {
        failing.neighbours(&self.searched.kinds).into_iter()
    }

    fn harmless(&self, _: &Case) -> Vec<Case> {
        let mut cases = self.searched.corpus.clone();
        cases.sort_by_key(Case::size);
        cases
    }

    fn needs_no_control(&self, _: &Suspect<Self>) -> bool {
        false
    }

    fn excuse(&self, suspect: &Suspect<Self>) -> Result<Option<Excuse>> {
        let (crash, entry) = (&suspect.fault, self.binary.entry);
        let excused = |why: &str| Ok(Some(Excuse::NotABug(why.to_owned())));
        if !crash.is_reached {
            return excused("a constructor failed, and that has a search of its own");
        } else if crash.failure.kind == FailureKind::Exit && !suspect.is_regression() {
            return excused("it ends the process on purpose");
        } else if crash.failure.frames.is_empty()
            && crash.check.is_none()
            && !suspect.is_regression()
        {
            return Ok(Some(Excuse::FaultyTest(format!("it failed outside the target ({crash})"))));
        } else if !suspect.is_regression() && self.is_requested(suspect)? {
            return excused("it needs that time or memory only when it is given a large number");
        }
        let (Target::Call(call), FailureKind::Panic) = (&entry.target, crash.failure.kind) else {
            return Ok(None);
        };
        let mut panic = Panic { message: crash.failure.message.clone(), ..Panic::default() };
        match self.context.before.filter(|_| suspect.is_regression()) {
            // Only documentation that the change adds can excuse a new panic.
            Some(before) => {
                let is_added = |line: &&str| {
                    before
                        .change
                        .patch
                        .lines()
                        .any(|one| one.starts_with('+') && one.contains(*line))
                };
                panic.docs = Vec::from_iter(call.docs.lines().filter(is_added)).join("\n");
            }
            None => {
                (panic.function, panic.docs) = (entry.symbol.clone(), call.docs.clone());
                (panic.is_explicit, panic.can_refuse) = (crash.is_explicit(), call.can_refuse);
                panic.has_guessed_type = call.has_guessed_type;
            }
        }
        Ok(excuses::excuse(&panic).map(Excuse::NotABug))
    }

    fn misuse(&self, shrunk: &Suspect<Self>, _: &[Suspect<Self>]) -> Result<Option<&'static str>> {
        let Target::Call(call) = &self.binary.entry.target else { return Ok(None) };
        let is_nil = text::pattern("nil |zero Value").is_match(&shrunk.fault.failure.message);
        let is_trivial = shrunk.case.text_size(&self.searched.kinds) <= 1;
        Ok((call.has_unset_fields && is_nil && is_trivial)
            .then_some("it was given a struct whose fields were not all set"))
    }

    fn write_up(
        &self,
        suspect: &Suspect<Self>,
        control: Option<&Case>,
    ) -> Result<Result<WriteUp, String>> {
        let (Binary { package, entry, .. }, crash) = (self.binary, &suspect.fault);
        let rendered =
            self.binary.render(&Vec::from_iter([&suspect.case].into_iter().chain(control)))?;
        let is_placed = !crash.failure.frames.is_empty() || crash.check.is_some();
        let Some(failing) = rendered.first().filter(|_| is_placed) else {
            return Ok(Err(format!("no reproducer can be written for its failure ({crash})")));
        };
        let mut write_up = WriteUp {
            location: package.folder.as_ref().map(|_| entry.location()),
            trigger: Some(self.facts(suspect).trigger()),
            ..crash.write_up()
        };
        let sources =
            source::reproducer(package, entry, failing, rendered.get(1).map(Vec::as_slice));
        source::add_files(&mut write_up, sources);
        let Target::Test(test) = &entry.target else { return Ok(Ok(write_up)) };
        let obstacle = match &*test.private_name {
            "" => self.obstacle(&write_up)?.map(|errors| binary::first_error(&errors)),
            name => Some(format!("it uses `{name}`")),
        };
        Ok(obstacle.map_or(Ok(write_up), |why| {
            let (input, why) =
                (text::one_line(&failing.join(", "), 150), text::one_line(&why, 120));
            Err(format!(
                "it fails on {input} ({crash}), but cannot be gated from outside its package: {why}"
            ))
        }))
    }
}
