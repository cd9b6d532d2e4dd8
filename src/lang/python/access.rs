//! Finds private access in a Python reproducer: private names, monkey-patching, and objects made without
//! their constructors.

use std::collections::HashSet;

use crate::base::text::pattern;
use crate::gate::access_check::{Source, Target, Violation, start};

const SOURCES: &[&str] = &[".py", ".pyx", ".c"];
/// Standard library names that are public despite their leading underscore.
const PUBLIC: [&str; 6] = ["_exit", "_asdict", "_replace", "_fields", "_make", "_field_defaults"];

const RULES: [(&str, &str); 6] = [
    (r"(?m)^\s*((?:from|import)\b.*\b(?:mock|monkeypatch)\b)", "replaces part of the running code"),
    (
        r"(?m)^\s*((?:from|import)\s+(?:ctypes|cffi)\b)|\bgc\.get_|\bsys\._getframe",
        "reaches into the interpreter",
    ),
    (
        r"[\w\]]\.(__(?:new|setattr|setstate)__)\s*\(",
        "builds or alters an object behind its constructor",
    ),
    (
        r"\.(__(?:globals|code|closure|defaults)__)\b|\.__class__\s*=[^=]",
        "reaches into an object's own state",
    ),
    (r"\bsys\.modules\s*(?:\[[^\]]*\]\s*[=.]|\.update)", "replaces part of the running code"),
    (r"\bsetrecursionlimit\s*\(\s*\d{1,3}\s*\)", "lowers the recursion limit"),
];

pub fn read(source: &Source, target: &Target) -> Option<Violation> {
    let imported = imported_names(&source.code);
    generated_code(source, target)
        .or_else(|| source.breaks(&RULES))
        .or_else(|| inner_state(source))
        .or_else(|| patch(source, &imported))
        .or_else(|| private_name(source, &imported, target))
}

/// Finds a call of the built-in `exec`, `eval` or `compile`. A target's function of the same name is
/// allowed.
fn generated_code(source: &Source, target: &Target) -> Option<Violation> {
    let is_the_targets = |name: &str| {
        let imports = pattern(r"\bfrom\s+([\w.]+)\s+import\s+(\([^)]*\)|[^\n;]*)");
        let binds_it = |import: &regex::Captures| {
            let mut items = import[2].trim_matches(['(', ')']).split(',');
            items.any(|item| item.trim() == "*" || item.split_whitespace().last() == Some(name))
        };
        let modules = Vec::from_iter(imports.captures_iter(&source.code).filter(binds_it));
        !modules.is_empty()
            && modules.iter().all(|import| &import[1] != "builtins")
            && target.defines(SOURCES, name)
    };
    let calls = pattern(r"(?:^|[^.\w])(exec|eval|compile)\s*\(");
    let call = calls.captures_iter(&source.code).find(|call| !is_the_targets(&call[1]))?;
    Some((start(&call), "makes code as it runs".to_owned()))
}

/// Finds `x.__dict__` and `vars(x)`, unless they are only printed or `x` holds the program's arguments.
fn inner_state(source: &Source) -> Option<Violation> {
    let uses = pattern(r"(?m)^.*?(?:\.__dict__\b|(?:^|[^.\w\n])vars\s*\([^)]).*");
    let harmless = pattern(
        r"^\s*print\(.*(?:__dict__|vars\(\w+\))\)\s*$|(?:\bargs|parse_args\(\))(?:\.__dict__|\))",
    );
    let line = uses.find_iter(&source.code).find(|line| !harmless.is_match(line.as_str()))?;
    Some((line.start(), "reaches into an object's own state".to_owned()))
}

/// The names that imports bind, and plain copies of them.
fn imported_names(code: &str) -> HashSet<&str> {
    let mut names = HashSet::new();
    for import in pattern(r"\bimport\s+(\([^)]*\)|[^\n;]*)").captures_iter(code) {
        let list = import.get(1).map_or("", |list| list.as_str()).trim_matches(['(', ')']);
        names.extend(
            list.split(',').filter_map(|item| item.split_whitespace().last()?.split('.').next()),
        );
    }
    for copy in pattern(r"(?m)^\s*(\w+)\s*=\s*(?:(\w+)(?:\.\w+)*\s*$|(type|__import__|importlib\.import_module)\(.*\)\s*$)").captures_iter(code) {
        if copy.get(2).is_none_or(|original| names.contains(original.as_str())) {
            names.extend(copy.get(1).map(|name| name.as_str()));
        }
    }
    names
}

fn patch(source: &Source, imported: &HashSet<&str>) -> Option<Violation> {
    let assignment = r"(?m)(?:^|[;:])\s*(?:del\s+(\w+)((?:\.\w+)+)\s*$|(\w+|type\(.*\))((?:\.\w+)+)\s*[-+*/|&]?=[^=])";
    let by_name = r"\b(?:set|del)attr\s*\(\s*(\w+)((?:\.\w+)*)\s*,";
    [assignment, by_name].into_iter().find_map(|rule| {
        pattern(rule).captures_iter(&source.code).find_map(|found| {
            let [owner, path] = found.iter().skip(1).flatten().collect::<Vec<_>>()[..] else {
                return None;
            };
            let name = format!("{}{}", owner.as_str(), path.as_str());
            let is_own_stream = ["sys.argv", "sys.stdin", "sys.stdout", "sys.stderr", "sys.path"]
                .contains(&name.as_str());
            let is_imported = imported.contains(owner.as_str()) || name.starts_with("type(");
            (is_imported && !is_own_stream)
                .then(|| (owner.start(), format!("monkey-patches `{name}`")))
        })
    })
}

fn private_name(source: &Source, imported: &HashSet<&str>, target: &Target) -> Option<Violation> {
    let (code, word) = (&source.code, pattern(r"\b_\w*[A-Za-z0-9]\b"));
    if let Some(mangled) = pattern(r"\.(_[A-Z]\w*__[a-z]\w*)").captures(code) {
        return Some((start(&mangled), format!("uses the private name `{}`", &mangled[1])));
    }
    // `self._x` is allowed in the reproducer's own classes, unless one of them extends an imported class.
    let has_imported_base = pattern(r"\bclass\s+\w+\s*\(\s*(\w+)")
        .captures_iter(code)
        .any(|class| imported.contains(&class[1]));
    let attributes = pattern(r"(\w*)\s*\.\s*(_\w+)");
    let attributes = attributes
        .captures_iter(code)
        .filter(|found| has_imported_base || !matches!(&found[1], "self" | "cls"));
    let mut places: Vec<_> = attributes.filter_map(|found| found.get(2)).collect();
    places.extend(pattern(r"\bimport\s+(\([^)]*\)|[^\n;]*)").find_iter(code));
    let by_string = pattern(
        r#"\b(?:[gs]etattr|import_module|__import__|attrgetter)\s*\([^()]*?["'][\w.]+["']"#,
    );
    places.extend(by_string.find_iter(&source.uncommented));

    let names = places.iter().flat_map(|place| {
        word.find_iter(place.as_str()).map(|name| (place.start(), name.as_str()))
    });
    target.first_private(SOURCES, names.filter(|(_, name)| !PUBLIC.contains(name)).collect())
}

#[test]
fn a_targets_own_compile_is_public_and_the_built_in_one_is_not() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("rules.py"), "def compile(text):\n    pass\n").unwrap();
    let target = Target {
        checkout: folder.path(),
        project: crate::record::ProjectId::at_root(crate::record::Toolchain::Python),
        own_files: &Default::default(),
    };
    for (program, is_refused) in [
        ("from rules import compile\ncompile('a')", false),
        ("from rules import *\ncompile('a')", false),
        ("import rules\nrules.compile('exec(1)')", false),
        ("import rules\ncompile('a', 'b', 'exec')", true),
        ("from rules import *\nexec('a')", true),
        ("from rules import *\nfrom builtins import compile\ncompile('a', 'b', 'exec')", true),
    ] {
        let source = Source::new("repro.py", program.to_owned()).unwrap();
        assert_eq!(read(&source, &target).is_some(), is_refused, "{program}");
    }
}
