//! The one reconciler for all kinds that have a description.
//!
//! It presents each object as an `Owner`, and goes through the same cycle as a Job; `writes` has what differs. `family`
//! keeps the parts of such an object from being queued again, and `tekton` works out pods that have no template.

mod changes;
pub mod family;
mod tekton;
mod writes;

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::json;

use super::cache::{Cache, Store};
use super::demand::Pods;
use super::hold::Hold;
use super::owner::{self, Holdable, MAIN, OwnedSet, Owner, Progress};
use super::pods::{count, has_succeeded, owned_by};
use super::step::Step;
use super::world::World;
use super::{gathered, job};
use crate::api::Kind;
use crate::api::adapter::{Adapted, Blueprint, Set, State};
use crate::api::builtin::PodPhase;
use crate::api::meta::{Key, Object, Uid};
use crate::engine::units::Time;
use crate::engine::workload::Start;
pub use writes::Writes;

/// Stands in for pods that cannot be worked out, so that there is a Workload to say why.
static UNKNOWN: LazyLock<[Set; 1]> =
    LazyLock::new(|| [Set::made(MAIN, 1, json!({"spec": {"containers": [{"name": "unknown"}]}}))]);

#[derive(Clone, Default)]
pub struct Stores {
    objects: HashMap<&'static Kind, Store<Adapted>>,
    /// The pod sets that are worked out from more than their object.
    planned: HashMap<Uid, Result<Vec<Set>, String>>,
    pub children: family::Children,
}

pub fn find<'a>(cache: &'a Cache, kind: &Kind, key: &Key) -> Option<&'a Object<Adapted>> {
    cache.adapted.objects.get(kind)?.get(key).map(|object| &**object)
}

fn sets<'a>(cache: &'a Cache, object: &'a Object<Adapted>) -> Result<&'a [Set], &'a str> {
    let sets = match &*object.body.blueprint {
        Blueprint::Sets(sets) => sets,
        _ => cache.adapted.planned.get(&object.meta.uid).ok_or("It is not queued")?,
    };
    sets.as_deref().map_err(String::as_str)
}

fn owned(set: &Set) -> OwnedSet<'_> {
    let Set { name, count, template, .. } = set;
    let pods = Pods { name: name.into(), template, count: *count, min_count: *count, exist: false };
    let source = json!({"pointer": set.pointer, "whole": set.made, "added": set.added});
    OwnedSet { pods, least: *count, most: *count, source }
}

pub fn owner<'a>(world: &'a World, object: &'a Object<Adapted>) -> Owner<'a> {
    let (cache, Adapted { adapter, state, .. }) = (&world.cache, &object.body);
    let mut owner = Owner::new(object);
    let (workload, sets) = (owner::workload_of(cache, &owner), sets(cache, object));
    let is_built = adapter.rules.pods_like.is_some();
    match workload.filter(|workload| is_built && workload.body.status.reservation().is_some()) {
        // An edit of its Task or of a LimitRange must not end a run that cannot come back.
        Some(admitted) => {
            owner
                .sets
                .extend(admitted.body.spec.pod_sets.iter().map(|set| gathered::admitted_set(set, set.count, false)));
        }
        None => owner.sets.extend(sets.unwrap_or(&*UNKNOWN).iter().map(owned)),
    }
    owner.queue = owner.queue.filter(|_| object.body.is_queued);
    owner.flaw = object.body.unsupported.or(sets.err());
    owner.lacks = is_ending(object).then(|| Hold::Terminated("It was told to stop for good".into()));
    owner.outcome = object.body.outcome.as_ref().map(|(succeeded, words)| (*succeeded, words.as_str()));
    owner.is_pooled = is_built && owner.sets.first().is_some_and(|set| set.pods.name == tekton::POOL);
    // Few frameworks can run in waves, so a ResourceQuota must hold all pods even if it is no gang.
    (owner.start, owner.is_seated) = (Start::Gang, job::is_gang(cache, &object.meta));
    let writes = Writes::new(cache, object, workload);
    if *state == State::Held && !writes.is_placed() && !family::has_active_jobs(cache, &object.meta) {
        owner.rests_at = cache.suspensions.get(&object.meta.uid).map_or(Time::default(), |it| it.settled_at);
    }
    // A start that cannot be repeated is never rolled back.
    owner.progress = sets.ok().filter(|_| adapter.rules.stop.is_none()).map(|sets| progress(cache, &owner, sets));
    owner
}

fn is_ending(object: &Object<Adapted>) -> bool {
    matches!(object.body.state, State::Stopping | State::Cancelled)
}

/// A gang must have all its pods. Other work may make them in stages, so only those that exist must run.
fn progress(cache: &Cache, owner: &Owner, sets: &[Set]) -> Progress {
    let pods = owned_by(cache, owner.meta);
    let up = count(pods.iter().filter(|pod| pod.body.phase == PodPhase::Running || has_succeeded(pod)));
    let placed = count(pods.iter().filter(|pod| pod.body.bound().is_some() || has_succeeded(pod)));
    let due = sets.iter().filter(|set| !set.late).fold(0, |due: u32, set| due.saturating_add(set.count));
    let pending = count(pods.iter().filter(|pod| pod.body.phase == PodPhase::Pending));
    let of = (up + pending).max(if owner.is_seated { due } else { due.min(1) });
    Progress {
        ready: up,
        of,
        absent: of - up - pending,
        bind_within: (owner.is_seated && placed < due).then(|| job::schedule_timeout(owner.meta)),
    }
}

pub fn decide(world: &World, object: &Object<Adapted>) -> Option<Step> {
    let (cache, owner) = (&world.cache, owner(world, object));
    let workload = owner::workload_of(cache, &owner);
    if is_ending(object) || (workload.is_none() && family::is_part_of_another(cache, &object.meta)) {
        return None;
    }
    owner::cycle(world, &owner, workload, &Writes::new(cache, object, workload))
}
