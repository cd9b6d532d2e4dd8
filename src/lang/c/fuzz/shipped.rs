//! Runs a failing case against the library as it ships, and writes it up as what is seen there.
//!
//! A harness has another compiler, a sanitizer and assertions, so only this run tells what the gate will see.

use anyhow::Result;

use super::backend::Fault;
use super::entry::{Case, Entry};
use super::source;
use crate::base::{files, text};
use crate::fuzz::{HANG_TIME, WriteUp};
use crate::lang::Project as _;
use crate::lang::c::build::Layout;
use crate::lang::c::project::Project;
use crate::record::{Expect, Failure, FailureKind, Reproducer, Toolchain, Trigger};
use crate::sandbox::Sandbox;
use crate::toolchain::{Launch, MEMORY_LIMIT, Profile, Refusal, Request};

pub struct Shipped<'a> {
    pub project: &'a Project,
    pub layout: &'a Layout,
    pub entry: &'a Entry,
    pub sandbox: &'a Sandbox,
}

impl Shipped<'_> {
    /// How a case fails, if it does. The inner error says why its reproducer does not build.
    pub fn failure(&self, case: &Case, fault: &Fault) -> Result<Result<Option<Failure>, String>> {
        let draft = self.write_up(fault.failure.clone(), fault, case, None);
        let reproducer = Reproducer::parse(draft.reproducer()?, "the reproducer")?;
        // A sanitizer's report is steadier than the crash that a memory error may also cause.
        let profiles: &[Profile] = match fault.failure.kind {
            FailureKind::Unsound => &[Profile::Sanitized, Profile::Release],
            FailureKind::Signal => &[Profile::Release, Profile::Sanitized],
            _ => &[Profile::Release],
        };
        for profile in profiles {
            match self.run(&reproducer, *profile) {
                Ok(None) => {}
                Ok(failure) => return Ok(Ok(failure)),
                Err(error) => {
                    let refusal = error.downcast::<Refusal>()?;
                    let cause = refusal.output.lines().find(|line| line.contains("error"));
                    return Ok(Err(text::one_line(cause.unwrap_or(&refusal.detail), 200)));
                }
            }
        }
        Ok(Ok(None))
    }

    fn run(&self, reproducer: &Reproducer, profile: Profile) -> Result<Option<Failure>> {
        let scratch = self.sandbox.scratch()?;
        let [folder, traces] = ["reproducer", "traces"].map(|name| scratch.path().join(name));
        files::create_dir(&traces)?;
        reproducer
            .files
            .iter()
            .try_for_each(|(name, text)| files::write(&folder.join(name), text))?;
        let request = Request {
            reproducer,
            profile,
            patched: None,
            folder: &folder,
            scratch: scratch.path(),
        };
        let Some(program) = self.project.build(self.sandbox, &request)?.caller else {
            return Ok(None);
        };
        let may_hang = reproducer.spec.expect == Expect::Hang;
        let launch = Launch {
            input: &reproducer.input(),
            time: if may_hang { 2 * HANG_TIME } else { reproducer.timeout },
            patience: may_hang.then_some(HANG_TIME),
            memory: MEMORY_LIMIT,
            traces: &traces,
            is_only_to_see_reach: false,
        };
        Ok(program.observe(self.sandbox.run(&program.job(&launch)?)?, &traces)?.failure)
    }

    /// Describes `failure`. Where it has no place, as after a tail call, it gets that of the harness's `fault`.
    pub fn write_up(
        &self,
        failure: Failure,
        fault: &Fault,
        case: &Case,
        control: Option<&Case>,
    ) -> WriteUp {
        let entry = self.entry;
        let subject = match entry.test {
            Some(_) => format!("the fuzz target `{}`", entry.name),
            None => format!("`{}`", entry.name),
        };
        let (known_key, error) = (failure.known_key(), failure.error.clone());
        let is_unsound = failure.kind == FailureKind::Unsound;
        let mut write_up =
            WriteUp::new(failure, subject.clone(), "whatever its input", Toolchain::C);
        // Every harness gives its function only text or bytes to read.
        write_up.trigger = Some(Trigger::Data);
        write_up.origin = write_up.origin.or(fault.failure.origin());
        if is_unsound {
            write_up.class = "memory-safety".to_owned();
            write_up.invariant =
                format!("{subject} uses only memory that it may, whatever its input");
            write_up.cause = format!("causes a {error}");
            write_up.success = format!("AddressSanitizer reports a {error}");
            (write_up.spec.expect, write_up.spec.pattern) = (Expect::Unsound, None);
        } else if write_up.spec.expect == Expect::Crash {
            write_up.spec.pattern = Some(regex::escape(&error));
        }
        // A suite's own assertion is not in the target.
        if error == "SIGABRT" && write_up.origin.is_none() && entry.test.is_some() {
            write_up.cause = "fails one of its own checks".to_owned();
            write_up = write_up.of_wrong_result(
                "property",
                format!("{subject} passes for every input"),
                error,
            );
        } else {
            write_up.known_key = known_key;
        }
        write_up.location = Some(entry.location.clone()).filter(|place| place.file.is_some());
        let program = source::reproducer(entry, case, control, self.layout);
        source::add_program(&mut write_up, entry, program);
        write_up
    }
}
