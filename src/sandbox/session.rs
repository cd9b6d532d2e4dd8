//! A running job with which stakeout exchanges lines of text, through a socket that is its descriptor 3.

use std::io::{BufRead, BufReader, Read, Take, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{Finished, Job, MIB, Sandbox};
use crate::base::cancel::Cancel;

/// The limit on all the lines that answer one message.
const LARGEST_ANSWER: u64 = 64 * MIB;
/// How long a job may take to exit after it has closed its socket.
const TIME_TO_EXIT: Duration = Duration::from_secs(5);

/// The job is stopped when this is dropped.
pub struct Session {
    socket: Take<BufReader<UnixStream>>,
    /// When the answer to the last message must be complete.
    until: Instant,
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
        Ok(Session { socket: BufReader::new(socket).take(0), until: Instant::now(), stop, ending })
    }
}

impl Session {
    /// Sends one line, and gives the job `time` to answer it. If that cannot be done, the next
    /// [`Self::receive`] fails.
    pub fn send(&mut self, line: &str, time: Duration) {
        self.until = Instant::now() + time;
        self.socket.set_limit(LARGEST_ANSWER);
        let mut socket = self.socket.get_ref().get_ref();
        socket.set_write_timeout(Some(time)).ok();
        socket.write_all(format!("{line}\n").as_bytes()).ok();
    }

    /// The next line of the answer. `None` if the job has ended, or its answer is too late or too large.
    pub fn receive(&mut self) -> Option<String> {
        let (mut line, left) = (Vec::new(), self.until.saturating_duration_since(Instant::now()));
        // A timeout of zero is an error.
        let timed = self.socket.get_ref().get_ref().set_read_timeout(Some(left));
        match timed.and_then(|()| self.socket.read_until(b'\n', &mut line)) {
            Ok(_) if line.pop() == Some(b'\n') => {
                return Some(String::from_utf8_lossy(&line).into());
            }
            Err(error) if error.kind() != std::io::ErrorKind::ConnectionReset => self.stop.cancel(),
            _ => {}
        }
        None
    }

    /// Closes the socket, and waits for the job to end.
    pub fn finish(&self) -> Result<Finished> {
        self.socket.get_ref().get_ref().shutdown(Shutdown::Both).ok();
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
fn a_job_answers_until_it_ends_falls_silent_or_says_too_much() {
    use super::{End, SandboxKind};

    let folder = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::new(SandboxKind::Bwrap, folder.path(), Vec::new()).unwrap();
    let long = Duration::from_mins(1);
    let start = |ending: &str| {
        let script = format!(r#"read -r line <&3; echo "$line$line" >&3; {ending}"#);
        let job = Job::new("sh", folder.path(), long).args(["-c", &script]);
        let mut session = sandbox.start_session(job).unwrap();
        session.send("ab", long);
        assert_eq!(session.receive().unwrap(), "abab");
        session
    };
    let mut session = start("printf cut >&3; exit 7");
    assert_eq!(session.receive(), None);
    assert_eq!(session.finish().unwrap().end, End::Exited(7));
    let mut session = start("sleep 100");
    session.send("", Duration::from_millis(10));
    assert_eq!(session.receive(), None);
    assert_eq!(session.finish().unwrap().end, End::TimedOut);
    let mut session = start("cat /dev/zero >&3");
    assert_eq!(session.receive(), None);
    assert!(!session.finish().unwrap().succeeded());
}
