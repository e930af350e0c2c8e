//! Finds the pods that count for some work, and those that ask to join a group.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::naming::workload_key;
use super::pods::{PodRef, is_gathered};
use crate::api::{Body, Key, Object, Pod, keys};

/// Every key carries the pod's own namespace, so no label lets a pod count for work in another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum IndexKey {
    /// The UID of its owner, its PodGroup or the described object above it, or the name of the Workload that admitted it.
    Work(Key),
    /// The PodGroup that it asks to join.
    Group(Key),
    /// The group, without an object of its own, that it names in Kueue's way.
    PlainGroup(Key),
    /// The Workload whose domains it takes, which someone else may run.
    Placed(Key),
}

impl IndexKey {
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
                .map(Self::PlainGroup)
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
        let is_placed = |_: &&str| {
            pod.body.lacks_domain() || keys::topology::REQUESTS.iter().any(|key| meta.annotations.get(key).is_some())
        };
        let placed =
            meta.annotations.get(keys::WORKLOAD).filter(is_placed).map(|it| Self::Placed(meta.key().sibling(it)));
        work.map(|name| Self::Work(meta.key().sibling(name))).chain(Self::group_of(pod)).chain(placed).collect()
    }
}

#[derive(Clone, Default)]
pub struct PodIndex(HashMap<IndexKey, BTreeMap<Arc<str>, PodRef>>);

impl PodIndex {
    pub fn replace(&mut self, old: Option<&PodRef>, new: Option<&PodRef>) {
        if let Some(pod) = old {
            for index_key in IndexKey::all_of(pod) {
                if self
                    .0
                    .get_mut(&index_key)
                    .is_some_and(|pods| pods.remove(&pod.meta.name).is_some() && pods.is_empty())
                {
                    self.0.remove(&index_key);
                }
            }
        }
        if let Some(pod) = new {
            for index_key in IndexKey::all_of(pod) {
                self.0.entry(index_key).or_default().insert(pod.meta.name.clone(), pod.clone());
            }
        }
    }

    pub fn count(&self, index_key: &IndexKey) -> usize {
        self.0.get(index_key).map_or(0, BTreeMap::len)
    }

    pub fn get(&self, index_key: &IndexKey) -> impl Iterator<Item = &PodRef> + use<'_> {
        self.0.get(index_key).into_iter().flat_map(BTreeMap::values)
    }
}

/// The name of the Workload that released a pod. Kueue does not always note it, but leaves the pod's role.
pub fn admitted_by(pod: &Object<Pod>) -> Option<Arc<str>> {
    let annotations = &pod.meta.annotations;
    let implied = || match IndexKey::group_of(pod) {
        _ if !is_gathered(pod) || annotations.get(keys::ROLE).is_none() => None,
        None => Some(workload_key(Pod::KIND, &pod.meta).name),
        Some(IndexKey::PlainGroup(key)) => Some(key.name),
        Some(_) => None,
    };
    pod.body.gated.is_none().then(|| annotations.get(keys::WORKLOAD).map(Arc::from).or_else(implied))?
}
