//! Which Jobs and described objects are part of a described object, by their controller owners.

use super::cache::Cache;
use super::pod_index::IndexKey;
use super::pods::PodRef;
use super::task::Task;
use crate::api::described::Described;
use crate::api::meta::OwnerRef;
use crate::api::{Body, Job, Key, Kind, Meta, Object, keys};

/// Owner references can form a cycle.
const DEEPEST: usize = 8;

pub fn parent<'a>(cache: &'a Cache, child: &Meta) -> Option<&'a Object<Described>> {
    let owner = child.controller.as_ref()?;
    let found = cache.described(&cache.kinds.of_owner(owner)?.kind, &child.key().sibling(&owner.name));
    found.filter(|found| found.meta.uid == owner.uid)
}

/// The described objects above something, nearest first. A pod's may be above its Job.
pub fn ancestors<'a>(cache: &'a Cache, child: &Meta) -> impl Iterator<Item = &'a Object<Described>> + use<'a> {
    let job =
        |owner: &OwnerRef| cache.jobs.get(&child.key().sibling(&owner.name)).filter(|job| job.meta.uid == owner.uid);
    let job = child.controller.as_ref().filter(|owner| owner.is(Job::KIND)).and_then(job);
    let first = parent(cache, job.map_or(child, |job| &job.meta));
    std::iter::successors(first, |below| parent(cache, &below.meta)).take(DEEPEST)
}

/// Whether it is part of queued work. An owner that the watch has yet to show, or that is gone, may be such work.
pub fn is_part_of_another(cache: &Cache, child: &Meta) -> bool {
    let is_listed = |kind: &Kind| cache.served.get(kind) == Some(&Ok(())) || cache.is_forbidden(kind);
    let is_watched = |owner: &OwnerRef| cache.kinds.of_owner(owner).is_some_and(|described| is_listed(&described.kind));
    if !child.controller.as_ref().is_some_and(is_watched) {
        return false;
    }
    // What is made to clean up after an object, as KubeRay does for Redis, is in none of its pod sets.
    if parent(cache, child).and_then(|it| it.meta.deletion_timestamp).is_some_and(|at| at <= child.creation_timestamp) {
        return false;
    }
    let top = ancestors(cache, child).last().map_or(child, |top| &top.meta);
    ancestors(cache, child).any(|above| above.body.is_queued) || top.controller.as_ref().is_some_and(is_watched)
}

/// The Jobs below an object.
pub fn jobs<'a>(cache: &'a Cache, meta: &Meta) -> impl Iterator<Item = &'a Object<Job>> + use<'a> {
    let below = cache.children.below(&meta.key().sibling(&meta.uid));
    below.into_iter().filter_map(|(_, child)| match child {
        Task::Job(key) => cache.jobs.get(key).map(|job| &**job),
        _ => None,
    })
}

pub fn is_unfinished(job: &Object<Job>) -> bool {
    job.body.outcome().is_none() && job.body.ending_since().is_none() && !job.meta.is_deleting()
}

/// Whether a Job below it may still make pods.
pub fn has_active_jobs(cache: &Cache, meta: &Meta) -> bool {
    jobs(cache, meta).any(|job| !job.body.spec.suspend && job.body.outcome().is_none())
}

/// The pods of the owner whose UID `owner` has for a name, and of whatever is part of it, each once.
pub fn below<'a>(cache: &'a Cache, owner: &Key) -> Vec<&'a PodRef> {
    let mut pods = Vec::from_iter(cache.pod_index.get(&IndexKey::Work(owner.clone())));
    for (uid, _) in cache.children.below(owner) {
        let of_child = cache.pod_index.get(&IndexKey::Work(owner.sibling(uid)));
        pods.extend(of_child.filter(|pod| pod.meta.labels.get(keys::WORK_UID) != Some(&owner.name)));
    }
    pods
}

pub fn owned_by<'a>(cache: &'a Cache, owner: &Meta) -> Vec<&'a PodRef> {
    below(cache, &owner.key().sibling(&owner.uid))
}
