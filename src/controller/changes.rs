//! What a change to an object of each kind means: what the engine must be told, and who must look again.

use std::sync::Arc;

use super::cache::Cache;
use super::input::Edit;
use super::job::Suspension;
use super::operator::Operator;
use super::pods::{Link, is_gathered};
use super::step::Task;
use super::{owner, workload};
use crate::api::builtin::{Job, Namespace, Node, Pod, ResourceQuota};
use crate::api::kueue::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Workload, WorkloadPriorityClass,
};
use crate::api::meta::{Key, Object};
use crate::api::pod_group::PodGroup;
use crate::api::{Body, keys};
use crate::engine::policy::Inactive;
use crate::engine::resource_quota::Footprint;

/// The Workloads in a namespace, or in all, that pass a test.
pub(super) fn workloads(cache: &Cache, namespace: &str, test: impl Fn(&Workload) -> bool) -> Vec<Task> {
    let passing = cache.workloads.within(namespace).filter(|workload| test(&workload.body));
    passing.map(|workload| Task::Workload(workload.meta.key())).collect()
}

impl Operator {
    pub(super) fn cluster_queue_changed(&mut self, edit: Edit<ClusterQueue>) {
        self.agenda.touch(Task::ClusterQueue(edit.key.clone()));
        if !edit.is_substantial() {
            return;
        }
        if edit.new.is_none() {
            self.tallies.forget(&edit.key.name);
        }
        self.restate_queue(&edit.key);
        let checked = edit.both().any(|queue| queue.body.spec.checks().next().is_some());
        let [was, is] = [&edit.old, &edit.new].map(|it| it.as_ref().is_some_and(|it| it.body.spec.is_usage_based()));
        if was != is {
            self.restate_accounts(&edit.key.name);
        }
        // Work that is being adopted waits for its queue to exist, and waiting work lists its queue's checks.
        if was != is || checked || edit.old.is_none() || self.world.cache.policy(&edit.key.name).to_engine().backfill {
            self.reconsider_work_in(&edit.key.name);
        }
        if checked || edit.new.iter().any(|queue| queue.body.spec.stop_policy.drains()) {
            let is_here =
                |workload: &Workload| workload.status.admission.iter().any(|at| at.cluster_queue == *edit.key.name);
            self.reconsider(|cache| workloads(cache, "", is_here));
        }
    }

    pub(super) fn restate_queue(&mut self, key: &Key) {
        let spec = self.world.cache.cluster_queues.get(key).map(|queue| {
            let mut spec = queue.body.spec.to_engine();
            workload::apply_checks_to_queue(&self.world.cache, &queue.body.spec, &mut spec);
            spec.tuning = self.world.cache.policy(&key.name).to_engine();
            spec.closed = queue.meta.is_deleting().then_some(Inactive::Terminating).or(spec.closed);
            spec
        });
        self.world.engine.set_queue(&(*key.name).into(), spec);
        self.queues_outdated = true;
    }

    pub(super) fn local_queue_changed(&mut self, edit: Edit<LocalQueue>) {
        self.agenda.touch(Task::LocalQueue(edit.key.clone()));
        if edit.is_substantial() {
            self.restate_account(&edit.key);
            let Key { namespace, name } = &edit.key;
            self.reconsider(|cache| workloads(cache, namespace, |workload| workload.spec.queue_name == **name));
        }
    }

    pub(super) fn cohort_changed(&mut self, edit: Edit<Cohort>) {
        self.agenda.touch(Task::Cohort(edit.key.clone()));
        if !edit.is_substantial() {
            return;
        }
        let spec = edit.new.map(|cohort| cohort.body.spec.to_engine()).unwrap_or_default();
        self.world.engine.set_cohort(&(*edit.key.name).into(), &spec);
        self.queues_outdated = true;
    }

    pub(super) fn flavor_changed(&mut self, edit: Edit<ResourceFlavor>) {
        self.agenda.touch(Task::Flavor(edit.key.clone()));
        let flavor = edit.new.as_ref().map(|flavor| flavor.body.spec.to_engine(&flavor.meta));
        self.world.engine.set_flavor(&(*edit.key.name).into(), flavor);
        self.queues_outdated |= edit.is_substantial();
    }

    pub(super) fn admission_check_changed(&mut self, edit: Edit<AdmissionCheck>) {
        let names_it =
            |queue: &&Arc<Object<ClusterQueue>>| queue.body.spec.checks().any(|rule| rule.name == *edit.key.name);
        let users: Vec<Key> =
            self.world.cache.cluster_queues.all().filter(names_it).map(|queue| queue.meta.key()).collect();
        for queue in users {
            self.restate_queue(&queue);
        }
        self.provisioning_sees_check(&edit);
        self.agenda.touch(Task::AdmissionCheck(edit.key));
    }

    /// A Workload's priority may be edited by hand, so its class overrides it only when that is made or changed.
    pub(super) fn workload_priority_changed(&mut self, edit: Edit<WorkloadPriorityClass>) {
        if let Some(new) = edit.new.as_ref().filter(|_| self.has_read_everything())
            && edit.old.as_ref().is_none_or(|old| old.body.value != new.body.value)
        {
            let class = Some(owner::workload_priority_class(&edit.key.name));
            for task in workloads(&self.world.cache, "", |workload| workload.spec.priority_class_ref == class) {
                if let Some(record) = self.world.records.get_mut(&task) {
                    record.new_priority = Some(new.body.value);
                }
            }
        }
        self.pod_defaults_changed(edit);
    }

    /// Something that templates are read against, in one namespace or in all.
    pub(super) fn pod_defaults_changed<T>(&mut self, edit: Edit<T>) {
        let namespace = &edit.key.namespace;
        self.run_defaults_changed(&edit);
        self.reconsider(|cache| workloads(cache, namespace, |workload| !workload.status.is_finished()));
        self.reconsider(|cache| {
            cache.pod_groups.within(namespace).map(|group| Task::PodGroup(group.meta.key())).collect()
        });
    }

    pub(super) fn namespace_changed(&mut self, edit: Edit<Namespace>) {
        let labels = edit.new.map(|namespace| namespace.body.metadata.labels.clone());
        self.world.engine.set_namespace(&(*edit.key.name).into(), labels);
    }

    pub(super) fn resource_quota_changed(&mut self, edit: Edit<ResourceQuota>) {
        let (cache, namespace) = (&self.world.cache, &*edit.key.namespace);
        let quotas = cache.resource_quotas.within(namespace).map(|quota| quota.body.to_engine(&quota.meta.name));
        self.world.engine.set_resource_quotas(&namespace.into(), quotas.collect());
        // Groups that are still gathering may now block each other.
        for group in cache.pod_groups.within(namespace) {
            if !group.body.status.is_released()
                && group.body.spec.subsets.iter().any(|subset| subset.template.is_none())
            {
                self.agenda.touch(Task::PodGroup(group.meta.key()));
            }
        }
    }

    pub(super) fn node_changed(&mut self, edit: Edit<Node>) {
        self.world.engine.set_node(&(*edit.key.name).into(), edit.new.map(|node| node.body.0.clone()));
    }

    pub(super) fn workload_changed(&mut self, edit: Edit<Workload>) {
        match (&edit.old, &edit.new) {
            (None, Some(new)) => _ = self.world.cache.workloads_by_uid.insert(new.meta.uid.clone(), edit.key.clone()),
            (Some(old), None) => _ = self.world.cache.workloads_by_uid.remove(&old.meta.uid),
            _ => {}
        }
        self.provisioning_sees_workload(&edit);
        self.tallies.see_workload(&self.world, &edit);
        let task = Task::Workload(edit.key.clone());
        if edit.new.is_none() {
            self.world.intake.forget(&edit.key);
            self.forget(&task);
        }
        for owner in edit.both().filter_map(|workload| owner::task_of(workload)) {
            self.stir(owner);
        }
        self.stir(task);
    }

    pub(super) fn pod_group_changed(&mut self, edit: Edit<PodGroup>) {
        self.coscheduling_sees(&edit);
        self.tallies.see_pod_group(&edit);
        let task = Task::PodGroup(edit.key.clone());
        if edit.new.is_none() {
            self.forget(&task);
        }
        self.stir(task);
        for group in edit.both() {
            self.stir(Task::Workload(owner::workload_key(PodGroup::KIND, &group.meta)));
        }
        self.reconsider(|cache| {
            let gated = cache.pod_index.get(&Link::Group(edit.key.clone())).filter(|pod| pod.body.gated.is_some());
            gated.map(|pod| Task::Pod(pod.meta.key())).collect()
        });
    }

    pub(super) fn job_changed(&mut self, edit: Edit<Job>) {
        let Some(job) = edit.new.as_ref().or(edit.old.as_ref()) else { return };
        let cache = &mut self.world.cache;
        if edit.new.is_none() || !job.body.spec.suspend {
            cache.suspensions.remove(&job.meta.uid);
        } else if let Some(running) = edit.old.as_ref().filter(|old| !old.body.spec.suspend) {
            cache.suspensions.insert(job.meta.uid.clone(), Suspension::after(&running.body, self.world.now));
        }
        self.relative_changed(&Task::Job(edit.key.clone()), &edit);
        let workload = owner::workload_key(Job::KIND, &job.meta);
        if job.meta.labels.get(keys::QUEUE_NAME).is_some() || self.world.cache.workloads.get(&workload).is_some() {
            self.stir(Task::Job(edit.key));
            self.stir(Task::Workload(workload));
        }
    }

    pub(super) fn pod_changed(&mut self, edit: Edit<Pod>) {
        self.world.note_departure(&edit);
        self.world.cache.pod_index.replace(edit.old.as_ref(), edit.new.as_ref());
        let [before, after] = [&edit.old, &edit.new].map(|pod| pod.as_ref().and_then(|pod| pod.body.bound()));
        self.world.engine.replace_bound(before.as_ref(), after.as_ref());
        let none = Footprint::default();
        let [before, after] = [&edit.old, &edit.new].map(|pod| pod.as_ref().map_or(&none, |pod| &pod.body.footprint));
        self.world.engine.replace_pods(&(*edit.key.namespace).into(), before, after);

        for pod in edit.both() {
            let maker = pod.meta.controller.as_ref().filter(|owner| owner.is(PodGroup::KIND));
            let mut concerned = Vec::from_iter(maker.map(|group| Task::PodGroup(edit.key.sibling(&group.name))));
            concerned.extend(Link::all_of(pod).into_iter().filter_map(|link| match link {
                Link::Group(key) => Some(Task::PodGroup(key)),
                Link::Batch(key) => Some(Task::Batch(key)),
                Link::Work(_) => self.world.records.of_pods(&link).cloned(),
            }));
            if is_gathered(pod) {
                concerned
                    .extend([Task::Pod(edit.key.clone()), Task::Workload(owner::workload_key(Pod::KIND, &pod.meta))]);
            }
            concerned.extend(pod.body.awaits_room.as_ref().map(|_| Task::Pod(edit.key.clone())));
            self.stir_ancestors(&pod.meta);
            for task in concerned {
                self.stir_with_workload(task);
            }
        }
    }

    /// Stirs many objects at once. While the cluster is still being read, all are stirred anyway.
    pub(super) fn reconsider(&mut self, select: impl FnOnce(&Cache) -> Vec<Task>) {
        if self.has_read_everything() {
            for task in select(&self.world.cache) {
                self.stir_with_workload(task);
            }
        }
    }
}
