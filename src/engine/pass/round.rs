//! One round over some queues: their heads take turns, and each starts, evicts, or is told why it waits.

use std::collections::{BTreeMap, BTreeSet};

use super::precheck::{Lowest, Precheck};
use super::tournament::Tournament;
use crate::engine::books::Charge;
use crate::engine::planning::{self, Plan, Reservation, Room};
use crate::engine::quota::PoolId;
use crate::engine::reason::{Reason, Wait};
use crate::engine::state::State;
use crate::engine::trial::Trial;
use crate::engine::units::{Book, IdMap, Sign, Time, WorkloadId};
use crate::engine::waiting::Basis;
use crate::engine::workload::Rank;

/// The next workload of one queue.
struct Head {
    queue: PoolId,
    rank: Rank,
    /// Each admission outdates all plans, so none is made until its turn could have come.
    plan: Option<Box<Plan>>,
    /// The state of the books that it was chosen and planned for.
    epoch: u64,
}

#[derive(Default)]
struct Round {
    /// By how far up each borrows, as far as that is known, then by rank.
    heads: BTreeMap<(u32, Rank), Head>,
    /// Under fair sharing, the heads that want room in a cohort stand here instead, and go after those.
    contenders: IdMap<PoolId, Head>,
    tournament: Tournament,
    /// Absent when reasons are to be brought up to date.
    precheck: Option<Lowest>,
    epoch: u64,
    /// What heads that cannot start keep from those after them, for the rest of the round.
    earmarks: Vec<Charge>,
    /// By root, until when room is kept for a deferred preemption.
    kept_until: BTreeMap<PoolId, Time>,
    /// By root.
    reservations: BTreeMap<PoolId, Vec<Reservation>>,
}

/// A thorough round makes a plan for every line, and so brings its reason up to date.
pub fn play(state: &mut State, queues: BTreeSet<PoolId>, is_thorough: bool) {
    let mut round = Round { precheck: (!is_thorough).then(Lowest::default), ..Round::default() };
    for id in queues {
        let Some(queue) = state.waiting.queues.get_mut(&id) else { continue };
        if queue.is_strict() {
            queue.lines.wake();
        }
        state.waiting.reworded.extend(queue.blocker.take().map(|rank| rank.id));
        state.waiting.reworded.extend(queue.reserved.take().map(|(id, _)| id));
        if queue.lines.has_rivals() {
            queue.rescore(&state.books, None, state.now, &state.config.rules);
        }
        round.offer_head(state, id);
    }
    while let Some(head) = round.next_head(state) {
        let is_current = head.epoch == round.epoch;
        match head.plan {
            Some(plan) if is_current => round.act(state, head.queue, head.rank, *plan),
            None if is_current || round.first_hopeful(state, head.queue) == Some(head.rank) => {
                round.plan_head(state, head.queue, head.rank);
                continue;
            }
            _ => {}
        }
        round.tournament.replay(&mut state.books, head.queue);
        round.offer_head(state, head.queue);
    }
    round.post_earmarks(state, Sign::Remove);
    state.waiting.arrivals.clear();
}

impl Round {
    fn next_head(&mut self, state: &mut State) -> Option<Head> {
        let first = self.heads.pop_first().map(|(_, head)| head);
        first.or_else(|| self.contenders.remove(&self.tournament.pop(&mut state.books)?))
    }

    /// The first head of a queue that is worth a plan.
    fn first_hopeful(&mut self, state: &mut State, id: PoolId) -> Option<Rank> {
        let (queue, rules) = (state.waiting.queues.get_mut(&id)?, &state.config.rules);
        let precheck = self.precheck.as_mut().and_then(|lowest| Precheck::new(&state.books, rules, id, queue, lowest));
        let Some(mut precheck) = precheck else { return queue.lines.peek().map(|(rank, _)| rank) };
        let mut is_outdated = false;
        let first = loop {
            is_outdated |= queue.lines.skip(|threshold, priority| precheck.is_unmet(threshold, priority));
            let Some((rank, line)) = queue.lines.peek() else { break None };
            match precheck.stops(queue, queue.lines.get(line), rank.priority()) {
                None => break Some(rank),
                threshold => queue.lines.pass_over(rank, line, threshold),
            }
            is_outdated = true;
        };
        if is_outdated && !state.wakes.unread {
            state.wakes.outdated.insert(state.books.ledger.tree.root(id));
        }
        first
    }

    fn offer_head(&mut self, state: &mut State, queue: PoolId) {
        if let Some(rank) = self.first_hopeful(state, queue) {
            self.heads.insert((0, rank), Head { queue, rank, plan: None, epoch: self.epoch });
        }
    }

    fn plan_head(&mut self, state: &mut State, queue: PoolId, rank: Rank) {
        let head = Head { queue, rank, plan: Some(state.try_for(rank.id, planning::plan).into()), epoch: self.epoch };
        match head.plan.as_deref().and_then(Plan::room) {
            Some(room)
                if state.config.rules.fair_sharing.is_some() && state.books.ledger.tree.parent(queue).is_some() =>
            {
                self.tournament.enter(&mut state.books, queue, rank, room.charge.usage.clone());
                self.contenders.insert(queue, head);
            }
            room => _ = self.heads.insert((room.map_or(0, |room| room.height), rank), head),
        }
    }

    fn act(&mut self, state: &mut State, queue: PoolId, rank: Rank, mut plan: Plan) {
        let (id, root) = (rank.id, state.books.ledger.tree.root(queue));
        // Room that is kept for a StrictFIFO head may never come free, unlike that for a deferred preemption.
        if let Plan::Await(room, _) = &plan
            && !self.earmarks.is_empty()
            && !self.kept_until.contains_key(&root)
            && !self.fits_beside_earmarks(state, &room.charge)
        {
            plan = self.plan_past_earmarks(state, queue, id).unwrap_or(plan);
        }
        let lacks_quota = match &plan {
            Plan::Blocked(wait, _) => wait.reason.is_short_of_quota(),
            plan => matches!(plan, Plan::Preempt(..)),
        };
        if let Some(reservations) = self.reservations.get_mut(&root) {
            let look_again_at;
            (plan, look_again_at) = state.try_for(id, |it, books| planning::give_way(it, books, reservations, plan));
            look_again_at.inspect(|at| state.wakes.set_alarm(queue, *at));
        } else if lacks_quota && let Some((from, room)) = state.try_for(id, planning::take_over) {
            let loser = state.waiting.waiters[&from].queue;
            state.hand_over(from, id, room);
            self.tournament.replay(&mut state.books, loser);
            self.epoch += 1;
            return;
        }
        // To a plan, room that is kept looks like room that drains.
        if let Some(until) = self.kept_until.get(&root)
            && let Plan::Await(_, wait) | Plan::Blocked(wait, _) = &mut plan
            && wait.reason.counts_on_draining()
        {
            wait.reason = Reason::Kept { need: state.waiting.waiters[&id].shape.least_need(), until: *until };
        }
        match plan {
            // To count on it would have later work evict for room that nobody is about to take.
            Plan::Await(room, wait) if !self.fits_beside_earmarks(state, &room.charge) => {
                return self.block(state, queue, rank, wait, None);
            }
            Plan::Admit(room) if state.waiting.queues[&queue].has_claimant_before(rank) => {
                state.claim(id, room, Basis::Expects(state.waiting.behind(id)));
            }
            Plan::Admit(room) => state.admit(id, room),
            Plan::Preempt(room, victims) => {
                let losers = victims.iter().filter_map(|victim| state.books.get(victim.id));
                let losers: BTreeSet<PoolId> = losers.map(|work| work.charge.queue).collect();
                state.preempt(id, room, victims);
                losers.into_iter().for_each(|loser| self.tournament.replay(&mut state.books, loser));
            }
            Plan::Await(room, wait) => {
                // Who counts on draining room depends on who could evict, which changes as protections end.
                next_end_of_protection(state, root).inspect(|at| state.wakes.set_alarm(queue, *at));
                state.wakes.listen(&state.books.ledger, &state.waiting.waiters[&id].shape, queue);
                state.claim(id, room, Basis::Expects(wait));
                state.waiting.reworded.insert(id);
            }
            Plan::Blocked(wait, room) => return self.block(state, queue, rank, wait, room),
        }
        self.epoch += 1;
    }

    fn block(&mut self, state: &mut State, home: PoolId, rank: Rank, wait: Wait, room: Option<Room>) {
        let (queue, root) = (&state.waiting.queues[&home], state.books.ledger.tree.root(home));
        let holds_up = queue.is_strict() && queue.inactive.is_none() && !wait.reason.steps_aside();
        let reserves = queue.spec.tuning.backfill && queue.reserved.is_none() && wait.reason.may_reserve();
        if (holds_up || reserves) && queue.lines.has_rivals() {
            // Usage decays, so that in time another LocalQueue's work may be the first.
            state.wakes.set_alarm(home, state.now + state.config.rules.usage_refresh());
        }
        if reserves && let Some(it) = state.try_for(rank.id, |it, books| planning::reserve(it, books, &wait.reason)) {
            state.waiting.queues.entry(home).and_modify(|queue| queue.reserved = Some((rank.id, it.at)));
            self.reservations.entry(root).or_default().push(it);
            state.wakes.earmarking.insert(home);
            state.waiting.reworded.insert(rank.id);
        }
        if let Reason::Deferred { at, .. } | Reason::PodsLanding { until: at, .. } = wait.reason {
            state.wakes.set_alarm(home, at);
        }
        let tree = &state.books.ledger.tree;
        let kept = match (room, &wait.reason) {
            // Whatever started in that room would be protected afresh, and could put the eviction off for ever.
            (Some(Room { charge, .. }), Reason::Deferred { at, protected: true, .. }) => {
                self.kept_until.entry(root).or_insert(*at);
                // Only its own quota is kept, since a queue's own policy could otherwise idle a lender's for days.
                let own = |slot| tree.available(Book::Now, home, slot).min(tree.unused(home, slot)).or_zero();
                Some(charge.usage.map(|slot, need| need.min(own(*slot))))
            }
            // Borrowers that a StrictFIFO head cannot evict could otherwise take turns with its quota for ever.
            (Some(Room { charge, height, .. }), _) if holds_up && root != home => {
                Some(charge.usage.map(|slot, need| {
                    let allowance =
                        if height == 0 { Some(Default::default()) } else { tree.quota(home, *slot).borrowing_limit };
                    allowance.map_or(need, |allowance| need.min(tree.unused(home, *slot) + allowance).or_zero())
                }))
            }
            _ => None,
        };
        if let Some(earmark) = kept.map(|usage| Charge::of_quota(home, usage)) {
            state.books.ledger.post(Book::Now, Sign::Add, &earmark);
            state.wakes.earmarking.insert(home);
            self.earmarks.push(earmark);
            self.epoch += 1;
        }

        let waiter = &state.waiting.waiters[&rank.id];
        state.wakes.listen(&state.books.ledger, &waiter.shape, home);
        let (Some(queue), Some(line)) = (state.waiting.queues.get_mut(&home), waiter.line) else { return };
        let ready_at = queue.ready_at(waiter.past.since);
        if ready_at > state.now {
            state.wakes.set_alarm(home, ready_at);
        }
        queue.lines.block(rank, line, wait);
        if holds_up {
            queue.lines.rest();
            queue.blocker = Some(rank);
            state.waiting.reworded.insert(rank.id);
        }
    }

    /// Other room that is free, or else its queue's own quota, which no earmark may keep from it.
    fn plan_past_earmarks(&self, state: &mut State, queue: PoolId, id: WorkloadId) -> Option<Plan> {
        let free = state.try_for(id, |it, books| planning::plan(&it.without_evicting(), books));
        if matches!(free, Plan::Admit(_)) {
            return Some(free);
        }
        self.post_earmarks(state, Sign::Remove);
        let owned = state.try_for(id, planning::plan_as_owner);
        self.post_earmarks(state, Sign::Add);
        if owned.is_none() {
            let root = state.books.ledger.tree.root(queue);
            next_end_of_protection(state, root).inspect(|at| state.wakes.set_alarm(queue, *at));
        }
        owned
    }

    fn post_earmarks(&self, state: &mut State, sign: Sign) {
        self.earmarks.iter().for_each(|earmark| state.books.ledger.post(Book::Now, sign, earmark));
    }

    fn fits_beside_earmarks(&self, state: &mut State, charge: &Charge) -> bool {
        let mut books = Trial::new(&mut state.books);
        self.earmarks.iter().for_each(|earmark| books.charge(Sign::Add, earmark));
        books.ledger.fits_queue(Book::Settled, charge)
    }
}

/// For a preemptor in any queue of this tree.
fn next_end_of_protection(State { config, books, waiting, now, .. }: &State, root: PoolId) -> Option<Time> {
    let ends = config.protective.iter().filter(|queue| books.ledger.tree.root(**queue) == root).flat_map(|queue| {
        let least = waiting.queues[queue].spec.tuning.min_runtime;
        let starts = books.running(*queue).filter_map(|work| work.run.started);
        starts.flat_map(move |start| [start + least, start + least.min(config.rules.max_borrowed_protection)])
    });
    ends.filter(|at| at > now).min()
}
