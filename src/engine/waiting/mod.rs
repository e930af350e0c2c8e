//! The work that waits, in the lines of its queue or on a claim, and the reason that each is given.

mod claim;
mod heads;
mod lines;
mod queue;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

pub use claim::{Basis, Claim};
pub use heads::{LineId, Threshold};
pub use lines::{Crowding, Least, Line};
pub use queue::Queue;

use super::books::{Books, Ledger};
use super::quota::{PoolId, Slot};
use super::reason::{Reason, Wait};
use super::units::{IdMap, QueueName, Tally, WorkloadId};
use super::workload::{Past, Rank, Shape};

#[derive(Debug, Default)]
pub struct Waiting {
    pub queues: IdMap<PoolId, Queue>,
    pub waiters: IdMap<WorkloadId, Queued>,
    pub claims: BTreeMap<WorkloadId, Claim>,
    /// Queues with a new head of a line since the last round.
    pub arrivals: BTreeSet<PoolId>,
    /// Workloads whose reason may have changed apart from that of their line.
    pub reworded: BTreeSet<WorkloadId>,
}

#[derive(Debug)]
pub struct Queued {
    pub rank: Rank,
    pub past: Past,
    pub queue: PoolId,
    pub shape: Arc<Shape>,
    /// `None` while it has a claim.
    pub line: Option<LineId>,
    /// Whether it has taken over another's claim.
    pub has_taken_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    /// From 1.
    pub position: usize,
    pub of: usize,
    /// Whether work starts in this order.
    pub is_exact: bool,
}

impl Waiting {
    /// Work without a queue shares a nameless one that has no quota.
    pub fn open(&mut self, ledger: &mut Ledger, name: Option<&QueueName>) -> PoolId {
        let id = ledger.tree.queue(&name.cloned().unwrap_or_default());
        self.queues.entry(id).or_insert_with(|| Queue::new(name.cloned()));
        id
    }

    /// Moves a waiting workload onto a claim, which is not yet on the books, or back into its line.
    pub fn move_to(&mut self, books: &mut Books, id: WorkloadId, claim: Option<Claim>) {
        if let Some(waiter) = self.withdraw(books, id) {
            self.insert(waiter, claim);
        }
    }

    /// In a line, it gets the shape that the line shares.
    pub fn insert(&mut self, mut waiter: Queued, claim: Option<Claim>) -> &Queued {
        let (rank, queue) = (waiter.rank, self.queues.get_mut(&waiter.queue).expect("its queue is open"));
        if let Some(claim) = claim {
            queue.claimants.insert(rank);
            self.claims.insert(rank.id, claim);
        } else {
            let usage = || queue::least_usage(&queue.spec.groups, &queue.slots, &waiter.shape);
            let line = queue.lines.insert(rank, &waiter.shape, usage);
            (waiter.line, waiter.shape) = (Some(line), queue.lines.get(line).shape.clone());
            queue.clocks.extend(queue.shares_a_clock().then_some((waiter.past.since, rank.id)));
            // Behind the head of its line it cannot start either, and changes nobody's turn.
            let is_head = queue.lines.get(line).members.first() == Some(&rank);
            self.arrivals.extend((is_head || queue.is_strict() || queue.shares_a_clock()).then_some(waiter.queue));
        }
        self.waiters.entry(rank.id).insert_entry(waiter).into_mut()
    }

    pub fn withdraw(&mut self, books: &mut Books, id: WorkloadId) -> Option<Queued> {
        let mut waiter = self.waiters.remove(&id)?;
        let queue = self.queues.get_mut(&waiter.queue)?;
        queue.clocks.remove(&(waiter.past.since, id));
        if let Some(line) = waiter.line.take() {
            queue.lines.remove(line, waiter.rank);
        } else {
            queue.claimants.remove(&waiter.rank);
            self.claims.remove(&id)?.lift(&mut books.ledger);
        }
        Some(waiter)
    }

    pub fn book_claim(&mut self, books: &mut Books, id: WorkloadId) -> &mut Claim {
        let claim = self.claims.get_mut(&id).expect("it has a claim");
        claim.book(books, id);
        claim
    }

    /// Takes a claim off the books, but keeps it.
    pub fn lift_claim(&mut self, books: &mut Books, id: WorkloadId) {
        self.claims.entry(id).and_modify(|claim| claim.lift(&mut books.ledger));
    }

    pub fn firm_claim(&self, id: WorkloadId) -> Option<&Claim> {
        self.claims.get(&id).filter(|claim| claim.is_firm())
    }

    /// What a queue's claims count for in the book of now.
    pub fn claimed_now(&self, queue: PoolId) -> Tally<Slot> {
        let claimants = self.queues.get(&queue).into_iter().flat_map(|queue| &queue.claimants);
        let charges = claimants.filter_map(|rank| self.claims[&rank.id].booked_now.as_ref());
        charges.flat_map(|charge| charge.usage.iter()).map(|(slot, amount)| (*slot, amount)).collect()
    }

    /// Only such work can be planned for afresh. A claim is on the books, and would count against its own workload.
    pub fn is_in_line(&self, id: WorkloadId) -> bool {
        self.waiters.get(&id).is_some_and(|waiter| waiter.line.is_some())
    }

    /// `None` while it has a claim.
    pub fn line_of(&self, id: WorkloadId) -> Option<&Line> {
        let waiter = self.waiters.get(&id)?;
        Some(self.queues[&waiter.queue].lines.get(waiter.line?))
    }

    pub fn queue_of(&self, id: WorkloadId) -> Option<&Queue> {
        self.queues.get(&self.waiters.get(&id)?.queue)
    }

    pub fn wait(&self, books: &Books, id: WorkloadId) -> Option<Wait> {
        let (waiter, queue) = (self.waiters.get(&id)?, self.queue_of(id)?);
        let Some(line) = waiter.line.map(|line| queue.lines.get(line)) else {
            if let Basis::Expects(wait) = &self.claims[&id].basis {
                return Some(wait.clone());
            }
            let victims = books.drain_for(id).map_or(0, |drain| drain.victims);
            return Some(Reason::Preempting { need: waiter.shape.least_need(), victims }.into());
        };
        let afar = |wait: &Wait| wait.reason.seen_from_afar(waiter.shape.least_need()).into();
        let mut own = if line.is_at_front(waiter.rank) { line.wait.clone() } else { line.wait.as_ref().map(afar) };
        if let Some(wait) = &mut own {
            wait.reserved = queue.reservation_of(id);
            // The time is that of the head of its line, which may have waited longer.
            if let Reason::Deferred { at, protected, .. } = &mut wait.reason
                && *at < queue.ready_at(waiter.past.since)
            {
                (*at, *protected) = (queue.ready_at(waiter.past.since), false);
            }
        }
        // Where LocalQueues take turns, the first need not have the best rank.
        let held_up = queue.blocker.is_some_and(|first| first < waiter.rank || (first != waiter.rank && own.is_none()));
        if held_up { Some(self.behind(id)) } else { own }
    }

    /// Whether `wait` would say that it lacks nodes, without the cost of its figures.
    pub fn lacks_nodes(&self, id: WorkloadId) -> bool {
        let Some(waiter) = self.waiters.get(&id) else { return false };
        let Some(line) = waiter.line else {
            return matches!(&self.claims[&id].basis, Basis::Expects(wait) if wait.reason.is_about_nodes());
        };
        let queue = &self.queues[&waiter.queue];
        queue.lines.get(line).wait.as_ref().is_some_and(|wait| wait.reason.is_about_nodes())
            && queue.blocker.is_none_or(|first| first >= waiter.rank)
    }

    pub fn wait_in_full(&self, books: &Books, id: WorkloadId) -> Option<Wait> {
        match (self.wait(books, id)?, self.waiters[&id].line) {
            (Wait { reason: Reason::FarBack { .. }, .. }, Some(line)) => {
                self.queue_of(id)?.lines.get(line).wait.clone()
            }
            (wait, _) => Some(wait),
        }
    }

    pub fn behind(&self, id: WorkloadId) -> Wait {
        let waiter = &self.waiters[&id];
        Reason::Behind { queue: self.queues[&waiter.queue].label(), need: waiter.shape.least_need() }.into()
    }

    pub fn take_reworded(&mut self) -> Vec<WorkloadId> {
        let lines = self.queues.values_mut().flat_map(|queue| queue.lines.take_reworded());
        lines.map(|rank| rank.id).chain(std::mem::take(&mut self.reworded)).collect()
    }

    pub fn places(&self) -> HashMap<WorkloadId, Place> {
        let mut places = HashMap::with_capacity(self.waiters.len());
        for queue in self.queues.values().filter(|queue| queue.name.is_some()) {
            let mut line: Vec<Rank> = queue.lines.members().chain(queue.claimants.iter().copied()).collect();
            line.sort_by_cached_key(|rank| (self.firm_claim(rank.id).is_none(), *rank));
            let takes_turns = |rank: &Rank| self.waiters[&rank.id].shape.local_queue.is_some();
            let is_ordered = line.len() == 1 || (queue.is_strict() && !line.iter().any(takes_turns));
            let mut before = 0;
            // A process that starts later cannot tell which of those that came in one second was first.
            for tied in line.chunk_by(|a, b| (a.priority(), a.since) == (b.priority(), b.since)) {
                let place =
                    |at| Place { position: before + at, of: line.len(), is_exact: is_ordered && tied.len() == 1 };
                places.extend(tied.iter().zip(1..).map(|(rank, at)| (rank.id, place(at))));
                before += tied.len();
            }
        }
        places
    }
}
