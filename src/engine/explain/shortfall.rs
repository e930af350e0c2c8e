//! What each flavor lacks for a waiting workload, and which limit of the tree is the cause.

use super::Pool;
use crate::engine::quota::{Book, NodeId, Slot};
use crate::engine::reason::{Obstacle, Reason};
use crate::engine::units::{Amount, FlavorName, ResourceName, WorkloadId};
use crate::engine::workload::Assignment;
use crate::engine::{Engine, Place};

#[derive(Clone, Debug)]
pub struct Shortfall {
    pub pod_set: String,
    pub flavor: FlavorName,
    /// The error is why the pod set cannot use the flavor at all.
    pub lack: Result<Lack, Obstacle>,
}

#[derive(Clone, Debug)]
pub struct Lack {
    pub resource: ResourceName,
    /// Together with the pod sets before it.
    pub need: Amount,
    pub free: Amount,
    /// The most that the queue could hold if nothing else ran.
    pub most: Amount,
    /// The limits that it would exceed, from the queue upwards. There is none if only stopping work is in the way.
    pub caps: Vec<Cap>,
    pub(super) slot: Slot,
}

#[derive(Clone, Debug)]
pub struct Cap {
    pub pool: Pool,
    /// Without one, the pool is a root and has no more quota.
    pub borrowing_limit: Option<Amount>,
    pub(super) excess: Amount,
    pub(super) node: NodeId,
}

impl Engine {
    /// Empty unless free quota is what it lacks. Only the first pod set that finds none is reported.
    pub fn shortfalls(&mut self, id: WorkloadId) -> Vec<Shortfall> {
        match self.waiters.get(&id).map(|waiter| &waiter.place) {
            Some(Place::Line(_)) => self.shortfalls_in(id, &Book::BOTH),
            // Its own claim is on the books, and would count against it.
            _ => Vec::new(),
        }
    }

    pub(super) fn shortfalls_in(&mut self, id: WorkloadId, horizon: &'static [Book]) -> Vec<Shortfall> {
        let mut planner = self.planner(id);
        (planner.may_evict, planner.horizon) = (false, horizon);
        let scan = planner.scan(&planner.shape.min_counts(), &[]);
        let Some(Reason::Quota { pod_set, flavors: tried, .. }) = scan.reason else { return Vec::new() };
        let (waiter, tree) = (&self.waiters[&id], &self.books.ledger.tree);
        let (queue, sets) = (&self.queues[&waiter.queue], &waiter.shape.pod_sets);
        let Some(at) = sets.iter().position(|set| set.name == pod_set) else { return Vec::new() };
        let before = Assignment(scan.assignment.0.into_iter().take(at).collect()).usage(&waiter.shape);

        let lack = |flavor: &FlavorName, resource: &ResourceName, slot: Slot| {
            let need = before.get(&(flavor.clone(), resource.clone())) + sets[at].need(resource, sets[at].min_count)?;
            let free = horizon.iter().map(|book| tree.available(*book, waiter.queue, slot)).min()?;
            let (most, caps) = (tree.capacity(waiter.queue, slot), self.caps(waiter.queue, slot, need));
            (need > free).then(|| Lack { resource: resource.clone(), need, free, most, caps, slot })
        };
        let mut all = Vec::new();
        for (group, slots) in queue.spec.groups.iter().zip(&queue.slots) {
            let by_flavor = group.flavors.iter().zip(slots).map(|((flavor, _), slots)| {
                let lacks: Vec<Result<Lack, Obstacle>> = match tried.iter().find(|(name, _)| name == flavor) {
                    Some((_, mismatch @ (Obstacle::Taint(_) | Obstacle::Labels))) => vec![Err(mismatch.clone())],
                    _ => group
                        .resources
                        .iter()
                        .zip(slots)
                        .filter_map(|(it, slot)| lack(flavor, it, *slot))
                        .map(Ok)
                        .collect(),
                };
                let row = |lack| Shortfall { pod_set: pod_set.clone(), flavor: flavor.clone(), lack };
                (!lacks.is_empty()).then(|| lacks.into_iter().map(row).collect::<Vec<_>>())
            });
            // A group with one flavor that will do is no obstacle.
            all.extend(by_flavor.collect::<Option<Vec<_>>>().into_iter().flatten().flatten());
        }
        all
    }

    fn caps(&self, queue: NodeId, slot: Slot, mut need: Amount) -> Vec<Cap> {
        let (tree, mut caps) = (&self.books.ledger.tree, Vec::new());
        for node in std::iter::once(queue).chain(tree.ancestors(queue)) {
            let is_root = tree.parent(node).is_none();
            let borrowing_limit = tree.quota(node, slot).borrowing_limit.filter(|_| !is_root);
            let excess = need - tree.unused(node, slot) - borrowing_limit.unwrap_or_default();
            if (is_root || borrowing_limit.is_some()) && excess > Amount::ZERO && need > Amount::ZERO {
                caps.push(Cap { pool: self.pool(node), borrowing_limit, excess, node });
            }
            need = tree.overflow(node, slot, need);
        }
        caps
    }
}
