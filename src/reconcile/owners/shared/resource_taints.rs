//! The taints that are named after an extended resource, which the API server may let its users past.

use crate::engine::placement::Toleration;
use crate::engine::requests::PodResources;
use crate::state::Cache;

const EFFECT: &str = "NoSchedule";

fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

/// What the plugin adds to a pod with these resources, if it is on.
pub fn tolerations(cache: &Cache, pod: &PodResources) -> Vec<Toleration> {
    let containers = pod.containers.iter().filter(|_| cache.tolerates_resource_taints);
    let names = containers.flat_map(|container| container.resources.requests.iter()).map(|(name, _)| name.as_str());
    let toleration = |name: &str| Toleration { key: name.into(), value: None, effect: EFFECT.into() };
    names.filter(|name| is_extended(name)).map(toleration).collect()
}

/// Whether any node or flavor has a taint that could be named after a resource.
pub fn exist(cache: &Cache) -> bool {
    let on_nodes = cache.nodes.all().flat_map(|node| &node.body.0.taints).map(|taint| &taint.key);
    let on_flavors = cache.flavors.all().flat_map(|flavor| &flavor.body.spec.node_taints).map(|taint| &taint.key);
    on_nodes.chain(on_flavors).any(|key| is_extended(key))
}
