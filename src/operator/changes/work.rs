//! What follows from a change to a Workload, its owner, or what their pods are worked out from.

use std::sync::Arc;

use super::checks::provisioning_sees_workload;
use super::described::{relative_changed, run_defaults_changed};
use crate::api::builtin::{Namespace, ResourceQuota};
use crate::api::kueue::WorkloadPriorityClass;
use crate::api::{Body, Job, Meta, PodGroup, Workload, coscheduling as foreign, keys};
use crate::cluster::{Event, Target};
use crate::operator::counts::forget_work;
use crate::operator::model::{Model, workloads};
use crate::operator::runs;
use crate::reconcile::owners::shared::owner;
use crate::state::naming::{origin, task_of, workload_key};
use crate::state::suspension::Suspension;
use crate::state::{Edit, IndexKey, Task, growth, slices};

/// A Workload's priority may be edited by hand, so its class overrides it only when that is made or changed.
pub fn workload_priority_changed(model: &mut Model, edit: Edit<WorkloadPriorityClass>) {
    if let Some(new) = edit.new.as_ref().filter(|_| model.has_read_everything())
        && edit.old.as_ref().is_none_or(|old| old.body.value != new.body.value)
    {
        let class = Some(owner::workload_priority_class(&edit.key.name));
        for task in workloads(&model.state.cache, "", |workload| workload.spec.priority_class_ref == class) {
            if let Some(record) = model.state.records.get_mut(&task) {
                record.new_priority = Some(new.body.value);
            }
        }
    }
    pod_defaults_changed(model, edit);
}

/// Something that templates are read against, in one namespace or in all.
pub fn pod_defaults_changed<T>(model: &mut Model, edit: Edit<T>) {
    run_defaults_changed(model, &edit);
    reconsider_templates(model, &edit.key.namespace);
}

pub fn namespace_changed(model: &mut Model, edit: Edit<Namespace>) {
    let labels = edit.new.map(|namespace| namespace.body.metadata.labels.clone());
    model.state.engine.set_namespace(&(*edit.key.name).into(), labels);
}

pub fn resource_quota_changed(model: &mut Model, edit: Edit<ResourceQuota>) {
    let (cache, namespace) = (&model.state.cache, &*edit.key.namespace);
    let quotas = cache.resource_quotas.within(namespace).map(|quota| quota.body.to_engine(&quota.meta.name));
    model.state.engine.set_resource_quotas(&namespace.into(), quotas.collect());
    // Groups that are still gathering may now block each other.
    for group in cache.pod_groups.within(namespace) {
        if !group.body.status.is_released() && group.body.spec.subsets.iter().any(|subset| subset.template.is_none()) {
            model.work_queue.enqueue(Task::PodGroup(group.meta.key()));
        }
    }
}

pub fn workload_changed(model: &mut Model, edit: Edit<Workload>) {
    match (&edit.old, &edit.new) {
        (None, Some(new)) => _ = model.state.cache.workloads_by_uid.insert(new.meta.uid.clone(), edit.key.clone()),
        (Some(old), None) => _ = model.state.cache.workloads_by_uid.remove(&old.meta.uid),
        _ => {}
    }
    let version = edit.new.as_ref().map(|new| new.meta.resource_version).unwrap_or_default();
    model.state.runs.log.seen_version = model.state.runs.log.seen_version.max(version);
    match (&edit.old, &edit.new) {
        (None, Some(new)) if model.is_leading && !model.unread.contains(Workload::KIND) => runs::log_submission(new),
        (_, None) => runs::forget(model, &edit.key),
        _ => {}
    }
    provisioning_sees_workload(model, &edit);
    model.tallies.see_workload(&model.state, &edit);
    let task = Task::Workload(edit.key.clone());
    if edit.new.is_none() {
        model.state.intake.forget(&edit.key);
    }
    // The record of one that Muster has just taken knows of no pods.
    let kinds = model.state.cache.kinds;
    let is_taken = |(old, new): (&Arc<_>, &Arc<_>)| origin(kinds, old).is_none() && origin(kinds, new).is_some();
    if edit.new.is_none() || edit.old.as_ref().zip(edit.new.as_ref()).is_some_and(is_taken) {
        forget_work(model, &task);
    }
    let cache = &model.state.cache;
    let parent = edit.both().find_map(|workload| growth::parent(cache, workload));
    let owners = edit.both().map(|workload| &**workload).chain(parent).filter_map(|workload| task_of(kinds, workload));
    let growth = growth::of(cache, &edit.key).map(|growth| Task::Workload(growth.meta.key()));
    for other in Vec::from_iter(owners.chain(growth)) {
        model.mark_changed(other);
    }
    model.mark_changed(task);
}

pub fn pod_group_changed(model: &mut Model, edit: Edit<PodGroup>) {
    coscheduling_sees(model, &edit);
    model.tallies.see_pod_group(&edit);
    let task = Task::PodGroup(edit.key.clone());
    if edit.new.is_none() {
        forget_work(model, &task);
    }
    model.mark_changed(task);
    for group in edit.both() {
        model.mark_changed(Task::Workload(workload_key(PodGroup::KIND, &group.meta)));
    }
    model.reconsider(|cache| {
        let gated = cache.pod_index.get(&IndexKey::Group(edit.key.clone())).filter(|pod| pod.body.gated.is_some());
        gated.map(|pod| Task::Pod(pod.meta.key())).collect()
    });
}

pub fn job_changed(model: &mut Model, edit: Edit<Job>) {
    let Some(job) = edit.new.as_ref().or(edit.old.as_ref()) else { return };
    let cache = &mut model.state.cache;
    if edit.new.is_none() || !job.body.spec.suspend {
        cache.suspensions.remove(&job.meta.uid);
    } else if let Some(running) = edit.old.as_ref().filter(|old| !old.body.spec.suspend) {
        cache.suspensions.insert(job.meta.uid.clone(), Suspension::after(&running.body, model.state.now));
    }
    relative_changed(model, &Task::Job(edit.key.clone()), &edit);
    let workload = slices::current(&model.state.cache, Job::KIND, &job.meta);
    if job.meta.labels.get(keys::QUEUE_NAME).is_some() || model.state.cache.workloads.get(&workload).is_some() {
        model.mark_changed(Task::Job(edit.key));
        model.mark_changed(Task::Workload(workload));
    }
}

pub fn resource_taints_answered(model: &mut Model, is_on: bool) {
    if std::mem::replace(&mut model.state.cache.tolerates_resource_taints, is_on) != is_on {
        reconsider_templates(model, "");
    }
}

/// In one namespace, or in all.
fn reconsider_templates(model: &mut Model, namespace: &str) {
    model.reconsider(|cache| workloads(cache, namespace, |workload| !workload.status.is_finished()));
    model
        .reconsider(|cache| cache.pod_groups.within(namespace).map(|group| Task::PodGroup(group.meta.key())).collect());
}

/// Takes a change to a group of either kind.
pub fn coscheduling_sees<T>(model: &mut Model, edit: &Edit<T>) {
    let cache = &model.state.cache;
    let Some(original) = cache.coscheduling_groups.get(&edit.key) else { return };
    model.work_queue.enqueue(Task::Mirror(edit.key.clone()));
    // The mirror of an earlier group of this name is no clash: the garbage collector is about to take it.
    let is_mirror = |ours: &Meta| ours.controller.as_ref().is_some_and(|owner| owner.is(foreign::PodGroup::KIND));
    if edit.old.is_none() && cache.pod_groups.get(&edit.key).is_some_and(|ours| !is_mirror(&ours.meta)) {
        let message = format!("The muster.dev PodGroup {} is not its mirror; rename one of the two", edit.key.name);
        model.events.push(Event::warning(Target::of(original), "NameTaken", message), model.state.now);
    }
}
