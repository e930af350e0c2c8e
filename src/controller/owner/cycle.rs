//! The life of an owner that is held by a field of its own: wait, start, stop, be restored, and wait again.
//!
//! Each step is decided from the object alone, so any can be resumed.

use super::{Owner, sync, why_stopped};
use crate::api::kueue::Workload;
use crate::api::meta::Object;
use crate::cluster::events::Notice;
use crate::controller::pods::owned_by;
use crate::controller::step::{Action, Step};
use crate::controller::world::World;

/// What differs between kinds.
pub trait Holdable {
    fn is_held(&self) -> bool;
    /// Whether it carries the marks of an admission.
    fn is_placed(&self) -> bool;
    fn stop(&self, why: &str) -> Action;
    /// The next write that undoes its start, once it is held.
    fn restore(&self) -> Option<Action>;
    fn start(&self, workload: &Object<Workload>) -> Option<Action>;
}

pub fn cycle(world: &World, owner: &Owner, workload: Option<&Object<Workload>>, work: &impl Holdable) -> Option<Step> {
    let sync = || sync(&world.cache, owner, workload);
    let noted = |action: Action, reason, message: &str| {
        Step::urgent(action).noting(Notice::normal(owner.target.clone(), reason, message))
    };
    if owner.meta.is_deleting() || owner.outcome.is_some() {
        return None;
    }
    if owner.queue.is_none() && workload.is_none_or(|workload| workload.body.status.reservation().is_none()) {
        return sync();
    }
    if !work.is_held() {
        let why = why_stopped(workload);
        let may_run = work.is_placed() && workload.is_some_and(World::may_run);
        return if may_run { sync() } else { Some(noted(work.stop(why), "Stopped", why)) };
    }
    work.restore().map(Step::urgent).or_else(sync).or_else(|| {
        let has_old_pods = || owned_by(&world.cache, owner.meta).iter().any(|pod| pod.body.is_live());
        let workload = workload.filter(|workload| world.may_start(workload) && !has_old_pods())?;
        let queue = &workload.body.status.reservation()?.cluster_queue;
        Some(noted(work.start(workload)?, "Started", &format!("Admitted by ClusterQueue {queue}")))
    })
}
