//! C and C++ projects as people lay them out.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::world::{Ran, World, in_project, text};

const HALVES_H: &str =
    "#include <stddef.h>\nsize_t halves_low(size_t whole);\nsize_t halves_high(size_t whole);\n";
const HALVES_C: &str = "#include \"halves.h\"\nint halves_hidden(int *p) { return *p; }\n\
    size_t halves_low(size_t whole) { return whole / 2; }\n\
    size_t halves_high(size_t whole) { return whole / 2; }\n";
const CMAKE_START: &str = "cmake_minimum_required(VERSION 3.19)\nproject(halves C)\n";

fn with_files(files: &[(&str, &str)]) -> World {
    let world = World::new();
    files.iter().for_each(|(name, contents)| world.write(&format!("target/{name}"), contents));
    world
}

fn with_halves(more: &[(&str, &str)]) -> World {
    with_files(&[&[("halves.h", HALVES_H), ("halves.c", HALVES_C)], more].concat())
}

/// Runs the gate on a program whose `body` can use `bad`, which is false in the control.
fn gate(world: &World, spec: &str, start: &str, body: &str) -> Ran {
    let spec = format!("toolchain = 'c'; entry = 'repro.c'; control_args = ['control']; {spec}");
    world.write("repro/repro.toml", spec.replace("; ", "\n"));
    let main = format!(
        "int main(int count, char **args) {{ volatile int bad = count == 1; {body} return 0; }}"
    );
    world.write("repro/repro.c", format!("#include <stdio.h>\n{start}\n{main}\n"));
    world.run(&["gate", "repro", "--target", "target"])
}

/// The function or fuzz target that a finding calls.
fn entry(finding: &Value) -> String {
    text(&finding["invariant"]).split('`').nth(1).unwrap().to_owned()
}

/// Each finding's entry point and state, and the kind of its failure.
fn found(world: &World) -> BTreeSet<String> {
    let describe = |finding: &Value| {
        let kind =
            finding["gate"]["signature"].as_str().unwrap_or_default().split(' ').next().unwrap();
        format!("{} {} {kind}", entry(finding), text(&finding["state"]))
    };
    world.findings().iter().map(describe).collect()
}

#[test]
fn a_cmake_library_has_its_bugs_found_and_its_contracts_kept() {
    let world = World::new();
    world.copy(&in_project("tests/targets/wire"), "target");
    world.fuzz(3000, &["target", "--workers", "2"]).exits(0);
    let expected = [
        "fuzz/checksum.c reproduced heap-buffer-overflow",
        "wire_depth reproduced stack-overflow",
        "wire_last_byte reproduced heap-buffer-overflow",
        "wire_read_name reproduced stack-buffer-overflow",
        "wire_reader_feed reproduced double-free",
        "wire_split reproduced heap-buffer-overflow",
        "wire_value_length reproduced signal",
    ];
    let coverage = world.run(&["coverage"]);
    assert_eq!(found(&world), expected.map(String::from).into(), "{}", coverage.stdout);
    coverage
        .says("`char * out` is a buffer of unknown length")
        .says("it overruns every short string")
        .says("asserts a precondition")
        .says("may need an array")
        .says("wire_label: 3000 runs")
        .says("wire_copy: 3000 runs");

    let finding = world.findings().into_iter().find(|one| entry(one) == "wire_last_byte").unwrap();
    let id = text(&finding["id"]);
    world.run(&["export", &id, "bundle"]).exits(0);
    world.copy("bundle/regression", "target");
    let test = format!("target/tests/regression_{}.sh", &id[..12]);
    Ran::of(world.program("sh").arg(&test)).exits(1).says("The bug is there");
    world.edit("target/src/wire.c", "data[1] > size", "data[1] >= size");
    Ran::of(world.program("sh").arg(&test)).exits(0);
    world.run(&["reproduce", &id, "--target", "target"]).says("fixed");
}

#[test]
fn methods_of_a_header_only_library_are_searched_and_may_throw() {
    let header = "#include <stdexcept>\n#include <string>\n#include <vector>\nnamespace ini {\n\
        class Section {\n public:\n\
          int parse(const std::string &line, int depth = 0) {\n\
            if (line.empty()) throw std::invalid_argument(\"empty\");\n\
            return line[0] == '[' ? counts_[line.size()] : depth;\n  }\n\
         private:\n  int hidden(const char *text) { return text[99]; }\n\
          std::vector<int> counts_ = std::vector<int>(2);\n};\n\
        struct Bound { explicit Bound(Section &) {} int parse(const char *text) { return *text; } };\n}\n";
    let world = with_files(&[
        ("include/ini/ini.hpp", header),
        ("tests/main.cpp", "int main() {}\n"),
        ("Makefile", "check: tests/main.cpp\n\t$(CXX) -Iinclude -o check $<\n"),
    ]);
    world.fuzz(3000, &["target", "--workers", "1"]).exits(0);
    let coverage = world.run(&["coverage"]);
    let expected = ["ini::Section::parse reproduced heap-buffer-overflow".to_owned()];
    assert_eq!(found(&world), expected.into(), "{}", coverage.stdout);
    coverage.says("no default constructor").never_says("hidden");
}

#[test]
#[ignore = "waits for a hang: scripts/test --full"]
fn hangs_and_blow_ups_are_found_and_a_parser_answers_for_its_own_failures() {
    let header = "#include <stddef.h>\ntypedef struct doc doc;\ndoc *doc_parse(const char *text);\n\
        struct doc { int length; };\nvoid doc_free(doc *self);\nint doc_length(const doc *self);\n\
        size_t doc_skip(const unsigned char *data, size_t size);\nint doc_expand(const char *text);\n";
    let source = "#include <stdlib.h>\n#include <string.h>\n#include \"doc.h\"\n\
        doc *doc_parse(const char *text) {\n doc *self = calloc(1, sizeof *self);\n\
        if (*text == '<') self->length = *strchr(text, '>');\n return self;\n}\n\
        void doc_free(doc *self) { free(self); }\nint doc_length(const doc *self) { return self->length; }\n\
        size_t doc_skip(const unsigned char *data, size_t size) {\n volatile size_t at = 0;\n\
        while (at < size) at += data[at];\n return at;\n}\n\
        int doc_expand(const char *text) {\n char *volatile all = malloc(*text == '*' ? 3000000000 : 1);\n\
        *all = 1;\n free(all);\n return 0;\n}\n";
    let makefile = "libdoc.a: doc.o\n\tar rcs $@ $^\n";
    let world = with_files(&[("doc.h", header), ("doc.c", source), ("Makefile", makefile)]);
    world.fuzz(5000, &["target", "--workers", "1"]).exits(0);
    let expected =
        ["doc_expand reproduced memory", "doc_parse reproduced signal", "doc_skip reproduced hang"];
    let coverage = world.run(&["coverage"]);
    assert_eq!(found(&world), expected.map(String::from).into(), "{}", coverage.stdout);
    coverage.says("doc_length: ").never_says("as its arguments were made");
}

#[test]
fn a_meson_project_is_gated_through_its_installed_headers_and_its_own_tests() {
    let build = "project('halves', 'c')\nlibrary = library('halves', 'halves.c')\ninstall_headers('halves.h')\n\
        executable('split', 'split.c', link_with: library)\n\
        test('odd', executable('odd', 'tests/odd.c', link_with: library))\n";
    let world = with_halves(&[
        ("meson.build", build),
        ("helpers.h", "int halves_hidden(int *p);\n"),
        (
            "split.c",
            "#include \"helpers.h\"\nint main(int n, char **args) { return halves_hidden(n > 1 ? &n : 0) < 0; }\n",
        ),
        (
            "tests/odd.c",
            "#include \"../halves.h\"\nint main(void) { return halves_high(3) != 1; }\n",
        ),
    ]);
    let (crash, call) =
        ("expect = 'crash'; pattern = 'SIGSEGV'", "halves_hidden(bad ? 0 : &count);");
    gate(&world, crash, "#include \"helpers.h\"", call).exits(1).says("includes `helpers.h`");
    gate(&world, crash, "int halves_hidden(int *);", call).exits(1).says("uses `halves_hidden`");
    gate(&world, &format!("{crash}; bin = 'split'"), "", "").exits(0).says("halves.c:2");

    let (old, new) = ("high(size_t whole) { return", "high(size_t whole) { return whole -");
    world.write("repro/fix.patch", world.diff("target", "halves.c", old, new));
    let body = "if (halves_low(2 + bad) + halves_high(2 + bad) != 2 + bad) return puts(\"lost\");";
    gate(
        &world,
        "expect = 'wrong-result'; pattern = 'lost'; fix = 'fix.patch'",
        "#include <halves.h>",
        body,
    )
    .exits(0)
    .says("its patch breaks `odd`");
}

#[test]
fn a_project_in_a_subfolder_uses_its_siblings_and_is_placed_from_the_root() {
    let build = format!(
        "{CMAKE_START}add_library(halves halves.c)\ntarget_include_directories(halves PUBLIC . ../shared)\n"
    );
    let source = "#include \"halves.h\"\nint halves_second(const char *data, size_t size) {\n return size ? data[1] : 0;\n}\n";
    let world = with_files(&[
        ("libs/shared/sizes.h", "#include <stddef.h>\n"),
        ("libs/halves/CMakeLists.txt", &build),
        (
            "libs/halves/halves.h",
            "#include <sizes.h>\nint halves_second(const char *data, size_t size);\n",
        ),
        ("libs/halves/halves.c", source),
    ]);
    world.fuzz(100, &["target", "--workers", "1"]).exits(0);
    let [finding] = &world.findings()[..] else { panic!("{:#?}", world.findings()) };
    assert_eq!(finding["gate"]["signature"], "heap-buffer-overflow at libs/halves/halves.c:3");
    world.run(&["export", &text(&finding["id"]), "bundle"]).exits(0);
    Ran::of(world.program("sh").arg("bundle/run.sh")).exits(1).says("The bug is there");
}

#[test]
fn a_single_header_needs_no_build_file() {
    let header = "int first(const int *items);\n#ifdef FIRST_IMPLEMENTATION\n\
        int first(const int *items) { return *items; }\n#endif\n";
    let world = with_files(&[("first.h", header)]);
    let call = "printf(\"%d\", first(bad ? 0 : &count));";
    gate(&world, "expect = 'crash'; pattern = 'SIGSEGV'", "#include \"first.h\"", call)
        .exits(0)
        .says("first.h:3");
}

#[test]
fn what_is_missing_is_named() {
    let with_header = format!("#include <absent.h>\n{HALVES_C}");
    let with_call = format!("{HALVES_C}int absent(void);\nint more(void) {{ return absent(); }}\n");
    let with_package = format!("{CMAKE_START}find_package(Absent REQUIRED)\n");
    let archive = ("Makefile", "libhalves.a: halves.o\n\tar rcs $@ $^\n");
    for (files, phrase) in [
        (&[archive, ("halves.c", &with_header)][..], "needs `absent.h`"),
        (&[archive, ("halves.c", &with_call)], "undefined reference to `absent'"),
        (&[("Makefile", "all:\n\tabsent-tool halves.y\n")], "needs `absent-tool`"),
        (
            &[("Makefile", "libhalves.so: halves.c\n\tcc -shared -o $@ $< -labsent\n")],
            "needs `-labsent`",
        ),
        (&[("CMakeLists.txt", &with_package)], "needs `Absent`"),
    ] {
        with_halves(files).run(&["init", "target"]).exits(3).says(phrase);
    }
}

#[test]
fn a_build_gets_no_file_and_no_variable_of_the_users() {
    let world = with_halves(&[]);
    world.write("canary", "from-the-file");
    let makefile =
        format!("all:\n\t@echo \"[$$(cat {})][$$CANARY]\"; false\n", world.absolute("canary"));
    world.write("target/Makefile", makefile);
    Ran::of(world.command(&["init", "target"]).env("CANARY", "from-the-variable"))
        .exits(3)
        .says("[][]");
}

#[test]
fn a_change_answers_only_for_the_failures_that_it_brings_in() {
    let source = "#include \"keys.h\"\n\
        int keys_parse(const char *data, size_t size) {\n\
            if (size == 1 && data[0] == 'o') return data[1];\n\
            if (size < 3) return 0;\n\
            return data[2];\n}\n\
        int keys_first(const unsigned char *key) {\n    return key[0];\n}\n";
    let world = with_files(&[
        (
            "keys.h",
            "#include <stddef.h>\nint keys_parse(const char *data, size_t size);\nint keys_first(const unsigned char *key);\n",
        ),
        ("keys.c", source),
        ("tests.c", "#include \"keys.h\"\nint main(void) { return keys_parse(\"o\", 0); }\n"),
        ("Makefile", "test: tests.c keys.c\n\t$(CC) -o $@ $^ && ./test\n"),
    ]);
    world.commit_all("target");
    let audit =
        || world.fuzz(2000, &["target", "--diff", "HEAD", "--fail-on", "low", "--workers", "1"]);
    // No harness can call this function, so nothing shows that its change is safe.
    world.edit("target/keys.c", "key[0]", "key[1]");
    audit().exits(3);

    world.edit("target/keys.c", "size < 3", "size < 2");
    audit().exits(1);
    let origins = BTreeSet::from_iter(world.findings().iter().map(|one| text(&one["origin"])));
    assert_eq!(origins, ["already-there", "brought-in"].map(String::from).into());
}

#[test]
fn a_suite_fails_on_a_wrong_result_and_is_otherwise_tried_on_mutants() {
    let world = with_halves(&[("Makefile", "libhalves.a: halves.o\n\tar rcs $@ $^\n")]);
    world.run(&["init", "target"]).exits(0);
    world.write(".stakeout/topology.yml", "nodes:\n  - {id: sums, prompt: gap-fill.md}\n");
    world.run(&["campaign", "apply"]).exits(0);
    let claim = world.json(&["claim", "--model", "scripted"]);
    let out = text(&claim["out"]);
    world.write(&format!("{out}/result.json"), r#"{"suite": "suite"}"#);
    let write = |property: &str| {
        let start = "#include <assert.h>\n#include <stdint.h>\n#include \"halves.h\"\n";
        let test = format!(
            "int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {{\n assert({property});\n return 0;\n}}\n"
        );
        world.write(&format!("{out}/suite/sum.c"), start.to_owned() + &test);
    };
    write("halves_low(size + 2) < size + 2");
    let passed = world.json(&["check"]).to_string();
    assert!(passed.contains("halves.c:3, `/` to `*`"), "{passed}");

    write("halves_low(size) + halves_high(size) == size");
    world.run(&["submit", &text(&claim["token"])]).exits(0);
    world.run(&["work", "--until-idle", "--role", "gate"]).exits(0);
    assert_eq!(world.states(), ["reproduced"], "{:#?}", world.findings());
}
