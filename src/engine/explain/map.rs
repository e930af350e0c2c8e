//! Who holds what on the nodes of each flavor that has a topology.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::engine::books::Books;
use crate::engine::config::Config;
use crate::engine::placement::PodsOnNode;
use crate::engine::units::{Book, FlavorName, NodeName, Resources, WorkloadId};
use crate::engine::waiting::Waiting;
use crate::engine::workload::Stage;

#[derive(Debug)]
pub struct Map {
    pub flavor: FlavorName,
    pub levels: Vec<String>,
    /// In the order of their paths.
    pub nodes: Vec<MappedNode>,
}

#[derive(Debug)]
pub struct MappedNode {
    pub name: NodeName,
    /// Its value for each level.
    pub path: Vec<String>,
    pub is_usable: bool,
    pub allocatable: Resources,
    /// What new work could have now. Pods that no workload stands for take room too.
    pub free: Resources,
    pub holders: Vec<Holder>,
}

#[derive(Debug)]
pub struct Holder {
    pub id: WorkloadId,
    pub tenure: Tenure,
    pub pods: u32,
    pub uses: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tenure {
    Runs,
    /// It is admitted, and these pods are still to come.
    Expected,
    Stops,
    /// It waits for its victims, or is moving here.
    Claims,
}

/// Some of a flavor's nodes, by their places in the whole map. `None` unless it has a topology.
pub fn map(config: &Config, books: &Books, waiting: &Waiting, name: &FlavorName, part: Range<usize>) -> Option<Map> {
    let (nodes, flavor) = (&books.ledger.nodes, config.flavors.get(name)?);
    let levels = config.levels(flavor)?;
    let indexes = Vec::from_iter(nodes.layout(&flavor.node_labels, levels).nodes_in(0).take(part.end).skip(part.start));
    let wanted = BTreeSet::from_iter(indexes.iter().copied());
    let mut held: BTreeMap<(usize, Tenure, WorkloadId), (u32, Resources)> = BTreeMap::new();
    let mut post = |id, tenure, on_nodes: &[PodsOnNode]| {
        for pods in on_nodes.iter().filter(|pods| wanted.contains(&pods.node)) {
            let (count, uses) = held.entry((pods.node, tenure, id)).or_default();
            *count += pods.count;
            uses.add(&pods.occupant.requests.times(pods.count));
        }
    };
    for work in books.all() {
        let or_stops = |tenure| if work.stage == Stage::Running { tenure } else { Tenure::Stops };
        post(work.rank.id, or_stops(Tenure::Runs), &work.bound);
        post(work.rank.id, or_stops(Tenure::Expected), &work.charge.on_nodes);
        work.moves.iter().for_each(|moves| post(work.rank.id, Tenure::Claims, &moves.on_nodes));
    }
    waiting.claims.iter().for_each(|(id, claim)| post(*id, Tenure::Claims, &claim.charge.on_nodes));

    let mapped = |index: usize| {
        let (node, spec) = (nodes.get(index), nodes.get(index).spec.as_ref()?);
        let own = held.range((index, Tenure::Runs, WorkloadId(0))..(index + 1, Tenure::Runs, WorkloadId(0)));
        let holder = |(&(_, tenure, id), (pods, uses)): (_, &(u32, Resources))| Holder {
            id,
            tenure,
            pods: *pods,
            uses: uses.clone(),
        };
        Some(MappedNode {
            name: node.name.clone(),
            path: nodes.values(index, levels),
            is_usable: spec.is_usable(),
            allocatable: spec.allocatable.clone(),
            free: spec.allocatable.map(|it, _| node.free(Book::Now, it).min(node.free(Book::Settled, it)).or_zero()),
            holders: own.map(holder).collect(),
        })
    };
    Some(Map { flavor: name.clone(), levels: levels.to_vec(), nodes: indexes.into_iter().filter_map(mapped).collect() })
}
