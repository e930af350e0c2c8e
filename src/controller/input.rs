//! Applies watch events to the cache, and works out who must hear of each.

use std::collections::HashSet;
use std::sync::Arc;

use super::cache::{Cache, Store};
use super::job::Suspension;
use super::operator::Operator;
use super::pods::{Link as PodLink, is_gathered};
use super::step::Task;
use super::{Link, owner, workload};
use crate::api::builtin::{Job, LimitRange, Namespace, Node, Pod, PriorityClass, ResourceQuota, RuntimeClass};
use crate::api::kueue::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Workload, WorkloadPriorityClass,
};
use crate::api::meta::{Key, Object};
use crate::api::pod_group::PodGroup;
use crate::api::{Body, Kind, keys};
use crate::cluster::watch::{Change, Decoded};
use crate::engine::policy::Inactive;
use crate::engine::resource_quota::Footprint;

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
    fn is_substantial(&self) -> bool {
        let generation = |object: &Option<Arc<Object<T>>>| object.as_ref().map(|object| object.meta.generation);
        generation(&self.old) != generation(&self.new)
    }
}

pub trait Tracked: Body + Clone + Sync {
    fn store(cache: &mut Cache) -> &mut Store<Self>;
    fn changed(operator: &mut Operator, edit: Edit<Self>);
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
        let version = match change {
            Change::Apply(object) => {
                let version = object.meta.resource_version;
                self.apply(object);
                Some(version)
            }
            Change::Delete(meta) => {
                self.delete::<T>(meta.key());
                Some(meta.resource_version)
            }
            Change::List(mut objects) => {
                let listed: HashSet<Key> = objects.iter().map(|object| object.meta.key()).collect();
                let known = T::store(&mut self.world.cache).all().map(|object| object.meta.key());
                known
                    .filter(|key| !listed.contains(key))
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|key| self.delete::<T>(key));
                objects.sort_by_key(|object| (object.meta.creation_timestamp, object.meta.resource_version));
                let version = objects.iter().map(|object| object.meta.resource_version).max();
                objects.into_iter().for_each(|object| self.apply(object));
                self.listed.insert(T::KIND);
                version
            }
        };
        version.into_iter().for_each(|version| self.agenda.saw(T::KIND, version));
    }

    /// An unreadable version is passed over, so that the last readable one stays charged.
    fn apply<T: Tracked>(&mut self, decoded: Decoded<T>) {
        let Ok(mut object) = decoded.into_object().inspect_err(|error| tracing::error!("{error}")) else { return };
        let key = object.meta.key();
        match T::store(&mut self.world.cache).get(&key).filter(|old| old.meta.uid == object.meta.uid) {
            Some(old) if old.meta.resource_version == object.meta.resource_version => return,
            Some(old) => object.arrival = old.arrival,
            None => {
                self.delete::<T>(key.clone());
                self.arrivals += 1;
                object.arrival = self.arrivals;
            }
        }
        let new = Arc::new(object);
        let old = T::store(&mut self.world.cache).insert(new.clone());
        T::changed(self, Edit { key, old, new: Some(new) });
    }

    fn delete<T: Tracked>(&mut self, key: Key) {
        if let Some(old) = T::store(&mut self.world.cache).remove(&key) {
            T::changed(self, Edit { key, old: Some(old), new: None });
        }
    }

    fn cluster_queue_changed(&mut self, edit: Edit<ClusterQueue>) {
        self.agenda.touch(Task::ClusterQueue(edit.key.clone()));
        if !edit.is_substantial() {
            return;
        }
        self.restate_queue(&edit.key);
        let checked = edit.both().any(|queue| queue.body.spec.checks().next().is_some());
        if checked || edit.new.iter().any(|queue| queue.body.spec.stop_policy.drains()) {
            let is_here = |workload: &&Arc<Object<Workload>>| {
                workload.body.status.admission.iter().any(|at| at.cluster_queue == *edit.key.name)
            };
            self.reconsider(|cache| cache.workloads.all().filter(is_here).map(task_of).collect());
        }
    }

    fn restate_queue(&mut self, key: &Key) {
        let spec = self.world.cache.cluster_queues.get(key).map(|queue| {
            let mut spec = queue.body.spec.to_engine();
            workload::apply_checks_to_queue(&self.world.cache, &queue.body.spec, &mut spec);
            spec.closed = queue.meta.is_deleting().then_some(Inactive::Terminating).or(spec.closed);
            spec
        });
        self.world.engine.set_queue(&(*key.name).into(), spec);
        self.queues_outdated = true;
    }

    fn node_changed(&mut self, edit: Edit<Node>) {
        self.world.engine.set_node(&(*edit.key.name).into(), edit.new.map(|node| node.body.0.clone()));
    }

    fn local_queue_changed(&mut self, edit: Edit<LocalQueue>) {
        self.agenda.touch(Task::LocalQueue(edit.key.clone()));
        if edit.is_substantial() {
            self.reconsider(|cache| {
                let all = cache.workloads.within(&edit.key.namespace);
                all.filter(|workload| workload.body.spec.queue_name == *edit.key.name).map(task_of).collect()
            });
        }
    }

    fn cohort_changed(&mut self, edit: Edit<Cohort>) {
        let spec = edit.new.map(|cohort| cohort.body.spec.to_engine()).unwrap_or_default();
        self.world.engine.set_cohort(&(*edit.key.name).into(), &spec);
        self.queues_outdated = true;
    }

    fn flavor_changed(&mut self, edit: Edit<ResourceFlavor>) {
        self.agenda.touch(Task::Flavor(edit.key.clone()));
        self.world.engine.set_flavor(
            &(*edit.key.name).into(),
            edit.new.as_ref().map(|flavor| flavor.body.spec.to_engine(&flavor.meta)),
        );
        self.queues_outdated |= edit.is_substantial();
    }

    fn admission_check_changed(&mut self, edit: Edit<AdmissionCheck>) {
        let users = self
            .world
            .cache
            .cluster_queues
            .all()
            .filter(|queue| queue.body.spec.checks().any(|rule| rule.name == *edit.key.name));
        users.map(|queue| queue.meta.key()).collect::<Vec<_>>().iter().for_each(|queue| self.restate_queue(queue));
        self.provisioning_sees_check(&edit);
        self.agenda.touch(Task::AdmissionCheck(edit.key));
    }

    fn workload_priority_changed(&mut self, edit: Edit<WorkloadPriorityClass>) {
        if let (Some(old), Some(new)) = (&edit.old, &edit.new) {
            let class = owner::workload_priority_class(&edit.key.name);
            let users = self
                .world
                .cache
                .workloads
                .all()
                .filter(|workload| workload.body.spec.priority_class_ref.as_ref() == Some(&class));
            for task in users.filter(|_| old.body.value != new.body.value).map(task_of) {
                self.world
                    .records
                    .get_mut(&task)
                    .into_iter()
                    .for_each(|record| record.new_priority = Some(new.body.value));
            }
        }
        self.pod_defaults_changed(edit);
    }

    /// Something that templates are read against, in one namespace or in all.
    fn pod_defaults_changed<T>(&mut self, edit: Edit<T>) {
        let namespace = &edit.key.namespace;
        self.reconsider(|cache| {
            let groups = cache.pod_groups.within(namespace).map(|group| Task::PodGroup(group.meta.key()));
            cache
                .workloads
                .within(namespace)
                .filter(|workload| !workload.body.status.is_finished())
                .map(task_of)
                .chain(groups)
                .collect()
        });
    }

    fn namespace_changed(&mut self, edit: Edit<Namespace>) {
        self.world
            .engine
            .set_namespace(&(*edit.key.name).into(), edit.new.map(|namespace| namespace.body.metadata.labels.clone()));
    }

    fn resource_quota_changed(&mut self, edit: Edit<ResourceQuota>) {
        let quotas = self
            .world
            .cache
            .resource_quotas
            .within(&edit.key.namespace)
            .map(|quota| quota.body.to_engine(&quota.meta.name));
        self.world.engine.set_resource_quotas(&(*edit.key.namespace).into(), quotas.collect());
        let gathers = |group: &&Arc<Object<PodGroup>>| {
            !group.body.status.is_released() && group.body.spec.subsets.iter().any(|subset| subset.template.is_none())
        };
        self.world
            .cache
            .pod_groups
            .within(&edit.key.namespace)
            .filter(gathers)
            .for_each(|group| self.agenda.touch(Task::PodGroup(group.meta.key())));
    }

    fn workload_changed(&mut self, edit: Edit<Workload>) {
        self.provisioning_sees_workload(&edit);
        let task = Task::Workload(edit.key.clone());
        if edit.new.is_none() {
            self.forget(&task);
        }
        for workload in edit.both() {
            owner::task_of(workload).into_iter().for_each(|owner| self.stir(owner));
        }
        self.stir(task);
    }

    fn pod_group_changed(&mut self, edit: Edit<PodGroup>) {
        self.coscheduling_sees(&edit);
        let task = Task::PodGroup(edit.key.clone());
        if edit.new.is_none() {
            self.forget(&task);
        }
        self.stir(task);
        let members =
            self.world.cache.pod_index.get(&PodLink::Group(edit.key.clone())).filter(|pod| pod.body.gated.is_some());
        members.map(|pod| Task::Pod(pod.meta.key())).collect::<Vec<_>>().into_iter().for_each(|pod| self.stir(pod));
        edit.both()
            .take(1)
            .for_each(|group| self.stir(Task::Workload(owner::workload_key(PodGroup::KIND, &group.meta))));
    }

    fn job_changed(&mut self, edit: Edit<Job>) {
        let Some(job) = edit.new.as_ref().or(edit.old.as_ref()) else { return };
        let cache = &mut self.world.cache;
        match (&edit.old, &edit.new) {
            (Some(old), Some(new)) if new.body.spec.suspend && !old.body.spec.suspend => {
                cache.suspensions.insert(job.meta.uid.clone(), Suspension::after(&old.body, self.world.now));
            }
            (_, Some(new)) if new.body.spec.suspend => {}
            _ => drop(cache.suspensions.remove(&job.meta.uid)),
        }
        let workload = owner::workload_key(Job::KIND, &job.meta);
        if job.meta.labels.get(keys::QUEUE_NAME).is_some() || cache.workloads.get(&workload).is_some() {
            self.stir(Task::Job(edit.key));
            self.stir(Task::Workload(workload));
        }
    }

    fn pod_changed(&mut self, edit: Edit<Pod>) {
        edit.old.iter().for_each(|pod| self.world.cache.pod_index.remove(pod));
        edit.new.iter().for_each(|pod| self.world.cache.pod_index.insert(pod));
        let [before, after] = [&edit.old, &edit.new].map(|pod| pod.as_ref().and_then(|pod| pod.body.bound()));
        self.world.engine.replace_bound(before.as_ref(), after.as_ref());
        let none = Footprint::default();
        let [before, after] = [&edit.old, &edit.new].map(|pod| pod.as_ref().map_or(&none, |pod| &pod.body.footprint));
        self.world.engine.replace_pods(&(*edit.key.namespace).into(), before, after);
        for pod in edit.both() {
            let maker = pod.meta.controller.as_ref().filter(|owner| owner.is(PodGroup::KIND));
            let mut owners: Vec<Task> =
                maker.map(|group| Task::PodGroup(edit.key.sibling(&group.name))).into_iter().collect();
            for link in PodLink::all_of(pod) {
                match link {
                    PodLink::Group(key) => owners.push(Task::PodGroup(key)),
                    PodLink::Batch(key) => owners.push(Task::Batch(key)),
                    PodLink::Work(_) => owners.extend(self.world.records.of_pods(&link).cloned()),
                }
            }
            if is_gathered(pod) {
                owners.extend([Task::Pod(edit.key.clone()), Task::Workload(owner::workload_key(Pod::KIND, &pod.meta))]);
            }
            for task in owners {
                self.world.workload_of(&task).into_iter().for_each(|workload| self.stir(Task::Workload(workload)));
                self.stir(task);
            }
        }
    }

    /// Stirs many objects at once. While the cluster is still being read, all are stirred anyway.
    fn reconsider(&mut self, select: impl FnOnce(&Cache) -> Vec<Task>) {
        if self.has_read_everything() {
            select(&self.world.cache).into_iter().for_each(|task| self.stir(task));
        }
    }
}

fn task_of(workload: &Arc<Object<Workload>>) -> Task {
    Task::Workload(workload.meta.key())
}
