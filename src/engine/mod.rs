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

pub mod nodes;
pub mod placement;
pub mod policy;
pub mod reason;
pub mod requests;
pub mod resource_quota;
pub mod units;
pub mod workload;

mod books;
mod claims;
mod config;
mod flavors;
mod lines;
mod pass;
mod plan;
mod preemption;
mod queue;
mod quota;
mod seating;
mod wakes;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use books::{Books, Charge};
use claims::{Basis, Claim};
use lines::LineId;
use placement::{Flavor, Labels};
use plan::Planner;
pub use preemption::{Grounds, Victim};
use queue::Queue;
use quota::NodeId;
use reason::{Reason, Wait};
use seating::Gang;
use units::{FlavorName, Namespace, Resources, WorkloadId};
use wakes::Wakes;
use workload::{Assignment, Holder, Rank, Shape, Stage, Waiter};

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// `in_waves` names the ResourceQuota that could never hold all its pods at once.
    Admit { id: WorkloadId, assignment: Assignment, in_waves: Option<Reason> },
    /// The workload now holds a claim, and the victims count as draining.
    Preempt { id: WorkloadId, victims: Vec<Victim> },
    /// Its claim can no longer be met, so it is back in line.
    Unclaim { id: WorkloadId },
    /// It has been draining for too long.
    Overdue { id: WorkloadId },
}

#[derive(Debug, Default)]
pub struct Engine {
    books: Books,
    queues: HashMap<NodeId, Queue>,
    flavors: HashMap<FlavorName, Flavor>,
    cohort_faults: HashMap<NodeId, String>,
    namespaces: HashMap<Namespace, Labels>,
    waiters: HashMap<WorkloadId, Waiting>,
    claims: BTreeMap<WorkloadId, Claim>,
    /// The queues whose blocked head kept room from others in its last round.
    earmarking: BTreeSet<NodeId>,
    wakes: Wakes,
    /// Workloads whose reason may have changed apart from that of their line.
    reworded: BTreeSet<WorkloadId>,
    decisions: Vec<Decision>,
}

#[derive(Debug)]
struct Waiting {
    rank: Rank,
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
    /// States that a workload waits. It keeps its claim unless its queue, rank or shape changed.
    ///
    /// Returns the shape that its whole line shares, which saves the caller a copy.
    pub fn submit(&mut self, waiter: Waiter) -> Arc<Shape> {
        let Waiter { rank, queue, shape } = waiter;
        let queue = self.queue_node(queue.as_ref());
        let same = |known: &Waiting| known.rank == rank && known.queue == queue && known.shape == shape;
        if !self.waiters.get(&rank.id).is_some_and(same) {
            self.remove(rank.id);
            self.enter(rank, queue, shape, None);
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
    pub fn hold(&mut self, holder: Holder) {
        let id = holder.rank.id;
        let mut held = self.books.resolve(holder);
        if self.books.get(id) == Some(&held) {
            return;
        }
        if self.waiters.contains_key(&id) {
            self.remove(id);
        }
        let before = self.books.remove(id);
        let queue = self.queues.get(&held.charge.queue).map(|queue| &queue.spec);
        let gang = held.unbound.as_ref().map(|(shape, assignment)| Gang::new(&self.flavors, queue, shape, assignment));
        let berths = gang.map(|gang| gang.seat_some(&self.books.ledger.nodes, &held.charge.berths)).unwrap_or_default();
        if std::mem::replace(&mut held.charge.berths, berths) != held.charge.berths {
            self.wakes.nodes_freed();
        }
        let same_quota = before.as_ref().is_some_and(|before| {
            (before.rank, before.stage, before.charge.queue) == (held.rank, Stage::Running, held.charge.queue)
                && (held.stage, &held.charge.usage) == (Stage::Running, &before.charge.usage)
        });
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
    }

    /// Why a workload waits, as of the last `decide`.
    pub fn wait(&self, id: WorkloadId) -> Option<Wait> {
        let waiter = self.waiters.get(&id)?;
        let queue = &self.queues[&waiter.queue];
        match (&waiter.place, self.claims.get(&id)) {
            (Place::Line(line), _) => {
                let line = queue.lines.get(*line);
                let afar = |wait: &Wait| wait.reason.seen_from_afar(least_need(&waiter.shape)).into();
                let own = if line.is_at_front(waiter.rank) { line.wait.clone() } else { line.wait.as_ref().map(afar) };
                let held_up = queue.blocker.is_some_and(|blocker| blocker < waiter.rank);
                if held_up { Some(self.behind(id).into()) } else { own }
            }
            (Place::Claim, Some(Claim { basis: Basis::Expects(wait), .. })) => Some(wait.clone()),
            (Place::Claim, _) => {
                let victims = self.books.victims_of(id).filter(|victim| victim.stage != Stage::Overdue).count();
                Some(Reason::Preempting { need: least_need(&waiter.shape), victims }.into())
            }
        }
    }

    /// The room that is kept for a preemptor.
    pub fn claim_of(&self, id: WorkloadId) -> Option<&Assignment> {
        self.claims.get(&id).filter(|claim| matches!(claim.basis, Basis::Preempted)).map(|claim| &claim.assignment)
    }

    /// The waiting workloads whose reason may have changed since the last call. New arrivals are not
    /// listed. This takes time in proportion to its result, so the caller chooses how often to pay.
    pub fn take_reworded(&mut self) -> Vec<WorkloadId> {
        let lines = self.queues.values_mut().flat_map(|queue| queue.lines.take_reworded());
        lines.map(|rank| rank.id).chain(std::mem::take(&mut self.reworded)).collect()
    }

    fn behind(&self, id: WorkloadId) -> Reason {
        let waiter = &self.waiters[&id];
        Reason::Behind { queue: self.queues[&waiter.queue].label(), need: least_need(&waiter.shape) }
    }

    fn planner(&mut self, id: WorkloadId) -> Planner<'_> {
        let waiter = &self.waiters[&id];
        Planner {
            books: &mut self.books,
            flavors: &self.flavors,
            namespaces: &self.namespaces,
            node: waiter.queue,
            queue: &self.queues[&waiter.queue],
            rank: waiter.rank,
            shape: &waiter.shape,
            may_evict: true,
            without_nodes: Vec::new(),
        }
    }

    /// Moves a waiting workload onto a claim, which is not yet on the books, or back into its line.
    fn move_to(&mut self, id: WorkloadId, claim: Option<Claim>) {
        if let Some(Waiting { rank, queue, shape, .. }) = self.withdraw(id) {
            self.enter(rank, queue, shape, claim);
        }
    }

    fn enter(&mut self, rank: Rank, node: NodeId, mut shape: Arc<Shape>, claim: Option<Claim>) {
        let Some(queue) = self.queues.get_mut(&node) else { return };
        let place = if let Some(claim) = claim {
            queue.claimants.insert(rank);
            self.claims.insert(rank.id, claim);
            Place::Claim
        } else {
            let line = queue.lines.insert(rank, &shape);
            shape = queue.lines.get(line).shape.clone();
            self.wakes.arrivals.insert(node);
            Place::Line(line)
        };
        self.waiters.insert(rank.id, Waiting { rank, queue: node, shape, place });
    }

    fn withdraw(&mut self, id: WorkloadId) -> Option<Waiting> {
        self.lift_claim(id);
        self.claims.remove(&id);
        let waiter = self.waiters.remove(&id)?;
        let queue = self.queues.get_mut(&waiter.queue)?;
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
