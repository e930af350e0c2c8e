//! A story with two replicas of Muster that elect a leader, in place of the shared one.

use muster_e2e::Replicas;

use super::*;

/// Short enough to wait out, and long enough for a loaded machine to renew in time.
pub const SHORT_LEASE: u64 = 4;
/// It outlasts any wait of a test, so it changes hands only if it is released.
pub const STEADY_LEASE: u64 = 200;

impl Story {
    #[track_caller]
    pub fn replicas(&self, lease_seconds: u64) -> Replicas<'static> {
        self.kill_muster();
        Replicas::start(server(), &self.namespace, lease_seconds).unwrap()
    }
}
