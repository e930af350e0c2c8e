//! What fair sharing and a QueuePolicy ask of a Workload: its times, its limit and its past.
//!
//! All of it is read from the objects, so timers survive a restart. Their times are rounded down to
//! a second, so a second is added wherever a wait must not be cut short.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::observed::Observed;
use super::transitions::{Edit, out_of_time_at};
use crate::api::keys;
use crate::api::kueue::Workload;
use crate::api::kueue::conditions::{ADMITTED, PREEMPTED, QUOTA_RESERVED};
use crate::api::meta::Object;
use crate::api::queue_policy::{Backfill, TIME_LIMIT};
use crate::controller::owner::{Owner, task_of};
use crate::controller::policies::account_name;
use crate::controller::step::Task;
use crate::controller::world::World;
use crate::engine::units::{LocalQueueName, Time};
use crate::engine::workload::{Run, Shape};

const ROUNDING: Duration = Duration::from_secs(1);
/// From the decision to admit until the rounded time from which a limit counts.
const STARTING: Duration = Duration::from_secs(2);
/// A Job's own deadline counts from a little later, and should be the one to end it.
const JOB_LAG: u32 = 2;
const LIMIT_WORDS: &str = " seconds from its admission";

pub fn grace(workload: &Workload) -> Duration {
    let graces = workload.spec.pod_sets.iter().filter_map(|set| Some(set.template.0.as_ref().ok()?.needs.grace));
    graces.max().unwrap_or_default()
}

/// The seconds that it may run from its next or present admission, by what it declares now.
pub fn declared(observed: &Observed) -> Option<u32> {
    let Workload { spec, status } = &observed.object.body;
    let used = status.accumulated_past_execution_time_seconds.unwrap_or(0);
    let deadline = observed.owner.as_ref().and_then(|owner| owner.deadline_seconds);
    let left = spec.maximum_execution_time_seconds.map(|most| most.saturating_sub(used));
    left.into_iter().chain(deadline.map(|seconds| seconds.saturating_add(JOB_LAG))).min()
}

/// The limit that it was admitted with. Stored objects carry this text, so later versions must go on reading it.
pub fn pinned_limit(workload: &Workload) -> Option<u32> {
    workload.status.conditions.holding(TIME_LIMIT)?.message.strip_suffix(LIMIT_WORDS)?.parse().ok()
}

impl Edit {
    /// Backfill counts on a limit, which its owner could otherwise raise once it runs.
    fn pin_limit(&mut self, seconds: Option<u64>) {
        if let Some(seconds) = seconds.filter(|_| !self.status.conditions.holds(TIME_LIMIT)) {
            self.set(TIME_LIMIT, true, "Backfill", &format!("{seconds}{LIMIT_WORDS}"));
        }
    }

    pub fn pin_admitted_limit(&mut self, workload: &Workload, shape: &Shape) {
        self.pin_limit(shape.limit.map(|limit| limit.saturating_sub(grace(workload) + STARTING).as_secs()));
    }

    /// For work that was admitted before its queue had backfill, or through admission checks. It goes with the backfill.
    pub fn pin_running_limit(&mut self, world: &World, observed: &Observed) {
        let queue = observed.object.body.status.reservation().map(|admission| &admission.cluster_queue);
        if queue.is_some_and(|queue| world.cache.policy(queue).backfill == Backfill::Reserve) {
            self.pin_limit(declared(observed).map(u64::from));
        } else {
            self.status.conditions.remove(TIME_LIMIT);
        }
    }
}

fn account(world: &World, object: &Object<Workload>, cluster_queue: &str) -> Option<LocalQueueName> {
    let door = || account_name(&object.meta.key().sibling(&object.body.spec.queue_name));
    world.cache.is_usage_based(cluster_queue).then(door)
}

/// A pod that has a controller comes back from an eviction as a new pod without a past, so each counts as preempted.
fn was_preempted(observed: &Observed) -> bool {
    let mut evictions = observed.object.body.status.scheduling_stats.iter().flat_map(|stats| &stats.evictions);
    let is_replica =
        |owner: &Owner| owner.meta.controller.is_some() && matches!(task_of(observed.object), Some(Task::Pod(_)));
    evictions.any(|eviction| eviction.reason == PREEMPTED) || observed.owner.as_ref().is_some_and(is_replica)
}

/// Adds to the shape of waiting work only what its queue goes by, since each part splits lines.
pub fn complete(world: &World, observed: &Observed, cluster_queue: &str, shape: &mut Shape) {
    let (cache, workload) = (&world.cache, &observed.object.body);
    shape.local_queue = account(world, observed.object, cluster_queue);
    shape.was_preempted = was_preempted(observed);
    // Admission checks hold quota for as long as they like before any limit begins to count.
    let is_checked = || cache.cluster_queues.named(cluster_queue).is_some_and(|it| it.body.spec.checks().count() > 0);
    if cache.policy(cluster_queue).backfill == Backfill::Reserve && !is_checked() {
        shape.limit =
            declared(observed).map(|seconds| Duration::from_secs(seconds.into()) + grace(workload) + STARTING);
    }
}

pub fn waiting_since(object: &Object<Workload>) -> Time {
    let status = &object.body.status;
    let requeued = status.conditions.get(QUOTA_RESERVED).filter(|_| status.is_evicted());
    requeued.map_or(object.meta.creation_timestamp, |condition| condition.last_transition_time).time() + ROUNDING
}

/// For a Workload whose reservation the API shows.
pub fn run(world: &World, observed: &Observed) -> Run {
    let (object, owner) = (observed.object, observed.owner.as_ref());
    let status = &object.body.status;
    let stated = owner.map(|owner| owner.meta).into_iter().chain([&object.meta]);
    let checkpoint = stated.filter_map(|meta| meta.annotations.get(keys::LAST_CHECKPOINT)?.parse::<Timestamp>().ok());
    Run {
        started: status.conditions.holding(ADMITTED).map(|admitted| admitted.last_transition_time.time() + ROUNDING),
        ends_by: out_of_time_at(&object.body).map(|at| at + grace(&object.body)),
        checkpoint: checkpoint.max().map(|at| Time(at.as_millisecond())),
        nearly_done: owner.is_some_and(|owner| owner.nearly_done),
        was_preempted: was_preempted(observed),
        local_queue: status.reservation().and_then(|admission| account(world, object, &admission.cluster_queue)),
    }
}
