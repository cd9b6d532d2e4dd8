//! A private loopback that several jobs share, while they share nothing else.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{SandboxKind, bwrap, spawn};

/// The state code of a listening socket in each table of `/proc/net`.
const LISTENING_STATES: [(&str, &str); 4] =
    [("tcp", "0A"), ("tcp6", "0A"), ("udp", "07"), ("udp6", "07")];

/// A private network namespace, or the machine's own network when there is no sandbox.
#[derive(Debug)]
pub struct Network(Option<Namespaces>);

#[derive(Debug)]
struct Namespaces {
    /// An idle process that keeps the namespaces alive. It exits when its standard input is closed.
    holder: Child,
    in_proc: String,
    user: File,
    net: File,
}

impl Network {
    pub(super) fn new(kind: SandboxKind) -> Result<Self> {
        if kind == SandboxKind::None {
            return Ok(Self(None));
        }
        let mut command = Command::new(bwrap::locate()?);
        command.args(["--unshare-user", "--unshare-net", "--ro-bind", "/", "/"]);
        command.args(["/bin/sh", "-c", "echo $$; read -r end"]).env_clear();
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let said = BufReader::new(holder.stdout.take().context("it has a pipe")?).lines().next();
        let in_proc = format!("/proc/{}", said.context("cannot make a private network")??);
        let open = |name: &str| File::open(format!("{in_proc}/ns/{name}"));
        Ok(Self(Some(Namespaces { user: open("user")?, net: open("net")?, holder, in_proc })))
    }

    /// Moves the caller into the network. This makes only system calls, so a child can do it before `exec`.
    pub(super) fn enter(&self) -> io::Result<()> {
        let Some(Namespaces { user, net, .. }) = &self.0 else { return Ok(()) };
        move_into_link_name_space(user.as_fd(), Some(LinkNameSpaceType::User))?;
        Ok(move_into_link_name_space(net.as_fd(), Some(LinkNameSpaceType::Network))?)
    }

    /// Opens a listening socket for this process on the network's loopback.
    pub fn listen(&self) -> Result<TcpListener> {
        let mut made = Err(io::ErrorKind::Interrupted.into());
        let make = || -> io::Result<_> {
            self.enter()?;
            Ok(rustix::net::socket_with(
                AddressFamily::INET,
                SocketType::STREAM,
                SocketFlags::CLOEXEC,
                None,
            )?)
        };
        // A multithreaded process cannot enter the namespaces, so a child creates the socket there.
        // SAFETY: `make` makes only system calls.
        spawn::wait(unsafe { spawn::in_child(libc::CLONE_FILES, &mut || made = make()) }?)?;
        let socket = made.context("cannot open a port in the sandbox")?;
        rustix::net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0))?;
        rustix::net::listen(&socket, 16)?;
        Ok(socket.into())
    }

    pub fn free_port(&self) -> Result<u16> {
        Ok(match self.0 {
            Some(_) => 18080,
            None => TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port(),
        })
    }

    /// Whether something listens on `port`. This does not connect, since a service may take that for a request.
    pub fn has_listener(&self, port: u16) -> bool {
        let process = self.0.as_ref().map_or("/proc/self", |held| &held.in_proc);
        LISTENING_STATES.iter().any(|(table, waiting)| {
            let sockets = fs::read_to_string(format!("{process}/net/{table}")).unwrap_or_default();
            sockets.lines().any(|socket| {
                matches!(socket.split_whitespace().collect::<Vec<_>>()[..], [_, local, _, state, ..]
                    if local.ends_with(&format!(":{port:04X}")) && state == *waiting)
            })
        })
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        self.holder.wait().ok();
    }
}
