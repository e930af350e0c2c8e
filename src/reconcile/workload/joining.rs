//! What keeps the pods of a growth with those that run: one template serves both, and so does one required domain.

use super::observed::Observed;
use crate::api::kueue::{Admission, PodSet};
use crate::api::{Workload, keys};
use crate::engine::placement::Labels;
use crate::engine::workload::Shape;
use crate::state::{Cache, Parked, growth};

pub fn restrict(cache: &Cache, observed: &Observed, shape: &mut Shape) -> Result<(), Parked> {
    let object = observed.object;
    shape.is_elastic = observed.owner.as_ref().is_some_and(|owner| owner.is_elastic);
    let Some(parent) = growth::parent(cache, object) else {
        let is_slice = object.meta.is_elastic() && !observed.is_ours() && object.body.status.reservation().is_none();
        let why = || format!("{} is only for Workloads that Muster makes", keys::ELASTIC);
        return if is_slice { Err(Parked::Invalid(why())) } else { Ok(()) };
    };
    let admission = parent.body.status.reservation().ok_or(Parked::Syncing)?;
    let (queue, local) = (&admission.cluster_queue, cache.local_queue_of(object));
    if local.is_some_and(|local| local.body.spec.cluster_queue != *queue) {
        return Err(Parked::Invalid(format!(
            "Its other pods run in ClusterQueue {queue}, where its LocalQueue no longer leads"
        )));
    }
    for (set, stored) in shape.pod_sets.iter_mut().zip(&parent.body.spec.pod_sets) {
        let flavors = admission.pod_set(&set.name).into_iter().flat_map(|admitted| &admitted.flavors);
        let kept =
            flavors.map(|(resource, flavor)| (set.name.clone(), resource.as_str().into(), flavor.as_str().into()));
        shape.kept_flavors.extend(kept);
        if admission.pod_set(&set.name).is_some_and(|admitted| admitted.count != Some(0)) {
            set.shared = Default::default();
        }
        set.placement.node_selector.extend(required_domain(cache, &parent.body, admission, stored).unwrap_or_default());
    }
    Ok(())
}

/// The labels of the one domain that a pod set must stay in, if it or its group has pods there.
fn required_domain(cache: &Cache, parent: &Workload, admission: &Admission, set: &PodSet) -> Option<Labels> {
    let request = set.topology_request.as_ref()?;
    let (level, group) = (request.required.as_ref()?, request.pod_set_group_name.as_ref());
    let is_with = |other: &&PodSet| {
        let theirs = other.topology_request.as_ref().and_then(|it| it.pod_set_group_name.as_ref());
        other.name == set.name || (group.is_some() && theirs == group)
    };
    let mut admitted = parent.spec.pod_sets.iter().filter(is_with).filter_map(|it| admission.pod_set(&it.name));
    let placed = admitted.find(|it| it.count != Some(0) && it.topology_assignment.is_some())?;
    let domains = placed.topology_assignment.as_ref()?.to_engine().ok()?;
    let node = domains.entries.iter().find_map(|entry| {
        let wanted = Labels::from_iter(domains.levels.iter().cloned().zip(entry.values.iter().cloned()));
        cache.nodes.all().find(|node| node.body.0.labels.include(&wanted))
    })?;
    let mut flavors = placed.flavors.values().filter_map(|name| cache.flavors.named(name));
    let topology = flavors.find_map(|flavor| cache.topologies.named(flavor.body.spec.topology_name.as_ref()?))?;
    let levels = topology.body.spec.to_engine();
    let path = &levels[..=levels.iter().position(|known| known == level)?];
    path.iter().map(|level| Some((level.clone(), node.body.0.labels.get(level)?.clone()))).collect()
}
