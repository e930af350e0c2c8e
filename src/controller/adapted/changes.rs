//! What follows from a change to an adapted object, or to something that its pods are worked out from.

use std::sync::Arc;

use super::family;
use super::tekton::Run;
use crate::api::adapter::{Adapted, Blueprint, State};
use crate::api::kueue::Workload;
use crate::api::meta::{Meta, Object};
use crate::api::{Kind, Typed};
use crate::controller::cache::{Cache, Store};
use crate::controller::input::{Edit, Kept};
use crate::controller::job::Suspension;
use crate::controller::operator::Operator;
use crate::controller::owner;
use crate::controller::step::Task;

impl Kept for Adapted {
    fn store_of<'a>(cache: &'a mut Cache, kind: &'static Kind) -> &'a mut Store<Self> {
        cache.adapted.objects.entry(kind).or_default()
    }

    fn edited(operator: &mut Operator, edit: Edit<Self>) {
        operator.adapted_changed(&edit);
    }
}

impl Operator {
    fn adapted_changed(&mut self, edit: &Edit<Adapted>) {
        let Some(object) = edit.both().last() else { return };
        let (task, uid) = (Task::Adapted(object.body.kind(), edit.key.clone()), &object.meta.uid);
        let [was, is] = [&edit.old, &edit.new].map(|object| object.as_ref().map(|object| object.body.state));
        if is != Some(State::Held) {
            self.world.cache.suspensions.remove(uid);
        } else if was.is_some_and(|was| was != State::Held) {
            self.world.cache.suspensions.insert(uid.clone(), Suspension::unreported(self.world.now));
        }
        self.world.cache.adapted.planned.remove(uid);
        edit.new.iter().for_each(|object| self.plan(object));
        self.relative_changed(&task, edit);

        let workload = owner::workload_key(object.body.kind(), &object.meta);
        if object.body.is_queued || self.world.cache.workloads.get(&workload).is_some() {
            self.stir(task);
            self.stir(Task::Workload(workload));
        }
        let [was, is] =
            [&edit.old, &edit.new].map(|it| it.as_ref().map(|it| (it.body.is_queued, it.meta.is_deleting())));
        if was != is {
            let below = self.world.cache.adapted.children.below(&edit.key.sibling(uid));
            for child in Vec::from_iter(below.into_iter().map(|(_, child)| child.clone())) {
                self.agenda.touch(child);
            }
        }
    }

    /// For a Job or an adapted object, which may be part of an adapted object.
    pub(in crate::controller) fn relative_changed<T>(&mut self, task: &Task, edit: &Edit<T>) {
        let [old, new] = [&edit.old, &edit.new].map(|object| object.as_ref().map(|object| &object.meta));
        self.world.cache.adapted.children.replace(task, old, new);
        old.into_iter().chain(new).for_each(|meta| self.stir_ancestors(meta));
    }

    pub(in crate::controller) fn stir_ancestors(&mut self, meta: &Meta) {
        let queued = family::ancestors(&self.world.cache, meta).filter(|above| above.body.is_queued);
        for task in Vec::from_iter(queued.map(|above| Task::Adapted(above.body.kind(), above.meta.key()))) {
            self.stir_with_workload(task);
        }
    }

    /// Muster has lost or regained the right to watch a kind.
    pub(in crate::controller) fn permission_changed(&mut self, kind: &'static Kind) {
        self.replan("");
        self.reconsider(|cache| {
            let is_its = |workload: &&Arc<Object<Workload>>| owner::origin(workload).is_some_and(|(of, _)| of == kind);
            let workloads = cache.workloads.all().filter(is_its).map(|workload| Task::Workload(workload.meta.key()));
            let objects = cache.adapted.objects.get(kind).into_iter().flat_map(Store::all);
            workloads.chain(objects.map(|object| Task::Adapted(kind, object.meta.key()))).collect()
        });
    }

    /// Works out the pod sets of a queued Tekton run, which costs too much to do at every look.
    fn plan(&mut self, object: &Object<Adapted>) {
        let cache = &mut self.world.cache;
        let run = || Run::new(cache, &object.meta);
        let sets = match &*object.body.blueprint {
            Blueprint::TaskRun(spec) if object.body.is_queued => run().task_sets(spec),
            Blueprint::PipelineRun(spec) if object.body.is_queued => run().pipeline_sets(spec),
            _ => return,
        };
        cache.adapted.planned.insert(object.meta.uid.clone(), sets);
    }

    /// Something that runs are read against, in one namespace or in all.
    pub(in crate::controller) fn run_defaults_changed<T>(&mut self, edit: &Edit<T>) {
        self.replan(&edit.key.namespace);
    }

    fn replan(&mut self, namespace: &str) {
        let stores = self.world.cache.adapted.objects.values();
        let runs = stores.flat_map(|store| store.within(namespace));
        let waiting = runs.filter(|run| run.body.is_queued && run.body.state == State::Held);
        for run in Vec::from_iter(waiting.map(Arc::clone)) {
            self.plan(&run);
            self.stir_with_workload(Task::Adapted(run.body.kind(), run.meta.key()));
        }
    }
}
