//! The reservation of work that was running before it had a Workload. It is what the pods use, and may be past the quota.

use super::observed::Observed;
use super::shape::shape;
use crate::api::kueue::{ClusterQueue, ResourceFlavor};
use crate::api::{Object, Workload};
use crate::engine::placement::NodeLabels;
use crate::engine::workload::{Assignment, Grant, PodSet};
use crate::state::admission::is_adopting;
use crate::state::pods::count;
use crate::state::records::Admit;
use crate::state::{Parked, State};

/// `None` unless it is being adopted and has no admission yet.
pub fn admission(state: &State, object: &Object<Workload>) -> Option<Result<Admit, Parked>> {
    let record = is_adopting(object).then(|| state.records.of_workload(&object.meta))??;
    let observed = Observed::new(state, object);
    let refused = record.parked_by_refusal(state.now).map(|(_, parked)| parked);
    (record.admit.is_none() && observed.is_ours() && !observed.is_over())
        .then(|| refused.map_or_else(|| reservation(state, &observed), Err))
}

fn reservation(state: &State, observed: &Observed) -> Result<Admit, Parked> {
    let (shape, queue) = (shape(state, observed)?, cluster_queue(state, observed)?);
    let grant = |(index, set): (usize, &PodSet)| {
        let node = observed.pods_of(index).find_map(|pod| state.cache.nodes.named(pod.body.node.as_ref()?));
        let labels =
            &node.map_or_else(|| set.placement.node_selector.clone().into(), |node| node.body.0.labels.clone());
        let flavors = queue.body.spec.resource_groups.iter().flat_map(|group| {
            let offered = group.flavors.iter().map(|flavor| flavor.name.as_str());
            // Of equals, `max_by_key` takes the last.
            let best = offered.rev().max_by_key(|name| likeness(state.cache.flavors.named(name)?, labels));
            let covered = group.covered_resources.iter().map(|name| name.as_str().into());
            covered.filter(|name| set.need(name, 1).is_some()).filter_map(move |name| Some((name, best?.into())))
        });
        // The further pods of elastic work have not run, and must win their quota.
        let count = if shape.is_elastic { set.count.min(count(observed.pods_of(index))) } else { set.count };
        Grant { count, flavors: flavors.collect(), ..Grant::default() }
    };
    Ok(Admit {
        queue: Some((*queue.meta.name).into()),
        assignment: Assignment(shape.pod_sets.iter().enumerate().map(grant).collect()),
        shape: shape.into(),
        in_waves: None,
        generation: observed.object.meta.generation,
        at: state.now,
    })
}

/// How many labels a flavor asks for, if these include them all.
fn likeness(flavor: &Object<ResourceFlavor>, labels: &NodeLabels) -> Option<usize> {
    let wanted = &flavor.body.spec.node_labels;
    labels.include(wanted).then_some(wanted.len())
}

/// That of its LocalQueue. The labels on its pods name one too, but their tenant can write those.
fn cluster_queue<'a>(state: &'a State, observed: &Observed) -> Result<&'a Object<ClusterQueue>, Parked> {
    let (object, cache) = (observed.object, &state.cache);
    let name = &object.body.spec.queue_name;
    let local = cache.local_queues.get(&object.meta.key().sibling(name));
    let name = &local.ok_or_else(|| Parked::LocalQueueMissing(name.clone()))?.body.spec.cluster_queue;
    let found = cache.cluster_queues.named(name).map(|queue| &**queue);
    found.ok_or_else(|| Parked::Invalid(format!("It runs uncharged, because ClusterQueue {name} does not exist")))
}
