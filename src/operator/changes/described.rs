//! What follows from a change to a described object, or to something that its pods are worked out from.

use std::sync::Arc;

use crate::api::described::{Blueprint, Described, HoldState};
use crate::api::{Kind, Meta, Object, Typed, Workload};
use crate::operator::model::Model;
use crate::reconcile::owners::described::tekton::TektonRun;
use crate::state::naming::origin;
use crate::state::suspension::Suspension;
use crate::state::{Edit, Store, Task, family, slices};

pub fn described_changed(model: &mut Model, edit: &Edit<Described>) {
    let Some(object) = edit.both().last() else { return };
    let (task, uid) = (Task::Described(object.body.kind(), edit.key.clone()), &object.meta.uid);
    let [was, is] = [&edit.old, &edit.new].map(|object| object.as_ref().map(|object| object.body.state));
    if is != Some(HoldState::Held) {
        model.state.cache.suspensions.remove(uid);
    } else if was.is_some_and(|was| was != HoldState::Held) {
        model.state.cache.suspensions.insert(uid.clone(), Suspension::unreported(model.state.now));
    }
    model.state.cache.run_pod_sets.remove(uid);
    edit.new.iter().for_each(|object| plan_run(model, object));
    relative_changed(model, &task, edit);

    let workload = slices::current(&model.state.cache, object.body.kind(), &object.meta);
    if object.body.is_queued || model.state.cache.workloads.get(&workload).is_some() {
        model.mark_changed(task);
        model.mark_changed(Task::Workload(workload));
    }
    let [was, is] = [&edit.old, &edit.new].map(|it| it.as_ref().map(|it| (it.body.is_queued, it.meta.is_deleting())));
    if was != is {
        let below = model.state.cache.children.below(&edit.key.sibling(uid));
        for child in Vec::from_iter(below.into_iter().map(|(_, child)| child.clone())) {
            model.work_queue.enqueue(child);
        }
    }
}

/// For a Job or a described object, which may be part of a described object.
pub fn relative_changed<T>(model: &mut Model, task: &Task, edit: &Edit<T>) {
    let [old, new] = [&edit.old, &edit.new].map(|object| object.as_ref().map(|object| &object.meta));
    model.state.cache.children.replace(model.state.cache.kinds, task, old, new);
    old.into_iter().chain(new).for_each(|meta| mark_ancestors(model, meta));
}

pub fn mark_ancestors(model: &mut Model, meta: &Meta) {
    let queued = family::ancestors(&model.state.cache, meta).filter(|above| above.body.is_queued);
    for task in Vec::from_iter(queued.map(|above| Task::Described(above.body.kind(), above.meta.key()))) {
        model.mark_with_workload(task);
    }
}

/// Muster has lost or regained the right to watch a kind.
pub fn permission_changed(model: &mut Model, kind: &'static Kind) {
    replan(model, "");
    model.reconsider(|cache| {
        let is_its =
            |workload: &&Arc<Object<Workload>>| origin(cache.kinds, workload).is_some_and(|(of, _)| of == kind);
        let workloads = cache.workloads.all().filter(is_its).map(|workload| Task::Workload(workload.meta.key()));
        let objects = cache.described.get(kind).into_iter().flat_map(Store::all);
        workloads.chain(objects.map(|object| Task::Described(kind, object.meta.key()))).collect()
    });
}

/// Works out the pod sets of a queued Tekton run, which costs too much to do at every look.
fn plan_run(model: &mut Model, object: &Object<Described>) {
    let cache = &mut model.state.cache;
    let run = || TektonRun::new(cache, &object.meta);
    let sets = match &*object.body.blueprint {
        Blueprint::TaskRun(spec) if object.body.is_queued => run().task_sets(spec),
        Blueprint::PipelineRun(spec) if object.body.is_queued => run().pipeline_sets(spec),
        _ => return,
    };
    cache.run_pod_sets.insert(object.meta.uid.clone(), sets);
}

/// Something that runs are read against, in one namespace or in all.
pub fn run_defaults_changed<T>(model: &mut Model, edit: &Edit<T>) {
    replan(model, &edit.key.namespace);
}

fn replan(model: &mut Model, namespace: &str) {
    let stores = model.state.cache.described.values();
    let runs = stores.flat_map(|store| store.within(namespace));
    let waiting = runs.filter(|run| run.body.is_queued && run.body.state == HoldState::Held);
    for run in Vec::from_iter(waiting.map(Arc::clone)) {
        plan_run(model, &run);
        model.mark_with_workload(Task::Described(run.body.kind(), run.meta.key()));
    }
}
