//! Running totals for the status of ClusterQueues and LocalQueues, which each event adjusts.

use std::collections::HashMap;

use super::task::Task;
use crate::api::Key;
use crate::engine::workload::Usage;

/// What one Workload adds to its queues.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueCount {
    pub local_queue: Key,
    pub cluster_queue: Option<Key>,
    /// `None` while it waits.
    pub usage: Option<Usage>,
    /// Whether it has also passed its admission checks.
    pub admitted: bool,
}

impl QueueCount {
    pub fn queues(&self) -> impl Iterator<Item = Task> + use<> {
        let local = Task::LocalQueue(self.local_queue.clone());
        [local].into_iter().chain(self.cluster_queue.clone().map(Task::ClusterQueue))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Total {
    pub pending: u32,
    pub reserving: Share,
    pub admitted: Share,
}

#[derive(Clone, Debug, Default)]
pub struct Share {
    pub workloads: u32,
    pub usage: Usage,
}

#[derive(Default)]
pub struct Totals(HashMap<Task, Total>);

impl Totals {
    pub fn replace(&mut self, before: Option<&QueueCount>, after: Option<&QueueCount>) {
        let changes = [(after, 1, Usage::add as fn(&mut Usage, &Usage)), (before, -1, Usage::subtract)];
        for (count, step, apply) in changes.into_iter().filter_map(|(count, step, apply)| Some((count?, step, apply))) {
            for queue in count.queues() {
                let total = self.0.entry(queue.clone()).or_default();
                match &count.usage {
                    None => total.pending = total.pending.saturating_add_signed(step),
                    Some(usage) => {
                        let admitted = count.admitted.then_some(&mut total.admitted);
                        for share in [&mut total.reserving].into_iter().chain(admitted) {
                            share.workloads = share.workloads.saturating_add_signed(step);
                            apply(&mut share.usage, usage);
                        }
                    }
                }
                if total.pending + total.reserving.workloads == 0 {
                    self.0.remove(&queue);
                }
            }
        }
    }

    /// Whether any work is charged in a flavor.
    pub fn uses(&self, flavor: &str) -> bool {
        self.0.values().any(|total| total.reserving.usage.iter().any(|((held, _), _)| held.as_str() == flavor))
    }

    pub fn of(&self, queue: &Task) -> Total {
        self.0.get(queue).cloned().unwrap_or_default()
    }
}
