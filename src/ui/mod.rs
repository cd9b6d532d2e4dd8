//! The dashboard.
//! One thread serves HTTP, one watches the branch, and the calling thread reads and writes the hub.

mod actions;
mod cached_audit;
mod campaign;
mod graph;
mod guard;
mod handler;
mod message;
mod pages;
mod queue;
mod rerun;
mod server;
mod timeline;

use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;

pub use actions::User;
pub use guard::Guard;
pub use rerun::Rerun;

use crate::hub::Hub;
use handler::RequestHandler;

pub struct Setup {
    pub guard: Guard,
    pub poll: Duration,
    pub user: User,
    pub rerun: Rerun,
}

/// Calls `announce` once pages can be served, and serves until the process ends.
pub fn serve(
    hub: Hub,
    listener: TcpListener,
    setup: Setup,
    announce: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (to_handler, messages) = mpsc::channel();
    let (pulse, pulses) = tokio::sync::watch::channel(0);
    handler::watch(hub.access().clone(), setup.poll, to_handler.clone());
    server::start(
        listener,
        server::Server { guard: setup.guard, rerun: setup.rerun, to_handler, pulses },
    )?;
    RequestHandler::new(hub, setup.user, pulse).run(&messages, announce)
}
