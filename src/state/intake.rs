//! Lets new Workloads into line in the order in which they were sent.
//!
//! Workloads are created side by side, so a later one can be stored first. It must take neither the room of one that is
//! still on its way, nor its place.

use std::collections::HashMap;
use std::time::Duration;

use super::cache::Cache;
use crate::api::{Key, Meta, Stamp};
use crate::engine::units::{Priority, QueueName, Time};

/// The longest that a create holds up later work.
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// A Workload that is to be created.
#[derive(Clone, Debug)]
pub struct Newcomer {
    pub workload: Key,
    pub queue: QueueName,
    pub priority: Priority,
    /// When its owner was created, and what breaks ties within a second.
    pub seniority: (Stamp, u64),
}

struct Expected {
    newcomer: Newcomer,
    until: Time,
    /// The latest creation time among those that were sent to its queue before it.
    behind: Stamp,
}

#[derive(Default)]
pub struct Intake {
    /// Those that are on their way or held up, in the order in which they were sent.
    expected: Vec<Expected>,
    /// The times from which those count that overtook others.
    overtakers: HashMap<Key, Stamp>,
}

impl Intake {
    pub fn expect(&mut self, newcomer: Newcomer, now: Time) {
        self.expected.push(Expected { newcomer, until: now + LONGEST_DELAY, behind: Stamp::default() });
    }

    pub fn forget(&mut self, workload: &Key) {
        self.expected.retain(|expected| expected.newcomer.workload != *workload);
        self.overtakers.remove(workload);
    }

    pub fn delays(&self, workload: &Key) -> bool {
        self.expected.iter().any(|expected| expected.newcomer.workload == *workload)
    }

    /// From when a Workload's age counts. Never before its creation, or it could preempt as the older one.
    pub fn entered_at(&self, workload: &Meta) -> Stamp {
        self.overtakers.get(&workload.key()).copied().unwrap_or(workload.creation_timestamp)
    }

    /// Those that wait for no create any more.
    pub fn release(&mut self, cache: &Cache, now: Time) -> Vec<Key> {
        // For each queue so far, the highest priority that is still on its way, and the latest creation time.
        let mut queues: HashMap<QueueName, (Option<Priority>, Stamp)> = HashMap::new();
        let released = self.expected.extract_if(.., |Expected { newcomer, until, behind }| {
            let (awaited, latest) = queues.entry(newcomer.queue.clone()).or_default();
            *behind = (*behind).max(*latest);
            match cache.workloads.get(&newcomer.workload).map(|stored| stored.meta.creation_timestamp) {
                Some(created) if created < *behind => _ = self.overtakers.insert(newcomer.workload.clone(), *behind),
                Some(created) => *latest = created,
                None if now < *until => *awaited = (*awaited).max(Some(newcomer.priority)),
                None => {}
            }
            *awaited < Some(newcomer.priority)
        });
        released.map(|expected| expected.newcomer.workload).collect()
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.expected.first().map(|expected| expected.until)
    }
}
