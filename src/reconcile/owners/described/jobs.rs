//! Keeps the pod templates of a held object's Jobs in step with its admission.
//!
//! Its own controller does not. JobSet's adds the new template to what a Job has, so the node selector of an earlier
//! flavor would stay, and the MPI operator before 0.8 leaves its launcher as it first made it.

use std::time::Duration;

use serde_json::{Value, json};

use super::writes::Writes;
use crate::api::kueue::conditions::ADMITTED;
use crate::api::scheduling::Scheduling;
use crate::api::{Job, Object, PodTemplate, keys};
use crate::cluster::{Patch, Target};
use crate::reconcile::owners::shared::cycle::Holdable;
use crate::reconcile::owners::shared::gates::BATCH;
use crate::reconcile::{Action, Marks, Next, Step};
use crate::state::{State, admission, family};

/// How long a start waits for a Job that should be made while the object is held.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// What must be done or waited for before the object's own restore, which erases the record of what was added.
pub fn restore(writes: &Writes) -> Option<Next> {
    let (mut patches, mut waits) = (Vec::new(), false);
    for job in family::jobs(writes.cache, &writes.object.meta).filter(|job| family::is_unfinished(job)) {
        match undo(writes, job) {
            Some(change) if is_at_rest(job) => patches.push(edit(job, change)),
            Some(_) => waits = true,
            None => {}
        }
    }
    patches.truncate(BATCH);
    match patches.is_empty() {
        true => waits.then(Next::default),
        false => Some(Step::urgent(Action::PatchAll(patches)).into()),
    }
}

/// What must be done or waited for before the start.
pub fn mark(state: &State, writes: &Writes) -> Option<Next> {
    let (cache, meta, workload) = (writes.cache, &writes.object.meta, writes.workload?);
    writes.sets.iter().find_map(|set| {
        let (suffix, own) = (set.held_job.as_ref()?, &set.template.get()?.scheduling);
        let marks = writes.marks(workload, &set.name, own)?;
        if marks.scheduling == *own && !writes.is_pod_by_pod {
            return None;
        }
        let job = cache.jobs.get(&meta.key().sibling(&format!("{}-{suffix}", meta.name)));
        let Some(job) = job.filter(|job| job.meta.controller.as_ref().is_some_and(|owner| owner.uid == meta.uid))
        else {
            let until = workload.body.status.conditions.get(ADMITTED)?.last_transition_time.time() + LONGEST_WAIT;
            return (state.now < until).then(|| Next::default().or_at(Some(until), state.now));
        };
        let is_open = job.body.spec.suspend && family::is_unfinished(job) && placed(job).is_none();
        is_open.then(|| Step::urgent(edit(job, Marks::only(own.clone()).change_to(&marks))).into())
    })
}

fn placed(job: &Object<Job>) -> Option<&PodTemplate> {
    job.body.spec.template.get().filter(|template| template.is_marked)
}

/// The pod set that a Job was last started for.
pub fn set_of(job: &Object<Job>) -> Option<&str> {
    placed(job)?.labels.get(keys::POD_SET).map(String::as_str)
}

/// From 1.36 on, the API server takes no change to a template until the Job controller has acted on the suspension.
fn is_at_rest(job: &Object<Job>) -> bool {
    job.body.spec.suspend && job.body.reports_suspended() && job.body.status.active == 0
}

/// A template is immutable while its Job has a start time.
fn edit(job: &Object<Job>, change: Value) -> Patch {
    let body = match job.body.status.start_time {
        Some(_) => json!({"status": {"startTime": null}}),
        None => json!({"spec": {"template": change}}),
    };
    Patch::merge(Target::of(job), body)
}

/// The merge patch that takes an admission off a Job's template, unless that is the one with which it is about to start.
fn undo(writes: &Writes, job: &Object<Job>) -> Option<Value> {
    let (template, name) = (placed(job)?, set_of(job)?);
    let set = writes.sets.iter().find(|set| set.name == name)?;
    let current = &set.template.get()?.scheduling;
    let stripped = |own: &Scheduling| strip(writes, &template.scheduling, current, own);

    let admitted = writes.workload.filter(|workload| admission::may_run(workload) && !writes.has_marks());
    let next = admitted.filter(|_| set.held_job.is_some()).and_then(|workload| writes.marks(workload, name, current));
    if next.is_some_and(|next| {
        next.scheduling.is_within(&template.scheduling) && stripped(&next.scheduling) == template.scheduling
    }) {
        return None;
    }
    let stored = writes.workload.and_then(|workload| workload.body.spec.pod_sets.iter().find(|set| set.name == name));
    let own = stored.and_then(|set| set.template.get()).map_or(current, |own| &own.scheduling);
    let mut change = writes.unmark(name, template);
    change["spec"] = json!({});
    if let Some(spec) = Marks::only(template.scheduling.clone()).change_to(&Marks::only(stripped(own))).get("spec") {
        change["spec"] = spec.clone();
    }
    Some(change)
}

/// A Job's selectors and tolerations without what an admission added to the object's `own`. What the kind's controller added stays.
///
/// The object's `current` template shows that only until it is restored, and a Job may be made from it even later.
fn strip(writes: &Writes, job: &Scheduling, current: &Scheduling, own: &Scheduling) -> Scheduling {
    let flavors = || writes.cache.flavors.all().map(|flavor| &flavor.body.spec);
    let mut rest = job.clone();
    rest.node_selector.retain(|key, value| {
        let mut added = flavors().map(|flavor| &flavor.node_labels).chain([&current.node_selector]);
        own.node_selector.get(key) == Some(value) || !added.any(|labels| labels.get(key) == Some(value))
    });
    rest.tolerations.retain(|toleration| {
        let mut added = flavors().flat_map(|flavor| &flavor.tolerations).chain(&current.tolerations);
        own.tolerations.contains(toleration) || !added.any(|other| other == toleration)
    });
    rest.gates.retain(|gate| gate != keys::TOPOLOGY_GATE || own.gates.contains(gate));
    rest
}
