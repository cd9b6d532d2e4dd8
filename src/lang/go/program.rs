//! Builds and observes a reproducer, or one of the target's own programs.
//!
//! A reproducer's files are named on the command line of a `go build` in the target's folder. They then get
//! the target's own versions, `vendor` folder and replacements, but cannot import its `internal` packages.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::build::Build;
use super::project::Project;
use super::traceback;
use crate::base::{files, text};
use crate::record::{Expect, Reason, Reproducer};
use crate::sandbox::{End, Finished, Job, MIB, Sandbox};
use crate::toolchain::frame::{CALLER_ROOT, Owner, Roots};
use crate::toolchain::program::TRACE;
use crate::toolchain::{
    Failure, FailureKind, Launch, Profile, Program, Programs, Refusal, Request, Run, signal,
};

const PROBE: &str = include_str!("support/reproducer/probe.go");
/// It sorts first, so that the probe starts before the reproducer's variables are initialised.
const PROBE_FILE: &str = "0_stakeout_probe.go";
/// Go keeps stacks on its heap, and lets one grow to this size before it reports an overflow.
const LARGEST_STACK: u64 = 1024 * MIB;

struct Binary {
    path: PathBuf,
    roots: Roots,
    go_root: String,
    has_probe: bool,
    /// The memory that it may use above the gate's limit.
    extra_memory: u64,
}

/// The names of the entry and of the source files beside it.
pub fn sources(reproducer: &Reproducer) -> impl Iterator<Item = &str> {
    let entry = &reproducer.spec.entry;
    reproducer.files.keys().map(String::as_str).filter(move |name| {
        let is_source = name.ends_with(".go") && !name.ends_with("_test.go");
        name == entry || (is_source && Path::new(name).parent() == Path::new(entry).parent())
    })
}

pub fn build(project: &Project, sandbox: &Sandbox, request: &Request) -> Result<Programs> {
    let spec = &request.reproducer.spec;
    let mut build = project.build_in(sandbox, &request.scratch.join("build"))?;
    build.inputs.push(request.folder.to_owned());
    let mut link = |name: &str, packages: &[String]| -> Result<Box<dyn Program>> {
        Ok(Box::new(Binary {
            path: link(&mut build, name, request, packages)?,
            roots: Roots::new(&project.root, request.folder),
            go_root: project.go.root.display().to_string(),
            has_probe: name == "caller",
            extra_memory: if spec.expect == Expect::Memory { 0 } else { LARGEST_STACK },
        }))
    };
    let mut programs = Programs::default();
    if let Some(name) = spec.own_program() {
        programs.own = Some(link("program", &[project.program(sandbox, name)?])?);
    }
    if let Some(entry) = spec.caller() {
        let probe = request.folder.join(entry).with_file_name(PROBE_FILE);
        files::write(&probe, PROBE)?;
        let own = sources(request.reproducer).map(|name| request.folder.join(name));
        let all = [probe].into_iter().chain(own).map(|path| path.display().to_string());
        programs.caller = Some(link("caller", &Vec::from_iter(all))?);
    }
    Ok(programs)
}

fn link(build: &mut Build, name: &str, request: &Request, packages: &[String]) -> Result<PathBuf> {
    let path = build.folder.join(name);
    let mut flags = vec![format!("-o={}", path.display())];
    if request.profile == Profile::Debug {
        flags.extend(["-gcflags=all=-N -l", "-gcflags=std="].map(String::from));
    }
    // Only the check of a wrong result reads the debug information, which takes time to write.
    flags.push(match request.reproducer.spec.expect {
        Expect::WrongResult => "-ldflags=-compressdwarf=false".to_owned(),
        _ => "-ldflags=-w".to_owned(),
    });
    // If the files cannot even be listed, the build says why.
    crate::toolchain::Blocked::unless_unbuildable(build.load_with_tests(&[], packages))?;
    let go = build.run("build", &flags, packages)?;
    if go.succeeded() {
        return Ok(path);
    }
    let errors =
        text::pattern(r"\S*/reproducer/").replace_all(&go.stderr, format!("{CALLER_ROOT}/"));
    let is_targets = |line: &str| line.starts_with("# ") && line != "# command-line-arguments";
    let is_private = text::pattern("use of internal package|not exported by|unexported");
    let refusal = Refusal::does_not_build(text::clip(&errors, 8000));
    Err(match () {
        () if refusal.reason == Reason::MachineFailed => refusal.into(),
        () if errors.lines().any(is_targets) || name != "caller" => build.project.refusal(&errors),
        () if is_private.is_match(&errors) => {
            let detail = "it uses something that the target does not export";
            Refusal::new(Reason::PrivateAccess, detail, refusal.output).into()
        }
        () => refusal.into(),
    })
}

impl Program for Binary {
    fn job(&self, launch: &Launch) -> Result<Job> {
        let job = launch.job(&self.path, &self.roots.caller).read(&self.path);
        Ok(traceback::equip(job.args(&launch.input.args).memory(launch.memory + self.extra_memory)))
    }

    fn observe(&self, finished: Finished, traces: &Path) -> Result<Run> {
        let samples = files::read_inside(traces, TRACE, 16 * MIB).unwrap_or_default();
        let samples = String::from_utf8_lossy(&samples);
        let failure = match finished.end {
            End::TimedOut if samples.contains('\x0c') => {
                Some(traceback::hang(samples.split('\x0c'), &self.roots))
            }
            end => traceback::failure(&finished, &self.roots).or(match end {
                End::TimedOut => Some(Failure::new(FailureKind::Hang, "", "")),
                End::Exited(status) => signal::names(status - 128)
                    .map(|(name, _)| Failure::new(FailureKind::Signal, name, "")),
                _ => None,
            }),
        };
        let failure =
            failure.map(|one| Failure { message: self.roots.tidy_text(&one.message), ..one });
        let mut finished = self.roots.tidy(finished);
        let is_printed = |one: &&Failure| one.kind != FailureKind::Hang;
        let error_text =
            failure.as_ref().filter(is_printed).and(traceback::heading(&finished.stderr));
        let error_text = error_text.map(String::from);
        finished.stderr = traceback::abridge(&finished.stderr).replace(&self.go_root, "$GOROOT");
        let in_caller = failure.as_ref().filter(|failure| failure.frames.is_empty());
        Ok(Run {
            error_text,
            is_accident: in_caller.is_some_and(traceback::is_accident),
            ..Run::new(finished, failure)
        })
    }

    /// The probe puts a breakpoint on each of the target's lines, once its packages are initialised.
    fn reaches_target(&self, sandbox: &Sandbox, launch: &Launch) -> Result<bool> {
        if !self.has_probe {
            return Ok(true);
        }
        let unreadable = |error| anyhow!("cannot read the reproducer's line tables: {error}");
        let tables = addr2line::Loader::new(&self.path).map_err(unreadable)?;
        let mut addresses = Vec::new();
        let mut last_file = ("", false);
        for (address, _, place) in tables.find_location_range(0, u64::MAX).map_err(unreadable)? {
            let file = place.file.unwrap_or_default();
            if file != last_file.0 {
                last_file =
                    (file, traceback::frame(&self.roots, file, "", None).owner == Owner::Target);
            }
            addresses.extend(last_file.1.then_some(address.to_ne_bytes()).into_iter().flatten());
        }
        files::write(&launch.traces.join(format!("{TRACE}.breakpoints")), addresses)?;
        let run = sandbox.run(&self.job(launch)?)?;
        Ok(traceback::heading(&run.stderr).is_some_and(|heading| heading.starts_with("SIGTRAP")))
    }
}
