//! The life of an owner that is held by a field of its own: wait, start, stop, be restored, and wait again.
//!
//! Each step is decided from the object alone, so any can be resumed.

use super::adoption::{adopt, adopt_waiting};
use super::owner::Owner;
use super::sync::{outgrown, sync};
use crate::api::{Object, Workload};
use crate::cluster::Event;
use crate::reconcile::{Action, Step};
use crate::state::admission::{self, is_adopted, why_stopped};
use crate::state::family::owned_by;
use crate::state::pods::is_alive;
use crate::state::{PodRef, State, Stranded};

/// What differs between kinds.
pub trait Holdable {
    fn is_held(&self) -> bool;
    /// Whether it carries the marks of an admission.
    fn has_marks(&self) -> bool;
    fn stop(&self, why: &str) -> Action;
    /// The next write that undoes its start, once it is held.
    fn restore(&self) -> Option<Action>;
    fn start(&self, workload: &Object<Workload>) -> Option<Action>;
}

pub fn cycle(state: &State, owner: &Owner, workload: Option<&Object<Workload>>, work: &impl Holdable) -> Option<Step> {
    let sync = || sync(&state.cache, owner, workload);
    let noted = |action: Action, reason, message: &str| {
        Step::urgent(action).with_event(Event::normal(owner.target.clone(), reason, message))
    };
    if owner.meta.is_deleting() || owner.outcome.is_some() {
        return None;
    }
    if owner.queue.is_none() && workload.is_none_or(|workload| workload.body.status.reservation().is_none()) {
        return sync();
    }
    if !work.is_held() {
        if workload.is_none() && was_started(state, owner) {
            return adopt(&state.cache, owner);
        }
        let waits = |it: &&Object<Workload>| {
            let Workload { spec, status } = &it.body;
            status.admission.is_none() && spec.is_active() && !status.is_finished() && !it.meta.is_deleting()
        };
        let ran_before = |pod: &&PodRef| is_alive(pod) && pod.meta.creation_timestamp < state.began;
        if let Some(workload) = workload.filter(waits).filter(|it| !is_adopted(it) && !work.has_marks())
            && owned_by(&state.cache, owner.meta).iter().any(ran_before)
        {
            return Some(adopt_waiting(workload));
        }
        let why = why_stopped(workload);
        let may_run = workload.is_some_and(|it| admission::may_run(it) && (work.has_marks() || is_adopted(it)));
        return if may_run { sync() } else { Some(noted(work.stop(why), "Stopped", why)) };
    }
    work.restore().map(Step::urgent).or_else(sync).or_else(|| {
        let may_start = |it: &&Object<Workload>| state.may_start(it) && outgrown(&state.cache, owner, it).is_none();
        let workload = workload.filter(may_start).filter(|_| !owner.is_paused())?;
        let stranded = Stranded::of(workload);
        let is_old = |pod: &&PodRef| pod.body.is_live() && stranded.of_pod(pod).is_none();
        if owned_by(&state.cache, owner.meta).iter().any(is_old) {
            return None;
        }
        let queue = &workload.body.status.reservation()?.cluster_queue;
        Some(noted(work.start(workload)?, "Started", &format!("Admitted by ClusterQueue {queue}")))
    })
}

/// Whether a released owner was let start, by an earlier Muster or because there was none, and has not slipped past this one.
fn was_started(state: &State, owner: &Owner) -> bool {
    let mut templates = owner.sets.iter().filter_map(|set| set.pods.template.get());
    owner.meta.creation_timestamp < state.began
        || templates.any(|template| template.workload.as_ref() == Some(&owner.workload.name))
}
