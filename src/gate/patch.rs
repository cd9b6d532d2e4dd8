//! Witness patches and mutants: a changed copy of the target, and what the change does.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::subject::Subject;
use super::trial::Trial;
use super::{Case, Revision, footprint, stated};
use crate::base::files::{self, Scratch};
use crate::base::text;
use crate::record::{Comparison, Failure, Footprint, Reason};
use crate::sandbox::Job;
use crate::toolchain::{Blocked, Refusal, Run, require_system_tool};

const PATCHING_TIME: Duration = Duration::from_mins(2);
const LINK_MODE: &str = "mode 120000";

/// A reproducer, built against a patched copy of the target.
pub struct Patched<'a> {
    pub subject: Subject<'a>,
    /// The target's files that the patch changes.
    pub files: Vec<String>,
    copy: Scratch,
}

pub enum Effect {
    Cured {
        files: Vec<String>,
        footprint: Footprint,
        /// Whether the patched target rejects the input on purpose, so that the reproducer does not
        /// run to its end.
        is_refused: bool,
    },
    StillFails(Box<Run>),
    /// The patch does not fit or build, or the reproducer now fails in some other way.
    Unclear(Refusal),
}

impl<'a> Patched<'a> {
    /// Applies the patch and builds the reproducer. The error is a [`Refusal`] if the patch is at fault.
    pub fn build(case: Case<'a>, patch: &[u8]) -> Result<Self> {
        let scratch = case.sandbox.scratch()?;
        let copy = scratch.path().join("target");
        let files = apply(case, patch, &copy)?;
        let subject =
            Subject::as_shipped(case, Some(&copy)).map_err(|error| {
                match Blocked::behind(&error) {
                    Some(blocked) if blocked.reason == Reason::TargetDoesNotBuild => {
                        bad_patch("the target does not build", &blocked.detail).into()
                    }
                    _ => error,
                }
            })?;
        Ok(Self { subject, files, copy: scratch })
    }
}

fn bad_patch(detail: &str, output: &str) -> Refusal {
    Refusal::new(Reason::FixDoesNotCure, detail, output)
}

/// Makes `copy` a patched copy of the target, and returns the files that the patch changes.
pub fn apply(case: Case, patch: &[u8], copy: &Path) -> Result<Vec<String>> {
    require_system_tool("git", "git")?;
    let patch =
        text::decode(patch, "the patch").map_err(|cause| bad_patch(&cause.to_string(), ""))?;
    let patch = for_git(&patch);
    if patch.lines().any(|line| line.starts_with("new ") && line.ends_with(LINK_MODE)) {
        return Err(
            bad_patch("the target would have a link, which could lead out of it", "").into()
        );
    }

    files::copy_tree(case.project.checkout(), copy)?;
    let job = Job::new("git", copy, PATCHING_TIME).write(copy).stdin(patch);
    // If the copy lies inside another repository, git would otherwise resolve paths from that
    // repository's root.
    let job = job.env("GIT_CEILING_DIRECTORIES", copy.parent().unwrap_or(copy));
    let flags =
        ["--recount", "--ignore-whitespace", "--unidiff-zero", "--numstat", "-z", "--apply"];
    let git = case.sandbox.run(&job.arg("apply").args(flags))?;
    if !git.succeeded() {
        return Err(bad_patch(
            "the target cannot be patched; give a unified diff of its own files, -p1",
            &git.stderr,
        )
        .into());
    }
    let files = git.stdout.split('\0').filter_map(|line| line.splitn(3, '\t').nth(2));
    Ok(files.map(String::from).collect())
}

/// Adds a `diff` line between the files of a patch.
/// With `--recount`, git needs that to see where a hunk ends.
fn for_git(patch: &str) -> String {
    let mut lines: Vec<&str> = patch.split('\n').collect();
    while lines.pop_if(|line| line.trim().is_empty()).is_some() {}
    let mut text = String::new();
    for (at, line) in lines.iter().enumerate() {
        let starts =
            |ahead: usize, mark| lines.get(at + ahead).is_some_and(|line| line.starts_with(mark));
        let follows_hunk = at > 0 && lines[at - 1].starts_with([' ', '+', '-', '\\']);
        if follows_hunk && starts(0, "--- ") && starts(1, "+++ ") && starts(2, "@@ ") {
            text += "diff -u\n";
        }
        text += line;
        text.push('\n');
    }
    text
}

/// Returns the patch's effect on the reproducer. `was` is how the reproducer fails with no patch.
pub fn try_cure(case: Case, patch: &[u8], was: Option<&Failure>) -> Result<Effect> {
    effect_of(case, patch, was)
        .or_else(|error| Ok(Effect::Unclear(error.downcast::<Refusal>()?.unless_machine_failed()?)))
}

fn effect_of(case: Case, patch: &[u8], was: Option<&Failure>) -> Result<Effect> {
    let Patched { subject, files, copy } = Patched::build(case, patch)?;
    let mut trial = Trial::hold(&subject)?;
    let is_refused = trial.passed.len() < trial.runs();
    for runs in [&mut trial.as_stated, &mut trial.failed_otherwise] {
        runs.retain(|run| !stated::is_refusal(case.reproducer, run, Revision::Other(was)));
    }
    Ok(match (trial.as_stated.pop(), trial.failed_otherwise.pop()) {
        (Some(run), _) => Effect::StillFails(Box::new(run)),
        (None, Some(run)) => {
            let detail = format!("it does not pass either: it {}", run.describe());
            Effect::Unclear(Refusal::of(Reason::FixDoesNotCure, detail, &run))
        }
        (None, None) => {
            let copies = [case.project.checkout(), &copy.path().join("target")];
            let [patched, users] = footprint::of_patch(copies, &files);
            Effect::Cured {
                files,
                footprint: Footprint { patched, users, named: Vec::new() },
                is_refused,
            }
        }
    })
}

/// Whether a patch cures the reproducer. `None` if it then fails in some other way. The error is a
/// [`Refusal`] if the patch does not fit or build.
pub fn cures(tested: Case, patch: &[u8]) -> Result<Option<bool>> {
    Ok(match effect_of(tested, patch, None)? {
        Effect::Cured { .. } => Some(true),
        // A loose pattern may also match a refusal, or a later failure that the patch has only uncovered.
        Effect::StillFails(run) if run.is_in_target() => {
            let before = Subject::as_shipped(tested, None)?.run_input()?;
            match stated::is_refusal(
                tested.reproducer,
                &run,
                Revision::Other(before.failure.as_ref()),
            ) {
                true => Some(true),
                false => (before.passed() || before.fails_as(&run)).then_some(false),
            }
        }
        Effect::StillFails(_) => Some(false),
        Effect::Unclear(_) => None,
    })
}

/// Tries each reproducer with the other's witness patch.
pub fn compare(one: Case, other: Case) -> Result<Comparison> {
    let treat = |donor: Case, tested: Case| match &donor.reproducer.spec.fix {
        Some(name) => cures(tested, donor.reproducer.file(name))
            .or_else(|error| error.downcast::<Refusal>()?.unless_machine_failed().map(|_| None)),
        None => Ok(None),
    };
    Ok(Comparison { cures_other: treat(one, other)?, cured_by_other: treat(other, one)? })
}
