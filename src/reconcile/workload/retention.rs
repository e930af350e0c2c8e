//! Deletes finished Workloads after a while, if the operator was told to.

use super::notes;
use super::observed::Observed;
use crate::api::kueue::conditions::FINISHED;
use crate::cluster::{Target, Urgency};
use crate::engine::units::Time;
use crate::reconcile::{Action, Step};
use crate::state::State;

pub fn ends_at(state: &State, observed: &Observed) -> Option<Time> {
    let retention = state.settings.retention?;
    Some(observed.object.body.status.conditions.if_true(FINISHED)?.last_transition_time.time() + retention)
}

/// One that is still charged is the only record of its quota, and an owner that has not ended would queue again.
pub fn expire(state: &State, observed: &Observed) -> Option<Step> {
    ends_at(state, observed).filter(|at| *at <= state.now)?;
    let is_needed = observed.is_charged(state)
        || notes::held_until(state, observed).is_some()
        || observed.owner.as_ref().is_some_and(|owner| owner.outcome.is_none());
    (!is_needed && !observed.object.meta.is_deleting())
        .then(|| Step::new(Urgency::Reason, Action::Delete(vec![Target::of(observed.object)])))
}
