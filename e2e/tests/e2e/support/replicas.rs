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
        // Each of these would be waited out: the Lease of an earlier story's leader, and one that is missing.
        let leases = |namespace: &str| server().client().of(LEASE, namespace);
        for old in leases("").list("").unwrap().iter().filter(|lease| lease.name() == "muster") {
            leases(old.text("/metadata/namespace")).delete("muster", &DeleteParams::default()).unwrap();
        }
        self.create(manifest(LEASE, "muster"));
        self.has_muster.set(true);
        Replicas::start(server(), &self.namespace, lease_seconds).unwrap()
    }
}
