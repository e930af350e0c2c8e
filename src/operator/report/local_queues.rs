//! The gauges of LocalQueues. Only those that exist have series, so a mistyped name makes none.

use std::collections::HashMap;
use std::sync::Arc;

use super::gauges::Gauges;
use super::registries::{Registries, labels};
use crate::api::kueue::{LocalQueue, StopPolicy};
use crate::api::{Key, Object};
use crate::engine::workload::Usage;
use crate::state::totals::Total;
use crate::state::{State, Task};

const AT_ONCE: usize = 100;

pub struct LocalQueues {
    unread: Vec<Arc<Object<LocalQueue>>>,
    /// Each with whether it is active.
    read: Vec<(Key, Total, bool)>,
}

impl LocalQueues {
    pub fn of(state: &State) -> Self {
        Self { unread: state.cache.local_queues.all().cloned().collect(), read: Vec::new() }
    }

    /// Reads some more, and returns whether there were any.
    pub fn advance(&mut self, state: &State) -> bool {
        let queues = self.unread.split_off(self.unread.len().saturating_sub(AT_ONCE));
        for queue in &queues {
            let (key, behind) = (queue.meta.key(), queue.body.spec.cluster_queue.as_str().into());
            let mut total = state.totals.of(&Task::LocalQueue(key.clone()));
            for share in [&mut total.reserving, &mut total.admitted] {
                share.usage = share.usage.filter(|slot| state.engine.quota(&behind, slot).is_some());
            }
            let is_active = queue.body.spec.stop_policy == StopPolicy::None && state.engine.inactive(&behind).is_none();
            self.read.push((key, total, is_active));
        }
        !queues.is_empty()
    }

    pub fn register(self, preempting: &HashMap<Key, u32>, to: &mut Registries) {
        let mut gauges = |name: &str, help| Gauges::new(to.kueue(), &format!("local_queue_{name}"), help);
        let status = gauges("status", "1 for whether a LocalQueue is active");
        let pending = gauges("pending_workloads", "Its waiting Workloads: active if they hold a claim");
        let reserving = gauges("reserving_active_workloads", "Its Workloads that hold quota");
        let admitted = gauges("admitted_active_workloads", "Those of them that have passed their checks");
        let reserved = gauges("resource_reservation", "The quota that its Workloads hold");
        let used = gauges("resource_usage", "The quota that its admitted Workloads hold");
        for (key, total, is_active) in self.read {
            let own = labels([("name", &key.name), ("namespace", &key.namespace)]);
            let with = |name, value| [own.clone(), labels([(name, value)])].concat();
            for (word, holds) in [("True", is_active), ("False", !is_active), ("Unknown", false)] {
                status.set(with("active", word), holds);
            }
            let claiming = preempting.get(&key).map_or(0, |count| total.pending.min(*count));
            pending.set(with("status", "active"), claiming);
            pending.set(with("status", "inadmissible"), total.pending - claiming);
            reserving.set(own.clone(), total.reserving.workloads);
            admitted.set(own.clone(), total.admitted.workloads);
            let amounts = |gauges: &Gauges, usage: &Usage| {
                for ((flavor, resource), amount) in usage.iter() {
                    let slot = labels([("flavor", flavor.as_str()), ("resource", resource.as_str())]);
                    gauges.set([own.clone(), slot].concat(), amount.as_units());
                }
            };
            amounts(&reserved, &total.reserving.usage);
            amounts(&used, &total.admitted.usage);
        }
    }
}
