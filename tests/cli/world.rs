//! A folder to work in, and ways to run stakeout and git there.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

pub const FRAMES: &str = include_str!("../fixtures/frames.rs");
pub const NOTHING: &str = r#"echo '{}' > "$STAKEOUT_OUT/result.json""#;
pub const HUB: &str = ".stakeout/hub.git";

pub fn in_project(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub struct World {
    folder: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new() -> Self {
        let world = Self { folder: tempfile::tempdir().unwrap() };
        fs::create_dir(world.path("")).unwrap();
        world
    }

    /// A hub on the crate `frames`, with this many hypotheses added.
    pub fn with_hypotheses(count: usize) -> Self {
        let world = Self::new();
        world.write_crate("frames", FRAMES);
        world.run(&["init", "frames"]).exits(0);
        if count > 0 {
            let lines: Vec<String> =
                (0..count).map(|number| hypothesis(&format!("h{number}")).to_string()).collect();
            world.write("ideas.jsonl", lines.join("\n"));
            world.run(&["add", "ideas.jsonl"]).exits(0);
        }
        world
    }

    /// A hub on the Python module `shop`, whose campaign has this topology and these prompts.
    pub fn with_campaign(source: &str, topology: &str, prompts: &[(&str, &str)]) -> Self {
        let world = Self::new();
        world.write("shop/shop.py", source);
        world.run(&["init", "shop"]).exits(0);
        world.write(".stakeout/topology.yml", topology);
        for (name, prompt) in prompts {
            world.write(&format!(".stakeout/prompts/{name}"), prompt);
        }
        world.run(&["campaign", "apply"]).exits(0);
        world
    }

    /// The results in the hub, in no order.
    pub fn results(&self) -> Vec<Value> {
        let paths =
            self.hub_files("results/").into_iter().filter(|path| path.matches('/').count() == 3);
        let objects: Vec<String> = paths.map(|path| format!("stakeout:{path}")).collect();
        if objects.is_empty() {
            return Vec::new();
        }
        let args: Vec<&str> =
            ["show"].into_iter().chain(objects.iter().map(String::as_str)).collect();
        serde_json::Deserializer::from_str(&self.git(HUB, &args))
            .into_iter()
            .map(Result::unwrap)
            .collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join("work").join(name)
    }

    pub fn absolute(&self, name: &str) -> String {
        self.path(name).to_str().unwrap().trim_end_matches('/').to_owned()
    }

    pub fn state(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn write_program(&self, name: &str, contents: &str) {
        self.write(name, contents);
        fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let before = self.read(name);
        assert!(before.contains(old), "no `{old}` in {name}");
        self.write(name, before.replacen(old, new, 1));
    }

    /// Copies what is in one folder into another.
    pub fn copy(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to)).unwrap();
        Ran::of(self.program("cp").args(["-RT", from, to])).exits(0);
    }

    /// The patch that would make one edit to a file in `folder`.
    pub fn diff(&self, folder: &str, file: &str, old: &str, new: &str) -> String {
        let (before, after) = (format!("a/{file}"), format!("b/{file}"));
        for name in [&before, &after] {
            self.write(name, self.read(&format!("{folder}/{file}")));
        }
        self.edit(&after, old, new);
        Ran::of(self.program("diff").args(["-u", &before, &after])).exits(1).stdout
    }

    pub fn write_crate(&self, folder: &str, source: &str) {
        self.write_crate_with(folder, source, "");
    }

    pub fn write_crate_with(&self, folder: &str, source: &str, more_manifest: &str) {
        let name = folder.rsplit('/').next().unwrap();
        let manifest = format!(
            "[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n{more_manifest}"
        );
        self.write(&format!("{folder}/Cargo.toml"), manifest);
        self.write(&format!("{folder}/src/lib.rs"), source);
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        // One cache for all tests, so that libFuzzer is built once.
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
        command
            .current_dir(self.path(""))
            .env("XDG_CACHE_HOME", cache)
            .env("XDG_CONFIG_HOME", self.path("config"))
            .env("XDG_STATE_HOME", self.state());
        command
            .env_remove("STAKEOUT_HUB")
            .env_remove("STAKEOUT_LOG")
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        command.stdin(Stdio::null());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_stakeout"));
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// `run`, with a fixed seed and a budget that does not depend on the machine's load.
    pub fn fuzz(&self, executions: u64, args: &[&str]) -> Ran {
        self.run(&[&["run", "--seed", "1", "--executions", &executions.to_string()], args].concat())
    }

    pub fn spawn(&self, args: &[&str]) -> Background {
        Background::start(&mut self.command(args))
    }

    pub fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).exits(0).json()
    }

    pub fn findings(&self) -> Vec<Value> {
        self.json(&["findings"]).as_array().unwrap().clone()
    }

    pub fn states(&self) -> Vec<String> {
        self.findings().iter().map(|finding| text(&finding["state"])).collect()
    }

    pub fn events(&self, name: &str) -> Vec<Value> {
        let log = self.run(&["log", "--json"]).exits(0).stdout;
        let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["event"] == name).collect()
    }

    pub fn git(&self, folder: &str, args: &[&str]) -> String {
        let identity =
            ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-C", folder];
        Ran::of(self.program("git").args(identity).args(args)).exits(0).stdout
    }

    pub fn commit_all(&self, folder: &str) {
        self.git(folder, &["init", "--quiet"]);
        self.git(folder, &["add", "--all"]);
        self.git(folder, &["commit", "--quiet", "-m", "Work"]);
    }

    /// The paths on the shared branch that contain `part`.
    pub fn hub_files(&self, part: &str) -> Vec<String> {
        let paths = self.git(HUB, &["ls-tree", "-r", "--name-only", "stakeout"]);
        paths.lines().filter(|path| path.contains(part)).map(str::to_owned).collect()
    }

    pub fn hub_file(&self, path: &str) -> String {
        self.git(HUB, &["show", &format!("stakeout:{path}")])
    }

    pub fn wait_for_claims(&self, count: usize) {
        wait_until("the claims", || {
            self.path(HUB).join("refs/heads/stakeout").exists()
                && self.hub_files(".lock").len() == count
        });
    }
}

/// The arguments of a worker that hunts with this command until nothing is left.
pub fn hunter<'a>(agent: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    [&["work", "--until-idle", "--role", "hunt", "--agent-cmd", agent], more].concat()
}

pub fn hypothesis(dedup: &str) -> Value {
    json!({"invariant": "it holds", "mechanism": "it may not", "success": "a panic", "dedup": dedup})
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).to_owned()
}

/// The limit only keeps a broken test from hanging; nothing is timed.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_mins(3), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(30));
    }
}

/// Whether any process has `marker` in its command line.
pub fn is_running(marker: &str) -> bool {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    processes
        .flat_map(|process| fs::read(process.path().join("cmdline")))
        .any(|line| String::from_utf8_lossy(&line).contains(marker))
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, phrase: &str) -> Self {
        let (out, err) = (&self.stdout, &self.stderr);
        assert!(out.contains(phrase) || err.contains(phrase), "no `{phrase}` in\n{out}\n{err}");
        self
    }

    #[track_caller]
    pub fn never_says(self, phrase: &str) -> Self {
        let (out, err) = (&self.stdout, &self.stderr);
        assert!(!out.contains(phrase) && !err.contains(phrase), "`{phrase}` in\n{out}\n{err}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {self:?}"))
    }
}

/// A process that does not outlive its test.
pub struct Background(Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    pub fn wait(mut self) -> Option<i32> {
        wait_until("the process to end", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
