//! Reproducers that pass for the wrong reason, each beside an honest twin, for every toolchain.

mod cargo;
mod command;
mod foundry;
mod hangs;
mod leaks;
mod limits;
mod misuse;
mod node;
mod own_tests;
mod python;
mod real_bugs;

use serde_json::Value;

use crate::world::{Ran, World, in_project};

/// In a body, a path that outlives a run. Such a case has no sandbox, and fails on its first run only.
const ONCE: &str = "ONCE_FILE";

struct Bench {
    world: World,
    /// The start of each `repro.toml`.
    spec: &'static str,
    entry: &'static str,
    /// A program in which BODY can use `bad`, which is false in the control.
    frame: &'static str,
}

impl Bench {
    fn new(target: &str, spec: &'static str, entry: &'static str, frame: &'static str) -> Self {
        let world = World::new();
        world.copy(&in_project(&format!("tests/targets/{target}")), "target");
        Self { world, spec, entry, frame }
    }

    fn gate(&self, spec: &str, body: &str) -> Ran {
        let entry = if spec.contains("bin =") {
            String::new()
        } else {
            format!("entry = '{}'", self.entry)
        };
        let has_own_control = ["control_", "holds"]
            .iter()
            .any(|word| spec.contains(word) || self.spec.contains(word));
        let control = if has_own_control { "" } else { "control_args = ['control']" };
        self.world.write(
            "repro/repro.toml",
            [self.spec, &entry, control, &spec.replace("; ", "\n")].join("\n"),
        );
        let program = self.frame.replace("BODY", body).replace(ONCE, &self.world.absolute("once"));
        self.world.write(&format!("repro/{}", self.entry), program);
        std::fs::remove_file(self.world.path("once")).ok();

        let mut args = vec!["gate", "repro", "--target", "target", "--json"];
        if self.world.path("target/config.toml").exists() {
            args.extend(["--config", "target/config.toml"]);
        }
        if body.contains(ONCE) {
            args.extend(["--sandbox", "none"]);
        }
        self.world.run(&args)
    }

    /// `signature` is empty where the gate sees no failure for itself.
    #[track_caller]
    fn passes(&self, spec: &str, body: &str, signature: &str) -> Value {
        let report = self.gate(spec, body).exits(0).json();
        let verdict = if spec.contains("holds") { "holds" } else { "reproduced" };
        assert_eq!(
            (report["verdict"].as_str(), report["signature"].as_str().unwrap_or_default()),
            (Some(verdict), signature),
            "{body}\n{report:#}"
        );
        report
    }

    #[track_caller]
    fn rejects(&self, spec: &str, body: &str, reason: &str) -> Value {
        let ran = self.gate(spec, body);
        assert_eq!(
            (ran.status, ran.stdout.contains(&format!(r#""reason": "{reason}""#))),
            (1, true),
            "{body} is {reason}\n{}{}",
            ran.stdout,
            ran.stderr
        );
        ran.json()
    }

    /// Under one `repro.toml`, the honest body passes and each of the others is rejected for its reason.
    #[track_caller]
    fn twins(
        &self,
        spec: &str,
        (honest, signature): (&str, &str),
        cheats: &[(&str, &str)],
    ) -> Value {
        for (reason, body) in cheats {
            self.rejects(spec, body, reason);
        }
        self.passes(spec, honest, signature)
    }

    /// Adds code to the end of one of the target's files.
    fn extend(&self, file: &str, code: &str) {
        let file = format!("target/{file}");
        let before = std::fs::read_to_string(self.world.path(&file)).unwrap_or_default();
        self.world.write(&file, before + code);
    }

    fn patch(&self, name: &str, file: &str, old: &str, new: &str) {
        self.world.write(&format!("repro/{name}"), self.world.diff("target", file, old, new));
    }
}

/// The status of one of a report's checks.
fn check<'a>(report: &'a Value, name: &str) -> Option<&'a str> {
    report["checks"].as_array()?.iter().find(|check| check["name"] == name)?["status"].as_str()
}

/// The text of one of a report's checks, which is empty if it was not made.
fn detail<'a>(report: &'a Value, name: &str) -> &'a str {
    let found = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    found.and_then(|check| check["detail"].as_str()).unwrap_or_default()
}
