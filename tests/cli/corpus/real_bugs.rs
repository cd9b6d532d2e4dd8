//! Published bugs: on the version that has each, on the one that fixed it, and with a fix that refuses the input.

use serde_json::Value;

use crate::world::{HUB, World, in_project, text};

fn judge(name: &str) {
    let world = World::new();
    world.copy(&in_project(&format!("tests/real-bugs/{name}")), "repro");
    let case: Value =
        serde_json::from_slice(&std::fs::read(world.path("repro/case.json")).unwrap()).unwrap();
    let (toolchain, registry, entry) = match text(&case["ecosystem"]).as_str() {
        "cargo" => ("cargo", "crate", "repro.rs"),
        "pypi" => ("python", "pypi", "repro.py"),
        _ => ("node", "npm", "repro.mjs"),
    };
    let expect = text(&case["kind"]).replace("panic", "crash").replace("exception", "crash");
    let pattern = &case["pattern"];
    let spec = format!(
        "toolchain = '{toolchain}'; entry = '{entry}'; control_args = ['control']; expect = '{expect}'; pattern = {pattern}; timeout = '2s'"
    );
    world.prepare_report(name, name, &spec, &[(entry, &world.read(&format!("repro/{entry}")))]);
    let version = |which: &str| format!("{registry}:{name}@{}", text(&case[which]));
    world.run(&["init", &version("buggy")]).exits(0);
    world.report(&[name]);
    let (finding, is_shipped_bug) = (world.finding(name), case["profile"] != "debug-only");
    if !is_shipped_bug {
        assert_eq!(finding["gate"]["reason"], "debug-only");
    } else {
        assert_eq!(finding["state"], "reproduced", "{finding:#}");
        assert!(
            expect == "wrong-result" || finding["gate"]["location"]["file"] == case["file"],
            "{finding:#}"
        );
    }

    let revision = text(&world.json(&["status"])["revision"]);
    let branch = world.git(
        HUB,
        &["branch", "--list", "--format=%(refname:short)", &format!("*{}*", &revision[..8])],
    );
    world.git("", &["clone", "--quiet", "--branch", branch.trim(), HUB, "refusing"]);
    let [file, old, new] = ["file", "old", "new"].map(|key| text(&case["refusal"][key]));
    world.edit(&format!("refusing/{file}"), &old, &new);
    for fix in ["refusing".to_owned(), version("fixed")] {
        world.run(&["retarget", &fix, "--force"]).exits(0);
        let finding = world.finding(name);
        assert_eq!(finding["gate"]["reason"], "did-not-fail", "{fix}: {finding:#}");
        assert_eq!(finding["state"], if is_shipped_bug { "fixed" } else { "rejected" });
    }
}

macro_rules! cases {
    ($($name:ident)+) => {
        $(#[test] fn $name() { judge(&stringify!($name).replace('_', "-")); })+
    };
}

cases!(slab blurhash kamadak_exif guillotiere humanize zipp nanoid);
