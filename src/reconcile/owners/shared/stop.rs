//! Deletes pods, so that whoever made them takes it as a suspension and not as their own failure or success.

use serde_json::json;

use super::gates::BATCH;
use crate::api::builtin::kinds::REPLICA_SET;
use crate::api::keys::JOB_TRACKING;
use crate::api::kueue::conditions::EVICTED;
use crate::api::meta::names::is_object_name;
use crate::api::replicated::StatefulSet;
use crate::api::{Body, Object, Stamp, Workload};
use crate::cluster::{Event, Patch, Target};
use crate::reconcile::orders::Stop;
use crate::reconcile::{Action, Step, finalizers};
use crate::state::admission::why_stopped;
use crate::state::pods::is_gathered;
use crate::state::{PodRef, State};

/// A Job does not count the end of a pod that has lost its finalizer. Its own controller suspends it in the same way.
fn stop_of(pod: &PodRef) -> Stop {
    let is_tracked = pod.body.is_live() && pod.meta.finalizers.iter().any(|name| name == JOB_TRACKING);
    let before = Vec::from_iter(is_tracked.then(|| finalizers::set_named(pod, JOB_TRACKING, false)));
    Stop { pod: Target::of(pod), before, is_tentative: false }
}

fn batch<'a>(pods: impl Iterator<Item = &'a PodRef>) -> impl Iterator<Item = &'a PodRef> {
    pods.filter(|pod| !pod.meta.is_deleting()).take(BATCH)
}

fn step(stops: Vec<Stop>) -> Option<Step> {
    (!stops.is_empty()).then(|| Step::urgent(Action::StopPods(stops)))
}

pub fn delete<'a>(pods: impl Iterator<Item = &'a PodRef>) -> Option<Step> {
    step(batch(pods).map(stop_of).collect())
}

/// For pods that wait for the wrong node. One that has been bound meanwhile is spared, which a write before checks too.
pub fn recall<'a>(pods: impl Iterator<Item = &'a PodRef>) -> Option<Step> {
    step(batch(pods).map(stop_of).map(|stop| Stop { is_tentative: stop.before.is_empty(), ..stop }).collect())
}

/// Deletes pods whose Workload does not let them run, and tells those that others made why.
pub fn evict<'a>(
    state: &State,
    pods: impl Iterator<Item = &'a PodRef>,
    workload: Option<&Object<Workload>>,
) -> Option<Step> {
    let (message, mut events) = (why_stopped(workload), Vec::new());
    let reason = || match workload.and_then(|workload| workload.body.status.conditions.if_true(EVICTED)) {
        Some(evicted) => format!("WorkloadEvictedDueTo{}", evicted.reason),
        None if workload.is_some_and(|workload| workload.meta.is_deleting()) => "WorkloadDeleted".into(),
        None => "NotAdmitted".into(),
    };
    let stops = batch(pods).map(|pod| {
        let mut stop = stop_of(pod);
        if is_gathered(pod) && workload.is_some() {
            let condition = json!({
                "type": "TerminationTarget",
                "status": "True",
                "reason": reason(),
                "message": message,
                "lastTransitionTime": Stamp::from(state.now),
            });
            // It names no version, so that a kubelet's reports do not put off the eviction.
            let body = json!([
                {"op": "test", "path": "/metadata/uid", "value": pod.meta.uid},
                {"op": "add", "path": "/status/conditions/-", "value": condition},
            ]);
            stop.before.push(Patch { target: Target::of(pod), status: true, body });
            events.push(Event::normal(Target::of(pod), "Stopped", message));
            // The pod is soon gone, and its Events are then hard to find.
            let maker = pod.meta.controller.as_ref().filter(|maker| is_object_name(&maker.name));
            let kind = maker.and_then(|maker| [REPLICA_SET, StatefulSet::KIND].into_iter().find(|kind| maker.is(kind)));
            events.extend(kind.zip(maker).map(|(kind, maker)| {
                let message = format!("Its pod {} was stopped: {message}", pod.meta.name);
                Event::normal(Target::of_owner(kind, &pod.meta, maker), "Stopped", message)
            }));
        }
        stop
    });
    let step = step(stops.collect())?;
    Some(Step { events, ..step })
}
