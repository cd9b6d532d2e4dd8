//! Bundles, run where there is no stakeout, no hub, no cache and no network.

use crate::reports::TALLY;
use crate::world::{Ran, World, in_project};

/// Runs shell text in a folder that is all there is of the world.
pub fn elsewhere(world: &World, folder: &str, text: &str) -> Ran {
    let mut bwrap = world.program("bwrap");
    bwrap.args([
        "--unshare-all",
        "--die-with-parent",
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
    ]);
    let binary = std::path::Path::new(env!("CARGO_BIN_EXE_stakeout"));
    bwrap
        .args(["--tmpfs", "/tmp", "--tmpfs", env!("CARGO_TARGET_TMPDIR"), "--tmpfs"])
        .arg(binary.parent().unwrap());
    // The checkout may itself be under /tmp.
    let tools = std::fs::canonicalize(in_project("target/tools")).unwrap();
    bwrap.arg("--ro-bind").args([&tools, &tools]);
    bwrap.args(["--bind", &world.absolute(folder), "/tmp/a place", "--chdir", "/tmp/a place"]);
    bwrap.args([
        "--setenv",
        "CARGO_HOME",
        "/tmp/cargo",
        "--setenv",
        "GOCACHE",
        "/tmp/go",
        "--unsetenv",
        "CARGO_TARGET_DIR",
    ]);
    Ran::of(bwrap.args(["sh", "-c", text]))
}

/// The bundle and its regression test both fail, and both pass once the edit is made.
fn check(world: &World, name: &str, (file, old, new): (&str, &str, &str), has_test: bool) {
    world.report(&[name]);
    assert_eq!(world.states_of([name]), ["reproduced"], "{:#}", world.finding(name));
    let (bundle, checkout) = (format!("bundle-{name}"), format!("checkout-{name}"));
    world.run(&["export", &world.id(name), &bundle]).exits(0);
    let readme = world.read(&format!("{bundle}/README.md"));
    let test =
        readme.lines().skip_while(|line| *line != "cd YOUR_CHECKOUT").nth(1).filter(|_| has_test);
    if has_test {
        world.copy(&format!("{bundle}/target"), &checkout);
        world.copy(&format!("{bundle}/regression"), &checkout);
        let ran = elsewhere(world, &checkout, test.unwrap());
        assert_ne!(ran.status, 0, "{ran:?}");
        ran.says("the bug is there");
        world.edit(&format!("{checkout}/{file}"), old, new);
        elsewhere(world, &checkout, test.unwrap()).exits(0);
    }
    elsewhere(world, &bundle, "./run.sh").exits(1).says("The bug is there");
    world.edit(&format!("{bundle}/target/{file}"), old, new);
    elsewhere(world, &bundle, "./run.sh").exits(0);
}

#[test]
fn a_published_crate_is_exported_with_its_dependencies() {
    let world = World::new();
    world.run(&["init", "crate:kamadak-exif@0.5.2"]).exits(0);
    let program =
        std::fs::read_to_string(in_project("tests/real-bugs/kamadak-exif/repro.rs")).unwrap();
    let spec = "toolchain = 'cargo'; entry = 'repro.rs'; control_args = ['control']; expect = 'hang'; timeout = '1s'";
    world.prepare_report("hang", "hang", spec, &[("repro.rs", &program)]);
    world.report(&["hang"]);
    world.run(&["retarget", "crate:kamadak-exif@0.5.3"]).exits(0).says("fixed");

    let id = world.id("hang");
    world.run(&["export", &id, "out/bundle"]).exits(0).says("kamadak-exif@0.5.2");
    elsewhere(&world, "out/bundle", "./run.sh").exits(1).says("The bug is there");
    world.run(&["export", &id, "out/bundle"]).exits(2).says("is in use");
}

#[test]
fn cargo() {
    let world = World::on_target("cargo");
    let fix = ("depot/src/lib.rs", ".parse().unwrap()", ".parse().unwrap_or(0)");
    let spec = "toolchain = 'cargo'; expect = 'crash'; pattern = 'ParseIntError'";
    let program = "fn main() { depot::port(&std::env::args().nth(1).unwrap()); }";
    let quoted = r#"args = ["it's \"$(exit)\""]; control_args = ['1']"#;
    world.prepare_report(
        "library",
        "one",
        &format!("{spec}; entry = 'repro.rs'; {quoted}"),
        &[("repro.rs", program)],
    );
    check(&world, "library", fix, true);

    let world = World::on_target("cargo");
    let client = "use std::io::{Read, Write};\nfn main() {
        let mut link = std::net::TcpStream::connect(std::env::args().nth(1).unwrap()).unwrap();
        link.write_all(std::env::args().nth(2).unwrap().as_bytes()).unwrap(); link.read_to_end(&mut Vec::new()).unwrap(); }";
    let service = "entry = 'repro.rs'; service = 'depotd'; service_args = ['--serve']; args = ['127.0.0.1:{port}', 'a']; control_args = ['127.0.0.1:{port}', '1']";
    world.prepare_report("service", "two", &format!("{spec}; {service}"), &[("repro.rs", client)]);
    check(&world, "service", fix, true);
}

#[test]
fn python() {
    let world = World::on_target("python");
    world.prepare_python(
        "memory",
        "one",
        "expect = 'memory'",
        "tally.reserve('2000000000' if bad else '9')",
        None,
    );
    check(&world, "memory", (TALLY, "int(header)", "min(int(header), 9)"), true);

    let spec = "toolchain = 'python'; expect = 'crash'; pattern = 'Error'";
    world.prepare_report(
        "program",
        "two",
        &format!("{spec}; bin = 'tally'; stdin = 'bad'; control_stdin = 'good'"),
        &[("bad", "1"), ("good", "1/1")],
    );
    check(&world, "program", (TALLY, "int(parts[1])", "int((parts + [1])[1])"), true);

    let client = "import os, socket\nlink = socket.create_connection(('127.0.0.1', int(os.environ['PORT'])))\nlink.send(b'1/0' if bad else b'1/1')\nlink.recv(9)";
    world.prepare_python(
        "service",
        "three",
        "expect = 'crash'; pattern = 'Error'; service = 'tally'; service_args = ['{port}']",
        client,
        None,
    );
    check(&world, "service", (TALLY, "// divisor", "// (divisor or 1)"), true);

    world.prepare_python(
        "dependency",
        "four",
        "expect = 'crash'; pattern = 'Error'; dependencies = ['six']",
        "import six\ntally.count_words(six.u('' if bad else 'a'))",
        None,
    );
    check(&world, "dependency", (TALLY, " or None", ""), false);
}

#[test]
fn node() {
    let world = World::on_target("node");
    let spec = "toolchain = 'node'; entry = 'repro.mjs'; control_args = ['control']";
    let program = "import slugs from '@shop/slugs';\nif (slugs.sorted([9, process.argv[2] ? 9 : 10])[0] !== 9) throw new Error('wrong');";
    world.prepare_report(
        "library",
        "one",
        &format!("{spec}; expect = 'wrong-result'; pattern = 'wrong'"),
        &[("repro.mjs", program)],
    );
    check(&world, "library", ("index.js", ".sort()", ".sort((a, b) => a - b)"), true);

    let client =
        "await fetch(`http://127.0.0.1:${process.env.PORT}/${process.argv[2] ? 'a.b' : 'a'}`);";
    world.prepare_report(
        "service",
        "two",
        &format!("{spec}; expect = 'crash'; pattern = 'TypeError'; service = 'slugs-server'"),
        &[("repro.mjs", client)],
    );
    check(&world, "service", ("index.js", "exec(name)[1]", "exec(name)?.[1]"), true);
}

#[test]
fn command() {
    let world = World::on_target("c");
    let program = "#include \"notes.h\"\nint main(int count, char **args) {
        notes *book = notes_new(\"a\"); notes_rename(book, count == 1 ? \"\" : \"b\"); volatile char first = notes_initial(book); return 0; }";
    let spec =
        "toolchain = 'command'; entry = 'repro.c'; control_args = ['control']; expect = 'unsound'";
    world.prepare_report("freed", "one", spec, &[("repro.c", program)]);
    check(&world, "freed", ("notes.c", "if (*title) book", "book"), false);
}

#[test]
fn foundry() {
    let world = World::on_target("foundry");
    let program =
        "pragma solidity ^0.8.0;\nimport {Vault} from \"../src/Vault.sol\";\ncontract Repro {
        function test_bug() public { Vault vault = new Vault(); vault.leave(); vault.share(1); }
        function test_control() public { new Vault().share(1); }\n}";
    let spec = "toolchain = 'foundry'; entry = 'Repro.t.sol'; args = ['test_bug']; control_args = ['test_control']; expect = 'crash'; pattern = 'division'";
    world.prepare_report("empty", "one", spec, &[("Repro.t.sol", program)]);
    check(&world, "empty", ("src/Vault.sol", "members > 0", "members > 1"), false);
    assert_eq!(world.read("bundle-empty/regression/test/Repro.t.sol"), program);
}

#[test]
fn a_bundle_does_not_take_another_error_for_the_bug() {
    let world = World::on_target("python");
    let spec = "expect = 'crash'; pattern = 'Index[E]rror'";
    world.prepare_python("first", "one", spec, crate::triage::NO_DIVISOR, None);
    world.report(&["first"]);
    world.run(&["export", &world.id("first"), "bundle"]).exits(0);
    elsewhere(&world, "bundle", "./run.sh").exits(1).says("IndexError");
    world.edit(&format!("bundle/target/{TALLY}"), "parts[1]", "(parts + [''])[1]");
    elsewhere(&world, "bundle", "./run.sh").exits(2).says("not as it did");
}
