//! `stakeout check` inside a sandbox. The agent sends a reproducer or a suite to its worker, which runs it.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{TaskTarget, set_up, suite};
use crate::base::cancel::Cancel;
use crate::base::files::{self, Scratch};
use crate::base::linux;
use crate::gate::{self, Revision};
use crate::record::{Files, Id, Reproducer};
use crate::sandbox::{Job, MIB, Sandbox};

/// The environment variable that holds the agent's token and the socket's folder, separated by a colon.
pub const VARIABLE: &str = "STAKEOUT_CHECK";
const SOCKET: &str = "gate.sock";
/// JSON takes up to four characters for each byte of a reproducer.
const LARGEST_MESSAGE: u64 = 17 * MIB;
const MOST_CALLERS: usize = 32;
const READING_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum CheckKind {
    /// The answer is a gate's report.
    Gate,
    /// The answer is a [`suite::Report`].
    Suite,
    /// The files are a set-up task's, and the answer is a gate's report.
    Recipe,
}

#[derive(Serialize, Deserialize)]
struct CheckRequest {
    grant: String,
    kind: CheckKind,
    files: Files,
}

struct Client {
    task: Id,
    sandbox: Sandbox,
    target: TaskTarget,
    /// Limits each agent to one gate run at a time.
    turn: Mutex<()>,
}

type Clients = Arc<Mutex<HashMap<String, Arc<Client>>>>;

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Answers the check requests of all of a worker's agents.
/// Its server starts when the first agent is admitted.
#[derive(Default)]
pub struct Checker(Mutex<Option<Arc<CheckServer>>>);

struct CheckServer {
    /// Holds the socket, and a link to this program.
    folder: Scratch,
    program: PathBuf,
    clients: Clients,
}

/// One agent's permission to send check requests. Dropping it cancels the agent's gate runs.
pub struct CheckGrant {
    number: String,
    server: Arc<CheckServer>,
    cancel: Cancel,
}

impl Checker {
    pub fn admit(&self, sandbox: &Sandbox, target: TaskTarget, task: Id) -> Result<CheckGrant> {
        let server = match &mut *lock(&self.0) {
            Some(server) => server.clone(),
            none => none.insert(Arc::new(CheckServer::open(sandbox)?)).clone(),
        };
        let (number, cancel) = (format!("{:032x}", fastrand::u128(..)), Cancel::default());
        let client =
            Client { task, sandbox: sandbox.cancelled_by(&cancel), target, turn: Mutex::default() };
        lock(&server.clients).insert(number.clone(), Arc::new(client));
        Ok(CheckGrant { number, server, cancel })
    }
}

impl CheckServer {
    fn open(sandbox: &Sandbox) -> Result<Self> {
        let (folder, program) = (sandbox.scratch()?, std::env::current_exe()?);
        std::os::unix::fs::symlink(&program, folder.path().join("stakeout"))?;
        let listener = at_socket(folder.path(), UnixListener::bind)?;
        let clients = Clients::default();
        let shared = clients.clone();
        std::thread::spawn(move || {
            let callers = Arc::new(());
            for caller in listener.incoming().flatten() {
                let (clients, seat) = (shared.clone(), callers.clone());
                if Arc::strong_count(&callers) <= MOST_CALLERS {
                    std::thread::spawn(move || {
                        let answer = answer(&caller, &clients).map_err(|why| format!("{why:#}"));
                        // The agent may have disconnected.
                        send(&caller, &answer).ok();
                        drop(seat);
                    });
                }
            }
        });
        Ok(Self { folder, program, clients })
    }
}

impl CheckGrant {
    pub fn equip(&self, job: Job) -> Job {
        let CheckServer { folder, program, .. } = &*self.server;
        let value = [self.number.as_ref(), folder.path().as_os_str()].join(":".as_ref());
        let job = job.read(folder.path()).search_first(folder.path()).env(VARIABLE, value);
        // An upgrade may have removed the running executable.
        if program.exists() { job.read(program) } else { job }
    }
}

impl Drop for CheckGrant {
    fn drop(&mut self) {
        lock(&self.server.clients).remove(&self.number);
        self.cancel.cancel();
    }
}

fn answer(caller: &UnixStream, clients: &Clients) -> Result<Value> {
    caller.set_read_timeout(Some(READING_TIME))?;
    let CheckRequest { grant, kind, files } = receive(caller)?;
    let client = lock(clients).get(&grant).cloned().context("this task has ended")?;
    gate::check_contents(&files)?;
    let _turn = lock(&client.turn);
    kind.run(files, client.task, || Ok((client.sandbox.clone(), client.target.clone())))
}

impl CheckKind {
    /// Runs the gate or the suite on `files`. `open` gives the sandbox and the target.
    pub fn run(
        self,
        files: Files,
        task: Id,
        open: impl FnOnce() -> Result<(Sandbox, TaskTarget)>,
    ) -> Result<Value> {
        Ok(match self {
            Self::Gate => {
                let reproducer = Reproducer::parse(files, "repro")?;
                json!(gate::run(&reproducer, Revision::Own, || {
                    let (sandbox, target) = open()?;
                    let project = target.projects.open_for(&reproducer.spec, sandbox.cancel())?;
                    Ok((sandbox, project))
                })?)
            }
            Self::Recipe => {
                let (sandbox, target) = open()?;
                json!(set_up::judge(files, &sandbox, &target.projects)?)
            }
            Self::Suite => {
                let (sandbox, target) = open()?;
                json!(suite::run(&files, &sandbox, &*target.open(&sandbox)?, task)?)
            }
        })
    }
}

/// Sends a check request to the worker, and returns its answer. `address` is the value of [`VARIABLE`].
pub fn ask(address: &str, kind: CheckKind, files: Files) -> Result<Value> {
    let (grant, folder) = address.split_once(':').context("$STAKEOUT_CHECK has been changed")?;
    let worker = at_socket(Path::new(folder), UnixStream::connect).context("the worker is gone")?;
    send(&worker, &CheckRequest { grant: grant.to_owned(), kind, files })?;
    let answer: Result<Value, String> =
        receive(&worker).context("the worker is too busy to answer; try again")?;
    answer.map_err(|why| anyhow!(why))
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> Result<()> {
    stream.write_all(&serde_json::to_vec(message)?)?;
    Ok(stream.shutdown(Shutdown::Write)?)
}

fn receive<T: serde::de::DeserializeOwned>(stream: &UnixStream) -> Result<T> {
    Ok(serde_json::from_slice(&files::read_limited(stream, "the message", LARGEST_MESSAGE)?)?)
}

/// Binds or connects to the socket in `folder`.
/// A socket's path is limited to 107 bytes, so the folder is named by its file descriptor.
fn at_socket<T>(folder: &Path, open: fn(PathBuf) -> std::io::Result<T>) -> Result<T> {
    let folder = File::open(folder)?;
    Ok(open(linux::short_path(&folder).join(SOCKET))?)
}
