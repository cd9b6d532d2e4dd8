//! The signals that ask a process to stop, and the event loop that hears them.

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct StopSignals([Signal; 3]);

impl StopSignals {
    /// Installs the handlers. From then on these signals no longer kill the process.
    pub fn listen() -> Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}

/// Runs `main` on this thread, and does not wait for blocking tasks that it leaves behind.
pub fn block_on<T>(main: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let value = runtime.block_on(main);
    runtime.shutdown_background();
    value
}
