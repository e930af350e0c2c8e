//! What can be told from the status that Muster wrote, when the books cannot be rebuilt.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::answers::Place;
use crate::api::kueue::QueueStatus;
use crate::api::{Object, Workload};
use crate::engine::units::{Priority, Time, WorkloadId};
use crate::engine::workload::{Charged, Rank, Usage};
use crate::state::{Cache, State, Task};

pub fn reserved(status: &QueueStatus) -> Usage {
    let lines =
        status.flavors_reservation.iter().flat_map(|flavor| flavor.resources.iter().map(move |it| (flavor, it)));
    let amounts = lines.filter_map(|(flavor, line)| {
        Some(((flavor.name.as_str().into(), line.name.as_str().into()), line.total.as_ref()?.limit().ok()?))
    });
    amounts.collect()
}

/// How many are admitted, and how many wait for quota or for admission checks.
pub fn counts(status: &QueueStatus) -> (u32, u32) {
    let [admitted, reserving, pending] =
        [status.admitted_workloads, status.reserving_workloads, status.pending_workloads]
            .map(Option::unwrap_or_default);
    (admitted, pending.saturating_add(reserving.saturating_sub(admitted)))
}

/// Why a queue admits nothing.
pub fn inactive(status: &QueueStatus) -> Option<String> {
    status.conditions.get("Active").filter(|_| !status.conditions.is_true("Active")).map(|it| it.message.clone())
}

/// Has one holder stand for all that each ClusterQueue says is reserved in it.
pub fn charge_queues(state: &mut State) {
    for (id, queue) in (1..).zip(state.cache.cluster_queues.all()) {
        let (rank, name) = (Rank::new(Priority::default(), Time::default(), WorkloadId(id)), (*queue.meta.name).into());
        state.engine.charge(Charged::new(
            rank,
            Some(name),
            Default::default(),
            rank.since,
            reserved(&queue.body.status),
        ));
    }
}

/// For those who see all Workloads.
pub fn places(cache: &Cache) -> HashMap<Task, Place> {
    let mut lines: HashMap<&str, Vec<&Object<Workload>>> = HashMap::new();
    for object in cache.workloads.all() {
        let Workload { spec, status } = &object.body;
        let local = cache.local_queue_of(object);
        if let Some(local) =
            local.filter(|_| spec.is_active() && status.reservation().is_none() && !status.is_finished())
        {
            lines.entry(&local.body.spec.cluster_queue).or_default().push(object);
        }
    }
    let mut places = HashMap::new();
    for mut line in lines.into_values() {
        line.sort_by_key(|it| (Reverse(it.body.spec.priority.unwrap_or(0)), it.meta.creation_timestamp, it.arrival));
        places.extend(
            line.iter().enumerate().map(|(at, it)| {
                (Task::Workload(it.meta.key()), Place { position: at + 1, of: line.len(), exact: false })
            }),
        );
    }
    places
}
