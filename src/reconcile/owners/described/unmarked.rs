//! Sorts into pod sets the pods that carry no mark, as those of work that ran before Muster queued its kind.

use std::collections::HashMap;

use crate::api::described::Kinds;
use crate::api::kueue::PodSet;
use crate::api::{Object, Uid, Workload, keys};
use crate::state::PodRef;
use crate::state::pods::count;

/// The index of a set for each, of its size if one has room. In one set they would be charged beside all the others.
pub fn sort_unmarked(kinds: &Kinds, workload: &Object<Workload>, live: &[&PodRef]) -> HashMap<Uid, usize> {
    let sets = &workload.body.spec.pod_sets;
    let is_in = |pod: &PodRef, set: Option<&str>| pod.meta.labels.get(keys::POD_SET) == set;
    let is_described = || workload.meta.controller.as_ref().and_then(|owner| kinds.of_owner(owner)).is_some();
    if sets.len() < 2 || !is_described() || !live.iter().any(|pod| is_in(pod, None)) {
        return HashMap::new();
    }
    let vacancies = |set: &PodSet| {
        let room = set.count.saturating_sub(count(live.iter().filter(|pod| is_in(pod, Some(&set.name)))));
        (room, set.template.get().map(|template| template.needs.resources.requests()))
    };
    let mut vacancies = Vec::from_iter(sets.iter().map(vacancies));
    let place = |pod: &&PodRef| {
        let own = pod.body.occupant.requests.filter(|name| name.as_str() != "pods");
        let open = vacancies.iter_mut().enumerate().filter(|(_, (room, _))| *room > 0);
        let (index, (room, _)) = open.min_by_key(|(_, (_, size))| size.as_ref() != Some(&own))?;
        *room -= 1;
        Some((pod.meta.uid.clone(), index))
    };
    live.iter().filter(|pod| is_in(pod, None)).filter_map(place).collect()
}
