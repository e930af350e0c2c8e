//! What every command needs of its process: a way to fail, a runtime, and the signals that stop it.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// A failure is only ever printed, as one line.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // One of its threads may be stuck.
    runtime.shutdown_background();
    outcome
}

/// Listens from now on, and gives the name of the signal.
pub fn stop_signal() -> io::Result<impl Future<Output = &'static str>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        }
    })
}
