//! Tells the engine where a Workload or PodGroup stands, from the cache and its record alone.
//!
//! The same code runs after an event and after a restart, which is why both reach the same books.

use super::changes::devices;
use super::counts::recount;
use super::model::Model;
use super::runs;
use crate::api::kueue::conditions::QUOTA_CLAIMED;
use crate::api::{Object, Workload};
use crate::engine::units::WorkloadId;
use crate::reconcile::owners::pod_group::standing as pod_group;
use crate::reconcile::standing::Standing;
use crate::reconcile::workload::standing::standing;
use crate::reconcile::workload::{adoption, record, stranded};
use crate::state::totals::QueueCount;
use crate::state::{State, Task};

pub fn restate(model: &mut Model, task: Task) {
    let state = &mut model.state;
    let stated = match &task {
        Task::Workload(key) => state.cache.workloads.get(key).cloned().map(|object| {
            let (standing, count) = workload_standing(state, &task, &object);
            (standing, count, object.meta.generation)
        }),
        Task::PodGroup(key) => state.cache.pod_groups.get(key).cloned().map(|group| {
            if state.records.open(&task, group.arrival, &[]).admit.is_some() && !pod_group::keeps_admit(state, &group) {
                state.records.open(&task, group.arrival, &[]).admit = None;
            }
            (pod_group::standing(state, &group), None, group.meta.generation)
        }),
        _ => None,
    };
    let (Some((standing, count, generation)), Some(record)) = (stated, state.records.get_mut(&task)) else {
        return;
    };
    (record.line, record.parked, record.generation) = (None, None, generation);
    if record.replacements.as_ref().is_some_and(|replacements| replacements.next.is_some()) {
        model.replacing.insert(task.clone());
    }
    let checkpoint = match &standing {
        Standing::Charged(charged) | Standing::ChargedMore(charged, _) => charged.run.checkpoint,
        _ => None,
    };
    let has_excess = matches!(standing, Standing::ChargedMore(..));
    if std::mem::replace(&mut record.has_excess, has_excess) && !has_excess {
        state.engine.remove(record.excess_id());
    }
    match standing {
        Standing::Absent => state.engine.remove(record.id),
        Standing::Parked(parked) => {
            state.engine.remove(record.id);
            record.parked = Some(parked);
        }
        Standing::Waits(waiter, past, claim) => {
            record.line = Some((waiter.queue.clone(), state.engine.submit_with(waiter, past)));
            if let Some(claim) = claim.filter(|_| !record.known) {
                state.engine.restore_claim(record.id, claim);
            }
            let stored = if let Task::Workload(key) = &task { state.cache.workloads.get(key) } else { None };
            let has_claimed = stored.is_some_and(|it| it.body.status.conditions.is_true(QUOTA_CLAIMED));
            state.engine.set_claim_stored(record.id, has_claimed);
        }
        Standing::Charged(charged) => state.engine.charge(charged),
        Standing::ChargedMore(charged, excess) => [charged, *excess].into_iter().for_each(|it| state.engine.charge(it)),
    }
    if record.reassigned.is_some() || state.engine.has_victims(record.id) && record.line.is_none() {
        state.engine.set_claim_stored(record.id, record.reassigned.is_none());
    }
    let was_known = std::mem::replace(&mut record.known, true);
    let before = std::mem::replace(&mut record.count, count.clone());
    recount(model, before, count);
    restate_stranded(model, &task);
    if let Task::Workload(key) = &task {
        runs::follow(model, key, was_known, checkpoint);
    }
    model.enqueue_with_owner(task);
}

fn restate_stranded(model: &mut Model, task: &Task) {
    let stated = stranded::standing(&model.state, task);
    let Some(record) = model.state.records.get_mut(task).filter(|it| stated.is_some() || it.stranded.is_some()) else {
        return;
    };
    let (charged, count) = stated.unzip();
    match charged {
        Some(charged) => model.state.engine.charge(charged),
        None => model.state.engine.remove(record.stranded_id()),
    }
    let before = std::mem::replace(&mut record.stranded, count.clone().map(Box::new));
    recount(model, before.map(|count| *count), count);
}

pub fn restate_changed(model: &mut Model) {
    devices::settle(model);
    while let Some(task) = model.changed.pop_first() {
        restate(model, task);
    }
}

/// Brings a Workload's record up to date first.
fn workload_standing(state: &mut State, task: &Task, object: &Object<Workload>) -> (Standing, Option<QueueCount>) {
    let preemptor = record::preemptor(state, object).cloned();
    let preemptor = preemptor.map(|it| open(state, &Task::Workload(it.meta.key()), &it));
    open(state, task, object);
    let revision = state.records.get(task).map(|record| record::revise(state, object, record));
    revision.zip(state.records.get_mut(task)).into_iter().for_each(|(revision, record)| record.revise(revision));
    let unadopted = adoption::admission(state, object)
        .and_then(|admit| admit.map(|admit| state.records.open(task, 0, &[]).admit = Some(admit.into())).err());
    standing(state, object, preemptor, unadopted)
}

fn open(state: &mut State, task: &Task, object: &Object<Workload>) -> WorkloadId {
    state.records.get(task).map(|record| record.id).unwrap_or_else(|| {
        let (arrival, index_keys) = record::identity(state, object);
        state.records.open(task, arrival, &index_keys).id
    })
}
