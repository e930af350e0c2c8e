//! How full each queue and cohort is. The figures are for people to look at, and so are plain numbers of units.
//!
//! A cohort's quota is one pool, so nobody borrows from anyone in particular. What is borrowed counts as lent by
//! all who have some to spare, in proportion to how much.

use std::collections::{BTreeMap, BTreeSet};

use super::Pool;
use crate::engine::Engine;
use crate::engine::claims::Basis;
use crate::engine::quota::{NodeId, Slot};
use crate::engine::units::{Amount, CohortName, FlavorName, QueueName, ResourceName};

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

fn units(amount: Amount) -> f64 {
    amount.millis() as f64 / 1000.0
}

type Gauges = BTreeMap<Slot, Gauge>;

impl Engine {
    /// The trees that these queues and cohorts are in. It may be asked before `decide`.
    pub fn branches(&mut self, queues: &[QueueName], cohorts: &[CohortName]) -> Vec<Branch> {
        self.apply_config();
        let tree = &self.books.ledger.tree;
        let mut held: BTreeMap<NodeId, Gauges> = BTreeMap::new();
        let mut post = |queue: NodeId, slot: Slot, change: &dyn Fn(&mut Gauge)| {
            change(held.entry(queue).or_default().entry(slot).or_default());
        };
        for (node, queue) in &self.queues {
            queue.slots.iter().flatten().flatten().for_each(|slot| post(*node, *slot, &|_| {}));
            for (slot, amount) in self.books.running(*node).flat_map(|held| held.charge.usage.iter()) {
                post(*node, *slot, &|gauge| gauge.used += units(amount));
            }
        }
        for charge in self.books.stopping().map(|held| &held.charge) {
            for (slot, amount) in charge.usage.iter() {
                post(charge.queue, *slot, &|gauge| gauge.used += units(amount));
                post(charge.queue, *slot, &|gauge| gauge.draining += units(amount));
            }
        }
        for claim in self.claims.values().filter(|claim| matches!(claim.basis, Basis::Preempted)) {
            for (slot, amount) in claim.charge.usage.iter() {
                post(claim.charge.queue, *slot, &|gauge| gauge.claimed += units(amount));
            }
        }
        let named = queues.iter().filter_map(|name| tree.find_queue(name));
        let named = named.chain(cohorts.iter().filter_map(|name| tree.find_cohort(name)));
        let roots: BTreeSet<NodeId> = named.map(|node| tree.root(node)).collect();
        let mut branches: Vec<Branch> = roots.into_iter().map(|root| self.branch(root, &mut held).0).collect();
        branches.iter_mut().for_each(Branch::share_out);
        branches.sort_by(|a, b| a.pool.cmp(&b.pool));
        branches
    }

    fn branch(&self, node: NodeId, held: &mut BTreeMap<NodeId, Gauges>) -> (Branch, Gauges) {
        let tree = &self.books.ledger.tree;
        let (mut gauges, mut children) = (held.remove(&node).unwrap_or_default(), Vec::new());
        gauges.values_mut().for_each(|gauge| gauge.demand = gauge.used);
        for (child, below) in tree.children(node).iter().map(|child| self.branch(*child, held)) {
            for (slot, part) in below {
                let sum = gauges.entry(slot).or_default();
                (sum.nominal, sum.used) = (sum.nominal + part.nominal, sum.used + part.used);
                (sum.draining, sum.claimed) = (sum.draining + part.draining, sum.claimed + part.claimed);
                (sum.supply, sum.demand) = (sum.supply + part.spare, sum.demand + part.borrowed);
            }
            children.push(child);
        }
        for (slot, gauge) in &mut gauges {
            let quota = tree.quota(node, *slot);
            (gauge.flavor, gauge.resource) = (tree.flavor(*slot).clone(), tree.resource(*slot).clone());
            (gauge.nominal, gauge.supply) = (gauge.nominal + units(quota.nominal), gauge.supply + units(quota.nominal));
            if tree.parent(node).is_some() {
                gauge.borrowed = (gauge.demand - gauge.supply).max(0.0);
                gauge.spare = (gauge.supply - gauge.demand).clamp(0.0, quota.lending_limit.map_or(f64::MAX, units));
            }
        }
        children.sort_by(|a, b| a.pool.cmp(&b.pool));
        let mut listed: Vec<Gauge> = gauges.values().cloned().collect();
        listed.sort_by(|a, b| (&a.flavor, &a.resource).cmp(&(&b.flavor, &b.resource)));
        (Branch { pool: self.pool(node), gauges: listed, children }, gauges)
    }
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
