//! Writes the Go source of harnesses and of reproducers.

use std::collections::BTreeMap;

use super::listing::{Call, Entry, FuzzTest, PackageListing, Target};
use crate::base::text;
use crate::fuzz::WriteUp;

const ENTRY: &str = "repro.go";
const FUZZING: &str = include_str!("../support/reproducer/fuzzing.go");

/// Source files by their names.
pub type Sources = BTreeMap<String, String>;

/// The name of the harness's file for one call, or for one of a fuzz test's files.
pub fn file_name(index: usize) -> String {
    format!("stakeout_{index}_test.go")
}

/// A test package for some calls, or for one fuzz test. `support` is the import path of `support/harness`.
pub fn harness(entries: &[&Entry], support: &str) -> Sources {
    let (mut sources, mut package) = (Sources::new(), "fuzzed");
    let import = format!("import stakeoutHarness {support:?}\n");
    for (index, entry) in entries.iter().enumerate() {
        let register = |imports: &str, body: &str| {
            format!(
                "{import}{imports}\nfunc init() {{\nstakeoutEntries[{:?}] = func() stakeoutHarness.Entry {{\n{body}\n}}\n}}\n",
                entry.name
            )
        };
        match &entry.target {
            Target::Call(call) => {
                let function = function(call, "", &["stakeoutHarness.Reached()"]);
                let body = format!("return stakeoutHarness.Function({})", function.trim_end());
                sources.insert(file_name(index), register(&imports(&call.imports), &body));
            }
            Target::Test(test) => {
                package = &test.package;
                let files = test.files.iter().enumerate();
                sources.extend(files.map(|(index, file)| (file_name(index), file.text.clone())));
                let body = format!(
                    "f := loadFuzzTest(run{}, false)\nreturn stakeoutHarness.FuzzTest(f.function, f.call, f.seeds)",
                    entry.symbol
                );
                sources.insert("stakeout_harness_entry_test.go".to_owned(), register("", &body));
                sources.insert(
                    "stakeout_fuzzing_test.go".to_owned(),
                    FUZZING.replacen("package main\n", "", 1),
                );
            }
        }
    }
    let main = "import \"testing\"\n\nvar stakeoutEntries = map[string]func() stakeoutHarness.Entry{}\n\n\
                func TestStakeout(*testing.T) { stakeoutHarness.Run(stakeoutEntries) }\n\n\
                func FuzzStakeout(f *testing.F) { stakeoutHarness.Fuzz(f, stakeoutEntries) }\n";
    sources.insert("stakeout_harness_test.go".to_owned(), import + main);
    sources.values_mut().for_each(|source| source.insert_str(0, &format!("package {package}\n\n")));
    sources
}

/// A program that makes the failing call, or with the argument `control` the harmless one. The arguments are
/// Go expressions. With no `control`, the control makes no call.
pub fn reproducer(
    package: &PackageListing,
    entry: &Entry,
    failing: &[String],
    control: Option<&[String]>,
) -> Sources {
    let (mut sources, mut used, opening, helper) = match &entry.target {
        Target::Call(call) => (
            Sources::new(),
            call.imports.clone(),
            "call(".to_owned(),
            function(call, " call", &[]) + "\n",
        ),
        Target::Test(test) => {
            let opening = format!("replayFuzzTest(run{}, ", entry.symbol);
            (test_files(test, &package.package), BTreeMap::new(), opening, String::new())
        }
    };
    let mut qualifier = |path: &str| {
        let is_taken = used.values().any(|name| name == path);
        let name = if is_taken { format!("std{path}") } else { path.to_owned() };
        used.entry(path.to_owned()).or_insert(name).clone()
    };
    let os = qualifier("os");
    let mut statement = |arguments: &[String]| {
        let written = arguments.iter().map(|argument| {
            let call = text::pattern(
                r#"^((?:\[\]byte\(|float\d+\()?(?:"(?:[^"\\]|\\.)*"\+)?)(math|strings)\."#,
            );
            let qualify =
                |found: &regex::Captures| format!("{}{}.", &found[1], qualifier(&found[2]));
            call.replace(argument, qualify).into_owned()
        });
        format!("{opening}{})", Vec::from_iter(written).join(", "))
    };
    let (failing, control) = (statement(failing), control.map(statement));
    let control = control.map(|control| format!("\t\t{control}\n")).unwrap_or_default();
    let main = format!(
        "package main\n\n{}\n{helper}func main() {{\n\tif len({os}.Args) > 1 && {os}.Args[1] == \"control\" {{\n\
         {control}\t\treturn\n\t}}\n\t{failing}\n}}\n",
        imports(&used)
    );
    sources.insert(ENTRY.to_owned(), main);
    sources
}

/// Gives a write-up the files of a [`reproducer`].
pub fn add_files(write_up: &mut WriteUp, sources: Sources) {
    write_up.files.extend(sources.into_iter().map(|(name, text)| (name, text.into_bytes())));
    ENTRY.clone_into(&mut write_up.spec.entry);
}

/// Writes bytes as a string literal.
pub fn quoted(bytes: &[u8]) -> String {
    let escape = |byte: &u8| match byte {
        b'\'' => "'".to_owned(),
        _ => byte.escape_ascii().to_string(),
    };
    format!("\"{}\"", String::from_iter(bytes.iter().map(escape)))
}

/// A fuzz test's files, moved into the `main` package.
fn test_files(test: &FuzzTest, import_path: &str) -> Sources {
    let files = test.files.iter().enumerate().map(|(index, file)| {
        let import =
            if file.uses_package { format!("import . {import_path:?}\n") } else { String::new() };
        let lines = file.text.lines().filter(|line| !line.starts_with("//line :"));
        let text = Vec::from_iter(lines).join("\n");
        (format!("test{}.go", index + 1), format!("package main\n\n{import}{text}\n"))
    });
    files.chain([("stakeout_fuzzing.go".to_owned(), FUZZING.to_owned())]).collect()
}

fn imports(names: &BTreeMap<String, String>) -> String {
    let line = |(path, name): (&String, &String)| match path.rsplit('/').next() == Some(name)
        && !path.contains('.')
    {
        true => format!("\t{path:?}\n"),
        false => format!("\t{name} {path:?}\n"),
    };
    format!("import (\n{})\n", String::from_iter(names.iter().map(line)))
}

fn function(call: &Call, name: &str, before_call: &[&str]) -> String {
    let parameters = call.parameters.iter().map(|one| format!("{} {}", one.name, one.r#type));
    let setup = call.setup.iter().map(String::as_str).chain(before_call.iter().copied());
    let lines = setup.chain([&*call.call]).flat_map(str::lines).map(|line| format!("\t{line}\n"));
    format!(
        "func{name}({}) {{\n{}}}\n",
        Vec::from_iter(parameters).join(", "),
        String::from_iter(lines)
    )
}
