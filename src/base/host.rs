//! Runs the user's own tools outside the sandbox, for steps that execute none of the target's code.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use anyhow::{Result, anyhow, bail};

use super::text;

/// Returns the command's standard output, or an error that quotes its complaint.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().to_string_lossy().into_owned();
    let done = command.stdin(Stdio::null()).output().map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => anyhow!(MissingTool(program.clone())),
        _ => anyhow!("cannot start {program}: {cause}"),
    })?;
    if !done.status.success() {
        bail!("{}", text::clip(String::from_utf8_lossy(&done.stderr).trim(), 2000));
    }
    Ok(done.stdout)
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is not installed, or not on PATH")]
pub struct MissingTool(pub String);

/// A git command that ignores the repository of a hook that may have started stakeout.
pub fn git() -> Command {
    let mut git = Command::new("git");
    // A repository's own configuration can name a program for git to run as its monitor.
    git.args(["-c", "core.fsmonitor=false"]).env("LC_ALL", "C");
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"] {
        git.env_remove(variable);
    }
    git
}

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
