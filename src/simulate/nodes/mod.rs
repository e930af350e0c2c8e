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
use crate::engine::workload::{Assignment, Grant, PodSet};
pub use fragmentation::Course;
use fragmentation::Fragmentation;
use scheduler::Scheduler;
pub use waits::NodeWaits;

pub struct Nodes<'a> {
    scheduler: Scheduler,
    fragmentation: Fragmentation,
    /// By job and pod set, the levels that name the domain which it asks to stay in.
    wishes: Vec<&'a [Vec<String>]>,
    /// By job and pod set.
    pods: HashMap<usize, Vec<Seated>>,
    /// When a node fails, or with `false` works again.
    outages: BTreeSet<(Time, usize, bool)>,
}

/// What each pod of a set takes, and the node of each.
type Seated = (Arc<Occupant>, Vec<usize>);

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
        wishes: Vec<&'a [Vec<String>]>,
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
                self.pods
                    .iter()
                    .filter(|(_, sets)| has_failed && sets.iter().any(|(_, nodes)| nodes.contains(&node)))
                    .map(|(job, _)| job),
            );
        }
        hit
    }

    /// A node for each pod of each set, unless some find none. Pinned pods take only those that the engine has named.
    pub fn choose(&mut self, sets: &[PodSet], assignment: &Assignment, is_pinned: bool) -> Option<Vec<Vec<usize>>> {
        let mut order = Vec::from_iter(sets.iter().zip(&assignment.0).enumerate());
        // Pods that have a choice must leave room for those that have none.
        order.sort_by_key(|(_, (_, grant))| !names_hosts(grant));
        let mut chosen = vec![Vec::new(); sets.len()];
        let all_fit = order.into_iter().all(|(at, (set, grant))| {
            let Some(requests) = set.occupant.as_ref().map(|it| &it.requests) else { return false };
            let nodes = match is_pinned || names_hosts(grant) {
                true => Some(self.named(grant)).filter(|nodes| self.scheduler.have_room(nodes, requests)),
                false => self.scheduler.spread(&set.placement, requests, grant),
            };
            nodes.iter().flatten().for_each(|node| self.scheduler.post(*node, requests, 1));
            nodes.map(|nodes| chosen[at] = nodes).is_some()
        });
        for (occupant, nodes) in sets.iter().flat_map(|set| &set.occupant).zip(&chosen) {
            nodes.iter().for_each(|node| self.scheduler.post(*node, &occupant.requests, -1));
        }
        all_fit.then_some(chosen)
    }

    /// Where the engine expects the pods.
    pub fn named(&self, grant: &Grant) -> Vec<usize> {
        let known = grant.nodes.iter().filter_map(|(name, count)| Some((self.scheduler.find(name)?, *count)));
        known.flat_map(|(node, count)| std::iter::repeat_n(node, count as usize)).collect()
    }

    fn post(&mut self, sets: &[Seated], pods: i32) {
        for (occupant, node) in sets.iter().flat_map(|(occupant, nodes)| nodes.iter().map(move |it| (occupant, *it))) {
            self.scheduler.post(node, &occupant.requests, pods);
            self.fragmentation.post(node, &occupant.requests, pods);
        }
    }

    pub fn bind(&mut self, engine: &mut Engine, job: usize, sets: &[PodSet], chosen: Vec<Vec<usize>>) {
        let seated = Vec::from_iter(sets.iter().filter_map(|set| set.occupant.clone()).zip(chosen));
        self.post(&seated, 1);
        self.pods.insert(job, seated);
        self.bound(job).iter().for_each(|pod| engine.replace_bound(None, Some(pod)));
    }

    pub fn unbind(&mut self, engine: &mut Engine, job: usize) {
        self.bound(job).iter().for_each(|pod| engine.replace_bound(Some(pod), None));
        let seated = self.pods.remove(&job).unwrap_or_default();
        self.post(&seated, -1);
    }

    pub fn bound(&self, job: usize) -> Vec<Bound> {
        let each = self.pods.get(&job).into_iter().flatten().flat_map(|(occupant, nodes)| {
            nodes.iter().map(|node| Bound { node: self.scheduler.name(*node).clone(), occupant: occupant.clone() })
        });
        each.collect()
    }

    /// Whether the pods of some set are in several domains of the level that it asks for.
    pub fn is_scattered(&self, job: usize) -> bool {
        let label = |node: usize, level: &String| self.scheduler.spec(node).labels.get(level);
        self.pods.get(&job).into_iter().flatten().zip(self.wishes[job]).any(|((_, nodes), wish)| {
            nodes.windows(2).any(|pair| wish.iter().any(|level| label(pair[0], level) != label(pair[1], level)))
        })
    }

    /// Notes how things stand from now on.
    pub fn measure(&mut self, now: Time) {
        self.fragmentation.measure(now);
    }

    pub fn into_courses(self) -> Vec<Course> {
        self.fragmentation.into_courses()
    }
}
