//! Lists the public functions that a harness can call within their contracts, and says why it cannot call
//! the others.

mod ast;
mod draft;
pub mod names;
mod objects;
mod roles;
mod types;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::entry::{Entry, Form};
use crate::base::{files, text};
use crate::lang::c::build::Layout;
use crate::lang::c::build::headers::PRELUDE;
use crate::lang::c::{compile, paths};
use crate::record::{Level, Location, Note};
use crate::sandbox::Sandbox;
use crate::toolchain::Profile;
use ast::{Function, Kind};
use draft::Draft;

const LARGEST_TREE: u64 = 1 << 30;
const PRIVATE_WORDS: &str = "detail details internal impl priv private";

/// The functions of one language's headers.
pub struct Api {
    functions: Vec<Function>,
    is_cpp: bool,
}

/// The entry points, and a note on each function that is not one.
type Listed = (Vec<Entry>, Vec<Note>);

/// Lists the entry points of the C or the C++ headers. `defined` are the library's symbols. The inner
/// error says why clang cannot read the headers.
pub fn list(
    layout: &Layout,
    is_cpp: bool,
    defined: &BTreeSet<String>,
    sandbox: &Sandbox,
) -> Result<Result<Listed, String>> {
    let tree = match dump(layout, is_cpp, sandbox)? {
        Ok(tree) => tree,
        Err(why) => return Ok(Err(why)),
    };
    let mut functions = ast::read(&tree, layout);
    functions.retain(|one| {
        let is_c = is_cpp
            && one.kind == Kind::Free
            && !one.symbol.starts_with("_Z")
            && !layout.headers.c.is_empty();
        let is_private = one.name.starts_with('_')
            || names::has(&format!("{}{}", one.scope, one.name), PRIVATE_WORDS);
        !is_c && !is_private && !paths::is_vendored(&layout.root, &one.file)
    });
    let is_defined = |one: &Function| {
        one.has_body
            || matches!(one.kind, Kind::Constructor | Kind::Template)
            || defined.contains(&one.symbol)
    };
    let (functions, absent): (Vec<_>, Vec<_>) = functions.into_iter().partition(is_defined);
    let note = |function: &Function, why: String| {
        Note::new(format!("{}{}", function.scope, function.name), why)
    };
    let mut notes =
        Vec::from_iter(absent.iter().map(|one| note(one, "this build does not define it".into())));

    let api = Api { functions, is_cpp };
    let mut entries = Vec::new();
    for function in &api.functions {
        match api.entry(function, &layout.root) {
            Ok(entry) => entries.push(entry),
            Err(why) => notes.push(note(function, why)),
        }
    }
    notes.dedup();
    // A method may have a `const` twin.
    let mut names = BTreeSet::new();
    entries.retain(|entry| names.insert(entry.name.clone()));
    Ok(Ok((entries, notes)))
}

/// Asks clang for the syntax tree of the headers. The inner error is its complaint.
fn dump(layout: &Layout, is_cpp: bool, sandbox: &Sandbox) -> Result<Result<ast::Node, String>> {
    let scratch = sandbox.scratch()?;
    let folder = scratch.path();
    files::write(&folder.join("all.h"), PRELUDE.to_owned() + &layout.headers.includes(is_cpp))?;
    let (command, language) =
        (layout.caller_command(is_cpp, Profile::Fuzz), if is_cpp { "c++" } else { "c" });
    let run = |line: String| sandbox.run(&compile::job(&line, folder, &layout.root, sandbox));
    let dump = |more: &str| {
        let flags = "-w -fsyntax-only -fparse-all-comments -Xclang -ast-dump=json";
        run(format!("{command} {flags} {more} -x {language} all.h >tree.json"))
    };
    // The tree of the standard C++ headers takes hundreds of megabytes, but a precompiled header is left out.
    let mut dumped = None;
    if is_cpp {
        run(format!("{command} -w -E -dI -x c++ all.h -o all.i"))?;
        let preprocessed = paths::read_text(folder, &folder.join("all.i"));
        files::write(&folder.join("system.h"), system_includes(&preprocessed, &layout.root))?;
        run(format!("{command} -w -x c++-header system.h -o system.pch"))?;
        dumped = Some(dump("-include-pch system.pch")?).filter(|run| run.succeeded());
    }
    let dumped = dumped.map_or_else(|| dump(""), Ok)?;
    if !dumped.succeeded() {
        super::harness::check_machine(&dumped)?;
        return Ok(Err(super::harness::first_error(&dumped, layout)));
    }
    let tree =
        files::read_inside(folder, "tree.json", LARGEST_TREE).map_err(|cause| cause.to_string());
    Ok(tree.and_then(|tree| {
        serde_json::from_slice(&tree).map_err(|cause| text::one_line(&cause.to_string(), 200))
    }))
}

/// The `#include` lines by which the project's headers enter system headers, from the output of `-E -dI`.
fn system_includes(preprocessed: &str, root: &Path) -> String {
    let (mut lines, mut is_in_project, mut last_include) = (PRELUDE.to_owned(), false, "");
    for line in preprocessed.lines().filter(|line| line.starts_with('#')) {
        let Some((_, marker)) = line.strip_prefix("# ").and_then(|rest| rest.split_once('"'))
        else {
            last_include = line;
            continue;
        };
        let (was_in_project, is_entered) = (is_in_project, marker.contains("\" 1"));
        is_in_project = Path::new(marker).starts_with(root);
        if was_in_project && is_entered && !is_in_project {
            lines += &format!("{last_include}\n");
        }
    }
    lines
}

impl Api {
    fn entry(&self, function: &Function, root: &Path) -> Result<Entry, String> {
        let Function { name, scope, docs, parameters, .. } = function;
        if function.kind == Kind::Template {
            return Err("it is a template".to_owned());
        } else if names::has(name, names::DESTROYS) {
            return Err("it frees something, so it is called only after other functions".to_owned());
        } else if names::has(name, "unsafe unchecked own") {
            return Err(
                "its name leaves checks or the ownership of memory to the caller".to_owned()
            );
        }
        let code = Draft::of(self, function)?;
        let has_data =
            code.slots.iter().any(|slot| !matches!(slot.form, Form::Number(..) | Form::Choice(..)));
        let is_overload = |other: &&Function| other.name == *name && other.scope == *scope;
        let signature = match self.functions.iter().filter(is_overload).count() {
            1 => String::new(),
            _ => format!(
                "({})",
                Vec::from_iter(parameters.iter().map(|one| &*one.written)).join(", ")
            ),
        };
        Ok(Entry {
            name: format!("{scope}{name}{signature}"),
            symbol: function.symbol.clone(),
            location: Location {
                file: function.file.strip_prefix(root).ok().map(|file| file.display().to_string()),
                symbol: Some(name.clone()),
                line: Some(function.line),
            },
            priority: match has_data {
                true if names::has(name, names::READS) => Level::High,
                true => Level::Medium,
                false => Level::Low,
            },
            is_cpp: self.is_cpp,
            docs: docs.clone(),
            parameters: parameters.iter().map(|one| one.name.clone()).collect(),
            test: None,
            code,
        })
    }
}
