//! Which Jobs and adapted objects are part of an adapted object, by their controller owners.

use std::collections::{BTreeMap, HashMap};

use super::find;
use crate::api::adapter::{self, Adapted};
use crate::api::builtin::Job;
use crate::api::meta::{Key, Meta, Object, OwnerRef, Uid};
use crate::api::{Body, Kind};
use crate::controller::cache::Cache;
use crate::controller::step::Task;

/// Owner references can form a cycle.
const DEEPEST: usize = 8;

/// By the namespace and UID of their controller, if that is of an adapted kind.
#[derive(Clone, Default)]
pub struct Children(HashMap<Key, BTreeMap<Uid, Task>>);

impl Children {
    pub fn replace(&mut self, task: &Task, old: Option<&Meta>, new: Option<&Meta>) {
        let parent = |child: &Meta| {
            let owner = child.controller.as_ref().filter(|owner| adapter::of_owner(owner).is_some())?;
            Some((child.key().sibling(&owner.uid), child.uid.clone()))
        };
        if let Some((parent, uid)) = old.and_then(parent)
            && self.0.get_mut(&parent).is_some_and(|children| children.remove(&uid).is_some() && children.is_empty())
        {
            self.0.remove(&parent);
        }
        if let Some((parent, uid)) = new.and_then(parent) {
            self.0.entry(parent).or_default().insert(uid, task.clone());
        }
    }

    /// Children, their children and so on, of the UID that `parent` has for a name.
    pub fn below(&self, parent: &Key) -> Vec<(&Uid, &Task)> {
        let mut all = Vec::from_iter(self.0.get(parent).into_iter().flatten());
        let mut next = 0;
        // Each has one parent, so a cycle can only lead back to the start.
        while let Some((uid, _)) = all.get(next) {
            let key = parent.sibling(uid);
            all.extend(self.0.get(&key).into_iter().flatten().filter(|_| key != *parent));
            next += 1;
        }
        all
    }
}

fn parent<'a>(cache: &'a Cache, child: &Meta) -> Option<&'a Object<Adapted>> {
    let owner = child.controller.as_ref()?;
    let found = find(cache, &adapter::of_owner(owner)?.kind, &child.key().sibling(&owner.name));
    found.filter(|found| found.meta.uid == owner.uid)
}

/// The adapted objects above something, nearest first. A pod's may be above its Job.
pub fn ancestors<'a>(cache: &'a Cache, child: &Meta) -> impl Iterator<Item = &'a Object<Adapted>> + use<'a> {
    let job =
        child.controller.as_ref().filter(|owner| owner.is(Job::KIND)).and_then(|owner| {
            cache.jobs.get(&child.key().sibling(&owner.name)).filter(|job| job.meta.uid == owner.uid)
        });
    let first = parent(cache, job.map_or(child, |job| &job.meta));
    std::iter::successors(first, |below| parent(cache, &below.meta)).take(DEEPEST)
}

/// Whether it is part of queued work. An owner that the watch has yet to show, or that is gone, may be such work.
pub fn is_part_of_another(cache: &Cache, child: &Meta) -> bool {
    let is_listed = |kind: &Kind| cache.optional.served.get(kind) == Some(&Ok(())) || cache.optional.is_forbidden(kind);
    let is_watched = |owner: &OwnerRef| adapter::of_owner(owner).is_some_and(|adapter| is_listed(&adapter.kind));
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
    let below = cache.adapted.children.below(&meta.key().sibling(&meta.uid));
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
