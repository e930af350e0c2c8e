//! Finds the Workload of an elastic owner. Kueue makes a new one, a slice, for each size, and no name tells which runs.

use super::cache::Cache;
use super::naming::{origin, workload_key};
use crate::api::{Key, Kind, Meta, Object, Workload};

/// Names are cut before their digest, and never below this.
const LONGEST_STEM: usize = 50;

/// All the Workloads of an elastic owner, whoever made them.
pub fn of<'a>(cache: &'a Cache, kind: &Kind, owner: &'a Meta) -> impl Iterator<Item = &'a Object<Workload>> + use<'a> {
    let stem = format!("{}-{}", kind.name.to_lowercase(), owner.name);
    let alike = cache.workloads.beginning_with(owner.key().sibling(&stem[..stem.floor_char_boundary(LONGEST_STEM)]));
    alike.filter(|it| it.meta.controller.as_ref().is_some_and(|runner| runner.uid == owner.uid)).map(|it| &**it)
}

/// Where the Workload of a Job or a described object is, or would be. It may have yet to be taken.
pub fn current(cache: &Cache, kind: &Kind, owner: &Meta) -> Key {
    let all = || of(cache, kind, owner);
    let best = || {
        let open = all().filter(|it| it.meta.is_elastic() && !it.body.status.is_finished() && !it.meta.is_deleting());
        open.max_by_key(|it| {
            let status = &it.body.status;
            (status.reservation().is_some(), !status.is_evicted(), it.meta.creation_timestamp, it.arrival)
        })
    };
    let found = owner.is_elastic().then(|| all().find(|it| origin(cache.kinds, it).is_some()).or_else(best)).flatten();
    found.map_or_else(|| workload_key(kind, owner), |workload| workload.meta.key())
}
