//! The `PodsReady` condition, and the timeouts for admitted work whose pods do not come up.

use std::time::Duration;

use super::eviction::EvictionCause;
use super::observed::Observed;
use super::shape::shape;
use super::transitions::{StatusEdit, WAIT_FOR_START};
use crate::api::condition::Truth;
use crate::api::kueue::conditions::{ADMITTED, PODS_READY};
use crate::api::pod_group::Phase;
use crate::api::{Body, Object, Pod, Stamp, Workload};
use crate::engine::units::Time;
use crate::reconcile::checks::boot::nodes_due;
use crate::reconcile::owners::shared::Progress;
use crate::state::admission::may_run;
use crate::state::naming::{origin, task_of};
use crate::state::pods::count;
use crate::state::{PodRef, State, Task};

const WAIT_FOR_RECOVERY: &str = "WaitForRecovery";

fn progress(observed: &Observed) -> Option<Progress> {
    observed.owner.as_ref()?.progress.filter(|_| observed.object.body.status.conditions.is_true(ADMITTED))
}

/// The pods that exist and have not started, each with the time from which it could have.
fn stalled<'a>(observed: &'a Observed) -> impl Iterator<Item = (&'a PodRef, Stamp)> {
    let staying = observed.live.iter().copied().filter(|pod| !pod.meta.is_deleting());
    staying.filter_map(|pod| Some((pod, pod.body.stalled_since?.max(pod.meta.creation_timestamp))))
}

/// Whether it has pods that should exist and have not started. A pod that runs and is not ready is its owner's affair.
pub fn is_short(observed: &Observed) -> bool {
    let unready = progress(observed).filter(|progress| progress.ready < progress.of);
    unready.is_some_and(|progress| progress.absent > 0 || stalled(observed).next().is_some())
}

/// A PodGroup, and whoever else runs a Workload, reports its own start.
pub fn unstarted_since(state: &State, object: &Object<Workload>) -> Option<Time> {
    let conditions = &object.body.status.conditions;
    let admitted = conditions.if_true(ADMITTED).filter(|_| may_run(object))?.last_transition_time;
    if origin(state.cache.kinds, object).is_none() {
        let unready = conditions.get(PODS_READY).filter(|it| it.status == Truth::False)?;
        return Some(unready.last_transition_time.max(admitted).time());
    }
    if let Some(Task::PodGroup(key)) = task_of(state.cache.kinds, object) {
        let status = &state.cache.pod_groups.get(&key)?.body.status;
        return status.start_time.filter(|_| status.phase() == Phase::Scheduling).map(Stamp::time);
    }
    let (short_since, observed) = (state.records.of_workload(&object.meta)?.short_since?, Observed::new(state, object));
    let is_absent = progress(&observed)?.absent > 0 && !runs_in_waves(state, &observed);
    let oldest = stalled(&observed).map(|(_, since)| since).chain(is_absent.then(|| newest_pod(&observed))).min()?;
    Some(oldest.time().max(short_since))
}

/// The pods of such a Job never all exist.
fn runs_in_waves(state: &State, observed: &Observed) -> bool {
    shape(state, observed).is_ok_and(|shape| state.engine.runs_in_waves(&shape))
}

/// While new pods keep coming, the others are not overdue.
fn newest_pod(observed: &Observed) -> Stamp {
    observed.live.iter().map(|pod| pod.meta.creation_timestamp).max().unwrap_or_default()
}

/// When a time is up, and why. A second makes up for its rounded start.
fn after(since: Time, limit: Duration, what: String) -> (Time, String) {
    (since + limit + Duration::from_secs(1), format!("{what} after {} s", limit.as_secs()))
}

/// When it is given up on, and why, unless its pods come up first.
pub fn timeout(state: &State, observed: &Observed) -> Option<(Time, String)> {
    let (conditions, settings) = (&observed.object.body.status.conditions, &state.settings);
    let admitted = conditions.if_true(ADMITTED)?.last_transition_time;
    let reported = conditions.get(PODS_READY);
    let lapsed = reported.filter(|it| it.status == Truth::False && it.reason == WAIT_FOR_RECOVERY);
    let timeout = match settings.readiness.filter(|_| lapsed.is_some()) {
        Some(readiness) => readiness.recovery?,
        None => settings.pods_ready_timeout,
    };
    if !observed.is_ours() {
        let since = reported.filter(|it| it.status == Truth::False)?.last_transition_time.max(admitted).time();
        return Some(after(since, timeout, "Whoever runs it had not reported its pods ready".into()));
    }
    let record = state.records.get(&observed.task())?;
    if record.short_since.is_none() && settings.readiness.is_none() {
        return None;
    }
    let Progress { ready, of, absent, bind_within } = progress(observed).filter(|it| it.ready < it.of)?;
    let short_since = record.short_since.map(|since| since.max(record.held_up_until));
    let in_waves = || runs_in_waves(state, observed);
    let booted = Stamp::from(nodes_due(&state.cache, &observed.object.body, bind_within));
    let absent_since = (absent > 0 && !in_waves()).then(|| newest_pod(observed).max(booted));
    let with_boot = |(pod, since): (&PodRef, Stamp)| if pod.body.node.is_some() { since } else { since.max(booted) };
    let since = |is_counted: fn(&PodRef) -> bool| {
        let oldest = stalled(observed).filter(|(pod, _)| is_counted(pod)).map(with_boot).chain(absent_since);
        Some(oldest.min()?.time().max(short_since?))
    };
    let missing = absent.saturating_add(count(stalled(observed)));
    let unstarted =
        since(|_| true).map(|since| after(since, timeout, format!("{missing} of its pods had not started")));
    // A gang that has been whole does not hold part of a cluster against another, and has the longer time to recover.
    let unbound = bind_within.filter(|_| reported.is_none_or(|it| it.reason == WAIT_FOR_START)).and_then(|limit| {
        let sets = observed.object.body.spec.pod_sets.iter().enumerate();
        let needed: u32 = sets.map(|(index, set)| observed.most(index, set)).sum();
        let bound = count(observed.live.iter().filter(|pod| pod.body.node.is_some()));
        let what = format!("{bound} of {needed} pods were bound to nodes");
        Some(after(since(|pod| pod.body.node.is_none())?, limit.min(settings.max_schedule_timeout), what))
    });
    // Work that has never reported may have been ready for days under other settings, so it gets its time anew.
    let unready_since = match reported {
        None => Some(admitted.max(state.began)),
        Some(reported) if reported.status == Truth::True => None,
        Some(_) => Some(lapsed.map_or(admitted, |lapsed| lapsed.last_transition_time)),
    };
    let unready = unready_since.filter(|_| settings.readiness.is_some() && !in_waves()).map(|since| {
        let since = since.max(booted).time().max(record.held_up_until);
        after(since, timeout, format!("{ready} of its {of} pods were ready"))
    });
    unbound.into_iter().chain(unstarted).chain(unready).min_by_key(|(at, _)| *at)
}

/// An eviction with a pause that doubles each time.
pub fn give_up(state: &State, observed: &Observed, message: String) -> EvictionCause {
    let (first, earlier) = (state.settings.requeue_backoff, observed.object.body.status.requeue_count());
    let pause = first.saturating_mul(1 << earlier.min(20)).min(state.settings.longest_backoff);
    EvictionCause::RolledBack { until: Some((state.now + pause).ceil_second()), message }
}

pub fn report_readiness(edit: &mut StatusEdit, state: &State, observed: &Observed) {
    // A single pod tells of its own readiness, which saves a write for each. It does not tell whether it ever was ready.
    let is_timed = state.settings.readiness.is_some();
    let owner = observed.owner.as_ref().filter(|it| is_timed || it.is_plain_group || it.target.kind != Pod::KIND);
    let Some(Progress { ready, of, .. }) = owner.and_then(|owner| owner.progress) else { return };
    let before = edit.status.conditions.get(PODS_READY);
    let has_started = before.is_some_and(|before| before.reason != WAIT_FOR_START);
    let (has_lapsed, gated) = (before.is_some_and(|before| before.reason.contains("Recover")), observed.gated.len());
    if ready >= of && progress(observed).is_some() {
        let reason = if has_lapsed { "Recovered" } else { "Started" };
        edit.set(PODS_READY, true, reason, "All its pods are ready or have succeeded");
    } else if gated > 0 {
        let message =
            format!("{gated} of its pods wait until those that they replace are gone, or its queue has room for both");
        edit.set(PODS_READY, false, if has_started { WAIT_FOR_RECOVERY } else { WAIT_FOR_START }, &message);
    } else if has_started {
        edit.set(PODS_READY, false, WAIT_FOR_RECOVERY, "One of its pods is no longer ready");
    } else {
        edit.await_start();
    }
}
