//! Builds a Meson project, and asks its introspection for the libraries, programs and installed headers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::record;
use super::tool::{Answer, OPTIONAL_PART, Shell, TESTS, items, string};
use crate::base::text::shell_word;
use crate::lang::c::paths::{self, BUILD_FOLDER};
use crate::lang::native::compilers;
use crate::toolchain::own_tests::{self, TEST_TIME, TestResults};

fn setup_line(options: &str) -> String {
    format!(
        "rm -rf {BUILD_FOLDER} && meson setup {BUILD_FOLDER} --buildtype=release --wrap-mode=nodownload{options}"
    )
}

/// Arguments that set each of the project's switches whose name matches.
fn switches(shell: &Shell, name: &regex::Regex, is_on: bool) -> Result<String> {
    let job = shell.job("meson introspect --buildoptions meson.build").keep_all_output();
    let options = serde_json::from_str(&shell.sandbox.run(&job)?.stdout).unwrap_or_default();
    let set = |option: &Value| {
        let value = match string(&option["type"]) {
            "boolean" => is_on.to_string(),
            _ if !items(&option["choices"]).contains(&"disabled".into()) => return None,
            _ => if is_on { "enabled" } else { "disabled" }.to_owned(),
        };
        let own = Some(string(&option["name"])).filter(|own| name.is_match(own))?;
        Some(format!(" {}", shell_word(&format!("-D{own}={value}"))))
    };
    Ok(items(&options).iter().filter(|one| one["section"] == "user").filter_map(set).collect())
}

pub fn build(shell: &Shell) -> Result<Answer> {
    compilers::require(&["meson", "ninja"], shell.sandbox)?;
    let mut setup = setup_line("");
    // Tests and examples often need packages that the libraries do not.
    if !shell.run(&setup)?.succeeded() {
        setup = setup_line(&switches(shell, &OPTIONAL_PART, false)?);
        shell.check("Meson", &shell.run(&setup)?)?;
    }
    let folder = shell.project.join(BUILD_FOLDER);
    let intro = |name: &str| shell.json(format!("meson-info/intro-{name}.json"));
    let strings =
        |list: &Value| Vec::from_iter(items(list).iter().map(|one| string(one).to_owned()));

    let (mut libraries, mut programs, mut seen) = (String::new(), String::new(), BTreeSet::new());
    for target in items(&intro("targets")).iter().filter(|one| one["build_by_default"] == true) {
        let sources = items(&target["target_sources"]).iter();
        let sources = sources.flat_map(|one| strings(&one["sources"])).map(PathBuf::from);
        let sources = BTreeSet::from_iter(sources);
        let ships = |file: &PathBuf| paths::ships(&shell.project, file);
        let (list, is_wanted) = match string(&target["type"]) {
            "executable" => (&mut programs, sources.iter().all(ships)),
            "static library" | "shared library" => (&mut libraries, sources.iter().any(ships)),
            _ => continue,
        };
        let file = Path::new(string(&target["filename"][0])).strip_prefix(&folder);
        if let Some(file) = file.ok().filter(|_| is_wanted && seen.insert(sources)) {
            *list += &format!(" {}", shell_word(&file.to_string_lossy()));
        }
    }

    let mut answer = Answer { steps: vec![setup], ..Answer::default() };
    let installed = intro("installed");
    let installed = installed.as_object().into_iter().flatten().map(|(path, _)| Path::new(path));
    let line = |targets| format!("ninja -C {BUILD_FOLDER} -k 0 --{targets}");
    if !libraries.is_empty() {
        shell.check("the build", &shell.run_recorded(&line(&libraries))?)?;
        answer.steps.push(line(&libraries));
    }
    if !programs.is_empty() {
        answer.failure = Some(shell.run_recorded(&line(&programs))?).filter(|run| !run.succeeded());
        answer.steps.extend(libraries.is_empty().then(|| line(&programs) + " || true"));
    }
    answer
        .headers
        .extend(installed.filter(|path| path.starts_with(shell.root)).flat_map(paths::files_in));
    for dependency in items(&intro("dependencies")) {
        let words = record::normalise(&folder, strings(&dependency["link_args"]));
        answer.links.extend(record::links(&folder, &words));
    }
    Ok(answer)
}

pub fn test(shell: &Shell) -> Result<TestResults> {
    let line = setup_line(&switches(shell, &TESTS, true)?) + " && meson test -C " + BUILD_FOLDER;
    let run = shell.sandbox.run(&shell.job(&line).time(TEST_TIME))?;
    let log = shell.project.join(BUILD_FOLDER).join("meson-logs/testlog.json");
    let log = paths::read_text(shell.root, &log);
    let tests = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let tests = tests.map(|test| (string(&test["name"]).to_owned(), test["result"] == "OK"));
    Ok(own_tests::collect("Meson", &run, tests))
}
