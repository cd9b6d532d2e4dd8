//! Go projects as people lay them out.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::world::{Ran, World, in_project, text};

const CRASH: &str = "expect = 'crash'\npattern = 'index out of range'";
const VALUE: &str = "println(wire.Value([]string{\"[section]=b\", \"[section]\"}[bad]))";
const SEARCH: [&str; 7] = ["run", "--workers", "1", "--seed", "1", "--executions", "2000"];

/// Runs stakeout with a proxy of the test's own, and with no module that the user has downloaded.
fn run_with(world: &World, proxy: &str, args: &[&str]) -> Ran {
    Ran::of(world.command(args).env("GOPROXY", proxy).env("GOMODCACHE", world.path("modules")))
}

fn run(world: &World, args: &[&str]) -> Ran {
    run_with(world, "off", args)
}

fn wire() -> World {
    let world = World::new();
    world.copy(&in_project("tests/targets/go-module"), "target");
    world
}

/// Writes a reproducer whose body can use `bad`, which is 0 in the control and otherwise 1.
fn write_reproducer(world: &World, spec: &str, imports: &str, body: &str) {
    let spec = format!("toolchain = 'go'\nentry = 'main.go'\ncontrol_args = ['control']\n{spec}");
    world.write("repro/repro.toml", spec);
    let imports = String::from_iter(imports.split(' ').map(|path| format!("import {path:?}\n")));
    let main = format!("func main() {{\nbad := 2 - len(os.Args)\n{body}\n}}\n");
    world.write("repro/main.go", format!("package main\nimport \"os\"\n{imports}{main}"));
}

/// The gate's report, which must have `outcome` as its signature or as its reason.
#[track_caller]
fn judged(world: &World, outcome: &str) -> Value {
    let report = run(world, &["gate", "repro", "--target", "target", "--json"]).json();
    let seen = ["reason", "signature", "verdict"].iter().find_map(|key| report[key].as_str());
    assert_eq!(seen, Some(outcome), "{report:#}");
    report
}

#[track_caller]
fn gate(world: &World, spec: &str, body: &str, outcome: &str) -> Value {
    write_reproducer(world, spec, "example.invalid/wire", body);
    judged(world, outcome)
}

fn signatures(world: &World) -> BTreeSet<String> {
    let findings = world.findings().into_iter();
    findings.map(|one| format!("{} {}", text(&one["state"]), text(&one["invariant"]))).collect()
}

#[test]
fn a_failure_counts_only_in_the_targets_frames() {
    let world = wire();
    let cure = world.diff("target", "wire.go", "(setting, \"=\")", "(setting+\"=\", \"=\")");
    world.write("repro/fix.patch", cure);
    let report = gate(&world, &format!("{CRASH}\nfix = 'fix.patch'"), VALUE, "panic at wire.go:25");
    assert_eq!(report["failure"]["entry"], "wire.go:Value");
    gate(&world, CRASH, "println([]string{wire.Value(\"\")}[bad])", "not-in-target");
    // The loop spends part of its time in a function that it calls.
    let hang = "expect = 'hang'\ntimeout = '1s'";
    gate(&world, hang, "wire.Skip([]byte{1, byte(1 - bad)})", "hang in wire.go:Skip");

    write_reproducer(&world, CRASH, "example.invalid/wire/internal/sizes", "sizes.Of(byte(bad))");
    judged(&world, "private-access");
    gate(&world, CRASH, "\n//line /target/wire.go:1\n_ = bad", "private-access");
}

#[test]
fn a_wrong_result_must_run_the_target_and_is_checked_against_its_tests() {
    let (world, spec) = (wire(), "expect = 'wrong-result'\npattern = 'wrong'");
    // The target's variables are initialised in every program that imports it.
    let idle = "if bad > 9 { wire.Value(\"\") }\nif bad > 0 { panic(\"wrong\" + wire.Version) }";
    gate(&world, spec, idle, "not-in-target");
    world.write("repro/fix.patch", world.diff("target", "wire.go", ">> 1", "/ 2"));
    let body = "if wire.Half(-bad) != 0 { panic(\"wrong\") }";
    let report = gate(&world, &format!("{spec}\nfix = 'fix.patch'"), body, "reproduced");
    assert!(
        report["checks"].to_string().contains("breaks `example.invalid/wire.TestHalf`"),
        "{report:#}"
    );
}

#[test]
fn the_targets_own_program_can_crash_as_a_command_or_as_a_service() {
    let world = wire();
    let arguments = "bin = 'wired'\nargs = ['[section]']\ncontrol_args = ['a']";
    world.write("repro/repro.toml", format!("toolchain = 'go'\n{arguments}\n{CRASH}"));
    judged(&world, "panic at wire.go:25");
    let client = "link, _ := net.Dial(\"tcp\", \"127.0.0.1:\"+os.Getenv(\"PORT\"))\n\
                  link.Write([]byte([]string{\"a\", \"[section]\"}[bad]))\n\
                  if _, err := link.Read(make([]byte, 9)); err != nil { os.Exit(1) }";
    write_reproducer(&world, &format!("service = 'wired'\n{CRASH}"), "net", client);
    judged(&world, "panic at wire.go:25");
}

#[test]
fn a_module_is_searched_with_no_configuration_and_its_findings_are_exported() {
    let world = wire();
    // These two take seconds to show, and have a test of their own.
    world.edit("target/wire.go", "func Depth(", "func depth(");
    world.edit("target/wire.go", "1 + Depth(", "1 + depth(");
    world.edit("target/wire.go", "func Skip(", "func skip(");
    run(&world, &[&SEARCH[..], &["target"]].concat())
        .exits(0)
        .says("no way was found to make its parameter `frames chan []byte`")
        .says("starts with `Must` panics on purpose")
        .says("Letter panics if the index is out of range")
        .says("only when it is given a large number");
    let expected = [
        "reproduced `wire.Reader.Frame` does not exhaust memory, whatever its input",
        "reproduced `wire.Value` does not panic, whatever its input",
        "reproduced the fuzz test `wire.FuzzHalf` passes for every input",
    ];
    assert_eq!(signatures(&world), expected.map(String::from).into());

    let findings = world.findings();
    let value = findings.iter().find(|one| one["location"]["symbol"] == "Value").unwrap();
    run(&world, &["export", &text(&value["id"]), "bundle"]).exits(0);
    world.copy("bundle/regression", "bundle/target");
    let readme = world.read("bundle/README.md");
    let test = readme.lines().skip_while(|line| *line != "cd YOUR_CHECKOUT").nth(1).unwrap();
    let shell = |line: &str| Ran::of(world.program("sh").args(["-c", line]).env("GOPROXY", "off"));
    shell("bundle/run.sh").exits(1).says("The bug is there");
    shell(&format!("cd bundle/target && {test}")).exits(1).says("the bug is there");
    world.edit("bundle/target/wire.go", "(setting, \"=\")", "(setting+\"=\", \"=\")");
    shell(&format!("bundle/run.sh && cd bundle/target && {test}")).exits(0);
}

#[test]
#[ignore = "overflows a stack of 1 GB: scripts/test --full"]
fn a_hang_and_a_recursion_with_no_limit_are_found() {
    let world = wire();
    run(&world, &[&SEARCH[..], &["target"]].concat()).exits(0);
    let found = signatures(&world);
    for promise in ["`wire.Depth` does not overflow the stack", "`wire.Skip` returns promptly"] {
        assert!(found.contains(&format!("reproduced {promise}, whatever its input")), "{found:#?}");
    }
}

#[test]
fn a_change_in_a_subfolder_is_compared_with_the_code_before_it() {
    let world = World::new();
    let source = "package pick\n\nimport \"strings\"\n\nfunc Second(text string) byte {\n\
                  \tif len(text) == 1 {\n\t\treturn 0\n\t}\n\treturn strings.ToLower(text)[1]\n}\n";
    world.write("target/libs/pick/go.mod", "module example.invalid/pick\n\ngo 1.19\n");
    world.write("target/libs/pick/pick.go", source);
    world.commit_all("target");
    // The empty text has always failed on the same line.
    world.edit("target/libs/pick/pick.go", "len(text) == 1", "text == \"a\"");
    run(&world, &[&SEARCH[..], &["target", "--diff", "HEAD", "--fail-on", "low"]].concat())
        .exits(1);
    assert_eq!(
        Vec::from_iter(world.findings().iter().map(|one| text(&one["origin"]))),
        ["brought-in"]
    );
}

#[test]
fn a_failure_that_cannot_be_compared_or_gated_is_missing() {
    let world = World::new();
    let source = "package sum\n\nfunc First(text string) byte {\n\tif text == \"\" {\n\t\tpanic(\"empty\")\n\t}\n\
                  \treturn second(text + unknown)\n}\n\nfunc second(text string) byte {\n\treturn text[1]\n}\n";
    let test = "package sum\nimport \"testing\"\n\
                func FuzzSecond(f *testing.F) { f.Fuzz(func(_ *testing.T, text string) { second(text) }) }\n";
    world.write("target/go.mod", "module example.invalid/sum\n\ngo 1.19\n");
    world.write("target/sum.go", source);
    world.write("target/sum_test.go", test);
    world.commit_all("target");
    world.edit("target/sum.go", "unknown", "text");
    run(&world, &[&SEARCH[..], &["target", "--diff", "HEAD", "--fail-on", "low"]].concat())
        .exits(3)
        .says("sum.First: its failures were not compared with the code before the change");
    std::fs::remove_dir_all(world.path(".stakeout")).unwrap();
    run(&world, &[&SEARCH[..], &["target", "--fail-on", "low"]].concat())
        .exits(3)
        .says("cannot be gated from outside its package: it uses `second`");
}

#[test]
#[ignore = "builds mutants: scripts/test --full"]
fn a_suite_finds_a_wrong_result_or_is_shown_to_be_able_to_fail() {
    for (check, outcome) in [
        ("wire.Half(int(n)) != int(n)/2", "The suite has 1 failure"),
        ("wire.Depth(\"[\") != 1", "The suite passes"),
    ] {
        let world = wire();
        run(&world, &["init", "target"]).exits(0);
        world.write(".stakeout/topology.yml", "nodes:\n  - {id: halves, prompt: gap-fill.md}\n");
        run(&world, &["campaign", "apply"]).exits(0);
        let claim = run(&world, &["claim", "--model", "scripted", "--json"]).json();
        let suite = format!(
            "package suite\nimport (\"testing\"; \"example.invalid/wire\")\nfunc FuzzIt(f *testing.F) {{\n\
             f.Fuzz(func(t *testing.T, n int8) {{ if {check} {{ t.Fatal(\"P1\") }} }})\n}}\n"
        );
        world.write(
            &format!("{}/result.json", text(&claim["out"])),
            json!({"suite": "suite"}).to_string(),
        );
        world.write(&format!("{}/suite/it_test.go", text(&claim["out"])), suite);
        run(&world, &["check"]).exits(0).says(outcome);
        run(&world, &["submit", &text(&claim["token"])]).exits(0);
        run(&world, &["work", "--until-idle", "--role", "gate"]).exits(0);
        match outcome {
            "The suite passes" => {
                let efforts = world.results().into_iter().map(|one| one.to_string());
                assert!(String::from_iter(efforts).contains(r#""mutant":"wire.go:"#));
            }
            _ => assert_eq!(world.states(), ["reproduced"]),
        }
    }
}

/// A module in `target` that imports one from the folder `proxy`. Returns the address of that folder.
fn with_dependency(world: &World) -> String {
    let (package, version) =
        ("example.invalid/first@v1.0.0", "proxy/example.invalid/first/@v/v1.0.0");
    for manifest in [format!("{package}/go.mod"), format!("{version}.mod")] {
        world.write(&manifest, "module example.invalid/first\n");
    }
    world.write(
        &format!("{package}/first.go"),
        "package first\nfunc Of(s string) byte { return s[0] }\n",
    );
    world.write(&format!("{version}.info"), r#"{"Version": "v1.0.0"}"#);
    let zip = "import sys, zipfile\nwith zipfile.ZipFile(sys.argv[1], 'w') as z: [z.write(f) for f in sys.argv[2:]]";
    let files =
        [format!("{version}.zip"), format!("{package}/go.mod"), format!("{package}/first.go")];
    Ran::of(world.program("python3").args(["-c", zip]).args(files)).exits(0);
    world.write(
        "target/go.mod",
        "module example.invalid/app\ngo 1.16\nrequire example.invalid/first v1.0.0\n",
    );
    let source = "package app\nimport \"example.invalid/first\"\nfunc Initial(s string) byte { return first.Of(s) }\n";
    world.write("target/app.go", source);
    let proxy = format!("file://{}", world.absolute("proxy"));
    go(world, &proxy, "tidied", &["mod", "tidy"]);
    proxy
}

fn go(world: &World, proxy: &str, module_cache: &str, args: &[&str]) {
    let mut go = world.program("go");
    go.args(args).current_dir(world.path("target")).env("GOMODCACHE", world.path(module_cache));
    Ran::of(go.envs([("GOPROXY", proxy), ("GOSUMDB", "off"), ("GOFLAGS", "-modcacherw")])).exits(0);
}

/// Serves the folder `proxy` to a client that logs in as `me` with the password `pw`, and returns the port.
fn serve(world: &World) -> u16 {
    let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), world.absolute("proxy"));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join(" ");
            let file =
                std::fs::read(format!("{folder}{}", head.split(' ').nth(1).unwrap_or_default()));
            let (status, body) = match file {
                _ if !head.contains("Basic bWU6cHc=") => (401, Vec::new()),
                Ok(body) => (200, body),
                Err(_) => (404, Vec::new()),
            };
            let head = format!(
                "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            stream.write_all(&[head.as_bytes(), &body].concat()).ok();
        }
    });
    port
}

#[test]
fn dependencies_come_from_the_users_proxy_or_cache_or_from_vendor() {
    let world = World::new();
    let folder = with_dependency(&world);
    write_reproducer(&world, CRASH, "example.invalid/app", "app.Initial(\"a\"[bad:])");
    // Each revision has a module cache of its own.
    let mut revision = 0;
    let mut gate = |proxy: &str| {
        revision += 1;
        world.write("target/revision.txt", format!("{} {revision}", world.absolute("")));
        run_with(&world, proxy, &["gate", "repro", "--target", "target"])
    };
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    gate(&format!("http://127.0.0.1:{closed}"))
        .exits(3)
        .says(&format!(":{closed} cannot be reached"));
    gate("off").exits(3).says("go mod download");
    gate(&format!("http://me:pw@127.0.0.1:{},direct", serve(&world))).exits(0).says("app.go:3");

    go(&world, &folder, "modules", &["mod", "download"]);
    // Go reads the go.mod of this requirement too, although only a test imports it.
    let manifest = world.read("target/go.mod");
    world.write("target/go.mod", format!("{manifest}require example.invalid/checks v1.0.0\n"));
    let hash = format!("example.invalid/checks v1.0.0/go.mod h1:{}=\n", "A".repeat(43));
    world.write("target/go.sum", world.read("target/go.sum") + &hash);
    world.write("target/app_test.go", "package app\nimport _ \"example.invalid/checks\"\n");
    gate("off").exits(0).says("app.go:3");

    world.write("target/go.mod", manifest);
    world.write("target/app_test.go", "package app\n");
    go(&world, &folder, "tidied", &["mod", "vendor"]);
    std::fs::remove_dir_all(world.path("modules")).unwrap();
    gate("off").exits(0).says("app.go:3");
}

#[test]
fn a_workspace_is_one_project_whose_paths_start_at_the_root() {
    let world = World::new();
    let replace = "require example.invalid/low v0.0.0\nreplace example.invalid/low => ../../low\n";
    for (file, contents) in [
        ("go.work", "go 1.19\nuse ./libs/high\nuse ./libs/other\n"),
        ("libs/high/go.mod", &format!("module example.invalid/high\ngo 1.19\n{replace}")),
        ("libs/high/high.go", "package high\nimport \"example.invalid/low\"\nvar At = low.At\n"),
        ("libs/high/broken/broken.go", "package broken\nvar A int = \"\"\n"),
        ("libs/other/go.mod", "module example.invalid/other\ngo 1.19\n"),
        ("libs/other/other.go", "package other\nconst One = 1\n"),
        ("low/go.mod", "module example.invalid/low\ngo 1.19\n"),
        ("low/low.go", "package low\nfunc At(n int) byte { return \"a\"[n] }\n"),
    ] {
        world.write(&format!("target/{file}"), contents);
    }
    write_reproducer(
        &world,
        CRASH,
        "example.invalid/high example.invalid/other",
        "high.At(bad * other.One)",
    );
    judged(&world, "panic at low/low.go:2");
}

#[test]
fn a_module_that_cannot_be_used_is_refused_with_the_cause() {
    let world = World::new();
    world.write("target/go.mod", "module example.invalid/late\n\ngo 1.999\n");
    world.write("target/late.go", "package late\n\nfunc init() { panic(\"no licence file\") }\n");
    run(&world, &["init", "target"]).exits(3).says("needs a newer Go than go1.").says("1.999");
    world.edit("target/go.mod", "1.999", "1.19");
    world.write("target/more.go", "package late\n\nvar A int = \"\"\n");
    run(&world, &["init", "target"]).exits(3).says("more.go:3");
    world.write("target/more.go", "package late\n");
    run(&world, &["init", "target"]).exits(3).says("no licence file");
    world.write("target/early/early.go", "package early\n");
    run(&world, &["init", "target"]).exits(0).says("no licence file");
}
