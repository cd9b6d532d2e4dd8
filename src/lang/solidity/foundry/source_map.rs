//! Turns the instructions that one call ran into a stack of places in the source.

use std::collections::HashMap;
use std::ops::Range;

use serde::Deserialize;

const JUMP: u8 = 0x56;
const PUSH0: usize = 0x5f;
const PUSH32: usize = 0x7f;

/// One instruction that ran, as forge lists it.
#[derive(Clone, Copy, Deserialize)]
pub struct Step {
    pub pc: u32,
    pub op: u8,
}

/// The source that an instruction was compiled from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceRange {
    pub span: Range<usize>,
    /// `None` for code that has no source.
    pub source: Option<usize>,
    jump: Jump,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Jump {
    #[default]
    Plain,
    IntoFunction,
    OutOfFunction,
}

/// The source range of each instruction, by its offset in the code.
pub struct SourceMap(HashMap<u32, SourceRange>);

impl SourceMap {
    /// Parses a source map. `code` is in hex. `map` has `START:LENGTH:SOURCE:JUMP` for each instruction,
    /// with repeated fields left out.
    pub fn new(code: &str, map: &str) -> Self {
        let code = code.trim_start_matches("0x");
        let (mut entries, mut entry, mut pc) = (HashMap::new(), SourceRange::default(), 0);
        for item in map.split(';') {
            let opcode = code.get(2 * pc..2 * pc + 2);
            let Some(opcode) = opcode.and_then(|hex| usize::from_str_radix(hex, 16).ok()) else {
                break;
            };
            let mut fields = item.split(':').map(|field| Some(field).filter(|one| !one.is_empty()));
            let mut next = || fields.next().flatten();
            let start = next().map_or(entry.span.start, |field| field.parse().unwrap_or(0));
            let length = next().map_or(entry.span.len(), |field| field.parse().unwrap_or(0));
            entry.span = start..start.saturating_add(length);
            entry.source = next().map_or(entry.source, |field| field.parse().ok());
            entry.jump = match next() {
                Some("i") => Jump::IntoFunction,
                Some("o") => Jump::OutOfFunction,
                Some(_) => Jump::Plain,
                None => entry.jump,
            };
            entries.insert(pc as u32, entry.clone());
            pc += 1 + if (PUSH0..=PUSH32).contains(&opcode) { opcode - PUSH0 } else { 0 };
        }
        Self(entries)
    }

    pub fn at(&self, step: Step) -> Option<&SourceRange> {
        self.0.get(&step.pc)
    }

    /// The position in each active internal function after the last step, innermost first.
    ///
    /// `is_written` distinguishes hand-written code from the compiler's helpers, which are attributed to
    /// their callers.
    pub fn stack(
        &self,
        steps: &[Step],
        is_written: impl Fn(&SourceRange) -> bool,
    ) -> Vec<&SourceRange> {
        let (mut callers, mut current) = (Vec::new(), None);
        for (step, entry) in steps.iter().filter_map(|step| Some((step, self.at(*step)?))) {
            if is_written(entry) {
                current = Some(entry);
            }
            match entry.jump {
                _ if step.op != JUMP => {}
                Jump::IntoFunction => callers.push(current.take()),
                Jump::OutOfFunction => current = callers.pop().flatten(),
                Jump::Plain => {}
            }
        }
        callers.into_iter().chain([current]).rev().flatten().collect()
    }
}

#[test]
fn a_stack_has_the_calls_that_did_not_return_and_no_helper() {
    // PUSH2 with a library's placeholder for data, then four jumps and a revert.
    let map = SourceMap::new("0x61__$_56565656fd", "1:2:0:-;10:::i;20:::o;30:5::i;40::1;0:0:-1:-");
    let steps = [(0, 0x61), (3, JUMP), (4, JUMP), (5, JUMP), (6, JUMP), (7, 0xfd)];
    let steps = steps.map(|(pc, op)| Step { pc, op });
    let stack = map.stack(&steps, |entry| entry.source.is_some());
    let places: Vec<_> = stack.iter().map(|entry| (entry.source, entry.span.clone())).collect();
    assert_eq!(places, [(Some(1), 40..45), (Some(0), 30..35)]);
}
