//! Work in a topology: how it asks for one, and which of its places have pods.

use muster::engine::placement::{Bound, Flavor, HOSTNAME, NodeSpec, Placeable, Request, Slice};
use muster::engine::workload::{Assignment, Stage};

use super::{Cluster, Holding, Job, Queue, labels, node};

pub const RACK: &str = "rack";

/// A pod on a node of the domain that it was sent to.
#[derive(Clone)]
pub struct Seat {
    pub pod_set: usize,
    pub domain: Vec<String>,
    pub pod: Bound,
}

/// A node's rack is the first letter of its name.
pub fn racked(name: &str, cpu: i64) -> NodeSpec {
    NodeSpec { labels: labels(&format!("{RACK}={} {HOSTNAME}={name}", &name[..1])).into(), ..node(cpu) }
}

pub fn in_racks(node_labels: &str) -> Flavor {
    Flavor { node_labels: labels(node_labels), topology: Some("racks".into()), ..Flavor::default() }
}

/// The domain of each pod, by pod set and rank.
pub fn by_rank(assignment: &Assignment) -> Vec<String> {
    let entries = assignment.0.iter().flat_map(|grant| &grant.domains).flat_map(|domains| &domains.entries);
    entries.flat_map(|entry| vec![entry.values.join("/"); entry.count as usize]).collect()
}

impl Cluster {
    /// With these nodes of so many CPUs, and a topology of racks and hosts that no flavor has yet.
    pub fn on(queues: impl IntoIterator<Item = Queue>, nodes: &str, cpu: i64) -> Self {
        let mut cluster = Self::new(queues);
        cluster.set_levels(&[RACK, HOSTNAME]);
        nodes.split(' ').for_each(|name| cluster.set_node(name, Some(racked(name, cpu))));
        cluster
    }

    /// The same with that topology in the default flavor.
    pub fn placing(queues: impl IntoIterator<Item = Queue>, nodes: &str, cpu: i64) -> Self {
        let mut cluster = Self::on(queues, nodes, cpu);
        cluster.set_flavor("default", Some(in_racks("")));
        cluster
    }

    pub fn set_levels(&mut self, levels: &[&str]) {
        self.world.levels = levels.iter().map(|level| (*level).into()).collect();
        self.engine.set_topology("racks", Some(self.world.levels.clone()));
    }

    pub fn domains(&self, name: &str) -> String {
        by_rank(&self.holding(name).assignment).join(" ")
    }
}

impl Holding {
    pub fn is_placed(&self) -> bool {
        self.assignment.0.iter().any(|grant| grant.domains.is_some())
    }

    /// Its pods that are still to come to nodes.
    pub fn to_come(&self) -> Assignment {
        let mut left = self.assignment.clone();
        for (pod_set, grant) in left.0.iter_mut().enumerate() {
            let Some(domains) = &mut grant.domains else {
                grant.count *= u32::from(self.is_arriving());
                continue;
            };
            domains.entries.iter_mut().for_each(|it| it.vacant = it.count * u32::from(self.stage == Stage::Running));
            for seat in self.seats.iter().filter(|seat| seat.pod_set == pod_set) {
                let own = domains.entries.iter_mut().find(|entry| entry.values == seat.domain && entry.vacant > 0);
                own.into_iter().for_each(|entry| entry.vacant -= 1);
            }
            grant.count = domains.entries.iter().map(|entry| entry.vacant).sum();
        }
        left
    }
}

impl Job {
    /// Changes what its last pod set asks of a topology.
    pub fn wishing(mut self, edit: impl FnOnce(&mut Request)) -> Self {
        let last = self.shape.pod_sets.len() - 1;
        let set = &self.shape.pod_sets[last];
        let mut request = set.topology.as_ref().map(|it| it.request.clone()).unwrap_or_default();
        edit(&mut request);
        request.is_stated |= request.level.is_some() || !request.slices.is_empty();
        self.shape.pod_sets[last].topology =
            Some(Placeable { request, occupant: self.occupant(set).into(), is_marked: false }.into());
        self
    }

    /// It asks for nothing, in a queue with a topology.
    pub fn packed(self) -> Self {
        self.wishing(|_| {})
    }

    pub fn in_one(self, level: &str) -> Self {
        self.wishing(|request| (request.level, request.is_required) = (Some(level.into()), true))
    }

    pub fn sliced(self, size: u32, level: &str) -> Self {
        self.wishing(|request| request.slices.push(Slice { level: level.into(), size }))
    }

    /// Its last pod set selects this node.
    pub fn on(mut self, host: &str) -> Self {
        self.shape.pod_sets.last_mut().unwrap().placement.node_selector = labels(&format!("{HOSTNAME}={host}"));
        self
    }
}
