//! Attributes stack frames to their owners, and locates a failure in the target from its stack.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use crate::base::{files, text};
use crate::record::{Failure, FailureKind, Location, SourceFrame};
use crate::sandbox::{Finished, MIB};

/// The machine-independent paths under which reports show the target's and the reproducer's folders.
pub const TARGET_ROOT: &str = "/target";
pub const CALLER_ROOT: &str = "/reproducer";

const KEPT_FRAMES: usize = 16;
const LONGEST_LINE: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Target,
    /// The reproducer or the harness.
    Caller,
    /// The standard library or a dependency. A failure there is attributed to the code that called it.
    Library,
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub owner: Owner,
    /// The bare function name, with no path or type parameters.
    pub function: String,
    /// The source file. For a frame of the target, the path is relative to the target's root.
    pub file: String,
    /// The line number, or `None` if the frame was guessed from nearby code.
    pub line: Option<u32>,
}

impl Frame {
    pub fn is_closure(&self) -> bool {
        self.function.is_empty() || self.function.starts_with(['{', '<'])
    }

    pub fn as_entry(&self) -> String {
        format!("{}:{}", self.file, self.function)
    }

    pub fn location(&self) -> Location {
        let symbol = Some(self.function.clone()).filter(|name| !name.is_empty());
        Location { file: Some(self.file.clone()), symbol, line: self.line }
    }
}

/// Where the target's code and the caller's are in one build.
#[derive(Clone, Debug)]
pub struct Roots {
    pub target: PathBuf,
    pub caller: PathBuf,
    /// The folders on disk that hold the source files. The compiler may have seen them under other paths.
    pub target_sources: PathBuf,
    pub caller_sources: PathBuf,
    /// The target's packages.
    pub packages: Vec<String>,
    /// Takes the path of a file outside the target, and the packages. If the build of one of them
    /// generated the file, returns the name to show for it.
    pub generated_file: fn(&str, &[String]) -> Option<String>,
}

impl Roots {
    pub fn new(target: &Path, caller: &Path) -> Self {
        let (target, caller) = (target.to_owned(), caller.to_owned());
        let (target_sources, caller_sources) = (target.clone(), caller.clone());
        Self {
            target,
            caller,
            target_sources,
            caller_sources,
            packages: Vec::new(),
            generated_file: |_, _| None,
        }
    }

    /// Returns `path` relative to the target's root, or `None` if the file is not the target's.
    pub fn target_file(&self, path: &str) -> Option<String> {
        let plain = without_dots(path);
        if let Ok(file) = plain.strip_prefix(&self.target) {
            let is_dependency = file.iter().next().is_some_and(|top| {
                crate::lang::any_lists(|one| one.generated, &top.to_string_lossy())
            });
            return (!is_dependency).then(|| file.to_string_lossy().into_owned());
        }
        (self.generated_file)(path, &self.packages)
    }

    pub fn frame(&self, path: &str, function: &str, line: Option<u32>) -> Frame {
        let (owner, file) = match self.target_file(path) {
            Some(file) => (Owner::Target, file),
            None if without_dots(path).starts_with(&self.caller) => {
                (Owner::Caller, path.to_owned())
            }
            None => (Owner::Library, path.to_owned()),
        };
        Frame { owner, function: function.to_owned(), file, line }
    }

    /// Fills in a failure's frames (the target's, innermost first) and its entry point from a stack.
    pub fn place(&self, failure: Failure, stack: &[Frame]) -> Failure {
        let is_recursion = failure.kind == FailureKind::StackOverflow;
        self.place_at(
            failure,
            if is_recursion { recursion(stack) } else { innermost(stack) },
            stack,
        )
    }

    /// Like [`Self::place`], for when the failure's origin is known more exactly than the stack shows.
    pub fn place_at(&self, failure: Failure, origin: Option<Location>, stack: &[Frame]) -> Failure {
        let Some(origin) = origin else {
            let own = stack.iter().filter(|frame| frame.owner != Owner::Library).take(KEPT_FRAMES);
            let shown = |frame: &Frame| SourceFrame {
                file: self.tidy_text(&frame.file),
                ..frame.location().into()
            };
            return Failure { outside: own.map(shown).collect(), ..failure };
        };
        let outer = inside_target(stack).skip(1).map(Frame::location);
        let mut frames: Vec<SourceFrame> =
            [origin].into_iter().chain(outer).map(Into::into).collect();
        frames.dedup();
        frames.truncate(KEPT_FRAMES);
        let mut sources = HashMap::new();
        for frame in &mut frames {
            let Some(index) = frame.line.and_then(|line| line.checked_sub(1)) else { continue };
            let source = sources
                .entry(frame.file.clone())
                .or_insert_with(|| read(&self.target_sources, &frame.file));
            let code = source.lines().nth(index as usize).unwrap_or_default();
            frame.text =
                text::one_line(&Vec::from_iter(code.split_whitespace()).join(" "), LONGEST_LINE);
        }
        Failure { frames, entry: self.entry(stack), ..failure }
    }

    /// Finds the entry point: the outermost target function that the caller's source names. The outermost
    /// frame will not do, since it may be a decorator's wrapper or, after a tail call, a helper.
    fn entry(&self, stack: &[Frame]) -> Option<String> {
        let caller = stack.iter().find(|frame| frame.owner == Owner::Caller)?;
        let file = without_dots(&caller.file);
        let source = read(&self.caller_sources, file.strip_prefix(&self.caller).ok()?.to_str()?);
        let is_named = |frame: &&Frame| {
            !frame.is_closure() && text::identifiers(&source).any(|word| word == frame.function)
        };
        let frames: Vec<&Frame> = inside_target(stack).collect();
        frames.into_iter().rfind(is_named).map(Frame::as_entry)
    }

    /// Replaces this machine's paths in `text` with [`TARGET_ROOT`] and [`CALLER_ROOT`].
    pub fn tidy_text(&self, text: &str) -> String {
        let text = text.replace(&*self.target.to_string_lossy(), TARGET_ROOT);
        text.replace(&*self.caller.to_string_lossy(), CALLER_ROOT)
    }

    /// Applies [`Self::tidy_text`] to a program's output.
    pub fn tidy(&self, finished: Finished) -> Finished {
        let [stdout, stderr] =
            [&finished.stdout, &finished.stderr].map(|text| self.tidy_text(text));
        Finished { stdout, stderr, ..finished }
    }
}

/// Reads a source file. Returns an empty string if it cannot be read, as with generated code.
fn read(root: &Path, file: &str) -> String {
    String::from_utf8_lossy(&files::read_inside(root, file, 16 * MIB).unwrap_or_default())
        .into_owned()
}

/// Returns the target's frames, from the innermost out to the caller's first frame.
pub fn inside_target(stack: &[Frame]) -> impl Iterator<Item = &Frame> {
    let called = stack.iter().take_while(|frame| frame.owner != Owner::Caller);
    called.filter(|frame| frame.owner == Owner::Target)
}

fn without_dots(path: &str) -> PathBuf {
    Path::new(path).components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
        plain
    })
}

/// Returns the innermost location in the target, or `None` if the caller's own code was running.
/// `frames` are ordered innermost first.
pub fn innermost(frames: &[Frame]) -> Option<Location> {
    let mut own = frames.iter().filter(|frame| frame.owner != Owner::Library).peekable();
    let first = *own.peek().filter(|frame| frame.owner == Owner::Target)?;
    let named = own.find(|frame| frame.owner == Owner::Target && !frame.is_closure());
    Some(Location { symbol: named.map(|frame| frame.function.clone()), ..first.location() })
}

/// Locates a stack overflow. It picks the same function of a recursive cycle wherever the stack ran out.
fn recursion(frames: &[Frame]) -> Option<Location> {
    let middle = &frames[frames.len() / 3..frames.len() * 2 / 3];
    // The caller's own recursion may pass through the target, by a callback.
    if middle.iter().any(|frame| frame.owner == Owner::Caller) {
        return None;
    }
    let cycle = middle.iter().filter(|frame| frame.owner == Owner::Target);
    let first = cycle.min_by_key(|frame| (frame.is_closure(), &frame.file, &frame.function));
    // With no target frame in the cycle, the recursion is in a library that the target called.
    Some(Location { line: None, ..first.map(Frame::location).or_else(|| innermost(frames))? })
}

/// Returns the frames that all samples of a hung stack share. The loop is in the innermost of them.
pub fn looping(samples: impl IntoIterator<Item = Vec<Frame>>) -> Vec<Frame> {
    let outermost_first = |frames: Vec<Frame>| -> Vec<Frame> {
        frames.into_iter().rev().filter(|frame| frame.owner != Owner::Library).collect()
    };
    // Samples that end in a guessed frame are dropped, since one would cut the shared part short.
    let is_exact = |frames: &Vec<Frame>| frames.last().is_some_and(|frame| frame.line.is_some());
    let mut samples: Vec<Vec<Frame>> = samples.into_iter().map(outermost_first).collect();
    if samples.iter().any(is_exact) {
        samples.retain(is_exact);
    }
    let shared = samples.into_iter().reduce(|mut shared, sample| {
        let is_same = |(one, other): &(&Frame, &Frame)| {
            (&one.function, &one.file) == (&other.function, &other.file)
        };
        shared.truncate(shared.iter().zip(&sample).take_while(is_same).count());
        shared
    });
    shared.into_iter().flatten().rev().map(|frame| Frame { line: None, ..frame }).collect()
}

#[test]
fn a_path_that_climbs_out_of_the_target_is_not_the_targets() {
    let roots = Roots::new(Path::new("/t"), Path::new("/r"));
    let owners = ["/t/a/../b.c", "/t/../r/b.c", "/t/node_modules/x/y.js", "/tt/b.c"]
        .map(|path| roots.frame(path, "f", None).owner);
    assert_eq!(owners, [Owner::Target, Owner::Caller, Owner::Library, Owner::Library]);
}
