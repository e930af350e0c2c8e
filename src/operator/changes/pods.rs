//! What follows from a change to a pod.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::described::mark_ancestors;
use crate::api::builtin::Node;
use crate::api::meta::OwnerRef;
use crate::api::replicated::StatefulSet;
use crate::api::{Body, Pod, PodGroup, Typed, keys};
use crate::cluster::{Event, Target};
use crate::engine::resource_quota::Footprint;
use crate::engine::units::{NodeName, Resources};
use crate::operator::model::Model;
use crate::reconcile::owners::plain_group::successes;
use crate::reconcile::owners::pod_group::members::place_of;
use crate::reconcile::owners::shared::gates::set_name;
use crate::state::devices::Devices;
use crate::state::naming::{is_plain_group, workload_key};
use crate::state::pods::{has_succeeded, is_gathered};
use crate::state::{Edit, IndexKey, PodRef, State, Task, claims, maintenance};

pub fn note_departure(state: &mut State, edit: &Edit<Pod>) -> Option<()> {
    let pod = edit.old.as_ref().filter(|old| has_succeeded(old) && !edit.new.iter().any(has_succeeded))?;
    if let Some(IndexKey::PlainGroup(key)) = IndexKey::group_of(pod) {
        let (set, recorded) = (set_name(pod), successes::recorded(state.cache.workloads.get(&key)?));
        let counts = &mut state.records.get_mut(&Task::Workload(key))?.departed.counts;
        let before = counts.get(set).max(recorded.get(set)).copied().unwrap_or(0);
        counts.insert(set.into(), before.saturating_add(1));
        return Some(());
    }
    let (attempt, subset, index) = place_of(&pod.meta)?;
    let key = edit.key.sibling(pod.meta.labels.get(keys::POD_GROUP)?);
    state
        .cache
        .pod_groups
        .get(&key)
        .filter(|group| pod.meta.labels.get(keys::POD_GROUP_UID) == Some(&group.meta.uid))?;
    state.records.get_mut(&Task::PodGroup(key))?.departed.places.insert((attempt, subset.into(), index));
    Some(())
}

/// A StatefulSet or a LeaderWorkerSet, whose name is in those of its pods and of its Workloads.
pub fn maker_changed<T: Typed>(model: &mut Model, edit: &Edit<T>) {
    let [was, is] = [&edit.old, &edit.new].map(|it| {
        it.as_ref().map(|it| (it.meta.generation, &it.meta.labels, &it.meta.annotations, it.meta.is_deleting()))
    });
    let Some(maker) = edit.both().next().filter(|_| was != is) else { return };
    let stem = format!("{}-{}-", maker.body.kind().name.to_lowercase(), edit.key.name);
    model.reconsider(|cache| {
        let workloads = cache.workloads.beginning_with(edit.key.sibling(&stem)).filter(|it| is_plain_group(it));
        let named = cache.pods.beginning_with(edit.key.clone()).filter_map(|pod| match IndexKey::group_of(pod)? {
            IndexKey::PlainGroup(key) => Some(key),
            _ => None,
        });
        BTreeSet::from_iter(workloads.map(|it| it.meta.key()).chain(named)).into_iter().map(Task::PlainGroup).collect()
    });
}

pub fn stateful_set_changed(model: &mut Model, edit: &Edit<StatefulSet>) {
    maker_changed(model, edit);
    let Some(new) = &edit.new else { return };
    let pods = model.state.cache.pod_index.get(&IndexKey::Work(edit.key.sibling(&new.meta.uid)));
    for pod in pods.filter(|pod| pod.body.gated.is_some()) {
        model.work_queue.enqueue(Task::Pod(pod.meta.key()));
    }
}

pub fn pod_changed(model: &mut Model, edit: Edit<Pod>) {
    note_departure(&mut model.state, &edit);
    model.state.cache.pod_index.replace(edit.old.as_ref(), edit.new.as_ref());
    follow_to_node(&mut model.state, &edit);
    let none = Footprint::default();
    let [before, after] = [&edit.old, &edit.new].map(|pod| pod.as_ref().map_or(&none, |pod| &pod.body.footprint));
    model.state.engine.replace_pods(&(*edit.key.namespace).into(), before, after);

    edit.both().for_each(|pod| mark_work_of(model, pod));
}

/// A pod keeps the devices that it was last known to take until its node is looked at again.
fn follow_to_node(state: &mut State, edit: &Edit<Pod>) {
    let Devices { holders, stale_nodes, .. } = &mut state.cache.devices;
    let [before, after] = [&edit.old, &edit.new].map(|pod| pod.as_ref().and_then(|pod| holders.bound(pod)));
    state.engine.replace_bound(before.as_ref(), after.as_ref());
    let is_resident = |owner: &OwnerRef| matches!((owner.group(), &*owner.kind), ("apps", "DaemonSet") | ("", "Node"));
    let [was_resident, is_resident] = [&edit.old, &edit.new]
        .map(|pod| pod.as_ref().filter(|it| it.meta.controller.iter().any(is_resident))?.body.bound());
    state.engine.replace_resident(was_resident.as_ref(), is_resident.as_ref());
    let left = edit.old.as_ref().and_then(|pod| holders.list(pod, false));
    let came = edit.new.as_ref().and_then(|pod| holders.list(pod, true));
    if let Some(pod) = edit.old.as_ref().filter(|_| left.is_some() && came.is_none()) {
        holders.set_taken(&pod.meta.uid, Resources::default());
    }
    let [was, is] = [&edit.old, &edit.new].map(|pod| pod.as_ref().map(|pod| &pod.body.claims));
    if left != came || was != is {
        stale_nodes.extend(left.into_iter().chain(came));
    }
}

pub fn mark_work_of(model: &mut Model, pod: &PodRef) {
    let key = pod.meta.key();
    let maker = pod.meta.controller.as_ref().filter(|owner| owner.is(PodGroup::KIND));
    let mut concerned = Vec::from_iter(maker.map(|group| Task::PodGroup(key.sibling(&group.name))));
    concerned.extend(IndexKey::all_of(pod).into_iter().filter_map(|index_key| match index_key {
        IndexKey::Group(key) => Some(Task::PodGroup(key)),
        IndexKey::PlainGroup(key) => Some(Task::PlainGroup(key)),
        IndexKey::Placed(key) => Some(Task::Workload(key)),
        IndexKey::Work(_) => model.state.records.of_pods(&index_key).cloned(),
    }));
    if is_gathered(pod) {
        concerned.extend([Task::Pod(key.clone()), Task::Workload(workload_key(Pod::KIND, &pod.meta))]);
    }
    concerned.extend(pod.body.awaits_room.as_ref().map(|_| Task::Pod(key)));
    mark_ancestors(model, &pod.meta);
    for task in concerned {
        model.mark_with_workload(task);
    }
}

pub fn node_changed(model: &mut Model, edit: Edit<Node>) {
    let (name, devices) = ((*edit.key.name).into(), &mut model.state.cache.devices);
    let [was, is] = [&edit.old, &edit.new].map(|node| node.as_ref().map(|node| &node.body.0.allocatable));
    if was != is && devices.holders.on(&name).next().is_some() {
        devices.stale_nodes.insert(name.clone());
    }
    let had_windows = model.state.engine.has_windows();
    restate_node(model, &name);
    // Only then do time limits count for where work may run.
    if model.state.engine.has_windows() != had_windows {
        model.reconsider(|cache| {
            let is_placed = |it: &&Arc<_>| cache.cluster_queue_of(it).is_some_and(|queue| cache.has_topology(queue));
            let concerned = cache.workloads.all().filter(|it| !it.body.status.is_finished()).filter(is_placed);
            concerned.map(|it| Task::Workload(it.meta.key())).collect()
        });
    }
    let [was, is] = [&edit.old, &edit.new].map(|node| node.as_ref()?.meta.annotations.get(keys::MAINTENANCE));
    if let Some(node) = edit.new.as_ref().filter(|_| was != is && model.has_read_everything())
        && let Some((reason, why)) = maintenance::fault(&model.state.cache, node)
    {
        model.events.push(Event::warning(Target::of(node), reason, why), model.state.now);
    }
}

pub fn restate_node(model: &mut Model, name: &NodeName) {
    for id in model.state.engine.set_node(name, claims::node_with_devices(&model.state.cache, name)) {
        model.state.records.task(id).cloned().into_iter().for_each(|task| model.mark_changed(task));
    }
}
