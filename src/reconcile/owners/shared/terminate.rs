//! Ends the owner of a Workload that must not run again, under `onPreempt: Terminate` or `onTimeLimit: Fail`.

use serde_json::json;

use super::owner::{self, Owner};
use crate::api::condition::Condition;
use crate::api::pod_group::{Phase, PodGroupStatus, SCHEDULED};
use crate::api::queue_policy::TERMINATED;
use crate::api::{Job, Object, PodGroup, Stamp, Workload};
use crate::cluster::{Event, Patch, Target};
use crate::reconcile::Step;
use crate::state::State;

/// Why it must not run again, if so.
pub fn why(workload: &Object<Workload>) -> Option<&Condition> {
    workload.body.status.conditions.if_true(TERMINATED)
}

/// On seeing `FailureTarget`, the Job controller deletes the pods and fails the Job in the same words.
pub fn job(state: &State, job: &Object<Job>, Condition { reason, message, .. }: &Condition) -> Step {
    let now = Stamp::from(state.now);
    let condition = json!({"type": "FailureTarget", "status": "True", "reason": reason, "message": message, "lastTransitionTime": now});
    let added = match job.body.status.has_conditions() {
        true => ("/status/conditions/-".to_owned(), condition),
        false => ("/status/conditions".to_owned(), json!([condition])),
    };
    // The API server refuses to finish a Job that has no start time.
    let started = job.body.status.start_time.is_none().then(|| ("/status/startTime".to_owned(), json!(now)));
    let patch = Patch { status: true, ..Patch::replace(Target::of(job), started.into_iter().chain([added])) };
    Step::urgent(patch).with_event(Event::warning(Target::of(job), reason, message))
}

/// A failed group's pods are deleted by its own reconciler.
pub fn pod_group(state: &State, group: &Object<PodGroup>) -> Option<Step> {
    let old = &group.body.status;
    let Condition { reason, message, .. } = why(owner::workload_of(&state.cache, &Owner::new(group))?)
        .filter(|_| !matches!(old.phase(), Phase::Succeeded | Phase::Failed) && !group.meta.is_deleting())?;
    let mut status = PodGroupStatus { phase: Some(Phase::Failed), next_attempt_time: None, ..old.clone() };
    status.conditions.set(state.moment(&group.meta), SCHEDULED, false, reason, message);
    let patch = Patch::status(Target::of(group), old, &status)?;
    Some(Step::urgent(patch).with_event(Event::warning(Target::of(group), reason, message)))
}
