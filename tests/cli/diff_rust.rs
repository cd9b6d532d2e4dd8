//! `--diff` on a Rust crate, and what documentation excuses.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde_json::Value;

use crate::world::{Ran, World, text};

const DEPOT: &str = include_str!("../fixtures/depot_change.rs");
const AUDIT: [&str; 10] =
    ["run", "depot", "--seed", "1", "--diff", "HEAD", "--fail-on", "low", "--workers", "2"];

fn depot(is_changed: bool) -> String {
    let side = |line| match str::split_once(line, "// NOW:") {
        Some((before, now)) => [before, now][usize::from(is_changed)],
        None => line,
    };
    let lines = DEPOT.lines().filter(|line| !line.starts_with("//!")).map(side);
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

fn committed_depot() -> World {
    let world = World::new();
    world.write_crate("depot", &depot(false));
    world.write("depot/src/divisor.txt", "2");
    world.commit_all("depot");
    world
}

/// The function that a finding calls.
fn entry(finding: &Value) -> String {
    text(&finding["invariant"]).split('`').nth(1).unwrap().replace("depot::", "")
}

fn with_origin(world: &World, origin: &str) -> BTreeSet<String> {
    world.findings().iter().filter(|finding| finding["origin"] == origin).map(entry).collect()
}

#[test]
fn every_input_that_fails_only_after_the_change_is_a_finding() {
    let world = committed_depot();
    world.write("depot/src/lib.rs", depot(true));
    world.write("depot/src/divisor.txt", "0");
    let run = world.run(&AUDIT).exits(1);

    let expected = [
        "<Load as Rem<u8>>::rem",
        "Bay::load",
        "lane",
        "price",
        "request",
        "setting",
        "version",
        "weight",
    ];
    assert_eq!(
        with_origin(&world, "brought-in"),
        expected.map(String::from).into(),
        "{}",
        run.stdout
    );
    let findings = world.findings();
    let of = |name: &str| findings.iter().find(|finding| entry(finding) == name).unwrap();
    let program = world.reproducer_file(of("lane"), "repro.rs");
    assert!(program.contains(&0x5eed_1234.to_string()), "{program}");
    assert!(world.reproducer_file(of("price"), "repro.rs").contains("it makes no call"));
    assert!(text(&of("weight")["mechanism"]).contains("Panics if `at` is out of range"));
    world.has_noted("set_aside", &["depot::first", "`bytes` is empty"]);
}

#[test]
fn a_harmless_change_passes_beside_old_bugs() {
    let world = committed_depot();
    for (old, new) in [
        ("LANES[code as usize]", "let at = code as usize;\n    LANES[at]"),
        ("unwrap_or(\"\")", "unwrap_or_default()"),
        ("black_box(\"1\")", "black_box(\"01\")"),
        ("self.crates.push(weight)", "self.crates.extend([weight])"),
        ("parts.max(1)", "1.max(parts)"),
    ] {
        world.edit("depot/src/lib.rs", old, new);
    }
    world.run(&AUDIT).exits(0);
    assert_eq!(with_origin(&world, "already-there"), ["lane".to_owned()].into());
    assert_eq!(world.findings().len(), 1);
}

const SHELF: &str = "\
const NAMES: [&str; 2] = [\"a\", \"b\"];

/// # Panics
///
/// If the key is out of range.
pub fn label(key: usize, note: &[u8]) -> usize {
    NAMES[key].len() + tail(note)
}

/// It does not panic.
pub fn size(note: &[u8]) -> usize {
    1 + tail(note)
}

fn tail(note: &[u8]) -> usize {
    usize::from(note[3])
}
";

#[test]
fn documentation_excuses_only_the_panic_that_it_describes() {
    let world = World::new();
    world.write_crate("shelf", SHELF);
    world.fuzz(100_000, &["shelf", "--workers", "2"]).exits(0);
    let findings = world.findings();
    assert_eq!(findings.len(), 2, "{findings:#?}");
    for finding in &findings {
        assert_eq!(finding["location"]["symbol"], "tail");
        let has_docs = text(&finding["mechanism"]).contains("If the key is out of range");
        assert_eq!(has_docs, entry(finding) == "shelf::label");
    }
    world.has_noted("set_aside", &["shelf::label", "If the key is out of range"]);

    // The other caller of the helper is still to be judged.
    let first = findings.iter().find(|one| one["state"] == "reproduced").unwrap();
    world.run(&["decide", &text(&first["id"]), "dismiss", "--why", "only we call it"]).exits(0);
    let other = world.findings().into_iter().find(|one| one["id"] != first["id"]).unwrap();
    assert_eq!(other["state"], "reproduced", "{other:#}");

    let misuse = |arguments: &str| {
        let spec = "toolchain = 'cargo'\nentry = 'repro.rs'\ncontrol_args = ['control']\nexpect = 'crash'\npattern = 'out of bounds'\n";
        world.write("repro/repro.toml", spec);
        world.write(
            "repro/repro.rs",
            format!("fn main() {{ if std::env::args().len() == 1 {{ std::hint::black_box(shelf::label({arguments})); }} }}"),
        );
        let report = world.json(&["gate", "repro", "--target", "shelf"]);
        let mut checks = report["checks"].as_array().unwrap().iter();
        checks.find(|check| check["name"] == "misuse").map(|check| text(&check["detail"]))
    };
    assert!(misuse("2, b\"note\"").unwrap().contains("If the key is out of range"));
    assert_eq!(misuse("1, b\"\""), None);
}

#[test]
fn a_second_revision_reuses_the_dependencies_and_cannot_alter_them() {
    let world = World::new();
    world.write_crate_with(
        "sums",
        "pub use adler2::adler32_slice;",
        "[dependencies]\nadler2 = '2'\n",
    );
    let build = |hub: &str| {
        let mut init = world.command(&["--hub", hub, "init", "sums"]);
        Ran::of(init.env("XDG_CACHE_HOME", world.path("cache"))).exits(0);
    };
    world.write(
        "sums/build.rs",
        "fn main() { std::fs::write(std::env::var(\"OUT_DIR\").unwrap() + \"/../../../planted\", \"\").unwrap() }",
    );
    build("one");
    std::fs::remove_file(world.path("sums/build.rs")).unwrap();
    build("two");

    let times_of = |start: &str, end: &str| -> Vec<SystemTime> {
        let files = walkdir::WalkDir::new(world.path("cache")).into_iter().flatten();
        let is_wanted = |name: &str| name.starts_with(start) && name.ends_with(end);
        let wanted = files.filter(|file| is_wanted(file.file_name().to_str().unwrap()));
        wanted.map(|file| file.metadata().unwrap().modified().unwrap()).collect()
    };
    let built = times_of("libadler2-", ".rlib");
    assert_eq!(built, [built[0]; 3], "the shared build, and a copy for each revision");
    assert_eq!(times_of("planted", "").len(), 1);
}
