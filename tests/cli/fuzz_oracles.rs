//! What the fuzzer finds besides a crash in a plain call, and how it ranks what it finds.

use serde_json::Value;

use crate::world::{World, text};

const NODE_MANIFEST: &str = r#"{"name": "kit", "version": "1.0.0"}"#;

/// Each finding as its class and its function, in alphabetical order.
fn found(world: &World) -> Vec<String> {
    let name =
        |one: &Value| format!("{} in {}", text(&one["class"]), text(&one["location"]["symbol"]));
    let findings = world.findings();
    let mut all =
        Vec::from_iter(findings.iter().filter(|one| one["state"] != "duplicate").map(name));
    assert!(
        world.states().iter().all(|state| ["reproduced", "duplicate"].contains(&&**state)),
        "{findings:#?}"
    );
    all.sort();
    all
}

#[test]
fn the_gate_confirms_quadratic_time_and_not_linear_time_that_is_as_long() {
    let world = World::new();
    let source = "def unique(items):\n    return [one for at, one in enumerate(items) if one not in items[:at]]\n\n\
        def total(items):\n    return sum(one for one in items for _ in range(2000))\n";
    world.write("kit/kit.py", source);
    let spec = "toolchain = 'python'\nentry = 'repro.py'\nexpect = 'growth'\nargs = ['32768']\ncontrol_args = ['8']";
    world.write("repro/repro.toml", spec);
    for (function, status, verdict) in [("unique", 0, "reproduced"), ("total", 1, "did-not-fail")] {
        let program = format!("import sys, kit\nkit.{function}(list(range(int(sys.argv[1]))))\n");
        world.write("repro/repro.py", program);
        world.run(&["gate", "repro", "--target", "kit"]).exits(status).says(verdict);
    }
}

#[test]
fn backtracking_a_path_that_escapes_and_a_failing_coroutine_are_found_in_python() {
    let source = r#"import hashlib, os, pathlib, re

def is_padded(text: str) -> bool:
    return bool(re.search(r"key=\s*\s*\s*;", text))

def is_key(text: str) -> bool:
    return bool(re.match(r"key=\s*;", text))

def page(folder: pathlib.Path, name: str) -> str:
    with open(os.path.join(folder, name)) as file:
        return file.read()

def safe_page(folder: pathlib.Path, name: str) -> str:
    return page(folder, os.path.basename(name))

def from_signed(data: bytes) -> bytes:
    if data[0] != 48:
        raise ValueError("not a sequence")
    if hashlib.sha256(data[:-32]).digest() != data[-32:]:
        raise ValueError("bad digest")
    return data[1:-32]

async def second(text: str) -> str:
    return text.split(",")[1]
"#;
    let world = World::new();
    world.write("kit/kit.py", source);
    world.fuzz(1500, &["kit", "--workers", "2"]).exits(0).says("Failures on data");
    assert_eq!(
        found(&world),
        [
            "exception in from_signed",
            "exception in second",
            "growth in is_padded",
            "traversal in page"
        ]
    );
}

#[test]
fn pollution_is_found_in_node_and_a_guarded_setter_is_not_reported() {
    let source = r#"const put = (target, keys, value) => {
  const last = keys.pop();
  keys.reduce((inner, key) => (inner[key] = Object(inner[key] ?? {})), Object(target))[last] = value;
};
exports.set = (target, path, value) => { put(target, String(path).split('.'), value); };
exports.guarded = (target, path, value) => {
  if (/__proto__|constructor/.test(path)) throw new Error('no');
  put(target, String(path).split('.'), value);
};
"#;
    let world = World::new();
    world.write("kit/index.js", source);
    world.write("kit/package.json", NODE_MANIFEST);
    world.fuzz(500, &["kit", "--workers", "2"]).exits(0);
    assert_eq!(found(&world), ["pollution in set"]);
}

#[test]
fn memory_errors_and_growth_are_found_in_rust_and_checks_of_arguments_come_last() {
    let source = r#"
/// Replaces each item with what `change` makes of it.
pub fn replace_each<T>(items: &mut Vec<T>, mut change: impl FnMut(T) -> T) {
    for item in items {
        unsafe { std::ptr::write(item, change(std::ptr::read(item))) }
    }
}

pub fn byte_after(data: &[u8], at: u8) -> u8 {
    let copy = data.to_vec();
    if copy.is_empty() || usize::from(at) > copy.len() { 0 } else { unsafe { *copy.as_ptr().add(at.into()) } }
}

pub fn parse_tags(text: &str) -> Option<usize> {
    let closed = text.match_indices('<').filter(|(at, _)| text[*at..].chars().any(|one| one == '>'));
    Some(closed.count())
}

pub fn share(total: u32, people: u8) -> u32 {
    assert!(people > 0, "no people");
    total / u32::from(people)
}
"#;
    let world = World::new();
    world.write_crate("kit", source);
    let ran = world.fuzz(20_000, &["kit", "--workers", "2"]).exits(0);
    let expected = [
        "assertion in share",
        "growth in parse_tags",
        "memory-safety in byte_after",
        "memory-safety in replace_each",
    ];
    assert_eq!(found(&world), expected);
    let triggers = Vec::from_iter(world.findings().iter().map(|one| text(&one["trigger"])));
    assert_eq!((&*triggers[0], &*triggers[3]), ("data", "check"));
    ran.says("Checks on the caller's own arguments").says("fails on purpose");
}

#[test]
fn doc_examples_const_generics_and_async_functions_are_reached_in_rust() {
    let source = r#"
pub struct Rules(Vec<fn(&str) -> usize>);

/// ```
/// let rules = kit::rules(str::len);
/// assert_eq!(kit::read(&rules, "a=b"), Some(1));
/// ```
pub fn read(rules: &Rules, text: &str) -> Option<usize> {
    let at = text.find('=')?;
    Some(rules.0[0](&text[at + 1..at + 2]))
}

pub fn rules(first: fn(&str) -> usize) -> Rules { Rules(vec![first]) }

pub fn head<const N: usize>(data: &[u8]) -> Option<[u8; N]> { data[..N].try_into().ok() }

pub async fn kind(data: &[u8]) -> Option<u8> { Some(data[usize::from(*data.first()?)]) }
"#;
    let world = World::new();
    world.write_crate("kit", source);
    world.fuzz(20_000, &["kit", "--workers", "2"]).exits(0);
    let mut functions = Vec::from_iter(
        found(&world).iter().filter_map(|one| Some(one.split(' ').next_back()?.to_owned())),
    );
    functions.sort();
    functions.dedup();
    assert_eq!(functions, ["head", "kind", "read"]);
}

#[test]
fn an_example_that_cannot_run_does_not_decide_a_parameters_type() {
    let world = World::new();
    world.write("kit/kit.py", "def mean(marks):\n    return sum(marks) // len(marks)\n");
    world.write("kit/README.md", "```python\nimport kit\nkit.mean('your marks')\n```\n");
    world.fuzz(500, &["kit", "--workers", "1"]).exits(0);
    assert_eq!(found(&world), ["exception in mean"]);
}

#[test]
fn atheris_takes_a_python_parser_past_a_number_that_no_literal_gives() {
    let branches =
        ('a'..='t').map(|kind| format!("    if data[:1] == b'{kind}':\n        return '{kind}'\n"));
    let last = "    if len(data) >= 4 and int.from_bytes(data[:4], 'little') == 59999 * 30001:\n        return 1 // (data[0] - data[0])\n";
    let world = World::new();
    let source = format!("def parse(data: bytes):\n{}{last}", String::from_iter(branches));
    world.write("kit/kit.py", source);
    world.fuzz(100_000, &["kit", "--workers", "1"]).exits(0);
    assert!(text(&world.hunt_of("kit.parse")["effort"]["engine"]).ends_with("Atheris"));
    assert_eq!(found(&world), ["exception in parse"]);
}

#[test]
fn readers_arrays_shared_references_and_half_used_iterators_bring_out_memory_errors() {
    let source = r#"
use std::{cell::RefCell, io::Read, mem::ManuallyDrop, ptr};

pub trait Tape: Read {}
impl<T: Read> Tape for T {}

pub fn block<T: Tape>(tape: &mut T) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(100);
    unsafe { bytes.set_len(100) };
    tape.read_exact(&mut bytes).ok().map(|()| bytes)
}

pub fn zeroed_block<T: Tape>(tape: &mut T) -> Option<Vec<u8>> {
    let mut bytes = vec![0; 100];
    tape.read_exact(&mut bytes).ok().map(|()| bytes)
}

pub trait Array { type Item; }
impl<T, const N: usize> Array for [T; N] { type Item = T; }

pub struct Stack<A: Array>(Vec<A::Item>);
impl<A: Array> Stack<A> {
    pub fn new() -> Self { Self(Vec::new()) }
    pub fn push(&mut self, item: A::Item) { self.0.push(item) }
}

/// Its last item is dropped twice if it is taken from the back.
pub struct Rest<T>(Vec<T>);
impl<A: Array> IntoIterator for Stack<A> {
    type Item = A::Item;
    type IntoIter = Rest<A::Item>;
    fn into_iter(self) -> Rest<A::Item> { Rest(self.0) }
}
impl<T> Iterator for Rest<T> {
    type Item = T;
    fn next(&mut self) -> Option<T> { (!self.0.is_empty()).then(|| self.0.remove(0)) }
}
impl<T> DoubleEndedIterator for Rest<T> {
    fn next_back(&mut self) -> Option<T> { self.0.last().map(|last| unsafe { ptr::read(last) }) }
}

pub struct Slot<T>(RefCell<ManuallyDrop<Option<T>>>);
impl<T> Slot<T> {
    pub fn new() -> Self { Self(RefCell::new(ManuallyDrop::new(None))) }
    pub fn set(&self, item: T) {
        let mut own = self.0.borrow_mut();
        unsafe { ManuallyDrop::drop(&mut own) };
        *own = ManuallyDrop::new(Some(item));
    }
}
"#;
    let world = World::new();
    world.write_crate("kit", source);
    world.fuzz(20_000, &["kit", "--workers", "2"]).exits(0);
    let findings = world.reproduced();
    let mut programs = Vec::from_iter(findings.iter().map(|one| {
        let shown = world.run(&["show", &text(&one["id"])]).exits(0).stdout;
        let calls = ["kit::block(", "kit::zeroed_block(", "kit::Slot::", "kit::Stack::"];
        calls.into_iter().find(|call| shown.contains(call)).unwrap_or_default()
    }));
    programs.sort_unstable();
    programs.dedup();
    assert_eq!(programs, ["kit::Slot::", "kit::Stack::", "kit::block("], "{findings:#?}");
}

const GO_TAGS: &str = r#"package kit

func CountTags(text string) (count int) {
	for at := range text {
		for end := at; text[at] == '<' && end < len(text); end++ {
			if text[end] == '>' {
				count++
				break
			}
		}
	}
	return count
}

func Fold(text string) (folded [10000]byte) {
	for at := range text {
		folded[at] = text[at] | 32
	}
	return folded
}
"#;
const C_TAGS: &str = r#"#include "kit.h"
int count_tags(const char *text) {
    int count = 0;
    for (; *text; text++) {
        const volatile char *end = text;
        while (*text == '<' && *end && *end != '>') end++;
        count += *text == '<' && *end;
    }
    return count;
}
int fold(const char *text) {
    volatile char folded[10000] = {0};
    for (int at = 0; text[at]; at++) folded[at] = text[at] | 32;
    return folded[0];
}
"#;

#[test]
fn growth_and_a_failure_on_a_long_input_are_found_in_go_and_in_c() {
    let header = "int count_tags(const char *text);\nint fold(const char *text);\n";
    for (files, expected) in [
        (
            [("go.mod", "module example.invalid/kit\ngo 1.19\n"), ("kit.go", GO_TAGS)],
            ["bounds in Fold", "growth in CountTags"],
        ),
        ([("kit.h", header), ("kit.c", C_TAGS)], ["growth in count_tags", "memory-safety in fold"]),
    ] {
        let world = World::new();
        files.iter().for_each(|(name, contents)| world.write(&format!("kit/{name}"), contents));
        world.fuzz(5000, &["kit", "--workers", "1"]).exits(0);
        assert_eq!(found(&world), expected);
    }
}

#[test]
fn a_path_that_escapes_in_node_and_an_external_entity_in_python_are_found() {
    let node = r#"const fs = require('fs');
const path = require('path');
/** @param {string} dir @param {string} name */
exports.page = (dir, name) => fs.readFileSync(path.join(dir, name), 'utf8');
/** @param {string} dir @param {string} name */
exports.safePage = (dir, name) => fs.readFileSync(path.join(dir, path.basename(name)), 'utf8');
"#;
    let python = r#"import io, xml.sax

def parse(text: str) -> None:
    parser = xml.sax.make_parser()
    parser.setFeature(xml.sax.handler.feature_external_ges, True)
    try:
        parser.parse(io.StringIO(text))
    except xml.sax.SAXException:
        pass

def parse_safely(text: str) -> None:
    try:
        xml.sax.make_parser().parse(io.StringIO(text))
    except xml.sax.SAXException:
        pass
"#;
    for (files, expected) in [
        (&[("index.js", node), ("package.json", NODE_MANIFEST)][..], "traversal in page"),
        (&[("kit.py", python)], "traversal in parse"),
    ] {
        let world = World::new();
        files.iter().for_each(|(name, contents)| world.write(&format!("kit/{name}"), contents));
        world.fuzz(500, &["kit", "--workers", "1"]).exits(0);
        assert_eq!(found(&world), [expected]);
    }
}

#[test]
fn a_slow_pattern_that_hides_another_is_reported_once_and_the_other_is_still_found() {
    let source = r#"import re
import pkg_resources

def _is_padded(text):
    return re.search(r"\s+$", text)

def _has_key(text):
    return re.search(r"key=\s*\s*\s*;", text) or re.search(r"id=\d*\d*\d*;", text)

def check(text: str) -> bool:
    return bool(_is_padded(text) or _has_key(text))
"#;
    let world = World::new();
    world.write("kit/kit.py", source);
    world.fuzz(500, &["kit", "--workers", "1"]).exits(0);
    assert_eq!(found(&world), ["growth in _has_key", "growth in _is_padded"]);
    assert!(world.findings().len() <= 3, "{:#?}", world.findings());
}

#[test]
fn an_overflow_on_a_document_comes_first_and_one_on_an_expression_last() {
    let source = r#"def parse(text: str) -> int:
    if text.startswith("["):
        return 1 + parse(text[1:])
    return 0

def evaluate(expression: str) -> int:
    if expression.startswith("("):
        return 1 + evaluate(expression[1:])
    return 0
"#;
    let world = World::new();
    world.write("kit/kit.py", source);
    world.fuzz(500, &["kit", "--workers", "1"]).exits(0);
    let rank = |one: &Value| (text(&one["location"]["symbol"]), text(&one["trigger"]));
    let ranks = Vec::from_iter(world.reproduced().iter().map(rank));
    let expected = [("parse", "data"), ("evaluate", "argument")];
    assert_eq!(ranks, expected.map(|(name, trigger)| (name.to_owned(), trigger.to_owned())));
}
