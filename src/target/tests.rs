//! What a change reaches, and which lines have to run for it to count as tried.

use serde_json::json;

use super::compare;
use crate::record::{Change, LineSet, Pin, Toolchain};

/// Replaces `old` with `new` in the first file, which is deleted if that leaves it empty.
fn change(files: &[(&str, &str)], old: &str, new: &str) -> Change {
    assert!(files[0].1.contains(old), "{old}");
    let edited = files[0].1.replacen(old, new, 1);
    let [before, after] = [files[0].1, &edited].map(|first| {
        let folder = tempfile::tempdir().unwrap();
        for (path, text) in [(files[0].0, first)].iter().chain(&files[1..]) {
            if !text.is_empty() {
                crate::base::files::write(&folder.path().join(path), text).unwrap();
            }
        }
        folder
    });
    let toolchain = match files[files.len() - 1].0.rsplit('.').next() {
        Some("rs") => Toolchain::Cargo,
        Some("py") => Toolchain::Python,
        Some("js" | "ts") => Toolchain::Node,
        Some("sol") => Toolchain::Foundry,
        _ => Toolchain::Command,
    };
    let pin = Pin { toolchain, ..Pin::example() };
    compare("main", Pin::example(), before.path(), &pin, after.path())
}

/// The lines of each edit, such as `2 a.py:4-5`. Those of the first file have no path.
fn tried_by(files: &[(&str, &str)], old: &str, new: &str) -> String {
    let show = |(path, lines): (String, LineSet)| match String::from(lines) {
        lines if path == files[0].0 => lines,
        lines => format!("{path}:{lines}"),
    };
    let edits = change(files, old, new).edits.into_iter();
    let edits = edits.map(|edit| edit.tried_by.into_iter().map(show).collect::<Vec<_>>().join("+"));
    edits.collect::<Vec<_>>().join(" ")
}

/// Collects the rows that fail, so that one run shows them all.
fn assert_none(wrong: impl Iterator<Item = Option<String>>) {
    let wrong: Vec<String> = wrong.flatten().collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_change_reaches_its_users_under_any_name_and_nothing_else() {
    let python = "def leaf():\n    return 41\n";
    let common = "function leaf() {\n  return 41\n}\n";
    let (exported, default) = (format!("export {common}"), format!("export default {common}"));
    let renamed = format!("{common}export {{leaf as other}}");
    let [whole, part] = ["leaf", "{leaf}"].map(|value| format!("{common}module.exports = {value}"));
    let rust = "pub fn leaf() -> u8 { 41 }";
    let library = "library L { function leaf(uint a) internal { a + 41; } }";
    let rows = [
        ("py", python, "from a import leaf as l\ndef user(): l()"),
        ("py", python, "import a as m\nalias = m.leaf\ndef user(): alias()"),
        ("py", python, "TABLE = {'k': leaf}\ndef user(): TABLE['k']()"),
        ("py", python, "def user(m): getattr(m, 'leaf')()"),
        ("py", "LIMIT = 41\n", "def user(): return f'{LIMIT}'"),
        ("py", "class Box:\n    def __len__(self): return 41\n", "def user(): len(Box())"),
        ("py", "class Box:\n    def __init__(s): s.n = 41\n", "class B(Box):\n  def user(s): pass"),
        ("py", "class Box:\n    def put(s): s.size = 41\n", "def user(box): 1 / box.size"),
        ("py", "class Box(Base):\n    def visit_x(s): return 41\n", "def user(): Box().visit()"),
        ("py", "def wrap(f): return 41\n", "@wrap\ndef user(): pass"),
        ("js", &part, "const {leaf: l} = require('./a')\nfunction user() { l() }"),
        ("js", &whole, "const any = require('./a.js')\nfunction user() { any() }"),
        ("js", "module.exports = () => 41", "function user() { require('./a')() }"),
        ("js", &exported, "import {leaf as l} from './a'\nconst user = () => l()"),
        ("js", &renamed, "import {other as l} from './a'\nfunction user() { l() }"),
        ("js", &default, "import any from './a'\nfunction user() { any() }"),
        ("js", "class Box { constructor() { go(41) } }", "function user() { new Box() }"),
        ("ts", "export enum E { A = 41 }", "export function user(e: E): void { go(e) }"),
        ("rs", rust, "use a::{leaf as l};\nfn user() { l(); }"),
        ("rs", rust, "macro_rules! m { () => { leaf() } }\nfn user() { m!(); }"),
        ("rs", "static T: [u8; 1] = [41];", "fn user() { format!(\"{T:?}\"); }"),
        ("rs", "struct S { a: [u8; 41] }", "fn user(s: S) { go(s) }"),
        ("rs", "struct S;\nimpl Drop for S { fn drop(&mut self) { go(41) } }", "fn user() { S; }"),
        ("rs", "struct S;\nimpl S { fn new() -> S { go(41) } }", "impl S { fn user(&self) {} }"),
        ("rs", "cfg_if! { if #[cfg(a)] { fn leaf() { 41 } } }", "fn user() { leaf() }"),
        (
            "sol",
            library,
            "contract C { using L for uint; function user(uint a) public { a.leaf(); } }",
        ),
        ("sol", "uint constant A = 41;", "import {A as B} from './a.sol';\nfunction user() { B; }"),
        (
            "sol",
            "contract A { modifier m() { go(41); _; } }",
            "contract C is A { function user() m {} }",
        ),
        (
            "sol",
            "contract A { constructor() { go(41); } }",
            "contract C is A { function user() {} }",
        ),
        ("c", "#define MOST 41\n", "int *user(void) { return MOST; }"),
        ("go", "package a\nconst Most = 41\n", "package a\nfunc user() int { return Most }"),
    ];
    assert_none(rows.iter().map(|(extension, library, user)| {
        let apart = match *extension {
            "py" => "def apart(): pass # leaf",
            "rs" => "fn apart() {} // leaf",
            "c" => "void apart() {}",
            "go" => "func apart() {}",
            _ => "function apart() {} // leaf",
        };
        let [a, b] = ["a", "b"].map(|stem| format!("{stem}.{extension}"));
        let found = change(&[(&a, library), (&b, &format!("{user}\n{apart}\n"))], "41", "42");
        let is_right = found.callers.contains("user") && !found.callers.contains("apart");
        (!is_right).then(|| format!("{library} | {user}: {:?}", found.callers))
    }));
}

const PYTHON: &str = "\
import os
LIMIT = 3
def parse(text, most=1):
    'Parses.'
    size: int
    if text:
        first = 1
        second = 2
    else:
        return go(
            text)
    check(text)
    return LIMIT
def top():
    return parse(os.sep)
";

const RUST: &str = "\
/// Parses.
#[inline]
fn parse(a: u8) -> u8 {
    let b;
    match a {
        0 => 10,
        1 => {
            11
        }
        _ => go(a, |c| {
            12
        }),
    }
}
#[cfg(test)]
mod tests {
    fn check() { 13 }
}
";

const JAVASCRIPT: &str = "\
(function () {
  var LIMIT = 3;
  function parse(a) {
    try {
      if (a)
        return 10;
    } catch (error) {
      return LIMIT;
    }
  }
})();
";

const SOLIDITY: &str = "\
contract A {
    uint fee = 3;
    function pay(uint a) public {
        unchecked {
            a += 10;
        }
        if (a > 11) {
            a = fee;
        } else {
            revert(\"no\");
        }
    }
}
";

#[test]
fn what_an_edit_sets_must_also_be_used() {
    let python =
        "def f(a):\n  b = [0]\n  for i in a:\n    check(i)\n    b[0] += i\n  if a:\n    log(b)\n";
    let javascript = "function f(a) {\n  let b = [0];\n  for (let i = 0; i < a; ++i) {\n    check(a);\n    b[i] = 1;\n  }\n  if (a) {\n    log(b);\n  }\n}";
    let rust = "fn f(a: &[u8]) {\n  let mut b = vec![0];\n  for i in a {\n    check(i);\n    b[0] += i;\n  }\n  if a.is_empty() {\n    log(b);\n  }\n}";
    let solidity = "contract A { function f(uint a) public returns (uint[] memory b) {\n  b = new uint[](0);\n  for (uint i = 1; i < a; ++i) {\n    check(a);\n    b[i] = 1;\n  }\n  if (a > 1) {\n    log(b);\n  }\n} }";
    let rows = [
        ("a.py", python, "[0]", "[]", "2 5"),
        ("a.py", python, "check(i)", "check(a)", "4"),
        ("a.js", javascript, "[0]", "null", "2 5"),
        ("a.js", javascript, "++i", "--i", "3 5"),
        ("a.rs", rust, "vec![0]", "vec![]", "2 5"),
        ("a.sol", solidity, "++i", "--i", "3 5"),
        ("a.sol", solidity, "  b = new uint[](0);\n", "", "2 4"),
    ];
    assert_none(rows.iter().map(|(path, source, old, new, expected)| {
        let found = tried_by(&[(path, source)], old, new);
        (found != *expected).then(|| format!("{path}, {old}: {found}, not {expected}"))
    }));
}

#[test]
fn an_edit_is_tried_by_its_own_lines_or_by_the_nearest_that_coverage_reports() {
    let rows = [
        (PYTHON, "first = 1", "first = 0", "7"),
        (PYTHON, "1\n        second = 2", "0\n        second = 0", "8"),
        (PYTHON, "if text", "if not text", "6"),
        (PYTHON, "  text)", "  None)", "10-11"),
        (PYTHON, "size: int", "size: str", "6"),
        (PYTHON, "    check(text)\n", "", "12"),
        (PYTHON, "        second = 2\n", "", "7"),
        (PYTHON, "    check(text)", "        check(text)", "12 13"),
        (PYTHON, "    check(text)", "    if a:\n        b()\n    else:\n        c()", "12 13 15"),
        (PYTHON, "    else:\n        return go(\n            text)\n", "", "6 9"),
        (PYTHON, "most=1", "most=2", "5-13"),
        (PYTHON, "LIMIT = 3", "LIMIT = 0", "5-13"),
        (PYTHON, "import os\n", "", "14"),
        (PYTHON, "import os", "import os, re", ""),
        (PYTHON, "def top", "UNUSED = 1\ndef top", ""),
        (RUST, "10", "0", "6"),
        (RUST, "11", "0", "8"),
        (RUST, "1 =>", "2 =>", "7"),
        (RUST, "12", "0", "11"),
        (RUST, "let b;", "let c;", "5"),
        (RUST, "#[inline]\n", "\n", "4-13"),
        (JAVASCRIPT, "10", "0", "6"),
        (JAVASCRIPT, "(error)", "(other)", "8"),
        (JAVASCRIPT, "= 3", "= 0", "4-9"),
        (SOLIDITY, "10", "0", "5 7"),
        (SOLIDITY, "11", "0", "7"),
        (SOLIDITY, "no", "never", "10"),
        (SOLIDITY, "= 3", "= 0", "4-11"),
    ];
    assert_none(rows.iter().map(|(source, old, new, expected)| {
        let found = tried_by(&[(path_of(source), source)], old, new);
        (found != *expected).then(|| format!("{old} -> {new}: {found}, not {expected}"))
    }));
    let found = change(&[("a.py", PYTHON)], "  text)", "  None)");
    assert_eq!(found.edits[0].what, "a.py:11 in parse");
    assert_eq!(json!(found.lines), json!({"a.py": "11"}));
    let distances = [3, 14, 1].map(|line| {
        let statement = json!({"location": {"file": "a.py", "line": line},
            "invariant": "", "mechanism": "", "success": "", "dedup": ""});
        found.distance(&serde_json::from_value(statement).unwrap())
    });
    assert_eq!(distances, [0, 1, u32::MAX]);
}

#[test]
fn a_name_in_another_file_does_not_stand_for_an_edit() {
    let other = ("b.py", "import re\ndef leaf():\n    return re.LIMIT\n");
    let files = [("a.py", "LIMIT = 3\ndef top():\n    leaf(LIMIT)\n"), other];
    assert_eq!(tried_by(&files, "3", "4"), "3");
    assert_eq!(tried_by(&files, "LIMIT", "import re\nLIMIT"), "");
}

#[test]
fn a_javascript_edit_has_a_line_on_which_a_statement_starts() {
    let source = "const f = (a) => go(\n  10)\nfunction g(a) {\n  switch (a) {\n    case 11:\n      do {\n        a++\n      } while (a < 12)\n  }\n}\n";
    let found = ["10", "11", "12"].map(|old| tried_by(&[("a.js", source)], old, "0"));
    assert_eq!(found, ["1-2", "6,8", "6,8"]);
}

fn path_of(source: &str) -> &'static str {
    let all = [(PYTHON, "a.py"), (RUST, "a.rs"), (JAVASCRIPT, "a.js"), (SOLIDITY, "a.sol")];
    all.iter().find(|(other, _)| *other == source).unwrap().1
}

fn is_nothing(change: &Change) -> bool {
    change.lines.is_empty() && change.reach.is_empty() && change.edits.is_empty()
}

#[test]
fn comments_and_layout_are_no_change_unless_they_alter_the_tree() {
    let rows = [
        (PYTHON, "'Parses.'", "\"\"\"Reads.\n\n    More.\"\"\"", true),
        (PYTHON, "go(\n            text)", "\\\n go(text,)  # Go.", true),
        (PYTHON, "\n", "\r\n\r\n", true),
        (PYTHON, "'Parses.'", "f'{go()}'", false),
        (PYTHON, "return LIMIT", "return LIMIT,", false),
        (RUST, "/// Parses.", "#[doc = include_str!(\"../README.md\")] /* a */", true),
        (RUST, "13", "14", true),
        (JAVASCRIPT, "return 10;", "return /* ten */ 10", true),
        (JAVASCRIPT, "return 10;", "return\n10;", false),
        (SOLIDITY, "    function", "    /// @notice Pays.\n\tfunction", true),
        (SOLIDITY, "\"no\"", "\"no \"", false),
    ];
    assert_none(rows.iter().map(|(source, old, new, is_same)| {
        let found = change(&[(path_of(source), source)], old, new);
        (is_nothing(&found) != *is_same).then(|| format!("{old} -> {new}: {:?}", found.edits))
    }));
}

#[test]
fn any_edit_to_a_token_is_in_reach_and_no_comment_is() {
    let mut random = fastrand::Rng::with_seed(3);
    for source in [PYTHON, RUST.split("#[cfg").next().unwrap(), JAVASCRIPT, SOLIDITY] {
        let path = if source.starts_with("///") { "a.rs" } else { path_of(source) };
        let lines: Vec<&str> = source.lines().collect();
        for _ in 0..25 {
            let at = random.usize(..lines.len());
            let with =
                |line: String| [&lines[..at], &[&line], &lines[at + 1..]].concat().join("\n");
            let mark = if path == "a.py" { '#' } else { '/' };
            let commented = with(format!("{} {mark}{mark} note\n", lines[at]));
            assert!(is_nothing(&change(&[(path, source)], source, &commented)), "{commented}");
            let mut line = lines[at].to_owned();
            line.insert(random.usize(line.len() - line.trim_start().len()..line.len()), '7');
            if !line.contains("Parses") && !line.replace('7', "").contains("Parses") {
                let found = change(&[(path, source)], source, &with(line.clone()));
                assert!(found.reach[path].contains(at as u32 + 1), "{line}");
            }
        }
    }
}

#[test]
fn what_can_keep_a_file_from_loading_reaches_all_of_it() {
    let user = ("b.py", "from a import top\ndef apart():\n    pass\n");
    let reach = |old: &str, new: &str| json!(change(&[("a.py", PYTHON), user], old, new).reach);
    assert_eq!(reach("LIMIT = 3", "LIMIT = 4"), json!({"a.py": "2-15"}));
    for new in ["LIMIT = 1 / 0", "LIMIT = 3\nsetup()", "LIMIT = = 3"] {
        assert!(reach("LIMIT = 3", new)["a.py"].as_str().unwrap().starts_with("1-1"), "{new}");
    }
    assert_eq!(reach("def top", "def other")["b.py"], "1-3");
    assert_eq!(reach(PYTHON, ""), json!({"b.py": "1-3"}));
    assert_eq!(json!(change(&[("a.rb", "a\nb\nc\n")], "b", "d").reach), json!({"a.rb": "1-3"}));
}

#[test]
fn a_new_export_and_an_heir_are_in_reach() {
    let files = [("p/__init__.py", "from .a import f\n"), ("p/b.py", "def f():\n    pass\n")];
    assert!(change(&files, ".a", ".b").reach.contains_key("p/b.py"));
    let files = [
        ("lib/a/A.sol", SOLIDITY),
        ("src/B.sol", "contract B is A {\nfunction f() {\npay(1);\n}\n}"),
        ("src/C.sol", "contract C is B {}"),
    ];
    assert!(change(&files, "10", "0").reach.contains_key("src/C.sol"));
    assert_eq!(tried_by(&files, "10", "0"), "src/B.sol:3");
}

#[test]
fn a_file_that_is_not_code_reaches_those_that_may_use_it() {
    let code = "from .examples import x\nRATES = load('rates.json')\ndef price():\n    return RATES\n\
        def page(name):\n    return read('pages', name, '../docs/help.md')\n";
    let (price, page, all) = ("p/a.py:4", "p/a.py:6", "p/a.py:4,6");
    let cargo = "[package]\nname = 'p'\nversion = '1.0'\n[dependencies]\nb = '2'\n[dev-dependencies]\nc = '3'";
    let lock = "[[package]]\nname = 'p'\nversion = '1.0'\ndependencies = ['b', 'c']\n\
        [[package]]\nname = 'b'\nversion = '2'\nsource = 'r'\n[[package]]\nname = 'c'\nversion = '3'\nsource = 'r'";
    let npm = r#"{"version": "1.0", "dependencies": {"b": "2"}, "devDependencies": {"c": "3"}}"#;
    let setup = "setup(version='1.0', install_requires=['b>2'])";
    let project = "[project]\nversion = '1.0'\ndependencies = ['b>2']\n[tool.ruff]\nc = 3";
    let mut rows = vec![
        ("p/rates.json", "1", "1", price),
        ("p/pages/one.md", "1", "1", page),
        ("docs/help.md", "1", "1", page),
        ("p/table.bin", "\x001", "1", all),
        ("p/examples/x.py", "def f():\n    1", "1", "2"),
    ];
    for path in [
        "README.md",
        "LICENSE",
        "docs/a.txt",
        ".github/ci.yml",
        "tests/rates.json",
        "test_a.py",
        "a.sh",
    ] {
        rows.push((path, "def f():\n    1", "1", ""));
    }
    for (path, text) in [
        ("p/Cargo.toml", cargo),
        ("Cargo.lock", lock),
        ("package.json", npm),
        ("setup.py", setup),
        ("pyproject.toml", project),
    ] {
        rows.extend([(path, text, "1.0", ""), (path, text, "2", all)]);
        rows.extend(text.contains('3').then_some((path, text, "3", "")));
    }
    assert_none(rows.iter().map(|(path, text, old, expected)| {
        let files = [(*path, *text), ("Cargo.toml", cargo), ("p/a.py", code)];
        let found = tried_by(&files, old, "9");
        let is_right =
            found == *expected && is_nothing(&change(&files, old, "9")) == found.is_empty();
        (!is_right).then(|| format!("{path}, {old}: {found}, not {expected}"))
    }));
}

#[test]
fn deep_nesting_needs_no_deep_stack() {
    let source = format!("fn f() {}1{}", "{".repeat(20_000), "}".repeat(20_000));
    assert_eq!(tried_by(&[("a.rs", &source)], "1", "2"), "1");
}
