//! What a search for room reads beside the books: the workload that it is for, and the terms of the search.

use super::books::{Booked, Books};
use super::config::Config;
use super::gang::Gang;
use super::placement::STEPS;
use super::policy::Preemption;
use super::quota::PoolId;
use super::units::{Book, FlavorName, Time, WorkloadId};
use super::waiting::{Queue, Waiting};
use super::workload::{Assignment, Past, Rank, Shape};

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub config: &'a Config,
    pub waiting: &'a Waiting,
    pub now: Time,
}

#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub view: View<'a>,
    pub rank: Rank,
    pub shape: &'a Shape,
    pub past: &'a Past,
    pub home: PoolId,
    pub queue: &'a Queue,
    /// When any eviction would be.
    pub at: Time,
    /// The books in which room must be free.
    pub horizon: &'static [Book],
    /// Off while asking only what is free.
    pub may_evict: bool,
    /// Whether full nodes or a full ResourceQuota alone may be a cause, as far as its queue allows.
    pub beyond_quota: bool,
    /// Without it, no share has a say, and any victims must leave its queue within its nominal quota.
    pub may_borrow: bool,
    /// Whether it may start under a Budget that is spent and scavenges.
    pub scavenges: bool,
    /// Off while asking only whether there are victims.
    pub seeks_best: bool,
    /// How many a search for nodes may take.
    pub steps: usize,
    /// Pod sets and the flavors in which they found no nodes.
    pub without_nodes: &'a [(String, FlavorName)],
}

impl<'a> View<'a> {
    /// With all the rights of a workload that waits.
    pub fn attempt(self, id: WorkloadId) -> Attempt<'a> {
        let waiter = &self.waiting.waiters[&id];
        Attempt::new(self, waiter.rank, &waiter.shape, &waiter.past, waiter.queue)
    }
}

impl<'a> Attempt<'a> {
    pub fn new(view: View<'a>, rank: Rank, shape: &'a Shape, past: &'a Past, home: PoolId) -> Self {
        Self {
            view,
            rank,
            shape,
            past,
            home,
            queue: &view.waiting.queues[&home],
            at: view.now,
            horizon: &Book::BOTH,
            may_evict: true,
            beyond_quota: false,
            may_borrow: true,
            scavenges: false,
            seeks_best: true,
            steps: STEPS,
            without_nodes: &[],
        }
    }

    pub fn without_evicting(self) -> Self {
        Self { may_evict: false, ..self }
    }

    pub fn policy(&self) -> Preemption {
        self.queue.spec.preemption
    }

    pub fn is_fair(&self) -> bool {
        self.view.config.rules.fair_sharing.is_some()
    }

    /// Whether anything could make other victims better than the first that are found.
    pub fn weighs_victims(&self, books: &Books) -> bool {
        self.seeks_best
            && (self.queue.spec.tuning.least_work_lost || !books.budgets.is_empty() || !books.accounts.is_empty())
    }

    /// From when it may evict. A claimant's wait is over, even if the work whose longer wait it counted on has left.
    pub fn ready_at(&self) -> Time {
        let at = self.queue.ready_at(self.past.since);
        if at > self.view.now && self.view.waiting.firm_claim(self.rank.id).is_some() { self.view.now } else { at }
    }

    /// Until when running work is safe from it, if it ever was.
    pub fn safe_until(&self, work: &Booked) -> Option<Time> {
        let (View { config, waiting, .. }, queue) = (self.view, work.charge.queue);
        let least = config.protective.contains(&queue).then(|| waiting.queues[&queue].spec.tuning.min_runtime)?;
        // Another queue can only ever evict it for quota that it borrows.
        let span = if queue == self.home { least } else { least.min(config.rules.max_borrowed_protection) };
        Some(work.run.started? + span)
    }

    pub fn gang(&self, assignment: &'a Assignment) -> Gang<'a> {
        let mut gang = Gang::new(self.view.config, &self.queue.spec.provisioned, self.shape, assignment);
        gang.steps = self.steps;
        gang
    }
}
