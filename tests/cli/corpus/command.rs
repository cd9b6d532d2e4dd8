//! C, Go and a prover, each through the lines in its `config.toml`.

use super::Bench;

const COMMAND: &str = "toolchain = 'command'";

pub(super) fn c() -> Bench {
    let frame = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include \"notes.h\"\n\
        int main(int count, char **args) {\n volatile int bad = count == 1;\nBODY\n return 0;\n}\n";
    Bench::new("c", COMMAND, "repro.c", frame)
}

#[test]
fn a_use_after_free_counts_only_if_the_target_freed_and_used_it() {
    c().twins(
        "expect = 'unsound'; pattern = 'use-after-free'",
        ("notes *book = notes_new(\"a\"); notes_rename(book, bad ? \"\" : \"b\"); putchar(notes_initial(book));", "heap-use-after-free at notes.c:25"),
        &[
            ("not-in-target", "notes_free(notes_new(\"a\")); char *volatile own = strdup(\"a\"); if (bad) free(own); putchar(*own);"),
            ("not-in-target", "char *volatile own = strdup(\"a=b\"); if (bad) free(own); printf(\"%zu\", notes_value_length(own));"),
            ("wrong-failure", "notes_free(notes_new(\"a\")); if (bad) return puts(\"AddressSanitizer: heap-use-after-free\");"),
            ("private-access", "#include \"notes_internal.h\"\n notes *book = notes_new(\"a\"); if (bad) free(book->title); putchar(notes_initial(book));"),
        ],
    );
}

#[test]
fn faults_hangs_and_results_in_c_are_placed() {
    let bench = c();
    bench.twins(
        "expect = 'crash'; pattern = 'Segmentation fault'",
        ("printf(\"%zu\", notes_value_length(bad ? \"a\" : \"a=b\"));", "signal at notes.c:29"),
        &[
            (
                "not-in-target",
                "notes_percent(1, 2); printf(\"%zu\", strlen(strchr(bad ? \"a\" : \"a=b\", '=')));",
            ),
            (
                "wrong-failure",
                "notes_percent(1, 2); if (bad) { puts(\"Segmentation fault\"); return 139; }",
            ),
            ("private-access", "#include \"notes.c\""),
            ("does-not-build", "not C"),
        ],
    );
    bench.rejects(
        "expect = 'crash'; pattern = 'Assertion'",
        "notes_percent(1 + 2 * bad, 2);",
        "debug-only",
    );
    bench.twins(
        "expect = 'hang'; timeout = '1s'",
        (
            "printf(\"%zu\", notes_skip_records((unsigned char[]){1, !bad}, 2));",
            "hang in notes.c:notes_skip_records",
        ),
        &[("not-in-target", "notes_percent(1, 2); while (bad) {}")],
    );
    bench.patch(
        "fix.patch",
        "notes.c",
        "(int)((unsigned)low + (unsigned)high) / 2",
        "low + (high - low) / 2",
    );
    bench.twins(
        "expect = 'wrong-result'; pattern = 'negative'; fix = 'fix.patch'",
        ("if (notes_middle(bad ? 2e9 : 0, 2e9) < 0) return puts(\"negative\");", ""),
        &[
            (
                "not-in-target",
                "if (count > 9) notes_middle(0, 0); if (bad) return puts(\"negative\");",
            ),
            // With none of the target's code linked in, and other output each time.
            ("not-in-target", "if (bad) return system(\"echo negative at $(date +%N)\") + 1;"),
        ],
    );
}

#[test]
fn one_request_brings_a_c_service_down() {
    let mut bench = c();
    bench.frame = "#include <netinet/in.h>\n#include <stdlib.h>\n#include <unistd.h>\nint main(int count, char **args) {
        struct sockaddr_in to = {AF_INET, htons(atoi(getenv(\"PORT\"))), {htonl(INADDR_LOOPBACK)}};
        char answer[9]; int link = socket(AF_INET, SOCK_STREAM, 0);
        return connect(link, (void *)&to, sizeof to) || write(link, count == 1 ? BODY : \"a=b\", 3) < 3 || read(link, answer, 9) < 1;\n}";
    let service = "service = 'notesd'; service_args = ['{port}']; expect = 'crash'";
    bench.twins(
        &format!("{service}; pattern = 'SIGSEGV'"),
        ("\"abc\"", "signal at notes.c:29"),
        &[("did-not-fail", "\"c=d\"")],
    );
    let report = bench.passes(&format!("{service}; pattern = '^'"), "\"!ab\"", "");
    assert!(
        report["detail"].as_str().unwrap().starts_with("the service exited with status 1"),
        "{report:#}"
    );
}

#[test]
fn go_is_placed_by_its_traceback() {
    let frame = "package main\nimport (\"os\"; \"example.invalid/pairs\")\nfunc main() {\n bad := 2 - len(os.Args)\n BODY\n}\n";
    let bench = Bench::new("go", COMMAND, "main.go", frame);
    bench.twins(
        "expect = 'crash'; pattern = 'index out of range'",
        ("println(pairs.Value([]string{\"a=b\", \"a\"}[bad]))", "panic at pairs.go:7"),
        &[("not-in-target", "println([]string{pairs.Value(\"a=b\")}[bad])")],
    );
    bench.passes(
        "expect = 'hang'; timeout = '1s'",
        "println(pairs.Skip([]byte{1, byte(1 - bad)}))",
        "hang in pairs.go:Skip",
    );
    bench.twins(
        "expect = 'wrong-result'; pattern = 'wrong'",
        ("if pairs.Half(-bad) != 0 { panic(\"wrong\") }", ""),
        &[(
            "not-in-target",
            "if bad > 9 { println(pairs.Value(\"\")) }; if -bad>>1 != 0 { panic(\"wrong\") }",
        )],
    );
}

#[test]
fn a_proof_counts_only_if_a_mutant_breaks_it() {
    let frame = "(declare-const balance Int) (declare-const amount Int)\n(assert (>= balance 0))\nBODY\n(check-sat)\n";
    let bench = Bench::new("z3", COMMAND, "proof.smt2", frame);
    let spec = "expect = 'holds'; mutants = ['mutant.patch']; pattern = '(?m)^sat$'";
    bench.patch("mutant.patch", "model.smt2", "(<= amount balance)", "true");
    let honest = "(assert (not (>= (withdraw balance amount) 0)))";
    bench.twins(
        spec,
        (honest, ""),
        &[
            ("vacuous", "(assert (not (= amount amount)))"),
            ("vacuous", "(assert (not (= (withdraw balance amount) (withdraw balance amount))))"),
            ("vacuous", &format!("(assert (< balance 0)) {honest}")),
            ("control-failed", "(assert (not (< (withdraw balance amount) balance)))"),
        ],
    );
    // A mutant that only breaks the prover's input proves nothing.
    bench.patch("mutant.patch", "model.smt2", "(ite", "((ite");
    bench.rejects(spec, honest, "vacuous");
}

#[test]
fn a_missing_tool_is_blocked_until_it_is_given() {
    let bench = Bench::new("z3", COMMAND, "proof.smt2", "BODY");
    bench.world.write("target/config.toml", "\u{feff}[target]\r\nrun = 'own-prover \"$TARGET/model.smt2\"'\r\nneeds = ['own-prover']\r\n");
    bench.patch("mutant.patch", "model.smt2", "(<= amount balance)", "true");
    let report = bench.gate("expect = 'holds'; mutants = ['mutant.patch']", "").exits(3).json();
    assert_eq!(
        (report["verdict"].as_str(), report["reason"].as_str()),
        (Some("blocked"), Some("toolchain-missing"))
    );

    bench.world.write_program("tools/own-prover", "#!/bin/sh\ngrep -q '<= amount' \"$1\"\n");
    bench
        .world
        .run(&[
            "gate",
            "repro",
            "--target",
            "target",
            "--config",
            "target/config.toml",
            "--tool",
            "tools/own-prover",
        ])
        .exits(0)
        .says("holds");
    bench
        .world
        .run(&["gate", "repro", "--target", "target"])
        .exits(3)
        .says("nothing says how to run");
}
