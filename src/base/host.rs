//! Runs the user's own tools outside the sandbox, for steps that execute none of the target's code.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use rustix::process::{Pid, Signal};

use super::linux::{self, memory_file};
use super::text;

const LONGEST_STDERR: usize = 2000;

/// Finds a program on the user's PATH, and resolves its symlinks.
pub fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let mut files = std::env::split_paths(&path).map(|folder| folder.join(program));
    files.find(|file| file.is_absolute() && file.is_file())?.canonicalize().ok()
}

/// Returns the command's standard output, or an error that quotes its standard error.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let done =
        command.stdin(Stdio::null()).output().map_err(|cause| spawn_error(command, &cause))?;
    if !done.status.success() {
        bail!("{}", text::clip(String::from_utf8_lossy(&done.stderr).trim(), LONGEST_STDERR));
    }
    Ok(done.stdout)
}

fn spawn_error(command: &Command, cause: &std::io::Error) -> anyhow::Error {
    let program = command.get_program().to_string_lossy().into_owned();
    match cause.kind() {
        ErrorKind::NotFound => anyhow!(MissingTool(program)),
        _ => anyhow!("cannot start {program}: {cause}"),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is not installed, or not on PATH")]
pub struct MissingTool(pub String);

pub struct CommandOutput {
    pub succeeded: bool,
    /// Whether the command was killed because it printed nothing for too long.
    pub hit_idle_timeout: bool,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    pub fn stdout_if_successful(self) -> Result<String> {
        if !self.succeeded {
            bail!("{}", text::clip(self.stderr.trim(), LONGEST_STDERR));
        }
        Ok(self.stdout)
    }
}

/// Runs a command with no terminal, so that it can neither prompt nor receive a Ctrl-C.
pub fn unattended(
    command: &mut Command,
    input: impl Into<Stdio>,
    longest_silence: Duration,
) -> Result<CommandOutput> {
    // Output goes to files, because a shared ssh connection would keep a pipe open after the command ends.
    let (stdout, stderr) = (memory_file(b"")?, memory_file(b"")?);
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.stdin(input).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut child = command.spawn().map_err(|cause| spawn_error(command, &cause))?;
    let leader = Pid::from_child(&child);
    let ends_within_a_second = linux::exit_watch(leader)?;

    // Seconds are counted, not read from a clock, so that a suspend is not taken for silence.
    let (mut printed, mut silent_seconds) = (0, 0);
    while !ends_within_a_second()? {
        let length = stdout.metadata()?.len() + stderr.metadata()?.len();
        silent_seconds = if length > printed { 0 } else { silent_seconds + 1 };
        printed = length;
        if silent_seconds >= longest_silence.as_secs() {
            // On SIGTERM git removes its lock files.
            rustix::process::kill_process_group(leader, Signal::TERM).ok();
            ends_within_a_second()?;
            rustix::process::kill_process_group(leader, Signal::KILL).ok();
            break;
        }
    }
    let read = |mut file: File| -> std::io::Result<String> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(CommandOutput {
        succeeded: child.wait()?.success(),
        hit_idle_timeout: silent_seconds >= longest_silence.as_secs(),
        stdout: read(stdout)?,
        stderr: read(stderr)?,
    })
}

/// A git command that ignores the repository variables which are set when a git hook starts stakeout.
pub fn git() -> Command {
    let mut git = Command::new("git");
    // A repository's own configuration can name a program for git to run as `core.fsmonitor`.
    git.args(["-c", "core.fsmonitor=false"]).env("LC_ALL", "C");
    for variable in [
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_QUARANTINE_PATH",
    ] {
        git.env_remove(variable);
    }
    git
}

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn user_id() -> u32 {
    rustix::process::getuid().as_raw()
}

/// Runs two closures in parallel, and returns both results.
pub fn both<A: Send, B>(one: impl FnOnce() -> A + Send, other: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|threads| {
        let (one, other) = (threads.spawn(one), other());
        (one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), other)
    })
}
