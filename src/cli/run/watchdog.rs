//! Notices that the operator's thread is stuck in one turn, which the Lease and the probes, on another thread, cannot.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

/// Ticks are counted and no clock is read, so a process that was frozen as a whole does not look stuck.
const TICKS_IN_A_LEASE: u32 = 4;
/// After so many leases the replica makes way. A successor begins with the longest turn of all, so it is not done lightly.
pub const LEASES: u32 = 4;

/// Counts the ticks in which the thread has run nothing.
#[derive(Clone, Default)]
pub struct Watchdog(watch::Sender<u32>);

impl Watchdog {
    /// To be run on the thread that is watched. It never returns.
    pub async fn feed(&self, lease: Duration) {
        loop {
            self.reset();
            sleep(lease / TICKS_IN_A_LEASE).await;
        }
    }

    pub fn reset(&self) {
        self.0.send_replace(0);
    }

    /// To be run on another. It returns when it is time to make way.
    pub async fn starved(&self, lease: Duration) {
        while *self.0.borrow() < LEASES * TICKS_IN_A_LEASE {
            sleep(lease / TICKS_IN_A_LEASE).await;
            self.0.send_modify(|missed| *missed += 1);
        }
    }

    /// Whether the thread has run nothing for a whole lease.
    pub fn is_stuck(&self) -> bool {
        *self.0.borrow() > TICKS_IN_A_LEASE
    }

    /// Returns once that is so.
    pub async fn stuck(&self) {
        _ = self.0.subscribe().wait_for(|missed| *missed > TICKS_IN_A_LEASE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_starves_only_once_it_is_no_longer_fed() {
        let (watchdog, lease) = (Watchdog::default(), Duration::from_millis(8));
        tokio::select! {
            () = watchdog.feed(lease) => unreachable!(),
            () = watchdog.starved(lease) => panic!("it starved while it was fed"),
            () = watchdog.stuck() => panic!("it looked stuck while it was fed"),
            () = sleep(lease * 16) => {}
        }
        tokio::time::timeout(Duration::from_secs(90), watchdog.starved(lease)).await.unwrap();
        assert!(watchdog.is_stuck());
    }
}
