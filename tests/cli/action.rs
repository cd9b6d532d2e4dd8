//! The GitHub Action's audit step, with the variables that action.yml and a runner give it.

use std::path::Path;

use serde_json::Value;

use crate::documents::assert_valid_sarif;
use crate::world::{Ran, World, in_project};

const SOUND: &str =
    "pub fn first(bytes: &[u8]) -> u8 {\n    bytes.first().copied().unwrap_or(0)\n}\n";

fn audit(world: &World, inputs: &[(&str, &str)]) -> (Ran, String) {
    let action: Value = serde_saphyr::from_str(include_str!("../../action.yml")).unwrap();
    let step = &action["runs"]["steps"][1];
    let mut shell = world.program("bash");
    shell.args(["-c", step["run"].as_str().unwrap()]).current_dir(world.path("repo"));
    for (variable, expression) in step["env"].as_object().unwrap() {
        let name =
            expression.as_str().unwrap().trim_start_matches("${{ inputs.").trim_end_matches(" }}");
        let given = inputs.iter().find(|(input, _)| *input == name).map(|(_, value)| *value);
        shell.env(variable, given.or(action["inputs"][name]["default"].as_str()).unwrap());
    }
    let binary = Path::new(env!("CARGO_BIN_EXE_stakeout")).parent().unwrap();
    shell.env("PATH", format!("{}:{}", binary.display(), std::env::var("PATH").unwrap()));
    shell.env("GITHUB_ACTION_PATH", in_project("")).env("GITHUB_WORKSPACE", world.path("repo"));
    shell.env("RUNNER_TEMP", world.path("")).env("GITHUB_EVENT_PATH", world.path("event.json"));
    for (variable, file) in [("GITHUB_OUTPUT", "outputs"), ("GITHUB_STEP_SUMMARY", "summary")] {
        world.write(file, "");
        shell.env(variable, world.path(file));
    }
    (Ran::of(&mut shell), world.read("outputs"))
}

#[test]
fn a_pull_request_that_brings_a_bug_in_fails_with_sarif_and_a_quiet_log() {
    let world = World::new();
    world.write_crate("repo/my crates/head", SOUND);
    world.commit_all("repo");
    world.git("repo", &["branch", "base"]);
    let inputs = [("path", "my crates/head"), ("diff", "base"), ("arguments", "--workers\n 2")];

    let (ran, outputs) = audit(&world, &[inputs[0], ("diff", "absent")]);
    ran.exits(2).says("| error: --diff").says("::error::");
    assert!(!outputs.contains("sarif="), "{outputs}");

    let (ran, outputs) = audit(&world, &[&inputs[..], &[("show-findings", "true")]].concat());
    ran.exits(0).says("| No source file has changed since base");
    assert!(outputs.contains("findings=0") && world.read("summary").starts_with("# Audit of head"));

    world.edit("repo/my crates/head/src/lib.rs", "unwrap_or(0)", "unwrap()");
    world.commit_all("repo");
    let (ran, outputs) = audit(&world, &inputs);
    ran.exits(1).says("findings: 1").never_says("lib.rs").never_says("unwrap");
    assert_eq!(world.read("summary"), "stakeout's findings: 1\n");
    let file = outputs.lines().find_map(|line| line.strip_prefix("sarif=")).unwrap();
    let sarif: Value = serde_json::from_str(&world.read(file)).unwrap();
    assert_valid_sarif(&sarif);
    let result = &sarif["runs"][0]["results"][0];
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "my%20crates/head/src/lib.rs");
    assert_eq!(
        (&place["region"]["startLine"], &result["baselineState"]),
        (&2.into(), &"new".into())
    );
    assert_eq!(world.git("repo", &["status", "--porcelain"]), "");
}

#[test]
fn a_public_repository_publishes_no_finding_unless_it_is_told_to() {
    let world = World::new();
    world.write("repo/kit.py", "LIMIT = 1\n");
    world.commit_all("repo");
    let action: Value = serde_saphyr::from_str(include_str!("../../action.yml")).unwrap();
    assert!(action["runs"]["steps"][2]["if"].to_string().contains("outputs.upload == 'true'"));
    for (event, choice, is_uploaded) in [
        ("{}", None, false),
        (r#"{"repository": {"private": false}}"#, Some("true"), true),
        (r#"{"repository": {"private": true}}"#, None, true),
        (r#"{"repository": {"private": true}}"#, Some("false"), false),
        (r#"{"repository": {"private": false}}"#, None, false),
    ] {
        world.write("event.json", event);
        let inputs: Vec<_> =
            choice.map(|one| ("upload-sarif", one)).into_iter().chain([("diff", "HEAD")]).collect();
        let (ran, outputs) = audit(&world, &inputs);
        ran.exits(0);
        assert!(
            outputs.contains(&format!("upload={is_uploaded}")),
            "{event} {choice:?}: {outputs}"
        );
    }
    // What an incomplete audit lacks may be a crash.
    world.write("repo/kit.py", "import absent_module\n");
    for (more, cause) in [("import absent_module", "none of its modules"), ("", "is incomplete")] {
        world.write("repo/more.py", more);
        let (ran, _) = audit(&world, &[("diff", "")]);
        ran.exits(3).says(cause).never_says("absent_module");
    }
}
