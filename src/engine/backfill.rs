//! Backfill: a queue's first blocked workload gets a start time, and later work passes only if it cannot delay that.
//!
//! A reservation lasts for one round, and is worked out again from the declared ends of running work.
//! Since nothing that passed can delay it, the next round finds the same time or an earlier one.

use super::books::{Books, Charge, Held, Ledger, Sign};
use super::plan::{Plan, Planner, Room};
use super::preemption::Victim;
use super::quota::{Book, NodeId, Slot};
use super::reason::Reason;
use super::seating::Gang;
use super::units::{Amount, Tally, Time, WorkloadId};
use super::workload::Stage;
use super::{Engine, least_need};

pub(super) struct Reservation {
    id: WorkloadId,
    room: Room,
    /// `None` while work without a limit is in its way.
    pub at: Option<Time>,
    /// Whether it is nodes that it lacks.
    lacks_nodes: bool,
    /// What takes the settled book to that time: running work that ends by then, and draining work that does not.
    changes: Vec<(Sign, WorkloadId)>,
    /// At most what its queue has left over beside it then.
    spare: Tally<Slot>,
}

/// When it is gone at the latest.
fn end(held: &Held) -> Time {
    let declared = held.run.ends_by.unwrap_or(Time::NEVER);
    match held.stage {
        Stage::Draining { overdue_at } => declared.min(overdue_at),
        Stage::Overdue => Time::NEVER,
        Stage::Running => declared,
    }
}

/// Running or stopping work: when it is gone at the latest, and whether it is off the settled book already.
struct Leaver {
    end: Time,
    id: WorkloadId,
    drains: bool,
}

/// What takes the settled book to the time when the first `gone` have left.
fn changes(leaving: &[Leaver], gone: usize) -> Vec<(Sign, WorkloadId)> {
    let ended = leaving[..gone].iter().filter(|it| !it.drains).map(|it| (Sign::Remove, it.id));
    ended.chain(leaving[gone..].iter().filter(|it| it.drains).map(|it| (Sign::Add, it.id))).collect()
}

impl Books {
    /// Takes the settled book from the time when the first `from` have left to that when the first `to` have.
    fn travel(&mut self, leaving: &[Leaver], from: usize, to: usize) {
        let sign = if from < to { Sign::Remove } else { Sign::Add };
        leaving[from.min(to)..from.max(to)].iter().for_each(|it| self.simulate(sign, it.id));
    }
}

impl Engine {
    fn foresee<T>(&mut self, changes: &[(Sign, WorkloadId)], ask: impl FnOnce(&mut Self) -> T) -> T {
        changes.iter().for_each(|(sign, id)| self.books.simulate(*sign, *id));
        let answer = ask(self);
        changes.iter().for_each(|(sign, id)| self.books.simulate(sign.opposite(), *id));
        answer
    }

    /// `None` if it would not fit even once all work in its tree has ended.
    pub(super) fn reserve(&mut self, id: WorkloadId, reason: &Reason) -> Option<Reservation> {
        let (tree, queue) = (&self.books.ledger.tree, self.waiters[&id].queue);
        let root = tree.root(queue);
        let running = tree.queues_under(root, |_| true).into_iter().flat_map(|queue| self.books.running(queue));
        let stopping = self.books.stopping().filter(|held| tree.root(held.charge.queue) == root);
        let leaver = |held: &Held| Leaver {
            end: end(held),
            id: held.rank.id,
            drains: matches!(held.stage, Stage::Draining { .. }),
        };
        let mut leaving: Vec<Leaver> = running.chain(stopping).map(leaver).collect();
        leaving.sort_unstable_by_key(|it| it.end);
        let mut ends: Vec<Time> = leaving.iter().map(|it| it.end).collect();
        // Nobody knows when a claimant will start, and so when it will end.
        let booked = self.claims.values().filter(|claim| claim.held.is_some() && tree.root(claim.charge.queue) == root);
        let claims: Vec<Charge> = booked.map(|claim| claim.charge.clone()).collect();
        ends.extend(claims.first().map(|_| Time::NEVER));
        ends.dedup();

        let found = self.foresee(&changes(&leaving, 0), |engine| {
            let (mut low, mut high, mut gone, mut found) = (0, ends.len(), 0, None);
            while low < high {
                let next = low.midpoint(high);
                let before = std::mem::replace(&mut gone, leaving.partition_point(|it| it.end <= ends[next]));
                engine.books.travel(&leaving, before, gone);
                let ended = if ends[next] == Time::NEVER { claims.as_slice() } else { &[] };
                ended.iter().for_each(|claim| engine.books.ledger.post(Book::Settled, Sign::Remove, claim));
                let room = engine.planner(id).settled_room();
                ended.iter().for_each(|claim| engine.books.ledger.post(Book::Settled, Sign::Add, claim));
                match room {
                    Some(room) => (high, found) = (next, Some((ends[next], room, gone))),
                    None => low = next + 1,
                }
            }
            engine.books.travel(&leaving, gone, 0);
            found
        });
        let (at, room, gone) = found?;
        // Without a time, any running work may be the last to go, so only what is over already is spare.
        let at = Some(at).filter(|at| *at != Time::NEVER);
        let changes = if at.is_some() { changes(&leaving, gone) } else { Vec::new() };
        let spare = self.foresee(&changes, |engine| {
            let tree = &engine.books.ledger.tree;
            room.charge.usage.map(|slot, need| (tree.available(Book::Settled, queue, *slot) - need).or_zero())
        });
        let lacks_nodes = matches!(reason, Reason::Nodes { .. } | Reason::MinResources { .. });
        Some(Reservation { id, room, at, lacks_nodes, changes, spare })
    }

    /// Blocks a plan that could delay one of these reservations, unless some other room would not.
    pub(super) fn give_way(&mut self, reservations: &mut [Reservation], id: WorkloadId, mut plan: Plan) -> Plan {
        let (queue, shape) = (self.waiters[&id].queue, self.waiters[&id].shape.clone());
        let harmless = |engine: &mut Self, plan: &Plan| !reservations.iter().any(|it| engine.delays(it, id, plan));
        // Which victims are the best changes with time, and so must have no say in whether it may pass.
        if matches!(plan, Plan::Preempt(..)) {
            let plain = Planner { seeks_best: false, ..self.planner(id) }.plan();
            if !harmless(self, &plain) || !harmless(self, &plan) {
                plan = plain;
            }
        }
        if let Some(delayed) = reservations.iter().find(|reservation| self.delays(reservation, id, &plan)) {
            let has_choice = shape.pod_sets.iter().any(|set| set.min_count < set.count)
                || self.queues[&queue].spec.groups.iter().any(|group| group.flavors.len() > 1);
            let other = (has_choice && matches!(plan, Plan::Admit(_))).then(|| self.plan_beside(delayed, id));
            let other = other.filter(|plan| matches!(plan, Plan::Admit(_)) && harmless(self, plan));
            let other = other.or_else(|| {
                let plain = self.plan_as_owner(id, false).filter(|plan| harmless(self, plan))?;
                self.plan_as_owner(id, true).filter(|plan| harmless(self, plan)).or(Some(plain))
            });
            // Victims that are protected now may be those that do no harm.
            if other.is_none()
                && let Some(at) = self.planner(id).instants().first()
            {
                self.wakes.set_alarm(queue, *at);
            }
            let reason = Reason::Yields { need: least_need(&shape), limit: shape.limit, until: delayed.at };
            plan = other.unwrap_or(Plan::Blocked(reason.into(), None));
        }
        let starts = !self.queues[&queue].has_claimant_before(self.waiters[&id].rank);
        for reservation in reservations {
            match &plan {
                Plan::Admit(_) if starts && self.ends_in_time(reservation, id) => {
                    reservation.changes.push((Sign::Remove, id))
                }
                // They are about to leave the settled book.
                Plan::Preempt(_, victims) => reservation.changes.retain(|(_, id)| !is_among(victims, *id)),
                _ => {}
            }
        }
        plan
    }

    fn ends_in_time(&self, reservation: &Reservation, id: WorkloadId) -> bool {
        self.waiters[&id].shape.limit.zip(reservation.at).is_some_and(|(limit, at)| self.now + limit <= at)
    }

    fn delays(&mut self, reservation: &Reservation, id: WorkloadId, plan: &Plan) -> bool {
        let (room, victims) = match plan {
            Plan::Blocked(..) => return false,
            Plan::Admit(_) if self.ends_in_time(reservation, id) => return false,
            Plan::Admit(room) | Plan::Await(room, _) => (room, &[][..]),
            Plan::Preempt(room, victims) => (room, &victims[..]),
        };
        let (kept, charge) = (&reservation.room.charge, &room.charge);
        let at_home = charge.queue == kept.queue;
        // Another queue's own quota is its own, whoever counted on borrowing it.
        if !at_home && room.height == 0 {
            return false;
        }
        // Only for a gang is it known which nodes it takes.
        if reservation.lacks_nodes && (reservation.at.is_none() || charge.berths.is_empty()) {
            return true;
        }
        let exceeds = reservation.spare.iter().any(|(slot, spare)| charge.usage.get(slot) > spare);
        if reservation.at.is_none() || (exceeds && at_home && victims.is_empty()) {
            return exceeds || !self.leaves_as_much(reservation, charge);
        }
        let staying = reservation.changes.iter().copied().filter(|(_, id)| !is_among(victims, *id));
        let changes: Vec<_> = staying.chain(victims.iter().map(|victim| (Sign::Remove, victim.id))).collect();
        self.foresee(&changes, |engine| {
            engine.books.ledger.post(Book::Settled, Sign::Add, charge);
            let fits = engine.has_room(reservation);
            engine.books.ledger.post(Book::Settled, Sign::Remove, charge);
            !fits
        })
    }

    /// Whether a charge leaves the reserved workload all that is there for it already.
    fn leaves_as_much(&mut self, reservation: &Reservation, charge: &Charge) -> bool {
        let (kept, ledger) = (&reservation.room.charge, &mut self.books.ledger);
        let there = |ledger: &Ledger| {
            kept.usage.map(|slot, need| need.min(ledger.tree.balance(Book::Settled, kept.queue, *slot)))
        };
        let before = there(ledger);
        ledger.post_quota(Book::Settled, Sign::Add, charge.queue, &charge.usage);
        let after = there(ledger);
        ledger.post_quota(Book::Settled, Sign::Remove, charge.queue, &charge.usage);
        before == after
    }

    fn has_room(&self, reservation: &Reservation) -> bool {
        let (Room { assignment, charge, .. }, ledger) = (&reservation.room, &self.books.ledger);
        let waiter = &self.waiters[&reservation.id];
        let gang = Gang::new(&self.flavors, Some(&self.queues[&waiter.queue].spec), &waiter.shape, assignment);
        ledger.fits(Book::Settled, charge, waiter.shape.start)
            && gang.seat(&ledger.nodes, &[Book::Settled], &charge.berths).is_ok()
    }

    /// Plans as if only the spare quota were free, which may lead to another flavor or to fewer pods.
    fn plan_beside(&mut self, reservation: &Reservation, id: WorkloadId) -> Plan {
        let (queue, ledger): (NodeId, _) = (reservation.room.charge.queue, &mut self.books.ledger);
        let hidden =
            |slot: &Slot, spare: Amount| (ledger.tree.available(Book::Settled, queue, *slot) - spare).or_zero();
        let hidden = reservation.spare.map(hidden);
        ledger.post_quota(Book::Settled, Sign::Add, queue, &hidden);
        let plan = self.planner(id).plan_without_evicting();
        self.books.ledger.post_quota(Book::Settled, Sign::Remove, queue, &hidden);
        plan
    }
}

fn is_among(victims: &[Victim], id: WorkloadId) -> bool {
    victims.iter().any(|victim| victim.id == id)
}
