//! Turns return addresses into functions, and says whose code each one is.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, anyhow};

use super::Project;
use crate::base::{files, text};
use crate::record::Location;

/// What the compiler is told to call the target's folder, and the calling program's.
pub const TARGET_ROOT: &str = "/target";
pub const CALLER_ROOT: &str = "/reproducer";
/// In bytes of machine code.
const LONGEST_GAP: usize = 512;
const LARGEST_SOURCE: u64 = 16 << 20;

/// A name that starts with `$` is a macro's, and known only to the compiler.
static FUNCTION: LazyLock<regex::Regex> =
    LazyLock::new(|| text::pattern(r"^[^/]*?\bfn\s+(\$?\w+)"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Target,
    /// The reproducer or the harness.
    Caller,
    /// The standard library or a dependency, which acts for whoever called it.
    Library,
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub owner: Owner,
    /// The name alone, with no path or type parameters.
    pub function: String,
    /// For the target's frames, a path from its root.
    pub file: String,
    /// `None` if the frame is a guess from the code nearby.
    pub line: Option<u32>,
}

impl Frame {
    pub fn is_closure(&self) -> bool {
        self.function.starts_with('{')
    }

    pub fn location(&self) -> Location {
        Location {
            file: Some(self.file.clone()),
            symbol: Some(self.function.clone()),
            line: self.line,
        }
    }
}

/// The line tables of one binary.
pub struct Symbols {
    tables: addr2line::Loader,
    packages: Vec<String>,
    checkout: PathBuf,
}

impl Symbols {
    pub fn load(binary: &Path, project: &Project) -> Result<Self> {
        let tables = addr2line::Loader::new(binary);
        let tables =
            tables.map_err(|cause| anyhow!("cannot read the program's line tables: {cause}"))?;
        Ok(Self {
            tables,
            packages: project.packages.iter().map(|package| package.name.clone()).collect(),
            checkout: project.checkout.clone(),
        })
    }

    /// The path from the target's root, if the compiler's `path` is the target's. What the target's
    /// build script generated is its code too.
    pub fn target_file(&self, path: &str) -> Option<String> {
        if let Ok(file) = Path::new(path).strip_prefix(TARGET_ROOT) {
            return Some(file.to_string_lossy().into_owned());
        }
        let (folder, file) = path.split_once("/build/")?.1.split_once("/out/")?;
        let (package, _hash) = folder.rsplit_once('-')?;
        self.packages.iter().any(|own| own == package).then(|| format!("$OUT_DIR/{file}"))
    }

    /// Innermost first, with inlined calls spelled out.
    pub fn frames(&self, addresses: &[u64]) -> Vec<Frame> {
        addresses.iter().flat_map(|address| self.frames_at(*address).unwrap_or_default()).collect()
    }

    /// The function that holds a line of the target. Optimised code often names the wrong one.
    pub fn function_with(&self, file: &str, line: u32) -> Option<String> {
        let source = files::read_inside(&self.checkout, file, LARGEST_SOURCE).ok()?;
        enclosing_function(&String::from_utf8_lossy(&source), line as usize)
    }

    fn frames_at(&self, address: u64) -> Option<Vec<Frame>> {
        let symbol = self.tables.find_symbol_info(address)?;
        // Code that the compiler merged has no line. It goes with the nearest line before it.
        let has_line = |at: &u64| matches!(self.tables.find_location(*at), Ok(Some(place)) if place.line.is_some());
        let placed = (symbol.address()..=address).rev().take(LONGEST_GAP).find(has_line)?;

        let mut frames = Vec::new();
        let mut inlined = self.tables.find_frames(placed).ok()?;
        while let Ok(Some(frame)) = inlined.next() {
            let name = frame.function.as_ref().and_then(|function| function.demangle().ok());
            // Line tables name only the functions that have others inlined in them.
            let name = name.unwrap_or_else(|| addr2line::demangle_auto(symbol.name().into(), None));
            let path =
                frame.location.as_ref().and_then(|location| location.file).unwrap_or_default();
            let (owner, file) = match self.target_file(path) {
                Some(file) => (Owner::Target, file),
                None if Path::new(path).starts_with(CALLER_ROOT) => {
                    (Owner::Caller, path.to_owned())
                }
                None => (Owner::Library, path.to_owned()),
            };
            let line =
                frame.location.and_then(|location| location.line).filter(|_| placed == address);
            frames.push(Frame { owner, function: bare_name(&name), file, line });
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

/// `parse` from `<a::B as c::D>::parse<e::F>`.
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
    outside.rsplit("::").find(|part| !part.is_empty()).unwrap_or_default().to_owned()
}

#[test]
fn names_lose_their_paths_and_parameters() {
    for name in ["parse", "parse<&[u8]>", "a::b::parse", "<a::B as c::D>::parse::<fn() -> e::F>"] {
        assert_eq!(bare_name(name), "parse");
    }
}
