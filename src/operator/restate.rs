//! Tells the engine where a Workload or PodGroup stands, from the cache and its record alone.
//!
//! The same code runs after an event and after a restart, which is why both reach the same books.

use super::model::Model;
use crate::api::kueue::conditions::QUOTA_CLAIMED;
use crate::api::{Key, Object, Workload};
use crate::reconcile::owners::pod_group::standing as pod_group;
use crate::reconcile::standing::Standing;
use crate::reconcile::workload::standing::standing;
use crate::reconcile::workload::{adoption, record, stranded};
use crate::state::totals::QueueCount;
use crate::state::{Record, State, Task};

pub fn restate(model: &mut Model, task: Task) {
    let state = &mut model.state;
    let stated = match &task {
        Task::Workload(key) => state.cache.workloads.get(key).cloned().map(|object| {
            let (standing, entry) = workload_standing(state, &object);
            (standing, entry, object.meta.generation)
        }),
        Task::PodGroup(key) => state.cache.pod_groups.get(key).cloned().map(|group| {
            if state.records.open(&task, group.arrival, &[]).admit.is_some() && !pod_group::keeps_admit(state, &group) {
                state.records.open(&task, group.arrival, &[]).admit = None;
            }
            (pod_group::standing(state, &group), None, group.meta.generation)
        }),
        _ => None,
    };
    let (Some((standing, entry, generation)), Some(record)) = (stated, state.records.get_mut(&task)) else {
        return;
    };
    (record.line, record.hold, record.generation) = (None, None, generation);
    if record.replacements.as_ref().is_some_and(|replacements| replacements.next.is_some()) {
        model.replacing.insert(task.clone());
    }
    let has_excess = matches!(standing, Standing::ChargedMore(..));
    if std::mem::replace(&mut record.has_excess, has_excess) && !has_excess {
        state.engine.remove(record.excess_id());
    }
    match standing {
        Standing::Absent => state.engine.remove(record.id),
        Standing::Held(hold) => {
            state.engine.remove(record.id);
            record.hold = Some(hold);
        }
        Standing::Waits(waiter, past, claim) => {
            record.line = Some((waiter.queue.clone(), state.engine.submit_with(waiter, past)));
            if let Some(claim) = claim.filter(|_| !record.known) {
                state.engine.restore_claim(record.id, claim);
            }
            let stored = if let Task::Workload(key) = &task { state.cache.workloads.get(key) } else { None };
            let has_claimed = stored.is_some_and(|it| it.body.status.conditions.holds(QUOTA_CLAIMED));
            state.engine.set_claim_stored(record.id, has_claimed);
        }
        Standing::Charged(charged) => state.engine.charge(charged),
        Standing::ChargedMore(charged, excess) => [charged, *excess].into_iter().for_each(|it| state.engine.charge(it)),
    }
    record.known = true;
    let before = std::mem::replace(&mut record.entry, entry.clone());
    recount(model, before, entry);
    restate_stranded(model, &task);
    model.enqueue_with_owner(task);
}

fn restate_stranded(model: &mut Model, task: &Task) {
    let stated = stranded::standing(&model.state, task);
    let Some(record) = model.state.records.get_mut(task).filter(|it| stated.is_some() || it.stranded.is_some()) else {
        return;
    };
    let (charged, entry) = stated.unzip();
    match charged {
        Some(charged) => model.state.engine.charge(charged),
        None => model.state.engine.remove(record.stranded_id()),
    }
    let before = std::mem::replace(&mut record.stranded, entry.clone().map(Box::new));
    recount(model, before.map(|entry| *entry), entry);
}

pub fn forget_work(model: &mut Model, task: &Task) {
    if let Some(record) = model.state.records.close(task) {
        [record.id, record.stranded_id(), record.excess_id()].into_iter().for_each(|id| model.state.engine.remove(id));
        recount(model, record.entry, None);
        recount(model, record.stranded.map(|entry| *entry), None);
    }
}

fn recount(model: &mut Model, before: Option<QueueCount>, after: Option<QueueCount>) {
    if before != after {
        model.state.totals.replace(before.as_ref(), after.as_ref());
        before
            .iter()
            .chain(&after)
            .flat_map(QueueCount::queues)
            .for_each(|queue| model.work_queue.enqueue_lazily(queue));
        if before.as_ref().is_some_and(|entry| entry.usage.is_some()) {
            for flavor in model.state.cache.flavors.all().filter(|flavor| flavor.meta.is_deleting()) {
                model.work_queue.enqueue_lazily(Task::Flavor(flavor.meta.key()));
            }
        }
        let shared = |entry: &&QueueCount| entry.usage.is_some() && model.state.settings.rules.fair_sharing.is_some();
        for queue in before.iter().chain(&after).filter(shared).filter_map(|entry| entry.cluster_queue.as_ref()) {
            for cohort in model.state.engine.cohorts_above(&(*queue.name).into()) {
                model.work_queue.enqueue(Task::Cohort(Key::cluster(cohort.as_str())));
            }
        }
    }
}

pub fn restate_changed(model: &mut Model) {
    while let Some(task) = model.changed.pop_first() {
        restate(model, task);
    }
}

fn open<'a>(state: &'a mut State, object: &Object<Workload>) -> &'a mut Record {
    let task = Task::Workload(object.meta.key());
    let (arrival, index_keys) =
        state.records.get(&task).map_or_else(|| record::identity(state, object), |_| Default::default());
    state.records.open(&task, arrival, &index_keys)
}

/// Brings a Workload's record up to date first.
fn workload_standing(state: &mut State, object: &Object<Workload>) -> (Standing, Option<QueueCount>) {
    if let Some(preemptor) = record::preemptor(state, object).cloned() {
        open(state, &preemptor);
    }
    open(state, object);
    if let Some(revision) = state.records.of_workload(&object.meta).map(|record| record::revise(state, object, record))
    {
        open(state, object).revise(revision);
    }
    let adoption = adoption::admission(state, object);
    let unadopted = adoption.and_then(|admit| admit.map(|admit| open(state, object).admit = Some(admit.into())).err());
    standing(state, object, unadopted)
}
