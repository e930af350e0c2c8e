//! What every command needs of its process: a way to fail, a runtime, and the signals that stop it.

use std::io;

use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use crate::operator::watches::INBOX;

/// Enough to fill the inbox. An event takes one poll of its connection and one of its watch.
const POLLS_BETWEEN_TURNS: u32 = 4 * INBOX as u32;

/// A failure is only ever printed, as one line.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    drive(&mut Builder::new_current_thread(), command)
}

/// For a command that takes long turns over what its tasks have gathered. Tokio would poll it again after 61 polls of
/// those, which is a few events of each watch: the slower its turns, the further it would fall behind the cluster.
pub fn block_on_batches<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    drive(Builder::new_current_thread().event_interval(POLLS_BETWEEN_TURNS), command)
}

fn drive<T>(builder: &mut Builder, command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = builder.enable_all().build()?;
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

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_turn_gets_all_that_has_arrived_though_a_connection_hands_it_over_one_by_one() {
        let first_batch = block_on_batches(async {
            let ((connection, mut body), (inbox, mut inputs)) = (channel(1), channel(INBOX));
            tokio::spawn(async move { while connection.send(()).await.is_ok() {} });
            tokio::spawn(async move { while inbox.send(body.recv().await).await.is_ok() {} });
            Ok(inputs.recv_many(&mut Vec::new(), INBOX).await)
        });
        assert_eq!(first_batch.unwrap(), INBOX);
    }
}
