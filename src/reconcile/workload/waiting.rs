//! A Workload without a reservation: why it waits, and its admission.

use super::case::Case;
use super::checks::{self, follow_checks, foresee_checks};
use super::eviction::EvictionCause;
use super::readiness::report_readiness;
use super::terms::pin_admitted_limit;
use crate::api::kueue;
use crate::api::kueue::conditions::{ADMITTED, QUOTA_CLAIMED, QUOTA_RESERVED, REQUEUED};
use crate::api::queue_policy::START_RESERVED;
use crate::cluster::{Event, Urgency};
use crate::reconcile::Step;
use crate::state::Parked;
use crate::state::admission::is_adopting;
use crate::state::memo::StoredClaim;
use crate::state::records::Admit;

pub fn admit(case: &Case, admit: &Admit) -> Option<Step> {
    let patch = case.edit(|edit| {
        edit.reserve(admit);
        if checks::in_state(&edit.status, kueue::CheckState::Retry).is_some() {
            edit.reset_checks();
        }
        pin_admitted_limit(edit, &case.observed, &admit.shape);
        if is_adopting(case.object()) {
            edit.status.admission_checks.clear();
            edit.set(ADMITTED, true, ADMITTED, "Its pods were running already");
        }
        // What a check has said already may not fit the pods, which `run` looks into.
        follow_checks(edit, &case.state.cache, edit.status.admission_checks.is_empty());
        report_readiness(edit, case.state, &case.observed);
        edit.reclaim(&case.observed);
    })?;
    let in_waves = admit.in_waves.as_ref().zip(case.observed.owner.as_ref()).map(|(why, owner)| {
        Event::warning(
            owner.target.clone(),
            "RunsInWaves",
            format!("{why}, so its pods will not all run at the same time"),
        )
    });
    Some(Step::urgent(patch).with_event(in_waves))
}

pub fn wait(case: &Case) -> Option<Step> {
    let why = case.state.explain(&case.observed.task())?;
    let line = case.record.line.as_ref();
    let claim = line.zip(case.state.engine.claim_of(case.record.id));
    let claim =
        claim.and_then(|((queue, shape), assignment)| Some(StoredClaim::new(queue.as_ref()?, shape, assignment)));
    let patch = case.edit(|edit| {
        edit.unreserve();
        edit.set(QUOTA_RESERVED, false, why.code, &why.message);
        edit.report_stranded(&case.observed.stranded);
        match &claim {
            Some(claim) => {
                edit.set(QUOTA_CLAIMED, true, "Preempting", &claim.to_string());
                edit.memo.claim = Some(claim.clone());
            }
            None => edit.status.conditions.remove(QUOTA_CLAIMED),
        }
        match case.state.engine.reserved_start(case.record.id) {
            Some(at) => {
                edit.set(START_RESERVED, true, "Backfill", &at.to_string());
                edit.memo.reserved_start = Some(at.into());
            }
            None => edit.status.conditions.remove(START_RESERVED),
        }
        let counted_in = case.record.count.as_ref().and_then(|entry| entry.cluster_queue.as_ref());
        if let Some(queue) = counted_in.and_then(|key| case.state.cache.cluster_queues.get(key)) {
            foresee_checks(edit, &queue.body.spec);
        }
        if let Some((Some(queue), shape)) = line {
            edit.list_requests(shape);
            edit.reclaim(&case.observed);
            if case.state.engine.inactive(queue).is_none() {
                edit.requeue();
            }
        }
        if matches!(case.record.parked, Some(Parked::Members { .. }))
            && edit.status.requeue_at().is_some_and(|at| at <= case.state.now)
        {
            edit.requeue();
        }
        if case.record.parked == Some(Parked::Deactivated) {
            edit.status.requeue_state = None;
            edit.reset_checks();
            if !edit.status.is_evicted() {
                edit.evict(&EvictionCause::Deactivated);
                edit.set(REQUEUED, false, EvictionCause::Deactivated.reason(), EvictionCause::Deactivated.message());
            }
        }
    })?;
    let old = &case.object().body.status.conditions;
    let urgency = if claim.as_ref() != old.if_true(QUOTA_CLAIMED).and(case.memo.claim.as_ref()) {
        Urgency::Urgent
    } else if old.get(QUOTA_RESERVED).is_some_and(|old| old.reason == why.code) {
        Urgency::Refresh
    } else {
        Urgency::Reason
    };
    let is_news = old.get(QUOTA_RESERVED).is_none_or(|old| old.message != why.message);
    let classless =
        case.observed.owner.as_ref().filter(|owner| is_news && owner.priority(&case.state.cache).1.is_none());
    let event =
        classless.map(|owner| Event::warning(owner.target.clone(), "WorkloadPriorityClassNotFound", why.message));
    Some(Step::new(urgency, patch).with_event(event))
}
