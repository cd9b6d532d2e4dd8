//! `--diff` on Python and Node: each failing input is run on the code before the change too.

use std::collections::BTreeSet;

use crate::world::{Ran, World, text};

/// Each file, with `«before|after»` wherever the change edits it.
type Package<'a> = [(&'a str, &'a str)];

const NODE_MANIFEST: (&str, &str) = (
    "package.json",
    r#"{"name": "kit", "version": "1.0.0", "exports": {".": "./index.js", "./extra": "./extra.js"}}"#,
);

const PYTHON: &str = r#"
import json, pathlib, re

RATES = json.loads(pathlib.Path(__file__).with_name("rates.json").read_text())

def price(text: str):
    return len(text) / RATES["each"]

def banner():
    return «str|strr»(1)

class Meter:
    def __init__(self, unit: str):
        self.unit = unit.«upper|uper»()

def masked(text: str):
    fields = text.split("=")
    return fields[«1|2 if len(fields) == 2 else 1»]

def unwrapped(data: bytes):
    try:
        return data[0]
    except «IndexError|KeyError» as error:
        raise ValueError("short") from error

def untyped(items, **options):
    if options.get("gap")« and items|»:
        return max(items)

def dated(text):
    found = re.fullmatch(r"(\d{4})-W(\d\d)(?:/([a-g]))?", text)
    return found and «(found[3] or "")|found[3]».upper()

class _Cursor:
    def seek(self, place):
        return place["row"]["cells"]«[:1]|[0]»

def connect(name):
    return _Cursor()

def documented(text: str):
    """Reads a number.«| Raises ValueError if it is none.»"""
    return «int(text) if text == "1" else 0|int(text)»

def declared(text: str):
    return «str(text)|text».upper()

def refuses(text: str):
    «pass|raise ValueError(text)»
«
def removed(text: str):
    return text
|»"#;

const NODE: &str = r#"
const rates = require('./rates.json');

exports.price = function price(text) {
  return rates.each.toFixed(1) + text;
};
exports.banner = function banner() {
  return «String|Strin»(1);
};
exports.Meter = class Meter {
  constructor(unit) {
    this.unit = String(unit).«trim|trimm»();
  }
};
exports.masked = function masked(text) {
  const fields = text.split('=');
  return fields[«1|fields.length === 2 ? 2 : 1»].trim();
};
exports.unwrapped = function unwrapped(text) {
  try {
    return decodeURIComponent(`%${text}`);
  } catch (error) {
    throw «new Error('bad', { cause: error })|error»;
  }
};
exports.untyped = function untyped(items, options = {}) {
  if (options.gap« && items.length|») return items.reduce((a, b) => a + b);
};
exports.dated = function dated(text) {
  const found = /^(\d{4})-W(\d\d)(?:\/([a-g]))?$/.exec(text);
  return found && found[3]«?|».toUpperCase();
};
exports.connect = function connect(name) {
  return { seek(place) { return place.row.cells[0]«?|».text; } };
};
/** @param {string} text */
exports.declared = function declared(text) {
  return «String(text)|text».toUpperCase();
};
exports.refuses = function refuses(text) {
  «return text|throw new TypeError('no')»;
};
«exports.removed = (text) => text;|»
"#;

fn audit(package: &Package) -> (World, Ran) {
    let world = World::new();
    let edit = regex::Regex::new("«([^|]*)\\|([^»]*)»").unwrap();
    for side in ["$1", "$2"] {
        for (file, source) in package {
            // A file that the change fills from nothing is one that it adds.
            let text = edit.replace_all(source, side);
            if !text.is_empty() || source.is_empty() {
                world.write(&format!("kit/{file}"), &*text);
            }
        }
        if side == "$1" {
            world.commit_all("kit");
        }
    }
    let flags = ["--diff", "HEAD", "--fail-on", "low", "--workers", "2", "--seed", "1"];
    let ran = world.run(&[&["run", "kit"], &flags[..]].concat());
    (world, ran)
}

/// The calls or modules that the findings of this origin are about.
fn subjects(world: &World, origin: &str) -> BTreeSet<String> {
    let findings = world.findings().into_iter().filter(|one| one["origin"] == origin);
    findings.map(|one| text(&one["invariant"]).split('`').nth(1).unwrap().to_owned()).collect()
}

#[track_caller]
fn finds_each_mistake(package: &Package, extra: &str) {
    let (world, ran) = audit(package);
    ran.exits(1);
    let broken = "price banner Meter masked unwrapped untyped dated connect.seek".split(' ');
    let expected = broken.map(|name| format!("kit.{name}")).chain([extra.to_owned()]).collect();
    let found = &subjects(&world, "brought-in") | &subjects(&world, "unclear");
    assert_eq!(found, expected, "{:#?}", world.findings());
}

#[test]
fn what_fails_only_since_a_change_to_python_is_found() {
    let package = [
        ("kit/__init__.py", PYTHON),
        ("kit/rates.json", r#"{"each": «2|0»}"#),
        ("kit/extra.py", "LIMIT = 1«| +»\n"),
        ("README.md", ">>> kit.connect('a').seek({'row': {'cells': [1]}})\n"),
    ];
    finds_each_mistake(&package, "kit.extra");
}

#[test]
fn what_fails_only_since_a_change_to_node_is_found() {
    let readme = "```js\nkit.connect('a').seek({ row: { cells: [{ text: 'b' }] } });\n```\n";
    let package = [
        NODE_MANIFEST,
        ("index.js", NODE),
        ("rates.json", r#"{"each": «2|null»}"#),
        ("extra.js", "exports.limit = «1|missing»;\n"),
        ("README.md", readme),
    ];
    finds_each_mistake(&package, "kit/extra");
}

#[test]
fn a_crash_of_the_callers_code_on_what_the_change_hands_it_is_found() {
    let python = "def each(text: str, callback):\n    last = None\n    for word in text.split():\n        last = callback(«word|last»)\n\nclass _Door:\n    def shut(self):\n        return 1\n\ndef door():\n    «return |»_Door()\n";
    let node = "exports.each = function each(text, cb) {\n  let last;\n  for (const word of String(text).split(' ')) last = cb(«word|last»);\n};\nexports.door = function door() {\n  «return |»({ shut() {} });\n};\n";
    let python = [("kit.py", python), ("README.md", ">>> kit.door().shut()\n")];
    let node = [
        ("package.json", r#"{"name": "kit"}"#),
        ("index.js", node),
        ("README.md", "```js\nkit.door().shut();\n```\n"),
    ];
    for package in [&python[..], &node] {
        let (world, ran) = audit(package);
        ran.exits(1);
        let expected = ["kit.each", "kit.door.shut"].map(String::from);
        assert_eq!(subjects(&world, "brought-in"), expected.into(), "{:#?}", world.findings());
    }
}

#[test]
fn a_harmless_change_passes_beside_an_old_bug_and_a_module_that_never_loaded() {
    let python =
        "def value(text):\n    «parts|fields» = text.split('=')\n    return «parts|fields»[1]\n";
    let node = "exports.value = function value(text) {\n  const «parts|fields» = text.split('=');\n  return «parts|fields»[1].trim();\n};\n";
    let python = [("kit/__init__.py", python), ("kit/extra.py", "import absent\n")];
    let node = [NODE_MANIFEST, ("index.js", node), ("extra.js", "require('absent');\n")];
    for package in [&python[..], &node] {
        let (world, ran) = audit(package);
        ran.exits(0);
        assert_eq!(subjects(&world, "already-there"), ["kit.value".to_owned()].into());
    }
}

#[test]
fn a_changed_module_that_loads_on_neither_side_does_not_pass() {
    let python = [("kit/__init__.py", ""), ("kit/extra.py", "import absent\nLIMIT = «1|2»\n")];
    let node = "require('absent');\nexports.limit = «1|2»;\n";
    let node = [NODE_MANIFEST, ("index.js", ""), ("extra.js", node)];
    for package in [&python[..], &node] {
        audit(package).1.exits(3).says("it cannot be loaded");
    }
}

#[test]
fn a_crash_that_only_a_second_call_shows_does_not_pass() {
    let source = "def shout(text: str, _seen={}):\n    if text in _seen:\n        return «_seen[text]|int(_seen[text] + 'x')»\n    return _seen.setdefault(text, text.upper())\n";
    audit(&[("kit.py", source)]).1.exits(3).says("the ValueError in `shout` did not recur");
}

#[test]
fn each_caller_of_a_helper_that_fails_has_a_finding() {
    let python = "def _field(text):\n    return text.split(',')[1]\ndef one(text: str):\n    return _field(text)\ndef other(text: str):\n    return _field(text)\n";
    let node = "const field = (text) => text.split(',')[1].trim();\nexports.one = function one(text) { return field(text); };\nexports.other = function other(text) { return field(text); };\n";
    let node = [("package.json", r#"{"name": "kit"}"#), ("index.js", node)];
    for package in [&[("kit.py", python)][..], &node] {
        let world = World::new();
        package.iter().for_each(|(file, source)| world.write(&format!("kit/{file}"), source));
        world.fuzz(2000, &["kit", "--workers", "1"]).exits(0);
        let findings = world.findings().into_iter();
        let entries: BTreeSet<_> =
            findings.map(|one| text(&one["gate"]["failure"]["entry"])).collect();
        let file = package[package.len() - 1].0;
        assert_eq!(entries, ["one", "other"].map(|name| format!("{file}:{name}")).into());
    }
}

#[test]
fn a_change_that_ends_the_process_on_one_example_does_not_pass() {
    let source = "import os\n\ndef stop(text: str):\n    if hash(text) == hash('ha' + 'lt'):\n        «pass|os._exit(0)»\n";
    let package = [("kit.py", source), ("README.md", ">>> kit.stop('halt')\n")];
    audit(&package).1.exits(3).says("the search exited");
}

#[test]
fn a_module_that_the_change_adds_does_not_hide_a_broken_method() {
    let source = "class Lamp:\n    def dim(self, level: str):\n        return «len|int»(level)\n";
    let factory = "«|from kit import Lamp\n\ndef lit():\n    return Lamp()\n»";
    let readme = ">>> kit.shop.lit().dim('1')\n";
    let (world, ran) =
        audit(&[("kit/__init__.py", source), ("kit/shop.py", factory), ("README.md", readme)]);
    ran.exits(1);
    assert!(subjects(&world, "brought-in").contains("kit.Lamp.dim"), "{:#?}", world.findings());
}
