//! Explains work to those who cannot see all that decides its fate.

use super::answers::{Explanation, WorkState};
use super::shortfalls;
use super::stored::{counts, inactive};
use super::view::View;
use super::work::as_other;
use crate::api::kueue::conditions::{EVICTED, MOVED, PREEMPTED};
use crate::api::kueue::{Admission, LocalQueue, Topology};
use crate::api::queue_policy::START_RESERVED;
use crate::api::{Body, Key, Object, Workload};
use crate::engine::explain::WhySpared;
use crate::engine::units::{Priority, WorkloadId};
use crate::engine::workload::{Rank, Waiter};
use crate::state::{Memo, Parked, Task};

pub fn withhold_verdict(answer: &mut Explanation) {
    answer.work.say(WorkState::Unknown, "PartialView", "Whether it would start depends on what you cannot see");
    answer.work.place = answer.work.place.filter(|_| answer.work.priority.is_some());
}

pub fn add_what_is_visible(view: &mut View, object: &Object<Workload>, answer: &mut Explanation) {
    if !answer.work.state.is_pending() || answer.work.state == WorkState::Checking {
        return;
    }
    let reserved = object.body.status.conditions.if_true(START_RESERVED);
    answer.work.estimated_start =
        reserved.filter(|_| view.outage.is_none()).and_then(|_| Memo::of(object).reserved_start);
    let is_unjudged = answer.work.is_unjudged;
    if is_unjudged && !answer.submitted {
        withhold_verdict(answer);
    }
    let queue_key = object.meta.key().sibling(&object.body.spec.queue_name);
    let Some(local) = view.state.cache.local_queues.get(&queue_key).cloned() else {
        if is_unjudged && view.access.sees(LocalQueue::KIND, &queue_key.namespace) {
            answer.work.parked(&Parked::LocalQueueMissing(queue_key.name.to_string()));
        }
        return;
    };
    let (queue, status) = (&local.body.spec.cluster_queue, &local.body.status);
    if let Some(why) = inactive(status).filter(|_| is_unjudged) {
        answer.work.say(
            WorkState::Waiting,
            "Suspended",
            &format!("LocalQueue {} admits nothing: {why}", queue_key.name),
        );
    }
    if !view.access.is_whole() {
        let (name, (running, waiting)) = match view.state.cache.cluster_queues.named(queue) {
            Some(whole) => (format!("ClusterQueue {queue}"), counts(&whole.body.status)),
            None => (format!("LocalQueue {}", queue_key.name), counts(status)),
        };
        answer.notes.push(format!("{name} has {running} running and {waiting} waiting"));
    }

    let sees_quota = view.sees_the_tree() && view.access.sees(Topology::KIND, "");
    let is_about_quota = matches!(&*answer.work.reason, "WaitingForQuota" | "ExceedsMaxQuota" | "NoMatchingFlavor");
    if let Some(shape) = view.demand(object).ok().filter(|_| is_unjudged || is_about_quota) {
        let full = view.state.engine.full_quota(&shape.namespace, &shape.footprint(shape.min_counts()));
        answer.notes.extend(full.map(|quota| format!("ResourceQuota {quota} has no room for all its pods now")));
        if sees_quota {
            let (engine, id) = (&mut view.state.engine, WorkloadId(0));
            let rank = Rank::new(Priority(answer.work.priority.unwrap_or(0)), view.state.now, id);
            engine.submit(Waiter { rank, queue: Some(queue.as_str().into()), shape: shape.into() });
            let rows = engine.shortfalls(id);
            answer.shortfalls = rows.iter().map(shortfalls::shortfall).collect();
            let is_too_big = rows.iter().all(|row| row.lack.as_ref().is_ok_and(|lack| lack.need > lack.most));
            let must_wait = !rows.is_empty() && (is_too_big || !engine.may_preempt(id));
            engine.remove(id);
            if answer.work.state == WorkState::Unknown && must_wait {
                let reason = if is_too_big { "ExceedsMaxQuota" } else { "WaitingForQuota" };
                answer.work.say(WorkState::Waiting, reason, "No flavor has the quota that it needs");
            } else if answer.work.state == WorkState::Unknown && !rows.is_empty() {
                answer.work.message = "It lacks quota, and whom it could preempt depends on what you cannot see".into();
            }
            answer.is_itemised =
                answer.work.state != WorkState::Unknown && (is_about_quota || must_wait) && !rows.is_empty();
        }
    }
    let is_clear = is_unjudged && !answer.work.needs.is_empty() && sees_quota && answer.shortfalls.is_empty();
    if is_clear && answer.work.state == WorkState::Unknown {
        answer.notes.insert(0, "By the status of the queues, the quota that it needs is not taken".into());
    }
    add_neighbours(view, &object.meta.key(), queue, is_about_quota || (is_unjudged && !is_clear), answer);
}

fn add_neighbours(view: &View, key: &Key, queue: &str, lacks_quota: bool, answer: &mut Explanation) {
    // Without the shortfalls, only a queue of one flavor leaves no doubt about who has what it lacks.
    let local = answer.work.local_queue.as_ref().and_then(|name| view.state.cache.local_queues.get(&key.sibling(name)));
    let has_one_flavor = local.is_some_and(|local| local.body.status.flavors_reservation.len() == 1);
    let lacked =
        Vec::from_iter(answer.shortfalls.iter().filter_map(|it| Some((it.resource.clone()?, it.flavor.clone()))));
    let is_contested = |admission: &Admission| {
        let mut held = admission.pod_set_assignments.iter().flat_map(|set| &set.flavors);
        has_one_flavor || held.any(|(resource, flavor)| lacked.iter().any(|it| (&it.0, &it.1) == (resource, flavor)))
    };
    for other in view.state.cache.workloads.all().filter(|other| !other.body.status.is_finished()) {
        let Some(admission) = other.body.status.reservation() else { continue };
        let evicted = other.body.status.conditions.if_true(EVICTED);
        let task = Task::Workload(other.meta.key());
        let shares_limit =
            answer.work.reason == "WaitingForResourceQuota" && other.meta.key().namespace == key.namespace;
        let preemptor = evicted
            .filter(|it| it.reason == PREEMPTED || it.reason == MOVED)
            .and_then(|_| view.state.cache.workload_with(&Memo::of(other).preemptor?.uid));
        if preemptor.is_some_and(|by| by.meta.key() == *key) {
            answer.victims.extend(as_other(view, &task, "still terminating".into()));
        } else if (lacks_quota && admission.cluster_queue == queue && is_contested(admission)) || shares_limit {
            let shield = match (evicted, answer.work.priority.map(|own| other.body.spec.priority.unwrap_or(0) > own)) {
                (Some(_), _) => Some(WhySpared::Stopping),
                _ if shares_limit => Some(WhySpared::ResourceQuota),
                (None, Some(true)) => Some(WhySpared::Priority),
                _ => None,
            };
            answer.holders.extend(as_other(view, &task, shield.map(|it| it.to_string()).unwrap_or_default()));
        }
    }
}
