//! Chooses nodes as kube-scheduler does with its default profile: the least allocated and best balanced in CPU and
//! memory. It does not weigh devices, and knows nothing of the engine's claims.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};

use crate::engine::placement::{Flavor, NodeSpec, Placement, Taint};
use crate::engine::units::{FlavorName, NodeName, Resources};
use crate::engine::workload::Grant;

/// What it weighs, and what it takes a pod to use that requests none.
const WEIGHED: [(&str, f64); 2] = [("cpu", 0.1), ("memory", 200.0 * 1024.0 * 1024.0)];

pub struct Scheduler {
    /// By name.
    nodes: Vec<Node>,
    flavors: BTreeMap<FlavorName, Flavor>,
    /// The nodes that take each sort of pod.
    takers: HashMap<(Placement, Vec<FlavorName>), Vec<usize>>,
}

struct Node {
    name: NodeName,
    spec: NodeSpec,
    free: Resources,
    pods: i32,
    /// For each of `WEIGHED`.
    offered: [f64; 2],
    loads: [Load; 2],
}

#[derive(Clone, Copy, Default)]
struct Load {
    requested: f64,
    /// How many pods request none.
    silent: i32,
}

fn weighed(resources: &Resources) -> [f64; 2] {
    WEIGHED.map(|(name, _)| resources.get(&name.into()).as_units())
}

impl Load {
    fn with(self, each: f64, pods: i32) -> Self {
        let silent = self.silent + if each == 0.0 { pods } else { 0 };
        Self { requested: self.requested + each * f64::from(pods), silent }
    }
}

impl Node {
    fn has_room(&self, requests: &Resources, pods: u32) -> bool {
        requests.iter().all(|(name, each)| each * pods <= self.free.get(name))
    }

    /// How well it would do with so many more pods. The real scheduler draws lots among equals, so here the node with
    /// fewer pods wins.
    fn score(&self, each: [f64; 2], pods: i32) -> (i64, Reverse<i32>) {
        let parts = [0, 1].map(|at| {
            let (load, offered) = (self.loads[at].with(each[at], pods), self.offered[at]);
            let assumed = load.requested + f64::from(load.silent) * WEIGHED[at].1;
            (offered > 0.0).then(|| [assumed, load.requested].map(|used| (used / offered).min(1.0)))
        });
        let score = match parts {
            [Some(cpu), Some(memory)] if each == [0.0; 2] => 2.0 - cpu[0].midpoint(memory[0]),
            [Some(cpu), Some(memory)] => 2.0 - cpu[0].midpoint(memory[0]) - (cpu[1] - memory[1]).abs() / 2.0,
            [Some(only), None] | [None, Some(only)] => 2.0 - only[0],
            [None, None] => 1.0,
        };
        ((score * 1e9).round() as i64, Reverse(self.pods + pods))
    }
}

impl Scheduler {
    pub fn new(nodes: BTreeMap<NodeName, NodeSpec>, flavors: BTreeMap<FlavorName, Flavor>) -> Self {
        let node = |(name, spec): (NodeName, NodeSpec)| {
            let (free, offered) = (spec.allocatable.clone(), weighed(&spec.allocatable));
            Node { name, spec, free, pods: 0, offered, loads: Default::default() }
        };
        Self { nodes: nodes.into_iter().map(node).collect(), flavors, takers: HashMap::new() }
    }

    pub fn find(&self, name: &NodeName) -> Option<usize> {
        self.nodes.binary_search_by(|node| node.name.cmp(name)).ok()
    }

    pub fn name(&self, node: usize) -> &NodeName {
        &self.nodes[node].name
    }

    pub fn spec(&self, node: usize) -> &NodeSpec {
        &self.nodes[node].spec
    }

    pub fn set_failed(&mut self, node: usize, has_failed: bool) {
        let taint =
            Taint { key: "node.kubernetes.io/unreachable".into(), value: String::new(), effect: "NoExecute".into() };
        let taints = &mut self.nodes[node].spec.taints;
        taints.retain(|other| *other != taint);
        taints.extend(has_failed.then_some(taint));
        self.takers.clear();
    }

    /// One pod comes, or with -1 goes.
    pub fn post(&mut self, node: usize, requests: &Resources, pods: i32) {
        let (node, each) = (&mut self.nodes[node], weighed(requests));
        if pods > 0 {
            node.free.subtract(requests)
        } else {
            node.free.add(requests)
        }
        (node.pods, node.loads) = (node.pods + pods, [0, 1].map(|at| node.loads[at].with(each[at], pods)));
    }

    pub fn have_room(&self, nodes: &[usize], requests: &Resources) -> bool {
        let mut sorted = nodes.to_vec();
        sorted.sort_unstable();
        sorted.chunk_by(usize::eq).all(|same| self.nodes[same[0]].has_room(requests, same.len() as u32))
    }

    /// A node for each pod of a grant, within its domains if it has any.
    pub fn spread(&mut self, placement: &Placement, requests: &Resources, grant: &Grant) -> Option<Vec<usize>> {
        let Self { nodes, flavors, takers } = self;
        let names = Vec::from_iter(grant.flavors.iter().map(|(_, name)| name.clone()));
        let takers = takers.entry((placement.clone(), names)).or_insert_with_key(|(_, names)| {
            let flavors = Vec::from_iter(names.iter().filter_map(|name| flavors.get(name)));
            (0..nodes.len()).filter(|at| nodes[*at].spec.takes(placement, &flavors)).collect()
        });
        let Some(domains) = &grant.domains else { return best(nodes, takers.iter(), requests, grant.count) };
        let mut counts: BTreeMap<&[String], u32> = BTreeMap::new();
        domains.entries.iter().for_each(|entry| *counts.entry(&entry.values).or_default() += entry.count);
        let each = counts.into_iter().map(|(values, count)| {
            let labels = || domains.levels.iter().zip(values);
            let is_in = |at: &&usize| labels().all(|(level, value)| nodes[**at].spec.labels.get(level) == Some(value));
            best(nodes, takers.iter().filter(is_in), requests, count)
        });
        Some(each.collect::<Option<Vec<_>>>()?.concat())
    }
}

/// One pod after another goes to the node that then scores highest.
fn best<'a>(
    nodes: &[Node],
    among: impl Iterator<Item = &'a usize>,
    requests: &Resources,
    count: u32,
) -> Option<Vec<usize>> {
    let each = weighed(requests);
    let offer = |at: usize, pods: u32| {
        nodes[at].has_room(requests, pods).then(|| (nodes[at].score(each, pods as i32), Reverse(at), pods))
    };
    let mut offers = BinaryHeap::from_iter(among.filter_map(|at| offer(*at, 1)));
    let take = |_| {
        let (_, Reverse(at), pods) = offers.pop()?;
        offers.extend(offer(at, pods + 1));
        Some(at)
    };
    (0..count).map(take).collect()
}
