//! What the engine should know of a Workload: that it waits, what it is charged, or nothing.

use super::charge::{charged, split_excess};
use super::observed::Observed;
use super::shape::shape;
use super::terms;
use crate::api::kueue::StopPolicy;
use crate::api::kueue::conditions::{ADMITTED, EVICTED, QUOTA_CLAIMED};
use crate::api::pod_template::MOST_BYTES;
use crate::api::{Key, Object, Workload, keys};
use crate::engine::units::{Priority, ResourceName, WorkloadId};
use crate::engine::workload::{Past, Rank, Shape, Waiter};
use crate::reconcile::owners::shared::sync::is_out_of_step;
use crate::reconcile::owners::shared::terminate;
use crate::reconcile::standing::Standing;
use crate::state::naming::task_of;
use crate::state::totals::QueueCount;
use crate::state::{Cache, IndexKey, Memo, Parked, Record, State, Task, claims, costs};

/// Its record is revised already. `unadopted` is what keeps work that runs from being given its reservation.
pub fn standing(
    state: &State,
    object: &Object<Workload>,
    preemptor: Option<WorkloadId>,
    unadopted: Option<Parked>,
) -> (Standing, Option<QueueCount>) {
    let observed = Observed::new(state, object);
    let Some(record) = state.records.get(&observed.task()) else { return (Standing::Absent, None) };
    let spec = &object.body.spec;
    // Work whose start failed goes to the back of the line.
    let failed = object.body.status.conditions.if_true(EVICTED).filter(|evicted| match &*evicted.reason {
        "PodsReadyTimeout" => !state.settings.requeues_in_place,
        other => other == "AdmissionCheck",
    });
    let since = failed.map_or(state.intake.entered_at(&object.meta), |evicted| evicted.last_transition_time);
    // A class's new value is written to its Workloads one by one, and they must not outrank each other meanwhile.
    let rank = Rank::new(Priority(record.new_priority.or(spec.priority).unwrap_or(0)), since.time(), record.id);
    let local_queue = object.meta.key().sibling(&spec.queue_name);
    if record.admit.is_some() || observed.is_charged(state) {
        let mut charged = charged(state, &observed, record, rank);
        charged.evicted_for = preemptor.filter(|_| record.admit.is_none());
        let cluster_queue = charged.queue.as_ref().map(|queue| Key::cluster(queue.as_str()));
        let count = QueueCount {
            local_queue,
            cluster_queue,
            usage: Some(charged.usage.clone()),
            admitted: object.body.status.conditions.is_true(ADMITTED),
        };
        return match split_excess(state, &observed, record, &mut charged) {
            Some(excess) => (Standing::ChargedMore(charged, excess.into()), Some(count)),
            None => (Standing::Charged(charged), Some(count)),
        };
    }
    if observed.is_over() {
        return (Standing::Absent, None);
    }
    let local = state.cache.local_queues.get(&local_queue).map(|queue| &queue.body.spec);
    let cluster_queue = local.map(|queue| Key::cluster(&queue.cluster_queue));
    let is_pending =
        spec.is_active() && !observed.is_paused() && local.is_none_or(|queue| queue.stop_policy == StopPolicy::None);
    let count = is_pending.then_some(QueueCount { local_queue, cluster_queue, usage: None, admitted: false });
    if let Some(parked) = unadopted {
        return (Standing::Parked(parked), count);
    }
    let past = Past { since: terms::waiting_since(object), evicted_for: preemptor };
    (waiter(state, &observed, record, rank, past).unwrap_or_else(Standing::Parked), count)
}

fn waiter(state: &State, observed: &Observed, record: &Record, rank: Rank, past: Past) -> Result<Standing, Parked> {
    let (object, cache) = (observed.object, &state.cache);
    let Workload { spec, status } = &object.body;
    let refuse = |parked: Option<Parked>| parked.map_or(Ok(()), Err);
    refuse(terminate::why(object).map(|why| Parked::Terminated(why.message.clone())))?;
    refuse((!spec.is_active()).then_some(Parked::Deactivated))?;
    refuse(observed.is_paused().then_some(Parked::Paused))?;
    refuse(observed.unseen.clone())?;
    let not_before = status.requeue_at();
    if let Some(owner) = &observed.owner {
        refuse((owner.ending.is_some() || is_out_of_step(cache, owner, object)).then_some(Parked::Syncing))?;
        refuse(owner.backoff.map(|(until, why)| Parked::rolled_back(until, why)))?;
        refuse(owner.unready())?;
        refuse(owner.fault(cache, spec.priority_class_ref.as_ref()).map(Parked::Invalid))?;
    }
    refuse(spec.unsupported().map(|field| Parked::Invalid(format!("Muster does not support {field}"))))?;
    let is_gated = object.meta.annotations.get(keys::ADMISSION_GATED_BY).is_some();
    let unsupported = keys::unsupported(|key| object.meta.label_or_annotation(key));
    refuse(unsupported.map(if is_gated { Parked::Gated } else { Parked::Invalid }))?;
    let bytes: usize = spec.pod_sets.iter().filter_map(|set| Some(set.template.get()?.bytes)).sum();
    let too_large = || Parked::Invalid(format!("Its pod templates take {bytes} bytes, and the limit is {MOST_BYTES}"));
    refuse((bytes > MOST_BYTES).then(too_large))?;
    let local = cache.local_queue_of(object);
    let mut shape = shape_in(state, observed, local.map(|local| local.body.spec.cluster_queue.as_str()))?;
    refuse(spec.queue_name.is_empty().then_some(Parked::NoQueue))?;
    let local = &local.ok_or_else(|| Parked::LocalQueueMissing(spec.queue_name.clone()))?.body.spec;
    refuse((local.stop_policy != StopPolicy::None).then(|| Parked::LocalQueueStopped(spec.queue_name.clone())))?;
    refuse(not_before.filter(|at| *at > state.now).map(|at| Parked::Backoff(at.into())))?;
    refuse((!observed.live.is_empty()).then_some(Parked::OldPods(observed.live.len())))?;
    refuse(record.parked_by_refusal(state.now).map(|(_, parked)| parked))?;
    refuse(state.intake.delays(&object.meta.key()).then_some(Parked::BehindCreate))?;

    terms::complete(state, observed, &local.cluster_queue, &mut shape);
    let queue = local.cluster_queue.as_str().into();
    let claimed = status
        .conditions
        .if_true(QUOTA_CLAIMED)
        .filter(|claim| claim.observed_generation == Some(object.meta.generation));
    let claim = claimed.and_then(|_| Memo::of(object).claim?.assignment(&queue, &shape));
    Ok(Standing::Waits(Waiter { rank, queue: Some(queue), shape: shape.into() }, past, claim))
}

/// What work that is yet to start asks of a ClusterQueue. Without a queue, nothing is left out.
pub fn shape_in(state: &State, observed: &Observed, cluster_queue: Option<&str>) -> Result<Shape, Parked> {
    let mut shape = shape(state, observed)?;
    heed_claims(&state.cache, observed, &mut shape)?;
    let lenient = cluster_queue.filter(|_| state.settings.charges.ignores_undeclared);
    if let Some(queue) = lenient.and_then(|name| state.cache.cluster_queues.named(name)) {
        let covered = || queue.body.spec.resource_groups.iter().flat_map(|group| &group.covered_resources);
        let is_covered = |name: &ResourceName| covered().any(|covered| covered == name.as_str());
        for set in &mut shape.pod_sets {
            set.on_node = Some(set.node_requests().clone());
            set.requests = set.requests.filter(is_covered);
        }
    }
    Ok(shape)
}

/// A gated pod has its claims already, whatever has become of their templates since.
fn heed_claims(cache: &Cache, observed: &Observed, shape: &mut Shape) -> Result<(), Parked> {
    let namespace = &observed.object.meta.namespace;
    for template in observed.object.body.spec.pod_sets.iter().filter_map(|set| set.template.get()) {
        claims::check_queued(cache, namespace, &template.needs)?;
    }
    let has_claims = observed.object.body.spec.pod_sets.iter().any(|set| !set.template.claims().is_empty());
    let pods = match has_claims.then(|| task_of(cache.kinds, observed.object)).flatten() {
        Some(Task::Pod(key)) => Vec::from_iter(cache.pods.get(&key)),
        Some(Task::PlainGroup(key)) => cache.pod_index.get(&IndexKey::PlainGroup(key)).collect(),
        Some(Task::PodGroup(key)) => cache.pod_index.get(&IndexKey::Group(key)).collect(),
        _ => Vec::new(),
    };
    for pod in pods.into_iter().filter(|pod| !pod.body.claims.is_empty() && pod.body.gated.is_some()) {
        claims::check(cache, namespace, &pod.body.claims, true)?;
        if let Some(set) = shape.pod_sets.get_mut(observed.set_of(pod)) {
            set.on_node = Some(set.node_requests().clone());
            let claimed = claims::cost(cache, namespace, claims::own(&pod.body.claims));
            set.requests.raise_to(&costs::of_pod(cache, pod).filter(|name| claimed.stated(name).is_some()));
        }
    }
    Ok(())
}
