//! A running job with which stakeout exchanges lines of text, through a socket that is its descriptor 3.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Finished, Job, MIB, Sandbox};
use crate::base::cancel::Cancel;

const LONGEST_LINE: u64 = 64 * MIB;
/// How long a job may take to exit after it has closed its socket.
const TIME_TO_EXIT: Duration = Duration::from_secs(5);

/// The job is stopped when this is dropped.
pub struct Session {
    socket: BufReader<UnixStream>,
    stop: Cancel,
    ending: Receiver<Result<Finished>>,
}

impl Sandbox {
    /// Starts a job, and supervises it on another thread.
    pub fn start_session(&self, job: Job) -> Result<Session> {
        let (socket, theirs) = UnixStream::pair()?;
        // A low descriptor could be the one that it is to become in the child.
        let theirs = rustix::io::fcntl_dupfd_cloexec(theirs, 4)?;
        let (stop, sandbox) = (Cancel::default(), self.clone());
        let job = Job { socket: Some(Arc::new(theirs)), ..job.until(&stop) };
        let (sender, ending) = mpsc::channel();
        std::thread::Builder::new().spawn(move || sender.send(sandbox.run(&job)).ok())?;
        Ok(Session { socket: BufReader::new(socket), stop, ending })
    }
}

impl Session {
    /// Sends one line. If the job has ended or does not read it in time, the next [`Self::receive`] fails.
    pub fn send(&mut self, line: &str, time: Duration) {
        let mut socket = self.socket.get_ref();
        socket.set_write_timeout(Some(time)).ok();
        socket.write_all(format!("{line}\n").as_bytes()).ok();
    }

    /// The job's next line. `None` if it has ended, or has been stopped since no line came in time.
    pub fn receive(&mut self, time: Duration) -> Option<String> {
        let mut line = Vec::new();
        self.socket.get_ref().set_read_timeout(Some(time)).ok()?;
        match self.socket.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
            Ok(_) if line.pop() == Some(b'\n') => {
                return Some(String::from_utf8_lossy(&line).into());
            }
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => self.stop.cancel(),
            _ => {}
        }
        None
    }

    /// Closes the socket, and waits for the job to end.
    pub fn finish(&self) -> Result<Finished> {
        self.socket.get_ref().shutdown(Shutdown::Both).ok();
        self.ending.recv_timeout(TIME_TO_EXIT).or_else(|_| {
            self.stop.cancel();
            self.ending.recv().context("the job's supervisor is gone")
        })?
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop.cancel();
        self.finish().ok();
    }
}

#[test]
fn a_job_answers_until_it_ends_or_falls_silent() {
    use super::{End, SandboxKind};

    let folder = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::new(SandboxKind::Bwrap, folder.path(), Vec::new()).unwrap();
    let long = Duration::from_mins(1);
    let start = |ending: &str| {
        let script = format!(r#"read -r line <&3; echo "$line$line" >&3; {ending}"#);
        let job = Job::new("sh", folder.path(), long).args(["-c", &script]);
        let mut session = sandbox.start_session(job).unwrap();
        session.send("ab", long);
        assert_eq!(session.receive(long).unwrap(), "abab");
        session
    };
    let mut session = start("printf cut >&3; exit 7");
    assert_eq!(session.receive(long), None);
    assert_eq!(session.finish().unwrap().end, End::Exited(7));
    let mut session = start("sleep 100");
    assert_eq!(session.receive(Duration::from_millis(10)), None);
    assert_eq!(session.finish().unwrap().end, End::TimedOut);
}
