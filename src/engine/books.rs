//! Who holds what: the quota tree, the namespaces' ResourceQuotas and the nodes, kept in step with the holders.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::accounts::Accounts;
use super::nodes::{Berth, Nodes};
use super::policy::Victims;
use super::preemption::{DisruptionBudget, Victim};
use super::quota::{Book, NodeId, QuotaTree, Slot};
use super::reason::Reason;
use super::resource_quota::{Footprint, Meter, NamespaceQuota};
use super::units::{Amount, IdMap, Namespace, Priority, QueueName, Tally, Time, WorkloadId};
use super::workload::{Assignment, Charged, Rank, Run, Shape, Stage, Start, Usage};

/// Room under every limit at once.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Charge {
    pub queue: NodeId,
    pub usage: Tally<Slot>,
    pub namespace: Namespace,
    pub footprint: Footprint,
    /// Where the pods of a gang that are not bound yet are expected.
    pub berths: Vec<Berth>,
}

impl Charge {
    /// A charge that counts against the queue alone.
    pub fn of_quota(queue: NodeId, usage: Tally<Slot>) -> Self {
        Self { queue, usage, namespace: Namespace::default(), footprint: Footprint::default(), berths: Vec::new() }
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Held {
    pub rank: Rank,
    pub reserved_at: Time,
    /// Its quota and the pods that it may still create.
    pub charge: Charge,
    /// Its live pods. They are booked with all other pods, and matter here only because they can leave.
    pub pods: Footprint,
    pub bound: Vec<Berth>,
    /// What the berths of its charge are for.
    pub unbound: Option<(Arc<Shape>, Assignment)>,
    pub stage: Stage,
    pub evicted_for: Option<WorkloadId>,
    pub run: Run,
}

/// The order in which running work is evicted: the lowest priority, then the latest to start.
pub(super) type VictimOrder = (Priority, Reverse<Time>, Reverse<WorkloadId>);

impl Held {
    pub fn victim_order(&self) -> VictimOrder {
        (self.rank.priority(), Reverse(self.reserved_at), Reverse(self.rank.id))
    }

    /// Whether some of its pods are still to be made, or to be bound.
    pub fn has_pods_to_land(&self) -> bool {
        let all = self.pods.iter().chain(self.charge.footprint.iter()).filter(|((_, meter), _)| *meter == Meter::Pods);
        all.map(|(_, count)| count).sum::<Amount>() > Amount::units(self.bound.len() as i64)
            || self.unbound.as_ref().is_some_and(|(_, assignment)| assignment.counts().any(|count| count > 0))
    }
}

#[derive(Debug, Default)]
pub(super) struct Books {
    pub ledger: Ledger,
    pub accounts: Accounts,
    pub budgets: IdMap<Namespace, Vec<DisruptionBudget>>,
    holders: IdMap<WorkloadId, Held>,
    /// The gangs with pods that are still to come to nodes.
    arriving: BTreeSet<WorkloadId>,
    running: IdMap<NodeId, BTreeSet<VictimOrder>>,
    victims: IdMap<WorkloadId, BTreeSet<WorkloadId>>,
    deadlines: BTreeSet<(Time, WorkloadId)>,
    overdue: BTreeSet<WorkloadId>,
}

/// The sums. They stand apart from the holders so that an eviction can be tried out on them alone.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    pub tree: QuotaTree,
    pub namespaces: IdMap<Namespace, NamespaceQuota>,
    pub nodes: Nodes,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sign {
    Add,
    Remove,
}

impl Sign {
    pub fn opposite(self) -> Self {
        if self == Self::Add { Self::Remove } else { Self::Add }
    }

    pub fn apply<K: Ord + Clone>(self, total: &mut Tally<K>, change: &Tally<K>) {
        match self {
            Self::Add => total.add(change),
            Self::Remove => total.subtract(change),
        }
    }
}

impl Ledger {
    /// The node of a queue. Work without a queue shares a nameless one that has no quota.
    pub fn node(&mut self, queue: Option<&QueueName>) -> NodeId {
        self.tree.queue(&queue.cloned().unwrap_or_default())
    }

    pub fn slots(&mut self, usage: &Usage) -> Tally<Slot> {
        usage.iter().map(|((flavor, resource), amount)| (self.tree.slot(flavor, resource), amount)).collect()
    }

    pub fn post_quota(&mut self, book: Book, sign: Sign, queue: NodeId, usage: &Tally<Slot>) {
        for (slot, amount) in usage.iter() {
            self.tree.charge(book, queue, *slot, if sign == Sign::Add { amount } else { -amount });
        }
    }

    pub fn post(&mut self, book: Book, sign: Sign, charge: &Charge) {
        self.post_quota(book, sign, charge.queue, &charge.usage);
        self.post_pods(book, sign, &charge.namespace, &charge.footprint);
        self.nodes.post(book, sign, &charge.berths);
    }

    fn post_pods(&mut self, book: Book, sign: Sign, namespace: &Namespace, pods: &Footprint) {
        if !pods.is_empty() {
            sign.apply(&mut self.namespaces.entry(namespace.clone()).or_default().promised[book as usize], pods);
        }
    }

    /// Takes a holder and its pods out of the settled book, or puts them back.
    pub fn settle(&mut self, sign: Sign, held: &Held) {
        self.post(Book::Settled, sign, &held.charge);
        self.post_pods(Book::Settled, sign, &held.charge.namespace, &held.pods);
        self.nodes.post(Book::Settled, sign, &held.bound);
    }

    pub fn fits_queue(&self, book: Book, charge: &Charge) -> bool {
        charge.usage.iter().all(|(slot, amount)| amount <= self.tree.available(book, charge.queue, *slot))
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

impl Books {
    /// It keeps the berths that it had.
    pub fn resolve(&mut self, holder: Charged) -> Held {
        let charge = Charge {
            queue: self.ledger.node(holder.queue.as_ref()),
            usage: self.ledger.slots(&holder.usage),
            namespace: holder.namespace,
            footprint: holder.promised,
            berths: self.get(holder.rank.id).map(|before| before.charge.berths.clone()).unwrap_or_default(),
        };
        let bound = holder.bound.iter().map(|pod| self.ledger.nodes.berth(pod)).collect();
        let Charged { rank, reserved_at, pods, unbound, stage, evicted_for, run, .. } = holder;
        Held { rank, reserved_at, charge, pods, bound, unbound, stage, evicted_for, run }
    }

    fn post(&mut self, sign: Sign, held: &Held) {
        Book::BOTH.into_iter().for_each(|book| self.ledger.post(book, sign, &held.charge));
        if let Some(name) = &held.run.local_queue {
            let usage = held.charge.usage.iter().map(|(slot, amount)| (*slot, amount));
            self.accounts.post(name, sign, &self.ledger.tree.by_resource(usage));
        }
    }

    pub fn insert(&mut self, held: Held) {
        let id = held.rank.id;
        self.post(Sign::Add, &held);
        match held.stage {
            Stage::Running => {
                self.running.entry(held.charge.queue).or_default().insert(held.victim_order());
            }
            Stage::Draining { overdue_at } => {
                self.ledger.settle(Sign::Remove, &held);
                self.deadlines.insert((overdue_at, id));
            }
            Stage::Overdue => {
                self.overdue.insert(id);
            }
        }
        if let Some(preemptor) = held.evicted_for {
            self.victims.entry(preemptor).or_default().insert(id);
        }
        let to_come = held.unbound.iter().flat_map(|(shape, assignment)| shape.pod_sets.iter().zip(&assignment.0));
        if to_come.into_iter().any(|(set, grant)| set.occupant.is_some() && grant.count > 0) {
            self.arriving.insert(id);
        }
        self.holders.insert(id, held);
    }

    pub fn remove(&mut self, id: WorkloadId) -> Option<Held> {
        let held = self.holders.remove(&id)?;
        self.arriving.remove(&id);
        match held.stage {
            Stage::Running => {
                self.running.entry(held.charge.queue).or_default().remove(&held.victim_order());
            }
            Stage::Draining { overdue_at } => {
                self.ledger.settle(Sign::Add, &held);
                self.deadlines.remove(&(overdue_at, id));
            }
            Stage::Overdue => {
                self.overdue.remove(&id);
            }
        }
        self.post(Sign::Remove, &held);
        if let Some(preemptor) = held.evicted_for
            && let Some(victims) = self.victims.get_mut(&preemptor)
            && victims.remove(&id)
            && victims.is_empty()
        {
            self.victims.remove(&preemptor);
        }
        Some(held)
    }

    pub fn get(&self, id: WorkloadId) -> Option<&Held> {
        self.holders.get(&id)
    }

    /// No sum or index depends on a checkpoint or a declared end, which are all that may be changed this way.
    pub fn run_mut(&mut self, id: WorkloadId) -> Option<&mut Run> {
        self.holders.get_mut(&id).map(|held| &mut held.run)
    }

    /// Tries a holder's departure on the settled book, or takes that back.
    pub fn simulate(&mut self, sign: Sign, id: WorkloadId) {
        self.ledger.settle(sign, &self.holders[&id]);
    }

    /// Asks the books a question as if these victims had gone.
    pub fn without<T>(&mut self, victims: &[Victim], ask: impl FnOnce(&Ledger) -> T) -> T {
        victims.iter().for_each(|victim| self.simulate(Sign::Remove, victim.id));
        let answer = ask(&self.ledger);
        victims.iter().for_each(|victim| self.simulate(Sign::Add, victim.id));
        answer
    }

    /// A queue's running work, in victim order.
    pub fn running(&self, queue: NodeId) -> impl Iterator<Item = &Held> {
        self.running.get(&queue).into_iter().flatten().map(|(_, _, Reverse(id))| &self.holders[id])
    }

    /// That part of it which a policy lets a preemptor of this rank evict.
    pub fn exposed(&self, queue: NodeId, policy: Victims, preemptor: Rank) -> impl Iterator<Item = &Held> {
        let newest_of = |held: &Held| Rank::new(held.rank.priority(), Time::NEVER, held.rank.id);
        let low_enough = self.running(queue).take_while(move |held| policy.exposes(newest_of(held), preemptor));
        low_enough.filter(move |held| policy.exposes(held.rank, preemptor))
    }

    pub fn lowest_priority(&self, queue: NodeId) -> Option<Priority> {
        self.running.get(&queue)?.first().map(|(priority, ..)| *priority)
    }

    /// The work that was evicted for a preemptor and is still there.
    pub fn victims_of(&self, preemptor: WorkloadId) -> impl Iterator<Item = &Held> {
        self.victims.get(&preemptor).into_iter().flatten().map(|id| &self.holders[id])
    }

    pub fn arriving(&self) -> impl Iterator<Item = &Held> {
        self.arriving.iter().map(|id| &self.holders[id])
    }

    /// Draining or overdue.
    pub fn stopping(&self) -> impl Iterator<Item = &Held> {
        self.deadlines.iter().map(|(_, id)| id).chain(&self.overdue).map(|id| &self.holders[id])
    }

    /// The draining holder that will be overdue first.
    pub fn next_overdue(&self) -> Option<(Time, WorkloadId)> {
        self.deadlines.first().copied()
    }
}
