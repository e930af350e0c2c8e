//! The watched objects, as last seen. Only watches write to it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::job::Suspension;
use super::pods::PodIndex;
use crate::api::builtin::{Job, LimitRange, Namespace, Node, Pod, PriorityClass, ResourceQuota, RuntimeClass};
use crate::api::kueue::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Workload, WorkloadPriorityClass,
};
use crate::api::meta::{Key, Object, Uid};
use crate::api::pod_group::PodGroup;

#[derive(Clone, Default)]
pub struct Cache {
    pub flavors: Store<ResourceFlavor>,
    pub cohorts: Store<Cohort>,
    pub cluster_queues: Store<ClusterQueue>,
    pub local_queues: Store<LocalQueue>,
    pub admission_checks: Store<AdmissionCheck>,
    pub workload_priorities: Store<WorkloadPriorityClass>,
    pub workloads: Store<Workload>,
    /// A victim names its preemptor by UID alone.
    pub workloads_by_uid: HashMap<Uid, Key>,
    pub pod_groups: Store<PodGroup>,
    pub namespaces: Store<Namespace>,
    pub limit_ranges: Store<LimitRange>,
    pub resource_quotas: Store<ResourceQuota>,
    pub pod_priorities: Store<PriorityClass>,
    pub runtime_classes: Store<RuntimeClass>,
    /// All Jobs, so that one cannot slip out of sight by dropping its label.
    pub jobs: Store<Job>,
    pub nodes: Store<Node>,
    pub pods: Store<Pod>,
    pub pod_index: PodIndex,
    /// Whether the API server gives a pod a toleration for each extended resource that it requests.
    pub tolerates_resource_taints: bool,
    pub optional: super::optional::Stores,
    pub adapted: super::adapted::Stores,
    /// The Jobs and adapted objects that were seen going from running to held.
    pub suspensions: HashMap<Uid, Suspension>,
}

#[derive(Clone)]
pub struct Store<T>(BTreeMap<Key, Arc<Object<T>>>);

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Store<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object<T>>> {
        self.0.get(key)
    }

    /// An object that has no namespace.
    pub fn named(&self, name: &str) -> Option<&Arc<Object<T>>> {
        self.0.get(&Key::cluster(name))
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Object<T>>> {
        self.0.values()
    }

    /// In the order of their names. The empty namespace stands for all.
    pub fn within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<Object<T>>> {
        let from = self.0.range(Key::new(namespace, "")..);
        from.take_while(move |(key, _)| namespace.is_empty() || *key.namespace == *namespace).map(|(_, object)| object)
    }

    pub fn insert(&mut self, object: Arc<Object<T>>) -> Option<Arc<Object<T>>> {
        self.0.insert(object.meta.key(), object)
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<Object<T>>> {
        self.0.remove(key)
    }
}

impl Cache {
    pub fn workload_with(&self, uid: &str) -> Option<&Arc<Object<Workload>>> {
        self.workloads.get(self.workloads_by_uid.get(uid)?)
    }

    /// The class that the API server gives to a pod that names none: the lowest of the defaults.
    pub fn default_pod_priority(&self) -> Option<&Arc<Object<PriorityClass>>> {
        self.pod_priorities.all().filter(|class| class.body.global_default).min_by_key(|class| class.body.value)
    }
}
