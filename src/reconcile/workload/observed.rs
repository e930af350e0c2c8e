//! A Workload together with who runs it and its live pods.

use std::collections::HashMap;

use crate::api::kueue::PodSet;
use crate::api::{Body, Job, Kind, Object, PodGroup, Uid, Workload, keys};

use crate::reconcile::orders::Fence;
use crate::reconcile::owners::described::unmarked::sort_unmarked;
use crate::reconcile::owners::described::{self, unseen};
use crate::reconcile::owners::plain_group::group;
use crate::reconcile::owners::pod_group::standing;
use crate::reconcile::owners::replacements::needs_grant;
use crate::reconcile::owners::shared::Owner;
use crate::reconcile::owners::shared::gates::{is_alike, role_of};
use crate::reconcile::owners::shared::owner::Ending;
use crate::reconcile::owners::{job, pod};
use crate::state::naming::{origin, task_of};
use crate::state::runs::evidence;
use crate::state::{IndexKey, Parked, PodRef, State, Stranded, Task, admission, family, growth, requeue};

pub struct Observed<'a> {
    pub object: &'a Object<Workload>,
    /// The kind and UID of what it was made for. `None` if someone else runs it.
    pub origin: Option<(&'static Kind, &'a str)>,
    /// That owner, unless it is gone or being deleted.
    pub owner: Option<Owner<'a>>,
    /// The live pods that its reservation is for.
    pub live: Vec<&'a PodRef>,
    /// Replacements that have not been given room, and so are not charged.
    pub gated: Vec<&'a PodRef>,
    /// Pods that have outlasted their owner behind a gate which nobody will lift, and so are not charged.
    shut_out: Vec<&'a PodRef>,
    /// Live pods of an earlier admission, which are charged apart.
    pub stranded: Vec<&'a PodRef>,
    pub listed: Stranded,
    /// Set if Muster may not see its owner, which may then well exist and make pods.
    pub unseen: Option<Parked>,
    /// Whether it is a growth that its parent has taken in, or has no use for.
    pub is_spent: bool,
    /// The pod sets of those pods that name none.
    sorted: HashMap<Uid, usize>,
}

impl<'a> Observed<'a> {
    pub fn new(state: &'a State, object: &'a Object<Workload>) -> Self {
        let (cache, origin) = (&state.cache, origin(state.cache.kinds, object));
        let unseen = origin.and_then(|_| unseen::forbidden(cache, object));
        let owner = origin.filter(|_| unseen.is_none()).and_then(|(_, uid)| {
            let owner = match task_of(state.cache.kinds, object)? {
                Task::Job(key) => job::owner(state, cache.jobs.get(&key)?),
                Task::PodGroup(key) => standing::owner(state, cache.pod_groups.get(&key)?),
                Task::Described(kind, key) => described::owner(state, cache.described(kind, &key)?),
                Task::Pod(key) => pod::owner(state, cache.pods.get(&key)?),
                Task::PlainGroup(key) => return group::owner(state, &key),
                _ => return None,
            };
            Some(owner).filter(|owner| *owner.meta.uid == *uid && !owner.meta.is_deleting())
        });
        let mut live = Vec::new();
        if let Some((_, uid)) = origin {
            let key = object.meta.key();
            live = family::below(cache, &key.sibling(uid));
            live.extend(cache.pod_index.get(&IndexKey::Work(key)));
            live.extend(owner.iter().flat_map(|owner| &owner.replacements));
            live.retain(|pod| pod.body.is_live());
            live.sort_by_key(|pod| &pod.meta.name);
            live.dedup_by_key(|pod| &pod.meta.name);
        }
        let listed = Stranded::of(object);
        let stranded = live.extract_if(.., |pod| listed.is_apart(pod, &object.body)).collect();
        let record = || state.records.of_workload(&object.meta);
        let is_granted = |pod: &PodRef| record().is_some_and(|record| record.has_granted(&pod.meta.uid));
        let offered = owner.as_ref().map_or(&[][..], |owner| &owner.replacements);
        let replaces =
            |pod: &PodRef| pod.body.awaits_room.is_some() || offered.iter().any(|it| it.meta.uid == pod.meta.uid);
        let is_abandoned = unseen.is_none() && owner.as_ref().is_none_or(|owner| owner.outcome.is_some());
        let stays_gated = |pod: &PodRef| {
            pod.body.lacks_domain() || (needs_grant(pod) && !is_granted(pod) && !admission::may_run(object))
        };
        let shut_out = live.extract_if(.., |pod| is_abandoned && stays_gated(pod)).collect();
        let gated = live.extract_if(.., |pod| replaces(pod) && !is_granted(pod)).collect();
        let sorted = sort_unmarked(state.cache.kinds, object, &live);
        Self {
            object,
            origin,
            owner,
            live,
            gated,
            shut_out,
            stranded,
            listed,
            unseen,
            is_spent: growth::is_spent(cache, object),
            sorted,
        }
    }

    pub fn task(&self) -> Task {
        Task::Workload(self.object.meta.key())
    }

    /// Where its pods are in the `PodIndex`.
    pub fn index_keys(&self) -> Vec<IndexKey> {
        let key = self.object.meta.key();
        self.origin.map(|(_, uid)| vec![IndexKey::Work(key.sibling(uid)), IndexKey::Work(key)]).unwrap_or_default()
    }

    pub fn is_ours(&self) -> bool {
        self.origin.is_some()
    }

    /// Whether it will never run again.
    pub fn is_over(&self) -> bool {
        let abandoned =
            self.is_spent || self.is_ours() && self.owner.as_ref().is_none_or(|owner| owner.outcome.is_some());
        (abandoned && self.unseen.is_none()) || self.object.meta.is_deleting() || self.object.body.status.is_finished()
    }

    pub fn is_paused(&self) -> bool {
        self.owner.as_ref().is_some_and(Owner::is_paused)
    }

    pub fn is_to_requeue(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| requeue::is_named(owner.meta, self.object))
    }

    /// Whether its owner is about to end by itself.
    pub fn is_ending(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.ending.is_some())
    }

    /// Whether its owner has said that it makes no more pods.
    pub fn has_ended(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.outcome.is_some() || owner.ending == Some(Ending::Settled))
    }

    /// Whether, as far as the cache shows, it has no pods that need its reservation and its owner will make none.
    pub fn is_drained(&self, state: &State) -> bool {
        self.live.iter().all(|pod| self.listed.of_pod(pod).is_some() && !self.is_over())
            && (self.unseen.is_none() || self.is_over())
            && self.owner.as_ref().is_none_or(|owner| owner.outcome.is_some() || owner.rests_at <= state.now)
    }

    /// Whether the reservation in its status still counts.
    pub fn is_charged(&self, state: &State) -> bool {
        let (meta, status) = (&self.object.meta, &self.object.body.status);
        let kept = match (self.is_ours(), status.is_finished()) {
            (false, finished) => !finished && !self.is_spent,
            (true, true) => meta.is_guarded() && !self.is_drained(state),
            (true, false) => !meta.is_deleting() || (meta.is_guarded() && !evidence::is_noted_as_over(self.object)),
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
            stranded: self.listed.uids(),
            shut_out: self.shut_out.iter().map(|pod| pod.meta.uid.clone()).collect(),
            pod_selector: match kind {
                _ if kind == Job::KIND => Some(format!("{}={uid}", keys::JOB_UID)),
                _ if kind.is_described => Some(format!("{}={uid}", keys::WORK_UID)),
                _ => (kind == PodGroup::KIND).then(|| format!("{}={uid},{}", keys::POD_GROUP_UID, keys::INDEX)),
            },
        })
    }

    /// The live pods of a pod set. Those that name none count for the first.
    pub fn pods_of(&self, index: usize) -> impl Iterator<Item = &'a PodRef> {
        self.live.iter().copied().filter(move |pod| self.set_of(pod) == index)
    }

    /// The pods of a set that take its domains or have done so, whoever runs it.
    pub fn placed_pods(&self, state: &'a State, index: usize) -> Vec<&'a PodRef> {
        let name = &self.object.body.spec.pod_sets[index].name;
        let marked = state.cache.pod_index.get(&IndexKey::Placed(self.object.meta.key()));
        let marked = marked.filter(|pod| pod.meta.labels.get(keys::POD_SET).map_or(index == 0, |own| own == name));
        let others = marked.filter(|pod| !self.is_ours() || !pod.body.is_live());
        self.pods_of(index).chain(others).collect()
    }

    pub fn set_of(&self, pod: &PodRef) -> usize {
        let takes = |set: &PodSet| match pod.meta.labels.get(keys::POD_SET) {
            Some(name) => set.name == name,
            None => pod.body.template.as_ref().is_some_and(|own| is_alike(&set.template, own)),
        };
        let sets = &self.object.body.spec.pod_sets;
        let role = role_of(pod).filter(|_| pod.meta.labels.get(keys::POD_SET).is_none());
        role.and_then(|role| sets.iter().position(|set| set.name == role))
            .or_else(|| sets.iter().position(takes))
            .or_else(|| self.sorted.get(&pod.meta.uid).copied())
            .unwrap_or(0)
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
