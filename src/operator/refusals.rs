//! What follows when the API server refuses or throttles a step. Room must not stay held for work that cannot use it.

use std::time::Duration;

use super::model::Model;
use crate::api::{Body, Job, Kind, Pod};
use crate::cluster::client::Cause;
use crate::cluster::{Event, Patch};
use crate::reconcile::owners::job;
use crate::reconcile::{Action, Step};
use crate::state::Task;
use crate::state::records::Refusal;

/// How long work stays out of line after the API server refused to record it or its admission.
const PAUSE: Duration = Duration::from_secs(30);
/// The Service of an earlier group of the same name is about to go, and a look at it is only a read.
const PAUSE_FOR_A_NAME: Duration = Duration::from_secs(5);

/// Returns whether the task now has something else to do than to try again.
pub fn refused(model: &mut Model, task: &Task, action: &Action, cause: Cause, why: &str) -> bool {
    let (now, why) = (model.state.now, why.to_owned());
    let pause = Refusal::Admission { until: now + PAUSE, why: why.clone() };
    let mut warn = |about, reason| model.events.push(Event::warning(Clone::clone(about), reason, &why), now);
    let is_work = |kind: &Kind| [Job::KIND, Pod::KIND].contains(&kind) || kind.is_described;
    // Work that runs is not stopped over a note or a finalizer.
    let on_work = |patches: &[Patch]| {
        let patch = patches.iter().find(|patch| is_work(patch.target.kind))?;
        Some((patch.target.clone(), patch.status || !patch.body["spec"].is_null()))
    };
    let work = match action {
        Action::CreatePods(order) => {
            warn(&order.group, "FailedCreate");
            let refusal = Refusal::Pods { attempt: order.attempt, rollbacks: order.rollbacks, at: now, why };
            return remember(model, task, refusal);
        }
        Action::Serve(_) => {
            model.state.records.get_mut(task).into_iter().for_each(|record| record.admit = None);
            let until = now + if cause == Cause::NameTaken { PAUSE_FOR_A_NAME } else { PAUSE };
            return remember(model, task, Refusal::Service { until, why });
        }
        Action::CreateMirror(original, _) => {
            warn(original, "FailedCreate");
            return false;
        }
        Action::PutWorkload(order) => {
            warn(&order.owner, "FailedWorkload");
            return order.existing.is_none() && remember(model, task, pause);
        }
        Action::Patch(patch) if cause == Cause::Invalid && job::is_settling(&model.state.cache, &patch.target) => {
            return false;
        }
        Action::Patch(patch) | Action::MemoThenStatus(_, patch) => on_work(std::slice::from_ref(patch)),
        Action::PatchAll(patches) => on_work(patches),
        Action::Amend(target, _) => Some((target.clone(), true)),
        _ => return false,
    };
    if let Some((target, matters)) = work {
        warn(&target, "FailedUpdate");
        if let Some(workload) = model.state.workload_of(task).filter(|_| matters) {
            remember(model, &Task::Workload(workload), Refusal::Start { why });
        }
        return false;
    }
    model.state.records.get_mut(task).is_some_and(|record| record.admit.take().is_some())
        && remember(model, task, pause)
}

fn remember(model: &mut Model, task: &Task, refusal: Refusal) -> bool {
    let Some(record) = model.state.records.get_mut(task) else { return false };
    record.refusal = Some(refusal);
    model.mark_changed(task.clone());
    true
}

const WARN_EVERY: Duration = Duration::from_secs(60);

/// Says that a step got a 429, whose pause holds up every start that is due.
pub fn note_throttling(model: &mut Model, task: &Task, step: &Step, pause: Duration) {
    let (now, until) = (model.state.now, model.state.now + pause);
    if let Action::CreatePods(order) = &step.action
        && model.state.records.get(task).is_some_and(|record| record.held_up_until + WARN_EVERY <= now)
    {
        let message = "The API server throttles Muster, so its pods are created more slowly";
        model.events.push(Event::warning(order.group.clone(), "Throttled", message), now);
    }
    // The writes to a Workload that holds quota start none of its pods.
    for owner in model.work_queue.urgent().filter(|task| !matches!(task, Task::Workload(_))) {
        for task in model.state.workload_of(owner).map(Task::Workload).iter().chain([owner]) {
            if let Some(record) = model.state.records.get_mut(task) {
                record.held_up_until = record.held_up_until.max(until);
            }
        }
    }
}
