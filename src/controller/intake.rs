//! Lets new Workloads into line in the order of their owners.
//!
//! Workloads are created side by side, so a later one can be stored first. It must not take the room of one that is still on its way.

use std::collections::HashSet;
use std::time::Duration;

use super::cache::Cache;
use crate::api::meta::Key;
use crate::engine::units::Time;

/// The longest that a create holds up later work.
const PATIENCE: Duration = Duration::from_secs(5);

struct Expected {
    workload: Key,
    cluster_queue: String,
    until: Time,
}

/// The Workloads that are on their way, and those that are stored behind them, in the order in which they were sent.
#[derive(Default)]
pub struct Intake(Vec<Expected>);

impl Intake {
    pub fn expect(&mut self, workload: Key, cluster_queue: String, now: Time) {
        self.0.push(Expected { workload, cluster_queue, until: now + PATIENCE });
    }

    pub fn give_up(&mut self, workload: &Key) {
        self.0.retain(|expected| expected.workload != *workload);
    }

    pub fn holds(&self, workload: &Key) -> bool {
        self.0.iter().any(|expected| expected.workload == *workload)
    }

    /// Those that have nothing ahead of them in their ClusterQueue any more.
    pub fn release(&mut self, cache: &Cache, now: Time) -> Vec<Key> {
        let mut blocked = HashSet::new();
        let released = self.0.extract_if(.., |expected| {
            if now < expected.until && cache.workloads.get(&expected.workload).is_none() {
                blocked.insert(expected.cluster_queue.clone());
            }
            !blocked.contains(&expected.cluster_queue)
        });
        released.map(|expected| expected.workload).collect()
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.0.first().map(|expected| expected.until)
    }
}
