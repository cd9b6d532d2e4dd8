//! Finds a project's public headers, and asks the compiler which of them can be included together.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Layout;
use super::record::Unit;
use super::tool::Shell;
use crate::base::text::{self, pattern, shell_word};
use crate::lang::c::paths::{self, resolve};
use crate::record::Note;

/// How many headers of one language may fail to compile before the rest are given up.
const MOST_BROKEN: usize = 40;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Headers {
    /// The names to include for the whole C interface, and for the whole C++ interface.
    pub c: Vec<String>,
    pub cpp: Vec<String>,
    /// The public headers, and the project's files that they include.
    pub visible: BTreeSet<PathBuf>,
    /// The public headers that do not compile.
    pub broken: Vec<Note>,
}

impl Headers {
    /// The `#include` lines for one language's interface.
    pub fn includes(&self, is_cpp: bool) -> String {
        include_lines(if is_cpp { &self.cpp } else { &self.c })
    }
}

fn include_lines<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| format!("#include \"{name}\"\n")).collect()
}

/// The headers that the project installs. If it installs none, they are those in its `include` folder, or
/// else those that its README, tests, examples and programs name, or else all that are not named as private.
pub fn public(shell: &Shell, installed: &[PathBuf], library: &[Unit]) -> Vec<PathBuf> {
    let project = &*shell.project;
    let is_own = |file: &&PathBuf| {
        paths::is_header(file) && paths::ships(project, file) && !paths::is_vendored(project, file)
    };
    let files = paths::files_in(project);
    let all = files.iter().filter(is_own).filter(|file| !paths::is_private(project, file));
    let in_include = |file: &&PathBuf| {
        file.strip_prefix(project).is_ok_and(|file| file.iter().any(|part| part == "include"))
    };
    let named = || {
        let is_caller = |file: &&PathBuf| {
            (paths::is_source(file) && library.iter().all(|unit| unit.source != **file))
                || file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("readme"))
        };
        let (header, mut names) = (pattern(r"[\w.+-]+\.(h|hh|hpp|hxx)\b"), BTreeSet::new());
        for text in files.iter().filter(is_caller).map(|file| paths::read_text(project, file)) {
            names.extend(header.find_iter(&text).map(|name| name.as_str().to_owned()));
        }
        Vec::from_iter(all.clone().filter(|file| names.iter().any(|name| file.ends_with(name))))
    };
    let some = |found: Vec<_>| Some(found).filter(|found| !found.is_empty());
    let mut found: Vec<&PathBuf> = some(installed.iter().filter(is_own).collect())
        .or_else(|| some(all.clone().filter(in_include).collect()))
        .or_else(|| some(named()))
        .unwrap_or_else(|| all.clone().collect());
    // A header that includes the others tends to be nearest the top, and to have the shortest name.
    found.sort_by_key(|file| (file.components().count(), file.as_os_str().len(), *file));
    found.dedup();
    found.into_iter().cloned().collect()
}

/// The name by which a header is included. It adds an include folder to `flags` if none has the header.
fn name_of(header: &Path, root: &Path, flags: &mut Vec<String>) -> String {
    let folders = flags.iter().filter_map(|flag| flag.strip_prefix("-I")).map(PathBuf::from);
    let known = folders.filter(|folder| header.starts_with(folder));
    let folder = known.min_by_key(|one| (!one.ends_with("include"), one.as_os_str().len()));
    let folder = folder.unwrap_or_else(|| {
        let mut inside = header.ancestors().take_while(|folder| folder.starts_with(root));
        let folder = inside.find(|folder| folder.ends_with("include")).or(header.parent());
        flags.push(format!("-I{}", folder.unwrap_or(root).display()));
        folder.unwrap_or(root).to_owned()
    });
    header.strip_prefix(folder).unwrap_or(header).display().to_string()
}

/// Sorts the headers into those for C and those for C++, and adds their folders to the layout's flags.
pub fn sort(shell: &Shell, public: &[PathBuf], layout: &mut Layout) -> Result<Headers> {
    let name = |file: &PathBuf| (file.clone(), name_of(file, shell.root, &mut layout.flags));
    let named: Vec<(PathBuf, String)> = public.iter().map(name).collect();
    let may_be_c = layout.library.is_empty() || layout.library.iter().any(|unit| !unit.is_cpp);
    let (c, mut cpp): (Vec<_>, Vec<_>) =
        named.into_iter().partition(|(_, name)| may_be_c && name.ends_with(".h"));
    let mut headers = Headers::default();
    let not_c = keep_compiling(shell, layout, c, false, &mut headers)?;
    cpp.extend(not_c.into_iter().map(|(header, _)| header));
    let broken = keep_compiling(shell, layout, cpp, true, &mut headers)?;
    let broken = broken.into_iter().filter(|((file, _), _)| !headers.visible.contains(file));
    headers.broken = broken.map(|((_, name), error)| Note::new(name, error)).collect();
    headers.visible.extend(public.iter().cloned());
    Ok(headers)
}

type Header = (PathBuf, String);

/// Adds to `headers` those of `group` that compile together. Returns the others, each with its error.
fn keep_compiling(
    shell: &Shell,
    layout: &Layout,
    mut group: Vec<Header>,
    is_cpp: bool,
    headers: &mut Headers,
) -> Result<Vec<(Header, String)>> {
    let mut broken = Vec::new();
    while !group.is_empty() {
        let flags = layout.caller_flags(is_cpp).into_iter().map(|flag| shell_word(&flag));
        let (compiler, language) = if is_cpp { ("c++", "c++") } else { ("cc", "c") };
        let flags = Vec::from_iter(flags).join(" ");
        let line = format!("{compiler} {flags} -w -H -Wfatal-errors -fsyntax-only -x {language} -");
        let source = format!("{PRELUDE}{}", include_lines(group.iter().map(|(_, name)| name)));
        let run = shell.sandbox.run(&shell.job(&line).stdin(source).keep_all_output())?;

        // The compiler lists each file that it opens, after as many dots as its depth.
        let opened = run.stderr.lines().filter_map(|line| {
            let (dots, file) = line.split_once(". ")?;
            dots.bytes().all(|dot| dot == b'.').then(|| (dots.len(), resolve(&shell.project, file)))
        });
        let opened = Vec::from_iter(opened.filter(|(_, file)| file.starts_with(shell.root)));
        if run.succeeded() {
            let is_inner = |header: &PathBuf| {
                opened.iter().find(|(_, file)| file == header).is_some_and(|(depth, _)| *depth > 0)
            };
            let names = group.into_iter().filter(|(file, _)| !is_inner(file)).map(|(_, name)| name);
            *(if is_cpp { &mut headers.cpp } else { &mut headers.c }) = names.collect();
            headers.visible.extend(opened.into_iter().map(|(_, file)| file));
            break;
        }
        let error = run.stderr.lines().find(|line| line.contains("error")).unwrap_or(&run.stderr);
        let error = text::one_line(&error.replace(&format!("{}/", shell.root.display()), ""), 300);
        let last = opened.iter().rfind(|(depth, _)| *depth == 0);
        let at = last.and_then(|(_, last)| group.iter().position(|(file, _)| file == last));
        let guilty = match at {
            Some(at) if broken.len() < MOST_BROKEN => at..at + 1,
            _ => 0..group.len(),
        };
        broken.extend(group.drain(guilty).map(|header| (header, error.clone())));
    }
    Ok(broken)
}

/// The standard headers that many libraries expect their callers to have included.
pub const PRELUDE: &str =
    "#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n";
