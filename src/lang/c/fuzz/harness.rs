//! Compiles harnesses: one for all the functions of each language, and one for each fuzz target.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::coverage::{self, LineTable};
use super::entry::Entry;
use super::replay::Runner;
use super::seeds::{self, Seeds};
use super::source::{self, ENTRY_FILE};
use super::{api, fuzz_targets};
use crate::base::files;
use crate::base::text::{self, pattern, shell_word};
use crate::lang::c::build::Layout;
use crate::lang::c::project::Project;
use crate::lang::c::{FUZZ_TARGET, compile, paths};
use crate::lang::native::{Symbols, compilers};
use crate::record::{Id, Note, Reason};
use crate::sandbox::{End, Finished, MachineFailure, Sandbox};
use crate::toolchain::frame::Roots;
use crate::toolchain::{Blocked, Profile, Refusal, built};

const RUNTIME: [(&str, &str); 2] = [
    ("runtime.h", include_str!("../support/runtime.h")),
    ("runtime.c", include_str!("../support/runtime.c")),
];
/// Raise this when a cached catalogue is no longer what this code would write.
const CATALOGUE_VERSION: &str = "5";
/// How often the entry points that do not compile are left out, and the others compiled again.
const MOST_TRIES: usize = 5;
const ADVICE: &str =
    "fuzzing C needs clang and its runtimes; run `apt-get install clang libclang-rt-dev`";

/// All that can be searched in a project. It is worked out once per machine.
#[derive(Default, Serialize, Deserialize)]
pub struct Catalogue {
    pub entries: Vec<Entry>,
    pub not_examined: Vec<Note>,
    /// The parts of the interface of which nothing could be listed.
    pub missing: Vec<Note>,
    folder: PathBuf,
}

/// A compiled harness.
pub struct Harness {
    /// The folder with its source, its program and its line table.
    folder: PathBuf,
    pub program: PathBuf,
    pub symbols: Symbols,
}

/// What a harness is compiled against.
#[derive(Clone, Copy)]
pub struct Library<'a> {
    pub layout: &'a Layout,
    /// The built target, or a changed copy of it.
    pub target: &'a Path,
    pub archive: &'a Path,
}

/// The first line in which a compiler or a linker complains.
pub fn first_error(run: &Finished, layout: &Layout) -> String {
    let is_error = |line: &&str| line.contains("error:") || line.contains("undefined reference");
    let line = run.stderr.lines().find(is_error).unwrap_or(&run.stderr);
    text::one_line(&line.replace(&format!("{}/", layout.root.display()), ""), 300)
}

/// Fails if a compiler broke down, so that its failure is not cached as a fact about the target.
pub fn check_machine(run: &Finished) -> Result<()> {
    let has_broken_down = !matches!(run.end, End::Exited(1..=125))
        || Refusal::does_not_build(run.output()).reason == Reason::MachineFailed;
    match has_broken_down {
        true => {
            Err(MachineFailure(format!("clang {}: {}", run.end, text::clip(&run.stderr, 1000)))
                .into())
        }
        false => Ok(()),
    }
}

/// The folder of the object and the header that every harness uses.
fn runtime(sandbox: &Sandbox) -> Result<PathBuf> {
    if compilers::find("clang", sandbox).is_none() {
        return Err(Blocked::toolchain_missing(ADVICE));
    }
    built::cached("c-runtime", &RUNTIME.map(|(_, text)| text), sandbox, |folder| {
        RUNTIME.iter().try_for_each(|(name, text)| files::write(&folder.join(name), text))?;
        let lines = "resources=$(clang -print-resource-dir)\n\
            find \"$resources/lib\" -name 'libclang_rt.fuzzer*' | grep -q .\n\
            cp -R \"$resources/include/fuzzer\" . || true\nclang -O2 -c runtime.c";
        let run = sandbox.run(&compile::job(lines, folder, Path::new("/usr"), sandbox))?;
        match run.succeeded() {
            true => Ok(()),
            false => Err(Blocked::toolchain_missing(format!("{ADVICE}\n{}", run.stderr))),
        }
    })
}

impl Catalogue {
    pub fn open(project: &Project, layout: &Layout, sandbox: &Sandbox) -> Result<Self> {
        let runtime = runtime(sandbox)?;
        let archive = layout.cached_library(Profile::Fuzz, sandbox)?;
        let key = [CATALOGUE_VERSION, &archive.to_string_lossy(), &runtime.to_string_lossy()];
        let folder = built::cached("c-harnesses", &key, sandbox, |folder| {
            let library = Library { layout, target: &layout.root, archive: &archive };
            let mut all = Self { folder: folder.to_owned(), ..Self::default() };
            let defined = compile::symbols(&archive, true);
            for is_cpp in [false, true] {
                if !layout.headers.includes(is_cpp).is_empty() {
                    all.add_functions(library, is_cpp, &defined, sandbox)?;
                }
            }
            let sources = paths::resolve(&project.checkout, &project.folder);
            all.entries.extend(fuzz_targets::list(&project.checkout, &sources, &runtime));
            files::write(&folder.join("seeds"), postcard::to_stdvec(&seeds::harvest(&sources))?)?;
            files::write(&folder.join("catalogue.json"), serde_json::to_vec(&all)?)
        })?;
        Ok(serde_json::from_slice(&std::fs::read(folder.join("catalogue.json"))?)?)
    }

    pub fn seeds(&self) -> Result<Seeds> {
        Ok(postcard::from_bytes(&std::fs::read(self.folder.join("seeds"))?)?)
    }

    fn folder_of(&self, is_cpp: bool) -> PathBuf {
        self.folder.join(if is_cpp { "cpp" } else { "c" })
    }

    /// Lists one language's functions, and compiles the harness for those that the compiler accepts.
    fn add_functions(
        &mut self,
        library: Library,
        is_cpp: bool,
        defined: &BTreeSet<String>,
        sandbox: &Sandbox,
    ) -> Result<()> {
        let (layout, folder, first) = (library.layout, self.folder_of(is_cpp), self.entries.len());
        let what = if is_cpp { "the C++ interface" } else { "the C interface" };
        let (mut entries, notes) = match api::list(layout, is_cpp, defined, sandbox)? {
            Ok(listed) => listed,
            Err(why) => {
                self.missing.push(Note::new(what, format!("clang cannot read its headers: {why}")));
                return Ok(());
            }
        };
        self.not_examined.extend(notes);
        for tries in 1.. {
            let numbered = Vec::from_iter((first..).zip(&entries));
            if numbered.is_empty() {
                return Ok(());
            }
            let Err(run) = Harness::compile(&numbered, library, &folder, sandbox)? else { break };
            let mut errors = errors_by_entry(&run.stderr);
            errors.retain(|number, _| (first..first + entries.len()).contains(number));
            if errors.is_empty() || tries == MOST_TRIES {
                let why = format!("its harness does not compile: {}", first_error(&run, layout));
                self.missing.push(Note::new(what, why));
                return Ok(());
            }
            for (number, error) in errors.into_iter().rev() {
                let why = format!("its harness does not compile: {error}");
                self.not_examined.push(Note::new(entries.remove(number - first).name, why));
            }
        }
        coverage::locate(&mut entries, &Harness::in_folder(&folder, &layout.root));
        self.entries.extend(entries);
        Ok(())
    }

    /// Prepares to run the entry point of this name. The inner error says why it cannot be run.
    pub fn runner<'a>(
        &self,
        name: &str,
        layout: &Layout,
        sandbox: &'a Sandbox,
    ) -> Result<Result<Runner<'a>, String>> {
        let Some(number) = self.entries.iter().position(|entry| entry.name == name) else {
            return Ok(Err("it is no entry point of the target".to_owned()));
        };
        let entry = self.entries[number].clone();
        Ok(match self.harness(&entry, layout, sandbox)? {
            Ok(harness) => Ok(Runner { sandbox, harness, entry, number }),
            Err(error) => Err(format!("it does not compile with the library alone: {error}")),
        })
    }

    /// The harness that runs an entry point. The inner error says why it does not compile.
    pub fn harness(
        &self,
        entry: &Entry,
        layout: &Layout,
        sandbox: &Sandbox,
    ) -> Result<Result<Harness, String>> {
        if entry.test.is_none() {
            return Ok(Ok(Harness::in_folder(&self.folder_of(entry.is_cpp), &layout.root)));
        }
        let archive = layout.cached_library(Profile::Fuzz, sandbox)?;
        let key =
            [&*self.folder.to_string_lossy(), &Id::of(serde_json::to_vec(entry)?).to_string()];
        let folder = built::cached("c-fuzz-targets", &key, sandbox, |folder| {
            let library = Library { layout, target: &layout.root, archive: &archive };
            let compiled = Harness::compile(&[(0, entry)], library, folder, sandbox)?;
            compiled.map(drop).map_err(|run| Blocked::does_not_build(first_error(&run, layout)))
        });
        match folder {
            Ok(folder) => Ok(Ok(Harness::in_folder(&folder, &layout.root))),
            Err(error) => error.downcast().map(|Blocked { detail, .. }| Err(detail)),
        }
    }
}

/// The first error that the compiler or the linker reports for each entry point.
fn errors_by_entry(output: &str) -> BTreeMap<usize, String> {
    let entry = pattern(&format!(r"(?:{ENTRY_FILE}|stakeout_entry_)(\d+)"));
    let (mut errors, mut last_error) = (BTreeMap::new(), None);
    for line in output.lines() {
        // An error in a template is followed by a note on the entry point that uses it.
        last_error = line.split_once("error: ").map(|(_, error)| error).or(last_error);
        let error = line.find("undefined reference").map(|at| &line[at..]).or(last_error);
        if let Some((found, error)) = entry.captures(line).zip(error) {
            errors
                .entry(found[1].parse().unwrap_or(usize::MAX))
                .or_insert(text::one_line(error, 200));
        }
    }
    errors
}

impl Harness {
    fn in_folder(folder: &Path, target: &Path) -> Self {
        let program = folder.join("program");
        let symbols = Symbols::new(&program, Roots::new(target, folder), target);
        Self { folder: folder.to_owned(), program, symbols }
    }

    /// Compiles a harness for the numbered entry points in `folder`. The inner error is the compiler's run.
    pub fn compile(
        entries: &[(usize, &Entry)],
        Library { layout, target, archive }: Library,
        folder: &Path,
        sandbox: &Sandbox,
    ) -> Result<Result<Self, Finished>> {
        let (runtime, is_cpp) = (runtime(sandbox)?, entries.iter().any(|(_, entry)| entry.is_cpp));
        let tests = entries.iter().filter_map(|(_, entry)| entry.test.as_ref());
        for (name, text) in tests.flat_map(|test| &test.files) {
            files::write(&folder.join(name), text)?;
        }
        let name = if is_cpp { "stakeout-harness.cpp" } else { "stakeout-harness.c" };
        files::write(&folder.join(name), source::harness(entries, layout))?;
        let [support, library] =
            [&runtime, archive].map(|path| shell_word(&path.to_string_lossy()));
        // Fixed addresses let the table of blocks be read from the file.
        let inputs = format!(
            "-fsanitize=fuzzer -no-pie -Wl,--wrap=main,--wrap={FUZZ_TARGET} harness.o {support}/runtime.o {library}"
        );
        let lines = format!(
            "{} -w -ferror-limit=0 -I\"$PWD\" -I{support} -c \"$PWD\"/{name} -o harness.o\n{}",
            layout.caller_command(is_cpp, Profile::Fuzz),
            layout.link_command(&inputs, is_cpp, Profile::Fuzz)
        );
        let job = compile::job(&lines, folder, target, sandbox).read(&runtime).read(archive);
        let run = sandbox.run(&job.keep_all_output())?;
        if !run.succeeded() {
            check_machine(&run)?;
            return Ok(Err(run));
        }
        let harness = Self::in_folder(folder, target);
        files::write(&folder.join("lines"), postcard::to_stdvec(&LineTable::read(&harness))?)?;
        Ok(Ok(harness))
    }

    pub fn line_table(&self) -> Result<LineTable> {
        Ok(postcard::from_bytes(&std::fs::read(self.folder.join("lines"))?)?)
    }
}
