//! Notices that the operator's thread is stuck in one turn, which the Lease and the probes, on another thread, cannot.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::time::sleep;

/// Ticks are counted and no clock is read, so a process that was frozen as a whole does not look stuck.
const TICKS: u32 = 16;

#[derive(Clone)]
pub struct Watchdog {
    tick: Duration,
    missed: Arc<AtomicU32>,
}

impl Watchdog {
    pub fn new(limit: Duration) -> Self {
        Self { tick: limit / TICKS, missed: Arc::default() }
    }

    /// To be run on the thread that is watched. It never returns.
    pub async fn feed(&self) {
        loop {
            self.missed.store(0, Ordering::Relaxed);
            sleep(self.tick).await;
        }
    }

    /// Returns once that thread has run nothing for the limit.
    pub async fn starved(&self) {
        while self.missed.fetch_add(1, Ordering::Relaxed) < TICKS {
            sleep(self.tick).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_starves_only_once_it_is_no_longer_fed() {
        let limit = Duration::from_millis(32);
        let watchdog = Watchdog::new(limit);
        tokio::select! {
            () = watchdog.feed() => unreachable!(),
            () = watchdog.starved() => panic!("it starved while it was fed"),
            () = sleep(limit * 4) => {}
        }
        tokio::time::timeout(Duration::from_secs(90), watchdog.starved()).await.unwrap();
    }
}
