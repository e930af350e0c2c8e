//! Who is charged what, with the sums of `ledger`, `accounts` and `meters` kept in step.

mod accounts;
mod drain;
mod ledger;
mod meters;
mod namespace;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use accounts::Accounts;
pub use accounts::Consumed;
use drain::Drain;
pub use ledger::{Charge, Ledger};
pub use meters::{Meters, Payer};
pub use namespace::NamespaceQuota;

use super::budget::WhenSpent;
use super::placement::{PodsOnNode, ends_in_hosts};
use super::policy::{DisruptionBudget, Victims};
use super::quota::PoolId;
use super::resource_quota::{Footprint, Meter};
use super::units::{Amount, Book, BudgetName, IdMap, Namespace, Priority, Resources, Sign, Time, WorkloadId};
use super::workload::{Assignment, Charged, Rank, Run, Shape, Stage};

/// Work that is running, draining or overdue.
#[derive(Debug, PartialEq)]
pub struct Booked {
    pub rank: Rank,
    pub reserved_at: Time,
    /// Its quota and the pods that it may still create.
    pub charge: Charge,
    /// Its live pods. They are booked with all other pods, and matter here only because they can leave.
    pub pods: Footprint,
    pub bound: Vec<PodsOnNode>,
    /// The pods that its charge expects on nodes.
    pub unbound: Option<(Arc<Shape>, Assignment)>,
    pub stage: Stage,
    pub evicted_for: Option<WorkloadId>,
    pub moves: Option<Box<Move>>,
    pub run: Run,
}

/// Where work that is stopping starts again. It keeps its quota meanwhile, and only leaves its nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub to: Assignment,
    pub on_nodes: Vec<PodsOnNode>,
}

impl Move {
    /// Its nodes are still to be looked up.
    pub fn to(to: Assignment) -> Box<Self> {
        Box::new(Self { to, on_nodes: Vec::new() })
    }
}

/// The order in which running work is evicted: the lowest priority, then the latest to start.
pub type VictimOrder = (Priority, Reverse<Time>, Reverse<WorkloadId>);

impl Booked {
    pub fn victim_order(&self) -> VictimOrder {
        (self.rank.priority(), Reverse(self.reserved_at), Reverse(self.rank.id))
    }

    pub fn payer(&self) -> Payer<'_> {
        Payer { queue: self.charge.queue, local_queue: self.run.payer.as_ref() }
    }

    /// Takes it and its pods out of the settled book, or puts them back.
    fn settle(&self, ledger: &mut Ledger, sign: Sign) {
        if self.moves.is_some() {
            return [&self.bound, &self.charge.on_nodes]
                .into_iter()
                .for_each(|it| ledger.nodes.post(Book::Settled, sign, it));
        }
        ledger.post(Book::Settled, sign, &self.charge);
        ledger.post_pods(Book::Settled, sign, &self.charge.namespace, &self.pods, &self.bound);
    }

    /// Its pods that are on nodes, or are expected there.
    pub fn on_nodes(&self) -> impl Iterator<Item = &PodsOnNode> {
        self.bound.iter().chain(&self.charge.on_nodes)
    }

    /// Whether it has domains in a topology.
    pub fn is_placed(&self) -> bool {
        self.unbound.iter().flat_map(|(_, assignment)| &assignment.0).any(|grant| grant.domains.is_some())
    }

    /// Whether the scheduler has yet to choose nodes for some of its pods, which may not even be made.
    pub fn has_pods_to_land(&self) -> bool {
        let grants = || self.unbound.iter().flat_map(|(_, assignment)| &assignment.0);
        let all = self.pods.iter().chain(self.charge.footprint.iter()).filter(|((_, meter), _)| *meter == Meter::Pods);
        grants().any(|grant| grant.count > 0 && grant.domains.as_ref().is_none_or(|it| !ends_in_hosts(&it.levels)))
            || (!self.is_placed()
                && all.map(|(_, count)| count).sum::<Amount>() > Amount::units(self.bound.len() as i64))
    }

    /// What those pods request, with their number.
    pub fn landing(&self) -> Resources {
        let all = self.pods.iter().chain(self.charge.footprint.iter()).filter(|_| self.has_pods_to_land());
        let mut left = Resources::from_iter(all.filter_map(|((_, meter), amount)| match meter {
            Meter::Requests(name) => Some((name.clone(), amount)),
            meter => (*meter == Meter::Pods).then(|| ("pods".into(), amount)),
        }));
        self.bound.iter().for_each(|pod| left.subtract(&pod.occupant.requests));
        left.map(|_, amount| amount.or_zero())
    }
}

#[derive(Debug, Default)]
pub struct Books {
    pub ledger: Ledger,
    pub accounts: Accounts,
    pub meters: Meters,
    pub budgets: IdMap<Namespace, Vec<DisruptionBudget>>,
    work: IdMap<WorkloadId, Booked>,
    /// By node, the work that expects pods there, and that which has domains and runs there.
    by_node: IdMap<usize, BTreeSet<WorkloadId>>,
    /// The work with pods that are still to come to nodes, and that part of it which has found no node for some.
    arriving: BTreeSet<WorkloadId>,
    short: BTreeSet<WorkloadId>,
    /// The running work that `has_pods_to_land`.
    landing: BTreeSet<WorkloadId>,
    /// The work that may have lost its nodes.
    unsure: BTreeSet<WorkloadId>,
    running: IdMap<PoolId, BTreeSet<VictimOrder>>,
    /// Running work whose Budget is spent, and that runs on only while nobody wants its room. It is not among `running`.
    scavengers: IdMap<PoolId, BTreeSet<VictimOrder>>,
    /// Each preemptor, with a victim.
    victims: BTreeSet<(WorkloadId, WorkloadId)>,
    /// By preemptor.
    drains: IdMap<WorkloadId, Drain>,
    deadlines: BTreeSet<(Time, WorkloadId)>,
    overdue: BTreeSet<WorkloadId>,
}

impl Books {
    /// It keeps the nodes where it was expected.
    pub fn resolve(&mut self, stated: Charged, queue: PoolId) -> Booked {
        let Charged { rank, namespace, reserved_at, pods, promised, unbound, stage, evicted_for, run, .. } = stated;
        let on_nodes = self.get(rank.id).map(|before| before.charge.on_nodes.clone()).unwrap_or_default();
        let charge =
            Charge { queue, usage: self.ledger.slots(&stated.usage), namespace, footprint: promised, on_nodes };
        let bound = stated.bound.iter().map(|pod| self.ledger.nodes.locate(pod)).collect();
        Booked {
            rank,
            reserved_at,
            charge,
            pods,
            bound,
            unbound,
            stage,
            evicted_for,
            moves: stated.moves_to.map(Move::to),
            run,
        }
    }

    pub fn insert(&mut self, work: Booked) {
        self.post(Sign::Add, &work);
        if !self.by_node.is_empty() {
            work.on_nodes().for_each(|pods| self.doubt(pods.node));
        }
        self.work.insert(work.rank.id, work);
    }

    pub fn remove(&mut self, id: WorkloadId) -> Option<Booked> {
        self.unsure.remove(&id);
        self.work.remove(&id).inspect(|work| self.post(Sign::Remove, work))
    }

    /// Enters it in every sum and index, or takes it out.
    fn post(&mut self, sign: Sign, work: &Booked) {
        let id = work.rank.id;
        Book::BOTH.into_iter().for_each(|book| self.ledger.post(book, sign, &work.charge));
        if let Some(name) = &work.run.local_queue {
            let usage = work.charge.usage.iter().map(|(slot, amount)| (*slot, amount));
            self.accounts.post(name, sign, &self.ledger.tree.by_resource(usage));
        }
        self.meter(sign, work);
        match work.stage {
            Stage::Running => self.list_running(sign, work),
            Stage::Draining { overdue_at } => {
                work.settle(&mut self.ledger, sign.opposite());
                sign.list(&mut self.deadlines, (overdue_at, id));
            }
            Stage::Overdue => sign.list(&mut self.overdue, id),
        }
        if work.stage == Stage::Running && work.has_pods_to_land() {
            sign.list(&mut self.landing, id);
        }
        if let Some(preemptor) = work.evicted_for {
            sign.list(&mut self.victims, (preemptor, id));
        }
        if let Some(preemptor) = work.evicted_for.filter(|_| work.stage != Stage::Overdue) {
            let drain = self.drains.entry(preemptor).or_default();
            drain.post(sign, work.moves.is_none().then_some((&work.charge, &work.pods)));
            if drain.victims == 0 {
                self.drains.remove(&preemptor);
            }
        }
        if let Some(moves) = &work.moves {
            Book::BOTH.into_iter().for_each(|book| self.ledger.nodes.post(book, sign, &moves.on_nodes));
        }
        let grants = work.unbound.iter().flat_map(|(shape, assignment)| shape.pod_sets.iter().zip(&assignment.0));
        let to_come = grants.filter(|(set, grant)| set.occupant.is_some() || grant.domains.is_some());
        let to_come: u64 = to_come.map(|(_, grant)| u64::from(grant.count)).sum();
        if to_come > 0 {
            sign.list(&mut self.arriving, id);
        }
        if to_come > work.charge.on_nodes.iter().map(|pods| u64::from(pods.count)).sum() {
            sign.list(&mut self.short, id);
        }
        let running = if work.is_placed() { &work.bound[..] } else { &[] };
        for pods in work.charge.on_nodes.iter().chain(running) {
            let there = self.by_node.entry(pods.node).or_default();
            sign.list(there, id);
            if there.is_empty() {
                self.by_node.remove(&pods.node);
            }
        }
    }

    fn meter(&mut self, sign: Sign, work: &Booked) {
        if self.meters.over(work.payer()).next().is_some() {
            let (usage, runs) = (self.ledger.named(&work.charge.usage), work.stage == Stage::Running);
            let has_started = !work.run.is_unconfirmed && (work.run.started.is_some() || !runs);
            self.meters.post(sign, work.payer(), &usage, has_started, work.run.funding.filter(|_| runs));
        }
    }

    fn list_running(&mut self, sign: Sign, work: &Booked) {
        let (queue, order) = (work.charge.queue, work.victim_order());
        let scavenges = match sign {
            Sign::Add => self.spent_for(WhenSpent::Scavenge, work).is_some(),
            Sign::Remove => self.scavengers.get(&queue).is_some_and(|all| all.contains(&order)),
        };
        if scavenges {
            sign.list(self.scavengers.entry(queue).or_default(), order);
            return self.scavengers.retain(|_, all| !all.is_empty());
        }
        sign.list(self.running.entry(queue).or_default(), order);
        self.ledger.tree.standings.count_running(sign, queue, &work.charge.usage);
    }

    /// The Budget that has this consequence for some work, and is spent.
    pub fn spent_for(&self, rule: WhenSpent, work: &Booked) -> Option<&BudgetName> {
        self.meters.spent(rule).next()?;
        self.meters.spent_for(rule, work.payer(), &self.ledger.named(&work.charge.usage))
    }

    /// To follow an edit of Budgets or of the tree, and a limit that is spent or refilled.
    pub fn relink_meters(&mut self) {
        self.meters.relink(&self.ledger.tree);
        if self.meters.is_empty() && self.scavengers.is_empty() {
            return;
        }
        let all = std::mem::take(&mut self.work);
        for work in all.values() {
            self.meter(Sign::Add, work);
            if work.stage == Stage::Running {
                [Sign::Remove, Sign::Add].into_iter().for_each(|sign| self.list_running(sign, work));
            }
        }
        self.work = all;
    }

    /// Those of a queue's tree, in no order.
    pub fn scavengers_near(&self, queue: PoolId) -> impl Iterator<Item = &Booked> {
        let tree = &self.ledger.tree;
        let near = self.scavengers.iter().filter(move |(other, _)| tree.root(**other) == tree.root(queue));
        near.flat_map(|(_, all)| all).map(|(_, _, Reverse(id))| &self.work[id])
    }

    pub fn on_node(&self, node: usize) -> impl Iterator<Item = WorkloadId> {
        self.by_node.get(&node).into_iter().flatten().copied()
    }

    /// Notes that a node has changed, or has less room.
    pub fn doubt(&mut self, node: usize) {
        self.unsure.extend(self.by_node.get(&node).into_iter().flatten().filter(|id| self.arriving.contains(id)));
    }

    /// The work whose pods may lack nodes, or all that has pods to come.
    pub fn take_unsure(&mut self, all: bool) -> BTreeSet<WorkloadId> {
        let mut unsure = std::mem::take(&mut self.unsure);
        unsure.extend(if all { &self.arriving } else { &self.short });
        unsure
    }

    pub fn all(&self) -> impl Iterator<Item = &Booked> {
        self.work.values()
    }

    pub fn get(&self, id: WorkloadId) -> Option<&Booked> {
        self.work.get(&id)
    }

    /// No sum or index depends on either.
    pub fn set_progress(&mut self, id: WorkloadId, ends_by: Option<Time>, checkpoint: Option<Time>) {
        self.work.entry(id).and_modify(|work| (work.run.ends_by, work.run.checkpoint) = (ends_by, checkpoint));
    }

    /// Books the end of its live pods, after which it must be removed. Returns whether it is charged.
    pub fn remove_pods(&mut self, id: WorkloadId) -> bool {
        let Some(Booked { charge, pods, bound, .. }) = self.work.get(&id) else { return false };
        Book::BOTH
            .into_iter()
            .for_each(|book| self.ledger.post_pods(book, Sign::Remove, &charge.namespace, pods, bound));
        true
    }

    /// For a `Trial`, which takes it back.
    pub fn settle(&mut self, sign: Sign, id: WorkloadId) {
        self.work[&id].settle(&mut self.ledger, sign);
    }

    /// The running work of the whole tree that a queue is in.
    pub fn running_near(&self, queue: PoolId) -> impl Iterator<Item = &Booked> {
        self.ledger.tree.queues_near(queue).into_iter().flat_map(|queue| self.running(queue))
    }

    /// That part of it which has pods that the scheduler has yet to choose nodes for.
    pub fn landing_near(&self, queue: PoolId) -> impl Iterator<Item = &Booked> {
        let (tree, all) = (&self.ledger.tree, self.landing.iter().map(|id| &self.work[id]));
        all.filter(move |work| tree.root(work.charge.queue) == tree.root(queue))
    }

    /// A queue's running work, in victim order.
    pub fn running(&self, queue: PoolId) -> impl Iterator<Item = &Booked> {
        self.running.get(&queue).into_iter().flatten().map(|(_, _, Reverse(id))| &self.work[id])
    }

    /// That part of it which a policy lets a preemptor of this rank evict.
    pub fn exposed(&self, queue: PoolId, policy: Victims, preemptor: Rank) -> impl Iterator<Item = &Booked> {
        let newest_of = |work: &Booked| Rank::new(work.rank.priority(), Time::NEVER, work.rank.id);
        let low_enough = self.running(queue).take_while(move |work| policy.exposes(newest_of(work), preemptor));
        low_enough.filter(move |work| policy.exposes(work.rank, preemptor))
    }

    pub fn lowest_priority(&self, queue: PoolId) -> Option<Priority> {
        self.first_victim(queue).map(|(priority, ..)| priority)
    }

    pub fn first_victim(&self, queue: PoolId) -> Option<VictimOrder> {
        self.running.get(&queue)?.first().copied()
    }

    /// The work that was evicted for a preemptor and is still there.
    pub fn victims_of(&self, preemptor: WorkloadId) -> impl Iterator<Item = &Booked> {
        self.victims.range((preemptor, WorkloadId(0))..=(preemptor, WorkloadId(u64::MAX))).map(|(_, id)| &self.work[id])
    }

    /// That part of it whose room can be counted on.
    pub fn draining_for(&self, preemptor: WorkloadId) -> impl Iterator<Item = &Booked> {
        self.victims_of(preemptor).filter(|victim| victim.stage != Stage::Overdue)
    }

    /// The sum of that part, unless it is empty.
    pub fn drain_for(&self, preemptor: WorkloadId) -> Option<&Drain> {
        self.drains.get(&preemptor)
    }

    /// Whether any of its victims is overdue.
    pub fn is_let_down(&self, preemptor: WorkloadId) -> bool {
        !self.overdue.is_empty() && self.victims_of(preemptor).any(|victim| victim.stage == Stage::Overdue)
    }

    /// Draining or overdue.
    pub fn stopping(&self) -> impl Iterator<Item = &Booked> {
        self.deadlines.iter().map(|(_, id)| id).chain(&self.overdue).map(|id| &self.work[id])
    }

    /// The draining work that will be overdue first.
    pub fn next_overdue(&self) -> Option<(Time, WorkloadId)> {
        self.deadlines.first().copied()
    }
}
