//! A pinned C or C++ project, as the gate and the agents use it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::build::Layout;
use super::build::record::Unit;
use super::build::tool::{self, Shell};
use super::compile::{self, ARCHIVE};
use super::{access, paths};
use crate::base::files;
use crate::base::text::{self, shell_word};
use crate::campaign::Recipe;
use crate::lang::Script;
use crate::lang::native::compilers::with_tools;
use crate::lang::native::{Binary, Symbols, Watch};
use crate::record::{Expect, Note, Package, ProjectPin, Reason, Reproducer, Toolchain};
use crate::sandbox::{End, Finished, Job, Sandbox};
use crate::toolchain::frame::Roots;
use crate::toolchain::own_tests::{self, TestResults};
use crate::toolchain::{Blocked, Launch, Profile, Program, Programs, Refusal, Request, Run, built};

#[derive(Clone)]
pub struct Project {
    pub checkout: PathBuf,
    /// The project's folder in the checkout.
    pub folder: String,
    pub package: Package,
    pub recipe: Recipe,
}

/// A caller or one of the project's programs, linked with the library.
struct Linked {
    binary: Binary,
    tools: Vec<PathBuf>,
}

impl Project {
    pub fn open(pin: &ProjectPin, checkout: &Path, recipe: &Recipe) -> Self {
        let package = pin.packages.first().cloned().unwrap_or_default();
        Self {
            checkout: checkout.into(),
            folder: pin.folder.clone(),
            package,
            recipe: recipe.clone(),
        }
    }

    pub fn layout(&self, request: Option<&Request>, sandbox: &Sandbox) -> Result<Layout> {
        Layout::build(&self.checkout, &self.folder, &self.recipe, request, sandbox)
    }

    fn units_of<'a>(&self, program: &str, layout: &'a Layout) -> Result<&'a [Unit]> {
        let packages = std::slice::from_ref(&self.package);
        let name = program.rsplit('/').next().unwrap_or(program);
        Ok(layout.programs.get(name).ok_or_else(|| Refusal::no_such_program(program, packages))?)
    }

    /// Links the whole library into a program that does nothing, and runs it. The project's build has
    /// already shown that the headers compile.
    fn load(&self, layout: &Layout, folder: &Path, sandbox: &Sandbox) -> Result<()> {
        let headers = &layout.headers;
        if headers.c.is_empty() && headers.cpp.is_empty() && layout.programs.is_empty() {
            return Err(Blocked::does_not_build(match headers.broken.first() {
                Some(Note { what, why }) => format!("its header {what} does not compile: {why}"),
                None => "its build makes no program, and it has no public header; set `build` \
                         under [target] to the line that builds it"
                    .to_owned(),
            }));
        }
        let library = layout.cached_library(Profile::Release, sandbox)?;
        let whole = format!(
            "-Wl,--allow-multiple-definition,--whole-archive {} -Wl,--no-whole-archive",
            shell_word(&library.to_string_lossy())
        );
        files::write(&folder.join("caller.c"), "int main(void) { return 0; }\n")?;
        let link = layout.link_command(&format!("caller.c {whole}"), false, Profile::Release);
        let job = compile::job(&format!("{link}\n./program"), folder, &layout.root, sandbox);
        let run = sandbox.run(&job.read(&library).time(Duration::from_mins(5)))?;
        // The sources of an application may need its `main` file, and it can still be run.
        match run.succeeded() || !layout.programs.is_empty() {
            true => Ok(()),
            false => Err(tool::blocked("a program that links it", &run, &layout.root)),
        }
    }
}

/// The lines that make `program` from a reproducer's entry. `folder` and `library` are shell words.
fn caller_lines(
    layout: &Layout,
    entry: &str,
    folder: &str,
    library: &str,
    profile: Profile,
) -> [String; 2] {
    let is_cpp = paths::is_cpp_source(Path::new(entry));
    let (command, language) =
        (layout.caller_command(is_cpp, profile), if is_cpp { "c++" } else { "c" });
    let compile = format!("{command} -I{folder} -x {language} {folder}/{}", shell_word(entry));
    let link = layout.link_command(&format!("caller.o {library}"), is_cpp, profile);
    [format!("{compile} -E -o caller.i"), format!("{compile} -c -o caller.o\n{link}")]
}

/// The lines that make `program` from the sources of one of the project's programs.
fn program_lines(
    layout: &Layout,
    units: &[Unit],
    library: &str,
    profile: Profile,
    reuses: bool,
) -> String {
    let objects = String::from_iter((0..units.len()).map(|index| format!("own-{index}.o ")));
    let link =
        layout.link_command(&(objects + library), units.iter().any(|one| one.is_cpp), profile);
    [layout.unit_commands(units, "own", profile, reuses), vec![link]].concat().join("\n")
}

impl crate::lang::Project for Project {
    fn toolchain(&self) -> Toolchain {
        Toolchain::C
    }

    fn checkout(&self) -> &Path {
        &self.checkout
    }

    fn folder(&self) -> &str {
        &self.folder
    }

    fn versions(&self) -> BTreeMap<String, String> {
        super::versions()
    }

    fn prepare(&self, sandbox: &Sandbox) -> Result<()> {
        self.layout(None, sandbox).map(drop)
    }

    fn prove(&self, sandbox: &Sandbox) -> Result<Vec<Note>> {
        let layout = self.layout(None, sandbox)?;
        let load = |folder: &Path| self.load(&layout, folder, sandbox);
        match built::cached("c-loaded", &[&layout.root.to_string_lossy()], sandbox, load) {
            Err(error) if error.is::<Blocked>() => {
                Ok(vec![Note::new(&self.package.name, error.to_string())])
            }
            loaded => loaded.map(|_| Vec::new()),
        }
    }

    fn equip(&self, sandbox: &Sandbox, job: Job, _: &Path) -> Result<Job> {
        Ok(with_tools(job, sandbox.tools()))
    }

    fn has_profile(&self, profile: Profile) -> bool {
        matches!(profile, Profile::Release | Profile::Debug | Profile::Sanitized)
    }

    fn build(&self, sandbox: &Sandbox, request: &Request) -> Result<Programs> {
        let (spec, profile) = (&request.reproducer.spec, request.profile);
        let layout = self.layout(Some(request), sandbox)?;
        let library = match request.patched {
            Some(_) => {
                let folder = request.scratch.join("library");
                layout.compile_library(profile, &layout.root, &folder, sandbox)?
            }
            None => layout.cached_library(profile, sandbox)?,
        };
        let watch = match profile {
            Profile::Sanitized => Watch::Sanitized { is_caller_safe: false },
            _ => Watch::preloaded(sandbox, spec.expect)?,
        };
        let roots = Roots::new(&layout.root, request.folder);
        let link = |name: &str, lines: &str| -> Result<Box<dyn Program>> {
            let folder = request.scratch.join(name);
            files::create_dir(&folder)?;
            let job = compile::job(lines, &folder, &layout.root, sandbox);
            let run = roots.tidy(sandbox.run(&job.read(&library).read(request.folder))?);
            match run.end {
                End::Exited(0) => {}
                End::Exited(127) => return Err(Blocked::toolchain_missing(run.output())),
                _ if run.stderr.contains("cannot find") && run.stderr.contains("asan") => {
                    let advice = "`cc` has no AddressSanitizer; install its runtime";
                    return Err(Blocked::toolchain_missing(format!("{advice}:\n{}", run.stderr)));
                }
                _ => return Err(Refusal::does_not_build(text::clip(&run.output(), 8000)).into()),
            }
            let path = folder.join("program");
            let symbols = Symbols::new(&path, roots.clone(), &layout.root);
            let binary =
                Binary { path, folder: request.folder.into(), watch: watch.clone(), symbols };
            Ok(Box::new(Linked { binary, tools: sandbox.tools().to_vec() }))
        };

        let [folder, archive] =
            [request.folder, &library].map(|one| shell_word(&one.to_string_lossy()));
        let mut programs = Programs::default();
        if let Some(name) = spec.own_program() {
            let lines =
                program_lines(&layout, self.units_of(name, &layout)?, &archive, profile, true);
            programs.own = Some(link("own", &lines)?);
        }
        if let Some(entry) = spec.caller() {
            let lines = caller_lines(&layout, entry, &folder, &archive, profile);
            programs.caller = Some(link("caller", &lines.join("\n"))?);
            let output = request.scratch.join("caller");
            if let Some(what) = access::in_build(&layout, &library, request.folder, &output) {
                let detail = format!("it {what}, which an ordinary caller does not");
                return Err(Refusal::new(Reason::PrivateAccess, detail, "").into());
            }
        }
        Ok(programs)
    }

    fn run_own_tests(&self, sandbox: &Sandbox, request: &Request) -> Result<TestResults> {
        let Some(tool) = self.layout(None, sandbox)?.tool else {
            return Ok(own_tests::none_found());
        };
        let root = request.scratch.join("tested");
        files::copy_tree(request.patched.unwrap_or(&self.checkout), &root)?;
        tool.test(&Shell::new(sandbox, &root, &self.folder)?)
    }

    fn bundle(&self, sandbox: &Sandbox, reproducer: &Reproducer, _: &Path) -> Result<Script> {
        let (spec, layout) = (&reproducer.spec, self.layout(None, sandbox)?);
        let profile =
            if spec.expect == Expect::Unsound { Profile::Sanitized } else { Profile::Release };
        let mut lines = vec![
            "export TARGET=\"$BUNDLE/target\"".to_owned(),
            format!("cd \"$TARGET\"/{}", shell_word(&format!("./{}", self.folder))),
        ];
        lines.extend(layout.steps.iter().map(|step| format!("sh -ec {}", shell_word(step))));
        lines.push("mkdir -p \"$BUNDLE/build/own\" && cd \"$BUNDLE/build\"".to_owned());
        lines.extend(layout.unit_commands(&layout.library, "library", profile, false));
        lines.push(layout.archive_command());
        let mut script = Script::default();
        if let Some(entry) = spec.caller() {
            let [_, build] = caller_lines(&layout, entry, "\"$BUNDLE/repro\"", ARCHIVE, profile);
            lines.push(build);
            script.caller = "exec \"$BUNDLE/build/program\" \"$@\"".to_owned();
        }
        if let Some(name) = spec.own_program() {
            let (units, library) = (self.units_of(name, &layout)?, format!("../{ARCHIVE}"));
            lines.extend([
                "cd own".to_owned(),
                program_lines(&layout, units, &library, profile, false),
            ]);
            script.own_program = "exec \"$BUNDLE/build/own/program\" \"$@\"".to_owned();
        }
        Ok(Script { build: lines.join("\n"), ..script })
    }

    fn engine(&self) -> Option<&dyn crate::fuzz::Engine> {
        Some(self)
    }
}

impl Program for Linked {
    fn job(&self, launch: &Launch) -> Result<Job> {
        let job = self.binary.job(launch)?.read(&self.binary.symbols.roots().target);
        Ok(with_tools(job, &self.tools))
    }

    fn observe(&self, finished: Finished, traces: &Path) -> Result<Run> {
        let mut run = self.binary.observe(finished, traces)?;
        // Nothing is unwound for an uncaught exception, so the innermost frame is the one that threw.
        if let Some(failure) = run.failure.as_mut().filter(|failure| failure.error == "SIGABRT") {
            let code = failure.frames.first().map_or("", |frame| &frame.text);
            failure.is_deliberate = run.finished.stderr.contains("terminate called after throwing")
                && text::identifiers(code).any(|word| word == "throw");
        }
        Ok(run)
    }

    fn reaches_target(&self, sandbox: &Sandbox, launch: &Launch) -> Result<bool> {
        self.binary.reaches_target(sandbox, launch)
    }
}
