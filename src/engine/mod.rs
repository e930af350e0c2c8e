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
//! - among the *holders*, where it is running, draining or overdue.
//!
//! A decision takes effect in the books at once, before anything is written anywhere.

pub mod explain;
pub mod nodes;
pub mod peak;
pub mod placement;
pub mod policy;
pub mod reason;
pub mod replay;
pub mod requests;
pub mod resource_quota;
pub mod units;
pub mod workload;

mod accounts;
mod backfill;
mod blocking;
mod books;
mod claims;
mod config;
mod deferral;
mod extra;
mod flavors;
mod gates;
mod handover;
mod heads;
mod lines;
mod nominal;
mod pass;
mod plan;
mod preemption;
mod queue;
mod quota;
mod report;
mod seating;
mod sieve;
mod tournament;
mod wakes;
mod wording;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use accounts::Consumed;
use books::{Books, Charge, Held};
use claims::{Basis, Claim};
use lines::LineId;
use placement::{Flavor, Labels};
use plan::Planner;
use policy::Rules;
use preemption::Setting;
pub use preemption::{DisruptionBudget, Grounds, Victim};
use queue::Queue;
use quota::{Book, NodeId};
use reason::Reason;
use units::{FlavorName, IdMap, Namespace, Resources, Time, WorkloadId};
use wakes::Wakes;
use workload::{Assignment, Charged, Past, Rank, Shape, Stage, Waiter};

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// `in_waves` names the ResourceQuota that could never hold all its pods at once.
    Admit { id: WorkloadId, assignment: Assignment, in_waves: Option<Reason> },
    /// The workload now holds a claim, and the victims count as draining.
    Preempt { id: WorkloadId, claim: Assignment, victims: Vec<Victim> },
    /// It has the claim of `from` now, for which the same victims go on draining. `from` is back in line.
    TakeOver { id: WorkloadId, claim: Assignment, from: WorkloadId },
    /// Its claim can no longer be met, so it is back in line.
    Unclaim { id: WorkloadId },
    /// It has been draining for too long.
    Overdue { id: WorkloadId },
}

#[derive(Debug, Default)]
pub struct Engine {
    rules: Rules,
    /// The time of the last `decide`.
    now: Time,
    books: Books,
    queues: IdMap<NodeId, Queue>,
    flavors: IdMap<FlavorName, Flavor>,
    cohort_faults: IdMap<NodeId, String>,
    namespaces: IdMap<Namespace, Labels>,
    waiters: IdMap<WorkloadId, Waiting>,
    claims: BTreeMap<WorkloadId, Claim>,
    /// The workloads that have taken over another's claim.
    takers: BTreeSet<WorkloadId>,
    /// The queues whose blocked head kept room from others in its last round.
    earmarking: BTreeSet<NodeId>,
    /// The queues whose work has a minimum runtime.
    protective: BTreeSet<NodeId>,
    /// Whether any queue has backfill.
    backfills: bool,
    wakes: Wakes,
    /// Workloads whose reason may have changed apart from that of their line.
    reworded: BTreeSet<WorkloadId>,
    decisions: Vec<Decision>,
}

#[derive(Debug)]
struct Waiting {
    rank: Rank,
    past: Past,
    queue: NodeId,
    shape: Arc<Shape>,
    place: Place,
}

#[derive(Debug)]
enum Place {
    Line(LineId),
    Claim,
}

impl Engine {
    pub fn new(rules: Rules) -> Self {
        Self { rules, ..Self::default() }
    }

    /// States that a workload waits. It keeps its claim unless its queue, rank or shape changed.
    ///
    /// Returns the shape that its whole line shares, which saves the caller a copy.
    pub fn submit(&mut self, waiter: Waiter) -> Arc<Shape> {
        let past = Past { since: waiter.rank.since, evicted_for: None };
        self.submit_with(waiter, past)
    }

    /// The same for work that may have run before. A wait that is known keeps its past.
    pub fn submit_with(&mut self, waiter: Waiter, past: Past) -> Arc<Shape> {
        let Waiter { rank, queue, shape } = waiter;
        let queue = self.queue_node(queue.as_ref());
        let same = |known: &Waiting| known.rank == rank && known.queue == queue && known.shape == shape;
        if !self.waiters.get(&rank.id).is_some_and(same) {
            self.remove(rank.id);
            self.enter(rank, past, queue, shape, None);
        }
        self.waiters[&rank.id].shape.clone()
    }

    /// Gives a waiting workload back the claim that it held before a restart.
    pub fn restore_claim(&mut self, id: WorkloadId, assignment: Assignment) {
        let Some(Waiting { queue, shape, .. }) = self.waiters.get(&id) else { return };
        let charge = Charge {
            queue: *queue,
            usage: self.books.ledger.slots(&assignment.usage(shape)),
            namespace: shape.namespace.clone(),
            footprint: shape.footprint(assignment.counts()),
            berths: Vec::new(),
        };
        self.wakes.trees.insert(*queue);
        self.move_to(id, Some(Claim::new(assignment, charge, Basis::Preempted)));
    }

    /// States that a workload holds room, whether or not this engine admitted it.
    pub fn charge(&mut self, holder: Charged) {
        let id = holder.rank.id;
        let mut held = self.books.resolve(holder);
        if self.books.get(id) == Some(&held) {
            return;
        }
        if self.waiters.contains_key(&id) {
            self.remove(id);
        }
        let before = self.books.remove(id);
        self.seat(&mut held);
        let timed = self.backfills || !self.protective.is_empty();
        let same_quota = before.as_ref().is_some_and(|before| {
            let same_times = (before.run.started, before.run.ends_by) == (held.run.started, held.run.ends_by);
            (before.rank, before.stage, before.charge.queue) == (held.rank, Stage::Running, held.charge.queue)
                && (held.stage, &held.charge.usage) == (Stage::Running, &before.charge.usage)
                && (same_times || !timed)
        });
        if held.run.was_preempted && before.as_ref().is_some_and(Held::has_pods_to_land) && !held.has_pods_to_land() {
            self.wakes.nodes_freed();
        }
        if same_quota {
            self.wakes.namespace(&held.charge.namespace);
        } else {
            before.iter().chain([&held]).for_each(|held| self.wakes.freed(&held.charge));
        }
        self.books.insert(held);
    }

    /// Forgets a workload, and frees whatever it held or claimed.
    pub fn remove(&mut self, id: WorkloadId) {
        if let Some(held) = self.books.remove(id) {
            self.wakes.freed(&held.charge);
        }
        if let Some(claim) = self.claims.get(&id) {
            self.wakes.freed(&claim.charge);
        }
        if let Some(waiter) = self.withdraw(id) {
            self.wakes.arrivals.insert(waiter.queue);
        }
        self.reworded.remove(&id);
        self.takers.remove(&id);
    }

    fn planner(&mut self, id: WorkloadId) -> Planner<'_> {
        let waiter = &self.waiters[&id];
        let queue = &self.queues[&waiter.queue];
        let setting = Setting {
            rules: &self.rules,
            queues: &self.queues,
            protective: &self.protective,
            claims: &self.claims,
            was_preempted: waiter.shape.was_preempted,
            evicted_for: waiter.past.evicted_for,
            now: self.now,
            at: self.now,
        };
        Planner {
            books: &mut self.books,
            flavors: &self.flavors,
            namespaces: &self.namespaces,
            node: waiter.queue,
            queue,
            rank: waiter.rank,
            shape: &waiter.shape,
            setting,
            ready_at: queue.ready_at(waiter.past.since),
            horizon: &Book::BOTH,
            may_evict: true,
            may_borrow: true,
            seeks_best: true,
            without_nodes: Vec::new(),
        }
    }

    /// Moves a waiting workload onto a claim, which is not yet on the books, or back into its line.
    fn move_to(&mut self, id: WorkloadId, claim: Option<Claim>) {
        if let Some(Waiting { rank, past, queue, shape, .. }) = self.withdraw(id) {
            self.enter(rank, past, queue, shape, claim);
        }
    }

    fn enter(&mut self, rank: Rank, past: Past, node: NodeId, mut shape: Arc<Shape>, claim: Option<Claim>) {
        let Some(queue) = self.queues.get_mut(&node) else { return };
        let place = if let Some(claim) = claim {
            queue.claimants.insert(rank);
            self.claims.insert(rank.id, claim);
            Place::Claim
        } else {
            let line = queue.lines.insert(rank, &shape);
            shape = queue.lines.get(line).shape.clone();
            if queue.shares_a_clock() {
                queue.clocks.insert((past.since, rank.id));
            }
            self.wakes.arrivals.insert(node);
            Place::Line(line)
        };
        self.waiters.insert(rank.id, Waiting { rank, past, queue: node, shape, place });
    }

    fn withdraw(&mut self, id: WorkloadId) -> Option<Waiting> {
        self.lift_claim(id);
        self.claims.remove(&id);
        let waiter = self.waiters.remove(&id)?;
        let queue = self.queues.get_mut(&waiter.queue)?;
        queue.clocks.remove(&(waiter.past.since, id));
        match waiter.place {
            Place::Line(line) => queue.lines.remove(line, waiter.rank),
            Place::Claim => {
                queue.claimants.remove(&waiter.rank);
            }
        }
        Some(waiter)
    }
}

fn least_need(shape: &Shape) -> Resources {
    let mut need = Resources::default();
    shape.pod_sets.iter().for_each(|set| need.add(&set.requests.times(set.min_count)));
    need
}
