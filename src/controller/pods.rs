//! Finds the pods that count for some work, and those that ask to join a group.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::cache::Cache;
use super::world::World;
use crate::api::builtin::{Pod, PodPhase};
use crate::api::meta::{Key, Meta, Object};
use crate::api::{Body, keys};
use crate::engine::units::Time;

pub type PodRef = Arc<Object<Pod>>;

/// Every key carries the pod's own namespace, so no label lets a pod count for work in another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Link {
    /// The UID of its owner, its PodGroup or the adapted object above it, or the name of the Workload that admitted it.
    Work(Key),
    /// The PodGroup that it asks to join.
    Group(Key),
    /// The group, without an object of its own, that it names in Kueue's way.
    Batch(Key),
}

/// Whether someone else made the pod and Muster decides when it runs.
pub fn is_gathered(pod: &Object<Pod>) -> bool {
    pod.body.gated.is_some() || pod.meta.labels.get(keys::MANAGED).is_some()
}

/// The name of the Workload that released a pod. Kueue does not always note it, but leaves the pod's role.
pub fn admitted_by(pod: &Object<Pod>) -> Option<Arc<str>> {
    let annotations = &pod.meta.annotations;
    let implied = || match Link::group_of(pod) {
        _ if !is_gathered(pod) || annotations.get(keys::ROLE).is_none() => None,
        None => Some(super::owner::workload_key(Pod::KIND, &pod.meta).name),
        Some(Link::Batch(key)) => Some(key.name),
        Some(_) => None,
    };
    pod.body.gated.is_none().then(|| annotations.get(keys::WORKLOAD).map(Arc::from).or_else(implied))?
}

impl Link {
    /// The group that a gathered pod names.
    pub fn group_of(pod: &Object<Pod>) -> Option<Self> {
        let (meta, named) = (&pod.meta, |name| pod.meta.key().sibling(name));
        let group =
            meta.labels.get(keys::POD_GROUP).or(meta.labels.get(keys::COSCHEDULING_GROUP)).map(named).map(Self::Group);
        let batch = || {
            meta.annotations
                .get(keys::POD_GROUP_NAME)
                .or(meta.labels.get(keys::POD_GROUP_NAME))
                .map(named)
                .map(Self::Batch)
        };
        group.or_else(batch).filter(|_| is_gathered(pod))
    }

    /// A pod's controller always counts, so that no label takes it off its Job's books. An orphan goes by its labels.
    pub fn all_of(pod: &Object<Pod>) -> Vec<Self> {
        let meta = &pod.meta;
        let workload = admitted_by(pod);
        let group = meta.labels.get(keys::POD_GROUP_UID).filter(|_| meta.labels.get(keys::INDEX).is_some());
        let admitted_by = group.filter(|_| pod.body.gated.is_none()).or(workload.as_deref());
        let owner = meta.controller.as_ref().map(|owner| &*owner.uid).or(meta.labels.get(keys::JOB_UID));
        let work = owner
            .into_iter()
            .chain(admitted_by.filter(|name| owner.is_none() || (is_gathered(pod) && owner != Some(name))));
        let work = work.chain(meta.labels.get(keys::WORK_UID));
        work.map(|name| Self::Work(meta.key().sibling(name))).chain(Self::group_of(pod)).collect()
    }
}

#[derive(Clone, Default)]
pub struct PodIndex(HashMap<Link, BTreeMap<Arc<str>, PodRef>>);

impl PodIndex {
    pub fn replace(&mut self, old: Option<&PodRef>, new: Option<&PodRef>) {
        if let Some(pod) = old {
            for link in Link::all_of(pod) {
                if self.0.get_mut(&link).is_some_and(|pods| pods.remove(&pod.meta.name).is_some() && pods.is_empty()) {
                    self.0.remove(&link);
                }
            }
        }
        if let Some(pod) = new {
            for link in Link::all_of(pod) {
                self.0.entry(link).or_default().insert(pod.meta.name.clone(), pod.clone());
            }
        }
    }

    pub fn get(&self, link: &Link) -> impl Iterator<Item = &PodRef> + use<'_> {
        self.0.get(link).into_iter().flat_map(BTreeMap::values)
    }
}

/// The pods of the owner whose UID `owner` has for a name, and of whatever is part of it, each once.
pub fn below<'a>(cache: &'a Cache, owner: &Key) -> Vec<&'a PodRef> {
    let mut pods = Vec::from_iter(cache.pod_index.get(&Link::Work(owner.clone())));
    for (uid, _) in cache.adapted.children.below(owner) {
        let of_child = cache.pod_index.get(&Link::Work(owner.sibling(uid)));
        pods.extend(of_child.filter(|pod| pod.meta.labels.get(keys::WORK_UID) != Some(&owner.name)));
    }
    pods
}

pub fn owned_by<'a>(cache: &'a Cache, owner: &Meta) -> Vec<&'a PodRef> {
    below(cache, &owner.key().sibling(&owner.uid))
}

pub fn is_alive(pod: &PodRef) -> bool {
    pod.body.is_live() && !pod.meta.is_deleting()
}

/// From when a pod that was deleted and has not ended is given up on. Its node may be dead, and then it never ends.
pub fn stuck_at(world: &World, pod: &PodRef) -> Option<Time> {
    Some(pod.meta.deletion_timestamp.filter(|_| pod.body.is_live())?.time() + world.settings.drain_margin)
}

pub fn is_stuck(world: &World, pod: &PodRef) -> bool {
    stuck_at(world, pod).is_some_and(|at| at <= world.now)
}

pub fn has_failed(pod: &PodRef) -> bool {
    pod.body.phase == PodPhase::Failed && !pod.meta.is_deleting()
}

/// A pod that is told to stop may well exit with 0, but has not done its work.
pub fn has_succeeded(pod: &PodRef) -> bool {
    pod.body.phase == PodPhase::Succeeded && !pod.meta.is_deleting()
}

pub fn count(items: impl IntoIterator) -> u32 {
    items.into_iter().count().try_into().unwrap_or(u32::MAX)
}
