//! One small target in each language, for tests of a rule that must hold in all of them.
//!
//! `setting` and `request` crash in one helper when their input is short. `find` gives a position
//! past the end for what it cannot find. `add` is right.

use crate::world::World;

pub struct Language {
    pub toolchain: &'static str,
    manifest: (&'static str, &'static str),
    pub file: &'static str,
    source: &'static str,
    entry: &'static str,
    /// A program in which BODY can use `bad`, which is false in the control.
    frame: &'static str,
    arguments: &'static str,
    /// A call of FUNCTION that crashes if `bad`.
    call: &'static str,
    /// The line on which the helper crashes, and words of its error.
    pub crash: (&'static str, &'static str),
}

pub const PYTHON: Language = Language {
    toolchain: "python",
    manifest: ("pyproject.toml", "[project]\nname = 'fields'\nversion = '1'\n"),
    file: "fields.py",
    source: "\
def _field(items, at):
    return items[at]

def setting(items):
    return _field(items, 1)

def request(items):
    return _field(items, 2)

def find(item):
    return 0 if item == 7 else 9

def add(one, other):
    return one + other
",
    entry: "repro.py",
    frame: "import sys\nimport fields\nbad = len(sys.argv) == 1\nBODY\n",
    arguments: "control_args = ['control']",
    call: "fields.FUNCTION([] if bad else [1, 2, 3])",
    crash: ("return items[at]", "IndexError"),
};

pub const NODE: Language = Language {
    toolchain: "node",
    manifest: ("package.json", r#"{"name": "fields", "version": "1.0.0"}"#),
    file: "index.js",
    source: "\
function field(items, at) {
  return items[at].valueOf();
}
function setting(items) {
  return field(items, 1);
}
function request(items) {
  return field(items, 2);
}
function find(item) {
  return item === 7 ? 0 : 9;
}
function add(one, other) {
  return one + other;
}
module.exports = { setting, request, find, add };
",
    entry: "repro.mjs",
    frame: "import fields from 'fields';\nconst bad = process.argv.length === 2;\nBODY\n",
    arguments: "control_args = ['control']",
    call: "fields.FUNCTION(bad ? [] : [1, 2, 3]);",
    crash: ("return items[at].valueOf();", "TypeError"),
};

pub const RUST: Language = Language {
    toolchain: "cargo",
    manifest: ("Cargo.toml", "[package]\nname = 'fields'\nversion = '1.0.0'\nedition = '2021'\n"),
    file: "src/lib.rs",
    source: "\
fn field(items: &[u8], at: usize) -> Result<u8, String> {
    Ok(items[at])
}
pub fn setting(items: &[u8]) -> Result<u8, String> {
    field(items, 1)
}
pub fn request(items: &[u8]) -> Result<u8, String> {
    field(items, 2)
}
pub fn find(item: u8) -> usize {
    if item == 7 { 0 } else { 9 }
}
pub fn add(one: usize, other: usize) -> usize {
    one + other
}
",
    entry: "repro.rs",
    frame: "fn main() {\nlet bad = std::env::args().len() == 1;\nBODY\n}\n",
    arguments: "control_args = ['control']",
    call: "fields::FUNCTION(if bad { &[] } else { &[1, 2, 3] }).expect(\"a field\");",
    crash: ("Ok(items[at])", "index out of bounds"),
};

pub const SOLIDITY: Language = Language {
    toolchain: "foundry",
    manifest: ("foundry.toml", "[profile.default]\n"),
    file: "src/Fields.sol",
    source: "\
pragma solidity ^0.8.0;
contract Fields {
    function field(uint[] memory items, uint at) internal pure returns (uint) {
        return items[at];
    }
    function setting(uint[] memory items) external pure returns (uint) {
        return field(items, 1);
    }
    function request(uint[] memory items) external pure returns (uint) {
        return field(items, 2);
    }
    function find(uint item) external pure returns (uint) {
        return item == 7 ? 0 : 9;
    }
    function add(uint one, uint other) external pure returns (uint) {
        return one + other;
    }
}
",
    entry: "Repro.t.sol",
    frame: "pragma solidity ^0.8.0;\nimport \"../src/Fields.sol\";\ncontract Repro {\n\
            function test_bug() external { go(true); }\nfunction test_control() external { go(false); }\n\
            function go(bool bad) internal {\nFields fields = new Fields();\nBODY\n}\n}\n",
    arguments: "args = ['test_bug']; control_args = ['test_control']",
    call: "fields.FUNCTION(new uint[](bad ? 0 : 3));",
    crash: ("return items[at];", "out-of-bounds"),
};

impl Language {
    /// A folder with the target in `target/`.
    pub fn world(&self) -> World {
        let world = World::new();
        world.write(&format!("target/{}", self.manifest.0), self.manifest.1);
        self.write_source(&world, "", "");
        world
    }

    /// The target's source, with one edit.
    pub fn write_source(&self, world: &World, old: &str, new: &str) {
        assert!(self.source.contains(old), "{old}");
        world.write(&format!("target/{}", self.file), self.source.replacen(old, new, 1));
    }

    pub fn crash_line(&self) -> usize {
        self.source.lines().position(|line| line.trim() == self.crash.0).unwrap() + 1
    }

    /// Writes the reproducer `reports/NAME/repro`.
    pub fn prepare(&self, world: &World, name: &str, spec: &str, body: &str) {
        let Self { toolchain, entry, arguments, .. } = self;
        let spec = format!("toolchain = '{toolchain}'; entry = '{entry}'; {arguments}; {spec}");
        world.prepare_report(name, name, &spec, &[(entry, &self.frame.replace("BODY", body))]);
    }

    pub fn prepare_crash(&self, world: &World, function: &str) {
        let spec = format!("expect = 'crash'; pattern = '{}'", self.crash.1);
        self.prepare(world, function, &spec, &self.call.replace("FUNCTION", function));
    }
}
