//! Follows each run from its admission into the record, and lets its Workload go once all of it is stored.

use std::sync::Arc;
use std::time::Duration;

use super::model::Model;
use crate::api::history::{Outcome, RunBatch, RunRecord};
use crate::api::kueue::conditions::EVICTED;
use crate::api::{Body, Key, Object, Workload};
use crate::engine::units::{BudgetName, Time};
use crate::engine::workload::Usage;
use crate::reconcile::queues::budget::has_counted;
use crate::reconcile::workload::terms::grace;
use crate::state::naming::account_name;
use crate::state::runs::evidence::middle;
use crate::state::runs::stay::Stay;
use crate::state::runs::{Unsettled, evidence};
use crate::state::{Edit, State, Task, growth};

/// Any shorter wait for a leader counts as the charge that the API showed.
const LONGEST_FAILOVER: Duration = Duration::from_secs(60);

fn history() -> Task {
    Task::History(Key::default())
}

/// After a Workload is restated. `was_known` tells a run that begins from one that this process has only now found.
pub fn follow(model: &mut Model, key: &Key, was_known: bool, checkpoint: Option<Time>) {
    let state = &mut model.state;
    let object = state.cache.workloads.get(key).filter(|it| !growth::is_growth(it)).cloned();
    let count = state.records.get(&Task::Workload(key.clone())).and_then(|record| record.count.as_ref());
    let usage = count.filter(|count| count.admitted).and_then(|count| count.usage.clone());
    let id = object.as_ref().and_then(|object| evidence::run_id(&object.body.status));
    if let Some(stay) = state.runs.open.get_mut(key) {
        match object.clone().filter(|_| id == Some(stay.id)) {
            Some(object) if usage.is_some() => stay.object = object,
            last => close(model, key, last),
        }
    }
    let state = &mut model.state;
    if let Some(((object, id), usage)) = object.clone().zip(id).zip(usage) {
        let doubts = !was_known || state.runs.open.get(key).is_some_and(|stay| stay.over.is_some());
        let idle_since = doubts.then(|| idle_since(state, &object)).flatten();
        let stay = state.runs.open.entry(key.clone()).or_insert_with(|| {
            if was_known && model.is_leading {
                log_start(&object, &usage);
            }
            let mut stay = Stay::new(id, object.clone(), was_known, idle_since, state.now);
            stay.deadline = evidence::deadline(&state.cache, &object);
            stay.into()
        });
        stay.over.take_if(|_| idle_since.is_none());
        stay.charge(&usage, &state.runs.borrowing, state.now);
        stay.checkpoint = checkpoint.or(stay.checkpoint);
        if object.body.status.is_evicted() && stay.preemptor.is_none() {
            let run = evidence::outline(&object, state.now.into());
            stay.preemptor = run.and_then(|run| evidence::preemptor(&state.cache, &run)).map(Box::new);
        }
    }
    if object.is_some_and(|object| object.meta.is_deleting()) {
        want_counts(model, key, true);
    }
}

/// When its last pod went, if that was long ago. An outage in which nobody freed its quota is not its to pay for.
fn idle_since(state: &State, object: &Object<Workload>) -> Option<Time> {
    let keys = state.records.of_workload(&object.meta)?.index_keys.iter();
    let pods = keys.flat_map(|key| state.cache.pod_index.get(key));
    let (_, started) = evidence::run_id(&object.body.status)?;
    let ends = pods.map(|pod| (!pod.body.is_live()).then_some(pod.body.ended_at)).collect::<Option<Vec<_>>>()?;
    let evicted = object.body.status.conditions.if_true(EVICTED).map(|it| it.last_transition_time);
    // Pods that are deleted leave no trace.
    let stopped = evicted.into_iter().chain(object.meta.deletion_timestamp).min().filter(|_| object.meta.is_guarded());
    let gone = stopped.map(|at| middle(at) + grace(&object.body));
    let ended = ends.into_iter().flatten().max().filter(|at| *at >= started).map(middle);
    gone.max(ended).filter(|at| *at + LONGEST_FAILOVER < state.now)
}

/// `last` is a version of its Workload that still has the admission, if there is one.
fn close(model: &mut Model, key: &Key, last: Option<Arc<Object<Workload>>>) {
    let state = &mut model.state;
    let Some(mut stay) = state.runs.open.remove(key) else { return };
    last.into_iter().for_each(|last| stay.object = last);
    let Some(mut run) = stay.run(&state.runs.borrowing, state.now).filter(|_| model.is_leading) else { return };
    let now = state.cache.workloads.get(key).filter(|it| it.meta.uid == stay.object.meta.uid).cloned();
    if run.outcome == Outcome::Running {
        run.outcome = if now.is_some() { Outcome::Evicted } else { Outcome::Deleted };
    }
    let record = evidence::record(&stay.object, run, stay.deadline, state.settings.charges);
    let record = RunRecord { preemptor: stay.preemptor.map(|by| *by), ..record };
    log_end(&record);
    add(model, &record);
    hold(model, now.as_ref().unwrap_or(&stay.object), &record.run.cluster_queue);
}

fn add(model: &mut Model, record: &RunRecord) {
    if model.state.runs.log.is_kept {
        model.state.runs.log.add(record);
        model.work_queue.enqueue_lazily(history());
    }
}

/// Has all that is counted so far stored. A Workload with the finalizer stays until then.
fn hold(model: &mut Model, object: &Object<Workload>, cluster_queue: &str) {
    let (state, key) = (&mut model.state, object.meta.key());
    if !state.counts_runs() {
        return;
    }
    let local = account_name(&key.sibling(&object.body.spec.queue_name));
    let mut budgets = Vec::from_iter(state.engine.budgets_above(&cluster_queue.into(), &local).cloned());
    budgets.extend(state.runs.unsettled.remove(&key).into_iter().flat_map(|earlier| earlier.budgets));
    budgets.sort_unstable();
    budgets.dedup();
    let unsettled = Unsettled { ended: state.now, lines: state.runs.log.added(), budgets };
    if !is_stored(state, &unsettled) {
        state.runs.unsettled.insert(key.clone(), unsettled);
        want_counts(model, &key, object.meta.is_deleting());
    }
}

fn want_counts(model: &mut Model, key: &Key, at_once: bool) {
    let runs = &mut model.state.runs;
    let Some(Unsettled { ended, lines, budgets }) = runs.unsettled.get(key) else { return };
    let mut enqueue =
        |task| if at_once { model.work_queue.enqueue(task) } else { model.work_queue.enqueue_lazily(task) };
    if at_once && *lines > runs.log.wanted {
        runs.log.wanted = *lines;
        enqueue(history());
    }
    for name in budgets {
        let wanted = runs.wanted.entry(name.clone()).or_default();
        wanted.until = wanted.until.max(*ended);
        wanted.at_once = wanted.at_once.max(if at_once { *ended } else { Time::default() });
        enqueue(Task::Budget(Key::cluster(name.as_str())));
    }
}

fn is_stored(state: &State, Unsettled { ended, lines, budgets }: &Unsettled) -> bool {
    (state.runs.log.stored() >= *lines || !state.runs.log.is_kept)
        && budgets.iter().all(|name| has_counted(state, name, *ended))
}

/// After a batch is stored, or the count of this Budget.
pub fn release(model: &mut Model, budget: Option<&BudgetName>) {
    let state = &model.state;
    let concerned = state.runs.unsettled.iter().filter(|(_, it)| budget.is_none_or(|name| it.budgets.contains(name)));
    let mut settled = Vec::from_iter(concerned.filter(|(_, it)| is_stored(state, it)).map(|(key, _)| key.clone()));
    settled.sort_unstable();
    for key in settled {
        model.state.runs.unsettled.remove(&key);
        model.work_queue.enqueue(Task::Workload(key));
    }
}

/// For a Workload that is gone.
pub fn forget(model: &mut Model, key: &Key) {
    close(model, key, None);
    want_counts(model, key, true);
    model.state.runs.unsettled.remove(key);
}

pub fn batch_changed(model: &mut Model, edit: &Edit<RunBatch>) {
    model.state.runs.log.see(edit);
    model.state.runs.log.stored_at = model.state.now;
    model.work_queue.enqueue(history());
    release(model, None);
}

pub fn restate_borrowing(state: &mut State, queue: &Key) {
    let in_cohort = state.cache.cluster_queues.get(queue).is_some_and(|it| it.body.spec.cohort_name.is_some());
    let usage =
        if in_cohort { state.totals.of(&Task::ClusterQueue(queue.clone())).admitted.usage } else { Usage::default() };
    let nominal = |slot: &_| Some(state.engine.quota(&(*queue.name).into(), slot).unwrap_or_default().nominal);
    state.runs.borrowing.set(&queue.name, &usage, nominal, state.now);
}

/// Tells Budgets of the time since their stored counts. All work must be restated, and no decision taken.
pub fn count_past(model: &mut Model) {
    if !std::mem::take(&mut model.state.runs.has_gaps) {
        return;
    }
    let (state, mut past, mut ended) = (&model.state, Vec::new(), Vec::new());
    for object in state.cache.workloads.all().filter(|object| !growth::is_growth(object)) {
        let (key, now) = (object.meta.key(), state.now);
        let local = || account_name(&key.sibling(&object.body.spec.queue_name));
        let is_charged = state.runs.open.contains_key(&key);
        for run in evidence::ended(object, is_charged) {
            let (usage, span) = evidence::charged(&run, middle(run.ended).min(now));
            past.push((run.cluster_queue.as_str().into(), local(), usage, span));
            ended.extend(object.meta.is_guarded().then(|| (object.clone(), run.cluster_queue)));
        }
        let Some(record) = state.records.of_workload(&object.meta) else { continue };
        let end = state.runs.open.get(&key).map(|stay| stay.over.as_ref().map_or(now, |over| over.at));
        if let Some((run, end)) = end.and_then(|end| Some((evidence::estimate(object, end)?, end))) {
            let (mut usage, span) = evidence::charged(&run, end);
            record.count.iter().flat_map(|count| &count.usage).for_each(|charged| usage.raise_to(charged));
            past.push((run.cluster_queue.as_str().into(), local(), usage, span));
        }
        let stranded = record.stranded.as_ref().and_then(|it| it.cluster_queue.as_ref().zip(it.usage.clone()));
        past.extend(stranded.map(|(queue, usage)| ((*queue.name).into(), local(), usage, Time(0)..now)));
    }
    model.state.engine.count_past(past);
    ended.into_iter().for_each(|(object, queue)| hold(model, &object, &queue));
    look_at_those_held(model);
}

/// Once the batches are listed, records the runs that Workloads show and that those may lack.
pub fn record_past(model: &mut Model) {
    let (served, state) = (model.state.cache.served.get(RunBatch::KIND).copied(), &mut model.state);
    let (log, is_kept) = (&mut state.runs.log, served == Some(Ok(())) && state.settings.keeps_history());
    if served.is_none() || (log.is_read && log.is_kept == is_kept) {
        return;
    }
    (log.is_read, log.is_kept) = (true, is_kept);
    let stored = log.stored_version;
    let is_open = |it: &&Arc<Object<Workload>>| {
        let is_held = it.meta.is_guarded() && (it.meta.is_deleting() || it.body.status.is_finished());
        is_kept && (is_held || it.meta.resource_version > stored) && !growth::is_growth(it)
    };
    for object in Vec::from_iter(model.state.cache.workloads.all().filter(is_open).cloned()) {
        let state = &model.state;
        let mut runs = evidence::ended(&object, state.runs.open.contains_key(&object.meta.key()));
        runs.retain(|run| run.ended.time() + state.settings.history_retention > state.now);
        for run in runs {
            let (cache, charges) = (&model.state.cache, model.state.settings.charges);
            let preemptor = evidence::preemptor(cache, &run);
            let record =
                RunRecord { preemptor, ..evidence::record(&object, run, evidence::deadline(cache, &object), charges) };
            add(model, &record);
            hold(model, &object, &record.run.cluster_queue);
        }
    }
    model.work_queue.enqueue(history());
    release(model, None);
    look_at_those_held(model);
}

fn look_at_those_held(model: &mut Model) {
    let is_over = |it: &&Arc<Object<Workload>>| it.meta.is_deleting() || it.body.status.is_finished();
    let expires = model.state.settings.retention.is_some();
    let held = model.state.cache.workloads.all().filter(is_over).filter(|it| expires || it.meta.is_guarded());
    held.for_each(|object| model.work_queue.enqueue(Task::Workload(object.meta.key())));
}

pub fn log_submission(object: &Object<Workload>) {
    let (meta, spec) = (&object.meta, &object.body.spec);
    tracing::info!(
        target: "muster::runs",
        namespace = &*meta.namespace,
        name = Workload::work_name(meta),
        uid = &*meta.uid,
        localQueue = spec.queue_name,
        priority = spec.priority.unwrap_or(0),
        "submitted"
    );
}

fn log_start(object: &Object<Workload>, usage: &Usage) {
    let amounts =
        usage.iter().map(|((flavor, resource), amount)| format!("{flavor}/{resource}={}", amount.spell(resource)));
    tracing::info!(
        target: "muster::runs",
        namespace = &*object.meta.namespace,
        name = Workload::work_name(&object.meta),
        uid = &*object.meta.uid,
        clusterQueue = object.body.status.reservation().map(|admission| &*admission.cluster_queue),
        amounts = Vec::from_iter(amounts).join(","),
        "started"
    );
}

fn log_end(RunRecord { namespace, name, uid, run, preemptor, .. }: &RunRecord) {
    let hours = run.used.iter().map(|it| format!("{}/{}={:.6}", it.flavor, it.resource, it.total.as_units()));
    tracing::info!(
        target: "muster::runs",
        namespace,
        name,
        uid = &**uid,
        clusterQueue = run.cluster_queue,
        started = %run.started,
        outcome = %run.outcome,
        reason = Some(&*run.reason).filter(|reason| !reason.is_empty()),
        preemptor = preemptor.as_ref().map(|by| format!("{}/{}", by.namespace, by.name)),
        hours = Vec::from_iter(hours).join(","),
        "ended"
    );
}
