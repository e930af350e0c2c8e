//! The Workload reconciler.
//!
//! `observed` gathers the facts about one Workload. From them, `standing` says what the engine should know, and `decide`
//! what to write while it is `waiting`, `running` or `ending`, using the status edits in `transitions`.
//!
//! A preemptor's claim is written before its victims are evicted, so a restart never finds an eviction that nobody asked for.

pub mod adoption;
mod case;
mod charge;
pub mod checks;
mod ending;
mod eviction;
pub mod facts;
mod joining;
mod notes;
mod observed;
mod placed;
mod readiness;
pub mod record;
mod reservation;
mod retention;
mod running;
mod shape;
mod slices;
pub mod standing;
pub mod stranded;
pub mod terms;
mod topology;
mod transitions;
mod waiting;

use serde_json::json;

use super::owners::described::unseen;
use super::owners::shared::terminate;
use super::{Next, Step, finalizers};
use crate::api::{Object, Workload, keys};
use crate::cluster::work_queue::WorkQueue;
use crate::state::naming::task_of;
use crate::state::{Memo, Parked, State, Task, growth, requeue};
use case::Case;
use ending::{report_overdue, report_success, wind_up};
use observed::Observed;
use running::run;
use terms::out_of_time_at;
use waiting::wait;

pub fn decide(state: &State, work_queue: &WorkQueue<Task>, object: &Object<Workload>) -> Next {
    if let Some(step) = unseen::let_go(&state.cache, object) {
        return step.into();
    }
    let observed = Observed::new(state, object);
    let Some(record) = state.records.get(&observed.task()) else { return Next::default() };
    let owner_is_writing = task_of(state.cache.kinds, object).is_some_and(|owner| work_queue.is_unsettled(&owner));
    let mut deadlines = vec![out_of_time_at(object), record.parked_by_refusal(state.now).map(|(until, _)| until)];
    deadlines.push(observed.owner.as_ref().map(|owner| owner.rests_at));
    deadlines.push(readiness::timeout(state, &observed).map(|(at, _)| at));
    deadlines.push(retention::ends_at(state, &observed));
    deadlines.push(notes::held_until(state, &observed));
    deadlines.push(unseen::look_again_at(&state.cache, object, state.now));
    deadlines.push(object.body.status.requeue_at());
    if let Some(Parked::Backoff(until)) = &record.parked {
        deadlines.push(Some(until.time()));
    }
    let drained = observed.is_drained(state) && !owner_is_writing;
    let case = Case { state, observed, record, memo: Memo::of(object), drained };
    deadlines.push(placed::gives_up_at(&case));
    let step = step(&case);
    deadlines.into_iter().fold(step.into(), |next: Next, at| next.or_at(at, state.now))
}

fn step(case: &Case) -> Option<Step> {
    let (meta, status) = (&case.object().meta, &case.object().body.status);
    if case.observed.is_spent {
        return (!meta.is_deleting()).then(|| Step::delete(case.object()));
    }
    if case.observed.is_over() {
        return wind_up(case).or_else(|| retention::expire(case.state, &case.observed));
    }
    if let Some(admit) = &case.record.admit {
        return waiting::admit(case, admit);
    }
    if case.observed.is_ours() && !meta.is_guarded() {
        return Some(Step::urgent(finalizers::set(case.object(), true)));
    }
    if terminate::why(case.object()).is_some() && case.object().body.spec.is_active() {
        return Some(case.deactivate());
    }
    if let Some(priority) = case.record.new_priority {
        let mut patch = json!({"spec": {"priority": priority}});
        if case.observed.is_ours() {
            patch["metadata"]["annotations"][keys::CLASS_VALUE] = priority.to_string().into();
        }
        return Some(Step::merge(case.object(), patch));
    }
    if let Some(patch) = stranded::clear(&case.observed) {
        return Some(Step::urgent(patch));
    }
    match (status.reservation(), status.is_evicted()) {
        (None, _) => reactivate(case).or_else(|| case.follow_rejection()).or_else(|| wait(case)),
        (Some(_), false) if case.observed.is_ending() => report_overdue(case).or_else(|| report_success(case)),
        (Some(_), false) => run(case),
        // No pod ever runs on a growth.
        (Some(_), true) if growth::parent(&case.state.cache, case.object()).is_some() => {
            case.edit(|edit| edit.release(case.object().body.spec.is_active())).map(Step::urgent)
        }
        (Some(_), true) if case.observed.is_ours() && case.drained => case.fenced(case.edit(|edit| {
            if let Some(domains) = running::move_destination(case) {
                edit.move_in(&case.object().body, domains);
                return checks::follow_checks(edit, &case.state.cache, true);
            }
            edit.release(case.object().body.spec.is_active());
            edit.report_stranded(&[&case.observed.stranded[..], &case.observed.live].concat());
        })?),
        (Some(_), true) => report_overdue(case).or_else(|| {
            case.state.is_overdue(case.record).filter(|is_overdue| *is_overdue)?;
            stranded::strand(case.state, &case.observed).map(Step::urgent)
        }),
    }
}

fn reactivate(case: &Case) -> Option<Step> {
    let object = case.object();
    let is_due = requeue::was_given_up(object) && terminate::why(object).is_none() && case.observed.is_to_requeue();
    let metadata = || json!({"annotations": {keys::REQUEUE: requeue::turn(object)}});
    is_due.then(|| Step::merge(object, json!({"metadata": metadata(), "spec": {"active": true}})))
}
