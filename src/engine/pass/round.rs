//! One round over some queues: their heads take turns, and each starts, evicts, or is told why it waits.

use std::collections::{BTreeMap, BTreeSet};

use super::latecomers::{Entry, Latecomers};
use super::precheck::{Known, Precheck, plain_usage};
use super::standstill::Standstill;
use super::tournament::Tournament;
use super::{crowding, earmarks, put_off, reasons, scavenging};
use crate::engine::books::Charge;
use crate::engine::core::Core;
use crate::engine::planning::{self, Leaver, Plan, Reservation, Room};
use crate::engine::quota::{self, PoolId};
use crate::engine::reason::{Reason, Wait};
use crate::engine::units::{Book, IdMap, Sign, Time, WorkloadId};
use crate::engine::waiting::Basis;
use crate::engine::workload::Rank;

/// The next workload of one queue.
struct Head {
    queue: PoolId,
    rank: Rank,
    /// Each admission outdates all plans, so none is made until its turn could have come.
    plan: Option<Box<Plan>>,
    /// Whether it contends without a plan. Free quota lets all queues contend, and mostly only the first gets any.
    is_plain: bool,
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
    latecomers: Vec<Latecomers>,
    /// Whether any head has had its turn in the tournament.
    has_begun: bool,
    /// Absent when reasons are to be brought up to date.
    precheck: Option<Known>,
    standstill: Option<Standstill>,
    /// Whether reasons that it passes over need another look. They do not if the sweep is about to come to them.
    outdates: bool,
    epoch: u64,
    /// What heads that cannot start keep from those after them, for the rest of the round.
    earmarks: Vec<Charge>,
    /// By root, until when room is kept for a deferred preemption.
    kept_until: BTreeMap<PoolId, Time>,
    /// By root.
    reservations: BTreeMap<PoolId, Vec<Reservation>>,
    /// By root, as of this epoch.
    leaving: BTreeMap<PoolId, Vec<Leaver>>,
    /// Whether a head could have taken room that a gang whose search was put off may have a better right to.
    is_given_up: bool,
}

/// After an edit, and to refresh their reasons, it makes a plan for every line, unless they are too many. For a call
/// without a limit, none are too many after an edit.
pub fn play(core: &mut Core, queues: BTreeSet<PoolId>, latecomers: Vec<Latecomers>, is_edited: bool, is_refresh: bool) {
    let rewords = (is_edited || is_refresh) && !core.config.unread;
    let is_thorough = (is_edited && core.wakes.put_off.limit.is_none())
        || (rewords && reasons::fit_in_a_round(core, &queues))
        || queues.iter().any(|id| scavenging::is_near(core, *id));
    let outdates = !rewords && !core.config.unread;
    let mut round = Round { precheck: (!is_thorough).then(Known::default), outdates, latecomers, ..Round::default() };
    round.standstill =
        (!is_thorough && !rewords && round.latecomers.is_empty()).then(|| Standstill::among(core, &queues)).flatten();
    for &id in &queues {
        let Some(queue) = core.waiting.queues.get_mut(&id) else { continue };
        core.wakes.outlooks.forget(id);
        if queue.is_strict() {
            queue.lines.wake();
        }
        core.waiting.reworded.extend(queue.blocker.take().map(|rank| rank.id));
        core.waiting.reworded.extend(queue.reserved.take().map(|(id, _)| id));
        if queue.lines.has_rivals() {
            queue.rescore(&core.books, None, core.now, &core.config.rules);
        }
        round.offer_head(core, id);
    }
    while let Some(head) = round.next_head(core) {
        if round.stands_still(core, head.queue) {
            continue;
        }
        let is_current = head.epoch == round.epoch;
        match head.plan {
            Some(plan) if is_current => round.act(core, head.queue, head.rank, *plan),
            None if is_current && head.is_plain => {
                let plan = core.try_for(head.rank.id, planning::plan);
                round.act(core, head.queue, head.rank, plan);
            }
            None if !head.is_plain && (is_current || round.first_hopeful(core, head.queue) == Some(head.rank)) => {
                let is_passed =
                    round.passes_crowded(core, head.queue, head.rank) || round.puts_off(core, head.queue, head.rank);
                if !is_passed {
                    round.plan_head(core, head.queue, head.rank);
                    continue;
                }
            }
            _ => {}
        }
        if round.is_given_up {
            core.wakes.trees.extend(queues.iter().copied().chain(round.latecomers.iter().map(|it| it.root)));
            break;
        }
        round.tournament.replay(&core.books.ledger.tree, head.queue);
        round.offer_head(core, head.queue);
    }
    earmarks::post(&round.earmarks, core, Sign::Remove);
    std::mem::take(&mut core.waiting.arrivals).into_iter().for_each(|id| core.wakes.outlooks.forget(id));
}

impl Round {
    fn next_epoch(&mut self) {
        self.epoch += 1;
        self.leaving.clear();
    }

    fn next_head(&mut self, core: &mut Core) -> Option<Head> {
        if let Some((_, head)) = self.heads.pop_first() {
            return Some(head);
        }
        for at in 0..self.latecomers.len() {
            let best = self.tournament.best(self.latecomers[at].root);
            self.latecomers[at].next(core, best).into_iter().for_each(|entry| self.enter(core, entry));
        }
        let queue = self.tournament.pop(&core.books.ledger.tree)?;
        self.has_begun = true;
        self.contenders.remove(&queue)
    }

    fn enter(&mut self, core: &mut Core, Entry { queue, rank, usage }: Entry) {
        core.wakes.outlooks.forget(queue);
        self.tournament.enter(&core.books.ledger.tree, queue, rank, usage);
        self.contenders.insert(queue, Head { queue, rank, plan: None, is_plain: true, epoch: 0 });
    }

    /// Has these queues join the round, before their usage changes. Heads enter the tournament in the order of their
    /// ranks, so those after `turn` have not done so if it has not begun.
    fn call_in(&mut self, core: &mut Core, turn: Rank, queues: &BTreeSet<PoolId>) {
        let (has_begun, mut taken) = (self.has_begun, Vec::new());
        for latecomers in &mut self.latecomers {
            taken.extend(latecomers.take_out(core, |queue| !has_begun || queues.contains(&queue)));
        }
        for entry @ Entry { queue, rank, .. } in taken {
            if has_begun || rank < turn {
                self.enter(core, entry);
            } else {
                core.wakes.outlooks.forget(queue);
                self.heads.insert((0, rank), Head { queue, rank, plan: None, is_plain: false, epoch: 0 });
            }
        }
    }

    /// The first head of a queue that is worth a plan.
    fn first_hopeful(&mut self, core: &mut Core, id: PoolId) -> Option<Rank> {
        let (queue, rules) = (core.waiting.queues.get_mut(&id)?, &core.config.rules);
        quota::rank(&mut core.books.ledger.tree);
        let precheck = self.precheck.as_mut().and_then(|known| Precheck::new(&core.books, rules, id, queue, known));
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
        if is_outdated && self.outdates {
            core.wakes.outdated.insert(core.books.ledger.tree.root(id));
        }
        first
    }

    fn offer_head(&mut self, core: &mut Core, queue: PoolId) {
        if let Some(rank) = self.first_hopeful(core, queue) {
            self.heads.insert((0, rank), Head { queue, rank, plan: None, is_plain: false, epoch: self.epoch });
        }
    }

    /// Passes over the rest of a queue of which nothing can start. Its reservation is still needed if anybody reads it, or
    /// if other work may come to yield to it.
    fn stands_still(&mut self, core: &mut Core, home: PoolId) -> bool {
        let Some(standstill) = &mut self.standstill else { return false };
        let (root, queue) = (core.books.ledger.tree.root(home), &core.waiting.queues[&home]);
        let Some(reservations) = self.reservations.get(&root) else { return false };
        let (has_reserved, is_read) = (queue.reserved.is_some(), !core.config.unread);
        if is_read && (!has_reserved || queue.lines.has_fresh()) {
            return false;
        }
        let mut others = self.heads.values().chain(self.contenders.values());
        let mut stands =
            |id| core.books.ledger.tree.root(id) != root || standstill.has(core, id, reservations, self.epoch);
        let rests = stands(home) && (has_reserved || others.all(|head| stands(head.queue)));
        if rests {
            core.waiting.queues.entry(home).and_modify(|queue| queue.lines.rest());
            core.wakes.outdated.extend(self.outdates.then_some(root));
        }
        rests
    }

    /// Passes over a head that still finds no nodes. This waits for its turn, since an admission before it may leave it
    /// short of quota, and so free to evict.
    fn passes_crowded(&self, core: &mut Core, id: PoolId, rank: Rank) -> bool {
        let Some(queue) = core.waiting.queues.get_mut(&id).filter(|_| self.precheck.is_some()) else { return false };
        let tuning = queue.spec.tuning;
        let keeps_nothing =
            !queue.is_strict() && tuning.wait.is_zero() && (!tuning.backfill || queue.reserved.is_some());
        let Some(line) = core.waiting.waiters[&rank.id].line.filter(|_| keeps_nothing) else { return false };
        quota::rank(&mut core.books.ledger.tree);
        let lasts = crowding::lasts(&core.config, &core.books, (id, queue), rank, line);
        if lasts {
            queue.lines.pass_over(rank, line, None);
            core.wakes.listen(&core.books.ledger, &queue.lines.get(line).shape, id);
            core.wakes.outdated.extend(self.outdates.then_some(id));
        }
        lasts
    }

    /// Takes a head that found no nodes to be blocked as it was, if the call has no steps left for its search.
    fn puts_off(&mut self, core: &mut Core, home: PoolId, rank: Rank) -> bool {
        let line = core.wakes.put_off.limit.and_then(|_| core.waiting.waiters[&rank.id].line);
        let wait = line.and_then(|line| put_off::instead_of_a_search(core, home, line));
        wait.map(|wait| self.block_without_a_search(core, home, rank, wait, None)).is_some()
    }

    fn gives_up_for(&mut self, core: &mut Core, room: &Room) -> bool {
        self.is_given_up = put_off::precede(core, &room.charge);
        self.is_given_up
    }

    fn plan_head(&mut self, core: &mut Core, queue: PoolId, rank: Rank) {
        let contends = core.config.rules.fair_sharing.is_some() && core.books.ledger.tree.parent(queue).is_some();
        let may_guess = contends && self.precheck.is_some();
        let usage = may_guess.then(|| core.try_for(rank.id, |it, books| plain_usage(it, books))).flatten();
        let plan = usage.is_none().then(|| Box::new(core.try_for(rank.id, planning::plan)));
        let head = Head { queue, rank, plan, is_plain: usage.is_some(), epoch: self.epoch };
        let room = head.plan.as_deref().and_then(Plan::room);
        let height = room.map_or(0, |room| room.height);
        match usage.or_else(|| room.filter(|_| contends).map(|room| room.charge.usage.clone())) {
            Some(usage) => {
                self.tournament.enter(&core.books.ledger.tree, queue, rank, usage);
                self.contenders.insert(queue, head);
            }
            None => _ = self.heads.insert((height, rank), head),
        }
    }

    fn act(&mut self, core: &mut Core, queue: PoolId, rank: Rank, mut plan: Plan) {
        let (id, root) = (rank.id, core.books.ledger.tree.root(queue));
        if matches!(plan, Plan::Await(..) | Plan::Blocked(..)) {
            plan = earmarks::plan_on_unlent_quota(&self.earmarks, core, queue, id).unwrap_or(plan);
        }
        if !matches!(plan, Plan::Blocked(..)) && plan.room().is_some_and(|room| self.gives_up_for(core, room)) {
            return;
        }
        // Room that is kept for a StrictFIFO head may never come free, unlike that for a deferred preemption.
        if let Plan::Await(room, _) = &plan
            && !self.earmarks.is_empty()
            && !self.kept_until.contains_key(&root)
            && !earmarks::fits_beside(&self.earmarks, core, &room.charge)
        {
            plan = earmarks::plan_past(&self.earmarks, core, queue, id).unwrap_or(plan);
        }
        let lacks_quota = match &plan {
            Plan::Blocked(wait, _) => wait.reason.is_short_of_quota(),
            plan => matches!(plan, Plan::Preempt(..)),
        };
        if let Some(reservations) = self.reservations.get_mut(&root) {
            let look_again_at;
            (plan, look_again_at) = core.try_for(id, |it, books| planning::give_way(it, books, reservations, plan));
            look_again_at.inspect(|at| core.wakes.set_alarm(queue, *at));
        } else if lacks_quota && let Some((from, room)) = core.try_for(id, planning::take_over) {
            if self.gives_up_for(core, &room) {
                return;
            }
            let loser = core.waiting.waiters[&from].queue;
            self.call_in(core, rank, &[loser].into());
            core.hand_over(from, id, room);
            self.tournament.replay(&core.books.ledger.tree, loser);
            self.next_epoch();
            return;
        }
        // To a plan, room that is kept looks like room that drains.
        if let Some(until) = self.kept_until.get(&root)
            && let Plan::Await(_, wait) | Plan::Blocked(wait, _) = &mut plan
            && wait.reason.counts_on_draining()
        {
            wait.reason = Reason::Kept { need: core.waiting.waiters[&id].shape.least_need(), until: *until };
        }
        if let Plan::Await(_, wait) | Plan::Blocked(wait, _) = &mut plan
            && !self.earmarks.is_empty()
            && core.books.stopping().next().is_none()
        {
            wait.reason.forget_draining();
        }
        match plan {
            // To count on it would have later work evict for room that nobody is about to take.
            Plan::Await(room, wait) if !earmarks::fits_beside(&self.earmarks, core, &room.charge) => {
                return self.block(core, queue, rank, wait, None);
            }
            Plan::Admit(room) if core.waiting.queues[&queue].has_claimant_before(rank) => {
                core.claim(id, room, Basis::Expects(core.waiting.behind(id)));
            }
            Plan::Admit(room) => core.admit(id, room),
            Plan::Preempt(room, victims) => {
                let losers = victims.iter().filter_map(|victim| core.books.get(victim.id));
                let losers: BTreeSet<PoolId> = losers.map(|work| work.charge.queue).collect();
                self.call_in(core, rank, &losers);
                core.preempt(id, room, victims);
                losers.into_iter().for_each(|loser| self.tournament.replay(&core.books.ledger.tree, loser));
            }
            Plan::Await(room, wait) => {
                // Who counts on draining room depends on who could evict, which changes as protections end.
                earmarks::next_end_of_protection(core, root).inspect(|at| core.wakes.set_alarm(queue, *at));
                core.wakes.listen(&core.books.ledger, &core.waiting.waiters[&id].shape, queue);
                core.claim(id, room, Basis::Expects(wait));
                core.waiting.reworded.insert(id);
            }
            Plan::Blocked(wait, room) => return self.block(core, queue, rank, wait, room),
        }
        self.next_epoch();
    }

    fn block(&mut self, core: &mut Core, home: PoolId, rank: Rank, wait: Wait, room: Option<Room>) {
        let line = core.waiting.waiters[&rank.id].line;
        line.inspect(|line| crowding::watch(core, (home, *line), rank.id, &wait));
        self.block_without_a_search(core, home, rank, wait, room);
    }

    fn block_without_a_search(&mut self, core: &mut Core, home: PoolId, rank: Rank, wait: Wait, room: Option<Room>) {
        let (queue, root) = (&core.waiting.queues[&home], core.books.ledger.tree.root(home));
        let holds_up = queue.is_strict() && queue.inactive.is_none() && !wait.reason.steps_aside();
        let reserves = queue.spec.tuning.backfill && queue.reserved.is_none() && wait.reason.may_reserve();
        if (holds_up || reserves) && queue.lines.has_rivals() {
            // Usage decays, so that in time another LocalQueue's work may be the first.
            core.wakes.set_alarm(home, core.now + core.config.rules.usage_refresh());
        }
        if reserves && let Some(it) = self.reserve(core, root, rank.id, &wait.reason) {
            core.waiting.queues.entry(home).and_modify(|queue| queue.reserved = Some((rank.id, it.at)));
            self.reservations.entry(root).or_default().push(it);
            core.wakes.earmarking.insert(home);
            core.waiting.reworded.insert(rank.id);
        }
        if let Reason::Deferred { at, .. } | Reason::PodsLanding { until: at, .. } = wait.reason {
            core.wakes.set_alarm(home, at);
        }
        let tree = &core.books.ledger.tree;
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
            core.books.ledger.post(Book::Now, Sign::Add, &earmark);
            core.wakes.earmarking.insert(home);
            self.earmarks.push(earmark);
            self.next_epoch();
        }

        let waiter = &core.waiting.waiters[&rank.id];
        core.wakes.listen(&core.books.ledger, &waiter.shape, home);
        let (Some(queue), Some(line)) = (core.waiting.queues.get_mut(&home), waiter.line) else { return };
        let ready_at = queue.ready_at(waiter.past.since);
        if ready_at > core.now {
            core.wakes.set_alarm(home, ready_at);
        }
        queue.lines.block(rank, line, wait);
        if holds_up {
            queue.lines.rest();
            queue.blocker = Some(rank);
            core.waiting.reworded.insert(rank.id);
        }
    }

    fn reserve(&mut self, core: &mut Core, root: PoolId, id: WorkloadId, reason: &Reason) -> Option<Reservation> {
        let leaving = self.leaving.entry(root).or_insert_with(|| planning::leaving(&core.books, root, core.now));
        core.try_for(id, |it, books| planning::reserve(it, books, leaving, reason))
    }
}
