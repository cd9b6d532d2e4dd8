//! A repository as a set of projects.

use crate::world::{World, text};

/// An agent for a target in Perl, which writes `run` as its recipe and finds nothing in other tasks.
fn perl_agent(run: &str) -> String {
    format!(
        r#"echo '{{"examined": ["lib/Sum.pm"]}}' > "$STAKEOUT_OUT/result.json"
grep -q build-recipe "$STAKEOUT_TASK" || {{
    echo '{{"hypotheses": [{{"invariant": "i", "mechanism": "m", "success": "s", "dedup": "d"}}]}}' > "$STAKEOUT_OUT/result.json"
    exit 0
}}
recipe=$STAKEOUT_OUT/build-recipe
mkdir "$recipe"
cat > "$recipe/target.toml" <<'END'
run = '{run}'
END
echo 'use Sum; Sum::sum(1, 2) == 3 or do {{ print "wrong\n"; exit 1 }};' > "$recipe/probe.pl"
sed 's/+/-/' lib/Sum.pm | diff -u --label a/lib/Sum.pm --label b/lib/Sum.pm lib/Sum.pm - > "$recipe/mutant.patch"
printf 'toolchain = "command"\nentry = "probe.pl"\nexpect = "holds"\npattern = "wrong"\nmutants = ["mutant.patch"]\n' > "$recipe/repro.toml"
stakeout check"#
    )
}

#[test]
fn a_set_up_task_writes_the_recipe_which_counts_only_if_it_runs_the_target() {
    let world = World::new();
    world.write("sum/lib/Sum.pm", "package Sum;\nsub sum { $_[0] + $_[1] }\n1;\n");
    world.run(&["init", "sum"]).exits(2).says("--set-up");

    let run = |agent: &str| {
        world.run(&["run", "sum", "--set-up", "--retry-failed", "--agent-cmd", &perl_agent(agent)])
    };
    run("true").exits(3).says("no recipe that works");
    assert!(world.results().iter().all(|one| text(&one["detail"]).contains("it still passes")));

    let line = r#"perl -I"$TARGET/lib" "$ENTRY""#;
    run(line).exits(0).says("recipe works");
    let settings = world.read(".stakeout/stakeout.toml");
    assert!(settings.contains(line) && !settings.contains("set_up"), "{settings}");
    assert!(world.results().iter().any(|one| one["role"] == "hunt"));
    run(line).exits(0).never_says("recipe works");
}
