//! A Workload that holds quota: what keeps its status true, and what takes the quota away.

use std::time::Duration;

use super::case::Case;
use super::checks::{self, follow_checks};
use super::eviction::EvictionCause;
use super::readiness::{self, report_readiness};
use super::terms::{out_of_time_at, pin_running_limit};
use super::transitions::StatusEdit;
use super::{notes, placed, reservation, topology};
use crate::api::condition::Truth;
use crate::api::kueue::TopologyAssignment;
use crate::api::kueue::conditions::{
    ADMITTED, BUDGET_SPENT, NODE_MAINTENANCE, PENDING_DOMAINS, PODS_READY, QUOTA_RESERVED,
};
use crate::api::queue_policy::OnTimeLimit;
use crate::api::{Object, Workload, kueue};
use crate::cluster::{Event, Target, Urgency};
use crate::engine;
use crate::reconcile::owners::shared::sync::{FAILED_TO_START, is_out_of_step, outgrown};
use crate::reconcile::{Step, marks};
use crate::state::admission::reserved_count;
use crate::state::memo::PreemptedBy;
use crate::state::records::Refusal;
use crate::state::{Record, Task};

pub fn run(case: &Case) -> Option<Step> {
    let workload = &case.object().body;
    if workload.spec.is_active() && is_out_of_tries(case) {
        return Some(case.deactivate());
    }
    if let Some(eviction) = due_eviction(case) {
        let event = Event::normal(case.target(), eviction.reason(), eviction.message());
        let preemptor = due_preemption(case)
            .filter(|_| matches!(eviction, EvictionCause::Preempted { .. } | EvictionCause::Moved { .. }));
        let told = preemptor.filter(|(due, ..)| due.is_last).map(|(_, by, _)| {
            Event::normal(Target::of(by), "PreemptedWorkload", "Other work is evicted to make room for it")
        });
        let step = Step::urgent(case.edit(|edit| edit.evict(&eviction))?).with_event(event).with_event(told);
        return Some(Step { evicts: true, ..step });
    }
    if let Some(step) = case.follow_rejection().or_else(|| is_out_of_time(case).then(|| case.deactivate())) {
        return Some(step);
    }
    if let Some(step) = call_off_start(case) {
        return Some(step);
    }
    let in_step =
        case.observed.owner.as_ref().is_some_and(|owner| !is_out_of_step(&case.state.cache, owner, case.object()));
    let mut sets = workload.spec.pod_sets.iter().enumerate();
    let needs_fewer =
        in_step && sets.any(|(index, set)| case.observed.most(index, set) < reserved_count(workload, set));
    let patch = case.edit(|edit| {
        placed::follow_domains(edit, case);
        follow_checks(edit, &case.state.cache, true);
        let is_delayed = edit.status.conditions.get(ADMITTED).is_some_and(|it| it.reason == PENDING_DOMAINS);
        if let Some(why) = is_delayed.then(|| placed::shortage(case)).flatten() {
            edit.set(ADMITTED, false, PENDING_DOMAINS, &why);
        }
        pin_running_limit(edit, case.state, &case.observed);
        if in_step {
            edit.shrink(&case.state.cache, &case.object().meta.namespace, workload);
        }
        if needs_fewer {
            edit.reclaim(&case.observed);
        }
    });
    let report = |edit: &mut StatusEdit| {
        report_readiness(edit, case.state, &case.observed);
        let unready =
            edit.status.conditions.get(PODS_READY).filter(|it| it.status == Truth::False).map(|it| it.reason.clone());
        if let Some((reason, why)) = unready.filter(|_| case.observed.is_ours()).zip(placed::shortage(case)) {
            edit.set(PODS_READY, false, &reason, &why);
        }
        edit.report_stranded(&case.observed.stranded);
        notes::catch_up(edit, case.state, &case.observed);
    };
    (patch.map(|patch| Step::urgent(patch).with_event(placed::reassigned_event(case))))
        .or_else(|| placed::tend_pods(case))
        .or_else(|| case.edit(report).map(|patch| Step::new(Urgency::Status, patch)))
}

/// The domains in which drained work goes on, if it was moved and nothing else has come between.
pub fn move_destination(case: &Case) -> Option<Vec<Option<TopologyAssignment>>> {
    let (cache, observed, workload) = (&case.state.cache, &case.observed, &case.object().body);
    let owner = observed.owner.as_ref().filter(|_| workload.status.is_moving())?;
    let is_unchanged = observed.listed.0.is_empty()
        && !is_out_of_step(cache, owner, case.object())
        && owner.shortfall(workload).iter().all(|more| *more == 0);
    case.memo.moves_to.clone().filter(|_| is_unchanged && due_eviction(case).is_none())
}

/// For work that holds quota and is not admitted yet.
fn call_off_start(case: &Case) -> Option<Step> {
    let workload = Some(&case.object().body).filter(|workload| !workload.status.conditions.is_true(ADMITTED))?;
    if let Some((reason, message)) = reservation::fault(case.state, &case.observed) {
        return Some(Step::urgent(case.edit(|edit| {
            edit.unreserve();
            edit.set(QUOTA_RESERVED, false, reason, &message);
        })?));
    }
    let owner = case.observed.owner.as_ref()?;
    let conflict = workload.spec.pod_sets.iter().find_map(|set| marks::conflict(&case.state.cache, workload, set))?;
    let message = format!("{conflict}. Delete this Workload to queue it again");
    let event = Event::warning(owner.target.clone(), FAILED_TO_START, &message);
    Some(Step::urgent(case.edit(|edit| edit.finish(FAILED_TO_START, &message))?).with_event(event))
}

/// The engine's eviction of it, if that is due, and whom it is for.
fn due_preemption<'a>(case: &Case<'a>) -> Option<(&'a engine::PlannedEviction, &'a Object<Workload>, &'a Record)> {
    let due = case.state.engine.eviction(case.record.id).filter(|eviction| eviction.is_due)?;
    let task @ Task::Workload(key) = case.state.records.task(due.preemptor)? else { return None };
    Some((due, case.state.cache.workloads.get(key)?, case.state.records.get(task)?))
}

fn is_out_of_time(case: &Case) -> bool {
    out_of_time_at(case.object()).is_some_and(|at| at <= case.state.now)
}

/// Why its start has failed, if it has.
fn failure(case: &Case) -> Option<String> {
    match &case.record.refusal {
        Some(Refusal::Start { why }) => Some(format!("The API server refused to start it: {why}")),
        _ => readiness::timeout(case.state, &case.observed).filter(|(at, _)| *at <= case.state.now).map(|(_, why)| why),
    }
}

fn is_out_of_tries(case: &Case) -> bool {
    let requeues = case.object().body.status.requeue_count();
    case.state.settings.most_requeues.is_some_and(|most| requeues >= most) && failure(case).is_some()
}

pub fn due_eviction(case: &Case) -> Option<EvictionCause> {
    let (cache, Workload { spec, status }) = (&case.state.cache, &case.object().body);
    if !spec.is_active() {
        let rejected = checks::in_state(status, kueue::CheckState::Rejected)
            .map(|check| EvictionCause::Rejected { message: checks::describe(check) });
        return rejected.or(Some(if is_out_of_time(case) {
            let policy = cache.policy(&status.reservation()?.cluster_queue);
            EvictionCause::OutOfTime { terminal: policy.on_time_limit == OnTimeLimit::Fail }
        } else if is_out_of_tries(case) {
            EvictionCause::OutOfTries
        } else {
            EvictionCause::Deactivated
        }));
    }
    if case.observed.is_paused() {
        return Some(EvictionCause::Paused);
    }
    if case.observed.is_to_requeue() {
        return Some(EvictionCause::Requeued);
    }
    let retries = || status.admission_checks.iter().filter(|check| check.state == kueue::CheckState::Retry);
    if let Some(check) = retries()
        .max_by_key(|check| check.requeue_after_seconds)
        .filter(|_| checks::in_state(status, kueue::CheckState::Rejected).is_none())
    {
        let until = check
            .requeue_after_seconds
            .map(|seconds| (case.state.now + Duration::from_secs(seconds.into())).ceil_second());
        return Some(EvictionCause::Retry { until, message: checks::describe(check) });
    }
    let local = cache.local_queue_of(case.object());
    if local.is_some_and(|queue| queue.body.spec.stop_policy.drains()) {
        return Some(EvictionCause::LocalQueueStopped);
    }
    if cache
        .cluster_queues
        .named(&status.reservation()?.cluster_queue)
        .is_some_and(|queue| queue.body.spec.stop_policy.drains())
    {
        return Some(EvictionCause::ClusterQueueStopped);
    }
    if let Some(why) = case.state.engine.stop(case.record.id) {
        let reason = if matches!(why, engine::Stop::BudgetSpent(_)) { BUDGET_SPENT } else { NODE_MAINTENANCE };
        return Some(EvictionCause::Stopped { reason, message: why.to_string() });
    }
    if let Some((_, why)) = case.observed.owner.as_ref().and_then(|owner| owner.backoff) {
        return Some(EvictionCause::RolledBack { until: None, message: why.into() });
    }
    if let Some(why) = case.observed.owner.as_ref().and_then(|owner| outgrown(cache, owner, case.object())) {
        return Some(EvictionCause::Outgrown(why));
    }
    if let Some(cause) = placed::node_failures(case) {
        return Some(cause);
    }
    if let Some(message) = failure(case) {
        return Some(readiness::give_up(case.state, &case.observed, message));
    }
    let (due, preemptor, record) = due_preemption(case)?;
    let is_neighbour = preemptor.meta.namespace == case.object().meta.namespace;
    let name = is_neighbour.then(|| Workload::work_name(&preemptor.meta));
    let by =
        PreemptedBy { uid: preemptor.meta.uid.clone(), grounds: due.grounds, at: Some(case.state.now.into()), name };
    let message = by.message(&record.count.as_ref()?.cluster_queue.as_ref()?.name);
    if let Some(to) = &due.moves_to {
        return Some(EvictionCause::Moved { by, message, to: topology::stored(to) });
    }
    Some(EvictionCause::Preempted {
        terminal: cache.policy(&status.reservation()?.cluster_queue).to_engine().terminate,
        message,
        by,
    })
}
