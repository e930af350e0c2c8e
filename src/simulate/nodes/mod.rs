//! The nodes of a simulation: where the pods of each job are, and what that leaves free.
//!
//! `scheduler` chooses nodes where the engine has not. `fragmentation` and `waits` only watch.

mod fragmentation;
mod scheduler;
mod waits;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::engine::Engine;
use crate::engine::placement::{Bound, Flavor, HOSTNAME, NodeSpec, Occupant, Window};
use crate::engine::units::{FlavorName, NodeName, Time};
use crate::engine::workload::{Grant, PodSet};
pub use fragmentation::Course;
use fragmentation::Fragmentation;
use scheduler::Scheduler;
pub use waits::NodeWaits;

pub struct Nodes<'a> {
    scheduler: Scheduler,
    fragmentation: Fragmentation,
    /// By job, the levels that name the domain which it asks to stay in.
    wishes: Vec<&'a [String]>,
    /// By job, the node of each pod.
    pods: HashMap<usize, (Arc<Occupant>, Vec<usize>)>,
    /// When a node fails, or with `false` works again.
    outages: BTreeSet<(Time, usize, bool)>,
}

/// Whether the scheduler has no choice of node.
pub fn names_hosts(grant: &Grant) -> bool {
    grant.domains.as_ref().is_some_and(|domains| domains.levels.last().is_some_and(|level| level == HOSTNAME))
}

impl<'a> Nodes<'a> {
    /// `measured` has the levels by which each flavor's fragmentation is told.
    pub fn new(
        nodes: BTreeMap<NodeName, NodeSpec>,
        flavors: BTreeMap<FlavorName, Flavor>,
        measured: &BTreeMap<FlavorName, Vec<String>>,
        wishes: Vec<&'a [String]>,
    ) -> Self {
        let pools = measured.iter().map(|(name, levels)| (name, &flavors[name].node_labels, &levels[..]));
        let fragmentation = Fragmentation::new(&Vec::from_iter(nodes.values()), pools);
        Self {
            scheduler: Scheduler::new(nodes, flavors),
            fragmentation,
            wishes,
            pods: HashMap::new(),
            outages: BTreeSet::new(),
        }
    }

    pub fn plan_outage(&mut self, name: &NodeName, outage: Option<Window>) {
        if let Some((node, Window { start, end })) =
            self.scheduler.find(name).zip(outage).filter(|(_, it)| it.end > Time(0))
        {
            self.outages.insert((start.max(Time(0)), node, true));
            self.outages.extend((end != Time::NEVER).then_some((end, node, false)));
        }
    }

    pub fn next_outage(&self) -> Option<Time> {
        self.outages.first().map(|(at, ..)| *at)
    }

    /// Has nodes fail and come back as is due. Returns the jobs that have lost pods.
    pub fn play_outages(&mut self, engine: &mut Engine, now: Time) -> BTreeSet<usize> {
        let mut hit = BTreeSet::new();
        while self.next_outage().is_some_and(|at| at <= now)
            && let Some((_, node, has_failed)) = self.outages.pop_first()
        {
            self.scheduler.set_failed(node, has_failed);
            engine.set_node(self.scheduler.name(node), Some(self.scheduler.spec(node).clone()));
            hit.extend(
                self.pods.iter().filter(|(_, (_, nodes))| has_failed && nodes.contains(&node)).map(|(job, _)| job),
            );
        }
        hit
    }

    /// A node for each pod, unless some find none. Pinned pods take only those that the engine has named.
    pub fn choose(&mut self, set: &PodSet, grant: &Grant, is_pinned: bool) -> Option<Vec<usize>> {
        let requests = &set.occupant.as_ref()?.requests;
        match is_pinned || names_hosts(grant) {
            true => Some(self.named(grant)).filter(|nodes| self.scheduler.have_room(nodes, requests)),
            false => self.scheduler.spread(&set.placement, requests, grant),
        }
    }

    /// Where the engine expects the pods.
    pub fn named(&self, grant: &Grant) -> Vec<usize> {
        let known = grant.nodes.iter().filter_map(|(name, count)| Some((self.scheduler.find(name)?, *count)));
        known.flat_map(|(node, count)| std::iter::repeat_n(node, count as usize)).collect()
    }

    pub fn bind(&mut self, engine: &mut Engine, job: usize, occupant: &Arc<Occupant>, nodes: Vec<usize>) {
        for node in &nodes {
            self.scheduler.post(*node, &occupant.requests, 1);
            self.fragmentation.post(*node, &occupant.requests, 1);
        }
        self.pods.insert(job, (occupant.clone(), nodes));
        self.bound(job).iter().for_each(|pod| engine.replace_bound(None, Some(pod)));
    }

    pub fn unbind(&mut self, engine: &mut Engine, job: usize) {
        self.bound(job).iter().for_each(|pod| engine.replace_bound(Some(pod), None));
        let Some((occupant, nodes)) = self.pods.remove(&job) else { return };
        for node in nodes {
            self.scheduler.post(node, &occupant.requests, -1);
            self.fragmentation.post(node, &occupant.requests, -1);
        }
    }

    pub fn bound(&self, job: usize) -> Vec<Bound> {
        let Some((occupant, nodes)) = self.pods.get(&job) else { return Vec::new() };
        let pod = |node: &usize| Bound { node: self.scheduler.name(*node).clone(), occupant: occupant.clone() };
        nodes.iter().map(pod).collect()
    }

    /// Whether its pods are in several domains of the level that it asks for.
    pub fn is_scattered(&self, job: usize) -> bool {
        let label = |node: usize, level: &String| self.scheduler.spec(node).labels.get(level);
        let differ = |pair: &[usize]| self.wishes[job].iter().any(|it| label(pair[0], it) != label(pair[1], it));
        self.pods.get(&job).is_some_and(|(_, nodes)| nodes.windows(2).any(differ))
    }

    /// Notes how things stand from now on.
    pub fn measure(&mut self, now: Time) {
        self.fragmentation.measure(now);
    }

    pub fn into_courses(self) -> Vec<Course> {
        self.fragmentation.into_courses()
    }
}
