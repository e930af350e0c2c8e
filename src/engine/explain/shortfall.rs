//! What each flavor lacks for a waiting workload, and which limit of the tree is the cause.

use crate::engine::attempt::Attempt;
use crate::engine::planning;
use crate::engine::quota::{Pool, PoolId, QuotaTree, Slot};
use crate::engine::reason::{Obstacle, Reason, Severity};
use crate::engine::trial::Trial;
use crate::engine::units::{Amount, FlavorName, ResourceName};
use crate::engine::workload::Assignment;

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
    /// The most that the queue could have if nothing else ran.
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
    pub(super) id: PoolId,
}

pub fn shortfalls(attempt: &Attempt, books: &mut Trial) -> Vec<Shortfall> {
    let Attempt { queue, shape, home, horizon, .. } = *attempt;
    let scan = planning::scan(&attempt.without_evicting(), books, &shape.min_counts(), &[]);
    let Some(Reason::Quota { pod_set, flavors: tried, .. }) = scan.reason else { return Vec::new() };
    let (tree, sets) = (&books.ledger.tree, &shape.pod_sets);
    let Some(at) = sets.iter().position(|set| set.name == pod_set) else { return Vec::new() };
    let before = Assignment(scan.assignment.0.into_iter().take(at).collect()).usage(shape);

    let lack = |flavor: &FlavorName, resource: &ResourceName, slot: Slot| {
        let need = before.get(&(flavor.clone(), resource.clone())) + sets[at].need(resource, sets[at].min_count)?;
        let free = horizon.iter().map(|book| tree.available(*book, home, slot)).min()?;
        let (most, caps) = (tree.capacity(home, slot), caps(tree, home, slot, need));
        (need > free).then(|| Lack { resource: resource.clone(), need, free, most, caps, slot })
    };
    let mut all = Vec::new();
    for (group, slots) in queue.spec.groups.iter().zip(&queue.slots) {
        let by_flavor = group.flavors.iter().zip(slots).map(|((flavor, _), slots)| {
            let each = group.resources.iter().zip(slots).filter_map(|(it, slot)| lack(flavor, it, *slot));
            let lacks: Vec<Result<Lack, Obstacle>> = match tried.iter().find(|(name, _)| name == flavor) {
                Some((_, mismatch)) if matches!(mismatch.severity(), Severity::Mismatch | Severity::Budget) => {
                    vec![Err(mismatch.clone())]
                }
                _ => each.map(Ok).collect(),
            };
            let row = |lack| Shortfall { pod_set: pod_set.clone(), flavor: flavor.clone(), lack };
            (!lacks.is_empty()).then(|| lacks.into_iter().map(row).collect::<Vec<_>>())
        });
        // A group with one flavor that will do is no obstacle.
        all.extend(by_flavor.collect::<Option<Vec<_>>>().into_iter().flatten().flatten());
    }
    all
}

fn caps(tree: &QuotaTree, queue: PoolId, slot: Slot, mut need: Amount) -> Vec<Cap> {
    let mut caps = Vec::new();
    for id in tree.path(queue) {
        let is_root = tree.parent(id).is_none();
        let borrowing_limit = tree.quota(id, slot).borrowing_limit.filter(|_| !is_root);
        let excess = need - tree.unused(id, slot) - borrowing_limit.unwrap_or_default();
        if (is_root || borrowing_limit.is_some()) && excess > Amount::ZERO && need > Amount::ZERO {
            caps.push(Cap { pool: tree.member(id).name.clone(), borrowing_limit, excess, id });
        }
        need = tree.overflow(id, slot, need);
    }
    caps
}
