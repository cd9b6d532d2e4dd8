//! The stack of a failed test, with the internal functions that source maps show in each call.

use super::artifacts::{Artifact, Compiled};
use super::calls::{Ending, Trace};
use super::natspec::{self, Revert};
use super::outline::{Definition, Outline};
use super::results::Call;
use super::source_map::{SourceMap, SourceRange};
use crate::base::text;
use crate::toolchain::frame::{self, Frame, Owner, Roots};
use crate::toolchain::{Failure, FailureKind};

#[derive(Clone, Default)]
pub struct Stack {
    /// Innermost first.
    frames: Vec<Frame>,
    /// The expression or statement that was running, if that is known.
    expression: Option<String>,
    /// The source line that was running, and then the source of its whole function.
    line: String,
    function: String,
    /// The NatSpec of the functions on the stack up to the reproducer's, innermost first.
    comments: Vec<String>,
}

fn map_of(call: &Call, contract: &Artifact) -> SourceMap {
    let code = if call.is_creation() { &contract.creation } else { &contract.code };
    SourceMap::new(&code.object, &code.source_map)
}

fn member_of<'a>(entry: &SourceRange, outline: &'a Outline) -> Option<&'a Definition> {
    outline.member_at(entry.source?, &entry.span)
}

fn is_targets(entry: &SourceRange, outline: &Outline) -> bool {
    let member = member_of(entry, outline);
    member.is_some_and(|member| outline.source_of(member).owner == Owner::Target)
}

/// Whether any step was compiled from one of the target's definitions.
pub fn runs_target(trace: &Trace, compiled: &Compiled) -> bool {
    trace.calls().filter(|call| !call.steps.is_empty()).any(|call| {
        let Some(contract) = trace.contract_of(call) else { return false };
        let (map, outline) = (map_of(call, contract), compiled.outline_of(contract));
        call.steps.iter().filter_map(|step| map.at(*step)).any(|entry| is_targets(entry, outline))
    })
}

impl Stack {
    pub fn of_frames(frames: Vec<Frame>) -> Self {
        Self { frames, ..Self::default() }
    }

    /// Reads the stack from a trace that has steps.
    pub fn read(trace: &Trace, compiled: &Compiled) -> Self {
        let mut stack = Self::default();
        for call in trace.failed_calls() {
            let (external, depth) = (trace.frame_of(call), stack.frames.len());
            if let Some(contract) = trace.contract_of(call) {
                let (map, outline) = (map_of(call, contract), compiled.outline_of(contract));
                let entries = map.stack(&call.steps, |entry| member_of(entry, outline).is_some());
                let mut places: Vec<_> =
                    entries.iter().filter_map(|at| Some((*at, member_of(at, outline)?))).collect();
                // Merge adjacent frames of one function, which come from the dispatcher's jump or from
                // recursion.
                places.dedup_by_key(|(_, member)| member.id);
                places.into_iter().for_each(|(entry, member)| stack.push(entry, member, outline));
            }
            // All the code that ran may be inherited, so add a frame for the contract's own owner.
            if !stack.frames[depth..].iter().any(|frame| frame.owner == external.owner) {
                stack.frames.push(external);
            }
        }
        stack
    }

    fn push(&mut self, entry: &SourceRange, member: &Definition, outline: &Outline) {
        let source = outline.source_of(member);
        let (owner, line) = (source.owner, source.line_at(entry.span.start));
        if self.frames.is_empty() {
            self.expression = source.text.get(entry.span.clone()).map(String::from);
            self.line = source.line_text(line).to_owned();
            self.function = outline.text(&member.node).to_owned();
        }
        let function = outline.qualified_name(member);
        self.frames.push(Frame { owner, function, file: source.file.clone(), line: Some(line) });
        if self.frames.iter().all(|frame| frame.owner != Owner::Caller) {
            self.comments.push(outline.natspec(member));
        }
    }

    /// Adds the function that loops as the innermost frame.
    pub fn with_loop(mut self, looping: Frame) -> Self {
        self.frames.insert(0, looping);
        self
    }

    pub fn failure(&self, ending: &Ending, reason: &str, roots: &Roots) -> Failure {
        let (failure, frames) = if ending.is_out_of_gas() {
            let frames = self.frames.iter().map(|frame| Frame { line: None, ..frame.clone() });
            (Failure::new(FailureKind::Hang, "", "ran out of gas"), frames.collect())
        } else {
            let error = text::one_line(ending.error_name(reason), 100);
            (Failure::new(FailureKind::Revert, error, reason), self.frames.clone())
        };
        let failure = roots.place_at(failure, frame::innermost(&frames), &frames);
        Failure {
            entry: frame::inside_target(&frames).last().map(Frame::as_entry),
            is_deliberate: !failure.frames.is_empty() && self.is_refusal(ending),
            ..failure
        }
    }

    /// Whether the revert is deliberate. The compiler also reverts with no data, as when a call goes to an
    /// address with no code. At a function's header, such a revert is a check of the caller's arguments.
    fn is_refusal(&self, ending: &Ending) -> bool {
        let is_written = |code: &str| {
            ["require", "revert", "function "].iter().any(|word| code.starts_with(word))
        };
        ending.has_reason()
            || ending.is_bare_revert() && self.expression.as_deref().is_none_or(is_written)
    }

    /// The NatSpec sentence in which a function on the stack documents this revert.
    pub fn documented(&self, ending: &Ending, reason: &str) -> Option<String> {
        let words = format!("{reason} {}", self.line);
        self.comments.iter().enumerate().find_map(|(depth, comment)| {
            let code = (depth == 0).then_some(&*self.function);
            let refusal =
                self.is_refusal(ending).then_some(Revert::Refusal { words: &words, code });
            natspec::describes(comment, &ending.panic_code().map(Revert::Panic).or(refusal)?)
        })
    }
}
