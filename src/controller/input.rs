//! Applies watch events to the cache. `changes` works out who must hear of each.

use std::collections::HashSet;
use std::sync::Arc;

use super::Link;
use super::cache::{Cache, Store};
use super::operator::Operator;
use crate::api::builtin::{Job, LimitRange, Namespace, Node, Pod, PriorityClass, ResourceQuota, RuntimeClass};
use crate::api::kueue::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Workload, WorkloadPriorityClass,
};
use crate::api::meta::{Key, Object};
use crate::api::pod_group::PodGroup;
use crate::api::{Body, Kind};
use crate::cluster::watch::{Change, Decoded};

/// An object before and after an event. At least one is there, and both have the same UID.
pub struct Edit<T> {
    pub key: Key,
    pub old: Option<Arc<Object<T>>>,
    pub new: Option<Arc<Object<T>>>,
}

impl<T> Edit<T> {
    pub fn both(&self) -> impl Iterator<Item = &Arc<Object<T>>> {
        self.old.iter().chain(&self.new)
    }

    /// Whether more than its status changed.
    pub fn is_substantial(&self) -> bool {
        let generation = |object: &Option<Arc<Object<T>>>| object.as_ref().map(|object| object.meta.generation);
        generation(&self.old) != generation(&self.new)
    }
}

pub trait Tracked: Body + Clone + Sync {
    fn store(cache: &mut Cache) -> &mut Store<Self>;
    fn changed(operator: &mut Operator, edit: Edit<Self>);
}

/// The same for a type that may stand for several kinds.
pub trait Kept: Sized {
    fn store_of<'a>(cache: &'a mut Cache, kind: &'static Kind) -> &'a mut Store<Self>;
    fn edited(operator: &mut Operator, edit: Edit<Self>);
}

impl<T: Tracked> Kept for T {
    fn store_of<'a>(cache: &'a mut Cache, _: &'static Kind) -> &'a mut Store<Self> {
        T::store(cache)
    }

    fn edited(operator: &mut Operator, edit: Edit<Self>) {
        T::changed(operator, edit);
    }
}

macro_rules! tracked {
    ($($kind:ident in $store:ident => $handler:ident,)*) => {
        $(impl Tracked for $kind {
            fn store(cache: &mut Cache) -> &mut Store<Self> {
                &mut cache.$store
            }

            fn changed(operator: &mut Operator, edit: Edit<Self>) {
                operator.$handler(edit);
            }
        })*

        pub const WATCHED: &[&Kind] = &[$($kind::KIND),*];

        pub(super) fn watch_all(link: &Link) {
            $(link.watch::<$kind>();)*
        }

        pub(super) fn each_kind(visitor: &mut impl super::inspect::EachKind) {
            $(visitor.visit::<$kind>();)*
        }
    };
}

tracked! {
    ClusterQueue in cluster_queues => cluster_queue_changed,
    LocalQueue in local_queues => local_queue_changed,
    Cohort in cohorts => cohort_changed,
    ResourceFlavor in flavors => flavor_changed,
    AdmissionCheck in admission_checks => admission_check_changed,
    WorkloadPriorityClass in workload_priorities => workload_priority_changed,
    Workload in workloads => workload_changed,
    PodGroup in pod_groups => pod_group_changed,
    Namespace in namespaces => namespace_changed,
    LimitRange in limit_ranges => pod_defaults_changed,
    PriorityClass in pod_priorities => pod_defaults_changed,
    RuntimeClass in runtime_classes => pod_defaults_changed,
    ResourceQuota in resource_quotas => resource_quota_changed,
    Node in nodes => node_changed,
    Job in jobs => job_changed,
    Pod in pods => pod_changed,
}

impl Operator {
    pub fn observe<T: Tracked>(&mut self, change: Change<T>) {
        let listed = matches!(change, Change::List(_)).then_some(T::KIND);
        self.take_in(T::KIND, change);
        self.listed.extend(listed);
    }

    pub(super) fn take_in<T: Kept>(&mut self, kind: &'static Kind, change: Change<T>) {
        let version = match change {
            Change::Apply(object) => {
                let version = object.meta.resource_version;
                self.apply(kind, object);
                Some(version)
            }
            Change::Delete(meta) => {
                self.delete::<T>(kind, meta.key());
                Some(meta.resource_version)
            }
            Change::List(mut objects) => {
                let listed: HashSet<Key> = objects.iter().map(|object| object.meta.key()).collect();
                let known = T::store_of(&mut self.world.cache, kind).all().map(|object| object.meta.key());
                for key in known.filter(|key| !listed.contains(key)).collect::<Vec<_>>() {
                    self.delete::<T>(kind, key);
                }
                objects.sort_by_key(|object| (object.meta.creation_timestamp, object.meta.resource_version));
                let version = objects.iter().map(|object| object.meta.resource_version).max();
                objects.into_iter().for_each(|object| self.apply(kind, object));
                version
            }
        };
        if let Some(version) = version {
            self.agenda.saw(kind, version);
        }
    }

    /// An unreadable version is passed over, so that the last readable one stays charged.
    fn apply<T: Kept>(&mut self, kind: &'static Kind, decoded: Decoded<T>) {
        let Ok(mut object) = decoded.into_object_of(kind).inspect_err(|error| tracing::error!("{error}")) else {
            return;
        };
        let key = object.meta.key();
        match T::store_of(&mut self.world.cache, kind).get(&key).filter(|old| old.meta.uid == object.meta.uid) {
            Some(old) if old.meta.resource_version == object.meta.resource_version => return,
            Some(old) => object.arrival = old.arrival,
            None => {
                self.delete::<T>(kind, key.clone());
                self.arrivals += 1;
                object.arrival = self.arrivals;
            }
        }
        let new = Arc::new(object);
        let old = T::store_of(&mut self.world.cache, kind).insert(new.clone());
        T::edited(self, Edit { key, old, new: Some(new) });
    }

    fn delete<T: Kept>(&mut self, kind: &'static Kind, key: Key) {
        if let Some(old) = T::store_of(&mut self.world.cache, kind).remove(&key) {
            T::edited(self, Edit { key, old: Some(old), new: None });
        }
    }
}
