//! What follows from a change to a Budget, or to what it counts.

use std::time::Duration;

use crate::api::budget::{Budget, SubjectKind};
use crate::api::{Key, Workload};
use crate::engine::budget::Count;
use crate::operator::model::{Model, workloads};
use crate::operator::runs;
use crate::reconcile::queues::budget::balance_for_tenants;
use crate::state::{Cache, Edit, Task};

/// One that is so new has missed nothing that is worth a look at every Workload.
const FRESH: Duration = Duration::from_secs(2);

pub fn budget_changed(model: &mut Model, edit: &Edit<Budget>) {
    let name = (*edit.key.name).into();
    model.work_queue.enqueue(Task::Budget(edit.key.clone()));
    if edit.is_substantial() {
        restate(model, &edit.key);
        let subject = edit.both().map(|budget| &budget.body.spec).find(|spec| {
            !spec.limits.is_empty() || spec.default_time_limit.is_some() || spec.subject.kind == SubjectKind::LocalQueue
        });
        if let Some((kind, key)) = subject.map(|spec| (spec.subject.kind, spec.subject.key())) {
            model.reconsider(|cache| work_under(cache, kind, &key));
        }
    }
    if edit.new.is_none() {
        model.state.runs.wanted.remove(&name);
    }
    let [was, is] = [&edit.old, &edit.new].map(|budget| balance_for_tenants(budget.as_ref()?));
    model.queues_outdated |= was != is || edit.is_substantial();
    runs::release(model, Some(&name));
}

fn work_under(cache: &Cache, kind: SubjectKind, key: &Key) -> Vec<Task> {
    let unfinished = cache.workloads.within(&key.namespace).filter(|it| !it.body.status.is_finished());
    let own = unfinished.filter(|it| match kind {
        SubjectKind::LocalQueue => it.body.spec.queue_name == *key.name,
        SubjectKind::ClusterQueue => cache.cluster_queue_of(it) == Some(&key.name),
        SubjectKind::Cohort => true,
    });
    own.map(|workload| Task::Workload(workload.meta.key())).collect()
}

fn restate(model: &mut Model, key: &Key) {
    let (state, name) = (&mut model.state, (*key.name).into());
    let behind = |local: &Key| Some(state.cache.local_queues.get(local)?.body.spec.cluster_queue.as_str());
    let budget = state.cache.budgets.get(key);
    let spec = budget.and_then(|budget| budget.body.spec.to_engine(behind).ok());
    let stored = budget.map(|budget| budget.body.status.count(budget.meta.creation_timestamp)).unwrap_or_default();
    let has_missed = !stored.periods.is_empty() || state.now.since(stored.until) > FRESH || !model.unread.is_empty();
    state.engine.set_budget(&name, spec, Count { until: stored.until.min(state.now), ..stored });
    state.runs.has_gaps |= has_missed && state.engine.is_uncounted(&name);
}

/// A LocalQueue may now lead to another ClusterQueue.
pub fn restate_those_of(model: &mut Model, local_queue: &Key) {
    let own = model.state.cache.budgets.all().filter(|budget| budget.body.spec.subject.key() == *local_queue);
    for key in Vec::from_iter(own.map(|budget| budget.meta.key())) {
        restate(model, &key);
        model.work_queue.enqueue(Task::Budget(key));
    }
}

/// Work may have come under other Budgets.
pub fn tree_changed(model: &mut Model) {
    if model.state.cache.budgets.all().any(|budget| budget.body.spec.subject.kind == SubjectKind::Cohort) {
        model.reconsider(|cache| workloads(cache, "", |workload: &Workload| !workload.status.is_finished()));
    }
}
