//! Builds a project with Make, after its `configure` script if it has one.

use std::path::PathBuf;

use anyhow::Result;

use super::record::Record;
use super::tool::{Answer, Shell};
use crate::base::text::pattern;
use crate::lang::c::paths;
use crate::lang::native::compilers;
use crate::toolchain::own_tests::{self, TEST_TIME, TestResults};

/// The lines that make the Makefile. Files in a snapshot have no times, so Automake's are made again.
fn configure(shell: &Shell) -> Result<Vec<String>> {
    let has = |name: &str| shell.project.join(name).is_file();
    let steps = match () {
        () if has("configure") => "sh ./configure",
        () if has("configure.ac") && !has("Makefile") => "autoreconf -fi && sh ./configure",
        () => return Ok(Vec::new()),
    };
    shell.check("`configure`", &shell.run(steps)?)?;
    Ok(vec![steps.to_owned()])
}

pub fn build(shell: &Shell) -> Result<Answer> {
    compilers::require(&["make"], shell.sandbox)?;
    let mut answer = Answer { steps: configure(shell)?, ..Answer::default() };
    // The default goal may only print help, find old objects, or name a compiler by its path. Many
    // Makefiles are not safe to run in parallel.
    for line in ["make -k", "make -k -B CC=cc CXX=c++", "make -k -B CC=cc CXX=c++ all"] {
        let run = shell.run_recorded(line)?;
        let record = Record::read(&shell.record, shell.root);
        let has_compiled = !record.units.is_empty() || !record.failed.is_empty();
        if has_compiled || line == "make -k" {
            answer.failure = Some(run).filter(|run| !run.succeeded());
        }
        if has_compiled {
            answer.steps.push(format!("{line} || true"));
            break;
        }
    }
    answer.headers = installed(shell)?;
    Ok(answer)
}

/// The headers that a dry run of `make install` names.
fn installed(shell: &Shell) -> Result<Vec<PathBuf>> {
    let commands = shell.run("make -n install")?.stdout;
    let (header, root) = (pattern(r"[\w./*+-]+\.(h|hh|hpp|hxx)\b"), shell.root.to_string_lossy());
    let commands = commands.replace(&format!("{root}/"), "");
    let names =
        header.find_iter(&commands).map(|name| name.as_str().trim_start_matches(['.', '/']));
    let names: Vec<String> =
        names.map(|name| regex::escape(name).replace(r"\*", "[^/]*")).collect();
    let Ok(is_named) = regex::Regex::new(&format!("/({})$", names.join("|"))) else {
        return Ok(Vec::new());
    };
    let files = paths::files_in(&shell.project).into_iter();
    Ok(files.filter(|file| is_named.is_match(&file.to_string_lossy())).collect())
}

/// Make has no list of tests, so its whole goal counts as one.
pub fn test(shell: &Shell) -> Result<TestResults> {
    configure(shell)?;
    for goal in ["check", "test"] {
        if shell.run(&format!("make -n {goal}"))?.succeeded() {
            let line = format!("make {goal}");
            let run = shell.sandbox.run(&shell.job(&line).time(TEST_TIME))?;
            return Ok(own_tests::collect("Make", &run, [(line, run.succeeded())]));
        }
    }
    Ok(own_tests::none_found())
}
