//! The gauges of placement: how many domains of each level are free, and how much is free in all.

use super::gauges::Gauges;
use super::registries::{Registries, labels};
use crate::engine::explain::MappedNode;
use crate::engine::units::Resources;
use crate::state::State;

/// Whether new work could have all of it. Every node has some pods of the system, so those count only for its devices.
pub fn is_free(node: &MappedNode) -> bool {
    let mut devices = node.allocatable.iter().filter(|(name, _)| name.as_str().contains('/'));
    node.is_usable && node.holders.is_empty() && devices.all(|(name, all)| node.free.get(name) >= all)
}

pub fn register(state: &State, to: &mut Registries) {
    let domains = Gauges::new(to.muster(), "topology_domains", "Domains that are wholly free, in use or unusable");
    let room =
        Gauges::new(to.muster(), "topology_free_resources", "What the usable nodes of a flavor have free together");
    for map in state.engine.maps() {
        let flavor = ("flavor", map.flavor.as_str());
        for (depth, level) in map.levels.iter().enumerate() {
            let states = map.nodes.chunk_by(|a, b| a.path[..=depth] == b.path[..=depth]).map(|nodes| match nodes {
                nodes if nodes.iter().all(is_free) => "free",
                nodes if nodes.iter().any(|node| node.is_usable) => "used",
                _ => "unusable",
            });
            let states = Vec::from_iter(states);
            for word in ["free", "used", "unusable"] {
                let count = states.iter().filter(|it| **it == word).count();
                domains.set(&labels([flavor, ("level", level), ("state", word)]), count as f64);
            }
        }
        let mut free = Resources::default();
        map.nodes.iter().for_each(|node| free.add(&node.free.times(node.is_usable.into())));
        free.iter()
            .for_each(|(name, amount)| room.set(&labels([flavor, ("resource", name.as_str())]), amount.as_units()));
    }
}
