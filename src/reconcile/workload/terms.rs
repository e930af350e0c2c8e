//! What fair sharing, a QueuePolicy and Budgets ask of a Workload: its times, its limit and its past.
//!
//! All of it is read from the objects, so timers survive a restart. Their times are rounded down to
//! a second, so a second is added wherever a wait must not be cut short.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::observed::Observed;
use super::transitions::StatusEdit;
use crate::api::kueue::conditions::{ADMITTED, PREEMPTED, QUOTA_RESERVED};
use crate::api::queue_policy::{Backfill, TIME_LIMIT};
use crate::api::{Object, Workload, keys};
use crate::engine::budget::Terms;
use crate::engine::units::{LocalQueueName, Time};
use crate::engine::workload::{Funding, Run, Shape};
use crate::reconcile::owners::shared::Owner;
use crate::state::naming::{account_name, task_of};
use crate::state::{Memo, State, Task};

const ROUNDING: Duration = Duration::from_secs(1);
/// From the decision to admit until the rounded time from which a limit counts.
const STARTING: Duration = Duration::from_secs(2);
/// A Job's own deadline counts from a little later, and should be the one to end it.
const JOB_LAG: u32 = 2;

pub fn grace(workload: &Workload) -> Duration {
    let graces = workload.spec.pod_sets.iter().filter_map(|set| Some(set.template.get()?.needs.grace));
    graces.max().unwrap_or_default()
}

/// The seconds that it may run from its next or present admission, by what it declares now.
pub fn declared(observed: &Observed) -> Option<u32> {
    declared_with(observed, JOB_LAG)
}

fn declared_with(observed: &Observed, job_lag: u32) -> Option<u32> {
    let Workload { spec, status } = &observed.object.body;
    let used = status.accumulated_past_execution_time_seconds.unwrap_or(0);
    let deadline = observed.owner.as_ref().and_then(|owner| owner.deadline_seconds);
    let left = spec.maximum_execution_time_seconds.map(|most| most.saturating_sub(used));
    left.into_iter().chain(deadline.map(|seconds| seconds.saturating_add(job_lag))).min()
}

fn seconds(seconds: u32) -> Duration {
    Duration::from_secs(seconds.into())
}

/// With its LocalQueue, if that has a Budget of its own.
pub fn of_budgets(state: &State, object: &Object<Workload>, cluster_queue: &str) -> (Terms, Option<LocalQueueName>) {
    if !state.engine.has_budgets() {
        return Default::default();
    }
    let local = account_name(&object.meta.key().sibling(&object.body.spec.queue_name));
    let terms = state.engine.terms(&cluster_queue.into(), &local);
    let payer = terms.has_payer.then_some(local);
    (terms, payer)
}

/// Backfill and Budgets count on a limit, which its owner could otherwise raise once it runs.
fn pin_limit(edit: &mut StatusEdit, seconds: Option<u32>, is_for_backfill: bool) {
    let is_pinned = edit.status.conditions.is_true(TIME_LIMIT) && edit.memo.time_limit_seconds.is_some();
    if let Some(seconds) = seconds.filter(|_| !is_pinned) {
        edit.memo.time_limit_seconds = Some(seconds);
        let reason = if is_for_backfill { "Backfill" } else { "Budget" };
        edit.set(TIME_LIMIT, true, reason, &format!("{seconds} seconds from its admission"));
    }
}

pub fn pin_admitted_limit(edit: &mut StatusEdit, observed: &Observed, shape: &Shape) {
    let lag = declared(observed).zip(declared_with(observed, 0)).map_or(0, |(with, without)| with - without);
    let planned = shape.limit.map(|limit| limit.saturating_sub(grace(&observed.object.body) + STARTING));
    let limit = planned.or(shape.funded_for.map(|funded| funded + seconds(lag)));
    pin_limit(edit, limit.and_then(|limit| limit.as_secs().try_into().ok()), planned.is_some());
}

/// For work that was admitted before its queue had backfill or a Budget, or through admission checks. It goes with those.
///
/// A Budget's default is only for work that starts under it, which keeps it when it is moved.
pub fn pin_running_limit(edit: &mut StatusEdit, state: &State, observed: &Observed) {
    let queue = observed.object.body.status.reservation().map_or("", |admission| &admission.cluster_queue);
    let (backfills, (terms, _)) =
        (state.cache.policy(queue).backfill == Backfill::Reserve, of_budgets(state, observed.object, queue));
    if backfills || terms.is_limited {
        let kept =
            edit.memo.time_limit_seconds.filter(|_| terms.default_limit.is_some() && edit.memo.moved_at.is_some());
        pin_limit(edit, declared(observed).or(kept), backfills);
    } else {
        edit.status.conditions.remove(TIME_LIMIT);
    }
}

fn account(state: &State, object: &Object<Workload>, cluster_queue: &str) -> Option<LocalQueueName> {
    let local = || account_name(&object.meta.key().sibling(&object.body.spec.queue_name));
    state.cache.is_usage_based(cluster_queue).then(local)
}

/// A pod that has a controller comes back from an eviction as a new pod without a past, so each counts as preempted.
fn was_preempted(state: &State, observed: &Observed) -> bool {
    let mut evictions = observed.object.body.status.evictions();
    let is_replica = |owner: &Owner| {
        owner.meta.controller.is_some() && matches!(task_of(state.cache.kinds, observed.object), Some(Task::Pod(_)))
    };
    evictions.any(|eviction| eviction.reason == PREEMPTED) || observed.owner.as_ref().is_some_and(is_replica)
}

/// Adds to the shape of waiting work only what its queue goes by, since each part splits lines.
pub fn complete(state: &State, observed: &Observed, cluster_queue: &str, shape: &mut Shape) {
    let (cache, workload) = (&state.cache, &observed.object.body);
    shape.local_queue = account(state, observed.object, cluster_queue);
    shape.was_preempted = was_preempted(state, observed);
    // Admission checks hold quota for as long as they like before any limit begins to count.
    let is_checked = || cache.cluster_queues.named(cluster_queue).is_some_and(|it| it.body.spec.has_checks());
    let (terms, payer) = of_budgets(state, observed.object, cluster_queue);
    let limit = |job_lag| declared_with(observed, job_lag).map(seconds).or(terms.default_limit);
    let stay = || limit(JOB_LAG).filter(|_| !is_checked()).map(|limit| limit + grace(workload) + STARTING);
    shape.limit = (cache.policy(cluster_queue).backfill == Backfill::Reserve).then(stay).flatten();
    shape.lasts = (state.engine.has_windows() && cache.has_topology(cluster_queue)).then(stay).flatten();
    (shape.payer, shape.funded_for) = (payer, terms.is_limited.then(|| limit(0)).flatten());
}

pub fn waiting_since(object: &Object<Workload>) -> Time {
    let status = &object.body.status;
    let requeued = status.conditions.get(QUOTA_RESERVED).filter(|_| status.is_evicted());
    requeued.map_or(object.meta.creation_timestamp, |condition| condition.last_transition_time).time() + ROUNDING
}

/// For a Workload whose reservation the API shows.
pub fn run(state: &State, observed: &Observed) -> Run {
    let (object, owner) = (observed.object, observed.owner.as_ref());
    let status = &object.body.status;
    let stated = owner.map(|owner| owner.meta).into_iter().chain([&object.meta]);
    let checkpoint = stated.filter_map(|meta| meta.annotations.get(keys::LAST_CHECKPOINT)?.parse::<Timestamp>().ok());
    let admitted = status.conditions.if_true(ADMITTED).map(|admitted| admitted.last_transition_time.time());
    let (terms, payer) = of_budgets(state, object, status.reservation().map_or("", |it| &it.cluster_queue));
    let limit = |job_lag| declared_with(observed, job_lag).into_iter().chain(pinned(object)).min().map(seconds);
    let funded = terms.is_limited.then(|| limit(0)).flatten();
    let stay = state.engine.has_windows().then(|| limit(JOB_LAG)).flatten();
    Run {
        payer,
        funding: funded.map(|span| admitted.map_or(Funding::For(span), |at| Funding::Until(at + span))),
        leaves_by: admitted.zip(stay).map(|(at, stay)| at + ROUNDING + stay + grace(&object.body)),
        started: admitted.map(|at| at + ROUNDING),
        ends_by: out_of_time_at(object).map(|at| at + grace(&object.body)),
        checkpoint: checkpoint.max().map(|at| Time(at.as_millisecond())),

        nearly_done: owner.is_some_and(|owner| owner.nearly_done),
        was_preempted: was_preempted(state, observed),
        local_queue: status.reservation().and_then(|admission| account(state, object, &admission.cluster_queue)),
        ..Run::default()
    }
}

/// When an admitted Workload has used up its execution time. The extra second makes up for the rounded start.
pub fn out_of_time_at(object: &Object<Workload>) -> Option<Time> {
    let workload = &object.body;
    let since = workload.status.conditions.if_true(ADMITTED)?.last_transition_time.time();
    let used = workload.status.accumulated_past_execution_time_seconds.unwrap_or(0);
    let left = workload.spec.maximum_execution_time_seconds.map(|most| most.saturating_sub(used));
    Some(since + seconds(left.into_iter().chain(pinned(object)).min()?) + ROUNDING)
}

fn pinned(object: &Object<Workload>) -> Option<u32> {
    object.body.status.conditions.if_true(TIME_LIMIT).and_then(|_| Memo::of(object).time_limit_seconds)
}
