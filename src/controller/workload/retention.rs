//! Deletes finished Workloads after a while, if the operator was told to.

use super::observed::Observed;
use crate::api::kueue::conditions::FINISHED;
use crate::cluster::agenda::Urgency;
use crate::cluster::patch::Target;
use crate::controller::step::{Action, Step};
use crate::controller::world::World;
use crate::engine::units::Time;

pub fn ends_at(world: &World, observed: &Observed) -> Option<Time> {
    let retention = world.settings.retention?;
    Some(observed.object.body.status.conditions.holding(FINISHED)?.last_transition_time.time() + retention)
}

/// One that is still charged is the only record of its quota, and an owner that has not ended would queue again.
pub fn expire(world: &World, observed: &Observed) -> Option<Step> {
    ends_at(world, observed).filter(|at| *at <= world.now)?;
    let is_needed = observed.is_charged(world) || observed.owner.as_ref().is_some_and(|owner| owner.outcome.is_none());
    (!is_needed && !observed.object.meta.is_deleting())
        .then(|| Step::new(Urgency::Reason, Action::Delete(vec![Target::of(observed.object)])))
}
