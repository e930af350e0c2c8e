//! The tree of domains that a topology makes of some nodes. Without a topology it is a root with all nodes below it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::constraints::{Flavor, Labels, Placement};
use super::node::{Node, times};
use super::topology::{Domains, ends_in_hosts};
use super::unplaced::Unplaced;
use crate::engine::units::{Amount, ResourceName, Resources, Time};

pub const ROOT: usize = 0;

#[derive(Debug)]
pub struct Domain {
    pub parent: usize,
    pub depth: usize,
    pub children: Range<usize>,
    /// The first of its nodes. A leaf has no other.
    pub node: usize,
}

#[derive(Debug)]
pub struct Layout {
    pub labels: Labels,
    pub levels: Vec<String>,
    /// By depth, and then by path. The leaves are the nodes, which are also the last level if that is the hostname.
    pub domains: Vec<Domain>,
    depths: Vec<Range<usize>>,
    /// By node.
    leaves: Vec<Option<usize>>,
    /// The domains of the last level, by the values that an assignment has for them.
    named: HashMap<Vec<String>, usize>,
    /// Nodes that share a hostname are left out, since no selector could choose between them. These are the first two.
    pub twins: Option<[String; 3]>,
}

impl Layout {
    pub(super) fn new(nodes: &[Node], labels: &Labels, levels: &[String]) -> Self {
        let path_of = |node: &'_ Node| -> Option<Vec<String>> {
            let own = &node.spec.as_ref()?.labels;
            own.include(labels).then(|| levels.iter().map(|level| own.get(level).cloned()).collect())?
        };
        let mut rows = Vec::from_iter(nodes.iter().enumerate().filter_map(|(at, node)| Some((path_of(node)?, at))));
        rows.sort_unstable();
        let (ends_in_hosts, mut twins) = (ends_in_hosts(levels), None);
        if ends_in_hosts {
            let mut hosts: HashMap<String, Vec<usize>> = HashMap::new();
            rows.iter().for_each(|(path, at)| hosts.entry(path[levels.len() - 1].clone()).or_default().push(*at));
            rows.retain(|(path, _)| hosts[&path[levels.len() - 1]].len() == 1);
            let first = hosts.into_iter().filter(|(_, all)| all.len() > 1).min();
            twins = first.map(|(host, all)| [nodes[all[0]].name.to_string(), nodes[all[1]].name.to_string(), host]);
        }

        let mut domains = vec![Domain { parent: ROOT, depth: 0, children: 0..0, node: 0 }];
        let (mut below, mut depths) = (vec![&rows[..]], Vec::from_iter(std::iter::once(0..1)));
        for depth in 1..=levels.len() + usize::from(!ends_in_hosts) {
            let start = domains.len();
            for parent in depths[depth - 1].clone() {
                let first = domains.len();
                for part in below[parent].chunk_by(|a, b| depth <= levels.len() && a.0[depth - 1] == b.0[depth - 1]) {
                    domains.push(Domain { parent, depth, children: 0..0, node: part[0].1 });
                    below.push(part);
                }
                domains[parent].children = first..domains.len();
            }
            depths.push(start..domains.len());
        }

        let (mut leaves, skipped) = (vec![None; nodes.len()], if ends_in_hosts { levels.len() - 1 } else { 0 });
        depths[depths.len() - 1].clone().for_each(|leaf| leaves[domains[leaf].node] = Some(leaf));
        let last = depths[levels.len()].clone().filter(|domain| *domain != ROOT);
        let named = last.map(|domain| (below[domain][0].0[skipped..].to_vec(), domain)).collect();
        Self { labels: labels.clone(), levels: levels.to_vec(), domains, depths, leaves, named, twins }
    }

    /// No level stands for the root.
    pub fn depth_of(&self, level: Option<&str>) -> usize {
        self.levels.iter().position(|known| Some(known.as_str()) == level).map_or(0, |at| at + 1)
    }

    pub fn at_depth(&self, depth: usize) -> Range<usize> {
        self.depths[depth].clone()
    }

    pub fn leaf_depth(&self) -> usize {
        self.depths.len() - 1
    }

    pub fn leaf(&self, node: usize) -> Option<usize> {
        *self.leaves.get(node)?
    }

    /// A domain that is no deeper is its own.
    pub fn ancestor(&self, mut domain: usize, depth: usize) -> usize {
        while self.domains[domain].depth > depth {
            domain = self.domains[domain].parent;
        }
        domain
    }

    pub fn nodes_in(&self, domain: usize) -> impl Iterator<Item = usize> {
        let mut span = domain..domain + 1;
        while !span.is_empty() && self.domains[span.start].depth < self.leaf_depth() {
            span = self.domains[span.start].children.start..self.domains[span.end - 1].children.end;
        }
        span.map(|leaf| self.domains[leaf].node)
    }

    /// The levels by which an assignment names a domain. A hostname says it all.
    pub fn naming_levels(&self) -> &[String] {
        &self.levels[if ends_in_hosts(&self.levels) { self.levels.len() - 1 } else { 0 }..]
    }

    /// The domain of an entry of an assignment, which may have more levels than it takes.
    pub fn find(&self, domains: &Domains, values: &[String]) -> Option<usize> {
        let skipped = domains.levels.strip_suffix(self.naming_levels())?.len();
        self.named.get(values.get(skipped..)?).copied()
    }
}

/// An amount on one node, cut so that no sum over nodes overflows.
pub fn summable(millis: i128) -> u64 {
    millis.clamp(0, 1 << 40) as u64
}

/// One sort of pod in one layout.
#[derive(Debug)]
pub struct Class {
    requests: Resources,
    placement: Placement,
    flavors: Vec<Flavor>,
    avoids: Option<Time>,
    /// Whether two of them cannot share a node.
    pub is_solitary: bool,
    pub layout: Arc<Layout>,
    /// By domain, how many would fit if nothing else ran.
    pub most: Vec<u64>,
    /// The extended resource that it requests. Its use tells a begun node better than that of CPUs, which daemons have too.
    pub device: Option<ResourceName>,
    /// By domain, how much there is of that on the nodes that would take it, or else `most`.
    pub whole: Vec<u64>,
}

impl Class {
    pub fn new(nodes: &[Node], set: &Unplaced, layout: Arc<Layout>) -> Self {
        let (requests, is_solitary) = (set.occupant.requests.clone(), set.occupant.clashes_with(set.occupant));
        let device = requests
            .iter()
            .find(|(name, need)| *need > Amount::ZERO && name.as_str().contains('/'))
            .map(|(name, _)| name.clone());
        let (mut most, mut whole) = (vec![0; layout.domains.len()], vec![0; layout.domains.len()]);
        for (at, domain) in layout.domains.iter().enumerate().skip(1).rev() {
            let node = Some(&nodes[domain.node]).filter(|node| domain.children.is_empty() && set.may_use(node));
            if let Some(spec) = node.and_then(|node| node.spec.as_ref()) {
                let fit = times(&requests, |name| spec.allocatable.get(name));
                most[at] = if is_solitary { fit.min(1) } else { fit }.into();
                whole[at] = device
                    .as_ref()
                    .filter(|_| fit > 0)
                    .map_or(most[at], |name| summable(spec.allocatable.get(name).millis()));
            }
            most[domain.parent] += most[at];
            whole[domain.parent] += whole[at];
        }
        let flavors = set.flavors.iter().copied().cloned().collect();
        let (placement, avoids) = (set.placement.clone(), set.avoids);
        Self { requests, placement, flavors, avoids, is_solitary, layout, most, device, whole }
    }

    pub fn is_for(&self, set: &Unplaced, layout: &Arc<Layout>) -> bool {
        Arc::ptr_eq(&self.layout, layout)
            && (&self.requests, &self.placement, self.avoids) == (&set.occupant.requests, set.placement, set.avoids)
            && self.flavors.iter().eq(set.flavors.iter().copied())
            && self.is_solitary == set.occupant.clashes_with(set.occupant)
    }
}
