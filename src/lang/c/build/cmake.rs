//! Builds a CMake project, and asks its file API for the libraries, programs and installed headers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::record;
use super::tool::{Answer, OPTIONAL_PART, Shell, TESTS, cores, items, string};
use crate::base::files;
use crate::base::text::{pattern, shell_word};
use crate::lang::c::paths::{self, BUILD_FOLDER, resolve};
use crate::lang::native::compilers;
use crate::toolchain::own_tests::{self, TEST_TIME, TestResults};

const API: &str = ".cmake/api/v1";
const LONGEST_SWITCHES: usize = 2000;
const CALLER: &str = "stakeout-caller-";

fn configure_line(shell: &Shell) -> String {
    let generator = compilers::find("ninja", shell.sandbox).map_or("", |_| " -GNinja");
    format!("cmake -S . -B {BUILD_FOLDER}{generator} -DCMAKE_BUILD_TYPE=Release")
}

/// Arguments that set each of the project's switches whose name matches. A configure step lists its
/// switches even if it fails.
fn switches(shell: &Shell, name: &regex::Regex, is_on: bool) -> String {
    let cache = shell.project.join(BUILD_FOLDER).join("CMakeCache.txt");
    let (cache, switch) = (paths::read_text(shell.root, &cache), pattern(r"(?m)^([\w-]+):BOOL="));
    let own = switch.captures_iter(&cache).filter(|found| name.is_match(&found[1]));
    let set = |found: regex::Captures| {
        let is_negative = pattern(r"(?i)(^|_)(no|disable|skip|without)_").is_match(&found[1]);
        format!(" -D{}={}", &found[1], if is_on == is_negative { "OFF" } else { "ON" })
    };
    own.map(set).collect()
}

/// Configures the project, and returns the line that did so. Tests and examples often need packages that
/// the libraries do not, so they are turned off if the first try fails.
fn configure(shell: &Shell) -> Result<String> {
    let folder = shell.project.join(BUILD_FOLDER);
    files::remove_tree(&folder)?;
    files::write(&folder.join(API).join("query/codemodel-v2"), "")?;
    files::write(&folder.join("callers.cmake"), include_str!("../support/callers.cmake"))?;
    let callers = format!(" -DCMAKE_PROJECT_INCLUDE=\"$PWD\"/{BUILD_FOLDER}/callers.cmake");
    let mut line = configure_line(shell) + " -DBUILD_TESTING=OFF";
    let mut run = shell.run(&format!("{line}{callers}"))?;
    // Each try may get far enough to list more switches.
    let mut turned_off = String::new();
    while !run.succeeded() {
        let switches = switches(shell, &OPTIONAL_PART, false);
        if switches.len() <= turned_off.len() || turned_off.len() > LONGEST_SWITCHES {
            break;
        }
        turned_off = switches;
        run = shell.run(&format!("{line}{turned_off}"))?;
    }
    line += &turned_off;
    if !run.succeeded() && run.stderr.contains("callers.cmake") {
        run = shell.run(&format!("{line} -UCMAKE_PROJECT_INCLUDE"))?;
    }
    shell.check("CMake", &run).map(|()| line)
}

pub fn build(shell: &Shell) -> Result<Answer> {
    compilers::require(&["cmake"], shell.sandbox)?;
    let configure = configure(shell)?;
    let replies = shell.project.join(BUILD_FOLDER).join(API).join("reply");
    let reply = |owner: &Value| shell.json(replies.join(string(&owner["jsonFile"])));
    let is_model = |file: &PathBuf| {
        file.file_name().is_some_and(|name| name.to_string_lossy().starts_with("codemodel-v2"))
    };
    let model =
        shell.json(paths::files_in(&replies).into_iter().rfind(is_model).unwrap_or_default());
    let model = &model["configurations"][0];

    let mut answer = Answer::default();
    let (mut libraries, mut programs, mut seen) = (String::new(), String::new(), BTreeSet::new());
    for target in items(&model["targets"]).iter().map(reply) {
        let (name, folder) = (string(&target["name"]), string(&target["folder"]["name"]));
        if name.starts_with(CALLER) {
            if paths::ships(&shell.project, &Path::new(folder).join("any")) {
                add_caller(&mut answer, &target, &shell.project.join(BUILD_FOLDER));
            }
            continue;
        }
        let sources = items(&target["sources"]).iter();
        let sources = sources.map(|source| resolve(&shell.project, string(&source["path"])));
        let sources = BTreeSet::from_iter(sources.filter(|file| !paths::is_header(file)));
        let ships = |file: &PathBuf| paths::ships(&shell.project, file);
        let (list, is_wanted) = match string(&target["type"]) {
            "EXECUTABLE" => (&mut programs, sources.iter().all(ships)),
            "STATIC_LIBRARY" | "SHARED_LIBRARY" => (&mut libraries, sources.iter().any(ships)),
            _ => continue,
        };
        // A library is often defined twice, as a static and as a shared one.
        if is_wanted && folder != "stakeout-optional" && seen.insert(sources) {
            *list += &format!(" {}", shell_word(name));
        }
    }
    for directory in items(&model["directories"]).iter().map(reply) {
        let installed = items(&directory["installers"]).iter().flat_map(|one| items(&one["paths"]));
        let installed = installed.map(|path| path.as_str().unwrap_or(string(&path["from"])));
        let installed = installed.map(|path| resolve(&shell.project, path));
        let inside = installed.filter(|path| path.starts_with(shell.root));
        answer.headers.extend(inside.flat_map(|path| paths::files_in(&path)));
    }

    answer.steps = vec![format!("rm -rf {BUILD_FOLDER}"), configure];
    let line = |targets| format!("cmake --build {BUILD_FOLDER} -j {} --target{targets}", cores());
    if !libraries.is_empty() {
        shell.check("the build", &shell.run_recorded(&line(&libraries))?)?;
        answer.steps.push(line(&libraries));
    }
    if !programs.is_empty() {
        let keep_going = compilers::find("ninja", shell.sandbox).map_or("-k", |_| "-k 0");
        let line = format!("{} -- {keep_going}", line(&programs));
        answer.failure = Some(shell.run_recorded(&line)?).filter(|run| !run.succeeded());
        answer.steps.extend(libraries.is_empty().then(|| line + " || true"));
    }
    Ok(answer)
}

/// Takes the flags and libraries from one of the programs that `callers.cmake` adds.
fn add_caller(answer: &mut Answer, target: &Value, folder: &Path) {
    let words = |fragments: &Value| {
        let split = |one: &Value| shlex::split(string(&one["fragment"])).unwrap_or_default();
        record::normalise(folder, items(fragments).iter().flat_map(split))
    };
    let (group, flags) = (&target["compileGroups"][0], answer.caller_flags.get_or_insert_default());
    flags.extend(items(&group["includes"]).iter().map(|one| format!("-I{}", string(&one["path"]))));
    flags
        .extend(items(&group["defines"]).iter().map(|one| format!("-D{}", string(&one["define"]))));
    flags.extend(record::meaningful(&words(&group["compileCommandFragments"])));
    answer.links.extend(record::links(folder, &words(&target["link"]["commandFragments"])));
}

pub fn test(shell: &Shell) -> Result<TestResults> {
    shell.run(&configure_line(shell))?;
    let line = format!(
        "{}{}\ncd {BUILD_FOLDER}\ncmake --build . -j {}\nctest",
        configure_line(shell),
        switches(shell, &TESTS, true),
        cores()
    );
    let run = shell.sandbox.run(&shell.job(&line).time(TEST_TIME).keep_all_output())?;
    let result = pattern(r"(?m)Test +#\d+: (.+?) \.* *(Passed|\*\*\*)");
    let tests =
        result.captures_iter(&run.stdout).map(|one| (one[1].to_owned(), &one[2] == "Passed"));
    Ok(own_tests::collect("CMake", &run, tests))
}
