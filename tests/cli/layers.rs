//! Keeps the layers of `docs/design.md`.

use crate::world::in_project;

/// The modules that use neither `lang` nor `syntax`. `scripts/fuzz-self` builds some of them alone.
const WITHOUT_LANGUAGES: [&str; 7] =
    ["base", "record", "campaign", "plan", "hub", "known", "sandbox"];

/// The files that name a tool for a reason other than auditing its language: the sandbox hides the user's
/// credentials, and the agents' own programs come from npm.
const MAY_NAME_TOOLS: [&str; 2] = ["sandbox/bwrap.rs", "agent/model/program.rs"];

/// Each Rust file of a module by its path in `src/`, without its tests and comments.
fn sources(module: &str) -> Vec<(String, String)> {
    let src = in_project("src/");
    let tests = regex::Regex::new(r"(?m)^#\[(test\]|cfg\(test\)\]\n(pub )?mod \w+ \{)").unwrap();
    let files = walkdir::WalkDir::new(&src).into_iter().flatten();
    let names = files.map(|file| file.path().to_str().unwrap()[src.len()..].to_owned());
    let is_own = |name: &String| {
        name.split(['/', '.']).next() == Some(module)
            && name.ends_with(".rs")
            && !name.ends_with("/tests.rs")
            && !name.contains("/support/")
    };
    let read = |name: String| {
        let source = std::fs::read_to_string(format!("{src}{name}")).unwrap();
        let lines = tests.split(&source).next().unwrap().lines();
        let code = lines.filter(|line| !line.trim_start().starts_with("//"));
        (name, Vec::from_iter(code).join("\n"))
    };
    let sources = Vec::from_iter(names.filter(is_own).map(read));
    assert!(!sources.is_empty(), "{module}");
    sources
}

fn modules() -> Vec<String> {
    let main = std::fs::read_to_string(in_project("src/main.rs")).unwrap();
    main.lines()
        .filter_map(|line| Some(line.strip_prefix("mod ")?.strip_suffix(';')?.into()))
        .collect()
}

#[test]
fn modules_depend_one_way_and_only_the_cli_prints() {
    let order = modules();
    assert_eq!(order.last().unwrap(), "cli");
    for (position, module) in order.iter().enumerate() {
        let may_use_lang = !WITHOUT_LANGUAGES.contains(&module.as_str());
        let later = order[position + 1..].iter().filter(|later| *later != "lang" || !may_use_lang);
        let later = Vec::from_iter(later.map(String::as_str).chain([if may_use_lang {
            "no module"
        } else {
            "syntax"
        }]))
        .join("|");
        let import = regex::Regex::new(&format!(r"crate::(\{{[^;]*)?\b({later})\b")).unwrap();
        for (file, source) in sources(module) {
            assert_eq!(import.find(&source).map(|found| found.as_str()), None, "{file}");
            assert!(module == "cli" || !source.contains("println!"), "{file} prints");
            let is_for_linux = module == "sandbox" || file == "base/linux.rs";
            let uses_linux = ["\"/proc", "pidfd", "memfd"].iter().any(|word| source.contains(word));
            assert!(is_for_linux || !uses_linux, "{file} needs Linux");
        }
    }
}

#[test]
fn no_language_is_named_outside_lang_and_the_stored_format() {
    let named = regex::Regex::new(concat!(
        r"Toolchain::[A-Z][a-z]|tree_sitter_[a-z]+::|dyn Any\b",
        r#"|"\.?(rs|py|pyi|js|mjs|cjs|ts|tsx|sol|go|c|cpp)""#,
        r#"|"(Cargo\.toml|pyproject\.toml|package\.json|foundry\.toml|go\.mod)""#,
        r"|\b(Python|python3?|rustc|pytest|Solidity|solc|forge|node_modules)\b|CARGO_HOME|/\.cargo",
        r"|lang::(rust|python|node|solidity|go|c|command)::",
    ))
    .unwrap();
    for module in modules().iter().filter(|module| !["lang", "record"].contains(&module.as_str())) {
        for (file, source) in sources(module) {
            let found = named.find(&source).filter(|_| !MAY_NAME_TOOLS.contains(&file.as_str()));
            assert_eq!(found.map(|found| found.as_str()), None, "{file}");
        }
    }
}
