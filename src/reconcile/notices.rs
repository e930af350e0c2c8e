//! What an object is told in Events for as long as it is so, because it has no condition of Muster's to say it.
//!
//! That is why an owner waits, and which setting of a Cohort or a flavor does nothing.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::owners::described;
use super::owners::shared::{Owner, prebuilt};
use super::queues::idle;
use super::workload::facts;
use crate::api::builtin::kinds::REPLICA_SET;
use crate::api::condition::{Condition, Truth};
use crate::api::kueue::conditions::{ADMITTED, EVICTED, QUOTA_RESERVED};
use crate::api::meta::names::is_object_name;
use crate::api::{Object, Typed, Workload};
use crate::cluster::{Event, Target};
use crate::state::naming::{prebuilt_name, task_of};
use crate::state::{Cache, State, Task, family};

/// The reasons that waiting does not end.
pub const NEED_A_PERSON: [&str; 5] =
    ["Misconfigured", "ExceedsMaxQuota", "NoMatchingFlavor", "TopologyPlacementFailed", "Deactivated"];

pub struct Notice {
    pub event: Event,
    /// The same for the Deployment of a pod.
    pub for_maker: Option<Event>,
}

/// It changes when there is something new to tell, and not with the numbers in a reason. It is cheap.
pub fn gist(state: &State, task: &Task) -> Option<u64> {
    let hasher = FixedState::default();
    let Task::Workload(key) = task else {
        return without_workload(state, task).map(|event| hasher.hash_one((event.about.uid, event.message)));
    };
    let workload = state.cache.workloads.get(key)?;
    let why = waiting(workload).filter(|_| task_of(state.cache.kinds, workload).is_some())?;
    let has_figures = why.reason.starts_with("WaitingFor") || why.reason == "PendingEvaluation";
    let words = (!has_figures).then_some(&why.message);
    Some(hasher.hash_one((&workload.meta.uid, &workload.body.spec.queue_name, &why.reason, words)))
}

pub fn notice(state: &State, task: &Task) -> Option<Notice> {
    let Task::Workload(key) = task else {
        return Some(Notice { event: without_workload(state, task)?, for_maker: None });
    };
    let workload = state.cache.workloads.get(key)?;
    let (why, owner) = (waiting(workload)?, facts::owner(state, workload)?);
    let eviction = workload.body.status.conditions.if_true(EVICTED);
    let past = eviction.map(|evicted| format!(". Last evicted: {}", evicted.message)).unwrap_or_default();
    let event = Event {
        warning: NEED_A_PERSON.contains(&&*why.reason),
        ..Event::normal(owner.target, &why.reason, format!("Workload {} waits: {}{past}", key.name, why.message))
    };
    let set = owner.meta.controller.as_ref().filter(|maker| maker.is(REPLICA_SET) && is_object_name(&maker.name));
    let for_maker = set.map(|set| Event {
        about: Target::of_owner(REPLICA_SET, owner.meta, set),
        message: format!("Its pod {} waits: {}", owner.meta.name, why.message),
        ..event.clone()
    });
    Some(Notice { event, for_maker })
}

/// The condition that says why it has not started.
fn waiting(workload: &Object<Workload>) -> Option<&Condition> {
    let status = Some(&workload.body.status).filter(|status| !status.is_finished() && !workload.meta.is_deleting())?;
    let kind = if status.keeps_reservation() { ADMITTED } else { QUOTA_RESERVED };
    status.conditions.get(kind).filter(|condition| condition.status == Truth::False)
}

fn without_workload(state: &State, task: &Task) -> Option<Event> {
    let cache = &state.cache;
    let idle = |about, why: Option<String>| Some(Event::warning(about, "IdleSetting", why?));
    match task {
        Task::Job(key) => awaits_prebuilt(cache, cache.jobs.get(key).filter(|job| job.body.outcome().is_none())?),
        Task::Pod(key) => awaits_prebuilt(cache, cache.pods.get(key).filter(|pod| pod.body.gated.is_some())?),
        Task::Described(kind, key) => {
            let object = cache.described(kind, key).filter(|it| it.body.is_queued && it.body.outcome.is_none())?;
            awaits_prebuilt(cache, object).or_else(|| {
                let has_none = cache.workloads.get(&state.workload_of(task)?).is_none();
                let is_its_own = has_none && !family::is_part_of_another(cache, &object.meta);
                let owner = is_its_own.then(|| described::owner(state, object))?;
                let why = owner.unready().filter(|_| owner.lacks.is_none() && owner.outcome.is_none())?;
                Some(Event::warning(owner.target, why.code()?, why))
            })
        }
        Task::Cohort(key) => {
            cache.cohorts.get(key).and_then(|it| idle(Target::of(it), idle::cohort(state, &it.body.spec)))
        }
        Task::Flavor(key) => cache.flavors.get(key).and_then(|it| idle(Target::of(it), idle::flavor(&it.meta))),
        _ => None,
    }
}

fn awaits_prebuilt<T: Typed>(cache: &Cache, object: &Object<T>) -> Option<Event> {
    prebuilt_name(object.body.kind(), &object.meta).filter(|_| !family::is_part_of_another(cache, &object.meta))?;
    let owner = Owner::new(object);
    let why = prebuilt::obstacle(cache, &owner)?;
    Some(Event::warning(owner.target, "WaitingForWorkload", why))
}
