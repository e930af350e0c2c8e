//! Room that is promised to a waiting workload while others drain.
//!
//! A claim counts whole in the settled book. In the book of now it counts only for what its own
//! victims do not still hold, so that whatever they give up passes straight to the claim.

use std::collections::BTreeSet;
use std::time::Duration;

use super::books::{Charge, Held, Sign};
use super::plan::{Plan, Room};
use super::preemption::{self, Victim};
use super::quota::{Book, NodeId};
use super::reason::Wait;
use super::seating::Gang;
use super::units::{Amount, Tally, Time, WorkloadId};
use super::workload::{Assignment, Stage};
use super::{Decision, Engine, Place};

/// How long a claim outlasts other people's pods in its room. Such pods often end soon, and a watch that catches up
/// shows pods that have ended already.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Claim {
    pub assignment: Assignment,
    pub charge: Charge,
    pub basis: Basis,
    /// What it counts for in the book of now. `None` while it is off the books.
    pub held: Option<Charge>,
    /// Whether its victims were chosen in the belief that other work drains too.
    pub leans: bool,
    /// Whether its victims are the first that were chosen for it.
    is_first: bool,
    /// Whether none of its victims has been told yet, so that all can still be spared.
    is_tentative: bool,
    /// Since when a ResourceQuota or the nodes lack its room.
    crowded_since: Option<Time>,
}

#[derive(Debug)]
pub(super) enum Basis {
    /// Work was evicted for it, so the claim stands against all comers.
    Preempted,
    /// It only counts on room that drains anyway, which keeps those behind it from counting on the
    /// same. Such claims are dealt out afresh in every pass, so they never stand against better work.
    Expects(Wait),
}

impl Claim {
    pub fn new(assignment: Assignment, charge: Charge, basis: Basis) -> Self {
        Self {
            assignment,
            charge,
            basis,
            held: None,
            leans: false,
            is_first: false,
            is_tentative: false,
            crowded_since: None,
        }
    }
}

impl Engine {
    pub(super) fn claim(&mut self, id: WorkloadId, room: Room, basis: Basis) {
        self.move_to(id, Some(Claim::new(room.assignment, room.charge, basis)));
        self.book_claim(id);
    }

    pub(super) fn preempt(&mut self, id: WorkloadId, room: Room, victims: Vec<Victim>) {
        for victim in &victims {
            if let Some(mut held) = self.books.remove(victim.id) {
                held.stage = Stage::Draining { overdue_at: Time::NEVER };
                held.evicted_for = Some(id);
                self.wakes.freed(&held.charge);
                self.books.insert(held);
            }
        }
        let is_first = self.claim_of(id).is_none();
        self.claim(id, room, Basis::Preempted);
        let leans = self.overdraws_now(id);
        self.claims.entry(id).and_modify(|claim| (claim.leans, claim.is_first) = (leans, is_first));
        self.decisions.push(Decision::Preempt { id, claim: self.claims[&id].assignment.clone(), victims });
    }

    /// Says whether the caller still holds back all evictions for a claim. If such a claim loses its room, it is
    /// dropped with its evictions, since its first victims might be needless beside those that it would have to add.
    pub fn set_tentative(&mut self, id: WorkloadId, is_tentative: bool) {
        self.claims.entry(id).and_modify(|claim| claim.is_tentative = is_tentative && claim.is_first);
    }

    /// Puts a claimant back in line, and gives its claim to a workload that takes this room for it.
    pub(super) fn hand_over(&mut self, from: WorkloadId, id: WorkloadId, room: Room) {
        let Claim { leans, is_first, is_tentative, .. } = self.claims[&from];
        self.wakes.freed(&self.claims[&from].charge);
        self.move_to(from, None);
        self.claim(id, room, Basis::Preempted);
        self.claims
            .entry(id)
            .and_modify(|it| (it.leans, it.is_first, it.is_tentative) = (leans, is_first, is_tentative));
        self.reworded.extend([from, id]);
        self.decisions.push(Decision::TakeOver { id, claim: self.claims[&id].assignment.clone(), from });
    }

    /// Drops a claim, and lets its victims run on.
    fn take_back(&mut self, id: WorkloadId) {
        self.wakes.freed(&self.claims[&id].charge);
        self.move_to(id, None);
        for victim in Vec::from_iter(self.books.victims_of(id).map(|victim| victim.rank.id)) {
            if let Some(held) = self.books.remove(victim) {
                self.books.insert(Held { stage: Stage::Running, evicted_for: None, ..held });
            }
        }
        self.decisions.push(Decision::Unclaim { id });
    }

    /// Whether a booked claim needs more than is free now or held by its own victims. Under a ResourceQuota or on nodes,
    /// that is assumed.
    fn overdraws_now(&self, id: WorkloadId) -> bool {
        let (charge, ledger) = (&self.claims[&id].charge, &self.books.ledger);
        !charge.berths.is_empty()
            || ledger.namespaces.get(&charge.namespace).is_some_and(|limits| !limits.quotas.is_empty())
            || charge.usage.iter().any(|(slot, _)| ledger.tree.balance(Book::Now, charge.queue, *slot) < Amount::ZERO)
    }

    pub(super) fn book_claim(&mut self, id: WorkloadId) {
        let Some(claim) = self.claims.get_mut(&id) else { return };
        let mut held = claim.charge.clone();
        if let Basis::Expects(_) = claim.basis {
            // Namespaces and nodes are shared with other trees, whose passes would not deal this claim out afresh.
            claim.charge = Charge::of_quota(held.queue, held.usage);
            held = Charge::of_quota(held.queue, Tally::default());
        }
        let (mut usage, mut meters) = (Tally::default(), Tally::default());
        for victim in self.books.victims_of(id).filter(|victim| victim.stage != Stage::Overdue) {
            usage.add(&victim.charge.usage);
            if victim.charge.namespace == held.namespace {
                let pods = victim.pods.iter().chain(victim.charge.footprint.iter());
                pods.for_each(|((_, meter), amount)| meters.add_to(meter, amount));
            }
        }
        held.usage = held.usage.map(|slot, amount| (amount - usage.get(slot)).or_zero());
        held.footprint = held.footprint.map(|(_, meter), amount| (amount - meters.get(meter)).or_zero());
        self.books.ledger.post(Book::Now, Sign::Add, &held);
        self.books.ledger.post(Book::Settled, Sign::Add, &claim.charge);
        claim.held = Some(held);
    }

    /// Takes a claim off the books, but keeps it.
    pub(super) fn lift_claim(&mut self, id: WorkloadId) {
        if let Some(claim) = self.claims.get_mut(&id)
            && let Some(held) = claim.held.take()
        {
            self.books.ledger.post(Book::Now, Sign::Remove, &held);
            self.books.ledger.post(Book::Settled, Sign::Remove, &claim.charge);
        }
    }

    /// Goes over the claims in these trees before any other work is looked at.
    pub(super) fn review_claims(&mut self, roots: &BTreeSet<NodeId>, now: Time) {
        let tree = &self.books.ledger.tree;
        let concerned = self.claims.iter().filter(|(_, claim)| roots.contains(&tree.root(claim.charge.queue)));
        let (mut firm, passing): (Vec<_>, Vec<_>) =
            concerned.map(|(id, _)| *id).partition(|id| matches!(self.claims[id].basis, Basis::Preempted));
        for id in passing {
            self.move_to(id, None);
            self.reworded.insert(id);
        }

        // Where the claims no longer all fit, the one that was let down must be the one to choose again.
        firm.sort_by_cached_key(|id| {
            let let_down = self.books.victims_of(*id).any(|victim| victim.stage == Stage::Overdue);
            let Claim { is_tentative, leans, .. } = self.claims[id];
            (let_down, is_tentative, self.books.victims_of(*id).next().is_none(), leans, self.waiters[id].rank)
        });
        firm.iter().for_each(|id| self.lift_claim(*id));
        let broken: Vec<WorkloadId> = firm.iter().copied().filter(|id| !self.rebook_if_sound(*id)).collect();
        if broken.iter().any(|id| self.claims[id].is_tentative) {
            // Each of them may count on the victims of the others.
            firm.retain(|id| self.claims[id].is_tentative);
            firm.into_iter().for_each(|id| self.take_back(id));
            return self.review_claims(roots, now);
        }
        for id in broken {
            let plan = self.planner(id).plan();
            let stays = matches!(plan, Plan::Blocked(..)) && self.outwaits_crowding(id, now);
            if !stays {
                self.wakes.freed(&self.claims[&id].charge);
            }
            match plan {
                Plan::Preempt(room, victims) => self.preempt(id, room, victims),
                Plan::Admit(room) | Plan::Await(room, _) => self.claim(id, room, Basis::Preempted),
                Plan::Blocked(..) if stays => self.book_claim(id),
                Plan::Blocked(..) => {
                    self.move_to(id, None);
                    self.decisions.push(Decision::Unclaim { id });
                }
            }
            self.reworded.insert(id);
        }

        firm.retain(|id| matches!(self.waiters[id].place, Place::Claim));
        firm.sort_by_key(|id| self.waiters[id].rank);
        firm.into_iter().for_each(|id| self.redeem(id, now));
    }

    /// Whether its queue would still give a claimant the flavors that it claims.
    fn is_on_offer(&mut self, id: WorkloadId) -> bool {
        let slots = &self.queues[&self.waiters[&id].queue].slots;
        let is_known = |slot| slots.iter().flatten().flatten().any(|known| known == slot);
        self.claims[&id].charge.usage.iter().all(|(slot, _)| is_known(slot)) && self.planner(id).barred().is_none()
    }

    fn rebook_if_sound(&mut self, id: WorkloadId) -> bool {
        let Some(room) = self.claimed_room(id, &[Book::Settled]).filter(|_| self.is_on_offer(id)) else { return false };
        if room.charge.berths != self.claims[&id].charge.berths {
            self.wakes.nodes_freed();
        }
        self.claims.entry(id).and_modify(|claim| (claim.charge, claim.crowded_since) = (room.charge, None));
        self.book_claim(id);
        true
    }

    /// Whether a lifted claim that has its quota is kept a while longer, although pods have taken its room.
    fn outwaits_crowding(&mut self, id: WorkloadId, now: Time) -> bool {
        let has_quota = self.is_on_offer(id)
            && self.books.ledger.fits_queue(Book::Settled, &self.claims[&id].charge)
            && self.books.victims_of(id).all(|victim| victim.stage != Stage::Overdue);
        let Some(claim) = self.claims.get_mut(&id).filter(|_| has_quota) else { return false };
        let until = *claim.crowded_since.get_or_insert(now) + PATIENCE;
        if until > now {
            self.wakes.set_alarm(claim.charge.queue, until);
        }
        until > now
    }

    /// The room of a lifted claim, if it is free in these books. A gang keeps its berths as far as it can.
    fn claimed_room(&self, id: WorkloadId, books: &[Book]) -> Option<Room> {
        let (Claim { assignment, charge, .. }, waiter, ledger) =
            (&self.claims[&id], &self.waiters[&id], &self.books.ledger);
        if !books.iter().all(|book| ledger.fits(*book, charge, waiter.shape.start)) {
            return None;
        }
        let gang = Gang::new(&self.flavors, Some(&self.queues[&waiter.queue].spec), &waiter.shape, assignment);
        let berths = gang.seat(&ledger.nodes, books, &charge.berths).ok()?;
        Some(Room { assignment: assignment.clone(), charge: Charge { berths, ..charge.clone() }, height: 0 })
    }

    /// Under fair sharing, whether other room looks better than it did only because its victims count as gone.
    /// To start there would call the eviction off, and leave it borrowing what its queue chose not to.
    fn borrows_until_victims_go(&mut self, id: WorkloadId, room: &Room) -> bool {
        if self.rules.fair_sharing.is_none() {
            return false;
        }
        let draining = self.books.victims_of(id).filter(|victim| victim.stage != Stage::Overdue);
        let draining: Vec<WorkloadId> = draining.map(|victim| victim.rank.id).collect();
        draining.iter().for_each(|victim| self.books.simulate(Sign::Add, *victim));
        let (tree, charge) = (&self.books.ledger.tree, &room.charge);
        let borrows =
            charge.usage.iter().any(|(slot, need)| tree.reach(charge.queue, *slot, need).height > room.height);
        draining.iter().for_each(|victim| self.books.simulate(Sign::Remove, *victim));
        borrows && !draining.is_empty()
    }

    /// Whether other room would put a claimant that was preempted before behind work that it may have evicted. Two
    /// gangs could otherwise take turns to claim their minimum, and to grow at its start.
    fn loses_precedence(&mut self, id: WorkloadId, room: &Room) -> bool {
        let planner = self.planner(id);
        let (setting, claimed) = (planner.setting, &planner.setting.claims[&id].charge);
        let mut place = |charge| preemption::Place::of(planner.books, &setting, planner.rank, charge);
        setting.was_preempted
            && claimed.usage != room.charge.usage
            && !place(&room.charge).is_no_later_than(&place(claimed))
    }

    /// Under backfill, whether a lifted claim is within nominal quota only once its victims are gone. To start earlier
    /// would call the eviction off, and leave it borrowing what another queue has reserved.
    fn would_borrow_past_reservations(&mut self, id: WorkloadId) -> bool {
        let (tree, charge) = (&self.books.ledger.tree, &self.claims[&id].charge);
        let near = || tree.queues_under(tree.root(charge.queue), |_| true);
        if !self.backfills
            || self.books.ledger.would_borrow(charge)
            || !near().iter().any(|queue| self.queues[queue].spec.tuning.backfill)
        {
            return false;
        }
        let draining = self.books.victims_of(id).filter(|victim| victim.stage != Stage::Overdue);
        let draining: Vec<WorkloadId> = draining.map(|victim| victim.rank.id).collect();
        draining.iter().for_each(|victim| self.books.simulate(Sign::Add, *victim));
        let borrows = self.books.ledger.would_borrow(charge);
        draining.iter().for_each(|victim| self.books.simulate(Sign::Remove, *victim));
        borrows
    }

    /// Starts a claimant if its room, or any other, is free by now.
    fn redeem(&mut self, id: WorkloadId, now: Time) {
        let waiter = &self.waiters[&id];
        let queue = waiter.queue;
        self.wakes.listen(&self.books.ledger, &waiter.shape, queue);
        if self.queues[&queue].has_claimant_before(waiter.rank) {
            return;
        }
        self.lift_claim(id);
        if self.would_borrow_past_reservations(id) {
            return self.book_claim(id);
        }
        let room = match self.planner(id).plan() {
            Plan::Admit(room) if !self.borrows_until_victims_go(id, &room) && !self.loses_precedence(id, &room) => {
                Some(room)
            }
            _ => self.claimed_room(id, &Book::BOTH),
        };
        match room.filter(|room| !self.planner(id).could_take_claimed_nodes(&room.assignment)) {
            Some(room) => {
                // Others may have waited for its nodes to be taken, or may use those that it leaves.
                let claimed = &self.claims[&id].charge;
                if !claimed.berths.is_empty() {
                    self.wakes.freed(claimed);
                }
                self.admit(id, room, now);
            }
            None => self.book_claim(id),
        }
    }
}
