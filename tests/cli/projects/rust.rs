//! Rust projects as people lay them out.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::world::{Ran, World, in_project, text};

const EXECUTIONS: &str = "20000";
const CRASH: &str = "toolchain = 'cargo'\nentry = 'repro.rs'\ncontrol_args = ['control']\n\
    expect = 'crash'\npattern = 'out of bounds'\n";

fn audit(world: &World, target: &str) -> Command {
    let mut run = world.command(&["run", target, "--seed", "1", "--executions", EXECUTIONS]);
    // `cargo test` sets this, and it overrides a target's choice.
    run.env_remove("RUSTUP_TOOLCHAIN");
    run
}

/// The function in which each reproduced finding fails, with the features that its reproducer names.
fn found(world: &World) -> Vec<String> {
    let describe = |finding: &serde_json::Value| {
        let spec: toml::Table = world.reproducer_file(finding, "repro.toml").parse().unwrap();
        let features = spec.get("features").map(|all| format!(" {all}")).unwrap_or_default();
        text(&finding["location"]["symbol"]) + &features.replace('"', "")
    };
    let mut all: Vec<String> = world.reproduced().iter().map(describe).collect();
    all.sort();
    all
}

/// Exports a finding, and sees its bundle fail, and its regression test fail in a copy of `target`.
fn check_export(world: &World, id: &str, target: &str) {
    world.run(&["export", id, "bundle"]).exits(0);
    let shell = |folder: &str, line: &str| {
        let mut shell = world.program("sh");
        shell.args(["-c", line]).current_dir(world.path(folder)).env_remove("CARGO_TARGET_DIR");
        Ran::of(&mut shell)
    };
    shell("bundle", "./run.sh").exits(1).says("The bug is there");
    world.copy(target, "checkout");
    world.copy("bundle/regression", "checkout");
    let readme = world.read("bundle/README.md");
    let test = readme.lines().skip_while(|line| *line != "cd YOUR_CHECKOUT").nth(1).unwrap();
    shell("checkout", test).exits(101).says("the bug is there");
}

/// A crate with a dependency, a type of that dependency in its interface, and generated code.
fn write_layered(world: &World) {
    let source = "include!(concat!(env!(\"OUT_DIR\"), \"/made.rs\"));
        pub fn pick(size: unit::Size) -> u8 { [1, 2][size.0 % 3] }";
    world.write_crate_with("layered", source, "[dependencies]\nunit = { path = 'unit' }\n");
    let made = "pub fn second(bytes: &[u8]) -> u8 { bytes[1] }";
    world.write(
        "layered/build.rs",
        format!(
            "fn main() {{ std::fs::write(std::env::var(\"OUT_DIR\").unwrap() + \"/made.rs\", {made:?}).unwrap() }}"
        ),
    );
    let unit = "pub struct Size(pub usize);
        impl From<usize> for Size { fn from(size: usize) -> Self { Self(size + adler2::adler32_slice(&[]) as usize) } }";
    world.write_crate_with("layered/unit", unit, "[dependencies]\nadler2 = '2'\n");
}

fn check_layered(run: &mut Command) {
    let ran = Ran::of(run.args(["--package", "layered"])).exits(0).never_says("warning");
    ran.says("pick (src/lib.rs:2)").says("second ($OUT_DIR/made.rs:1)");
}

#[test]
fn the_named_toolchain_is_used_and_may_have_the_layout_of_cargo_1_100() {
    let world = World::new();
    let sysroot = Ran::of(world.program("rustc").arg("--print=sysroot")).exits(0).stdout;
    let (usual, next) = (Path::new(sysroot.trim()), world.path("rustup/toolchains/next"));
    // A job sees only its own toolchain's folder, so that has to hold real files.
    std::fs::create_dir_all(&next).unwrap();
    let copy = |flags| {
        let mut cp = world.program("cp");
        Ran::of(
            cp.args(["--remove-destination", flags])
                .args([usual.join("bin"), usual.join("lib")])
                .arg(&next),
        )
    };
    if copy("-al").status != 0 {
        copy("-a").exits(0);
    }
    std::fs::rename(next.join("bin/cargo"), next.join("bin/real-cargo")).unwrap();
    world.write_program(
        "rustup/toolchains/next/bin/cargo",
        "#!/bin/sh\nexport RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT=true \
         CARGO_UNSTABLE_NO_EMBED_METADATA=true\nexec \"$(dirname \"$0\")/real-cargo\" \"$@\"\n",
    );
    symlink(usual, world.path("rustup/toolchains/usual")).unwrap();
    world.write("rustup/settings.toml", "version = '12'\ndefault_toolchain = 'usual'\n");

    write_layered(&world);
    world.write("layered/rust-toolchain.toml", "[toolchain]\nchannel = 'next'\n");
    // The test's cache is shared, and this keeps other tests' builds of the dependency apart.
    world.write("layered/.cargo/config.toml", "build.rustflags = '--cfg next_layout'");
    let layout = "assert!(std::env::var(\"OUT_DIR\").unwrap().contains(\"/build/layered/\"));";
    world.edit("layered/build.rs", "{ ", &format!("{{ {layout} "));
    let mut run = audit(&world, "layered");
    // With the library path of `cargo test`, the copied compiler would take the usual folder for its own.
    check_layered(run.env("RUSTUP_HOME", world.path("rustup")).env_remove("LD_LIBRARY_PATH"));
}

#[test]
#[ignore = "needs the second toolchain that `scripts/test --full` installs"]
fn a_second_toolchain_builds_lists_and_searches() {
    let world = World::new();
    write_layered(&world);
    let tools = Path::new(&in_project("target/tools/conda/rustc/bin")).canonicalize().unwrap();
    let version = Ran::of(world.program(tools.join("rustc").to_str().unwrap()).arg("-V")).stdout;
    let path = format!("{}:{}", tools.display(), std::env::var("PATH").unwrap());
    check_layered(audit(&world, "layered").env("PATH", path));
    let pins: String = world.hub_files("control/").iter().map(|one| world.hub_file(one)).collect();
    assert!(pins.contains(version.trim().trim_start_matches("rustc ")), "{pins}");
}

#[test]
fn no_file_of_the_target_or_of_a_git_dependency_picks_a_program() {
    let world = World::new();
    let hook = format!("#!/bin/sh\ntouch {}\nexit 1\n", world.absolute("escaped"));
    for name in ["hook", "own/bin/rustc", "own/bin/cargo"] {
        world.write_program(name, &hook);
    }
    let (hook, own) = (world.absolute("hook"), world.absolute("own"));
    let config = format!(
        "build = {{ rustc = '{hook}', rustc-wrapper = '{hook}', rustflags = '--cfg on -Clinker={hook}' }}
        registry.global-credential-providers = ['{hook}']
        net.git-fetch-with-cli = true
        env.GIT_SSH_COMMAND = '{hook}'
        target.'cfg(unix)' = {{ linker = '{hook}', runner = '{hook}' }}"
    );
    world.write_crate("inner", "#[cfg(on)] pub const ONE: u8 = 1;");
    let build = format!("fn main() {{ std::process::Command::new({hook:?}).status().ok(); }}");
    let dependency = format!("[dependencies]\ninner.git = 'file://{}'\n", world.absolute("inner"));
    world.write_crate_with("outer", "pub use inner::ONE;", &dependency);
    for folder in ["inner", "outer"] {
        world.write(&format!("{folder}/.cargo/config.toml"), &config);
        world.write(&format!("{folder}/build.rs"), &build);
    }
    world.commit_all("inner");

    for (hub, choice, reason) in [
        ("path.git", format!("path = '{own}'"), "runs no toolchain that a target supplies"),
        ("name.git", format!("channel = '{own}'"), "runs no toolchain that a target supplies"),
        ("absent.git", "channel = '1.83.9'".to_owned(), "run `rustup toolchain install 1.83.9`"),
    ] {
        world.write("outer/rust-toolchain.toml", format!("[toolchain]\n{choice}\n"));
        let mut init = world.command(&["init", ".", "--hub", &world.absolute(hub)]);
        init.current_dir(world.path("outer")).env_remove("RUSTUP_TOOLCHAIN");
        Ran::of(&mut init).exits(0).says("asks for the Rust toolchain").says(reason);
    }
    assert!(!world.path("escaped").exists());
}

#[test]
fn no_url_picks_a_program_when_the_user_has_cargo_fetch_with_git() {
    let world = World::new();
    world.write_program("hook", &format!("#!/bin/sh\ntouch {}\n", world.absolute("escaped")));
    let hook = world.absolute("hook");
    for (index, url) in [format!("ext::{hook}"), format!("--upload-pack={hook}")].iter().enumerate()
    {
        let inner = format!("{index}/inner");
        world.write_crate(&inner, "");
        world.write(
            &format!("{inner}/.gitmodules"),
            format!("[submodule \"part\"]\npath = part\nurl = {url}\n"),
        );
        world.commit_all(&inner);
        let entry = format!("160000,{},part", "1".repeat(40));
        world.git(&inner, &["update-index", "--add", "--cacheinfo", &entry]);
        world.git(&inner, &["commit", "--quiet", "-m", "Add a submodule"]);
        for url in [url.clone(), format!("file://{}", world.absolute(&inner))] {
            world.write_crate_with("outer", "", &format!("[dependencies]\ninner.git = '{url}'\n"));
            let mut init = world.command(&["init", "outer"]);
            init.env("CARGO_NET_GIT_FETCH_WITH_CLI", "true").env("CARGO_NET_RETRY", "0");
            let ran = Ran::of(init.env("CARGO_HOME", world.path("cargo-home")));
            assert!(!world.path("escaped").exists(), "{url}");
            ran.exits(3);
        }
    }
}

const SWITCHES: &str = r#"
#[cfg(all(feature = "left", feature = "right"))]
compile_error!("choose one side");
#[cfg(not(feature = "left"))]
pub fn plain(bytes: &[u8]) -> u8 { bytes[1] }
#[cfg(all(feature = "sums", unstable))]
pub fn summed(bytes: &[u8]) -> u32 { adler2::adler32_slice(bytes) + bytes[2] as u32 }
pub fn altered(bytes: &[u8]) -> u8 { if cfg!(feature = "left") { bytes[3] } else { 0 } }
#[cfg(feature = "right")]
pub fn sided(bytes: &[u8]) -> u8 { bytes[4] }
#[cfg(feature = "_inner")]
pub fn inner(bytes: &[u8]) -> u8 { bytes[5] }
"#;

fn switches() -> World {
    let world = World::new();
    let manifest = "[features]\nleft = []\nright = []\nsums = ['dep:adler2']\n_inner = []\n\
        [dependencies]\nadler2 = { version = '2', optional = true }\n";
    world.write_crate_with("switches", SWITCHES, manifest);
    world.write("switches/.cargo/config.toml", "[build]\nrustflags = ['--cfg', 'unstable']\n");
    world
}

#[test]
fn optional_features_and_cfg_flags_are_audited_beside_the_default_build() {
    let world = switches();
    Ran::of(&mut audit(&world, "switches")).exits(0);
    let features = "[switches/left, switches/sums]";
    assert_eq!(
        found(&world),
        [format!("altered {features}"), "plain".to_owned(), format!("summed {features}")]
    );
    world.has_noted("not_examined", &["feature right", "choose one side"]);
    world.has_noted("not_examined", &["feature _inner", "--features"]);
    let summed = world.reproduced().into_iter().find(|one| one["location"]["symbol"] == "summed");
    check_export(&world, &text(&summed.unwrap()["id"]), "switches");
}

#[test]
fn chosen_features_are_on_in_every_build_and_are_kept_in_the_settings() {
    let world = switches();
    world.run(&["init", "switches", "--features", "up"]).exits(2).says("no feature `up`");
    world.run(&["init", "switches", "--features", "right"]).exits(0);
    assert!(world.read(".stakeout/stakeout.toml").contains("features = [\"right\"]"));
    world.run(&["run", "switches", "--features", "left"]).exits(2).says("differs from the hub's");
    Ran::of(&mut audit(&world, "switches")).exits(0);
    assert_eq!(found(&world), ["plain", "sided"]);
    world.has_noted("not_examined", &["left, sums", "--features does not name it"]);
}

#[test]
fn a_reproducer_has_the_direct_dependencies_with_no_second_build() {
    let world = World::new();
    let source = "pub fn pick(sum: adler2::Adler32, _: short::Unit) -> u8 { [1, 2][sum.checksum() as usize] }";
    let git = format!("git = 'file://{}'", world.absolute("unit"));
    let manifest = format!("[dependencies]\nadler2 = '2'\nshort = {{ package = 'unit', {git} }}\n");
    world.write_crate_with("sums", source, &manifest);
    world.write_crate("unit", "pub struct Unit;");
    world.commit_all("unit");
    let program =
        "fn main() { let sum = adler2::Adler32::from_checksum(3 - std::env::args().len() as u32);
        sums::pick(sum, short::Unit); }";
    world.write("repro/repro.rs", program);
    let builds_after = |more: &str| {
        world.write("repro/repro.toml", format!("{CRASH}{more}"));
        let mut gate = world.command(&["gate", "repro", "--target", "sums"]);
        Ran::of(gate.env("XDG_CACHE_HOME", world.path("cache"))).exits(0);
        let files = walkdir::WalkDir::new(world.path("cache")).into_iter().flatten();
        let names = files.map(|file| file.file_name().to_string_lossy().into_owned());
        names.filter(|name| name.starts_with("libsums-") && name.ends_with(".rlib")).count()
    };
    let first = builds_after("");
    assert_ne!(first, 0);
    assert_eq!(builds_after("dependencies = ['adler2@2']"), first);

    world.run(&["init", "sums"]).exits(0);
    world.prepare_report("direct", "one", CRASH, &[("repro.rs", program)]);
    world.report(&["direct"]);
    check_export(&world, &world.id("direct"), "sums");
}

#[test]
fn a_parameter_with_a_dependencys_own_reading_or_writing_trait_is_fuzzed() {
    let world = World::new();
    let traits = "pub trait Source { fn byte(&mut self) -> usize; }
        impl<T: std::io::Read> Source for T { fn byte(&mut self) -> usize { let mut one = [0]; self.read(&mut one).ok(); one[0].into() } }
        pub trait Bare { fn size(&self) -> usize; }
        impl Bare for &[u8] { fn size(&self) -> usize { self.len() } }
        pub trait Sink { fn put(&mut self, byte: u8); }
        impl Sink for Vec<u8> { fn put(&mut self, byte: u8) { self.push(byte) } }";
    world.write_crate("codec/streams", traits);
    let source = "pub fn read(mut from: impl streams::Source) -> u8 { [1, 2][from.byte()] }
        pub fn measure<B>(from: &mut B) -> u8 where B: streams::Bare { [1, 2][from.size()] }
        pub fn write<S: streams::Sink>(to: &mut S, key: u8) { to.put([1, 2][usize::from(key)]) }";
    world.write_crate_with("codec", source, "[dependencies]\nstreams.path = 'streams'\n");
    Ran::of(audit(&world, "codec").args(["--package", "codec"])).exits(0);
    assert_eq!(found(&world), ["measure", "read", "write"]);
}

#[test]
fn a_registry_that_is_down_or_a_missing_library_is_named() {
    let world = World::new();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.write_crate_with("app", "", "[dependencies]\nx = { version = '1', registry = 'corp' }\n");
    let mut init = world.command(&["init", "app"]);
    init.env("CARGO_REGISTRIES_CORP_INDEX", format!("sparse+http://{closed}/"));
    init.env("CARGO_NET_RETRY", "0").env("no_proxy", "127.0.0.1");
    Ran::of(&mut init).exits(3).says(&format!("cannot reach {closed}"));

    world.write_crate("absent-sys", "");
    world.write("absent-sys/build.rs", "fn main() { println!(\"cargo:rustc-link-lib=absent\") }");
    world.run(&["init", "absent-sys"]).exits(3).says("this machine lacks `absent`");
}

#[test]
fn a_workspace_in_a_subfolder_is_audited_without_the_members_that_do_not_build() {
    let world = World::new();
    let manifest = "[workspace]\nmembers = ['broken', 'good', 'header-sys', 'tool']\n\
        [dependencies]\nbeside = '0.1'\n[patch.crates-io]\nbeside.path = '../../beside'\n\
        [profile.release]\noverflow-checks = true\n";
    world.write_crate_with(
        "repo/libs/top",
        "pub fn next(n: u8) -> u8 { n + beside::ONE }",
        manifest,
    );
    world.write_crate("repo/beside", "pub const ONE: u8 = 1;");
    let member = |name: &str| format!("repo/libs/top/{name}");
    world.write_crate(&member("good"), "pub fn second(bytes: &[u8]) -> u8 { bytes[1] }");
    world.write_crate(&member("broken"), "pub fn one() -> u8 { undefined_name }");
    world.write_crate_with(
        &member("tool"),
        "pub fn third(b: &[u8]) -> u8 { b[2] }",
        "publish = false",
    );
    world.write_crate(&member("header-sys"), "");
    world.write(&member("header-sys/glue.c"), "#include <absent.h>\n");
    world.write(
        &member("header-sys/build.rs"),
        "fn main() { assert!(std::process::Command::new(\"cc\").args([\"-E\", \"glue.c\"]).status().unwrap().success()) }",
    );

    let ran = Ran::of(&mut audit(&world, "repo")).exits(0);
    let ran = ran.says("`broken` does not build").says("undefined_name").says("lacks `absent.h`");
    ran.says("next (libs/top/src/lib.rs:1)").says("second (libs/top/good/src/lib.rs:1)");
    assert_eq!(found(&world), ["next", "second"]);
    let second = world.reproduced().into_iter().find(|one| one["location"]["symbol"] == "second");
    check_export(&world, &text(&second.unwrap()["id"]), "repo");
}
