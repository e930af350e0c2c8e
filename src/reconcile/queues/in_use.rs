//! Keeps flavors, topologies and admission checks while something uses them.

use crate::api::Object;
use crate::api::kueue::{AdmissionCheck, ResourceFlavor, Topology};
use crate::reconcile::Step;
use crate::reconcile::finalizers::keep;
use crate::state::{Cache, State};

/// Work that holds quota in a flavor needs its node labels for each pod that is still to start.
pub fn flavor(state: &State, flavor: &Object<ResourceFlavor>) -> Option<Step> {
    keep(flavor, || {
        let mut named = state.cache.cluster_queues.all().flat_map(|queue| queue.body.spec.flavors());
        named.any(|named| named.name == *flavor.meta.name) || state.totals.uses(&flavor.meta.name)
    })
}

pub fn topology(cache: &Cache, topology: &Object<Topology>) -> Option<Step> {
    keep(topology, || cache.flavors.all().any(|it| it.body.spec.topology_name.as_deref() == Some(&*topology.meta.name)))
}

pub fn admission_check(cache: &Cache, check: &Object<AdmissionCheck>) -> Option<Step> {
    keep(check, || {
        cache.cluster_queues.all().flat_map(|queue| queue.body.spec.checks()).any(|rule| rule.name == *check.meta.name)
    })
}
