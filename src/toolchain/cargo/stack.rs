//! Turns return addresses into functions, and says whose code each one is.

use std::path::Path;

use anyhow::{Result, anyhow};

use crate::record::{Location, Package};

/// What the compiler is told to call the target's folder, and the calling program's.
pub const TARGET_ROOT: &str = "/target";
pub const CALLER_ROOT: &str = "/reproducer";
/// In bytes of machine code.
const LONGEST_GAP: usize = 512;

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
}

impl Symbols {
    pub fn load(binary: &Path, packages: &[Package]) -> Result<Self> {
        let tables = addr2line::Loader::new(binary);
        let tables =
            tables.map_err(|cause| anyhow!("cannot read the program's line tables: {cause}"))?;
        Ok(Self { tables, packages: packages.iter().map(|package| package.name.clone()).collect() })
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

    /// The target's function that holds a line, searched for in the code of the functions on a stack.
    pub fn function_with(&self, stack: &[u64], file: &str, line: u32) -> Option<String> {
        stack.iter().find_map(|address| {
            let start = self.tables.find_symbol_info(*address)?.address();
            let rows = self
                .tables
                .find_location_range(start, address.saturating_add(LONGEST_GAP as u64))
                .ok()?;
            let mut on_line = rows.filter(|(.., place)| place.line == Some(line));
            on_line.find_map(|(at, ..)| {
                let frames = self.frames_at(at)?;
                let named =
                    frames.iter().find(|frame| frame.owner == Owner::Target && !frame.is_closure());
                named.filter(|_| frames[0].file == file).map(|frame| frame.function.clone())
            })
        })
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
