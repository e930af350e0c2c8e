//! Takes elastic work over from Kueue: keeps the slice that runs, and deletes the others.

use super::owner::{Owner, workload_of};
use super::prebuilt::take;
use crate::api::{Object, Workload};
use crate::reconcile::{Step, finalizers};
use crate::state::naming::origin;
use crate::state::{Cache, growth, slices};

pub fn step(cache: &Cache, owner: &Owner) -> Option<Step> {
    if !owner.meta.is_elastic() || owner.is_prebuilt || owner.outcome.is_some() || owner.meta.is_deleting() {
        return None;
    }
    let is_open = cache.workloads.get(&owner.workload).is_some_and(|it| !it.body.status.is_finished());
    let taking = (is_open && workload_of(cache, owner).is_none()).then(|| take(cache, owner)).flatten();
    let is_left = |it: &&Object<Workload>| {
        it.meta.is_elastic() && origin(cache.kinds, it).is_none() && growth::parent(cache, it).is_none()
    };
    taking.or_else(|| {
        slices::of(cache, owner.target.kind, owner.meta).filter(is_left).find_map(|left| match left.meta.is_guarded() {
            true => Some(Step::urgent(finalizers::set(left, false))),
            false => (!left.meta.is_deleting()).then(|| Step::delete(left)),
        })
    })
}
