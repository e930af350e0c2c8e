//! Finds the pods of a Job or PodGroup, also after that owner has gone.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::api::builtin::Pod;
use crate::api::keys;
use crate::api::meta::{Key, Meta, Object};

pub type PodRef = Arc<Object<Pod>>;

/// Keys carry the pod's namespace, so no label lets a pod count for work in another.
#[derive(Default)]
pub struct PodIndex(HashMap<Key, BTreeMap<Arc<str>, PodRef>>);

impl PodIndex {
    /// The owner's UID. An orphan goes by the label that holds it, or else by the name of its Workload.
    pub fn link(pod: &Meta) -> Option<Key> {
        let orphan = || {
            (pod.labels.get(keys::JOB_UID))
                .or(pod.labels.get(keys::POD_GROUP_UID))
                .or(pod.annotations.get(keys::WORKLOAD))
        };
        let name = pod.controller.as_ref().map(|owner| owner.uid.clone()).or_else(|| orphan().map(Into::into))?;
        Some(Key { namespace: pod.namespace.clone(), name })
    }

    pub fn replace(&mut self, old: Option<&PodRef>, new: Option<&PodRef>) {
        if let Some(old) = old
            && let Some(link) = Self::link(&old.meta)
            && let Some(pods) = self.0.get_mut(&link)
            && pods.remove(&old.meta.name).is_some()
            && pods.is_empty()
        {
            self.0.remove(&link);
        }
        if let Some((new, link)) = new.and_then(|new| Some((new, Self::link(&new.meta)?))) {
            self.0.entry(link).or_default().insert(new.meta.name.clone(), new.clone());
        }
    }

    pub fn get(&self, link: &Key) -> impl Iterator<Item = &PodRef> + use<'_> {
        self.0.get(link).into_iter().flat_map(BTreeMap::values)
    }
}
