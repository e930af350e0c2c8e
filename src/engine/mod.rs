//! Decides which workloads start, which are evicted for them, and why the others wait.
//!
//! The engine has no cluster, runtime or clock. Its owner tells it what is so, calls
//! [`Engine::decide`] with the time, and carries out the decisions. Telling it the same thing twice
//! changes nothing, so the owner can restate a workload whenever in doubt.
//!
//! A workload is in one of three places:
//!
//! - in a *line* of its queue, with all other waiting work of the same shape;
//! - on a *claim*, which keeps room for it while its victims stop;
//! - on the *books*, where it is running, draining or overdue.
//!
//! A decision takes effect in the books at once, before anything is written anywhere.
//!
//! Each part uses only those before it: `placement`, `quota`, `books`, `waiting`, `config`, `preemption`, `planning`,
//! `evictions`, `core`, `pass` and `explain`.

pub mod budget;
pub mod explain;
pub mod peak;
pub mod placement;
pub mod policy;
pub mod reason;
pub mod requests;
pub mod resource_quota;
pub mod units;
pub mod workload;

mod attempt;
mod books;
mod capacity;
mod config;
mod core;
mod decision;
mod evictions;
mod gang;
mod outlook;
mod pass;
mod planning;
mod preemption;
mod quota;
mod trial;
mod vacancies;
mod waiting;
mod wakes;

use self::core::Core;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

pub use books::Consumed;
use books::{Charge, Payer};
use budget::{Balance, BudgetSpec, Count, Terms, WhenSpent};
pub use decision::{Decision, Grounds, Stop, Victim};
pub use evictions::{EvictionWrite, PlannedEviction};
use explain::{Branch, Map, Obstructor, Remedy, Shortfall};
use placement::{Bound, Flavor, Labels, NodeSpec, Window};
pub use policy::DisruptionBudget;
use policy::{CohortSpec, Inactive, QueueSpec, Quota, Rules, Tuning, Weight};
use quota::{PoolId, QuotaTree};
use reason::{Reason, Wait};
use resource_quota::{Footprint, ResourceQuota};
use units::{
    Book, BudgetName, CohortName, FlavorName, LocalQueueName, Namespace, NodeName, QueueName, ResourceName, Resources,
    Time, WorkloadId,
};
pub use vacancies::Lacking;
pub use waiting::Place;
use workload::{Assignment, Charged, Grant, Past, PodSet, Shape, Stage, Usage, Waiter};

/// About a fifth of a millisecond. A search that has begun is finished, however long it is.
const STEPS_OF_A_CALL: u64 = 10_000;

#[derive(Debug, Default)]
pub struct Engine(Core);

/// What it is told of the cluster.
impl Engine {
    pub fn new(rules: Rules) -> Self {
        let mut core = Core::default();
        core.config.rules = rules;
        Self(core)
    }

    /// `None` deletes the queue. Its work stays, and waits for a queue of that name.
    pub fn set_queue(&mut self, name: &QueueName, spec: Option<QueueSpec>) {
        self.0.config.set_queue(&mut self.0.books.ledger, &mut self.0.waiting, name, spec);
    }

    /// A cohort without an object of its own has the default spec.
    pub fn set_cohort(&mut self, name: &CohortName, spec: &CohortSpec) {
        self.0.config.set_cohort(&mut self.0.books.ledger.tree, name, spec);
    }

    pub fn set_flavor(&mut self, name: &FlavorName, flavor: Option<Flavor>) {
        self.0.config.is_edited |= units::replace(&mut self.0.config.flavors, name, flavor);
    }

    /// A Topology's levels, widest first.
    pub fn set_topology(&mut self, name: &str, levels: Option<Vec<String>>) {
        self.0.config.is_edited |= units::replace(&mut self.0.config.topologies, &name.to_owned(), levels);
    }

    pub fn set_namespace(&mut self, name: &Namespace, labels: Option<Labels>) {
        if units::replace(&mut self.0.config.namespaces, name, labels) {
            self.0.wake_all();
        }
    }

    pub fn set_resource_quotas(&mut self, namespace: &Namespace, quotas: Vec<ResourceQuota>) {
        // Nobody listens to a namespace without quotas, yet a first one can break a claim there.
        if self.0.books.ledger.limits(namespace).is_none() && !quotas.is_empty() {
            self.0.wake_all();
        }
        self.0.books.ledger.namespaces.entry(namespace.clone()).or_default().quotas = quotas;
        self.0.wakes.namespace(namespace);
    }

    /// Budgets only choose among victims, but one may have forbidden a move.
    pub fn set_disruption_budgets(&mut self, namespace: &Namespace, budgets: Vec<DisruptionBudget>) {
        units::replace(&mut self.0.books.budgets, namespace, Some(budgets).filter(|all| !all.is_empty()));
        if !self.0.config.movable.is_empty() {
            self.0.wakes.nodes_freed();
        }
    }

    /// Returns the work that has pods there in a topology, or expects any, if the node has changed.
    pub fn set_node(&mut self, name: &NodeName, spec: Option<NodeSpec>) -> Vec<WorkloadId> {
        self.0.set_node(name, spec).map(|node| self.0.books.on_node(node).collect()).unwrap_or_default()
    }

    /// Reports a change in the pods that exist in a namespace, whoever made them.
    pub fn replace_pods(&mut self, namespace: &Namespace, before: &Footprint, after: &Footprint) {
        if before != after {
            self.0.books.ledger.replace_pods(namespace, before, after);
            self.0.wakes.namespace(namespace);
        }
    }

    /// Reports that a live pod came to a node, changed there or left, whoever made it.
    pub fn replace_bound(&mut self, before: Option<&Bound>, after: Option<&Bound>) {
        if before != after {
            self.0.books.ledger.nodes.replace(before, after);
            after.and_then(|pod| self.0.books.ledger.nodes.find(&pod.node)).inspect(|node| self.0.books.doubt(*node));
            if before.is_some() { self.0.wakes.nodes_freed() } else { self.0.wakes.nodes_taken() }
        }
    }

    /// The same again for a pod of a DaemonSet or a static one. What those take is nobody's to share.
    pub fn replace_resident(&mut self, before: Option<&Bound>, after: Option<&Bound>) {
        if before != after {
            self.0.config.capacity.replace_resident(before, after);
        }
    }

    /// Starts to keep a LocalQueue's usage, from what was stored of it, or changes its weight.
    pub fn open_account(&mut self, name: &LocalQueueName, weight: Weight, stored: Option<(Consumed, Time)>) {
        self.0.books.accounts.open(name, weight, stored);
    }

    pub fn close_account(&mut self, name: &LocalQueueName) {
        self.0.books.accounts.close(name);
    }
}

/// What it is told of workloads.
impl Engine {
    /// States that a workload waits. It keeps its claim unless its queue, rank or shape changed.
    ///
    /// Returns the shape that its whole line shares, which saves the caller a copy.
    pub fn submit(&mut self, waiter: Waiter) -> Arc<Shape> {
        self.0.submit(Past { since: waiter.rank.since, evicted_for: None }, waiter)
    }

    /// The same for work that may have run before. A wait that is known keeps its past.
    pub fn submit_with(&mut self, waiter: Waiter, past: Past) -> Arc<Shape> {
        self.0.submit(past, waiter)
    }

    /// Gives a waiting workload back the claim that it had before a restart, on the same nodes if they are still free.
    pub fn restore_claim(&mut self, id: WorkloadId, assignment: Assignment) {
        self.0.restore_claim(id, assignment);
    }

    /// States whether a waiting workload's claim is stored, or the domains of a running one. No eviction for it is due before that.
    pub fn set_claim_stored(&mut self, id: WorkloadId, is_stored: bool) {
        self.0.evictions.set_claim_stored(id, is_stored);
    }

    /// States what a workload is charged, whether or not this engine admitted it. Its stage is the one that is stored:
    /// a victim that is stated to run drains all the same, until its eviction is stored or called off.
    pub fn charge(&mut self, work: Charged) {
        self.0.charge(work);
    }

    /// States the declared end and the last checkpoint of running work, and nothing else.
    pub fn set_progress(&mut self, id: WorkloadId, ends_by: Option<Time>, checkpoint: Option<Time>) {
        self.0.books.set_progress(id, ends_by, checkpoint);
    }

    /// Forgets a workload, and frees whatever it was charged or claimed.
    pub fn remove(&mut self, id: WorkloadId) {
        self.0.remove(id);
    }

    /// The same for work that is charged, if the end of its pods will not be reported.
    pub fn remove_with_pods(&mut self, id: WorkloadId) {
        if self.0.books.remove_pods(id) {
            self.0.remove(id);
        }
    }
}

/// Decisions.
impl Engine {
    /// Decides all that can be decided at `now`, for a caller that carries it out at once. The books already reflect it.
    pub fn decide(&mut self, now: Time) -> Vec<Decision> {
        pass::decide(&mut self.0, now, None)
    }

    /// The same, but once searches for nodes have taken so many steps, it makes only those that a decision depends on.
    /// The others are due by `next_decision`.
    pub fn decide_within(&mut self, now: Time, steps: u64) -> Vec<Decision> {
        pass::decide(&mut self.0, now, Some(steps))
    }

    /// The same for a caller that must store decisions first. It restates the workloads that they name, and asks again
    /// until there are no more. It sends nothing before `end_turn`, so an admission may be withdrawn until then.
    pub fn propose(&mut self, now: Time) -> Vec<Decision> {
        self.0.continue_turn(now);
        self.decide_within(now, STEPS_OF_A_CALL)
    }

    /// Returns the victims whose evictions have become due to be written.
    pub fn end_turn(&mut self) -> Vec<WorkloadId> {
        let due = self.0.evictions.end_turn(&self.0.books, &mut self.0.waiting);
        due.iter().for_each(|victim| self.0.renew_eviction(*victim, self.0.now));
        due
    }

    /// States how the writing of an eviction goes, until the victim's standing shows it.
    pub fn note_eviction_write(&mut self, victim: WorkloadId, write: EvictionWrite, now: Time) {
        self.0.evictions.note_write(victim, write, now);
        if write == EvictionWrite::Landed {
            self.0.renew_eviction(victim, now);
        }
    }

    /// When time alone changes what may be decided.
    pub fn next_alarm(&self) -> Option<Time> {
        let overdue = self.0.books.next_overdue().map(|(at, _)| at);
        let Core { wakes, books, config, evictions, .. } = &self.0;
        let others = [wakes.stop_at, books.meters.next_alarm(), config.windows.next_change(), config.capacity.due_at()];
        others
            .into_iter()
            .chain([overdue, evictions.next_call_off(), wakes.next_alarm()])
            .flatten()
            .min()
            .filter(|at| *at != Time::NEVER)
    }

    /// When there is something to decide even if nothing else happens. Work that lacks nodes tries again without end.
    pub fn next_decision(&self) -> Option<Time> {
        let later = [self.next_alarm(), self.0.next_retry(), self.0.wakes.put_off.due_at];
        later.into_iter().flatten().min().filter(|at| *at != Time::NEVER)
    }

    /// The same, or when the numbers in reasons are to be brought up to date.
    pub fn next_deadline(&self) -> Option<Time> {
        self.next_decision().into_iter().chain(self.0.wakes.refresh_at).chain(self.0.wakes.sweep.due_at).min()
    }

    /// While nobody reads reasons, no time is spent on them. The next decision after that brings all up to date.
    pub fn set_reasons_read(&mut self, are_read: bool) {
        self.0.config.is_edited |= are_read;
        self.0.config.unread = !are_read;
    }

    /// The waiting workloads whose reason may have changed since the last call. New arrivals are not
    /// listed. This takes time in proportion to its result, so the caller chooses how often to pay.
    pub fn take_reworded(&mut self) -> Vec<WorkloadId> {
        self.0.waiting.take_reworded()
    }
}

/// Questions about workloads, as of the last decision.
impl Engine {
    pub fn has_waiting_work(&self) -> bool {
        !self.0.waiting.waiters.is_empty()
    }

    /// Why a workload waits.
    pub fn wait(&self, id: WorkloadId) -> Option<Wait> {
        self.0.waiting.wait(&self.0.books, id)
    }

    /// The same with the figures that work far back in a line is otherwise spared.
    pub fn wait_in_full(&self, id: WorkloadId) -> Option<Wait> {
        self.0.waiting.wait_in_full(&self.0.books, id)
    }

    /// The time by which backfill has it start.
    pub fn reserved_start(&self, id: WorkloadId) -> Option<Time> {
        self.0.waiting.queue_of(id)?.reservation_of(id)?
    }

    /// The earlier work that holds it up in a StrictFIFO queue.
    pub fn blocker_of(&self, id: WorkloadId) -> Option<WorkloadId> {
        let blocker = self.0.waiting.queue_of(id)?.blocker?;
        matches!(self.wait(id)?.reason, Reason::Behind { .. }).then_some(blocker.id)
    }

    /// Whether work in its queue may ever evict other work.
    pub fn may_preempt(&self, id: WorkloadId) -> bool {
        self.0.waiting.queue_of(id).is_some_and(|queue| queue.spec.preemption.is_enabled())
    }

    /// The place of each waiting workload in its queue. Preemptors go first.
    pub fn places(&self) -> HashMap<WorkloadId, Place> {
        self.0.waiting.places()
    }

    /// The room that is kept for a preemptor.
    pub fn claim_of(&self, id: WorkloadId) -> Option<&Assignment> {
        self.0.waiting.firm_claim(id).map(|claim| &claim.assignment)
    }

    /// The work that was evicted for a preemptor and is still there.
    pub fn victims_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        self.0.books.victims_of(id).map(|work| work.rank.id).collect()
    }

    pub fn has_victims(&self, id: WorkloadId) -> bool {
        self.0.books.victims_of(id).next().is_some()
    }

    /// Its eviction, if one was proposed and is not stored yet.
    pub fn eviction(&self, id: WorkloadId) -> Option<&PlannedEviction> {
        self.0.evictions.of(id)
    }

    /// The preemptor of work that is stopping for one.
    pub fn evicted_for(&self, id: WorkloadId) -> Option<WorkloadId> {
        self.0.books.get(id)?.evicted_for
    }

    /// Why running work is to be evicted for nobody's sake.
    pub fn stop(&self, id: WorkloadId) -> Option<&Stop> {
        self.0.stops.get(&id).filter(|_| self.stage(id) == Some(Stage::Running))
    }

    /// The first maintenance that it would be in the way of.
    pub fn outstays(&self, id: WorkloadId) -> Option<(&NodeName, Window)> {
        pass::outstays(&self.0.books, self.0.books.get(id)?)
    }

    /// The spent Budget under which it runs only while nobody wants its room.
    pub fn scavenges_under(&self, id: WorkloadId) -> Option<&BudgetName> {
        self.0.books.spent_for(WhenSpent::Scavenge, self.0.books.get(id)?)
    }

    /// `None` unless it is charged.
    pub fn stage(&self, id: WorkloadId) -> Option<Stage> {
        self.0.books.get(id).map(|work| work.stage)
    }

    /// The node for each unbound pod of an admitted gang, by pod set. Empty if the scheduler needs no steering.
    pub fn pins(&self, id: WorkloadId) -> Vec<(&str, &NodeName)> {
        gang::pins(&self.0.config, &self.0.waiting, &self.0.books, id).unwrap_or_default()
    }

    /// Set while pods of running work have no domain that takes them.
    pub fn lacking(&self, id: WorkloadId) -> Option<&Lacking> {
        self.0.lacking.get(&id)
    }

    /// Whether a node is ready for more pods of a set in a topology, if it has room.
    pub fn takes(&self, node: &NodeName, set: &PodSet, grant: &Grant) -> bool {
        let (nodes, config) = (&self.0.books.ledger.nodes, &self.0.config);
        let flavors = Vec::from_iter(
            grant.flavors.iter().filter(|_| !set.is_marked()).filter_map(|(_, name)| config.flavors.get(name)),
        );
        let spec = nodes.find(node).and_then(|node| nodes.get(node).spec.as_ref());
        spec.is_some_and(|spec| spec.is_usable() && spec.takes(&set.placement, &flavors))
    }

    /// Empty unless free quota is what it lacks. Only the first pod set that finds none is reported.
    pub fn shortfalls(&mut self, id: WorkloadId) -> Vec<Shortfall> {
        if self.0.waiting.is_in_line(id) { self.0.try_for(id, explain::shortfalls) } else { Vec::new() }
    }

    /// Whether its reason is about nodes, and it still has the quota. That reason may be older than the last admission.
    pub fn lacks_only_nodes(&mut self, id: WorkloadId) -> bool {
        let (waiting, ledger) = (&self.0.waiting, &self.0.books.ledger);
        waiting.lacks_nodes(id)
            && match waiting.line_of(id).and_then(|line| line.usage.as_ref()) {
                Some(usage) => {
                    Book::BOTH.into_iter().all(|book| ledger.has_free(book, waiting.waiters[&id].queue, usage))
                }
                None => self.shortfalls(id).is_empty(),
            }
    }

    /// Those in its own queue first, and those most nearly preemptible before the others.
    pub fn obstructors(&mut self, id: WorkloadId, shortfalls: &[Shortfall]) -> Vec<Obstructor> {
        let Some(wait) = self.wait_in_full(id) else { return Vec::new() };
        self.0.try_for(id, |attempt, books| explain::obstructors(attempt, books, &wait.reason, shortfalls))
    }

    pub fn remedies(&mut self, id: WorkloadId, shortfalls: &[Shortfall]) -> Vec<Remedy> {
        let Some(wait) = self.wait_in_full(id).filter(|_| self.0.waiting.is_in_line(id)) else { return Vec::new() };
        self.0.try_for(id, |attempt, books| explain::remedies(attempt, books, wait.reason, shortfalls))
    }

    pub fn outgrows_nodes(&mut self, id: WorkloadId) -> bool {
        self.0.waiting.is_in_line(id) && self.0.try_for(id, explain::outgrows_nodes)
    }

    pub fn can_replace(&mut self, id: WorkloadId, old: &[WorkloadId], peers: &[WorkloadId]) -> bool {
        self.0.waiting.is_in_line(id) && self.0.try_for(id, |it, books| explain::can_replace(it, books, old, peers))
    }
}

/// Budgets.
impl Engine {
    /// One that is new goes on from what was stored of it. The time since then is for `count_past`.
    pub fn set_budget(&mut self, name: &BudgetName, spec: Option<BudgetSpec>, stored: Count) {
        self.0.config.is_edited |= self.0.books.meters.set(&mut self.0.books.ledger.tree, name, spec, stored);
    }

    /// Whether no decision has been taken since it was set.
    pub fn is_uncounted(&self, name: &BudgetName) -> bool {
        self.0.books.meters.get(name).is_some_and(|meter| meter.has_gap)
    }

    /// Tells such Budgets what was charged when, in which queue and LocalQueue. Each takes the part that it lacks.
    pub fn count_past(&mut self, all: impl IntoIterator<Item = (QueueName, LocalQueueName, Usage, Range<Time>)>) {
        self.0.apply_config_early();
        for (queue, local_queue, usage, span) in all {
            let queue = self.0.waiting.open(&mut self.0.books.ledger, Some(&queue));
            self.0.books.meters.fill_gap(Payer { queue, local_queue: Some(&local_queue) }, &usage, span);
        }
    }

    /// Says that the clock showed `after` at the instant in which it would have shown `before`.
    pub fn step_clock(&mut self, before: Time, after: Time) {
        self.0.books.meters.step(before, after);
    }

    pub fn has_budgets(&self) -> bool {
        !self.0.books.meters.is_empty()
    }

    pub fn budgets_above(
        &self,
        queue: &QueueName,
        local: &LocalQueueName,
    ) -> impl Iterator<Item = &BudgetName> + use<'_> {
        self.0.books.meters.named_above(self.tree(), queue, local)
    }

    pub fn terms(&self, queue: &QueueName, local_queue: &LocalQueueName) -> Terms {
        self.0.books.meters.terms(self.tree(), queue, local_queue)
    }

    /// What there is to store of it.
    pub fn count(&self, name: &BudgetName, now: Time) -> Option<Count> {
        Some(self.0.books.meters.get(name)?.count_at(now))
    }

    /// Its present period and each of its limits, as of the last decision.
    pub fn balances(&self, name: &BudgetName, now: Time) -> Option<(Range<Time>, Vec<Balance>)> {
        let meter = self.0.books.meters.get(name)?;
        Some((meter.period.clone(), meter.spec.limits.iter().map(|limit| meter.balance(limit, now)).collect()))
    }

    /// Whether nothing is charged under it.
    pub fn is_idle(&self, name: &BudgetName) -> bool {
        self.0.books.meters.get(name).is_none_or(|meter| meter.is_idle())
    }

    /// By when each Budget that has periods has begun another, and all maintenance that has an end is over.
    pub fn last_opening(&self) -> Option<Time> {
        let ends = self.0.config.windows.all().map(|(_, window)| window.end).filter(|end| *end != Time::NEVER);
        ends.max().max(self.0.books.meters.last_refill())
    }

    /// Whether a Budget was spent or refilled, or quota has followed the nodes, since the last call.
    pub fn take_shifted(&mut self) -> bool {
        std::mem::take(&mut self.0.has_shifted)
    }
}

/// Questions about queues and namespaces.
impl Engine {
    pub fn rules(&self) -> Rules {
        self.0.config.rules
    }

    pub fn tuning(&self, name: &QueueName) -> Tuning {
        self.tree().find_queue(name).map(|id| self.0.waiting.queues[&id].spec.tuning).unwrap_or_default()
    }

    /// As the nodes have it, where it follows them.
    pub fn quota(&self, queue: &QueueName, (flavor, resource): &(FlavorName, ResourceName)) -> Option<Quota> {
        Some(self.tree().quota(self.tree().find_queue(queue)?, self.tree().find_slot(flavor, resource)?))
    }

    /// If a flavor is to follow its nodes, what they have or why it does not.
    pub fn supply(&self, flavor: &FlavorName) -> Option<&Result<Resources, String>> {
        self.0.config.capacity.supplies.get(flavor)
    }

    /// Those that are not over.
    pub fn windows(&self) -> impl Iterator<Item = (&NodeName, Window)> {
        self.0.config.windows.all()
    }

    /// Whether any node is due for maintenance.
    pub fn has_windows(&self) -> bool {
        self.0.config.windows.all().next().is_some()
    }

    /// Why a queue admits nothing, as of the last decision.
    pub fn inactive(&self, name: &QueueName) -> Option<&Inactive> {
        let queue = self.tree().find_queue(name).map(|id| &self.0.waiting.queues[&id]);
        queue.map_or(Some(&Inactive::Missing), |queue| queue.inactive.as_ref())
    }

    /// Whether running work could be charged so much more now, with no eviction and beside every claim.
    pub fn fits_extra(&mut self, queue: &QueueName, usage: &Usage) -> bool {
        let open = self.tree().find_queue(queue).filter(|_| !self.0.config.is_edited && self.inactive(queue).is_none());
        let ledger = &mut self.0.books.ledger;
        let charge = open.map(|queue| Charge::of_quota(queue, ledger.slots(usage)));
        charge.is_some_and(|charge| Book::BOTH.into_iter().all(|book| ledger.fits_queue(book, &charge)))
    }

    /// The name of a ResourceQuota that has no room for these pods now.
    pub fn full_quota(&self, namespace: &Namespace, pods: &Footprint) -> Option<String> {
        match self.0.books.ledger.limits(namespace)?.shortage(Book::Now, pods, false)? {
            Reason::ResourceQuota { quota, .. } => Some(quota),
            _ => None,
        }
    }

    /// Whether a ResourceQuota could never take all its pods at once.
    pub fn runs_in_waves(&self, shape: &Shape) -> bool {
        let limits = self.0.books.ledger.limits(&shape.namespace);
        limits.is_some_and(|limits| limits.could_never_fit(&shape.footprint(shape.counts())).is_some())
    }

    /// A LocalQueue's usage, unless its account is closed.
    pub fn consumed(&self, name: &LocalQueueName, now: Time) -> Option<Consumed> {
        self.0.books.accounts.consumed(name, now, &self.0.config.rules)
    }

    /// A queue's weighted share in thousandths, if fair sharing is on. It is infinite if it borrows with a weight of zero.
    pub fn queue_share(&self, name: &QueueName) -> Option<f64> {
        self.share(self.tree().find_queue(name)?)
    }

    pub fn cohort_share(&self, name: &CohortName) -> Option<f64> {
        self.share(self.tree().find_cohort(name)?)
    }

    /// The cohorts whose shares a queue's usage bears on.
    pub fn cohorts_above(&self, name: &QueueName) -> impl Iterator<Item = &CohortName> {
        let tree = self.tree();
        tree.find_queue(name).into_iter().flat_map(|queue| tree.ancestors(queue)).filter_map(|id| tree.cohort_name(id))
    }

    /// The trees that these queues and cohorts are in. It may be asked before any decision.
    pub fn branches(&mut self, queues: &[QueueName], cohorts: &[CohortName]) -> Vec<Branch> {
        self.0.apply_config();
        explain::branches(&self.0.books, &self.0.waiting, queues, cohorts)
    }

    /// One for each flavor that has a topology. It takes time by the number of nodes and pods.
    pub fn maps(&self) -> Vec<Map> {
        let mut maps = Vec::from_iter(self.0.config.flavors.keys().filter_map(|name| self.map(name, 0..usize::MAX)));
        maps.sort_by(|a, b| a.flavor.cmp(&b.flavor));
        maps
    }

    /// A part of one of them.
    pub fn map(&self, flavor: &FlavorName, nodes: Range<usize>) -> Option<Map> {
        explain::map(&self.0.config, &self.0.books, &self.0.waiting, flavor, nodes)
    }

    fn share(&self, id: PoolId) -> Option<f64> {
        let claimed = |queue| self.0.waiting.claimed_now(queue);
        self.rules().fair_sharing.map(|_| quota::current_share(self.tree(), id, &claimed).value())
    }

    fn tree(&self) -> &QuotaTree {
        &self.0.books.ledger.tree
    }
}
