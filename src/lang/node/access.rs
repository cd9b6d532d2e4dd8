//! Finds private access in a JavaScript reproducer: private names and files, monkey-patching, and objects
//! made without their constructors.

use std::collections::HashSet;

use crate::base::text::pattern;
use crate::gate::access_check::{Source, Target, Violation, start};

const SOURCES: &[&str] = &[".js", ".mjs", ".cjs"];
const BUILT_IN: &str =
    "Array Buffer Date Error Function JSON Map Math Number Object Promise RegExp Set String crypto";

const RULES: [(&str, &str); 4] = [
    (r"(?:^|[^.\w])((?:eval|Function)\s*\()", "makes code as it runs"),
    (
        r"\bObject\.create\s*\([\w.\s]+\.prototype\b|\bsetPrototypeOf\s*\(",
        "builds an object behind its constructor",
    ),
    (r"\brequire\.cache\b|\bModule\._", "replaces part of the running code"),
    (r"\bmock\.(?:method|fn|module|getter)\b", "replaces part of the running code"),
];

pub fn read(source: &Source, target: &Target) -> Option<Violation> {
    source
        .breaks(&RULES)
        .or_else(|| import(source))
        .or_else(|| patch(source))
        .or_else(|| private_name(source, target))
}

fn import(source: &Source) -> Option<Violation> {
    let imports = pattern(r#"\b(?:require\s*\(|import\s*\(?|from)\s*["'`]([^"'`\n]+)["'`]"#);
    let mut imports = imports.captures_iter(&source.uncommented).filter(|found| {
        // Skip matches inside a string, which may be the target's input.
        !source.code[found.get_match().start()..].starts_with(' ')
    });
    imports.find_map(|found| {
        let name = found[1].trim_start_matches("node:");
        let is_inner = |part: &str| {
            part.starts_with('_')
                || ["internal", "private"].iter().any(|word| part.starts_with(word))
        };
        let what = match name {
            "vm" | "inspector" => "makes code as it runs".to_owned(),
            _ if name.starts_with('/') || name.contains("node_modules") => {
                format!("loads `{name}` by its path")
            }
            _ if !name.starts_with('.') && name.split('/').skip(1).any(is_inner) => {
                format!("imports the private file `{name}`")
            }
            _ => return None,
        };
        Some((start(&found), what))
    })
}

fn patch(source: &Source) -> Option<Violation> {
    let code = &source.code;
    let mut foreign: HashSet<&str> = BUILT_IN.split(' ').collect();
    let bindings = r"\bimport\s+([\w\s,{}*$]+?)\bfrom\b|\b(?:const|let|var)\s+(\{[^}]*\}|[\w$]+)\s*=\s*(?:require\s*\(|await\s+import\s*\()";
    for binding in pattern(bindings).captures_iter(code) {
        let list = binding.get(1).or(binding.get(2)).map_or("", |list| list.as_str());
        foreign.extend(list.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c)));
    }
    for copy in pattern(r"(?m)\b(?:const|let|var)\s+([\w$]+)\s*=\s*([\w$]+)(?:\.[\w$]+)*\s*(?:;|$)")
        .captures_iter(code)
    {
        if foreign.contains(&copy[2]) {
            foreign.extend(copy.get(1).map(|name| name.as_str()));
        }
    }
    foreign.retain(|name| !["", "process", "require"].contains(name));

    let assignment =
        r"(?:^|[^.\w$])([\w$]+|require\s*\([^()]*\))(?:\.[\w$]+|\[\s*\])+\s*[-+*/|&]?=[^=>]";
    let by_call =
        r"\b(?:Object|Reflect)\.(?:assign|set|definePropert\w+)\s*\(\s*([\w$]+)[\w$.]*\s*,";
    [assignment, by_call].into_iter().find_map(|rule| {
        let is_foreign =
            |found: &regex::Captures| foreign.contains(&found[1]) || found[1].ends_with(')');
        let found = pattern(rule).captures_iter(code).find(is_foreign)?;
        let owner = &source.text[found.get(1)?.range()];
        Some((start(&found), format!("monkey-patches `{owner}`")))
    })
}

fn private_name(source: &Source, target: &Target) -> Option<Violation> {
    let extends = pattern(r"\bextends\b").is_match(&source.code);
    let (dotted, quoted) = (
        pattern(r"([\w$]*)\s*\.(_[A-Za-z]\w*)"),
        pattern(r#"([\w$)])\[\s*["'](_[A-Za-z]\w*)["']"#),
    );
    let uses = dotted.captures_iter(&source.code).chain(quoted.captures_iter(&source.uncommented));
    let names =
        uses.filter(|found| extends || &found[1] != "this").filter_map(|found| found.get(2));
    let mut names: Vec<_> = names.map(|name| (name.start(), name.as_str())).collect();
    let by_call = pattern(
        r#"\b(?:Object|Reflect)\.(?:assign|[gs]et|definePropert\w+)\s*\(\s*[\w$.]+\s*,[^;\n]*?\b(_[A-Za-z]\w*)"#,
    );
    let set = by_call.captures_iter(&source.uncommented).filter_map(|found| found.get(1));
    names.extend(set.map(|name| (name.start(), name.as_str())));
    let imported = pattern(r"\{([\w\s,:$]*)\}\s*(?:from\b|=[^=>])");
    for list in imported.captures_iter(&source.code).filter_map(|found| found.get(1)) {
        let words = list.as_str().split([',', ':', ' ', '\n']);
        names.extend(
            words
                .filter(|word| word.len() > 1 && word.starts_with('_'))
                .map(|word| (list.start(), word)),
        );
    }
    target.first_private(SOURCES, names)
}
