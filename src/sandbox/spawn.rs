//! Starting a child with limits, without copying the worker's memory.
//!
//! `std::process` can set a limit only after a fork, and that took more time than all the rest of
//! a short task. So this does what `posix_spawn` does, with one more step before the `execve`.

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use rustix::process::{Pid, WaitOptions};

const STACK_BYTES: usize = 64 << 10;

type Steps<'a> = &'a mut dyn FnMut();

/// Starts the command with only the variables that were set on it, and with `streams` as its first
/// descriptors.
///
/// # Safety
///
/// `prepare` runs in the child while that shares this process's memory. It may only make system
/// calls: no allocation, no lock and no panic.
pub unsafe fn spawn(
    command: &Command,
    streams: &[BorrowedFd],
    prepare: impl Fn() -> io::Result<()>,
) -> io::Result<Pid> {
    let program = locate(command)?;
    let folder = command.get_current_dir().map(|path| c_string([path.as_ref()])).transpose()?;
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words = words.map(|word| c_string([word])).collect::<io::Result<Vec<_>>>()?;
    let variables =
        command.get_envs().filter_map(|(name, value)| Some(c_string([name, "=".as_ref(), value?])));
    let variables = variables.collect::<io::Result<Vec<_>>>()?;
    let (argv, envp) = (pointers(&words), pointers(&variables));

    let become_program = || {
        // Reset the signals: Rust ignores SIGPIPE, and the worker has handlers for the other two.
        for signal in [libc::SIGPIPE, libc::SIGINT, libc::SIGTERM] {
            // SAFETY: the child has its own table of handlers.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        prepare()?;
        folder.iter().try_for_each(rustix::process::chdir)?;
        // SAFETY: the descriptors are open, and both lists end in a null and outlive the call.
        unsafe {
            if (0..).zip(streams).all(|(number, file)| libc::dup2(file.as_raw_fd(), number) >= 0) {
                libc::execve(program.as_ptr(), argv.as_ptr(), envp.as_ptr());
            }
        }
        Err(io::Error::last_os_error())
    };
    let mut started = Ok(());
    // SAFETY: the closure makes only system calls, as the caller promises of `prepare`.
    let child = unsafe { in_child(0, &mut || started = become_program()) }?;
    if started.is_err() {
        wait(child)?;
    }
    started.map(|()| child)
}

/// Runs `steps` in a child that shares this process's memory, and returns when the child exits or execs.
///
/// # Safety
///
/// As for `prepare` in [`spawn`].
pub unsafe fn in_child(also_shared: c_int, mut steps: Steps) -> io::Result<Pid> {
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD | also_shared;
    // SAFETY: this thread sleeps until the child has left the stack and the closure, by exec or exit.
    let child = unsafe {
        libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut steps).cast())
    };
    Pid::from_raw(child.max(0)).ok_or_else(io::Error::last_os_error)
}

/// Reaps a child, and returns its status as a shell reports it.
pub fn wait(child: Pid) -> io::Result<i32> {
    let ended =
        rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()))?;
    let status = ended.and_then(|(_, status)| {
        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
    });
    Ok(status.unwrap_or(-1))
}

extern "C" fn enter(steps: *mut c_void) -> c_int {
    // SAFETY: `in_child` passes a pointer to this type, and does not use it meanwhile.
    unsafe { (*steps.cast::<Steps>())() };
    127
}

/// Finds the command's program. A bare name is looked for on the command's own PATH.
fn locate(command: &Command) -> io::Result<CString> {
    let program = command.get_program();
    if program.as_bytes().contains(&b'/') {
        return c_string([program]);
    }
    let path = command.get_envs().find_map(|(name, value)| value.filter(|_| name == "PATH"));
    let mut files = std::env::split_paths(path.unwrap_or_default()).map(|dir| dir.join(program));
    let found = files.find(|file| file.is_file()).ok_or(ErrorKind::NotFound)?;
    c_string([found.as_ref()])
}

fn c_string<const PARTS: usize>(parts: [&OsStr; PARTS]) -> io::Result<CString> {
    Ok(CString::new(parts.map(OsStr::as_bytes).concat())?)
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    fn run(command: &mut Command, prepare: fn() -> io::Result<()>) -> io::Result<(i32, String)> {
        let (output, to_output) = io::pipe()?;
        command.env("PATH", super::super::SYSTEM_PATH);
        let child = unsafe { spawn(command, &[to_output.as_fd(); 3], prepare) }?;
        drop(to_output);
        Ok((wait(child)?, io::read_to_string(output)?))
    }

    #[test]
    fn a_child_gets_what_it_was_given_and_a_failure_to_start_is_an_error() {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"echo "$PWD $A [$HOME] $(umask)" >&2; kill -PIPE $$"#]);
        let prepare = || Ok(_ = rustix::process::umask(0o123.into()));
        let ran = run(shell.current_dir("/usr").env("A", "b=c"), prepare).unwrap();
        assert_eq!(ran, (128 + libc::SIGPIPE, "/usr b=c [] 0123\n".to_owned()));

        let failure = |command: &mut Command, prepare| run(command, prepare).unwrap_err().kind();
        assert_eq!(failure(&mut shell, || Err(ErrorKind::Other.into())), ErrorKind::Other);
        assert_eq!(failure(shell.current_dir("/no/folder"), || Ok(())), ErrorKind::NotFound);
        assert_eq!(failure(shell.env("A", "a\0b"), || Ok(())), ErrorKind::InvalidInput);
        for program in ["no-such-program", "/no/such/program"] {
            assert_eq!(failure(&mut Command::new(program), || Ok(())), ErrorKind::NotFound);
        }
    }
}
