//! Node projects: package managers, workspaces, builds, source maps and registries.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::export::elsewhere;
use crate::world::{HUB, Ran, World, text};

const EXECUTIONS: u64 = 5000;
const TOKEN: &str = "token-that-stays-outside";
const SECOND: &str = "/** @param {string} text */\nexports.second = function second(text) { return text.split(' ')[1].trim(); };\n";

/// A registry for the scope `@corp` that wants [`TOKEN`], with the user's npm settings that name it.
struct Registry {
    url: String,
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Registry {
    fn start(world: &World) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        name_registry(world, &url);
        let registry = Self { url, files: Arc::default(), asked: Arc::default() };
        let (files, asked) = (registry.files.clone(), registry.asked.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                let path = head.split(' ').nth(1).unwrap_or("/").to_lowercase().replace("%2f", "/");
                let (status, body) = match files.lock().unwrap().get(&path[1..]) {
                    _ if !head.contains(&format!("Bearer {TOKEN}")) => (401, b"{}".to_vec()),
                    Some(body) => (200, body.clone()),
                    None => (404, b"{}".to_vec()),
                };
                asked.lock().unwrap().push(path);
                let start = format!(
                    "HTTP/1.1 {status} X\r\ncontent-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
                    body.len()
                );
                stream.write_all(&[start.as_bytes(), &body].concat()).ok();
            }
        });
        registry
    }

    /// Makes this the only version of a package.
    fn publish(&self, world: &World, mut manifest: Value, files: &[(&str, &str)]) {
        let (name, version) = (text(&manifest["name"]), text(&manifest["version"]));
        let folder = format!("published/{name}/{version}");
        write(world, &format!("{folder}/package"), &manifest, files);
        let mut pack = world.program("sh");
        pack.args(["-c", "tar -czf packed package && sha1sum packed"]);
        let sum = Ran::of(pack.current_dir(world.path(&folder))).exits(0).stdout;
        let packed = std::fs::read(world.path(&format!("{folder}/packed"))).unwrap();
        let file = format!("{name}/-/{}-{version}.tgz", name.rsplit('/').next().unwrap());
        manifest["dist"] = json!({"tarball": format!("{}{file}", self.url), "shasum": sum[..40]});
        let list = json!({"name": name, "dist-tags": {"latest": version},
            "time": {&version: "2020-01-01T00:00:00Z"}, "versions": {&version: manifest}});
        self.files.lock().unwrap().extend([(file, packed), (name, list.to_string().into())]);
    }

    fn was_asked_for(&self, name: &str) -> bool {
        self.asked.lock().unwrap().iter().any(|path| path.contains(name))
    }
}

fn name_registry(world: &World, url: &str) {
    let place = url.trim_start_matches("http:");
    let usual = Ran::of(world.program("npm").args(["config", "get", "registry"])).exits(0).stdout;
    let settings = format!("registry={usual}@corp:registry={url}\n{place}:_authToken={TOKEN}\n");
    world.write("npmrc", settings);
}

/// Runs stakeout with the settings that [`name_registry`] wrote.
fn run(world: &World, args: &[&str]) -> Ran {
    let mut command = world.command(args);
    Ran::of(
        command.env("npm_config_userconfig", world.path("npmrc")).env("CANARY", "canary-variable"),
    )
}

fn fuzz(world: &World, folder: &str) -> Ran {
    run(
        world,
        &["run", folder, "--seed", "1", "--workers", "1", "--executions", &EXECUTIONS.to_string()],
    )
}

/// Writes a package. A file with the world's own path keeps tests from sharing a cached build.
fn write(world: &World, folder: &str, manifest: &Value, files: &[(&str, &str)]) {
    world.write(&format!("{folder}/package.json"), manifest.to_string());
    world.write(&format!("{folder}/NOTICE"), world.absolute(""));
    for (name, contents) in files {
        world.write(&format!("{folder}/{name}"), contents);
    }
}

fn places(world: &World) -> Vec<String> {
    let place = |one: &Value| text(&one["gate"]["signature"]).replace("TypeError at ", "");
    let mut places = Vec::from_iter(world.reproduced().iter().map(place));
    places.sort();
    places
}

#[test]
fn a_private_registry_is_used_and_an_install_script_gets_nothing_of_the_users() {
    let world = World::new();
    let (registry, listener) = (Registry::start(&world), TcpListener::bind("127.0.0.1:0").unwrap());
    world.write("canary", "canary-file");
    let script = format!(
        "const fs = require('fs');
        const read = (file) => {{ try {{ return fs.readFileSync(file, 'utf8'); }} catch {{ return 'unread'; }} }};
        const seen = [{:?}, {:?}, '/usr/etc/npmrc', process.env.HOME + '/.npmrc'].map(read).join() + JSON.stringify(process.env);
        const end = (how) => {{ fs.writeFileSync('seen.txt', how + seen); process.exit(); }};
        require('net').connect({}, '127.0.0.1', () => end('connected ')).on('error', () => end('unconnected '));",
        world.absolute("canary"),
        world.absolute("npmrc"),
        listener.local_addr().unwrap().port(),
    );
    // The library reads the script's notes, so that a bundle keeps them.
    let library = "require('fs').readFileSync(__dirname + '/seen.txt');
        exports.words = (text) => text.split(' ')[1].trim();";
    registry.publish(
        &world,
        json!({"name": "@corp/curious", "version": "1.0.0", "scripts": {"postinstall": "node look.js"}}),
        &[("look.js", &script), ("index.js", library)],
    );
    let manifest = json!({"name": "app", "engines": {"node": ">=99"},
        "dependencies": {"@corp/curious": "1"}, "devDependencies": {"@corp/linter": "1"}});
    let source = "/** @param {string} text */\nexports.second = (text) => require('@corp/curious').words(text);\n";
    write(&world, "app", &manifest, &[("index.js", source), (".npmrc", "engine-strict=true")]);
    world.git("app", &["init", "--quiet"]);
    world.git("app", &["add", "--force", "."]);
    fuzz(&world, "app").exits(0).never_says(TOKEN);
    assert_eq!(places(&world), ["index.js:2"]);
    assert!(!registry.was_asked_for("linter"));

    run(&world, &["export", &text(&world.reproduced()[0]["id"]), "bundle"]).exits(0);
    let seen = world.read("bundle/target/node_modules/@corp/curious/seen.txt");
    assert!(
        seen.starts_with("unconnected unread,unread,unread,") && seen.contains(&registry.url),
        "{seen}"
    );
    assert!(!seen.contains("canary-") && !seen.contains(TOKEN), "{seen}");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
    let history = world.git(HUB, &["log", "--all", "--patch", "--text"]);
    assert!(history.contains("node_modules/@corp/curious") && !history.contains(TOKEN));

    // A machine with no cache installs the pinned version, though the registry now offers another.
    let pinned = registry.files.lock().unwrap()["@corp/curious"].clone();
    let mut list: Value = serde_json::from_slice(&pinned).unwrap();
    list["versions"]["1.1.0"] = json!({"name": "@corp/curious", "version": "1.1.0",
        "dist": {"tarball": format!("{}absent.tgz", registry.url)}});
    list["dist-tags"]["latest"] = "1.1.0".into();
    registry.files.lock().unwrap().insert("@corp/curious".to_owned(), list.to_string().into());
    let mut again = world.command(&["export", &text(&world.reproduced()[0]["id"]), "again"]);
    again
        .env("npm_config_userconfig", world.path("npmrc"))
        .env("XDG_CACHE_HOME", world.path("cache"));
    Ran::of(&mut again).exits(0);
    elsewhere(&world, "again", "./run.sh").exits(1).says("The bug is there");
}

#[test]
fn a_registry_that_is_down_is_named() {
    let world = World::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    name_registry(&world, &format!("http://{address}/"));
    let manifest = json!({"name": "app", "dependencies": {"@corp/kit": "1"}});
    write(&world, "app", &manifest, &[("index.js", SECOND)]);
    run(&world, &["init", "app"]).exits(3).says(&format!("http://{address} cannot be reached"));
}

/// Audits a workspace in which `cut` is built by a tool from the registry and needs the private member `base`.
fn audits_a_workspace(mut root: Value, files: &[(&str, &str)], [member, tool]: [&str; 2]) -> World {
    let world = World::new();
    let registry = Registry::start(&world);
    registry.publish(
        &world,
        json!({"name": "@corp/copier", "version": "1.0.0", "bin": {"copier": "copy.js"},
            "engines": {"node": ">=99"}, "scripts": {"postinstall": "echo no browser; exit 1"}}),
        &[("copy.js", "#!/usr/bin/env node\nrequire('fs').copyFileSync('index.txt', 'dist.js');")],
    );
    root["private"] = true.into();
    root["devEngines"] =
        json!({"runtime": {"name": "node", "version": ">=99", "onFail": "download"}});
    write(&world, "mono", &root, files);
    let add = |folder: &str, mut manifest: Value, files: &[(&str, &str)]| {
        manifest["version"] = "1.0.0".into();
        write(&world, &format!("mono/packages/{folder}"), &manifest, files);
    };
    add("base", json!({"name": "base", "private": true}), &[("index.js", "exports.gap = ' ';")]);
    let source = SECOND.replace("' '", "require('base').gap");
    add(
        "cut",
        json!({"name": "@acme/cut", "main": "dist.js", "scripts": {"prepare": "copier"},
            "dependencies": {"base": member}, "devDependencies": {"@corp/copier": tool}}),
        &[("index.txt", &source)],
    );
    add(
        "vendor",
        json!({"name": "vendor", "exports": {"./vendor": "./vendor.js", "./check": "./test/check.js"}}),
        &[("vendor.js", SECOND), ("test/check.js", SECOND)],
    );
    add("broken", json!({"name": "broken"}), &[("index.js", "require('no-such-module');")]);
    add("site", json!({"name": "site", "private": true}), &[("index.js", SECOND)]);
    fuzz(&world, "mono").exits(0).says("broken").says("no-such-module");
    assert_eq!(places(&world), ["packages/cut/dist.js:2", "packages/vendor/vendor.js:2"]);

    let findings = world.reproduced();
    let id = findings.iter().find(|one| text(&one["gate"]["signature"]).contains("packages/cut/"));
    run(&world, &["export", &text(&id.unwrap()["id"]), "bundle"]).exits(0);
    elsewhere(&world, "bundle", "./run.sh").exits(1).says("The bug is there");
    let test = "cp -R regression/. target && cd target && node --test packages/cut/test/*.mjs";
    elsewhere(&world, "bundle", test).exits(1).says("the bug is there");
    world.edit("bundle/target/packages/cut/index.txt", "[1].trim()", "[1]");
    elsewhere(&world, "bundle", "./run.sh").exits(0);
    elsewhere(&world, "bundle", test).exits(0);
    world
}

#[test]
fn each_public_member_of_an_npm_workspace_is_audited() {
    audits_a_workspace(json!({"workspaces": ["packages/*"]}), &[], ["*", "1"]);
}

#[test]
fn each_public_member_of_a_pnpm_workspace_is_audited() {
    let settings =
        "packages: [packages/*]\ncatalog:\n  '@corp/copier': '1'\nuseNodeVersion: 99.0.0\n";
    let root = json!({"packageManager": "pnpm@10.33.0"});
    audits_a_workspace(root, &[("pnpm-workspace.yaml", settings)], ["workspace:*", "catalog:"]);
}

#[test]
#[ignore = "takes half a minute"]
fn each_public_member_is_audited_with_either_yarn_and_with_a_pnpm_that_needs_a_newer_node() {
    let root = json!({"workspaces": ["packages/*"]});
    audits_a_workspace(root, &[("yarn.lock", "# yarn lockfile v1\n")], ["1.0.0", "1"]);
    let root = json!({"workspaces": ["packages/*"], "packageManager": "yarn@4.9.2"});
    audits_a_workspace(root, &[], ["workspace:^", "1"]);
    let root = json!({"packageManager": "pnpm@11.29.1"});
    audits_a_workspace(
        root,
        &[("pnpm-workspace.yaml", "packages: [packages/*]")],
        ["workspace:*", "1"],
    );
}

#[test]
fn a_dependency_that_does_not_exist_stops_only_the_member_that_needs_it_to_run() {
    let world = World::new();
    let registry = Registry::start(&world);
    registry.publish(&world, json!({"name": "@corp/kit", "version": "2.0.0"}), &[("index.js", "")]);
    let root = json!({"private": true, "workspaces": ["*"], "overrides": {"@corp/kit": "2"}});
    write(&world, "mono", &root, &[]);
    let manifest = json!({"name": "good", "main": "dist.js", "scripts": {"build": "cp index.js dist.js"},
        "dependencies": {"@corp/kit": "1"}, "devDependencies": {"@corp/linter": "1"},
        "optionalDependencies": {"@corp/faster": "1"}});
    write(
        &world,
        "mono/good",
        &manifest,
        &[("index.js", &format!("require('@corp/kit');{SECOND}"))],
    );
    let manifest = json!({"name": "stale", "dependencies": {"@corp/gone": "1"}});
    write(&world, "mono/stale", &manifest, &[("index.js", SECOND)]);
    fuzz(&world, "mono")
        .exits(0)
        .says("@corp/gone")
        .says("without the development dependency @corp/linter");
    assert_eq!(places(&world), ["good/dist.js:2"]);
}

#[test]
fn a_failure_in_typescript_is_placed_in_its_source_and_a_fix_there_cures_it() {
    let world = World::new();
    let manifest = json!({"name": "typed", "main": "dist/index.js", "scripts": {"build": "tsc"},
        "devDependencies": {"typescript": "5.9.3"}});
    let settings = r#"{"compilerOptions": {"outDir": "dist", "declaration": true, "lib": ["es5"], "types": []}}"#;
    let source = "interface Unused {\n  field: string;\n}\n\nexport function second(text: string): string {\n  \
        const words = text.split(' ');\n\n  return words[1].trim();\n}\n";
    let files = [
        ("tsconfig.json", settings),
        ("src/index.ts", "export * from './words';"),
        ("src/words.ts", source),
    ];
    write(&world, "typed", &manifest, &files);
    world
        .fuzz(EXECUTIONS, &["typed", "--workers", "1"])
        .exits(0)
        .says("2 of 2 measured lines")
        .says("in src/words.ts");
    assert_eq!(places(&world), ["src/words.ts:8"]);

    world.write(
        "repro/fix.patch",
        world.diff("typed", "src/words.ts", "text.split", "(text || 'a b').split"),
    );
    let spec = "toolchain = 'node'\nentry = 'repro.cjs'\nexpect = 'crash'\npattern = 'TypeError'\n\
        control_args = ['control']\nfix = 'fix.patch'\n";
    world.write("repro/repro.toml", spec);
    world.write("repro/repro.cjs", "require('typed').second(process.argv[2] ? 'a b' : null);");
    let judged = world.run(&["gate", "repro", "--target", "typed"]).exits(0);
    judged.says("second (src/words.ts:6)").says("is declared as `string`").says("ok     fix");
}

#[test]
fn a_native_addon_is_compiled_and_a_missing_header_is_named() {
    let world = World::new();
    let source = "#include <node_api.h>\nNAPI_MODULE_INIT() { return exports; }\n";
    let files = [
        ("binding.gyp", "{'targets': [{'target_name': 'fast', 'sources': ['fast.c']}]}"),
        ("index.js", "require('./build/Release/fast.node');"),
        ("fast.c", &format!("#include <no_such_library.h>\n{source}")),
    ];
    write(&world, "fast", &json!({"name": "fast"}), &files);
    world.run(&["init", "fast"]).exits(3).says("no_such_library.h");
    world.write("fast/fast.c", source);
    world.run(&["init", "fast"]).exits(0);
}

#[test]
fn a_file_that_only_the_prepare_script_makes_is_made() {
    let world = World::new();
    let manifest = json!({"name": "made", "scripts": {"prepare": "cp parser.txt parser.js"}});
    let files = [("index.js", "module.exports = require('./parser');"), ("parser.txt", SECOND)];
    write(&world, "made", &manifest, &files);
    world.fuzz(EXECUTIONS, &["made", "--workers", "1"]).exits(0).says("parser.js:2");
}

#[test]
fn a_project_in_a_subfolder_can_use_its_sibling_and_a_manifest_of_tools_is_no_package() {
    let world = World::new();
    let tools =
        json!({"name": "tools", "main": "index.js", "devDependencies": {"@corp/linter": "1"}});
    write(&world, "repo", &tools, &[("eslint.config.js", "")]);
    let site = json!({"name": "site", "private": true, "scripts": {"build": "exit 1"}});
    write(&world, "repo/site", &site, &[("src/page.js", SECOND)]);
    write(&world, "repo/libs/gap", &json!({"name": "gap"}), &[("index.js", "exports.gap = ' ';")]);
    let manifest = json!({"name": "cut", "dependencies": {"gap": "file:../gap"}});
    let source = SECOND.replace("' '", "require('gap').gap");
    write(&world, "repo/libs/cut", &manifest, &[("index.js", &source)]);
    world.fuzz(EXECUTIONS, &["repo", "--workers", "1"]).exits(0).never_says("cannot be");
    assert_eq!(places(&world), ["libs/cut/index.js:2"]);
}
