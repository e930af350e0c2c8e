//! The sums under each limit: the quota tree, the namespaces' ResourceQuotas and the nodes.

use super::namespace::NamespaceQuota;
use crate::engine::placement::{Nodes, PodsOnNode};
use crate::engine::quota::{PoolId, QuotaTree, Slot};
use crate::engine::reason::Reason;
use crate::engine::resource_quota::Footprint;
use crate::engine::units::{Amount, Book, IdMap, Namespace, Sign, Tally};
use crate::engine::workload::{Shape, Start, Usage};

/// Room under every limit at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Charge {
    pub queue: PoolId,
    pub usage: Tally<Slot>,
    pub namespace: Namespace,
    pub footprint: Footprint,
    /// Where the pods of a gang that are not bound yet are expected.
    pub on_nodes: Vec<PodsOnNode>,
}

impl Charge {
    /// A charge that counts against the queue alone.
    pub fn of_quota(queue: PoolId, usage: Tally<Slot>) -> Self {
        Self { queue, usage, namespace: Namespace::default(), footprint: Footprint::default(), on_nodes: Vec::new() }
    }

    /// One that counts in a namespace too, for so many pods of each set.
    pub fn of_pods(queue: PoolId, usage: Tally<Slot>, shape: &Shape, counts: impl Iterator<Item = u32>) -> Self {
        Self {
            queue,
            usage,
            namespace: shape.namespace.clone(),
            footprint: shape.footprint(counts),
            on_nodes: Vec::new(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Ledger {
    pub tree: QuotaTree,
    pub namespaces: IdMap<Namespace, NamespaceQuota>,
    pub nodes: Nodes,
}

impl Ledger {
    /// `None` if it has no ResourceQuota.
    pub fn limits(&self, namespace: &Namespace) -> Option<&NamespaceQuota> {
        self.namespaces.get(namespace).filter(|limits| !limits.quotas.is_empty())
    }

    pub fn slots(&mut self, usage: &Usage) -> Tally<Slot> {
        usage.iter().map(|((flavor, resource), amount)| (self.tree.slot(flavor, resource), amount)).collect()
    }

    /// The inverse of `slots`.
    pub fn named(&self, usage: &Tally<Slot>) -> Usage {
        let names = |slot: Slot| (self.tree.flavor(slot).clone(), self.tree.resource(slot).clone());
        usage.iter().filter(|(_, amount)| *amount > Amount::ZERO).map(|(slot, amount)| (names(*slot), amount)).collect()
    }

    pub fn post(&mut self, book: Book, sign: Sign, charge: &Charge) {
        charge.usage.iter().for_each(|(slot, amount)| self.tree.charge(book, charge.queue, *slot, sign.of(amount)));
        self.post_pods(book, sign, &charge.namespace, &charge.footprint, &charge.on_nodes);
    }

    pub fn post_pods(&mut self, book: Book, sign: Sign, namespace: &Namespace, pods: &Footprint, on: &[PodsOnNode]) {
        if !pods.is_empty() {
            sign.apply(&mut self.namespaces.entry(namespace.clone()).or_default().promised[book as usize], pods);
        }
        self.nodes.post(book, sign, on);
    }

    pub fn replace_pods(&mut self, namespace: &Namespace, before: &Footprint, after: &Footprint) {
        let limits = self.namespaces.entry(namespace.clone()).or_default();
        limits.pods.add(after);
        limits.pods.subtract(before);
        if limits.quotas.is_empty() && limits.pods.is_empty() && limits.promised.iter().all(Footprint::is_empty) {
            self.namespaces.remove(namespace);
        }
    }

    pub fn fits_queue(&self, book: Book, charge: &Charge) -> bool {
        self.has_free(book, charge.queue, &charge.usage)
    }

    pub fn has_free(&self, book: Book, queue: PoolId, usage: &Tally<Slot>) -> bool {
        usage.iter().all(|(slot, amount)| amount <= self.tree.available(book, queue, *slot))
    }

    pub fn would_borrow(&self, charge: &Charge) -> bool {
        let needed = charge.usage.iter().filter(|(_, amount)| *amount > Amount::ZERO);
        needed.into_iter().any(|(slot, amount)| amount > self.tree.unused(charge.queue, *slot))
    }

    pub fn namespace_shortage(&self, book: Book, charge: &Charge, start: Start) -> Option<Reason> {
        self.namespaces.get(&charge.namespace)?.shortage(book, &charge.footprint, start == Start::Waves)
    }

    pub fn fits(&self, book: Book, charge: &Charge, start: Start) -> bool {
        self.fits_queue(book, charge) && self.namespace_shortage(book, charge, start).is_none()
    }
}
