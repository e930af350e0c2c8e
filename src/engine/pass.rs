//! One pass: admits, in order, everything that the changes since the last one let in.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::books::{Charge, Held, Sign};
use super::claims::Basis;
use super::plan::{Plan, Room};
use super::quota::{Book, NodeId};
use super::reason::{Reason, Wait};
use super::units::{Tally, Time, WorkloadId};
use super::workload::{Rank, Stage, Start};
use super::{Decision, Engine, Place};

/// How long the numbers in a reason may lag behind admissions.
const REASON_LAG: Duration = Duration::from_secs(1);

/// The next workload of one queue, with its plan.
struct Head {
    queue: NodeId,
    plan: Plan,
    /// The state of the books that the plan was made for.
    epoch: u64,
}

#[derive(Default)]
struct Round {
    /// By how far up each borrows, then by rank.
    heads: BTreeMap<(u32, Rank), Head>,
    epoch: u64,
    earmarks: Vec<Charge>,
}

impl Engine {
    /// Decides all that can be decided at `now`. The books already reflect what is returned.
    pub fn decide(&mut self, now: Time) -> Vec<Decision> {
        while let Some((_, id)) = self.books.next_overdue().filter(|(at, _)| *at <= now) {
            if let Some(held) = self.books.remove(id) {
                self.wakes.freed(&held.charge);
                self.books.insert(Held { stage: Stage::Overdue, ..held });
                self.decisions.push(Decision::Overdue { id });
            }
        }
        if self.wakes.refresh_at.take_if(|at| *at <= now).is_some() {
            self.wakes.trees.append(&mut self.wakes.outdated);
        }
        // An eviction can free more than its preemptor needs, which calls for a further round.
        while self.wakes.any() {
            self.apply_config();
            let queues = self.wake_queues(now);
            self.round(queues, now);
        }
        if !self.wakes.outdated.is_empty() {
            self.wakes.refresh_at.get_or_insert(now + REASON_LAG);
        }
        std::mem::take(&mut self.decisions)
    }

    /// When `decide` has something to do even if nothing else happens.
    pub fn next_deadline(&self) -> Option<Time> {
        let overdue = self.books.next_overdue().map(|(at, _)| at).filter(|at| *at != Time::NEVER);
        overdue.into_iter().chain(self.wakes.refresh_at).min()
    }

    fn wake_queues(&mut self, now: Time) -> BTreeSet<NodeId> {
        let tree = &self.books.ledger.tree;
        let mut roots: BTreeSet<NodeId> =
            std::mem::take(&mut self.wakes.trees).into_iter().map(|id| tree.root(id)).collect();
        // An arrival competes with passing claims and with earmarks, and both last for one round only.
        let contested: BTreeSet<NodeId> = self.wakes.arrivals.iter().map(|id| tree.root(*id)).collect();
        let passing = self.claims.values().filter(|claim| matches!(claim.basis, Basis::Expects(_)));
        let rivals = passing.map(|claim| claim.charge.queue).chain(self.earmarking.iter().copied());
        roots.extend(rivals.map(|id| tree.root(id)).filter(|root| contested.contains(root)));

        let mut queues: BTreeSet<NodeId> = roots.iter().flat_map(|root| tree.queues_under(*root, |_| true)).collect();
        self.review_claims(&roots, now);
        for id in &queues {
            self.queues.entry(*id).and_modify(|queue| queue.lines.wake());
            self.earmarking.remove(id);
        }
        queues.append(&mut self.wakes.arrivals);
        queues
    }

    fn round(&mut self, queues: BTreeSet<NodeId>, now: Time) {
        let mut round = Round::default();
        for id in queues {
            let Some(queue) = self.queues.get_mut(&id) else { continue };
            if queue.is_strict() {
                queue.lines.wake();
            }
            self.reworded.extend(queue.blocker.take().map(|rank| rank.id));
            self.offer_head(&mut round, id);
        }
        while let Some(((_, rank), head)) = round.heads.pop_first() {
            if head.epoch == round.epoch {
                self.act(&mut round, head.queue, rank, head.plan, now);
            }
            self.offer_head(&mut round, head.queue);
        }
        round.earmarks.iter().for_each(|earmark| self.books.ledger.post(Book::Now, Sign::Remove, earmark));
        self.wakes.arrivals.clear();
    }

    fn offer_head(&mut self, round: &mut Round, queue: NodeId) {
        if let Some((rank, _)) = self.queues[&queue].lines.peek() {
            let plan = self.planner(rank.id).plan();
            round.heads.insert((plan.height(), rank), Head { queue, plan, epoch: round.epoch });
        }
    }

    fn act(&mut self, round: &mut Round, queue: NodeId, rank: Rank, plan: Plan, now: Time) {
        let id = rank.id;
        match plan {
            Plan::Admit(room) if self.queues[&queue].has_claimant_before(rank) => {
                let wait = self.behind(id).into();
                self.claim(id, room, Basis::Expects(wait));
            }
            Plan::Admit(room) => self.admit(id, room, now),
            Plan::Preempt(room, victims) => self.preempt(id, room, victims),
            Plan::Await(room, wait) => {
                self.wakes.listen(&self.books.ledger, &self.waiters[&id].shape, queue);
                self.claim(id, room, Basis::Expects(wait));
                self.reworded.insert(id);
            }
            Plan::Blocked(wait, room) => return self.block(round, queue, rank, wait, room),
        }
        round.epoch += 1;
    }

    fn block(&mut self, round: &mut Round, node: NodeId, rank: Rank, wait: Wait, room: Option<Room>) {
        let waiter = &self.waiters[&rank.id];
        self.wakes.listen(&self.books.ledger, &waiter.shape, node);
        let (Some(queue), Place::Line(line)) = (self.queues.get_mut(&node), &waiter.place) else { return };
        let holds_up = queue.is_strict() && queue.inactive.is_none() && !wait.reason.steps_aside();
        queue.lines.block(rank, *line, wait);
        if holds_up {
            queue.lines.rest();
            queue.blocker = Some(rank);
            self.reworded.insert(rank.id);
            if let Some(room) = room {
                self.earmark(round, room);
            }
        }
    }

    /// Keeps what a blocked StrictFIFO head has a right to from work that ranks below it, for this
    /// round. Otherwise borrowers that it cannot evict could take turns with its quota for ever.
    fn earmark(&mut self, round: &mut Round, room: Room) {
        let (tree, queue) = (&self.books.ledger.tree, room.charge.queue);
        if tree.parent(queue).is_none() {
            return;
        }
        let usage = room.charge.usage.map(|slot, need| {
            let allowance =
                if room.height == 0 { Some(Default::default()) } else { tree.quota(queue, *slot).borrowing_limit };
            allowance.map_or(need, |allowance| need.min(tree.unused(queue, *slot) + allowance).or_zero())
        });
        let earmark = Charge::of_quota(queue, usage);
        self.books.ledger.post(Book::Now, Sign::Add, &earmark);
        self.earmarking.insert(queue);
        round.earmarks.push(earmark);
        round.epoch += 1;
    }

    pub(super) fn admit(&mut self, id: WorkloadId, room: Room, now: Time) {
        let Some(waiter) = self.withdraw(id) else { return };
        let limits =
            self.books.ledger.namespaces.get(&waiter.shape.namespace).filter(|_| waiter.shape.start == Start::Waves);
        let in_waves: Option<Reason> = limits.and_then(|limits| limits.could_never_hold(&room.charge.footprint));
        self.wakes.taken(&room.charge);
        self.books.insert(Held {
            rank: waiter.rank,
            reserved_at: now,
            charge: room.charge,
            pods: Tally::default(),
            bound: Vec::new(),
            unbound: Some((waiter.shape, room.assignment.clone())),
            stage: Stage::Running,
            evicted_for: None,
        });
        self.decisions.push(Decision::Admit { id, assignment: room.assignment, in_waves });
    }
}
