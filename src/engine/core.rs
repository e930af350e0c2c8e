//! The engine's parts side by side, and each step that takes a workload from one to another.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::attempt::{Attempt, View};
use super::books::{Booked, Books, Charge};
use super::config::Config;
use super::decision::{Decision, Stop, Victim};
use super::evictions::Evictions;
use super::gang::{self, Gang};
use super::placement::NodeSpec;
use super::planning::Room;
use super::trial::Trial;
use super::units::{NodeName, Tally, Time, WorkloadId};
use super::vacancies::{Lacking, Vacancies};
use super::waiting::{Basis, Claim, Queued, Waiting};
use super::wakes::Wakes;
use super::workload::{Assignment, Charged, Past, Run, Shape, Stage, Start, Waiter};

#[derive(Debug, Default)]
pub struct Core {
    /// The time of the last decision.
    pub now: Time,
    pub config: Config,
    pub books: Books,
    pub waiting: Waiting,
    pub evictions: Evictions,
    pub lacking: BTreeMap<WorkloadId, Lacking>,
    pub stops: BTreeMap<WorkloadId, Stop>,
    /// Whether quotas or Budgets have changed by themselves since the owner last asked.
    pub has_shifted: bool,
    pub wakes: Wakes,
    pub decisions: Vec<Decision>,
}

impl Core {
    /// Asks something about one waiting workload, with all that a plan needs and no way to make a change that lasts.
    pub fn try_for<T>(&mut self, id: WorkloadId, ask: impl FnOnce(&Attempt, &mut Trial) -> T) -> T {
        let view = View { config: &self.config, waiting: &self.waiting, now: self.now };
        ask(&view.attempt(id), &mut Trial::new(&mut self.books))
    }

    pub fn apply_config(&mut self) {
        if self.config.apply(&mut self.books.ledger, &mut self.waiting) {
            self.books.relink_meters();
            self.wakes.stop_at = Some(Time(i64::MIN));
            self.wake_all();
        }
    }

    /// Takes in edits ahead of the pass, which is still to treat them as news.
    pub fn apply_config_early(&mut self) {
        if self.config.is_edited {
            self.apply_config();
            self.config.is_edited = true;
        }
    }

    /// A Budget that is spent or refilled, and shares that have other nodes, are taken in as edits are.
    pub fn follow_the_clock(&mut self) {
        let now = self.now;
        if self.config.windows.next_change().is_some_and(|at| at <= now) {
            self.config.capacity.doubt();
        }
        self.config.windows.now = now;
        while let Some(name) = self.config.windows.one_that_is_over(now) {
            let nodes = &self.books.ledger.nodes;
            self.set_node(&name, nodes.find(&name).and_then(|node| nodes.get(node).spec.clone()));
        }
        let is_rescaled = self.config.capacity.take_due(now)
            && self.config.measure(&self.waiting, &self.books.ledger.nodes, now) != self.config.capacity.supplies;
        if is_rescaled {
            self.config.capacity.note_change(now);
        }
        if !self.books.meters.is_empty() {
            self.apply_config_early();
        }
        let has_shifted = self.books.meters.settle(now) || is_rescaled;
        self.config.is_edited |= has_shifted;
        self.has_shifted |= has_shifted;
    }

    /// Returns its index if it has changed.
    pub fn set_node(&mut self, name: &NodeName, mut spec: Option<NodeSpec>) -> Option<usize> {
        spec.iter_mut().for_each(|spec| _ = spec.maintenance.take_if(|window| window.end <= self.now));
        self.config.windows.set(name, spec.as_ref().and_then(|spec| spec.maintenance));
        let node = self.books.ledger.nodes.set(name, spec)?;
        self.books.doubt(node);
        self.wakes.may_stop.extend(self.books.on_node(node));
        self.wakes.nodes_freed();
        self.config.capacity.doubt();
        Some(node)
    }

    pub fn wake_all(&mut self) {
        self.wakes.outlooks = Default::default();
        let busy = self.waiting.queues.iter().filter(|(_, it)| !it.lines.is_empty() || !it.claimants.is_empty());
        self.wakes.trees.extend(busy.map(|(id, _)| *id));
    }

    pub fn submit(&mut self, past: Past, Waiter { rank, queue, shape }: Waiter) -> Arc<Shape> {
        let queue = self.waiting.open(&mut self.books.ledger, queue.as_ref());
        match self.waiting.waiters.get(&rank.id) {
            Some(known) if (known.rank, known.queue, &known.shape) == (rank, queue, &shape) => known.shape.clone(),
            // An edit of a Budget, a policy or any node's maintenance changes the terms of work that has evicted already.
            Some(known)
                if (known.rank, known.queue) == (rank, queue)
                    && known.shape.has_the_pods_of(&shape)
                    && self.waiting.firm_claim(rank.id).is_some() =>
            {
                self.wakes.trees.insert(queue);
                self.wakes.outlooks.forget(queue);
                self.waiting.waiters.entry(rank.id).and_modify(|known| known.shape = shape.clone());
                shape
            }
            _ => {
                self.remove(rank.id);
                let waiter = Queued { rank, past, queue, shape, line: None, has_taken_over: false };
                self.waiting.insert(waiter, None).shape.clone()
            }
        }
    }

    pub fn restore_claim(&mut self, id: WorkloadId, assignment: Assignment) {
        let (Some(waiter), ledger) = (self.waiting.waiters.get(&id), &mut self.books.ledger) else { return };
        let usage = ledger.slots(&assignment.usage(&waiter.shape));
        let provisioned = &self.waiting.queues[&waiter.queue].spec.provisioned;
        let on_nodes =
            gang::on_named_nodes(&Gang::new(&self.config, provisioned, &waiter.shape, &assignment), &ledger.nodes);
        let charge = Charge { on_nodes, ..Charge::of_pods(waiter.queue, usage, &waiter.shape, assignment.counts()) };
        self.wakes.trees.insert(waiter.queue);
        self.wakes.outlooks.forget(waiter.queue);
        self.waiting.move_to(&mut self.books, id, Some(Claim::new(assignment, charge, Basis::Preempted)));
    }

    pub fn charge(&mut self, stated: Charged) {
        let (id, queue) = (stated.rank.id, self.waiting.open(&mut self.books.ledger, stated.queue.as_ref()));
        let mut work = self.books.resolve(stated, queue);
        let known = self.books.get(id);
        let was_overdue = known.is_some_and(|it| (it.stage, it.reserved_at) == (Stage::Overdue, work.reserved_at));
        self.evictions.complete(&mut work, was_overdue);
        if let Some((new, old)) =
            work.moves.as_mut().zip(known.and_then(|it| it.moves.as_ref())).filter(|(new, old)| new.to == old.to)
        {
            new.on_nodes.clone_from(&old.on_nodes);
        }
        if known == Some(&work) {
            return;
        }
        if self.waiting.waiters.contains_key(&id) {
            self.remove(id);
        }
        let before = self.books.remove(id);
        self.place(&mut work);
        let timed = self.config.backfills || !self.config.protective.is_empty();
        let same_quota = before.as_ref().is_some_and(|before| {
            let same_times = (before.run.started, before.run.ends_by) == (work.run.started, work.run.ends_by);
            (before.rank, before.stage, before.charge.queue) == (work.rank, Stage::Running, work.charge.queue)
                && (work.stage, &work.charge.usage) == (Stage::Running, &before.charge.usage)
                && (before.run.funding.is_none() || work.run.funding.is_some())
                && (same_times || !timed)
        });
        let is_awaited = work.run.was_preempted || self.config.backfills || !self.waiting.claims.is_empty();
        if is_awaited && before.as_ref().is_some_and(Booked::has_pods_to_land) && !work.has_pods_to_land() {
            self.wakes.nodes_freed();
        }
        // Whoever could move it, or needs to be reassigned itself, has more to try.
        if work.is_placed() && before.as_ref().is_none_or(|it| it.run != work.run) && !self.config.movable.is_empty() {
            self.wakes.nodes_freed();
        }
        self.wakes.nodes |= work.is_placed();
        self.wakes.may_stop.insert(id);
        if same_quota {
            self.wakes.namespace(&work.charge.namespace);
        } else {
            before.iter().chain([&work]).for_each(|work| self.wakes.freed(&work.charge));
        }
        self.books.insert(work);
    }

    /// Finds nodes for the unbound pods of work that is off the books, and keeps those that it had as far as they are free.
    pub fn place(&mut self, work: &mut Booked) {
        let nodes = &self.books.ledger.nodes;
        let gang = Gang::of(&self.config, &self.waiting, work).zip(work.unbound.as_ref());
        let on_nodes = gang.map(|(gang, (_, assignment))| {
            let placed = Vacancies::of(&gang, assignment, nodes, &work.charge.on_nodes).on_nodes();
            gang.place_others(nodes, placed, &work.charge.on_nodes)
        });
        if let Some((moves, (shape, _))) =
            work.moves.as_mut().filter(|it| it.on_nodes.is_empty()).zip(work.unbound.as_ref())
        {
            moves.on_nodes =
                Vacancies::of(&Gang::released(&self.config, &[], shape, &moves.to), &moves.to, nodes, &[]).on_nodes();
        }
        if std::mem::replace(&mut work.charge.on_nodes, on_nodes.unwrap_or_default()) != work.charge.on_nodes {
            self.wakes.nodes_freed();
        }
    }

    /// Puts work back on the books with new domains.
    pub fn reassign(&mut self, mut work: Booked, assignment: Assignment, victims: Vec<Victim>) {
        let id = work.rank.id;
        victims.iter().for_each(|it| self.restage(it.id, Stage::Draining { overdue_at: Time::NEVER }, Some(id)));
        work.unbound.iter_mut().for_each(|(_, own)| own.clone_from(&assignment));
        self.place(&mut work);
        self.books.insert(work);
        let unsent = self.evictions.plan_for_running(id, &victims, self.now);
        victims.iter().for_each(|victim| self.follow_eviction(victim.id));
        self.decisions.push(Decision::Reassign { id, assignment, victims });
        self.decisions.extend(unsent.iter().map(|victim| Decision::Withdraw { id: victim.id }));
    }

    pub fn next_retry(&self) -> Option<Time> {
        self.lacking.values().map(|lacking| lacking.retry_at).min()
    }

    pub fn remove(&mut self, id: WorkloadId) {
        self.books.remove(id).inspect(|work| self.wakes.freed(&work.charge));
        self.waiting.claims.get(&id).inspect(|claim| self.wakes.freed(&claim.charge));
        if let Some(waiter) = self.waiting.withdraw(&mut self.books, id) {
            self.waiting.arrivals.insert(waiter.queue);
        }
        self.waiting.reworded.remove(&id);
        self.lacking.remove(&id);
        self.stops.remove(&id);
        self.evictions.forget(id);
    }

    pub fn admit(&mut self, id: WorkloadId, Room { mut assignment, charge, .. }: Room) {
        let Some(waiter) = self.waiting.withdraw(&mut self.books, id) else { return };
        let limits = (waiter.shape.start == Start::Waves).then(|| self.books.ledger.limits(&charge.namespace));
        let in_waves = limits.flatten().and_then(|limits| limits.could_never_fit(&charge.footprint));
        self.wakes.taken(&charge);
        let (run, account) = (Run::beginning(&waiter.shape, self.now), waiter.shape.local_queue.clone());
        gang::name_nodes(&self.config, &self.books.ledger.nodes, &waiter.shape, &charge.on_nodes, &mut assignment);
        let unbound = Some((waiter.shape, assignment.clone()));
        let (rank, reserved_at, pods, bound) = (waiter.rank, self.now, Tally::default(), Vec::new());
        let (stage, evicted_for) = (Stage::Running, None);
        self.books.insert(Booked {
            rank,
            reserved_at,
            charge,
            pods,
            bound,
            unbound,
            stage,
            evicted_for,
            moves: None,
            run,
        });
        if let Some(queue) = account.as_ref().and_then(|_| self.waiting.queues.get_mut(&waiter.queue)) {
            queue.rescore(&self.books, account.as_ref(), self.now, &self.config.rules);
        }
        self.evictions.note_admission(id);
        self.decisions.push(Decision::Admit { id, assignment, in_waves });
    }

    pub fn claim(&mut self, id: WorkloadId, Room { mut assignment, charge, .. }: Room, basis: Basis) -> &mut Claim {
        let shape = &self.waiting.waiters[&id].shape;
        gang::name_nodes(&self.config, &self.books.ledger.nodes, shape, &charge.on_nodes, &mut assignment);
        self.waiting.move_to(&mut self.books, id, Some(Claim::new(assignment, charge, basis)));
        self.waiting.book_claim(&mut self.books, id)
    }

    pub fn preempt(&mut self, id: WorkloadId, mut room: Room, victims: Vec<Victim>) {
        let (is_first, moves) = (self.waiting.firm_claim(id).is_none(), std::mem::take(&mut room.moves));
        for (victim, to) in &moves {
            // It may be of another tree, so that its eviction wakes nobody in this one.
            self.wakes.trees.insert(room.charge.queue);
            self.books
                .remove(*victim)
                .into_iter()
                .for_each(|it| self.books.insert(Booked { moves: Some(to.clone().into()), ..it }));
        }
        victims.iter().for_each(|it| self.restage(it.id, Stage::Draining { overdue_at: Time::NEVER }, Some(id)));
        let claim = self.claim(id, room, Basis::Preempted).assignment.clone();
        let counts_on_others = self.waiting.claims[&id].overdraws_now(&self.books.ledger);
        let is_tentative = counts_on_others && self.evictions.may_be_tentative(id) && is_first;
        self.waiting
            .claims
            .entry(id)
            .and_modify(|claim| (claim.counts_on_others, claim.is_tentative) = (counts_on_others, is_tentative));
        let unsent = self.evictions.plan(id, &victims, counts_on_others, self.now);
        moves.iter().for_each(|(victim, it)| self.evictions.note_move(*victim, &it.to));
        victims.iter().for_each(|victim| self.follow_eviction(victim.id));
        self.decisions.extend(moves.into_iter().map(|(id, it)| Decision::Move { id, to: it.to }));
        self.decisions.push(Decision::Preempt { id, claim, victims });
        self.decisions.extend(unsent.iter().map(|victim| Decision::Withdraw { id: victim.id }));
    }

    /// Puts a claimant back in line, and gives its claim to a workload that takes this room for it.
    pub fn hand_over(&mut self, from: WorkloadId, id: WorkloadId, room: Room) {
        let Claim { counts_on_others, is_tentative, .. } = self.waiting.claims[&from];
        self.drop_claim(from);
        for victim in self.unstored_victims_of(from) {
            self.evictions.pass_on(victim, id);
            self.follow_eviction(victim);
        }
        let claim = self.claim(id, room, Basis::Preempted);
        (claim.counts_on_others, claim.is_tentative) = (counts_on_others, is_tentative);
        let claim = claim.assignment.clone();
        self.waiting.waiters.entry(id).and_modify(|waiter| waiter.has_taken_over = true);
        self.waiting.reworded.insert(id);
        self.decisions.push(Decision::TakeOver { id, claim, from });
    }

    /// Puts a claimant back in line, and calls off what it can of its evictions.
    pub fn unclaim(&mut self, id: WorkloadId) {
        self.drop_claim(id);
        self.decisions.push(Decision::Unclaim { id });
        self.unstored_victims_of(id).into_iter().for_each(|victim| self.spare(victim, self.now));
    }

    pub fn continue_turn(&mut self, now: Time) {
        self.evictions.continue_turn(&self.books, &self.waiting).into_iter().for_each(|victim| self.spare(victim, now));
    }

    pub fn mark_overdue(&mut self) {
        while let Some((_, id)) = self.books.next_overdue().filter(|(at, _)| *at <= self.now) {
            let renewed = self.evictions.take_renewable(id);
            if renewed.is_empty() {
                self.restage(id, Stage::Overdue, self.books.get(id).and_then(|work| work.evicted_for));
                self.decisions.push(Decision::Overdue { id });
            }
            renewed.into_iter().for_each(|victim| self.renew_eviction(victim, self.now));
        }
    }

    pub fn renew_eviction(&mut self, victim: WorkloadId, now: Time) {
        self.evictions.begin_anew(victim, now);
        self.follow_eviction(victim);
    }

    fn drop_claim(&mut self, id: WorkloadId) {
        self.wakes.freed(&self.waiting.claims[&id].charge);
        self.waiting.move_to(&mut self.books, id, None);
        self.waiting.reworded.insert(id);
    }

    fn spare(&mut self, id: WorkloadId, now: Time) {
        if !self.evictions.give_up(id, now) {
            return;
        }
        self.evictions.forget(id);
        self.restage(id, Stage::Running, None);
        self.wakes.may_stop.insert(id);
        self.decisions.push(Decision::Spare { id });
    }

    fn unstored_victims_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        self.books.victims_of(id).map(|work| work.rank.id).filter(|id| self.evictions.of(*id).is_some()).collect()
    }

    /// Gives a victim the preemptor and the deadline of its eviction, if that is not stored.
    fn follow_eviction(&mut self, id: WorkloadId) {
        if let Some(mut work) = self.evictions.of(id).and_then(|_| self.books.remove(id)) {
            let was_overdue = std::mem::replace(&mut work.stage, Stage::Running) == Stage::Overdue;
            self.evictions.complete(&mut work, was_overdue);
            self.books.insert(work);
        }
    }

    fn restage(&mut self, id: WorkloadId, stage: Stage, evicted_for: Option<WorkloadId>) {
        if let Some(work) = self.books.remove(id) {
            self.wakes.freed(&work.charge);
            self.books.insert(Booked {
                stage,
                evicted_for,
                moves: work.moves.filter(|_| stage != Stage::Running),
                ..work
            });
        }
    }
}
