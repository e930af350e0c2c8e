//! The pods that a search is to find nodes for.

use std::sync::Arc;

use super::constraints::{Flavor, Labels, Placement};
use super::node::{Node, NodeSpec};
use super::occupant::Occupant;
use super::topology::Slice;
use crate::engine::units::Time;

/// Pods of one pod set, with the flavors that they got.
#[derive(Clone)]
pub struct Unplaced<'a> {
    /// What its pods on nodes are marked with.
    pub pod_set: usize,
    pub count: u32,
    pub occupant: &'a Arc<Occupant>,
    pub placement: &'a Placement,
    pub flavors: Vec<&'a Flavor>,
    /// Without one, the scheduler chooses their nodes, and the search only shows that it can.
    pub site: Option<Site<'a>>,
    /// They keep off the nodes whose maintenance starts by then.
    pub avoids: Option<Time>,
}

/// The topology that pods are placed in, and what they ask of it.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// Those of the flavor that has the topology.
    pub labels: &'a Labels,
    pub levels: &'a [String],
    pub level: Option<&'a str>,
    pub is_required: bool,
    pub slices: &'a [Slice],
    pub group: Option<&'a str>,
    /// A domain of the layout that theirs must contain.
    pub anchor: Option<usize>,
}

impl Site<'_> {
    /// Whether the two are of one group.
    pub fn is_with(&self, other: &Site) -> bool {
        self.group.is_some() && (self.group, self.labels, self.levels) == (other.group, other.labels, other.levels)
    }
}

impl Unplaced<'_> {
    pub fn may_use(&self, node: &Node) -> bool {
        let spec = node.spec.as_ref().filter(|spec| self.site.is_none() || spec.is_usable());
        spec.is_some_and(|spec| !self.would_outstay(spec) && spec.takes(self.placement, &self.flavors))
    }

    pub fn would_outstay(&self, node: &NodeSpec) -> bool {
        node.maintenance.is_some_and(|window| Some(window.start) <= self.avoids)
    }

    /// The size of its widest slices.
    pub fn unit(&self) -> u32 {
        self.site.and_then(|site| site.slices.first()).map_or(1, |slice| slice.size)
    }
}
