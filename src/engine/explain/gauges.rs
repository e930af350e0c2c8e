//! How full each queue and cohort is. The figures are for people to look at, and so are plain numbers of units.
//!
//! A cohort's quota is one pool, so nobody borrows from anyone in particular. What is borrowed counts as lent by
//! all who have some to spare, in proportion to how much.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::books::Books;
use crate::engine::quota::{Pool, PoolId, QuotaTree, Slot};
use crate::engine::units::{Amount, CohortName, FlavorName, QueueName, ResourceName};
use crate::engine::waiting::Waiting;

/// A queue, or a cohort with all that is below it.
#[derive(Debug)]
pub struct Branch {
    pub pool: Pool,
    pub gauges: Vec<Gauge>,
    pub children: Vec<Branch>,
}

#[derive(Clone, Debug, Default)]
pub struct Gauge {
    pub flavor: FlavorName,
    pub resource: ResourceName,
    pub nominal: f64,
    /// With what is borrowed and what is draining.
    pub used: f64,
    pub borrowed: f64,
    pub lent: f64,
    pub draining: f64,
    pub claimed: f64,
    /// What it offers to the cohort above.
    spare: f64,
    /// What it and its children offer to its children, and what they take.
    supply: f64,
    demand: f64,
}

type Gauges = BTreeMap<Slot, Gauge>;

pub fn branches(books: &Books, waiting: &Waiting, queues: &[QueueName], cohorts: &[CohortName]) -> Vec<Branch> {
    let tree = &books.ledger.tree;
    let mut own: BTreeMap<PoolId, Gauges> = BTreeMap::new();
    let mut post = |queue: PoolId, slot: Slot, change: &dyn Fn(&mut Gauge)| {
        change(own.entry(queue).or_default().entry(slot).or_default());
    };
    for (id, queue) in &waiting.queues {
        queue.slots.iter().flatten().flatten().for_each(|slot| post(*id, *slot, &|_| {}));
        for (slot, amount) in books.running(*id).flat_map(|work| work.charge.usage.iter()) {
            post(*id, *slot, &|gauge| gauge.used += amount.as_units());
        }
    }
    for (charge, moves) in books.stopping().map(|work| (&work.charge, work.moves.is_some())) {
        for (slot, amount) in charge.usage.iter() {
            post(charge.queue, *slot, &|gauge| gauge.used += amount.as_units());
            post(charge.queue, *slot, &|gauge| gauge.draining += if moves { 0.0 } else { amount.as_units() });
        }
    }
    for claim in waiting.claims.values().filter(|claim| claim.is_firm()) {
        for (slot, amount) in claim.charge.usage.iter() {
            post(claim.charge.queue, *slot, &|gauge| gauge.claimed += amount.as_units());
        }
    }
    let named = queues.iter().filter_map(|name| tree.find_queue(name));
    let named = named.chain(cohorts.iter().filter_map(|name| tree.find_cohort(name)));
    let roots: BTreeSet<PoolId> = named.map(|id| tree.root(id)).collect();
    let mut branches: Vec<Branch> = roots.into_iter().map(|root| branch(tree, root, &mut own).0).collect();
    branches.iter_mut().for_each(Branch::share_out);
    branches.sort_by(|a, b| a.pool.cmp(&b.pool));
    branches
}

fn branch(tree: &QuotaTree, id: PoolId, own: &mut BTreeMap<PoolId, Gauges>) -> (Branch, Gauges) {
    let (mut gauges, mut children) = (own.remove(&id).unwrap_or_default(), Vec::new());
    gauges.values_mut().for_each(|gauge| gauge.demand = gauge.used);
    for (child, below) in tree.children(id).iter().map(|child| branch(tree, *child, own)) {
        for (slot, part) in below {
            let sum = gauges.entry(slot).or_default();
            (sum.nominal, sum.used) = (sum.nominal + part.nominal, sum.used + part.used);
            (sum.draining, sum.claimed) = (sum.draining + part.draining, sum.claimed + part.claimed);
            (sum.supply, sum.demand) = (sum.supply + part.spare, sum.demand + part.borrowed);
        }
        children.push(child);
    }
    for (slot, gauge) in &mut gauges {
        let quota = tree.quota(id, *slot);
        (gauge.flavor, gauge.resource) = (tree.flavor(*slot).clone(), tree.resource(*slot).clone());
        gauge.nominal += quota.nominal.as_units();
        gauge.supply += quota.nominal.as_units();
        if tree.parent(id).is_some() {
            gauge.borrowed = (gauge.demand - gauge.supply).max(0.0);
            gauge.spare =
                (gauge.supply - gauge.demand).clamp(0.0, quota.lending_limit.map_or(f64::MAX, Amount::as_units));
        }
    }
    children.sort_by(|a, b| a.pool.cmp(&b.pool));
    let mut listed: Vec<Gauge> = gauges.values().cloned().collect();
    listed.sort_by(|a, b| (&a.flavor, &a.resource).cmp(&(&b.flavor, &b.resource)));
    (Branch { pool: tree.member(id).name.clone(), gauges: listed, children }, gauges)
}

impl Branch {
    /// Works out what its children lend, once its own figure is known.
    fn share_out(&mut self) {
        for child in &mut self.children {
            for part in &mut child.gauges {
                let whole = self.gauges.iter().find(|it| (&it.flavor, &it.resource) == (&part.flavor, &part.resource));
                if let Some(whole) = whole.filter(|whole| whole.supply > 0.0) {
                    part.lent = part.spare * ((whole.demand + whole.lent) / whole.supply).min(1.0);
                }
            }
            child.share_out();
        }
    }
}
