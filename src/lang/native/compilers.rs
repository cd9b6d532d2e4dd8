//! Wrappers for the C compilers, through which any build takes extra flags and records what it compiles.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;

use crate::base::files;
use crate::base::text::shell_word;
use crate::sandbox::{Job, SYSTEM_PATH, Sandbox};
use crate::toolchain::{Blocked, built};

pub const NAMES: [&str; 6] = ["cc", "c++", "gcc", "g++", "clang", "clang++"];
pub const ARCHIVERS: [&str; 3] = ["ar", "gcc-ar", "llvm-ar"];
pub const SANITIZER_FLAGS: &str = "-g -fsanitize=address -fno-omit-frame-pointer";
pub const DEBUG_FLAGS: &str = "-g -O0 -UNDEBUG";
/// The variable that names a folder in which the wrappers record each command. A record has the exit status,
/// the working folder, the tool, the number of arguments and the arguments, each followed by a NUL.
pub const RECORD: &str = "STAKEOUT_RECORD";

/// The folders in which a job looks for programs, in search order.
fn program_folders(tools: &[PathBuf]) -> Vec<PathBuf> {
    let given = tools.iter().map(|tool| match tool.parent() {
        Some(folder) if tool.is_file() => folder.to_owned(),
        _ => Some(tool.join("bin")).filter(|folder| folder.is_dir()).unwrap_or(tool.clone()),
    });
    given.chain(std::env::split_paths(SYSTEM_PATH)).collect()
}

/// Finds a program as a job that has the user's tools would.
pub fn find(name: &str, sandbox: &Sandbox) -> Option<PathBuf> {
    let folders = program_folders(sandbox.tools());
    folders.iter().map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// Fails with the name of the first of these programs that is not installed.
pub fn require(names: &[impl AsRef<str>], sandbox: &Sandbox) -> Result<()> {
    match names.iter().map(AsRef::as_ref).find(|name| find(name, sandbox).is_none()) {
        Some(missing) => Err(Blocked::toolchain_missing(format!(
            "the target needs `{missing}`; install it, or give its folder with --tool"
        ))),
        None => Ok(()),
    }
}

pub fn with_tools(job: Job, tools: &[PathBuf]) -> Job {
    let job = tools.iter().fold(job, |job, tool| job.read(tool));
    program_folders(tools)[..tools.len()].iter().rfold(job, |job, folder| job.search_first(folder))
}

/// Returns a folder of wrapper scripts for the C compilers, so that any Makefile compiles with `flags`.
pub fn wrappers(flags: &str, sandbox: &Sandbox) -> Result<PathBuf> {
    let numbered = NAMES.iter().flat_map(|name| (5..40).map(move |at| format!("{name}-{at}")));
    let compilers = NAMES.into_iter().chain(["c89", "c99"]).map(String::from).chain(numbered);
    let tools = compilers.map(|name| (name, flags)).chain(ARCHIVERS.map(|name| (name.into(), "")));
    let scripts = tools.filter_map(|(name, flags)| {
        let command = format!("{} \"$@\" {flags}", shell_word(find(&name, sandbox)?.to_str()?));
        let script = format!(
            "#!/bin/sh\n[ -n \"${RECORD}\" ] || exec {command}\n{RECORD}= {command}\nstatus=$?\n\
             printf '%s\\0' \"$status\" \"$PWD\" {name} \"$#\" \"$@\" >>\"${RECORD}/$$\"\n\
             exit \"$status\"\n"
        );
        Some((name, script))
    });
    let scripts: Vec<(String, String)> = scripts.collect();
    built::cached("compilers", &[flags, &format!("{scripts:?}")], sandbox, |folder| {
        scripts.iter().try_for_each(|(name, script)| {
            files::write(&folder.join(name), script)?;
            Ok(fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755))?)
        })
    })
}
