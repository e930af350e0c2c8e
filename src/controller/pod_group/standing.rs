//! A PodGroup as the engine sees it: through its Workload if it has a queue, and directly if not.

use super::Rollback;
use super::members::Members;
use crate::api::Body;
use crate::api::meta::Object;
use crate::api::pod_group::{Phase, PodGroup, SCHEDULED};
use crate::cluster::patch::Target;
use crate::controller::demand::{self, Pods};
use crate::controller::hold::Hold;
use crate::controller::owner::{self, OwnedSet, Owner};
use crate::controller::restate::Standing;
use crate::controller::step::Task;
use crate::controller::world::World;
use crate::engine::resource_quota::Footprint;
use crate::engine::units::{Priority, Time};
use crate::engine::workload::{Holder, Rank, Stage, Start, Waiter};

pub fn owner<'a>(world: &World, group: &'a Object<PodGroup>) -> Owner<'a> {
    let PodGroup { spec, status } = &group.body;
    let members = status.is_released().then(|| Members::of(&world.cache, group));
    let sets = spec.subsets.iter().zip(spec.floors()).enumerate().map(|(index, (subset, floor))| {
        let remaining = members.as_ref().map(|members| members.subsets[index].remaining());
        OwnedSet {
            pods: Pods { name: &subset.name, template: &subset.template, count: subset.replicas, min_count: floor },
            // A succeeded pod may be deleted before the status records it. That must not look like growth.
            least: if status.is_released() { 0 } else { floor },
            most: remaining.unwrap_or(subset.replicas),
            pointer: format!("/spec/subsets/{index}/template"),
        }
    });
    let condition = status.conditions.get(SCHEDULED);
    let rolled_back = condition.filter(|why| {
        status.phase() == Phase::Pending && Rollback::ALL.iter().any(|known| known.reason() == why.reason)
    });
    let backoff = status.next_attempt_time.zip(rolled_back).map(|(until, why)| (until.time(), why.message.as_str()));
    Owner {
        target: Target::of(group),
        meta: &group.meta,
        arrival: group.arrival,
        start: Start::Gang,
        sets: sets.collect(),
        outcome: match status.phase() {
            Phase::Succeeded => Some((true, "The PodGroup has succeeded")),
            Phase::Failed => Some((false, condition.map_or("", |why| &why.message))),
            _ => None,
        },
        rests_at: if status.is_released() { Time::NEVER } else { Time::default() },
        backoff: backoff.filter(|(until, _)| *until > world.now),
    }
}

/// Whether it is admitted through a Workload. One that drops its label stays so while it holds quota.
pub(super) fn is_queued(world: &World, owner: &Owner) -> bool {
    owner.queue().is_some() || owner::workload_of(&world.cache, PodGroup::KIND, owner.meta).is_some()
}

pub fn standing(world: &mut World, group: &Object<PodGroup>) -> Standing {
    let (task, status) = (Task::PodGroup(group.meta.key()), &group.body.status);
    let owner = owner(world, group);
    let absent = is_queued(world, &owner) || owner.outcome.is_some() || group.meta.is_deleting();
    world.records.open(&task, group.arrival, &[]).admit.take_if(|_| absent || status.is_released());
    let Some(record) = world.records.get(&task).filter(|_| !absent) else { return Standing::Absent };

    let (class, priority) = owner.priority(&world.cache);
    let rank = Rank::new(Priority(priority.unwrap_or(0)), group.meta.creation_timestamp.time(), record.id);
    let shape = demand::shape(&world.cache, &group.meta.namespace, Start::Gang, owner.sets.iter().map(|set| set.pods));
    let members = Members::of(&world.cache, group);
    let promised = match (&record.admit, &shape) {
        (Some(admit), _) => Some(admit.shape.footprint(admit.assignment.counts())),
        (None, _) if !status.is_released() => None,
        (None, Ok(shape)) => {
            Some(shape.footprint(members.subsets.iter().map(|places| places.remaining().saturating_sub(places.live()))))
        }
        (None, Err(_)) => Some(Footprint::default()),
    };
    if let Some(promised) = promised {
        return Standing::Holds(Holder {
            rank,
            queue: None,
            namespace: (*group.meta.namespace).into(),
            reserved_at: rank.since,
            usage: Default::default(),
            pods: Footprint::default(),
            promised,
            stage: Stage::Running,
            evicted_for: None,
        });
    }
    let live = members.all().filter(|pod| pod.body.is_live()).count();
    let hold = (owner.backoff.map(|(until, _)| Hold::Backoff(until.into())))
        .or((live > 0).then_some(Hold::OldPods(live)))
        .or(class
            .filter(|_| priority.is_none())
            .map(|class| Hold::Invalid(format!("{} {} does not exist", class.kind, class.name))))
        .or(record.refusal_hold(world.now).map(|(_, hold)| hold));
    match (hold, shape) {
        (Some(hold), _) | (None, Err(hold)) => Standing::Held(hold),
        (None, Ok(shape)) => Standing::Waits(Waiter { rank, queue: None, shape: shape.into() }, None),
    }
}
