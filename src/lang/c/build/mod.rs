//! Builds a project with its own tool, and learns from that build what a caller needs.
//!
//! The compiler wrappers `record` each command. The library's sources can then be compiled again with other
//! flags, in the configuration that the project ships, with no second run of its build tool.

mod cmake;
pub mod headers;
mod make;
mod meson;
pub mod record;
pub mod tool;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::paths;
use crate::base::files;
use crate::base::text::pattern;
use crate::campaign::Recipe;
use crate::lang::native::compilers;
use crate::sandbox::Sandbox;
use crate::syntax::lists;
use crate::toolchain::{Blocked, Request, built};
use headers::Headers;
use record::{Product, Record, Unit};
use tool::{Answer, Shell, Tool};

const LAYOUT: &str = ".stakeout-layout.json";
/// Raise this when a cached layout is no longer what this code would write.
const LAYOUT_VERSION: &str = "c-2";

/// What a build consists of. Its paths are absolute, and lie in the built copy of the target.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    pub root: PathBuf,
    /// `None` if the user's own line built it, or if it has no build file.
    pub tool: Option<Tool>,
    /// The shell lines that repeat the build, in the project's folder.
    pub steps: Vec<String>,
    /// The sources of all its libraries.
    pub library: Vec<Unit>,
    /// The other sources of each program, by the program's name.
    pub programs: BTreeMap<String, Vec<Unit>>,
    /// The flags that name the system libraries which it needs.
    pub links: Vec<String>,
    flags: Vec<String>,
    pub headers: Headers,
}

impl Layout {
    /// Builds the project in `folder` of `checkout`, or of the request's patched copy.
    pub fn build(
        checkout: &Path,
        folder: &str,
        recipe: &Recipe,
        request: Option<&Request>,
        sandbox: &Sandbox,
    ) -> Result<Self> {
        compilers::require(&recipe.needs, sandbox)?;
        compilers::require(&["cc", "ar"], sandbox)?;
        let (line, tools) = (recipe.build.as_deref(), format!("{:?}", sandbox.tools()));
        let key = [LAYOUT_VERSION, folder, line.unwrap_or_default(), &tools];
        let root = built::target(checkout, request, &key, sandbox, |source, root| {
            let layout = Self::with_any_tool(source, line, &Shell::new(sandbox, root, folder)?)?;
            // The build could have left a link in this place.
            std::fs::remove_file(root.join(LAYOUT)).ok();
            files::write(&root.join(LAYOUT), serde_json::to_vec(&layout)?)
        })?;
        Ok(serde_json::from_slice(&paths::read(&root, &root.join(LAYOUT)))?)
    }

    /// Tries each tool that the project has files for. If none works, the error is the first one's.
    fn with_any_tool(source: &Path, line: Option<&str>, shell: &Shell) -> Result<Self> {
        let start = || {
            files::remove_tree(shell.root)?;
            files::copy_tree(source, shell.root)?;
            files::remove_tree(&shell.record)?;
            files::create_dir(&shell.record)
        };
        start()?;
        if let Some(line) = line {
            shell.check("the target's build line", &shell.run_recorded(line)?)?;
            return Self::of(shell, None, Answer { steps: vec![line.into()], ..Answer::default() });
        }
        let mut first_error = None;
        for tool in Tool::all_in(&shell.project) {
            if first_error.is_some() {
                start()?;
            }
            match tool.build(shell).and_then(|answer| Self::of(shell, Some(tool), answer)) {
                Err(error) if error.is::<Blocked>() => first_error = first_error.or(Some(error)),
                result => return result,
            }
        }
        first_error.map_or_else(|| Self::of(shell, None, Answer::default()), Err)
    }

    fn of(shell: &Shell, tool: Option<Tool>, answer: Answer) -> Result<Self> {
        let (record, project) = (Record::read(&shell.record, shell.root), &*shell.project);
        let has_main = |file: &Path| paths::defines(&paths::read_text(shell.root, file), "main");
        let ships = |unit: &Unit| paths::ships(project, &unit.source);
        let is_for_library = |file: &Path| paths::ships(project, file) && !has_main(file);
        let (libraries, programs): (Vec<&Product>, Vec<&Product>) =
            record.products.iter().partition(|product| product.is_library);
        let mut libraries =
            Vec::from_iter(libraries.into_iter().filter(|one| one.units.iter().any(ships)));
        // A parallel build records them in any order.
        libraries.sort_by_key(|one| (one.path.as_os_str().len(), &one.path));

        let mut library = Vec::from_iter(libraries.iter().flat_map(|one| &one.units).cloned());
        if library.is_empty() {
            library.extend(record.units.iter().filter(|one| is_for_library(&one.source)).cloned());
        }
        let mut seen = BTreeSet::new();
        library.retain(|unit| seen.insert(unit.source.clone()));
        if let Some(run) = &answer.failure {
            // Tests and programs may fail, and a header-only library needs no build at all.
            let is_broken = |file: &PathBuf| {
                paths::is_source(file) && !seen.contains(file) && is_for_library(file)
            };
            let has_compiled_nothing =
                record.units.is_empty() && paths::files_in(project).iter().any(is_broken);
            let has_failed = record.has_failed_library || record.failed.iter().any(is_broken);
            if has_compiled_nothing || (libraries.is_empty() && has_failed) {
                return Err(tool::blocked("the build", run, shell.root));
            }
        }

        let is_in_library = |unit: &Unit| seen.contains(&unit.source);
        let users = libraries.iter().chain(&programs);
        let links = answer.links.iter().chain(users.flat_map(|one| &one.links));
        let programs = programs.iter().filter(|one| one.units.iter().all(ships));
        let programs = programs.filter_map(|one| {
            let own = one.units.iter().filter(|unit| !is_in_library(unit)).cloned();
            Some((one.path.file_name()?.to_str()?.to_owned(), own.collect()))
        });
        let mut layout = Self {
            root: shell.root.to_owned(),
            tool,
            links: system_links(links, &record, shell.root),
            programs: programs.collect(),
            flags: caller_flags(answer.caller_flags, &library, &record),
            steps: answer.steps,
            library,
            headers: Headers::default(),
        };
        let public = headers::public(shell, &answer.headers, &layout.library);
        layout.headers = headers::sort(shell, &public, &mut layout)?;
        if layout.library.is_empty() {
            layout.library = layout.implementations(&public, project);
        }
        Ok(layout)
    }

    /// The sources of a library that the build does not compile by itself: the file beside each header that
    /// tests include, or the part of a header that a macro such as `FOO_IMPLEMENTATION` turns on.
    fn implementations(&self, public: &[PathBuf], project: &Path) -> Vec<Unit> {
        let guard = pattern(r"#\s*if(?:def\s+|\s+defined[\s(]*)(\w+_IMPL(?:EMENTATION)?)\b");
        let unit = |source: PathBuf, is_cpp: bool, define: Option<String>| Unit {
            source,
            compiler: if is_cpp { "c++" } else { "cc" }.to_owned(),
            is_cpp,
            flags: self.caller_flags(is_cpp).into_iter().chain(define).collect(),
            object: None,
        };
        let of_header = |header: &PathBuf| {
            let beside = ["c", "cc", "cpp"].map(|end| header.with_extension(end)).into_iter();
            let is_library = |file: &PathBuf| {
                file.is_file() && !paths::defines(&paths::read_text(project, file), "main")
            };
            if let Some(source) = beside.into_iter().find(is_library) {
                return Some(unit(source.clone(), paths::is_cpp_source(&source), None));
            }
            let define = format!("-D{}", &guard.captures(&paths::read_text(project, header))?[1]);
            let is_cpp = !self.headers.c.iter().any(|name| header.ends_with(name));
            Some(unit(header.clone(), is_cpp, Some(define)))
        };
        public.iter().filter_map(of_header).collect()
    }

    /// The flags with which to compile a caller. It keeps its assertions, and may use a recent standard.
    pub fn caller_flags(&self, is_cpp: bool) -> Vec<String> {
        let newer = if is_cpp { "-std=c++2* -std=gnu++2*" } else { "-std=c2* -std=gnu2*" };
        let newer = self.flags.iter().find(|flag| lists(newer, flag));
        let standard = newer.map(|flag| flag.replace("=c", "=gnu"));
        let standard = standard.or_else(|| is_cpp.then(|| "-std=gnu++17".to_owned()));
        let own = self.flags.iter().filter(|flag| !flag.starts_with("-std=")).cloned();
        let root = format!("-iquote{}", self.root.display());
        own.chain(standard).chain([root, "-O2".to_owned()]).collect()
    }
}

/// Takes a caller's flags from the tool if it knows them, and else from the library's own sources.
fn caller_flags(of_tool: Option<Vec<String>>, library: &[Unit], record: &Record) -> Vec<String> {
    let units = if library.is_empty() { &record.units[..] } else { library };
    let of_library = || library.first().map(|unit| unit.flags.clone());
    let shared = units
        .iter()
        .flat_map(|unit| &unit.flags)
        .filter(|flag| lists("-I* -isystem* -iquote* -std=*", flag));
    let mut flags = of_tool.or_else(of_library).unwrap_or_default();
    flags.extend(shared.cloned());
    let mut seen = BTreeSet::new();
    let unwanted = "-DNDEBUG -DNDEBUG=* -O* -ansi -fno-exceptions -fno-rtti -fpermissive";
    flags.retain(|flag| !lists(unwanted, flag) && seen.insert(flag.clone()));
    flags
}

/// Leaves out of `links` the project's own libraries, whose objects callers get in one archive.
fn system_links<'a>(
    links: impl Iterator<Item = &'a String>,
    record: &Record,
    root: &Path,
) -> Vec<String> {
    let names = record.products.iter().filter(|product| product.is_library);
    let names = names.filter_map(|one| one.path.file_name()?.to_str()?.strip_prefix("lib"));
    let own = Vec::from_iter(
        names.map(|name| name.split(".so").next().unwrap_or(name).trim_end_matches(".a")),
    );
    let is_system = |link: &&String| match link.strip_prefix("-l") {
        Some(name) => !own.contains(&name) && !lists("asan ubsan tsan gcov", name),
        None => !Path::new(link).starts_with(root),
    };
    let mut seen = BTreeSet::new();
    links.filter(is_system).filter(|link| seen.insert(*link)).cloned().collect()
}
