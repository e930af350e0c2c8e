//! What follows from a change to a queue, or to something that queues are made of.

use std::sync::Arc;

use super::budgets;
use super::checks::provisioning_sees_check;
use crate::api::builtin::PodDisruptionBudget;
use crate::api::kueue::{AdmissionCheck, ClusterQueue, Cohort, FairSharing, LocalQueue, ResourceFlavor, Topology};
use crate::api::queue_policy::QueuePolicy;
use crate::api::{Key, Object, Workload, keys};
use crate::engine::policy::Inactive;
use crate::operator::model::{Model, workloads};
use crate::reconcile::workload::checks;
use crate::state::naming::account_name;
use crate::state::{Edit, Task};

pub fn queue_policy_changed(model: &mut Model, edit: &Edit<QueuePolicy>) {
    model.work_queue.enqueue(Task::QueuePolicy(edit.key.clone()));
    let [old, new] = [&edit.old, &edit.new].map(|it| it.as_ref().map(|it| it.body.spec).unwrap_or_default());
    if old != new {
        restate_queue(model, &edit.key);
        reconsider_work_in(model, &edit.key.name);
    }
}

/// Restates all that runs in a ClusterQueue or waits for it.
pub fn reconsider_work_in(model: &mut Model, cluster_queue: &str) {
    model.reconsider(|cache| {
        let mut tasks = workloads(cache, "", |workload: &Workload| {
            workload.status.reservation().is_some_and(|admission| admission.cluster_queue == cluster_queue)
        });
        for local in cache.local_queues.all().filter(|local| local.body.spec.cluster_queue == cluster_queue) {
            let is_here = |workload: &Workload| workload.spec.queue_name == *local.meta.name;
            tasks.extend(workloads(cache, &local.meta.namespace, is_here));
        }
        tasks
    });
}

pub fn restate_accounts(model: &mut Model, cluster_queue: &str) {
    let local_queues =
        model.state.cache.local_queues.all().filter(|local| local.body.spec.cluster_queue == cluster_queue);
    for key in local_queues.map(|local| local.meta.key()).collect::<Vec<_>>() {
        restate_account(model, &key);
    }
}

pub fn restate_account(model: &mut Model, local_queue: &Key) {
    let (cache, engine, name) = (&model.state.cache, &mut model.state.engine, account_name(local_queue));
    match cache.local_queues.get(local_queue).filter(|local| cache.is_usage_based(&local.body.spec.cluster_queue)) {
        Some(local) => {
            let stored = local.body.status.fair_sharing.as_ref().and_then(|status| status.usage.as_ref());
            let weight = FairSharing::weight(local.body.spec.fair_sharing.as_ref());
            engine.open_account(&name, weight, stored.map(|usage| usage.to_engine()));
        }
        None => engine.close_account(&name),
    }
}

pub fn disruption_budget_changed(model: &mut Model, edit: &Edit<PodDisruptionBudget>) {
    let (state, namespace) = (&mut model.state, &*edit.key.namespace);
    let budgets = state.cache.disruption_budgets.within(namespace).filter_map(|budget| budget.body.to_engine());
    state.engine.set_disruption_budgets(&namespace.into(), budgets.collect());
}

pub fn cluster_queue_changed(model: &mut Model, edit: Edit<ClusterQueue>) {
    model.work_queue.enqueue(Task::ClusterQueue(edit.key.clone()));
    if !edit.is_substantial() {
        return;
    }
    if edit.new.is_none() {
        model.tallies.forget(&edit.key.name);
    }
    restate_queue(model, &edit.key);
    let [left, joined] = [&edit.old, &edit.new].map(|it| it.as_ref().and_then(|it| it.body.spec.cohort_name.as_ref()));
    if left != joined && edit.old.is_some() {
        budgets::tree_changed(model);
    }
    let checked = edit.both().any(|queue| queue.body.spec.has_checks());
    let [was, is] = [&edit.old, &edit.new].map(|it| it.as_ref().is_some_and(|it| it.body.spec.is_usage_based()));
    if was != is {
        restate_accounts(model, &edit.key.name);
    }
    // Work that is being adopted waits for its queue to exist, and waiting work lists its queue's checks.
    if was != is
        || checked
        || model.state.settings.charges.ignores_undeclared
        || model.state.cache.topologies.len() > 0
        || edit.old.is_none()
        || model.state.cache.policy(&edit.key.name).to_engine().backfill
    {
        reconsider_work_in(model, &edit.key.name);
    }
    if checked || edit.new.iter().any(|queue| queue.body.spec.stop_policy.drains()) {
        let is_here =
            |workload: &Workload| workload.status.admission.iter().any(|at| at.cluster_queue == *edit.key.name);
        model.reconsider(|cache| workloads(cache, "", is_here));
    }
}

pub fn restate_queue(model: &mut Model, key: &Key) {
    let spec = model.state.cache.cluster_queues.get(key).map(|queue| {
        let mut spec = queue.body.spec.to_engine();
        checks::apply_to_queue(&model.state.cache, &queue.body.spec, &mut spec);
        spec.tuning = model.state.cache.policy(&key.name).to_engine();
        spec.closed = queue.meta.is_deleting().then_some(Inactive::Terminating).or(spec.closed);
        spec
    });
    model.state.engine.set_queue(&(*key.name).into(), spec);
    model.queues_outdated = true;
}

pub fn local_queue_changed(model: &mut Model, edit: Edit<LocalQueue>) {
    model.work_queue.enqueue(Task::LocalQueue(edit.key.clone()));
    if edit.is_substantial() {
        restate_account(model, &edit.key);
        budgets::restate_those_of(model, &edit.key);
        let Key { namespace, name } = &edit.key;
        model.reconsider(|cache| workloads(cache, namespace, |workload| workload.spec.queue_name == **name));
    }
}

pub fn cohort_changed(model: &mut Model, edit: Edit<Cohort>) {
    model.work_queue.enqueue(Task::Cohort(edit.key.clone()));
    if !edit.is_substantial() {
        return;
    }
    let [left, joined] = [&edit.old, &edit.new].map(|it| it.as_ref().and_then(|it| it.body.spec.parent_name.as_ref()));
    if left != joined {
        budgets::tree_changed(model);
    }
    let spec = edit.new.map(|cohort| cohort.body.spec.to_engine()).unwrap_or_default();
    model.state.engine.set_cohort(&(*edit.key.name).into(), &spec);
    model.queues_outdated = true;
}

pub fn flavor_changed(model: &mut Model, edit: Edit<ResourceFlavor>) {
    model.work_queue.enqueue(Task::Flavor(edit.key.clone()));
    let flavor = edit.new.as_ref().map(|flavor| flavor.body.spec.to_engine(&flavor.meta));
    model.state.engine.set_flavor(&(*edit.key.name).into(), flavor);
    let is_annotated = edit.both().any(|flavor| flavor.meta.annotations.get(keys::FOLLOW_NODES).is_some());
    model.queues_outdated |= edit.is_substantial() || is_annotated;
    let [was, is] = [&edit.old, &edit.new].map(|it| it.as_ref().and_then(|it| it.body.spec.topology_name.as_deref()));
    if was != is {
        was.into_iter().for_each(|name| model.work_queue.enqueue(Task::Topology(Key::cluster(name))));
        model.reconsider(|cache| workloads(cache, "", |workload| !workload.status.is_finished()));
    }
}

pub fn topology_changed(model: &mut Model, edit: &Edit<Topology>) {
    model.work_queue.enqueue(Task::Topology(edit.key.clone()));
    if edit.is_substantial() {
        model.state.engine.set_topology(&edit.key.name, edit.new.as_ref().map(|it| it.body.spec.to_engine()));
        model.queues_outdated = true;
        model.reconsider(|cache| workloads(cache, "", |workload| !workload.status.is_finished()));
    }
}

pub fn admission_check_changed(model: &mut Model, edit: Edit<AdmissionCheck>) {
    let names_it =
        |queue: &&Arc<Object<ClusterQueue>>| queue.body.spec.checks().any(|rule| rule.name == *edit.key.name);
    let users: Vec<Key> =
        model.state.cache.cluster_queues.all().filter(names_it).map(|queue| queue.meta.key()).collect();
    for queue in users {
        restate_queue(model, &queue);
    }
    provisioning_sees_check(model, &edit);
    model.work_queue.enqueue(Task::AdmissionCheck(edit.key));
}
