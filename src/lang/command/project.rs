//! A target that is built, compiled against and run by the shell commands in the campaign's recipe.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::base::files;
use crate::base::text::shell_word;
use crate::campaign::Recipe;
use crate::lang::Script;
use crate::lang::native::compilers::{self, DEBUG_FLAGS, SANITIZER_FLAGS, with_tools};
use crate::lang::native::{self, Symbols, Watch};
use crate::record::{Expect, Reason, Reproducer, Toolchain};
use crate::sandbox::{End, Finished, Job, Sandbox, SandboxKind};
use crate::toolchain::frame::Roots;
use crate::toolchain::{Blocked, Launch, Profile, Program, Programs, Refusal, Request, Run, built};

/// The file name for the program that the `compile` command produces, if it produces one.
const PROGRAM: &str = "stakeout-program";

pub struct Project {
    checkout: PathBuf,
    recipe: Recipe,
}

/// A shell command that takes its arguments as `"$@"`, with the files and tools that it may read.
struct ShellCommand {
    text: String,
    folder: PathBuf,
    target: PathBuf,
    entry: String,
    tools: Vec<PathBuf>,
    watch: Watch,
    symbols: Symbols,
}

impl Project {
    pub fn open(checkout: &Path, recipe: &Recipe) -> Result<Self> {
        Ok(Self { checkout: checkout.to_owned(), recipe: recipe.clone() })
    }

    fn run_line(&self) -> Result<&str> {
        let unsaid = self.recipe.compile.as_ref().map(|_| "\"$PROGRAM\"");
        self.recipe.run.as_deref().or(unsaid).ok_or_else(|| {
            Blocked::toolchain_missing(
                "nothing says how to run a reproducer; set `run` or `compile` under [target] in \
                 stakeout.toml, or in the file for --config",
            )
        })
    }

    /// Returns the built copy, and the folder of compilers that add the profile's flags.
    fn build_target(
        &self,
        sandbox: &Sandbox,
        profile: Profile,
        request: Option<&Request>,
    ) -> Result<(PathBuf, PathBuf)> {
        compilers::require(&self.recipe.needs, sandbox)?;
        let flags = match profile {
            Profile::Debug => DEBUG_FLAGS,
            Profile::Sanitized => SANITIZER_FLAGS,
            _ => "-g",
        };
        let compilers = compilers::wrappers(flags, sandbox)?;
        let Some(line) = &self.recipe.build else {
            return Ok((
                request.and_then(|one| one.patched).unwrap_or(&self.checkout).to_owned(),
                compilers,
            ));
        };
        let key = [line, &*compilers.to_string_lossy()];
        let target = built::target(&self.checkout, request, &key, sandbox, |source, folder| {
            files::copy_tree(source, folder)?;
            let job = with_tools(built::shell(line, folder), sandbox.tools());
            let job = job.read(&compilers).search_first(&compilers).env("TARGET", folder);
            built::run_build_line(
                sandbox,
                &job.env("ASAN_OPTIONS", "detect_leaks=0").memory(u64::MAX),
                folder,
            )
        })?;
        Ok((target, compilers))
    }
}

/// Appends `"$@"` to a shell command, unless the command already uses its arguments.
fn with_arguments(line: &str) -> String {
    let says_where = ["$@", "$1", "$*"].iter().any(|word| line.contains(word));
    if says_where { line.to_owned() } else { format!("{} \"$@\"", line.trim_end()) }
}

impl crate::lang::Project for Project {
    fn toolchain(&self) -> Toolchain {
        Toolchain::Command
    }

    fn checkout(&self) -> &Path {
        &self.checkout
    }

    fn folder(&self) -> &str {
        ""
    }

    fn versions(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    fn prepare(&self, sandbox: &Sandbox) -> Result<()> {
        self.build_target(sandbox, Profile::Release, None).map(drop)
    }

    fn equip(&self, sandbox: &Sandbox, job: Job, _: &Path) -> Result<Job> {
        Ok(with_tools(job, sandbox.tools()))
    }

    fn engine(&self) -> Option<&dyn crate::fuzz::Engine> {
        None
    }

    fn has_profile(&self, profile: Profile) -> bool {
        match profile {
            Profile::Debug => self.recipe.build.is_some() || self.recipe.compile.is_some(),
            profile => matches!(profile, Profile::Release | Profile::Sanitized),
        }
    }

    fn build(&self, sandbox: &Sandbox, request: &Request) -> Result<Programs> {
        let (spec, folder) = (&request.reproducer.spec, request.folder);
        let (target, compilers) = self.build_target(sandbox, request.profile, Some(request))?;
        let watch = match request.profile {
            Profile::Sanitized => Watch::Sanitized { is_caller_safe: false },
            _ => Watch::preloaded(sandbox, spec.expect)?,
        };
        let line = |text: String| ShellCommand {
            text,
            folder: folder.to_owned(),
            target: target.clone(),
            entry: spec.entry.clone(),
            tools: sandbox.tools().to_vec(),
            watch: watch.clone(),
            symbols: Symbols::new(&folder.join(PROGRAM), Roots::new(&target, folder), &target),
        };

        let mut programs = Programs::default();
        if let Some(name) = spec.own_program() {
            if !target.join(name).is_file() {
                let detail =
                    format!("the target's build makes no file `{name}`; give a path from its root");
                return Err(Refusal::new(Reason::DoesNotBuild, detail, "").into());
            }
            programs.own =
                Some(Box::new(line(format!("exec \"$TARGET\"/{} \"$@\"", shell_word(name)))));
        }
        if spec.caller().is_some() {
            let caller = line(with_arguments(self.run_line()?));
            // Files in a hub have no modes, and the run line may be just `"$ENTRY"`.
            fs::set_permissions(folder.join(&spec.entry), fs::Permissions::from_mode(0o755))?;
            if let Some(compile) = &self.recipe.compile {
                let job = caller.describe_to(built::shell(compile, folder)).read(&target).counted();
                let compiler = sandbox.run(&job.read(&compilers).search_first(&compilers))?;
                let output = caller.symbols.roots().tidy(compiler.clone()).output();
                match compiler.end {
                    End::Exited(0) => {}
                    End::Exited(127) => return Err(Blocked::toolchain_missing(output)),
                    _ => return Err(Refusal::does_not_build(output).into()),
                }
            }
            programs.caller = Some(Box::new(caller));
        }
        Ok(programs)
    }

    fn bundle(&self, _: &Sandbox, reproducer: &Reproducer, _: &Path) -> Result<Script> {
        let spec = &reproducer.spec;
        let variables = format!(
            "export TARGET=\"$BUNDLE/target\" ENTRY=\"$BUNDLE/repro/\"{} PROGRAM=\"$BUNDLE/repro/{PROGRAM}\"\n",
            shell_word(&spec.entry)
        );
        let mut script = Script { build: variables.clone(), ..Script::default() };
        if spec.expect == Expect::Unsound {
            script.build += &format!(
                "mkdir -p compilers\n\
                 for name in {}; do\n    real=$(command -v \"$name\") || continue\n    \
                 printf '#!/bin/sh\\nexec \"%s\" \"$@\" {SANITIZER_FLAGS}\\n' \"$real\" >\"compilers/$name\"\n    \
                 chmod +x \"compilers/$name\"\ndone\nPATH=$BUNDLE/compilers:$PATH\n",
                compilers::NAMES.join(" ")
            );
        }
        let compile = self.recipe.compile.as_ref().filter(|_| spec.caller().is_some());
        for (folder, line) in [("target", self.recipe.build.as_ref()), ("repro", compile)] {
            script
                .build
                .extend(line.map(|line| format!("(cd {folder} && sh -ec {})\n", shell_word(line))));
        }
        if spec.caller().is_some() {
            script.build += "chmod +x \"$ENTRY\"\n";
            script.caller = variables + &with_arguments(self.run_line()?);
        }
        if let Some(name) = spec.own_program() {
            script.own_program = format!("exec \"$BUNDLE\"/target/{} \"$@\"", shell_word(name));
        }
        Ok(script)
    }
}

impl ShellCommand {
    fn describe_to(&self, job: Job) -> Job {
        let job = with_tools(job, &self.tools).env("TARGET", &self.target);
        job.env("ENTRY", self.folder.join(&self.entry)).env("PROGRAM", self.folder.join(PROGRAM))
    }

    fn job_without_target(&self, launch: &Launch) -> Job {
        let job = launch.job("sh", &self.folder).args(["-c", &self.text, "sh"]);
        self.watch.apply(self.describe_to(job.args(&launch.input.args)), launch)
    }
}

impl Program for ShellCommand {
    fn job(&self, launch: &Launch) -> Result<Job> {
        Ok(self.job_without_target(launch).read(&self.target))
    }

    fn observe(&self, finished: Finished, traces: &Path) -> Result<Run> {
        Ok(self.watch.observe(finished, traces, &self.symbols))
    }

    fn reaches_target(&self, sandbox: &Sandbox, launch: &Launch) -> Result<bool> {
        let (program, copy) = (self.folder.join(PROGRAM), launch.traces.join(PROGRAM));
        let is_compiled = program.symlink_metadata().is_ok_and(|file| file.is_file());
        if is_compiled && native::write_with_breakpoints(&program, &copy, &self.symbols)? {
            return Ok(native::hit_breakpoint(
                &sandbox.run(&self.job(launch)?.env("PROGRAM", copy))?,
            ));
        }
        // The target may be a shared library, a model or a script. Hide it, and see whether the run
        // changes.
        let hidden = self.job_without_target(launch).env("TARGET", launch.traces.join("none"));
        if is_compiled && sandbox.kind() == SandboxKind::None {
            return Ok(true);
        }
        // Go's dump of all threads differs on each run, even in length, so it is turned off.
        let run = |job: Job| sandbox.run(&job.env_remove("GOTRACEBACK"));
        let (with, without) = (run(self.job(launch)?)?, run(hidden)?);
        if with.end != without.end || with.output() == without.output() {
            return Ok(with.end != without.end);
        }
        Ok(differs(&without.output(), &with.output(), &run(self.job(launch)?)?.output()))
    }
}

/// Whether `other` differs from two identical runs, ignoring the words on which those two disagree, such as
/// times and addresses.
fn differs(other: &str, first: &str, second: &str) -> bool {
    let [other, first, second] =
        [other, first, second].map(|output| Vec::from_iter(output.split_whitespace()));
    (first.len() == second.len() && other.len() != first.len())
        || first.iter().zip(second).zip(other).any(|((a, b), c)| *a == b && c != b)
}

#[test]
fn only_words_that_are_steady_tell_two_runs_apart() {
    let is_told_apart = |other| differs(other, "pid 11: got 3", "pid 12: got 3");
    assert!(!is_told_apart("pid 13: got 3"));
    assert!(is_told_apart("pid 13: got 0"));
    assert!(is_told_apart("no such file\npid 13: got 3"));
}
