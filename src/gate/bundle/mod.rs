//! Writes a finding as a folder that runs with no stakeout, and as a test for the target's own suite.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, Value, context};

use super::{Case, write_folder};
use crate::base::files;
use crate::base::text::shell_word;
use crate::lang;
use crate::record::{Expect, Input, Package};
use crate::toolchain::MEMORY_LIMIT;

/// Writes the bundle into `folder`, and returns the regression test's path in it.
/// `name` names the test's files, and `about` starts the README.
pub fn export(
    case: Case,
    packages: &[Package],
    name: &str,
    about: &str,
    folder: &Path,
) -> Result<String> {
    let (reproducer, spec) = (case.reproducer, &case.reproducer.spec);
    files::copy_tree(case.project.checkout(), &folder.join("target"))?;
    write_folder(&folder.join("repro"), &reproducer.files)?;
    let script = case.project.bundle(case.sandbox, reproducer, folder)?;

    let has_program = |package: &&Package| {
        package.programs.iter().any(|own| Some(own.as_str()) == spec.own_program())
    };
    let package =
        packages.iter().find(has_program).or(packages.first()).cloned().unwrap_or_default();
    let suite = lang::build_system(spec.toolchain).regression_test(name, &package);
    let conventions = lang::conventions(spec.toolchain);
    let seconds = reproducer.timeout.as_secs_f64().ceil() as u64;
    let mut limits = vec!["timeout".to_owned(), seconds.to_string()];
    if spec.expect == Expect::Memory {
        limits.extend(["prlimit".to_owned(), format!("--data={MEMORY_LIMIT}")]);
    }
    let input = |input: Input, stdin: &Option<String>| context! { args => input.args, stdin => stdin.clone() };
    let values = context! {
        name, about, seconds, limits,
        is_timed => conventions.is_timed,
        spec => Serde(spec),
        package => Serde(&package),
        suite => Serde(&suite),
        script => Serde(&script),
        // `run.sh` looks for the pattern only if the runtime prints the error.
        // A signal's name is added by the gate, and a service's output is not kept.
        pattern => spec.pattern.clone().filter(|_| spec.expect == Expect::Crash && spec.service.is_none() && conventions.prints_errors),
        runs => spec.runs.unwrap_or(1),
        port => spec.port.unwrap_or(18080),
        input => input(reproducer.input(), &spec.stdin),
        control => input(reproducer.control(), &spec.control_stdin),
        versions => Serde(case.project.versions()),
    };

    let mut templates = Environment::new();
    templates.add_filter("shell", |word: String| shell_word(&word));
    templates.add_filter("debug", |word: String| format!("{word:?}"));
    // JSON is also how Python and JavaScript write a string, or a list of them.
    templates.add_filter("json", |value: Value| serde_json::json!(value).to_string());
    // A regression test may include this script.
    templates.add_template("run.sh", include_str!("run.sh.j2"))?;
    let write = |path: &str, template: &str| {
        files::write(&folder.join(path), templates.render_str(template, &values)? + "\n")
    };
    write("README.md", include_str!("README.md.j2"))?;
    write("run.sh", include_str!("run.sh.j2"))?;
    fs::set_permissions(folder.join("run.sh"), fs::Permissions::from_mode(0o755))?;

    let Some(suite) = suite else { return Ok("run.sh".to_owned()) };
    let copy = folder.join("regression").join(&suite.reproducer);
    write_folder(&copy, &reproducer.files)?;
    if let Some(entry) = suite.entry.filter(|_| spec.caller().is_some()) {
        fs::rename(copy.join(&spec.entry), copy.join(entry))?;
    }
    let test = format!(
        "regression/{}",
        suite.test.unwrap_or(format!("{}/{}", suite.reproducer, spec.entry))
    );
    suite.template.map(|template| write(&test, template)).transpose()?;
    Ok(test)
}
