//! Turns addresses into functions and lines.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use addr2line::Loader;

use crate::base::{files, text};
use crate::toolchain::frame::{Frame, Owner, Roots};

/// How far back to look for an address that has a line number, in bytes of machine code.
const LONGEST_GAP: usize = 512;
const LARGEST_SOURCE: u64 = 16 << 20;

/// Matches a function's name. A name that starts with `$` is a macro variable, so the real name is unknown.
static FUNCTION: LazyLock<regex::Regex> =
    LazyLock::new(|| text::pattern(r"^[^/]*?\bfn\s+(\$?\w+)"));

/// The line tables of a program and of its libraries, each read when it is first needed.
pub struct Symbols {
    program: PathBuf,
    roots: Roots,
    checkout: PathBuf,
    tables: Mutex<HashMap<PathBuf, Option<Loader>>>,
}

impl Symbols {
    pub fn new(program: &Path, roots: Roots, checkout: &Path) -> Self {
        let (program, checkout) = (program.to_owned(), checkout.to_owned());
        Self { program, roots, checkout, tables: Mutex::default() }
    }

    pub fn roots(&self) -> &Roots {
        &self.roots
    }

    /// The frames at an address, innermost first, including inlined calls. An empty `module` is the
    /// program.
    pub fn frames_in(&self, module: &Path, address: u64) -> Vec<Frame> {
        let module = if module.as_os_str().is_empty() { &self.program } else { module };
        let frames = self.with_tables(module, |tables| self.frames_at(tables, address)).flatten();
        frames.unwrap_or_else(|| {
            // A module with no line tables still counts as the target's if its path is inside the target.
            let frame = self.roots.frame(&module.to_string_lossy(), "", None);
            Vec::from_iter((frame.owner == Owner::Target).then_some(frame))
        })
    }

    /// The addresses at which the target's lines start.
    pub fn target_lines(&self, module: &Path, code: Range<u64>) -> Vec<u64> {
        let lines = self.with_tables(module, |tables| {
            let mut is_target = HashMap::new();
            let rows = tables.find_location_range(code.start, code.end).into_iter().flatten();
            let own = rows.filter(|(address, _, place)| {
                let file = place.file.unwrap_or_default();
                let look_up = || self.roots.target_file(file).is_some();
                code.contains(address) && *is_target.entry(file).or_insert_with(look_up)
            });
            own.map(|(address, ..)| address).collect()
        });
        lines.unwrap_or_default()
    }

    /// Finds the function around a line from the source, since the debug info of optimised code often names
    /// the wrong one.
    pub fn function_with(&self, file: &str, line: u32) -> Option<String> {
        let source = files::read_inside(&self.checkout, file, LARGEST_SOURCE).ok()?;
        enclosing_function(&String::from_utf8_lossy(&source), line as usize)
    }

    /// Calls `read` with a module's line tables. A trace can name any file, so only files that the build
    /// made are opened.
    fn with_tables<T>(&self, module: &Path, read: impl FnOnce(&Loader) -> T) -> Option<T> {
        let load = || {
            let real = module.canonicalize().ok().filter(|real| real.is_file())?;
            let is_built = [&self.program, &self.roots.target, &self.roots.caller]
                .iter()
                .any(|root| real.starts_with(root));
            is_built.then(|| Loader::new(real).ok())?
        };
        let mut tables = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        tables.entry(module.to_owned()).or_insert_with(load).as_ref().map(read)
    }

    fn frames_at(&self, tables: &Loader, address: u64) -> Option<Vec<Frame>> {
        let symbol = tables.find_symbol_info(address)?;
        // Code that the compiler merged has no line number, so use the nearest earlier address that has
        // one.
        let has_line =
            |at: &u64| matches!(tables.find_location(*at), Ok(Some(place)) if place.line.is_some());
        let placed = (symbol.address()..=address).rev().take(LONGEST_GAP).find(has_line)?;

        let mut frames = Vec::new();
        let mut inlined = tables.find_frames(placed).ok()?;
        while let Ok(Some(frame)) = inlined.next() {
            let name = frame.function.as_ref().and_then(|function| function.demangle().ok());
            // Line tables name only the functions that have others inlined in them.
            let name = name.unwrap_or_else(|| addr2line::demangle_auto(symbol.name().into(), None));
            let path =
                frame.location.as_ref().and_then(|location| location.file).unwrap_or_default();
            let line =
                frame.location.and_then(|location| location.line).filter(|_| placed == address);
            frames.push(self.roots.frame(path, &bare_name(&name), line));
        }
        Some(frames)
    }
}

/// Goes up from a line, and outward by indentation, to the nearest `fn`.
fn enclosing_function(source: &str, line: usize) -> Option<String> {
    let lines: Vec<&str> = source.lines().take(line).collect();
    let mut depth = usize::MAX;
    for text in lines.into_iter().rev() {
        let code = text.trim_start();
        let indent = text.len() - code.len();
        // The end of a long signature is indented as far as its `fn` is.
        let is_filler =
            code.is_empty() || code.starts_with([')', '{', '/']) || code.starts_with("where");
        if indent < depth && !is_filler {
            if let Some(found) = FUNCTION.captures(text) {
                return Some(found[1].to_owned()).filter(|name| !name.starts_with('$'));
            }
            depth = indent;
        }
    }
    None
}

#[test]
fn a_line_belongs_to_the_function_around_it() {
    let source = "fn outer(\n    a: u8,\n) -> u8\nwhere\n    A: B,\n{\n    fn inner() {\n        x\n    }\n\n    y\n}\nfn $made() { z }";
    let names = [8, 11, 13].map(|line| enclosing_function(source, line));
    assert_eq!(names, [Some("inner".to_owned()), Some("outer".to_owned()), None]);
}

/// Strips paths and generic arguments: `<a::B as c::D>::parse<e::F>` becomes `parse`.
fn bare_name(name: &str) -> String {
    let mut depth = 0usize;
    let mut outside = String::new();
    for c in name.replace("->", "").chars() {
        match c {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ if depth == 0 => outside.push(c),
            _ => {}
        }
    }
    // C++ names also include the parameter list.
    let outside = outside.split('(').next().unwrap_or_default();
    outside.rsplit("::").find(|part| !part.is_empty()).unwrap_or_default().to_owned()
}

#[test]
fn names_lose_their_paths_and_parameters() {
    for name in [
        "parse",
        "parse<&[u8]>",
        "a::b::parse",
        "a::parse(b::C)",
        "<a::B as c::D>::parse::<fn() -> e::F>",
    ] {
        assert_eq!(bare_name(name), "parse");
    }
}
