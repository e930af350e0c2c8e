//! What the engine should know of a Workload: that it waits, what it is charged, or nothing.

use super::holding::{extra, holder, split_excess};
use super::observed::Observed;
use super::{adoption, claim, readiness, stranded, terms};
use crate::api::keys;
use crate::api::kueue::conditions::{ADMITTED, DRAIN_OVERDUE, EVICTED, PREEMPTED, QUOTA_CLAIMED};
use crate::api::kueue::{StopPolicy, Workload};
use crate::api::meta::{Key, Object};
use crate::api::pod_template::MOST_BYTES;
use crate::controller::demand::{self, Pods};
use crate::controller::hold::Hold;
use crate::controller::queue_status::Entry;
use crate::controller::records::{Drain, Record, Refusal};
use crate::controller::restate::Standing;
use crate::controller::step::Task;
use crate::controller::world::World;
use crate::controller::{owner, terminate};
use crate::engine::units::{Priority, WorkloadId};
use crate::engine::workload::{Past, Rank, Shape, Waiter};

pub fn standing(world: &mut World, object: &Object<Workload>) -> (Standing, Option<Entry>) {
    let preemptor = preemptor(world, object);
    update_record(world, object);
    let unadopted = adopt(world, object).err();
    let observed = Observed::new(world, object);
    let Some(record) = world.records.get(&observed.task()) else { return (Standing::Absent, None) };
    let spec = &object.body.spec;
    // Work whose start failed goes to the back of the line.
    let failed = object
        .body
        .status
        .conditions
        .holding(EVICTED)
        .filter(|evicted| matches!(&*evicted.reason, "PodsReadyTimeout" | "AdmissionCheck"));
    let since = failed.map_or(world.intake.entered_at(&object.meta), |evicted| evicted.last_transition_time);
    // A class's new value is written to its Workloads one by one, and they must not outrank each other meanwhile.
    let rank = Rank::new(Priority(record.new_priority.or(spec.priority).unwrap_or(0)), since.time(), record.id);
    let local_queue = object.meta.key().sibling(&spec.queue_name);
    if record.admit.is_some() || observed.is_charged(world) {
        let mut holder = holder(world, &observed, record, rank);
        holder.evicted_for =
            record.evict.as_ref().map(|evict| evict.preemptor).or(preemptor.filter(|_| record.admit.is_none()));
        let cluster_queue = holder.queue.as_ref().map(|queue| Key::cluster(queue.as_str()));
        let entry = Entry {
            local_queue,
            cluster_queue,
            usage: Some(holder.usage.clone()),
            admitted: object.body.status.conditions.holds(ADMITTED),
        };
        return match split_excess(world, &observed, record, &mut holder) {
            Some(excess) => (Standing::HoldsMore(holder, excess.into()), Some(entry)),
            None => (Standing::Holds(holder), Some(entry)),
        };
    }
    if observed.is_over() {
        return (Standing::Absent, None);
    }
    let local = world.cache.local_queues.get(&local_queue).map(|queue| &queue.body.spec);
    let cluster_queue = local.map(|queue| Key::cluster(&queue.cluster_queue));
    let is_pending =
        spec.is_active() && !observed.is_paused() && local.is_none_or(|queue| queue.stop_policy == StopPolicy::None);
    let entry = is_pending.then_some(Entry { local_queue, cluster_queue, usage: None, admitted: false });
    if let Some(hold) = unadopted {
        return (Standing::Held(hold), entry);
    }
    let past = Past { since: terms::waiting_since(object), evicted_for: preemptor };
    (waiter(world, &observed, record, rank, past).unwrap_or_else(Standing::Held), entry)
}

fn open<'a>(world: &'a mut World, object: &Object<Workload>) -> &'a mut Record {
    let observed = Observed::new(world, object);
    // Workloads are created side by side, so their owners' order is the truer one.
    let (task, arrival, links) =
        (observed.task(), observed.owner.as_ref().map_or(object.arrival, |owner| owner.arrival), observed.links());
    world.records.open(&task, arrival, &links)
}

/// Whom the API says it was evicted for.
fn preemptor(world: &mut World, object: &Object<Workload>) -> Option<WorkloadId> {
    let status = &object.body.status;
    let matters = status.reservation().is_some() || world.settings.rules.fair_sharing.is_some();
    let uid = claim::parse_preemptor(&status.conditions.holding(PREEMPTED).filter(|_| matters)?.message)?;
    let preemptor = world.cache.workload_with(uid)?.clone();
    Some(open(world, &preemptor).id)
}

/// Decides the admission of work that runs already.
fn adopt(world: &mut World, object: &Object<Workload>) -> Result<(), Hold> {
    let task = Task::Workload(object.meta.key());
    if !owner::is_adopting(object) || world.records.get(&task).is_none_or(|record| record.admit.is_some()) {
        return Ok(());
    }
    let observed = Observed::new(world, object);
    if !observed.is_ours() || observed.is_over() {
        return Ok(());
    }
    if let Some((_, hold)) = world.records.get(&task).and_then(|record| record.refusal_hold(world.now)) {
        return Err(hold);
    }
    let admit = adoption::reservation(world, &observed)?;
    world.records.get_mut(&task).into_iter().zip([admit]).for_each(|(record, admit)| record.admit = Some(admit.into()));
    Ok(())
}

/// The value of its WorkloadPriorityClass, if that has changed since its priority was set from it.
fn changed_class_value(world: &World, object: &Object<Workload>) -> Option<i32> {
    let class = object.body.spec.priority_class_ref.as_ref().filter(|class| class.group == keys::KUEUE_GROUP)?;
    let value = world.cache.workload_priorities.named(&class.name)?.body.value;
    (object.meta.annotations.get(keys::CLASS_VALUE)?.parse() != Ok(value)).then_some(value)
}

/// Drops the decisions that are written or have lost their point, and follows the progress of a drain.
fn update_record(world: &mut World, object: &Object<Workload>) {
    let observed = Observed::new(world, object);
    let (task, over, live, now) = (observed.task(), observed.is_over(), observed.live.len(), world.now);
    let still_wanted =
        |record: &Record| record.evict.as_ref().is_some_and(|evict| world.engine.claim_of(evict.preemptor).is_some());
    let ending = observed.is_ending();
    let still_wanted = !ending && world.records.get(&task).is_some_and(still_wanted);
    let (is_short, class_value) = (readiness::is_short(&observed), changed_class_value(world, object));
    let has_replacements = !observed.gated.is_empty()
        || observed.live.iter().any(|pod| pod.body.awaits_room.is_some() || pod.body.gated.is_some());
    let oldest = observed.gated.iter().min_by_key(|pod| (pod.meta.creation_timestamp, pod.arrival));
    let next = oldest.map(|pod| (pod.meta.key(), pod.meta.uid.clone(), extra(world, &observed, pod)));
    let record =
        if world.records.get(&task).is_some() { world.records.get_mut(&task) } else { Some(open(world, object)) };
    let Some(record) = record else { return };

    let (meta, status) = (&object.meta, &object.body.status);
    let reserved = status.reservation().is_some();
    record
        .admit
        .take_if(|admit| reserved || status.is_finished() || meta.is_deleting() || admit.generation != meta.generation);
    let evicted = reserved && status.is_evicted();
    record.evict.take_if(|_| evicted || !still_wanted || (!reserved && record.admit.is_none()));
    record.refusal.take_if(|refusal| matches!(refusal, Refusal::Start { .. }) && (evicted || !reserved));
    record.new_priority.take_if(|value| object.body.spec.priority == Some(*value));
    record.new_priority = class_value.or(record.new_priority);
    record.short_since = is_short.then(|| record.short_since.unwrap_or(now));
    let mut replacements = has_replacements.then(|| record.replacements.take().unwrap_or_default());
    if let Some(replacements) = &mut replacements {
        replacements.next = next.filter(|_| World::may_run(object) && reserved && record.evict.is_none());
    }
    record.replacements = replacements;
    let stopping = record.evict.is_some() || evicted || (reserved && (over || ending));
    record.drain = stopping.then(|| {
        let drain = record.drain.unwrap_or(Drain { since: now, live, progress: now, overdue: false });
        let reported = status.conditions.holding(DRAIN_OVERDUE).is_some_and(|it| it.reason != stranded::REASON);
        let overdue = drain.overdue || reported;
        Drain { live, overdue, progress: if live < drain.live { now } else { drain.progress }, ..drain }
    });
}

pub(super) fn shape(world: &World, observed: &Observed) -> Result<Shape, Hold> {
    let owner = observed.owner.as_ref();
    let sets = observed.object.body.spec.pod_sets.iter().enumerate().map(|(index, set)| {
        let count = observed.most(index, set);
        let owned = owner.and_then(|owner| owner.sets.get(index));
        let min_count = owned.map(|owned| owned.least).or(set.min_count).unwrap_or(count);
        Pods {
            name: set.name.as_str().into(),
            template: &set.template,
            count,
            min_count,
            exist: owned.is_some_and(|owned| owned.pods.exist),
        }
    });
    demand::shape(&world.cache, &observed.object.meta.namespace, owner, sets)
}

fn waiter(world: &World, observed: &Observed, record: &Record, rank: Rank, past: Past) -> Result<Standing, Hold> {
    let (object, cache) = (observed.object, &world.cache);
    let Workload { spec, status } = &object.body;
    let refuse = |hold: Option<Hold>| hold.map_or(Ok(()), Err);
    refuse(terminate::why(object).map(|why| Hold::Terminated(why.into())))?;
    refuse((!spec.is_active()).then_some(Hold::Deactivated))?;
    refuse(observed.is_paused().then_some(Hold::Paused))?;
    refuse(observed.unseen.clone())?;
    let not_before = status.requeue_state.as_ref().and_then(|state| state.requeue_at).map(|at| at.time());
    if let Some(owner) = &observed.owner {
        refuse((owner.ending.is_some() || owner::is_out_of_step(cache, owner, object)).then_some(Hold::Syncing))?;
        refuse(owner.backoff.map(|(until, why)| Hold::rolled_back(until, why)))?;
        refuse(owner.unready())?;
        refuse(owner.fault(cache, spec.priority_class_ref.as_ref()).map(Hold::Invalid))?;
    }
    refuse(spec.unsupported().map(|field| Hold::Invalid(format!("Muster does not support {field}"))))?;
    let is_gated = object.meta.annotations.get(keys::ADMISSION_GATED_BY).is_some();
    let unsupported = keys::unsupported(|key| object.meta.label_or_annotation(key));
    refuse(unsupported.map(if is_gated { Hold::Gated } else { Hold::Invalid }))?;
    let bytes: usize = spec.pod_sets.iter().filter_map(|set| Some(set.template.0.as_ref().ok()?.bytes)).sum();
    let too_large = || Hold::Invalid(format!("Its pod templates take {bytes} bytes, and the limit is {MOST_BYTES}"));
    refuse((bytes > MOST_BYTES).then(too_large))?;
    let mut shape = shape(world, observed)?;
    refuse(spec.queue_name.is_empty().then_some(Hold::NoQueue))?;
    let door = cache.local_queues.get(&object.meta.key().sibling(&spec.queue_name));
    let door = &door.ok_or_else(|| Hold::LocalQueueMissing(spec.queue_name.clone()))?.body.spec;
    refuse((door.stop_policy != StopPolicy::None).then(|| Hold::LocalQueueStopped(spec.queue_name.clone())))?;
    refuse(not_before.filter(|at| *at > world.now).map(|at| Hold::Backoff(at.into())))?;
    refuse((!observed.live.is_empty()).then_some(Hold::OldPods(observed.live.len())))?;
    refuse(record.refusal_hold(world.now).map(|(_, hold)| hold))?;
    refuse(world.intake.holds(&object.meta.key()).then_some(Hold::Early))?;

    terms::complete(world, observed, &door.cluster_queue, &mut shape);
    let queue = door.cluster_queue.as_str().into();
    let claimed = status
        .conditions
        .holding(QUOTA_CLAIMED)
        .filter(|claim| claim.observed_generation == Some(object.meta.generation));
    let claim = claimed.and_then(|claimed| claim::parse(&claimed.message, &queue, &shape));
    Ok(Standing::Waits(Waiter { rank, queue: Some(queue), shape: shape.into() }, past, claim))
}
