//! Joins workloads to nodes: which of their pods must be placed, and where they are expected.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use super::books::{Booked, Books};
use super::config::Config;
use super::placement::{
    self, Clearing, Domains, FEW_STEPS, Flavor, Labels, NodeSpec, Nodes, Obstruction, PodsOnNode, STEPS, Site,
    Unplaced, ends_in_hosts,
};
use super::reason::Reason;
use super::units::{Amount, Book, FlavorName, NodeName, ResourceName, Resources, Time, WorkloadId};
use super::waiting::Waiting;
use super::workload::{Assignment, Grant, Shape};

pub static NO_LABELS: Labels = Labels::new();

/// The pods of a workload that must find room on today's nodes: those of a gang, and all on a flavor with a topology.
pub struct Gang<'a> {
    config: &'a Config,
    shape: &'a Shape,
    assignment: &'a Assignment,
    pub sets: Vec<Unplaced<'a>>,
    /// For each of those, its pod set.
    pub origins: Vec<usize>,
    /// Pods of its own that have their nodes, and are not booked.
    pub beside: Vec<PodsOnNode>,
    /// Whether a search for victims has left choices untried.
    pub gave_up: Cell<bool>,
    /// How many a search for its nodes may take.
    pub steps: usize,
}

fn flavors_of<'a>(config: &'a Config, grant: &'a Grant) -> impl Iterator<Item = &'a Flavor> {
    let mut names = Vec::from_iter(grant.flavors.iter().map(|(_, name)| name));
    names.dedup();
    names.into_iter().filter_map(|name| config.flavors.get(name))
}

/// Where a pod set is placed, if it has a flavor with a topology or was given domains. In a group, the flavor of one is
/// that of all.
pub fn site<'a>(config: &'a Config, shape: &'a Shape, assignment: &'a Assignment, index: usize) -> Option<Site<'a>> {
    let request = &shape.pod_sets[index].topology.as_ref()?.request;
    let sets = shape.pod_sets.iter().zip(&assignment.0).enumerate();
    let group = sets
        .filter(|(at, (set, _))| *at == index || (request.group.is_some() && set.group() == request.group.as_deref()));
    let mut flavors = group.flat_map(|(_, (set, grant))| flavors_of(config, grant).map(move |flavor| (set, flavor)));
    let known = flavors.find_map(|(set, flavor)| {
        let selects = |(key, value)| set.placement.node_selector.get(key) == Some(value);
        let is_edited = set.is_marked() && !flavor.node_labels.iter().all(selects);
        Some((if is_edited { &NO_LABELS } else { &flavor.node_labels }, config.levels(flavor)?))
    });
    let given = assignment.0[index].domains.as_ref().map(|it| &it.levels[..]).filter(|levels| !levels.is_empty());
    let (labels, levels) = known.or(given.map(|levels| (&NO_LABELS, levels)))?;
    let (level, group) = (request.level.as_deref(), request.group.as_deref());
    Some(Site { labels, levels, level, is_required: request.is_required, slices: &request.slices, group, anchor: None })
}

impl<'a> Gang<'a> {
    /// For work that waits. Pods on a flavor that an autoscaler answers for are left out.
    pub fn new(config: &'a Config, provisioned: &[FlavorName], shape: &'a Shape, assignment: &'a Assignment) -> Self {
        let end = shape.lasts.map_or(Time::NEVER, |lasts| config.windows.now + lasts);
        Self::build(config, provisioned, shape, assignment, |grant| !grant.has_any(provisioned)).ending(end)
    }

    /// The pods of released work that are not bound yet.
    pub fn of(config: &'a Config, waiting: &Waiting, work: &'a Booked) -> Option<Self> {
        let (shape, assignment) = work.unbound.as_ref()?;
        let gang = Self::released(config, &waiting.queues[&work.charge.queue].spec.provisioned, shape, assignment);
        Some(gang.ending(work.run.leaves_by.unwrap_or(Time::NEVER)))
    }

    /// Keeps it off the nodes that are due before then, where it is the engine that chooses them.
    fn ending(mut self, end: Time) -> Self {
        let steered = self.sets.iter_mut().filter(|set| set.site.is_some_and(|site| ends_in_hosts(site.levels)));
        steered.for_each(|set| set.avoids = self.config.windows.last_before(end));
        self
    }

    /// How many nodes a set keeps off for their maintenance, and when the first of them is due.
    fn due(&self, nodes: &Nodes, set: &Unplaced) -> Option<(NonZeroUsize, Time)> {
        let layout = set.avoids.map(|_| nodes.layout_of(set))?;
        let own =
            self.config.windows.all().filter(|(node, _)| nodes.find(node).and_then(|at| layout.leaf(at)).is_some());
        let starts = Vec::from_iter(own.map(|(_, window)| window.start).filter(|start| Some(*start) <= set.avoids));
        Some((starts.len().try_into().ok()?, *starts.iter().min()?))
    }

    pub fn released(
        config: &'a Config,
        provisioned: &[FlavorName],
        shape: &'a Shape,
        assignment: &'a Assignment,
    ) -> Self {
        Self::build(config, provisioned, shape, assignment, |grant| grant.domains.is_some())
    }

    fn build(
        config: &'a Config,
        provisioned: &[FlavorName],
        shape: &'a Shape,
        assignment: &'a Assignment,
        is_placed: impl Fn(&Grant) -> bool,
    ) -> Self {
        let granted = shape.pod_sets.iter().zip(&assignment.0).enumerate().filter(|(_, (_, grant))| grant.count > 0);
        let sets = Vec::from_iter(granted.filter_map(|(pod_set, (set, grant))| {
            let site = site(config, shape, assignment, pod_set).filter(|_| is_placed(grant));
            let occupant = site.and(set.topology.as_ref()).map(|it| &it.occupant).or(set.occupant.as_ref())?;
            let flavors = Vec::from_iter(flavors_of(config, grant).filter(|_| !set.is_marked()));
            let is_checked = site.is_some() || !(grant.has_any(provisioned) || flavors.iter().any(|it| it.autoscaled));
            is_checked.then_some(Unplaced {
                pod_set,
                count: grant.count,
                occupant,
                placement: &set.placement,
                flavors,
                site,
                avoids: None,
            })
        }));
        let origins = sets.iter().map(|set| set.pod_set).collect();
        Self { config, shape, assignment, sets, origins, beside: Vec::new(), gave_up: Cell::new(false), steps: STEPS }
    }

    /// The other pod sets of its group.
    pub fn partners(&self, pod_set: usize) -> impl Iterator<Item = usize> {
        let (sets, group) = (&self.shape.pod_sets, self.shape.pod_sets[pod_set].group());
        (0..sets.len()).filter(move |other| *other != pod_set && group.is_some() && sets[*other].group() == group)
    }

    pub fn has_topology(&self) -> bool {
        self.sets.iter().any(|set| set.site.is_some())
    }

    pub fn still_fits(&self, nodes: &Nodes, on_nodes: &[PodsOnNode]) -> bool {
        // Nodes can be relabelled.
        let is_in_its_domains = |set: &Unplaced| {
            let Some(domains) = self.assignment.0[set.pod_set].domains.as_ref().filter(|_| set.site.is_some()) else {
                return true;
            };
            let (layout, vacant) =
                (nodes.layout_as_assigned(set, domains), domains.entries.iter().filter(|entry| entry.vacant > 0));
            let found = BTreeSet::from_iter(vacant.filter_map(|entry| layout.find(domains, &entry.values)));
            let mut leaves =
                on_nodes.iter().filter(|pods| pods.pod_set == set.pod_set).map(|pods| layout.leaf(pods.node));
            leaves.all(|leaf| leaf.is_some_and(|leaf| found.contains(&layout.ancestor(leaf, layout.levels.len()))))
        };
        placement::still_fits(nodes, &self.sets, on_nodes) && self.sets.iter().all(is_in_its_domains)
    }

    /// Whether a short search finds it room in the settled book.
    pub fn soon_fits(&self, nodes: &Nodes) -> bool {
        let found = self.place_within(FEW_STEPS, nodes, &[Book::Settled], &[]);
        if matches!(&found, Err(Reason::Nodes { misfit, .. }) if misfit.gave_up) {
            self.gave_up.set(true);
        }
        found.is_ok()
    }

    pub fn place(&self, nodes: &Nodes, books: &[Book], before: &[PodsOnNode]) -> Result<Vec<PodsOnNode>, Reason> {
        self.place_within(self.steps, nodes, books, before)
    }

    fn place_within(
        &self,
        steps: usize,
        nodes: &Nodes,
        books: &[Book],
        before: &[PodsOnNode],
    ) -> Result<Vec<PodsOnNode>, Reason> {
        if self.sets.is_empty() {
            return Ok(Vec::new());
        }
        for (resource, need) in self.shape.min_resources.iter().filter(|_| self.beside.is_empty()) {
            let free = nodes.total_free(books, resource, |node| self.could_draw_on(node, resource));
            if need > free {
                return Err(Reason::MinResources { resource: resource.clone(), need, free });
            }
        }
        placement::pack(nodes, books, &self.sets, &self.beside, before, steps).map_err(|(at, at_most, mut misfit)| {
            let (set, grant) = (&self.shape.pod_sets[self.origins[at]], &self.assignment.0[self.origins[at]]);
            let mut flavors: Vec<FlavorName> = grant.flavors.iter().map(|(_, flavor)| flavor.clone()).collect();
            flavors.dedup();
            misfit.gave_up |= self.gave_up.get();
            misfit.due = self.due(nodes, &self.sets[at]);
            let (pod_set, each) = (set.name.clone(), set.node_requests().clone());
            Reason::Nodes { pod_set, count: self.sets[at].count, at_most, each, flavors, misfit }
        })
    }

    /// Whether a node counts towards `min_resources`. That stands for pods which do not exist yet, so their selectors and
    /// tolerations are unknown, and only the flavor and the state of the node are judged.
    fn could_draw_on(&self, node: &NodeSpec, resource: &ResourceName) -> bool {
        let granted = self.assignment.0.iter().flat_map(|grant| &grant.flavors).filter(|(name, _)| name == resource);
        let mut flavors = granted.filter_map(|(_, flavor)| self.config.flavors.get(flavor)).peekable();
        let has_labels = |flavor: &Flavor| node.labels.include(&flavor.node_labels);
        let tolerations = || self.sets.iter().flat_map(|set| &set.placement.tolerations);
        let mut states = node.taints.iter().filter(|taint| taint.key.starts_with("node.kubernetes.io/"));
        (flavors.peek().is_none() || flavors.any(has_labels)) && !states.any(|taint| taint.repels(tolerations()))
    }

    pub fn clearing(&self, nodes: &Nodes, all: &[Obstruction]) -> Clearing {
        Clearing::new(nodes, &self.sets, &self.beside, all)
    }

    /// Adds to the pods that have their domains those that the scheduler places, as far as there is room.
    pub fn place_others(
        mut self,
        nodes: &Nodes,
        mut placed: Vec<PodsOnNode>,
        before: &[PodsOnNode],
    ) -> Vec<PodsOnNode> {
        self.sets.retain(|set| set.site.is_none());
        if !self.sets.is_empty() {
            placed.extend(placement::pack_some(nodes, &[Book::Now], &self.sets, &placed, before));
        }
        placed
    }

    /// Whether the scheduler could go wrong if left to itself. With pods that are all alike, any order succeeds.
    fn needs_steering(&self) -> bool {
        self.sets.windows(2).any(|pair| {
            let [a, b] = [&pair[0], &pair[1]].map(|set| (&set.occupant.requests, set.placement, &set.flavors));
            a != b || pair.iter().any(|set| set.occupant.minds_neighbours())
        })
    }

    /// What its pods request together that go wherever the scheduler puts them, with their number.
    pub fn roaming(&self) -> Resources {
        let mut all = Resources::default();
        for (set, grant) in self.roaming_sets().map(|at| (&self.shape.pod_sets[at], &self.assignment.0[at])) {
            all.add(&set.node_requests().times(grant.count));
            all.add_to(&"pods".into(), Amount::units(grant.count.into()));
        }
        all
    }

    /// In a topology without hostnames, the scheduler still chooses within each domain.
    pub fn roaming_sets(&self) -> impl Iterator<Item = usize> {
        let is_placed = |at: usize| {
            self.sets.iter().any(|set| set.pod_set == at && set.site.is_some_and(|site| ends_in_hosts(site.levels)))
        };
        (0..self.assignment.0.len()).filter(move |at| self.assignment.0[*at].count > 0 && !is_placed(*at))
    }

    /// Whether the scheduler could put pods of this set on a node.
    pub fn could_land_on(&self, at: usize, node: &NodeSpec) -> bool {
        let flavors = Vec::from_iter(flavors_of(self.config, &self.assignment.0[at]));
        let is_in = |Domains { levels, entries }: &Domains| {
            let own = || levels.iter().map(|level| node.labels.get(level));
            entries.is_empty() || entries.iter().any(|entry| entry.values.iter().map(Some).eq(own()))
        };
        node.takes(&self.shape.pod_sets[at].placement, &flavors)
            && self.assignment.0[at].domains.as_ref().is_none_or(is_in)
    }

    /// Whether it keeps a place wherever the pods of `other` land, and with them those that request `landing` together.
    /// Its own are in the settled book, `on_nodes`.
    pub fn keeps_place_beside(
        mut self,
        nodes: &Nodes,
        on_nodes: &[PodsOnNode],
        other: &Gang,
        landing: &Resources,
    ) -> bool {
        let mut all = other.roaming();
        all.add(landing);
        let repels = other.sets.iter().any(|set| set.site.is_none() && !set.occupant.anti_affinity.is_empty());
        let is_at_risk = |pods: &PodsOnNode| {
            let node = nodes.get(pods.node);
            let mut asked = pods.occupant.requests.iter().filter(|(_, need)| *need > Amount::ZERO);
            let lands = |spec: &NodeSpec, at: usize| {
                spec.allocatable.covers(other.shape.pod_sets[at].node_requests()) && other.could_land_on(at, spec)
            };
            (repels
                || pods.occupant.minds_neighbours()
                || asked.any(|(name, _)| all.get(name) > node.free(Book::Settled, name)))
                && node.spec.iter().any(|spec| other.roaming_sets().any(|at| lands(spec, at)))
        };
        if !on_nodes.iter().any(is_at_risk) {
            return true;
        }
        // A pod displaces at most one more than those whose room it fills, and each of them takes a slice along.
        for set in &mut self.sets {
            let parts = set.occupant.requests.iter().filter(|(_, need)| *need > Amount::ZERO);
            let lost: i128 = parts.map(|(name, need)| all.get(name).millis() / need.millis()).sum();
            let whole_nodes = all.get(&"pods".into()).millis() / 1000 * i128::from(nodes.most_on_a_node(set));
            let lost = if repels || set.occupant.minds_neighbours() { whole_nodes } else { lost.min(whole_nodes) };
            set.count = u32::try_from(lost).unwrap_or(u32::MAX).saturating_mul(set.unit());
            let first = on_nodes.iter().find(|pods| pods.pod_set == set.pod_set);
            let anchor = first.and_then(|pods| nodes.layout_of(set).leaf(pods.node));
            set.site.iter_mut().for_each(|site| site.anchor = anchor);
        }
        placement::pack(nodes, &[Book::Settled], &self.sets, &[], &[], FEW_STEPS).is_ok()
    }
}

/// Writes into each grant where its pods are expected, and in which domains. One on a flavor that an admission check
/// finds nodes for has none yet.
pub fn name_nodes(config: &Config, nodes: &Nodes, shape: &Shape, on_nodes: &[PodsOnNode], assignment: &mut Assignment) {
    for index in 0..assignment.0.len() {
        let own = || on_nodes.iter().filter(|pods| pods.pod_set == index);
        let site = site(config, shape, assignment, index).filter(|_| assignment.0[index].count > 0);
        let domains = site.map(|site| {
            let levels = nodes.layout(site.labels, site.levels).naming_levels().to_vec();
            let mut domains = Domains { levels, entries: Vec::new() };
            own().for_each(|pods| domains.push(&nodes.values(pods.node, &domains.levels), pods.count, pods.count));
            domains
        });
        let grant = &mut assignment.0[index];
        (grant.nodes, grant.domains) = (own().map(|pods| (nodes.name(pods).clone(), pods.count)).collect(), domains);
    }
}

/// The way back, for the nodes that are known.
pub fn on_named_nodes(gang: &Gang, nodes: &Nodes) -> Vec<PodsOnNode> {
    let each = gang.sets.iter().flat_map(|&Unplaced { pod_set, occupant, .. }| {
        gang.assignment.0[pod_set].nodes.iter().filter_map(move |(name, count)| {
            Some(PodsOnNode { node: nodes.find(name)?, pod_set, count: *count, occupant: occupant.clone() })
        })
    });
    each.collect()
}

pub fn pins<'a>(
    config: &Config,
    waiting: &Waiting,
    books: &'a Books,
    id: WorkloadId,
) -> Option<Vec<(&'a str, &'a NodeName)>> {
    let (work, tree) = (books.get(id)?, &books.ledger.tree);
    let (shape, assignment) = work.unbound.as_ref()?;
    // Left to itself, the scheduler could put a victim back on the nodes that it was evicted from.
    let mut placed = waiting.claims.values().map(|claim| &claim.charge).filter(|claim| !claim.on_nodes.is_empty());
    let is_pinned = Gang::released(config, &[], shape, assignment).needs_steering()
        || (work.run.was_preempted && placed.any(|claim| tree.root(claim.queue) == tree.root(work.charge.queue)));
    let roams = |set: usize| assignment.0[set].domains.as_ref().is_none_or(|it| !ends_in_hosts(&it.levels));
    let each = work.charge.on_nodes.iter().filter(|pods| roams(pods.pod_set)).flat_map(|pods| {
        let pin = (shape.pod_sets[pods.pod_set].name.as_str(), books.ledger.nodes.name(pods));
        std::iter::repeat_n(pin, pods.count as usize)
    });
    is_pinned.then(|| each.collect())
}
