//! A Workload together with who runs it and its live pods.

use crate::api::builtin::Job;
use crate::api::kueue::{PodSet, Workload};
use crate::api::meta::Object;
use crate::api::pod_group::PodGroup;
use crate::api::{Body, Kind, adapter, keys};
use crate::controller::owner::{self, Owner};
use crate::controller::pods::{self, Link, PodRef};
use crate::controller::step::{Fence, Task};
use crate::controller::world::World;
use crate::controller::{adapted, gathered, job, pod_group};

pub struct Observed<'a> {
    pub object: &'a Object<Workload>,
    /// The kind and UID of what it was made for. `None` if someone else runs it.
    pub origin: Option<(&'static Kind, &'a str)>,
    /// That owner, unless it is gone or being deleted.
    pub owner: Option<Owner<'a>>,
    pub live: Vec<&'a PodRef>,
}

impl<'a> Observed<'a> {
    pub fn new(world: &'a World, object: &'a Object<Workload>) -> Self {
        let (cache, origin) = (&world.cache, owner::origin(object));
        let owner = origin.and_then(|(_, uid)| {
            let owner = match owner::task_of(object)? {
                Task::Job(key) => job::owner(world, cache.jobs.get(&key)?),
                Task::PodGroup(key) => pod_group::owner(world, cache.pod_groups.get(&key)?),
                Task::Adapted(kind, key) => adapted::owner(world, adapted::find(cache, kind, &key)?),
                Task::Pod(key) => gathered::single::owner(world, cache.pods.get(&key)?),
                Task::Batch(key) => return gathered::batch::owner(world, &key),
                _ => return None,
            };
            Some(owner).filter(|owner| *owner.meta.uid == *uid && !owner.meta.is_deleting())
        });
        let mut live = Vec::new();
        if let Some((_, uid)) = origin {
            let key = object.meta.key();
            live = pods::below(cache, &key.sibling(uid));
            live.extend(cache.pod_index.get(&Link::Work(key)));
            live.retain(|pod| pod.body.is_live());
            live.sort_by_key(|pod| &pod.meta.name);
            live.dedup_by_key(|pod| &pod.meta.name);
        }
        Self { object, origin, owner, live }
    }

    pub fn task(&self) -> Task {
        Task::Workload(self.object.meta.key())
    }

    /// Where its pods are in the `PodIndex`.
    pub fn links(&self) -> Vec<Link> {
        let key = self.object.meta.key();
        self.origin.map(|(_, uid)| vec![Link::Work(key.sibling(uid)), Link::Work(key)]).unwrap_or_default()
    }

    pub fn is_ours(&self) -> bool {
        self.origin.is_some()
    }

    /// Whether it will never run again.
    pub fn is_over(&self) -> bool {
        let abandoned = self.is_ours() && self.owner.as_ref().is_none_or(|owner| owner.outcome.is_some());
        abandoned || self.object.meta.is_deleting() || self.object.body.status.is_finished()
    }

    /// Whether, as far as the cache shows, it has no pods and its owner will make none.
    pub fn is_drained(&self, world: &World) -> bool {
        self.live.is_empty()
            && self.owner.as_ref().is_none_or(|owner| owner.outcome.is_some() || owner.rests_at <= world.now)
    }

    /// Whether the reservation in its status still counts.
    pub fn is_charged(&self, world: &World) -> bool {
        let (meta, status) = (&self.object.meta, &self.object.body.status);
        let kept = match (self.is_ours(), status.is_finished()) {
            (false, finished) => !finished,
            (true, true) => meta.is_guarded() && !self.is_drained(world),
            (true, false) => meta.is_guarded() || !meta.is_deleting(),
        };
        status.reservation().is_some() && (kept || !self.live.is_empty())
    }

    /// What the server must confirm before its quota is given up.
    pub fn fence(&self) -> Option<Fence> {
        let ((kind, uid), key) = (self.origin?, self.object.meta.key());
        Some(Fence {
            kind,
            owner: self.object.meta.controller.as_ref().map(|owner| key.sibling(&owner.name)),
            uid: uid.into(),
            version: self.owner.as_ref().map(|owner| owner.target.version),
            namespace: key.namespace.to_string(),
            pod_selector: match kind {
                _ if kind == Job::KIND => Some(format!("{}={uid}", keys::JOB_UID)),
                _ if adapter::of(kind).is_some() => Some(format!("{}={uid}", keys::WORK_UID)),
                _ => (kind == PodGroup::KIND).then(|| format!("{}={uid},{}", keys::POD_GROUP_UID, keys::INDEX)),
            },
        })
    }

    /// The live pods of a pod set. Those that name none count for the first.
    pub fn pods_of(&self, index: usize) -> impl Iterator<Item = &'a PodRef> {
        let sets = &self.object.body.spec.pod_sets;
        let set_of =
            |pod: &PodRef| sets.iter().position(|set| Some(set.name.as_str()) == pod.meta.labels.get(keys::POD_SET));
        self.live.iter().copied().filter(move |pod| set_of(pod).unwrap_or(0) == index)
    }

    /// The most pods of a pod set that can still be used.
    pub fn most(&self, index: usize, set: &PodSet) -> u32 {
        let owned = self.owner.as_ref().and_then(|owner| owner.sets.get(index));
        owned.map_or_else(
            || set.count.saturating_sub(self.object.body.status.reclaimable(&set.name)),
            |owned| owned.most.min(set.count),
        )
    }
}

/// How many pods of a pod set the Workload holds quota for.
pub fn reserved_count(workload: &Workload, set: &PodSet) -> u32 {
    let admitted = workload.status.reservation().and_then(|admission| admission.pod_set(&set.name));
    admitted
        .map_or(0, |admitted| admitted.count.unwrap_or(set.count))
        .min(set.count.saturating_sub(workload.status.reclaimable(&set.name)))
}
