//! One pass: admits, in order, everything that the changes since the last one let in.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::backfill::Reservation;
use super::books::{Charge, Held, Ledger, Sign};
use super::claims::Basis;
use super::plan::{Plan, Room};
use super::quota::{Book, NodeId};
use super::reason::Reason;
use super::sieve::{Lowest, Sieve};
use super::tournament::Tournament;
use super::units::{IdMap, LocalQueueName, Tally, Time, WorkloadId};
use super::workload::{Rank, Run, Stage, Start};
use super::{Decision, Engine, least_need};

/// How long the numbers in a reason may lag behind admissions.
const REASON_LAG: Duration = Duration::from_secs(1);

/// The next workload of one queue.
struct Head {
    queue: NodeId,
    rank: Rank,
    /// Each admission outdates all plans, so none is made until its turn could have come.
    plan: Option<Box<Plan>>,
    /// The state of the books that it was chosen and planned for.
    epoch: u64,
}

#[derive(Default)]
pub(super) struct Round {
    /// By how far up each borrows, as far as that is known, then by rank.
    heads: BTreeMap<(u32, Rank), Head>,
    /// Under fair sharing, the heads that want room in a cohort stand here instead, and go after those.
    contenders: IdMap<NodeId, Head>,
    tournament: Tournament,
    /// Absent when reasons are to be brought up to date.
    sieve: Option<Lowest>,
    pub epoch: u64,
    pub earmarks: Vec<Charge>,
    /// By root, until when room is kept for a deferred preemption.
    pub kept_until: BTreeMap<NodeId, Time>,
    /// By root.
    pub reservations: BTreeMap<NodeId, Vec<Reservation>>,
}

impl Round {
    fn next_head(&mut self, ledger: &mut Ledger) -> Option<Head> {
        let first = self.heads.pop_first().map(|(_, head)| head);
        first.or_else(|| self.contenders.remove(&self.tournament.pop(ledger)?))
    }
}

impl Engine {
    /// Decides all that can be decided at `now`. The books already reflect what is returned.
    pub fn decide(&mut self, now: Time) -> Vec<Decision> {
        self.now = now;
        self.books.accounts.settle(now, &self.rules);
        self.wakes.ring(now);
        while let Some((_, id)) = self.books.next_overdue().filter(|(at, _)| *at <= now) {
            if let Some(held) = self.books.remove(id) {
                self.wakes.freed(&held.charge);
                self.books.insert(Held { stage: Stage::Overdue, ..held });
                self.decisions.push(Decision::Overdue { id });
            }
        }
        self.review_nodes();
        let is_refresh = self.wakes.refresh_at.take_if(|at| *at <= now).is_some();
        let is_thorough = (is_refresh && !self.wakes.unread) || self.wakes.config;
        if is_refresh {
            self.wakes.trees.append(&mut self.wakes.outdated);
        }
        // An eviction can free more than its preemptor needs, which calls for a further round.
        while self.wakes.any() {
            self.apply_config();
            let (only_arrivals, queues) = self.wake_queues(now);
            self.round(queues, (!is_thorough).then(Lowest::default), now);
            // An arrival that counts on draining room may leave others short of quota, and so free to evict.
            let passing = self.claims.values().filter(|claim| matches!(claim.basis, Basis::Expects(_)));
            let passing = passing.map(|claim| self.books.ledger.tree.root(claim.charge.queue));
            self.wakes.trees.extend(passing.filter(|root| only_arrivals.contains(root)));
        }
        if !self.wakes.outdated.is_empty() {
            self.wakes.refresh_at.get_or_insert(now + REASON_LAG);
        }
        self.books.accounts.settle(now, &self.rules);
        std::mem::take(&mut self.decisions)
    }

    /// When `decide` has something to do even if nothing else happens.
    pub fn next_deadline(&self) -> Option<Time> {
        self.next_decision().into_iter().chain(self.wakes.refresh_at).min()
    }

    /// The same for a caller that reads no reasons.
    pub(super) fn next_decision(&self) -> Option<Time> {
        let overdue = self.books.next_overdue().map(|(at, _)| at);
        overdue.into_iter().chain(self.wakes.next_alarm()).min().filter(|at| *at != Time::NEVER)
    }

    /// Returns the roots under which only arrivals are looked at, and the queues for a round.
    fn wake_queues(&mut self, now: Time) -> (BTreeSet<NodeId>, BTreeSet<NodeId>) {
        let tree = &self.books.ledger.tree;
        let mut roots: BTreeSet<NodeId> =
            std::mem::take(&mut self.wakes.trees).into_iter().map(|id| tree.root(id)).collect();
        // An arrival competes with passing claims and with earmarks, and both last for one round only.
        let mut contested: BTreeSet<NodeId> = self.wakes.arrivals.iter().map(|id| tree.root(*id)).collect();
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
        contested.retain(|root| !roots.contains(root));
        (contested, queues)
    }

    fn round(&mut self, queues: BTreeSet<NodeId>, sieve: Option<Lowest>, now: Time) {
        let mut round = Round { sieve, ..Round::default() };
        for id in queues {
            let Some(queue) = self.queues.get_mut(&id) else { continue };
            if queue.is_strict() {
                queue.lines.wake();
            }
            self.reworded.extend(queue.blocker.take().map(|rank| rank.id));
            self.reworded.extend(queue.reserved.take().map(|(id, _)| id));
            if queue.lines.has_rivals() {
                self.rescore(id, None);
            }
            self.offer_head(&mut round, id);
        }
        while let Some(head) = round.next_head(&mut self.books.ledger) {
            let is_current = head.epoch == round.epoch;
            match head.plan {
                Some(plan) if is_current => self.act(&mut round, head.queue, head.rank, *plan, now),
                None if is_current || self.sift(&mut round, head.queue) == Some(head.rank) => {
                    self.plan_head(&mut round, head.queue, head.rank);
                    continue;
                }
                _ => {}
            }
            round.tournament.replay(&mut self.books.ledger, head.queue);
            self.offer_head(&mut round, head.queue);
        }
        round.earmarks.iter().for_each(|earmark| self.books.ledger.post(Book::Now, Sign::Remove, earmark));
        self.wakes.arrivals.clear();
    }

    fn rescore(&mut self, id: NodeId, only: Option<&LocalQueueName>) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.lines.rescore(only, |name| self.books.accounts.score(name, &queue.capacities, self.now, &self.rules));
        }
    }

    /// The first head of a queue that is worth a plan.
    fn sift(&mut self, round: &mut Round, node: NodeId) -> Option<Rank> {
        let queue = self.queues.get_mut(&node)?;
        let sieve = round.sieve.as_mut().and_then(|lowest| Sieve::new(&self.books, &self.rules, node, queue, lowest));
        let Some(mut sieve) = sieve else { return queue.lines.peek().map(|(rank, _)| rank) };
        let mut is_outdated = false;
        let first = loop {
            is_outdated |= queue.lines.skip(|gate, priority| sieve.is_shut(gate, priority));
            let Some((rank, line)) = queue.lines.peek() else { break None };
            match sieve.stops(queue, queue.lines.get(line), rank.priority()) {
                None => break Some(rank),
                gate => queue.lines.pass_over(rank, line, gate),
            }
            is_outdated = true;
        };
        if is_outdated && !self.wakes.unread {
            self.wakes.outdated.insert(self.books.ledger.tree.root(node));
        }
        first
    }

    fn offer_head(&mut self, round: &mut Round, queue: NodeId) {
        if let Some(rank) = self.sift(round, queue) {
            round.heads.insert((0, rank), Head { queue, rank, plan: None, epoch: round.epoch });
        }
    }

    fn plan_head(&mut self, round: &mut Round, queue: NodeId, rank: Rank) {
        let head = Head { queue, rank, plan: Some(Box::new(self.planner(rank.id).plan())), epoch: round.epoch };
        match head.plan.as_deref().and_then(Plan::room) {
            Some(room) if self.rules.fair_sharing.is_some() && self.books.ledger.tree.parent(queue).is_some() => {
                round.tournament.enter(&mut self.books.ledger, queue, rank, room.charge.usage.clone());
                round.contenders.insert(queue, head);
            }
            room => {
                round.heads.insert((room.map_or(0, |room| room.height), rank), head);
            }
        }
    }

    fn act(&mut self, round: &mut Round, queue: NodeId, rank: Rank, mut plan: Plan, now: Time) {
        let (id, root) = (rank.id, self.books.ledger.tree.root(queue));
        if let Some(reservations) = round.reservations.get_mut(&root) {
            plan = self.give_way(reservations, id, plan);
        }
        let lacks_quota = match &plan {
            Plan::Blocked(wait, _) => wait.reason.is_short_of_quota(),
            plan => matches!(plan, Plan::Preempt(..)),
        };
        if lacks_quota
            && !round.reservations.contains_key(&root)
            && let Some(loser) = self.take_over(id)
        {
            round.tournament.replay(&mut self.books.ledger, loser);
            round.epoch += 1;
            return;
        }
        // To a plan, room that is kept looks like room that drains.
        if let Some(until) = round.kept_until.get(&root)
            && let Plan::Await(_, wait) | Plan::Blocked(wait, _) = &mut plan
            && wait.reason.counts_on_draining()
        {
            wait.reason = Reason::Kept { need: least_need(&self.waiters[&id].shape), until: *until };
        }
        match plan {
            // To count on it would have later work evict for room that nobody is about to take.
            Plan::Await(room, wait) if !self.fits_beside_earmarks(round, &room.charge) => {
                return self.block(round, queue, rank, wait, None);
            }
            Plan::Admit(room) if self.queues[&queue].has_claimant_before(rank) => {
                let wait = self.behind(id).into();
                self.claim(id, room, Basis::Expects(wait));
            }
            Plan::Admit(room) => self.admit(id, room, now),
            Plan::Preempt(room, victims) => {
                let losers = victims.iter().filter_map(|victim| self.books.get(victim.id));
                let losers: BTreeSet<NodeId> = losers.map(|held| held.charge.queue).collect();
                self.preempt(id, room, victims);
                losers.into_iter().for_each(|loser| round.tournament.replay(&mut self.books.ledger, loser));
            }
            Plan::Await(room, wait) => {
                // Who counts on draining room depends on who could evict, which changes as protections end.
                if let Some(at) = self.next_end_of_protection(root) {
                    self.wakes.set_alarm(queue, at);
                }
                self.wakes.listen(&self.books.ledger, &self.waiters[&id].shape, queue);
                self.claim(id, room, Basis::Expects(wait));
                self.reworded.insert(id);
            }
            Plan::Blocked(wait, room) => return self.block(round, queue, rank, wait, room),
        }
        round.epoch += 1;
    }

    pub(super) fn admit(&mut self, id: WorkloadId, room: Room, now: Time) {
        let Some(waiter) = self.withdraw(id) else { return };
        let limits =
            self.books.ledger.namespaces.get(&waiter.shape.namespace).filter(|_| waiter.shape.start == Start::Waves);
        let in_waves: Option<Reason> = limits.and_then(|limits| limits.could_never_hold(&room.charge.footprint));
        self.wakes.taken(&room.charge);
        let (run, account) = (Run::beginning(&waiter.shape, now), waiter.shape.local_queue.clone());
        self.books.insert(Held {
            rank: waiter.rank,
            reserved_at: now,
            charge: room.charge,
            pods: Tally::default(),
            bound: Vec::new(),
            unbound: Some((waiter.shape, room.assignment.clone())),
            stage: Stage::Running,
            evicted_for: None,
            run,
        });
        if account.is_some() {
            self.rescore(waiter.queue, account.as_ref());
        }
        self.decisions.push(Decision::Admit { id, assignment: room.assignment, in_waves });
    }
}
