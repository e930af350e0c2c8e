//! The gauges of placement: how many domains of each level are free, and how much is free in all.

use super::gauges::Gauges;
use super::registries::{Registries, labels};
use crate::engine::explain::{Map, MappedNode};
use crate::engine::units::{FlavorName, Resources};
use crate::state::State;

/// Whether new work could have all of it. Every node has some pods of the system, so those count only for its devices.
pub fn is_free(node: &MappedNode) -> bool {
    let mut devices = node.allocatable.iter().filter(|(name, _)| name.as_str().contains('/'));
    node.is_usable && node.holders.is_empty() && devices.all(|(name, all)| node.free.get(name) >= all)
}

const NODES_AT_ONCE: usize = 200;

pub struct Domains {
    flavors: Vec<FlavorName>,
    /// What has been read of the last of those.
    parts: Vec<Map>,
    read: Vec<Vec<Map>>,
}

impl Domains {
    pub fn of(state: &State) -> Self {
        let flavors = state.cache.flavors.all().filter(|flavor| flavor.body.spec.topology_name.is_some());
        Self {
            flavors: flavors.map(|flavor| (*flavor.meta.name).into()).collect(),
            parts: Vec::new(),
            read: Vec::new(),
        }
    }

    /// Reads some more nodes, and returns whether a flavor was left to read.
    pub fn advance(&mut self, state: &State) -> bool {
        let Some(flavor) = self.flavors.last() else { return false };
        let from = self.parts.len() * NODES_AT_ONCE;
        let part = state.engine.map(flavor, from..from + NODES_AT_ONCE);
        // Its Topology can be edited between two parts.
        let part = part.filter(|part| self.parts.first().is_none_or(|first| first.levels == part.levels));
        let is_last = part.as_ref().is_none_or(|part| part.nodes.is_empty());
        self.parts.extend(part);
        if is_last {
            self.flavors.pop();
            self.read.push(std::mem::take(&mut self.parts));
        }
        true
    }

    pub fn register(self, to: &mut Registries) {
        let join = |mut whole: Map, part: Map| {
            whole.nodes.extend(part.nodes);
            whole
        };
        register(self.read.into_iter().filter_map(|parts| parts.into_iter().reduce(join)), to);
    }
}

fn register(maps: impl Iterator<Item = Map>, to: &mut Registries) {
    let domains = Gauges::new(to.muster(), "topology_domains", "Domains that are wholly free, in use or unusable");
    let room =
        Gauges::new(to.muster(), "topology_free_resources", "What the usable nodes of a flavor have free together");
    for map in maps {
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
                domains.set(labels([flavor, ("level", level), ("state", word)]), count as f64);
            }
        }
        let mut free = Resources::default();
        map.nodes.iter().for_each(|node| free.add(&node.free.times(node.is_usable.into())));
        free.iter()
            .for_each(|(name, amount)| room.set(labels([flavor, ("resource", name.as_str())]), amount.as_units()));
    }
}
