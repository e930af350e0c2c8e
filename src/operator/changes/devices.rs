//! What follows from a change to devices, their classes or their claims. Most of it waits for `settle`, which takes
//! many changes at once.

use super::pods::{mark_work_of, restate_node};
use crate::api::devices::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use crate::api::{Body, Pod, Template, Workload};
use crate::operator::model::{Model, workloads};
use crate::state::{Edit, Task, claims};

pub fn class_changed(model: &mut Model, edit: &Edit<DeviceClass>) {
    model.state.cache.devices.inventory.set_class(&edit.key.name, edit.new.as_deref());
    // Work that runs must be charged for its devices before anything is decided. Later, work with claims waits alone.
    if !model.has_read_everything() {
        model.unread.extend(claims::KINDS.into_iter().filter(|kind| !model.state.cache.served.contains_key(kind)));
    }
}

pub fn slice_changed(model: &mut Model, edit: &Edit<ResourceSlice>) {
    let [old, new] = [&edit.old, &edit.new].map(|it| it.as_ref().map(|it| &it.body));
    model.state.cache.devices.inventory.replace_slice(&edit.key.name, old, new);
}

pub fn template_changed(model: &mut Model, edit: &Edit<ResourceClaimTemplate>) {
    let [old, new] = [&edit.old, &edit.new].map(|it| it.as_ref().map(|it| &it.body.spec.spec));
    model.state.cache.devices.replace_spec(&edit.key.namespace, old, new);
    if old != new {
        reconsider_claimants(model, &edit.key.namespace);
    }
}

pub fn claim_changed(model: &mut Model, edit: &Edit<ResourceClaim>) {
    let [old, new] = [&edit.old, &edit.new].map(|it| it.as_ref().map(|it| &it.body));
    if old == new {
        return;
    }
    let cache = &mut model.state.cache;
    cache.devices.replace_spec(&edit.key.namespace, old.map(|it| &it.spec), new.map(|it| &it.spec));
    for pod in Vec::from_iter(cache.devices.holders.of(&edit.key).filter_map(|key| cache.pods.get(key).cloned())) {
        model.state.cache.devices.stale_nodes.extend(pod.body.node.as_deref().map(Into::into));
        mark_work_of(model, &pod);
    }
    // No template names a claim that was made for one pod.
    if !edit.both().any(|claim| claim.meta.controller.as_ref().is_some_and(|it| it.is(Pod::KIND))) {
        reconsider_claimants(model, &edit.key.namespace);
    }
}

/// The work with claims in a namespace, or in all.
pub fn reconsider_claimants(model: &mut Model, namespace: &str) {
    reconsider_where(model, namespace, |template| !template.claims().is_empty());
}

fn reconsider_where(model: &mut Model, namespace: &str, test: fn(&Template) -> bool) {
    let is_concerned =
        |it: &Workload| !it.status.is_finished() && it.spec.pod_sets.iter().any(|set| test(&set.template));
    model.reconsider(|cache| {
        let groups = cache.pod_groups.within(namespace).map(|group| Task::PodGroup(group.meta.key()));
        workloads(cache, namespace, is_concerned).into_iter().chain(groups).collect()
    });
}

/// Tells the engine what nodes have and pods take, and marks the work whose cost may differ. Says whether anything had changed.
pub fn settle(model: &mut Model) -> bool {
    let changes = model.state.cache.devices.refresh();
    for node in &changes.nodes {
        restate_node(model, node);
        for (pod, taken) in claims::taken_on(&model.state.cache, node) {
            let holders = &mut model.state.cache.devices.holders;
            let before = holders.bound(&pod);
            holders.set_taken(&pod.meta.uid, taken);
            let after = holders.bound(&pod);
            if before != after {
                model.state.engine.replace_bound(before.as_ref(), after.as_ref());
                mark_work_of(model, &pod);
            }
        }
    }
    if changes.classes {
        reconsider_where(model, "", |_| true);
    } else if changes.claims {
        reconsider_claimants(model, "");
    }
    changes.classes || changes.claims || !changes.nodes.is_empty()
}
