//! A PodGroup as the engine sees it: through its Workload if it has a queue, and directly if not.

use std::borrow::Cow;
use std::time::Duration;

use serde_json::json;

use super::members::Members;
use super::rollback::Rollback;
use super::spare;
use crate::api::pod_group::{Phase, PodGroupSpec, SCHEDULED, SPARE, Subset};
use crate::api::{Object, PodGroup, Template, keys};
use crate::engine::units::{Priority, Time};
use crate::engine::workload::{Assignment, Charged, Grant, Past, Rank, Start, Waiter};
use crate::reconcile::owners::shared::gates::{admitted_set, adopted_sets, sets_of};
use crate::reconcile::owners::shared::owner::{self, queue_label};
use crate::reconcile::owners::shared::{OwnedSet, Owner, Pods, demand};
use crate::reconcile::standing::Standing;
use crate::state::pods::{count, is_gathered};
use crate::state::{Parked, PodRef, State, Task, claims};

/// The subset that a pod set stands for. A subset that gathers pods of several sorts has several.
pub fn subset_of(spec: &PodGroupSpec, name: &str, template: &Template) -> Option<usize> {
    let label = template.get().and_then(|template| template.labels.get(keys::SUBSET));
    let gatherer = || spec.gatherer(label.map(String::as_str)).filter(|_| name != SPARE);
    spec.subsets.iter().position(|subset| subset.name == name).or_else(gatherer)
}

fn templated<'a>(index: usize, subset: &'a Subset, template: &'a Template, least: u32, most: u32) -> OwnedSet<'a> {
    let pods =
        Pods { name: Cow::Borrowed(&subset.name), template, count: subset.most(), min_count: least, exist: false };
    OwnedSet { pods, least, most, source: json!({"pointer": format!("/spec/subsets/{index}/template")}) }
}

/// What it asks for: all replicas that it makes itself, and the oldest gathered members that make up its minimum.
fn wanted<'a>(spec: &'a PodGroupSpec, members: &Members<'a>) -> (Vec<OwnedSet<'a>>, Option<Parked>) {
    let pairs = || spec.subsets.iter().zip(&members.subsets);
    let floors = spec.floors(pairs().map(|(subset, places)| {
        subset.most().min(if subset.template.is_some() { u32::MAX } else { count(&places.waiting) + places.done() })
    }));
    let sets = pairs().zip(&floors).enumerate().flat_map(|(index, ((subset, places), floor))| match &subset.template {
        Some(template) => vec![templated(index, subset, template, *floor, subset.most())],
        None => {
            // Members that succeeded before a requeue are not made again.
            let needed = floor.saturating_sub(places.done()).max(u32::from(*floor > 0));
            sets_of(&subset.name, &places.waiting[..places.waiting.len().min(needed as usize)])
        }
    });
    let sets: Vec<OwnedSet> = sets.collect();
    let short = sets.is_empty() || !spec.is_met_by(floors.iter().copied());
    (sets, short.then(|| Parked::Members { have: floors.iter().sum(), need: spec.minimum() }))
}

/// What it was started with, where no Workload records that. Of gathered pods, only those still to be bound matter.
fn started<'a>(spec: &'a PodGroupSpec, members: &Members<'a>) -> Vec<OwnedSet<'a>> {
    let sets =
        spec.subsets.iter().zip(&members.subsets).enumerate().flat_map(|(index, (subset, places))| {
            match &subset.template {
                Some(template) => vec![templated(index, subset, template, 0, places.remaining())],
                None => {
                    let next = places.waiting.iter().copied().take(places.empty().count());
                    let unbound = places.placed().filter(|pod| pod.body.is_live() && pod.body.node.is_none());
                    sets_of(&subset.name, &next.chain(unbound).collect::<Vec<_>>())
                }
            }
        });
    sets.collect()
}

/// What it runs, for a Workload that takes the place of one that is gone.
fn adopted<'a>(spec: &'a PodGroupSpec, members: &Members<'a>, admitted: &[&'a PodRef]) -> Vec<OwnedSet<'a>> {
    let made = started(spec, members).into_iter().filter(|set| !set.pods.exist);
    let mut sets: Vec<_> = made.chain(adopted_sets(admitted.iter().copied().filter(|pod| is_gathered(pod)))).collect();
    sets.sort_by_key(|set| set.pods.name == SPARE);
    sets
}

pub fn owner<'a>(state: &'a State, group: &'a Object<PodGroup>) -> Owner<'a> {
    owner_with(state, group, &Members::of(state, group))
}

pub fn owner_with<'a>(state: &'a State, group: &'a Object<PodGroup>, members: &Members<'a>) -> Owner<'a> {
    let PodGroup { spec, status } = &group.body;
    let mut owner = Owner::new(group);
    (owner.start, owner.outruns_old_pods) = (Start::Gang, true);
    // A member that has succeeded would run again, and its quota is given back.
    owner.survives_eviction = spec.subsets.iter().all(|subset| subset.template.is_some())
        && members.subsets.iter().all(|places| places.done() == 0);
    // Members that name a queue must not get round it by joining a group that names none.
    if status.is_released() {
        owner.queue = queue_of(state, group);
    } else if owner.queue.is_none() {
        owner.queue = members.waiting().find_map(|pod| queue_label(&pod.meta)).or(spec.template_queue());
    }
    match owner::workload_of(&state.cache, &owner) {
        workload if !status.is_released() => {
            (owner.sets, owner.lacks) = wanted(spec, members);
            let spare = spare::wanted(state, spec, &owner, workload);
            owner.sets.extend(spare);
            owner.rests_at = Time::default();
        }
        None => {
            let admitted: Vec<&PodRef> = members.admitted_by(&owner.workload).collect();
            owner.queue = admitted.iter().find_map(|pod| pod.meta.labels.get(keys::LOCAL_QUEUE)).or(owner.queue);
            owner.sets = if admitted.is_empty() { started(spec, members) } else { adopted(spec, members, &admitted) };
        }
        Some(workload) => owner.sets.extend(workload.body.spec.pod_sets.iter().map(|set| {
            let subset =
                subset_of(spec, &set.name, &set.template).map(|index| (&spec.subsets[index], &members.subsets[index]));
            let most = subset.map_or(set.count, |(_, places)| places.remaining().min(set.count));
            let most = status.kept_pods.get(&set.name).map_or(most, |kept| most.min(*kept));
            admitted_set(set, most, subset.is_none_or(|(subset, _)| subset.template.is_none()))
        })),
    }
    let condition = status.conditions.get(SCHEDULED);
    owner.outcome = match status.phase() {
        Phase::Succeeded => Some((true, "The PodGroup has succeeded")),
        Phase::Failed => Some((false, condition.map_or("", |why| &why.message))),
        _ => None,
    };
    // A template that was refused keeps the group out of line until a dry run passes, so that nobody is evicted for it.
    let until = rolled_back(group).map(|(why, until)| if why == Rollback::CreateRefused { Time::NEVER } else { until });
    owner.backoff = until.filter(|until| *until > state.now).zip(condition.map(|why| why.message.as_str()));
    owner
}

/// Why it was last rolled back and when that backoff ends, unless it has tried again since.
pub fn rolled_back(group: &Object<PodGroup>) -> Option<(Rollback, Time)> {
    let PodGroup { spec, status } = &group.body;
    let reason = &status.conditions.get(SCHEDULED).filter(|_| status.phase() == Phase::Pending)?.reason;
    let longest = status.waiting_since?.time() + Duration::from_secs(u64::from(spec.backoff.max_seconds) + 1);
    Some((reason.parse().ok()?, status.next_attempt_time?.time().min(longest)))
}

/// The queue that it was admitted in, or else the one that it names.
pub fn queue_of<'a>(state: &'a State, group: &'a Object<PodGroup>) -> Option<&'a str> {
    let workload = owner::workload_of(&state.cache, &Owner::new(group));
    workload.map(|workload| workload.body.spec.queue_name.as_str()).or(queue_label(&group.meta))
}

/// Whether it is admitted through a Workload. One that drops its label stays so while it holds quota.
pub fn is_queued(state: &State, owner: &Owner) -> bool {
    owner.queue.is_some() || owner::workload_of(&state.cache, owner).is_some()
}

/// Whether the engine knows it through its Workload, or not at all.
fn is_absent(state: &State, owner: &Owner) -> bool {
    is_queued(state, owner) || owner.outcome.is_some() || owner.meta.is_deleting()
}

/// Whether an admission that is not written yet still has a point.
pub fn keeps_admit(state: &State, group: &Object<PodGroup>) -> bool {
    let owner = owner(state, group);
    !is_absent(state, &owner) && owner.lacks.is_none() && !group.body.status.is_released()
}

pub fn standing(state: &State, group: &Object<PodGroup>) -> Standing {
    let (members, status) = (Members::of(state, group), &group.body.status);
    let owner = owner_with(state, group, &members);
    let record = state.records.get(&Task::PodGroup(group.meta.key())).filter(|_| !is_absent(state, &owner));
    let Some(record) = record else { return Standing::Absent };
    let rank = Rank::new(
        Priority(owner.priority(&state.cache).1.unwrap_or(0)),
        group.meta.creation_timestamp.time(),
        record.id,
    );
    let shape =
        demand::shape(&state.cache, &group.meta.namespace, Some(&owner), owner.sets.iter().map(|set| set.pods.clone()));
    let mut charged = Charged::new(rank, None, (*group.meta.namespace).into(), rank.since, Default::default());
    if let Some(admit) = &record.admit {
        charged.promised = admit.shape.footprint(admit.assignment.counts());
        charged.unbound = Some((admit.shape.clone(), admit.assignment.clone()));
        return Standing::Charged(charged);
    }
    if status.is_released() {
        let less = |test: fn(&PodRef) -> bool| {
            let members = &members;
            owner.sets.iter().map(move |set| match subset_of(&group.body.spec, &set.pods.name, set.pods.template) {
                Some(index) if !set.pods.exist => {
                    set.most.saturating_sub(count(members.subsets[index].placed().filter(|pod| test(pod))))
                }
                _ => set.most,
            })
        };
        if let Ok(shape) = shape {
            charged.promised = shape.footprint(less(|pod| pod.body.is_live()));
            let unbound = less(|pod| pod.body.bound().is_some()).map(|count| Grant { count, ..Grant::default() });
            charged.unbound = Some((shape.into(), Assignment(unbound.collect())));
        }
        return Standing::Charged(charged);
    }
    let live = members.all().filter(|pod| pod.body.is_live()).count();
    let asks_for_topology =
        owner.sets.iter().any(|set| set.pods.template.get().is_some_and(|it| it.topology.is_some()));
    let timed = owner.labels.get(keys::MAX_EXEC_TIME).map(|_| keys::MAX_EXEC_TIME);
    let timed = timed.or(asks_for_topology.then_some("A topology request")).map(|what| format!("{what} needs a queue"));
    let parked = (owner.backoff.map(|(until, why)| Parked::rolled_back(until, why)))
        .or((live > 0).then_some(Parked::OldPods(live)))
        .or(owner.unready())
        .or(owner.fault(&state.cache, None).or(timed).map(Parked::Invalid))
        .or_else(|| {
            let check =
                |set: &OwnedSet| claims::check(&state.cache, &group.meta.namespace, set.pods.template.claims(), false);
            owner.sets.iter().try_for_each(check).err()
        })
        .or(record.parked_by_refusal(state.now).map(|(_, parked)| parked));
    match (parked, shape) {
        (Some(parked), _) | (None, Err(parked)) => Standing::Parked(parked),
        (None, Ok(shape)) => Standing::Waits(Waiter { rank, queue: None, shape: shape.into() }, Past::default(), None),
    }
}
